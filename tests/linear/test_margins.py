"""Stability and margins against python-control, dense grids, eigenvalues and the simulator itself."""

import control
import numpy as np
import pytest
from loop_truth import classical, delay_system, dense, pid_system, problem_of, radius, response

import evocontrol as ec
from evocontrol.linear.default_margin import with_defaults
from evocontrol.linear.margins import for_candidates, for_controller
from evocontrol.model import scenarios as sets

s = control.tf("s")


def four(found, dt):
    return found.peak_sensitivity[0], found.gain_margin[0], found.phase_margin[0], found.delay_margin[0] / dt


def test_margins_agree_with_python_control():
    system, dt = 1 / (s + 1) ** 3, 0.05
    problem = problem_of(system, dt, delay=4 * dt)
    found = ec.margins(problem, ec.pid_controller(problem, 1.5, 0.6, 0.8, 0.1))
    loop = control.c2d(control.ss(system), dt) * delay_system(4, dt) * pid_system(dt, 1.5, 0.6, 0.8, 0.1)
    rates = np.geomspace(0.01, 20, 3000)
    data = control.frd(response(loop, rates * dt)[:, 0, 0], rates, smooth=True)
    gain, phase, distance, _, crossover, nearest = control.stability_margins(data)
    expected = 1 / distance, gain, phase, np.radians(phase) / crossover / dt
    assert four(found, dt) == pytest.approx(expected, rel=1e-4)
    assert found.peak_frequency[0] == pytest.approx(nearest, rel=1e-2)


def test_an_integrator_under_proportional_control_has_its_textbook_margins():
    problem, gain = problem_of(1 / s, 0.1), 0.5  # L = gain / (z - 1)
    crossover = 2 * np.arcsin(gain / 2)
    phase = np.pi / 2 - crossover / 2
    expected = 1 / (1 - gain / 2), 2 / gain, np.degrees(phase), phase / crossover
    assert four(ec.margins(problem, ec.pid_controller(problem, gain / 0.1)), 0.1) == pytest.approx(expected, rel=1e-5)


def random_plant(rng):
    system = control.tf([rng.choice([-1, 1]) * 10 ** rng.uniform(-3, 3)], [1])
    for kind in rng.choice(6, rng.integers(1, 4)):
        rate, damping = 10 ** rng.uniform(-0.7, 0.9), 10 ** rng.uniform(-3, 0)
        mode = s**2 + 2 * damping * rate * s + rate**2
        pair = (s**2 + 2 * damping * rate * s + (rate * rng.uniform(0.8, 1.2)) ** 2) / mode / (s / 20 + 1)
        system *= [1 / (s + rate), 1 / s, 1 / (s - rate / 10), 1 / mode, pair, (rate - s) / (s + rate) ** 2][kind]
    return system


@pytest.mark.parametrize("seed", range(12))
def test_random_loops_agree_with_eigenvalues_and_a_dense_grid(seed):
    rng, dt, grid = np.random.default_rng(seed), 0.05, dense()
    system, steps = random_plant(rng), int(rng.choice([0, 1, 3, 20]))
    problem, plant = problem_of(system, dt, delay=steps * dt), control.c2d(control.ss(system), dt)
    along = response(plant, grid)[:, 0, 0] * np.exp(-1j * steps * grid)
    for _ in range(8):
        rate = 10 ** rng.uniform(-1.3, 0.5)
        kp = rng.uniform(0.1, 1) / abs(system(1j * rate)) * np.sign(system(0.9 * rate).real)
        gains = kp, kp * rate * rng.uniform(0.02, 0.5), kp / rate * rng.uniform(0, 1.5), 0.1 / rate
        found, law = ec.margins(problem, ec.pid_controller(problem, *gains)), pid_system(dt, *gains)
        assert found.stable[0] == (radius(plant * delay_system(steps, dt) * law) < 1)
        if found.stable[0]:
            peak, gain, *rest = classical(along * response(law, grid)[:, 0, 0], grid)
            assert four(found, dt) == pytest.approx((peak, gain if gain < 1e4 else np.inf, *rest), rel=0.02)
        else:
            assert four(found, dt) == (np.inf, 0, 0, 0)


@pytest.mark.parametrize(("kp", "stable"), [(0.3, True), (0.99, True), (1.02, False), (50, False)])
def test_a_dead_time_of_a_thousand_steps(kp, stable):
    problem = problem_of(1 / (0.002 * s + 1), 0.001, delay=1.0, steps=20_000)
    found = ec.margins(problem, ec.pid_controller(problem, kp))
    assert found.stable[0] == stable
    if stable:
        assert (found.peak_sensitivity[0], found.gain_margin[0]) == pytest.approx((1 / (1 - kp), 1 / kp), rel=5e-3)


@pytest.mark.parametrize("sign", [1, -1])
def test_a_sharp_resonance_does_not_slip_between_grid_points(sign):
    rate, dt = 7.3, 0.02
    system = 1 / (s + 1) + sign * 4e-4 * rate * s / (s**2 + 2e-4 * rate * s + rate**2)
    problem, plant = problem_of(system, dt), control.c2d(control.ss(system), dt)
    grid = rate * dt * (1 + np.linspace(-2e-3, 2e-3, 40_001))
    for kp in (0.4, 0.7):
        found, loop = ec.margins(problem, ec.pid_controller(problem, kp, 0.1)), plant * pid_system(dt, kp, 0.1)
        assert found.stable[0] == (radius(loop) < 1) == (sign > 0 or kp < 0.5)
        if sign < 0 and found.stable[0]:
            peak = 1 / np.abs(1 + response(loop, grid)).min()
            assert peak > 3
            assert found.peak_sensitivity[0] == pytest.approx(peak, rel=1e-3)


@pytest.mark.parametrize(("sent", "seen"), [(0.03, 0.0), (0.0, 0.17), (0.13, 0.04), (0.28, 0.16)])
def test_fractional_delays_are_those_of_the_simulator(sent, seen):
    plant = ec.Plant(
        lambda t, x, u, p: [x.v, u.u - 4 * x.y - 3 * x.v],
        states=["y", "v"],
        inputs={"u": ec.Actuator(delay=sent)},
        sensors={"y": ec.Sensor(delay=seen)},
    )
    problem = ec.Problem(plant, dt=0.1, duration=40, setpoints={"y": 1.0}, minimize=ec.IAE("y"), substeps=8)
    controller, rates = ec.pid_controller(problem, 3.0, 4.0), np.array([0.3, 1.0, 3.0, 10.0, 25.0])
    steps = np.diff(ec.simulate(problem, controller).y["y"], prepend=0)
    closed = np.exp(-0.1j * np.outer(rates, np.arange(len(steps)))) @ steps
    gain = ec.loop_response(problem, controller, frequencies=rates).gain[0, :, 0, 0]
    assert gain / (1 + gain) == pytest.approx(closed, rel=1e-4)


@pytest.mark.parametrize("inputs", [2, 3])
def test_several_inputs_use_the_largest_singular_value_and_one_loop_at_a_time(inputs):
    rng, dt, grid, names = np.random.default_rng(inputs), 0.1, dense(3000), "abc"[:inputs]
    a, b = -np.diag(rng.uniform(0.5, 2, inputs)), np.eye(inputs) + rng.uniform(-0.5, 0.5, (inputs, inputs))
    plant = ec.Plant(
        lambda t, x, u, p: a @ np.array(list(x)) + b @ np.array(list(u)),
        states=list(names),
        inputs={f"u{name}": ec.Actuator(delay=dt * (1 + 2 * n)) for n, name in enumerate(names)},
    )
    problem = ec.Problem(plant, dt=dt, duration=30, setpoints=dict.fromkeys(names, 1.0), minimize=ec.IAE("a"))
    form = ec.PI(loops={name: f"u{name}" for name in names}).bind(problem.traced.interface)
    delays = control.append(*(delay_system(1 + 2 * n, dt) for n in range(inputs)))
    sampled = control.c2d(control.ss(a, b, np.eye(inputs), 0), dt) * delays
    for kp in (1.0, 2.5, 9.0):
        found = ec.margins(problem, form.controller(np.tile([kp, 0.7, 1.0], inputs)))
        loop = control.append(*[pid_system(dt, kp, 0.7)] * inputs) * sampled
        assert found.stable[0] == (radius(loop) < 1) == (kp < 5)
        if found.stable[0]:
            sensitivity = np.linalg.inv(np.eye(inputs) + response(loop, grid))
            each = [classical(1 / sensitivity[:, n, n] - 1, grid)[1:] for n in range(inputs)]
            expected = np.linalg.norm(sensitivity, 2, axis=(1, 2)).max(), *np.min(each, axis=0)
            assert four(found, dt) == pytest.approx(expected, rel=2e-3)


def test_an_unstable_plant_has_a_margin_for_falling_gain():
    problem = problem_of(1 / (s - 1), 0.01)
    assert ec.margins(problem, ec.pid_controller(problem, 1.5)).gain_margin[0] == pytest.approx(1.5, rel=1e-3)
    assert not ec.margins(problem, ec.pid_controller(problem, 0.9)).stable[0]


def test_a_plant_that_overflows_within_a_step_is_unstable_without_a_warning(recwarn):
    plant = ec.Plant(lambda t, x, u, p: [p.a * x.y + u.u], states=["y"], inputs=["u"], params={"a": ec.Uniform(-2, -1)})
    problem = ec.Problem(plant, dt=1, duration=20, setpoints={"y": 1}, minimize=ec.IAE("y"))
    found = ec.margins(problem, ec.pid_controller(problem, 0.1, 0.1), [{"a": -1}, {"a": 2000}])
    assert (found.stable.tolist(), recwarn.list) == ([True, False], [])


def test_an_unstable_loop_with_a_small_peak_is_not_feasible():
    problem = problem_of(1 / (s - 0.01), 0.1, require=[ec.PeakSensitivity() <= 2])
    controller = ec.pid_controller(problem, 1e-4)
    assert ec.loop_response(problem, controller).sensitivity.max() < 1.1
    assert not ec.validate(problem, controller, baselines=False, tolerances=False).feasible


@pytest.mark.parametrize("margin", ["Instability", "PeakSensitivity", "GainMargin", "PhaseMargin", "DelayMargin"])
def test_instability_is_graded(margin):
    dt, gains = 0.05, [2.0, 7.0, 10.0, 20.0, 60.0]
    problem = problem_of(1 / (s + 1) ** 3, dt, delay=4 * dt).traced
    form = ec.PI().bind(problem.interface)
    source = for_candidates(problem, form, np.array([[kp, 0.1, 1.0] for kp in gains]))
    values = source(margin, sets.draw(problem, 1, np.random.default_rng(0)))[:, 0]
    assert (np.diff(values) * (1 if margin[0:2] in ("In", "Pe") else -1) > 0).all()
    if margin == "Instability":
        loop = control.c2d(control.ss(1 / (s + 1) ** 3), dt) * delay_system(4, dt) * pid_system(dt, 20.0, 0.1)
        growth = np.log(np.abs(np.linalg.eigvals(loop.A - loop.B @ loop.C)).clip(1)).sum() * problem.steps
        assert (values[0], values[3]) == pytest.approx((0, growth), rel=0.1)


def test_a_search_screens_scenarios_but_keeps_each_worst_case():
    problem = with_defaults(ec.builtin("servo").problem.traced)
    form, rng = ec.PID().bind(problem.interface), np.random.default_rng(0)
    rows = np.array([15, 90, 0.55, 0.002, 0.3]) * rng.uniform(0.9, 1.1, (12, 5))
    for count in (60, 1500):
        scenarios = sets.draw(problem, count, rng)
        screened = for_candidates(problem, form, rows)("PeakSensitivity", scenarios).max(axis=1)
        for row, worst in zip(rows[1:4], screened[1:], strict=False):
            exact = for_controller(problem, form.controller(row))("PeakSensitivity", scenarios).max()
            assert exact < worst < exact * 1.0001


def test_a_linear_controller_converts_to_python_control():
    problem = problem_of(1 / (s + 1) ** 2, 0.05, setpoints={"y": ec.Step(1.0, at=0.2)})
    controller = ec.pid_controller(problem, 2.0, 1.0, 0.5, b=0.6)
    system, signals = ec.to_system(controller), np.random.default_rng(0).normal(size=(2, 30))
    signals[:, 0] = 0
    assert (system.input_labels, system.output_labels, system.dt) == (["y", "y_setpoint"], ["u"], 0.05)
    stepped = [controller.step({"y": y}, {"y": r})["u"] for y, r in signals.T]
    assert control.forced_response(system, inputs=signals).outputs[0] == pytest.approx(stepped)
    squared = problem.replace(features=lambda y, r: {"error": r.y**2 - y.y**2})
    with pytest.raises(ec.InputError, match="features that are not linear"):
        ec.to_system(ec.pid_controller(squared, 1.0))


def test_a_number_of_scenarios_is_drawn():
    plant = ec.Plant(lambda t, x, u, p: [p.gain * u.u], states=["y"], inputs=["u"], params={"gain": ec.Uniform(1, 2)})
    problem = ec.Problem(plant, dt=0.1, duration=5, setpoints={"y": 1.0}, minimize=ec.IAE("y"))
    controller = ec.pid_controller(problem, 1.0)
    gains = 2 / 0.1 / ec.margins(problem, controller, 50).gain_margin  # the loop's pole reaches -1 at that margin
    assert len(gains) == 50 and 1 < gains.min() < 1.1 and 1.9 < gains.max() < 2
    for wrong in (0, 2.5, "all", 10**9):
        with pytest.raises(ec.InputError, match="scenarios"):
            ec.margins(problem, controller, wrong)
