import control as ct
import numpy as np
import pytest

import evocontrol as ec
from evocontrol.integrate.precision import float32_suffices

GAIN = ec.Law(lambda f, g, m: [g.k * f.y_error], genes={"k": (0, 1)})


def lag(start=0.0, target=1.0, *, gain=1.0, tau=1.0, steps=500, minimize=None):
    plant = ec.Plant(lambda t, x, u, p: [(start - x.y + gain * u.u) / tau], states={"y": start}, inputs=["u"])
    return ec.Problem(plant, dt=0.01, duration=0.01 * steps, setpoints={"y": target}, minimize=minimize or ec.IAE("y"))


def around(plant, steps=500):
    return ec.Problem(plant, dt=0.01, duration=0.01 * steps, setpoints={"y": 1.0}, minimize=ec.IAE("y"))


def coupled(t, x, u, p):
    flow = 1e6 * (x.y - x.z)
    return [u.u - (1e6 + 0.37) * x.y + 1e6 * x.z, flow]


def drifting(t, x, u, p):
    return [u.u - x.y, 1e-4 * x.y]


MISLEADING = {
    "small moves about 350 K": lambda: lag(350, 350.01, tau=10),
    "an offset state with no setpoint": lambda: around(
        ec.Plant(drifting, states={"y": 0, "z": 350}, inputs=["u"])
    ).replace(minimize=ec.Final(lambda s: s.x.z - 350)),
    "tiny values": lambda: lag(0, 1e-40),
    "tiny values, squared": lambda: lag(0, 1e-24, minimize=ec.Integral(lambda s: (s.x.y - s.r.y) ** 2)),
    "huge values": lambda: lag(0, 1e37),
    "a long sum": lambda: lag(steps=2_000_000),
    "a slow rate hidden in fast ones": lambda: around(ec.Plant(coupled, states=["y", "z"], inputs=["u"])),
    "discrete poles near one": lambda: around(ec.Plant.from_system(ct.c2d(ct.tf(1, [1, 3, 3, 1]), 0.01))),
}


@pytest.mark.parametrize("name", MISLEADING)
def test_the_default_is_right_where_float32_is_not(name):
    problem = MISLEADING[name]()
    default, single, double = (
        ec.evaluate(problem, GAIN, [[0.7]], precision=precision).cost[0, 0]
        for precision in (None, "float32", "float64")
    )
    assert single != pytest.approx(double, rel=1e-3, abs=0)
    assert default == pytest.approx(double, rel=1e-6, abs=0)


@pytest.mark.parametrize(
    "make",
    [
        lag,
        lambda: lag(0, 1e-6),
        lambda: lag(20, 80, gain=100),
        lambda: lag(tau=1e-7),
        lambda: around(
            ec.Plant(lambda t, x, u, p: [x.w, 9 * np.sin(x.y) + 5 * u.u], states={"y": np.pi, "w": 0}, inputs=["u"])
        ),
    ],
)
def test_ordinary_problems_keep_float32(make):
    problem = make()
    assert float32_suffices(problem.traced)
    costs = [ec.evaluate(problem, GAIN, [[0.007]], precision=precision).cost for precision in (None, "float64")]
    assert costs[0] == pytest.approx(costs[1], rel=1e-4, abs=0)
