"""The part of a log that a fit works on: free of glitches, and averaged down if it is long."""

from __future__ import annotations

from dataclasses import dataclass, replace

import numpy as np
from numpy.lib.stride_tricks import sliding_window_view

from evocontrol.identify.logs.log import Log
from evocontrol.identify.process import Steps

MOST_POINTS = 2000
MOST_STEPS = 8000
MOST_GAPS = 8
GAP_SAMPLES = 5


@dataclass(frozen=True)
class Record:
    times: np.ndarray
    outputs: np.ndarray
    counts: np.ndarray  # the readings behind each point
    readings: np.ndarray  # times and outputs as they were read, thinned but not averaged
    steps: Steps  # relative to `first_input`
    earliest_steps: np.ndarray  # a step seen after a gap may have come as soon as the gap began
    first_input: float
    resumptions: np.ndarray  # the start, and the end of each long gap
    sample_time: float
    notes: tuple[str, ...]

    def after(self, wait: float) -> Record:
        """Without the readings of the first `wait` seconds after each resumption."""

        def age(times: np.ndarray) -> np.ndarray:
            return times - self.resumptions[np.searchsorted(self.resumptions, times, side="right") - 1]

        wait = min(wait, float(np.median(age(self.times))))
        kept, readings = age(self.times) >= wait, self.readings[:, age(self.readings[0]) >= wait]
        return replace(
            self,
            times=self.times[kept],
            outputs=self.outputs[kept],
            counts=self.counts[kept],
            readings=readings,
        )


def prepare(log: Log) -> Record:
    notes = []
    read = np.flatnonzero(np.isfinite(log.outputs))
    glitches = _glitches(log.outputs[read])
    if glitches.any():
        notes.append(
            f"Readings left out as glitches: {glitches.sum():,}, the first at {log.times[read][glitches][0]:.6g} s."
        )
    read = read[~glitches]
    size = _bin_size(log.outputs[read])
    span = slice(0, len(log.times))
    if np.count_nonzero(np.diff(log.inputs)) > MOST_POINTS and len(read) > 2 * size * MOST_POINTS:
        read = _liveliest(read, log.outputs, 2 * size * MOST_POINTS)
        span = slice(read[0], read[-1] + 1)
        notes.append(
            f"The log is long and lively: {log.times[read[0]]:.6g} s to {log.times[read[-1]]:.6g} s was fitted."
        )
    times, inputs, sample_time = log.times[span], log.inputs[span], log.sample_time
    first_input = float(inputs[0] if log.input_before is None or span.start else log.input_before)

    jumps = _jumps(inputs)
    changes = np.r_[0, np.flatnonzero(np.diff(inputs)) + 1]
    levels = inputs[changes]
    if len(changes) > MOST_STEPS:
        changes = np.union1d(np.linspace(0, len(inputs), MOST_STEPS, endpoint=False).astype(int), jumps)
        levels = _means(inputs, changes)
    sizes = np.diff(levels, prepend=first_input)
    if log.input_before is None:
        first_input, sizes[0] = float(levels[0]), 0.0
    pauses = np.diff(times, prepend=times[0])
    unseen = np.where(pauses[changes] > GAP_SAMPLES * sample_time, pauses[changes] - sample_time, 0.0)
    longest = np.argsort(-pauses, kind="stable")[:MOST_GAPS]
    gaps = np.sort(longest[pauses[longest] > max(20 * sample_time, 0.02 * (times[-1] - times[0]))])

    edges = _edges(len(read), size, np.searchsorted(read - span.start, jumps), np.searchsorted(read - span.start, gaps))
    thinned = read[:: -(-len(read) // (10 * MOST_POINTS))]
    return Record(
        times=_means(log.times[read], edges),
        outputs=_means(log.outputs[read], edges),
        counts=np.diff(edges, append=len(read)),
        readings=np.array([log.times[thinned], log.outputs[thinned]]),
        steps=Steps(times[changes], sizes),
        earliest_steps=times[changes] - unseen,
        first_input=first_input,
        resumptions=times[np.r_[0, gaps]],
        sample_time=sample_time,
        notes=tuple(notes),
    )


def _means(values: np.ndarray, edges: np.ndarray) -> np.ndarray:
    return np.add.reduceat(values, edges) / np.diff(edges, append=len(values))


def _white_noise(values: np.ndarray) -> float:
    """The deviation of the part that is new at each sample, from second differences less their largest."""
    squares = np.diff(values, 2) ** 2
    return float(np.sqrt(np.minimum(squares, np.quantile(squares, 0.95)).mean() / 6))


def _glitches(outputs: np.ndarray) -> np.ndarray:
    """Up to four readings in a row far from their neighbours: a loose wire, a sensor not yet ready, a cut-off line."""
    medians = np.pad(np.median(sliding_window_view(outputs, 9), axis=1), 4, mode="edge")
    return np.abs(outputs - medians) > max(10 * _white_noise(outputs), 0.15 * np.ptp(medians) or np.inf)


def _bin_size(outputs: np.ndarray) -> int:
    """The most readings that can be averaged while hardly anything but noise is lost."""
    size, noise = len(outputs) // MOST_POINTS, _white_noise(outputs) ** 2
    while size > 1:
        within = outputs[: len(outputs) // size * size].reshape(-1, size).var(axis=1).mean()
        if within < 1.3 * noise + 1e-3 * outputs.var():
            break
        size //= 2
    return max(size, 1)


def _liveliest(read: np.ndarray, outputs: np.ndarray, length: int) -> np.ndarray:
    """The run of `length` readings that varies most. The first is preferred, for it may start at rest."""
    runs = [read[start : start + length] for start in range(0, len(read) - length + 1, length)]
    spreads = np.array([outputs[run].std() for run in runs])
    return runs[int(np.argmax(spreads >= 0.5 * spreads.max()))]


def _jumps(inputs: np.ndarray) -> np.ndarray:
    """The first row, and the rows at which the input makes its large moves."""
    moves = np.abs(np.diff(inputs, prepend=inputs[0]))
    large = np.flatnonzero(moves > 0.2 * np.ptp(inputs))
    return np.r_[0, np.sort(large[np.argsort(-moves[large], kind="stable")[: 2 * MOST_POINTS]])]


def _edges(length: int, size: int, jumps: np.ndarray, gaps: np.ndarray) -> np.ndarray:
    """Where each bin of readings starts. Bins are short after a jump of the input, and grow with its age."""
    if length <= MOST_POINTS:
        return np.arange(length)
    ages = np.geomspace(1, max(2, length / len(jumps)), max(2, MOST_POINTS // len(jumps))).astype(int) - 1
    even = np.linspace(0, length, min(length // size, 2 * MOST_POINTS), endpoint=False).astype(int)
    edges = np.unique(np.concatenate([even, (jumps[:, None] + ages).ravel(), gaps]))
    return edges[edges < length]
