"""Drugs that can be given but not taken back, in patients who differ. These are textbook models, not fit for care."""

import numpy as np

import evocontrol as ec
from benchmarks.plain.reference import reference
from evocontrol import Actuator, Sensor, Uniform

MINUTE = 60.0
HOUR = 3600.0


@reference(101.8, "A PD that allows for the insulin already given")
def glucose():
    """Bring blood sugar back after an unannounced meal, with a pump and a sensor under the skin, and never too low.

    This is Bergman's minimal model, in mg/dL and units of insulin an hour.
    """

    def patient(t, x, u, p):
        per_minute = [
            -0.005 * (x.glucose - 110) - x.action * x.glucose + x.gut / 50,
            0.025 * (p.sensitivity * (x.insulin - 15) - x.action),
            0.1 * (15 * x.depot - x.insulin),
            (u.pump - x.depot) / 40,
            p.meal - x.gut / 50,
            (x.glucose - x.tissue) / 10,
        ]
        return np.array(per_minute) / MINUTE

    eating = ec.Profile(HOUR * np.array([0, 1, 1.25, 1.5]), [0, 0, Uniform(8, 14), 0])
    plant = ec.Plant(
        patient,
        states={"glucose": 110.0, "action": 0.0, "insulin": 15.0, "depot": 1.0, "gut": 0.0, "tissue": 110.0},
        inputs={"pump": Actuator(limit=(0, 10), start=1.0)},
        sensors={"tissue": Sensor(noise=2.0)},
        params={"sensitivity": Uniform(3.5e-4, 6.5e-4), "meal": eating},
    )
    return ec.Problem(
        plant,
        dt=3 * MINUTE,
        duration=12 * HOUR,
        setpoints={"glucose": 110.0},
        minimize=ec.IAE("glucose") / HOUR,
        require=[
            ec.Peak(lambda s: 110 - s.x.glucose) <= 25,
            ec.Peak(lambda s: s.x.glucose - 110, after=4 * HOUR) <= 25,
        ],
    )


@reference(129.3, "A PID")
def blood_pressure():
    """Lower a patient's pressure from 150 to 100 mmHg with nitroprusside. Its effect varies threefold, and is late."""

    def patient(t, x, u, p):
        return [(p.sensitivity * (u.infusion + 0.4 * x.returning) - x.fall) / 40, (u.infusion - x.returning) / 45]

    plant = ec.Plant(
        patient,
        states=["fall", "returning"],
        inputs={"infusion": Actuator(limit=(0, 180), delay=Uniform(20, 50))},
        sensors={"pressure": Sensor(lambda t, x, p: 150 + p.waking - x.fall, noise=1.0)},
        params={"sensitivity": ec.LogUniform(0.4, 1.2), "waking": ec.Step(Uniform(5, 15), at=20 * MINUTE)},
    )
    return ec.Problem(
        plant,
        dt=5.0,
        duration=40 * MINUTE,
        setpoints={"pressure": 100.0},
        minimize=ec.IAE("pressure") / MINUTE,
        require=[
            ec.Peak(lambda s: 100 - s.true.pressure) <= 10,
            ec.SettlingTime("pressure", band=0.1, before=20 * MINUTE) <= 10 * MINUTE,
        ],
    )
