"""Six hard textbook tasks. Each reference is the best that a search reached on a structure chosen for that task."""

import numpy as np

import evocontrol as ec
from benchmarks.plain.reference import reference
from evocontrol import Actuator, Sensor, Uniform

G = 9.81


@reference(1.63, "A layered network on the angle's sine and cosine")
def swing():
    """Swing a rod of 0.6 m up from a cart of 1 kg, on a track of 3 m. The angle is 0 upright."""
    half_length = 0.3

    def cart_pole(t, x, u, p):
        sin, cos, total = np.sin(x.angle), np.cos(x.angle), 1 + p.m
        free_push = (u.force + p.m * half_length * x.rate**2 * sin) / total
        turn = (G * sin - cos * free_push) / (half_length * (4 / 3 - p.m * cos * cos / total))
        return [x.speed, free_push - p.m * half_length * turn * cos / total, x.rate, turn]

    plant = ec.Plant(
        cart_pole,
        states={"position": 0.0, "speed": 0.0, "angle": Uniform(np.pi - 0.1, np.pi + 0.1), "rate": 0.0},
        inputs={"force": Actuator(limit=10)},
        params={"m": Uniform(0.16, 0.24)},
    )

    def drop(s):
        return 1 - np.cos(s.x.angle)

    return ec.Problem(
        plant,
        dt=0.02,
        duration=10,
        fail=lambda s: abs(s.x.position) > 1.5,
        minimize=ec.Integral(lambda s: drop(s) + 0.1 * s.x.position**2 + 1e-3 * s.u.force**2),
        require=[ec.Peak(drop, last=2) <= 0.01],
    )


@reference(7.84, "Six neurons on sines and cosines, with LQR near the top")
def acrobot():
    """Swing two links upright with a motor at the elbow. `q1` is 0 upright, and `q2` is the bend between them."""

    def links(t, x, u, p):
        cos, sin = np.cos(x.q2), np.sin(x.q2)
        coupling, outer_weight = 1.25 + 0.5 * cos, 4.9 * np.sin(x.q1 + x.q2)
        shoulder = 0.5 * sin * (x.w2**2 + 2 * x.w1 * x.w2) + 14.7 * np.sin(x.q1) + outer_weight
        elbow = u.torque - 0.5 * sin * x.w1**2 + outer_weight
        mass = np.array([[3.5 + cos, coupling], [coupling, 1.25]])
        return [x.w1, x.w2, *np.linalg.solve(mass, np.array([shoulder, elbow]))]

    plant = ec.Plant(
        links,
        states={"q1": Uniform(np.pi - 0.05, np.pi + 0.05), "q2": 0.0, "w1": 0.0, "w2": 0.0},
        inputs={"torque": Actuator(limit=10)},
    )

    def drop(s):
        return 2 - np.cos(s.x.q1) - np.cos(s.x.q1 + s.x.q2)

    return ec.Problem(
        plant,
        dt=0.02,
        duration=10,
        minimize=ec.Integral(lambda s: drop(s) + 1e-3 * s.u.torque**2),
        require=[ec.Peak(drop, last=2) <= 0.02],
    )


@reference(55.7, "A layered network, which meets both specs but chatters at rest")
def parking():
    """Drive a car to a spot and a heading `h` of 0. No smooth law can make that target linearly stable."""

    def car(t, x, u, p):
        return [u.v * np.cos(x.h), u.v * np.sin(x.h), u.v * np.tan(u.steer) / p.length]

    plant = ec.Plant(
        car,
        states={"x": Uniform(-8, -4), "y": Uniform(-3, 3), "h": Uniform(-1, 1)},
        inputs={"v": Actuator(limit=2), "steer": Actuator(limit=0.6)},
        params={"length": Uniform(2.4, 2.8)},
    )
    return ec.Problem(
        plant,
        dt=0.1,
        duration=20,
        minimize=ec.Integral(lambda s: s.x.x**2 + s.x.y**2 + s.x.h**2),
        require=[ec.Final(lambda s: np.hypot(s.x.x, s.x.y)) <= 0.2, ec.Final(lambda s: abs(s.x.h)) <= 0.1],
    )


@reference(1.39, "A cascade of position, speed, attitude and rate with a mixer, 11 gains")
def quadrotor():
    """Fly a quadrotor of unknown mass to a point by its four motors, and hold it there in gusts."""
    hover, arm, drag, motor_lag = G / 4, 0.12, 0.25, 0.04
    tilt_inertia, yaw_inertia = 0.0082, 0.0149

    def flight(t, x, u, p):
        sin_roll, sin_pitch, sin_yaw = np.sin([x.roll, x.pitch, x.yaw])
        cos_roll, cos_pitch, cos_yaw = np.cos([x.roll, x.pitch, x.yaw])
        thrust = x.f1 + x.f2 + x.f3 + x.f4
        turn = x.wq * sin_roll + x.wr * cos_roll
        gyroscopic = yaw_inertia - tilt_inertia
        return [
            x.vx,
            x.vy,
            x.vz,
            (thrust * (cos_yaw * sin_pitch * cos_roll + sin_yaw * sin_roll) + drag * (p.wx + p.gust - x.vx)) / p.mass,
            (thrust * (sin_yaw * sin_pitch * cos_roll - cos_yaw * sin_roll) + drag * (p.wy - x.vy)) / p.mass,
            (thrust * cos_pitch * cos_roll - drag * x.vz) / p.mass - G,
            x.wp + turn * sin_pitch / cos_pitch,
            x.wq * cos_roll - x.wr * sin_roll,
            turn / cos_pitch,
            (arm * (-x.f1 + x.f2 + x.f3 - x.f4) - gyroscopic * x.wq * x.wr) / tilt_inertia,
            (arm * (-x.f1 + x.f2 - x.f3 + x.f4) + gyroscopic * x.wp * x.wr) / tilt_inertia,
            0.016 * (-x.f1 - x.f2 + x.f3 + x.f4) / yaw_inertia,
            *((command - force) / motor_lag for command, force in zip(u, (x.f1, x.f2, x.f3, x.f4), strict=True)),
        ]

    noises = (
        dict.fromkeys(["px", "py", "pz"], 0.01)
        | dict.fromkeys(["vx", "vy", "vz"], 0.02)
        | {"roll": 0.003, "pitch": 0.003, "yaw": 0.005}
        | dict.fromkeys(["wp", "wq", "wr"], 0.01)
    )
    plant = ec.Plant(
        flight,
        states=dict.fromkeys(noises, 0.0) | dict.fromkeys(["f1", "f2", "f3", "f4"], hover),
        inputs=dict.fromkeys(["m1", "m2", "m3", "m4"], Actuator(limit=(0, 6), start=hover, delay=0.01)),
        sensors={name: Sensor(noise=noise) for name, noise in noises.items()},
        params={
            "mass": Uniform(0.8, 1.2),
            "wx": Uniform(-2, 2),
            "wy": Uniform(-2, 2),
            "gust": ec.Pulses(Uniform(-3, 3), every=3.0, width=1.0),
        },
    )

    def distance(s):
        return np.sqrt((s.x.px - s.r.px) ** 2 + (s.x.py - s.r.py) ** 2 + (s.x.pz - s.r.pz) ** 2)

    def tilt(s):
        return np.maximum(abs(s.x.roll), abs(s.x.pitch))

    return ec.Problem(
        plant,
        dt=0.01,
        duration=8,
        setpoints={"px": Uniform(-2, 2), "py": Uniform(-2, 2), "pz": Uniform(-1, 1), "yaw": 0.0},
        fail=lambda s: (tilt(s) > 1.3) | (distance(s) > 10),
        minimize=ec.Integral(distance) + ec.IAE("yaw"),
        require=[
            ec.Peak(tilt) <= 0.6,
            ec.Peak(distance, after=5) <= 0.25,
            ec.Chatter().mean() <= 40,
            ec.PeakSensitivity() <= 2,
        ],
    )


@reference(0.39, "Gains scheduled on speed, with the curvature fed forward, 7 genes")
def lane():
    """Keep a car in its lane as a bend begins, at 10 to 35 m/s, without jolting the passengers."""
    to_front, to_rear, yaw_inertia = 1.2, 1.6, 2900

    def tyre_forces(steering, sideways, yaw_rate, p):
        front = p.cf * (steering - (sideways + to_front * yaw_rate) / p.vx)
        return front, -p.cr * (sideways - to_rear * yaw_rate) / p.vx

    def car(t, x, u, p):
        front, rear = tyre_forces(x.delta, x.vy, x.r, p)
        return [
            x.vy + p.vx * x.epsi,
            x.r - p.ay * p.ramp / p.vx,
            (front + rear) / p.m - p.vx * x.r,
            (to_front * front - to_rear * rear) / yaw_inertia,
            (u.steer - x.delta) / 0.1,
        ]

    def jerk(s):
        # The forces are linear in the state, so their rates follow from the state's.
        _, _, sideways, yaw_rate, steering = car(s.t, s.x, s.u, s.p)
        front, rear = tyre_forces(steering, sideways, yaw_rate, s.p)
        return (front + rear) / s.p.m

    plant = ec.Plant(
        car,
        states={"ey": Uniform(-0.3, 0.3), "epsi": 0.0, "vy": 0.0, "r": 0.0, "delta": 0.0},
        inputs={"steer": Actuator(limit=0.3, rate=0.4, delay=0.06)},
        sensors={
            "ey": Sensor(noise=0.005),
            "epsi": Sensor(noise=0.0005),
            "r": Sensor(noise=0.002),
            "speed": Sensor(lambda t, x, p: p.vx),
            "curv": Sensor(lambda t, x, p: p.ay * p.ramp / p.vx**2),
        },
        params={
            "vx": Uniform(10, 35),
            "m": Uniform(1400, 1900),
            "cf": 1e5 * Uniform(0.8, 1.2),
            "cr": 1.2e5 * Uniform(0.8, 1.2),
            "ay": Uniform(-2, 2),
            "ramp": ec.Profile([0, 4, 6], [0, 0, 1]),
        },
    )
    return ec.Problem(
        plant,
        dt=0.02,
        duration=12,
        setpoints={"ey": 0.0},
        fail=lambda s: abs(s.x.ey) > 2,
        minimize=ec.IAE("ey"),
        require=[
            np.sqrt(ec.Integral(lambda s: jerk(s) ** 2) / 12).mean() <= 0.6,
            ec.Peak(lambda s: abs(s.x.ey)) <= 0.5,
            ec.PeakSensitivity() <= 1.8,
        ],
    )


@reference(0.0051, "Nested loops of position, speed and current with a notch, 8 genes")
def drive():
    """Position a load through a shaft that has backlash and rings near 140 Hz, from the motor's angle and current."""
    backlash = 0.001

    def motor(t, x, u, p):
        twist = x.thm - x.thl
        shaft = p.k * (twist - np.clip(twist, -backlash, backlash)) + 0.002 * (x.wm - x.wl)
        return [
            (u.v - 1.2 * x.i - 0.08 * x.wm) / 2.5e-3,
            x.wm,
            (0.12 * x.i - shaft - 1e-4 * x.wm) / 1e-4,
            x.wl,
            (shaft - p.load - 1e-4 * x.wl) / p.jl,
        ]

    plant = ec.Plant(
        motor,
        states=["i", "thm", "wm", "thl", "wl"],
        inputs={"v": Actuator(limit=48, delay=1e-4)},
        sensors={"i": Sensor(noise=0.01), "thm": Sensor(resolution=2 * np.pi / 2**17)},
        params={"k": Uniform(45, 60), "jl": Uniform(1.5e-4, 2.5e-4), "load": ec.Step(Uniform(0.1, 0.2), at=0.25)},
    )
    return ec.Problem(
        plant,
        dt=1e-4,
        duration=0.45,
        setpoints={"thm": Uniform(0.2, 0.5)},
        minimize=ec.Integral(lambda s: abs(s.x.thl - s.r.thm)),
        require=[
            ec.Overshoot("thm", before=0.25) <= 0.05,
            ec.Peak(lambda s: abs(s.x.i)) <= 11,
            ec.Chatter().mean() <= 4000,
            ec.PeakSensitivity() <= 1.8,
        ],
    )
