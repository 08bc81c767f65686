import control as ct
import numpy as np
import pytest
from plant_runs import scripted

import evocontrol as ec
from evocontrol.engine.blocks.finished import installed
from evocontrol.engine.dispatch import Options, run_episodes
from evocontrol.model import scenarios

DT = 0.002


def measured(plant, command, metrics, *, dt=DT, duration=10, precision="float64", **settings):
    """Each metric's value in one episode."""
    problem = ec.Problem(plant, dt=dt, duration=duration, require=[metric <= 1 for metric in metrics], **settings)
    traced, batch = installed(problem.traced, scripted(problem, command))
    one = scenarios.draw(traced, 1, np.random.default_rng(0))
    return run_episodes(traced, batch, one, Options(precision)).metrics[:, 0, 0].tolist()


def following(signal):
    """A plant whose true output is a known function of time, behind a poor sensor."""
    sensor = ec.Sensor(lambda t, x, p: signal(t), noise=0.5, resolution=0.3, delay=0.1)
    return ec.Plant(lambda t, x, u, p: [0.0], states=["x"], inputs=["u"], sensors={"y": sensor})


def judged(signal, setpoint, *metrics, **settings):
    return measured(following(signal), lambda k: 0.0, metrics, setpoints={"y": setpoint}, **settings)


@pytest.mark.parametrize("precision", ["float32", "float64"])
@pytest.mark.parametrize(
    ("numerator", "denominator", "size"),
    [([9], [1, 1.8, 9], 2.0), ([9], [1, 1.8, 9], -0.5), ([1], [0.5, 1], -3.0), ([-2, 4], [1, 2.4, 4], 1.0)],
)
def test_step_metrics_agree_with_python_control(numerator, denominator, size, precision):
    system, times = ct.tf(numerator, denominator), np.arange(0, 10, DT)
    metrics = [ec.Overshoot("y"), ec.SettlingTime("y"), ec.SettlingTime("y", band=0.05), ec.IAE("y"), ec.ITAE("y")]
    found = measured(ec.Plant.from_system(system), lambda k: size, metrics, setpoints={"y": size}, precision=precision)
    response = ct.step_response(system, times)
    narrow, wide = (
        ct.step_info(np.asarray(response.outputs), times, yfinal=1, SettlingTimeThreshold=band) for band in (0.02, 0.05)
    )
    error = abs(size * (1 - np.asarray(response.outputs)))
    assert found[:3] == pytest.approx([narrow["Overshoot"] / 100, narrow["SettlingTime"], wide["SettlingTime"]], abs=DT)
    assert found[3:] == pytest.approx([np.trapezoid(error, times), np.trapezoid(times * error, times)], rel=3e-3)


def ringing(t):
    """From 0 to 1, with an overshoot of exp(-π/3)."""
    since = np.maximum(t, 0)
    return 1 - np.exp(-since) * (np.cos(3 * since) + np.sin(3 * since) / 3)


def rising(t):
    return -np.expm1(-2 * np.maximum(t, 0))


@pytest.mark.parametrize("size", [4.0, -4.0])
def test_steps_are_measured_from_where_and_when_they_begin(size):
    step = ec.Step(size, at=2, start=350)
    assert judged(lambda t: 350 + size * ringing(t - 2), step, ec.Overshoot("y")) == pytest.approx(
        [np.exp(-np.pi / 3)], 1e-4
    )
    assert judged(lambda t: 350 + size * ringing(t), 350 + size, ec.Overshoot("y")) == pytest.approx(
        [np.exp(-np.pi / 3)], 1e-4
    )
    metrics = ec.SettlingTime("y"), ec.SettlingTime("y", floor=0.4), ec.SettlingTime("y", after=1), ec.Overshoot("y")
    found = judged(lambda t: 350 + size * rising(t - 2), step, *metrics)
    assert found == pytest.approx([np.log(50) / 2, np.log(10) / 2, np.log(50) / 2, 0], abs=1e-5)


@pytest.mark.parametrize(
    ("times", "values"),
    [
        ([1, 1, 20], [0, 1, 1.01]),
        ([1, 1, 20], [0, 1, 0.99]),
        ([1, 1, 10, 20], [0, 1, 1, 1.01]),
        ([1, 1, 19, 19], [0, 1, 1, 1.01]),
    ],
)
def test_a_setpoint_that_creeps_does_not_erase_the_step(times, values):
    def response(t):
        return ringing(t - 1) + (t > 1) * (np.interp(t, times[1:], values[1:]) - 1)

    metrics = ec.Overshoot("y"), ec.SettlingTime("y")
    level = judged(lambda t: ringing(t - 1), ec.Step(1, at=1), *metrics, duration=20)
    assert judged(response, ec.Profile(times, values), *metrics, duration=20) == pytest.approx(level, rel=0.02)


def test_a_ramp_is_judged_from_its_end_and_one_that_never_ends_has_not_settled():
    ramp, metrics = ec.Profile([1, 3], [0, 2]), (ec.Overshoot("y"), ec.SettlingTime("y"))
    assert judged(lambda t: 2 * ringing(t - 3), ramp, metrics[0]) == pytest.approx([np.exp(-np.pi / 3)], rel=1e-3)
    assert judged(lambda t: 2 * rising(t - 3), ramp, metrics[1]) == pytest.approx([np.log(50) / 2], abs=2 * DT)
    assert judged(lambda t: t, ec.Profile([0, 20], [0, 20]), metrics[1])[0] > 10


def test_a_peak_holds_the_instant_after_a_jump():
    error = ec.Peak(lambda s: s.r.y - s.true.y)
    assert judged(lambda t: rising(t - 2), ec.Step(1, at=2), error, dt=0.5) == [1]


def test_each_of_several_steps_has_its_window():
    profile = ec.Profile([1, 1, 12, 12], [0, 2, 2, 1])
    found = judged(
        lambda t: 2 * ringing(t - 1) - rising(t - 12), profile,
        ec.Overshoot("y", before=12), ec.Overshoot("y", after=12), ec.SettlingTime("y", after=12), duration=20,
    )  # fmt: skip
    assert found == pytest.approx([np.exp(-np.pi / 3), 0, np.log(50) / 2], abs=1e-3)


def test_overshoot_after_a_ramp_is_a_share_of_the_whole_move():
    found = judged(lambda t: np.interp(t, [1, 3, 4, 5], [1, 5, 5.4, 5]), ec.Profile([1, 3], [1, 5]), ec.Overshoot("y"))
    assert found == pytest.approx([0.1])


def test_recovery_from_a_load_is_judged_by_the_largest_error():
    found = judged(
        lambda t: 5 - 0.3 * (t > 3) * (1 - rising(t - 3)), 5, ec.SettlingTime("y", after=3), ec.Overshoot("y")
    )
    assert found == pytest.approx([np.log(50) / 2, 0], abs=2 * DT)


@pytest.mark.parametrize(
    "signal",
    [
        lambda t: 0.9 * rising(t),
        lambda t: 1 - np.cos(np.pi * t / 4),  # it crosses the band just as the episode ends
        lambda t: rising(t) + 1e-5 * np.expm1(t),
        lambda t: 0 * t,
    ],
)
def test_a_response_that_does_not_settle_scores_more_than_its_window(signal):
    assert judged(signal, 1, ec.SettlingTime("y"))[0] > 10


def test_unsettled_responses_are_graded():
    scores = [judged(lambda t, end=end: end * rising(t), 1, ec.SettlingTime("y"))[0] for end in (0.97, 0.9, -5)]
    assert 10 < scores[0] < scores[1] < scores[2]


def test_an_episode_that_fails_has_not_settled_but_one_that_succeeds_may():
    assert judged(rising, 1, ec.SettlingTime("y"), fail=lambda s: s.t > 8)[0] > 10
    assert judged(rising, 1, ec.SettlingTime("y"), succeed=lambda s: s.t > 2)[0] == pytest.approx(np.log(50) / 2, 1e-5)
    assert judged(rising, 1, ec.SettlingTime("y"), succeed=lambda s: s.t > 1)[0] > 10


def test_windows_hold_the_time_from_their_opening_to_their_close():
    windows = [
        {},
        {"after": 0.3},
        {"before": 0.3},
        {"last": 0.2},
        {"after": 0.2, "before": 0.5},
        {"before": 0.7, "last": 0.1},
        {"after": 0.36, "before": 0.74},
        {"last": 0.25},
        {"after": 0.31, "before": 0.33},
    ]
    held = [(0, 1), (0.3, 1), (0, 0.3), (0.8, 1), (0.2, 0.5), (0.6, 0.7), (0.36, 0.74), (0.75, 1), (0.31, 0.33)]
    kinds = ec.Integral, ec.Peak, ec.Final
    metrics = [kind(lambda s: -s.t, **window) for window in windows for kind in kinds]
    expected = [value for first, last in held for value in ((first**2 - last**2) / 2, -first, -last)]
    assert judged(rising, 1, *metrics, dt=0.1, duration=1) == pytest.approx(expected)


def test_a_window_between_samples_holds_just_its_part_of_the_state_and_the_input():
    plant = ec.Plant(lambda t, x, u, p: [u.u], states=["x"], inputs={"u": ec.Actuator(delay=0.5)})
    window = {"after": 1.6, "before": 3.4}  # x is 1.2 and 5.7 there, and the input rises by 1 at 2.5
    metrics = [kind("x", **window) for kind in (ec.Travel, ec.Final, ec.Peak, ec.IAE)]
    metrics += [ec.Peak(lambda s: -s.x.x, **window), ec.Effort(**window), ec.Chatter(**window)]
    found = measured(plant, lambda k: k + 1.0, metrics, dt=1, duration=5)
    assert found == pytest.approx([4.5, 5.7, 5.7, 0.9 * (2.1 + 4.35), -1.2, 0.9 * (4 + 9), 1 / 1.8])


def test_settling_is_timed_from_a_ramp_that_ends_between_samples():
    found = judged(
        lambda t: np.interp(t, [3.4, 5.4], [0, 2]), ec.Profile([1, 3.1], [0, 2]), ec.SettlingTime("y"), dt=0.2
    )
    assert found == pytest.approx([5.36 - 3.1])


def test_overshoot_holds_the_instant_at_which_its_window_opens():
    assert judged(lambda t: np.interp(t, [0, 1, 3], [0, 2, 1]), 1, ec.Overshoot("y", after=2), dt=1) == [0.5]


def test_itae_counts_time_from_the_window():
    assert judged(lambda t: 0 * t, -2, ec.ITAE("y", after=6), ec.IAE("y", after=6)) == pytest.approx([16, 8], 1e-3)


def test_effort_chatter_and_travel_judge_the_applied_inputs():
    plant = ec.Plant(
        lambda t, x, u, p: [u.a], states=["x"], inputs={"a": ec.Actuator(limit=2), "b": ec.Actuator(start=3)}
    )
    metrics = [
        ec.Effort("a"),
        ec.Effort(),
        ec.Chatter("a"),
        ec.Chatter(last=0.5),
        ec.Chatter("b"),
        ec.Travel("x", after=1),
    ]
    found = measured(plant, lambda k: [5 - 10 * (k % 2), 3], metrics, dt=0.1, duration=2)
    assert found == pytest.approx([8, 26, (2 + 19 * 4) / 2, 40, 0, 2])


@pytest.mark.parametrize(
    ("ends", "expected"),
    [
        ({}, [1, 0, 0]),
        ({"fail": lambda s: s.t > 0.25}, [0.3, 1, 0]),
        ({"succeed": lambda s: s.t > 0.45}, [0.5, 0, 1]),
        ({"succeed": lambda s: s.t > 0.45, "fail": lambda s: s.t > 0.45}, [0.5, 1, 0]),
    ],
)
def test_endings(ends, expected):
    metrics = ec.Duration(), ec.Failed(), ec.Succeeded(), 1 - 2 * ec.Duration() ** 2 / ec.Peak(lambda s: 4.0)
    found = judged(rising, 1, *metrics, dt=0.1, duration=1, **ends)
    assert found == pytest.approx([*expected, 1 - expected[0] ** 2 / 2])


def test_once_stays_true_and_can_be_nested():
    high = ec.Once(lambda s: s.true.y > 0.5)
    back = ec.Once(lambda s: high(s) & (s.true.y < 0))
    found = judged(
        np.sin, 0, ec.Integral(high), ec.Integral(back), ec.Duration(), fail=lambda s: back(s) & (s.true.y > 0)
    )
    assert found == pytest.approx([2 * np.pi - np.pi / 6, np.pi, 2 * np.pi], abs=2 * DT)


def test_once_is_forgotten_between_episodes():
    plant = ec.Plant(lambda t, x, u, p: [-x.x], states={"x": ec.Choice(0, 1)}, inputs=["u"])
    seen = ec.Once(lambda s: s.x.x > 0.5)
    problem = ec.Problem(plant, dt=0.1, duration=3, minimize=ec.Final(seen), succeed=lambda s: s.t > 1)
    law = ec.Law(lambda f, g, m: [g.k], genes={"k": (0, 1)})
    assert ec.evaluate(problem, law, [[0]], [{"x": 1}, {"x": 0}] * 2, lanes=1).cost.tolist() == [[1, 0, 1, 0]]


def test_sums_and_formulas_that_come_to_a_constant():
    assert str(sum(ec.IAE(name) for name in "abc")) == "IAE('a') + IAE('b') + IAE('c')"
    plant = ec.Plant(lambda t, x, u, p: [u.u], states=["a"], inputs=["u"])
    nothing = 0 * ec.IAE("a").mean()
    problem = ec.Problem(plant, dt=1, duration=2, minimize=nothing + 3)
    assert ec.evaluate(problem, ec.Linear(), [[1.0]]).cost.tolist() == [[3.0]]
    assert ec.evolve(problem, generations=1).cost == 3
    with pytest.raises(ec.InputError, match="same for every controller"):
        problem.replace(require=[nothing <= 1])


def test_rms_and_minimum_of_a_sine():
    metrics = [
        ec.RMS("y", last=2 * np.pi),
        ec.RMS("y_error", after=1, before=1 + np.pi),
        ec.RMS(lambda s: 0 * s.t),
        ec.Minimum("y"),
        ec.Minimum(lambda s: s.true.y, after=0.5, before=3),
    ]
    found = judged(lambda t: 3 + 2 * np.sin(t), 3.0, *metrics)
    assert found == pytest.approx([11**0.5, 2**0.5, 0, 1, 3 + 2 * np.sin(3)], rel=1e-4)


def test_rms_is_over_the_time_that_the_episode_lasted():
    (found,) = judged(lambda t: t, 0.0, ec.RMS("y"), succeed=lambda s: s.t > 2.999)
    assert found == pytest.approx(3 / 3**0.5, rel=1e-4)


@pytest.mark.parametrize("precision", ["float32", "float64"])
def test_a_setpoint_that_is_a_function_is_judged_as_the_same_schedule(precision):
    plant = ec.Plant.from_system(ct.tf(9, [1, 1.8, 9]))
    metrics = [ec.Overshoot("y"), ec.SettlingTime("y"), ec.IAE("y"), ec.Peak("y_error", before=0.7)]

    def found(setpoint):
        settings = {"dt": 0.1, "precision": precision, "setpoints": {"y": setpoint}}
        return measured(plant, lambda k: 2.0 * (k >= 7), metrics, **settings)

    for function in (lambda t: 2.0 if t > 0.7 else 0.0, lambda t: 2.0 * (t >= 0.7)):
        assert found(function) == pytest.approx(found(ec.Step(2.0, at=0.7)), rel=1e-5)
    assert found(lambda t: np.clip(t - 1, 0, 2)) == pytest.approx(found(ec.Profile([1, 3], [0, 2])), rel=1e-4, abs=1e-6)


def test_a_sine_as_the_setpoint_is_followed_between_samples():
    assert judged(lambda t: 0.0, np.sin, ec.IAE("y", before=np.pi), dt=0.05) == pytest.approx([2], rel=3e-4)
