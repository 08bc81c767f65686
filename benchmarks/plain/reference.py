"""The proof that a problem can be solved, and the cost to set a run beside."""

from typing import NamedTuple


class Reference(NamedTuple):
    """A feasible controller that was designed for one problem by someone who knew its physics.

    Outside suite.py, its structure is classical, and its few numbers were tuned by pycma on the problem's own cost.
    The cost is that of `ec.validate`. It has 15% or more in hand on each limit, and a peak sensitivity under 2 wherever
    a target is held and no margin is stated. It is no optimum: a search may well cost less.
    """

    cost: float
    law: str


def reference(cost, law):
    """Marks a function that returns a problem as one of the benchmark's."""

    def mark(problem):
        problem.reference = Reference(cost, law)
        return problem

    return mark
