"""The standard plant: every model that `tune` tries, as one set of equations, so that one kernel serves them all.

    input → dead time → dead band → curve → second section → main section → curve → clipping → reading

A param at its resting value turns its part off. Time is in samples here, and the logged input runs from −1 to 1.
"""

from __future__ import annotations

from collections.abc import Sequence
from functools import lru_cache
from itertools import pairwise
from typing import Any

import numpy as np

from evocontrol.identify.fitting.equations import PlaybackGraphs
from evocontrol.identify.fitting.experiment import before
from evocontrol.model.hardware import Sensor
from evocontrol.model.plant import Plant
from evocontrol.model.problem import Problem
from evocontrol.model.traced import input_delay

KNOTS = (-1.0, -0.5, 0.0, 0.5, 1.0)
UNCLIPPED = 1e30  # the limit of a sensor that has none
QUICKEST = 3.0  # a rate; any lag that is quicker passes for dead time
_HIGHEST_FREQUENCY = 2.5  # of a resonance, in radians a sample
STATES = ("level", "slope", "second_level", "second_slope")
RATES = ("rate", "inner_rate", "second_rate", "second_inner_rate")
NUMERATOR = ("lead", "bypass", "second_lead")
INPUT_CURVE, OUTPUT_CURVE = (tuple(f"{side}_curve_{power}" for power in (1, 2, 3)) for side in ("input", "output"))
SLOPES = ("rate_slope", "inner_slope")  # by which the main section quickens with its level
NONLINEAR = (*INPUT_CURVE, *OUTPUT_CURVE, *SLOPES, "band")
LOAD_STEPS = ("load1", "load2", "load3")  # unmeasured steps at the input: each is an input whose delay is its time
DELAY = input_delay("u")
BEFORE = "u_before"
# The main section's leak is 1 if it levels off, 0 if it integrates, and −1 if it is unstable.
# With no inner leak either, it integrates twice.
RESTING = {
    "leak": 1.0, "inner_leak": 1.0, "ceiling": UNCLIPPED, "floor": -UNCLIPPED, "rate": 1.0,
    **dict.fromkeys(("gain", "offset", "drift", BEFORE, *RATES[1:]), 0.0),
    **dict.fromkeys((*NUMERATOR, *NONLINEAR, "band_centre"), 0.0),
    **{f"{name}_size": 0.0 for name in LOAD_STEPS},
}  # fmt: skip
SIDE_PARTS = ("rate", "load", "direct", "before")  # of each further input's path


def side(number: int, part: str = "") -> str:
    """The name of a further input, from 1, or of a part of its path."""
    return f"side{number}_{part}" if part else f"side{number}"


def _section(drive: Any, x: Sequence[Any], rates: Sequence[Any], leaks: Sequence[Any], has_slope: Any) -> list[Any]:
    """The derivatives of a level and its slope for 1 / (s² / (rate · inner rate) + inner leak · s / rate + leak).

    Unlike time constants, the two rates stay real and well determined as the poles meet and turn complex.
    Without a slope of its own, the section is of first order.
    """
    push = drive - leaks[0] * x[0]
    return [rates[0] * _either(has_slope, x[1], push), rates[1] * (push - leaks[1] * x[1])]


def _either(condition: Any, then: Any, otherwise: Any) -> Any:
    return (then if condition else otherwise) if isinstance(condition, bool) else np.where(condition, then, otherwise)


def bounded(rate: Any, inner_rate: Any) -> Any:
    """A section's rate, kept slow enough for the samples to show. One that rings has a rate far above its frequency."""
    return np.minimum(rate, np.where(inner_rate > 0, _HIGHEST_FREQUENCY**2 / (inner_rate + 1e-300), QUICKEST))


def sections(drive: Any, load: Any, x: Sequence[Any], p: Any, rates: Sequence[Any], has: Sequence[Any]) -> list[Any]:
    """The derivatives of `STATES`. `has` says which after the first are used. A `load` skips the second section."""
    return [
        *_section(_either(has[1], x[2], drive) + load, x[:2], rates[:2], (p.leak, p.inner_leak), has[0]),
        *_section(drive, x[2:], rates[2:], (1.0, 1.0), has[2]),
    ]


def rates_at(level: Any, p: Any) -> list[Any]:
    """The `RATES` where the main section stands at this level."""
    return [
        bounded(p.rate, p.inner_rate) * _quickening(level, p.rate_slope),
        p.inner_rate * _quickening(level, p.inner_slope),
        bounded(p.second_rate, p.second_inner_rate),
        p.second_inner_rate,
    ]


def transient(x: Sequence[Any], p: Any) -> Any:
    """What the zeros add to the main section's level. It vanishes at rest, and can make any numerator."""
    level, slope, second_level, second_slope = x
    return p.lead * slope + p.bypass * (second_level - p.leak * level) + p.second_lead * second_slope


def curve(value: Any, coefficients: Sequence[Any]) -> tuple[Any, Any]:
    """A rising curve through 0, and its slope. That is straight between knots, and its logarithm at them a cubic."""
    slopes = [np.exp(sum(c * knot**power for power, c in enumerate(coefficients, 1))) for knot in KNOTS]
    middle = len(KNOTS) // 2
    # Logged inputs stand exactly on knots. Unlike min and max, these comparisons give each knot's slope to one piece.
    total = np.where(value < KNOTS[0], slopes[0] * (value - KNOTS[0]), 0.0)
    total = total + np.where(value < KNOTS[-1], 0.0, slopes[-1] * (value - KNOTS[-1]))
    slope = slopes[middle]
    for number, (low, high) in enumerate(pairwise(KNOTS)):
        inner = number + (high <= 0)  # the knot nearer to 0
        along = np.where(value < low, low, np.where(value < high, value, high)) - KNOTS[inner]
        bend = (slopes[number + 1] - slopes[number]) * (1 / (high - low))
        total, slope = total + along * (slopes[inner] + 0.5 * bend * along), slope + bend * along
    return total, slope


def shaped(command: Any, p: Any) -> tuple[Any, Any]:
    """What the dead band and the input's curve make of a command, and that curve's slope."""
    passed = command - np.clip(command - p.band_centre, -p.band, p.band)
    return curve(passed, [getattr(p, name) for name in INPUT_CURVE])


def _quickening(level: Any, slope: Any) -> Any:
    """Nearly exp(slope × level), at the price of two squarings."""
    return ((1 + 0.25 * slope * np.clip(level, -1.5, 1.5)) ** 2) ** 2


def _dynamics(t: Any, x: Any, u: Any, p: Any) -> list[Any]:
    resting = shaped(p[BEFORE], p)[0]
    load, rates = sum(u[name] * p[f"{name}_size"] for name in LOAD_STEPS), []
    for number in range(1, len(x) - len(STATES) + 1):
        load += p[side(number, "load")] * x[side(number, "level")]
        rates.append(p[side(number, "rate")] * (u[side(number)] - p[side(number, "before")] - x[side(number, "level")]))
    main, has = [x[name] for name in STATES], [p[name] > 0 for name in RATES[1:]]
    return [*sections(shaped(u.u, p)[0] - resting, load, main, p, rates_at(resting + x.level, p), has), *rates]


def _reading(t: Any, x: Any, p: Any) -> Any:
    level, slope = curve(p.leak * shaped(p[BEFORE], p)[0] + x.level, [p[name] for name in OUTPUT_CURVE])
    direct = sum(p[side(n, "direct")] * x[side(n, "level")] for n in range(1, len(x) - len(STATES) + 1))
    reading = p.offset + p.drift * t + p.gain * level + slope * transient([x[name] for name in STATES], p) + direct
    return np.clip(reading, p.floor, p.ceiling)


def resting_values(sides: int) -> dict[str, float]:
    return RESTING | {side(number, part): 0.0 for number in range(1, sides + 1) for part in SIDE_PARTS}


def aliases(sides: int) -> tuple[tuple[str, str], ...]:
    """Each input before the log is the one at which the plant rests."""
    return (before("u"), BEFORE), *((before(side(n)), side(n, "before")) for n in range(1, sides + 1))


@lru_cache(maxsize=8)
def equations(sides: int) -> PlaybackGraphs:
    """With so many further inputs. Each passes through a lag of its own, and then acts as a load and on the reading."""
    numbers = range(1, sides + 1)
    plant = Plant(
        _dynamics,
        states=[*STATES, *(side(number, "level") for number in numbers)],
        inputs=["u", *map(side, numbers), *LOAD_STEPS],
        sensors={"y": Sensor(_reading)},
        params=resting_values(sides),
    )
    problem = Problem(plant, dt=1, duration=1).traced
    return PlaybackGraphs(problem, (*plant.states, *plant.params, *map(input_delay, plant.inputs)))
