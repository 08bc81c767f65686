"""Fly a quadrotor to a point in wind and gusts: position, speed, attitude and rate loops, and a mixer.

    evocontrol evolve examples/quadrotor.py

The airframe is symmetric, so the sideways loops share their genes with the forward ones. The lift grows with the tilt,
to keep the height, and its limit leaves the rotors room to hold the attitude.
"""

import numpy as np

import evocontrol as ec

HOVER = 9.81 / 4  # N from each rotor, at the nominal mass of 1 kg
ARM, DRAG, ROTOR_LAG = 0.12, 0.25, 0.04
JX, JZ = 0.0082, 0.0149


def flight(t, x, u, p):
    (sr, sp, sy), (cr, cp, cy) = np.sin([x.roll, x.pitch, x.yaw]), np.cos([x.roll, x.pitch, x.yaw])
    thrust, turn = x.f1 + x.f2 + x.f3 + x.f4, x.wq * sr + x.wr * cr
    return {
        "px": x.vx,
        "py": x.vy,
        "pz": x.vz,
        "vx": (thrust * (cy * sp * cr + sy * sr) + DRAG * (p.wind_x + p.gust - x.vx)) / p.mass,
        "vy": (thrust * (sy * sp * cr - cy * sr) + DRAG * (p.wind_y - x.vy)) / p.mass,
        "vz": (thrust * cp * cr - DRAG * x.vz) / p.mass - 9.81,
        "roll": x.wp + turn * sp / cp,
        "pitch": x.wq * cr - x.wr * sr,
        "yaw": turn / cp,
        "wp": (ARM * (-x.f1 + x.f2 + x.f3 - x.f4) - (JZ - JX) * x.wq * x.wr) / JX,
        "wq": (ARM * (-x.f1 + x.f2 - x.f3 + x.f4) + (JZ - JX) * x.wp * x.wr) / JX,
        "wr": 0.016 * (-x.f1 - x.f2 + x.f3 + x.f4) / JZ,
        **{f"f{n}": (u[f"m{n}"] - x[f"f{n}"]) / ROTOR_LAG for n in "1234"},
    }


def cascade(f, b):
    vx = b.pid("x", f.px_setpoint, f.px, terms="p")
    vy = b.pid("y", f.py_setpoint, f.py, terms="p", like="x")
    pitch = b.pid("x_speed", vx, f.vx, terms="pi", limit=0.5)
    roll = -b.pid("y_speed", vy, f.vy, terms="pi", limit=0.5, like="x_speed")
    q = b.pid("pitch_rate", b.pid("pitch", pitch, f.pitch, terms="p"), f.wq, terms="pd")
    p = b.pid("roll_rate", b.pid("roll", roll, f.roll, terms="p", like="pitch"), f.wp, terms="pd", like="pitch_rate")
    r = b.pid("yaw_rate", b.pid("yaw", f.yaw_setpoint, f.yaw, terms="p"), f.wr, terms="p")
    upward = b.pid("climb", b.pid("z", f.pz_setpoint, f.pz, terms="p"), f.vz, terms="pi")
    lift = b.point("lift", upward / (np.cos(f.roll) * np.cos(f.pitch)), limit=(1, 4.25))
    return [lift - p - q - r, lift + p + q - r, lift + p - q + r, lift - p + q + r]


def distance(s):
    return np.sqrt((s.x.px - s.r.px) ** 2 + (s.x.py - s.r.py) ** 2 + (s.x.pz - s.r.pz) ** 2)


def tilt(s):
    return np.maximum(abs(s.x.roll), abs(s.x.pitch))


noise = {"px": 0.01, "py": 0.01, "pz": 0.01, "vx": 0.02, "vy": 0.02, "vz": 0.02}
noise |= {"roll": 0.003, "pitch": 0.003, "yaw": 0.005, "wp": 0.01, "wq": 0.01, "wr": 0.01}
plant = ec.Plant(
    flight,
    states=dict.fromkeys(noise, 0.0) | {f"f{n}": HOVER for n in "1234"},
    inputs={f"m{n}": ec.Actuator(limit=(0, 6), start=HOVER, delay=0.01) for n in "1234"},
    sensors={name: ec.Sensor(noise=size) for name, size in noise.items()},
    params={
        "mass": ec.Uniform(0.8, 1.2),
        "wind_x": ec.Uniform(-2, 2),
        "wind_y": ec.Uniform(-2, 2),
        "gust": ec.Pulses(ec.Uniform(-3, 3), every=3.0, width=1.0),
    },
)
problem = ec.Problem(
    plant,
    dt=0.01,
    duration=8,
    setpoints={"px": ec.Uniform(-2, 2), "py": ec.Uniform(-2, 2), "pz": ec.Uniform(-1, 1), "yaw": 0.0},
    fail=lambda s: (tilt(s) > 1.3) | (distance(s) > 10),
    minimize=ec.Integral(distance) + ec.IAE("yaw"),
    require=[
        ec.Peak(tilt) <= 0.6,
        ec.Peak(distance, after=5) <= 0.25,
        ec.Chatter().mean() <= 40,
        ec.PeakSensitivity() <= 2,  # at the four motors together. Each of the 12 loops has that limit by default.
    ],
)
family = ec.Diagram(cascade)
