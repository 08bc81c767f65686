"""Laws that act on every nth step, against the same law at a longer step, a lifted model and sine injection."""

import control
import numpy as np
import pytest
from loop_truth import classical, problem_of, written

import evocontrol as ec

s = control.tf("s")


def four(found):
    return found.peak_sensitivity[0], found.gain_margin[0], found.phase_margin[0], found.delay_margin[0]


def slow_pi(clock, kp=1.0, ki=0.3):
    """`clock` takes its memory to whether this step is a tick, and to its next memory."""

    def law(f, g, m):
        tick, after = clock(m)
        integral = np.where(tick, m.i + ki * 0.5 * f.y_error, m.i)
        held = np.where(tick, kp * f.y_error + integral, m.held)
        return [held], [integral, held, *after]

    return law


CLOCKS = {
    "wrapping": (lambda m: (m.n < 0.5, [(m.n + 1) % 5]), {"n": 0.0}),
    "endless": (lambda m: (m.n % 5 == 3, [m.n + 1]), {"n": 0.0}),
    "down": (lambda m: (m.n <= 0, [np.where(m.n <= 0, 4, m.n - 1)]), {"n": 2.0}),
    "ring": (lambda m: (m.a > 0.5, [m.b, m.c, m.d, m.e, m.a]), {"a": 1.0, "b": 0.0, "c": 0.0, "d": 0.0, "e": 0.0}),
    "deadline": (lambda m: (m.t >= m.due, [m.t + 0.1, m.due + 0.5 * (m.t >= m.due)]), {"t": 0.0, "due": 0.0}),
    "time": (lambda m: (m.t % 0.5 < 0.1, [m.t + 0.1]), {"t": 0.03}),
    "after a start-up": (
        lambda m: ((m.n < 0.5) & (m.t >= 7), [(m.n + 1) % 5, np.minimum(m.t + 0.1, 7)]),
        {"n": 0, "t": 0},
    ),
}


@pytest.mark.parametrize("name", CLOCKS)
def test_any_counter_gives_the_margins_of_the_longer_step(name):
    clock, memory = CLOCKS[name]
    fast, slow = (problem_of(1 / (s + 1) ** 2, dt, delay=0.27, steps=round(20 / dt)) for dt in (0.1, 0.5))
    expected = four(ec.margins(slow, ec.pid_controller(slow, 1.0, 0.3)))
    assert four(ec.margins(fast, written(fast, slow_pi(clock), i=0, held=0, **memory))) == pytest.approx(expected, 1e-5)
    assert not ec.margins(fast, written(fast, slow_pi(clock, kp=5.0), i=0, held=0, **memory)).stable[0]


def test_the_curve_of_a_slow_law_is_that_of_the_longer_step():
    fast, slow = (problem_of(1 / (s + 1) ** 2, dt, delay=0.27, steps=round(20 / dt)) for dt in (0.1, 0.5))
    found = ec.loop_response(fast, written(fast, slow_pi(CLOCKS["wrapping"][0]), i=0, held=0, n=0))
    expected = ec.loop_response(slow, ec.pid_controller(slow, 1.0, 0.3), frequencies=found.frequencies)
    assert found.frequencies[-1] == pytest.approx(np.pi / 0.5)
    assert found.gain == pytest.approx(expected.gain, rel=1e-5)


STATES = 26  # of a rig: 3 of the plant, 4 of the law, 3 past inputs, and 8 past readings of each sensor


class Rig:
    """A random discrete plant with dead time, under a law written on plain numbers, which is stepped here by hand."""

    def __init__(self, seed, kind):
        rng = np.random.default_rng(seed)
        rate, damping, self.dt = rng.uniform(1, 4), rng.uniform(0.3, 1.5), 0.05
        a = np.array([[-rng.uniform(0, 0.5), 1, 0], [0, -damping, rate], [0, 0, -8]])
        self.continuous = control.ss(a, [[0], [0], [8]], np.eye(2, 3), 0)
        sampled = control.c2d(self.continuous, self.dt)
        self.a, self.b, self.is_discrete = sampled.A, sampled.B[:, 0], seed % 2
        self.sent, self.seen = int(rng.integers(0, 4)), [int(rng.integers(0, 9)), int(rng.integers(0, 3))]
        self.inner, self.outer = {"mixed": (1, rng.integers(2, 7)), "both slow": (2, 6), "averaged": (4, 4)}[kind]
        self.period, self.averages = int(self.outer), kind == "averaged"
        self.gains = rng.uniform(0.3, 2.2) / rate * 2, rng.uniform(0.2, 4), rng.uniform(0.05, 0.5)

    def law(self, y, v, n, wanted, integral, held, total):
        speed_gain, gain, ki = self.gains
        is_outer, is_inner = n < 0.5, n % self.inner < 0.5
        error = -(total + y) / self.outer if self.averages else -y
        integral = np.where(is_outer, integral + ki * self.outer * self.dt * error, integral)
        wanted = np.where(is_outer, gain * error + integral, wanted)
        held = np.where(is_inner, speed_gain * (wanted - v), held)
        return [held], [(n + 1) % self.period, wanted, integral, held, np.where(is_outer, 0.0, total + y)]

    def margins(self):
        a, b = (self.a, self.b) if self.is_discrete else (self.continuous.A, self.continuous.B[:, 0])
        plant = ec.Plant(
            lambda t, x, u, p: a @ np.array(list(x)) + b * u.u,
            states=["y", "v", "force"],
            inputs={"u": ec.Actuator(delay=self.sent * self.dt)},
            sensors={name: ec.Sensor(delay=steps * self.dt) for name, steps in zip("yv", self.seen, strict=True)},
            discrete=bool(self.is_discrete),
        )
        problem = ec.Problem(plant, dt=self.dt, duration=20, setpoints={"y": 0.0}, minimize=ec.IAE("y"))
        controller = written(problem, lambda f, g, m: self.law(f.y, f.v, *m), n=0, wanted=0, i=0, held=0, total=0)
        return ec.margins(problem, controller), problem, controller

    def run(self, state, injected, gain=1.0):
        """Columns of states through some steps. The state holds the plant, the law, past inputs and past readings."""
        signals = []
        for step, extra in enumerate(injected):
            x, memory, inputs, readings = np.split(state, [3, 7, 10])
            readings = np.vstack([x[:2], readings])
            (command,), after = self.law(*(readings[2 * self.seen[n] + n] for n in (0, 1)), step % self.period, *memory)
            signals.append(command + extra)
            inputs = np.vstack([gain * signals[-1], inputs])
            state = np.vstack([self.a @ x + np.outer(self.b, inputs[self.sent]), after[1:], inputs[:-1], readings[:-2]])
        return state, np.array(signals)

    def monodromy(self, gain=1.0):
        return self.run(np.eye(STATES), np.zeros((self.period, STATES)), gain)[0]

    def is_stable(self, gain=1.0):
        return np.abs(np.linalg.eigvals(self.monodromy(gain))).max() < 1

    def sensitivity(self, frequencies):
        """Inject a sine at the rate of the command, start in the steady state, and take the signal's own frequency."""
        steps = np.arange(self.period)[:, None]
        sines = np.exp(1j * frequencies * self.dt * (steps // self.inner * self.inner))
        pushed = self.run(np.zeros((STATES, len(frequencies)), complex), sines)[0]
        turns = np.exp(1j * frequencies * self.dt * self.period)[:, None, None] * np.eye(STATES)
        steady = np.linalg.solve(turns - self.monodromy(), pushed.T[..., None])[..., 0].T
        return (self.run(steady, sines)[1] / sines).mean(axis=0)


@pytest.mark.parametrize("kind", ["mixed", "both slow", "averaged"])
@pytest.mark.parametrize("seed", [*range(6), 34])  # the last has a narrow range of unstable gains
def test_random_cascades_agree_with_a_lifted_model(seed, kind):
    rig = Rig(seed, kind)
    found, problem, controller = rig.margins()
    assert found.stable[0] == rig.is_stable()
    if found.stable[0]:
        grid = np.union1d(np.geomspace(1e-4, 1, 1000), np.linspace(1e-4, 1, 1000)) * np.pi / (rig.dt * rig.inner)
        grid = np.union1d(grid, np.minimum(found.peak_frequency * np.linspace(0.9, 1.1, 200), grid[-1]))
        gain = 1 / rig.sensitivity(grid) - 1
        peak, _, phase, delay = classical(gain, grid)
        assert np.delete(four(found), 1) == pytest.approx([peak, phase, delay], rel=3e-3)
        assert ec.loop_response(problem, controller, frequencies=grid[::99]).gain.ravel() == pytest.approx(
            gain[::99], 1e-4
        )
        within, beyond = (found.gain_margin[0] * share for share in (0.999, 1.001))
        assert all(map(rig.is_stable, np.geomspace(1 / within, within, 100)))
        assert not (rig.is_stable(beyond) and rig.is_stable(1 / beyond))


def test_the_peak_of_a_mixed_loop_is_what_a_sine_in_the_simulator_shows():
    plant = ec.Plant(
        lambda t, x, u, p: [x.v, u.u - x.v], states=["y", "v"], inputs={"u": ec.Actuator(delay=0.07)}
    )  # fmt: skip
    problem = ec.Problem(plant, dt=0.05, duration=200, setpoints={"y": 0.0}, minimize=ec.IAE("y"))

    def cascade(rate=0.0):
        def law(f, g, m):
            wanted = np.where(m.n % 8 == 0, -2.5 * f.y, m.wanted)
            return [3 * (wanted - f.v) + np.sin(rate * 0.05 * m.n)], [m.n + 1, wanted]

        return written(problem, law, n=0, wanted=0)

    found = ec.margins(problem, cascade())
    rate = found.peak_frequency[0]
    commands, times = ec.simulate(problem, cascade(rate)).u["u"][1000:4000], 0.05 * np.arange(1000, 4000)
    window = np.hanning(len(times))
    assert 2 * abs((window * commands) @ np.exp(-1j * rate * times)) / window.sum() == pytest.approx(
        found.peak_sensitivity[0], rel=2e-3
    )
    assert four(ec.margins(problem, cascade(rate))) == pytest.approx(four(found), rel=1e-4)  # dither changes nothing


def test_each_input_is_broken_at_its_own_rate():
    def problem(dt):
        plant = ec.Plant(
            lambda t, x, u, p: [u.slow - x.y, 0.5 * u.fast - x.z],
            states=["y", "z"],
            inputs={"slow": ec.Actuator(delay=0.2), "fast": ec.Actuator()},
        )
        return ec.Problem(plant, dt=dt, duration=20, setpoints={"y": 1.0}, minimize=ec.IAE("y"))

    def law(f, g, m):
        (held,), after = slow_pi(CLOCKS["wrapping"][0])(f, g, m)
        return [held, -f.z], after

    fast, slow = problem(0.1), problem(0.5)
    expected = four(ec.margins(slow, ec.pid_controller(slow, 1.0, 0.3, loops={"y": "slow"})))
    controller = written(fast, law, i=0, held=0, n=0)
    found = ec.margins(fast, controller)
    assert four(found)[1:] == pytest.approx(expected[1:], rel=1e-4)
    assert found.peak_sensitivity[0] == pytest.approx(ec.loop_response(fast, controller).sensitivity.max(), rel=1e-4)


def test_a_slow_loop_that_is_open_leaves_its_signal_adrift():
    rig = Rig(1, "mixed")
    rig.a[0, 0], rig.gains = 1.0, (0.5, 0.0, 0.0)
    assert not rig.margins()[0].stable[0]
    rig.gains = 0.5, 0.3, 0.0
    assert rig.margins()[0].stable[0]


def test_only_mixed_rates_limit_the_delay():
    def law(fast_gain):
        def step(f, g, m):
            held = np.where(m.n < 0.5, 0.5 * f.y_error, m.held)
            return [held + fast_gain * f.y_error], [held, (m.n + 1) % 5]

        return written(problem, step, held=0, n=0)

    problem = problem_of(1 / (s + 1), 0.01, delay=50.0, steps=50_000)
    assert four(ec.margins(problem, law(0.0)))[1] == pytest.approx(2, rel=0.01)
    with pytest.raises(ec.InputError, match="The limit is 1,000"):
        ec.margins(problem, law(0.1))


def test_a_search_keeps_the_margin_of_a_slow_law():
    def law(f, g, m):
        return slow_pi(CLOCKS["endless"][0], g.kp, g.ki)(f, g, m)

    fast, slow = (problem_of(1 / (s + 1) ** 2, dt, delay=0.27, steps=round(20 / dt)) for dt in (0.1, 0.5))
    family = ec.Law(law, genes={"kp": (0, 9), "ki": (0, 5)}, memory={"i": 0, "held": 0, "n": 3})
    result = ec.evolve(fast.replace(require=[ec.PeakSensitivity() <= 1.5]), family, generations=25)
    assert result.feasible
    assert 1.45 < four(ec.margins(slow, ec.pid_controller(slow, **result.controller.genes)))[0] <= 1.5
