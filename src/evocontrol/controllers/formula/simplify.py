"""Rewriting an expression with fewer nodes. Its value stays the same, but for rounding and where a guard acts.

A computer algebra system aims for a normal form, which is often longer; here a rewrite is kept only if it is not.
"""

from __future__ import annotations

import math
from functools import lru_cache, reduce
from typing import Any

from evocontrol.controllers.formula.expression import EXPONENTS, LARGEST, Expression, nodes, size, value_of

Factors = tuple[tuple[Any, bool], ...]  # each with whether it divides

_POWERS = {"ssqrt": 0.5, "ssquare": 2.0}
_ODD = ("sign", "tanh", "sin")
_KEEPS_SIGN = ("sign", "tanh", "ssqrt", "ssquare", "spow")
_OPPOSITE = {"min": "max", "max": "min"}
_USABLE_FACTORS = (1e-15, 1e15)


def simplified(expression: Expression, operators: tuple[str, ...]) -> Expression:
    """The shortest form found that uses only these operators."""
    while True:
        before, expression = size(expression), _pass(expression, operators)
        if size(expression) == before:
            return expression


@lru_cache(maxsize=4096)  # related formulas share most of their parts
def _pass(expression: Expression, operators: tuple[str, ...]) -> Expression:
    if not isinstance(expression, tuple):
        return expression
    node: Expression = (expression[0], *[_pass(operand, operators) for operand in expression[1:]])
    for rewrite, may_tie in (_folded, False), (_identity, False), (_collected, True), (_rescaled, False):
        if not isinstance(node, tuple):
            break
        other = rewrite(node)
        if other is None or size(other) >= size(node) + may_tie:
            continue
        if all(_permitted(part, operators) for part in nodes(other)):
            node = other
    return node


def _permitted(node: Expression, operators: tuple[str, ...]) -> bool:
    if isinstance(node, tuple):
        return node[0] in operators
    return isinstance(node, str) or node == 0 or 1 / LARGEST <= abs(node) <= LARGEST  # so that float32 can hold it


def _is(expression: Expression, *names: str) -> bool:
    return isinstance(expression, tuple) and expression[0] in names


def _parts(node: tuple[Any, ...]) -> tuple[str, Any, Any]:
    """The operator and two operands, of which the second may be None."""
    return node[0], node[1], node[2] if len(node) > 2 else None


def _folded(node: tuple[Any, ...]) -> Expression | None:
    return float(value_of(node, {})) if all(isinstance(operand, float) for operand in node[1:]) else None


def _exponent(expression: Any) -> float | None:
    if not isinstance(expression, tuple):
        return None
    return expression[2] if expression[0] == "spow" else _POWERS.get(expression[0])


def _power(base: Expression, exponent: float) -> Expression | None:
    names = [name for name, own in _POWERS.items() if own == exponent]
    if names or exponent == 1:
        return (names[0], base) if names else base
    return ("spow", base, exponent) if EXPONENTS[0] <= exponent <= EXPONENTS[1] else None


def _identity(node: tuple[Any, ...]) -> Expression | None:
    name, a, b = _parts(node)
    if outer := _exponent(node):
        if _is(a, "sign"):
            return a
        return _power(a[1], outer * inner) if (inner := _exponent(a)) else _power(a, outer)
    if (name in ("abs", "cos") and _is(a, "abs", "neg")) or (name == "sign" and _is(a, *_KEEPS_SIGN)):
        return (name, a[1])
    if name == "mul" and (("abs", a) == b or ("abs", b) == a):
        return ("ssquare", min(a, b, key=size))
    if name == "div" and (a == b or a == 0):
        return float(a != 0)
    if name == "sign" and (pulled := _pulled(a))[0] != 1:
        return _times(math.copysign(1, pulled[0]) * (pulled[0] != 0), ("sign", pulled[1]))
    if name in _OPPOSITE:
        choices = list(dict.fromkeys(_flattened(node, name)))
        limits = [choice for choice in choices if isinstance(choice, float)]
        others = [choice for choice in choices if not isinstance(choice, float)]
        return _chained(name, [*others, *sorted(limits, reverse=name == "max")[:1]])
    return None


def _flattened(expression: Any, name: str) -> list[Any]:
    if not _is(expression, name):
        return [expression]
    return _flattened(expression[1], name) + _flattened(expression[2], name)


def _chained(name: str, operands: list[Any]) -> Expression:
    return reduce(lambda a, b: (name, a, b), operands)


def _factored(expression: Any) -> tuple[float, Factors]:
    """A product or quotient as a constant and its other factors, in a standard order."""
    if isinstance(expression, float):
        return expression, ()
    if _is(expression, "neg"):
        constant, factors = _factored(expression[1])
        return -constant, factors
    if _is(expression, "add", "sub") and (terms := _terms(expression)) and max(terms.values()) < 0:
        return -1.0, ((_sum({factors: -constant for factors, constant in terms.items()}), False),)
    if not _is(expression, "mul", "div"):
        return 1.0, ((expression, False),)
    (first, left), (second, right) = _factored(expression[1]), _factored(expression[2])
    merged = list(left)
    for factor, below in right:
        below ^= expression[0] == "div"
        if (factor, not below) in merged:
            merged.remove((factor, not below))
        else:
            merged.append((factor, below))
    merged.sort(key=lambda entry: (size(entry[0]), repr(entry)))
    return float(value_of((expression[0], first, second), {})), tuple(merged)


def _product(constant: float, factors: Factors) -> Expression:
    above, below = ([factor for factor, divides in factors if divides == side] for side in (False, True))
    if constant == 0:
        return 0.0
    if above and constant == -1:
        above[0] = ("neg", above[0])
    elif constant != 1 or not above:
        above.insert(0, constant)
    return ("div", _chained("mul", above), _chained("mul", below)) if below else _chained("mul", above)


def _terms(expression: Any, expand: bool = False) -> dict[Factors, float]:
    """The constant of each term of a sum. With `expand`, a constant times a sum is multiplied out."""
    terms: dict[Factors, float] = {}
    waiting = [(1.0, expression)]
    while waiting:
        weight, part = waiting.pop()
        if _is(part, "add", "sub"):
            waiting += (weight if part[0] == "add" else -weight, part[2]), (weight, part[1])
        elif _is(part, "neg"):
            waiting.append((-weight, part[1]))
        else:
            constant, factors = _factored(part)
            if expand and len(factors) == 1 and _is(factors[0][0], "add", "sub") and not factors[0][1]:
                waiting.append((weight * constant, factors[0][0]))
            else:
                terms[factors] = terms.get(factors, 0.0) + weight * constant
    return {factors: constant for factors, constant in terms.items() if constant}


def _sum(terms: dict[Factors, float]) -> Expression:
    """A positive term leads, and the constant comes last."""
    # A leading minus costs a node, unless a constant carries it.
    ranked = sorted(
        terms, key=lambda factors: (terms[factors] < 0, terms[factors] == -1 and bool(factors), not factors)
    )
    total = _product(terms[ranked[0]], ranked[0]) if ranked else 0.0
    for factors in ranked[1:]:
        total = ("sub" if terms[factors] < 0 else "add", total, _product(abs(terms[factors]), factors))
    return total


def _collected(node: tuple[Any, ...]) -> Expression | None:
    """As a sum of products, with like terms merged."""
    if node[0] not in ("add", "sub", "neg", "mul", "div"):
        return None
    return min((_sum(_terms(node, expand)) for expand in (False, True)), key=size)


def _rescaled(node: tuple[Any, ...]) -> Expression:
    """With constant factors that stand at different depths merged, as in 2*(3*x + 4*y)."""
    return _times(*_pulled(node))


def _times(factor: float, expression: Expression) -> Expression:
    absorbed = _absorbed(expression, factor)
    return _product(factor, ((expression, False),)) if absorbed is None else absorbed


def _usable(factor: float) -> bool:
    return _USABLE_FACTORS[0] < abs(factor) < _USABLE_FACTORS[1]


def _signed_power(factor: float, exponent: float) -> float:
    return math.copysign(abs(factor) ** exponent, factor)


def _pulled(expression: Any) -> tuple[float, Expression]:
    """A factor, and an expression with fewer constants that it multiplies."""
    if not isinstance(expression, tuple):
        return 1.0, expression
    name, a, b = _parts(expression)
    if name in ("tanh", "sin", "cos", "sign"):
        return 1.0, expression
    (first, left), (second, right) = _pulled(a), _pulled(b)
    found: tuple[float, Expression] = 1.0, expression
    if name == "neg":
        found = -first, left
    elif name == "abs":
        found = abs(first), (name, left)
    elif exponent := _exponent(expression):
        found = _signed_power(first, exponent), (name, left, *expression[2:])
    elif name == "mul" and (isinstance(a, float) or isinstance(b, float)):
        found = (a * second, right) if isinstance(a, float) else (b * first, left)
    elif name in ("mul", "div"):
        found = first * second if name == "mul" else first / second, (name, left, right)
    elif first != 1 and (other := _absorbed(b, 1 / first)) is not None:
        found = first, (_OPPOSITE.get(name, name) if first < 0 else name, left, other)
    elif second != 1 and (other := _absorbed(a, 1 / second)) is not None:
        found = second, (_OPPOSITE.get(name, name) if second < 0 else name, other, right)
    return found if _usable(found[0]) else (1.0, expression)


def _absorbed(expression: Any, factor: float) -> Expression | None:
    """The expression times a factor with no more nodes, if its constants can take the factor in."""
    if factor == 1:
        return expression
    if isinstance(expression, str) or not _usable(factor):
        return None
    if isinstance(expression, float):
        return expression * factor
    name, a, b = _parts(expression)
    if factor == -1 and name in ("neg", "sub"):
        return a if name == "neg" else ("sub", b, a)
    if name in ("add", "sub", "min", "max"):
        both = _absorbed(a, factor), _absorbed(b, factor)
        return None if None in both else (_OPPOSITE.get(name, name) if factor < 0 else name, *both)
    if (name == "abs" and factor < 0) or name == "cos" or (name in _ODD and factor != -1):
        return None
    if (inner := _absorbed(a, _signed_power(factor, 1 / (_exponent(expression) or 1)))) is not None:
        return (name, inner, *expression[2:])
    if name in ("mul", "div") and (inner := _absorbed(b, factor if name == "mul" else 1 / factor)) is not None:
        return (name, a, inner)
    return None
