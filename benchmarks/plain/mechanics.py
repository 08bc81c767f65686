"""Mechanisms that are unstable, or have fewer motors than joints."""

import numpy as np

import evocontrol as ec
from benchmarks.plain.reference import reference
from evocontrol import Actuator, Sensor, Uniform

G = 9.81


@reference(1.619, "Partial feedback linearisation that pumps the outer link's energy, and LQR near the top")
def pendubot():
    """Swing two links upright with a motor at the shoulder. Both angles are from the upward vertical."""

    def links(t, x, u, p):
        cos, sin = np.cos(x.upper - x.lower), np.sin(x.upper - x.lower)
        elbow = p.friction * (x.lower_rate - x.upper_rate)
        mass = np.array([[0.0308, 0.0095 * cos], [0.0095 * cos, 0.0106]])
        upper = u.torque + elbow - 0.0095 * sin * x.lower_rate**2 + 0.2086 * G * np.sin(x.upper)
        lower = -elbow + 0.0095 * sin * x.upper_rate**2 + 0.063 * G * np.sin(x.lower)
        return [x.upper_rate, x.lower_rate, *np.linalg.solve(mass, np.array([upper, lower]))]

    hanging = Uniform(np.pi - 0.05, np.pi + 0.05)
    plant = ec.Plant(
        links,
        states={"upper": hanging, "lower": hanging, "upper_rate": 0.0, "lower_rate": 0.0},
        inputs={"torque": Actuator(limit=3.5)},
        params={"friction": Uniform(2e-4, 6e-4)},
    )

    def drop(s):
        return 2 - np.cos(s.x.upper) - np.cos(s.x.lower)

    return ec.Problem(
        plant,
        dt=0.01,
        duration=8,
        minimize=ec.Integral(drop) + 0.05 * ec.Effort(),
        require=[ec.Peak(drop, last=2) <= 0.01],
    )


@reference(4.377, "Energy pumping on an estimated rate, and state feedback near the top")
def reaction_wheel():
    """Swing a pendulum up by spinning a wheel at its tip, and let the wheel run down. The angle is 0 hanging."""

    def pendulum(t, x, u, p):
        torque = 0.0274 * (u.volts - 0.0274 * x.wheel) / p.resistance
        turn = (-p.weight * np.sin(x.angle) - 1e-4 * x.rate - torque) / 4.8e-3
        return [x.rate, turn, torque / 3.2e-5 - turn]

    plant = ec.Plant(
        pendulum,
        states={"angle": Uniform(-0.2, 0.2), "rate": 0.0, "wheel": 0.0},
        inputs={"volts": Actuator(limit=24)},
        sensors={"angle": Sensor(resolution=2 * np.pi / 4000), "wheel": Sensor(noise=0.5)},
        params={"resistance": Uniform(11, 13), "weight": Uniform(0.36, 0.40)},
    )

    def drop(s):
        return 1 + np.cos(s.x.angle)

    return ec.Problem(
        plant,
        dt=0.01,
        duration=10,
        minimize=ec.Integral(drop),
        require=[
            ec.Peak(drop, last=2) <= 0.002,
            ec.Peak(lambda s: abs(s.x.wheel), last=2) <= 50,
        ],
    )


@reference(10.6, "Standing at twice the swing's frequency, in proportion to the amplitude that is lacking")
def playground_swing():
    """Pump a swing to 45° by standing and crouching, and keep it there."""

    def swing(t, x, u, p):
        length, lengthening = p.chain - x.height, -(u.stand - x.height) / 0.2
        turn = -(G * np.sin(x.angle) + 2 * lengthening * x.rate) / length - p.drag * x.rate
        return [x.rate, turn, -lengthening]

    plant = ec.Plant(
        swing,
        states={"angle": Uniform(0.1, 0.2), "rate": 0.0, "height": 0.0},
        inputs={"stand": Actuator(limit=0.15)},
        sensors={"angle": Sensor(noise=0.002), "rate": Sensor(noise=0.005)},
        params={"chain": Uniform(2.4, 2.6), "drag": Uniform(0.03, 0.06)},
    )

    def amplitude_error(s):
        rise = 1 - np.cos(s.x.angle) + 0.5 * s.p.chain * s.x.rate**2 / G
        return abs(np.arccos(np.maximum(1 - rise, -1)) - np.pi / 4)

    return ec.Problem(
        plant,
        dt=0.05,
        duration=45,
        minimize=ec.Integral(amplitude_error),
        require=[ec.Peak(amplitude_error, last=10) <= 0.08],
    )


@reference(37.1, "A cascade of position and speed with sway damping, and a proportional hoist")
def gantry_crane():
    """Carry a load of unknown mass along a rail while hoisting it, and arrive without sway."""

    def crane(t, x, u, p):
        sin, cos = np.sin(x.sway), np.cos(x.sway)
        winch = (u.hoist - x.rope_speed) / 0.3
        pull = p.load * (G * cos + x.rope * x.sway_rate**2 - winch)
        push = (u.force - 150 * x.speed + pull * sin) / (1000 + p.load * sin**2)
        turn = -(push * cos + G * sin + 2 * x.rope_speed * x.sway_rate) / x.rope
        return [x.speed, push, x.sway_rate, turn, x.rope_speed, winch]

    plant = ec.Plant(
        crane,
        states={"position": 0.0, "speed": 0.0, "sway": 0.0, "sway_rate": 0.0, "rope": 9.0, "rope_speed": 0.0},
        inputs={"force": Actuator(limit=2500), "hoist": Actuator(limit=0.8)},
        sensors={"position": Sensor(resolution=0.001), "sway": Sensor(noise=2e-4), "rope": Sensor(resolution=0.001)},
        params={"load": Uniform(400, 1600)},
    )

    def miss(s):
        across = s.x.position + s.x.rope * np.sin(s.x.sway) - s.r.position
        return np.hypot(across, s.x.rope * np.cos(s.x.sway) - s.r.rope)

    return ec.Problem(
        plant,
        dt=0.05,
        duration=25,
        setpoints={"position": Uniform(5, 10), "rope": Uniform(3, 6)},
        minimize=ec.Integral(miss),
        require=[
            ec.Peak(lambda s: abs(s.x.sway)) <= 0.1,
            ec.Peak(miss, after=16) <= 0.06,
            ec.Chatter("force").mean() <= 700,
        ],
    )


@reference(0.4832, "A PID on an observed speed, around a PD on the tilt, with the ball's weight fed forward")
def ball_and_beam():
    """Roll a ball from near one end of a beam to a mark. The motor gives a torque, and the ball's weight tips it."""

    def beam(t, x, u, p):
        roll = (x.ball * x.tilt_rate**2 - G * np.sin(x.tilt)) / 1.4
        torque = u.torque - p.mass * x.ball * (2 * x.speed * x.tilt_rate + G * np.cos(x.tilt))
        return [x.speed, roll, x.tilt_rate, torque / (0.02 + p.mass * x.ball**2)]

    plant = ec.Plant(
        beam,
        states={"ball": Uniform(-0.4, -0.3), "speed": 0.0, "tilt": 0.0, "tilt_rate": 0.0},
        inputs={"torque": Actuator(limit=0.6)},
        sensors={"ball": Sensor(noise=5e-4), "tilt": Sensor(resolution=2 * np.pi / 16384)},
        params={"mass": Uniform(0.04, 0.07)},
    )
    return ec.Problem(
        plant,
        dt=0.01,
        duration=8,
        setpoints={"ball": Uniform(0.0, 0.35)},
        fail=lambda s: abs(s.x.ball) > 0.5,
        minimize=ec.IAE("ball"),
        require=[
            ec.Overshoot("ball") <= 0.1,
            ec.Peak(lambda s: abs(s.x.ball - s.r.ball), after=5) <= 0.005,
            ec.Peak(lambda s: abs(s.x.tilt)) <= 0.25,
            ec.Chatter().mean() <= 2,
        ],
    )


@reference(1.752, "LQG")
def tora():
    """Still a cart on a spring by turning an eccentric mass that rides on it. The units have no dimension."""

    def cart(t, x, u, p):
        coupling = p.eccentricity * np.cos(x.rotor)
        force = -p.stiffness * x.position + p.eccentricity * x.rotor_rate**2 * np.sin(x.rotor)
        push = (force - coupling * u.torque) / (1 - coupling**2)
        return [x.speed, push, x.rotor_rate, u.torque - coupling * push]

    plant = ec.Plant(
        cart,
        states={"position": Uniform(0.5, 1.0), "speed": 0.0, "rotor": 0.0, "rotor_rate": 0.0},
        inputs={"torque": Actuator(limit=0.6)},
        sensors=["position", "rotor"],
        params={"eccentricity": Uniform(0.18, 0.22), "stiffness": Uniform(0.85, 1.15)},
    )
    return ec.Problem(
        plant,
        dt=0.1,
        duration=60,
        minimize=ec.Integral(lambda s: s.x.position**2 + 0.01 * s.x.rotor**2 + 0.1 * s.u.torque**2),
        require=[
            ec.Peak(lambda s: abs(s.x.position), after=30) <= 0.02,
            ec.Peak(lambda s: abs(s.x.rotor), last=10) <= 0.05,
        ],
    )
