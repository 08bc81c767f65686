"""Graphs to CasADi and back. CasADi takes a quarter of a second to import, so import this module late."""

from __future__ import annotations

import math
import sys
from collections.abc import Callable, Sequence
from functools import partial
from typing import Any

import casadi

from evocontrol.trace.graph import Graph
from evocontrol.trace.operations import OPERATIONS
from evocontrol.trace.signal import Signal, Tape, apply, power
from evocontrol.trace.table import Table

# CasADi has no tables and cannot round to 32 bits. It carries both along as its `remainder`, which no graph holds,
# and the divisor tells which is meant.
_FIRST_TABLE_MARK = 2
_FLOAT32_MARK = sys.float_info.max
_RENAMED = {"abs": "FABS", "min": "FMIN", "max": "FMAX"}
_CODES = {
    name: getattr(casadi, f"OP_{_RENAMED.get(name, name.upper())}")
    for name in OPERATIONS
    if name not in ("inf", "where", "float32")
}


def _to_casadi(name: str, *operands: Any) -> Any:
    if name == "inf":
        return casadi.SX(math.inf)
    if name == "where":
        return casadi.if_else(*operands)
    if name == "float32":
        return casadi.remainder(operands[0], _FLOAT32_MARK)  # the value itself, with a slope of 1
    # Up to 3.8.0, CasADi folds `not not x` to x, and takes the first operand of copysign to be positive in its slope.
    if name == "not" and operands[0].is_op(casadi.OP_NOT):
        return operands[0].dep(0) != 0
    if name == "copysign":
        return casadi.copysign(casadi.fabs(operands[0]), operands[1])
    return (casadi.SX.unary if len(operands) == 1 else casadi.SX.binary)(_CODES[name], *operands)


def _marked(table: Table, number: int, position: Any) -> Any:
    """A reading that CasADi only carries along. Its slope is rightly zero."""
    if position.is_constant():
        return casadi.SX(table(float(position)))
    return casadi.remainder(casadi.floor(position), number + _FIRST_TABLE_MARK)


def expressions(graph: Graph, read: Callable[[Table, int, Any], Any] = _marked) -> tuple[list[Any], Any]:
    """A column of SX symbols for each argument, and the column of outputs. `read` stands in for the tables."""
    symbols = [casadi.SX.sym(f"a{number}", size) for number, size in enumerate(graph.arguments)]
    tables = {name: partial(read, table, n) for n, (name, table) in enumerate(graph.tables_by_name.items())}

    def perform(name: str, *operands: Any) -> Any:
        return tables[name](*operands) if name in tables else _to_casadi(name, *operands)

    outputs = graph.walk([symbol.nonzeros() for symbol in symbols], casadi.SX, perform)
    return symbols, casadi.SX(casadi.vcat(outputs))


def _one_side(condition: Signal, value: Signal) -> Signal:
    sides: list[Any] = [value, 0.0]
    while condition.operation == "not":
        condition, sides = condition.operands[0], sides[::-1]
    return apply("where", condition, *sides)


def _add(a: Signal, b: Signal) -> Signal:
    # CasADi writes a choice as the sum of its two sides, each zero where it is not taken.
    if a.operation == b.operation == "where" and a.operands[0] is b.operands[0]:
        for then, otherwise in [(a, b), (b, a)]:
            if then.operands[2].number == 0 == otherwise.operands[1].number:
                return apply("where", a.operands[0], then.operands[1], otherwise.operands[2])
    return a + b


_FROM_CASADI: dict[int, Callable[..., Any]] = {
    **{code: partial(apply, name) for name, code in _CODES.items()},
    casadi.OP_ADD: _add,
    casadi.OP_COPYSIGN: lambda x, y: apply("copysign", x.operands[0] if x.operation == "abs" else x, y),
    casadi.OP_IF_ELSE_ZERO: _one_side,
    casadi.OP_REMAINDER: lambda x, _: apply("float32", x),
    casadi.OP_SQ: lambda x: x * x,
    casadi.OP_TWICE: lambda x: x + x,
    casadi.OP_INV: lambda x: 1.0 / x,
    casadi.OP_CONSTPOW: lambda x, n: power(x, n.number if n.operation == "constant" else n),
}


def to_graph(symbols: Sequence[Any], outputs: Any, tables: Sequence[Table]) -> Graph:
    """The graph of a column of SX expressions, which came of a graph with these tables."""
    function = casadi.Function("traced", symbols, [casadi.densify(outputs)], {"cse": True})
    tape = Tape([symbol.numel() for symbol in symbols])
    work: dict[int, Signal] = {}
    results: dict[int, Signal] = {}
    for k in range(function.n_instructions()):
        code, sources = function.instruction_id(k), function.instruction_input(k)
        target = function.instruction_output(k)
        if code == casadi.OP_OUTPUT:
            results[target[1]] = work[sources[0]]
        elif code == casadi.OP_INPUT:
            work[target[0]] = tape.arguments[sources[0]][sources[1]]
        elif code == casadi.OP_CONST:
            work[target[0]] = _constant(tape, function.instruction_constant(k))
        elif code == casadi.OP_REMAINDER and work[sources[1]].number != _FLOAT32_MARK:
            position, mark = (work[source] for source in sources)
            position = position.operands[0] if position.operation == "floor" else position
            work[target[0]] = tape.read(tables[int(mark.number) - _FIRST_TABLE_MARK], position)
        else:
            work[target[0]] = tape.signal(_FROM_CASADI[code](*[work[source] for source in sources]))
    return tape.graph([results[position] for position in range(len(results))])


def _constant(tape: Tape, number: float) -> Signal:
    if not math.isinf(number):
        return tape.signal(number)
    return tape.record("inf", ()) if number > 0 else -tape.record("inf", ())
