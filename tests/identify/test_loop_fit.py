import numpy as np
import pytest
from scipy import linalg, signal

from benchmarks.rigs import set_aside
from benchmarks.tune import random_test
from evocontrol.errors import InputError
from evocontrol.identify.logs.log import read_log
from evocontrol.identify.tuning.loop_fit import fit_loop
from evocontrol.identify.tuning.loop_log import LoopLog
from evocontrol.identify.tuning.process import ProcessModel
from evocontrol.identify.tuning.slow_sensor import at_updates

TIMES = np.arange(800) * 0.1
STEP = np.where(TIMES < 5, 1.0, 3.0)
INPUTS = {
    "step": STEP,
    "doublet": np.select([TIMES < 5, TIMES < 30, TIMES < 55], [1.0, 3.0, -1.0], 1.0),
    "random": np.r_[np.ones(20), np.repeat(np.random.default_rng(1).uniform(-1, 3, 39), 20)],
    "sweep": 1 + 2 * np.sin(0.1 * TIMES + 0.006 * TIMES**2),
}
MODELS = {
    "first order": (ProcessModel(2.0, 1.3, 8.0), [8, 1]),
    "second order": (ProcessModel(-0.5, 2.0, 11.0, 24 / 11), [24, 11, 1]),
    "underdamped second order": (ProcessModel(30.0, 0.6, 0.8, 5.0), [4, 0.8, 1]),
    "integrating": (ProcessModel(-0.2, 3.0, None), [1, 0]),
    "integrating with a lag": (ProcessModel(0.1, 1.0, None, 6.0), [6, 1, 0]),
}


def simulate(numerator, denominator, dead_time, inputs, noise=0.003, before=1.0, seed=0):
    late = np.r_[np.zeros(round(dead_time / 0.1)), inputs - before][: len(inputs)]
    outputs = signal.lsim((numerator, denominator), late, TIMES[: len(inputs)], interp=False)[1]
    return 40 + outputs + np.random.default_rng(seed).normal(0, noise * np.ptp(outputs), len(inputs))


def fit(inputs, outputs, times=TIMES, input_before=None):
    return fit_loop(LoopLog(read_log(time=times[: len(inputs)], input=inputs, output=outputs), 0, 0, input_before))


@pytest.mark.parametrize(("model", "denominator"), [*MODELS.values(), (ProcessModel(1.0, 0.0, 4.0, 1.0), [4, 4, 1])])
def test_the_response_is_exact(model, denominator):
    frequencies = np.geomspace(0.01, 10, 20)
    np.testing.assert_allclose(model.response(frequencies), signal.freqs([model.gain], denominator, frequencies)[1])


@pytest.mark.parametrize("shape", INPUTS)
@pytest.mark.parametrize("kind", MODELS)
def test_each_kind_of_model_is_found_from_any_input(kind, shape):
    true, denominator = MODELS[kind]
    result = fit(INPUTS[shape], simulate(true.gain, denominator, true.dead_time, INPUTS[shape], noise=0.002))
    assert result.model.kind == kind
    assert result.model.gain == pytest.approx(true.gain, rel=0.02)
    assert result.model.time_constants == pytest.approx(true.time_constants, rel=0.06)
    assert result.spread.dead_time[0] <= true.dead_time <= result.spread.dead_time[1]
    assert result.rest_input == 1.0
    assert result.noise == pytest.approx(result.rms_error, rel=0.1)


def test_an_integrator_behind_many_lags_is_not_taken_for_a_slow_lag():
    inputs = np.r_[np.zeros(40), np.repeat(np.random.default_rng(2).choice([-1.0, 1.0], 38), 20)]
    outputs = simulate(1, np.poly([0, -0.8, -0.8, -0.8, -0.8]) / 0.8**4, 0.1, inputs, noise=0.02, before=0)
    model = fit(inputs, outputs).model
    assert (model.integrating, model.gain) == (True, pytest.approx(1, rel=0.05))


def test_the_spread_has_a_floor_and_grows_to_cover_the_truth():
    clean = fit(STEP, simulate(2, [8, 1], 1.3, STEP, noise=0))
    assert clean.spread.gain == pytest.approx((1.8, 2.2), rel=0.01)
    assert clean.spread.lag == pytest.approx((7.2, 8.8), rel=0.01)
    noisy = [fit(STEP, simulate(2, [8, 1], 1.3, STEP, noise=0.1, seed=seed)).spread for seed in range(10)]
    assert sum(low <= 1.3 <= high for low, high in (spread.dead_time for spread in noisy)) >= 9
    assert all(0.3 < np.ptp(spread.dead_time) < 10 for spread in noisy)


def test_the_input_before_the_log_is_estimated_where_later_moves_show_it():
    inputs = INPUTS["doublet"][50:]
    result = fit(inputs, simulate(2, [8, 1], 1.3, inputs, before=0.7))
    assert (result.rest_input, result.model.gain) == pytest.approx((0.7, 2), rel=0.02)
    assert "--input-before" in result.notes[0]


@pytest.mark.parametrize("kind", MODELS)
def test_a_log_that_starts_in_motion(kind):
    true, denominator = MODELS[kind]
    outputs = simulate(true.gain, denominator, true.dead_time, INPUTS["random"], noise=0.001)
    model = fit(INPUTS["random"][170:], outputs[170:]).model
    assert (model.kind, model.gain) == (kind, pytest.approx(true.gain, rel=0.05))


@pytest.mark.parametrize(("times", "outputs"), [(1e-5, 1e-9), (1e4, 1e9)])
def test_the_scale_does_not_matter(times, outputs):
    model = fit(STEP, outputs * simulate(2, [8, 1], 1.3, STEP), times=TIMES * times).model
    assert (model.gain / outputs, model.lag / times, model.dead_time / times) == pytest.approx((2, 8, 1.3), rel=0.02)


@pytest.mark.parametrize("shape", ["short step", "noisy step", "fast random", "fast sweep"])
def test_long_logs(shape):
    rng, rows = np.random.default_rng(0), np.arange(100_000)
    inputs = {
        "fast random": np.repeat(rng.normal(size=10_000), 10),
        "fast sweep": np.sin(rows / 40) + np.sin(rows / 9),
    }.get(shape, (rows >= 30_011) * 1.0)
    lag, dead = (3000, 700) if shape == "noisy step" else (30, 7)
    pole = np.exp(-1 / lag)
    outputs = signal.lfilter([0, 2 - 2 * pole], [1, -pole], np.r_[np.zeros(dead), inputs - inputs[0]][: len(rows)])
    inputs = inputs + rng.normal(0, 0.01, len(rows)) * (shape == "noisy step")
    result = fit(inputs, outputs + rng.normal(0, 0.01, len(rows)), times=rows)
    assert (result.model.gain, result.model.lag, result.model.dead_time) == pytest.approx((2, lag, dead), rel=0.03)
    assert result.rms_error == pytest.approx(0.01, rel=0.1)
    assert len(result.times) == len(result.measured) == len(result.fitted) == len(result.inputs) <= 1000


NOISE = np.random.default_rng(1).normal(size=800)
RESPONSE = simulate(2, [8, 1], 1.3, STEP)
SHOWN = (TIMES < 2) | (TIMES > 6)
REFUSED = {
    "constant input": (np.ones(800), RESPONSE, "never changes.*--input-before"),
    "constant output": (STEP, np.ones(800), "output, output, never changes"),
    "noise": (STEP, NOISE, "no response"),
    "noise for an input": (NOISE, RESPONSE, "no response"),
    "unrelated steps": (np.repeat(np.random.default_rng(3).normal(size=89), 9)[:800], RESPONSE, "no response"),
    "columns swapped": (RESPONSE, STEP, "no response"),
    "step in the last row": (STEP[:51], RESPONSE[:51], "No model follows|too short"),
    "a gain that changes sign": (
        INPUTS["doublet"],
        simulate(2, [3, 1], 1, abs(INPUTS["doublet"] - 1) + 1),
        "no response",
    ),
    "no steady gain": (INPUTS["random"], simulate([8, 0], [8, 9, 1], 1, INPUTS["random"]), "which way a steady input"),
    "drift": (STEP, 0.1 * TIMES + 0.01 * NOISE, "no response"),
    "a steady sine": (np.sin(TIMES), np.sin(TIMES - 2) + 0.01 * NOISE, "one frequency"),
}


@pytest.mark.parametrize("name", REFUSED)
def test_a_log_that_cannot_support_a_model_is_refused(name):
    inputs, outputs, reason = REFUSED[name]
    with pytest.raises(InputError, match=reason):
        fit(inputs, outputs)


def test_a_log_that_settles_after_each_step_is_not_refused_for_its_steady_gain():
    rng = np.random.default_rng(0)
    for name, rig in set_aside.rigs(rng).items():
        times, inputs, outputs = rig.log(rng)
        if name == "valve with a slow motor":  # its rate limit passes for a slow pole with a zero
            break
    assert fit(inputs, outputs, times).model.gain > 0


@pytest.mark.parametrize("period", [2, 4, 7.5])
def test_repeats_of_a_slow_sensor_are_left_out_and_its_age_is_allowed_for(period):
    updates = np.ceil(np.floor((np.arange(800) + 1) / period) * period).astype(int) - 1
    outputs = simulate(2, [8, 1], 1.3, INPUTS["doublet"])[updates.clip(0)]
    log = at_updates(read_log(time=TIMES, input=INPUTS["doublet"], output=outputs))
    found = fit_loop(LoopLog(log, 0, 0, None))
    assert len(log.times) == pytest.approx(800 / period, abs=2)
    assert (found.model.kind, found.model.gain) == ("first order", pytest.approx(2, rel=0.01))
    assert found.dead_times[1] > 1.3 + 0.1 * period


@pytest.mark.parametrize("noise", [0, 0.001, 0.01])
@pytest.mark.parametrize("denominator", [[8, 1], [40, 0]])
def test_a_coarse_sensor_is_not_taken_for_a_slow_one(denominator, noise):
    log = read_log(time=TIMES, input=STEP, output=np.round(simulate(2, denominator, 1.3, STEP, noise) * 10))
    assert at_updates(log) is log


def test_a_step_hidden_in_a_gap_is_refused():
    with pytest.raises(InputError, match=r"during a gap.*between 1\.9 s and 6\.1 s"):
        fit(STEP[SHOWN], simulate(2, [8, 1], 2, STEP)[SHOWN], times=TIMES[SHOWN])


def test_an_input_that_was_the_same_before_is_refused():
    with pytest.raises(InputError, match="before and during"):
        fit(np.ones(800), RESPONSE, input_before=1)


@pytest.mark.parametrize(
    ("numerator", "denominator", "kind"),
    [
        ([30, 2], [8, 9, 1], "second order, with a zero"),
        ([-6, 2], [16, 10, 1], "second order, with an inverse response"),
        ([2], np.polymul([6, 1], [0.25, 0.05, 1]), "underdamped"),
    ],
    ids=["lead", "inverse response", "resonance"],
)
def test_zeros_and_resonances_are_found(numerator, denominator, kind):
    found = fit(INPUTS["doublet"], simulate(numerator, denominator, 1, INPUTS["doublet"], noise=0.001))
    frequencies = np.geomspace(0.05, 2, 30)
    late = found.model.response(frequencies) * np.exp(-1j * frequencies * (found.model.dead_time - 1))
    assert kind in found.model.kind and not found.notes
    np.testing.assert_allclose(late, signal.freqs(numerator, denominator, frequencies)[1], rtol=0.1)


@pytest.mark.parametrize("pole", [0.0, 0.5], ids=["double integrator", "unstable"])
def test_a_plant_that_runs_away_is_found_from_a_closed_loop(pole):
    step = linalg.expm(0.1 * np.array([[0, 1, 0], [pole**2, 0, 2], [0, 0, 0]]))[:2]
    state, last, rows = np.zeros(2), 0.0, []
    for setpoint, noise in zip(INPUTS["random"] - 1, 0.002 * NOISE, strict=True):
        reading = state[0] + noise
        rows.append((setpoint - reading - 10 * (reading - last), reading))
        state, last = step @ [*state, rows[-1][0]], reading
    found = fit(*np.transpose(rows))
    frequencies = np.geomspace(0.7, 3, 5)
    assert (found.model.unstable, found.model.twice) == (bool(pole), not pole)
    np.testing.assert_allclose(found.model.response(frequencies), -2 / (frequencies**2 + pole**2), rtol=0.1)


@pytest.mark.slow
def test_a_drone_with_drag_is_not_given_zeros_that_turn_its_gain_round():
    height, speed, rotor, integral, last, rate, rows = 2.0, 0.0, 45.0, 45.0, 2.0, 0.0, []
    for row, noise in enumerate(np.random.default_rng(1).normal(0, 0.01, 2000)):
        error = [2, 3.5, 1.5, 3, 2][row // 400] - (reading := height + noise)
        integral, rate, last = integral + 0.03 * error, 0.7 * rate + 15 * (reading - last), reading
        rows.append((6 * error + integral - 5 * rate, reading))
        for _ in range(20):
            height += 0.001 * speed
            speed += 0.001 * (9.81 * ((rotor / 45) ** 2 - 1) - 0.25 * speed * abs(speed))
            rotor += 0.001 * (rows[max(row - 2, 0)][0] - rotor) / 0.08
    model = fit(*np.transpose(rows), 0.02 * np.arange(2000)).model
    assert model.gain > 0
    assert model.response(np.array([2.0]))[0] == pytest.approx(-2 * 9.81 / 45 / 4, rel=0.25)


def test_a_disturbance_is_not_taken_for_the_response():
    model = fit(STEP, RESPONSE - 2 * (TIMES > 50)).model
    assert (model.gain, model.dead_time) == pytest.approx((2, 1.3), rel=0.15)


@pytest.mark.parametrize(("lag", "drift"), [(3.6, -3.6), (10.5, -3.6), (5.3, -6.5), (5.3, 4.5)])
def test_a_drift_does_not_turn_the_gain_of_a_lone_step_round(lag, drift):
    model = fit(STEP, simulate(2, [lag, 1], 1, STEP, noise=0.005) + drift * TIMES / 80).model
    assert (model.gain, model.lag, model.dead_time) == pytest.approx((2, lag, 1), rel=0.1)


@pytest.mark.parametrize(
    ("lag", "dead_time", "seed", "disturbance"),
    [
        (6.9, 0.9, 26, simulate(-6, [6.9**2 / 3, 9.2, 1], 0, 1.0 + (TIMES > 50), noise=0) - 40),
        (10.3, 1.3, 14, -3.5 * (TIMES > 41)),
    ],
    ids=["load", "jump"],
)
def test_a_disturbance_as_large_as_a_lone_steps_response_gives_no_gain_of_the_wrong_sign(
    lag, dead_time, seed, disturbance
):
    outputs = simulate(2, np.polymul([lag, 1], [lag / 3, 1]), dead_time, STEP, noise=0.005, seed=seed) + disturbance
    try:
        assert fit(STEP, outputs).model.gain == pytest.approx(2, rel=0.1)
    except InputError as error:
        assert "also steps back" in str(error)


@pytest.mark.parametrize("seed", [1042, 1061])
def test_an_integrators_ramp_is_not_taken_for_a_drift(seed):
    true, log = random_test(seed)
    model = fit(log["input"], log["output"], log["time"]).model
    assert (model.integrating, model.gain) == (True, pytest.approx(true.gain, rel=0.02))


def test_a_mild_inverse_response_is_found_from_a_lone_step():
    model = fit(STEP, simulate([-6, 2], [16, 10, 1], 1, STEP)).model
    assert "inverse response" in model.kind and model.gain == pytest.approx(2, rel=0.02)


def test_a_gain_that_changes_with_the_input_is_followed():
    inputs = INPUTS["random"]
    found = fit(inputs, simulate(1, [2, 1], 0.5, np.exp((inputs - 1) / 2)))
    for point in found.points:
        assert point.model.gain == pytest.approx(np.exp((point.input - 1) / 2) / 2, rel=0.1)
    assert len(found.points) > 1


def test_a_sensor_that_tops_out_does_not_shorten_the_lag():
    found = fit(STEP, np.minimum(RESPONSE, 42.6))
    assert (found.model.gain, found.model.lag) == pytest.approx((2, 8), rel=0.05)
    assert any("tops out at 42.6" in note for note in found.notes)


def test_a_dead_band_is_found():
    inputs = INPUTS["random"] - 1
    found = fit(inputs, simulate(2, [2, 1], 0.5, inputs - np.clip(inputs, -0.4, 0.4), before=0))
    assert found.model.gain == pytest.approx(2, rel=0.03)
    assert any("within ±0.4" in note or "within ±0.39" in note for note in found.notes)


def test_a_response_that_is_over_within_a_row_asks_for_a_finer_log():
    assert "log more often" in fit(STEP, simulate(2, [0.01, 1], 0, STEP)).notes[-1]
