import numpy as np
import pytest
from plant_runs import method_of, run, scripted, worst_share
from scipy.integrate import solve_ivp

import evocontrol as ec


def located(rates, start, command, speed, size, breakaway, *, dt, steps):
    """The motion with every stop and breakaway found as an event. `rates(x, u, friction)` is linear in friction."""

    def holding(x, u):
        free = rates(x, u, 0.0)[speed]
        return free / (free - rates(x, u, 1.0)[speed])

    x, states = np.array(start, float), [np.array(start, float)]
    for k in range(steps):
        t, u, freed = 0.0, command(k), False
        while t < dt:
            stuck = x[speed] == 0 and abs(holding(x, u)) <= breakaway * size and not freed
            way = np.sign(x[speed] or holding(x, u))

            def moves(t, x, stuck=stuck, way=way, u=u):
                slopes = np.array(rates(x, u, holding(x, u) if stuck else way * size))
                slopes[speed] *= not stuck
                return slopes

            def event(t, x, stuck=stuck, way=way, u=u):
                return breakaway * size - abs(holding(x, u)) if stuck else way * x[speed] + 1e-13

            event.terminal, event.direction = True, -1
            part = solve_ivp(moves, (t, dt), x, "LSODA", events=event, rtol=1e-8, atol=1e-12)
            t, x, freed = part.t[-1], part.y[:, -1].copy(), stuck
            if stuck or part.status == 1:
                x[speed] = 0
        states.append(x)
    return np.array(states).T


def motor(x, u, friction):
    return [x[1], (0.4 * x[2] - 2e-3 * x[1] - friction) / 4e-3, (u - 2 * x[2] - 0.4 * x[1]) / 5e-4]


def spring(x, u, friction):
    return [x[1], 4 * (u - x[0]) - friction]


def cart(x, u, friction):
    sin, cos = np.sin(x[2]), np.cos(x[2])
    pull = (u - friction + 0.3 * sin * (0.5 * x[3] ** 2 + 9.81 * cos)) / (1 + 0.3 * sin**2)
    return [x[1], pull, x[3], -(pull * cos + 9.81 * sin) / 0.5]


def saturating_coil(x, u, friction):
    return [x[1], x[2] - friction, 1e5 * (u - x[2] - x[2] ** 3 - 0.2 * x[1])]


def syrup(x, u, friction):
    return [x[1], (u - x[1] - friction) / 1e-4]


def burst(size):
    return lambda k: size * np.sin(0.09 * k) * np.cos(0.023 * k)


CASES = {
    "motor": (motor, [0, 0, 0], burst(0.8), 0.05, 1.0, 0.005, "exact"),
    "spring": (spring, [0, 0], lambda k: 0.006 * k, 0.5, 1.5, 0.02, "exact"),
    "ringing down": (spring, [1, 0], lambda k: 0.0, 0.3, 1.0, 0.05, "exact"),
    "cart with a pendulum": (cart, [0, 0, 0.5, 0], burst(2), 1.0, 1.0, 0.02, "rk4"),
    "stiff and nonlinear": (saturating_coil, [0, 0, 0], burst(2), 0.5, 1.0, 0.02, "adaptive"),
    "heavily damped": (syrup, [0, 0], burst(2), 0.5, 1.0, 0.02, "exact"),
}


@pytest.mark.parametrize("name", CASES)
def test_sticking_agrees_with_located_events(name):
    rates, start, command, size, breakaway, dt, method = CASES[name]
    plant = ec.Plant(
        lambda t, x, u, p: rates(x, u.u, p.friction),
        states={f"x{n}": value for n, value in enumerate(start)},
        inputs={"u": ec.Actuator(limit=2)},
        params={"friction": ec.Friction("x1", size, breakaway)},
    )
    problem = ec.Problem(plant, dt=dt, duration=240 * dt)
    found = ec.simulate(problem, scripted(problem, command)).x
    truth = located(rates, start, command, 1, size, breakaway, dt=dt, steps=240)
    assert method_of(problem).name == method
    assert worst_share(found, truth) < 2e-3
    assert (truth[1] == 0).sum() > 10
    assert np.mean((truth[1] == 0) != (found.x1 == 0)) < 0.02
    resting = (found.x1[1:] == 0) & (found.x1[:-1] == 0)
    assert not np.diff(found.x0)[resting].any()


def block(friction, speed=0.0):
    return ec.Plant(
        lambda t, x, u, p: [x.v, (u.force - p.friction) / 2], states={"x": 0, "v": speed}, inputs=["force"],
        params={"friction": friction},
    )  # fmt: skip


@pytest.mark.parametrize("size", [0.7, 1.9])
def test_a_block_slides_to_its_exact_stop(size):
    found = run(
        block(ec.Friction("v", ec.Uniform(0.5, 2)), -1.0), lambda k: 0.0, dt=0.3, steps=12, scenario={"friction": size}
    )
    assert found.x.v == pytest.approx(np.minimum(-1 + size / 2 * found.t, 0), abs=1e-12)
    assert found.x.x[-1] == pytest.approx(-1 / size, rel=1e-12)


@pytest.mark.parametrize(("force", "acceleration"), [(1.49, 0), (-1.49, 0), (1.51, 0.255), (-3, -1)])
def test_breakaway_takes_more_force_than_sliding(force, acceleration):
    found = run(block(ec.Friction("v", 1, breakaway=1.5)), lambda k: force, dt=0.1, steps=10)
    assert found.x.x == pytest.approx(acceleration * found.t**2 / 2, abs=1e-12)


@pytest.mark.parametrize(("force", "expected"), [(0.9, [0, 0]), (1.5, [0.25, 0]), (6.0, [3, -1])])
def test_two_contacts_joined_by_a_mass_matrix(force, expected):
    def joined(t, x, u, p):
        return np.linalg.solve([[2, 1], [1, 2]], [u.force - p.first, -p.second])

    frictions = {"first": ec.Friction("a", 1.0), "second": ec.Friction("b", 1.0)}
    found = run(
        ec.Plant(joined, states=["a", "b"], inputs=["force"], params=frictions), lambda k: force, dt=0.1, steps=10
    )
    assert [found.x.a[-1], found.x.b[-1]] == pytest.approx(expected, abs=1e-4)


def test_friction_of_size_zero_does_nothing():
    found = run(block(ec.Friction("v", 0), 0.35), lambda k: -2.0, dt=0.1, steps=10)
    assert found.x.v == pytest.approx(0.35 - found.t)


def test_the_dynamics_that_are_linearised_have_no_friction():
    problem = ec.Problem(block(ec.Friction("v", 5)), dt=0.1, duration=1).traced
    assert problem.dynamics([0, 0], problem.draw([0.5] * len(problem.quantities)), [], [0, 1], [4]) == [1, 2]


@pytest.mark.parametrize(
    ("force", "speed", "message"),
    [
        (lambda p: p.friction, "v", "subtract p.friction"),
        (lambda p: 0, "v", "subtract p.friction"),
        (lambda p: -p.friction, "x", "does not slow 'x'"),
        (lambda p: -p.friction, "w", "Unknown state in Friction 'w'"),
    ],
)
def test_misplaced_friction_is_explained(force, speed, message):
    with pytest.raises(ec.InputError, match=message):
        plant = ec.Plant(
            lambda t, x, u, p: [x.v, u.u + force(p)], states=["x", "v"], inputs=["u"],
            params={"friction": ec.Friction(speed, 1)},
        )  # fmt: skip
        ec.Problem(plant, dt=0.1, duration=1)
