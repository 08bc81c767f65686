"""Fixed-point laws without a plant: the truth is NumPy for their accuracy, and the compiled C for their bits."""

import itertools

import numpy as np
import pytest
from exported import STRICT
from random_laws import exact_commands, random_law

import evocontrol as ec
from evocontrol.export.arithmetic import FIXED
from evocontrol.export.fixed.files import fixed_files
from evocontrol.export.fixed.law import NO_READING, WIDTHS, FixedLaw, Observed
from evocontrol.export.fixed.samples import Samples
from evocontrol.export.precision import ChosenPrecision
from evocontrol.trace.operations import OPERATIONS

TWO_READINGS = ec.Problem(ec.Plant(lambda t, x, u, p: [0, 0], states=["a", "b"], inputs=["u"]), dt=1, duration=1)
EXTREMES = [NO_READING, 1 - 2**31, -(2**30), -(2**29) - 1, -(2**29), -1, 0, 1, 2**29 - 1, 2**29, 2**30, 2**31 - 1]
DRIVER = """
#include <stdio.h>
#include "%(name)s.c"
void run_%(name)s(const int32_t (*rows)[2], int count) {
    %(name)s_state state;
    int32_t inputs[%(NAME)s_INPUTS];
    %(name)s_reset(&state);
    for (int n = 0; n < count; n++) {
        printf("%%d", %(name)s_step(&state, rows[n], NULL, inputs));
        for (int i = 0; i < %(NAME)s_INPUTS; i++) printf(" %%ld", (long)inputs[i]);
        puts("");
    }
}
"""


def of_function(function):
    return ec.Law(lambda f, g, m: [function(f.a, f.b)]).bind(TWO_READINGS.traced.interface).controller([])


def fixed_law(controller, readings, width, memory=None):
    memory = np.zeros((0, readings.shape[1])) if memory is None else memory
    return FixedLaw(Observed(controller, Samples(readings, memory), {}), width)


@pytest.mark.parametrize(("width", "tolerance"), [(WIDTHS[0], 2e-4), (WIDTHS[1], 3e-6)], ids=["narrow", "wide"])
@pytest.mark.parametrize("name", sorted(set(OPERATIONS) - {"inf"}))
def test_every_operation_gives_what_numpy_gives_and_faults_where_that_is_nan(name, width, tolerance):
    operation = OPERATIONS[name]
    controller = of_function(lambda a, b: operation.numpy(*[a, b, 0.7 * a][: operation.arity]))
    grid = [-2.75, -1.5, -0.875, -0.25, 0.125, 0.625, 2.0, 3.0, *([0.0] * (name not in ("div", "log", "pow", "fmod")))]
    readings = np.array(list(itertools.product(grid, repeat=2))).T
    expected, found = (
        exact_commands(c, readings) for c in (controller, fixed_law(controller, readings, width).controller)
    )
    np.testing.assert_allclose(found, expected, rtol=0, atol=tolerance * np.nanmax(np.abs(expected)))


@pytest.mark.parametrize("width", WIDTHS[:2], ids=["narrow", "wide"])
@pytest.mark.parametrize("function", [np.tanh, np.sin, np.arctan])
def test_an_odd_function_keeps_its_zero_and_its_slope_there(function, width):
    controller, readings = of_function(lambda a, b: function(a)), np.array([[-3, -0.01, 0, 0.01, 3], [0] * 5])
    found = exact_commands(fixed_law(controller, readings, width).controller, readings)[:, 0]
    assert found[2] == 0 and found[1] == -found[3] == pytest.approx(function(-0.01), rel=2e-3)


@pytest.mark.parametrize("period", [3, 7, 41, 1000])
def test_counting_steps_is_exact(period):
    readings = np.array([np.arange(0, 3000.0), np.zeros(3000)])
    for function in (lambda a, b: np.floor(a / period), lambda a, b: a % period, lambda a, b: 1.0 * (a % period == 0)):
        law = fixed_law(of_function(function), readings, WIDTHS[0])
        commands = law.step(*(scale.nearest(row) for scale, row in zip(law.signals, readings, strict=True)))[0]
        np.testing.assert_array_equal(commands * 2.0 ** law.inputs[0].exponent, function(*readings))


@pytest.mark.parametrize(
    "function",
    [lambda a, b: np.clip(b / a, -5, 5), lambda a, b: np.where(abs(a) > 0.2, b / a, 0), lambda a, b: np.tanh(b / a)],
    ids=["limit", "branch", "tanh"],
)
def test_a_huge_value_that_does_not_matter_costs_no_bits_and_is_no_fault(function):
    readings = np.array([[1e-15, 1e-7, 0.1, 0.37, 1.0], [0.9] * 5])
    law = fixed_law(of_function(function), readings, WIDTHS[0])
    commands, _, codes = law.step(*(scale.nearest(row) for scale, row in zip(law.signals, readings, strict=True)))
    np.testing.assert_allclose(commands * 2.0 ** law.inputs[0].exponent, function(*readings), atol=1e-4)
    assert not codes.any()


def test_a_value_inside_that_saturates_is_a_fault():
    law = fixed_law(of_function(lambda a, b: b / a), np.array([[0.5, 1], [1, 1]]), WIDTHS[0])
    one = float(law.signals[1].nearest(1.0))
    assert [law.step(float(law.signals[0].nearest(a)), one)[-1] for a in (0.5, 0.05, 1e-6, 0)] == [0, 0, 3, 3]


def test_what_rounding_leaves_of_terms_that_cancel_is_no_fault():
    def refined(a, b):
        """A step of Newton's method from the very answer, as a diagram's start takes for a mixer."""
        answer = a / 0.7 + 0.3 / 0.7 * b
        return answer + (a - 0.7 * answer + 0.3 * b) / 0.7

    readings = np.random.default_rng(0).uniform(-1, 1, (2, 200))
    law = fixed_law(of_function(refined), readings, WIDTHS[0])
    commands, _, codes = law.step(*(scale.nearest(row) for scale, row in zip(law.signals, readings, strict=True)))
    np.testing.assert_allclose(commands * 2.0 ** law.inputs[0].exponent, refined(*readings), atol=1e-4)
    assert not np.any(codes)


def test_a_slow_pole_keeps_its_time_constant():
    law = ec.Law(lambda f, g, m: ([m.mean], [0.9999 * m.mean + 0.0001 * f.a]), memory={"mean": 0.0})
    controller = law.bind(TWO_READINGS.traced.interface).controller([])
    fixed = fixed_law(controller, np.ones((2, 1)), WIDTHS[0], np.ones((1, 1))).controller
    last = [fixed.step({"a": 1, "b": 0})["u"] for _ in range(5001)][-1]
    assert last == pytest.approx(1 - 0.9999**5000, rel=1e-3)


def compare_random_laws(seeds, folder, tool):
    """Each is compiled with the sanitizer, and must give the bits of its judged graphs on any readings."""
    laws, calls = {}, ""
    rng = np.random.default_rng(0)
    rows = [*rng.integers(-(2**26), 2**26, (12, 2)).tolist(), *itertools.product(EXTREMES, repeat=2)]
    for seed in seeds:
        rng = np.random.default_rng(seed)
        controller, sizes = random_law(rng, int(rng.integers(3, 25))), 10.0 ** rng.integers(-5, 6, (4, 1))
        readings, memory = np.split(rng.normal(size=(4, 30)) * sizes ** (seed % 2), 2)
        law = laws[name := f"law{seed}"] = fixed_law(controller, readings, WIDTHS[seed % 3], memory)
        files = fixed_files(law, None, name, ChosenPrecision(FIXED, "", True))
        for ending in ("h", "c"):
            (folder / f"{name}.{ending}").write_text(files[f"{name}.{ending}"])
        (folder / f"run_{name}.c").write_text(DRIVER % {"name": name, "NAME": name.upper()})
        calls += f"void run_{name}(const int32_t (*)[2], int); run_{name}(rows, {len(rows)});"
    table = ", ".join(f"{{{a}LL, {b}LL}}" for a, b in rows)
    (folder / "main.c").write_text(
        f"#include <stdint.h>\nint main(void) {{ const int32_t rows[][2] = {{{table}}}; {calls} }}"
    )
    sources = ["main.c", *(f"run_{name}.c" for name in laws)]
    tool("gcc", "-std=c99", *STRICT[:-1], "-fsanitize=undefined", "-fno-sanitize-recover", *sources, cwd=folder)
    printed = np.array(tool(folder / "a.out").split(), float).reshape(len(laws), len(rows), -1)
    for (name, law), results in zip(laws.items(), printed, strict=True):
        for row, (code, *inputs) in zip(rows, results, strict=True):
            given = [np.nan if n == NO_READING else n * 2.0**s.exponent for n, s in zip(row, law.signals, strict=True)]
            commands = law.controller.step(dict(zip("ab", given, strict=True))).values()
            found = [n * 2.0**s.exponent for n, s in zip(inputs, law.inputs, strict=True)]
            assert (code % 3, found) == (law.controller.fault, list(commands)), (name, row, code, found, commands)


@pytest.mark.slow
def test_random_laws_give_the_bits_of_their_c_and_are_clean_under_the_sanitizer(tmp_path, tool):
    compare_random_laws(range(24), tmp_path, tool)
