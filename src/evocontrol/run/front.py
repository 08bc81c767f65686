"""The front of cost against size that a search for formulas ends with, and the choice from it."""

from __future__ import annotations

from dataclasses import dataclass, field, replace
from functools import cached_property
from itertools import product
from typing import Any

import msgspec
import numpy as np

from evocontrol.controllers.controller import Controller
from evocontrol.controllers.formula.expression import Expression, with_leaves
from evocontrol.controllers.formula.family import MAX_MEMORY, MAX_SIZE, Formula, Formulas
from evocontrol.controllers.formula.printing import with_meanings
from evocontrol.controllers.formula.trees import Grammar
from evocontrol.errors import InputError
from evocontrol.model.interface import Interface
from evocontrol.model.scenarios import Scenarios
from evocontrol.model.traced import TracedProblem
from evocontrol.run.evolution import Evolution
from evocontrol.run.setpoints import as_trained, following_any_setpoint
from evocontrol.run.task import ScoringOptions
from evocontrol.search.gp import GPSearcher
from evocontrol.search.gp.breeding import DIGITS
from evocontrol.search.ranking import better, rank_keys

_DIGITS = (2, 3, DIGITS, 6)  # tried where costs are exact
_SHARE = 0.05  # of the episodes that training took
_MOST_SCENARIOS = 2**15  # that the front's formulas are compared on
_STREAM = 11  # of a run's seed
_GROUPS = 16  # into which they are cut, for the costs' standard errors
_MEASURABLE = 1.753  # standard errors: Student's t, one-sided at 95%, for that many groups
_ROUNDING = 1e-9  # a smaller share of the cost is no difference


@dataclass(frozen=True, repr=False)
class FrontPoint:
    """One formula of the front. `cost` and `feasible` are on the selection scenarios."""

    size: int
    text: str
    latex: str
    expressions: list[Any]
    cost: float
    feasible: bool
    chosen: bool
    interface: Interface = field(compare=False)
    problem: Any = field(compare=False)

    @cached_property
    def controller(self) -> Controller:
        form = Formula(memory=MAX_MEMORY, max_size=MAX_SIZE).bind(self.interface)
        law = form.controller(form.row(self.expressions))
        return following_any_setpoint(self.problem, law) if isinstance(self.problem, TracedProblem) else law

    def __repr__(self) -> str:
        return f"<Point of {self.size} nodes, cost {self.cost:.6g}: {self.text}>"


class Front(tuple[FrontPoint, ...]):
    """From the smallest formula to the best. Each ranks ahead of all that are smaller."""

    @classmethod
    def of(cls, details: dict[str, Any], winner: Controller, problem: Any) -> Front:
        """From a result's details. It is empty unless the run searched for formulas."""
        try:
            shared = {"interface": as_trained(winner).design.interface, "problem": problem}
            points = [{**point, **shared} for point in details.get("front", ())]
            return cls(msgspec.convert(points, list[FrontPoint], strict=False))
        except (msgspec.ValidationError, TypeError) as error:
            raise InputError(f"The run's front of formulas is damaged: {error}.") from None

    def __str__(self) -> str:
        costs = {point.cost for point in self}
        digits = next((n for n in range(5, 10) if len({f"{cost:.{n}g}" for cost in costs}) == len(costs)), 10)
        lines = ["  Nodes         Cost   Formula"]
        for point in self:
            first, *rest = point.text.split("\n")
            chosen, flag = ">" if point.chosen else " ", " " if point.feasible else "!"
            lines.append(f"{chosen} {point.size:5} {point.cost:12.{digits}g}{flag}  {first}")
            lines += [" " * 23 + line for line in rest]
        heading = "Cost against size, on the selection scenarios (> chosen"
        heading += "):" if all(point.feasible for point in self) else ", ! not feasible):"
        latex = [f"As LaTeX: {point.latex}" for point in self if point.chosen]
        return "\n".join([heading, with_meanings("\n".join(lines)), *latex])


def choose_from_front(evolution: Evolution, space: Any, winner: np.ndarray) -> tuple[np.ndarray, dict[str, Any]]:
    """The smallest formula that is not measurably worse than the best, and the front as a result's details."""
    task, form, searcher, selection = evolution.task, evolution.form, evolution.searcher, evolution.selection
    if not (isinstance(form, Formulas) and isinstance(searcher, GPSearcher)):
        return winner, {}
    contenders = _printable(space.grammar, [*searcher.finalists(), winner], task.noisy)
    scenarios, options = _scenarios(evolution, len(contenders)), replace(selection.options, precise=True)
    standings = task.score(form, contenders, scenarios, options)
    table, feasible = rank_keys(standings.rank_keys), standings.feasible
    merits = np.array(
        [(met, selection.reaches_goal(cost, met)) for met, cost in zip(feasible, table[:, -1], strict=True)]
    )

    sizes, unrounded = [form.size(row) for row in contenders], len(contenders) - 1
    front: list[int] = []
    for contender in np.lexsort([sizes, *table.T[::-1]]):
        if contender != unrounded and (not front or sizes[contender] < sizes[front[0]]):
            front.insert(0, contender)

    def choice() -> int:
        # Rounding must not lose what the champion had reached.
        if not front or (
            (merits[unrounded] > merits[front[-1]]).any()
            and (selection.solved or (selection.champion.feasible and better(table[[unrounded]], table[front[-1:]])[0]))
        ):
            front[:] = [*(n for n in front if sizes[n] < sizes[unrounded]), unrounded]
        close = _as_good_as_last(evolution, contenders[front], table[front], scenarios, options)
        return front[np.argmax(close & (merits[front] >= merits[front[-1]]).all(axis=1))]

    # The one that is chosen must also pass all that the champion has passed.
    while (chosen := choice()) != unrounded and feasible[chosen] and not selection.accepts(contenders[chosen]):
        front.remove(chosen)
    points = [
        form.written(contenders[n])._asdict()
        | {"cost": float(table[n, -1]), "feasible": bool(feasible[n]), "chosen": bool(n == chosen)}
        for n in front
    ]
    return contenders[chosen], {"front": points, "front_scenarios": len(scenarios)}


def _scenarios(evolution: Evolution, contenders: int) -> Scenarios:
    """The selection scenarios. After a long run there are more of them, to tell close formulas apart."""
    task, known = evolution.task, evolution.selection.scenarios
    if not task.noisy:
        return known
    affordable = _SHARE * evolution.searcher.evaluations * evolution.schedule.first / contenders
    count = task.stages[0] * max(1, int(min(affordable, _MOST_SCENARIOS) / task.stages[0]))
    if count <= len(known):
        return known.take(slice(count))
    more = task.draw(count, np.random.default_rng([evolution.seed, _STREAM]))
    return known.joined(more.take(slice(len(known), None)))


def _printable(grammar: Grammar, candidates: list[np.ndarray], noisy: bool) -> np.ndarray:
    """The candidates simplified and rounded, with fewer digits first so that those win a tie.

    Rounding changes a formula, so it comes before scoring. The last row is the last candidate with every digit.
    """
    simplest = [grammar.simplified(grammar.decoded(row)) for row in candidates]
    rows = {}
    for digits, formula in product((DIGITS,) if noisy else _DIGITS, simplest):
        if (short := _rounded(formula, digits)) != formula:  # a constant may have become 1, or two terms alike
            short = _rounded(grammar.simplified(short), digits)
        rows[tuple(short)] = grammar.encoded(short)
    return np.array([*rows.values(), grammar.encoded(simplest[-1])])


def _rounded(formula: list[Expression], digits: int) -> list[Expression]:
    return [with_leaves(e, lambda x: x if isinstance(x, str) else float(f"{x:.{digits}g}")) for e in formula]


def _as_good_as_last(
    evolution: Evolution, candidates: np.ndarray, table: np.ndarray, scenarios: Scenarios, options: ScoringOptions
) -> np.ndarray:
    """Which candidates are in no rank key measurably worse than the last, by a paired test on groups of scenarios."""
    task, least = evolution.task, evolution.schedule.first
    with np.errstate(invalid="ignore"):
        margin = _ROUNDING * abs(table[-1])
        if task.noisy and len(candidates) > 1:
            each = len(scenarios) // _GROUPS // least * least or least
            groups = [scenarios.take(slice(first, first + each)) for first in range(0, len(scenarios) - each + 1, each)]
            scores = np.array([task.score(evolution.form, candidates, group, options).rank_keys for group in groups])
            if len(groups) > 1:
                error = (scores - scores[:, -1:]).std(axis=0, ddof=1) / np.sqrt(len(groups))
                margin = margin + _MEASURABLE * np.nan_to_num(error, nan=0.0, posinf=0.0)
        close: np.ndarray = ((table <= table[-1]) | (table - table[-1] <= margin)).all(axis=1)
    return close
