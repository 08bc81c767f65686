"""How large a diagram's signals are, whatever its genes, from the sizes of the features and the inputs."""

from __future__ import annotations

from collections.abc import Sequence
from typing import NamedTuple

import numpy as np

from evocontrol.controllers.diagram.filters import Delay, Derivative, Lowpass, Notch
from evocontrol.controllers.diagram.netlist import Netlist
from evocontrol.controllers.diagram.pid import Pid
from evocontrol.controllers.diagram.static import Point

_SAMPLES = 16  # random sign patterns, over which a typical size is taken
_CHANGE_STEPS = 10  # in which a signal is taken to change by its size
_NUDGE = 1e-3  # a block's relative change, for finite differences
_FILTERS = (Delay, Derivative, Lowpass, Notch, Point)  # blocks that pass a signal on, with no gain of their own


class Sizes(NamedTuple):
    """Each is above zero."""

    signals: list[float]  # for each sink
    outputs: list[float]  # that each block must be able to give, to move the inputs by their sizes


@np.errstate(invalid="ignore")  # a diagram may divide by a signal that is 0
def signal_sizes(netlist: Netlist, dt: float, features: Sequence[float], inputs: Sequence[float]) -> Sizes:
    blocks, wiring, rng = netlist.blocks, netlist.wiring, np.random.default_rng(0)
    signs = [rng.choice([-1.0, 1.0], (count, _SAMPLES)) for count in wiring.arguments]

    def sinks(outputs: np.ndarray) -> np.ndarray:
        values = wiring(signs[0] * np.c_[features], signs[1] * outputs[:, None], signs[2] * min(inputs))
        return np.array(np.broadcast_arrays(signs[0][0], *values)[1:], float)

    def rate(number: int) -> float:
        return 1 / (_CHANGE_STEPS * blocks[number].every * dt) if isinstance(blocks[number], Derivative) else 1.0

    # Forwards: what the features make of each signal, through filters alone.
    passed = np.zeros(len(blocks))
    for number, block in enumerate(blocks):
        if isinstance(block, _FILTERS):
            passed[number] = _typical(sinks(passed)[netlist.sinks[number][:1]])[0] * rate(number)
    measured = _typical(base := sinks(passed))
    # Backwards: what each block must give, for the signals that it feeds to reach their sizes.
    wanted, outputs = np.r_[np.zeros(netlist.first_command), inputs], np.ones(len(blocks))
    for number, block in reversed(list(enumerate(blocks))):
        nudge = _NUDGE * (passed[number] or 1.0)
        partials = _typical(sinks(passed + nudge * (np.arange(len(blocks)) == number)) - base) / nudge
        needs = [size / float(f"{slope:.6g}") for size, slope in zip(wanted, partials, strict=True) if size and slope]
        limit = max((abs(end) for end in block.limit if end), default=0.0)
        outputs[number] = limit or min(needs, default=passed[number] or 1.0)
        own = netlist.sinks[number][: block.ports]
        for sink in own:
            # A PID's setpoint is as large as its reading, which is the next sink.
            pair = measured[own.start + (sink - own.start) // 2 * 2 :][:2] if isinstance(block, Pid) else [0.0]
            passes_on = outputs[number] / rate(number)
            wanted[sink] = pair[-1] or pair[0] or (passes_on if isinstance(block, _FILTERS) else measured[sink])
    given = _typical(sinks(np.where(passed, passed, outputs)))
    return Sizes([float(own or other or 1.0) for own, other in zip(wanted, given, strict=True)], outputs.tolist())


def _typical(values: np.ndarray) -> np.ndarray:
    """The root mean square of each row, without what is not finite."""
    return np.asarray(np.sqrt(np.mean(np.where(np.isfinite(values), values, 0.0) ** 2, axis=1)))
