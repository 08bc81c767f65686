"""Converters, generators and the grid."""

import numpy as np

import evocontrol as ec
from benchmarks.plain.reference import reference
from evocontrol import Actuator, Sensor, Uniform


@reference(0.006896, "A PI on the voltage with a current limit, around a PI on the current")
def boost_converter():
    """Lift a battery's 10 to 14 V to 24 V within the inductor's current limit, and hold it through a step of load."""

    def averaged(t, x, u, p):
        across = p.battery - 0.05 * x.current - (1 - u.duty) * x.volts
        return [across / p.inductance, ((1 - u.duty) * x.current - x.volts / 24 - p.load) / 220e-6]

    plant = ec.Plant(
        averaged,
        states={"current": 0.5, "volts": 12.0},
        inputs={"duty": Actuator(limit=(0, 0.85), delay=2e-5)},
        sensors={"current": Sensor(noise=0.01), "volts": Sensor(noise=0.005)},
        params={
            "battery": Uniform(10, 14),
            "inductance": Uniform(160e-6, 240e-6),
            "load": ec.Step(Uniform(0.5, 1.0), at=0.01),
        },
    )
    return ec.Problem(
        plant,
        dt=2e-5,
        duration=0.02,
        setpoints={"volts": 24.0},
        minimize=ec.IAE("volts"),
        require=[
            ec.Peak("current") <= 8,
            ec.Overshoot("volts", before=0.01) <= 0.05,
            ec.Peak(lambda s: abs(s.x.volts - 24), after=0.01) <= 1.5,
            ec.Peak(lambda s: abs(s.x.volts - 24), last=0.003) <= 0.05,
        ],
    )


@reference(0.01633, "A PI for each axis, with decoupling, and damping by the capacitor's current")
def grid_inverter():
    """Feed a set current into the grid through an LCL filter that rings near 1 kHz, and ride through a sag.

    The axes d and q turn with the grid. Currents are measured on both sides of the filter.
    """
    omega = 2 * np.pi * 50

    def lcl(t, x, u, p):
        return [
            (u.vd - x.cap_d - 0.05 * x.inv_d) / 2e-3 + omega * x.inv_q,
            (u.vq - x.cap_q - 0.05 * x.inv_q) / 2e-3 - omega * x.inv_d,
            (x.inv_d - x.grid_d) / 25e-6 + omega * x.cap_q,
            (x.inv_q - x.grid_q) / 25e-6 - omega * x.cap_d,
            (x.cap_d - (325 - p.sag) - 0.1 * x.grid_d) / p.line + omega * x.grid_q,
            (x.cap_q - 0.1 * x.grid_q) / p.line - omega * x.grid_d,
        ]

    plant = ec.Plant(
        lcl,
        states={"inv_d": 0.0, "inv_q": 2.55, "cap_d": 325.0, "cap_q": 0.0, "grid_d": 0.0, "grid_q": 0.0},
        inputs={"vd": Actuator(limit=400, start=323.4, delay=5e-5), "vq": Actuator(limit=150, delay=5e-5)},
        sensors={name: Sensor(noise=0.03) for name in ("inv_d", "inv_q", "grid_d", "grid_q")},
        params={"line": Uniform(1.5e-3, 4e-3), "sag": ec.Step(Uniform(15, 40), at=0.025)},
    )

    def error(s):
        return np.hypot(s.x.grid_d - s.r.grid_d, s.x.grid_q - s.r.grid_q)

    return ec.Problem(
        plant,
        dt=5e-5,
        duration=0.05,
        setpoints={"grid_d": Uniform(10, 20), "grid_q": Uniform(-5, 5)},
        minimize=ec.Integral(error),
        require=[
            ec.Overshoot("grid_d", before=0.025) <= 0.1,
            ec.Peak(error, after=0.025) <= 7,
            ec.Peak(error, last=0.01) <= 0.3,
        ],
    )


@reference(4.496, "A PID")
def hydro_governor():
    """Hold an island's frequency with one water turbine, whose power first drops when its gate opens. Per unit."""

    def unit(t, x, u, p):
        head = (x.flow / x.gate) ** 2
        demand = (0.7 + p.load) * (1 + 1.5 * (x.hertz / 50 - 1))
        return [50 * (head * x.flow - demand) / (2 * p.inertia), (1 - head) / p.water_time, (u.servo - x.gate) / 0.3]

    plant = ec.Plant(
        unit,
        states={"hertz": 50.0, "flow": 0.7, "gate": 0.7},
        inputs={"servo": Actuator(limit=(0.05, 1), rate=0.1, start=0.7)},
        sensors={"hertz": Sensor(noise=0.002)},
        params={"inertia": Uniform(4, 5), "water_time": Uniform(1.4, 1.8), "load": ec.Step(Uniform(-0.08, 0.08), at=2)},
    )
    return ec.Problem(
        plant,
        dt=0.1,
        duration=60,
        setpoints={"hertz": 50.0},
        minimize=ec.IAE("hertz"),
        require=[
            ec.Peak(lambda s: abs(s.x.hertz - 50)) <= 1.5,
            ec.Peak(lambda s: abs(s.x.hertz - 50), after=35) <= 0.05,
            ec.Chatter().mean() <= 0.02,
        ],
    )


@reference(0.268, "A PID on the rotor's speed, and a tower damper")
def wind_turbine():
    """Hold a 5 MW rotor at its rated speed through a gust by pitching the blades, without rocking the tower."""

    def turbine(t, x, u, p):
        wind = p.wind + p.gust - x.top_speed
        attack = np.arctan2(wind, 44 * x.rotor) - np.radians(x.pitch) + 0.02  # of one blade element, at 44 m
        lift = 1050 * np.hypot(wind, 44 * x.rotor) * attack
        torque, thrust = 44 * lift * wind, 44 * lift * x.rotor
        return [
            (torque - 4.2e6) / 4.4e7,
            (u.demand - x.pitch) / 0.2,
            x.top_speed,
            thrust / 4e5 - 0.04 * x.top_speed - 4.1 * x.top,
        ]

    plant = ec.Plant(
        turbine,
        states={"rotor": 1.267, "pitch": 11.3, "top": 0.2, "top_speed": 0.0},
        inputs={"demand": Actuator(limit=(0, 45), rate=8, start=11.3)},
        sensors={"rotor": Sensor(noise=5e-4), "top_speed": Sensor(noise=0.002)},
        params={"wind": Uniform(15, 17), "gust": ec.Profile([0, 20, 24, 35, 39], [0, 0, Uniform(2, 5), 3, -1.5])},
    )
    return ec.Problem(
        plant,
        dt=0.05,
        duration=60,
        setpoints={"rotor": 1.267},
        minimize=ec.IAE("rotor"),
        require=[
            ec.Peak(lambda s: s.x.rotor / 1.267 - 1) <= 0.04,
            ec.Travel("top").mean() <= 1.0,
            ec.Chatter().mean() <= 1.0,
        ],
    )
