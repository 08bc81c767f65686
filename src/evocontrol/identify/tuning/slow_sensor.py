"""A sensor that is logged more often than it takes a new reading."""

from __future__ import annotations

from dataclasses import replace

import numpy as np

from evocontrol.identify.logs.log import FEWEST_ROWS, Log

_MOSTLY_READ = 0.9  # of the rows; a log with fewer leaves its repeats blank already
_REGULAR = 0.3  # of the reading's changes, which must come one update after the last
_LIVELY = 0.2  # of those, which must turn back or skip a level, as the steps of a coarse sensor on a ramp do not


def at_updates(log: Log) -> Log:
    """With a row for each new reading. Repeats would pass for ringing at the sensor's own pace."""
    is_read = np.isfinite(log.outputs[0])
    if len(log.outputs) > 1 or is_read.mean() < _MOSTLY_READ:
        return log
    readings = log.outputs[0, is_read][np.maximum(np.cumsum(is_read) - 1, 0)]
    changes = np.flatnonzero(np.diff(readings)) + 1
    if (period := _update_period(changes, readings[changes] - readings[changes - 1])) is None:
        return log
    # An update may also leave the reading as it was. The log may begin part of the way through one.
    runs = zip(changes, np.diff(changes, append=len(readings)), strict=True)
    rows = np.concatenate(
        [
            np.arange(changes[0] - period, -0.5, -period)[::-1],
            *(first + period * np.arange(max(round(length / period), 1)) for first, length in runs),
        ]
    )
    rows = np.round(rows).astype(int)
    inputs = np.add.reduceat(log.inputs, rows, axis=1) / np.diff(rows, append=len(readings))
    is_held = np.minimum.reduceat(log.inputs, rows, axis=1) == np.maximum.reduceat(log.inputs, rows, axis=1)
    inputs = np.where(is_held, log.inputs[:, rows], inputs)  # a mean of equal numbers may round to another
    times, seconds = log.times[rows], period * log.sample_time
    if (inputs[:, 0] != log.inputs[:, 0]).any():  # the input moved at once, and its earlier level must stay in the log
        times, inputs, rows = np.r_[times[0] - seconds, times], np.c_[log.inputs[:, 0], inputs], np.r_[0, rows]
    note = (
        f"The reading is new only every {seconds:.3g} s, so the rows that repeat it were left out, "
        "and the gains allow for a reading that old."
    )
    return replace(
        log,
        times=times - times[0],
        inputs=inputs,
        outputs=readings[None, rows],
        notes=(*log.notes, note),
        is_stale=True,
    )


def _update_period(changes: np.ndarray, sizes: np.ndarray) -> float | None:
    """In rows, from those at which the reading changes and by how much. None if it may be new in every row."""
    gaps = np.diff(changes)
    if len(gaps) < FEWEST_ROWS or (shortest := np.quantile(gaps, 0.01, method="lower")) < 2:
        return None
    # The logger's clock is not the sensor's, so an update may come a row late.
    is_next = (gaps >= shortest) & (gaps <= shortest + 1)
    is_lively = (sizes[1:] * sizes[:-1] < 0) | (np.abs(sizes[1:]) > 1.5 * np.abs(sizes).min())
    if is_next.mean() < _REGULAR or is_lively[is_next].mean() < _LIVELY:
        return None
    return float(gaps[is_next].mean())
