"""Change an airliner's pitch through an elevator that is limited in travel and rate, and ride out a trim change.

    evocontrol evolve examples/aircraft.py

The model comes from python-control. A positive elevator pitches the nose down, so the gains are negative.
"""

import control as ct
import numpy as np

import evocontrol as ec

# Speed (m/s), angle of attack, pitch rate and pitch (radians), in cruise.
airframe = ct.ss(
    [[-0.007, 3.3, 0, -9.81], [-0.0004, -0.6, 1, 0], [0.0003, -1.8, -0.8, 0], [0, 0, 1, 0]],
    [[0], [-0.04], [-2.2], [0]],
    [[0, 0, 0, 1]],
    0,
)
servo = ct.tf(900, [1, 42, 900])

plant = ec.Plant.from_system(
    airframe * servo,
    inputs={"u": ec.Actuator(limit=np.radians(20), rate=np.radians(40), delay=0.03)},
    sensors={"y": ec.Sensor(noise=1e-4)},
    params={"load": ec.Step(ec.Uniform(-0.02, 0.02), at=15)},
    units={"u": "rad", "y": "rad"},
)
problem = ec.Problem(
    plant,
    name="aircraft",
    dt=0.02,
    duration=30,
    setpoints={"y": ec.Uniform(np.radians(2), np.radians(6))},
    minimize=ec.ITAE("y", before=15) + ec.ITAE("y", after=15),
    require=[ec.Overshoot("y", before=15) <= 0.1, ec.PhaseMargin() >= 45, ec.PeakSensitivity() <= 1.8],
)
family = ec.PID()
