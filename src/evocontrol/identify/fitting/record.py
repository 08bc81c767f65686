"""The part of a log that a fit works on: free of glitches, and averaged down if it is long."""

from __future__ import annotations

from dataclasses import dataclass, replace

import numpy as np
from numpy.lib.stride_tricks import sliding_window_view

from evocontrol.identify.logs.cells import usual_step

_GLITCH_WINDOW = 9  # readings; up to four in a row can be told from their neighbours
_LARGE_MOVE = 0.2  # of an input's range


@dataclass(frozen=True, eq=False)
class Held:
    """An input that takes each of `levels` at its time, and holds it until the next."""

    times: np.ndarray
    levels: np.ndarray

    def at(self, times: np.ndarray) -> np.ndarray:
        return self.levels[np.maximum(np.searchsorted(self.times, times, side="right") - 1, 0)]

    def centred(self) -> Held:
        """With each level held around its time, and not from it on."""
        return Held(np.r_[self.times[0], (self.times[:-1] + self.times[1:]) / 2], self.levels)


@dataclass(frozen=True, eq=False)
class Record:
    """One unbroken stretch of a log. A point is one row, or the mean of several."""

    start: float  # the time of the start state
    times: np.ndarray
    readings: np.ndarray  # sensors × points; NaN where there is none
    counts: np.ndarray  # sensors × points: the rows behind each reading
    inputs: tuple[Held, ...]
    sample_time: float

    def without(self, dropped: np.ndarray) -> Record:
        return replace(self, readings=np.where(dropped, np.nan, self.readings), counts=self.counts * ~dropped)


def without_glitches(outputs: np.ndarray) -> np.ndarray:
    """With NaN for readings far from their neighbours: a loose wire, a sensor not yet ready, a cut-off line."""
    cleaned = outputs.copy()
    for row in cleaned:
        if len(read := np.flatnonzero(np.isfinite(row))) > 2 * _GLITCH_WINDOW:
            medians = running_median(row[read], _GLITCH_WINDOW)
            # At either end the readings may go on as they were going, or stand still.
            edge = _GLITCH_WINDOW // 2
            onward = np.pad(medians[edge:-edge], edge, mode="reflect", reflect_type="odd")
            apart = np.minimum(np.abs(row[read] - medians), np.abs(row[read] - onward))
            # The last term spares the short peaks of a response that is quick throughout.
            limit = max(10 * white_noise(row[read]), 0.15 * np.ptp(medians) or np.inf, 5 * np.quantile(apart, 0.9))
            row[read[apart > limit]] = np.nan
    return cleaned


def running_median(values: np.ndarray, width: int) -> np.ndarray:
    return np.pad(np.sort(sliding_window_view(values, width), axis=1)[:, width // 2], width // 2, mode="edge")


def white_noise(values: np.ndarray) -> float:
    """The deviation of the part that is new at each sample, from second differences less their largest."""
    squares = np.diff(values[np.isfinite(values)], 2) ** 2
    return float(np.sqrt(np.minimum(squares, np.quantile(squares, 0.95)).mean() / 6)) if len(squares) else 0.0


def condensed(times: np.ndarray, inputs: np.ndarray, outputs: np.ndarray, points: int, anywhere: bool) -> Record:
    """A record of about so many points, or up to three times that where averaging would blur the response.

    A log that is lively throughout cannot be averaged, so a part of it is taken: its beginning, unless the plant's
    start is unknown anyway and the part may be `anywhere`.
    """
    size = min((_bin_size(row[read], points) for row in outputs if (read := np.isfinite(row)).any()), default=1)
    if np.diff(inputs).any(axis=0).sum() > points and len(times) > (length := 2 * size * points):
        first = _liveliest(outputs[0], length) if anywhere else 0
        times, inputs, outputs = (each[..., first : first + length] for each in (times, inputs, outputs))
    jumps = [_jumps(row, points) for row in inputs]
    edges = _edges(len(times), size, np.unique(np.concatenate([[0], *jumps])), points)
    is_read = np.isfinite(outputs)
    counts = np.add.reduceat(is_read, edges, axis=1, dtype=float)
    sums = np.add.reduceat(np.where(is_read, outputs, 0), edges, axis=1)
    # A point's time is that of the rows with readings. One that has none is kept, as a time to simulate to.
    shares = is_read.any(axis=0) + 1e-12
    return Record(
        start=float(times[0]),
        times=times
        if len(edges) == len(times)
        else np.add.reduceat(times * shares, edges) / np.add.reduceat(shares, edges),
        readings=np.divide(sums, counts, out=np.full(sums.shape, np.nan), where=counts > 0),
        counts=counts,
        inputs=tuple(_held(times, row, large, 2 * points) for row, large in zip(inputs, jumps, strict=True)),
        sample_time=usual_step(times),
    )


def _held(times: np.ndarray, values: np.ndarray, jumps: np.ndarray, most: int) -> Held:
    changes = np.r_[0, np.flatnonzero(np.diff(values)) + 1]
    if len(changes) <= most:
        return Held(times[changes], values[changes])
    changes = np.union1d(np.linspace(0, len(values), most, endpoint=False).astype(int), jumps)
    return Held(times[changes], np.add.reduceat(values, changes) / np.diff(changes, append=len(values)))


def _bin_size(readings: np.ndarray, points: int) -> int:
    """The most readings that can be averaged while hardly anything but noise is lost."""
    size = len(readings) // points
    allowed = 1.3 * white_noise(readings) ** 2 + 1e-3 * readings.var() if size > 1 else 0.0
    while size > 1 and readings[: len(readings) // size * size].reshape(-1, size).var(axis=1).mean() >= allowed:
        size //= 2
    return max(size, 1)


def _liveliest(readings: np.ndarray, length: int) -> int:
    """Where the first run of `length` rows begins that varies at least half as much as any. It may start at rest."""
    runs = readings[: len(readings) // length * length].reshape(-1, length)
    spreads = np.ma.masked_invalid(runs).std(axis=1).filled(0)
    return int(np.argmax(spreads >= 0.5 * spreads.max())) * length


def _jumps(values: np.ndarray, most: int) -> np.ndarray:
    """The rows at which an input makes its large moves."""
    moves = np.abs(np.diff(values, prepend=values[0]))
    large = np.flatnonzero(moves > _LARGE_MOVE * np.ptp(values))
    return np.sort(large[np.argsort(-moves[large], kind="stable")[:most]])


def _edges(length: int, size: int, jumps: np.ndarray, points: int) -> np.ndarray:
    """Where each bin of rows starts. Bins are short after a jump of an input, and grow with its age."""
    if length <= points:
        return np.arange(length)
    ages = np.geomspace(1, max(2, length / len(jumps)), max(2, points // len(jumps))).astype(int) - 1
    even = np.linspace(0, length, min(length // size, 2 * points), endpoint=False).astype(int)
    edges = np.unique(np.concatenate([even, (jumps[:, None] + ages).ravel()]))
    return edges[edges < length]
