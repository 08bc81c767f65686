"""The exported arithmetic is judged in closed loop. The truth is the compiled C, on a plant simulated here."""

import dataclasses
import json
import runpy

import numpy as np
import pytest
from click.testing import CliRunner
from exported import Compiled, lag_problem, late_error, with_law
from msgspec.structs import replace

import evocontrol as ec
from evocontrol.cli.main import app
from evocontrol.export.arithmetic import PRECISIONS, as_exported
from evocontrol.linear.margins import margins


@pytest.fixture(scope="module")
def oscillator():
    """Its reading is near 1e7, where floats are 1 apart."""
    return ec.evolve(lag_problem(1e7, 0.0, limit=0.01), ec.PI(), generations=15)


def test_a_reading_that_a_float_cannot_hold_gets_double_and_says_why(oscillator, tmp_path, tool, caplog):
    assert oscillator.feasible
    compiled = Compiled(oscillator, tmp_path, None, tool)
    assert late_error(compiled, 1e7, 0.0) <= 0.01
    assert "Precision: double" in compiled.header and "float misses Peak" in compiled.header
    assert "float misses Peak" in caplog.text
    (tmp_path / "float").mkdir()
    assert late_error(Compiled(oscillator.controller, tmp_path / "float", "float", tool), 1e7, 0.0) > 0.1


def test_a_program_that_passes_floats_to_that_does_not_compile(oscillator, tmp_path, tool):
    oscillator.export(tmp_path)
    main = '#include "controller.h"\nint run(controller_state *s, TYPE *x) { return controller_step(s, x, x, x); }\n'
    (tmp_path / "main.c").write_text(main)
    tool("gcc", "-c", "-DTYPE=controller_real", "main.c", cwd=tmp_path)
    with pytest.raises(AssertionError, match="incompatible pointer type"):
        tool("gcc", "-c", "-DTYPE=float", "main.c", cwd=tmp_path)


@pytest.mark.parametrize(("to", "precision"), [("c", "float"), ("c", "mixed"), ("python", "float")])
def test_a_precision_that_misses_a_spec_is_refused(oscillator, to, precision, tmp_path):
    with pytest.raises(ec.InputError, match=rf"{precision} misses Peak\(.*\) <= 0.01, with 0\.\d+"):
        oscillator.export(tmp_path, to, precision=precision)
    assert not list(tmp_path.iterdir())


def test_the_python_module_refuses_an_interpreter_with_short_floats(oscillator, pid, tmp_path):
    for source, needs_double in ((oscillator, True), (pid, False)):
        (module,) = source.export(tmp_path, "python")
        runpy.run_path(str(module))
        as_if_short = module.read_text().replace("2.0**-52", "2.0**-82")
        if needs_double:
            with pytest.raises(ImportError, match="64-bit floats"):
                exec(as_if_short, {})
        else:
            exec(as_if_short, {})


@pytest.mark.parametrize("run", ["run", "run/controller.json"])
def test_the_command_tells_the_precision_and_its_reason(oscillator, run, tmp_path):
    oscillator.save(tmp_path / "run", report=False)
    told = json.loads(CliRunner().invoke(app, ["export", str(tmp_path / run), "--json"]).stdout)
    assert told["precision"] == "double" and "float misses Peak" in told["reason"]


def test_an_integrator_that_stalls_in_a_float_keeps_float_signals(tmp_path, tool):
    def law(f, g, m):  # its sum stands near 1e5, where a float ignores what is under 0.004
        return [2 * f.y_error + (m.sum - 1e5)], [m.sum + 0.2 * f.y_error]

    problem = lag_problem(1.0, 0.0, limit=1e-3)
    controller = with_law(problem, law, sum=1e5)
    ec.write_export(controller, tmp_path, problem=problem)
    assert "Precision: mixed" in (header := (tmp_path / "controller.h").read_text())
    assert "typedef float controller_real" in header
    for precision, meets in (("mixed", True), ("float", False)):
        compiled = Compiled(controller, tmp_path / precision, precision, tool)
        assert (late_error(compiled, 1.0, 0.0) <= 1e-3) == meets


def test_a_command_that_a_float_cannot_hold_gets_double(tmp_path):
    problem = lag_problem(0.0, 1e7, limit=0.01)
    ec.write_export(ec.pid_controller(problem, 2, 0.4), tmp_path, problem=problem)
    assert "Precision: double" in (tmp_path / "controller.h").read_text()


def test_a_value_that_overflows_a_float_is_seen(tmp_path):
    problem = lag_problem(1.0, 0.0)
    controller = with_law(problem, lambda f, g, m: [np.log(1 + np.exp(100 + f.y_error)) - 100])
    ec.write_export(controller, tmp_path, problem=problem)
    assert "Precision: mixed" in (tmp_path / "controller.h").read_text()
    with pytest.raises(ec.InputError, match="non-finite"):
        ec.write_export(controller, tmp_path, problem=problem, precision="float")


def test_a_higher_cost_moves_the_default_but_is_not_refused(tmp_path, caplog):
    problem = lag_problem(1e7, 0.0)
    controller = ec.pid_controller(problem, 2, 0.4)
    for precision, given in ((None, "double"), ("float", "float")):
        caplog.clear()
        ec.write_export(controller, tmp_path, problem=problem, precision=precision)
        assert f"Precision: {given}" in caplog.text and "float raises the cost from" in caplog.text


def test_float_is_not_blamed_for_what_the_controller_misses_anyway(pid, tmp_path, caplog):
    impossible = lag_problem(1.0, 0.0, limit=1e-30)
    result = ec.evolve(impossible, ec.Linear(), generations=2)
    assert not result.feasible
    lenient = replace(result.validation, feasible=True, findings=())  # as from a version that checked less
    for source in (result, dataclasses.replace(result, validation=lenient), pid):
        source.export(tmp_path)
        assert "Precision: float" in (tmp_path / "controller.h").read_text()
    assert "Precision" not in caplog.text


def test_a_controller_without_its_problem_is_said_not_to_be_judged(pid, tmp_path, caplog):
    ec.write_export(pid.controller, tmp_path)
    assert "NOT JUDGED" in (tmp_path / "controller.h").read_text() and "NOT JUDGED" in caplog.text


def test_rounding_does_not_disturb_the_margins_of_a_nonlinear_law():
    problem = lag_problem(100.0, 0.0)
    controller = with_law(problem, lambda f, g, m: [9 * np.tanh(f.y_error)])
    exact, rounded = (margins(problem, each) for each in (controller, as_exported(controller, PRECISIONS["float"])))
    assert rounded.peak_sensitivity == pytest.approx(exact.peak_sensitivity, rel=1e-6)


@pytest.mark.parametrize("precision", ["float", "mixed"])
def test_what_is_judged_is_what_the_c_computes(evolved, precision, tmp_path, tool):
    """Bit for bit, unless the law calls a function that libraries round differently."""
    compiled = Compiled(evolved.controller, tmp_path, precision, tool)
    judged, rng = as_exported(evolved.controller, PRECISIONS[precision]), np.random.default_rng(0)
    calls_libm = any(name in ("tanh", "pow", "exp", "sin", "cos", "log") for name, _ in judged.design.step.operations)
    for each in (compiled, judged):
        each.reset({"angle": 0.1, "speed": 0.2}, {"volts": 0.3})
    for angle, speed, setpoint in rng.normal(0, 0.1, (50, 3)):
        signals = {"angle": angle, "speed": speed}, {"angle": setpoint}
        assert compiled.step(*signals) == pytest.approx(judged.step(*signals), rel=0, abs=1e-4 * calls_libm)


def test_the_engine_rounds_as_the_c_does(tmp_path, tool):
    problem = lag_problem(3.0, 0.7)
    controller = ec.pid_controller(problem, 2.1, 0.4, 0.3)
    run = ec.simulate(problem, as_exported(controller, PRECISIONS["float"]), {"load": 1.3})
    compiled = Compiled(controller, tmp_path, "float", tool)
    compiled.reset()
    commands = [compiled.step({"y": y}, {"y": 3.0})["u"] for y in run.y["y"][:-1]]
    assert commands == list(run.u["u"][1:]) and len(set(commands)) > 50
