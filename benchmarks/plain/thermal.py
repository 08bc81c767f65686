"""Heating. Temperatures are in °C."""

import numpy as np

import evocontrol as ec
from benchmarks.plain.reference import reference
from evocontrol import Actuator, Sensor, Uniform

HOUR = 3600.0


@reference(89.09, "A PID, with the heat balance fed forward through lead-lags")
def heat_exchanger():
    """Hold water at 70 °C with steam when its flow and its inlet temperature, both measured, change."""

    def exchanger(t, x, u, p):
        water = [p.inlet, x.first, x.second, x.outlet]
        heat = [p.transfer * (x.shell - section) for section in water[1:]]
        warming = [(4.2 * p.flow * (water[i] - water[i + 1]) + heat[i]) / 60 for i in range(3)]
        return [*warming, (p.steam * u.valve - sum(heat)) / 150]

    plant = ec.Plant(
        exchanger,
        states={"first": 41.6, "second": 57.8, "outlet": 70.0, "shell": 106.5},
        inputs={"valve": Actuator(limit=(0, 100), rate=5, start=50)},
        sensors={
            "outlet": Sensor(noise=0.03, delay=12),
            "flow": Sensor(lambda t, x, p: p.flow, noise=0.005),
            "inlet": Sensor(lambda t, x, p: p.inlet, noise=0.03),
        },
        params={
            "steam": Uniform(8.0, 8.8),
            "transfer": Uniform(2.6, 3.0),
            "flow": ec.Step(Uniform(-0.5, 0.5), at=100, start=2.0),
            "inlet": ec.Step(Uniform(-8, 8), at=450, start=20),
        },
    )
    return ec.Problem(
        plant,
        dt=1.0,
        duration=800,
        setpoints={"outlet": 70.0},
        minimize=ec.IAE("outlet"),
        require=[
            ec.Peak(lambda s: abs(s.x.outlet - 70)) <= 4,
            ec.Peak(lambda s: abs(s.x.outlet - 70), last=150) <= 0.3,
            ec.Chatter().mean() <= 0.8,
        ],
    )


@reference(188000, "Three PIDs")
def extruder():
    """Heat three zones of a barrel from cold without overshoot, and hold them when the plastic starts to flow."""

    def barrel(t, x, u, p):
        zones, bands = np.array(x[:3]), np.array(x[3:])
        upstream = np.array([20, x.feed, x.middle])
        between = 6 * np.array([x.middle - x.feed, x.feed + x.die - 2 * x.middle, x.middle - x.die])
        from_bands = 25 * (bands - zones)
        heat = from_bands + between - p.loss * (zones - 20) + p.plastic * (upstream - zones)
        return [*heat / p.capacity, *(np.array(u) - from_bands) / 1200]

    zones = ["feed", "middle", "die"]
    plant = ec.Plant(
        barrel,
        states=dict.fromkeys([*zones, "band1", "band2", "band3"], 20.0),
        inputs={f"heater{i}": Actuator(limit=(0, 2000)) for i in (1, 2, 3)},
        sensors={name: Sensor(resolution=0.1, delay=10) for name in zones},
        params={"capacity": Uniform(5000, 7000), "loss": Uniform(2, 3), "plastic": ec.Step(Uniform(2, 4), at=2400)},
    )

    def furthest(s):
        return max(abs(s.x.feed - s.r.feed), abs(s.x.middle - s.r.middle), abs(s.x.die - s.r.die))

    return ec.Problem(
        plant,
        dt=5.0,
        duration=HOUR,
        setpoints={"feed": 170.0, "middle": 190.0, "die": Uniform(195, 215)},
        minimize=ec.IAE("feed") + ec.IAE("middle") + ec.IAE("die"),
        require=[
            *(ec.Overshoot(name, before=2400) <= 0.02 for name in zones),
            ec.Peak(furthest, after=2400) <= 6,
            ec.Peak(furthest, last=300) <= 0.5,
        ],
    )
