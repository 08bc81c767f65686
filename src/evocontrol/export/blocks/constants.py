"""The values of an outline that depend on nothing but its gains, as expressions of named constants."""

from __future__ import annotations

import math
from collections.abc import Callable, Mapping
from dataclasses import replace
from itertools import count
from typing import NamedTuple

import numpy as np

from evocontrol.export.blocks.outline import Outline
from evocontrol.trace.statements import PYTHON, Text

# A compiler works these out itself, whatever its options and its library.
_ARITHMETIC = frozenset(["add", "sub", "mul", "div", "neg"])
_LONGEST_INLINED = 48  # characters
_LARGEST = 1e38  # beyond this a float has no room, and a cast to one is undefined
_IN_DOUBLE = replace(PYTHON, number=repr)  # C spells arithmetic on doubles as Python does


class Definition(NamedTuple):
    name: str
    code: str
    note: str


class Constant(NamedTuple):
    value: float
    text: Text | None = None  # None if it follows no named gain, and so is written as a number
    uses: frozenset[str] = frozenset()  # the definitions that its text needs

    @property
    def spelled(self) -> Text:
        return self.text or _IN_DOUBLE.literal(self.value)


class Constants:
    """`word` makes a new identifier of a label. Several outlines with the same gains can share the definitions."""

    def __init__(self, gains: Mapping[str, float], word: Callable[[str], str]) -> None:
        self._word, self._definitions, self._used = word, dict[str, Definition](), set[str]()
        self._numbers = count(1)
        self._gains = [self._defined(name, Constant(value), name) for name, value in gains.items()]

    @property
    def definitions(self) -> list[Definition]:
        """Those that are used, each after those that it uses."""
        return [each for name, each in self._definitions.items() if name in self._used]

    def use(self, constant: Constant) -> Text | None:
        self._used |= constant.uses
        return constant.text

    def of(self, outline: Outline) -> dict[int, Constant]:
        """By their numbers in its graph."""
        graph = outline.graph
        found = dict(enumerate([*self._gains, *map(Constant, graph.constants)], sum(graph.arguments[:-1])))
        for number, (name, places) in enumerate(graph.operations, graph.first_operation):
            if all(place in found for place in places):
                operands = [found[place] for place in places]
                with np.errstate(all="ignore"):
                    own = _applied(name, operands, float(graph.functions[name](*(each.value for each in operands))))
                is_long = own.text is not None and len(own.text.code) > _LONGEST_INLINED
                is_named = number in outline.names and math.isfinite(own.value) and own not in operands
                if is_long or is_named:
                    note = "" if own.text else "worked out from the settings of its block"
                    own = self._defined(outline.names.get(number), own, note)
                found[number] = own
        return found

    def _defined(self, label: str | None, constant: Constant, note: str) -> Constant:
        if not abs(constant.value) < _LARGEST:
            return Constant(constant.value)
        code = constant.spelled.code
        same = (each.name for each in self._definitions.values() if constant.text and each.code == code)
        name = next(same, None) or self._word(label or f"coefficient {next(self._numbers)}")
        self._definitions.setdefault(name, Definition(name, code, note))
        return Constant(constant.value, Text(name), constant.uses | {name})


def _applied(name: str, operands: list[Constant], value: float) -> Constant:
    """A choice, such as `abs` or `max`, is made here. It holds for any nearby gain that a user may type in."""
    if name in ("abs", "min", "max"):
        if chosen := [each for each in operands if each.value == value]:
            return chosen[0]
        name = "neg"
    if name not in _ARITHMETIC or not any(each.text for each in operands):
        return Constant(value)
    if not all(abs(each) < _LARGEST for each in (value, *(operand.value for operand in operands))):
        return Constant(value)
    uses = frozenset[str]().union(*(each.uses for each in operands))
    return Constant(value, _IN_DOUBLE.apply(name, [each.spelled for each in operands]), uses)
