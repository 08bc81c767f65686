"""Random expressions and random branching programs against Python's own evaluation of them."""

import random
import runpy

import numpy as np
import pytest

from evocontrol.trace.tracer import call, trace

FORMS = [
    "({} + {})", "({} - {})", "({} * {})", "({} / (1 + abs({})))", "(-{})", "abs({})", "({}) ** 2",
    "(2 * {})", "np.sin({})", "math.cos({})", "np.tanh({})", "np.sqrt(abs({}))", "np.exp(-abs({}))",
    "np.arctan({})", "np.minimum({}, {})", "np.maximum({}, {})", "min({}, {})", "max({}, {})",
    "np.copysign({}, 0.1 + {})", "(1.0 * ({} <= {}))", "np.clip({}, -1, 1)",
    "(+np.where({} < {}, 1.0 * {}, {}))", "(+np.where({} >= {}, 0.0, {}))",
]  # fmt: skip
NAMES = ["a", "b", "c", "v[0]", "v[1]"]


def expression(rng, depth):
    if depth == 0 or rng.random() < 0.15:
        return rng.choice([*NAMES, *NAMES, "0.0", "1.0", "-1.0", "0.37"])
    form = rng.choice(FORMS)
    return form.format(*(expression(rng, depth - 1) for _ in range(form.count("{}"))))


def condition(rng):
    left, right = rng.choice(NAMES), rng.choice([*NAMES, "0", "1", "0.5"])
    simple = f"{left} {rng.choice(['<', '<=', '>', '>=', '==', '!='])} {right}"
    if rng.random() < 0.7:
        return simple
    return rng.choice([f"not ({simple})", f"{simple} and a < 1", f"{simple} or b > c", f"-1 < {simple}"])


def block(rng, depth, length, returns):
    lines = []
    for _ in range(length):
        if depth and rng.random() < 0.6:
            for header in [f"if {condition(rng)}:", f"elif {condition(rng)}:", "else:"][: rng.randint(1, 3)]:
                lines += [header, *("    " + line for line in block(rng, depth - 1, 1, returns))]
        elif returns and rng.random() < 0.2:
            lines.append(f"return [{expression(rng, 1)}, b, 1.0, *v]")
        else:
            lines.append(f"{rng.choice(NAMES)} {rng.choice(['=', '+='])} {expression(rng, 1)}")
    return lines


def assert_agrees(lines, folder, points):
    body = "\n    ".join(["a, b, c, *v = x", *lines, "return [a, b, c, *v]"])
    file = folder / "model.py"
    file.write_text(f"import math\nimport numpy as np\ndef model(x):\n    {body}\n")
    model = runpy.run_path(str(file))["model"]
    graph = trace(lambda x: call(model, x), 5)
    traced = np.array(np.broadcast_arrays(points[:, 0], *graph(points.T))[1:]).T
    expected = [model(point.tolist()) for point in points]
    np.testing.assert_allclose(traced, np.array(expected, float), rtol=1e-9, atol=1e-9, err_msg=body)


@pytest.mark.parametrize("seed", range(60))
def test_expressions(seed, tmp_path):
    rng = random.Random(seed)
    lines = [f"{name} = {expression(rng, 4)}" for name in "abc"]
    assert_agrees(lines, tmp_path, np.random.default_rng(seed).normal(size=(20, 5)))


@pytest.mark.parametrize("seed", range(60))
def test_branching_programs(seed, tmp_path):
    returns = seed % 2
    lines = block(random.Random(seed), 2, 2 if returns else 6, returns)
    generator = np.random.default_rng(seed)
    # Points on the grid land exactly on the edges of the conditions.
    points = np.vstack([generator.normal(size=(30, 5)), generator.integers(-2, 3, (30, 5)) / 2])
    assert_agrees(lines, tmp_path, points)
