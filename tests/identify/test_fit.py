"""`fit`, on logs that SciPy or a plain loop simulated."""

import json
import sys
from types import SimpleNamespace as Space

import numpy as np
import pytest
from scipy import optimize, signal

import evocontrol as ec
from benchmarks.fitting import plants
from evocontrol.cli.main import main
from evocontrol.identify.fitting.plant_logs import LogOptions, PlantLogs

SOURCE = """
import evocontrol as ec

def oven(t, x, u, p):
    return [(p.gain * u.power - x.heat) / p.lag]

plant = ec.Plant(
    oven,
    states={"heat": ec.Uniform(-5, 5)},
    inputs={"power": ec.Actuator(delay=ec.Uniform(0, 2))},
    params={"gain": ec.LogUniform(0.1, 100), "lag": ec.LogUniform(0.1, 100)},
    units={"lag": "<s>"},
)
"""
exec(SOURCE, DEFINED := {})
OVEN = DEFINED["plant"]
TIMES = np.arange(400) * 0.1


def response(inputs, gain=2.0, lag=3.0, delay=0.43, start=0.0):
    """Exactly, as a sum of step responses."""
    ages = np.maximum(TIMES[:, None] - TIMES - delay, 0)
    return start * np.exp(-TIMES / lag) + gain * (1 - np.exp(-ages / lag)) @ np.diff(inputs, prepend=0)


def oven_log(seed=0, start=1.0):
    rng = np.random.default_rng(seed)
    inputs = np.repeat(np.r_[0, rng.uniform(-1, 1, 15)], 25)
    return {"time": TIMES, "power": inputs, "heat": response(inputs, start=start) + rng.normal(0, 0.02, 400)}


@pytest.fixture(scope="module")
def fitted():
    return ec.fit(OVEN, oven_log())


def test_estimates_and_intervals_are_those_of_scipy(fitted):
    log = oven_log()
    best, covariance = optimize.curve_fit(response, log["power"], log["heat"], [2, 3, 0.43, 1])
    for name, value, deviation in zip(("gain", "lag", "power.delay"), best, covariance.diagonal() ** 0.5, strict=False):
        assert fitted.params[name] == pytest.approx(value, abs=0.3 * deviation)
        assert np.ptp(fitted.intervals[name]) == pytest.approx(3.92 * deviation, rel=0.1)
    assert (fitted.sensors["heat"].noise, fitted.sensors["heat"].held_out_rms_error) == pytest.approx(
        (0.02, 0.02), rel=0.2
    )
    assert fitted.undetermined == []


def test_the_sensitivities_are_exact():
    log = oven_log()
    experiment = PlantLogs(OVEN, LogOptions().logs(OVEN, log)).experiment(None)
    truth, unknowns = {"gain": 2.0, "lag": 3.0, "power.delay": 0.43, "heat@0": 1.0}, experiment.unknowns
    values, free = (
        np.array([truth.get(name, 0.0) for name in unknowns.names]),
        [unknowns.places[name] for name in truth],
    )
    linear = experiment.linearise(values, free)[:, 0, experiment.points.spans[0]]
    np.testing.assert_allclose(linear[0], response(log["power"], start=1.0), atol=1e-6)
    for slopes, step in zip(linear[1:], 1e-6 * np.eye(4), strict=True):
        above, below = (response(log["power"], *unknowns.moved(values, free, each)[free]) for each in (step, -step))
        np.testing.assert_allclose(slopes, (above - below) / 2e-6, atol=1e-5)


def test_a_prediction_fits_the_start_of_another_log(fitted):
    other = oven_log(1, start=-3)
    np.testing.assert_allclose(fitted.predict(other)["heat"], response(other["power"], start=-3), atol=0.02)


def test_several_logs_share_their_params_and_keep_their_starts(fitted):
    both = ec.fit(OVEN, [oven_log(), oven_log(1, start=-3)])
    assert [start["heat"] for start in both.starts] == pytest.approx([1, -3], abs=0.03)
    assert np.ptp(both.intervals["gain"]) < 0.9 * np.ptp(fitted.intervals["gain"])


def test_outliers_and_coloured_noise_leave_the_truth_within_three_deviations():
    log, rng = oven_log(), np.random.default_rng(5)
    log["heat"] += signal.lfilter([0.03], [1, -0.9], rng.normal(size=400)) + 3 * (np.arange(400) % 37 == 20)
    found = ec.fit(OVEN, log)
    for name, value in {"gain": 2, "lag": 3, "power.delay": 0.43}.items():
        assert abs(found.params[name] - value) < 3 * np.ptp(found.intervals[name]) / 3.92 < 0.2 * value


@pytest.mark.parametrize("unit", ["_C", " degC", " in °C", "/°C", "_kg_per_s", "_furlongs"])
def test_a_unit_may_follow_a_columns_name(unit):
    log, plant = oven_log(), OVEN.replace(units={"heat": "furlongs"})
    columns = {"time": TIMES, "heat_ref": TIMES**2, "power_W": log["power"], f"Heat{unit}": log["heat"]}
    (read,) = LogOptions().logs(plant, columns)
    np.testing.assert_array_equal([read.inputs[0], read.outputs[0]], [log["power"], log["heat"]])


def test_a_unit_that_differs_is_noted_and_one_that_may_be_a_tag_is_refused():
    log, plant = oven_log(), OVEN.replace(units={"power": "W", "heat": "°C"})
    columns = {"time": TIMES, "power_kW": log["power"], "heat_degC": log["heat"]}
    (note,) = ec.fit(plant, columns).notes
    assert "power in kW, and the plant in W" in note
    with pytest.raises(ec.InputError, match="'heat' may be column 3"):
        ec.fit(plant, columns | {"heat_B": log["heat"]})


def test_params_that_only_act_together_are_named_and_drawn_together(tmp_path):
    plant = ec.Plant(
        lambda t, x, u, p: [(p.pump * p.valve * u.power - x.heat) / 3],
        states={"heat": 1.0},
        inputs={"power": ec.Actuator(delay=0.43)},
        params=dict.fromkeys(("pump", "valve", "unused"), ec.LogUniform(0.1, 10)),
    )
    found = ec.fit(plant, oven_log())
    assert found.undetermined == [("pump", "valve"), ("unused",)]
    assert "only pump · valve" in found.notes[0]
    problem = ec.Problem(found.plant, dt=0.1, duration=1, setpoints={"heat": 1}, minimize=ec.IAE("heat"))
    runs = [ec.simulate(problem, ec.pid_controller(problem, 1), seed=seed).p for seed in range(8)]
    pumps, valves = np.array([(np.ravel(p.pump)[0], np.ravel(p.valve)[0]) for p in runs]).T
    assert pumps.max() > 3 * pumps.min()
    np.testing.assert_allclose(pumps * valves, 2, rtol=0.02)
    assert "trade against" in found.report(tmp_path).read_text(encoding="utf-8")


def cooler(t, x, u, p):
    joule, leak = p.ohms * u.amps**2 / 2, p.leak * (x.sink - x.plate)
    plate = joule + leak - p.seebeck * u.amps * (x.plate + 273) + p.loss * (p.room - x.plate)
    sink = joule - leak + p.seebeck * u.amps * (x.sink + 273) + p.fan * (p.room - x.sink)
    return [plate / 85, sink / 310]


@pytest.mark.slow
def test_a_curved_ridge_under_slow_errors_keeps_its_draws_around_the_estimate():
    """The room drifts, the resistance warms up and the plate's sensor lags, and the model knows none of that."""
    truth = {"seebeck": 0.05, "ohms": 2.1, "leak": 0.55, "loss": 0.12, "fan": 3.2, "room": 23.4}
    amps, state, rows = np.repeat([0, 1.5, 1.5, 3, 3, 0.7, -0.8, -0.8, 2.2, 0], 300), np.full(3, 23.4), []
    for step, held in enumerate(amps):
        rows.append(state[[2, 1]])
        now = truth | {"room": 23.4 + 0.15 * np.sin(step / 800), "ohms": 2.1 * (0.9 + 0.002 * state[:2].sum())}
        for _ in range(5):
            rates = cooler(0, Space(plate=state[0], sink=state[1]), Space(amps=held), Space(**now))
            state = state + 0.1 * np.array([*rates, (state[0] - state[2]) / 3.5])
    plate, sink = (rows + np.random.default_rng(0).normal(0, [0.04, 0.06], (len(amps), 2))).T
    plant = ec.Plant(
        cooler,
        states=dict.fromkeys(("plate", "sink"), ec.Uniform(20, 26)),
        inputs=["amps"],
        sensors={"plate": ec.Sensor(delay=ec.Uniform(0, 10)), "sink": ec.Sensor()},
        params={name: ec.LogUniform(value / 5, 5 * value) for name, value in truth.items()},
    )
    found = ec.fit(plant, {"amps": amps, "plate": plate, "sink": sink}, sample_time=0.5)
    for name, (low, high) in found.intervals.items():
        assert 0.3 < (found.params[name] - low) / (high - low) < 0.7, name


def test_friction_and_limits_take_part():
    rng, speed, speeds = np.random.default_rng(0), 0.0, []
    commands = np.repeat(rng.uniform(-2, 2, 16), 25)
    for force in np.clip(commands, -1, 1):
        speeds.append(speed)
        for _ in range(100):
            free = speed + 0.001 * 3 * (force - 0.5 * speed)
            speed = np.sign(free) * max(abs(free) - 0.001 * 3 * 0.3, 0)
    plant = ec.Plant(
        lambda t, x, u, p: [p.drive * (u.force - 0.5 * x.speed - p.dry)],
        states={"speed": 0.0},
        inputs={"force": ec.Actuator(limit=1)},
        params={"drive": ec.LogUniform(0.3, 30), "dry": ec.Friction("speed", ec.Uniform(0, 1))},
    )
    found = ec.fit(plant, {"force": commands, "speed": speeds + rng.normal(0, 0.01, 400)}, sample_time=0.1)
    assert found.params == pytest.approx({"drive": 3, "dry": 0.3}, rel=0.03)


def test_a_slow_sensors_held_readings_are_not_taken_for_a_delay():
    log = oven_log()
    log["heat"] = np.repeat(log["heat"][::5], 5)
    found = ec.fit(OVEN.replace(sensors={"heat": ec.Sensor(sample_time=0.5)}), log)
    assert found.params == pytest.approx({"gain": 2, "lag": 3, "power.delay": 0.43}, rel=0.07)


def test_a_sensor_that_is_seldom_read_keeps_its_readings_in_the_report():
    times = np.arange(4000) * 0.01
    heat = 2 * (1 - np.exp(-np.maximum(times - 5.43, 0) / 3)) + np.random.default_rng(0).normal(0, 0.02, 4000)
    probe = np.where(np.arange(4000) % 400 == 7, heat, np.nan)
    plant = OVEN.replace(sensors={"heat": ec.Sensor(), "probe": ec.Sensor(lambda t, x, p: x.heat)})
    found = ec.fit(plant, {"time": times, "power": times >= 5, "heat": heat, "probe": probe})
    assert np.isfinite(found.summary.traces[0].measured["probe"]).sum() == 10


@pytest.mark.parametrize(
    "damage",
    [
        lambda saved: saved["traces"][0]["times"].pop(),
        lambda saved: saved["traces"][0]["fitted"].clear(),
        lambda saved: saved["traces"][0].update(held_out_from=1e308),
        lambda saved: saved["starts"].clear(),
        lambda saved: saved["params"].pop("gain"),
        lambda saved: saved.update(fineness=0),
    ],
    ids=range(6),
)
def test_a_damaged_fit_is_refused_as_it_is_opened(fitted, tmp_path, damage):
    path = fitted.save(tmp_path, report=False) / "fit.json"
    damage(saved := json.loads(path.read_text(encoding="utf-8")))
    path.write_text(json.dumps(saved), encoding="utf-8")
    with pytest.raises(ec.InputError, match=r"fit\.json"):
        ec.Fitted.load(tmp_path, OVEN)


def test_an_unstable_plant_is_fitted_from_a_closed_loop():
    case, params, _, _, _, log = plants.trial(4)
    found = ec.fit(case.prior(), log)
    assert case.is_unstable and found.summary.closed_loop
    assert all(low < params[name] < high < 1.5 * low for name, (low, high) in found.intervals.items())


def test_a_prior_that_excludes_the_truth_is_pointed_out():
    found = ec.fit(OVEN.replace(params={"gain": ec.Uniform(0.5, 1.5), "lag": ec.LogUniform(0.1, 100)}), oven_log())
    assert any(note.startswith("gain is at the upper end of its prior") for note in found.notes)


@pytest.mark.parametrize(
    ("plant", "options", "message"),
    [
        (3, {}, "must be an ec.Plant"),
        (OVEN.replace(params={"gain": 1, "lag": 1}, inputs=["power"]), {}, "nothing to fit"),
        (OVEN, {"columns": {"haet": 3}}, "Did you mean 'heat'"),
        (OVEN, {"columns": {"heat": "power"}}, "no column for the input 'power'"),
        (OVEN, {"columns": [{}, {}]}, "2 dicts for 1 logs"),
        (OVEN.replace(params={**OVEN.params, "late": ec.Delayed("heat", 1)}), {}, "Delayed params"),
        (OVEN, {"sample_time": -1}, "above zero"),
    ],
    ids=range(7),
)
def test_bad_input_names_its_cause(plant, options, message):
    with pytest.raises(ec.InputError, match=message):
        ec.fit(plant, oven_log(), **options)


def test_the_command_saves_a_fit_that_opens_again(fitted, tmp_path, monkeypatch, capsys):
    def run(line):
        monkeypatch.setattr(sys, "argv", ["evocontrol", "fit", *line.split()])
        with pytest.raises(SystemExit) as ended:
            main()
        return ended.value.code, *capsys.readouterr()

    monkeypatch.chdir(tmp_path)
    (tmp_path / "oven.py").write_text(SOURCE + "print('loading')")
    np.savetxt("log.csv", np.transpose(list(oven_log().values())), delimiter=",", header="time,u,heat", comments="")
    status, output, _ = run("oven.py log.csv --column power=u --out mine --json")
    assert (status, json.loads(output)["params"]) == (0, pytest.approx(fitted.params))
    assert ec.Fitted.load("mine", OVEN).intervals["lag"] == pytest.approx(fitted.intervals["lag"])
    page = (tmp_path / "mine/report.html").read_text(encoding="utf-8")
    assert "<svg" in page and "&lt;s&gt;" in page and "<s>" not in page
    for line, message in {
        "oven.py log.csv --column power=u --out mine": "already holds a fit",
        "oven.py log.csv": "--column power=",
        "oven.py log.csv --column power": "NAME=VALUE",
        "log.csv oven.py": "comes first",
    }.items():
        status, output, errors = run(line)
        assert (status, output) == (2, "") and message in errors
