"""A traced function as plain data. Kernels, Jacobians, files and exports all derive from it."""

from __future__ import annotations

from collections.abc import Callable, Iterable, Mapping, Sequence
from typing import Any, TypeVar

import msgspec
import numpy as np

from evocontrol.trace.operations import OPERATIONS
from evocontrol.trace.table import Table, table_name

V = TypeVar("V")

_ARITIES = {name: operation.arity for name, operation in OPERATIONS.items()}
_FUNCTIONS = {name: operation.numpy for name, operation in OPERATIONS.items()}


class Graph(msgspec.Struct, frozen=True, cache_hash=True, omit_defaults=True):
    """Straight-line code from several vectors to one.

    Values are numbered in order: the elements of the arguments, the constants, then one for each operation.
    An operation is one of `OPERATIONS`, or reads one of the graph's own `tables`.
    """

    arguments: tuple[int, ...]
    constants: tuple[float, ...]
    operations: tuple[tuple[str, tuple[int, ...]], ...]
    outputs: tuple[int, ...]
    tables: tuple[Table, ...] = ()

    def __post_init__(self) -> None:
        # A graph read from a file goes on to become machine code and C, so nothing unchecked may pass.
        if any(size < 0 for size in self.arguments):
            raise ValueError("an argument has a negative size")
        known, arities = self.first_operation, _ARITIES | dict.fromkeys(self.tables_by_name, 1)
        for name, operands in self.operations:
            if len(operands) != arities.get(name):
                raise ValueError(f"there is no operation {name[:20]!r} of {len(operands)} operands")
            if operands and not (min(operands) >= 0 and max(operands) < known):
                raise ValueError(f"operation {name!r} uses a value before it is computed")
            known += 1
        if not all(0 <= output < known for output in self.outputs):
            raise ValueError("an output is not one of the graph's values")

    @property
    def first_operation(self) -> int:
        """The number of the first operation's value."""
        return sum(self.arguments) + len(self.constants)

    @property
    def tables_by_name(self) -> dict[str, Table]:
        return {table_name(number): table for number, table in enumerate(self.tables)}

    @property
    def functions(self) -> Mapping[str, Callable[..., Any]]:
        """What each operation does to numbers, arrays and signals."""
        return {**_FUNCTIONS, **self.tables_by_name} if self.tables else _FUNCTIONS

    def walk(
        self, arguments: Sequence[Sequence[V]], constant: Callable[[float], V], apply: Callable[..., V]
    ) -> list[V]:
        """Run the graph on any kind of value; `apply(name, *operands)` performs one operation."""
        sizes = tuple(len(argument) for argument in arguments)
        if sizes != self.arguments:
            raise ValueError(f"expected arguments of sizes {self.arguments}, got {sizes}")
        values = [value for argument in arguments for value in argument]
        values += map(constant, self.constants)
        for name, operands in self.operations:
            values.append(apply(name, *[values[operand] for operand in operands]))
        return [values[output] for output in self.outputs]

    def __call__(self, *arguments: Any) -> list[Any]:
        """Evaluate on numbers, on arrays that broadcast together, or on signals (which inlines the graph)."""
        functions = self.functions
        with np.errstate(all="ignore"):
            return self.walk(arguments, float, lambda name, *operands: functions[name](*operands))

    def needed(self, outputs: Sequence[int] | None = None) -> set[int]:
        """The numbers of the values that the outputs at these positions (by default all) depend on."""
        found = set(self.outputs) if outputs is None else {self.outputs[position] for position in outputs}
        first = self.first_operation
        for offset in reversed(range(len(self.operations))):
            if first + offset in found:
                found.update(self.operations[offset][1])
        return found

    def following(self, numbers: Iterable[int]) -> set[int]:
        """These values' numbers, and those of all that depend on them."""
        found = set(numbers)
        for number, (_, operands) in enumerate(self.operations, self.first_operation):
            if not found.isdisjoint(operands):
                found.add(number)
        return found

    def is_linear_in(self, *arguments: int) -> bool:
        """Whether the outputs are weighted sums of these arguments' elements and a constant, whatever the others."""

        def degree(name: str, *operands: int) -> int:
            if name == "mul":
                return min(sum(operands), 2)
            if name in ("add", "sub", "neg") or (name, operands[1:]) == ("div", (0,)):
                return max(operands)
            return max(operands) if name == "where" and not operands[0] else 2 * any(operands)

        degrees = [[int(number in arguments)] * size for number, size in enumerate(self.arguments)]
        return max(self.walk(degrees, lambda _: 0, degree), default=0) < 2

    def used(self, argument: int, outputs: Sequence[int] | None = None) -> list[bool]:
        """For each element of one argument, whether the outputs depend on it."""
        needed, start = self.needed(outputs), sum(self.arguments[:argument])
        return [start + element in needed for element in range(self.arguments[argument])]
