"""Margins as measures for a search or a verdict to score by."""

from __future__ import annotations

from collections.abc import Callable, Iterable, Mapping
from copy import deepcopy
from functools import cached_property, lru_cache
from itertools import compress, product
from typing import Any

import numpy as np

from evocontrol.errors import InputError
from evocontrol.linear.assembly import Plants, distinct
from evocontrol.linear.assessment import DELAY, PEAK, STABILITY, Table, assess_at, loop_work, periodic_work
from evocontrol.linear.faults import LoopFault
from evocontrol.linear.law import Laws
from evocontrol.linear.operating import operating_steps
from evocontrol.linear.target import Target, target
from evocontrol.model.margins import MARGINS, UNSTABLE_PEAK
from evocontrol.model.scenarios import Scenarios
from evocontrol.model.traced import MarginKey, Measure, TracedProblem

_CAUTION = 1e-5  # a search ends on its limits, and must not be found beyond them by a verdict's rounding
_CALL_WORK = 6e7  # roughly how many of a kernel's operations it is worth to set out to find margins
_AUDIT_WORK = 2.4e10  # operations for each operating point, up to which an audit takes every scenario's margins
_FURTHER_WALK = 1.5  # what margins at named points add to the work of those at the inputs
_FURTHER_POINT = 0.2  # and what each of the points adds to that
_EXPENSIVE_CALLS = 16  # a table that takes the work of this many calls gets fewer scouts, and keeps fewer plants
_SLACK_PEAK = 0.9  # of its limit: a peak that the scouts find below this is not looked at more closely
_ENOUGH_PASSED = 32  # candidates of a batch
_DIAGONALS = 32  # directions in which the most extreme plants are sought
_NEAR_LIMIT = -0.1  # a strain beside which another scenario may be out of reach
_SCOUTS = 3  # candidates that look for the worst plants on behalf of a whole batch
_SAMPLED = 96  # plants that the scouts are assessed on
_SUSPECTS = 48  # further plants, which a trend through that sample expects to be worst
_KEPT = 2  # worst plants of the sample, for each scout and margin

Ranking = Callable[[], np.ndarray]  # as `MarginSource` takes it


def _no_equilibrium(problem: TracedProblem, scenario: Mapping[str, float] | None = None) -> InputError:
    setpoints = ", ".join(problem.interface.setpoints)
    values = ", ".join(
        f"{name} = {value:.4g}" for name, value in (scenario or {}).items() if name in problem.quantities
    )
    return InputError(
        "Margins need an equilibrium, but no state and inputs were found that keep the plant at rest"
        f"{f' with {setpoints} at the setpoint' * bool(setpoints)}{f' when {values}' * bool(values)}. "
        "Check the equations and setpoints, or require no margin."
    )


def is_stated(measure: Measure) -> bool:
    """Whether it is a margin that the user asked for."""
    return measure.margin is not None and measure.origin == "stated"


def points_in(keys: Iterable[MarginKey]) -> set[str]:
    return {name for key in keys for name in key.at}


def _worst(key: MarginKey) -> str:
    """How scenarios combine if only the worst counts: "max" or "min"."""
    return "max" if MARGINS[key.name].is_peak or key.is_highest else "min"


def required_target(problem: TracedProblem) -> Target:
    if (found := target(problem)) is None:
        raise _no_equilibrium(problem)
    return found


class Source:
    """The margins that a problem's measures ask for, with each unstable loop graded so that a search can mend it."""

    slack = 1.0

    def __init__(self, problem: TracedProblem, count: int, laws: Callable[[set[str]], Laws]) -> None:
        """`laws` makes them with taps at some points."""
        self.problem, self._count, self._make_laws = problem, count, laws
        self._measures = [(measure, measure.margin) for measure in problem.scoring.measures if measure.margin]
        self._keys = frozenset(key for _, key in self._measures)
        self._known: dict[tuple[Any, ...], Table] = {}
        self.work = 0.0

    @cached_property
    def _laws(self) -> Laws:
        return self._make_laws(points_in(self._keys))

    def __call__(self, margin: MarginKey | str, scenarios: Scenarios, ranking: Ranking | None = None) -> np.ndarray:
        """Candidates × scenarios. A name alone is that margin at the plant's inputs."""
        return self._values(MarginKey(margin) if isinstance(margin, str) else margin, scenarios, np.arange(self._count))

    def _values(self, margin: MarginKey, scenarios: Scenarios, chosen: np.ndarray) -> np.ndarray:
        keys = self._keys | {margin}
        if (question := (chosen.tobytes(), keys, _content(scenarios))) not in self._known:
            plants, rows = distinct(required_target(self.problem), scenarios, self.steps)
            table = self._table(plants, self._laws.take(chosen), keys)
            self._known[question] = {at: found.worst(rows) for at, found in table.items()}
        table = self._known[question]
        lost = (table[()].fault == LoopFault.NO_EQUILIBRIUM).any(axis=0)
        if margin.name != STABILITY and lost.any() and any(key == margin and is_stated(m) for m, key in self._measures):
            raise _no_equilibrium(self.problem, scenarios[int(lost.argmax())])
        return self._graded(margin, table)

    def _table(self, plants: Plants, laws: Laws, keys: frozenset[MarginKey]) -> Table:
        self.work += _CALL_WORK + self._loops_work(plants, laws)
        return assess_at(plants, laws, keys)

    @cached_property
    def steps(self) -> tuple[int, ...]:
        """Those of the episode at which each scenario's loop is linearised."""
        return operating_steps(required_target(self.problem), self._laws.are_linear(self.problem))

    @cached_property
    def loop_work(self) -> float:
        """Roughly how many of a kernel's operations one law's margins take on one plant."""
        aim = required_target(self.problem)
        extra = periodic_work(Plants(aim, aim.quantities[None]), self._laws)
        points = len({key.at for key in self._keys if key.at})
        walks = 1 + (_FURTHER_WALK + _FURTHER_POINT * points) * bool(points)
        return (loop_work(self.problem, self._laws.batch.block) + extra) * walks

    def _loops_work(self, plants: Plants, laws: Laws) -> float:
        return self.loop_work * len(laws) * len(plants)

    def _graded(self, margin: MarginKey, table: Table) -> np.ndarray:
        found = table[margin.at]
        if margin.name == STABILITY:
            return found.instability
        growth, values = np.nan_to_num(found.growth), found.of(margin)
        # A loop that has no margin ranks as one that has only just turned unstable.
        is_lacking = (growth > 0) | (found.fault == LoopFault.FLAT)
        if _worst(margin) == "max":
            most = np.inf if margin.is_highest else UNSTABLE_PEAK
            return np.where(is_lacking, UNSTABLE_PEAK * (2 + growth), np.fmax(np.minimum(values * self.slack, most), 0))
        unit = self.problem.dt if margin.name == DELAY else 1
        return np.where(is_lacking, -(growth + 1e-30) * unit, values / self.slack)


class SearchSource(Source):
    """Margins for ranking a search's candidates, with short cuts that a verdict never takes.

    If only the worst case of each margin counts, a few candidates (the *scouts*) are assessed on many scenarios, to
    find the scenarios with the worst margins. The whole batch is then assessed on those alone, and every other scenario
    gets the values of the mildest one. If even that is expensive, a peak that the scouts find far within its limit is
    not computed for the others: they all get the scouts' value.
    """

    slack = 1 + _CAUTION

    def __call__(self, margin: MarginKey | str, scenarios: Scenarios, ranking: Ranking | None = None) -> np.ndarray:
        """Candidates are looked at from the best down, until enough meet their margins. The rest rank behind those."""
        ceilings, margin = _ceilings(self.problem), MarginKey(margin) if isinstance(margin, str) else margin
        if ranking is None or margin not in ceilings:
            return super().__call__(margin, scenarios)
        if (key := _content(scenarios)) not in self._best_first:
            tables = {each: np.zeros((self._count, len(scenarios))) for each in ceilings}
            ranked, done, passed = ranking() if min(ceilings.values()) < np.inf else np.arange(0), 0, 0
            while done < len(ranked) and passed < _ENOUGH_PASSED:
                # Twice as many as the share that has passed so far calls for, since each batch has its own overhead.
                wanted = 2 * done * (_ENOUGH_PASSED - passed) // max(passed, 1)
                chosen = np.sort(ranked[done : done + max(4 * _ENOUGH_PASSED, wanted)])
                for each, table in tables.items():
                    table[chosen] = self._values(each, scenarios, chosen)
                passed += np.all([tables[each][chosen].max(axis=1) <= most for each, most in ceilings.items()], 0).sum()
                done += len(chosen)
            self._best_first[key] = tables
        return self._best_first[key][margin]

    @cached_property
    def _best_first(self) -> dict[tuple[Any, ...], dict[MarginKey, np.ndarray]]:
        return {}

    def _table(self, plants: Plants, laws: Laws, keys: frozenset[MarginKey]) -> Table:
        only_worst = keys == self._keys and all(measure.combine == _worst(key) for measure, key in self._measures)
        calls = self._loops_work(plants, laws) / _CALL_WORK
        is_expensive = calls > _EXPENSIVE_CALLS and len(laws) > 2 * _SCOUTS
        scouts, kept = (2, 1) if is_expensive else (_SCOUTS, _KEPT)
        if not only_worst or calls <= 1 or (len(plants) <= 2 * _SCOUTS * _KEPT and not is_expensive):
            return super()._table(plants, laws, keys)
        # Without any other margin, Ms tells how near a stable loop is to being unstable.
        telling = keys - {MarginKey(STABILITY)} or frozenset([MarginKey(PEAK)])
        sample = _spread(len(plants), _SAMPLED + _SUSPECTS * (len(plants) <= _SAMPLED + _SUSPECTS))
        sample = np.union1d(sample, corners(plants)) if len(sample) < len(plants) else sample
        scouted = super()._table(plants.take(sample), laws.take(_spread(len(laws), scouts)), telling)
        seen = {key: self._graded(key, scouted) for key in sorted(telling)}
        slack = self._slack(seen)
        graded = [values * (1 if _worst(key) == "max" else -1) for key, values in seen.items() if key not in slack]
        graded += [scouted[()].strain[:1]] * bool(scouted[()].strain.max() > _NEAR_LIMIT)
        ranks = np.vstack(graded).argsort(axis=1).argsort(axis=1)
        mildest = sample[ranks.sum(axis=0).argmin()]
        suspects = np.union1d(sample[(ranks >= len(sample) - kept).any(axis=0)], [mildest])
        if len(sample) < len(plants):
            expected = _trend(plants, sample, ranks)
            suspects = np.union1d(suspects, np.argpartition(expected, -_SUSPECTS, axis=1)[:, -_SUSPECTS:])
        places = np.full(len(plants), np.searchsorted(suspects, mildest))
        places[suspects] = np.arange(len(suspects))
        # Where nothing is drawn, these scores also choose the champion, and so must have each margin.
        skipped = slack if is_expensive and self.problem.is_random else set()
        table = super()._table(plants.take(suspects), laws, keys - skipped)
        for key in skipped:
            own = table.setdefault(key.at, deepcopy(table[()]))
            own.put(..., **{MARGINS[key.name].field: seen[key].max()})
        return {at: found.take(np.s_[:, places]) for at, found in table.items()}

    def _slack(self, seen: Mapping[MarginKey, np.ndarray]) -> set[MarginKey]:
        """The peaks that the scouts find far within their limits. The one nearest to its limit is never among them."""
        scoring, ceilings = self.problem.scoring, _ceilings(self.problem)
        in_cost = {measure.margin for measure in compress(scoring.measures, scoring.in_cost)}
        peaks = [key for key in seen if MARGINS[key.name].is_peak and ceilings.get(key, 0) > 0 and key not in in_cost]
        shares = {key: seen[key].max() / ceilings[key] for key in peaks}
        return {key for key, share in shares.items() if share < min(_SLACK_PEAK, max(shares.values()))}


@lru_cache(maxsize=32)
def _ceilings(problem: TracedProblem) -> dict[MarginKey, float]:
    """The upper limit of each margin, if such limits on worst cases are all that the problem asks of its margins."""
    scoring = problem.scoring
    limits = {limit.formula.lone_measure: limit.limit for limit in scoring.requirements if limit.sense == "<="}
    ceilings: dict[MarginKey, float] = {}
    for place, measure in enumerate(scoring.measures):
        if key := measure.margin:
            if place not in limits or measure.given or not measure.combine == _worst(key) == "max":
                return {}
            ceilings[key] = min(limits[place], ceilings.get(key, np.inf))
    return ceilings


class AuditSource(SearchSource):
    """Takes every scenario's margins as a verdict does, unless that is too much work."""

    slack = 1.0

    def _table(self, plants: Plants, laws: Laws, keys: frozenset[MarginKey]) -> Table:
        is_affordable = self._loops_work(plants, laws) <= _AUDIT_WORK * len(self.steps)
        return (Source if is_affordable else SearchSource)._table(self, plants, laws, keys)


def _content(scenarios: Scenarios) -> tuple[Any, ...]:
    return scenarios.names, scenarios.table.tobytes()


def _spread(count: int, most: int) -> np.ndarray:
    return np.linspace(0, count - 1, min(count, most)).round().astype(int)


def _coordinates(plants: Plants) -> tuple[np.ndarray, np.ndarray]:
    """Each plant's quantities that vary, in standard deviations, and the step of its operating point."""
    quantities, steps = plants.quantities[:, plants.target.plant.relevant][:, :-1], plants.quantities[:, -1]
    varying = quantities[:, np.ptp(quantities, axis=0) > 0]
    return (varying - varying.mean(axis=0)) / varying.std(axis=0), steps


@lru_cache(maxsize=8)
def corners(plants: Plants) -> np.ndarray:
    """The plants at the corners of the spread.

    A second resonance may give the highest peak only there, which a trend fitted to the other plants would not predict.
    """
    standard, steps = _coordinates(plants)
    size = standard.shape[1]
    if 2**size <= _DIAGONALS:
        signs = np.array(list(product((-1, 1), repeat=size)))
    else:
        signs = np.random.default_rng(0).choice((-1, 1), (_DIAGONALS, size))
    reach = signs @ standard.T
    return np.unique([np.where(steps == step, reach, -np.inf).argmax(axis=1) for step in np.unique(steps)])


@lru_cache(maxsize=8)
def _parabolas(plants: Plants) -> np.ndarray:
    standard, steps = _coordinates(plants)
    terms = np.vstack([np.ones(len(standard)), standard.T, standard.T**2])
    return np.vstack([terms * (steps == step) for step in np.unique(steps)])


def _trend(plants: Plants, sample: np.ndarray, values: np.ndarray) -> np.ndarray:
    """Extrapolate rows of values from a sample to all plants: a parabola in each quantity, at each operating point."""
    terms = _parabolas(plants)
    return np.linalg.lstsq(terms[:, sample].T, values.T)[0].T @ terms
