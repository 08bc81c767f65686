"""Each block against python-control or SciPy, and the rates and schedules that any block takes."""

import control
import numpy as np
import pytest
from diagrams import bench, built, played
from loop_truth import pid_system
from scipy import signal

s, DT = control.tf("s"), 0.01
NOISE = np.r_[0, np.random.default_rng(0).normal(size=119)]


def tustin(system, dt, **options):
    return control.c2d(control.ss(system), dt, "tustin", **options)


def notch(hz, damping, depth):
    w = 2 * np.pi * hz
    return (s**2 + 2 * depth * damping * w * s + w**2) / (s**2 + 2 * damping * w * s + w**2)


LINEAR = {
    "gain": ({"k": -2.5}, lambda dt: control.ss([], [], [], -2.5, dt)),
    "derivative": ({"tf": 0.05}, lambda dt: tustin(s / (0.05 * s + 1), dt)),
    "lowpass": ({"tau": 0.07}, lambda dt: control.c2d(1 / (0.07 * s + 1), dt) * control.tf([1, 0], 1, dt)),
    "lead_lag": ({"k": 3, "lead": 0.2, "lag": 0.04}, lambda dt: tustin(3 * (0.2 * s + 1) / (0.04 * s + 1), dt)),
    "notch": (
        {"hz": 7, "damping": 0.4, "depth": 0.1},
        lambda dt: tustin(notch(7, 0.4, 0.1), dt, prewarp_frequency=14 * np.pi),
    ),
    "delay": ({"seconds": 0.12}, lambda dt: control.tf(1, [1] + [0] * round(0.12 / dt), dt)),
    "point": ({}, lambda dt: control.ss([], [], [], 1, dt)),
}


@pytest.mark.parametrize("every", [1, 3])
@pytest.mark.parametrize("kind", LINEAR)
def test_a_linear_block_is_its_transfer_function_at_its_own_rate(kind, every):
    parameters, system = LINEAR[kind]
    controller = built(bench(), lambda f, b: [getattr(b, kind)("it", f.x, every=every, **parameters)])
    expected = control.forced_response(system(every * DT), inputs=NOISE[::every]).outputs
    assert played(controller, x=NOISE)[:, 0] == pytest.approx(np.repeat(expected, every), abs=1e-9)


@pytest.mark.parametrize("terms", ["p", "i", "pi", "pd", "pid"])
def test_a_pid_has_the_terms_that_it_is_given(terms):
    gains = {name: value for name, value in {"kp": 2.0, "ki": 5.0, "kd": 0.1}.items() if name[1] in terms}
    genes = {f"it.{name}": value for name, value in gains.items()} | ({"it.tf": 0.03} if "d" in terms else {})
    controller = built(bench(), lambda f, b: [b.pid("it", 0, f.x, terms=terms, every=2)], genes)
    expected = control.forced_response(pid_system(2 * DT, **{"kp": 0.0, **gains}, tf=0.03), inputs=-NOISE[::2]).outputs
    assert played(controller, x=NOISE)[:, 0] == pytest.approx(np.repeat(expected, 2))


def test_a_delay_between_samples_interpolates_and_may_be_a_gene():
    controller = built(bench(), lambda f, b: [b.delay("late", f.x, (0.01, 0.05))], {"late.seconds": 0.0225})
    assert played(controller, x=NOISE)[:, 0] == pytest.approx(signal.lfilter([0, 0, 0.75, 0.25], 1, NOISE))


def test_tables_and_schedules_interpolate_and_stay_level_beyond_their_ends():
    def law(f, b):
        return [b.table("map", f.x, [-1, 0, 2]) + b.gain("k", f.y, schedule=(f.x, [0, 1]))]

    controller = built(bench(), law, {"map.value": [3, -1, 4], "k.k": [2, 5]})
    expected = np.interp(2 * NOISE, [-1, 0, 2], [3, -1, 4]) + np.interp(2 * NOISE, [0, 1], [2, 5]) * NOISE[::-1]
    assert played(controller, x=2 * NOISE, y=NOISE[::-1])[:, 0] == pytest.approx(expected)


def test_a_network_is_one_layer_of_tanh():
    genes = {
        "n.w0_0": 1,
        "n.w0_1": 2,
        "n.bias0": 0.3,
        "n.out0": 4,
        "n.w1_0": -1,
        "n.w1_1": 0,
        "n.bias1": 0,
        "n.out1": 2,
    }
    controller = built(bench(), lambda f, b: [b.mlp("n", [f.x, f.y], hidden=2)], genes)
    expected = 4 * np.tanh(NOISE + 2 * 0.5 + 0.3) - 2 * np.tanh(NOISE)
    assert played(controller, x=NOISE, y=0.5)[:, 0] == pytest.approx(expected)


def test_previous_gives_a_later_blocks_output_and_an_input_as_it_was_limited():
    def law(f, b):
        return [b.point("sum", f.x + 0.5 * b.previous("sum"), limit=(-1, 2)), b.previous("u")]

    commands, total = played(built(bench(inputs=("u", "v"), limit=1.5), law), x=NOISE), 0.0
    expected = [total := np.clip(value + 0.5 * total, -1, 2) for value in NOISE]
    assert commands[:, 0] == pytest.approx(np.minimum(expected, 1.5))
    assert commands[1:, 1] == pytest.approx(commands[:-1, 0])
