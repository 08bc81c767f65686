"""Functions of an integer, each a table of short polynomials. Qn means that 1 is 2**n."""

from __future__ import annotations

import math
from collections.abc import Callable
from functools import cache

import numpy as np

from evocontrol.export.fixed.integers import Integer, IntegerProgram, Routine

ONE = 2**30  # in Q30
# By whether the arithmetic is wide: the polynomials' degree, their greatest error, and where tanh is taken to be 1.
_DEGREE = {False: 3, True: 5}
_ERROR = {False: 2.0**-16, True: 2.0**-25}
TANH_REACH = {False: 8, True: 16}


def _pieces(function: Callable[[np.ndarray], np.ndarray], is_wide: bool) -> np.ndarray:
    """Coefficients × pieces, for as few equal pieces of [0, 1] as the error allows. Each runs from 0 to 1."""
    degree = _DEGREE[is_wide]
    # Chebyshev–Lobatto nodes include both ends, so the pieces join up.
    nodes, probes = (1 - np.cos(np.pi * np.arange(degree + 1) / degree)) / 2, np.linspace(0, 1, 33)
    count = 1
    while True:
        starts = np.arange(count)
        coefficients = np.linalg.solve(np.vander(nodes, increasing=True), function((starts + nodes[:, None]) / count))
        fitted = np.vander(probes, degree + 1, increasing=True) @ coefficients
        if np.abs(fitted - function((starts + probes[:, None]) / count)).max() <= _ERROR[is_wide]:
            return coefficients
        count *= 2


def _tabulated(x: Integer, function: Callable[[np.ndarray], np.ndarray], is_wide: bool) -> Integer:
    """A function that maps [0, 1) into [-1, 1], from Q30 to Q30."""
    pieces = _pieces(function, is_wide)
    bits = 31 - pieces.shape[1].bit_length()
    piece, within = x >> bits, x.low_bits(bits)
    total = x.program.integer(0)
    for row in np.rint(pieces[::-1] * ONE).astype(int).tolist():
        total = (total.product(within, bits) if is_wide else total.scaled(within >> (bits - 16))) + piece.entry(row)
    return total


def _routine(name: str, summary: str, low: int, high: int, body: Callable[[Integer], Integer]) -> Routine:
    program = IntegerProgram()
    program.outputs = [body(program.argument(low, high))]
    return Routine(name, summary, program)


@cache
def tanh(is_wide: bool) -> Routine:
    reach = TANH_REACH[is_wide]

    def body(x: Integer) -> Integer:
        size = _tabulated(abs(x).at_most(ONE - 1), lambda share: np.tanh(reach * share), is_wide).clamped(0, ONE)
        return (x < 0).choose(-size, size)

    return _routine("hyperbolic_tangent", f"tanh({reach} x), from Q30 to Q30", -ONE, ONE, body)


@cache
def sine(is_wide: bool) -> Routine:
    def body(turn: Integer) -> Integer:
        return _tabulated(turn, lambda share: np.sin(2 * math.pi * share), is_wide).clamped(-ONE, ONE)

    return _routine("sine", "sin(2 pi x), from Q30 to Q30", 0, ONE - 1, body)


@cache
def arctangent(is_wide: bool) -> Routine:
    def body(x: Integer) -> Integer:
        return _tabulated(x, np.arctan, is_wide).at_least(0)

    return _routine("arctangent", "atan(x) for x below 1, from Q30 to Q30", 0, ONE - 1, body)


@cache
def power_of_two(is_wide: bool) -> Routine:
    def body(x: Integer) -> Integer:
        mantissa = _tabulated(x.low_bits(24) * 2**6, lambda share: 2 ** (share - 1), is_wide).clamped(0, ONE)
        return mantissa.shifted_down_by(x.program.integer(29) - (x >> 24))

    return _routine("power_of_two", "2 to the power x, from Q24 to a whole number", -2 << 24, (30 << 24) - 1, body)


@cache
def logarithm(is_wide: bool) -> Routine:
    def body(x: Integer) -> Integer:
        whole = x.program.integer(30)
        for bits in (16, 8, 4, 2, 1):  # shift until the highest bit is the 30th
            most = 2 ** (31 - bits) - 1
            is_small = x <= most
            x, whole = is_small.choose(x.at_most(most) * 2**bits, x), whole - is_small * bits
        fraction = _tabulated(x.low_bits(30), lambda share: np.log2(1 + share), is_wide)
        return (whole * 2**24 + fraction.shifted(-6)).clamped(0, 31 << 24)

    return _routine("binary_logarithm", "log2(x), from a whole number to Q24", 1, 2**31 - 1, body)
