"""A plant's picture: shapes that follow its signals, traced so that a saved run can be drawn without its code."""

from __future__ import annotations

from collections.abc import Callable, Mapping, Sequence, Sized
from typing import TYPE_CHECKING, Any, Literal, NamedTuple, get_args

import msgspec
import numpy as np

from evocontrol.errors import InputError, unknown_name
from evocontrol.model.names import function_name
from evocontrol.model.snapshot import Interval, Snapshot
from evocontrol.trace.graph import Graph
from evocontrol.trace.named import Named
from evocontrol.trace.tracer import call, trace

if TYPE_CHECKING:
    from evocontrol.model.frame import Frame

Kind = Literal["line", "polygon", "circle"]
Color = Literal["black", "grey", "blue", "orange", "green", "red", "purple", "sky"]
GROUPS = ("x", "u", "y", "true", "p", "r")
MAX_NUMBERS = 2000
_COILS = 6  # of a drawn spring


class Shape(NamedTuple):
    """Part of a picture. Points are pairs (x, y) in any one unit, with y upward; the view is fitted to them."""

    kind: Kind
    color: Color
    width: float  # of a line, in pixels
    numbers: list[Any]  # x and y of each point; for a circle, of its centre, and then its radius

    @classmethod
    def line(cls, *points: Any, color: Color = "black", width: float = 2) -> Shape:
        return cls._of("line", color, width, points, least=2)

    @classmethod
    def polygon(cls, *points: Any, color: Color = "blue") -> Shape:
        return cls._of("polygon", color, 0, points, least=3)

    @classmethod
    def circle(cls, center: Any, radius: Any, color: Color = "blue") -> Shape:
        shape = cls._of("circle", color, 0, [center], least=1)
        return shape._replace(numbers=[*shape.numbers, abs(radius)])

    @classmethod
    def box(cls, center: Any, size: Any, angle: Any = 0.0, color: Color = "blue") -> Shape:
        """`size` is (width, height), and `angle` turns it anticlockwise, in radians."""
        corners = [(a * _pair(size)[0] / 2, b * _pair(size)[1] / 2) for a, b in ((-1, -1), (1, -1), (1, 1), (-1, 1))]
        return cls.polygon(*_placed(corners, center, (np.cos(angle), np.sin(angle))), color=color)

    @classmethod
    def arrow(cls, start: Any, vector: Any, color: Color = "red", width: float = 3) -> Shape:
        """It shrinks to nothing with its vector."""
        outline = [(0, 0), (1, 0), (0.75, 0.14), (1, 0), (0.75, -0.14)]
        return cls.line(*_placed(outline, start, vector), color=color, width=width)

    @classmethod
    def spring(cls, start: Any, end: Any, radius: Any, color: Color = "black", width: float = 2) -> Shape:
        along = [b - a for a, b in zip(_pair(start), _pair(end), strict=True)]
        side = radius / np.maximum(np.hypot(*along), 1e-12)
        coils = [(0.1 + 0.4 * (n + 0.5) / _COILS, side * (-1) ** n) for n in range(2 * _COILS)]
        return cls.line(*_placed([(0, 0), (0.1, 0), *coils, (0.9, 0), (1, 0)], start, along), color=color, width=width)

    @classmethod
    def _of(cls, kind: Kind, color: Color, width: float, points: Sequence[Any], least: int) -> Shape:
        if color not in get_args(Color):
            raise unknown_name("color", color, get_args(Color))
        if not (isinstance(width, int | float) and 0 <= width <= 100):
            raise InputError(f"A line's width must be a fixed number of pixels up to 100, but is {width!r}.")
        if len(points) < least:
            raise InputError(
                f"A {kind} needs at least {least} points, each as its own argument, but got {len(points)}."
            )
        if 2 * len(points) > MAX_NUMBERS:
            raise InputError(f"A {kind} of {len(points):,} points is over the limit of {MAX_NUMBERS // 2:,} points.")
        return cls(kind, color, width, [number for point in points for number in _pair(point)])


def _pair(point: Any) -> tuple[Any, Any]:
    if not isinstance(point, tuple | list | np.ndarray) or len(point) != 2:
        raise InputError(f"Each point or size in a picture must be a pair (x, y), but got {point!r}.")
    return point[0], point[1]


def _placed(points: Sequence[tuple[Any, Any]], origin: Any, axis: Any) -> list[tuple[Any, Any]]:
    """Points moved, turned and scaled so that (0, 0) is at `origin`, and (1, 0) at the end of `axis`."""
    (x, y), (dx, dy) = _pair(origin), _pair(axis)
    return [(x + a * dx - b * dy, y + a * dy + b * dx) for a, b in points]


class Part(msgspec.Struct, frozen=True):
    """What stays the same of a shape."""

    kind: Kind
    color: Color
    width: float
    size: int  # how many numbers it takes

    def __post_init__(self) -> None:
        fits = self.size == 3 if self.kind == "circle" else self.size >= 4 and self.size % 2 == 0
        if not (fits and 0 <= self.width <= 100):
            raise ValueError(f"a {self.kind} cannot have {self.size} numbers and a width of {self.width}")


class Picture(msgspec.Struct, frozen=True):
    parts: tuple[Part, ...]
    graph: Graph  # (time, then each of GROUPS) -> the numbers of all parts

    def __post_init__(self) -> None:
        if not 0 < len(self.graph.outputs) == sum(part.size for part in self.parts) <= MAX_NUMBERS:
            raise ValueError("a picture's graph does not fit its parts")

    def at(self, t: Any, signals: Mapping[str, Any]) -> np.ndarray:
        """The parts' numbers at one time, or a row for each of them over an array of times."""
        values = self.graph([t], *(list(signals[group]) for group in GROUPS))
        return np.array(np.broadcast_arrays(t, *values)[1:], dtype=float)


def trace_picture(function: Callable[[Snapshot], Any] | None, frame: Frame) -> Picture | None:
    if function is None:
        return None
    plant, setpoints = frame.plant, frame.problem.setpoints
    parts: list[Part] = []

    def numbers(t: Any, x: Any, u: Any, y: Any, true: Any, p: Any, r: Any) -> list[Any]:
        params = {**plant.params, **dict(zip(frame.params, p, strict=True))}
        instant = Interval(1.0, 1.0, lambda: s, lambda: s, None)
        s: Snapshot = Snapshot(
            t[0], Named("state", plant.states, x), Named("sensor", plant.sensors, y), Named("input", plant.inputs, u),
            Named("setpoint", setpoints, r), Named("param", params, params.values()),
            Named("sensor", plant.sensors, true), t[0] / frame.problem.dt, instant, [], (),
        )  # fmt: skip
        shapes = _shapes(call(function, s), function)
        parts[:] = (Part(shape.kind, shape.color, float(shape.width), len(shape.numbers)) for shape in shapes)
        return [number for shape in shapes for number in shape.numbers]

    groups: tuple[Sized, ...] = plant.states, plant.inputs, plant.sensors, plant.sensors, frame.params, setpoints
    graph = trace(numbers, 1, *map(len, groups))
    if len(graph.outputs) > MAX_NUMBERS:
        raise InputError(f"{function_name(function)} draws more than the limit of {MAX_NUMBERS // 2:,} points.")
    return Picture(tuple(parts), graph)


def _shapes(returned: Any, function: Any) -> list[Shape]:
    """One shape or a list of them, which tracing has turned into plain tuples."""

    def is_shape(value: Any) -> bool:
        return isinstance(value, tuple) and len(value) == len(Shape._fields) and isinstance(value[0], str)

    found = [returned] if is_shape(returned) else returned
    if not (isinstance(found, list | tuple) and found and all(map(is_shape, found))):
        raise InputError(f"{function_name(function)} must return a list of shapes, such as [ec.Shape.circle(...)].")
    if not all(isinstance(width, int | float) for _, _, width, _ in found):
        raise InputError(f"In {function_name(function)}, a line's width must not depend on a signal.")
    return [Shape(*shape) for shape in found]
