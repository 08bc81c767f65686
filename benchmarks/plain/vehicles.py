"""Vehicles on the road and at sea."""

import numpy as np

import evocontrol as ec
from benchmarks.plain.reference import reference
from evocontrol import Actuator, Sensor, Uniform

G = 9.81


@reference(22.08, "A PID")
def cruise():
    """Speed a car up from 20 m/s in fourth gear, and hold the new speed up a hill."""

    def car(t, x, u, p):
        torque = 190 * (1 - 0.4 * (12 * x.speed / 420 - 1) ** 2)
        drag = 0.5 * 1.3 * 0.32 * 2.4 * x.speed**2
        push = (12 * torque * x.charge - drag) / p.mass - G * (0.01 + np.sin(p.slope))
        return [push, (u.throttle - x.charge) / 0.4]

    plant = ec.Plant(
        car,
        states={"speed": 20.0, "charge": 0.17},
        inputs={"throttle": Actuator(limit=(0, 1), start=0.17, delay=0.2)},
        sensors={"speed": Sensor(noise=0.01)},
        params={"mass": Uniform(1200, 2000), "slope": ec.Step(Uniform(0.03, 0.06), at=30)},
    )
    return ec.Problem(
        plant,
        dt=0.1,
        duration=60,
        setpoints={"speed": Uniform(23, 28)},
        minimize=ec.IAE("speed"),
        require=[
            ec.Overshoot("speed", before=30) <= 0.03,
            ec.Peak(lambda s: s.r.speed - s.x.speed, after=30) <= 0.85,
            ec.Chatter().mean() <= 0.15,
        ],
    )


@reference(48.46, "A saturated cascade of offset, heading and hitch angle")
def trailer():
    """Reverse a lorry's trailer onto a line from several metres beside it, without a jackknife."""

    def lorry(t, x, u, p):
        trailer_turn = p.speed * np.sin(x.hitch) / p.length
        tractor_turn = p.speed * np.tan(u.steer) / 3.8
        return [p.speed * np.cos(x.hitch) * np.sin(x.heading), trailer_turn, tractor_turn - trailer_turn]

    plant = ec.Plant(
        lorry,
        states={"offset": Uniform(-8, 8), "heading": Uniform(-0.5, 0.5), "hitch": Uniform(-0.15, 0.15)},
        inputs={"steer": Actuator(limit=0.55, rate=0.5)},
        sensors={"offset": Sensor(noise=0.01), "heading": Sensor(noise=0.001), "hitch": Sensor(noise=0.001)},
        params={"speed": Uniform(-1.5, -1.0), "length": Uniform(7, 9)},
    )
    return ec.Problem(
        plant,
        dt=0.1,
        duration=70,
        setpoints={"offset": 0.0},
        fail=lambda s: abs(s.x.hitch) > 0.9,
        minimize=ec.IAE("offset"),
        require=[ec.Peak(lambda s: abs(s.x.offset), after=45) <= 0.1, ec.Peak(lambda s: abs(s.x.hitch)) <= 0.7],
    )


@reference(0.02992, "LQR with an integral, scheduled on speed")
def bicycle():
    """Steer a riderless bicycle into a lean and hold it, at speeds too low for it to balance itself.

    The matrices are those of the linearised Whipple benchmark.
    """
    mass = np.array([[80.81722, 2.31941], [2.31941, 0.29784]])
    damping = np.array([[0, 33.86641], [-0.85036, 1.68540]])
    gravity = np.array([[-80.95, -2.59952], [-2.59952, -0.80329]])
    centrifugal = np.array([[0, 76.59735], [0, 2.65432]])

    def whipple(t, x, u, p):
        angles, rates = np.array([x.lean, x.steer]), np.array([x.lean_rate, x.steer_rate])
        restoring = G * gravity @ angles + p.speed**2 * (centrifugal @ angles) + p.speed * (damping @ rates)
        return [*rates, *np.linalg.inv(mass) @ (np.array([p.wind, u.torque]) - restoring)]

    plant = ec.Plant(
        whipple,
        states={"lean": Uniform(-0.02, 0.02), "steer": 0.0, "lean_rate": 0.0, "steer_rate": 0.0},
        inputs={"torque": Actuator(limit=15, delay=0.01)},
        sensors={
            "lean": Sensor(noise=0.001),
            "lean_rate": Sensor(noise=0.002),
            "steer": Sensor(resolution=2 * np.pi / 8192),
            "speed": Sensor(lambda t, x, p: p.speed),
        },
        params={"speed": Uniform(2.2, 4.2), "wind": ec.Step(Uniform(-15, 15), at=5)},
    )
    return ec.Problem(
        plant,
        dt=0.01,
        duration=10,
        setpoints={"lean": ec.Step(Uniform(0.05, 0.1), at=1)},
        fail=lambda s: abs(s.x.lean) > 0.5 or abs(s.x.steer) > 0.8,
        minimize=ec.IAE("lean"),
        require=[
            ec.Overshoot("lean", before=5) <= 0.15,
            ec.Peak(lambda s: abs(s.x.lean - s.r.lean), last=2) <= 0.004,
            ec.Chatter().mean() <= 25,
        ],
    )


@reference(1296, "A PID")
def ship_heading():
    """Turn a ship that is unstable on a straight course, by Norrbin's model, and hold it against a wind. In degrees."""

    def ship(t, x, u, p):
        return [x.turn, (p.gain * (u.rudder + p.wind) + x.turn - 6 * x.turn**3) / p.lag]

    plant = ec.Plant(
        ship,
        states={"heading": 90.0, "turn": 0.0},
        inputs={"rudder": Actuator(limit=35, rate=2.5)},
        sensors={"heading": Sensor(noise=0.02)},
        params={"gain": Uniform(0.08, 0.12), "lag": Uniform(120, 180), "wind": ec.Step(Uniform(-4, 4), at=400)},
    )
    return ec.Problem(
        plant,
        dt=1.0,
        duration=800,
        setpoints={"heading": Uniform(100, 130)},
        minimize=ec.IAE("heading"),
        require=[
            ec.Overshoot("heading", before=400) <= 0.085,
            ec.Peak(lambda s: abs(s.x.heading - s.r.heading), after=400) <= 1.5,
            ec.Chatter().mean() <= 0.8,
        ],
    )
