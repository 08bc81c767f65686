"""Which way to integrate a plant, and in how many steps."""

from __future__ import annotations

import math
from typing import Literal, NamedTuple

import numpy as np

from evocontrol.engine import integrators
from evocontrol.engine.integrators import STATE
from evocontrol.engine.sticking import sticking
from evocontrol.model import scenarios
from evocontrol.model.traced import MAX_SUBSTEPS, TracedProblem
from evocontrol.trace.derivatives import jacobian
from evocontrol.trace.graph import Graph


class Method(NamedTuple):
    name: Literal["discrete", "rk4", "exact", "adaptive"]
    substeps: int = 1
    doublings: int = 0


def stepper(problem: TracedProblem, dynamics: Graph, method: Method, length: float | None = None) -> Graph:
    """(situation, state, inputs, (length,)) -> the state that much later. `dynamics` is the problem's `motion`."""
    if method.name == "exact":
        step = integrators.exponential(dynamics, method.doublings, length)
    else:
        step = {"discrete": integrators.discrete, "rk4": integrators.runge_kutta}[method.name](dynamics)
    return sticking(step, dynamics, problem.contacts) if problem.contacts else step


def is_linear(dynamics: Graph) -> bool:
    """Whether the equations are linear in the state, with no term that changes within a control step."""

    def degree(name: str, *operands: int) -> int:
        if name == "mul":
            return min(sum(operands), 2)
        if name in ("add", "sub", "neg") or (name, operands[1:]) == ("div", (0,)):
            return max(operands)
        return max(operands) if name == "where" and not operands[0] else 2 * any(operands)

    degrees = [[int(n == STATE)] * size for n, size in enumerate(dynamics.arguments)]
    return not dynamics.used(0)[1] and max(dynamics.walk(degrees, lambda _: 0, degree)) < 2


def choose(problem: TracedProblem, whole_steps: bool) -> Method:
    if problem.discrete or problem.substeps:
        return Method("discrete") if problem.discrete else Method("rk4", problem.substeps or 1)
    quantities = scenarios.draw(problem, 32, np.random.default_rng(0)).quantities(problem)
    n = len(problem.states)
    inputs = [entry.start for entry in problem.interface.inputs]
    slopes = jacobian(problem.dynamics, STATE)(
        [0, 0], quantities, [0.5] * len(problem.redraw_periods), quantities[:n], inputs
    )
    matrices = np.array([np.broadcast_to(v, 32) for v in slopes]).T.reshape(32, n, n)
    modes = np.linalg.eigvals(matrices[np.isfinite(matrices).all(axis=(1, 2))]) * problem.dt
    needed = math.ceil((np.abs(modes) / np.where(modes.real < -4, 1.5, 0.5)).max(initial=1))
    if is_linear(problem.motion) and whole_steps and n <= 6:
        return Method("exact", 1, max(0, math.ceil(math.log2(np.abs(modes).max() + 1e-9)) + 10))
    return Method("rk4", min(needed, MAX_SUBSTEPS))
