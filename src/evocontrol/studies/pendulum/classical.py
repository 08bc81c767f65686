"""The comparison that the paper leaves to future work: PID, and control with a Kalman filter."""

from __future__ import annotations

import math
from dataclasses import replace
from typing import Any

import evocontrol as ec
from evocontrol.baselines import baseline
from evocontrol.engine.blocks.finished import installed
from evocontrol.engine.dispatch import Options
from evocontrol.problems import cartpole
from evocontrol.studies.pendulum.experiments import Found, motions
from evocontrol.studies.pendulum.learning import PUSHED, episodes, fresh_scenarios, watched
from evocontrol.studies.statistics import mean, percent
from evocontrol.studies.study import Study

# Standard deviations, in SI units.
SENSOR_NOISE = {"rod_velocity": 0.05, "angle": 0.005, "cart_velocity": 0.05, "cart_position": 0.005}
_EPISODES = 1_000  # that each design is tested on
_EVALUATIONS = 3_000  # for each design that is evolved


def _with_noise(problem: ec.Problem) -> ec.Problem:
    sensors = {name: replace(sensor, noise=SENSOR_NOISE[name]) for name, sensor in problem.plant.sensors.items()}
    return problem.replace(plant=problem.plant.replace(sensors=sensors))


def _designs(problem: ec.Problem, seed: int, threads: int | None) -> dict[str, ec.Controller]:
    problem = problem.replace(require=[ec.PeakSensitivity() <= math.inf])  # the paper asks for no margin

    # A run takes gains as shares of the cost. Beside the reward for a whole episode, those in travel would not count.
    assert problem.minimize is not None
    from_zero = problem.replace(minimize=problem.minimize + problem.duration**2)

    def evolved(family: ec.PID | ec.Network) -> ec.Controller:
        return ec.evolve(from_zero, family, seed=seed, evaluations=_EVALUATIONS, threads=threads).controller

    return {
        "NEAT": evolved(ec.Network()),
        "PID on the angle": evolved(ec.PID(loops={"angle": "force"})),
        "PID on angle and cart": evolved(ec.PID(loops={"angle": "force", "cart_position": "force"})),
        "LQR": baseline(problem, "lqr"),
        "LQG": baseline(problem, "lqg"),
    }


def compare(study: Study, found: Found, options: Options) -> None:
    pushed, shown, verdicts = cartpole.problem(pushed=True), {}, ""
    rows: list[list[Any]] = []
    for sensors, problem in (("exact", pushed), ("noisy", _with_noise(pushed))):
        designs, trial = _designs(problem, study.seed, options.threads), watched(problem)
        study.controllers |= {f"{name.lower().replace(' ', '-')}-{sensors}": made for name, made in designs.items()}
        if sensors == "exact":
            shown = {name: designs[name] for name in ("NEAT", "PID on angle and cart", "LQR")}
            if typical := found[PUSHED].first.typical:
                designs = {"NEAT by the paper's rules": typical, **designs}
        for name, controller in designs.items():
            result = episodes(*installed(trial, controller), fresh_scenarios(trial, _EPISODES, study.seed), options)
            motion = (mean(values[result.balanced]) for values in (result.travel, result.chatter))
            rows.append([sensors, name, percent(result.balanced), *motion])
        reliable = {row[1]: row[3].value for row in rows if row[0] == sensors and row[2].value >= 99}
        if reliable:
            verdicts += f" With {sensors} sensors, {min(reliable, key=reliable.__getitem__)} travels least."
    study.section(
        "Against PID, LQR and LQG",
        f"Each is designed once for the paper's fitness under pushes, and then meets {_EPISODES:,} fresh episodes. "
        f"NEAT and the PIDs get {_EVALUATIONS:,} evaluations of many episodes each, since no tuning rule applies to an "
        "unstable plant; LQR and LQG have their weights tuned. The paper's rules give the middle first balancer. "
        "Noisy sensors err by 0.005 m, 0.005 rad and 0.05 m/s (standard deviations). Travel and chatter are means "
        f"over the balanced episodes.{verdicts}",
    )
    study.table("classical", ["Sensors", "Controller", "Balance (%)", "Travel (m)", "Chatter (N/s)"], rows)
    motions(study, "classical", True, shown, "with exact sensors")
