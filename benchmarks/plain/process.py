"""Chemical plant and boilers."""

import numpy as np

import evocontrol as ec
from benchmarks.plain.reference import reference
from evocontrol import Actuator, Sensor, Uniform

HOUR = 3600.0


@reference(8.752, "A PID")
def van_de_vusse():
    """Raise the yield of a reactor with a side reaction. More feed first dilutes the product, and later adds to it."""

    def reactor(t, x, u, p):
        reactant = u.dilution * (10 + p.feed - x.reactant) - p.rate * x.reactant - 10 * x.reactant**2
        product = -u.dilution * x.product + p.rate * x.reactant - 100 * x.product
        return [reactant / HOUR, product / HOUR]

    plant = ec.Plant(
        reactor,
        states={"reactant": 2.18, "product": 0.909},
        inputs={"dilution": Actuator(limit=(0, 70), start=20)},
        sensors={"product": Sensor(noise=0.001, delay=6)},
        params={"rate": Uniform(48, 52), "feed": ec.Step(Uniform(-0.6, 0.6), at=600)},
    )
    return ec.Problem(
        plant,
        dt=2.0,
        duration=1200,
        setpoints={"product": Uniform(1.0, 1.08)},
        minimize=ec.IAE("product"),
        require=[
            ec.Overshoot("product", before=600) <= 0.1,
            ec.SettlingTime("product", band=0.05, before=600) <= 200,
            ec.Peak(lambda s: abs(s.x.product - s.r.product), last=120) <= 0.005,
        ],
    )


@reference(478.4, "Three-element control: a PI on the level, the steam fed forward, and a loop on the feed")
def boiler_drum():
    """Hold a boiler's water level through a change of steam demand. Bubbles first move the level the wrong way.

    Flows are in kg/s, and the level is in millimetres from the drum's middle.
    """

    def drum(t, x, u, p):
        steam = 50 + p.demand
        return [
            0.25 * (x.feed - steam - p.blowdown),
            (p.swell * (steam - 50) - 2.0 * (x.feed - 50) - x.bubbles) / 15,
            (p.valve_gain * u.valve - x.feed) / 5,
        ]

    plant = ec.Plant(
        drum,
        states={"water": 0.0, "bubbles": 0.0, "feed": 50.0},
        inputs={"valve": Actuator(limit=(0, 100), rate=3, start=50)},
        sensors={
            "level": Sensor(lambda t, x, p: x.water + x.bubbles, noise=0.5),
            "steam": Sensor(lambda t, x, p: 50 + p.demand, noise=0.1),
            "feed": Sensor(noise=0.1),
        },
        params={
            "demand": ec.Step(Uniform(-15, 15), at=100),
            "swell": Uniform(3, 5),
            "valve_gain": Uniform(0.9, 1.1),
            "blowdown": Uniform(0, 1),
        },
    )
    return ec.Problem(
        plant,
        dt=1.0,
        duration=600,
        setpoints={"level": 0.0},
        minimize=ec.IAE("level"),
        require=[
            ec.Peak(lambda s: abs(s.true.level)) <= 30,
            ec.Peak(lambda s: abs(s.true.level), after=300) <= 3,
            ec.Chatter().mean() <= 0.2,
        ],
    )


@reference(0.05186, "Proportional bleed on the flow, with washed-out feedback of flow and pressure")
def compressor_surge():
    """Keep a compressor out of surge with a bleed valve when its throttle closes, and waste little air.

    This is Greitzer's model, with flow and pressure as coefficients. Below a flow of 0.5 it is unstable.
    """

    def compressor(t, x, u, p):
        ratio = x.flow / 0.25 - 1
        rise = 0.3 + 0.18 * (1 + 1.5 * ratio - 0.5 * ratio**3)
        leaving = (p.throttle + x.opening) * np.sqrt(max(x.pressure, 0.01))
        return [30 * p.b * (rise - x.pressure), 30 / p.b * (x.flow - leaving), (u.bleed - x.opening) / 0.01]

    plant = ec.Plant(
        compressor,
        states={"flow": 0.53, "pressure": 0.656, "opening": 0.0},
        inputs={"bleed": Actuator(limit=(0, 0.2))},
        sensors={"flow": Sensor(noise=5e-4), "pressure": Sensor(noise=2e-4)},
        params={"b": Uniform(0.9, 1.1), "throttle": ec.Profile([0, 0.3, 0.8], [0.654, 0.654, Uniform(0.48, 0.52)])},
    )
    return ec.Problem(
        plant,
        dt=0.002,
        duration=3,
        minimize=ec.Integral("bleed"),
        require=[
            ec.Peak(lambda s: 0.656 - s.x.pressure) <= 0.04,
            ec.Travel("flow", last=1) <= 0.05,
        ],
    )
