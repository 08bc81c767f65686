"""Sequential quadratic programming with a BFGS metric, for laws of up to a few hundred genes.

It minimises a merit: the logarithm of the cost, plus a penalty on the largest excess over a limit. Steps and
differences are taken along the columns of `axes`, in which the merit's curvature is about 1. So one step length suits
every difference, however the genes are scaled and correlated.
"""

from __future__ import annotations

import math
from typing import NamedTuple

import numpy as np

from evocontrol.search.gaussian import Gaussian
from evocontrol.search.hybrid.descent import GENERATION_WORK, TINY, Descent, logarithmic, ranks_of
from evocontrol.search.hybrid.quadratic import multipliers
from evocontrol.search.hybrid.walls import Walls
from evocontrol.search.objective import Objective, Sample, Values
from evocontrol.search.space import Space

_STEPS = 8  # in a generation
_NUDGE = 0.01  # along an axis, for central differences
_MOST_CENTRAL = 24  # genes, beyond which differences are one-sided
_ONE_SIDED = 0.2  # the share of the nudge that those take
_WIDEST_NUDGE = 0.003  # of a finite difference, as a share of a gene's range
_LONGEST_STEP = 0.5  # likewise
_STEP_LENGTHS = (1, 0.4, 2.5, 0.15, 0.05, 6, 0.015, 0.004)  # in the order in which they are tried
_SHORT = 0.1  # a length below which the step has met something that its model did not foresee
_FAILURES = 4  # in a row, which end it. A step that gains nothing counts twice unless it has found a wall.
_ROUGHNESS_RATE = 0.2  # of the running share of short steps
_SMOOTH = 0.25  # that share, below which a minimum is smooth
_FARTHEST_WALL = 2.0  # times a move, behind its end; a gradient that points further back tells nothing
_CLEARANCE = 0.2  # the share of the distance to a wall that is kept from it
_TOLERANCE = 5e-5  # the gain in the merit, over several steps, that is worth going on for
_NOISY_TOLERANCE = 2e-3  # likewise, where scenarios are drawn
_SLACK = 2e-5  # the share by which it aims inside each limit
_NOISY_SLACK = 3e-3  # likewise, where scenarios are drawn
_MOST_CAUTION = 0.03  # that is added to the slack while new scenarios keep breaking limits
_GENTLE_CEILING = 0.5  # of the penalty, from a start that breaks limits, so that the cost still guides the way
_USUAL_CEILING = 10.0  # from any other start
_HIGHEST_CEILING = 100.0  # to which it may grow while limits stay broken
_CEILING_GROWTH = 1.3  # in each such step
_LEAST_PENALTY = 0.3  # the weight of broken limits in the merit
_MOST_FLATTENING = 4  # of the whole metric in one step
_LEAST_SAMPLE = 16  # scenarios that a descent starts on
_SAMPLE_GROWTH = 4  # when a descent may have overfitted them
_LARGEST_SAMPLE = 1024  # scenarios
_OVERFITTED = 0.01  # a gain on a larger sample that shows that the one before was too small


class _Point(NamedTuple):
    """A candidate's values on the scale of the merit."""

    failures: tuple[float, ...]
    costs: np.ndarray
    excesses: np.ndarray  # over limits that are tightened by the slack

    @property
    def excess(self) -> float:
        return float(self.excesses.max(initial=0))

    def keeps(self, earlier: _Point) -> bool:
        """Whether it meets each limit that was met exactly, as that on a stable loop's instability is."""
        return not (self.excesses[earlier.excesses == 0] > 0).any()

    def merit(self, penalty: float) -> tuple[float, ...]:
        return *self.failures, float(self.costs.max()) + penalty * self.excess


class _Step(NamedTuple):
    move: np.ndarray  # along the axes
    multipliers: np.ndarray  # for each piece of the cost, and then of the requirements
    gain: float  # in the merit, if it were linear


class SQP(Descent):
    """Under noise it solves the problem on a small sample, and then on ever larger ones while that changes much."""

    STATE = (
        *Descent.STATE,
        *("axes", "is_scaled", "previous", "penalty", "ceiling", "caution", "gains", "failed_steps", "roughness"),
        *(f"walls.{name}" for name in Walls.STATE),
    )

    def __init__(self, space: Space, noisy: bool) -> None:
        super().__init__(space, noisy)
        self._is_held = np.array([gene.bounded or gene.saturates for gene in space.genes])
        self._best_rank: list[float] = []
        self._jacobian = np.empty((0, 0))  # pieces × axes, at `point`

    def begin(self, points: np.ndarray, around: Gaussian | None, stream: int) -> None:
        super().begin(points, around, stream)
        self.axes = (around.points(np.eye(self.space.size)) - around.mean).T if around else np.empty((0, 0))
        self.is_scaled, self.previous = False, points[-1]  # where the last generation began
        self.size = _LEAST_SAMPLE * _SAMPLE_GROWTH ** (self.space.size > _LEAST_SAMPLE)
        self.penalty, self.ceiling, self.caution = 1.0, _USUAL_CEILING, 0.0
        self.roughness = 0.0
        self.resume()

    def resume(self) -> None:
        self.gains, self.failed_steps = np.empty(0), 0  # on the present sample
        self.walls = Walls(self.space.size)

    def advance(self, objective: Objective) -> bool:
        sample = self.sample(objective, self.point, self.previous)
        self._best_rank, self.caution = [], self.caution / 2
        points = np.array([self.point, self.best, self.previous])  # the run may have added hard scenarios since
        found = self._look(sample, points)
        if self.steps and self.noisy and (surprise := found[0].excess - self._slack) > 0:
            self.caution = max(self.caution, min(surprise / 2, _MOST_CAUTION))
            found = self._look(sample, points)
        first = min(range(len(points)), key=lambda n: found[n].merit(self.penalty))
        self.point = self.previous = points[first]
        if self._take_steps(objective, sample, found[first]):
            return True
        self.is_sound = not any(self._best_rank[:-1])
        may_overfit = self.size == _LEAST_SAMPLE or self.gains.sum() > _OVERFITTED
        if self.noisy and self.is_sound and may_overfit and self.size < _LARGEST_SAMPLE:
            self.size *= _SAMPLE_GROWTH
            self.resume()
            return True
        self.has_converged = self.is_sound and self.roughness < _SMOOTH
        return False

    @property
    def _tolerance(self) -> float:
        return _NOISY_TOLERANCE if self.noisy else _TOLERANCE

    @property
    def _slack(self) -> float:
        return _NOISY_SLACK + self.caution if self.noisy else _SLACK

    def _look(self, sample: Sample, points: np.ndarray) -> list[_Point]:
        values = sample.values(self.space.decode(points))
        ranks = ranks_of(values)
        first = np.lexsort(ranks.T[::-1])[0]
        if not self._best_rank or ranks[first].tolist() < self._best_rank:
            self.best, self._best_rank = points[first], ranks[first].tolist()
        pieces = zip(values.failures.tolist(), *self._scaled(values), strict=True)
        return [_Point(tuple(failures), costs, excesses) for failures, costs, excesses in pieces]

    def _scaled(self, values: Values) -> tuple[np.ndarray, np.ndarray]:
        # A piece that is exactly 0, as a stable loop's instability is, cannot get any further inside its limit.
        return logarithmic(values.costs, TINY), logarithmic(values.excesses) + self._slack * (values.excesses != 0)

    def _take_steps(self, objective: Objective, sample: Sample, here: _Point) -> bool:
        """From `point`, whose values are `here`. Returns whether more are worth taking on this sample."""
        last: tuple[np.ndarray, np.ndarray, np.ndarray] | None = None
        for number in range(_STEPS):
            if number > 1 and objective.work > GENERATION_WORK:
                break
            if not self._prepare(sample, here, last):
                self.roughness = 1.0
                return False
            step = self._step(here)
            is_stationary = abs(step.gain) < 1e-2 * self._tolerance
            length, there = (0.0, here) if is_stationary else self._line_search(sample, here, step)
            gain = here.merit(self.penalty)[-1] - there.merit(self.penalty)[-1]
            self.gains = np.append(self.gains, 1.0 if there.failures < here.failures else gain)
            is_short = length < _SHORT and abs(step.gain) >= self._tolerance
            self.roughness += _ROUGHNESS_RATE * (is_short - self.roughness)
            rejected = {min(each for each in _STEP_LENGTHS if each > length), 1} if is_short else ()
            is_walled = any(self._finds_wall(sample, here, each * step.move) for each in sorted(rejected))
            self.steps, last = self.steps + 1, None
            if length:
                last = length * step.move, step.multipliers, step.multipliers @ self._jacobian
                self.point, here, self.failed_steps = self.point + self.axes @ last[0], there, 0
            elif is_walled:
                self.failed_steps += 1
            else:
                self.failed_steps += 2 if is_short else _FAILURES
                self._stretch(0.1)
            if self._has_ended(step, here) and not self._tries_again(here):
                return False
            self.walls.forget_old(self.steps)
        return True

    def _prepare(self, sample: Sample, here: _Point, last: tuple[np.ndarray, np.ndarray, np.ndarray] | None) -> bool:
        """Take the Jacobian, and learn from the `last` step. Returns whether there is any gradient to follow."""
        if not np.isfinite(here.merit(1)[-1]):
            return False
        self._jacobian, is_broken = self._differences(sample, self.point), here.excess > self._slack
        if last:
            move, weights, before = last
            self._learn(move, weights @ self._jacobian - before)
        elif not self.steps:  # so that the first step is about as long as the axes were
            telling = [np.argmax(here.costs), *([len(here.costs) + np.argmax(here.excesses)] if is_broken else [])]
            self._stretch(1 / math.sqrt(np.linalg.norm(self._jacobian[telling], axis=1).sum() or 1))
            self.ceiling = _GENTLE_CEILING if is_broken else _USUAL_CEILING
        if self.steps and is_broken and self.penalty >= self.ceiling:
            self.ceiling = min(_CEILING_GROWTH * self.ceiling, _HIGHEST_CEILING)
        return bool(self._jacobian.any())

    def _finds_wall(self, sample: Sample, here: _Point, move: np.ndarray) -> bool:
        """Whether a limit that has no gradient here stops a move, and has one on its far side."""
        beyond, count = self.point + self.axes @ move, len(here.costs)
        allowed = np.where(here.excesses == 0, 0, here.excess)
        over = self._look(sample, beyond[None])[0].excesses - allowed
        if not (is_wall := (over > 0) & ~self._jacobian[count:].any(axis=1)).any():
            return False
        rows = self._differences(sample, beyond)[count:][is_wall]
        with np.errstate(all="ignore"):
            shares = over[is_wall] / (rows @ move)  # of the move that lies beyond each
        nearest = np.where(shares > 0, shares, np.inf).argmin()
        if is_found := bool(0 < shares[nearest] < _FARTHEST_WALL):
            normal = np.linalg.lstsq(self.axes.T, rows[nearest] / np.linalg.norm(rows[nearest]))[0]
            way = max(1 - shares[nearest], 0) * (1 - _CLEARANCE)
            self.walls.add(normal, self.point + self.axes @ move * way, self.steps)
        return is_found

    def _tries_again(self, here: _Point) -> bool:
        """Before it ends: with a higher penalty if a limit is still broken, or without the walls that it has met."""
        if here.excess > self._slack and self.ceiling <= self.penalty < _HIGHEST_CEILING:
            self.ceiling = min(10 * self.ceiling, _HIGHEST_CEILING)
        elif len(met_at := self.walls.met_at) and self.gains[met_at[-1] - self.steps :].sum() > self._tolerance:
            self.walls = Walls(self.space.size)
        else:
            return False
        self.gains, self.failed_steps = np.array([self.gains.sum() + self._tolerance]), 0
        return True

    def _has_ended(self, step: _Step, here: _Point) -> bool:
        window = 3 + min(self.space.size // 4, _STEPS)
        if len(self.gains) >= window and self.gains[-window:].sum() < self._tolerance:
            return True
        is_learnt = self.steps > self.space.size and here.excess <= self._slack
        is_flat = max(abs(step.gain), self.gains[-1]) < 0.1 * self._tolerance
        return self.failed_steps >= _FAILURES or (is_learnt and is_flat)

    def _differences(self, sample: Sample, point: np.ndarray) -> np.ndarray:
        """Pieces × axes."""
        is_central, widths = self.space.size <= _MOST_CENTRAL, np.abs(self._reaching).max(axis=0)
        nudges = np.minimum(_NUDGE, _WIDEST_NUDGE / np.maximum(widths, TINY)) * (1 if is_central else _ONE_SIDED)
        moves, decode = (self.axes * nudges).T, self.space.decode
        others = -moves if is_central else np.zeros(len(point))
        values = sample.values_near(decode(point), decode(point + np.vstack([moves, others])))
        with np.errstate(invalid="ignore"):
            up, down = np.split(np.hstack(self._scaled(values)), [len(moves)])
            return np.nan_to_num((up - down).T / ((1 + is_central) * nudges), nan=0, posinf=0, neginf=0)

    @property
    def _reaching(self) -> np.ndarray:
        """The axes in each gene's own size. One that has left its first range far behind may take steps to match."""
        sizes = np.where(self._is_held, 1.0, np.maximum(1.0, np.abs(self.point - 0.5)))
        return np.asarray(self.axes / sizes[:, None])

    def _stretch(self, factor: float) -> None:
        self.axes, self._jacobian = self.axes * factor, self._jacobian * factor

    def _turn(self, along: np.ndarray, onto: np.ndarray) -> None:
        """Multiply the axes by the identity plus the outer product of these."""
        self.axes = self.axes + np.outer(self.axes @ along, onto)
        self._jacobian = self._jacobian + np.outer(self._jacobian @ along, onto)

    def _learn(self, move: np.ndarray, change: np.ndarray) -> None:
        """BFGS in product form, from a move and the change of the gradient over it."""
        square, bend = move @ move, move @ change
        if not square > TINY:
            return
        if not self.is_scaled and bend > 0:
            self.is_scaled, factor = True, math.sqrt(min(max(square / bend, 1e-2), 1e2))
        else:  # where the merit is flatter than was thought, it probably is in other directions too
            factor = math.sqrt(square / min(max(bend, square / _MOST_FLATTENING), square))
        self._stretch(factor)
        move, change, square = move / factor, change * factor, square / factor**2
        if bend < 0.2 * square:  # Powell's damping keeps the curvature positive
            share = 0.8 * square / (square - bend)
            change, bend = share * change + (1 - share) * move, 0.2 * square
        self._turn(move, move / math.sqrt(square * bend) - change / bend)

    def _step(self, here: _Point) -> _Step:
        """The move that minimises the linear model of the merit, plus half its own square."""
        count, values = len(here.costs), np.concatenate([here.costs - here.costs.max(), here.excesses])
        for is_last in (False, False, False, True):
            excesses, normals = self.walls.as_limits(self.point, self.axes)
            rows = np.vstack([self._jacobian, normals])
            weights = multipliers(np.r_[values, excesses], rows, count, self.ceiling)
            move, reaching, weights = -weights @ rows, self._reaching, weights[: len(values)]
            share = _LONGEST_STEP / max(np.abs(reaching @ move).max(), TINY)
            if share >= 1 or is_last:
                break
            # Some axis has grown too long. Shortening it alone leaves the steps along the others as they were.
            along = reaching.T @ (reaching @ move)
            along /= np.linalg.norm(along)
            self._turn(along, (math.sqrt(0.8 * share) - 1) * along)
        move *= min(1, share)
        self.penalty = max(min(1.5 * float(weights[count:].sum()), self.ceiling), 0.7 * self.penalty, _LEAST_PENALTY)
        expected = values + self._jacobian @ move
        mended = here.excess - expected[count:].max(initial=0)
        return _Step(move, weights, self.penalty * mended - expected[:count].max())

    def _line_search(self, sample: Sample, here: _Point, step: _Step) -> tuple[float, _Point]:
        """The best of several lengths of the step, or 0 if none gains."""
        count, merit = max(2, sample.cheap_batch), here.merit(self.penalty)
        lengths, direction = list(_STEP_LENGTHS), self.axes @ step.move
        while lengths:
            tried, lengths = lengths[:count], [length for length in lengths[count:] if length < 1]
            found = self._look(sample, self.point + np.outer(tried, direction))
            # However little it costs in the merit, a stable loop must not turn unstable.
            merits = [each.merit(self.penalty) if each.keeps(here) else merit for each in found]
            if (least := min(merits)) < merit:
                return tried[merits.index(least)], found[merits.index(least)]
        return 0.0, here
