"""The family of formulas, and the way from a candidate to a controller and back."""

from __future__ import annotations

import math
from collections.abc import Sequence
from dataclasses import dataclass
from itertools import count, islice
from typing import Any

import numpy as np

from evocontrol.controllers.controller import Controller, Design
from evocontrol.controllers.family import Family, Form, Survey, chosen_features, name_tuple, settle
from evocontrol.controllers.formula import printing
from evocontrol.controllers.formula.expression import EXPONENTS, OPERATORS, Expression, bounded, nodes, size, value_of
from evocontrol.controllers.formula.trees import Grammar, Space
from evocontrol.errors import InputError, unknown_name, whole
from evocontrol.model.interface import Interface
from evocontrol.trace.tracer import trace

SETTINGS = tuple(dict.fromkeys(operator.setting for operator in OPERATORS.values()))
MAX_SIZE, MAX_MEMORY = 200, 16
_USUAL_SIZE, _SIZE_OF_EXTRA_TREE = 30, 10


@dataclass(frozen=True)
class Formula(Family):
    """One expression for each input, over the problem's features. The search finds its form and its constants.

    Args:
        operators: Those that may be used, of + - * / abs sign ssqrt ssquare spow min max tanh sin cos.
        memory: How many variables may carry a value to the next step. Each starts at 0 and has its own expression.
        max_size: The most operators, variables and constants in all. By default 30, and 10 more for each further
            input or memory.
        features: Those that may be used; by default all.
    """

    name = "formula"
    default_search = "gp"
    operators: Sequence[str] = SETTINGS
    memory: int = 0
    max_size: int | None = None
    features: Sequence[str] | None = None

    def __post_init__(self) -> None:
        try:
            given = self.operators.replace(",", " ").split() if isinstance(self.operators, str) else [*self.operators]
        except TypeError:
            raise InputError(f"operators must be a list such as ['+', 'abs'], but is {self.operators!r}.") from None
        if unknown := [name for name in given if name not in SETTINGS]:
            raise unknown_name("operator", unknown[0], SETTINGS)
        if not given:
            raise InputError(f"operators is empty. Choose from: {', '.join(SETTINGS)}.")
        settle(
            self,
            operators=tuple(name for name in SETTINGS if name in given),
            memory=whole(self.memory, "memory", least=0, most=MAX_MEMORY),
            max_size=None if self.max_size is None else whole(self.max_size, "max_size", most=MAX_SIZE),
            features=name_tuple(self.features),
        )

    def bind(self, interface: Interface, survey: Survey | None = None) -> Formulas:
        return Formulas(self, interface)


class Formulas(Form):
    block = "formula"
    family: Formula

    def __init__(self, family: Formula, interface: Interface) -> None:
        super().__init__(family, interface)
        inputs, taken = len(interface.inputs), {*interface.features, *interface.input_names}
        most = family.max_size or min(MAX_SIZE, _USUAL_SIZE + _SIZE_OF_EXTRA_TREE * (inputs + family.memory - 1))
        if most < inputs:
            raise InputError(f"Formulas for {inputs} inputs need at least {inputs} nodes, but max_size is {most}.")
        self.grammar = Grammar(
            chosen_features(family.features, interface),
            tuple(islice((name for n in count(1) if (name := f"m{n}") not in taken), family.memory)),
            inputs,
            tuple(name for name, operator in OPERATORS.items() if operator.setting in family.operators),
            most,
        )

    def space(self, survey: Survey) -> Space:
        sizes = dict(zip(self.interface.features, survey.feature_sizes, strict=True))
        starts = [entry.start for entry in self.interface.inputs]
        return Space(self.grammar, [sizes[name] for name in self.grammar.features], survey.input_sizes, starts)

    def _equations(self, candidate: np.ndarray) -> list[tuple[str, Expression]]:
        """Each input, then each memory that matters, with its expression."""
        names, expressions = self.interface.input_names + self.grammar.memory, self.grammar.decoded(candidate)
        return [(names[tree], expressions[tree]) for tree in self.grammar.needed(expressions)]

    def size(self, candidate: np.ndarray) -> int:
        return sum(size(expression) for _, expression in self._equations(candidate))

    def controller(self, candidate: np.ndarray) -> Controller:
        faces, equations = self.interface, self._equations(candidate)
        inputs, features = len(faces.inputs), len(faces.features)
        memory = tuple(name for name, _ in equations[inputs:])

        def step(signals: list[Any], past: list[Any]) -> list[Any]:
            variables = dict(zip(faces.features + memory, signals + past, strict=True))
            values = [value_of(expression, variables) for _, expression in equations]
            return values[:inputs] + [bounded(value) for value in values[inputs:]]

        parts = [node for _, expression in equations for node in nodes(expression)]
        constants = [part for part in parts if isinstance(part, float)]
        lines = [f"{'next ' * (n >= inputs)}{name} = {printing.text(e)}" for n, (name, e) in enumerate(equations)]
        used = {part[0] for part in parts if isinstance(part, tuple)}
        if meanings := [meaning for name, meaning in printing.MEANINGS.items() if name in used]:
            lines.append(f"where {'; '.join(meanings)}")
        latex = [
            f"{printing.latex(name)}{'^{+}' * (n >= inputs)} = {printing.latex(expression)}"
            for n, (name, expression) in enumerate(equations)
        ]
        listed = [_listed(expression) for _, expression in equations]
        design = Design(
            self.family.name,
            "\n".join(lines),
            {f"c{number}": constant for number, constant in enumerate(constants, start=1)},
            faces,
            memory,
            trace(step, features, len(memory)),
            trace(lambda *_: [0.0] * len(memory), features, inputs, 1),
            {"expressions": listed, "size": len(parts), "latex": r", \quad ".join(latex)},
        )
        return Controller(design)

    def candidate(self, controller: Controller) -> np.ndarray:
        design, grammar = controller.design, self.grammar
        if design.family != self.family.name or set(design.interface.input_names) != set(self.interface.input_names):
            raise InputError(
                f"The starting controller ({design.family}, for {', '.join(design.interface.input_names)}) is not a "
                f"formula for this problem's inputs ({', '.join(self.interface.input_names)})."
            )
        if len(design.memory) > len(grammar.memory):
            raise InputError(f"The starting formula has memory. Give ec.Formula(memory={len(design.memory)}).")
        listed = design.structure.get("expressions")
        if not isinstance(listed, list) or len(listed) != grammar.inputs + len(design.memory):
            raise _damaged()
        names = {name: name for name in grammar.features} | dict(zip(design.memory, grammar.memory, strict=False))
        read = [self._read(item, names, depth=0) for item in listed]
        if (total := sum(map(size, read))) > grammar.max_size:
            raise InputError(f"The starting formula has {total} nodes. Give ec.Formula(max_size={total}) or more.")
        ordered = [read[design.interface.input_names.index(name)] for name in self.interface.input_names]
        return grammar.encoded(ordered + read[grammar.inputs :] + [0.0] * (grammar.trees - len(read)))

    def _read(self, item: Any, names: dict[str, str], depth: int) -> Expression:
        """An expression from a file, checked against this grammar."""
        if isinstance(item, str):
            if item not in names:
                raise unknown_name("feature in the starting formula", item, self.grammar.features)
            return names[item]
        if isinstance(item, float) and math.isfinite(item):
            return item
        operator = OPERATORS.get(str(item[0])) if isinstance(item, list) and item else None
        if operator is None or len(item) != 1 + operator.arity or depth > MAX_SIZE:
            raise _damaged()
        if item[0] == "spow" and not (isinstance(item[2], float) and EXPONENTS[0] <= item[2] <= EXPONENTS[1]):
            raise _damaged()
        if item[0] not in self.grammar.operators:
            raise InputError(f"The starting formula uses {operator.setting}. Add that to the family's operators.")
        return (item[0], *[self._read(operand, names, depth + 1) for operand in item[1:]])


def _damaged() -> InputError:
    return InputError("The starting controller is damaged: its structure does not hold its expressions.")


def _listed(expression: Expression) -> Any:
    """As it comes back from JSON."""
    return [_listed(part) for part in expression] if isinstance(expression, tuple) else expression
