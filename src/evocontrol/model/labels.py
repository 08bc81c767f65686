"""What specs are called where they are printed or chosen."""

from __future__ import annotations

import ast
import linecache
import re
from collections.abc import Callable, Hashable
from functools import lru_cache
from types import CodeType
from typing import Any

from evocontrol.errors import InputError
from evocontrol.model.specs import Spec

_LONGEST_EXPRESSION = 44  # characters, so that a row of a verdict fits on a line
_UNKNOWN = "..."


class Labels:
    """Gives a problem's specs their labels. Metrics that read alike but differ get a number, from the second on."""

    def __init__(self, meaning: Callable[[Spec], Hashable]) -> None:
        """`meaning` gives something that is equal for two metrics if they compute the same."""
        self._meaning = lru_cache(maxsize=None)(meaning)
        self._kinds: dict[str, list[Spec]] = {}
        self._named: dict[str, str] = {}

    def __call__(self, spec: Spec) -> str:
        text = spec.describe(self)
        if len(list(spec.parts())) == 1:
            kinds = self._kinds.setdefault(text, [spec])
            alike = (n for n, other in enumerate(kinds) if other is spec or self._meaning(other) == self._meaning(spec))
            if (number := next(alike, len(kinds))) == len(kinds):
                kinds.append(spec)
            text += f" #{number + 1}" if number else ""
        if spec.given_name is None:
            return text
        if self._named.setdefault(spec.given_name, text) != text:
            raise InputError(f"Two different specs are named {spec.given_name!r}. Rename one of them.")
        return spec.given_name


def function_label(function: Any) -> str:
    """Its name or, for a lambda whose source is at hand, its expression without `s.` and `np.`."""
    if (name := getattr(function, "__name__", _UNKNOWN)) != "<lambda>":
        return str(name)
    if (node := _definition(function.__code__)) is None:
        return _UNKNOWN
    prefixes = "|".join(["np", "math", *(argument.arg for argument in node.args.args[:1])])
    text = re.sub(rf"(?<![\w.])({prefixes})\.", "", ast.unparse(node.body)).replace(" ** ", "**")
    if len(text) <= _LONGEST_EXPRESSION:
        return text
    text = text[: _LONGEST_EXPRESSION - len(_UNKNOWN)].rpartition(" ")[0]
    return f"{text} {_UNKNOWN}".lstrip() + ")" * (text.count("(") - text.count(")"))


def _definition(code: CodeType) -> ast.Lambda | None:
    """The innermost lambda of its file whose body holds all of the code's instructions."""
    spans = [
        ((line, column), (last, end))
        for line, last, column, end in code.co_positions()
        if line and last and column is not None and end
    ]
    around = [
        node
        for node in _lambdas("".join(linecache.getlines(code.co_filename)))
        if node.lineno == code.co_firstlineno
        and all(
            (node.body.lineno, node.body.col_offset) <= first and last <= (node.end_lineno, node.end_col_offset)
            for first, last in spans
        )
    ]
    return around[-1] if around and spans else None


@lru_cache(maxsize=4)
def _lambdas(source: str) -> list[ast.Lambda]:
    """Outer ones first."""
    try:
        return [node for node in ast.walk(ast.parse(source)) if isinstance(node, ast.Lambda)]
    except (SyntaxError, ValueError):  # as for a notebook's cell that holds a magic command
        return []
