"""A plant of many states as one of few, with the same response.

The Nyquist curve costs the cube of the states, but a rod, a pipe or a column has only a few that its inputs excite
and its sensors see. The plant is projected onto its responses at some frequencies (a rational Krylov space). The
result is used only if it is right at the frequencies in between too, and has as many unstable poles as the plant.
"""

from __future__ import annotations

from typing import NamedTuple

import numpy as np

from evocontrol.linear.transfer import tolerance

LARGE = 32  # states, from which a plant is worth reducing
_MOST_KEPT = 56  # states
_FIRST_POINTS = 5  # frequencies at which the first reduced model is exact
_SLOWEST = 0.1  # the lowest of them, in radians an episode
_FASTEST = 10.0  # the highest, in radians a step; a hold lets little through beyond that
_ERROR = 1e-6  # the share of a response by which the reduced one may be off
_FLOOR = 1e-3  # of the largest response; a smaller one is held to the error allowed at this size


class Reduced(NamedTuple):
    rates: np.ndarray
    b: np.ndarray
    c: np.ndarray


def reduced(rates: np.ndarray, b: np.ndarray, c: np.ndarray, steps: int, discrete: bool) -> Reduced | None:
    """Of plants whose state changes at `rates` x + b u, with time in steps. None if few states will not do."""
    resolvent, inputs = _Resolvent(rates), b.shape[2]

    def points(frequencies: np.ndarray) -> np.ndarray:
        log_z = frequencies * (0.1 + 1j)  # a little off the axis, where no undamped pole can lie
        return np.asarray(np.expm1(log_z) if discrete else log_z)

    def fits(count: int) -> bool:
        return (2 * count + 1) * inputs <= min(_MOST_KEPT, 0.75 * b.shape[1])

    frequencies = np.geomspace(_SLOWEST / steps, np.pi if discrete else _FASTEST, _FIRST_POINTS)
    if not fits(len(frequencies)):
        return None
    responses = resolvent(points(frequencies), b)
    while fits(len(frequencies)):
        between = np.sqrt(frequencies[1:] * frequencies[:-1])
        exact = resolvent(points(between), b)
        columns = np.concatenate([b, *responses.real, *responses.imag], axis=2)
        if not (np.isfinite(columns).all() and np.isfinite(exact).all()):
            return None
        basis = np.linalg.qr(columns).Q
        small = Reduced(basis.mT @ (rates @ basis), basis.mT @ b, c @ basis)
        shifted = points(between)[:, None, None, None] * np.eye(basis.shape[2]) - small.rates
        truth, errors = np.abs(c @ exact), np.abs(c @ exact - small.c @ np.linalg.solve(shifted, small.b[None]))
        if (errors <= _ERROR * (truth + _FLOOR * truth.max(axis=0))).all():
            known = resolvent.is_stable(tolerance(steps), discrete)
            unstable = np.zeros(len(b), int)
            unstable[~known] = _unstable_poles(rates[~known], steps, discrete)
            return small if (_unstable_poles(small.rates, steps, discrete) == unstable).all() else None
        frequencies, responses = np.sort([*frequencies, *between]), np.concatenate([responses, exact])
    return None


def _unstable_poles(rates: np.ndarray, steps: int, discrete: bool) -> np.ndarray:
    poles = np.linalg.eigvals(rates)
    return np.asarray(((np.abs(1 + poles) - 1 if discrete else poles.real) > tolerance(steps)).sum(axis=1))


class _Resolvent:
    """Solves (s - rates) x = b. In a good order of the states, most large plants have a banded Jacobian."""

    def __init__(self, rates: np.ndarray) -> None:
        from scipy.sparse import csgraph, csr_array

        links = csr_array(rates.any(axis=0))
        self._order = csgraph.reverse_cuthill_mckee(links)
        place, (rows, columns) = np.argsort(self._order), links.nonzero()
        self._width = int(np.abs(place[rows] - place[columns]).max(initial=0))
        # As LAPACK stores a band. All plants stand one after the other, as the blocks of one matrix.
        self._band = np.zeros((2 * self._width + 1, *rates.shape[:2]))
        self._band[self._width + place[rows] - place[columns], :, place[columns]] = rates[:, rows, columns].T

    def __call__(self, points: np.ndarray, b: np.ndarray) -> np.ndarray:
        """Points × plants × states × inputs."""
        return np.array([self._solved(self._band, point, b) for point in points])

    def _solved(self, band: np.ndarray, point: complex, b: np.ndarray) -> np.ndarray:
        from scipy.linalg import solve_banded

        matrix = -band.reshape(len(band), -1) + point * (np.arange(len(band)) == self._width)[:, None]
        right = b[:, self._order].reshape(-1, b.shape[2]).astype(matrix.dtype)
        try:
            solved = solve_banded((self._width, self._width), matrix, right, check_finite=False)
        except np.linalg.LinAlgError:
            return np.full(b.shape, np.nan)
        return np.asarray(solved.reshape(b.shape)[:, np.argsort(self._order)])

    def is_stable(self, growth: float, discrete: bool) -> np.ndarray:
        """Which plants surely grow by less than this: they would even if all their couplings added up.

        That is so if the comparison matrix has a positive vector that it shrinks. It shows for most plants of heat and
        flow, at a small part of the cost of their eigenvalues.
        """
        own, comparison = self._band[self._width], np.abs(self._band)
        comparison[self._width] = np.abs(1 + own) - 1 if discrete else own
        return np.asarray((self._solved(comparison, growth, np.ones((*own.shape, 1))) > 0).all(axis=(1, 2)))
