"""Gain, phase and delay margins: where the Nyquist curve crosses the unit circle and the negative real axis.

With several inputs, each is broken in turn while the others stay closed, and the least margin counts.
"""

from __future__ import annotations

import math

from evocontrol.codegen.ir import Value
from evocontrol.codegen.maths.basic import at_least, at_most, sqrt
from evocontrol.codegen.maths.circular import atan2
from evocontrol.codegen.maths.exponential import log
from evocontrol.linear.nyquist.algebra import Complex, State, Vector, each
from evocontrol.linear.nyquist.gain import LoopGain
from evocontrol.linear.nyquist.taps import OneTap
from evocontrol.linear.nyquist.walk import Objection, Walk

FAINT = 1e-4  # a crossing at a gain below this, or above its inverse, is none
_MOST_STRIDE = 0.8  # the most by which log L may change in a step
_MOST_GRAZING_STRIDE = 0.15  # likewise, where the curve nearly touches the unit circle or the axis
_LAST_STEP = 0.01  # a crossing in it is hidden by the one at π
_ACCURACY = 4e-6  # of a straight line through a crossing


class Crossings:
    """Follows log(-L) of each input, whose real part is 0 on the circle and whose imaginary part is 0 on the axis."""

    def __init__(self, walk: Walk, gain: LoopGain | OneTap) -> None:
        self.walk, self.gain = walk, gain
        self._last, self._new = (Vector(walk.code.array(2 * gain.inputs)) for _ in range(2))
        self._found = State(walk.code, gain=-math.log(FAINT), phase=math.inf, delay=math.inf, crossover=math.inf)
        self._ripple = log(gain.ripple.widen())
        self._start = State(walk.code, has_begun=0.0)

    @property
    def _is_first(self) -> Value:
        return self._start.has_begun.equals(0.0)

    def take(self, is_blurred: Value | None = None) -> tuple[Value, Value]:
        """Judge the step to the latest point. Returns whether it is taken, and the next one's share of it.

        A point that `is_blurred` by rounding is passed over, and the curve begins anew after it.
        """
        code, walk, found = self.walk.code, self.walk, self._found
        within = State(code, gain=found.gain, phase=found.phase, delay=found.delay, roughness=0.0, aim=math.inf)
        falls = State(code, at=found.crossover)
        with each(code, self.gain.inputs) as index:
            value = self.gain.one_input(index)
            new = self._new[index] = Complex(log(value.square + 1e-300) * 0.5, atan2(-value.imag, -value.real))
            self._look(new.where(self._is_first, self._last[index]), new, within, falls)
        is_clear = walk.goes_on if is_blurred is None else ~is_blurred
        within.set(~is_clear, roughness=0.0, aim=math.inf)
        rough = Objection.to(within.roughness)
        objection = Objection(rough.too_long | (within.aim < 1), at_most(rough.share, within.aim))
        accepted = walk.accepts(objection)
        found.set(accepted & is_clear, gain=within.gain, phase=within.phase, delay=within.delay, crossover=falls.at)
        self._start.set(accepted, has_begun=code.select(is_clear, 1.0, 0.0))
        with each(code, self.gain.inputs) as index:
            self._last[index] = self._new[index].where(accepted, self._last[index])
        return accepted, objection.share

    def _look(self, old: Complex, new: Complex, within: State, falls: State) -> None:
        """Lower the margins by what one input's curve crosses within the step, and note if that is too long."""
        walk, select = self.walk, self.walk.code.select
        move = Complex(new.real - old.real, _wrapped(new.imag - old.imag))
        stride = sqrt(move.square)
        on_circle = (old.real > 0) ^ (new.real > 0)
        on_axis = ((old.imag > 0) ^ (new.imag > 0)) & (abs(new.imag - old.imag) < math.pi)
        off_circle, off_axis = at_most(abs(old.real), abs(new.real)), at_most(abs(old.imag), abs(new.imag))
        matters = on_circle | (off_circle <= self._found.gain + self._ripple)
        # A curve that runs close beside the axis or the circle may cross it and come back.
        grazes = ((4 * off_circle < stride) & ~on_circle) | ((4 * off_axis < stride) & ~on_axis)
        roughness = at_least(stride * select(grazes, 1 / _MOST_GRAZING_STRIDE, 1 / _MOST_STRIDE), walk.sweep)
        within.set(matters & (roughness > within.roughness), roughness=roughness)

        to_circle, to_axis, span = -old.real / move.real, -old.imag / move.imag, stride + walk.width / walk.ahead
        for crosses, share in ((on_circle, to_circle), (on_axis & matters, to_axis)):
            is_vague = crosses & (share * (1 - share) * span * span > _ACCURACY)
            within.set(is_vague, aim=at_most(within.aim, at_most(share, 0.98)))
        angle, frequency = _wrapped(old.imag + to_circle * move.imag), walk.at + to_circle * walk.width
        delay = select(angle < 0, angle + 2 * math.pi, angle) / frequency
        within.set(on_circle, phase=at_most(within.phase, abs(angle)), delay=at_most(within.delay, delay))
        falls.set(on_circle & (old.real > 0), at=at_most(falls.at, frequency))
        # At 0 and π the curve is on the real axis.
        at_end = (self._is_first | (walk.ahead >= math.pi)) & (abs(new.imag) < 1)
        within.set(at_end & matters & (walk.width > _LAST_STEP), aim=at_most(within.aim, 0.9))
        for crosses, level in ((on_axis, old.real + to_axis * move.real), (at_end, new.real)):
            within.set(crosses, gain=at_most(within.gain, abs(level)))

    def results(self) -> list[Value]:
        """The logarithm of the gain margin, the phase margin in radians and the delay margin in steps."""
        found = self._found
        return [self.walk.code.select(found.gain < -math.log(FAINT), found.gain, math.inf), found.phase, found.delay]

    @property
    def crossover(self) -> Value:
        """Of one input: where its gain first falls through 1. It is 0 if that stays below, and π if above."""
        select, found = self.walk.code.select, self._found.crossover
        return select(found < math.inf, found, select(self._last[0].real > 0, math.pi, 0.0))


def _wrapped(angle: Value) -> Value:
    select = angle.code.select
    return select(angle > math.pi, angle - 2 * math.pi, select(angle < -math.pi, angle + 2 * math.pi, angle))
