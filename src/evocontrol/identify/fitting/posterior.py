"""How far the records pin the unknowns down, as a joint distribution."""

from __future__ import annotations

from collections.abc import Mapping, Sequence
from typing import Any

import msgspec
import numpy as np

from evocontrol.identify.fitting.least_squares import Estimate, solved
from evocontrol.identify.fitting.noise import Noise
from evocontrol.identify.fitting.priors import Prior
from evocontrol.model.distributions import Normal
from evocontrol.model.joint import Joint
from evocontrol.trace.table import Table

_PROPOSALS = 20_000  # draws for importance sampling
_CENTRES = 255  # odd, so that the middle one can be the estimate
_NEARLY_NORMAL = 0.95  # the effective share of the proposals
_CORRECTIONS = 3  # steps that bring a draw back to a curved valley of the likelihood
_BEND = 4.0  # the deviance by which a draw may differ from the linearised model's
_BLUR = 0.25  # of a deviation, around each centre


class Posterior(msgspec.Struct, frozen=True):
    """An even mixture of normal distributions over the coordinates, cut off at their bounds. Most have one centre."""

    names: tuple[str, ...]
    is_log: tuple[bool, ...]
    low: tuple[float, ...]
    high: tuple[float, ...]
    centres: tuple[tuple[float, ...], ...]  # for each name, its coordinate in each centre
    factor: tuple[tuple[float, ...], ...]  # a square root of the covariance around a centre

    def __post_init__(self) -> None:
        size = len(self.names)
        sizes = {len(part) for part in (self.is_log, self.low, self.high, self.centres, self.factor, *self.factor)}
        counts = {len(row) for row in self.centres}
        numbers = [*self.low, *self.high, *(number for row in (*self.centres, *self.factor) for number in row)]
        if sizes != {size} or len(counts) > 1 or 0 in counts or not np.isfinite(numbers).all():
            raise ValueError("the distribution's sizes do not agree, or a number is not finite")

    @property
    def joint(self) -> Joint:
        tables = [Table(row) for row in self.centres]

        def draw(shares: Sequence[Any]) -> list[Any]:
            centre: Sequence[Any] = [row[0] for row in self.centres]
            if (
                count := len(self.centres[0])
            ) > 1:  # the first draw picks the centre, and its remainder is a draw again
                place = np.floor(np.clip(shares[0], 0, 1 - 1e-12) * count)
                centre, shares = [table(place) for table in tables], [shares[0] * count - place, *shares[1:]]
            normals = [Normal().quantile(np.clip(share, 1e-12, 1 - 1e-12)) for share in shares]
            values = []
            for middle, row, low, high, is_log in zip(
                centre, self.factor, self.low, self.high, self.is_log, strict=True
            ):
                coordinate = np.clip(middle + sum(w * z for w, z in zip(row, normals, strict=True) if w), low, high)
                values.append(np.exp(coordinate) if is_log else coordinate)
            return values

        return Joint(len(self.names), draw)


def information_despite_colour(simulating: Estimate, predicting: Estimate) -> np.ndarray:
    """For an estimate that took the errors to be white when they are not: the inverse of the sandwich covariance.

    It is widened to take in the estimate that predicts best, since the two differ where the model is wrong.
    """
    points, free = simulating.experiment.points, list(simulating.free)
    sensitivities = (simulating.linear[1:] * simulating.noise.scales**2).swapaxes(0, 1)
    noise, length = Noise.of(points, predicting.changed(load=None).errors, coloured=True), 2 * sensitivities.shape[-1]
    meat = np.zeros((len(free), len(free)))
    for sensor, own in enumerate(sensitivities):
        spectra = np.fft.fft(own, length) * noise.amplitudes(sensor, length)
        meat += (spectra @ spectra.conj().T).real / length
    information = simulating.information @ solved(meat, simulating.information)
    unknowns = simulating.experiment.unknowns
    gap = (unknowns.coordinates(predicting.values) - unknowns.coordinates(simulating.values))[free]
    pull = information @ gap
    return np.asarray(information - np.outer(pull, pull) / (1 + gap @ pull))


def posterior(
    estimate: Estimate, information: np.ndarray, priors: Mapping[int, Prior], shown: Sequence[int]
) -> Posterior:
    """Of the unknowns at the places `shown`, whatever the others are."""
    unknowns, free, rng = estimate.experiment.unknowns, list(estimate.free), np.random.default_rng(0)
    covariance = solved(information + estimate.prior_information, np.eye(len(free)))
    best = unknowns.coordinates(estimate.values)[free]
    proposals = best + rng.normal(size=(_PROPOSALS, len(free))) @ _square_root(covariance).T
    # The proposals have the normal priors that steadied the fit, and these weights put the declared ones back.
    logs = sum(priors[place].log_density(column) for place, column in zip(free, proposals.T, strict=True))
    logs = logs + 0.5 * (((proposals - unknowns.centre[free]) / unknowns.width[free]) ** 2).sum(axis=1)
    weights = np.exp(logs - logs.max()) if np.isfinite(logs).any() else np.ones(_PROPOSALS)
    drawn = proposals[rng.choice(_PROPOSALS, 2 * _CENTRES, p=weights / weights.sum())]
    drawn, bends = _on_the_ridge(estimate, drawn - best)
    is_normal = weights.sum() ** 2 > _NEARLY_NORMAL * _PROPOSALS * (weights @ weights) and bends is None
    centres = best[None]
    if not is_normal:
        centres = np.resize(drawn, (_CENTRES, len(free)))
        centres[_CENTRES // 2] = best
        # Along a curved ridge, a blur would leave it. So only what the records tell is blurred.
        covariance = _BLUR**2 * solved(information + 400 * estimate.prior_information, np.eye(len(free)))
    rows = [free.index(place) for place in shown]
    return Posterior(
        tuple(unknowns.names[place] for place in shown),
        *(tuple(part[list(shown)].tolist()) for part in (unknowns.is_log, unknowns.low, unknowns.high)),
        *(tuple(map(tuple, part.tolist())) for part in (centres.T[rows], _square_root(covariance[np.ix_(rows, rows)]))),
    )


def _square_root(covariance: np.ndarray) -> np.ndarray:
    sizes = np.sqrt(np.abs(covariance.diagonal())) + 1e-150
    values, vectors = np.linalg.eigh(covariance / sizes / sizes[:, None])
    return np.asarray(sizes[:, None] * (vectors * np.sqrt(np.maximum(values, 0))) @ vectors.T)


def _on_the_ridge(estimate: Estimate, moves: np.ndarray) -> tuple[np.ndarray, np.ndarray | None]:
    """Draws from the linearised model, bent until they fit the records as well as it says they do.

    Returns their coordinates, less those that cannot be made to, and how far each was off; None if hardly any was.
    """
    experiment, free = estimate.experiment, list(estimate.free)
    unknowns, points, sensitivities = experiment.unknowns, experiment.points, estimate.whitened[1:]
    best, parts = unknowns.coordinates(estimate.values)[free], -(-len(moves) * points.readings.size // 2**21)

    def surprises(intended: np.ndarray, actual: np.ndarray) -> np.ndarray:
        """The excess deviance of each draw, and the sensitivities times the errors that the linear model missed."""
        with np.errstate(all="ignore"):
            predicted = experiment.simulate(unknowns.moved(estimate.values, free, actual), estimate.load)
            errors = estimate.noise.whitened(points.errors(predicted)).reshape(len(actual), -1)
            linear = estimate.whitened[0] - intended @ sensitivities
            found = np.column_stack([(errors**2 - linear**2).sum(axis=1), (errors - linear) @ sensitivities.T])
        return np.where(np.isfinite(found).all(axis=1, keepdims=True), found, np.r_[np.inf, np.zeros(len(free))])

    # Not the estimate's covariance, which is wider by what coloured noise could explain: its steps would overshoot.
    normal = sensitivities @ sensitivities.T + estimate.prior_information
    bent, first = moves, None
    for number in range(_CORRECTIONS + 1):
        found = np.vstack(list(map(surprises, np.array_split(moves, parts), np.array_split(bent, parts))))
        if first is None and np.mean((first := found[:, 0]) > _BEND) < 0.03:
            return best + moves, None
        if number < _CORRECTIONS:
            steps = solved(normal, found[:, 1:].T).T
            bent = np.clip(best + bent + steps, unknowns.low[free], unknowns.high[free]) - best
    kept = found[:, 0] <= max(_BEND, np.quantile(found[:, 0], 0.5, method="lower"))
    return best + bent[kept], first
