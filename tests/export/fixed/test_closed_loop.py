"""Fixed point is judged as it ships. The truth is the compiled C, on plants that are stepped here."""

import json
import math
import re
from unittest import mock

import numpy as np
import pytest
from click.testing import CliRunner
from exported import STRICT, CompiledFixed, installed, lag_problem, late_error, with_law
from small_simulators import Switched, episode_return

import evocontrol as ec
from evocontrol.cli.main import app
from evocontrol.engine.interactive import Stepper
from evocontrol.export import write
from evocontrol.export.fixed.widening import chosen_law
from evocontrol.export.precision import Judge
from evocontrol.export.structured_text import ST_PRECISIONS, as_structured_text
from evocontrol.model import scenarios
from evocontrol.validation.checks import LimitCycles
from evocontrol.validation.verdict import check

EXTREME_READINGS = """
#include "controller.h"
int main(void) {
    const int32_t ends[] = {CONTROLLER_NO_READING, -2147483647, -536870913, -1, 0, 1, 536870911, 2147483647};
    controller_state state;
    controller_fixed inputs[1];
    controller_reset(&state);
    for (long n = 0; n < 110000; n++) {  /* each for long enough to wind the memory up */
        const long k = n / (n < 10000 ? 1 : 200);
        const controller_fixed signals[] = {ends[k % 8], ends[k / 8 % 8], ends[k / 64 % 8]};
        if (n % 4999 == 0) controller_handover(&state, signals, signals + 2);
        controller_step(&state, signals, signals + 2, inputs);
        if (inputs[0] < -4 * CONTROLLER_SCALE_INPUT_VOLTS || inputs[0] > 6 * CONTROLLER_SCALE_INPUT_VOLTS) return 1;
    }
    return 0;
}
"""


@pytest.mark.slow
def test_each_family_ships_what_was_judged(evolved, tmp_path, tool):
    """One test, since the export takes most of its time."""
    with mock.patch.object(write, "fixed_files", wraps=write.fixed_files) as writing:
        compiled, problem = CompiledFixed(evolved, tmp_path, tool), evolved.problem
    law = writing.call_args.args[0]
    drawn = scenarios.draw(problem, 1, np.random.default_rng(5))
    stepper, commands = Stepper(problem, drawn), []
    compiled.reset()
    for _ in range(problem.steps):
        commands.append(compiled.step(stepper.signals["y"], stepper.setpoints)["volts"])
        assert not compiled.fault
        stepper.step(commands[-1:])
    assert stepper.metrics[0] == pytest.approx(ec.simulate(problem, evolved.controller, drawn[0]).cost, rel=0.02)

    # The engine's kernel, as it ran for the verdict, gives the very same commands; here they reach the plant late.
    judged = ec.simulate(problem, law.controller, drawn[0])
    compiled.reset()
    readings = [dict(zip(problem.interface.readings, row, strict=True)) for row in zip(*judged.y, strict=True)]
    commands = [compiled.step(each, {"angle": judged.r.angle[0]})["volts"] for each in readings[:-2]]
    assert commands == list(judged.u.volts[2:])

    for each in (compiled, law.controller):
        each.reset({"angle": 0.75, "speed": 0.125}, {"volts": 0.5})
    for speed in (0.125, math.nan, 0.125):
        signals = {"angle": 0.75, "speed": speed}, {"angle": 1.0}
        assert (compiled.step(*signals), compiled.fault) == (law.controller.step(*signals), math.isnan(speed))

    (tmp_path / "extreme.c").write_text(EXTREME_READINGS)
    tool("gcc", "-O1", "-fsanitize=undefined", "-fno-sanitize-recover", "extreme.c", "controller.c", cwd=tmp_path)
    tool(tmp_path / "a.out")
    tool("gcc", "-std=c99", *STRICT, "-Wconversion", "-mgeneral-regs-only", "-c", "controller.c", cwd=tmp_path)
    assert not re.search(r" [UbBdDC] ", tool("nm", "controller.o", cwd=tmp_path))
    tool("g++", "-x", "c++", *STRICT, "test/controller_test.c", "controller.c", cwd=tmp_path)
    assert "vectors passed" in tool(tmp_path / "a.out")
    assert [installed(name).measure(tmp_path)["failed"] for name in ("Cortex-M0", "ATmega328")] == [0, 0]


def test_a_reading_beyond_its_range_saturates_and_is_a_fault(pid, tmp_path, tool):
    compiled = CompiledFixed(pid, tmp_path, tool)
    low, high = compiled.ranges[0]
    assert high >= 4 * 2 and low == pytest.approx(-high)

    def answer(angle):
        compiled.reset()
        return compiled.step({"angle": angle, "speed": 0}, {"angle": 0.999 * high}), compiled.fault

    edge = -low - 1 / compiled.scales["angle"]
    assert (answer(3 * high), answer(edge)[1]) == ((answer(edge)[0], 3), 0)
    assert answer(math.nan) == ({"volts": -1}, 1)


def test_a_given_range_is_served_without_a_fault(pid, tmp_path, tool):
    compiled = CompiledFixed(pid, tmp_path, tool, ranges={"angle": 5000})
    for each in (compiled, pid.controller):
        each.reset({"angle": 4000, "speed": 0}, {"volts": 1})
    for angle in (4000, 4000.01, 3999.97):
        signals = {"angle": angle, "speed": 0}, {"angle": 4000.02}
        assert compiled.step(*signals) == pytest.approx(pid.controller.step(*signals), abs=0.05)
        assert not compiled.fault


def test_gains_that_nearly_cancel_get_longer_coefficients(tmp_path, tool):
    problem = lag_problem(3000.0, 0.0, limit=2e-3)
    controller = with_law(problem, lambda f, g, m: ([m.sum + 2 * f.y_error], [m.sum + 0.21 * 3000 - 0.21 * f.y]), sum=0)
    compiled = CompiledFixed(controller, tmp_path, tool, problem=problem)
    assert re.search(
        r"coefficients of 31 bits\).*16 bits, it misses Peak",
        " ".join(compiled.header.split("\n *")).replace("  ", " "),
    )
    assert late_error(compiled, 3000.0, 0.0) <= 2e-3


@pytest.mark.parametrize(
    ("target", "offset", "culprit"),
    [(1e9, 0.0, "the reading y"), (1.0, 1e9, "the memory sum")],
    ids=["reading", "memory"],
)
def test_what_no_width_serves_is_refused_with_the_value_that_lacks_bits(target, offset, culprit, tmp_path):
    problem = lag_problem(target, 0.0, limit=1e-3)
    controller = with_law(
        problem, lambda f, g, m: ([2 * f.y_error + (m.sum - offset)], [m.sum + 0.2 * f.y_error]), sum=offset
    )
    with pytest.raises(ec.InputError, match=f"misses Peak.*lacks bits is {culprit}: it must reach"):
        ec.write_export(controller, tmp_path, precision="fixed", problem=problem)
    assert not list(tmp_path.iterdir())


def test_a_limit_cycle_that_rounding_causes_is_not_excused_as_a_relay(pid):
    law, _ = chosen_law(Judge(pid.problem, pid.controller, pid.seed, pid.validation), None)
    assert not LimitCycles(pid.problem, True, 8).exempts(lambda: law.controller)


def test_a_rounded_diagram_is_held_to_the_same_margins_as_its_original(motor, cascade):
    genes = {"position.kp": 2, "filter.tau": 0.02, "speed.kp": 1, "speed.ki": 3}
    problem, controller = motor.traced, ec.make_controller(motor, cascade, genes)
    judge = Judge(problem, controller, 0, check(problem, controller, 0, scenarios=20))
    labels = [finding.label for finding in judge.verdict.findings]
    assert any("at='position'" in label for label in labels)
    for version in (chosen_law(judge, None)[0].controller, as_structured_text(controller, ST_PRECISIONS["float"])):
        assert [finding.label for finding in check(problem, version, 0, scenarios=20).findings] == labels


def test_a_simulator_gives_the_ranges_too(tmp_path, tool):
    def make():
        return Switched(scale=100.0)

    result = ec.evolve(make, ec.Linear(), generations=5, threads=1)
    compiled = CompiledFixed(result, tmp_path, tool, problem=make)
    (reading,), (action,) = compiled.interface.readings, compiled.interface.input_names
    assert 400 <= compiled.ranges[0][1] <= 2000
    compiled.act = lambda observation: int(compiled.step({reading: observation[0]})[action])
    for seed in range(5):
        assert episode_return(make(), compiled, seed) == episode_return(make(), result.controller, seed)


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"ranges": {"angel": 9}}, "Did you mean 'angle'"),
        ({"ranges": {"angle": 0.1}}, r"given as ±0.1, but it reaches"),
        ({"ranges": {"angle": -1}}, "above zero"),
        ({"ranges": [9]}, "must map"),
        ({"ranges": {"angle": 9}, "precision": "float"}, "Only fixed point"),
        ({"to": "python"}, "float, double"),
    ],
)
def test_bad_options_are_named(pid, options, message, tmp_path):
    with pytest.raises(ec.InputError, match=message):
        pid.export(tmp_path, **{"precision": "fixed", **options})


def test_a_controller_without_its_problem_is_refused(pid, tmp_path):
    with pytest.raises(ec.InputError, match=r"without its run\. Please give the problem \(--problem"):
        ec.write_export(pid.controller, tmp_path, precision="fixed")


def test_the_command_takes_ranges(pid, tmp_path):
    pid.save(tmp_path / "run", report=False)
    arguments = ["export", str(tmp_path / "run"), "--precision", "fixed", "--range", "angle", "100", "--json"]
    assert json.loads(CliRunner().invoke(app, arguments).stdout)["precision"] == "fixed"
    assert "from -128 to 128" in (tmp_path / "run/c/controller.h").read_text()
