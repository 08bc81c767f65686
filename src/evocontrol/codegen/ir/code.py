"""The body of one function: its instructions and control flow."""

from __future__ import annotations

import struct
from collections.abc import Callable, Iterator, Sequence
from contextlib import AbstractContextManager, contextmanager, nullcontext
from typing import Any, TypeVar, cast

import numpy as np

from evocontrol.codegen.ir.storage import Array, Variable
from evocontrol.codegen.ir.values import BITS, REALS, Operand, Value
from evocontrol.codegen.processor import host

ALIGNMENT = 64  # bytes: a cache line, and the widest register

T = TypeVar("T")


class Code:
    """The body of one function. `real` is "float" or "double"; with one lane, wide values are scalars.

    Its arrays lie in scratch memory, which is its first parameter, or else `on_stack`.
    """

    is_recorded = False  # whether it is to be differentiated

    def __init__(self, real: str, lanes: int, mask_registers: bool = False, on_stack: bool = False) -> None:
        self.real, self.lanes, self.mask_registers = real, lanes, mask_registers
        self.target = host()  # also for a GPU's program, which then rounds as this processor's kernel does
        self.masks: dict[str, Value] = {}  # for conditions that were made from masks
        self.entry: list[str] = []
        self.declarations: set[str] = set()
        self.scratch_bytes = 0
        self._tables: dict[bytes, Array] = {}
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

    # What follows tells how values depend on one another. Only code that is to be differentiated takes note of it.

    def note_load(self, value: Value, place: Variable | Value, lane_indices: Value | None = None) -> None:
        """`place` is a variable or an address. With `lane_indices`, each lane read so many elements further on."""

    def note_store(self, value: Value, place: Variable | Value) -> None:
        """As `note_load`."""

    def with_partials(self, result: Value, find_partials: Callable[[], Sequence[tuple[Value, Operand]]]) -> Value:
        """`result`, to be differentiated by these (operand, partial derivative) pairs and not by its instructions."""
        return result

    def reversed_by(self, rule: Any) -> AbstractContextManager[None]:
        """The body is to be differentiated by a `Rule` of `codegen.reverse`, and not by its instructions."""
        return nullcontext()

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
        if name in ("floor", "ceil") and not self.target.has_floor:
            return self.with_partials(self._floor(first) if name == "floor" else -self._floor(-first), list)
        function = f"{first.type} @llvm.{name}.{self.suffix(first.kind, first.wide)}"
        self.declarations.add(f"declare {function}({', '.join(value.type for value in values)})")
        return self.pure(first.kind, first.wide, f"call {function}({', '.join(map(str, values))})", *values)

    def fma(self, a: Operand, b: Operand, c: Operand) -> Value:
        """a b + c. Without an instruction for it the product is rounded, as a library's fma is far slower."""
        a, b, c = self.match(a, b, c)
        return self.intrinsic("fma", a, b, c) if self.target.has_fma else a * b + c

    def _floor(self, x: Value) -> Value:
        whole = 2.0 ** (23 if x.kind == "float" else 52)  # from here on, every number is whole
        nearest = self.intrinsic("copysign", (abs(x) + whole) - whole, x)
        return self.select(abs(x) < whole, self.select(nearest > x, nearest - 1, nearest), x)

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

    def table(self, numbers: np.ndarray) -> Array:
        """Reals that lie beside the code, once however often they are asked for."""
        data = numbers.astype(f"f{BITS[self.real] // 8}").tobytes()
        if data not in self._tables:
            name, text = self._name("@t"), "\\" + data.hex("\\")
            self.declarations.add(f'{name} = private constant [{len(data)} x i8] c"{text}", align {ALIGNMENT}')
            self._tables[data] = Array(Value(self, name, "ptr", False, steady=True), self.real, steady=True)
        return self._tables[data]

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

    def _body(self) -> list[str]:
        return self._lines

    def module(self, name: str, convention: str = "", attributes: str = "") -> str:
        """The finished function as a module's text."""
        header = f"define {convention} void @{name}({', '.join(self._parameters)}) nounwind {attributes} {{"
        return "\n".join([*sorted(self.declarations), header, *self.entry, *self._body(), "ret void", "}"])
