"""Walking along a curve from 0 to π radians a sample, in steps as long as its follower allows."""

from __future__ import annotations

import math
from typing import NamedTuple

from evocontrol.codegen.ir import Value
from evocontrol.codegen.maths.basic import at_least, at_most
from evocontrol.linear.nyquist.algebra import State

_MOST_SWEEP = 0.7  # radians that the delay may turn the curve by within a step that matters
_WIDEST = 0.26  # a step's share of the frequency, at most
_TOWARD_POLE = 0.6  # and its share of the distance from the nearest pole
_MOST_GROWTH = 2.5  # of a step over the last, so that the curve cannot make a whole turn unseen
_NARROWEST = 1e-9  # of the widest step
_MOST_POINTS = 20_000  # of one walk; only rounding noise needs more
_POINTS_FOR_DELAY = 200  # further points for each step of delay, which turns the curve


class Objection(NamedTuple):
    """What a follower thinks of a step: whether it is too long, and what share of it to try next."""

    too_long: Value
    share: Value

    @classmethod
    def to(cls, roughness: Value) -> Objection:
        """`roughness` is the step's length against the longest that would do."""
        return cls(roughness > 1, at_least(0.85 / roughness, 0.1))


class Walk:
    """The step from `at` to `ahead`, which is `width` wide. The first is from 0 to 0."""

    def __init__(self, steps: Value, tolerance: Value, delay: Value) -> None:
        """`steps` is the length of an episode, and `delay` the longest in the loop."""
        self.code, self.tolerance, self._delay = steps.code, tolerance, delay
        self._slow = at_most(0.5 / steps, 0.01)
        self._state = State(self.code, at=0.0, width=0.0, widest=0.0, left=_MOST_POINTS + _POINTS_FOR_DELAY * delay)

    @property
    def at(self) -> Value:
        return self._state.at

    @property
    def width(self) -> Value:
        return self._state.width

    @property
    def ahead(self) -> Value:
        return at_most(self.at + self.width, math.pi)

    @property
    def is_first(self) -> Value:
        return self.width.equals(0.0)

    @property
    def goes_on(self) -> Value:
        return self.at < math.pi

    @property
    def is_lost(self) -> Value:
        return self._state.left < 0

    @property
    def sweep(self) -> Value:
        """How far the delay turns the curve in this step, against the most that it may."""
        return self.width * self._delay * (1 / _MOST_SWEEP)

    def growth_at(self, frequency: Value) -> Value:
        """Of a contour that keeps to the unit circle, but goes round the poles on it."""
        nearness = self.tolerance / (self.tolerance + frequency)
        return self.tolerance * (nearness * nearness + 1e-3)

    def accepts(self, objection: Objection) -> Value:
        may_shorten = (self.width > 2 * _NARROWEST * self._state.widest) & ~self.is_lost
        return self.goes_on & ~(objection.too_long & may_shorten)

    def advance(self, walking: Value, accepted: Value, share: Value, pole_distance: Value) -> None:
        code, state, is_first = self.code, self._state, self.is_first
        widest = at_most(_WIDEST * at_least(self.ahead, self._slow), _TOWARD_POLE * pole_distance)
        state.set(accepted, at=self.ahead, widest=at_least(widest, 1e-13))
        share = code.select((share < _MOST_GROWTH) & ~self.is_lost, share, _MOST_GROWTH)
        width = code.select(is_first, self.tolerance / 4, at_least(self.width * share, _NARROWEST * state.widest))
        # A little beyond π, so that rounding leaves no sliver before it.
        state.set(walking, width=at_most(at_most(width, state.widest), math.pi + 1e-15 - self.at), left=state.left - 1)
