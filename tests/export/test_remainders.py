"""`%`, `//` and their relatives give NumPy's very bits wherever a graph runs, at exact multiples too."""

import math

import numpy as np
import pytest
from exported import exported
from mapping import Mapped

import evocontrol as ec
from evocontrol.controllers.floats import on_floats
from evocontrol.trace.tracer import call, trace


def remainders(a, b):
    return [
        *(a % b, a // b, *divmod(a, b), np.mod(a, b), np.fmod(a, b), np.floor_divide(a, b), *np.divmod(a, b)),
        *(math.fmod(a, b), math.remainder(a, b), *(np.array([a, 1.7]) % b), *np.divmod(np.array([a, 1.0]), b)[0]),
        *(a % 0.1, a // 0.1, a % -0.1, a // -0.1, 1.7 % b, 1.0 // b, (3 * a + math.pi) % (2 * math.pi)),
    ]


def pairs():
    """Multiples as they are typed, as they are computed, and the floats on either side."""
    rng, rows = np.random.default_rng(0), []
    for b in (0.1, -0.1, 0.02, 0.3, 1.0, -3.0, 2 * math.pi, 1e-6):
        for count in (*range(-20, 21), 0.5, 1.5, -2.5, *rng.integers(-(10**12), 10**12, 5), *rng.normal(0, 50, 5)):
            a = float(count * b)
            rows += [(a, b), (round(a, 8), b), (math.nextafter(a or b, math.inf), b), (math.nextafter(a or b, 0), b)]
    return [(a, b) for a, b in rows if abs(a) < 1e14]


PAIRS = pairs()
EXPECTED = np.array([remainders(*pair) for pair in PAIRS])


@pytest.fixture(scope="module")
def graph():
    return trace(lambda x: call(remainders, *x), 2, check=[(pair,) for pair in PAIRS[:8]])


def test_in_the_graph_and_the_kernel(graph):
    np.testing.assert_array_equal(np.transpose(graph(np.transpose(PAIRS))), EXPECTED)
    np.testing.assert_array_equal(Mapped(graph)(np.array(PAIRS)), EXPECTED)


@pytest.mark.parametrize("kind", ["controller", "python", "double"])
def test_in_a_controller_and_its_exports(kind, tmp_path, tool):
    names = [f"u{n}" for n in range(EXPECTED.shape[1])]
    plant = ec.Plant(lambda t, x, u, p: [0, 0], states=["a", "b"], inputs=names)
    form = ec.Law(lambda f, g, m: remainders(f.a, f.b)).bind(ec.Problem(plant, dt=1, duration=1).traced.interface)
    controller = form.controller([]) if kind == "controller" else exported(form.controller([]), kind, tmp_path, tool)
    controller.reset()
    np.testing.assert_array_equal([list(controller.step({"a": a, "b": b}).values()) for a, b in PAIRS], EXPECTED)


def test_zero_and_infinite_divisors():
    function = on_floats(trace(lambda a, b: divmod(a[0], b[0]), 1, 1))
    for a in (-2.5, 0.0, 2.5):
        for b in (0.0, math.inf, -math.inf, math.nan):
            with np.errstate(all="ignore"):
                np.testing.assert_array_equal(function([a], [b]), np.divmod(a, b))
