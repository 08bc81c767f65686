"""Flight control."""

import numpy as np

import evocontrol as ec
from benchmarks.plain.reference import reference
from evocontrol import Actuator, Sensor, Uniform


@reference(28.65, "A PID on an observed speed, around a PD on the pitch")
def helicopter():
    """Move a hovering helicopter forward or back, and hold it in a wind. Left alone, it pitches in a growing swing."""

    def hover(t, x, u, p):
        air = x.speed - p.wind
        push = -0.02 * air - 9.81 * (x.pitch + x.disc)
        turn = p.speed_stability * air - 0.4 * x.pitch_rate + p.control_power * x.disc
        return [x.speed, push, x.pitch_rate, turn, (u.cyclic - x.disc) / 0.08]

    plant = ec.Plant(
        hover,
        states=["position", "speed", "pitch", "pitch_rate", "disc"],
        inputs={"cyclic": Actuator(limit=0.15, rate=0.6, delay=0.04)},
        sensors={"position": Sensor(noise=0.02, delay=0.1), "pitch": Sensor(noise=0.001)},
        params={
            "speed_stability": Uniform(0.025, 0.045),
            "control_power": Uniform(5.5, 7.5),
            "wind": ec.Step(Uniform(-6, 6), at=15),
        },
    )

    def error(s):
        return abs(s.x.position - s.r.position)

    return ec.Problem(
        plant,
        dt=0.02,
        duration=30,
        setpoints={"position": Uniform(-10, 10)},
        fail=lambda s: abs(s.x.pitch) > 0.8,
        minimize=ec.IAE("position"),
        require=[
            ec.Peak(lambda s: abs(s.x.pitch)) <= 0.2,
            ec.Peak(error, after=15) <= 1.5,
            ec.Peak(error, last=3) <= 0.15,
            ec.Chatter().mean() <= 0.3,
        ],
    )


@reference(0.9616, "A PI on the load factor and a pitch damper with lead, scheduled on airspeed")
def fighter_pitch():
    """Follow a demand for load factor in an aircraft that is unstable in pitch, from 150 to 280 m/s.

    The elevator first pushes the wrong way, as it is behind the wing.
    """

    def load_factor(t, x, p):
        return (p.airspeed / 200) ** 2 * (22 * x.attack + 3.2 * x.elevator)

    def short_period(t, x, u, p):
        pressure = (p.airspeed / 200) ** 2
        moment = pressure * (p.instability * x.attack - 14 * x.elevator) - 0.6 * p.airspeed / 200 * x.pitch_rate
        return [x.pitch_rate - 9.81 * load_factor(t, x, p) / p.airspeed, moment, (u.demand - x.elevator) / 0.04]

    plant = ec.Plant(
        short_period,
        states=["attack", "pitch_rate", "elevator"],
        inputs={"demand": Actuator(limit=0.4, rate=1.2, delay=0.02)},
        sensors={
            "load_factor": Sensor(load_factor, noise=0.01),
            "pitch_rate": Sensor(noise=0.001),
            "airspeed": Sensor(lambda t, x, p: p.airspeed),
        },
        params={"airspeed": Uniform(150, 280), "instability": Uniform(4, 8)},
    )
    return ec.Problem(
        plant,
        dt=0.01,
        duration=5,
        setpoints={"load_factor": Uniform(1, 3)},
        fail=lambda s: abs(s.x.attack) > 0.5,
        minimize=ec.IAE("load_factor"),
        require=[
            ec.Overshoot("load_factor") <= 0.1,
            ec.SettlingTime("load_factor", band=0.05) <= 1.6,
            ec.GainMargin() >= 2,
            ec.PhaseMargin() >= 40,
        ],
    )


@reference(1.142, "LQG with an integral of the bank's error")
def airliner_turn():
    """Bank an airliner with little sideslip, which is not measured, and damp its Dutch roll. A 747 in cruise."""
    a = np.array(
        [[-0.0558, -0.9968, 0.0802, 0.0415], [0.598, -0.115, -0.0318, 0], [-3.05, 0.388, -0.465, 0], [0, 0.0805, 1, 0]]
    )
    b = np.array([[0.00729, 0], [-0.475, 0.00775], [0.153, 0.143], [0, 0]])

    def lateral(t, x, u, p):
        return a @ x + p.effectiveness * (b @ u)

    plant = ec.Plant(
        lateral,
        states={"sideslip": Uniform(-0.01, 0.01), "yaw_rate": 0.0, "roll_rate": 0.0, "bank": 0.0},
        inputs={
            "rudder": Actuator(limit=0.15, rate=0.5, delay=0.1),
            "aileron": Actuator(limit=0.35, rate=0.7, delay=0.1),
        },
        sensors={"yaw_rate": Sensor(noise=1e-4), "roll_rate": Sensor(noise=2e-4), "bank": Sensor(noise=5e-4)},
        params={"effectiveness": Uniform(0.8, 1.2)},
    )
    return ec.Problem(
        plant,
        dt=0.05,
        duration=30,
        setpoints={"bank": Uniform(0.2, 0.45)},
        minimize=ec.IAE("bank"),
        require=[
            ec.Overshoot("bank") <= 0.05,
            ec.Peak(lambda s: abs(s.x.sideslip)) <= 0.02,
            ec.Peak(lambda s: abs(s.x.sideslip), after=15) <= 0.004,
            ec.Chatter().mean() <= 0.2,
        ],
    )
