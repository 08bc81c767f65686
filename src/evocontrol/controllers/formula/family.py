"""The family of formulas, and the way from a candidate to a controller and back."""

from __future__ import annotations

import math
from collections.abc import Sequence
from dataclasses import dataclass, replace
from functools import reduce
from itertools import count, islice
from typing import Any, NamedTuple

import numpy as np

from evocontrol.controllers.controller import Controller, Design
from evocontrol.controllers.family import (
    Family,
    Form,
    Survey,
    chosen_features,
    name_tuple,
)
from evocontrol.controllers.formula import printing
from evocontrol.controllers.formula.expression import (
    EXPONENTS,
    OPERATORS,
    Expression,
    bounded,
    nodes,
    size,
    value_of,
    with_leaves,
)
from evocontrol.controllers.formula.trees import FormulaSpace, Grammar
from evocontrol.errors import InputError, unknown_name, whole
from evocontrol.model.fixed import settle
from evocontrol.model.interface import Interface
from evocontrol.trace.tracer import trace

SETTINGS = tuple(dict.fromkeys(operator.setting for operator in OPERATORS.values()))
MAX_SIZE = 200  # nodes of all of a formula's trees
MAX_MEMORY = 16  # values that it keeps between steps
_USUAL_SIZE = 30  # the default limit on nodes, for one tree
_SIZE_OF_EXTRA_TREE = 10  # and what each further input or memory adds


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
    grows = is_nonlinear = True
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

    @property
    def takes_any_features(self) -> bool:
        return self.features is None

    @property
    def has_bias(self) -> bool:
        return True

    @classmethod
    def like(cls, controller: Controller) -> Formula:
        usual, used = cls(memory=len(controller.design.memory)), controller.design.structure.get("size")
        fits = not isinstance(used, int) or used <= usual.bind(controller.design.interface).grammar.max_size
        return usual if fits else replace(usual, max_size=used)

    def bind(self, interface: Interface, survey: Survey | None = None) -> Formulas:
        return Formulas(self, interface)


class Written(NamedTuple):
    """A formula as plain data."""

    size: int
    text: str
    latex: str
    expressions: list[Any]  # for each input and then each memory: a number, a name, or [operator, operand, ...]


class Formulas(Form):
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

    def space(self, survey: Survey) -> FormulaSpace:
        sizes = dict(zip(self.interface.features, survey.feature_sizes, strict=True))
        starts = [entry.start for entry in self.interface.inputs]
        return FormulaSpace(self.grammar, [sizes[name] for name in self.grammar.features], survey.input_sizes, starts)

    def _expressions(self, candidate: np.ndarray) -> list[Expression]:
        """One for each input, then one for each memory that matters. Those memories take the first names."""
        grammar = self.grammar
        expressions = grammar.decoded(candidate)
        needed = grammar.needed(expressions)
        names = {
            grammar.memory[tree - grammar.inputs]: grammar.memory[n] for n, tree in enumerate(needed[grammar.inputs :])
        }
        return [with_leaves(expressions[tree], lambda leaf: names.get(leaf, leaf)) for tree in needed]

    def size(self, candidate: np.ndarray) -> int:
        return sum(map(size, self._expressions(candidate)))

    def written(self, candidate: np.ndarray) -> Written:
        expressions, inputs = self._expressions(candidate), self.grammar.inputs
        equations = list(enumerate(zip(self.interface.input_names + self.grammar.memory, expressions, strict=False)))
        lines = [f"{'next ' * (n >= inputs)}{name} = {printing.text(side)}" for n, (name, side) in equations]
        latex = [
            f"{printing.latex(name)}{'^{+}' * (n >= inputs)} = {printing.latex(side)}" for n, (name, side) in equations
        ]
        return Written(
            sum(map(size, expressions)), "\n".join(lines), r", \quad ".join(latex), _listed(tuple(expressions))
        )

    def controller(self, candidate: np.ndarray) -> Controller:
        interface, expressions, written = self.interface, self._expressions(candidate), self.written(candidate)
        inputs, features = len(interface.inputs), len(interface.features)
        memory = self.grammar.memory[: len(expressions) - inputs]

        def step(signals: list[Any], past: list[Any]) -> list[Any]:
            variables = dict(zip(interface.features + memory, signals + past, strict=True))
            values = [value_of(expression, variables) for expression in expressions]
            return values[:inputs] + [bounded(value) for value in values[inputs:]]

        constants = [node for expression in expressions for node in nodes(expression) if isinstance(node, float)]
        design = Design(
            self.family.name,
            printing.with_meanings(written.text),
            {f"c{number}": constant for number, constant in enumerate(constants, start=1)},
            interface,
            memory,
            trace(step, features, len(memory)),
            trace(lambda *_: [0.0] * len(memory), features, inputs, 1),
            written._asdict(),
        )
        return Controller(design)

    def candidate(self, controller: Controller) -> np.ndarray:
        design, names = controller.design, self.interface.input_names
        if design.family != self.family.name or design.interface.input_names != names:
            raise InputError(
                f"The starting controller ({design.family}, for {', '.join(design.interface.input_names)}) is not a "
                f"formula for this problem's inputs ({', '.join(names)})."
            )
        return self.row(design.structure.get("expressions"))

    def linear_candidate(self, gains: np.ndarray, offsets: np.ndarray, survey: Survey) -> np.ndarray | None:
        expressions = []
        for row, offset in zip(gains.tolist(), offsets.tolist(), strict=True):
            pairs = zip(row, self.interface.features, strict=True)
            terms: list[Any] = [["mul", gain, name] for gain, name in pairs if gain and name in self.grammar.features]
            terms += [offset] * bool(offset or not terms)
            expressions.append(reduce(lambda total, term: ["add", total, term], terms))
        try:
            return self.row(expressions)
        except InputError:  # it is too long, or sums and products are not among its operators
            return None

    def row(self, listed: Any) -> np.ndarray:
        """The candidate for `Written.expressions`, which may come from a file."""
        grammar = self.grammar
        if not isinstance(listed, list) or len(listed) < grammar.inputs:
            raise _damaged()
        if len(listed) > grammar.trees:
            raise InputError(f"The formula has memory. Give ec.Formula(memory={len(listed) - grammar.inputs}).")
        read = [self._read(item, depth=0) for item in listed]
        if (total := sum(map(size, read))) > grammar.max_size:
            raise InputError(f"The formula has {total} nodes. Give ec.Formula(max_size={total}) or more.")
        return grammar.encoded(read + [0.0] * (grammar.trees - len(read)))

    def _read(self, item: Any, depth: int) -> Expression:
        if isinstance(item, str):
            if item not in self.grammar.variables:
                raise unknown_name("variable in the formula", item, self.grammar.variables)
            return item
        if isinstance(item, float) and math.isfinite(item):
            return item
        operator = OPERATORS.get(str(item[0])) if isinstance(item, list) and item else None
        if operator is None or len(item) != 1 + operator.arity or depth > MAX_SIZE:
            raise _damaged()
        if item[0] == "spow" and not (isinstance(item[2], float) and EXPONENTS[0] <= item[2] <= EXPONENTS[1]):
            raise _damaged()
        if item[0] not in self.grammar.operators:
            raise InputError(f"The formula uses {operator.setting}. Add that to the family's operators.")
        return (item[0], *[self._read(operand, depth + 1) for operand in item[1:]])


def _damaged() -> InputError:
    return InputError("The saved formula is damaged: its expressions cannot be read.")


def _listed(expression: Expression) -> Any:
    """As it comes back from JSON."""
    return [_listed(part) for part in expression] if isinstance(expression, tuple) else expression
