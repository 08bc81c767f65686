"""Stochastic gradient steps for laws of many genes.

This is Adam in the eigenbasis of each weight matrix's past gradients (SOAP). Requirements are constraints: each step
is projected onto their linear models, in the same metric.
"""

from __future__ import annotations

import math

import numpy as np

from evocontrol.search.gaussian import Gaussian
from evocontrol.search.hybrid.bundle import Bundle
from evocontrol.search.hybrid.descent import GENERATION_WORK, TINY, Descent, logarithmic, ranks_of
from evocontrol.search.hybrid.eigenbasis import Eigenbasis
from evocontrol.search.objective import Objective, Sample
from evocontrol.search.space import Space

_FIRST_RATE = 0.07  # a step's length in each direction, as a share of a gene's range
_LEAST_RATE = 1e-5  # the learning rate at which a descent ends
_WARM_UP = 20  # steps over which the rate rises
_MOMENTUM = 0.9  # Adam's β1
_SQUARES_DECAY = 0.99  # Adam's β2
_FLOOR = 1e-3  # of the gradient's root mean square; a direction with less is not amplified further
_STEPS = 100  # in a generation
_FACTORING = 10  # steps between updates of the eigenvectors
_LOOKING = 20  # steps between looks at the margins
_CLIP = 5.0  # times the median episode's gradient, to which any longer one is cut
_JUDGING_SIZE = 256  # scenarios on which generations are compared
_LEAST_GAIN = 2e-3  # in the merit, for a generation
_SLOWING = 0.5  # of the rate, after a generation that gained too little
_BACKING_OFF = 0.3  # of the rate, after one that lost ground
_LOST_GROUND = 0.1  # the rise in merit over a generation that undoes it
_RUNAWAY = 2.0  # the rise in the cost's logarithm that ends a generation early
_IDLE_GENERATIONS = 2  # in a row, which end the descent
_PENALTY = 0.3  # the weight of broken limits in the merit, beside the logarithm of the cost
_FAILURE_PENALTY = 10.0  # and that of failures
_SLACK = 0.01  # the share by which it aims inside each limit
_MOST_CAUTION = 0.1  # further slack inside the limits, after they were found broken
_FADING = 0.7  # the share of that slack that a generation leaves
_LONGEST_CORRECTION = 3.0  # times a step's usual length
_NUDGE = 1e-4  # in coordinates, for differences


class Adam(Descent):
    STATE = (
        *Descent.STATE,
        "rate",
        "age",
        "idle",
        "momentum",
        "squares",
        "covariances",
        "anchor",
        "caution",
        "is_leaping",
        *(f"bundle.{name}" for name in Bundle.STATE),
    )
    bears_failures = True  # evolution hardly mends a law of this size

    def __init__(self, space: Space, noisy: bool) -> None:
        self.bundle = Bundle(space)
        super().__init__(space, noisy)
        self._has_bends = any(gene.bounded or gene.log for gene in space.genes)
        self._widths = self._scales(self.point)

    def begin(self, points: np.ndarray, around: Gaussian | None, stream: int) -> None:
        super().begin(points, around, stream)
        self.size, self.rate, self.idle = _JUDGING_SIZE, _FIRST_RATE, 0
        self.anchor = points[-1]  # the best by the merit, which may lie a little beyond a limit
        self.caution = 0.0  # that is added to the slack while a generation's average breaks limits
        self.is_leaping = True
        self._forget()

    def resume(self) -> None:
        self.idle = 0

    def _forget(self) -> None:
        self.age, self.momentum, self.squares = 0, np.zeros(self.space.size), np.zeros(self.space.size)
        self.covariances = np.empty(0)
        self.bundle.clear()

    def _scales(self, point: np.ndarray) -> np.ndarray:
        """The derivative of each gene by its coordinate."""
        return (self.space.decode(point + _NUDGE) - self.space.decode(point - _NUDGE)) / (2 * _NUDGE)

    def advance(self, objective: Objective) -> bool:
        decode = self.space.decode
        sample = self.sample(objective, self.point)
        if not self.steps:
            both = np.array([self.point, self.anchor])
            self.point = self.best = self.anchor = both[_merits(ranks_of(sample.values(decode(both)))).argmin()]
        average = self._generation(objective, sample)
        ranks = ranks_of(sample.values(decode(np.array([self.best, self.anchor, average]))))
        merits = _merits(ranks)
        gain = -math.inf if merits[2] == math.inf else merits[1] - merits[2]
        self.caution = min(_FADING * self.caution + float(ranks[2, -2]) / 2, _MOST_CAUTION)
        self.is_leaping = abs(gain) > _LOST_GROUND
        is_best = ranks[2].tolist() < ranks[0].tolist()
        self.best, self.anchor = average if is_best else self.best, average if gain > 0 else self.anchor
        if gain < -_LOST_GROUND:
            self.point, self.rate = self.anchor, self.rate * _BACKING_OFF
            self._forget()
        elif max(gain, is_best * (merits[0] - merits[2])) < _LEAST_GAIN:
            self.rate, self.idle = self.rate * _SLOWING, self.idle + 1
        else:
            self.idle = 0
        self.is_sound = not ranks[2 * is_best, :-1].any()
        self.has_converged = self.is_sound and self.idle >= _IDLE_GENERATIONS
        return self.idle < _IDLE_GENERATIONS and self.rate > _LEAST_RATE

    def _generation(self, objective: Objective, sample: Sample) -> np.ndarray:
        """Returns the average of its later points, in which their noise cancels."""
        basis, costs = Eigenbasis(objective.matrices, self.space.size, self.covariances), []
        average, bundle = self.point, self.bundle
        for step in range(_STEPS):
            if step % _LOOKING == 0 and step and objective.work > GENERATION_WORK:
                break
            self.steps, self.age = self.steps + 1, self.age + 1
            batch = objective.minibatch(self.stream + self.steps, self.space.decode(self.point))
            costs.append(float(logarithmic(np.array(batch.cost), TINY)))
            if min(costs[-_FACTORING:]) > costs[0] + _RUNAWAY:
                return self.point
            scales = self._scales(self.point) if self._has_bends else self._widths
            gradient = _clipped_direction(batch.gradients, scales)
            basis.observe(gradient)
            if step % _FACTORING == 0 or self.age < _FACTORING // 2:
                basis.factor()
            self.momentum = _MOMENTUM * self.momentum + (1 - _MOMENTUM) * gradient
            self.squares = _SQUARES_DECAY * self.squares + (1 - _SQUARES_DECAY) * basis.rotated(gradient) ** 2
            sizes = np.sqrt(self.squares / (1 - _SQUARES_DECAY**self.age)) + _FLOOR / math.sqrt(self.space.size)
            rate = self.rate * min(1, self.age / _WARM_UP)
            move = -rate / (1 - _MOMENTUM**self.age) * basis.rotated(self.momentum) / sizes
            if step % (_LOOKING // 2 if bundle.is_broken else _LOOKING) == 0:
                bundle.look(sample, self.point, self.stream + self.steps, scales)
            excesses = np.r_[batch.excesses + self.caution, bundle.excesses + bundle.caution] + _SLACK
            normals = [basis.rotated(normal) for normal in (*(batch.excess_gradients * scales), *bundle.normals)]
            move = basis.rotated(_projected(move, excesses, normals, sizes, rate), back=True)
            bundle.moved(move)
            self.point = self.point + move
            average = average + (self.point - average) * 2 / (step + 2)
        self.covariances = basis.covariances
        return average


def _merits(ranks: np.ndarray) -> np.ndarray:
    return np.asarray(_FAILURE_PENALTY * ranks[:, :-2].sum(axis=1) + _PENALTY * ranks[:, -2] + ranks[:, -1])


def _clipped_direction(gradients: np.ndarray, scales: np.ndarray) -> np.ndarray:
    """The unit vector along the sum of the episodes' gradients. One that has exploded must not drown the others."""
    with np.errstate(all="ignore"):
        scaled = gradients * scales
        lengths = np.sqrt(np.einsum("ij,ij->i", scaled, scaled))
    if not (is_sound := np.isfinite(lengths) & (lengths > 0)).all():
        scaled, lengths = scaled[is_sound], lengths[is_sound]
    if not len(lengths):
        return np.zeros(len(scales))
    total = np.minimum(1, _CLIP * np.sort(lengths)[len(lengths) // 2] / lengths) @ scaled
    return np.asarray(total / (np.linalg.norm(total) or 1))


def _projected(
    move: np.ndarray, excesses: np.ndarray, normals: list[np.ndarray], sizes: np.ndarray, rate: float
) -> np.ndarray:
    """The move, corrected for each constraint in turn as far as its linear model asks, or a few steps' length."""
    for excess, normal in zip(excesses, normals, strict=True):
        way = normal / sizes
        if np.isfinite(effect := normal @ way) and effect > 0 and (expected := excess + normal @ move) > 0:
            move = move - way * min(expected / effect, _LONGEST_CORRECTION * rate / math.sqrt(effect))
    return move
