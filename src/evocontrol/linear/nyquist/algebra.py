"""Complex numbers and matrices in emitted code. All lanes share sizes and indices, which need not be constants."""

from __future__ import annotations

from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import dataclass

from evocontrol.codegen.ir import Array, Code, Operand, Value
from evocontrol.codegen.maths.basic import sqrt

Index = Value | int


@dataclass(frozen=True)
class Complex:
    real: Value
    imag: Value

    @classmethod
    def of(cls, code: Code, real: Operand, imag: Operand = 0.0) -> Complex:
        return cls(code.value(real), code.value(imag))

    def __add__(self, other: Complex) -> Complex:
        return Complex(self.real + other.real, self.imag + other.imag)

    def __sub__(self, other: Complex) -> Complex:
        return Complex(self.real - other.real, self.imag - other.imag)

    def __mul__(self, other: Complex | Operand) -> Complex:
        if not isinstance(other, Complex):
            return Complex(self.real * other, self.imag * other)
        fma = self.real.code.fma
        return Complex(
            fma(self.real, other.real, -(self.imag * other.imag)), fma(self.real, other.imag, self.imag * other.real)
        )

    @property
    def conjugate(self) -> Complex:
        return Complex(self.real, -self.imag)

    @property
    def square(self) -> Value:
        """Of its size."""
        return self.real.code.fma(self.real, self.real, self.imag * self.imag)

    @property
    def inverse(self) -> Complex:
        return self.conjugate * (1 / self.square)

    def where(self, condition: Value, otherwise: Complex) -> Complex:
        select = condition.code.select
        return Complex(select(condition, self.real, otherwise.real), select(condition, self.imag, otherwise.imag))


class Vector:
    def __init__(self, array: Array) -> None:
        self.array, self.code = array, array.code

    def __getitem__(self, index: Index) -> Complex:
        return Complex(*self.after(index).array.first(2))

    def __setitem__(self, index: Index, value: Complex) -> None:
        pair = self.after(index).array
        pair[0], pair[1] = value.real, value.imag

    def after(self, index: Index) -> Vector:
        return Vector(self.array.after(2 * index))

    def dot(self, other: Vector, start: Index, stop: Index, conjugated: bool = False) -> Complex:
        """With four sums, so that none waits for another. `other` may be `conjugated`."""
        code = self.code
        sums = [code.variable() for _ in range(4)]
        for total in sums:
            total.set(0.0)
        with code.count(stop, start) as index:
            a, b = self[index], other[index]
            pairs = (a.real, b.real), (a.imag, b.imag), (a.imag, b.real), (a.real, b.imag)
            for total, pair in zip(sums, pairs, strict=True):
                total.set(code.fma(*pair, total.get()))
        reals, imags, mixed, crossed = (total.get() for total in sums)
        return Complex(reals + imags, mixed - crossed) if conjugated else Complex(reals - imags, mixed + crossed)


@dataclass(frozen=True)
class ComplexMatrix:
    entries: Vector
    width: Index

    def row(self, index: Index) -> Vector:
        return self.entries.after(index * self.width)

    def __getitem__(self, place: tuple[Index, Index]) -> Complex:
        return self.row(place[0])[place[1]]

    def __setitem__(self, place: tuple[Index, Index], value: Complex) -> None:
        self.row(place[0])[place[1]] = value


@dataclass(frozen=True)
class Rotation:
    """Givens's: a unitary map of two numbers, with a determinant of 1."""

    cosine: Complex
    sine: Complex

    @classmethod
    def clearing(cls, kept: Complex, cleared: Complex, active: Value) -> Rotation:
        """The one that leaves 0 of the second. Lanes that are not `active` stay exactly as they are."""
        code, scale = active.code, 1 / sqrt(kept.square + cleared.square)
        return cls(
            (kept * scale).where(active, Complex.of(code, 1)), (cleared * scale).where(active, Complex.of(code, 0))
        )

    @property
    def conjugate(self) -> Rotation:
        return Rotation(self.cosine.conjugate, self.sine.conjugate)

    def turn(self, first: Vector, second: Vector, count: Index, stride: Index = 1) -> None:
        with first.code.count(count) as number:
            index = number * stride
            a, b = first[index], second[index]
            first[index] = self.cosine.conjugate * a + self.sine.conjugate * b
            second[index] = self.cosine * b - self.sine * a


class State:
    """Named variables that each lane keeps for itself."""

    def __init__(self, code: Code, **starts: Operand) -> None:
        self._code, self._variables = code, {name: code.variable() for name in starts}
        self.set(**starts)

    def __getattr__(self, name: str) -> Value:
        return self._variables[name].get()

    def set(self, where: Value | None = None, /, **values: Operand) -> None:
        for name, value in values.items():
            variable = self._variables[name]
            variable.set(value if where is None else self._code.select(where, value, variable.get()))


@contextmanager
def each(code: Code, count: int) -> Iterator[Index]:
    """A loop, unless it would run once."""
    if count == 1:
        yield 0
    else:
        with code.count(count) as index:
            yield index
