"""An episode made ready for playing, on the page or as a GIF."""

from __future__ import annotations

from dataclasses import dataclass
from typing import NamedTuple

import numpy as np

from evocontrol.engine.simulate import Trajectory
from evocontrol.model.metrics import Outcome
from evocontrol.model.picture import Part, Picture
from evocontrol.model.traced import TracedProblem
from evocontrol.view import style
from evocontrol.view.signals import Channel, drawable, span, thinned, traced_channels

FRAME_RATE = 25  # frames a second
_SHORTEST = 1.5  # seconds of playing; what is over sooner is slowed down
_BINS = 300  # of a strip's curve, each of which keeps its extremes
_FURTHEST = 20  # times the first frame's size; a picture that goes further has run away
_ENDINGS = {Outcome.SUCCESS: "succeeded", Outcome.FAILURE: "failed", Outcome.DIVERGED: "diverged"}


class View(NamedTuple):
    """The rectangle of a picture that is shown."""

    left: float
    right: float
    bottom: float
    top: float

    @classmethod
    def around(cls, picture: Picture, numbers: np.ndarray) -> View:
        """All that the shapes cover in these frames, one in each column."""
        xs, ys = [], []
        for part, own in split(picture, drawable(numbers)):
            radius = own[2] if part.kind == "circle" else 0.0
            points = own[: len(own) // 2 * 2]
            xs += [points[0::2] - radius, points[0::2] + radius]
            ys += [points[1::2] - radius, points[1::2] + radius]
        x, y = np.vstack(xs), np.vstack(ys)
        (left, right), (bottom, top) = span(x[:, 0]), span(y[:, 0])
        reach = _FURTHEST * max(right - left, top - bottom)
        return cls(*span(np.clip(x, left - reach, right + reach)), *span(np.clip(y, bottom - reach, top + reach)))

    def joined(self, other: View) -> View:
        pairs = zip((min, max, min, max), self, other, strict=True)
        return View(*(pick(mine, theirs) for pick, mine, theirs in pairs))

    def height_for(self, width: int) -> int:
        """In pixels, within the proportions that suit a screen."""
        return round(width * float(np.clip((self.top - self.bottom) / (self.right - self.left) + 0.03, 0.15, 0.42)))

    def pixels(self, picture: Picture, numbers: np.ndarray, width: int, height: int) -> np.ndarray:
        """The numbers in a frame of this size, with y downward. What is lost or far off lies outside it."""
        margin = 0.02 * width
        scale = min((width - 2 * margin) / (self.right - self.left), (height - 2 * margin) / (self.top - self.bottom))
        placed = drawable(numbers)
        for part, own in split(picture, placed):
            stop = len(own) // 2 * 2
            own[0:stop:2] = width / 2 + scale * (own[0:stop:2] - (self.left + self.right) / 2)
            own[1:stop:2] = height / 2 - scale * (own[1:stop:2] - (self.bottom + self.top) / 2)
            if part.kind == "circle":
                own[2] = np.nan_to_num(scale * abs(own[2]))
            own[:] = np.where(np.isnan(own).any(axis=0), -width * (np.arange(len(own)) < stop)[:, None], own)
        return np.clip(placed, -10 * width, 10 * width)


def split(picture: Picture, numbers: np.ndarray) -> list[tuple[Part, np.ndarray]]:
    ends = np.cumsum([part.size for part in picture.parts])
    return list(zip(picture.parts, np.split(numbers, ends[:-1]), strict=True))


class Strip(NamedTuple):
    """A signal over time, thinned for a narrow chart. Each line is a pair of times and values."""

    channel: Channel
    line: tuple[np.ndarray, np.ndarray]
    setpoint: tuple[np.ndarray, np.ndarray] | None
    low: float
    high: float

    @classmethod
    def of(cls, channel: Channel, t: np.ndarray, values: np.ndarray, setpoints: np.ndarray | None) -> Strip:
        target = None if setpoints is None else thinned(t, setpoints, _BINS)
        return cls(channel, thinned(t, values, _BINS), target, *span(values, setpoints))

    def text(self, value: float) -> str:
        """With enough digits to tell the ends of the range apart, as for 300.0 to 300.4 K."""
        return style.number(
            value, 3 + int(np.log10(max(abs(self.low), abs(self.high)) / (self.high - self.low)).clip(0, 6))
        )

    @property
    def color(self) -> str:
        return style.ORANGE if self.channel.group == "u" else style.BLUE


@dataclass(frozen=True)
class Clip:
    t: np.ndarray  # of each frame
    speed: float  # seconds of the episode in a second of playing
    picture: Picture | None
    numbers: np.ndarray  # the picture's, with a column for each frame
    strips: list[Strip]
    readouts: list[np.ndarray]  # each strip's value in each frame
    ending: str

    @classmethod
    def of(cls, problem: TracedProblem, run: Trajectory, seconds: float, until: float = np.inf) -> Clip:
        """At most `seconds` of playing. A picture keeps its natural pace, so it may show only part of the episode."""
        failed = run.outcome >= Outcome.FAILURE
        end = float(run.t[-1] if failed else min(run.t[-1], until))
        speed = max(1.0, 5 * problem.dt) if problem.picture else max(1.0, end / seconds)
        speed = min(speed, float(2 ** np.floor(np.log2(end / _SHORTEST))))
        length = min(end, seconds * speed)
        begin = end - length if failed else 0.0
        times = np.linspace(begin, begin + length, max(1, round(length / speed * FRAME_RATE)) + 1)
        frames = np.searchsorted(run.t, times - problem.dt / 2).clip(max=len(run.t) - 1)
        t, within, signals = run.t[frames], slice(frames[0], frames[-1] + 1), vars(run)

        numbers = np.empty((0, len(t)))
        if problem.picture:
            groups = {key: [values[frames] for values in signals[key]] for key in ("x", "u", "y", "true", "p", "r")}
            numbers = problem.picture.at(t, groups)
        channels = traced_channels(problem)
        strips = [
            Strip.of(
                c, run.t[within], c.values(signals)[within], c.setpoint(signals)[within] if c.has_setpoint else None
            )
            for c in channels
        ]
        ending = ending_text(run.outcome, run.t[-1]) if frames[-1] == len(run.t) - 1 else ""
        return cls(t, speed, problem.picture, numbers, strips, [c.values(signals)[frames] for c in channels], ending)


def ending_text(outcome: Outcome, t: float) -> str:
    return f"{_ENDINGS[outcome]} at {style.number(t)} s" if outcome in _ENDINGS else ""


def clock_text(t: float, speed: float) -> str:
    decimals = int(np.clip(2 - np.floor(np.log10(speed)), 0, 9))
    return f"{t:.{decimals}f} s" + ("" if abs(speed - 1) < 0.05 else f"  ({style.number(speed, 2)}× speed)")
