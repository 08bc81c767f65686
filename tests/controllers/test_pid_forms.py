import re

import numpy as np
import pytest
import simple_pid
from scipy import signal

import evocontrol as ec

ROOM = 22.0


def _hot_end(t, x, u, p):
    return [(u.heater * p.watts - (0.12 + p.fan) * (x.block - ROOM)) / 14, (x.block - x.temp) / 3]


def hot_end(dt=0.3, limit=(0, 1), start=0.0, watts=40.0):
    plant = ec.Plant(
        _hot_end,
        states={"block": ROOM, "temp": ROOM},
        inputs={"heater": ec.Actuator(limit=limit, delay=2 * dt, start=start)},
        sensors={"temp": ec.Sensor()},
        params={"watts": watts, "fan": ec.Step(0.04, at=500 * dt)},
    )
    return ec.Problem(plant, dt=dt, duration=700 * dt, setpoints={"temp": 200}, minimize=ec.IAE("temp", after=300 * dt))


HOT_END = hot_end()
_TIMES = np.arange(600)
# Slow swings that saturate both ways and leave Marlin's range, a quiet stretch, noise, and a setpoint step.
READINGS = 200 + 14 * np.sin(_TIMES / 25) * np.where(_TIMES < 350, 1, 0.02) - 0.3
READINGS += np.random.default_rng(0).normal(0, 0.02, len(_TIMES))
SETPOINTS = np.where(_TIMES < 450, 200.0, 201.0)


def made(form, problem=HOT_END, **genes):
    return ec.make_controller(problem, ec.PID(form=form), genes)


def outputs(controller, readings=READINGS, setpoints=SETPOINTS):
    return np.array(
        [controller.step({"temp": y}, {"temp": r})["heater"] for y, r in zip(readings, setpoints, strict=True)]
    )


def pasted_into_simple_pid(controller, setpoint):
    """Runs the printed lines, with the real package."""
    making, calling = (line.strip() for line in str(controller).splitlines()[1:3])
    names = {"PID": simple_pid.PID, "setpoint": setpoint}
    exec(making, names)

    def step(reading, setpoint):
        names["reading"], names["pid"].setpoint = reading, setpoint
        exec(calling, names)
        return names["output"]

    return step


@pytest.mark.parametrize("form", ["simple-pid", "simple-pid,b=0", "simple-pid,derivative=error"])
@pytest.mark.parametrize("sign", [1, -1])
def test_simple_pid_is_the_real_package_step_for_step(form, sign):
    controller = made(form, hot_end(limit=(-0.5, 1), start=0.25), kp=sign * 0.11, ki=sign * 0.02, kd=sign * 0.3)
    real = pasted_into_simple_pid(controller, 200)
    assert outputs(controller) == pytest.approx([*map(real, READINGS, SETPOINTS)], abs=1e-12)


@pytest.mark.slow
def test_gains_tuned_for_simple_pid_score_the_verdict_in_the_real_package():
    result = ec.evolve(HOT_END, ec.PID(form="simple-pid"), generations=8)
    lags = np.array([[-1 / 14, 0], [1 / 3, -1 / 3]])
    real, state, queue, errors = pasted_into_simple_pid(result.controller, 200), np.zeros(2), [0.0, 0.0], []
    for step in range(700):
        queue.append(real(ROOM + state[1], 200))
        a = lags * [[0.12 + 0.04 * (step >= 500)], [1]]
        a, b, *_ = signal.cont2discrete((a, np.array([[40 / 14], [0]]), np.eye(2), np.zeros((2, 1))), 0.3)
        state = a @ state + b[:, 0] * queue.pop(0)
        errors.append(abs(200 - ROOM - state[1]))
    assert result.feasible
    assert result.cost == pytest.approx(np.trapezoid(errors[299:], dx=0.3), rel=0.01)


@pytest.mark.parametrize("sign", [1, -1])
def test_the_arduino_library_on_the_error_is_simple_pid(sign):
    gains = {"kp": sign * 0.11, "ki": sign * 0.02, "kd": sign * 0.3}
    controller = made("arduino", **gains)
    assert outputs(controller) == pytest.approx(outputs(made("simple-pid", **gains)), abs=1e-12)
    assert f"0.11, 0.02, 0.3, P_ON_E, {'DIRECT' if sign > 0 else 'REVERSE'});" in str(controller)
    assert "SetSampleTime(300)" in str(controller)


def test_the_arduino_library_on_the_measurement_clamps_both_terms_together():
    total, expected = 0.0, []
    for error, change in zip(SETPOINTS - READINGS, np.diff(READINGS, prepend=READINGS[0]), strict=True):
        total = np.clip(total + 0.02 * 0.3 * error - 0.11 * change, 0, 1)
        expected.append(np.clip(total - change, 0, 1))
    assert outputs(made("arduino,b=0", kp=0.11, ki=0.02, kd=0.3)) == pytest.approx(expected, abs=1e-12)


def test_klipper_freezes_its_integral_and_sends_small_changes_late():
    controller = made("klipper,smooth_time=2,full_power=50", hot_end(limit=(0, 40)), kp=22.2, ki=1.08, kd=114)
    config = {key: float(value) for key, value in re.findall(r"^ +(\w+): ([\d.]+)$", str(controller), re.MULTILINE)}
    (kp, ki, kd), most = (config[f"pid_K{term}"] / 255 for term in "pid"), config["max_power"]
    area, slope, sent, due, expected = 0.0, 0.0, 0.0, 0.0, []
    for time, error, change in zip(
        0.3 * _TIMES, SETPOINTS - READINGS, np.diff(READINGS, prepend=READINGS[0]), strict=True
    ):
        expected.append(50 * sent)
        slope = (slope * (config["smooth_time"] - 0.3) + change) / config["smooth_time"]
        grown = np.clip(area + 0.3 * error, 0, most / ki)
        power = np.clip(wanted := kp * error + ki * grown - kd * slope, 0, most)
        area = grown if power == wanted else area
        if abs(power - sent) >= 0.05 * most or (time >= due and sent):
            sent, due = power, time + 2.399
    assert most == 0.8
    assert outputs(controller) == pytest.approx(expected, abs=1e-9)


def test_marlin_switches_outside_its_functional_range():
    dt = 0.16384
    controller = made("marlin", hot_end(dt, limit=(0, 100)), kp=22.2, ki=1.08, kd=114)
    p, i, d = map(float, re.search(r"M301 P(\S+) I(\S+) D(\S+)", str(controller)).groups())
    total, damping, expected = 0.0, 0.0, []
    for error, change in zip(SETPOINTS - READINGS, np.diff(READINGS, prepend=READINGS[0]), strict=True):
        total = np.clip(total + error, 0, 255 / (i * dt))
        damping += 0.05 * (-d / dt * change - damping)
        power = np.clip(p * error + i * dt * total + damping, 0, 255)
        if abs(error) > 10:
            total, damping, power = 0.0, 0.0, 255 * (error > 0)
        expected.append(power / 2.55)
    assert outputs(controller) == pytest.approx(expected, abs=1e-9)


def _ideal(s, k=0.05, ti=30, td=4, n=10):
    return k * (1 + 1 / (ti * s) + td * s / (1 + td * s / n))


def _series(s, k=0.05, ti=30, td=4):
    return k * (1 + 1 / (ti * s)) * (1 + td * s) / (1 + td * s / 10)


@pytest.mark.parametrize(
    ("form", "genes", "law"),
    [
        ("parallel", {"kp": 0.05, "ki": 0.05 / 30, "kd": 0.2}, _ideal),
        ("ideal,n=4", {"k": -0.05, "ti": 30, "td": 4}, lambda s: _ideal(s, k=-0.05, n=4)),
        ("series", {"k": 0.05, "ti": 30, "td": 4}, _series),
        ("band", {"band": 20, "repeats": 2, "rate": 4 / 60}, _ideal),
        ("band,span=400,series=true", {"band": 5, "repeats": 2, "rate": 4 / 60}, _series),
        ("arduino", {"kp": 0.05, "ki": 0.01, "kd": 0.2}, lambda s: 0.05 + 0.01 / s + 0.2 * s),
        ("klipper", {"kp": 25.5, "ki": 2.55}, lambda s: (0.1 + 0.01 / s) * (1 - 0.3 * s)),
    ],
    ids=["parallel", "ideal", "series", "band", "series band", "arduino", "klipper"],
)
def test_margins_see_the_form_s_own_transfer_function(form, genes, law):
    z = np.exp(0.3j * np.array([0.01, 0.2, 3.0]))
    assert -ec.to_system(made(form, **genes))[0, 0](z) == pytest.approx(law((1 - 1 / z) / 0.3), rel=1e-9)


def test_a_textbook_block_s_settings_act():
    def after_a_step(settings, readings=(0, 0), setpoints=(0, 1)):
        return outputs(made(f"ideal,{settings}", k=0.01, ti=3, td=3), readings, setpoints)[-1]

    assert after_a_step("b=1") == pytest.approx(0.01 + 0.001)
    assert after_a_step("b=.5") == pytest.approx(0.005 + 0.001)
    assert after_a_step("derivative=error") == pytest.approx(0.011 + 0.01 * 3 / (0.3 + 0.3))
    wound = {"readings": [0] * 101, "setpoints": [200] * 100 + [-1]}
    assert after_a_step("anti_windup=conditional", **wound) == 0
    assert after_a_step("anti_windup=clamp", **wound) == pytest.approx(1 - 0.011)
    assert after_a_step("anti_windup=none", **wound) == 1


@pytest.mark.parametrize("form", ["parallel", "ideal", "series", "band,span=300", "arduino", "klipper"])
def test_gains_carry_over_from_one_form_to_another(form):
    given = ec.pid_controller(HOT_END, kp=0.1, ki=0.004, kd=0.3)
    bound = ec.PID(form=form).bind(HOT_END.traced.interface)
    converted = bound.controller(bound.candidate(given))
    (loop,) = converted.design.structure["loops"]
    assert [loop[name] for name in ("kp", "ki", "kd")] == pytest.approx([0.1, 0.004, 0.3])
    assert ec.PID.like(converted).form == bound.family.form


def test_a_cooler_gets_a_reverse_acting_block_and_no_heater_s():
    cooler = ec.Problem(
        ec.Plant(lambda t, x, u, p: [-x.y - u.u], states=["y"], inputs={"u": ec.Actuator(limit=(0, 2), delay=0.6)}),
        dt=0.3, duration=30, setpoints={"y": -1}, minimize=ec.IAE("y"),
    )  # fmt: skip
    result = ec.evolve(cooler, ec.PI(form="band"), generations=3)
    assert result.feasible
    assert list(result.controller.genes) == ["band", "repeats"]
    assert "the output rises when the reading rises" in str(result)
    with pytest.raises(ec.InputError, match="Klipper can only heat"):
        ec.evolve(cooler, ec.PID(form="klipper"))


@pytest.mark.parametrize(
    ("attempt", "message"),
    [
        (lambda: ec.PID(form="cliper"), "Did you mean 'klipper'"),
        (lambda: ec.PID(form=3), "form must be a name"),
        (lambda: ec.PID(form="klipper", n=10), "Unknown setting of the form 'klipper': 'n'"),
        (lambda: ec.PID(form="klipper,smooth_time"), "settings after its name"),
        (lambda: ec.PID(form="klipper,smooth_time=-1"), "smooth_time"),
        (lambda: ec.PID(form={"name": "marlin", "period": np.inf}), "finite"),
        (lambda: ec.PID(form="ideal,anti_windup=off"), "Choose from: clamp, conditional, none"),
        (lambda: ec.PID(form="arduino", b=0.5), "b must be 1, or 0"),
        (lambda: made("marlin", kp=1, ki=1), "every 0.16384 s, but dt is 0.3 s"),
        (lambda: made("arduino", hot_end(0.0125), kp=1, ki=1), "whole milliseconds"),
        (lambda: made("klipper", hot_end(limit=(-1, 1)), kp=1, ki=1), "from 0 to at most its full power"),
        (lambda: made("band", hot_end(limit=None), band=1, repeats=1), "needs both limits"),
        (lambda: made("klipper", kp=-1, ki=-1), "none may be negative"),
        (lambda: made("simple-pid", kp=-1, ki=1), "all must have one sign"),
        (lambda: made("ideal", k=1, ti=0), "makes a gain infinite"),
    ],
)
def test_what_a_block_cannot_do_is_refused(attempt, message):
    with pytest.raises(ec.InputError, match=message):
        attempt()


def test_a_plain_pid_keeps_the_text_by_which_checkpoints_know_it():
    assert repr(ec.PID(n=10)) == "PID(loops=None, b=None, ranges=(), n=10.0)"


def test_the_rules_that_it_is_set_beside_run_in_the_same_block():
    verdict = ec.validate(HOT_END, made("klipper", kp=22.2, ki=1.08, kd=114), tolerances=False)
    (simc,) = (each for each in verdict.baselines if each.name == "simc")
    typed = {f"k{term}": float(value) for term, value in re.findall(r"pid_K(\w): (\S+)", simc.law)}
    assert typed["kp"] == pytest.approx(255 * ec.baseline(HOT_END, "simc").genes["kp"], rel=1e-5)
    alone = ec.validate(HOT_END, made("klipper", **typed), baselines=False, tolerances=False)
    assert simc.objective.value == pytest.approx(alone.cost, rel=1e-3)
