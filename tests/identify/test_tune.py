import json
import sys
from pathlib import Path

import control
import numpy as np
import pytest
from scipy import signal

import evocontrol as ec
from benchmarks.rigs import known, later, set_aside
from benchmarks.rigs.main import trial
from evocontrol.cli.main import main
from evocontrol.identify.logs.log import read_log
from evocontrol.identify.tuning.pairing import paired_fits
from evocontrol.identify.tuning.settings import choose_settings
from evocontrol.linear.margins import margins

SAMPLE = Path(__file__).parents[2] / "examples" / "oven_log.csv"
TIMES = np.arange(800) * 0.1
STEP = np.where(TIMES < 5, 1.0, 3.0)


def step_test(plant, dead_time):
    outputs = control.forced_response(control.c2d(plant, 0.1), U=2.0 * (np.arange(800) >= 50 + dead_time / 0.1)).outputs
    noise = np.random.default_rng(0).normal(0, 0.002 * np.ptp(outputs), 800)
    return {"time": TIMES, "input": STEP, "output": 40 + outputs + noise}


def loop_with_load(result, plant, dead_time, load):
    """The true plant under `Controller.step`, from the operating point. Returns the errors."""
    controller, settings = result.controller, result.settings
    sampled = control.c2d(control.ss(plant), settings.dt)
    state, errors = np.zeros(sampled.nstates), []
    queue = [0.0] * round(dead_time / settings.dt)
    controller.reset()
    for _ in range(2 * result.problem.steps):
        errors.append(float(sampled.C[0] @ state))
        command = controller.step({"y": settings.output + errors[-1]}, {"y": settings.output})["u"]
        queue.append(command - settings.input + load)
        state = sampled.A @ state + sampled.B[:, 0] * queue.pop(0)
    return np.array(errors)


@pytest.fixture(scope="module")
def oven(tmp_path_factory):
    folder = tmp_path_factory.mktemp("run")
    return ec.tune(SAMPLE, out=folder, report=False), folder


def test_the_sample_log_gives_a_pid_that_beats_each_rule_that_is_as_safe(oven):
    result, _ = oven
    assert result.feasible
    assert (result.model.gain, *result.model.time_constants) == pytest.approx((1.5, 90, 25), rel=0.01)
    assert (result.settings.limits, result.settings.dt) == ((20, 60), 1)
    assert result.settings.output == pytest.approx(52 + 1.5 * 20, abs=0.1)
    rules = {rule.name: rule for rule in result.validation.baselines}
    assert {"simc", "amigo", "ziegler-nichols"} <= set(rules)
    assert not any(rule.wins for rule in rules.values())
    assert result.cost < 0.6 * rules["amigo"].objective.value
    for line in ("seconds, as the log says", "20 to 60 (the log's range", "1 s (the log's;", "SIMC PID"):
        assert line in str(result)
    assert "held from 52 to 112" in str(result) and "u = 20, since 0 is outside" in str(result)


def test_the_margin_holds_on_the_true_oven(oven):
    genes, w = oven[0].controller.genes, np.geomspace(1e-4, 3, 2000)
    s = 1j * w
    loop = (genes["kp"] + genes["ki"] / s + genes["kd"] * s / (genes["tf"] * s + 1)) * 1.5 * np.exp(-8.5 * s)
    assert 1.4 < np.abs(1 / (1 + loop / (90 * s + 1) / (25 * s + 1))).max() < 1.9
    errors = loop_with_load(oven[0], control.tf(1.5, [2250, 115, 1]), 8, load=4)
    assert np.abs(errors).sum() == pytest.approx(4 / genes["ki"], rel=0.3)  # the integral of the signed error


def test_the_saved_run_keeps_the_fit(oven):
    result, folder = oven
    details = ec.Result.load(folder).details
    assert details["model"]["time_constants"] == list(result.model.time_constants)
    assert np.std(np.subtract(details["fit"]["measured"], details["fit"]["fitted"])) == pytest.approx(0.1, rel=0.05)
    with pytest.raises(ec.InputError, match="already holds a run"):
        ec.tune(SAMPLE, out=folder)


@pytest.mark.parametrize(
    ("plant", "family"),
    [(control.tf(-0.2, [2, 1, 0]), ec.PI()), (control.tf(30, [4, 0.8, 1]), ec.PID())],
    ids=["integrating", "ringing"],
)
def test_a_load_is_rejected_on_the_true_plant(plant, family):
    result = ec.tune(**step_test(plant, 1.0), family=family, dt=0.2)
    assert result.feasible
    errors = np.abs(loop_with_load(result, plant, 1.0, load=0.2))
    assert errors[-50:].max() < 0.01 * errors.max()


def test_the_margin_holds_at_every_delay_of_the_spread_when_nothing_else_limits_the_derivative():
    result = ec.tune(**step_test(control.tf(2, [8, 1]), 1.3), limits=(0, 100), ms=1.6)
    spread = result.fit.spread
    cases = [{"gain": spread.gain[1], "lag": spread.lag[0], "u.delay": d} for d in np.linspace(*spread.dead_time, 60)]
    assert 1.55 < margins(result.problem, result.controller, cases).peak_sensitivity.max() <= 1.6


def settings_for(log, limits=None, dt=None, ms=2):
    logs, fits, _ = paired_fits(read_log(**log), None)
    return choose_settings(logs, fits, [limits], dt, ms)[0]


def test_an_integrator_gets_room_on_both_sides_of_its_resting_input():
    settings = settings_for(step_test(control.tf(1, [1, 0]), 1.0))
    assert (settings.limits, settings.input) == ((-1, 3), 1)


def test_a_very_fine_log_gives_a_coarser_sample_time():
    times = np.arange(100_000) / 1000
    log = {"time": times, "input": times > 5, "output": 1 - np.exp(-np.maximum(times - 9, 0) / 15)}
    assert settings_for(log).dt == pytest.approx(0.11, abs=0.01)
    with pytest.raises(ec.InputError, match="Give at least"):
        settings_for(log, dt=0.001)


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"ms": 1}, "above 1"),
        ({"limits": (5, 0)}, "reversed"),
        ({"dt": 0}, "above zero"),
        ({"family": ec.MLP()}, "ec.PI"),
        ({"input_before": float("nan")}, "finite"),
        ({"input_before": 1e308}, "within"),
        ({"present": 3}, "gains by name"),
        ({"present": {"kp": 1, "gain": 2}}, "Unknown present gain"),
        ({"present": {"kp": 1, "ki": 1, "ti": 2}}, "each once"),
        ({"family": ec.PID(form="klipper")}, "--limits"),
    ],
)
def test_bad_settings(options, message):
    with pytest.raises(ec.InputError, match=message):
        ec.tune(SAMPLE, **options)


def test_the_command_prints_the_model_and_repeats_the_library(oven, tmp_path, monkeypatch, capsys):
    def run(*arguments):
        monkeypatch.setattr(sys, "argv", ["evocontrol", "tune", *arguments, "--no-report"])
        with pytest.raises(SystemExit) as ended:
            main()
        return ended.value.code, *capsys.readouterr()

    monkeypatch.chdir(tmp_path)
    status, output, _ = run(str(SAMPLE), "--time", "1", "--output", "TEMPERATURE", "--threads", "1", "--json")
    summary = json.loads(output)
    assert (status, summary["genes"]) == (0, oven[0].controller.genes)
    assert summary["model"]["integrating"] is False
    assert summary["model"]["dead_time"] == pytest.approx(8, abs=0.3)

    lines = SAMPLE.read_text(encoding="utf-8").splitlines()
    Path("late.csv").write_text("\n".join(lines[32:]))
    status, output, errors = run("late.csv")
    assert (status, output) == (2, "")
    assert "--input-before" in errors
    assert not Path("runs/late").exists()
    for gains, message in {"kp=1, ki=slow": "takes numbers", "3": "NAME=VALUE", "kp=1,kp=2": "each name once"}.items():
        status, _, errors = run(str(SAMPLE), "--present", gains)
        assert status == 2 and message in errors


def test_a_model_based_baseline_does_not_know_the_load_beforehand():
    result = ec.tune(**step_test(control.tf(2, [8, 1]), 1.3))
    run = ec.simulate(result.problem, ec.baseline(result.problem, "lqr"))
    assert run.u.u[1] == pytest.approx(result.settings.input, abs=0.2 * run.p.load[1])


def test_the_present_gains_stand_beside_the_new_ones(tmp_path):
    result = ec.tune(SAMPLE, family=ec.PI(), present={"k": 1, "ti": 100}, out=tmp_path, report=False)
    s = 1j * np.geomspace(1e-4, 3, 2000)
    loop = (1 + 1 / (100 * s)) * 1.5 * np.exp(-8.5 * s) / (90 * s + 1) / (25 * s + 1)
    present, tuned = map(ec.Result.load(tmp_path).details["standings"].get, ("present", "tuned"))
    assert present["nominal_peak_sensitivity"] == pytest.approx(np.abs(1 / (1 + loop)).max(), rel=0.02)
    assert tuned["cost"] == result.cost < present["cost"]
    assert "Present" in str(result) and "Side by side" in result.report(tmp_path).read_text(encoding="utf-8")


def test_a_named_form_sets_the_sample_time_and_the_terms_of_the_present_gains():
    log, family = step_test(control.tf(2, [8, 1]), 1.3), ec.PID(form="klipper")
    result = ec.tune(**log, family=family, limits=(0, 10), present={"kp": 25.5, "ki": 2.55})
    assert result.feasible and result.settings.dt == 0.3 and "pid_Kp" in str(result)
    s = 1j * np.geomspace(1e-3, 10, 2000)
    loop = (1 + 0.1 / s) * 2 * np.exp(-1.75 * s) / (8 * s + 1)  # with the hold, and the firmware's one late period
    peak = result.details["standings"]["present"]["nominal_peak_sensitivity"]
    assert peak == pytest.approx(np.abs(1 / (1 + loop)).max(), rel=0.03)


def test_a_block_with_no_setpoint_weight_overshoots_a_long_lag_no_more_than_its_verdict_says():
    plant = control.tf(3, [120, 1]) * control.tf(1, [3, 1])
    result = ec.tune(**step_test(plant, 1.0), family=ec.PI(form="parallel"), limits=(0, 10), overshoot=0.2)
    gains, delay = result.controller.genes, control.tf(*control.pade(1.0 + result.settings.dt / 2, 3))
    loop = control.tf([gains["kp"], gains["ki"]], [1, 0]) * plant * delay
    assert result.feasible and control.step_info(control.feedback(loop))["Overshoot"] <= 20


@pytest.mark.slow
def test_a_valve_gets_a_schedule_that_is_saved_as_a_run(tmp_path):
    rng = np.random.default_rng(0)
    rig = known.rigs(rng)["equal-percentage valve"]
    times, inputs, outputs = rig.log(rng)
    result = ec.tune(time=times, input=inputs, output=outputs, out=tmp_path, report=False)
    scheduled = ec.Result.load(tmp_path / "scheduled")
    assert scheduled.feasible and scheduled.cost < 0.8 * result.cost
    assert [rig.judge(each.controller, result.settings.dt) for each in (result, scheduled)] == ["sound", "sound"]


@pytest.mark.slow
@pytest.mark.parametrize(
    "name", ["sensor that tops out", "quick and slow parts", "shaft mode", "closed loop, with loads"]
)
def test_an_imperfect_rig_gets_sound_gains(name):
    rng = np.random.default_rng(1)
    assert trial(known.rigs(rng)[name], rng) == "sound"


@pytest.mark.slow
def test_a_gain_that_peaks_in_the_middle_of_the_range_keeps_its_margin():
    rng = np.random.default_rng(0)
    assert trial(set_aside.rigs(rng)["titration curve"], rng) == "sound"


@pytest.mark.slow
def test_a_loop_that_is_far_slower_at_one_end_is_searched_again_on_longer_episodes(tmp_path):
    rng = np.random.default_rng(5)
    rig = later.rigs(rng)["conical tank"]
    times, inputs, outputs = rig.log(rng)
    result = ec.tune(time=times, input=inputs, output=outputs, out=tmp_path, report=False, schedule=False)
    saved = ec.Result.load(tmp_path)
    assert saved.feasible and saved.start and saved.controller.genes == result.controller.genes
    assert rig.judge(result.controller, result.settings.dt) == "sound"


def test_a_loop_that_a_resonance_holds_back_overshoots_no_more_than_its_verdict_says():
    plant = control.tf(4, [1, 0.12, 4, 0])
    result = ec.tune(**step_test(plant, 0.1), limits=(-1, 3))
    genes, s = result.controller.genes, control.tf("s")
    feedback = genes["kp"] + genes["ki"] / s + genes["kd"] * s / (genes["tf"] * s + 1)
    response = (genes["b"] * genes["kp"] + genes["ki"] / s) * control.feedback(plant, feedback)
    assert result.feasible
    assert 0.99 < control.step_response(response, np.arange(0, 1000, 0.5)).outputs.max() < 1.1


@pytest.mark.slow
def test_two_loops_are_paired_by_their_gains_and_hold_the_true_plant():
    gains, lags = np.array([[0.5, 2.0], [-1.5, 0.4]]), np.array([[5.0], [3.0]])
    rng, pole = np.random.default_rng(0), np.exp(-0.1 / lags)
    inputs = np.repeat(np.c_[np.zeros(2), rng.uniform(-1, 1, (2, 15))], 50, axis=1)
    late = np.c_[np.zeros((2, 5)), gains @ inputs][:, :800]
    outputs = [
        signal.lfilter([0, 1 - a], [1, -a], row) + rng.normal(0, 0.003, 800)
        for (a,), row in zip(pole, late, strict=True)
    ]
    result = ec.tune(sample_time=0.1, input=list(inputs), output=outputs, family=ec.PI())
    assert result.feasible and "swapped" in str(result)
    assert [loop.fit.model.gain for loop in result.loops] == pytest.approx([2, -1.5], rel=0.03)
    readings, queue = np.zeros(2), [np.zeros(2)] * 5
    result.controller.reset()
    for _ in range(600):
        command = result.controller.step({"y1": readings[0], "y2": readings[1]}, {"y1": 0.3, "y2": -0.2})
        queue.append(np.array([command["u2"], command["u1"]]))
        readings = pole[:, 0] * readings + (1 - pole[:, 0]) * (gains @ queue.pop(0))
    assert readings == pytest.approx([0.3, -0.2], abs=0.003)
