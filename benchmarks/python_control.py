"""Beside python-control: tuning a PID on a linear plant, and simulating a nonlinear loop."""

import json
import statistics

import control as ct
import numpy as np

import evocontrol as ec
from benchmarks.peers.judge import judge, peer_controller
from benchmarks.peers.main import by_script
from benchmarks.runs import seeds
from benchmarks.table import ROOT, Table
from benchmarks.timing import python, timed

DT, TIMES, START, LIMIT, GAINS = 0.02, np.arange(501) * 0.02, 0.5, 6.0, np.array([-20.0, -4.0])


def pendulum(angle, rate, torque):
    return [rate, 9.81 * np.sin(angle) + torque - 0.1 * rate]


def tuning(quick):
    ours, theirs = [], []
    for seed in seeds(quick, 5):
        run = by_script("process", seed)
        genes, seconds = python("-m", "benchmarks.peers.process_control", cwd=ROOT)
        assert run.is_met and judge("process", peer_controller("process", json.loads(genes)), seed)[0]
        ours.append(run.seconds)
        theirs.append(seconds)
    return statistics.median(ours), statistics.median(theirs)


def simulating(episodes):
    """Seconds for so many episodes. python-control closes the loop in continuous time, which is its quickest way."""
    plant = ec.Plant(
        lambda t, x, u, p: pendulum(x.angle, x.rate, u.torque),
        states={"angle": ec.Uniform(0.999 * START, START), "rate": 0.0},
        inputs={"torque": ec.Actuator(limit=LIMIT)},
    )
    problem = ec.Problem(plant, dt=DT, duration=TIMES[-1], minimize=ec.IAE("angle"))
    loop = ct.nlsys(lambda t, x, u, p: pendulum(*x, min(max(GAINS @ x, -LIMIT), LIMIT)), states=2, inputs=0)

    def ours():
        return ec.evaluate(problem, ec.Linear(), GAINS[None], scenarios=episodes, threads=1).cost.mean()

    def theirs():
        angles = (ct.input_output_response(loop, TIMES, 0, [START, 0]).states[0] for _ in range(episodes))
        return np.mean([np.trapezoid(abs(angle), TIMES) for angle in angles])

    (our_cost, our_seconds), (their_cost, their_seconds) = timed(ours), timed(theirs)
    assert abs(our_cost / their_cost - 1) < 0.05, (our_cost, their_cost)
    return our_seconds, their_seconds


def tables(quick):
    jobs = {
        "Tune `process` to its [bar](performance.md#beside-a-pycma-script), as a whole process": tuning(quick),
        "Simulate a saturating pendulum once, with our compiling": simulating(1),
        "The same 1,000 times, with our compiling": simulating(2 if quick else 1000),
    }
    rows = [[job, f"{ours:.3f}", f"{theirs:.3f}", f"{theirs / ours:.2f}"] for job, (ours, theirs) in jobs.items()]
    yield Table("python-control", ["Job", "evocontrol, s", f"python-control {ct.__version__}, s", "Ratio"], rows)
