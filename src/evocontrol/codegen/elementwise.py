"""One function of each element of an array, as a loop, and its reverse."""

from __future__ import annotations

from collections.abc import Sequence
from functools import lru_cache
from typing import TYPE_CHECKING

from evocontrol.codegen.emit import emit_reals
from evocontrol.codegen.ir import Array
from evocontrol.codegen.maths.basic import finite
from evocontrol.trace.derivatives import jacobian
from evocontrol.trace.graph import Graph
from evocontrol.trace.tracer import trace

if TYPE_CHECKING:
    from evocontrol.codegen.reverse import Backward


@lru_cache(maxsize=16)
def _with_derivative(function: Graph) -> Graph:
    derivative = jacobian(function, 0)
    return trace(lambda given: [*function(given), *derivative(given)], 1)


class Elementwise:
    """Replaces the first `count` of a wide array's values. Its reverse keeps one derivative for each, and no frame."""

    def __init__(self, function: Graph, values: Array, count: int) -> None:
        self.function, self.writes, self.count = function, values, count
        self._derivatives = values.code.array(count * values.code.is_recorded)

    def emit(self) -> None:
        code, values = self.writes.code, self.writes
        graph = _with_derivative(self.function) if code.is_recorded else self.function
        with code.reversed_by(self), code.count(self.count) as index:
            for target, result in zip(
                (values, self._derivatives), emit_reals(code, graph, [values[index]]), strict=False
            ):
                target[index] = result

    @property
    def reads(self) -> Sequence[Array]:
        return [self.writes]

    def reverse(self, backward: Backward) -> None:
        kept = backward.in_frame(self.count, True, lambda slots: slots.copy(self._derivatives, self.count, finite))
        derivatives, adjoints = kept(backward.frame_offset), backward.shadow(self.writes)
        assert adjoints is not None
        with backward.code.count(self.count) as index:
            adjoints[index] = adjoints[index] * derivatives[index]
