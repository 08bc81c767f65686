"""Noise, from a hash of (the scenario's seed, a counter, a channel), so no lane depends on another."""

from __future__ import annotations

from collections.abc import Sequence
from functools import lru_cache
from typing import Any

from msgspec.structs import replace

from evocontrol.codegen.emit import emit_reals
from evocontrol.codegen.ir import Array, Value
from evocontrol.trace.graph import Graph
from evocontrol.trace.tracer import trace

_GOLDEN = 0x9E3779B9  # 2**32 over the golden ratio: spreads neighbouring counters far apart
_BITS = 23  # so that a draw is the same number in float32 and float64


def _mix(word: Value) -> Value:
    """Two rounds of xor-shift and multiply, after which each input bit sways the upper bits evenly."""
    word = (word ^ (word >> 16)) * 0x7FEB352D
    return (word ^ (word >> 15)) * 0x846CA68B


def noise_keys(seed: Value) -> tuple[Value, Value]:
    """A scenario's seed, a whole float64 of 52 bits, as two i32 keys."""
    whole = seed.to("i64")
    return whole.to("i32"), (whole >> 20).to("i32")


def uniform(keys: tuple[Value, Value], counter: Value, channel: int) -> Value:
    """A draw from (0, 1). `keys` and `counter` are i32; channels share the first half of the work."""
    code = counter.code
    word = _mix(_mix(counter * _GOLDEN + keys[0]) ^ _mix(keys[1] + channel * _GOLDEN))
    return code.fma((word >> (32 - _BITS)).to(code.real), 2.0**-_BITS, 2.0 ** -(_BITS + 1))


@lru_cache(maxsize=64)
def _split(graph: Graph) -> tuple[Graph, Graph]:
    """A graph of (values, draws) as two: (draws) -> noise, and (values, noise) -> outputs."""
    count, first = graph.arguments[0], graph.first_operation
    from_values = graph.following(range(count))
    from_draws = graph.following(range(count, 2 * count)) - from_values
    crossing = sorted({k for n in from_values if n >= first for k in graph.operations[n - first][1]} & from_draws)

    def outputs(values: list[Any], noise: list[Any]) -> list[Any]:
        known = {**dict(enumerate(values)), **dict(enumerate(graph.constants, 2 * count))}
        known.update(zip(crossing, noise, strict=True))
        for number, (name, operands) in enumerate(graph.operations, first):
            if number not in from_draws:
                known[number] = graph.functions[name](*(known[operand] for operand in operands))
        return [known[output] for output in graph.outputs]

    return replace(graph, outputs=tuple(crossing)), trace(outputs, count, len(crossing))


class Noisy:
    """Applies a graph of (values, one uniform draw for each), whose draws use channels from `channel` on."""

    def __init__(self, graph: Graph, keys: Array, channel: int) -> None:
        self.code, self.keys, self.channel = keys.code, keys, channel
        self._noise, self._combine = _split(graph)
        self._ahead: tuple[Value, list[Array]] | None = None

    def _draw(self, step: Value) -> list[Value]:
        keys, channels = (self.keys[0], self.keys[1]), range(self._noise.arguments[1])
        draws = [uniform(keys, step, self.channel + n) for n in channels]
        return emit_reals(self.code, self._noise, draws, draws)

    def look_ahead(self, first_step: Value, steps: int) -> None:
        """If all lanes share one scenario, use them to draw its noise for the next steps at once."""
        code = self.code
        if self.keys.wide or not self._noise.outputs:
            return
        rounds = -(-steps // code.lanes)
        tapes = [code.array(rounds) for _ in self._noise.outputs]
        with code.count(rounds) as index:
            drawn = self._draw(first_step + index.to("i32") * code.lanes + code.lane_numbers())
            for tape, values in zip(tapes, drawn, strict=True):
                tape[index] = values
        self._ahead = first_step, tapes

    def __call__(self, values: Sequence[Value], step: Value) -> list[Value]:
        if self._ahead is None:
            noise = self._draw(step)
        else:
            first_step, tapes = self._ahead
            noise = [tape.lane(0)[step - first_step] for tape in tapes]
        pairs = zip(values, emit_reals(self.code, self._combine, values, noise), strict=True)
        return [_straight_through(value, noisy) for value, noisy in pairs]


def _straight_through(value: Value, noisy: Value) -> Value:
    """Rounding to a sensor's resolution is flat almost everywhere, yet on average the reading follows the signal."""
    return noisy if noisy is value else value.code.with_partials(noisy, lambda: [(value, 1)])
