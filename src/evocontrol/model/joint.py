"""Quantities that are drawn together, such as fitted params whose errors are correlated."""

from __future__ import annotations

from collections.abc import Callable, Sequence
from dataclasses import dataclass, replace
from functools import cached_property
from typing import Any

import numpy as np

from evocontrol.model.distributions import Distribution, Quantity
from evocontrol.trace.tracer import call

_MARGINAL_DRAWS = 20_000  # from which each quantity's own distribution is estimated
_MARGINAL_POINTS = 401  # quantiles that stand for it


@dataclass(frozen=True, eq=False)
class Joint:
    """`draw` turns `size` uniform draws into as many values. It works on numbers, arrays and signals."""

    size: int
    draw: Callable[[Sequence[Any]], Sequence[Any]]

    @property
    def members(self) -> list[Member]:
        return [Member(self, place) for place in range(self.size)]

    @cached_property
    def sample(self) -> np.ndarray:
        """Members × draws, always the same."""
        shares = np.random.default_rng(0).random((self.size, _MARGINAL_DRAWS))
        return np.array(np.broadcast_arrays(*self.draw(list(shares))))


@dataclass(frozen=True, repr=False)
class Member(Distribution):
    """One value of a `Joint`. Within a problem it is drawn with the other members; alone, it has its marginal."""

    joint: Joint
    place: int
    functions: tuple[Callable[[Any], Any], ...] = ()

    def map(self, function: Callable[[Any], Any]) -> Distribution:
        super().map(function)  # refuses what is no function
        return replace(self, functions=(*self.functions, function))

    def mapped(self, value: Any) -> Any:
        for function in self.functions:
            value = call(function, value)
        return value

    def quantile(self, share: Any) -> Any:
        levels = np.linspace(0, 1, _MARGINAL_POINTS)
        return self.mapped(np.interp(share, levels, np.quantile(self.joint.sample[self.place], levels)))

    def __repr__(self) -> str:
        low, high = sorted(float(self.quantile(share)) for share in (0.025, 0.975))
        return f"<drawn jointly: 95% from {low:.4g} to {high:.4g}>"


def draw_all(quantities: Sequence[Quantity], shares: Sequence[Any]) -> list[Any]:
    """A value for each quantity, from one uniform draw for each. A member that is not among them has its draw at ½."""
    pairs = list(zip(quantities, shares, strict=True))
    joint_shares: dict[Joint, list[Any]] = {}
    for member, share in reversed(pairs):
        if isinstance(member, Member):
            joint_shares.setdefault(member.joint, [0.5] * member.joint.size)[member.place] = share
    together = {joint: joint.draw(given) for joint, given in joint_shares.items()}

    def value(quantity: Quantity, share: Any) -> Any:
        if isinstance(quantity, Member):
            return quantity.mapped(together[quantity.joint][quantity.place])
        return quantity.quantile(share) if isinstance(quantity, Distribution) else quantity

    return [value(quantity, share) for quantity, share in pairs]
