"""What every named form of PID states: its law, its terms for the gains, and the lines that set it up."""

from __future__ import annotations

import math
from collections.abc import Mapping, Sequence
from typing import Annotated, Any, ClassVar, NamedTuple, TypeAlias

import msgspec
import numpy as np

from evocontrol.controllers.diagram.flow import where
from evocontrol.controllers.diagram.pid import Gains
from evocontrol.errors import InputError
from evocontrol.model.interface import Input

Memory: TypeAlias = Mapping[str, Any]
Numbers: TypeAlias = Sequence[Any]  # the three that are typed into the block: proportional, integral and derivative
Positive: TypeAlias = Annotated[float, msgspec.Meta(gt=0)]
Share: TypeAlias = Annotated[float, msgspec.Meta(ge=0, le=1)]


class Site(NamedTuple):
    """Where a block runs. Margins are taken of its law without limits, for which `is_linear` is set."""

    input: Input
    dt: float
    is_linear: bool = False

    def limited(self, value: Any) -> Any:
        return value if self.is_linear else self.input.limited(value)


class Convention(msgspec.Struct, frozen=True, kw_only=True, forbid_unknown_fields=True, tag_field="name"):
    """One kind of block. Its fields are its settings apart from the gains. By default its numbers are kp, ki and kd."""

    title: ClassVar[str]
    terms: ClassVar[tuple[str, str, str]] = ("kp", "ki", "kd")  # the names of its numbers, as genes
    has_signed_terms: ClassVar[bool] = True  # whether all three carry the loop's sign, or only the first
    can_reverse: ClassVar[bool] = True  # whether it can serve a plant whose reading falls as its input rises
    # Whether a cold start counts as a step of the setpoint away from the first reading. A library sees no step there.
    starts_at_rest: ClassVar[bool] = False
    needs_limits: ClassVar[bool] = False  # whether its numbers are in shares of the input's range

    def __post_init__(self) -> None:
        for name, value in msgspec.structs.asdict(self).items():
            if isinstance(value, float) and not math.isfinite(value):
                raise InputError(f"{name} must be a finite number, but is {value}")

    @property
    def name(self) -> str:
        return str(self.__struct_config__.tag)

    @property
    def sample_time(self) -> float | None:
        """In seconds, if the user cannot choose it."""
        return None

    def check(self, site: Site) -> None:
        """Refuse an input or a sample time that the block cannot have."""
        if self.needs_limits and not site.input.is_bounded:
            raise InputError(
                f"The form {self.name!r} counts in shares of the input's range, so {site.input.name!r} needs both "
                "limits. Give it an Actuator(limit=(low, high))."
            )

    def gains(self, numbers: Numbers, site: Site) -> Gains:
        """In parallel form, and in the units of the plant's signals."""
        return Gains(*numbers)

    def numbers(self, gains: Gains, site: Site) -> Numbers:
        """Those that come nearest to these parallel gains."""
        return gains[:3]

    def as_typed(self, numbers: Numbers) -> Numbers:
        """A block acts in one direction, so a search's numbers of mixed signs are given one."""
        first, *others = map(abs, numbers)
        is_reverse = (np.minimum(np.minimum(*numbers[:2]), numbers[2]) if self.has_signed_terms else numbers[0]) < 0
        sign = where(is_reverse, -1.0, 1.0) if self.can_reverse else 1.0
        return [sign * first, *(sign * each if self.has_signed_terms else each for each in others)]

    def first_memory(self, setpoint: Any, reading: Any, held: Any, site: Site) -> dict[str, Any]:
        """As the block is when it is switched on with its output at `held`."""
        return {"integral": held, "last": reading}

    def step(self, setpoint: Any, reading: Any, numbers: Numbers, m: Memory, site: Site) -> tuple[Any, dict[str, Any]]:
        """The output, and the next memory."""
        raise NotImplementedError

    def lines(self, numbers: Numbers, site: Site) -> list[str]:
        """What to paste or type."""
        raise NotImplementedError

    def assumptions(self, site: Site) -> list[str]:
        """What the gains rely on, beyond those lines."""
        return []


def filtered_rate(change: Any, rate: Any, share: Any, dt: float) -> Any:
    """A signal's rate of change, moved by this share of the way to its newest difference quotient."""
    return rate + share * (change * (1 / dt) - rate)


def differentiated(which: str, setpoint: Any, reading: Any) -> Any:
    """The signal whose rate of change is taken off the output, for a derivative of the "reading" or the "error"."""
    return reading - setpoint if which == "error" else reading


def typed(value: float) -> str:
    """With six digits and no exponent, which G-code and many panels cannot read."""
    return np.format_float_positional(value + 0.0, precision=6, fractional=False, trim="-")
