"""Heat a kiln from cold to about 900 K without overshoot, and hold it there when the door is left ajar.

    evocontrol evolve examples/kiln.py

Heat moves by radiation, so the plant is slow when cold and quick when hot. The firing takes eight hours.
"""

import evocontrol as ec

HOUR, ROOM, STEFAN = 3600, 293.0, 5.67e-8


def kiln(t, x, u, p):
    radiated = 0.25 * STEFAN * (x.element**4 - x.chamber**4) + 3 * (x.element - x.chamber)
    lost = (p.leak + p.door) * (x.chamber - ROOM)
    return [(u.power - radiated) / 800, (radiated - lost) / p.capacity, (x.chamber - x.probe) / 40]


plant = ec.Plant(
    kiln,
    states={"element": ROOM, "chamber": ROOM, "probe": ROOM},
    inputs={"power": ec.Actuator(limit=(0, 4000))},
    sensors={"probe": ec.Sensor(noise=0.1, resolution=0.25, delay=15)},
    params={
        "capacity": ec.Uniform(25e3, 40e3),
        "leak": ec.Uniform(1.5, 2.5),
        "door": ec.Step(0.8, at=5 * HOUR),
    },
    units={"element": "K", "chamber": "K", "probe": "K", "power": "W", "capacity": "J/K", "leak": "W/K", "door": "W/K"},
)
problem = ec.Problem(
    plant,
    dt=10,
    duration=8 * HOUR,
    setpoints={"probe": ec.Uniform(800, 950)},
    minimize=ec.SettlingTime("probe", band=0.01, before=5 * HOUR),
    require=[
        ec.Overshoot("probe") <= 0.01,
        ec.Peak(lambda s: abs(s.x.chamber - s.r.probe), after=5 * HOUR) <= 5,
        ec.Chatter("power", last=HOUR).mean() <= 10,
    ],
)
family = ec.PID()
