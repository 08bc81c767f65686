"""A small builder of LLVM IR text, whose values take Python's operators.

A value is *wide* (one element for each lane) or shared by all lanes; mixing the two broadcasts. Nothing here
uses fast-math flags, so a lane's result never depends on the width. The builder writes text because
llvmlite's object model takes longer to build than LLVM takes to compile it.
"""

from __future__ import annotations

import struct
from collections.abc import Callable, Iterator, Sequence
from contextlib import contextmanager
from typing import Any, TypeAlias, TypeVar, cast

import numpy as np

BITS = {"float": 32, "double": 64, "i1": 1, "i8": 8, "i32": 32, "i64": 64, "ptr": 64}
REALS = ("float", "double")
ALIGNMENT = 64

T = TypeVar("T")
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
    shift_signed = _arithmetic("", "ashr")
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


class Code:
    """The body of one function. `real` is "float" or "double"; with one lane, wide values are scalars.

    Its arrays lie in scratch memory, which is its first parameter, or else `on_stack`.
    """

    def __init__(self, real: str, lanes: int, mask_registers: bool = False, on_stack: bool = False) -> None:
        self.real, self.lanes, self.mask_registers = real, lanes, mask_registers
        self.masks: dict[str, Value] = {}  # for conditions that were made from masks
        self.entry: list[str] = []
        self.declarations: set[str] = set()
        self.scratch_bytes = 0
        self._parameters: list[str] = []
        self._lines: list[str] = []
        self._count = 0
        # What has been computed in each open block, so that sin and cos share their range reduction.
        self._scopes: list[dict[str, Any]] = [{}]
        self._lifted: tuple[list[str], dict[str, Any]] | None = None
        self.scratch = None if on_stack else self.parameter("ptr")

    def type(self, kind: str, wide: bool) -> str:
        return f"<{self.lanes} x {kind}>" if wide and self.lanes > 1 else kind

    def suffix(self, kind: str, wide: bool) -> str:
        element = f"f{BITS[kind]}" if kind in REALS else kind
        return f"v{self.lanes}{element}" if wide and self.lanes > 1 else element

    def _name(self, prefix: str = "%v") -> str:
        self._count += 1
        return f"{prefix}{self._count}"

    def line(self, text: str) -> None:
        self._lines.append(text)

    def effect(self, kind: str, wide: bool, text: str) -> Value:
        """An instruction that must run where it stands, such as a load."""
        value = Value(self, self._name(), kind, wide)
        self._lines.append(f"{value.ref} = {text}")
        return value

    def pure(self, kind: str, wide: bool, text: str, *operands: Value) -> Value:
        """An instruction without side effects, emitted only once."""
        for scope in self._scopes:
            if text in scope and scope[text].wide == wide:
                return scope[text]
        steady = bool(operands) and all(operand.steady for operand in operands)
        lines, scope = self._lifted if steady and self._lifted else (self._lines, self._scopes[-1])
        value = scope[text] = Value(self, self._name(), kind, wide, steady)
        lines.append(f"{value.ref} = {text}")
        return value

    def once(self, function: Callable[[Value], T], argument: Value) -> T:
        """`function(argument)`, emitted only if its result is not already at hand."""
        key = f"{function.__name__} {argument}"
        for scope in self._scopes:
            if key in scope:
                return cast(T, scope[key])
        result = self._scopes[-1][key] = function(argument)
        return result

    @contextmanager
    def lifting(self) -> Iterator[None]:
        """Compute the body's steady values once, before it. Steady arrays must not change within."""
        before, self._lines = self._lines, []
        self._scopes.append({})
        self._lifted = before, self._scopes[-1]
        self._scopes.append({})
        yield
        del self._scopes[-2:]
        self._lifted, self._lines = None, before + self._lines

    def constant(self, number: float, kind: str | None = None) -> Value:
        kind = kind or self.real
        if kind in REALS:
            with np.errstate(over="ignore"):
                number = float(np.float32(number)) if kind == "float" else float(number)
            ref = "0x" + struct.pack(">d", number).hex()
        elif kind == "i1":
            ref = "true" if number else "false"
        else:
            half = 1 << (BITS[kind] - 1)
            ref = str((int(number) + half) % (2 * half) - half)
        value = Value(self, ref, kind, False, steady=True)
        value.number = number
        return value

    def value(self, operand: Operand, kind: str | None = None) -> Value:
        return operand if isinstance(operand, Value) else self.constant(operand, kind)

    def match(self, *operands: Operand) -> list[Value]:
        """The operands with one kind and one width; plain numbers take the kind of the others."""
        kind = next((operand.kind for operand in operands if isinstance(operand, Value)), self.real)
        values = [self.value(operand, kind) for operand in operands]
        if any(value.kind != kind for value in values):
            raise TypeError(f"operands of different kinds: {', '.join(map(str, values))}")
        return [value.widen() for value in values] if any(value.wide for value in values) else values

    def intrinsic(self, name: str, *operands: Operand) -> Value:
        """An elementwise LLVM intrinsic that processors have an instruction for: sqrt, floor, fma, smin..."""
        values = self.match(*operands)
        first = values[0]
        function = f"{first.type} @llvm.{name}.{self.suffix(first.kind, first.wide)}"
        self.declarations.add(f"declare {function}({', '.join(value.type for value in values)})")
        return self.pure(first.kind, first.wide, f"call {function}({', '.join(map(str, values))})", *values)

    def fma(self, a: Operand, b: Operand, c: Operand) -> Value:
        return self.intrinsic("fma", a, b, c)

    def select(self, condition: Value, if_true: Operand, if_false: Operand) -> Value:
        a, b = self.match(if_true, if_false)
        if condition.number is not None:
            return a if condition.number else b
        if condition.wide:
            a, b = a.widen(), b.widen()
        return self.pure(a.kind, a.wide, f"select {condition}, {a}, {b}", condition, a, b)

    def lane_numbers(self) -> Value:
        numbers = ", ".join(f"i32 {lane}" for lane in range(self.lanes))
        return Value(self, f"<{numbers}>" if self.lanes > 1 else "0", "i32", True, steady=True)

    def lane_bits(self, condition: Value) -> Value:
        """A wide condition as an i64, with bit n for lane n."""
        if self.lanes == 1:
            return self.pure("i64", False, f"zext {condition} to i64")
        packed = self.pure(f"i{self.lanes}", False, f"bitcast {condition.widen()} to i{self.lanes}")
        return packed if self.lanes == 64 else self.pure("i64", False, f"zext {packed} to i64")

    def any_lane(self, condition: Value) -> Value:
        return self.lane_bits(condition).differs(0) if condition.wide else condition

    def bit_lanes(self, bits: Value) -> Value:
        """The reverse of `lane_bits`."""
        packed = bits if self.lanes == 64 else self.pure(f"i{self.lanes}", False, f"trunc {bits} to i{self.lanes}")
        return self.pure("i1", True, f"bitcast {packed} to {self.type('i1', True)}")

    def parameter(self, kind: str) -> Value:
        """The function's next parameter."""
        value = Value(self, self._name("%p"), kind, False, steady=True)
        self._parameters.append(f"ptr noalias {value.ref}" if kind == "ptr" else str(value))
        return value

    def reserve(self, type_: str) -> str:
        """A slot on the stack."""
        slot = self._name("%s")
        self.entry.append(f"{slot} = alloca {type_}")
        return slot

    def variable(self, kind: str | None = None, wide: bool = True) -> Variable:
        """A variable that holds zero when the function starts."""
        return Variable(self, kind or self.real, wide)

    def array(self, length: int, kind: str | None = None, wide: bool = True) -> Array:
        """An array of this thread's own, which holds zeros when the function starts."""
        kind = kind or self.real
        pointer = Value(self, self._name("%a"), "ptr", False, steady=True)
        size = length * BITS[kind] // 8 * (self.lanes if wide else 1)
        if self.scratch is not None:
            self.entry.append(f"{pointer.ref} = getelementptr i8, {self.scratch}, i64 {self.scratch_bytes}")
        else:
            self.declarations.add("declare void @llvm.memset.p0.i64(ptr, i8, i64, i1)")
            self.entry.append(f"{pointer.ref} = alloca [{length} x {self.type(kind, wide)}]")
            self.entry.append(f"call void @llvm.memset.p0.i64({pointer}, i8 0, i64 {size}, i1 false)")
        self.scratch_bytes += -(-size // ALIGNMENT) * ALIGNMENT
        return Array(pointer, kind, wide)

    @contextmanager
    def _block(self, label: str, then: str) -> Iterator[None]:
        self.line(f"{label}:")
        self._scopes.append({})
        yield
        self._scopes.pop()
        self.line(f"br label %{then}")

    @contextmanager
    def when(self, condition: Value) -> Iterator[None]:
        """Run the body only if a shared condition holds."""
        body, end = self._name("b"), self._name("b")
        self.line(f"br {condition}, label %{body}, label %{end}")
        with self._block(body, end):
            yield
        self.line(f"{end}:")

    def either(
        self, condition: Value, rare: Callable[[], Sequence[Value]], usual: Callable[[], Sequence[Value]]
    ) -> list[Value]:
        """The values of `rare()` if a shared condition holds, and else those of `usual()`. Only one is run."""
        labels, end = (self._name("b"), self._name("b")), self._name("b")
        self.line(f'br {condition}, label %{labels[0]}, label %{labels[1]}, !prof !{{!"branch_weights", i32 1, i32 9}}')
        results: list[Variable] = []
        for label, side in zip(labels, (rare, usual), strict=True):
            with self._block(label, end):
                values = side()
                results = results or [self.variable(value.kind, value.wide) for value in values]
                for result, value in zip(results, values, strict=True):
                    result.set(value)
        self.line(f"{end}:")
        return [result.get() for result in results]

    @contextmanager
    def loop(self) -> Iterator[Callable[[Value], None]]:
        """Repeat the body. It gets `leave_if(condition)`, the way out."""
        top, end = self._name("b"), self._name("b")

        def leave_if(condition: Value) -> None:
            rest = self._name("b")
            self.line(f"br {condition}, label %{end}, label %{rest}")
            self.line(f"{rest}:")

        self.line(f"br label %{top}")
        with self._block(top, top):
            yield leave_if
        self.line(f"{end}:")

    @contextmanager
    def count(self, stop: Value | int, start: Value | int = 0) -> Iterator[Value]:
        """`for index in range(start, stop)`, with a shared i64 index."""
        first, end = (self.value(bound, "i64").to("i64") for bound in (start, stop))
        counter = self.variable("i64", wide=False)
        counter.set(first)
        with self.when(first < end), self.loop() as leave_if:
            index = counter.get()
            yield index
            counter.set(index + 1)
            leave_if(index + 1 >= end)

    @contextmanager
    def each_bit(self, bits: Value) -> Iterator[Value]:
        """Loop over the positions of the bits that are set in an i64."""
        rest = self.variable("i64", wide=False)
        rest.set(bits)
        self.declarations.add("declare i64 @llvm.cttz.i64(i64, i1)")
        with self.loop() as leave_if:
            now = rest.get()
            leave_if(now.equals(0))
            rest.set(now & (now - 1))
            yield self.pure("i64", False, f"call i64 @llvm.cttz.i64({now}, i1 true)")

    def switch(self, choice: Value, cases: Sequence[Callable[[], Any]]) -> None:
        """Run the case with this number, or none."""
        labels, end = [self._name("b") for _ in cases], self._name("b")
        table = " ".join(f"{choice.kind} {number}, label %{label}" for number, label in enumerate(labels))
        self.line(f"switch {choice}, label %{end} [{table}]")
        for label, case in zip(labels, cases, strict=True):
            with self._block(label, end):
                case()
        self.line(f"{end}:")

    def module(self, name: str, convention: str = "", attributes: str = "") -> str:
        """The finished function as a module's text."""
        header = f"define {convention} void @{name}({', '.join(self._parameters)}) nounwind {attributes} {{"
        return "\n".join([*sorted(self.declarations), header, *self.entry, *self._lines, "ret void", "}"])
