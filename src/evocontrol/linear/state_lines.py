"""A long delay of a state as a factor z⁻ⁿ within the sampled plant, so that its phase is right at any frequency.

The state's course through each control step is projected onto polynomials. Their coefficients are further outputs of
the plant, and come back so many steps later as further inputs. Each such pair is a *line*. What is left of the delay,
less than a step, stays a filter.
"""

from __future__ import annotations

import math
from typing import NamedTuple

import numpy as np

from evocontrol.linear.dead_time import NO_DELAY, Copies, longest_exact_filter, without_copy

_FEWEST_TERMS = 4  # of a cubic, which misses about 4e-4 of a sine at the Nyquist frequency
_MOST_TERMS = 8  # which follow a ringing of about 7 radians a step
# The share of a copy that stays undelayed. Without it, a chain of integrators that only the copies steady would give
# the lines a gain near z = 1 so large that rounding hides their determinant.
_LEAK = 1e-7


class Lines(NamedTuple):
    """The states from `first` on are a polynomial's derivatives for each line, and then as many integrals."""

    first: int
    delays: np.ndarray  # scenarios × lines, in whole steps
    projection: np.ndarray  # from the integrals at a step's end to the derivatives at its beginning

    def as_signals(self, own: np.ndarray, terms: np.ndarray, sizes: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        """From the sampled plant with these states, measured in `sizes`, to one with the lines as its last inputs and
        outputs. `own` has its columns for the states, and `terms` the pair of columns for each input."""
        count = self.delays.shape[1]
        sent, taken = self.first + np.arange(count), self.first + count + np.arange(count)
        weights = self.projection * sizes[:, None, taken] / sizes[:, sent, None]
        own, terms = (
            np.hstack(
                [np.delete(part, [*sent, *taken], axis=1), np.einsum("slk,sk...->sl...", weights, part[:, taken])]
            )
            for part in (own, terms)
        )
        pairs = np.stack([own[:, :, sent], np.zeros((*own.shape[:2], count))], axis=2)
        return np.delete(own, [*sent, *taken], axis=2), np.concatenate([terms, pairs], axis=3)


def long_copies(copies: Copies, states: int, dt: float, discrete: bool) -> list[int]:
    """The copies of states that a filter cannot follow up to the Nyquist frequency."""
    is_long = copies.delays.max(axis=0) > longest_exact_filter(discrete) * dt
    return [n for n, source in enumerate(copies.sources) if source < states and is_long[n]]


def _terms(rates: np.ndarray) -> int:
    """Enough for the plant's fastest ringing. `rates` are in a step."""
    ringing = np.abs(np.linalg.eigvals(rates).imag).max()
    return int(np.clip(np.ceil(2.5 + 0.8 * ringing), _FEWEST_TERMS, _MOST_TERMS))


def with_lines(
    matrix: np.ndarray, copies: Copies, states: int, dt: float, discrete: bool
) -> tuple[np.ndarray, Copies, Lines]:
    """[[a, b], [c, d]] with the states of the lines, and the copies with those that are long taken from their lines."""
    chosen, terms = (
        long_copies(copies, states, dt, discrete),
        1 if discrete else _terms(matrix[:, :states, :states] * dt),
    )
    count, rate = len(chosen) * terms, 1.0 if discrete else 1 / dt
    added = [states] * (2 * count)
    matrix = np.insert(np.insert(matrix, added, 0.0, axis=1), added, 0.0, axis=2)
    own = np.arange(states, states + 2 * count)
    matrix[:, own, own] = float(discrete)
    sources = [source + len(added) * (source >= states) for source in copies.sources]
    names, delays = list(copies.names), list(copies.delays.T)
    jacobians = list(np.moveaxis(np.insert(copies.jacobians, added, 0.0, axis=1), 2, 0))
    whole = np.floor(copies.delays[:, chosen] / dt + NO_DELAY)
    for line, (n, steps) in enumerate(zip(chosen, whole.T, strict=True)):
        sent = states + line * terms + np.arange(terms)
        matrix[:, sent[:-1], sent[1:]] = rate
        matrix[:, count + sent, [sources[n], *(count + sent[:-1])]] = rate
        lined, delays[n] = jacobians[n] * (steps > 0)[:, None], np.maximum(delays[n] - steps * dt, 0.0)
        matrix[:, :, sources[n]] = without_copy(matrix[:, :, sources[n]], lined) + _LEAK * lined
        matrix[:, :, sent[0]] = (1 - _LEAK) * lined
        if (steps == 0).any():  # those scenarios keep the filter alone
            names, sources, delays = [*names, names[n]], [*sources, sources[n]], [*delays, delays[n]]
            jacobians.append(jacobians[n] - lined)
        sources[n], jacobians[n] = sent[0], (1 - _LEAK) * lined
    # The jth integral of tⁱ / i! over a step is 1 / (i + j + 1)!.
    gram = [[1 / math.factorial(i + j + 1) for i in range(terms)] for j in range(terms)]
    lines = Lines(states, np.maximum(whole, 1).repeat(terms, axis=1), np.kron(np.eye(len(chosen)), np.linalg.inv(gram)))
    return matrix, Copies(tuple(names), tuple(sources), np.column_stack(delays), np.dstack(jacobians)), lines
