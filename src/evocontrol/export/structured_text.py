"""A controller as one IEC 61131-3 function block.

It keeps to what vendors spell alike. SEL, MIN, MAX, LIMIT and EXPT are left out, since some compilers want their
arguments named and others refuse that.
"""

from __future__ import annotations

import math
import re
from collections import Counter
from collections.abc import Callable, Sequence
from typing import Any, NamedTuple

import numpy as np
from msgspec.structs import replace

from evocontrol.controllers.controller import Controller, Design
from evocontrol.export.arithmetic import DOUBLE, FLOAT, MIXED, Precision, Rounded, with_rounding
from evocontrol.export.elementary import FORMULAS, Dialect, ElementaryLaw, Guarded, as_design, both, elementary
from evocontrol.export.precision import ChosenPrecision
from evocontrol.export.text import comment, description, identifiers, render
from evocontrol.model.traced import TracedProblem
from evocontrol.trace.graph import Graph
from evocontrol.trace.signal import Signal, apply, where
from evocontrol.trace.statements import ATOM, LOGIC, UNARY, Language, Text, in_rows

ST_PRECISIONS: dict[str, Precision] = {
    "float": FLOAT._replace(meaning="REAL throughout"),
    "mixed": MIXED._replace(meaning="REAL signals, with memory and arithmetic in LREAL"),
    "double": DOUBLE._replace(meaning="LREAL throughout, the signals too"),
}
_LONGEST_INLINED = 72  # characters
_ENTRIES_IN_LINE = 6
_ROOM = 1e6  # a result within this factor of the stand-in for infinity is taken to come of it


class _Type(NamedTuple):
    name: str
    numpy: type[np.floating]
    huge: float  # stands for infinity, which a PLC has no literal for and may stop at


_TYPES = {"float": _Type("REAL", np.float32, 1e30), "double": _Type("LREAL", np.float64, 1e300)}


def _tanh(x: Any) -> Any:
    return 1 - 2 / (np.exp(2 * x) + 1)


def _remainder(a: Any, b: Any) -> Any:
    rest = abs(a) - np.floor(abs(a) / abs(b)) * abs(b)
    return where(b == 0, math.nan, np.copysign(np.maximum(rest, 0.0), a))


def _dialect(kind: _Type) -> Dialect:
    """No operation gets an argument outside its domain, even in a branch that is not taken."""
    huge, whole_from = kind.huge, 1 / float(np.finfo(kind.numpy).eps)

    def divide(a: Guarded, b: Guarded) -> tuple[Any, Any]:
        if b.least > 0 or not isinstance(b.signal, Signal):
            return a.signal / b.signal, False
        is_zero, endless = b.signal == 0, where(a.signal < 0, -huge, huge)
        return where(is_zero, endless, a.signal / where(is_zero, 1.0, b.signal)), both(is_zero, a.signal == 0)

    def root(x: Guarded) -> tuple[Any, Any]:
        is_negative = x.least < 0 and x.signal < 0
        return np.sqrt(where(is_negative, 0.0, x.signal)), is_negative

    def logarithm(x: Guarded) -> tuple[Any, Any]:
        is_positive = x.least > 0 or x.signal > 0
        return where(is_positive, np.log(where(is_positive, x.signal, 1.0)), -huge), x.least < 0 and x.signal < 0

    def exponential(x: Guarded) -> tuple[Any, Any]:
        return np.exp(where(x.signal < math.log(huge), x.signal, math.log(huge))), False

    def floor(x: Guarded) -> tuple[Any, Any]:
        # The operation is written as a conversion to DINT, which goes to the nearest; either way this gives the floor.
        is_small = abs(x.signal) < whole_from
        small = where(is_small, x.signal, 0.0)
        if whole_from < 2**31:
            near = apply("floor", small)
        else:
            upper = apply("floor", small / 2**24) * 2**24
            near = upper + apply("floor", small - upper)
        return where(is_small, where(near > small, near - 1, near), x.signal), False

    formulas: dict[str, Callable[..., Any]] = {
        "min": lambda a, b: where(a < b, a, b),
        "max": lambda a, b: where(a > b, a, b),
        "tanh": _tanh,
        "fmod": _remainder,
    }
    return Dialect(
        formulas={**FORMULAS, **formulas},
        guards={"div": divide, "sqrt": root, "log": logarithm, "exp": exponential, "floor": floor},
        table_position=lambda position, last: np.floor(np.minimum(np.maximum(position, 0.0), last)),
        is_unusable=lambda result: abs(result) >= huge / _ROOM,
    )


def _law(design: Design, kind: _Type) -> ElementaryLaw:
    """With constants that the type can spell."""
    tiny = float(np.finfo(kind.numpy).tiny)

    def spelled(graph: Graph) -> Graph:
        constants = (min(max(value, -kind.huge), kind.huge) * (abs(value) >= tiny) for value in graph.constants)
        return replace(graph, constants=tuple(constants))

    return ElementaryLaw(*map(spelled, elementary(design, _dialect(kind))))


def as_structured_text(controller: Controller, precision: Precision) -> Controller:
    """The controller that computes as the function block does."""
    plain = Controller(as_design(controller.design, _law(controller.design, _TYPES[precision.inside])))
    return Rounded(with_rounding(plain, precision).design, with_rounding(controller, precision).unrounded.design)


class _Spelling(Language):
    def literal(self, value: float) -> Text:
        return _signless(super().literal(value))

    def apply(self, name: str, operands: Sequence[Text]) -> Text:
        return _signless(super().apply(name, operands))


def _signless(text: Text) -> Text:
    """Some compilers refuse a minus sign after another operator."""
    return Text(f"({text.code})") if text.binding == UNARY and text.code.startswith("-") else text


def _number(kind: _Type, value: float) -> str:
    """With the decimal point that the standard asks for."""
    digits, _, exponent = str(kind.numpy(min(max(value, -kind.huge), kind.huge)) + 0).partition("e")
    return digits + ".0" * ("." not in digits) + (f"E{int(exponent):+d}" if exponent else "")


class _Statements(NamedTuple):
    lines: list[str]
    results: list[str]  # of variables that no memory is, and of numbers
    undefined: str  # the condition, if they can be


class _Body:
    """Turns graphs into statements, and collects the variables that those need."""

    def __init__(self, kind: _Type) -> None:
        self.kind, self.variables, self.tables = kind, dict[str, str](), dict[tuple[float, ...], str]()
        self.language = _Spelling(
            number=lambda value: _number(kind, value),
            functions={"log": "LN", **{name: name.upper() for name in ("abs", "sqrt", "exp", "sin", "cos", "atan")}},
            logic={"and": " AND ", "or": " OR ", "not": "NOT "},
            as_number=f"INT_TO_{kind.name}(BOOL_TO_INT({{condition}}))",
            choice="", assignment="", condition_assignment="", table=("", ""), entry="",
        )  # fmt: skip

    def variable(self, is_condition: bool) -> Text:
        self.variables[name := f"v{len(self.variables) + 1}"] = "BOOL" if is_condition else self.kind.name
        return Text(name, ATOM, is_condition)

    def statements(self, graph: Graph, *arguments: Sequence[str]) -> _Statements:
        language, kind, needed, lines = self.language, self.kind.name, graph.needed(), list[str]()
        live = {n: entry for n, entry in enumerate(graph.operations, graph.first_operation) if n in needed}
        uses = Counter([*graph.outputs[:-1] * 2, *(operand for _, operands in live.values() for operand in operands)])
        given = [*(Text(name) for names in arguments for name in names), *map(language.literal, graph.constants)]
        values, tables = dict(enumerate(given)), graph.tables_by_name

        def named(value: Text) -> Text:
            variable = self.variable(value.is_condition)
            lines.append(f"{variable.code} := {value.code};")
            return variable

        for number, (name, operands) in live.items():
            texts = [values[operand] for operand in operands]
            if name == "where":
                value, yes, no = self.variable(False), language.real(texts[1]).code, language.real(texts[2]).code
                condition = language.truth(texts[0]).code
                lines.append(f"IF {condition} THEN {value.code} := {yes}; ELSE {value.code} := {no}; END_IF;")
                values[number] = value
                continue
            if name in tables:
                table = self.tables.setdefault(tables[name].entries, f"table{len(self.tables) + 1}")
                value = Text(f"{table}[{kind}_TO_DINT({language.real(texts[0]).code})]")
            elif name == "floor":
                value = Text(f"DINT_TO_{kind}({kind}_TO_DINT({language.real(texts[0]).code}))")
            else:
                value = language.apply(name, texts)
            values[number] = named(value) if uses[number] > 1 or len(value.code) > _LONGEST_INLINED else value
        *outputs, undefined = graph.outputs
        # A memory that is copied to another is named first, since it may be overwritten before that.
        results = [language.real(named(values[n]) if n < sum(graph.arguments) else values[n]).code for n in outputs]
        condition = language.truth(values[undefined]).within(LOGIC)
        if sum(graph.arguments) <= undefined < graph.first_operation:
            condition = "TRUE" if graph.constants[undefined - sum(graph.arguments)] else ""
        return _Statements(list(map(_with_st_operators, lines)), results, _with_st_operators(condition))

    def table_lines(self, entries: Sequence[float]) -> list[str]:
        rows = in_rows(entries, _ENTRIES_IN_LINE)
        return [", ".join(map(self.language.number, row)) for row in rows]


def _with_st_operators(code: str) -> str:
    return code.replace(" == ", " = ").replace(" != ", " <> ")


def st_comment(text: str) -> str:
    """Comments nest in structured text, so neither of their brackets may stand in one. Nor may a pragma's."""
    return re.sub(r"(?<=\()(?=\*)|(?<=\*)(?=\))", " ", comment(text)).translate(str.maketrans("{}", "[]"))


def st_files(
    controller: Controller, problem: TracedProblem | None, name: str, choice: ChosenPrecision
) -> dict[str, str]:
    design, interface, precision = controller.design, controller.design.interface, choice.precision
    inside, outside = _TYPES[precision.inside], _TYPES[precision.signals]

    def variables(prefix: str, names: Sequence[str]) -> list[str]:
        """The prefix keeps a name from being a keyword, of the standard or of any vendor."""
        return [f"{prefix}_{word.lower()}" for word in identifiers(names)]

    def converted(code: str, source: _Type, target: _Type) -> str:
        return code if source == target else f"{source.name}_TO_{target.name}({code})"

    signals = variables("pv", interface.readings) + variables("sp", interface.setpoints)
    widened = [converted(signal, outside, inside) for signal in signals]
    memory, held = variables("mem", design.memory), variables("held", interface.input_names)
    law, body, units = _law(design, inside), _Body(inside), problem.units if problem else {}
    start = body.statements(law.start, widened, held, ["handover"]) if memory else None
    text = render(
        "controller.st",
        block=f"FB_{re.sub('_+', '_', name).rstrip('_')}",
        description=description(design, units, str(choice)),
        labels=[f"{n} [{units[n]}]" if n in units else n for n in interface.readings + interface.setpoints],
        design=design,
        interface=interface,
        signals=signals,
        memory=memory,
        held=held,
        outputs=variables("out", interface.input_names),
        tracked=variables("track", interface.input_names),
        inside=inside,
        outside=outside,
        converted=converted,
        number=lambda value: _number(outside, value),
        st_comment=st_comment,
        start=start,
        step=body.statements(law.step, widened, memory),
        body=body,
    )
    return {f"{name}.st": text}
