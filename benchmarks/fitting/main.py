"""Whether `fit`'s intervals hold the truth, and whether a controller for the fitted plant suits the true one."""

import time

import numpy as np

import evocontrol as ec
from benchmarks.fitting.plants import trial
from benchmarks.runs import on_all_cores, seeds
from benchmarks.table import Table, count, typical

LOGS = 200
CONTROLLED = 48  # of those, which is each plant under each kind of noise twice
GENERATIONS = 30


def problem(case, plant):
    """A setpoint step with limits that the search presses against, so that an error in the plant shows."""
    name, (level, step) = next(iter(case.sensors)), case.setpoints
    return ec.Problem(
        plant.replace(states=case.middle_start),
        dt=case.dt,
        duration=2 * case.settling,
        setpoints={name: level + step / 2},
        minimize=ec.IAE(name),
        require=[ec.Overshoot(name) <= 0.1, ec.PeakSensitivity() <= 2],
    )


def outcome(number):
    case, params, delay, closed_loop, noise, log = trial(number)
    began = time.process_time()
    fitted = ec.fit(case.prior(), log)
    seconds, truth = time.process_time() - began, params | {"u.delay": delay}
    holds = [low <= truth[name] <= high for name, (low, high) in fitted.intervals.items()]
    found = {
        "groups": ("all", "closed loop" if closed_loop else "open loop", noise),
        "holds": holds,
        "seconds": seconds,
    }
    if number < CONTROLLED:
        result = ec.evolve(problem(case, fitted.plant), ec.PID(), generations=GENERATIONS, threads=1)
        if result.feasible:
            true = problem(case, case.plant(params, delay, case.middle_start))
            found["met"] = ec.validate(true, result.controller, baselines=False, tolerances=False, threads=1).feasible
    return found


def table(outcomes):
    rows = []
    for group in dict.fromkeys(group for each in outcomes for group in each["groups"]):
        own = [each for each in outcomes if group in each["groups"]]
        holds = np.concatenate([each["holds"] for each in own])
        met = count(each["met"] for each in own if "met" in each)
        seconds = typical(each["seconds"] for each in own)
        rows.append([group.capitalize(), len(own), f"{holds.mean():.1%} of {len(holds)}", met, seconds])
    columns = ["Logs", "Count", "Intervals that hold the truth", "Feasible, and so on the true plant", "CPU s"]
    return Table("fit-coverage", columns, rows)


def tables(quick):
    yield table(on_all_cores(outcome, [(number,) for number in seeds(quick, LOGS)]))
