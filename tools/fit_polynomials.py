"""Fit the minimax coefficients of the vector maths. Needs mpmath.

python tools/fit_polynomials.py > src/evocontrol/codegen/maths/coefficients.py
"""

from __future__ import annotations

import textwrap
from collections.abc import Callable, Sequence
from itertools import groupby
from typing import Any

import mpmath as mp
import numpy as np

mp.mp.dps = 60
Function = Callable[[Any], Any]
GRID_POINTS = 300


def evaluate(coefficients: Sequence[Any], z: Any) -> Any:
    return mp.fsum(c * z**power for power, c in enumerate(coefficients))


def remez(
    target: Function, weight: Function, low: Any, high: Any, terms: int, divisor_terms: int = 1
) -> tuple[list[Any], list[Any], Any]:
    """P, Q and the least maximum of |weight (P/Q - target)|, with Q(0) = 1, by exchange on a grid."""
    angles = (mp.pi * (n + 0.5) / GRID_POINTS for n in range(GRID_POINTS))
    grid = [low + (high - low) * (1 - mp.cos(angle)) / 2 for angle in angles]
    values, weights = [target(z) for z in grid], [weight(z) for z in grid]
    count = terms + divisor_terms
    nodes = [int(GRID_POINTS * (n + 0.7) / count) for n in range(count)]
    q = [mp.mpf(1)]
    for _ in range(15):
        rows = [
            [grid[i] ** power for power in range(terms)]
            + [-values[i] * grid[i] ** power for power in range(1, divisor_terms)]
            + [(-1) ** n * evaluate(q, grid[i]) / weights[i]]
            for n, i in enumerate(nodes)
        ]
        solution = list(mp.lu_solve(rows, [values[i] for i in nodes]))
        p, q = solution[:terms], [mp.mpf(1), *solution[terms:-1]]
        errors = [w * (evaluate(p, z) / evaluate(q, z) - v) for z, v, w in zip(grid, values, weights, strict=True)]
        runs = groupby(enumerate(errors), key=lambda pair: pair[1] > 0)
        peaks = [max(run, key=lambda pair: abs(pair[1]))[0] for _, run in runs]
        while len(peaks) > count:
            peaks.pop(0 if abs(errors[peaks[0]]) < abs(errors[peaks[-1]]) else -1)
        if len(peaks) < count or peaks == nodes:
            break
        nodes = peaks
    return p, q, max(map(abs, errors))


def odd(function: Function, reach: Any) -> tuple[Function, Function, Any, Any]:
    """The problem of fitting function(r) = r + r³ P(r²) for |r| ≤ reach, by relative error."""
    return (
        lambda z: (function(mp.sqrt(z)) / mp.sqrt(z) - 1) / z,
        lambda z: z * mp.sqrt(z) / function(mp.sqrt(z)),
        0,
        reach**2,
    )


def even_cosine(z: Any) -> Any:
    return (mp.cos(mp.sqrt(z)) - 1) / z


# Rounding in the range reduction lets the remainder pass its ideal bound by a little.
QUARTER_TURN, HALF_LN2 = mp.pi / 2 + 0.005, mp.log(2) / 2 + 0.0001
LOG_REACH = 3 - 2 * mp.sqrt(2)

# Name: the formula, the problem, and the numbers of terms for float and double.
POLYNOMIALS = {
    "SIN": ("sin r = r + r³ P(r²)", odd(mp.sin, QUARTER_TURN), (4, 8)),
    "COS": ("cos r = 1 + r² P(r²)", (even_cosine, lambda z: z, 0, QUARTER_TURN**2), (4, 8)),
    "EXP": (
        "exp r = 1 + r P(r)",
        (lambda r: mp.expm1(r) / r, lambda r: abs(r) / mp.exp(r), -HALF_LN2, HALF_LN2),
        (5, 11),
    ),
    "EXPM1": (
        "exp r = 1 + r + r² P(r)",
        (lambda r: (mp.expm1(r) - r) / r**2, lambda r: r / mp.expm1(r) * abs(r), -HALF_LN2, HALF_LN2),
        (5, 11),
    ),
    "ATANH": ("atanh r = r + r³ P(r²)", odd(mp.atanh, LOG_REACH), (3, 7)),
    "ATAN": ("atan r = r + r³ P(r²)", odd(mp.atan, 1), (8, 20)),
    "ASIN": ("asin r = r + r³ P(r²)", odd(mp.asin, mp.mpf(0.5)), (5, 12)),
}


def written(coefficients: Sequence[Any], kind: str, indent: str) -> str:
    numbers = (str(np.float32(float(c)) if kind == "float" else float(c)) for c in coefficients)
    return textwrap.fill(", ".join(numbers) + ",", 110, initial_indent=indent, subsequent_indent=indent)


def horner_in_float(z: np.ndarray, coefficients: Sequence[Any]) -> np.ndarray:
    total = np.zeros_like(z)
    for c in reversed(coefficients):
        total = (total.astype(float) * z + np.float32(float(c))).astype(np.float32)
    return total


def print_tanh() -> None:
    def ratio(z: Any) -> Any:
        return mp.tanh(mp.sqrt(z)) / mp.sqrt(z)

    # The interval is just long enough for the fit to reach 1.
    p, q, error = remez(ratio, lambda z: 1 / ratio(z), 0, 8.3**2, 4, 5)
    # A leading 1 turns a multiply-add into an addition, which many processors run on other units.
    p, q = ([c / q[-1] for c in coefficients] for coefficients in (p, q))
    print(f"# tanh r = r P(r²) / Q(r²) in float, error {float(error):.1e}")
    for name, coefficients in (("TANH_NUMERATOR", p), ("TANH_DENOMINATOR", q)):
        print(f"{name} = (\n{written(coefficients, 'float', ' ' * 4)}\n)")
    r = np.arange(*np.array([7, 9], np.float32).view(np.int32), dtype=np.int32).view(np.float32)
    reached = r * horner_in_float(r * r, p) / horner_in_float(r * r, q) >= 1
    print(f"# The first float at which that reaches 1.\nTANH_SATURATES = {r[reached][0]!s}")


def main() -> None:
    print('"""Minimax coefficients, lowest power first. Written by tools/fit_polynomials.py."""\n\n# fmt: off')
    for name, (formula, problem, sizes) in POLYNOMIALS.items():
        print(f"# {formula}\n{name} = {{")
        for kind, terms in zip(("float", "double"), sizes, strict=True):
            p, _, error = remez(*problem, terms)
            print(f'    "{kind}": (  # error {float(error):.1e}\n{written(p, kind, " " * 8)}\n    ),')
        print("}")
    print_tanh()


if __name__ == "__main__":
    main()
