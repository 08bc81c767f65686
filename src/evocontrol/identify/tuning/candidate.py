"""One model of a loop: the standard plant with some of its parts turned on."""

from __future__ import annotations

import math
from collections.abc import Iterable, Mapping, Sequence
from dataclasses import dataclass
from functools import cached_property
from types import SimpleNamespace

import numpy as np

from evocontrol.identify.fitting.experiment import of_record
from evocontrol.identify.fitting.least_squares import Estimate, descend
from evocontrol.identify.fitting.noise import Noise
from evocontrol.identify.tuning import standard
from evocontrol.identify.tuning.loop_log import LoopLog
from evocontrol.identify.tuning.standard import BEFORE, DELAY, NUMERATOR, side

PRICE = 10.0  # of a param, in deviance: noise pays it about once in 600 logs
_PLAIN_SHARE = 0.2  # of the readings, as which the plain simulation errors count too
_MOST_PLAIN_WEIGHT = 200.0  # readings
_START_SHARE = 0.4  # of a param, for a start state
_ROUGH_PRICE = 0.03  # of the errors' variance
_MOST_BURSTINESS = 5.0  # the most by which errors in bursts raise the price of a parameter


@dataclass(frozen=True, eq=False)
class Candidate:
    log: LoopLog
    estimate: Estimate

    @classmethod
    def resting(cls, log: LoopLog) -> Candidate:
        """With every part off, and nothing to fit."""
        unknowns, first = log.experiment.unknowns, log.first_inputs
        values = {entry.name: entry.low for entry in unknowns.entries if entry.low == entry.high}
        values |= standard.RESTING | {BEFORE: first[0], "band_centre": log.scaled_input(0.0)}
        values |= {side(number, "before"): level for number, level in enumerate(first) if number}
        weight = min(_PLAIN_SHARE * float(log.experiment.points.totals[0]), _MOST_PLAIN_WEIGHT)
        return cls(
            log,
            Estimate(
                log.experiment, np.array([values.get(name, 0.0) for name in unknowns.names]), (), plain_weight=weight
            ),
        )

    @cached_property
    def p(self) -> SimpleNamespace:
        return SimpleNamespace(
            **dict(zip(self.log.experiment.unknowns.names, self.estimate.values.tolist(), strict=True))
        )

    def __getitem__(self, name: str) -> float:
        return float(vars(self.p)[name])

    @cached_property
    def free(self) -> list[str]:
        return [self.log.experiment.unknowns.names[place] for place in self.estimate.free]

    @cached_property
    def size(self) -> float:
        """Its params. A start state only shapes a few readings, so it counts for less."""
        return sum(_START_SHARE if "@" in name else 1.0 for name in self.free)

    def changed(
        self,
        values: Mapping[str, float] | None = None,
        freeing: Iterable[str] = (),
        fixing: Iterable[str] = (),
        **settings: object,
    ) -> Candidate:
        """`settings` are those of the estimate."""
        if not (values or freeing or fixing):
            return Candidate(self.log, self.estimate.changed(**settings))
        unknowns, changed = self.log.experiment.unknowns, self.estimate.values.copy()
        for name, value in (values or {}).items():
            changed[unknowns.places[name]] = value
        free = {*self.free, *freeing}.difference(fixing)
        places = tuple(sorted(unknowns.places[name] for name in free))
        changed = unknowns.moved(changed, list(places), np.zeros(len(places)))  # into their bounds
        return Candidate(self.log, self.estimate.changed(values=changed, free=places, **settings))

    def descended(self, rival: Candidate | None = None, steps: int = 25) -> Candidate:
        """It gives up once it cannot beat the `rival`."""
        goal = math.inf if rival is None else rival.estimate.deviance + PRICE * (rival.size - self.size)
        return Candidate(self.log, descend(self.estimate, steps, tolerance=0.3, rival=goal))

    def beats(self, other: Candidate) -> bool:
        """Whether it explains more than its further params would of noise. Errors in bursts count for less."""
        gain = other.estimate.deviance - self.estimate.deviance
        richer = self if self.size >= other.size else other
        return bool(gain > richer.price * (self.size - other.size))

    @cached_property
    def price(self) -> float:
        """Of a param. Where errors are more than noise, any param explains some, so it must explain a good share."""
        if not self.estimate.is_finite:
            return PRICE
        estimate, points = self.estimate, self.estimate.experiment.points
        misfit = max(
            1 - float(estimate.noise.deviations[0] / (points.rms(estimate.errors)[0] + points.floor[0])) ** 2, 0.0
        )
        return max(PRICE * min(estimate.burstiness, _MOST_BURSTINESS), _ROUGH_PRICE * misfit * float(points.totals[0]))

    @cached_property
    def is_explained(self) -> bool:
        """Whether nothing but white noise is left."""
        estimate = self.estimate
        if not (estimate.is_finite and estimate.noise.is_white and estimate.burstiness < 1.2):
            return False
        # A quick part that the model lacks leaves only short lumps, whose mean is more than noise would give.
        totals = np.cumsum(estimate.whitened[0])
        return not any(np.abs(totals[width:] - totals[:-width]).max(initial=0) > 4 * width**0.5 for width in (2, 6, 18))

    def response_through(self, names: Sequence[str]) -> np.ndarray:
        """At each point, the part of the reading that is in proportion to these params."""
        sensitivities = self.estimate.linear[1:, 0]
        return np.asarray(np.array([self[name] * (name in names) for name in self.free]) @ sensitivities)

    def swing_through(self, names: Sequence[str]) -> float:
        return float(np.ptp(self.response_through(names)[self.estimate.experiment.points.is_read[0]]))

    @property
    def is_mostly_transient(self) -> bool:
        """Whether its zeros move the reading further than its gain does."""
        return self.swing_through(NUMERATOR) > self.swing_through(["gain"])

    @property
    def is_stable(self) -> bool:
        return bool(self.p.leak > 0)

    @property
    def states(self) -> list[str]:
        """Those that its parts use."""
        p = self.p
        used = [True, p.inner_rate, p.second_rate, p.second_inner_rate]
        sides = [side(number, "level") for number in range(1, self.log.sides + 1)]
        return [*(name for name, is_used in zip(standard.STATES, used, strict=True) if is_used), *sides]

    @property
    def numerator(self) -> list[str]:
        """The coefficients that it may have."""
        return [name for name, state in zip(NUMERATOR, standard.STATES[1:], strict=True) if state in self.states]

    @property
    def starts_in_motion(self) -> bool:
        return any(of_record(state, 0) in self.free for state in standard.STATES[not self.is_stable :])

    def with_starts(self, in_motion: bool) -> Candidate:
        """With the start of each state fitted after every gap and, if `in_motion`, at the beginning too."""
        records = range(len(self.log.experiment.records))
        every = [
            of_record(state, record) for state in self.log.experiment.equations.problem.states for record in records
        ]
        # Where an integrator's level starts is the reading's offset already.
        first = self.states[self.p.leak == 0 :] if in_motion else []
        fitted = [of_record(state, 0) for state in first] + [of_record(s, r) for r in records[1:] for s in self.states]
        unused = [name for name in every if name not in fitted]
        return self.changed(dict.fromkeys(unused, 0.0), fitted, unused)


def simplest(candidates: Iterable[Candidate]) -> Candidate:
    best, *others = sorted(candidates, key=lambda candidate: candidate.size)
    for other in others:
        best = other if other.beats(best) else best
    return best


def on_same_readings(*models: Candidate) -> list[Candidate]:
    """Each may have left out spikes or a plateau of its own."""
    fewest = min(models, key=lambda model: model.estimate.experiment.points.totals[0]).estimate.experiment
    return [model if model.estimate.experiment is fewest else model.changed(experiment=fewest) for model in models]


def surveyed(
    shapes: Sequence[Candidate], delays: np.ndarray, noise: Noise, slack: np.ndarray | None = None
) -> Candidate:
    """The best of these shapes at any of these dead times, with what enters the readings linearly solved for outright.

    A dead time only shifts the response, so each shape is simulated once. `slack` holds further sensitivities that may
    explain some errors, such as those by a lag that will move once the shape has been chosen.
    """
    points = shapes[0].estimate.experiment.points
    is_read = points.is_read[0]
    times, target = points.times[is_read], noise.whitened(points.filled)[0, is_read]
    others = np.vstack([*([] if slack is None else noise.whitened(slack)[:, 0, is_read]), target])
    shifted = np.interp(times - delays[:, None], times, np.arange(len(times)))
    earlier = np.minimum(shifted.astype(int), len(times) - 2)
    later_share = shifted - earlier
    best: tuple[float, Candidate, dict[str, float]] = math.inf, shapes[0], {}
    for shape in shapes:
        driven = [name for name in ("gain", *NUMERATOR) if name in shape.free]
        direct = [name for name in shape.free if name in ("offset", "drift") or name.endswith("_direct")]
        through_gain = [name for name in shape.free if "@" in name or name.endswith("_load")]
        names = [*driven, *direct, *through_gain]
        bare = shape.changed(dict.fromkeys([*names, DELAY], 0.0) | {"gain": 1.0, "ceiling": np.inf, "floor": -np.inf})
        places = [shape.log.experiment.unknowns.places[name] for name in names]
        linear = shape.estimate.experiment.linearise(bare.estimate.values, places)
        if not np.isfinite(linear).all():
            continue
        columns = noise.whitened(linear[1:])[:, 0, is_read]
        moved = columns[: len(driven), earlier]
        moved += later_share * (columns[: len(driven), earlier + 1] - moved)
        still = np.vstack([columns[len(driven) :], others])
        rows = np.concatenate([moved.swapaxes(0, 1), np.broadcast_to(still, (len(delays), *still.shape))], axis=1)
        gram = rows @ rows.mT
        sizes = np.sqrt(np.einsum("dii->di", gram)[:, :-1]) + 1e-100
        normal = gram[:, :-1, :-1] / sizes[:, None] / sizes[:, :, None] + 1e-10 * np.eye(sizes.shape[1])
        solutions = np.linalg.solve(normal, (gram[:, :-1, -1] / sizes)[..., None])[..., 0] / sizes
        squares = gram[:, -1, -1] - (solutions * gram[:, :-1, -1]).sum(axis=1)
        if squares[number := int(squares.argmin())] < best[0]:
            values = dict(zip(names, solutions[number].tolist(), strict=False))
            values |= {name: values[name] / (values["gain"] or 1.0) for name in through_gain}
            best = squares[number], shape, values | {DELAY: float(delays[number])}
    return best[1].changed(best[2])
