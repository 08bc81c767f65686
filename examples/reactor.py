"""Hold an exothermic stirred reactor at 350 K, where it is unstable, while its feed changes temperature.

    evocontrol evolve examples/reactor.py

Left alone, it either goes out or ignites, and then reacts a thousand times faster.
"""

import numpy as np

import evocontrol as ec

MINUTE = 60


def reactor(t, x, u, p):
    rate = 7.2e10 * p.activity * np.exp(-8750 / x.temperature) * x.concentration
    heating = (p.feed - x.temperature) + 209.2 * rate + 2.092 * p.cooling * (x.jacket - x.temperature)
    return [(1 - x.concentration - rate) / MINUTE, heating / MINUTE, (u.coolant - x.jacket) / 2.0]


plant = ec.Plant(
    reactor,
    states={"concentration": 0.5, "temperature": 350.0, "jacket": 300.0},
    inputs={"coolant": ec.Actuator(limit=(270, 330), start=300, safe=270)},
    sensors={"temperature": ec.Sensor(noise=0.01, delay=0.4)},
    params={
        "activity": ec.Uniform(0.95, 1.05),
        "cooling": ec.Uniform(0.95, 1.05),
        "feed": ec.Step(ec.Uniform(-10, 10), at=3 * MINUTE, start=350),
    },
    units={"concentration": "mol/L", "temperature": "K", "jacket": "K", "coolant": "K", "feed": "K"},
)
problem = ec.Problem(
    plant,
    dt=0.5,
    duration=10 * MINUTE,
    setpoints={"temperature": 350.0},
    minimize=ec.IAE("temperature"),
    require=[ec.Peak("temperature") <= 352, ec.Chatter("coolant", last=2 * MINUTE).mean() <= 1.0],
)
family = ec.PID()
