"""Merging a long graph's commonest runs of operations, so that an interpreter does each in one instruction.

A law that rounds as an export does has three or four operations for each of the plain law's, in a few patterns.
"""

from __future__ import annotations

from collections import Counter
from collections.abc import Collection, Iterator, Sequence
from typing import Literal, NamedTuple, TypeAlias

from evocontrol.codegen.sums import NumberedOperation, WeightedSums

MOST_OPERANDS = 6  # of one merged instruction
_MOST_MERGES = 16  # each new pattern is more code to compile
_FEWEST_USES = 24  # of a pattern that is worth that
_LEAST_SHARE = 0.02  # of the instructions, likewise


class Pattern(NamedTuple):
    """An operation of other patterns, of values in slots, and of constants that stand in the instruction itself."""

    name: str
    parts: tuple[Part, ...]


Part: TypeAlias = Pattern | Literal["slot", "constant"]


class Superinstruction(NamedTuple):
    pattern: Pattern
    operands: tuple[int, ...]  # the graph's values at the pattern's leaves, from left to right
    rows: WeightedSums | None


def leaves(part: Part) -> Iterator[str]:
    if isinstance(part, Pattern):
        for each in part.parts:
            yield from leaves(each)
    else:
        yield part


def superinstructions(
    live: Sequence[NumberedOperation], constants: range, outputs: Collection[int]
) -> dict[int, Superinstruction]:
    """By the number of its result, in order. As in byte-pair encoding, the commonest pair is merged again and again."""
    uses = Counter([*outputs, *(operand for operation in live for operand in operation.operands)])
    program = {}
    for number, name, operands, rows in live:
        parts: list[Part] = [] if rows else ["constant" if each in constants else "slot" for each in operands]
        program[number] = Superinstruction(Pattern(name, tuple(parts)), operands, rows)
    for _ in range(_MOST_MERGES):
        pairs: dict[tuple[Pattern, int, Pattern], list[int]] = {}
        for number, (pattern, operands, rows) in program.items():
            for place, operand in enumerate(() if rows else operands):
                inner = program.get(operand) if uses[operand] == 1 else None
                if inner and not inner.rows and len(operands) + len(inner.operands) <= MOST_OPERANDS + 1:
                    pairs.setdefault((pattern, place, inner.pattern), []).append(number)
        best = max(pairs, key=lambda pair: len(pairs[pair]), default=None)
        if best is None or len(pairs[best]) < max(_FEWEST_USES, _LEAST_SHARE * len(program)):
            break
        outer, place, merged_in = best
        merged = _with_leaf(outer, place, merged_in)
        for number in pairs[best]:
            operands = program[number].operands
            if program[operands[place]].pattern == merged_in:  # in a chain, it may have been merged just now
                inlined = program.pop(operands[place]).operands
                program[number] = Superinstruction(merged, (*operands[:place], *inlined, *operands[place + 1 :]), None)
    return program


def _with_leaf(pattern: Pattern, place: int, replacement: Pattern) -> Pattern:
    parts = []
    for part in pattern.parts:
        count = len(list(leaves(part)))
        is_here = 0 <= place < count
        parts.append(
            (_with_leaf(part, place, replacement) if isinstance(part, Pattern) else replacement) if is_here else part
        )
        place -= count
    return Pattern(pattern.name, tuple(parts))
