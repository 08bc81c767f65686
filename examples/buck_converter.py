"""Start a 12 V to 3.3 V buck converter within its current limit, and hold its output through a step of load.

    evocontrol evolve examples/buck_converter.py

The model is averaged over the switching period of 2 µs. The ADC's filter has a time constant of 50 ns.
"""

import evocontrol as ec

LOAD_TIME = 1e-3


def output(t, x, p):
    return (x.capacitor + p.esr * x.current) / (1 + p.esr * p.conductance)


def buck(t, x, u, p):
    volts = output(t, x, p)
    return [
        (u.duty * p.supply - 0.03 * x.current - volts) / p.inductance,
        (x.current - p.conductance * volts) / p.capacitance,
        (volts - x.volts) / 50e-9,
    ]


plant = ec.Plant(
    buck,
    states=["current", "capacitor", "volts"],
    inputs={"duty": ec.Actuator(limit=(0, 0.9), delay=1.3e-6)},
    sensors={"volts": ec.Sensor(resolution=5 / 4096, noise=1e-3)},
    params={
        "supply": ec.Uniform(10.8, 13.2),
        "inductance": ec.Uniform(8e-6, 12e-6),
        "capacitance": ec.Uniform(160e-6, 240e-6),
        "esr": ec.LogUniform(3e-3, 10e-3),
        "conductance": ec.Step(ec.Uniform(0.3, 0.6), at=LOAD_TIME, start=0.3),
    },
    units={"current": "A", "capacitor": "V", "volts": "V", "supply": "V", "inductance": "H", "capacitance": "F"},
)
problem = ec.Problem(
    plant,
    dt=2e-6,
    duration=2e-3,
    setpoints={"volts": 3.3},
    minimize=ec.SettlingTime("volts", before=LOAD_TIME).worst(),
    require=[
        ec.Peak("current") <= 8,
        ec.Overshoot("volts") <= 0.02,
        ec.Peak(lambda s: abs(s.x.volts - 3.3), after=LOAD_TIME) <= 0.15,
    ],
)
family = ec.PID()
