"""Sensors that sample on every nth step, against the loop at their own rate and against one stepped by hand."""

import control
import numpy as np
import pytest
from loop_truth import classical, delay_system, dense, pid_system, response, written
from plant_runs import run

import evocontrol as ec
from evocontrol.baselines.rules import paths

DT, SYSTEM = 0.1, control.tf(1, [1, 2, 1])


def problem_with(sensor, dt=DT, **settings):
    plant = ec.Plant.from_system(SYSTEM, sensors={"y": sensor})
    return ec.Problem(
        plant, **{"dt": dt, "duration": 20.3, "setpoints": {"y": 1.0}, "minimize": ec.IAE("y")} | settings
    )


def four(found):
    return found.peak_sensitivity[0], found.gain_margin[0], found.phase_margin[0], found.delay_margin[0]


def test_a_reading_is_held_with_its_noise_until_the_next_sample():
    def readings(**rate):
        plant = ec.Plant.from_system(SYSTEM, sensors={"y": ec.Sensor(noise=0.1, delay=0.25, **rate)})
        return run(plant, lambda k: [np.sin(k)], dt=DT, steps=20).y.y

    assert (readings(sample_time=0.3) == readings()[::3].repeat(3)).all()
    assert (readings(sample_time=0.03) == readings()).all()


def test_a_static_law_has_the_margins_of_the_loop_at_the_sensors_rate():
    problem, grid = problem_with(ec.Sensor(sample_time=0.5, delay=0.5)), dense(4000)
    loop = control.c2d(control.ss(SYSTEM), 0.5) * delay_system(1, 0.5) * 1.5
    expected = np.array(classical(response(loop, grid)[:, 0, 0], grid)) * [1, 1, 1, 0.5]
    assert four(ec.margins(problem, ec.pid_controller(problem, 1.5))) == pytest.approx(expected, rel=1e-4)


@pytest.mark.parametrize("late", [0, 2])
@pytest.mark.parametrize("wraps", [True, False])
def test_a_slow_law_keeps_its_phase_against_the_sensor(late, wraps):
    def law(f, g, m):
        tick = m.n % 5 == late
        total = np.where(tick, m.total + 0.15 * f.y_error, m.total)
        held = np.where(tick, f.y_error + total, m.held)
        return [held], [total, held, (m.n + 1) % 5 if wraps else m.n + 1]

    fast, slow = problem_with(ec.Sensor(sample_time=0.5)), problem_with(ec.Sensor(delay=late * DT), dt=0.5)
    expected = four(ec.margins(slow, ec.pid_controller(slow, 1.0, 0.3)))
    assert four(ec.margins(fast, written(fast, law, total=0, held=0, n=0))) == pytest.approx(expected, rel=1e-5)


def test_a_fast_law_on_a_slow_sensor_agrees_with_its_monodromy_and_with_the_sum_of_aliases():
    problem, grid, every = problem_with(ec.Sensor(sample_time=0.4)), dense(3000), 4
    found = ec.margins(problem, ec.pid_controller(problem, 2.0, 1.0, 0.4, 0.2))
    plant, law = control.c2d(control.ss(SYSTEM), DT), pid_system(DT, 2.0, 1.0, 0.4, 0.2)

    def radius(gain):
        opened, size = plant * law * gain, plant.nstates + law.nstates
        held = sum(np.linalg.matrix_power(opened.A, k) for k in range(every)) @ opened.B
        return np.abs(np.linalg.eigvals(np.linalg.matrix_power(opened.A, every) - held @ opened.C[:, :size])).max()

    assert radius(0.999 * found.gain_margin[0]) < 1 < radius(1.001 * found.gain_margin[0])
    aliases = [grid + 2 * np.pi * k / every for k in range(every)]
    gains = [
        response(plant * law, w)[:, 0, 0] * np.mean([np.exp(-1j * w * k) for k in range(every)], 0) for w in aliases
    ]
    assert found.peak_sensitivity[0] == pytest.approx(np.abs(1 - gains[0] / (1 + sum(gains))).max(), rel=1e-4)


def test_the_gradient_passes_through_the_hold():
    problem, genes = problem_with(ec.Sensor(sample_time=0.4), duration=5), np.array([[0.7, 0.4]])
    family = ec.Law(lambda f, g, m: [g.gain * f.y_error + g.bias], genes={"gain": (0, 1), "bias": (0, 1)})
    up, down = (
        ec.evaluate(problem, family, genes + step * np.eye(2), precision="float64").cost for step in (1e-6, -1e-6)
    )
    found = ec.gradient(problem, family, genes, precision="float64").gradient[0]
    assert found == pytest.approx(np.ravel(up - down) / 2e-6, rel=1e-5)


def test_tuning_rules_count_half_the_sensors_sample():
    (path,) = paths(problem_with(ec.Sensor(sample_time=0.8, delay=0.3)).traced).values()
    assert path.dead_time == pytest.approx(0.7)


@pytest.mark.parametrize(
    ("time", "message"), [(0.25, "2.5 steps"), (-1, "sample_time of Sensor"), (1e300, "1,000 steps")]
)
def test_a_bad_sample_time_is_refused(time, message):
    with pytest.raises(ec.InputError, match=message):
        problem_with(ec.Sensor(sample_time=time))
