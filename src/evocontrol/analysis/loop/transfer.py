"""Many sampled linear systems at once, in a form whose frequency response is cheap and exact.

NumPy does the matrix exponential and the Schur form here: SciPy takes longer to import than a short run takes.
"""

from __future__ import annotations

from dataclasses import dataclass, replace

import numpy as np

_MOST_DEFLATED = 12  # states; deflation takes n⁴ operations


def balancing(matrices: np.ndarray) -> np.ndarray:
    """Powers of two to measure the states in, so that no entry is large only because of its units."""
    size = matrices.shape[-1]
    weights, sizes = np.abs(matrices) * (1 - np.eye(size)), np.ones(matrices.shape[:-1])
    for _ in range(8 if weights.max(initial=0) > 10 else 0):
        scaled = weights * sizes[..., None, :] / sizes[..., None]
        sizes *= ((scaled.sum(axis=-1) + 0.1) / (scaled.sum(axis=-2) + 0.1)) ** 0.3
    return np.exp2(np.round(np.log2(sizes)))


def held_input_response(a: np.ndarray, times: np.ndarray) -> np.ndarray:
    """∫ exp(a s) ds from 0 to each time, by a series on a short span that is then doubled."""
    scaled, identity = a * times[..., None, None], np.eye(a.shape[-1])
    doublings = max(0, int(np.ceil(np.log2(np.abs(scaled).sum(axis=-1).max() + 1e-300))) + 2)
    scaled = scaled / 2.0**doublings
    mean = identity + scaled / 12
    for order in range(11, 1, -1):
        mean = identity + scaled @ mean / order
    for _ in range(doublings):
        mean, scaled = mean + mean @ (scaled @ mean) / 2, 2 * scaled
    return mean * times[..., None, None]


def _schur(matrices: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """Unitary bases, and the matrices in them: upper triangular."""
    size = matrices.shape[-1]
    if size > _MOST_DEFLATED:
        from scipy.linalg import schur

        forms = np.array([schur(matrix, "complex") for matrix in matrices])
        return forms[:, 1], forms[:, 0]
    rest, bases = matrices.astype(complex), np.zeros(matrices.shape, complex) + np.eye(size)
    for done in range(size - 1):
        if rest[:, 1:, 0].any():
            # The eigenvector of the largest mode leads, which leaves repeated slow modes undisturbed by it.
            modes, vectors = np.linalg.eig(rest)
            leading = np.take_along_axis(vectors, np.abs(modes).argmax(axis=1)[:, None, None], axis=2)
            turn = np.linalg.qr(leading, "complete")[0]
            rest, bases[:, :, done:] = turn.conj().mT @ rest @ turn, bases[:, :, done:] @ turn
        rest = rest[:, 1:, 1:]
    return bases, bases.conj().mT @ matrices @ bases


@dataclass(frozen=True, eq=False)
class Transfer:
    """G(z) = z^-delays ∘ (c (z - 1 - change)⁻¹ Σ b[k] z^-k + Σ d[k] z^-k), for each system on the last axis.

    `change` is the state's change in one step, and is upper triangular. `delays` are whole steps, outputs × inputs.
    """

    change: np.ndarray
    b: np.ndarray
    c: np.ndarray
    d: np.ndarray
    delays: np.ndarray

    @classmethod
    def of(
        cls, change: np.ndarray, b: list[np.ndarray], c: np.ndarray, d: list[np.ndarray], delays: np.ndarray
    ) -> Transfer:
        """From matrices that have the systems on their first axis."""
        sizes = balancing(change)
        bases, triangles = _schur(change * sizes[:, None, :] / sizes[:, :, None])
        parts = triangles, bases.conj().mT @ (np.array(b) / sizes[:, :, None]), (c * sizes[:, None, :]) @ bases
        return cls(*(np.ascontiguousarray(np.moveaxis(part, -3, -1)) for part in (*parts, np.array(d), delays)))

    def __len__(self) -> int:
        return self.delays.shape[-1]

    @property
    def poles(self) -> np.ndarray:
        """Systems × states, each as log z."""
        with np.errstate(divide="ignore"):
            return np.log(1 + np.diagonal(self.change))

    def outputs(self, kept: np.ndarray) -> Transfer:
        return replace(self, c=self.c[kept], d=self.d[:, kept], delays=self.delays[kept])

    def at(self, systems: np.ndarray | slice, log_z: np.ndarray, z_less_one: np.ndarray) -> np.ndarray:
        """Outputs × inputs × systems × points. The points are the same for all systems, or a row for each."""
        change, b, c, d, delays = (part[..., systems, None] for part in vars(self).values())
        if len(b) > 1 or len(d) > 1:
            back = 1 / (1 + z_less_one)
            b, d = (part[0] + part[1] * back if len(part) > 1 else part[0] for part in (b, d))
        else:
            b, d = b[0], d[0]
        size = len(change)
        states = np.empty((size, delays.shape[1], delays.shape[2], log_z.shape[-1]), complex)
        response = d + np.zeros(log_z.shape[-1], complex)
        for row in reversed(range(size)):
            driven = b[row]
            if size > _MOST_DEFLATED:
                driven = driven + np.einsum("js,jisp->isp", change[row, row + 1 :, :, 0], states[row + 1 :])
            else:
                for column in range(row + 1, size):
                    driven = driven + change[row, column] * states[column]
            np.divide(driven, z_less_one - change[row, row], out=states[row])
            response += c[:, row, None] * states[row]
        if delays.any():
            first = delays.flat[0]
            response *= np.exp(-(first if (delays == first).all() else delays) * log_z)
        return response
