"""A graph as readable statements, in any language that has infix arithmetic."""

from __future__ import annotations

import math
from collections import Counter
from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass
from typing import NamedTuple

from evocontrol.trace.graph import Graph
from evocontrol.trace.table import Table

# How tightly an expression binds.
CHOICE, LOGIC, COMPARISON, SUM, PRODUCT, UNARY, ATOM = range(7)
LONGEST_INLINED = 72  # characters
_ENTRIES_IN_LINE = 4
_INFIX = {
    "add": ("+", SUM), "sub": ("-", SUM), "mul": ("*", PRODUCT), "div": ("/", PRODUCT),
    "lt": ("<", COMPARISON), "le": ("<=", COMPARISON), "eq": ("==", COMPARISON), "ne": ("!=", COMPARISON),
}  # fmt: skip
OPERATORS = frozenset([*_INFIX, "neg", "and", "or", "not", "where", "inf"])  # the operations that need no function


def in_rows(entries: Sequence[float], width: int) -> list[Sequence[float]]:
    """A table's entries, so many to a line of source."""
    return [entries[first : first + width] for first in range(0, len(entries), width)]


class Text(NamedTuple):
    code: str
    binding: int = ATOM
    is_condition: bool = False

    def within(self, binding: int) -> str:
        return self.code if self.binding >= binding else f"({self.code})"


@dataclass(frozen=True)
class Language:
    number: Callable[[float], str]
    functions: Mapping[str, str]  # an operation's function; this overrides an infix form
    logic: Mapping[str, str]  # and, or, not
    choice: str  # of `condition`, `yes` and `no`
    as_number: str  # of a `condition`
    assignment: str  # of `name` and `value`
    condition_assignment: str
    table: tuple[str, str]  # the lines before and after its entries, of `name`
    entry: str  # of `table`, `position` and `last`

    def literal(self, value: float) -> Text:
        code = self.number(value)
        return Text(code, UNARY if code.startswith("-") else ATOM)

    def declared(self, name: str, entries: Sequence[float]) -> list[str]:
        rows = in_rows(entries, _ENTRIES_IN_LINE)
        return [
            self.table[0].format(name=name),
            *(f"    {', '.join(map(self.number, row))}," for row in rows),
            self.table[1],
        ]

    def real(self, value: Text) -> Text:
        return Text(self.as_number.format(condition=value.code), UNARY) if value.is_condition else value

    def truth(self, value: Text) -> Text:
        return value if value.is_condition else Text(f"{value.within(SUM)} != {self.number(0)}", COMPARISON, True)

    def assigned(self, name: str, value: Text) -> str:
        return (self.condition_assignment if value.is_condition else self.assignment).format(
            name=name, value=value.code
        )

    def operation(self, name: str, operands: Sequence[Text], tables: Mapping[str, Table]) -> Text:
        """As `apply`, or the reading of one of a graph's tables."""
        if name not in tables:
            return self.apply(name, operands)
        position = self.real(operands[0]).within(ATOM)
        return Text(self.entry.format(table=name, position=position, last=len(tables[name].entries) - 1))

    def apply(self, name: str, operands: Sequence[Text]) -> Text:
        if name == "inf":
            return self.literal(float("inf"))
        if name == "not":
            return Text(self.logic[name] + self.truth(operands[0]).within(ATOM), LOGIC, True)
        if name in self.logic:
            return Text(self.logic[name].join(self.truth(o).within(COMPARISON) for o in operands), LOGIC, True)
        if name == "where":
            yes, no = (self.real(operand).within(SUM) for operand in operands[1:])
            return Text(self.choice.format(condition=self.truth(operands[0]).within(LOGIC), yes=yes, no=no), CHOICE)
        values = [self.real(operand) for operand in operands]
        if name in self.functions:
            return Text(f"{self.functions[name]}({', '.join(value.code for value in values)})")
        if name == "neg":
            return Text(f"-{values[0].within(ATOM)}", UNARY)
        # Rounding depends on the order of operations, so the right side keeps its brackets.
        symbol, binding = _INFIX[name]
        left, right = values[0].within(max(binding, SUM)), values[1].within(binding + 1)
        return Text(f"{left} {symbol} {right}", binding, binding == COMPARISON)


PYTHON = Language(
    number=lambda value: repr(float(value)) if math.isfinite(value) else "-_INF" if value < 0 else "_INF",
    functions={},
    logic={"and": " and ", "or": " or ", "not": "not "},
    choice="{yes} if {condition} else {no}",
    as_number="float({condition})",
    assignment="{name} = {value}",
    condition_assignment="{name} = {value}",
    table=("{name} = (", ")"),
    entry="{table}[int(min({position}, {last})) if {position} > 0 else 0]",
)


class Statements(NamedTuple):
    lines: list[str]
    outputs: list[str]
    operations: set[str]


def statements(graph: Graph, language: Language, *arguments: Sequence[str]) -> Statements:
    """Lines that name what is long or used twice, and then an expression for each output."""
    needed, first = graph.needed(), graph.first_operation
    live = {number: entry for number, entry in enumerate(graph.operations, first) if number in needed}
    uses = Counter([*graph.outputs, *(operand for _, operands in live.values() for operand in operands)])
    used = {name for name, _ in live.values()}
    tables = {name: table for name, table in graph.tables_by_name.items() if name in used}
    uses.update(operands[0] for name, operands in live.values() if name in tables)  # an entry repeats its position
    given = [*(Text(name) for names in arguments for name in names), *map(language.literal, graph.constants)]
    values, lines = dict(enumerate(given)), list[str]()
    for number, (name, operands) in live.items():
        value = language.operation(name, [values[operand] for operand in operands], tables)
        if operands and (uses[number] > 1 or len(value.code) > LONGEST_INLINED):
            variable = f"v{len(lines) + 1}"
            lines.append(language.assigned(variable, value))
            value = Text(variable, ATOM, value.is_condition)
        values[number] = value
    outputs = [language.real(values[output]).code for output in graph.outputs]
    declared = [line for name, table in tables.items() for line in language.declared(name, table.entries)]
    return Statements(declared + lines, outputs, used)
