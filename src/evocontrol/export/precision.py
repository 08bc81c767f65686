"""Choosing an export's precision, by judging its arithmetic in closed loop as the controller itself was judged."""

from __future__ import annotations

import math
from collections.abc import Callable, Sequence
from functools import cached_property
from typing import Any, NamedTuple

from evocontrol.controllers.controller import Controller
from evocontrol.errors import InputError
from evocontrol.export.arithmetic import Precision, as_exported
from evocontrol.model.traced import TracedProblem
from evocontrol.validation import wording
from evocontrol.validation.findings import Finding, Validation
from evocontrol.validation.verdict import check, validate

_COST_RISE = 0.01  # of the cost; rounding may add this much
_SAMPLING_ERRORS = 2  # a law that switches has other episodes once it is rounded, and so a mean of its own


class ChosenPrecision(NamedTuple):
    precision: Precision
    reason: str  # sentences, for the header and the command's output
    is_expected: bool  # if not, the user must hear of it

    def __str__(self) -> str:
        return f"Precision: {self.precision.name} ({self.precision.meaning}). {self.reason}"


class Shortfall(NamedTuple):
    """What other arithmetic loses of a controller's verdict, in words. Each is empty if nothing is lost."""

    specs: str
    cost: str

    def __str__(self) -> str:
        return self.specs or self.cost


class Judge:
    """Compares versions of one controller on the scenarios of its verdict. `problem` may be a simulator."""

    def __init__(self, problem: Any, controller: Controller, seed: int, saved: Validation | None) -> None:
        self.problem, self.controller, self.seed, self._saved = problem, controller, seed, saved

    def _verdict(self, controller: Controller, scenarios: int | None) -> Validation:
        if isinstance(self.problem, TracedProblem):
            return check(self.problem, controller, self.seed, scenarios=scenarios)
        return validate(self.problem, controller, self.seed, scenarios=scenarios)

    @cached_property
    def _exact(self) -> Validation:
        return self._verdict(self.controller, self._saved.scenarios if self._saved else None)

    @property
    def verdict(self) -> Validation:
        return self._saved or self._exact

    @property
    def where(self) -> str:
        return f"In closed loop on {self.verdict.scenarios:,} scenario{'s' * (self.verdict.scenarios > 1)}"

    def shortfall(self, version: Controller, most_rise: float | None = None) -> Shortfall:
        """`most_rise` is the share by which the cost may rise. By default that depends on how uncertain it is."""
        found = self._verdict(version, self.verdict.scenarios)
        if self._saved and not any(lost := _shortfall(found, self._saved, most_rise)):
            return lost
        # The saved verdict may be another evocontrol's, with other checks, so rounding is not blamed on its word alone.
        return _shortfall(found, self._exact, most_rise)


def choose(
    judge: Judge,
    offered: Sequence[Precision],
    asked: Precision | None,
    version: Callable[[Controller, Precision], Controller] = as_exported,
) -> ChosenPrecision:
    """The precision that is `asked` for, unless it misses a spec; or else the first `offered` that loses nothing.

    `version` gives the controller that computes as the export does.
    """
    passed_over: list[str] = []
    for precision in [asked] if asked else offered[:-1]:
        shortfall = judge.shortfall(version(judge.controller, precision))
        if not any(shortfall):
            kept = f"{judge.where}, {precision.name} keeps the cost and each spec that the verdict met."
            return ChosenPrecision(precision, " ".join([*passed_over, kept]), not passed_over)
        passed_over.append(f"In closed loop, {precision.name} {shortfall}.")
        if asked and shortfall.specs:
            raise InputError(f"{passed_over[0]} Leave out the precision, and one that meets the specs is chosen.")
        if asked:
            return ChosenPrecision(
                asked, f"It was asked for, and misses no spec that the verdict met. {passed_over[0]}", False
            )
    return ChosenPrecision(offered[-1], " ".join(passed_over), False)


def _shortfall(found: Validation, reference: Validation, most_rise: float | None) -> Shortfall:
    def counted(validation: Validation) -> dict[str, Finding]:
        """A simulator's goals do not decide feasibility, but are specs all the same."""
        specs = (finding for finding in validation.findings if finding.decisive or finding.kind == "trial")
        return {wording.requirement_text(finding): finding for finding in specs if not finding.met}

    already = counted(reference)
    lost = [f"{name}{_measured(finding)}" for name, finding in counted(found).items() if name not in already]
    return Shortfall(
        f"misses {wording.listing(lost)}" if lost else "", _cost_rise(found.objective, reference.objective, most_rise)
    )


def _measured(finding: Finding) -> str:
    result = wording.result_text(finding)
    return f", with {result}" if finding.value is not None else f" ({result})" * bool(result)


def _cost_rise(found: Finding | None, reference: Finding | None, most_rise: float | None) -> str:
    if not (found and reference) or (before := reference.aimed_at) is None or not math.isfinite(before):
        return ""
    sampling_error = 0.0 if reference.value_bound is None else reference.value_bound - before
    after = math.inf if found.aimed_at is None else found.aimed_at
    usual = max(_COST_RISE * abs(before), _SAMPLING_ERRORS * sampling_error)
    if after <= before + (usual if most_rise is None else most_rise * abs(before)):
        return ""
    return f"raises the cost from {wording.number(before)} to {wording.number(after)}"
