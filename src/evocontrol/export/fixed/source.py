"""A program on integers as C statements."""

from __future__ import annotations

from collections import Counter
from collections.abc import Sequence
from typing import NamedTuple

from evocontrol.export.fixed.integers import Integer, IntegerProgram, Routine
from evocontrol.trace.statements import in_rows
from evocontrol.trace.table import Table

_LONGEST_INLINED = 72  # characters
_ENTRIES_IN_LINE = 8
# An operand in `{0}` gets brackets if it has an operator, and one in `{plain[0]}` does not. A call has no operator.
_OPERATORS = {
    "add": "{left} + {1}", "sub": "{left} - {1}", "mul": "{0} * {1}", "neg": "-{0}",
    "lt": "{0} < {1}", "le": "{0} <= {1}", "eq": "{0} == {1}", "and": "{0} && {1}", "or": "{0} || {1}", "not": "!{0}",
    "abs": "{0} < 0 ? -{0} : {0}", "min": "{0} < {1} ? {0} : {1}", "max": "{0} > {1} ? {0} : {1}",
    "where": "{0} ? {1} : {2}", "fmod": "{0} % {1}", "shift": "{0} >> {detail}", "shift_by": "{0} >> {1}",
    "long_shift": "(int32_t)((int16_t)({0} >> 16) >> {rest})",
    "outside": "{0} < {low} || {0} > {high}",
    "byte_outside": "(int8_t)({0} >> 24) < {low} || (int8_t)({0} >> 24) > {high}",
    "low_bits": "{0} & {mask}",
}  # fmt: skip
_CALLS = {
    "scaled": "scaled({plain[0]}, {plain[1]})",
    "rounded": "rounded({plain[0]}, {detail})",
    "scaled_and_rounded": "rounded(scaled({plain[0]}, {plain[1]}), {detail})",
    "upper_product": "upper_product({plain[0]}, {plain[1]})",
    "product": "product({plain[0]}, {plain[1]}, {detail})",
    "saturated_product": "saturated_product({plain[0]}, {plain[1]}, {detail}, {plain[2]})",
    "quotient": "quotient({plain[0]}, {plain[1]}, {detail}, {plain[2]})",
    "entry": "ENTRY({detail}, {plain[0]})",
    "call": "{detail}({plain[0]})",
}
_REPEATS_OPERANDS = {"abs", "min", "max", "outside"}
_ON_CONDITIONS = {"and": 2, "or": 2, "not": 1, "where": 1}  # how many of the first operands


class _Expression(NamedTuple):
    code: str
    operation: str = ""

    @property
    def bracketed(self) -> str:
        return f"({self.code})" if self.operation in _OPERATORS else self.code


class Body(NamedTuple):
    lines: list[str]
    outputs: list[str]  # variables or numbers, so that storing one cannot change another


class IntegerSource:
    """Collects the tables, routines and helpers that its programs need."""

    def __init__(self) -> None:
        self.operations = Counter[str]()
        self.routines: dict[Routine, Body] = {}
        self._tables: dict[Table, str] = {}

    @property
    def tables(self) -> dict[str, list[str]]:
        """The lines of each one's entries."""

        def lines(entries: Sequence[float]) -> list[str]:
            rows = in_rows(entries, _ENTRIES_IN_LINE)
            return [" ".join(f"{entry:.0f}," for entry in row) for row in rows]

        return {name: lines(table.entries) for table, name in self._tables.items()}

    def body(self, program: IntegerProgram, arguments: Sequence[str]) -> Body:
        instructions, lines = program.needed(), list[str]()
        uses = Counter(program.outputs * 2)
        for name, operands, _ in instructions.values():
            uses.update(operands * (1 + (name in _REPEATS_OPERANDS)))
        known = {argument: _Expression(code) for argument, code in zip(program.arguments, arguments, strict=True)}

        def named(value: Integer) -> None:
            variable = f"v{len(lines) + 1}"
            lines.append(f"const {'uint8_t' if value.is_condition else 'int32_t'} {variable} = {known[value].code};")
            known[value] = _Expression(variable)

        def expression(value: Integer, as_number: bool = True) -> _Expression:
            if value.is_constant:
                return _Expression(str(value.low))
            # C would compute with a condition in an int, which has only 16 bits on an AVR.
            is_short = as_number and value.is_condition
            return _Expression(f"(int32_t){known[value].bracketed}") if is_short else known[value]

        for argument in program.arguments:
            if uses[argument] > 1 and not known[argument].code.isidentifier():
                named(argument)
        for result, (name, operands, detail) in instructions.items():
            given = [expression(operand, n >= _ON_CONDITIONS.get(name, 0)) for n, operand in enumerate(operands)]
            if name in ("where", "shift_by") and operands[-2].is_constant:
                given[-2] = _Expression(f"(int32_t){given[-2].bracketed}")
            if name == "scaled" and not operands[1].is_constant:
                given[1] = _Expression(f"(uint16_t){given[1].bracketed}")
            known[result] = self._expression(name, given, detail)
            if uses[result] > 1 or len(known[result].code) > _LONGEST_INLINED:
                named(result)
        return Body(lines, [expression(output, False).code for output in program.outputs])

    def _expression(self, name: str, operands: Sequence[_Expression], detail: object) -> _Expression:
        self.operations[name] += 1
        more = {}
        if isinstance(detail, tuple):
            # The highest byte often tells, which is a quarter of the work for an 8-bit processor.
            by_byte = detail[0] % 2**24 == (detail[1] + 1) % 2**24 == 0
            more = {"low": detail[0] >> 24 * by_byte, "high": detail[1] >> 24 * by_byte}
            name = "byte_outside" if by_byte else name
        elif isinstance(detail, Table):
            detail = self._tables.setdefault(detail, f"table{len(self._tables) + 1}")
        elif isinstance(detail, Routine):
            if detail not in self.routines:
                self.routines[detail] = self.body(detail.program, ["x"])
            detail = detail.name
        elif isinstance(detail, int) and detail:
            more = {"mask": 2**detail - 1, "rest": detail - 16}
            name = "long_shift" if name == "shift" and detail > 16 else name  # an AVR would shift bit by bit
            self.operations["rounded"] += name == "scaled"
            name = "scaled_and_rounded" if name == "scaled" else name
        first = operands[0]
        code = (_OPERATORS.get(name) or _CALLS[name]).format(
            *(operand.bracketed for operand in operands),
            plain=[operand.code for operand in operands],
            left=first.code if first.operation in ("add", "sub") else first.bracketed,
            detail=detail,
            **more,
        )
        return _Expression(code, name)
