import math
import warnings

import control as ct
import numpy as np
import pytest
from plant_runs import run, solved, worst_share
from scipy import signal

import evocontrol as ec

STEPS, DT = 40, 0.1
TIMES = DT * np.arange(STEPS + 1)


def drive(k):
    return [np.sin(0.4 * k) + 0.5, np.cos(0.9 * k)]


def outputs(plant, dt=DT):
    return np.array(list(run(plant, lambda k: drive(k)[: len(plant.inputs)], dt=dt, steps=STEPS).y))


def sampled(system, dt=DT):
    """The outputs just before each sample, when the last input is still held."""
    system = ct.ss(system)
    system = system if system.isdtime(strict=True) else ct.c2d(system, dt)
    u = np.array(drive(np.arange(STEPS + 1)))[: system.ninputs]
    y = ct.forced_response(system, U=u, squeeze=False).outputs
    return y - system.D @ np.diff(u, prepend=0)


SAMPLED = signal.cont2discrete(([1, 3], [1, 3, 2]), DT)
with warnings.catch_warnings(action="ignore"):  # of a leading zero in SciPy's own numerator
    SAMPLED_ROOTS = signal.cont2discrete(([-3], [-1, -2], 1), DT)
LINEAR = {
    "lags": ct.tf([2], [5, 6, 1]),
    "integrator and inverse response": ct.tf([-1, 1], [1, 2, 0]),
    "direct term": ct.tf([3, 1], [1, 2]),
    "unstable": ct.tf([1], [1, -0.5]),
    "stiff": ct.tf([1], np.polymul([1e-6, 1], [1, 1])),
    "tenth order": ct.tf([1], np.poly(-np.arange(1, 11))),
    "zeros and poles": ct.zpk([-3], [-1 + 4j, -1 - 4j], 5),
    "state space": ct.ss([[0, 1], [-2, -1]], [[0, 1], [1, 0]], [[1, 0], [1, 1], [0, 1]], [[0, 0], [0, 0.5], [0, 0]]),
    "discrete": ct.tf([0.3, 0.1], [1, -1.2, 0.5], DT),
    "discrete without a stated time": ct.tf([1], [1, -0.5], True),
    "discrete state space": ct.ss([[0.9, 0.1], [0, 0.8]], [[0], [1]], np.eye(2), 0, DT),
}


@pytest.mark.parametrize("name", LINEAR)
def test_python_control_systems_respond_as_they_do_there(name):
    assert worst_share(outputs(ec.Plant.from_system(LINEAR[name])), sampled(LINEAR[name])) < 1e-6


@pytest.mark.parametrize(
    "system",
    [
        signal.TransferFunction([1, 3], [1, 3, 2]),
        signal.ZerosPolesGain([-3], [-1, -2], 1),
        signal.lti([1, 3], [1, 3, 2]).to_ss(),
        signal.lti([1, 3], [1, 3, 2]).to_ss().to_discrete(DT),
        signal.dlti(np.trim_zeros(SAMPLED[0][0], "f"), SAMPLED[1], dt=DT),
        ([1, 3], [1, 3, 2]),
        ([[-3, -2], [1, 0]], [1, 0], [1, 3], 0),
        ([-3], [-1, -2], 1),
        ([-3], [-1, -2], 1, 0),
        signal.ss2tf(*signal.tf2ss([1, 3], [1, 3, 2])),
        SAMPLED,
        SAMPLED_ROOTS,
        signal.cont2discrete(signal.tf2ss([1, 3], [1, 3, 2]), DT),
    ],
)
def test_scipy_systems_in_each_form(system):
    assert worst_share(outputs(ec.Plant.from_system(system)), sampled(ct.tf([1, 3], [1, 3, 2]))) < 1e-8


@pytest.mark.parametrize(
    ("given", "meant"),
    [
        (signal.cont2discrete(([-1.0], [-2.0], 3.0), DT), ct.c2d(ct.zpk([-1], [-2], 3), DT)),
        (([], [0.5], 2, DT), ct.tf(2, [1, -0.5], DT)),
        (([1], [1, -0.5], True), ct.tf(1, [1, -0.5], DT)),
        (([], [0.5, -1], 2), ct.zpk([], [0.5, -1], 2)),
        (([2], [-1 + 1j, -1 - 1j], 2), ct.zpk([2], [-1 + 1j, -1 - 1j], 2)),
        ((-2, 1, 3, 0.5), ct.ss(-2, 1, 3, 0.5)),
        (([-2], [1], [3], [0.5]), ct.ss(-2, 1, 3, 0.5)),
        (([[0, 1], [1, 0]], [1, 3, 2]), ct.ss([[0, 1], [-2, -3]], [[0], [1]], np.eye(2), 0)),
    ],
)
def test_tuples_that_look_alike(given, meant):
    assert worst_share(outputs(ec.Plant.from_system(given)), sampled(meant)) < 1e-8


def test_microsecond_time_constants_and_a_tiny_gain():
    plant = ec.Plant.from_system(ct.tf([1e-15], [1e-18, 3e-12, 3e-6, 1]))
    assert worst_share(outputs(plant, 1e-6) * 1e15, sampled(ct.tf([1], [1, 3, 3, 1]), 1.0)) < 1e-8


def test_a_matrix_of_transfer_functions_keeps_one_state_for_a_shared_pole():
    tops, bottoms = [[[1], [2]], [[1], [2, 1]]], [[[1, 0], [1, 0]], [[1, 1], [1, 2]]]
    plant = ec.Plant.from_system(ct.tf(tops, bottoms, inputs=["flow", "heat"]))
    assert (list(plant.inputs), list(plant.sensors), len(plant.states)) == (["flow", "heat"], ["y0", "y1"], 3)
    same = ct.ss(np.diag([0, -1, -2]), [[1, 2], [1, 0], [0, 1]], [[1, 0, 0], [0, 1, -3]], [[0, 0], [0, 2]])
    assert worst_share(outputs(plant), sampled(same)) < 1e-8


def test_the_load_is_added_after_the_limit_and_is_not_delayed():
    plant = ec.Plant.from_system(ct.tf(1, [1, 1]), delay=0.25, limit=1, params={"load": ec.Step(2, at=1)})
    y = run(plant, lambda k: [5.0], dt=DT, steps=STEPS).y.y
    assert y == pytest.approx(-np.expm1(-np.maximum(TIMES - 0.25, 0)) - 2 * np.expm1(-np.maximum(TIMES - 1, 0)))


def test_a_pure_gain_with_dead_time():
    y = run(ec.Plant.from_system(ct.tf(3, 1), delay=0.25), lambda k: [k + 1.0], dt=DT, steps=6).y.y
    assert y == pytest.approx([0, 0, 0, 3, 6, 9, 12])


@pytest.mark.parametrize("samples", [1, 3])
def test_a_delayed_discrete_system_with_a_direct_term_is_exact(samples):
    system = ct.tf([2, 0.3], [1, -0.6], DT)
    plant = ec.Plant.from_system(system, delay=samples * DT)
    assert worst_share(outputs(plant), sampled(system * ct.tf(1, [1] + [0] * samples, DT))) < 1e-12


BIPROPER = ct.tf([2, 0.3], [1, -0.6], DT)


@pytest.mark.parametrize("system", [BIPROPER, "nlsys"])
@pytest.mark.parametrize(
    "hardware",
    [
        {"delay": ec.Choice([2 * DT])},
        {"sensors": {"y": ec.Sensor(delay=2 * DT)}},
        {"delay": DT, "sensors": {"y": ec.Sensor(delay=DT)}},
    ],
)
def test_a_direct_term_is_exact_wherever_the_delay_stands(system, hardware):
    if system == "nlsys":
        update, output = lambda t, x, u, p: 0.6 * x + u, lambda t, x, u, p: 1.5 * x + 2 * u
        system = ct.nlsys(update, output, states=1, inputs=1, outputs=1, dt=DT)
    plant = ec.Plant.from_system(system, **hardware)
    assert worst_share(outputs(plant), sampled(BIPROPER * ct.tf(1, [1, 0, 0], DT))) < 1e-12


def test_a_direct_term_on_the_one_input_that_is_delayed():
    plant = ec.Plant.from_system(ct.ss(0.5, [[1, 1]], 1, [[0, 2]], DT), delay={"u1": DT})
    same = ct.ss([[0.5, 1], [0, 0]], np.eye(2), [[1, 2]], 0, DT)
    assert worst_share(outputs(plant), sampled(same)) < 1e-12


def force(x, gain=1.0, **others):
    return gain * x


def lag(update, **options):
    return ct.nlsys(update, None, states=1, inputs=1, params={"mass": 2.0}, **options)


@pytest.mark.parametrize(
    ("update", "name"),
    [
        (lambda t, x, u, p: u - p.get("k", 1) * x, "k"),
        (lambda t, x, u, p: u - sum(p.get(f"k{n}", 0) for n in range(3)) * x, "k2"),
        (lambda t, x, u, p: u - x if p["mass"] > 1 else p["light"] * u, "light"),
        (lambda t, x, u, p: u - force(x, **p), "gain"),
    ],
)
def test_a_param_that_an_nlsys_reads_need_not_be_declared_but_must_be_spelt_rightly(update, name):
    assert name in ec.Plant.from_system(lag(update), params={name: ec.Uniform(1, 2)}).params
    with pytest.raises(ec.InputError, match=r"Unknown param 'mas'. Did you mean 'mass'"):
        ec.Plant.from_system(lag(update), params={name: 1.0, "mas": ec.Uniform(1, 3)})


def test_a_param_that_only_a_sensor_reads():
    sensors = {"y": ec.Sensor(read=lambda t, x, p: x[0] + p.bias)}
    plant = ec.Plant.from_system(lag(lambda t, x, u, p: 0 * x), params={"bias": 3.0}, sensors=sensors)
    assert (outputs(plant) == 3).all()


def test_a_latch_in_the_params_of_an_nlsys_is_refused():
    def update(t, x, u, params):
        x[0] = max(x[0], 0)  # its arguments are its own
        if x[0] > 5:
            params["mass"] = 3.0
        return u / params["mass"]

    with pytest.raises(ec.InputError, match="'mass' keeps a value"):
        ec.Problem(ec.Plant.from_system(lag(update)), dt=DT, duration=1)


def test_nonlinear_system_with_its_params_overridden():
    def update(t, x, u, params):
        angle, rate = x
        return np.array([rate, u[0] / params["m"] - params.get("g", 9.8) * math.sin(angle) - rate])

    system = ct.nlsys(
        update, lambda t, x, u, params: np.sin(x[0]) + 0.1 * u, states=["angle", "rate"], inputs=1, outputs=1,
        params={"m": 1.0}, name="pendulum",
    )  # fmt: skip
    plant = ec.Plant.from_system(system, params={"m": 2.0, "g": 3.0}, states={"angle": 1.0})
    truth = solved(lambda t, x, u: update(t, x, u, {"m": 2, "g": 3}), [1, 0], drive, dt=DT, steps=STEPS)
    held = np.r_[0, drive(np.arange(STEPS))[0]]
    assert worst_share(outputs(plant), np.sin(truth[0]) + 0.1 * held) < 1e-4
    assert ec.Problem(plant, dt=DT, duration=1).name == "pendulum"


def test_a_discrete_nonlinear_system_without_an_output_function_reads_its_states():
    system = ct.nlsys(lambda t, x, u, p: [x[1], u[0] - x[0] ** 2 / 10], None, states=["a", "b"], inputs=1, dt=DT)
    plant = ec.Plant.from_system(system, sensors={"b": ec.Sensor(resolution=1e-9)})
    truth = ct.input_output_response(system, TIMES, drive(np.arange(STEPS + 1))[0]).outputs
    assert worst_share(outputs(plant), truth) < 1e-8


def test_hardware_by_name():
    plant = ec.Plant.from_system(
        LINEAR["state space"], limit=(0, 2), delay={"u1": 0.3}, inputs={"u0": ec.Actuator(rate=4, delay=0.1)}
    )
    assert plant.inputs == {
        "u0": ec.Actuator(limit=(0, 2), rate=4, delay=0.1),
        "u1": ec.Actuator(limit=(0, 2), delay=0.3),
    }


@pytest.mark.parametrize(
    ("make", "message"),
    [
        (lambda: ec.Problem(ec.Plant.from_system(LINEAR["discrete"]), dt=0.2, duration=1), "sample time is 0.1 s"),
        (lambda: ec.Problem(ec.Plant.from_system(ct.tf(1, [1, 0.5], 1)), dt=0.2, duration=1), "sample time is 1 s"),
        (lambda: ec.Plant.from_system(ct.tf([1, 0, 0], [1, 1])), r"more zeros \(2\) than poles \(1\)"),
        (lambda: ec.Plant.from_system(ct.frd([1, 2], [1, 2])), "but got FrequencyResponseData"),
        (lambda: ec.Plant.from_system("1/(s+1)"), "but got str"),
        (lambda: ec.Plant.from_system(([1], [1, -0.5], 0.1)), r"could be \(zeros, poles, gain\) or"),
        (lambda: ec.Plant.from_system(([], [0.5], 1, -0.1)), "sample time must be"),
        (lambda: ec.Plant.from_system(([1],)), "must be .numerator"),
        (lambda: ec.Plant.from_system(([], [1j], 1)), "real and finite"),
        (lambda: ec.Plant.from_system(ct.tf([1, 1], [1, 0], True), delay=1), "state its sample time"),
        (lambda: ec.Plant.from_system(([1], [0])), "denominator is zero"),
        (lambda: ec.Plant.from_system(("1", "s+1")), "must be .numerator"),
        (lambda: ec.Plant.from_system(([1], [1, np.nan])), "real and finite"),
        (lambda: ec.Plant.from_system(LINEAR["lags"], params={"laod": 1}), "Did you mean 'load'"),
        (lambda: ec.Plant.from_system(LINEAR["lags"], delay=-1), "zero or more"),
        (lambda: ec.Plant.from_system(LINEAR["state space"], limit={"u2": 1}), "Unknown input 'u2'"),
    ],
)
def test_bad_systems_are_explained(make, message):
    with pytest.raises(ec.InputError, match=message):
        make()
