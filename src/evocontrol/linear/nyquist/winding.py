"""Stability and peak sensitivity: how often det(I + L) winds round 0, and how near I + L comes to being singular.

The curve is that of a circle just outside the unit one. A step is shortened for as long as the curve could do
something in it that changes the answer.
"""

from __future__ import annotations

import math
import operator
from functools import reduce

from evocontrol.codegen.ir import Value
from evocontrol.codegen.maths.basic import at_least, at_most, copysign, sqrt
from evocontrol.codegen.maths.exponential import log
from evocontrol.linear.nyquist.algebra import Complex, State
from evocontrol.linear.nyquist.gain import LAW, PLANT, RESOLUTION, LoopGain
from evocontrol.linear.nyquist.walk import Objection, Walk

_MOST_BEND = 0.5  # of log det(I + L) in a step, where the determinant is small
_MOST_TURN = 1.13  # of the determinant's phasor in a step, anywhere
_PROBES = 7  # of a dip: three points round its likeliest bottom, three closer ones, and the bottom that these give
AT_ONE = 1e-5  # rounding scatters a repeated pole at z = 1 by up to this much
_LOW = 8  # a very low frequency, in tolerances
_RETRIES = 4  # further rounds, for those that do not straddle the bottom


class Dips:
    """Follows each dip of the distance from -1 to its bottom, on the unit circle itself. Meanwhile the walk waits."""

    def __init__(self, walk: Walk) -> None:
        self.walk = walk
        three = {"x0": 0.0, "x1": 0.0, "x2": 0.0, "y0": math.inf, "y1": math.inf, "y2": math.inf}
        self._walked, self._probed = State(walk.code, **three), State(walk.code, **three)
        self._probe = State(walk.code, left=0.0, frequency=0.0, gap=0.0, retries=0.0)

    @property
    def probing(self) -> Value:
        return self._probe.left > 0

    @property
    def frequency(self) -> Value:
        return at_least(at_most(self._probe.frequency, math.pi), self.walk.tolerance)

    def take(self, accepted: Value, frequency: Value, distance: Value, nearest: Value) -> None:
        code, walked, probed, probe, probing = self.walk.code, self._walked, self._probed, self._probe, self.probing
        for points, active in ((walked, accepted), (probed, probing)):
            points.set(active, x0=points.x1, x1=points.x2, x2=frequency)
            points.set(active, y0=points.y1, y1=points.y2, y2=distance * distance)
        falling = walked.y2 < walked.y1
        has_dipped = code.select(falling, frequency >= math.pi, walked.y1 < (1 - 1e-12) * walked.y0)
        begins = accepted & has_dipped & (at_most(walked.y1, walked.y2) <= 1.12 * nearest * nearest)
        probed.set(begins, x0=walked.x0, x1=walked.x1, x2=walked.x2, y0=walked.y0, y1=walked.y1, y2=walked.y2)
        probe.set(probing, left=probe.left - 1, frequency=probe.frequency + probe.gap)
        probe.set(begins, left=_PROBES, retries=_RETRIES)
        aims = reduce(operator.or_, (probe.left.equals(left) for left in range(_PROBES, 0, -3)))
        with code.when(code.any_lane(aims)):
            missed = aims & ~begins & (at_most(probed.y0, probed.y2) < (1 - 1e-9) * probed.y1) & (probe.retries > 0)
            probe.set(missed, left=probe.left + 3, retries=probe.retries - 1)
            gap = (probed.x2 - probed.x0) * code.select(missed, 1 / 2, 1 / 8)
            probe.set(aims, gap=gap, frequency=_bottom(probed) - code.select(probe.left > 1, gap, 0.0))


def _bottom(points: State) -> Value:
    """Where the parabola through three points is lowest; without a bottom, a place downhill."""
    x0, x1, x2, y0, y1, y2 = points.x0, points.x1, points.x2, points.y0, points.y1, points.y2
    select, left, right = x0.code.select, (x1 - x0) * (y2 - y1), (x2 - x1) * (y0 - y1)
    vertex, bend, reach = x1 + ((x2 - x1) * right - (x1 - x0) * left) / (2 * (left + right)), left + right, x2 - x0
    lowest = select(y2 < at_most(y0, y1), x2 + reach * 0.5, select(y0 < y1, x0 - reach * 0.5, x1))
    return select((bend > 0) & (bend < math.inf), at_least(at_most(vertex, x2 + reach), x0 - reach), lowest)


class Nyquist:
    def __init__(self, walk: Walk, gain: LoopGain, shortest_delay: Value, may_give_up: Value) -> None:
        """Where L is huge in some directions and not in others, the phase of det(I + L) is rounding noise. If the
        caller has another way to find stability, the walk `may_give_up` counting turns there."""
        code = walk.code
        self.walk, self.gain, self.dips, self._may_give_up = walk, gain, Dips(walk), may_give_up
        self._blur = State(code, seen=0.0, at_last=0.0)
        self._last = State(code, real=1.0, imag=0.0, determinant=1.0, distance=1.0, size=0.0)
        self._found = State(code, half_turns=0.0, area=0.0, loud=0.0, nearest=math.inf, frequency=math.nan)
        self._low = State(code, first=1.0, later=1.0, frequency=0.0)  # |det(I + L)| at 0, and a little further
        poles = (gain.system(PLANT).states + gain.system(LAW).states).to("double")
        self._most_loud = 2 * math.pi * (poles + 2) / shortest_delay

    @property
    def _is_hopeless(self) -> Value:
        """Whether the delay has wound the curve round -1 more often than all poles and zeros could unwind it."""
        return self._found.loud > self._most_loud

    def take(self, frequency: Value, difference: Complex, size: Value, with_peak: Value) -> tuple[Value, Value]:
        """Judge the step to a point, where det(I + L) is `difference`. Returns if it is taken, and the next's share."""
        code, walk, last, found, probing = self.walk.code, self.walk, self._last, self._found, self.dips.probing
        determinant = sqrt(difference.square)
        phasor, distance = difference * (1 / determinant), self.gain.distance(determinant, size)
        if self.gain.lines:  # the poles that they give the plant are not among its own, so they count here
            whole = difference * self.gain.within_plant
            determinant = sqrt(whole.square)
            phasor = whole * (1 / determinant)
        found.set((distance < found.nearest) & (probing | walk.goes_on), nearest=distance, frequency=frequency)

        turn = phasor * Complex(last.real, -last.imag)
        turned, ratio = 2 - 2 * turn.real, determinant / last.determinant
        bent = code.select(at_most(distance, last.distance) < 4, turned + ratio + 1 / ratio - 2, 0.0)
        # Where L is small, the curve can neither go round -1 nor come nearer to it than it has elsewhere.
        matters = 1.1 * self.gain.ripple * at_least(size, last.size) > at_least(1 - found.nearest, 1e-4)
        closely = code.select(matters, at_least(bent * _MOST_BEND**-2, walk.sweep * walk.sweep), 0.0)
        roughness = sqrt(at_least(closely, turned * _MOST_TURN**-2))
        blur = code.select((distance <= RESOLUTION * size) & self._may_give_up, 1.0, 0.0)
        objection = Objection.to(code.select(self._is_hopeless | (blur + self._blur.at_last > 0), 0.0, roughness))
        accepted = walk.accepts(objection) & ~probing
        self._blur.set(accepted, seen=self._blur.seen + blur, at_last=blur)

        half_turn = code.select(((phasor.real < 0) ^ (last.real < 0)) & ~walk.is_first, copysign(1.0, turn.imag), 0.0)
        # Bode's integral. Over whole turns of the delay, log |1 + L| averages to log |L| or to 0.
        blurred = at_least(size, 1.0) * at_least(last.size, 1.0)
        level = log(code.select(walk.sweep > 1, blurred, determinant * last.determinant + 1e-300))
        found.set(
            accepted,
            half_turns=found.half_turns + half_turn,
            area=found.area + level * walk.width * 0.5,
            loud=found.loud + code.select(at_most(determinant, last.determinant) > 2, walk.width, 0.0),
        )
        self._low.set(walk.is_first, first=determinant)
        self._low.set(accepted & (self._low.frequency < _LOW * walk.tolerance), later=determinant, frequency=frequency)
        last.set(accepted, real=phasor.real, imag=phasor.imag, determinant=determinant, distance=distance, size=size)
        with code.when(with_peak):
            self.dips.take(accepted, frequency, distance, found.nearest)
        return accepted, objection.share

    def near_circle(self) -> list[Value]:
        """Where to look for poles of the closed loop on the unit circle.

        The first result is how much the characteristic polynomial grows from z = 1 to a very low frequency, which is
        next to nothing unless it has a root there. The second is how near a swing of the plant comes to the circle.
        """
        code, low, tolerance = self.walk.code, self._low, self.walk.tolerance
        found = State(code, rise=low.later / low.first, circle=math.inf)
        with code.count(2) as number, self.gain.system(number).each_pole() as change:
            gap = Complex(tolerance, code.value(0.0)) - change
            found.set(rise=found.rise * sqrt(Complex(gap.real, gap.imag + low.frequency).square / gap.square))
            is_swing = number.equals(PLANT) & (change.square >= AT_ONE**2)
            found.set(is_swing, circle=at_most(found.circle, abs(change.real + 0.5 * change.square)))
        return [found.rise, found.circle]

    def results(self, steps: Value) -> list[Value]:
        """The growth in a step: 0 if stable, else about Σ log |z| over the unstable poles; NaN if the walk gave
        up. Then Ms, and where it is."""
        code, found, tolerance = self.walk.code, self._found, self.walk.tolerance
        poles = State(code, unstable=0.0, growth=0.0)
        with code.count(2) as number, self.gain.system(number).each_pole() as change:
            growth = log(Complex(change.real + 1, change.imag).square) * 0.5 - tolerance
            poles.set(growth > 0, unstable=poles.unstable + 1, growth=poles.growth + growth)
        total = poles.growth + found.area / math.pi
        is_known = abs(total) < math.inf
        stable = found.half_turns.equals(poles.unstable) & is_known & ~self._is_hopeless & ~self.walk.is_lost
        # Near the edge of stability the integral is too rough to grade by, and the distance from -1 takes over.
        graded = at_least(total, 0.0) + 1e-3 / steps * at_most(found.nearest, 1.0) + 1e-30
        growth = code.select(stable, 0.0, code.select(is_known, graded, 1e3))
        return [code.select(is_known & (self._blur.seen > 0), math.nan, growth), 1 / found.nearest, found.frequency]
