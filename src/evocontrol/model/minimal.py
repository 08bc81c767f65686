"""The fewest states that have the response of a matrix of transfer functions.

Entries that share a pole must share its states. A spare copy of an unstable pole could be neither moved nor seen, so no
controller would hold the plant. Rounded coefficients never share a pole exactly, which defeats the staircase methods.
Here the poles are gathered into clusters. Integrals around a circle give each cluster's part of the response, and the
rank of their Hankel matrix, on that circle's own scale, is the number of states that it needs (Ho and Kalman).
"""

from __future__ import annotations

from collections.abc import Sequence
from functools import reduce
from typing import NamedTuple, TypeAlias

import numpy as np
from scipy.linalg import block_diag

#: A numerator and a denominator.
Entry: TypeAlias = tuple[np.ndarray, np.ndarray]

_CLEARANCE = 0.9  # the ratio that a pole keeps from a circle, unless a long delay needs a closer one
_ALIASING = 1e-22  # the error of an integral over n points is about the clearance to the power of n
_ROUNDING = 1e-15  # relative, of a coefficient
_BLURRIEST = 1e-2  # if rounding moves the response on a circle by more, the poles inside cannot be told from the others
_MOST_CANCELLATION = 1e3  # nor are they taken apart if their parts would exceed the response by more, and lose digits
_INTEGRATOR_ERROR = 1e-13  # how far a conversion from state space moves an integrator, as a share of the fastest pole
# A state is dropped if its share of the response near its pole is below these.
_NEGLIGIBLE = 1e-11
_NEGLIGIBLE_COPY = 1e-9  # for more states than any one entry has there
_NEGLIGIBLE_CONVERTED_COPY = 1e-5  # the same under a common denominator, the mark of a conversion, which loses digits
_MOST_MISMATCH = 1e-4  # of the whole frequency response, beyond what rounding explains


class StrictlyProper(NamedTuple):
    """A system with no direct term."""

    A: np.ndarray
    B: np.ndarray
    C: np.ndarray


class _Circle(NamedTuple):
    centre: complex
    radius: float
    values: np.ndarray  # of the response: points × outputs × inputs
    rounding: np.ndarray  # how far the coefficients' rounding can move those


class _Response:
    def __init__(self, entries: Sequence[Sequence[Entry]], discrete: bool) -> None:
        self.discrete = discrete
        length = max(len(bottom) for row in entries for _, bottom in row)
        padded = [
            [[np.r_[np.zeros(length - len(terms)), terms] for terms in entry] for entry in row] for row in entries
        ]
        self._coefficients = np.transpose(padded, (2, 3, 0, 1))  # numerator and denominator × powers × outputs × inputs
        denominators = [bottom / bottom[0] for row in entries for top, bottom in row if top.any() and len(bottom) > 1]
        roots = [_roots(denominator, discrete) for denominator in denominators]
        self.poles = np.concatenate(roots)
        self.owners = np.repeat(np.arange(len(roots)), [len(own) for own in roots])
        self.has_common_denominator = all(
            len(other) == len(denominators[0]) and np.allclose(other, denominators[0], rtol=1e-9, atol=0)
            for other in denominators
        )

    def __call__(self, s: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        """The values at these points, and how far the coefficients' rounding can move them."""
        top, bottom = (_horner(terms, s) for terms in self._coefficients)
        top_size, bottom_size = (_horner(abs(terms), abs(s)) for terms in self._coefficients)
        values = top / bottom
        return values, _ROUNDING * (top_size + abs(values) * bottom_size) / abs(bottom)

    def frequencies(self, speeds: np.ndarray) -> np.ndarray:
        """The points s or z at which the frequency response is read. A pole's speed is its distance from 0, or 1."""
        return np.exp(1j * np.minimum(speeds, 3.0)) if self.discrete else 1j * speeds


def _horner(coefficients: np.ndarray, s: np.ndarray) -> np.ndarray:
    return reduce(lambda total, terms: total * s[:, None, None] + terms, coefficients)


def _roots(denominator: np.ndarray, discrete: bool) -> np.ndarray:
    """Integrators that rounding has scattered around the origin are put back on it."""
    roots = np.roots(denominator).astype(complex)
    roots = roots[np.argsort(abs(roots))]
    for count in range(len(roots) - 1, 0, -1) if roots[-1] and not discrete else ():
        stand_apart = abs(roots[count - 1]) < 1e-3 * abs(roots[count])
        if stand_apart and (abs(np.poly(roots[:count] / abs(roots[-1]))[1:]) < _INTEGRATOR_ERROR).all():
            roots[:count] = 0
            break
    return roots


@np.errstate(all="ignore")
def minimal(entries: Sequence[Sequence[Entry]], direct: np.ndarray, discrete: bool) -> StrictlyProper | None:
    """From the entries by output and input, of which one at least has a pole. None if it would miss their response."""
    response = _Response(entries, discrete)
    clusters = _clusters(response)
    if not all(np.isfinite(circle.values).all() for _, circle in clusters):
        return None
    parts = [_part(response, members, circle) for members, circle in clusters]
    speeds = [max(abs(circle.centre - discrete), circle.radius) for _, circle in clusters]
    points = response.frequencies(np.outer(speeds, [0.13, 0.59, 1.7]).ravel())
    values, rounding = response(points)
    own = direct + sum(C @ np.linalg.solve(points[:, None, None] * np.eye(len(A)) - A, B) for A, B, C in parts)
    # Far into the roll-off, the parts cancel to rounding errors of the response at lower frequencies.
    floor = _NEGLIGIBLE * np.median(abs(values), axis=0)
    allowed = _MOST_MISMATCH * np.array([_sizes(abs(value)) for value in values]) + floor + 100 * rounding
    if not (abs(own - values) <= allowed).all():
        return None
    return StrictlyProper(
        block_diag(*(p.A for p in parts)), np.vstack([p.B for p in parts]), np.hstack([p.C for p in parts])
    )


def _clusters(response: _Response) -> list[tuple[np.ndarray, _Circle]]:
    """Masks of the poles, each with its circle. Those below the real axis are left out: they mirror those above."""
    poles = response.poles
    mirror = np.array([abs(poles - pole.conjugate()).argmin() for pole in poles])
    labels = np.unique(poles, return_inverse=True)[1]
    circles: dict[bytes, _Circle | None] = {}
    while True:
        distances = np.where(labels[:, None] == labels, np.inf, abs(poles[:, None] - poles))
        closest_first = [k for k in distances.min(axis=1).argsort() if poles[k].imag >= 0]
        found = []
        for label in dict.fromkeys(labels[closest_first]):
            members = labels == label
            if (key := members.tobytes()) not in circles:
                circles[key] = _circle(response, members)
            if (circle := circles[key]) is None:
                pair = np.array([members.argmax(), distances[members].min(axis=0).argmin()])
                for one, other in (pair, mirror[pair]):
                    labels[labels == labels[other]] = labels[one]
                break
            found.append((members, circle))
        else:
            return found


def _circle(response: _Response, members: np.ndarray) -> _Circle | None:
    """The best circle around these poles, or None if they cannot be taken apart from the others."""
    inside, outside = response.poles[members], response.poles[~members]
    delay = np.bincount(response.owners[members], inside == 0).max() if response.discrete else 0
    centre = 0j if delay else complex(inside.real.mean(), 0 if inside.imag.min() <= 0 else inside.imag.mean())
    spread, gap = abs(inside - centre).max(), abs(outside - centre).min(initial=np.inf)
    # A circle as large as the poles' speed sees the response where they shape it. Integrators have no speed.
    speed = abs(centre - response.discrete)
    if speed <= 2 * spread + 1e-9 * response.discrete:
        speed = max(2 * spread, gap / 2 if len(outside) else 0.5)
    # Off the unit circle, a delay of n samples grows or fades as the radius to the power of n.
    clearance = max(_CLEARANCE, 1 - 1 / delay) if delay else _CLEARANCE
    reach = max(1, spread) / clearance**2 if delay else max(speed * clearance, 2 * spread)
    least, most = spread / clearance, min(gap * clearance, reach)
    if least >= most:
        return None
    usual = np.median(abs(response(response.frequencies(speed * np.array([0.31, 0.53, 0.97, 1.7, 2.9])))[0]), axis=0)
    radii = np.geomspace(max(least, most / 3), most, 4)
    peaks = [np.max(abs(response(centre + radius * _turn(32))[0]) / _sizes(usual)) for radius in radii]
    radius = float(radii[np.argmin(peaks)])
    points = int(np.log(_ALIASING) / np.log(clearance)) + 4 * len(inside)
    values, rounding = response(centre + radius * _turn(points))
    stands_apart = min(peaks) < _MOST_CANCELLATION and (rounding < _BLURRIEST * _sizes(abs(values).max(axis=0))).all()
    return _Circle(centre, radius, values, rounding) if stands_apart or not len(outside) else None


def _turn(count: int) -> np.ndarray:
    return np.exp(2j * np.pi * np.arange(count) / count)


def _scales(sizes: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """Divisors that give each row and column a largest entry of 1, so that the signals' units do not matter."""
    rows, columns = np.ones((len(sizes), 1)), np.ones(sizes.shape[1])
    for _ in range(8):  # Ruiz's iteration, which halves the exponent that is left each time
        scaled = sizes / rows / columns
        in_rows, in_columns = scaled.max(axis=1, keepdims=True), scaled.max(axis=0)
        rows = rows * np.sqrt(np.where(in_rows > 0, in_rows, 1))
        columns = columns * np.sqrt(np.where(in_columns > 0, in_columns, 1))
    return rows, columns


def _sizes(sizes: np.ndarray) -> np.ndarray:
    """For each entry, the size that its row and column give it."""
    return np.multiply(*_scales(sizes))


def _part(response: _Response, members: np.ndarray, circle: _Circle) -> StrictlyProper:
    """From the coefficients of the Laurent series on the circle, which are Markov parameters in its own variable."""
    _, outputs, inputs = circle.values.shape
    rows, columns = _scales(abs(circle.values).max(axis=0))
    in_one_entry = np.bincount(response.owners[members]).max()
    size = min(members.sum(), in_one_entry * max(outputs, inputs))
    markov: np.ndarray = np.fft.ifft(circle.values / rows / columns, axis=0)[1:]
    markov = markov if circle.centre.imag else markov.real
    orders = np.add.outer(np.arange(size), np.arange(size))
    hankel, shifted = (markov[orders + k].swapaxes(1, 2).reshape(size * outputs, size * inputs) for k in (0, 1))
    left, weights, right = np.linalg.svd(hankel, full_matrices=False)

    rounding = np.max(circle.rounding / rows / columns)
    copy = _NEGLIGIBLE_CONVERTED_COPY if response.has_common_denominator else _NEGLIGIBLE_COPY
    first = weights[:in_one_entry] > max(_NEGLIGIBLE, min(10 * rounding, _NEGLIGIBLE_CONVERTED_COPY))
    copies = weights[in_one_entry : members.sum()] > max(_NEGLIGIBLE, copy * weights[0], 100 * rounding)
    count = first.sum() + copies.sum()

    left, root, right = left[:, :count], np.sqrt(weights[:count]), right[:count]
    A = left.conj().T @ shifted @ right.conj().T / np.outer(root, root)
    A, B, C = _with_exact_repeats(StrictlyProper(A, root[:, None] * right[:, :inputs], left[:outputs] * root))
    A, B, C = circle.radius * A + circle.centre * np.eye(count), circle.radius * B * columns, rows * C
    gain = abs(C).max(initial=0)  # so that the states are about as large as the outputs
    B, C = B * gain, C / gain
    if not circle.centre.imag:
        return StrictlyProper(A.real, B, C)
    A = np.block([[A.real, -A.imag], [A.imag, A.real]])  # with its mirror image
    return StrictlyProper(A, np.vstack([B.real, B.imag]), 2 * np.hstack([C.real, -C.imag]))


def _with_exact_repeats(part: StrictlyProper) -> StrictlyProper:
    """Triangular, if all the poles are at 0. Rounding would scatter them, and make a double integrator unstable."""
    A, B, C = (matrix.copy() for matrix in part)
    for k in range(len(A)):
        _, weights, right = np.linalg.svd(A[k:, k:])
        if weights[-1] > _NEGLIGIBLE:
            return part
        basis = right[::-1].conj().T
        A[:, k:], C[:, k:] = A[:, k:] @ basis, C[:, k:] @ basis
        A[k:], B[k:] = basis.conj().T @ A[k:], basis.conj().T @ B[k:]
        A[k:, k] = 0
    return StrictlyProper(A, B, C)
