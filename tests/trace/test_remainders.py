"""`%`, `//` and their relatives give NumPy's very bits wherever a graph runs, at exact multiples too."""

import ctypes
import math
import runpy
import shutil
import subprocess

import numpy as np
import pytest
from mapping import Mapped

import evocontrol as ec
from evocontrol.controllers.floats import on_floats
from evocontrol.export.c import _language
from evocontrol.export.python import python_files
from evocontrol.export.statements import statements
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


def test_in_a_controller_and_its_python_export(tmp_path):
    names = [f"u{n}" for n in range(EXPECTED.shape[1])]
    plant = ec.Plant(lambda t, x, u, p: [0, 0], states=["a", "b"], inputs=names)
    form = ec.Law(lambda f, g, m: remainders(f.a, f.b)).bind(ec.Problem(plant, dt=1, duration=1).traced.interface)
    controller = form.controller([])
    (tmp_path / "law.py").write_text(python_files(controller, None, "law")["law.py"])
    for stepped in (controller, runpy.run_path(str(tmp_path / "law.py"))["Controller"]()):
        np.testing.assert_array_equal([list(stepped.step({"a": a, "b": b}).values()) for a, b in PAIRS], EXPECTED)


@pytest.mark.skipif(not shutil.which("gcc"), reason="gcc is not installed")
def test_in_c(graph, tmp_path):
    lines, outputs, _ = statements(graph, _language("law", "double"), ["a", "b"])
    body = "\n".join([*lines, *(f"out[{n}] = {output};" for n, output in enumerate(outputs))])
    (tmp_path / "law.c").write_text(
        "#include <math.h>\ntypedef double law_real;\nstatic double sign_of(double x) { return (x > 0) - (x < 0); }\n"
        f"void law(double a, double b, double *out) {{\n{body}\n}}\n"
    )
    subprocess.run(
        ["gcc", "-std=c99", "-O2", "-shared", "-fPIC", "law.c", "-o", "law.so", "-lm"], cwd=tmp_path, check=True
    )
    law, results = ctypes.CDLL(str(tmp_path / "law.so")).law, np.empty_like(EXPECTED)
    for pair, row in zip(PAIRS, results, strict=True):
        law(*map(ctypes.c_double, pair), ctypes.c_void_p(row.ctypes.data))
    np.testing.assert_array_equal(results, EXPECTED)


def test_zero_and_infinite_divisors():
    function = on_floats(trace(lambda a, b: divmod(a[0], b[0]), 1, 1))
    for a in (-2.5, 0.0, 2.5):
        for b in (0.0, math.inf, -math.inf, math.nan):
            with np.errstate(all="ignore"):
                np.testing.assert_array_equal(function([a], [b]), np.divmod(a, b))
