"""What one requirement costs: the best controller at each of several limits."""

from __future__ import annotations

from collections.abc import Iterable
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import msgspec
from msgspec.structs import replace

from evocontrol.analysis import wording
from evocontrol.analysis.findings import Finding
from evocontrol.controllers.family import Family
from evocontrol.errors import InputError, finite, unknown_name
from evocontrol.files import as_path, write_document
from evocontrol.model.problem import Problem, traced
from evocontrol.model.specs import Requirement, Spec
from evocontrol.model.traced import TracedProblem
from evocontrol.run.budget import INTERRUPTED
from evocontrol.run.evolve import evolve
from evocontrol.run.result import Result
from evocontrol.search.base import Search

FILE_NAME, FORMAT_VERSION = "sweep.json", 1
MAX_LIMITS = 200


class Point(msgspec.Struct, frozen=True):
    limit: float
    reached: float | None  # the requirement's value
    feasible: bool
    cost: float
    missed: tuple[str, ...]
    genes: dict[str, float]
    folder: str  # within the sweep's own


class Curve(msgspec.Struct, frozen=True):
    """The content of sweep.json."""

    problem: str
    requirement: str
    sense: str
    points: tuple[Point, ...]


@dataclass(frozen=True, repr=False)
class Sweep:
    """A run for each limit, from the tightest to the loosest. `number` is the requirement's place in `require`."""

    number: int
    limits: tuple[float, ...]
    results: tuple[Result, ...]

    def _finding(self, result: Result) -> Finding:
        return [finding for finding in result.validation.findings if finding.kind in ("requirement", "stability")][
            self.number
        ]

    @property
    def curve(self) -> Curve:
        points = [
            Point(
                limit, self._finding(result).value, result.feasible, result.cost,
                tuple(map(wording.requirement_text, result.validation.missed)), result.controller.genes, _folder(limit),
            )
            for limit, result in zip(self.limits, self.results, strict=True)
        ]  # fmt: skip
        first = self._finding(self.results[0])
        return Curve(self.results[0].problem.name, first.label, str(first.sense), tuple(points))

    def __str__(self) -> str:
        curve, rows = self.curve, [["Limit", "Reached", "Cost", "Verdict"]]
        for point, result in zip(curve.points, self.results, strict=True):
            verdict = "feasible" if point.feasible else f"misses {'; '.join(point.missed)}"
            values = map(wording.value_text, (self._finding(result), result.validation.objective))
            rows.append([f"{curve.sense} {point.limit:g}", *values, verdict])
        return f"{curve.problem}: what {curve.requirement} costs.\n\n{wording.table(rows)}"

    __repr__ = __str__


def sweep(
    problem: Problem | TracedProblem,
    requirement: Requirement | Spec | str,
    limits: Iterable[float],
    family: Family | None = None,
    search: Search | None = None,
    *,
    out: str | Path | None = None,
    overwrite: bool = False,
    **settings: Any,
) -> Sweep:
    """Evolve a controller at each limit of one of the problem's requirements.

    `requirement` is the requirement, its metric, or the start of its name. `settings` go to each `evolve`. Each run
    goes on from the last feasible one, which meets the looser limit too. `out` gets sweep.json and a run folder
    for each limit. Ctrl-C returns the runs so far.
    """
    plain = traced(problem)
    number, ordered = _place(problem, requirement), _checked(limits)
    requirements = list(plain.scoring.requirements)
    if requirements[number].sense == ">=":
        ordered.reverse()
    if out is not None and not overwrite and (as_path(out) / FILE_NAME).exists():
        raise InputError(
            f"{out} already holds a sweep. Choose another folder, "
            "or replace it with --overwrite (in Python, overwrite=True)."
        )
    done = Sweep(number, (), ())
    try:
        for limit in ordered:
            requirements[number] = replace(requirements[number], limit=limit)
            changed = replace(plain, scoring=replace(plain.scoring, requirements=tuple(requirements)))
            folder = None if out is None else as_path(out) / _folder(limit)
            result = evolve(changed, family, search, out=folder, overwrite=overwrite, **settings)
            done = Sweep(number, (*done.limits, limit), (*done.results, result))
            if out is not None:
                write_document(as_path(out) / FILE_NAME, "sweep", FORMAT_VERSION, done.curve)
            if result.stopped == INTERRUPTED:
                break
            if result.feasible:
                settings["start"] = result.controller
    except KeyboardInterrupt:
        if not done.results:
            raise
    return done


def _checked(limits: Any) -> list[float]:
    if isinstance(limits, str) or not isinstance(limits, Iterable):
        raise InputError(f"limits must be a list of numbers, such as [1.4, 1.6, 2.0], but is {limits!r}.")
    found = set()
    for limit in limits:
        found.add(finite(limit, "Each limit"))
        if len(found) > MAX_LIMITS:
            raise InputError(f"A sweep takes at most {MAX_LIMITS} limits.")
    if not found:
        raise InputError("limits is empty. Give at least one number.")
    return sorted(found)


def _place(problem: Problem | TracedProblem, wanted: Any) -> int:
    requirements = traced(problem).scoring.requirements
    if not requirements:
        raise InputError("The problem has no requirement to sweep. State one in require=, with any limit.")
    for number, stated in enumerate(problem.require if isinstance(problem, Problem) else ()):
        if wanted is stated:
            return number
    names = [wording.limit_text(limit.formula.label, limit.sense, limit.limit) for limit in requirements]
    numbered = [f"{number + 1}: {name}" for number, name in enumerate(names)]
    text = _loosely(wanted.spec if isinstance(wanted, Requirement) and str(wanted) not in names else wanted)
    matches = [n for n, name in enumerate(names) if _loosely(name).startswith(text) or wanted == str(n + 1)]
    if len(matches) > 1:
        raise InputError(
            f"{str(wanted)!r} fits several requirements. Give one's number as text: "
            f"{'; '.join(numbered[n] for n in matches)}."
        )
    if not matches:
        raise unknown_name("requirement", str(wanted), names)
    return matches[0]


def _loosely(name: Any) -> str:
    return "".join(letter for letter in str(name).lower() if letter not in " '\"-_")


def _folder(limit: float) -> str:
    return f"limit_{limit!r}"
