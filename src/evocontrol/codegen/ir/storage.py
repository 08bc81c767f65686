"""Where emitted code keeps values: arrays in memory, and variables in registers."""

from __future__ import annotations

from collections.abc import Callable, Sequence
from typing import TYPE_CHECKING

from evocontrol.codegen.ir.values import BITS, Operand, Value

if TYPE_CHECKING:
    from evocontrol.codegen.ir.code import Code


class Array:
    """Memory whose elements are all wide or all shared. Indices are integers or shared integer values.

    A `steady` array is only read, and holds the same numbers through an episode.
    """

    def __init__(self, pointer: Value, kind: str, wide: bool = False, steady: bool = False) -> None:
        self.code, self.pointer, self.kind, self.wide = pointer.code, pointer, kind, wide
        self.steady = steady
        self._type = self.code.type(kind, wide)
        self._align = f"align {max(BITS[kind] // 8, 1)}"

    def address(self, index: Value | int) -> Value:
        step = self.code.value(index, "i64")
        text = f"getelementptr {self._type}, {self.pointer}, {step}"
        return self.code.pure("ptr", False, text, self.pointer, step)

    def __getitem__(self, index: Value | int) -> Value:
        address = self.address(index)
        text = f"load {self._type}, {address}, {self._align}"
        if self.steady and address.steady:
            value = self.code.pure(self.kind, self.wide, text, address)
        else:
            value = self.code.effect(self.kind, self.wide, text)
        self.code.note_load(value, address)
        return value

    def __setitem__(self, index: Value | int, value: Operand) -> None:
        value = self.code.value(value, self.kind).to(self.kind)
        stored, address = value.widen() if self.wide else value, self.address(index)
        self.code.line(f"store {stored}, {address}, {self._align}")
        self.code.note_store(value, address)

    def after(self, index: Value | int) -> Array:
        """The part of the array from `index` on."""
        return Array(self.address(index), self.kind, self.wide, self.steady)

    def first(self, count: int) -> list[Value]:
        return [self[index] for index in range(count)]

    def clear(self, count: int) -> None:
        with self.code.count(count) as index:
            self[index] = 0

    def copy(self, source: Array, count: int, change: Callable[[Value], Value] | None = None) -> None:
        with self.code.count(count) as index:
            self[index] = change(source[index]) if change else source[index]

    def as_steady(self) -> Array:
        return Array(self.pointer, self.kind, self.wide, steady=True)

    def lane(self, index: Value | int) -> Array:
        """One wide element, as an array indexed by lane."""
        return Array(self.address(index), self.kind)

    def gather(self, indices: Value) -> Value:
        """Each lane's own part of the element at that lane's index (an i32), from a wide array."""
        code = self.code
        if not indices.wide or code.lanes == 1:
            return self[indices]
        value = code.effect(self.kind, True, self._gathering(indices * code.lanes + code.lane_numbers()))
        code.note_load(value, self.pointer, indices)
        return value

    def scatter(self, indices: Value, value: Value) -> None:
        """The store that matches `gather`."""
        code = self.code
        if not indices.wide or code.lanes == 1:
            self[indices] = value
            return
        pointers, every = self._pointers(indices * code.lanes + code.lane_numbers()), code.type("i1", True)
        name = f"@llvm.masked.scatter.{code.suffix(self.kind, True)}.v{code.lanes}p0"
        code.declarations.add(f"declare void {name}({value.type}, {pointers.type}, i32, {every})")
        code.line(f"call void {name}({value}, {pointers}, i32 4, {every} splat (i1 true))")

    def at(self, indices: Value) -> Value:
        """The element at each lane's index (an i32), from a steady array that the lanes share."""
        code = self.code
        if indices.wide and code.lanes > 1:
            return code.pure(self.kind, True, self._gathering(indices), indices)
        return code.pure(self.kind, indices.wide, f"load {self.kind}, {self.address(indices)}, {self._align}", indices)

    def _pointers(self, offsets: Value) -> Value:
        text = f"getelementptr {self.kind}, {self.pointer}, {offsets}"
        return self.code.pure("ptr", True, text, self.pointer, offsets)

    def _gathering(self, offsets: Value) -> str:
        code, pointers = self.code, self._pointers(offsets)
        result, every = code.type(self.kind, True), code.type("i1", True)
        name = f"@llvm.masked.gather.{code.suffix(self.kind, True)}.v{code.lanes}p0"
        code.declarations.add(f"declare {result} {name}({pointers.type}, i32, {every}, {result})")
        return f"call {result} {name}({pointers}, i32 4, {every} splat (i1 true), {result} poison)"


class Variable:
    """A value that changes in a loop. LLVM keeps it in registers."""

    def __init__(self, code: Code, kind: str, wide: bool) -> None:
        self.code, self.kind, self.wide = code, kind, wide
        self._slot = code.reserve(code.type(kind, wide))
        code.entry.append(f"store {code.type(kind, wide)} zeroinitializer, ptr {self._slot}")

    def get(self) -> Value:
        value = self.code.effect(self.kind, self.wide, f"load {self.code.type(self.kind, self.wide)}, ptr {self._slot}")
        self.code.note_load(value, self)
        return value

    def set(self, value: Operand) -> None:
        value = self.code.value(value, self.kind).to(self.kind)
        self.code.line(f"store {value.widen() if self.wide else value}, ptr {self._slot}")
        self.code.note_store(value, self)


def get_all(variables: Sequence[Variable]) -> list[Value]:
    return [variable.get() for variable in variables]


def set_all(variables: Sequence[Variable], values: Sequence[Value], where: Value | None = None) -> None:
    for variable, value in zip(variables, values, strict=True):
        variable.set(value if where is None else variable.code.select(where, value, variable.get()))
