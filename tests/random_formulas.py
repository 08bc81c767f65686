"""Random expressions, and an evaluation of printed formulas that shares no code with the library."""

import numpy as np

from evocontrol.controllers.formula.expression import OPERATORS

FUNCTIONS = {
    "abs": np.abs, "sign": np.sign, "min": np.minimum, "max": np.maximum, "tanh": np.tanh, "sin": np.sin, "cos": np.cos,
    "ssqrt": lambda x: np.sign(x) * np.sqrt(np.abs(x)),
    "ssquare": lambda x: x * np.abs(x),
    "spow": lambda x, n: np.sign(x) * np.abs(x) ** n,
}  # fmt: skip


def printed_value(text, variables):
    with np.errstate(all="ignore"):
        return eval(text, dict(FUNCTIONS), dict(variables))


def random_expression(rng, names, size, operators=tuple(OPERATORS)):
    """One of exactly this many nodes. Round constants are common, so that terms cancel and merge."""
    fitting = [name for name in operators if OPERATORS[name].arity < size]
    if not fitting:
        if rng.random() < 0.6:
            return str(rng.choice(names))
        return float(rng.choice([-2, -1, 0.5, 1, 2]) if rng.random() < 0.3 else round(rng.normal(), 3) or 1)
    name = str(rng.choice(fitting))
    if name == "spow":
        return name, random_expression(rng, names, size - 2, operators), float(rng.choice([0.3, 0.5, 1, 1.7, 2]))
    first = size - 1 if OPERATORS[name].arity == 1 else int(rng.integers(1, size - 1))
    return name, *(random_expression(rng, names, n, operators) for n in (first, size - 1 - first) if n)
