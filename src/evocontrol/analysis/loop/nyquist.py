"""Stability and peak sensitivity from the Nyquist curve, whose cost does not depend on the length of a delay.

Frequencies are in radians a step, from 0 to π. All loops start on one coarse grid, with further points on each sharp
resonance. An interval is then split for as long as the curve could do something in it that changes the answer.
"""

from __future__ import annotations

from collections.abc import Callable, Iterator
from dataclasses import dataclass
from functools import cached_property, lru_cache
from typing import NamedTuple

import numpy as np

from evocontrol.analysis.loop.transfer import Transfer

_SPLIT, _MOST_SPLITS = 4, 14
_ON_RESONANCE = np.array([-2.0, -0.6, 0.0, 0.6, 2.0])  # in half-widths; about evenly round its circle
MOST_SWEEP = 0.7  # radians that the delay may turn the curve by within an interval that matters


class Piece(NamedTuple):
    """Rows of neighbouring points, each row on one loop. `values` has the rows and points on its last two axes."""

    loops: np.ndarray
    frequencies: np.ndarray
    values: np.ndarray


def split(piece: Piece, chosen: np.ndarray, evaluate: Callable[[np.ndarray, np.ndarray], np.ndarray]) -> Piece:
    """A row of closer points for each chosen interval."""
    rows, left = np.nonzero(chosen)
    low, high = (piece.frequencies[rows, left + end, None] for end in (0, 1))
    frequencies, loops = low + (high - low) * np.linspace(0, 1, _SPLIT + 1), piece.loops[rows]
    first, last = (piece.values[..., rows, left + end, None] for end in (0, 1))
    return Piece(loops, frequencies, np.concatenate([first, evaluate(loops, frequencies[:, 1:-1]), last], axis=-1))


def depths() -> Iterator[bool]:
    """For each round of splitting, whether another may follow."""
    return iter([True] * _MOST_SPLITS + [False])


def either_end(pick: np.ufunc, values: np.ndarray) -> np.ndarray:
    return pick(values[:, :-1], values[:, 1:])


@lru_cache(maxsize=16)
def _grid(steps: int, tolerance: float) -> np.ndarray:
    slow = min(0.5 / steps, 0.01)
    spans = ((tolerance / 4, slow, 3.5), (slow, np.pi, 10))
    parts = [np.geomspace(low, high, int(np.log10(high / low) * density) + 2)[:-1] for low, high, density in spans]
    return np.concatenate([[0], *parts, [np.pi]])


@dataclass(frozen=True, eq=False)
class Loops:
    """Loop number n is plant `plant_of[n]` under law `law_of[n]`. `steps` is the length of an episode."""

    plants: Transfer
    laws: Transfer
    plant_of: np.ndarray
    law_of: np.ndarray
    steps: int

    def __len__(self) -> int:
        return len(self.plant_of)

    @property
    def tolerance(self) -> float:
        """The growth in a step that counts as none, so that conserved quantities and idle integrators pass."""
        return min(max(1e-3 / self.steps, 1e-8), 1e-6)

    def gain(self, loops: np.ndarray, frequencies: np.ndarray, growth: float | None = None) -> np.ndarray:
        """L at the plant's input, as inputs × inputs × loops × points, on a circle just outside the unit one."""
        log_z = (self.tolerance if growth is None else growth) + 1j * frequencies
        points, plants, laws = (log_z, np.expm1(log_z)), self.plant_of[loops], self.law_of[loops]
        if frequencies.ndim == 1:
            plant, law = (
                self.plants.at(slice(None), *points)[:, :, plants],
                self.laws.at(slice(None), *points)[:, :, laws],
            )
        else:
            plant, law = self.plants.at(plants, *points), self.laws.at(laws, *points)
        total = law[:, 0, None] * plant[0]
        for reading in range(1, len(plant)):
            total += law[:, reading, None] * plant[reading]
        return np.negative(total, out=total)

    @cached_property
    def poles(self) -> np.ndarray:
        return np.hstack([self.plants.poles[self.plant_of], self.laws.poles[self.law_of]])

    @cached_property
    def longest_delay(self) -> np.ndarray:
        """In steps. A law's memory may be a delay line too."""
        return self.plants.delays.max(axis=(0, 1))[self.plant_of] + 1 + len(self.laws.change)

    @cached_property
    def coarse(self) -> Piece:
        grid, loops = _grid(self.steps, self.tolerance), np.arange(len(self))
        frequencies, values = np.broadcast_to(grid, (len(self), len(grid))), self.gain(loops, grid)
        widths, centres = np.abs(self.poles.real - self.tolerance), self.poles.imag
        sharp = (widths < 0.3 * centres) & (widths < 0.3)
        if count := sharp.sum(axis=1).max():
            order = np.argsort(~sharp, axis=1, kind="stable")[:, :count]
            widths, centres = (
                np.take_along_axis(np.where(sharp, part, 0), order, 1)[..., None] for part in (widths, centres)
            )
            more = (centres + widths * _ON_RESONANCE).reshape(len(self), -1).clip(0, np.pi)
            frequencies, values = (
                np.hstack([frequencies, more]),
                np.concatenate([values, self.gain(loops, more)], axis=-1),
            )
            order = np.argsort(frequencies, axis=1, kind="stable")
            frequencies, values = frequencies[loops[:, None], order], values[..., loops[:, None], order]
        return Piece(loops, frequencies, values)


def _measured(gain: np.ndarray) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
    """det(I + L), the least singular value of I + L, and a bound on the greatest of L."""
    inputs = len(gain)
    if inputs == 1:
        difference = 1 + gain[0, 0]
        return difference, np.abs(difference), np.abs(gain[0, 0])
    size, matrix = np.linalg.norm(gain, axis=(0, 1)), gain + np.eye(inputs)[:, :, None, None]
    if inputs == 2:
        determinant, squares = (
            matrix[0, 0] * matrix[1, 1] - matrix[0, 1] * matrix[1, 0],
            (np.abs(matrix) ** 2).sum(axis=(0, 1)),
        )
        product = np.abs(determinant)
        least = product / np.sqrt((squares + np.sqrt(np.maximum(squares**2 - 4 * product**2, 0))) / 2)
    else:
        matrix = np.nan_to_num(np.moveaxis(matrix, (0, 1), (2, 3)))
        determinant, least = np.linalg.det(matrix), np.linalg.svd(matrix, compute_uv=False)[..., -1]
    return determinant, np.maximum(least, 1e-13 * size), size  # beside a huge L, rounding hides anything less


class Nyquist:
    """`growth` is 0 for each stable loop, and otherwise about the sum of log |z| over its unstable poles."""

    def __init__(self, loops: Loops) -> None:
        self.loops, self.pieces = loops, [loops.coarse]
        self._distances: list[np.ndarray] = []
        self._nearest = np.full(len(loops), np.inf)
        turned, area = np.zeros((2, len(loops)))
        hopeless = np.zeros(len(loops), bool)
        for may_split in depths():
            piece = self.pieces[-1]
            determinant, distance, size = _measured(piece.values)
            self._distances.append(distance)
            np.minimum.at(self._nearest, piece.loops, distance.min(axis=1))
            widths, logs = np.diff(piece.frequencies), np.log(np.abs(determinant) + 1e-300)
            turns = np.angle(determinant[:, 1:] * determinant[:, :-1].conj())
            blurred = widths * loops.longest_delay[piece.loops, None] > MOST_SWEEP
            lowest = either_end(np.minimum, logs)
            if len(self.pieces) == 1:
                hopeless = self._is_hopeless(widths * (lowest > 0.7))
            # Where L is small, the curve can neither go round -1 nor come nearer to it than it has elsewhere.
            matters = either_end(np.maximum, size) * 1.05 > np.maximum(1 - self._nearest, 1e-4)[piece.loops, None]
            bent = (np.diff(logs) ** 2 + turns**2 > 0.25) & (either_end(np.minimum, distance) < 4)
            chosen = (matters & (blurred | bent) | (np.abs(turns) > 1.2)) & (may_split & ~hopeless[piece.loops, None])
            # Bode's integral. Over whole turns of the delay, log |1 + L| averages to log |L| or to 0.
            levels = np.where(blurred, either_end(np.add, np.log(np.maximum(size, 1))), either_end(np.add, logs))
            for total, parts in ((turned, turns), (area, levels * widths / 2)):
                total += np.bincount(piece.loops, np.where(chosen, 0, parts).sum(axis=1), len(loops))
            if not chosen.any():
                break
            self.pieces.append(split(piece, chosen, loops.gain))
        open_growth = np.maximum(loops.poles.real - loops.tolerance, 0)
        self.stable = ((open_growth > 0).sum(axis=1) == np.rint(turned / np.pi)) & ~hopeless
        # Near the edge of stability the integral is too rough to grade by, and the distance from -1 takes over.
        edge = 1e-3 / loops.steps * np.minimum(self._nearest, 1) + 1e-30
        growth = np.nan_to_num(np.maximum(open_growth.sum(axis=1) + area / np.pi, 0) + edge, nan=1e3, posinf=1e3)
        self.growth = np.where(self.stable, 0.0, growth)

    def _is_hopeless(self, loud_widths: np.ndarray) -> np.ndarray:
        """Whether the delay winds the curve round -1 more often than all poles and zeros could unwind it."""
        loops = self.loops
        shortest = loops.plants.delays.min(axis=(0, 1))[loops.plant_of]
        return loud_widths.sum(axis=1) * shortest > 2 * np.pi * (loops.poles.shape[1] + 2)

    @cached_property
    def peak(self) -> tuple[np.ndarray, np.ndarray]:
        """Ms and its frequency, for the stable loops. Each dip of the distance from -1 is followed to its bottom."""
        dips = []
        for piece, distance in zip(self.pieces, self._distances, strict=True):
            lowest = (distance <= 1.06 * self._nearest[piece.loops, None]) & self.stable[piece.loops, None]
            lowest[:, 1:] &= distance[:, 1:] < distance[:, :-1]
            lowest[:, :-1] &= distance[:, :-1] <= distance[:, 1:]
            rows, columns = np.nonzero(lowest)
            around = rows[:, None], columns.clip(1, distance.shape[1] - 2)[:, None] + [-1, 0, 1]
            dips.append((piece.loops[rows], piece.frequencies[around], distance[around]))
        loops, frequencies, distances = map(np.concatenate, zip(*dips, strict=True))
        tried = [(frequencies, distances)]
        for narrowing in (8, 16) if len(loops) else ():
            reach = (frequencies[:, 2:] - frequencies[:, :1]) / narrowing
            frequencies = (_bottom(frequencies, distances**2)[:, None] + reach * [-1, 0, 1]).clip(
                self.loops.tolerance, np.pi
            )
            distances = _measured(self.loops.gain(loops, frequencies, 0.0))[1]
            tried.append((frequencies, distances))
        frequencies, distances = (np.nan_to_num(np.hstack(part), nan=np.inf) for part in zip(*tried, strict=True))
        least, where = distances.min(axis=1), frequencies[np.arange(len(loops)), distances.argmin(axis=1)]
        nearest, frequency = self._nearest.copy(), np.full(len(self.loops), np.nan)
        np.minimum.at(nearest, loops, least)
        best = least == nearest[loops]
        frequency[loops[best]] = where[best]
        return 1 / nearest, frequency


def _bottom(x: np.ndarray, y: np.ndarray) -> np.ndarray:
    """Where the parabola through each row of three points is lowest; without a bottom, the lowest point."""
    slopes = np.diff(y) / np.diff(x)
    bend = (slopes[:, 1] - slopes[:, 0]) / (x[:, 2] - x[:, 0])
    vertex = (x[:, 0] + x[:, 1] - slopes[:, 0] / bend) / 2
    reach = x[:, 2] - x[:, 0]
    return np.where(bend > 0, vertex.clip(x[:, 0] - reach, x[:, 2] + reach), x[np.arange(len(x)), y.argmin(axis=1)])
