"""An evocontrol script with a peer's freedom to pick the family and stop at the bar. Takes a name, seed and file."""

import sys

import evocontrol as ec
from benchmarks.peers.terms import raced

name, seed, path = sys.argv[1:]
problem, family, search = raced(name)
if name.startswith("cartpole"):
    problem, family = problem.replace(stop_at=0, pass_rate=0.99), ec.Linear()
elif name == "servo":
    problem = problem.replace(minimize=problem.minimize.metric.quantile(0.95), stop_at=0.99 * 0.29)
elif stop_at := {"arm": 13, "arm-noisy": 15.6, "process": 1.01 * 1.438}.get(name):
    problem = problem.replace(stop_at=stop_at)
ec.evolve(problem, family, search, seed=int(seed)).controller.save(path)
