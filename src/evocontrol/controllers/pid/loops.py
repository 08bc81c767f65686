"""A PID's loops: the signal that each controls, and with which input."""

from __future__ import annotations

from collections.abc import Sequence
from typing import TYPE_CHECKING, Any, NamedTuple

from evocontrol.errors import InputError, unknown_name
from evocontrol.model.interface import Interface
from evocontrol.trace.named import Named

if TYPE_CHECKING:
    from evocontrol.controllers.family import Survey


class Loop(NamedTuple):
    """`feature` is held at the feature `setpoint`, or else at 0. If `is_error`, it is a setpoint less a reading."""

    signal: str
    input: str
    feature: str
    setpoint: str | None = None
    is_error: bool = False

    def read(self, features: Named) -> tuple[Any, Any]:
        """The reading and its setpoint."""
        value = features[self.feature]
        return -value if self.is_error else value, features[self.setpoint] if self.setpoint else 0.0


def chosen_loops(
    stated: Sequence[tuple[str, str | None]] | None, interface: Interface, survey: Survey | None
) -> list[Loop]:
    """The loops that were asked for, or else one for each setpoint. Those without an input are given one."""
    inputs = interface.input_names
    pairs = [(signal, None) for signal in _default_signals(interface)] if stated is None else stated
    if not pairs:
        raise InputError("loops is empty. Map each controlled signal to its input, as in loops={'level': 'valve'}.")
    loops = [_loop(signal, name, interface) for signal, name in pairs]
    if all(loop.input for loop in loops):
        return loops
    paired: Sequence[str] | None = inputs * len(loops) if len(inputs) == 1 else None
    if paired is None and survey is not None and len(loops) <= len(inputs):
        paired = survey.pairing([loop.feature for loop in loops])
    if paired is None:
        example = {loop.signal: inputs[n % len(inputs)] for n, loop in enumerate(loops)}
        raise InputError(f"Say which input serves each signal, as in loops={example}.")
    return [loop._replace(input=loop.input or name) for loop, name in zip(loops, paired, strict=False)]


def _default_signals(interface: Interface) -> Sequence[str]:
    features = interface.features
    if interface.setpoints and all(_holds_reading(name, features) for name in interface.setpoints):
        return interface.setpoints
    errors = [name for name in features if _follows_setpoint(name, interface) and _follows_reading(name, interface)]
    for signals in (errors, features):
        if 0 < len(signals) <= len(interface.inputs):
            return signals
    raise InputError(
        f"A PID needs to know which of the features ({', '.join(features)}) to control. Give a sensor a setpoint, "
        f"or say loops={{{features[0]!r}: {interface.input_names[0]!r}}} to hold one at 0."
    )


def _holds_reading(name: str, features: Sequence[str]) -> bool:
    return f"{name}_error" in features or (name in features and f"{name}_setpoint" in features)


def _follows_reading(feature: str, interface: Interface) -> bool:
    return any(interface.featurize.used(0, [interface.features.index(feature)]))


def _follows_setpoint(feature: str, interface: Interface) -> bool:
    return any(interface.featurize.used(1, [interface.features.index(feature)]))


def _loop(signal: str, input_name: str | None, interface: Interface) -> Loop:
    features = interface.features
    if input_name is not None and input_name not in interface.input_names:
        if signal in interface.input_names:
            raise InputError(f"loops maps each signal to its input. Write loops={{{input_name!r}: {signal!r}}}.")
        raise unknown_name("input in loops", input_name, interface.input_names)
    if signal in features and f"{signal}_setpoint" in features:
        return Loop(signal, input_name or "", signal, f"{signal}_setpoint")
    feature = f"{signal}_error" if f"{signal}_error" in features else signal
    if feature not in features:
        raise unknown_name("signal in loops", signal, features)
    if signal in interface.setpoints and not _follows_setpoint(feature, interface):
        raise InputError(f"The features do not hold the setpoint of {signal!r}. Add it as '{signal}_setpoint'.")
    return Loop(signal, input_name or "", feature, is_error=_follows_setpoint(feature, interface))
