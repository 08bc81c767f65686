"""The process of one public call: `python -m benchmarks.sizes.calls NAME UNIT SIZE`, in a case's folder.

Each function prepares its call and returns it. Only the call is timed, with whatever it compiles.
"""

import runpy
import sys
import time

import numpy as np

import evocontrol as ec


def _defined():
    names = runpy.run_path("problem.py")
    return names["problem"], names["family"]


def problem(size):
    made, _ = _defined()
    return lambda: made.replace(name="again")


def evaluate(size):
    made, family = _defined()
    genes = np.tile(list(ec.load("run").genes.values()), (size.get("candidates", 16), 1))
    return lambda: ec.evaluate(made, family, genes, scenarios=size.get("scenarios", 16))


def simulate(size):
    made, controller = _defined()[0], ec.load("run")
    return lambda: ec.simulate(made, controller)


def margins(size):
    made, controller = _defined()[0], ec.load("run")
    scenarios = [{"stiffness": value} for value in np.linspace(0.8, 1.2, size.get("scenarios", 100))]
    return lambda: ec.margins(made, controller, scenarios)


def load(size):
    ec.load("run")  # the first one imports what it needs
    return lambda: [ec.load("run").dt for _ in range(50)]


def step(size):
    controller = ec.load("run")
    readings = dict.fromkeys(_defined()[0].plant.sensors, 0.1)
    return lambda: [controller.step(readings, readings) for _ in range(5000)]


if __name__ == "__main__":
    name, unit, n = sys.argv[1:]
    call = globals()[name.lower()]({unit: int(n)})
    began = time.process_time()
    call()
    print(time.process_time() - began)
