"""A law whose first memory saturates it has the margins of the same law without its limits."""

import control
import numpy as np
import pytest
from loop_truth import problem_of, written

import evocontrol as ec

s = control.tf("s")


def by_if(value, most):
    if value > most:
        return most
    return -most if value < -most else value


LIMITS = {
    "clip": lambda value, most: np.clip(value, -most, most),
    "min and max": lambda value, most: max(-most, min(most, value)),
    "if": by_if,
    "sign": lambda value, most: np.where(abs(value) > most, most * np.sign(value), value),
    "tanh": lambda value, most: most * np.tanh(value / most),
}


def unlimited(value, most):
    return value


@pytest.fixture(scope="module")
def ship():
    plant = ec.Plant(
        lambda t, x, u, p: [x.turn, (0.1 * u.rudder + x.turn) / 150],
        states={"heading": 90.0, "turn": 0.0},
        inputs={"rudder": ec.Actuator(limit=35)},
        sensors=["heading"],
    )
    return ec.Problem(
        plant, dt=1.0, duration=800, setpoints={"heading": ec.Uniform(91, 130)}, minimize=ec.IAE("heading")
    )


def autopilot(limit, style):
    def law(f, g, m):
        rate = (f.heading - m.y) / 5
        wanted = 2.5 * (0.55 * (f.heading_setpoint - 90) - (f.heading - 90) - 35 * rate) + m.i
        rudder, integral = limit(wanted, 35), m.i + 0.02 * f.heading_error
        if style == "conditional":
            integral = np.where(abs(wanted) > 35, m.i, integral)
        elif style == "back-calculation":
            integral += (rudder - wanted) / 60
        elif style == "slew":
            rudder = m.rudder + limit(rudder - m.rudder, 3)
        return [rudder], [integral, m.y + rate, rudder]

    return law


@pytest.mark.parametrize(
    ("limit", "style"),
    [*((name, "back-calculation") for name in LIMITS), ("clip", "conditional"), ("clip", "slew"), ("clip", "none")],
)
def test_a_pid_far_from_its_first_memory(ship, limit, style):
    headings = [{"heading_setpoint": value} for value in (60, 91, 92, 95, 100, 120, 300)]
    found, expected = (
        ec.margins(ship, written(ship, autopilot(*how), i=0, y=90, rudder=0), headings).peak_sensitivity
        for how in ((LIMITS[limit], style), (unlimited, "none"))
    )
    assert found == pytest.approx(expected, rel=1e-4)


def observer_loop(seed):
    """A stable plant, and an LQG with an integral that is told of its own limits."""
    rng, inputs = np.random.default_rng(seed), 1 + seed % 2
    a = np.diag(-rng.uniform(0.2, 3, 4)) + np.triu(rng.normal(size=(4, 4)), 1)
    system = control.ss(a, rng.normal(size=(4, inputs)), rng.normal(size=(inputs, 4)), 0)
    a, b, c, _ = control.ssdata(control.c2d(system, 0.1))
    wide = np.block([[a, np.zeros((4, inputs))], [-0.1 * c, np.eye(inputs)]])
    gain = control.dlqr(wide, np.vstack([b, np.zeros((inputs, inputs))]), np.eye(4 + inputs), 0.01 * np.eye(inputs))[0]
    filtering, target = control.dlqe(a, b, c, np.eye(inputs), 1e-3 * np.eye(inputs))[0], rng.uniform(-0.8, 0.8, inputs)
    setpoints, names = np.reshape(control.dcgain(system), (inputs, inputs)) @ target, [f"y{n}" for n in range(inputs)]
    plant = ec.Plant(
        lambda t, x, u, p: system.A @ np.array(list(x)) + system.B @ np.array(list(u)),
        states=list("abcd"),
        inputs={f"u{n}": ec.Actuator(limit=1) for n in range(inputs)},
        sensors={
            name: ec.Sensor(lambda t, x, p, row=row: row @ np.array(list(x)))
            for name, row in zip(names, c, strict=True)
        },
    )
    problem = ec.Problem(
        plant, dt=0.1, duration=30, setpoints=dict(zip(names, setpoints, strict=True)), minimize=ec.IAE("y0")
    )
    memory = {f"m{n}": value for n, value in enumerate(rng.normal(size=4 + inputs) * 10)}

    def controller(limit, tells):
        def law(f, g, m):
            y, state = np.array([f[name] for name in names]), np.array(list(m))
            wanted = -gain @ state
            sent = np.array([limit(value, 1.0) for value in wanted])
            estimate = a @ state[:4] + b @ (sent if tells else wanted) + filtering @ (y - c @ state[:4])
            return sent, [
                *estimate,
                *(state[4:] + 0.1 * (setpoints - y) - np.linalg.solve(gain[:, 4:], sent - wanted) / 5),
            ]

        return written(problem, law, **memory)

    return problem, controller


@pytest.mark.parametrize("seed", [0, 1, 2, 3, 17])
def test_a_clipped_observer_on_a_stable_plant(seed):
    problem, controller = observer_loop(seed)
    expected = ec.margins(problem, controller(unlimited, True)).peak_sensitivity
    assert expected > 1.01
    assert ec.margins(problem, controller(LIMITS["clip"], seed % 4 < 2)).peak_sensitivity == pytest.approx(
        expected, 1e-4
    )


@pytest.mark.parametrize("most", [0.5, 2.0])
def test_a_law_that_rests_against_its_own_limit_has_no_margin(most):
    """The first limit is too low for the setpoint. At the second, the law has the wrong sign."""

    def law(f, g, m):
        wanted = m.i + (1 if most < 1 else -1) * f.y_error
        sent = np.clip(wanted, -most, most)
        return [sent], [m.i + (0.1 if most < 1 else -0.1) * f.y_error + (sent - wanted) / 5]

    problem = problem_of(1 / (s + 1), 0.1, delay=0.5)
    assert not ec.margins(problem, written(problem, law, i=-50)).peak_sensitivity[0] < 100


def test_a_gate_that_is_fully_open_at_the_target_sends_no_one_to_another_rest():
    """Far from the target this law has a second rest, near y = 1.2, at which none of its limits is reached."""
    plant = ec.Plant(lambda t, x, u, p: [x.v, u.u], states=["y", "v"], inputs=["u"])
    problem = ec.Problem(plant, dt=0.02, duration=10, minimize=ec.IAE("y"))

    def gated(f, g, m):
        near, far, share = m.offset - f.y - f.v, 1 - 2.85 * f.y + 4 * f.y**2, np.clip(2 - f.y**2, 0, 1)
        return [far + share * (near - far)], {"offset": 0.9 * m.offset}

    found = ec.margins(problem, written(problem, gated, offset=0.0))
    expected = ec.margins(problem, written(problem, lambda f, g, m: [-f.y - f.v]))
    assert found.stable[0] and found.peak_sensitivity == pytest.approx(expected.peak_sensitivity, rel=1e-4)
