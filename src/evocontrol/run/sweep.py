"""What one requirement costs: the best controller at each of several limits."""

from __future__ import annotations

import logging
from collections.abc import Callable, Iterable
from contextlib import nullcontext
from dataclasses import dataclass
from functools import partial
from itertools import zip_longest
from pathlib import Path
from typing import Annotated, Any

import msgspec
from msgspec.structs import replace

from evocontrol.controllers.family import Family
from evocontrol.errors import InputError, finite, unknown_name
from evocontrol.files import as_path, read_document, write_document
from evocontrol.linear.default_margin import as_stated
from evocontrol.model.problem import Problem, traced
from evocontrol.model.specs import Requirement, Spec
from evocontrol.model.traced import TracedProblem
from evocontrol.run import folder as files
from evocontrol.run.budget import INTERRUPTED
from evocontrol.run.evolve import evolve
from evocontrol.run.result import Result
from evocontrol.search.base import Search
from evocontrol.staging import current, discard, staging
from evocontrol.validation import wording
from evocontrol.validation.findings import Finding

FORMAT_VERSION = 1
MAX_LIMITS = 200
_SAME_COST = 1e-3  # the share by which two costs may differ and count as equal
_PREFIX = "limit_"  # of the run folders


class SweepPoint(msgspec.Struct, frozen=True):
    limit: float
    reached: float | None  # the requirement's value
    feasible: bool
    cost: float
    missed: tuple[str, ...]
    genes: dict[str, float]
    folder: str  # within the sweep's own

    @property
    def verdict(self) -> str:
        return "feasible" if self.feasible else f"misses {'; '.join(self.missed)}"


class Curve(msgspec.Struct, frozen=True):
    """The content of sweep.json."""

    problem: str
    requirement: str
    sense: str
    points: Annotated[tuple[SweepPoint, ...], msgspec.Meta(min_length=1, max_length=MAX_LIMITS)]
    objective: str = "cost"

    @classmethod
    def load(cls, folder: Path) -> Curve:
        return read_document(current(folder / files.SWEEP), "sweep", FORMAT_VERSION, cls)

    def report(self, path: str | Path) -> Path:
        from evocontrol.view.trade_off import sweep_report

        return sweep_report(self).save(files.report_path(path))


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
            SweepPoint(
                limit, self._finding(result).value, result.feasible, result.cost,
                tuple(map(wording.requirement_text, result.validation.missed)), result.controller.genes, _folder(limit),
            )
            for limit, result in zip(self.limits, self.results, strict=True)
        ]  # fmt: skip
        first, cost = self._finding(self.results[0]), self.results[0].validation.objective
        objective = cost.label if cost else "cost"
        return Curve(self.results[0].problem.name, first.label, str(first.sense), tuple(points), objective)

    def report(self, path: str | Path) -> Path:
        """Write a page that draws the trade-off: to this .html file, or as report.html in this folder."""
        return self.curve.report(path)

    def __str__(self) -> str:
        curve, rows = self.curve, [["Limit", "Reached", "Cost", "Verdict"]]
        for point, result in zip(curve.points, self.results, strict=True):
            values = map(wording.value_text, (self._finding(result), result.validation.objective))
            rows.append([f"{curve.sense} {point.limit:g}", *values, point.verdict])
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
    resume: bool = False,
    **settings: Any,
) -> Sweep:
    """Evolve a controller at each limit of one of the problem's requirements.

    `requirement` is the requirement, its metric, or the start of its name. `settings` go to each `evolve`. Each limit
    keeps the better of two runs: a fresh one, and one that goes on from the last feasible controller, which meets the
    looser limit too. `out` gets sweep.json, a report and a run folder for each limit. Ctrl-C returns the runs so far,
    and `resume` goes on with them.
    """
    plain = as_stated(traced(problem))
    number, ordered = _place(problem, requirement), _checked(limits)
    if plain.scoring.requirements[number].sense == ">=":
        ordered.reverse()
    if resume and (out is None or overwrite):
        raise InputError("To resume, give the sweep's folder as out=, and do not ask to overwrite it.")
    done, with_reports = Sweep(number, (), ()), settings.pop("report", True)
    with nullcontext() if out is None else files.locked(as_path(out)):
        store = None if out is None else _Store(as_path(out), overwrite, resume)
        try:
            for limit, following in zip_longest(ordered, ordered[1:]):
                run = partial(evolve, _with_limit(plain, number, limit), family, search, report=False, **settings)
                result = store.run(run, limit, is_first=not done.results) if store else run()
                is_interrupted, starts = result.stopped == INTERRUPTED, [r for r in done.results if r.feasible]
                if starts and not is_interrupted and not (store and store.has_begun(following)):
                    further = run(start=starts[-1])
                    is_interrupted = further.stopped == INTERRUPTED
                    if not is_interrupted and _is_better(further, result):
                        result = further
                        if store:
                            result.save(store.place(limit), overwrite=True, report=False)
                if store and with_reports:
                    result.add_report(store.place(limit))
                done = Sweep(number, (*done.limits, limit), (*done.results, result))
                if store:
                    store.record(done, is_whole=following is None and not is_interrupted)
                if is_interrupted:
                    break
        except KeyboardInterrupt:
            if not done.results:
                raise
        if store and store.is_replacing:
            logging.getLogger(__name__).warning(
                "This sweep is not finished, so %s still holds the earlier one. To finish it, use --resume.", out
            )
        elif store and with_reports:
            files.add_report(done.report, store.folder)
    return done


def _is_better(result: Result, other: Result) -> bool:
    return result.feasible and (not other.feasible or result.cost < other.cost - _SAME_COST * abs(other.cost))


class _Store:
    """A sweep's locked folder. If it holds an earlier sweep, the new runs are staged until all of them are done."""

    def __init__(self, folder: Path, overwrite: bool, resume: bool) -> None:
        self.folder, self.overwrite, self.resume = folder, overwrite, resume
        holds_sweep = (folder / files.SWEEP).exists()
        if holds_sweep and not (overwrite or resume):
            raise InputError(
                f"{folder} already holds a sweep. Choose another folder, replace it with --overwrite, "
                "or go on with --resume (in Python, overwrite=True or resume=True)."
            )
        if not resume:
            discard(folder)
        self.is_replacing = any(staging(folder).glob(f"{_PREFIX}*")) if resume else holds_sweep

    def place(self, limit: float) -> Path:
        return (staging(self.folder) if self.is_replacing else self.folder) / _folder(limit)

    def has_begun(self, limit: float | None) -> bool:
        """Whether the sweep that is being resumed got as far as this limit."""
        return self.resume and limit is not None and self.place(limit).exists()

    def run(self, run: Callable[..., Result], limit: float, is_first: bool) -> Result:
        """The fresh run at this limit; or the second one, which has no checkpoint, if that has replaced it."""
        out = self.place(limit)
        if not (self.resume and files.latest_checkpoint(out).exists()):
            is_saved = self.resume and files.is_finished(out)
            return Result.load(out) if is_saved else run(out=out, overwrite=self.overwrite)
        # In version 0.2 a later run began from the one before it. Its checkpoint has that start.
        return run(out=out, resume=True) if is_first else run(out=out, resume=True, start=None)

    def record(self, done: Sweep, is_whole: bool) -> None:
        write_document(staging(self.folder) / files.SWEEP, "sweep", FORMAT_VERSION, done.curve)
        if not self.is_replacing:
            files.publish(self.folder, obsolete=[files.REPORT])
        elif is_whole:
            of_runs = (Path(_folder(limit), name) for limit in done.limits for name in files.RUN_FILES)
            files.publish(self.folder, [files.REPORT, *of_runs])
            self.is_replacing = False


def _with_limit(problem: TracedProblem, number: int, limit: float) -> TracedProblem:
    requirements = list(problem.scoring.requirements)
    requirements[number] = replace(requirements[number], limit=limit)
    return replace(problem, scoring=replace(problem.scoring, requirements=tuple(requirements)))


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
    matches = [n for n in matches if _loosely(requirements[n].formula.label) == text] or matches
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
    return f"{_PREFIX}{limit!r}"
