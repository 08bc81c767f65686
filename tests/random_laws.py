"""Controllers that are random graphs of every operation."""

import numpy as np

from evocontrol.controllers.controller import Controller, Design
from evocontrol.model.interface import Input, Interface
from evocontrol.trace.graph import Graph
from evocontrol.trace.operations import OPERATIONS
from evocontrol.trace.table import Table

NAMES = [*OPERATIONS, *["add", "sub", "mul", "where"] * 5, "table0"]
ODD_CONSTANTS = [0.0, 1.0, -1.0, 2.0, 0.5, 3.0, 0.999, 1e-12, 1e30, -1e-30, 1e6, 41.0]


def random_law(rng, operations, inputs=2, memory=2, is_tame=False):
    """Its readings are a and b. If it `is_tame`, its constants are near 1 in size and it has no infinity."""

    def graph(arguments, outputs):
        pick = rng.normal if is_tame else lambda: rng.choice(ODD_CONSTANTS) if rng.random() < 0.6 else rng.normal()
        constants = tuple(float(pick()) for _ in range(4))
        known, steps = sum(arguments) + len(constants), []
        for name in rng.choice([name for name in NAMES if not (is_tame and name == "inf")], operations).tolist():
            arity = OPERATIONS[name].arity if name in OPERATIONS else 1
            steps.append((name, tuple(rng.integers(known + len(steps), size=arity).tolist())))
        last = known + operations
        results = tuple(rng.integers(last - min(last, 2 * outputs), last, outputs).tolist())
        return Graph(arguments, constants, tuple(steps), results, (Table.of(rng.normal(size=5)),))

    limits = [(None, None), (-2.0, 5.0), (0.0, None), (-0.1, 0.3)]
    driven = tuple(Input(f"u{n}", *limits[rng.integers(len(limits))]) for n in range(inputs))
    interface = Interface(1.0, ("a", "b"), (), ("a", "b"), driven, Graph((2, 0), (), (), (0, 1)))
    step, start = graph((2, memory), inputs + memory), graph((2, inputs, 1), memory)
    return Controller(Design("law", "", {}, interface, tuple(f"m{n}" for n in range(memory)), step, start))


def exact_commands(controller, readings):
    """The first step's, for each column of readings; NaN on a fault."""
    found = []
    for a, b in readings.T:
        controller.reset()
        commands = list(controller.step({"a": a, "b": b}).values())
        found.append([np.nan] * len(commands) if controller.fault else commands)
    return np.array(found)
