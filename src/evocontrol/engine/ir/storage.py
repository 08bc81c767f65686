"""Where emitted code keeps values: arrays in memory, and variables in registers."""

from __future__ import annotations

from typing import TYPE_CHECKING

from evocontrol.engine.ir.values import BITS, Operand, Value

if TYPE_CHECKING:
    from evocontrol.engine.ir.code import Code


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
            return self.code.pure(self.kind, self.wide, text, address)
        return self.code.effect(self.kind, self.wide, text)

    def __setitem__(self, index: Value | int, value: Operand) -> None:
        value = self.code.value(value, self.kind).to(self.kind)
        self.code.line(f"store {value.widen() if self.wide else value}, {self.address(index)}, {self._align}")

    def after(self, index: Value | int) -> Array:
        """The part of the array from `index` on."""
        return Array(self.address(index), self.kind, self.wide, self.steady)

    def first(self, count: int) -> list[Value]:
        return [self[index] for index in range(count)]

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
        lanes = code.lanes
        offsets = indices * lanes + code.lane_numbers()
        pointers = code.pure("ptr", True, f"getelementptr {self.kind}, {self.pointer}, {offsets}")
        every = f"<{lanes} x i1>"
        name = f"@llvm.masked.gather.{code.suffix(self.kind, True)}.v{lanes}p0"
        code.declarations.add(f"declare {self._type} {name}({pointers.type}, i32, {every}, {self._type})")
        call = f"call {self._type} {name}({pointers}, i32 4, {every} splat (i1 true), {self._type} poison)"
        return code.effect(self.kind, True, call)


class Variable:
    """A value that changes in a loop. LLVM keeps it in registers."""

    def __init__(self, code: Code, kind: str, wide: bool) -> None:
        self.code, self.kind, self.wide = code, kind, wide
        self._slot = code.reserve(code.type(kind, wide))
        code.entry.append(f"store {code.type(kind, wide)} zeroinitializer, ptr {self._slot}")

    def get(self) -> Value:
        return self.code.effect(self.kind, self.wide, f"load {self.code.type(self.kind, self.wide)}, ptr {self._slot}")

    def set(self, value: Operand) -> None:
        value = self.code.value(value, self.kind).to(self.kind)
        self.code.line(f"store {value.widen() if self.wide else value}, ptr {self._slot}")
