"""Values of emitted code, with Python's operators."""

from __future__ import annotations

from collections.abc import Callable
from typing import TYPE_CHECKING, TypeAlias

if TYPE_CHECKING:
    from evocontrol.codegen.ir.code import Code

BITS = {"float": 32, "double": 64, "i1": 1, "i8": 8, "i32": 32, "i64": 64, "ptr": 64}
REALS = ("float", "double")

Operand: TypeAlias = "Value | float"


def _arithmetic(real: str, integer: str, swap: bool = False) -> Callable[[Value, Operand], Value]:
    def method(self: Value, other: Operand) -> Value:
        a, b = self.code.match(other, self) if swap else self.code.match(self, other)
        opcode = real if a.kind in REALS else integer
        kind = "i1" if "cmp" in opcode else a.kind
        return self.code.pure(kind, a.wide, f"{opcode} {a}, {b.ref}", a, b)

    return method


def _logic(opcode: str) -> Callable[[Value, Operand], Value]:
    plain = _arithmetic("", opcode)

    def method(self: Value, other: Operand) -> Value:
        a, b = self.code.match(self, other)
        if a.kind != "i1" or not a.wide or self.code.lanes <= 8 or self.code.mask_registers:
            return plain(a, b)
        # Without mask registers, LLVM would pack many lanes' conditions into bytes and unpack them again.
        masks = plain(a.mask(), b.mask())
        result = masks < 0
        self.code.masks[result.ref] = masks
        return result

    return method


class Value:
    """One SSA value. `>>` is a logical shift; integer division and comparisons are signed."""

    __slots__ = ("code", "kind", "number", "ref", "steady", "wide")

    def __init__(self, code: Code, ref: str, kind: str, wide: bool, steady: bool = False) -> None:
        self.code, self.ref, self.kind, self.wide = code, ref, kind, wide
        self.steady = steady  # constant through an episode, so it is lifted out of the time loop
        self.number: float | None = None  # set for a literal

    @property
    def type(self) -> str:
        return self.code.type(self.kind, self.wide)

    def __str__(self) -> str:
        return f"{self.type} {self.ref}"

    def __bool__(self) -> bool:
        raise TypeError("A kernel's value is not known while it is emitted. Use select() or when().")

    __add__, __radd__ = _arithmetic("fadd", "add"), _arithmetic("fadd", "add", swap=True)
    __sub__, __rsub__ = _arithmetic("fsub", "sub"), _arithmetic("fsub", "sub", swap=True)
    __mul__, __rmul__ = _arithmetic("fmul", "mul"), _arithmetic("fmul", "mul", swap=True)
    __truediv__, __rtruediv__ = _arithmetic("fdiv", ""), _arithmetic("fdiv", "", swap=True)
    __floordiv__, __mod__ = _arithmetic("", "sdiv"), _arithmetic("", "srem")
    __and__, __or__, __xor__ = _logic("and"), _logic("or"), _arithmetic("", "xor")
    __lshift__, __rshift__ = _arithmetic("", "shl"), _arithmetic("", "lshr")
    __lt__, __le__ = _arithmetic("fcmp olt", "icmp slt"), _arithmetic("fcmp ole", "icmp sle")
    __gt__, __ge__ = _arithmetic("fcmp ogt", "icmp sgt"), _arithmetic("fcmp oge", "icmp sge")
    equals, differs = _arithmetic("fcmp oeq", "icmp eq"), _arithmetic("fcmp une", "icmp ne")

    def __neg__(self) -> Value:
        if self.kind not in REALS:
            return 0 - self
        if self.number is not None:
            return self.code.constant(-self.number, self.kind)
        return self.code.pure(self.kind, self.wide, f"fneg {self}", self)

    def __invert__(self) -> Value:
        return self ^ -1

    def __abs__(self) -> Value:
        return self.code.intrinsic("fabs", self)

    def to(self, kind: str) -> Value:
        """Convert by value. Reals truncate toward zero, to an arbitrary integer if out of range."""
        if kind == self.kind:
            return self
        if self.kind == "i1" and kind in REALS:
            return self.code.select(self, self.code.constant(1, kind), 0)
        grows = BITS[kind] > BITS[self.kind]
        if self.kind in REALS:
            opcode = ("fpext" if grows else "fptrunc") if kind in REALS else "fptosi"
        elif kind in REALS:
            opcode = "sitofp"
        else:
            opcode = ("zext" if self.kind == "i1" else "sext") if grows else "trunc"
        result = self._cast(opcode, kind)
        return self.code.pure(kind, self.wide, f"freeze {result}", result) if opcode == "fptosi" else result

    def mask(self) -> Value:
        """A condition as an integer of the reals' size: -1 where it holds, and 0 elsewhere."""
        if self.ref in self.code.masks:
            return self.code.masks[self.ref]
        extended = self._cast("sext", f"i{BITS[self.code.real]}")
        return self.code.pure(extended.kind, self.wide, f"freeze {extended}", extended)

    def bits(self) -> Value:
        """A real's bit pattern, as an integer of its size."""
        return self._cast("bitcast", f"i{BITS[self.kind]}")

    def as_real(self) -> Value:
        """The real that has this bit pattern."""
        return self._cast("bitcast", "float" if self.kind == "i32" else "double")

    def _cast(self, opcode: str, kind: str) -> Value:
        return self.code.pure(kind, self.wide, f"{opcode} {self} to {self.code.type(kind, self.wide)}", self)

    def unsteady(self) -> Value:
        """The same value, but what is computed from it stays where it stands."""
        if self.number is not None:
            return self
        return self.code.with_partials(self.code.effect(self.kind, self.wide, f"freeze {self}"), lambda: [(self, 1)])

    def widen(self) -> Value:
        """The same value in every lane."""
        code = self.code
        if self.wide:
            return self
        if code.lanes == 1 or self.number is not None:
            ref = self.ref if code.lanes == 1 else f"splat ({self})"
            wide = Value(code, ref, self.kind, True, self.steady)
            wide.number = self.number
            return wide
        vector = code.type(self.kind, True)
        first = code.pure(self.kind, True, f"insertelement {vector} poison, {self}, i32 0", self)
        spread = f"shufflevector {first}, {vector} poison, <{code.lanes} x i32> zeroinitializer"
        return code.pure(self.kind, True, spread, first)
