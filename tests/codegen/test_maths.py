"""Each operation against NumPy in extended precision, within the bounds that docs/accuracy.md states."""

import itertools
import re
from functools import cache
from pathlib import Path

import llvmlite.binding as llvm
import numpy as np
import pytest
from mapping import Mapped, mapping_code

from evocontrol.codegen import jit
from evocontrol.codegen.ir import code
from evocontrol.codegen.jit import optimised
from evocontrol.codegen.processor import Processor, host
from evocontrol.trace.graph import Graph
from evocontrol.trace.operations import OPERATIONS

PRECISIONS = ("float32", "float64")
NAMES = [name for name, operation in OPERATIONS.items() if operation.arity]
ANGLE_LIMIT = {"float32": 1e5, "float64": 1e13}
SAMPLES = 20_000

pytestmark = pytest.mark.filterwarnings("ignore::RuntimeWarning")
each_precision = pytest.mark.parametrize("precision", PRECISIONS)


def stated(unit):
    page = (Path(__file__).parents[2] / "docs/accuracy.md").read_text(encoding="utf-8")
    table = page.split(f"float64 ({unit})")[1].split("\n\n")[0]
    rows = re.findall(r"\| `(\w+)` \| (\S+) \| (\S+) \|", table)
    return {name: dict(zip(PRECISIONS, map(float, bounds), strict=True)) for name, *bounds in rows}


ULP, ABSOLUTE = stated("ulp"), stated("absolute")


def side_by_side(names):
    """A graph of three numbers with one output for each operation."""
    operations = tuple((name, tuple(range(OPERATIONS[name].arity))) for name in names)
    return Graph((3,), (), operations, tuple(range(3, 3 + len(names))))


PLAIN_X86 = Processor(host().triple, "x86-64", "+sse2")  # as a virtual machine may have it: no FMA, and no floor


@pytest.fixture(params=["host", "plain x86"])
def processor(request, monkeypatch):
    if request.param != "host":
        if not host().is_x86:
            pytest.skip("this is not an x86 processor")
        for module in (code, jit):
            monkeypatch.setattr(module, "host", lambda: PLAIN_X86)


each_processor = pytest.mark.usefixtures("processor")


@cache
def compiled(name, precision, target):
    return Mapped(side_by_side([name]), precision)


def run(name, precision, *columns):
    return compiled(name, precision, code.host())(np.column_stack([*columns, *columns[:1] * (3 - len(columns))]))[:, 0]


def true(name, *columns):
    return OPERATIONS[name].numpy(*(np.asarray(column, np.longdouble) for column in columns))


def ulps(result, truth, precision):
    """The largest error, where a wrong NaN or infinity counts as infinite and underflow as right."""
    info, rounded = np.finfo(precision), truth.astype(precision)
    error = abs(result - truth) / np.spacing(np.minimum(abs(rounded), info.max / 1.5))
    right = (result == rounded) | (np.isnan(result) & np.isnan(truth))
    right |= np.maximum(abs(result), abs(truth)) < 2 * info.tiny
    # Where there is no extended precision, the reference has an error of its own.
    doubt = np.finfo(np.longdouble).eps / info.eps
    return float(np.where(right, 0, np.nan_to_num(error, nan=np.inf)).max() - doubt)


def everywhere(precision, seed, largest=None):
    """Numbers of every size, with many more of the sizes at which the functions change form."""
    rng, info = np.random.default_rng(seed), np.finfo(precision)
    overflow = np.log(float(info.max))
    sizes = np.concatenate(
        [
            2 ** rng.uniform(info.minexp + 1, info.maxexp, SAMPLES),
            2 ** rng.uniform(-30, 60, SAMPLES),
            1 + rng.choice([-1, 1], SAMPLES) * 2 ** rng.uniform(-info.nmant, 0, SAMPLES),
            overflow + rng.uniform(-3, 2, SAMPLES),
            *(rng.uniform(0, top, SAMPLES) for top in (1, 3, 25, overflow, largest or 1)),
            np.arange(1, SAMPLES) * (np.pi / 2),
            np.arange(200) / 2,
        ]
    )
    sizes = sizes[sizes <= (largest or info.max)]
    return rng.permutation(sizes * rng.choice([-1, 1], len(sizes))).astype(precision)


def special(precision):
    info = np.finfo(precision)
    sizes = np.array([0, 4 * info.tiny, 0.5, 1, 1.5, 2, 3, 1001, 2.0**40, info.max, np.inf], precision)
    return np.array([*sizes, *-sizes, np.nan], precision)


def with_countable_quotients(columns, precision):
    quotients = abs(columns[0].astype(np.longdouble) / columns[1])
    return columns[:, ~np.isfinite(quotients) | (quotients < 2 / np.finfo(precision).eps)]


def floats_between(low, high):
    return np.arange(*np.float32([low, high]).view(np.int32), dtype=np.int32).view(np.float32)


@each_precision
@pytest.mark.parametrize("name", [name for name in NAMES if name != "cos"])
@each_processor
def test_error_is_within_the_stated_bound(name, precision):
    largest = {"sin": 3, "tan": ANGLE_LIMIT[precision]}.get(name)
    columns = [everywhere(precision, seed, largest) for seed in range(OPERATIONS[name].arity)]
    columns = [column[: min(map(len, columns))] for column in columns]
    if name == "fmod":
        columns = with_countable_quotients(np.array(columns), precision)
    result = run(name, precision, *columns)
    if name in ULP:
        assert ulps(result, true(name, *columns), precision) <= ULP[name][precision] + 0.5 * (not code.host().has_fma)
    else:
        expected = OPERATIONS[name].numpy(*columns)
        np.testing.assert_allclose(result, expected, rtol=0, atol=2 * np.finfo(precision).tiny)


@each_precision
@pytest.mark.parametrize("name", ["sin", "cos"])
@each_processor
def test_sine_and_cosine_over_their_range_and_beyond(name, precision):
    x = everywhere(precision, 0, ANGLE_LIMIT[precision])
    assert abs(run(name, precision, x) - true(name, x)).max() <= ABSOLUTE[name][precision]
    far = (
        np.random.default_rng(0).uniform(1, 100 if code.host().has_fma else 10, SAMPLES) * ANGLE_LIMIT[precision]
    ).astype(precision)
    far[::2] *= -1
    assert (abs(run(name, precision, far) - true(name, far)) < np.spacing(abs(far))).all()
    assert abs(run(name, precision, everywhere(precision, 1))).max() <= 1


@each_precision
@each_processor
def test_power_with_results_of_every_size(precision):
    rng, overflow = np.random.default_rng(0), np.log(float(np.finfo(precision).max))
    x = np.concatenate([abs(everywhere(precision, 0)), rng.uniform(0.5, 2, 5 * SAMPLES)]).astype(precision)
    for reach, bound in ((overflow + 2, ULP["pow"][precision]), (np.log(1e6), 3)):
        y = (rng.uniform(-reach, reach, len(x)) / np.log(x)).astype(precision)
        assert ulps(run("pow", precision, x, y), true("pow", x, y), precision) <= bound
    x, y = -rng.uniform(0, 4, SAMPLES).astype(precision), rng.integers(-30, 30, SAMPLES)
    assert ulps(run("pow", precision, x, y), true("pow", x, y), precision) <= ULP["pow"][precision]


@each_precision
def test_a_remainder_stays_within_its_range_whatever_the_quotient(precision):
    x, y = (abs(everywhere(precision, seed)[:SAMPLES]) + np.finfo(precision).tiny for seed in range(2))
    result = run("fmod", precision, x, y)
    assert ((result >= 0) & (result <= y)).all()


@each_precision
def test_constant_powers(precision):
    powers = (*map(float, range(-9, 10)), 0.5, 1.5, -0.25)
    operations = tuple(("pow", (0, 1 + n)) for n in range(len(powers)))
    graph = Graph((1,), powers, operations, tuple(range(1 + len(powers), 1 + 2 * len(powers))))
    x = np.array([*np.random.default_rng(0).normal(0, 5, 2000), 0, -0.0, np.inf, np.nan], precision)
    for y, result in zip(powers, Mapped(graph, precision)(x[:, None]).T, strict=True):
        assert ulps(result, true("pow", x, y), precision) <= max(abs(y), 3)


@each_precision
def test_power_of_an_absolute_value_is_the_general_power(precision):
    rows = np.array(list(itertools.product(special(precision), repeat=2)))
    result = Mapped(Graph((2,), (), (("abs", (0,)), ("pow", (2, 1))), (3,)), precision)(rows)[:, 0]
    np.testing.assert_array_equal(result, run("pow", precision, abs(rows[:, 0]), rows[:, 1]))


@each_precision
@pytest.mark.parametrize("name", NAMES)
@each_processor
def test_special_values_are_numpys(name, precision):
    columns = np.array(list(itertools.product(special(precision), repeat=OPERATIONS[name].arity))).T
    if name in ("sin", "cos", "tan"):
        columns = columns[:, ~np.isfinite(columns[0]) | (abs(columns[0]) < ANGLE_LIMIT[precision])]
    if name == "fmod":
        columns = with_countable_quotients(columns, precision)
    result, expected = run(name, precision, *columns), OPERATIONS[name].numpy(*columns)
    info = np.finfo(precision)
    allowed = ABSOLUTE[name][precision] if name == "cos" else 2 * info.tiny
    np.testing.assert_allclose(result, expected, rtol=10 * info.eps, atol=allowed)
    signed = ~np.isnan(expected) & ((expected != 0) | (name not in ("min", "max")))
    np.testing.assert_array_equal(np.signbit(result[signed]), np.signbit(expected[signed]))


@each_precision
@pytest.mark.parametrize(("name", "x", "y"), [("exp", 0, 1), ("cos", 0, 1), ("cosh", 0, 1), ("log", 1, 0)])
@each_processor
def test_exact_values(name, x, y, precision):
    assert run(name, precision, [x]) == y


@each_precision
@each_processor
def test_tanh_saturates_at_exactly_one(precision):
    assert list(run("tanh", precision, [20, 1e30, np.inf, -20, -np.inf])) == [1, 1, 1, -1, -1]


@pytest.mark.parametrize(("name", "low", "high"), [("tanh", 6, 9), ("sin", 1.56, 1.58)])
@each_processor
def test_no_float_near_the_peak_passes_one(name, low, high):
    assert run(name, "float32", floats_between(low, high)).max() == 1


@each_precision
def test_results_do_not_depend_on_the_lane_width(precision):
    rows = np.column_stack([everywhere(precision, seed)[:3000] for seed in range(3)])
    rows = np.vstack([rows, list(itertools.product(special(precision), special(precision), [2]))])
    one, *wider = (Mapped(side_by_side(NAMES), precision, lanes)(rows) for lanes in (1, 8, 32))
    for result in wider:
        np.testing.assert_array_equal(result, one)


TARGETS = {
    "avx512": (Processor("x86_64-unknown-linux-gnu", "skylake-avx512", "+fma,+sse4.1"), 16, r"\bcall"),
    "avx2": (Processor("x86_64-unknown-linux-gnu", "haswell", "+fma,+sse4.1"), 8, r"\bcall"),
    "avx": (Processor("x86_64-unknown-linux-gnu", "sandybridge", "+sse4.1"), 8, r"\bcall"),
    "sse2": (Processor("x86_64-unknown-linux-gnu", "x86-64", "+sse2"), 4, r"\bcall"),
    "neon": (Processor("aarch64-unknown-linux-gnu", "generic", "+neon"), 4, r"\bblr?\s"),
    "ptx": (Processor("nvptx64-nvidia-cuda", "sm_70", ""), 1, r"\bcall"),
}


@pytest.mark.parametrize("kind", ["float", "double"])
@pytest.mark.parametrize("name", TARGETS)
def test_every_operation_compiles_without_a_call(name, kind, monkeypatch):
    llvm.initialize_all_targets()
    llvm.initialize_all_asmprinters()
    target, lanes, call = TARGETS[name]
    monkeypatch.setattr(code, "host", lambda: target)
    module, machine = optimised(mapping_code(side_by_side(list(OPERATIONS)), kind, lanes).module("all"), target)
    assembly = machine.emit_assembly(module)
    assert bool(re.search("fmadd|fmla|fma.rn", assembly)) == target.has_fma
    assert not re.search(call, assembly)
    # Scalar arithmetic would mean that some operation fell out of the vector units.
    assert not re.search(r"\bv?(add|mul|div|sqrt|round|cvt\w*|fmadd\d+)s[sd]\b", assembly)
