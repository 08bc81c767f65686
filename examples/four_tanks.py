"""Hold two levels with two pumps, each of which also fills the tank above the other's.

    evocontrol evolve examples/four_tanks.py

Levels are in centimetres. One setpoint steps while the other level must stay put.
"""

import math

import evocontrol as ec


def outflow(hole, level):
    return hole * math.sqrt(2 * 981 * level) if level > 0 else 0.0


def tanks(t, x, u, p):
    first, second = 3.33 * u.left_pump, 3.35 * u.right_pump
    upper_left, upper_right = outflow(0.071, x.upper_left), outflow(0.057, x.upper_right)
    return {
        "left": (p.left_split * first + upper_left - outflow(0.071, x.left)) / 28,
        "right": (p.right_split * second + upper_right - outflow(0.057, x.right)) / 32,
        "upper_left": ((1 - p.right_split) * second - upper_left) / 28,
        "upper_right": ((1 - p.left_split) * first - upper_right) / 32,
    }


pump = ec.Actuator(limit=(0, 10), start=3.0, delay=2.5)
gauge = ec.Sensor(noise=0.02)
plant = ec.Plant(
    tanks,
    states={"left": 12.3, "right": 12.8, "upper_left": 1.6, "upper_right": 1.4},
    inputs={"left_pump": pump, "right_pump": pump},
    sensors={"left": gauge, "right": gauge},
    params={"left_split": ec.Uniform(0.65, 0.75), "right_split": ec.Uniform(0.55, 0.65)},
    units={"left": "cm", "right": "cm", "left_pump": "V", "right_pump": "V"},
)
problem = ec.Problem(
    plant,
    dt=1,
    duration=600,
    setpoints={"left": ec.Step(ec.Choice(-2, 2), at=100, start=12.3), "right": 12.8},
    fail=lambda s: max(s.x) > 20,
    minimize=ec.IAE("left") + ec.IAE("right"),
    require=[ec.Overshoot("left") <= 0.1, ec.Peak(lambda s: abs(s.x.right - s.r.right)) <= 0.5],
)
family = ec.PI()
