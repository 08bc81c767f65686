"""A verdict as plain data: what is printed, saved in summary.json, and drawn in the report."""

from __future__ import annotations

from typing import Literal, TypeAlias

import msgspec

Scenario: TypeAlias = dict[str, int | float]  # as `simulate` takes it
Kind: TypeAlias = Literal["cost", "requirement", "failure", "success", "late", "stability", "cycle", "trial", "margin"]


class Finding(msgspec.Struct, frozen=True, kw_only=True, omit_defaults=True):
    """One thing that was checked. Fields that do not apply to it are None."""

    kind: Kind
    label: str
    met: bool
    decisive: bool = True  # whether a miss makes the controller infeasible
    sense: Literal["<=", ">="] | None = None
    limit: float | None = None
    statistic: str = ""  # how scenarios combine: "worst", "mean", "sum", "95th percentile"; empty for a mixture
    value: float | None = None
    value_bound: float | None = None  # the confidence bound of `value`, on its bad side
    usual: float | None = None  # of a worst-case cost: without the rarest scenarios, as a search takes it
    percentiles: tuple[float, ...] = ()  # of a simulator's episodes: every fifth, from the least to the greatest
    tried: int = 0
    passed: int | None = None
    rate_bound: float | None = None  # the lower confidence bound of the share of scenarios that pass
    unsettled: int = 0  # scenarios in which the response never settled
    settled: bool = True  # if not, `value` is no time: it only grades how far the response was from settling
    unstable: bool = False  # if so, `value` is no margin: it only grades how unstable the loop is
    no_margin: bool = False  # as `unstable`, but of a loop that cannot be linearised
    worst: Scenario | None = None
    duration: float | None = None  # that `worst` must be replayed for, if longer than the problem's
    detail: str = ""
    margin: str = ""  # the name of its class, if the finding is of one margin alone
    at: tuple[str, ...] = ()  # where that margin's loop is broken, unless at the plant's inputs
    is_default: bool = False  # whether it is a requirement that the user did not state

    @property
    def aimed_at(self) -> float | None:
        return self.value if self.usual is None else self.usual

    @property
    def is_close(self) -> bool:
        """Whether it is met, but by too little to be confident that it is on all scenarios."""
        if not self.met or self.limit is None or self.value_bound is None:
            return False
        return self.value_bound > self.limit if self.sense == "<=" else self.value_bound < self.limit


class Comparison(msgspec.Struct, frozen=True, kw_only=True, omit_defaults=True):
    """A classical design on the same scenarios and requirements, or the `reason` why it does not apply."""

    name: str  # as `baseline` takes it
    title: str
    reason: str = ""
    law: str = ""
    feasible: bool = False
    objective: Finding | None = None
    findings: tuple[Finding, ...] = ()
    wins: bool = False  # it is feasible, and the judged controller is not or costs more


class Edge(msgspec.Struct, frozen=True):
    """One end of a tolerance: the last value at which every spec held, and what broke beyond it, if anything did."""

    value: float
    broke: str = ""


class Tolerance(msgspec.Struct, frozen=True, kw_only=True):
    """How far one param or delay can move, down and up, while the others vary as declared."""

    name: str
    nominal: float
    declared: tuple[float, float]
    specs: tuple[Edge, Edge]  # while each spec holds that held as declared
    stable: tuple[Edge, Edge]  # while the loop is stable and no episode fails


class FailureMap(msgspec.Struct, frozen=True, kw_only=True):
    """Shares of scenarios over a grid of two quantities: `specs[j][i]` is at `values[0][i]` and `values[1][j]`."""

    names: tuple[str, str]
    values: tuple[list[float], list[float]]
    declared: tuple[tuple[float, float], tuple[float, float]]
    specs: list[list[float]]  # that meet every spec
    stable: list[list[float]]  # that are stable and do not fail


class Validation(msgspec.Struct, frozen=True, kw_only=True):
    """The verdict on a controller. Only `validate` fills in the baselines, tolerances and map."""

    feasible: bool
    cost: float
    scenarios: int
    failures: int  # episodes that failed or diverged
    confidence: float | None = None  # of every bound; None if nothing is random, so that the cases are all there is
    pass_rate: float = 1.0  # the share of these scenarios in which each worst-case spec had to hold
    objective: Finding | None = None
    findings: tuple[Finding, ...] = ()
    notes: tuple[str, ...] = ()
    step_sizes: tuple[str, ...] = ()  # the quantities that are the size of a Step, and not a value
    baselines: tuple[Comparison, ...] = ()
    tolerances: tuple[Tolerance, ...] = ()
    failure_map: FailureMap | None = None

    @property
    def missed(self) -> tuple[Finding, ...]:
        """Why it is not feasible."""
        return misses(self.findings)

    @property
    def requirements(self) -> tuple[Finding, ...]:
        """One for each of the problem's requirements, in their order."""
        return tuple(f for f in self.findings if f.kind == "requirement" or (f.kind == "stability" and f.decisive))

    @property
    def reliability(self) -> float | None:
        """The share of all scenarios in which each worst-case spec holds, at least, with `confidence`."""
        counted = [f for f in self.findings if f.kind in ("requirement", "failure", "success")]
        bounds = [f.rate_bound for f in counted if f.statistic == "worst" and f.rate_bound is not None]
        return min(bounds, default=None)

    @property
    def worst_finding(self) -> Finding | None:
        """The first spec that any scenario broke, or else the cost."""
        broken = [f for f in self.findings if f.decisive and f.statistic == "worst" and f.passed not in (None, f.tried)]
        ranked = (*self.missed, *broken, self.objective, *self.findings)
        return next((finding for finding in ranked if finding and finding.worst is not None), None)

    @property
    def worst(self) -> Scenario | None:
        """The worst case, which `simulate` replays exactly."""
        return self.worst_finding.worst if self.worst_finding else None

    def __str__(self) -> str:
        from evocontrol.validation.wording import describe

        return describe(self)

    __repr__ = __str__


def misses(findings: tuple[Finding, ...]) -> tuple[Finding, ...]:
    return tuple(finding for finding in findings if finding.decisive and not finding.met)
