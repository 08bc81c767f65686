"""Position a load through a shaft that rings near 140 Hz and has backlash, with three nested loops and a notch.

    evocontrol evolve examples/servo_drive.py

The current loop runs at 10 kHz, the speed loop at 5 kHz and the position loop at 2.5 kHz. Only the current and the
motor's angle are measured. The speed loop's integral is clamped, so that it does not take a stall for a load.
"""

import numpy as np

import evocontrol as ec

BACKLASH = 0.001  # rad, to either side


def motor(t, x, u, p):
    twist = x.angle - x.load_angle
    shaft = p.stiffness * (twist - np.clip(twist, -BACKLASH, BACKLASH)) + 0.002 * (x.rate - x.load_rate)
    return {
        "amps": (u.volts - 1.2 * x.amps - 0.08 * x.rate) / 2.5e-3,
        "angle": x.rate,
        "rate": (0.12 * x.amps - shaft - 1e-4 * x.rate) / 1e-4,
        "load_angle": x.load_rate,
        "load_rate": (shaft - p.load - 1e-4 * x.load_rate) / p.inertia,
    }


def drive(f, b):
    rate = b.derivative("estimate", f.angle)
    wanted_rate = b.pid("position", f.angle_setpoint, f.angle, terms="p", limit=100, every=4)
    wanted_amps = b.pid("speed", wanted_rate, rate, terms="pi", limit=10.8, anti_windup="clamping", every=2)
    return [b.pid("current", b.notch("shaft", wanted_amps, every=2), f.amps, terms="pi")]


plant = ec.Plant(
    motor,
    states=["amps", "angle", "rate", "load_angle", "load_rate"],
    inputs={"volts": ec.Actuator(limit=48, delay=1e-4)},
    sensors={"amps": ec.Sensor(noise=0.01), "angle": ec.Sensor(resolution=2 * np.pi / 2**17)},
    params={
        "stiffness": ec.Uniform(45, 60),
        "inertia": ec.Uniform(1.5e-4, 2.5e-4),
        "load": ec.Step(ec.Uniform(0.1, 0.2), at=0.25),
    },
    units={"amps": "A", "angle": "rad", "volts": "V"},
)
problem = ec.Problem(
    plant,
    dt=1e-4,
    duration=0.45,
    setpoints={"angle": ec.Uniform(0.2, 0.5)},
    minimize=ec.Integral(lambda s: abs(s.x.load_angle - s.r.angle)),
    require=[
        ec.Overshoot("angle", before=0.25) <= 0.05,
        ec.Peak(lambda s: abs(s.x.amps)) <= 11,
        ec.Chatter().mean() <= 4000,
        ec.PeakSensitivity() <= 1.8,  # of the current loop. The other two must keep the default of 2.
    ],
)
family = ec.Diagram(drive)
