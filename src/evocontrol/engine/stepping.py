"""One integration step of a problem, as a graph."""

from __future__ import annotations

from collections.abc import Sequence
from functools import lru_cache
from typing import Any, Literal, NamedTuple

from evocontrol.engine import integrators
from evocontrol.engine.sticking import sticking
from evocontrol.model.scenarios import nominal
from evocontrol.model.traced import TracedProblem
from evocontrol.trace.graph import Graph
from evocontrol.trace.tracer import trace


class Method(NamedTuple):
    name: Literal["discrete", "rk4", "exact", "adaptive"]
    substeps: int = 1  # in each control step; for the adaptive method, the least
    doublings: int = 0  # of the exact method


def folded(problem: TracedProblem, varying: Sequence[str], graph: Graph) -> Graph:
    """A graph whose situation holds only the `varying` quantities. The others become constants, which simplifies it."""
    fixed = nominal(problem)

    def simpler(clock: list[Any], values: list[Any], *rest: list[Any]) -> list[Any]:
        return graph(clock, list({**fixed, **dict(zip(varying, values, strict=True))}.values()), *rest)

    return trace(simpler, 2, len(varying), *graph.arguments[2:])


@lru_cache(maxsize=64)
def motion(problem: TracedProblem, varying: tuple[str, ...]) -> Graph:
    return folded(problem, varying, problem.motion)


def stepper(problem: TracedProblem, varying: tuple[str, ...], method: Method, length: float | None = None) -> Graph:
    """(situation, state, inputs, (length,)) -> the state that much later, then its errors if the method is adaptive.

    A `length` that is known beforehand lets the exact method work out its matrices now.
    """
    return _stepper(problem, varying, method.name, method.doublings, length if method.name == "exact" else None)


@lru_cache(maxsize=64)
def _stepper(
    problem: TracedProblem, varying: tuple[str, ...], name: str, doublings: int, length: float | None
) -> Graph:
    equations = motion(problem, varying)
    if name == "exact":
        step = integrators.exponential(equations, doublings, length)
    else:
        plain = {"discrete": integrators.discrete, "rk4": integrators.runge_kutta, "adaptive": integrators.rosenbrock}
        step = plain[name](equations)
    return sticking(step, equations, problem.contacts) if problem.contacts else step


def in_time_loop(step: Graph) -> Graph:
    """A step without what depends only on the scenario and the length, which is worked out once for each episode."""

    def rest(clock: list[Any], quantities: list[Any], *others: list[Any]) -> list[Any]:
        return step(clock, [0.7] * len(quantities), *others[:-1], [0.7])

    return trace(rest, *step.arguments)
