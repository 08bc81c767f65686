"""Many formulas as arrays, so that breeding and packing them needs no loop over formulas.

A formula is one tree for each input and then one for each memory, written one after another with every operator
before its operands. Each node is a code and a value: a constant's number, a variable's position, or the exponent
of `spow`, which therefore has one operand here. Zeros fill the rest. A candidate's row alternates the two.
"""

from __future__ import annotations

from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from itertools import pairwise
from typing import Any, NamedTuple

import numpy as np

from evocontrol.controllers.formula.expression import OPERATORS, Expression, nodes, with_leaves
from evocontrol.controllers.formula.simplify import simplified

NAMES = ("empty", "constant", "variable", *OPERATORS)
CODES = {name: code for code, name in enumerate(NAMES)}
EMPTY, CONSTANT, VARIABLE, SPOW = (CODES[name] for name in ("empty", "constant", "variable", "spow"))
ARITY = np.array([0, 0, 0, *(operator.arity - (name == "spow") for name, operator in OPERATORS.items())], np.int8)


class Trees(NamedTuple):
    codes: np.ndarray  # N × length, int8
    values: np.ndarray  # N × length

    @classmethod
    def of(cls, candidates: np.ndarray, length: int) -> Trees:
        pairs = np.zeros((len(candidates), 2 * length))
        pairs[:, : candidates.shape[1]] = candidates[:, : 2 * length]
        return cls(pairs[:, ::2].astype(np.int8), pairs[:, 1::2].copy())

    @classmethod
    def joined(cls, parts: Sequence[Trees]) -> Trees:
        return cls(*map(np.concatenate, zip(*parts, strict=True)))

    def rows(self) -> np.ndarray:
        rows = np.empty((len(self.codes), 2 * self.codes.shape[1]))
        rows[:, ::2], rows[:, 1::2] = self
        return rows

    def take(self, indices: Any) -> Trees:
        return Trees(self.codes[indices], self.values[indices])

    def sizes(self) -> np.ndarray:
        return np.count_nonzero(self.codes, axis=1) + np.count_nonzero(self.codes == SPOW, axis=1)

    def tunable(self) -> np.ndarray:
        return (self.codes == CONSTANT) | (self.codes == SPOW)


def subtree_ends(codes: np.ndarray) -> np.ndarray:
    """For each node of the flattened array, the place after its last descendant.

    A second operand starts at the end of the first.
    """
    length, arity = codes.shape[1], ARITY[codes]
    ends = np.arange(1, codes.size + 1)
    columns, rows = np.nonzero(arity.T)
    at, edges = rows * length + columns, np.searchsorted(columns, range(length + 1))
    binary = arity.take(at) == 2
    for first, stop in reversed(list(pairwise(edges.tolist()))):
        if first < stop:
            after = ends[at[first:stop] + 1]
            ends[at[first:stop]] = np.where(binary[first:stop], ends.take(after, mode="clip"), after)
    return ends


def roots(ends: np.ndarray, starts: np.ndarray, trees: int) -> np.ndarray:
    """Where each tree starts, for the formulas that start at these places: N × trees."""
    found = [starts]
    for _ in range(1, trees):
        found.append(ends[found[-1]])
    return np.column_stack(found)


@dataclass(frozen=True)
class Grammar:
    """What a formula may be made of."""

    features: tuple[str, ...]
    memory: tuple[str, ...]
    inputs: int
    operators: tuple[str, ...]
    max_size: int

    @property
    def variables(self) -> tuple[str, ...]:
        return self.features + self.memory

    @property
    def codes(self) -> list[int]:
        return [EMPTY, CONSTANT, VARIABLE, *(CODES[name] for name in self.operators)]

    @property
    def trees(self) -> int:
        return self.inputs + len(self.memory)

    @property
    def length(self) -> int:
        """The most nodes in a row: a memory that nothing reads still holds one."""
        return self.max_size + len(self.memory)

    def encoded(self, expressions: Sequence[Expression]) -> np.ndarray:
        pairs = [number for expression in expressions for pair in self._pairs(expression) for number in pair]
        return np.array(pairs + [0.0] * (2 * self.length - len(pairs))) + 0.0  # which turns -0 into 0

    def _pairs(self, expression: Expression) -> Iterator[tuple[int, float]]:
        if isinstance(expression, tuple):
            code = CODES[expression[0]]
            yield code, expression[2] if code == SPOW else 0.0
            for operand in expression[1 : 1 + ARITY[code]]:
                yield from self._pairs(operand)
        else:
            yield (
                (VARIABLE, self.variables.index(expression)) if isinstance(expression, str) else (CONSTANT, expression)
            )

    def decoded(self, candidate: np.ndarray) -> list[Expression]:
        numbers, variables = iter(candidate.tolist()), self.variables

        def read() -> Expression:
            code, value = int(next(numbers)), next(numbers)
            if code in (CONSTANT, VARIABLE):
                return value if code == CONSTANT else variables[int(value)]
            return (NAMES[code], *[read() for _ in range(ARITY[code])], *[value] * (code == SPOW))

        return [read() for _ in range(self.trees)]

    def check(self, trees: Trees) -> None:
        """Raise ValueError unless each row holds whole trees of this grammar, and nothing after them."""
        codes, values = trees
        known = np.zeros(256, bool)
        known[self.codes] = True
        if codes.shape != values.shape or codes.shape[1:] != (self.length,) or not known.take(codes).all():
            raise ValueError("a formula has the wrong length, or an unknown operator")
        positions = values[codes == VARIABLE]
        if not np.isfinite(values).all() or (positions != positions.round().clip(0, len(self.variables) - 1)).any():
            raise ValueError("a formula has an unknown variable, or a constant that is not finite")
        used = codes != EMPTY
        missing = self.trees + np.cumsum(ARITY.take(codes) - used, axis=1, dtype=np.int16)
        if missing[:, -1].any() or ((missing[:, :-1] > 0) != used[:, 1:]).any() or not used[:, 0].all():
            raise ValueError("a formula has too few or too many operands")

    def needed(self, expressions: Sequence[Expression]) -> list[int]:
        """The numbers of the trees that reach an input, directly or through memory."""
        found = list(range(self.inputs))
        for tree in found:
            read = (self.inputs + self.memory.index(node) for node in nodes(expressions[tree]) if node in self.memory)
            found += sorted(set(read) - set(found))
        return sorted(found)

    def simplified(self, expressions: Sequence[Expression]) -> list[Expression]:
        shorter = [simplified(expression, self.operators) for expression in expressions]
        if idle := [name for name, tree in zip(self.memory, shorter[self.inputs :], strict=True) if tree == 0]:
            zeroed = (with_leaves(tree, lambda leaf: 0.0 if leaf in idle else leaf) for tree in shorter)
            shorter = [simplified(tree, self.operators) for tree in zeroed]
        needed = self.needed(shorter)
        return [expression if tree in needed else 0.0 for tree, expression in enumerate(shorter)]


class FormulaSpace(NamedTuple):
    """What genetic programming explores: a grammar, and how large the signals typically are."""

    grammar: Grammar
    feature_sizes: Sequence[float]
    input_sizes: Sequence[float]
    input_starts: Sequence[float]
