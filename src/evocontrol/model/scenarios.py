"""The conditions that episodes run under."""

from __future__ import annotations

from collections.abc import Iterable, Mapping, Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np

from evocontrol.errors import InputError, finite, unknown_name, whole
from evocontrol.model.frame import NOISE_SEED
from evocontrol.model.traced import TracedProblem

# In a scenario to replay: how many times finer the integration step was, and how many times as many the subsamples.
REFINEMENT, SUBSAMPLING = "step_refinement", "subsampling"
_SEEDS = 2.0**52  # whole numbers that a float64 holds exactly
_TAIL = 2.0**-40  # keeps a draw of exactly 0 from an infinite quantile


def checked_values(values: Any, names: Sequence[str], where: str) -> dict[str, float]:
    """A user's dict of quantities, with its names and numbers checked."""
    if not isinstance(values, Mapping):
        raise InputError(f"Each scenario in {where} must be a dict of values by name, but got {values!r}.")
    if unknown := [name for name in values if name not in names]:
        raise unknown_name(f"name in {where}", unknown[0], names)
    return {name: finite(value, f"{name!r} in {where}") for name, value in values.items()}


@dataclass(frozen=True, eq=False)
class Scenarios:
    """One row for each scenario: a column for each quantity in `names`, then the seed of its noise.

    All other quantities have the problem's fixed values, which the engine compiles in.
    """

    names: tuple[str, ...]
    table: np.ndarray

    def __len__(self) -> int:
        return len(self.table)

    def __getitem__(self, index: int) -> dict[str, float]:
        """One scenario as a dict, which `simulate` replays exactly."""
        *values, seed = self.table[index].tolist()
        return {**dict(zip(self.names, values, strict=True)), NOISE_SEED: int(seed)}

    def column(self, name: str) -> np.ndarray:
        return self.table[:, self.names.index(name)]

    def take(self, indices: Any) -> Scenarios:
        return Scenarios(self.names, np.ascontiguousarray(self.table[indices]))

    def joined(self, other: Scenarios) -> Scenarios:
        return Scenarios(self.names, np.vstack([self.table, other.table]))

    def fixing(self, values: Mapping[str, Any]) -> Scenarios:
        """These scenarios with some quantities set: each to one number, or to one for each scenario."""
        added = tuple(name for name in values if name not in self.names)
        names = self.names + added
        table = np.insert(self.table, [len(self.names)] * len(added), 0.0, axis=1)
        for name, value in values.items():
            table[:, names.index(name)] = value
        return Scenarios(names, table)

    def quantities(self, problem: TracedProblem) -> list[np.ndarray]:
        """Every quantity of the problem, each with a value for each scenario."""
        fixed = nominal(problem)
        return [self.column(k) if k in self.names else np.full(len(self), fixed[k]) for k in problem.quantities]


def nominal(problem: TracedProblem) -> dict[str, float]:
    """Each quantity at the middle of its distribution."""
    return dict(zip(problem.quantities, map(float, problem.draw([0.5] * len(problem.quantities))), strict=True))


def from_shares(
    problem: TracedProblem,
    shares: np.ndarray,
    cases: Sequence[Mapping[str, float]] | None = None,
    first: int = 0,
) -> Scenarios:
    """Scenarios from uniform draws: a column for each of `problem.drawn`, then one for the noise seed.

    Row n takes case number `first + n`, round and round.
    """
    cases = problem.cases if cases is None else cases
    drawn = problem.drawn
    columns = dict(zip(drawn, np.clip(shares, _TAIL, 1 - _TAIL).T, strict=False))
    values = dict(zip(problem.quantities, problem.draw([columns.get(k, 0.5) for k in problem.quantities]), strict=True))
    # What given() fixes is a column from the start, so that one kernel serves every measure.
    varied = {*drawn, *(name for case in cases for name in case)}
    varied.update(name for measure in problem.scoring.measures for name, _ in measure.given)
    names = tuple(name for name in problem.quantities if name in varied)
    table = np.empty((len(shares), len(names) + 1))
    for index, name in enumerate(names):
        table[:, index] = values[name]
    table[:, -1] = np.floor(shares[:, -1] * _SEEDS)
    if cases:
        listed = np.array([[case.get(name, np.nan) for name in (*names, NOISE_SEED)] for case in cases])
        repeated = listed[(first + np.arange(len(shares))) % len(cases)]
        table = np.where(np.isnan(repeated), table, repeated)
    if not np.isfinite(table).all():
        name = names[np.argwhere(~np.isfinite(table))[0, 1]]
        raise InputError(f"The distribution of {name!r} gave a value that is not finite. Check its map().")
    return Scenarios(names, table)


def draw(problem: TracedProblem, count: int, rng: np.random.Generator, first: int = 0) -> Scenarios:
    """Random scenarios. The first n are the same however many are drawn."""
    return from_shares(problem, rng.random((count, len(problem.drawn) + 1)), first=first)


def listed(problem: TracedProblem, given: Iterable[Any], rng: np.random.Generator) -> Scenarios:
    """One scenario for each dict. What a dict leaves out is drawn."""
    names = (*problem.quantities, NOISE_SEED, REFINEMENT, SUBSAMPLING)
    cases = [checked_values(values, names, "scenarios") for values in given]
    if not cases:
        raise InputError("The list of scenarios is empty. Give at least one, or a number to draw.")
    if not all(0 <= case.get(NOISE_SEED, 0) < _SEEDS for case in cases):
        raise InputError(f"{NOISE_SEED} must be from 0 to 2**52.")
    return from_shares(problem, rng.random((len(cases), len(problem.drawn) + 1)), cases)


def chosen(problem: TracedProblem, scenario: Mapping[str, float] | None, seed: int) -> Scenarios:
    """One scenario. What `scenario` leaves out is drawn from `seed`; by default it is the first case."""
    rng = np.random.default_rng(whole(seed, "seed", least=0))
    return draw(problem, 1, rng) if scenario is None else listed(problem, [scenario], rng)


def seeded(problem: TracedProblem, count: int, seed: int | list[int] = 0) -> Scenarios:
    """About `count` random scenarios in `whole_rounds`, which are the same at every call with this seed."""
    return draw(problem, whole_rounds(problem, count), np.random.default_rng(seed))


def whole_rounds(problem: TracedProblem, count: int) -> int:
    """At least `count` scenarios, with each case equally often; only the cases if nothing is random."""
    cases = len(problem.cases) or 1
    return -(-count // cases) * cases if problem.is_random else cases


def affordable(problem: TracedProblem, within_budget: float, most: int) -> int:
    """A count of scenarios, in whole rounds of the cases. It comes from the work, never from the clock."""
    fewest = 8  # fewer would only leave lanes empty
    return whole_rounds(problem, int(min(max(within_budget, fewest), most)))
