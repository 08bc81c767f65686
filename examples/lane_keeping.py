"""Keep a car in its lane from 10 to 35 m/s, with gains scheduled on speed and feed-forward of the road's curvature.

    evocontrol evolve examples/lane_keeping.py

The car starts off centre, and the road bends between 4 and 6 s.
"""

import evocontrol as ec

FRONT, REAR = 1.2, 1.6  # m, from the centre of mass to each axle
SPEEDS = [10, 20, 35]


def car(t, x, u, p):
    front = p.front_grip * (x.wheels - (x.slide + FRONT * x.yaw_rate) / p.speed)
    rear = -p.rear_grip * (x.slide - REAR * x.yaw_rate) / p.speed
    return {
        "offset": x.slide + p.speed * x.heading,
        "heading": x.yaw_rate - p.cornering * p.bend / p.speed,
        "slide": (front + rear) / p.mass - p.speed * x.yaw_rate,
        "yaw_rate": (FRONT * front - REAR * rear) / 2900,
        "wheels": (u.steer - x.wheels) / 0.1,
    }


def jerk(s):
    rates, p = car(s.t, s.x, s.u, s.p), s.p
    front = p.front_grip * (rates["wheels"] - (rates["slide"] + FRONT * rates["yaw_rate"]) / p.speed)
    return (front - p.rear_grip * (rates["slide"] - REAR * rates["yaw_rate"]) / p.speed) / p.mass


def steering(f, b):
    on_speed = (f.speed, SPEEDS)
    heading = b.pid("lane", f.offset_setpoint, f.offset, terms="p", schedule=on_speed) / f.speed
    course = b.gain("course", heading - f.heading, schedule=on_speed)
    drift = b.gain("drift", -b.derivative("sideways", f.offset))
    damping = b.gain("damping", f.speed * f.curvature - f.yaw_rate)
    ahead = b.gain("geometry", f.curvature) + b.gain("understeer", f.speed**2 * f.curvature)
    return [course + drift + damping + ahead]


plant = ec.Plant(
    car,
    states={"offset": ec.Uniform(-0.3, 0.3), "heading": 0.0, "slide": 0.0, "yaw_rate": 0.0, "wheels": 0.0},
    inputs={"steer": ec.Actuator(limit=0.3, rate=0.4, delay=0.06)},
    sensors={
        "offset": ec.Sensor(noise=0.005),
        "heading": ec.Sensor(noise=0.0005),
        "yaw_rate": ec.Sensor(noise=0.002),
        "speed": ec.Sensor(lambda t, x, p: p.speed),
        "curvature": ec.Sensor(lambda t, x, p: p.cornering * p.bend / p.speed**2),
    },
    params={
        "speed": ec.Uniform(10, 35),
        "mass": ec.Uniform(1400, 1900),
        "front_grip": 1e5 * ec.Uniform(0.8, 1.2),
        "rear_grip": 1.2e5 * ec.Uniform(0.8, 1.2),
        "cornering": ec.Uniform(-2, 2),  # m/s², that the bend asks for
        "bend": ec.Profile([0, 4, 6], [0, 0, 1]),
    },
    units={"offset": "m", "heading": "rad", "speed": "m/s", "steer": "rad"},
)
problem = ec.Problem(
    plant,
    dt=0.02,
    duration=12,
    setpoints={"offset": 0.0},
    fail=lambda s: abs(s.x.offset) > 2,
    minimize=ec.IAE("offset"),
    require=[
        ec.RMS(jerk).mean().named("comfort") <= 0.6,
        ec.Peak(lambda s: abs(s.x.offset)) <= 0.5,
        ec.PeakSensitivity() <= 1.8,  # at the steering. The loop through "lane" must keep the default of 2.
    ],
)
family = ec.Diagram(steering)
