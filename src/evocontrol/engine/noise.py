"""Uniform draws as a hash of (the scenario's seed, a counter, a channel), so no lane depends on another."""

from __future__ import annotations

from evocontrol.engine.ir import Value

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
