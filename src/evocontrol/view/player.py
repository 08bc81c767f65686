"""Clips as the plain data that the page's script plays."""

from __future__ import annotations

from typing import Any

import numpy as np

from evocontrol.view import style
from evocontrol.view.clip import Clip, Strip, View, clock_text, split

_WIDTH = 2000  # whole numbers are then finer than a screen's pixels
_CHART = 1000  # the width of a strip, in the units of its SVG
_MOST_NUMBERS = 70_000  # that move, in all frames of a clip; past this, frames are dropped


def playable(title: str, clip: Clip) -> dict[str, Any]:
    moving = int((clip.numbers != clip.numbers[:, :1]).any(axis=1).sum())
    count = min(len(clip.t), _MOST_NUMBERS // max(moving, 1))
    frames = np.linspace(0, len(clip.t) - 1, count).round().astype(int)
    times = float(clip.t[0]), float(clip.t[-1])
    return {
        "title": title,
        "seconds": max((times[1] - times[0]) / clip.speed, 0.1),
        "clock": [clock_text(t, clip.speed) for t in clip.t[frames]],
        "shares": np.interp(clip.t[frames], times, (0, _CHART)).round(1).tolist(),
        "ending": clip.ending,
        "times": [style.number(t) for t in times],
        "picture": _picture(clip, frames),
        "strips": [_strip(s, times, values[frames]) for s, values in zip(clip.strips, clip.readouts, strict=True)],
    }


def _picture(clip: Clip, frames: np.ndarray) -> dict[str, Any] | None:
    """A number that never moves is given once, and any other as a list."""
    if clip.picture is None:
        return None
    view = View.around(clip.picture, clip.numbers)
    height = view.height_for(_WIDTH)
    pixels = view.pixels(clip.picture, clip.numbers[:, frames], _WIDTH, height).round().astype(int)
    parts = [
        {
            "kind": part.kind,
            "color": style.NAMED[part.color],
            "width": part.width,
            "numbers": [row.tolist() if np.ptp(row) else int(row[0]) for row in own],
        }
        for part, own in split(clip.picture, pixels)
    ]
    return {"box": f"0 0 {_WIDTH} {height}", "parts": parts}


def _strip(strip: Strip, times: tuple[float, float], readouts: np.ndarray) -> dict[str, Any]:
    def points(t: np.ndarray, values: np.ndarray) -> str:
        x, y = (
            np.interp(t, times, (0, _CHART)),
            np.interp(values, (strip.low, strip.high), (0.96 * _CHART, 0.04 * _CHART)),
        )
        return " ".join(f"{a:.1f},{b:.0f}" for a, b in zip(x, y, strict=True) if np.isfinite(b))

    return {
        "name": strip.channel.name,
        "unit": strip.channel.unit,
        "color": strip.color,
        "line": points(*strip.line),
        "setpoint": strip.setpoint and points(*strip.setpoint),
        "low": strip.text(strip.low),
        "high": strip.text(strip.high),
        "values": [strip.text(value) for value in readouts.tolist()],
    }
