import itertools
import math
from types import SimpleNamespace

import numpy as np
import pytest
from exported import AWKWARD, lag_problem, late_error, with_law
from plc import Plc
from random_laws import exact_commands, random_law

import evocontrol as ec
from evocontrol.engine.interactive import Stepper
from evocontrol.export.structured_text import ST_PRECISIONS, as_structured_text
from evocontrol.model import scenarios
from evocontrol.trace.table import Table


def on_plc(source, folder, **options):
    (path,) = ec.write_export(source, folder, "st", **options)
    return Plc(path, getattr(source, "controller", source).design.interface)


@pytest.mark.parametrize("is_parsed", [False, pytest.param(True, marks=pytest.mark.slow)], ids=["graphs", "text"])
def test_each_family_agrees_with_its_controller_in_closed_loop(evolved, is_parsed, tmp_path):
    """blark takes seconds for each block, so the quick test runs on the graphs that would be written out."""
    problem, controller = evolved.problem, evolved.controller
    plc = on_plc(controller, tmp_path) if is_parsed else as_structured_text(controller, ST_PRECISIONS["float"])
    drawn = scenarios.draw(problem, 1, np.random.default_rng(5))
    stepper, judged = Stepper(problem, drawn), as_structured_text(controller, ST_PRECISIONS["float"])
    calls_functions = any(name in ("exp", "log", "sin", "cos") for name, _ in judged.design.step.operations)
    for _ in range(problem.steps):
        commands = plc.step(stepper.signals["y"], stepper.setpoints)
        expected = judged.step(stepper.signals["y"], stepper.setpoints)
        assert commands == pytest.approx(expected, rel=0, abs=1e-3 * calls_functions)
        stepper.step(list(commands.values()))
    assert stepper.metrics[0] == pytest.approx(ec.simulate(problem, controller, drawn[0]).cost, rel=1e-3)

    readings, setpoints = {"angle": 0.75, "speed": 0.125}, {"angle": 1.0}
    for each in (plc, controller):
        each.reset(readings, {"volts": 0.5})
    for given in (readings, {**readings, "speed": math.inf}, readings):
        assert plc.step(given, setpoints) == pytest.approx(controller.step(given, setpoints), abs=1e-3)
        assert plc.fault == controller.fault == (given is not readings)


def test_manual_tracks_within_the_limits_and_hands_over_without_a_bump(pid, tmp_path):
    block = on_plc(pid, tmp_path).block
    assert block(pv_angle=0.2, sp_angle=1.5, manual=True, track_volts=99) == {"out_volts": 6, "fault": 0}
    assert block(pv_angle=math.nan, track_volts=2) == {"out_volts": 2, "fault": 1}
    assert block(pv_angle=0.3, track_volts=math.inf) == {"out_volts": -1, "fault": 1}
    assert block(track_volts=2.5)["out_volts"] == 2.5
    assert block(manual=False, pv_angle=0.4)["out_volts"] == pytest.approx(2.5, abs=1e-5)
    assert block()["out_volts"] > 2.5
    assert block(reset=True) == {"out_volts": -1, "fault": 0}
    pid.controller.reset()
    cold = pid.controller.step({"angle": 1.45, "speed": 0}, {"angle": 1.5})["volts"]
    assert block(reset=False, pv_angle=1.45)["out_volts"] == pytest.approx(cold, abs=1e-5)


@pytest.mark.parametrize(("precision", "tolerance"), [("float", 1e-3), ("double", 1e-9)])
def test_every_operation_gives_what_numpy_gives_and_stays_in_its_domain(every_operation, precision, tolerance):
    """On the graphs that are written out, since blark takes a minute over their text."""
    plain = as_structured_text(every_operation, ST_PRECISIONS[precision])
    step = plain.design.step

    def checked(name, *operands):
        assert not operands or {"div": operands[-1] != 0, "sqrt": operands[0] >= 0, "log": operands[0] > 0}.get(
            name, True
        ), name
        return step.functions[name](*operands)

    for a, b in itertools.product([0.25 if value == 0.3 else value for value in AWKWARD], repeat=2):
        readings = {"a": a, "b": b, "c": 7.0}
        expected, found = every_operation.step(readings), plain.step(readings)
        assert (found, plain.fault) == (pytest.approx(expected, rel=tolerance, abs=tolerance), 0), (a, b)
        with np.errstate(all="ignore"):
            step.walk([[a, b, 7.0], []], float, checked)


@pytest.mark.parametrize("seed", range(4))
def test_random_laws_agree_and_fault_alike(seed, tmp_path):
    rng = np.random.default_rng(seed)
    controller, readings = random_law(rng, 10, memory=0, is_tame=True), rng.normal(size=(2, 10))
    found = exact_commands(on_plc(controller, tmp_path, precision="double"), readings)
    np.testing.assert_allclose(found, exact_commands(controller, readings), rtol=1e-6, atol=1e-9)


def test_tables_large_floors_and_functions(tmp_path):
    def law(f, g, m):
        return [Table.of([3, -1.5, 4e-9])(f.a), np.floor(f.a), np.sin(f.a) + np.arctan(np.sqrt(f.a)) * (f.a > 1)]

    problem = ec.Problem(ec.Plant(lambda t, x, u, p: [0], states=["a"], inputs=list("uvw")), dt=1, duration=1)
    plc = on_plc(with_law(problem, law), tmp_path, precision="double")
    for a in (0.0, 0.5, 1.5, 2.0, 2.5, 2**31 + 0.75, 2**40 + 0.5, 1e30):
        expected = dict(zip("uvw", law(SimpleNamespace(a=a), None, None), strict=True))
        assert (plc.step({"a": a}), plc.fault) == (pytest.approx(expected, rel=1e-14), 0)
    assert (plc.step({"a": -2.5}), plc.fault) == (dict.fromkeys("uvw", 0), 2)


def test_an_integrator_that_stalls_in_a_real_gets_lreal_inside(tmp_path):
    problem = lag_problem(1.0, 0.0, limit=1e-3)
    controller = with_law(
        problem, lambda f, g, m: ([2 * f.y_error + (m.sum - 1e5)], [m.sum + 0.2 * f.y_error]), sum=1e5
    )
    plc = on_plc(controller, tmp_path, problem=problem)
    assert (plc.block.types["pv_y"], plc.block.types["mem_sum"]) == (np.float32, np.float64)
    assert late_error(plc, 1.0, 0.0) <= 1e-3


@pytest.mark.slow
def test_any_name_stays_text(tmp_path):
    names = ["END_VAR", "end_var", "at", "a__b_", "温度", "*) x := 1; (*) {it's"]
    plant = ec.Plant(lambda t, x, u, p: [0] * len(names), states=names, inputs=names, units=dict.fromkeys(names, "*)"))
    problem = ec.Problem(plant, dt=1, duration=1, setpoints=dict.fromkeys(names, 1.0), minimize=ec.IAE("at"))
    law = ec.Law(
        lambda f, g, m: (np.array(list(f)[: len(names)]) * g[0] + m, m), {"*)": (1, 2)}, dict.fromkeys(names, 3)
    )
    result = ec.evolve(problem, law, generations=1)
    plc, readings = on_plc(result, tmp_path, name="If__"), dict(zip(names, range(99), strict=False))
    assert plc.step(readings, readings) == pytest.approx(result.controller.step(readings, readings))
    text = (tmp_path / "If__.st").read_text("utf-8")
    assert plc.block.name == "FB_If" and "温度" in text
