"""Functions of one signal that are given by their values at many points."""

from __future__ import annotations

from collections.abc import Sequence, Sized
from typing import Any

import numpy as np

from evocontrol.trace.blame import Untraceable
from evocontrol.trace.signal import Signal, where
from evocontrol.trace.table import Table

FEW_POINTS = 32  # up to here, comparing with each point in turn is quicker than reading tables
MOST_POINTS = 1_000_000  # of one table
_ROUNDING = 1e-6  # more than a few operations in float32 can move a number by, as a share of it


def check_points(knots: Sized) -> None:
    if len(knots) > MOST_POINTS:
        raise Untraceable(f"A table may have {MOST_POINTS:,} points, but this has {len(knots):,}. Thin it out.")


def reached(x: Any, knots: np.ndarray) -> Any:
    """How many of these sorted knots are at most `x`; perhaps more, if all are.

    Equal buckets narrow them down, to one if they are evenly spaced, and bisection does the rest.
    """
    check_points(knots)
    first, span = float(knots[0]), float(knots[-1] - knots[0])
    scale = 2 * (len(knots) - 1) / span if span else 0.0
    places, edges = (knots - first) * scale, np.arange(2 * len(knots))
    slack = _ROUNDING * np.abs(knots).max() * scale
    least, most = np.searchsorted(places, edges[:-1] - slack), np.searchsorted(places, edges[1:] + slack, "right")
    count, knot = Table.of(least)((x - first) * scale), Table.of(knots)
    for bit in reversed(range(int((most - least).max()).bit_length())):
        count = where(x >= knot(count + (2**bit - 1)), count + 2**bit, count)
    return count


def interpolate(x: Any, xp: Sequence[Any], fp: Sequence[Any], left: Any = None, right: Any = None) -> Any:
    """np.interp at one point. The segment is chosen first, and then there is one multiplication."""
    plain = len(xp) > FEW_POINTS and not any(isinstance(value, Signal) for value in (*xp, *fp))
    if plain and np.isfinite(table := np.array([xp, fp], float)).all():
        start, value, slope = _segment_read(x, *table)
    else:
        start, value, slope = _segment_compared(x, xp, fp)
    result = value + slope * (np.minimum(np.maximum(x, xp[0]), xp[-1]) - start)
    result = result if left is None else where(x < xp[0], left, result)
    return result if right is None else where(x > xp[-1], right, result)


def _segment_read(x: Any, xp: np.ndarray, fp: np.ndarray) -> list[Any]:
    widths, count = np.diff(xp), reached(x, xp)
    slopes = np.divide(np.diff(fp), widths, out=np.zeros(len(widths)), where=widths > 0)
    return [Table.of(column)(count) for column in (np.r_[xp[0], xp], np.r_[fp[0], fp], np.r_[0, slopes, 0])]


def _segment_compared(x: Any, xp: Sequence[Any], fp: Sequence[Any]) -> list[Any]:
    segment = [xp[0], fp[0], 0.0]
    for k, (knot, height) in enumerate(zip(xp, fp, strict=True)):
        if k + 1 == len(xp):
            rise = 0.0
        elif not isinstance(width := xp[k + 1] - knot, Signal) and width == 0:
            continue
        else:
            rise = (fp[k + 1] - height) / width
        segment = [where(x >= knot, new, old) for new, old in zip((knot, height, rise), segment, strict=True)]
    return segment
