"""Cutting many formulas into pieces and joining the pieces into new ones, on whole arrays."""

from __future__ import annotations

from collections.abc import Sequence
from typing import NamedTuple

import numpy as np

from evocontrol.controllers.formula.trees import (
    ARITY,
    CODES,
    CONSTANT,
    NAMES,
    SPOW,
    VARIABLE,
    Trees,
    roots,
    subtree_ends,
)

# The logarithm of an operator's typical result, as weights on those of its operands and on the larger of them.
# A missing operand counts as 1 in size, so (1, 0, -1) is the smaller of the operand and 1.
_GROWTH = {
    "add": (0, 0, 1), "sub": (0, 0, 1), "min": (0, 0, 1), "max": (0, 0, 1), "mul": (1, 1, 0), "div": (1, -1, 0),
    "neg": (1, 0, 0), "abs": (1, 0, 0), "ssqrt": (0.5, 0, 0), "ssquare": (2, 0, 0), "tanh": (1, 0, -1),
    "sin": (1, 0, -1),
}  # fmt: skip
_WEIGHTS = np.array([_GROWTH.get(name, (0, 0, 0)) for name in NAMES]).T
_WIDEST = 25.0  # keeps the ratio of two sizes a usable constant


class Span(NamedTuple):
    """For each formula in the making, a run of nodes in the stock."""

    start: np.ndarray
    stop: np.ndarray

    def where(self, condition: np.ndarray, otherwise: Span | None = None) -> Span:
        """This run where the condition holds, and elsewhere the other one, or nothing."""
        start, stop = (0, 0) if otherwise is None else otherwise
        return Span(np.where(condition, self.start, start), np.where(condition, self.stop, stop))


class Stock:
    """The nodes of some formulas in one flat array, to which single nodes can be added."""

    def __init__(self, trees: Trees, variable_sizes: np.ndarray) -> None:
        self.length = trees.codes.shape[1]
        self.codes, self.values = trees.codes.ravel(), trees.values.ravel()
        self.ends = subtree_ends(trees.codes)
        self.used = np.count_nonzero(trees.codes, axis=1)
        self.scales = self._scales(variable_sizes)
        self._codes, self._values = [np.zeros(self.length, np.int8)], [np.zeros(self.length)]
        self._filled = len(self.codes) + self.length

    def _scales(self, variable_sizes: np.ndarray) -> np.ndarray:
        """Roughly how large each node's value is, so that a new term can be made to match its place."""
        codes, values = self.codes, self.values
        logs = np.zeros(len(codes) + 1)
        constants, variables, at = map(np.flatnonzero, (codes == CONSTANT, codes == VARIABLE, codes > VARIABLE))
        logs[constants] = np.log(np.where(values[constants] == 0, 1, abs(values[constants])))
        logs[variables] = np.log(variable_sizes)[values[variables].astype(int)]
        second = np.where(ARITY[codes[at]] == 2, self.ends[at + 1], len(codes))
        of_first, of_second, of_larger = _WEIGHTS[:, codes[at]]
        of_first = np.where(codes[at] == SPOW, values[at], of_first)
        while True:
            a, b = logs[at + 1], logs[second]
            grown = (of_first * a + of_second * b + of_larger * np.maximum(a, b)).clip(-_WIDEST, _WIDEST)
            if np.array_equal(grown, logs[at]):
                return np.exp(logs)
            logs[at] = grown

    def subtree(self, nodes: np.ndarray) -> Span:
        return Span(nodes, self.ends[nodes])

    def roots(self, formulas: np.ndarray, trees: int) -> np.ndarray:
        return roots(self.ends, formulas * self.length, trees)

    def new(self, codes: np.ndarray | str, values: np.ndarray) -> Span:
        """One new node for each value."""
        self._codes.append(np.full(len(values), CODES[codes] if isinstance(codes, str) else codes, np.int8))
        self._values.append(values)
        start = np.arange(self._filled, self._filled + len(values))
        self._filled += len(values)
        return Span(start, start + 1)

    def spliced(self, cuts: Sequence[tuple[Span, Sequence[Span]]]) -> tuple[Trees, np.ndarray]:
        """For each cut, its formula with that run replaced by the pieces; and which of the results fit in a row."""
        count, most = sum(len(cut.start) for cut, _ in cuts), max(len(pieces) for _, pieces in cuts)
        starts, stops = np.zeros((2, count, most + 3), int)
        done = 0
        for cut, pieces in cuts:
            formulas, rows = cut.start // self.length, slice(done, done + len(cut.start))
            first = formulas * self.length
            for column, span in enumerate([(first, cut.start), *pieces, (cut.stop, first + self.used[formulas])]):
                starts[rows, column], stops[rows, column] = span
            done = rows.stop
        lengths = stops - starts
        starts[:, -1], lengths[:, -1] = len(self.codes), self.length - lengths.sum(axis=1)
        fits = lengths[:, -1] >= 0
        starts, lengths = starts[fits].ravel(), lengths[fits].ravel()
        picked = np.repeat(starts - lengths.cumsum() + lengths, lengths)
        picked = (picked + np.arange(len(picked))).reshape(-1, self.length)
        codes, values = np.concatenate([self.codes, *self._codes]), np.concatenate([self.values, *self._values])
        return Trees(codes[picked], values[picked]), fits
