"""Between NumPy's booleans + is `or`, and between Python's it counts. A trace does as the function does on floats."""

import itertools
import math
import random

import numpy as np
import pytest

from evocontrol.errors import InputError
from evocontrol.trace.tracer import call, trace

POINTS = list(itertools.product([-1.0, 0.5, 3.0], repeat=2))


def assert_agrees(model, label=""):
    def flat(values):
        return np.ravel(np.array(values, dtype=object)).tolist()

    graph = trace(lambda x: flat(call(model, *x)), 2, check=[(point,) for point in POINTS])
    for point in POINTS:
        assert graph(point) == pytest.approx([float(value) for value in flat(model(*point))]), (label, point)


def filled(a, b):
    numbers, mask = np.zeros(2), np.array([a, b]) > 0
    numbers[0], numbers[1] = a > 0, np.sin(b) > 0
    total = mask.copy()
    total += mask[::-1]
    mask[0] = 2 * a
    return [*(numbers + numbers), *total, *(mask + mask)]


def joined(a, b):
    for k in range(6):
        if math.sin(k * a) > 0:
            b = b + 0.01
    return [(np.abs(a) > 1 and np.abs(b) > 1) + (b > 0), (a > 1 or b > 1) + (b > 0)]


@pytest.mark.parametrize(
    "model",
    [
        filled,
        joined,
        lambda a, b: 1.0 * ((np.array([a]) > 1) + (np.array([a]) > 2))[0],
        lambda a, b: [(a > 0) + (b > 0), (a > 0) - (b > 0), (a > 0) * (b > 0) + (a > 1), sum([a > 0, b > 0])],
        lambda a, b: [(np.sin(a) > 0) + (b > 0), (math.sin(a) > 0) + (b > 0), np.add(a > 0, b > 0)],
        lambda a, b: [(a * np.float64(2) > 0) + (b > 0), (a > 0) + np.True_, (a > 0) + True, (a % 2 > 0) + (b > 0)],
        lambda a, b: [(-np.sin(a) < 0) + (b > 0), (abs(a) ** 2 > 0) + (b > 0), (round(np.exp(a)) > 0) + (b > 0)],
        lambda a, b: [f(np.array([a, b, 1.0]) > 0) for f in (sum, np.sum, np.mean, np.prod, np.add.reduce, np.var)],
        lambda a, b: [np.sum([np.sin(a) > 0, np.sin(b) > 0]), sum(np.sin(v) > 0 for v in (a, b))],
        lambda a, b: [np.dot(m := np.array([a, b]) > 0, m), m @ m, m.dot(m), m @ [1, 1], *np.diff(m), *np.cumsum(m)],
        lambda a, b: [(m := np.array([a, b]) > 0).astype(int).sum(), m.max() + m.any(), m.sum() + m[0]],
    ],
)  # fmt: skip
def test_as_on_floats(model):
    assert_agrees(model)


SCALARS = [
    "(a > 0)", "(b > 1)", "(np.tanh(a) > 0)", "(np.array([a, b])[1] > 0)", "True", "np.True_", "1", "a",
    "({s} + {s})", "({s} + {s})", "({s} * {s})", "abs({s})", "{v}[0]", "{v}.sum()", "np.max({v})", "np.all({v})",
    "np.logical_or({s}, {s})", "np.maximum({s}, {s})", "np.dot({v}, {v})", "({s} > 0)",
]  # fmt: skip
VECTORS = [
    "(np.array([a, b]) > 0)", "(np.array([2.0, a]) > 1)", "np.array([True, False])", "np.array([a, b])",
    "({v} + {v})", "({v} + {s})", "({v} * {v})", "({s} * {v})", "np.array([{s}, {s}])", "{v}[::-1]",
    "np.array([{s}, {s}], dtype=float)", "{v}.astype(float)", "np.where({v}, {v}, {s})", "np.hstack([{v}[:1], {s}])",
    "np.logical_not({v})", "np.cumsum({v})", "np.abs({v})",
]  # fmt: skip


def expression(rng, forms, depth):
    text = rng.choice([form for form in forms if ("{" in form) == (depth > 0)])
    while "{" in text:
        start = text.index("{")
        inner = expression(rng, SCALARS if text[start + 1] == "s" else VECTORS, rng.randrange(depth))
        text = text[:start] + inner + text[start + 3 :]
    return text


@pytest.mark.parametrize("seed", range(10))
def test_random_expressions(seed):
    rng = random.Random(seed)
    for _ in range(15):
        forms = rng.choice([SCALARS, VECTORS])
        text = f"{expression(rng, forms, rng.randint(1, 3))} + {expression(rng, forms, rng.randint(0, 1))}"
        assert_agrees(eval(f"lambda a, b: {text}"), text)


def test_arrays_of_booleans_cannot_be_subtracted_as_in_numpy():
    def model(a, b):
        return (np.array([a]) > 0) - (np.array([b]) > 0)

    with pytest.raises(InputError, match="boolean subtract"):
        trace(lambda x: call(model, *x), 2, check=[(POINTS[0],)])
