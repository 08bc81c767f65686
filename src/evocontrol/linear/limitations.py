"""The least peak sensitivity that any controller can give a plant.

A stable plant can have an Ms as near to 1 as one likes. An unstable one cannot: S is 0 at each unstable pole, and 1 at
each zero outside the unit circle, of which each step of delay adds one at infinity. The least Ms that those
interpolation constraints allow is, with one pole p, one zero z and a delay θ, the familiar e^(pθ) |z + p| / |z − p|.

For any number of poles, zeros, inputs and sensors it is a ratio of two Gramians of the unstable modes: how well a
Kalman filter knows them when white noise enters at the inputs, against how much the inputs can still move them.
"""

from __future__ import annotations

import numpy as np

from evocontrol.linear.riccati import solve_dare
from evocontrol.linear.transfer import Transfer

_SLOWEST = 1e-5  # the least growth in a step of a pole that counts; rounding moves poles at 1 by less
# Each sensor gets a little noise, against its response at the unstable poles' frequency. Without it, the bound would
# be that of a controller whose gain rises without end towards the Nyquist frequency.
_NOISE = 0.01
_MOST_LAG = 2000  # steps by which one sensor is counted as later than another


def least_peak(plants: Transfer) -> float:
    """For one controller on all these plants; inf if their gains lie too far apart to be stabilised together."""
    plants = plants.at_longest_lags()
    growths = np.log(np.maximum(np.abs(plants.poles), 1e-300)).max(axis=1, initial=0)
    unstable = np.flatnonzero(growths > _SLOWEST).tolist()
    if not unstable:
        return 1.0
    fastest = plants.poles.flat[np.abs(plants.poles).argmax()]
    # Off the circle and beyond the poles, where no resonance or pole of one plant stands out.
    point = np.array([np.log(2 * abs(fastest) - 1) + 1j * min(2 * abs(np.log(fastest + 0j)), np.pi)])
    gains = np.array([np.linalg.norm(plants.at(number, point, delayed=False)[0], axis=1) for number in unstable])
    peak = np.nanmax([1.0, *(_of_one(plants, number, gain) for number, gain in zip(unstable, gains, strict=True))])
    # A plant with a least peak γ can be stabilised over gains a factor ((γ + 1) / (γ − 1))² apart, and no further.
    # The spread uses up a part of that range, and the peak is that of what is left.
    seen = gains[:, (gains > 0).all(axis=0)]
    spread = np.median(np.ptp(np.log(seen), axis=0)) if seen.size else 0.0
    with np.errstate(divide="ignore"):
        left = np.arctanh(1 / peak) - spread / 4
    return float(1 / np.tanh(left)) if left > 0 else np.inf


def _of_one(plants: Transfer, number: int, gains: np.ndarray) -> float:
    """NaN if no controller can stabilise the plant. `gains` holds the size of each sensor's response."""
    matrix, delays, n = plants.matrix[number], plants.delays[number], plants.states
    inputs, size = delays.shape[1], plants.matrix.shape[2]
    # The state takes in the newest input and the one before, so that the readings depend on the state alone.
    # Shrinking it a little lets poles on the circle die out, which the sensors need not see.
    a = np.vstack([matrix[:n] + np.eye(n, size), np.zeros((inputs, size)), np.eye(size)[n : n + inputs]])
    a, b = a / (1 + _SLOWEST), np.eye(size)[:, n : n + inputs]
    c = matrix[n:] / np.where(gains > 0, _NOISE * gains, np.inf)[:, None]
    lags = delays[:, 0] - delays[:, 0].min()
    with np.errstate(all="ignore"):
        error = _estimation_error(a, b, c, np.minimum(lags, _MOST_LAG))
        poles, vectors = np.linalg.eig(a.T)
        modes = np.linalg.qr(vectors[:, np.abs(poles) > 1]).Q.T
        modes = np.linalg.svd(np.vstack([modes.real, modes.imag])).Vh[: len(modes)]
        backwards, pushes = np.linalg.inv(modes @ a @ modes.T), modes @ b
        sent = delays.min(axis=0).astype(int)  # with what all sensors are late by
        late = [np.linalg.matrix_power(backwards, delay) @ push for delay, push in zip(sent, pushes.T, strict=True)]
        prompt, delayed = (_gramian(backwards, backwards @ each) for each in (pushes, np.transpose(late)))
        try:
            ratio = np.linalg.solve(delayed, modes @ error @ modes.T + prompt)
            return float(np.sqrt(np.abs(np.linalg.eigvals(ratio)).max(initial=1)))
        except np.linalg.LinAlgError:
            return np.nan


def _estimation_error(a: np.ndarray, b: np.ndarray, c: np.ndarray, lags: np.ndarray) -> np.ndarray:
    """The covariance of a Kalman filter's error, for unit noise at the inputs and on readings that come `lags` late."""
    error = solve_dare(a.T, c.T, b @ b.T, np.eye(len(c)))
    for age in range(int(lags.max()), -1, -1):
        known = c[lags <= age]
        error = error - error @ known.T @ np.linalg.solve(known @ error @ known.T + np.eye(len(known)), known @ error)
        error = a @ error @ a.T + b @ b.T if age else error
    return error


def _gramian(a: np.ndarray, b: np.ndarray) -> np.ndarray:
    """Σ aᵏ b bᵀ (aᵀ)ᵏ, for a stable `a`."""
    return solve_dare(a.T, np.zeros((len(a), 1)), b @ b.T, np.eye(1))
