import ctypes
import itertools
import json
import math
import runpy

import numpy as np
import pytest
from msgspec.structs import replace

import evocontrol as ec
from evocontrol.engine.stepper import Stepper
from evocontrol.model import scenarios

STRICT = ("-Wall", "-Wextra", "-Werror", "-pedantic", "-O2")
# The relative difference in closed-loop cost that docs/export.md states.
TOLERANCES = {"float": 1e-3, "double": 1e-9, "python": 1e-9}
AWKWARD = [0.0, 1.0, -1.0, 0.3, -2.5, 3.0, 800.0, -800.0]


class Compiled:
    """The C export behind the calls of a Python controller."""

    def __init__(self, source, folder, precision, tool):
        ec.write_export(source, folder, precision=precision)
        tool("gcc", "-std=c99", *STRICT, "-shared", "-fPIC", "controller.c", "-lm", "-o", "c.so", cwd=folder)
        self.faces = getattr(source, "controller", source).design.interface
        self.library, self.state = ctypes.CDLL(str(folder / "c.so")), ctypes.create_string_buffer(4096)
        self.real = getattr(ctypes, f"c_{precision}")

    def _array(self, values, names):
        return (self.real * len(names))(*(values[name] for name in names))

    def reset(self, readings=None, inputs=None):
        self.library.controller_reset(self.state)
        if inputs is not None:
            given = self._array(readings, self.faces.readings), self._array(inputs, self.faces.input_names)
            assert self.library.controller_handover(self.state, *given) == 0

    def step(self, readings, setpoints=None):
        inputs = (self.real * len(self.faces.inputs))()
        given = self._array(readings, self.faces.readings), setpoints and self._array(setpoints, self.faces.setpoints)
        self.fault = self.library.controller_step(self.state, *given, inputs)
        return dict(zip(self.faces.input_names, inputs, strict=True))


def exported(source, kind, folder, tool):
    if kind != "python":
        return Compiled(source, folder, kind, tool)
    return runpy.run_path(str(ec.write_export(source, folder, "python")[0]))["Controller"]()


@pytest.mark.parametrize("kind", TOLERANCES)
def test_an_export_scores_in_closed_loop_what_the_engine_scores(evolved, kind, tmp_path, tool):
    controller, problem = exported(evolved, kind, tmp_path, tool), evolved.problem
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
    path.write_text(path.read_text().replace("results[0] = ", "results[0] = 1.001f * "))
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
        if kind == "float":  # a remainder jumps, so the rounding of its operands shows
            rounded = {name: float(np.float32(value)) for name, value in readings.items()}
            expected["fmod"] = every_operation.step(rounded)["fmod"]
        assert controller.step(readings) == pytest.approx(expected, rel=1e-4 if kind == "float" else 1e-12), (a, b)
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


ARDUINO = """
#include <math.h>
enum { LOW, HIGH, OUTPUT, LED_BUILTIN };
unsigned long micros();
void pinMode(int, int), digitalWrite(int, int);
"""


def test_two_named_exports_share_a_program_and_the_sketch_compiles(pid, every_operation, tmp_path, tool):
    pid.export(tmp_path, name="outer")
    ec.write_export(every_operation, tmp_path, name="inner", precision="double")
    (tmp_path / "main.c").write_text('#include "outer.h"\n#include "inner.h"\nint main(void) { return OUTER_OK; }\n')
    tool("gcc", *STRICT, "main.c", "outer.c", "inner.c", "-lm", cwd=tmp_path)
    (tmp_path / "Arduino.h").write_text(ARDUINO)
    for name in ("outer", "inner"):
        tool(
            "g++", *STRICT, "-include", "Arduino.h", "-x", "c++", "-c", f"{name}_sketch/{name}_sketch.ino", cwd=tmp_path
        )


def test_exporting_again_keeps_what_the_user_wrote(pid, tmp_path):
    sketch = pid.export(tmp_path)[-1]
    sketch.write_text("mine")
    pid.export(tmp_path)
    (tmp_path / "controller.c").write_text("mine too")
    with pytest.raises(ec.InputError, match="not written by evocontrol"):
        pid.export(tmp_path)
    assert (sketch.read_text(), (tmp_path / "controller.c").read_text()) == ("mine", "mine too")


@pytest.mark.parametrize(
    ("options", "message"),
    [({"to": "rust"}, "c, python"), ({"name": "../x"}, "must be a letter"), ({"precision": "half"}, "float, double")],
)
def test_bad_options_are_named(pid, options, message, tmp_path):
    with pytest.raises(ec.InputError, match=message):
        pid.export(tmp_path, **options)


def test_text_in_a_file_cannot_choose_the_encoding_of_the_python_module(pid, tmp_path):
    design = replace(pid.controller.design, family="coding: utf-7", law="+AAo-smuggled = 1")
    (module,) = ec.write_export(ec.Controller(design), tmp_path, "python")
    assert "smuggled" not in compile(module.read_bytes(), module, "exec").co_names


@pytest.mark.parametrize(("dt", "period"), [(1e-9, 1), (0.0123, 12300), (1e308, 2**32 - 1)])
def test_the_sketch_has_a_period_for_any_sample_time(pid, dt, period, tmp_path):
    design = pid.controller.design
    controller = ec.Controller(replace(design, interface=replace(design.interface, dt=dt)))
    assert f"PERIOD_MICROS = {period}UL;" in ec.write_export(controller, tmp_path)[-1].read_text()
