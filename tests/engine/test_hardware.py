import numpy as np
import pytest
from plant_runs import run, scripted
from scipy import stats

import evocontrol as ec

DT = 0.1
PLANTS = {
    "exact": (lambda t, x, u, p: [3 * (u.u - x.y), -1e3 * x.fast], {}),
    "rk4": (lambda t, x, u, p: [3 * (u.u - x.y)], {"substeps": 8}),
    "adaptive": (lambda t, x, u, p: [3 * (u.u - x.y), -1e7 * np.sinh(x[1])], {}),
}


def command(k):
    return np.sin(1.3 * k) + 1


def lag_response(times, delay, start=0.0):
    """Of 3 / (s + 3), from rest at `start`, as a sum of delayed steps."""
    jumps = np.diff(command(np.arange(len(times))), prepend=start)
    since = np.maximum(times[:, None] - delay - DT * np.arange(len(jumps)), 0)
    return start - np.expm1(-3 * since) @ jumps


class WeightedReadings(ec.Metric):
    """A metric of one's own is updated at the samples alone."""

    def start(self, s, problem):
        return [0.0]

    def update(self, s, memory, problem):
        return [memory[0] + DT * s.t * s.y.y]

    def value(self, memory, end, problem):
        return memory[0]


def lag(method, actuator, sensor):
    f, settings = PLANTS[method]
    states = {"y": 0.4, **({"fast": 0.0} if method != "rk4" else {})}
    plant = ec.Plant(
        f, states=states, inputs={"u": ec.Actuator(delay=actuator, start=0.4)}, sensors={"y": ec.Sensor(delay=sensor)}
    )
    return ec.Problem(plant, dt=DT, duration=3, minimize=WeightedReadings(), **settings)


@pytest.mark.parametrize(
    ("method", "actuator", "sensor"),
    [
        *(
            ("exact", *pair)
            for pair in [(0.1, 0), (0.7, 0.3), (0.03, 0), (0, 0.04), (0.27, 0.15), (0.25, 0.15), (5, 0)]
        ),
        ("rk4", 0.22, 0.11),
        ("adaptive", 0.27, 0.15),
    ],
)
def test_fixed_dead_times_are_exact(method, actuator, sensor):
    problem = lag(method, actuator, sensor)
    found = ec.simulate(problem, scripted(problem, command))
    tolerance = {"exact": 1e-10, "rk4": 1e-7, "adaptive": 1e-4}[method]
    assert found.x.y == pytest.approx(lag_response(found.t, actuator, 0.4), abs=tolerance)
    assert found.y.y == pytest.approx(lag_response(found.t, actuator + sensor, 0.4), abs=tolerance)


@pytest.mark.parametrize(
    ("method", "precision", "whole"),
    [
        ("exact", "float64", 0),
        ("exact", "float32", 0),
        ("rk4", "float32", 0),
        ("rk4", "float32", 1),
        ("adaptive", None, 0),
    ],
)
def test_drawn_dead_times_are_exact_in_every_lane(method, precision, whole):
    # Episodes end at different times, so lanes are refilled over rings that hold older episodes.
    problem = lag(method, ec.Uniform(0, 1), ec.Uniform(0, 1))
    problem = problem.replace(succeed=lambda s: (s.t > 1.05) & (s.y.y > 1.1))
    delays = np.r_[np.random.default_rng(0).random((90, 2)), [[0, 0], [0.3, 0.7], [1, 1]]]
    delays = delays.round(1) if whole else delays
    law = ec.Law(lambda f, g, m: (command(m.k), [m.k + 1]), genes={"unused": (0, 1)}, memory={"k": 0})
    cases = [{"u.delay": a, "y.sensor_delay": b} for a, b in delays]
    found = ec.evaluate(problem, law, [[0.0]], cases, precision=precision, lanes=8)
    times = DT * np.arange(31)
    truth = [
        DT * (times * lag_response(times, sum(pair), 0.4))[: steps + 1].sum()
        for pair, steps in zip(delays, found.steps[0], strict=True)
    ]
    assert len(set(found.steps[0])) > 3
    assert found.cost[0] == pytest.approx(truth, rel=1e-9 if precision == "float64" else 1e-4)


def test_each_input_has_its_own_dead_time():
    plant = ec.Plant(
        lambda t, x, u, p: list(u), states=["a", "b", "c"],
        inputs={"p": ec.Actuator(delay=0.18), "q": ec.Actuator(), "r": ec.Actuator(delay=100.03)},
    )  # fmt: skip
    found = run(plant, lambda k: [1.0, 1.0, 1.0], dt=DT, steps=1100)
    assert np.array(list(found.x)) == pytest.approx(np.maximum(found.t - np.c_[[0.18, 0, 100.03]], 0), abs=1e-9)


def applied(actuator, commands):
    plant = ec.Plant(lambda t, x, u, p: [u.u], states=["x"], inputs={"u": actuator}, discrete=True)
    found = run(plant, lambda k: np.interp(k, range(len(commands)), commands), dt=DT, steps=len(commands))
    assert np.array_equal(found.x.x[1:], found.u.u[1:])
    return found.u.u[1:]


@pytest.mark.parametrize(
    ("settings", "commands", "expected"),
    [
        ({"limit": 2}, [-3, 1, 3], [-2, 1, 2]),
        ({"limit": (0, None)}, [-3, 1e9], [0, 1e9]),
        ({"rate": 10, "start": 1}, [4, 4, 3.5, -9, -9], [2, 3, 3.5, 2.5, 1.5]),
        ({"rate": 10, "limit": (2, 3.5)}, [9, 9, 9, 0], [3, 3.5, 3.5, 2.5]),
        ({"deadband": 0.5}, [0.4, -0.5, 2, -0.7], [0, 0, 1.5, -0.2]),
        ({"limit": 2, "rate": 4, "deadband": 0.5, "delay": 0.2, "start": 1}, [9] * 5, [0.5, 0.5, 0.9, 1.3, 1.5]),
    ],
)
def test_limits_rates_and_dead_bands(settings, commands, expected):
    assert applied(ec.Actuator(**settings), commands) == pytest.approx(expected)


def test_readings_round_to_the_nearest_count_after_noise():
    sensors = {"x": ec.Sensor(resolution=0.25), "noisy": ec.Sensor(lambda t, x, p: x.x, noise=0.3, resolution=0.25)}
    plant = ec.Plant(lambda t, x, u, p: [u.u], states={"x": -2.0}, inputs=["u"], sensors=sensors)
    found = run(plant, lambda k: 0.3713, dt=DT, steps=4000)
    assert found.y.x == pytest.approx(0.25 * np.round(found.x.x / 0.25))
    assert not (found.y.noisy % 0.25).any()
    assert np.std(found.y.noisy - found.x.x) == pytest.approx(np.sqrt(0.3**2 + 0.25**2 / 12), rel=0.04)


@pytest.fixture(scope="module")
def noises():
    """Scenarios × channels × steps."""
    sensors = {name: ec.Sensor(lambda t, x, p: 0.0, noise=noise) for name, noise in [("a", 2.0), ("b", 2.0)]}
    plant = ec.Plant(
        lambda t, x, u, p: [0.0], states=["x"], discrete=True,
        inputs={"u": ec.Actuator(noise=ec.Normal(0, 2)), "v": ec.Actuator(noise=ec.Uniform(1, 3))},
        sensors=sensors, params={"push": ec.Pulses(ec.Normal(0, 2), every=1, width=1)},
    )  # fmt: skip
    problem = ec.Problem(plant, dt=1, duration=20_001)
    controller = scripted(problem, lambda k: [0.0, 0.0])
    runs = [ec.simulate(problem, controller, {"noise_seed": seed}) for seed in (0, 1, 2, 2**32, 0)]
    return np.array([[r.y.a, r.y.b, r.u.u, r.p.push, r.u.v] for r in runs])[..., 2:]


def test_noise_has_its_stated_distribution(noises):
    for channel in range(4):
        assert stats.kstest(noises[:4, channel].ravel(), stats.norm(0, 2).cdf).pvalue > 1e-3
    assert stats.kstest(noises[:4, 4].ravel(), stats.uniform(1, 2).cdf).pvalue > 1e-3


@pytest.mark.parametrize("shape", [lambda z: z, np.abs])
def test_noise_is_independent_across_steps_channels_and_scenarios(noises, shape):
    series = shape(noises[:4].reshape(20, -1))
    shifted = np.vstack([np.roll(series, steps, axis=1) for steps in (0, 1, 2, 3, 8, 64)])
    correlations = np.corrcoef(shifted) - np.eye(len(shifted))
    assert np.abs(correlations).max() < 4.8 / np.sqrt(series.shape[1])


def test_a_noise_seed_repeats(noises):
    assert np.array_equal(noises[0], noises[4])


def test_a_controller_and_a_metric_see_the_same_noise():
    plant = ec.Plant(
        lambda t, x, u, p: [u.u], states=["x"], inputs=["u"], sensors={"x": ec.Sensor(noise=1.0)}, discrete=True
    )
    law = ec.Law(lambda f, g, m: [g.k * f.x], genes={"k": (0, 1)})
    blind = ec.Problem(plant, dt=1, duration=20, minimize=ec.Final("x"))
    seeing = blind.replace(minimize=ec.Final("x") + 0 * ec.Peak(lambda s: s.y.x))
    assert np.array_equal(*(ec.evaluate(problem, law, [[0.5]]).cost for problem in (blind, seeing)))


@pytest.mark.parametrize(
    ("delay", "discrete", "message"),
    [(0.15, True, "whole number of steps"), (1e6, False, "100,000 control steps"), (ec.Normal(-9, 1), False, "from 0")],
)
def test_impossible_delays_are_explained(delay, discrete, message):
    plant = ec.Plant(lambda t, x, u, p: [u.u], states=["x"], inputs={"u": ec.Actuator(delay=delay)}, discrete=discrete)
    with pytest.raises(ec.InputError, match=message):
        run(plant, lambda k: 0.0, dt=DT, steps=3)
