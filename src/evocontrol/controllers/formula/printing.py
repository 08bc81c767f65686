"""Expressions as text and as LaTeX. The text has every digit and keeps the order of operations."""

from __future__ import annotations

import re

from evocontrol.controllers.formula.expression import Expression

_SUM, _NEGATED, _PRODUCT, _ATOM = range(4)
_BINDING = {"add": _SUM, "sub": _SUM, "neg": _NEGATED, "mul": _PRODUCT, "div": _PRODUCT}
_SYMBOLS = {"add": " + ", "sub": " - ", "mul": "*", "div": "/"}
_MEANINGS = {
    "ssqrt": "ssqrt(x) = sign(x)*sqrt(abs(x))",
    "ssquare": "ssquare(x) = x*abs(x)",
    "spow": "spow(x, n) = sign(x)*abs(x)**n",
}
_LATEX_FUNCTIONS = {"min": r"\min", "max": r"\max", "tanh": r"\tanh", "sin": r"\sin", "cos": r"\cos"}
_LATEX_ESCAPES = {"\\": r"\backslash ", "^": r"\hat{}", "~": r"\sim ", **{mark: "\\" + mark for mark in "_{}$&#% "}}


def _number(value: float) -> str:
    return repr(float(value) + 0.0).removesuffix(".0")


def _binding(expression: Expression) -> int:
    if isinstance(expression, tuple):
        return _BINDING.get(expression[0], _ATOM)
    return _NEGATED if not isinstance(expression, str) and expression < 0 else _ATOM


def _needs_brackets(name: str, position: int, operand: Expression, printed: str) -> bool:
    if name == "neg":
        return _binding(operand) < _ATOM or printed.startswith("-")
    if position == 0:
        return _binding(operand) == _SUM < _BINDING[name]
    return _binding(operand) <= _BINDING[name] or printed.startswith("-")


def text(expression: Expression) -> str:
    """In Python's syntax."""
    if not isinstance(expression, tuple):
        return expression if isinstance(expression, str) else _number(expression)
    name, *operands = expression
    parts = [text(operand) for operand in operands]
    if name not in _BINDING:
        return f"{name}({', '.join(parts)})"
    parts = [f"({part})" if _needs_brackets(name, n, operands[n], part) else part for n, part in enumerate(parts)]
    return f"-{parts[0]}" if name == "neg" else _SYMBOLS[name].join(parts)


def with_meanings(printed: str) -> str:
    """Followed by a line that explains the unusual functions in it."""
    meanings = [meaning for name, meaning in _MEANINGS.items() if f"{name}(" in printed]
    return f"{printed}\nwhere {'; '.join(meanings)}" if meanings else printed


def _bracketed(part: str) -> str:
    return rf"\left({part}\right)"


def _latex_leaf(leaf: float | str) -> str:
    if not isinstance(leaf, str):
        return re.sub(r"e\+?(-?)0*(\d+)", r" \\times 10^{\1\2}", _number(leaf))
    if match := re.fullmatch(r"([A-Za-z])(\d*)", leaf):
        return f"{match[1]}_{{{match[2]}}}" if match[2] else leaf
    return rf"\mathrm{{{''.join(_LATEX_ESCAPES.get(letter, letter) for letter in leaf)}}}"


def latex(expression: Expression) -> str:
    if not isinstance(expression, tuple):
        return _latex_leaf(expression)
    name, *operands = expression
    parts = [latex(operand) for operand in operands]
    if name == "div":
        return rf"\frac{{{parts[0]}}}{{{parts[1]}}}"
    if name == "abs":
        return rf"\left|{parts[0]}\right|"
    if name not in _BINDING:
        return _LATEX_FUNCTIONS.get(name, rf"\operatorname{{{name}}}") + _bracketed(", ".join(parts))
    parts = [_bracketed(part) if _needs_brackets(name, n, operands[n], part) else part for n, part in enumerate(parts)]
    if name == "mul":
        return (r" \cdot " if parts[1][0].isdigit() else r" \, ").join(parts)
    return f"-{parts[0]}" if name == "neg" else _SYMBOLS[name].join(parts)
