"""From a graph to instructions.

Which roundings happen is decided here and never by LLVM, so a result is the same at any lane width, and
whether a value is shared or wide.
"""

from __future__ import annotations

import math
import operator
from collections import Counter
from collections.abc import Callable, Sequence
from functools import lru_cache
from typing import NamedTuple

from evocontrol.codegen.ir import Code, Value
from evocontrol.codegen.maths import basic, circular, exponential, hyperbolic
from evocontrol.codegen.maths.derivatives import with_known_partials
from evocontrol.codegen.sums import WeightedSums, live_operations
from evocontrol.trace.graph import Graph
from evocontrol.trace.table import Table

_ON_REALS: dict[str, Callable[..., Value]] = {
    "add": operator.add, "sub": operator.sub, "mul": operator.mul, "neg": operator.neg, "abs": abs,
    "lt": operator.lt, "le": operator.le, "eq": Value.equals, "ne": Value.differs,
    "min": basic.minimum, "max": basic.maximum, "sign": basic.sign, "copysign": basic.copysign,
    "floor": basic.floor, "ceil": basic.ceil, "fmod": basic.fmod, "sqrt": basic.sqrt,
    "float32": lambda value: value.to("float").to(value.kind),
    "exp": exponential.exp, "expm1": exponential.expm1, "pow": exponential.power,
    "log": exponential.log, "log1p": exponential.log1p,
    "sin": circular.sin, "cos": circular.cos, "tan": circular.tan,
    "asin": circular.asin, "acos": circular.acos, "atan": circular.atan, "atan2": circular.atan2,
    "sinh": hyperbolic.sinh, "cosh": hyperbolic.cosh, "tanh": hyperbolic.tanh,
    "asinh": hyperbolic.asinh, "acosh": hyperbolic.acosh, "atanh": hyperbolic.atanh,
}  # fmt: skip
_ON_CONDITIONS: dict[str, Callable[..., Value]] = {
    "not": operator.invert,
    "and": operator.and_,
    "or": operator.or_,
}
# These turn an error of one ulp into a jump, as in floor(41 × (1/41)), even after some light arithmetic.
_JUMPS = {"floor", "ceil", "fmod", "eq", "ne"}
_LIGHT = {"add", "sub", "neg", "abs"}


def real(value: Value) -> Value:
    """A value as a real of the kernel's precision; a condition becomes 1 or 0."""
    if value.number is not None:
        return value if value.kind == value.code.real else value.code.constant(value.number)
    return value.to(value.code.real)


def truth(value: Value) -> Value:
    """A value as a condition: anything but 0 is true, NaN included."""
    if value.kind == "i1":
        return value
    return value.differs(0) if value.number is None else value.code.constant(value.number != 0, "i1")


def apply(code: Code, name: str, *values: Value) -> Value:
    """One operation of the table. Comparisons and logic give a condition (i1), and the others a real."""
    if name == "inf":
        return code.constant(math.inf)
    if name == "where":
        return code.select(truth(values[0]), real(values[1]), real(values[2]))
    if name in _ON_CONDITIONS:
        return _ON_CONDITIONS[name](*map(truth, values))
    if name == "div":
        a, b = map(real, values)
        return a * (1 / b) if _prefers_reciprocal(a, b, shared=False) else a / b
    operands = [real(value) for value in values]
    return with_known_partials(name, _ON_REALS[name](*operands), *operands)


def read(table: Table, position: Value) -> Value:
    code, position = position.code, real(position)
    inside = basic.at_most(code.select(position > 0, position, 0), len(table.entries) - 1)
    return code.table(table.array).at(inside.to("i32"))


def _prefers_reciprocal(numerator: Value, denominator: Value, shared: bool) -> bool:
    """Whether a multiplication can take this division out of the time loop, or merge it with others."""
    if denominator.kind != "float":
        return False
    return not numerator.steady if denominator.steady else shared


class _Product(NamedTuple):
    """A multiplication that waits to be fused into the sums that use it."""

    left: Value
    right: Value
    negated: bool = False

    def __neg__(self) -> _Product:
        return _Product(self.left, self.right, not self.negated)

    def rounded(self) -> Value:
        return -(self.left * self.right) if self.negated else self.left * self.right

    def plus(self, addend: Value) -> Value:
        return addend.code.fma(-self.left if self.negated else self.left, self.right, addend)


class _GraphStep(NamedTuple):
    number: int
    name: str
    operands: tuple[int, ...]
    only_summed: bool  # nothing but additions and subtractions reads it, directly or negated
    decides_jump: bool
    shares_denominator: bool
    on_size: bool  # the first operand is an absolute value
    rows: WeightedSums | None  # of which it is one


@lru_cache(maxsize=64)
def _plan(graph: Graph) -> list[_GraphStep]:
    """The operations that the outputs need, each with what its uses allow."""
    live = live_operations(graph)[::-1]
    denominators = Counter(operands[1] for _, name, operands, _ in live if name == "div")
    sizes = {number for number, name, _, _ in live if name == "abs"}
    read_plainly, before_jump = set(graph.outputs), set[int]()
    steps = []
    for number, name, operands, rows in live:
        only_summed, decides_jump = number not in read_plainly, number in before_jump
        # A product minus itself must be 0, and not the product's rounding error.
        sums = name in ("add", "sub") and operands[0] != operands[1]
        if not (sums or (name == "neg" and only_summed)):
            read_plainly.update(operands)
        if name in _JUMPS or (decides_jump and name in _LIGHT):
            before_jump.update(operands)
        shares = name == "div" and denominators[operands[1]] > 1
        on_size = not sizes.isdisjoint(operands[:1])
        steps.append(_GraphStep(number, name, operands, only_summed, decides_jump, shares, on_size, rows))
    return steps[::-1]


def _rounded(term: Value | _Product) -> Value:
    return term.rounded() if isinstance(term, _Product) else term


def _fused_sum(step: _GraphStep, a: Value | _Product, b: Value | _Product) -> Value:
    a, b = (term if isinstance(term, _Product) else real(term) for term in (a, b))
    terms = [a, -b if step.name == "sub" else b]
    # Of two products, the later one is likelier to be what the sum waits for.
    if step.operands[0] > step.operands[1]:
        terms.reverse()
    early, late = terms
    if isinstance(late, _Product):
        return late.plus(_rounded(early))
    assert isinstance(early, _Product)
    return early.plus(late)


def _perform(code: Code, step: _GraphStep, terms: list[Value | _Product]) -> Value | _Product:
    values = [term for term in terms if isinstance(term, Value)]
    if len(values) < len(terms):
        return -terms[0] if step.name == "neg" else _fused_sum(step, *terms)
    if step.name == "pow" and step.on_size:
        base, exponent = values[0], real(values[1])
        return with_known_partials("pow", exponential.power(base, exponent, signed=False), base, exponent)
    if step.name not in ("mul", "div"):
        return apply(code, step.name, *values)
    a, b = map(real, values)
    if step.name == "div":
        if step.decides_jump or not _prefers_reciprocal(a, b, step.shares_denominator):
            return a / b
        b = 1 / b
    return _Product(a, b) if step.only_summed and not step.decides_jump else a * b


def emit_reals(code: Code, graph: Graph, *arguments: Sequence[Value]) -> list[Value]:
    return [real(value) for value in emit(code, graph, *arguments)]


def emit(code: Code, graph: Graph, *arguments: Sequence[Value]) -> list[Value]:
    """The graph's outputs. Arguments and results are reals or conditions, each shared or wide."""
    sizes = tuple(map(len, arguments))
    if sizes != graph.arguments:
        raise ValueError(f"expected arguments of sizes {graph.arguments}, got {sizes}")
    inputs = [value for argument in arguments for value in argument]
    terms: dict[int, Value | _Product] = dict(enumerate([*inputs, *map(code.constant, graph.constants)]))
    tables = graph.tables_by_name
    for step in _plan(graph):
        if step.number in terms:  # a row that came with an earlier one
            continue
        operands = [terms[operand] for operand in step.operands]
        if step.rows:
            terms.update(
                zip(step.rows.numbers, step.rows.emit(code, [real(_rounded(o)) for o in operands]), strict=True)
            )
        elif step.name in tables:
            terms[step.number] = read(tables[step.name], _rounded(operands[0]))
        else:
            terms[step.number] = _perform(code, step, operands)
    return [_rounded(terms[output]) for output in graph.outputs]
