import itertools
import json
import math
import re
import runpy
import sys
import types

import numpy as np
import pytest
from exported import AWKWARD, STRICT, Compiled, exported
from msgspec.structs import replace

import evocontrol as ec
from evocontrol.engine.interactive import Stepper
from evocontrol.model import scenarios

# The relative difference in closed-loop cost that docs/export.md states.
TOLERANCES = {"float": 1e-3, "mixed": 1e-5, "double": 1e-9, "python": 1e-9}


@pytest.mark.parametrize("kind", TOLERANCES)
def test_an_export_scores_in_closed_loop_what_the_engine_scores(evolved, kind, tmp_path, tool):
    controller, problem = exported(evolved.controller, kind, tmp_path, tool), evolved.problem
    drawn = scenarios.draw(problem, 2, np.random.default_rng(5))
    for index in range(len(drawn)):
        stepper = Stepper(problem, drawn.take([index]))
        controller.reset()
        for _ in range(problem.steps):
            stepper.step(list(controller.step(stepper.signals["y"], stepper.setpoints).values()))
        expected = ec.simulate(problem, evolved.controller, drawn[index]).cost
        assert stepper.metrics[0] == pytest.approx(expected, rel=TOLERANCES[kind])

    # A hand-over, with a fault in the middle of what follows.
    readings, setpoints = {"angle": 0.75, "speed": 0.125}, {"angle": 1.0}
    for each in (controller, evolved.controller):
        each.reset(readings, {"volts": 0.5})
    for given in (readings, {**readings, "speed": math.inf}, readings):
        assert controller.step(given, setpoints) == pytest.approx(evolved.controller.step(given, setpoints), abs=1e-3)
        assert controller.fault == evolved.controller.fault == (given is not readings)


@pytest.mark.parametrize("compiler", [("gcc", "-std=c99"), ("g++", "-std=c++11", "-x", "c++")], ids=["c", "c++"])
def test_the_c_compiles_cleanly_and_passes_its_self_test(evolved, compiler, tmp_path, tool):
    evolved.export(tmp_path)
    tool(*compiler, *STRICT, "test/controller_test.c", "controller.c", "-lm", "-o", "self_test", cwd=tmp_path)
    assert "vectors passed" in tool(tmp_path / "self_test")


def test_the_self_test_notices_a_changed_law(pid, tmp_path, tool):
    pid.export(tmp_path)
    path = tmp_path / "controller.c"
    changed, count = re.subn(r"(?<=#define KP )\S+", r"(1.001 * \g<0>)", path.read_text())
    assert count == 1
    path.write_text(changed)
    tool("gcc", "test/controller_test.c", "controller.c", "-lm", "-o", "self_test", cwd=tmp_path)
    with pytest.raises(AssertionError, match=r"Vector \d+ failed"):
        tool(tmp_path / "self_test")


def test_the_c_has_no_globals_and_needs_only_libm(every_operation, tmp_path, tool):
    ec.write_export(every_operation, tmp_path)
    tool("gcc", "-c", "-O0", "-fno-stack-protector", "controller.c", cwd=tmp_path)
    symbols = [line.split()[-2:] for line in tool("nm", "controller.o", cwd=tmp_path).splitlines()]
    assert not [name for kind, name in symbols if kind in "bBdDC"]
    assert all(hasattr(math, name.removesuffix("f")) for kind, name in symbols if kind == "U")


@pytest.mark.parametrize("kind", TOLERANCES)
def test_every_operation_gives_what_numpy_gives(every_operation, kind, tmp_path, tool):
    controller = exported(every_operation, kind, tmp_path, tool)
    controller.reset()
    for a, b in itertools.product(AWKWARD, repeat=2):
        readings = {"a": a, "b": b, "c": 7.0}
        expected = every_operation.step(readings)
        is_narrow = kind in ("float", "mixed")
        if is_narrow:  # a remainder jumps, so the rounding of its operands shows
            rounded = {name: float(np.float32(value)) for name, value in readings.items()}
            expected["fmod"] = every_operation.step(rounded)["fmod"]
        assert controller.step(readings) == pytest.approx(expected, rel=1e-4 if is_narrow else 1e-12), (a, b)
        assert not controller.fault


@pytest.mark.parametrize("kind", TOLERANCES)
def test_a_long_table_is_read_as_numpy_reads_it(kind, tmp_path, tool):
    knots = np.geomspace(0.1, 50, 90)
    problem = ec.Problem(ec.Plant(lambda t, x, u, p: [0], states=["a"], inputs=["u"]), dt=1, duration=1)
    law = ec.Law(lambda f, g, m: [np.interp(f.a, knots, np.sin(knots))])
    controller = exported(law.bind(problem.traced.interface).controller([]), kind, tmp_path, tool)
    controller.reset()
    for a in (-1e30, 1e30, *knots, *np.linspace(0, 51, 99)):
        assert controller.step({"a": a})["u"] == pytest.approx(np.interp(a, knots, np.sin(knots)), abs=1e-5)


def test_micropython_runs_the_module(every_operation, tmp_path, tool):
    ec.write_export(every_operation, tmp_path, "python")
    cases = [{"a": a, "b": b, "c": 7.0} for a, b in itertools.product(AWKWARD, repeat=2)]
    script = f"import controller, json; print(json.dumps([controller.Controller().step(r) for r in {cases}]))"
    for readings, inputs in zip(cases, json.loads(tool("micropython", "-c", script, cwd=tmp_path)), strict=True):
        assert inputs == pytest.approx(every_operation.step(readings), rel=1e-9), readings


@pytest.mark.parametrize("kind", ["float", "python"])
def test_any_name_stays_text(kind, tmp_path, tool):
    names = [
        "int",
        "Int",
        "tank level",
        "温度",
        "流量",
        "*/ exit(1); /*",
        "a\\",
        "x\nimport os",
        "??/",
        "\u202e",
        '"""',
    ]
    plant = ec.Plant(lambda t, x, u, p: [0] * len(names), states=names, inputs=names, units=dict.fromkeys(names, "*/"))
    problem = ec.Problem(plant, dt=1, duration=1, setpoints=dict.fromkeys(names, 1.0), minimize=ec.IAE("int"))
    law = ec.Law(
        lambda f, g, m: (np.array(list(f)[: len(names)]) * g[0] + m, m), {"*/": (1, 2)}, dict.fromkeys(names, 3)
    )
    result = ec.evolve(problem, law, generations=1)
    controller, readings = exported(result, kind, tmp_path, tool), dict(zip(names, range(99), strict=False))
    controller.reset()
    assert controller.step(readings, readings) == pytest.approx(result.controller.step(readings, readings))


def test_two_named_exports_share_a_program(pid, every_operation, tmp_path, tool):
    pid.export(tmp_path, name="outer")
    ec.write_export(every_operation, tmp_path, name="inner", precision="double")
    (tmp_path / "main.c").write_text('#include "outer.h"\n#include "inner.h"\nint main(void) { return OUTER_OK; }\n')
    tool("gcc", *STRICT, "main.c", "outer.c", "inner.c", "-lm", cwd=tmp_path)


def test_a_file_that_evocontrol_did_not_write_is_kept(pid, tmp_path):
    (tmp_path / "controller.c").write_text("mine")
    with pytest.raises(ec.InputError, match="not written by evocontrol"):
        pid.export(tmp_path)
    assert [path.read_text() for path in tmp_path.iterdir()] == ["mine"]


@pytest.mark.parametrize(
    ("options", "message"),
    [({"to": "rust"}, "c, python"), ({"name": "../x"}, "must be a letter"), ({"precision": "half"}, "float, mixed")],
)
def test_bad_options_are_named(pid, options, message, tmp_path):
    with pytest.raises(ec.InputError, match=message):
        pid.export(tmp_path, **options)


def test_text_in_a_file_cannot_choose_the_encoding_of_the_python_module(pid, tmp_path):
    design = replace(pid.controller.design, family="coding: utf-7", law="+AAo-smuggled = 1")
    (module,) = ec.write_export(ec.Controller(design), tmp_path, "python")
    assert "smuggled" not in compile(module.read_bytes(), module, "exec").co_names


FAST = [("gcc", "-Ofast"), ("gcc", "-ffinite-math-only"), ("clang", "-Ofast"), ("clang", "-ffinite-math-only")]


@pytest.mark.parametrize("precision", ["float", "mixed", "double"])
@pytest.mark.parametrize("compiler", FAST, ids=" ".join)
def test_faults_are_seen_and_harm_nothing_under_fast_maths(compiler, precision, tmp_path, tool):
    def law(f, g, m):
        root = np.sqrt(f.a)
        return [np.maximum(np.minimum(root, 5), -5) + m.sum], [m.sum + 1 / f.b]

    plant = ec.Plant(lambda t, x, u, p: [0, 0], states=["a", "b"], inputs={"u": ec.Actuator(limit=99, safe=-1)})
    interface = ec.Problem(plant, dt=1, duration=1).traced.interface
    source = ec.Law(law, memory={"sum": 0}).bind(interface).controller([])
    controller = Compiled(source, tmp_path, precision, tool, compiler)
    controller.reset()
    for done, (a, b, fault) in enumerate([(math.nan, 1, 1), (4, -math.inf, 1), (-4, 1, 2), (4, 0, 2)]):
        assert (controller.step({"a": a, "b": b}), controller.fault) == ({"u": -1}, fault)
        assert (controller.step({"a": 4, "b": 1}), controller.fault) == ({"u": 2 + done}, 0)


@pytest.mark.parametrize("compiler", FAST[::2], ids=" ".join)
def test_the_fault_test_needs_no_pragma(pid, compiler, tmp_path, tool):
    """The self-test has a reading that is not a number, and good ones after it."""
    pid.export(tmp_path)
    source = tmp_path / "controller.c"
    source.write_text(source.read_text().replace("#pragma", "//"))
    tool(*compiler, "-Wall", "-Werror", "test/controller_test.c", "controller.c", "-lm", cwd=tmp_path)
    assert "vectors passed" in tool(tmp_path / "a.out")


SPECIAL = ("expm1", "log1p", "sinh", "cosh", "tanh", "asinh", "acosh", "atanh")


@pytest.mark.parametrize("name", SPECIAL)
def test_the_module_needs_none_of_micropythons_optional_functions(name, tmp_path, monkeypatch):
    problem = ec.Problem(ec.Plant(lambda t, x, u, p: [0], states=["a"], inputs=["u"]), dt=1, duration=1)
    function = getattr(np, name.replace("a", "arc", 1) if name.startswith("a") else name)
    source = ec.Law(lambda f, g, m: [function(f.a)]).bind(problem.traced.interface).controller([])
    (module,) = ec.write_export(source, tmp_path, "python")
    with monkeypatch.context() as patch:
        poorer = types.SimpleNamespace(**{key: value for key, value in vars(math).items() if key not in SPECIAL})
        patch.setitem(sys.modules, "math", poorer)
        controller = runpy.run_path(str(module))["Controller"]()
    sizes = [0, 1, 1 - 1e-12, 1 + 1e-12, 700, *np.geomspace(1e-300, 1e300, 41), *np.geomspace(1e-3, 30, 40)]
    for a in (sign * size for size in sizes for sign in (1, -1)):
        assert controller.step({"a": a}) == pytest.approx(source.step({"a": a}), rel=2e-15, abs=0), a
        assert controller.fault == source.fault, a
