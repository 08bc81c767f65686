"""One integration step of a problem, as a graph."""

from __future__ import annotations

from functools import lru_cache
from typing import Any, Literal, NamedTuple

from evocontrol.integrate import integrators
from evocontrol.integrate.exponential import exponential
from evocontrol.integrate.rosenbrock import rosenbrock
from evocontrol.integrate.sticking import sticking
from evocontrol.model.scenarios import nominal
from evocontrol.model.traced import TracedProblem
from evocontrol.trace.graph import Graph
from evocontrol.trace.tracer import trace


class Method(NamedTuple):
    name: Literal["discrete", "rk4", "exact", "adaptive"]
    substeps: int = 1  # in each control step; for the adaptive method, the least
    doublings: int = 0  # of the exact method
    keeps_matrix: bool = False  # whether the exact method works out its matrix in the kernel


@lru_cache(maxsize=128)
def folded(problem: TracedProblem, varying: tuple[str, ...], graph: Graph) -> Graph:
    """A graph whose situation holds only the `varying` quantities. The others become constants, which simplifies it.

    A delayed copy whose past is among them is that alone.
    """
    fixed = nominal(problem) | {copy.present: 0.0 for copy in problem.copies if copy.past in varying}

    def simpler(clock: list[Any], values: list[Any], *rest: list[Any]) -> list[Any]:
        return graph(clock, list({**fixed, **dict(zip(varying, values, strict=True))}.values()), *rest)

    return trace(simpler, 2, len(varying), *graph.arguments[2:])


def with_pasts(problem: TracedProblem, varying: tuple[str, ...]) -> tuple[str, ...]:
    """The quantities that a kernel's graphs are given."""
    return *varying, *(copy.past for copy in problem.copies)


def motion(problem: TracedProblem, varying: tuple[str, ...]) -> Graph:
    return folded(problem, varying, problem.motion)


def stepper(problem: TracedProblem, varying: tuple[str, ...], method: Method, length: float | None = None) -> Graph:
    """(situation, state, inputs, (length,)) -> the state that much later, then its errors if the method is adaptive.

    An exact method that does not keep its matrix in the kernel needs the `length` now.
    """
    if method.name == "exact" and not method.keeps_matrix:
        return _stepper(problem, varying, method.name, (method.doublings, length))
    return _stepper(problem, varying, method.name)


@lru_cache(maxsize=64)
def _stepper(problem: TracedProblem, varying: tuple[str, ...], name: str, fixed: Any = None) -> Graph:
    equations = motion(problem, varying)
    if name == "exact":
        step = exponential(equations).fixed_step(*fixed) if fixed else exponential(equations).step()
    elif name == "adaptive":
        step = rosenbrock(equations).graph()
    else:
        step = integrators.discrete(equations) if name == "discrete" else integrators.runge_kutta(equations)
    return sticking(step, equations, problem.contacts) if problem.contacts else step
