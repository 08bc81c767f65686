"""The peaks of a stable loop's sensitivity at its taps: each tap's own, or the largest singular value of them all.

A *skew* is first taken off the sensitivity S. With 0 the peak is Ms, with 1 it is that of the complementary
sensitivity, and with 1/2 it is the inverse of the disk margin.
"""

from __future__ import annotations

import math

from evocontrol.codegen.ir import Value
from evocontrol.codegen.maths.basic import at_least, at_most, sqrt
from evocontrol.linear.nyquist.algebra import Complex, State, Vector
from evocontrol.linear.nyquist.singular import balance, largest_square
from evocontrol.linear.nyquist.taps import TapGain
from evocontrol.linear.nyquist.walk import Objection, Walk

_MOST_BEND = 0.7  # of log det(I + L) in a step, which puts a few points on each pole of the closed loop
_RIVAL = 1.15  # a dip that comes within this factor of the deepest may turn out deeper still
_ACCURACY = 1e-6  # the share of a dip that a parabola may still promise
_MOST_PROBES = 8  # of one dip
_HIGHEST = 1e30  # stands for the inverse of a response of 0


class Peaks:
    """Follows the dips of 1 / |S - skew|², which is nearly a parabola around even a sharp peak.

    For each *curve*, it keeps three pairs: the first two of the last three values; the third, and whether they hold a
    dip; and the least value with its frequency. While dips are probed, one after another, the walk waits.
    """

    def __init__(self, walk: Walk, gain: TapGain, skew: Value, is_structured: Value) -> None:
        code = self._code = walk.code
        self.walk, self._gain, self._skew, self._is_structured = walk, gain, skew, is_structured
        self.curves, self._kept = code.select(gain.together, 1, gain.taps), gain.spare
        self._walked = State(code, x0=0.0, x1=0.0, x2=0.0, real=1.0, imag=0.0, matters=1.0)
        self._dip = State(code, x0=0.0, x1=0.0, x2=0.0, y0=0.0, y1=0.0, y2=0.0, curve=0.0, left=0.0, frequency=0.0)
        with code.count(self.curves) as curve:
            self._kept[3 * curve], self._kept[3 * curve + 1] = Complex.of(code, 0), Complex.of(code, 0)
            self._kept[3 * curve + 2] = Complex.of(code, _HIGHEST, math.nan)

    @property
    def probing(self) -> Value:
        return self._dip.left > 0

    @property
    def frequency(self) -> Value:
        return self._code.select(self.probing, self._dip.frequency, self.walk.ahead)

    def result(self, curve: Value) -> tuple[Value, Value]:
        """The peak and its frequency."""
        least = self._kept[3 * curve + 2]
        return 1 / sqrt(least.real), least.imag

    def take(self, frequency: Value, determinant: Complex, is_blurred: Value) -> tuple[Value, Value]:
        """Judge the step to the latest point. Returns whether it is taken, and the next one's share of it."""
        code, walk, walked, kept, probing = self._code, self.walk, self._walked, self._kept, self.probing
        values = self._values()
        found = State(code, matters=0.0, probed=0.0)
        with code.count(self.curves) as curve:
            value, least = code.select(is_blurred, _HIGHEST, values[curve].real), kept[3 * curve + 2]
            is_lower = (value < least.real) & (probing | walk.goes_on)
            kept[3 * curve + 2] = least = Complex(value, frequency).where(is_lower, least)
            # Where feedback does little, no turn of the delay can raise the curve above its peak so far.
            found.set(
                1 - self._skew + 1.1 * self._gain.ripple * values[curve].imag > 1 / sqrt(least.real) + 1e-4, matters=1.0
            )
            found.set(self._dip.curve.equals(curve.to("double")), probed=value)
        ratio = determinant * Complex(walked.real, walked.imag).inverse
        bent = (ratio - Complex.of(code, 1)).square / sqrt(ratio.square) * _MOST_BEND**-2
        sweep = code.select(found.matters + walked.matters > 0, walk.sweep, 0.0)
        objection = Objection.to(code.select(is_blurred | walk.is_first, 0.0, at_least(sqrt(bent), sweep)))
        accepted = walk.accepts(objection) & ~probing
        walked.set(accepted, x0=walked.x1, x1=walked.x2, x2=frequency, matters=found.matters)
        walked.set(accepted, real=determinant.real, imag=determinant.imag)
        with code.count(self.curves) as curve:
            (older, newer), value = (kept[3 * curve + n] for n in (0, 1)), values[curve].real
            value = code.select(is_blurred, _HIGHEST, value)
            has_dipped = (
                (newer.real < older.imag) & (newer.real <= value) & (newer.real <= _RIVAL * kept[3 * curve + 2].real)
            )
            kept[3 * curve] = Complex(older.imag, newer.real).where(accepted, older)
            kept[3 * curve + 1] = Complex(value, code.select(has_dipped, 1.0, 0.0)).where(accepted, newer)
        self._narrow(probing, frequency, found.probed)
        self._begin_next_dip()
        return accepted, objection.share

    def _values(self) -> Vector:
        """For each curve a pair: its value, and the size of what feedback does there, S - 1."""
        code, gain, taps = self._code, self._gain, self._gain.taps
        matrix, values = gain.sensitivity, self._kept.after(3 * taps)
        skew, one = Complex.of(code, self._skew), Complex.of(code, 1)
        with code.count(taps) as tap:
            own = matrix[tap, tap]
            matrix[tap, tap] = own - skew
            values[tap] = Complex(1 / ((own - skew).square + 1 / _HIGHEST), sqrt((own - one).square))
        with code.when(gain.together):
            work = values.after(taps)
            with code.when(self._is_structured):
                balance(matrix, work, taps)
            sums = State(code, squares=0.0)
            with code.count(taps) as row, code.count(taps) as column:
                sums.set(
                    squares=sums.squares
                    + code.select(row.equals(column), values[row].imag * values[row].imag, matrix[row, column].square)
                )
            values[0] = Complex(1 / (largest_square(matrix, work, taps) + 1 / _HIGHEST), sqrt(sums.squares))
        return values

    def _narrow(self, active: Value, x: Value, y: Value) -> None:
        """Keep the lowest of the four points, with its neighbour on each side."""
        dip = self._dip
        is_left, is_lower = x < dip.x1, y < dip.y1
        dip.set(active & is_lower & is_left, x2=dip.x1, y2=dip.y1)
        dip.set(active & is_lower & ~is_left, x0=dip.x1, y0=dip.y1)
        dip.set(active & is_lower, x1=x, y1=y)
        dip.set(active & ~is_lower & is_left, x0=x, y0=y)
        dip.set(active & ~is_lower & ~is_left, x2=x, y2=y)
        dip.set(active, left=dip.left - 1)
        self._aim(active)

    def _begin_next_dip(self) -> None:
        code, dip, walked, kept = self._code, self._dip, self._walked, self._kept
        with code.count(self.curves) as curve:
            older, newer = kept[3 * curve], kept[3 * curve + 1]
            begins = (newer.imag > 0) & ~self.probing
            with code.when(code.any_lane(begins)):
                kept[3 * curve + 1] = Complex(newer.real, code.select(begins, 0.0, newer.imag))
                dip.set(begins, x0=walked.x0, x1=walked.x1, x2=walked.x2, y0=older.real, y1=older.imag, y2=newer.real)
                dip.set(begins, curve=curve.to("double").widen(), left=_MOST_PROBES)
                self._aim(begins)

    def _aim(self, active: Value) -> None:
        """At the bottom of the parabola through the three points, unless that promises too little."""
        dip = self._dip
        before, after = dip.x1 - dip.x0, dip.x2 - dip.x1
        falling, rising = (dip.y1 - dip.y0) / before, (dip.y2 - dip.y1) / after
        bend = (rising - falling) / (before + after)
        move = -(falling + bend * before) / (2 * bend)
        # Three points that lie far apart may be wrong about the bottom, so the first probe is always made.
        is_first = dip.left.equals(_MOST_PROBES) & (at_least(dip.y0, dip.y2) > (1 + _ACCURACY) * dip.y1)
        is_worth = bend * move * move > _ACCURACY * dip.y1
        move = self._code.select(is_first & (abs(move) < 0.05 * at_most(before, after)), 0.05 * after, move)
        dip.set(active, frequency=dip.x1 + move)
        dip.set(active & ~((is_worth | is_first) & (move > -before) & (move < after)), left=0.0)
