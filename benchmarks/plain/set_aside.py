"""Twelve problems for a last test. Whoever works on the search should neither read nor run them before that.

They were drawn once all 36 were written: each field was shuffled with seed 0, and every third problem was taken.
"""

import numpy as np

import evocontrol as ec
from benchmarks.plain.reference import reference
from evocontrol import Actuator, Sensor, Uniform

G = 9.81
MINUTE = 60.0
HOUR = 3600.0


@reference(209.8, "Ramped speed demands with sway damping, both scheduled on the cable")
def tower_crane():
    """Slew a jib and run its trolley to a new place. The load sways both ways, on a cable of known length."""

    def crane(t, x, u, p):
        east, north = x.radius * np.cos(x.slew), x.radius * np.sin(x.slew)
        return [
            x.slew_rate,
            (u.slewing - x.slew_rate) / 0.8,
            x.radius_rate,
            (u.trolley - x.radius_rate) / 0.4,
            x.east_speed,
            G * (east - x.east) / p.cable,
            x.north_speed,
            G * (north - x.north) / p.cable,
        ]

    def outward(t, x, p):
        return (x.east * np.cos(x.slew) + x.north * np.sin(x.slew) - x.radius) / p.cable

    def sideways(t, x, p):
        return (x.north * np.cos(x.slew) - x.east * np.sin(x.slew)) / p.cable

    states = dict.fromkeys(["slew", "slew_rate", "radius", "radius_rate", "east", "east_speed"], 0.0)
    plant = ec.Plant(
        crane,
        states=states | {"radius": 25.0, "east": 25.0, "north": Uniform(-0.3, 0.3), "north_speed": 0.0},
        inputs={"slewing": Actuator(limit=0.07, rate=0.03), "trolley": Actuator(limit=1.0, rate=0.6)},
        sensors={
            "slew": Sensor(resolution=1e-4),
            "radius": Sensor(resolution=0.005),
            "outward": Sensor(outward, noise=2e-4),
            "sideways": Sensor(sideways, noise=2e-4),
            "cable": Sensor(lambda t, x, p: p.cable),
        },
        params={"cable": Uniform(12, 35)},
    )

    def miss(s):
        return np.hypot(s.x.east - s.r.radius * np.cos(s.r.slew), s.x.north - s.r.radius * np.sin(s.r.slew))

    return ec.Problem(
        plant,
        dt=0.1,
        duration=60,
        setpoints={"slew": Uniform(0.5, 1.2), "radius": Uniform(15, 35)},
        minimize=ec.Integral(miss),
        require=[
            ec.Peak(miss, after=35) <= 0.15,
            ec.Peak(lambda s: np.hypot(s.true.outward, s.true.sideways)) <= 0.11,
        ],
    )


@reference(0.0295, "A PID")
def levitator():
    """Hold a steel ball under an electromagnet, and move it by a millimetre or two. The gap is in millimetres."""

    def magnet(t, x, u, p):
        lift = 0.05 * G * (x.current / 0.8) ** 2 * (10 / x.gap) ** 2
        return [x.speed, 1000 * (G - lift / p.mass), (u.amps - x.current) / 0.002]

    plant = ec.Plant(
        magnet,
        states={"gap": 10.0, "speed": 0.0, "current": 0.8},
        inputs={"amps": Actuator(limit=(0, 2.5), start=0.8)},
        sensors={"gap": Sensor(noise=0.002)},
        params={"mass": Uniform(0.045, 0.055)},
    )
    return ec.Problem(
        plant,
        dt=0.001,
        duration=1.2,
        setpoints={"gap": ec.Step(Uniform(1, 2), at=0.5, start=10)},
        fail=lambda s: s.x.gap < 4 or s.x.gap > 16,
        minimize=ec.IAE("gap"),
        require=[ec.Overshoot("gap", after=0.5) <= 0.15, ec.Chatter().mean() <= 15, ec.PeakSensitivity() <= 2.5],
    )


@reference(1.093, "State feedback with an integral of the speed's error")
def segway():
    """Bring a two-wheeled robot up to speed without falling, and keep that speed when it meets a ramp."""

    def robot(t, x, u, p):
        sin, cos, moment = np.sin(x.tilt), np.cos(x.tilt), p.body * p.height
        torque = u.torque - 0.02 * (x.speed / 0.1 - x.tilt_rate)
        coupling = moment * np.cos(x.tilt + p.slope)
        mass = np.array([[p.body + 3.0, coupling], [coupling, 1.3 * moment * p.height]])
        along = torque / 0.1 + moment * x.tilt_rate**2 * (sin * np.cos(p.slope) + cos * np.sin(p.slope))
        downhill = (p.body + 2.0) * G * np.sin(p.slope)
        push, turn = np.linalg.solve(mass, np.array([along - downhill, moment * G * sin - torque]))
        return [push, x.tilt_rate, turn]

    plant = ec.Plant(
        robot,
        states={"speed": 0.0, "tilt": Uniform(-0.05, 0.05), "tilt_rate": 0.0},
        inputs={"torque": Actuator(limit=6, delay=0.01)},
        sensors={"speed": Sensor(noise=0.005), "tilt": Sensor(noise=0.002), "tilt_rate": Sensor(noise=0.005)},
        params={"body": Uniform(10, 14), "height": Uniform(0.35, 0.45), "slope": ec.Step(Uniform(-0.15, 0.15), at=5)},
    )
    return ec.Problem(
        plant,
        dt=0.01,
        duration=10,
        setpoints={"speed": Uniform(0.5, 1.5)},
        fail=lambda s: abs(s.x.tilt) > 0.6,
        minimize=ec.IAE("speed"),
        require=[
            ec.Peak(lambda s: abs(s.x.tilt)) <= 0.2,
            ec.Peak(lambda s: abs(s.x.speed - s.r.speed), last=1.5) <= 0.04,
        ],
    )


@reference(59.06, "A PID on the speed of slipping")
def antilock_brake():
    """Stop a car from 100 km/h in the least distance, on a road of unknown grip, without locking the wheel."""

    def slip(x):
        return 1 - 0.3 * x.wheel / x.speed

    def quarter_car(t, x, u, p):
        friction = p.grip * (1.1 * (1 - np.exp(-24 * slip(x))) - 0.45 * slip(x))  # Burckhardt's curve
        return [x.speed, -G * friction, (0.3 * 400 * G * friction - x.torque) / 1.5, (u.brake - x.torque) / 0.02]

    plant = ec.Plant(
        quarter_car,
        states={"distance": 0.0, "speed": 27.8, "wheel": 27.8 / 0.3, "torque": 0.0},
        inputs={"brake": Actuator(limit=(0, 2000), delay=0.005)},
        sensors={"speed": Sensor(noise=0.02), "wheel": Sensor(noise=0.05)},
        params={"grip": Uniform(0.4, 1.0)},
    )
    return ec.Problem(
        plant,
        dt=0.005,
        duration=7.5,
        succeed=lambda s: s.x.speed < 5,
        minimize=ec.Final(lambda s: s.x.distance),
        require=[ec.Peak(lambda s: slip(s.x)) <= 0.3],
    )


@reference(1072, "An observer with a bias, a cascade of position and speed in the vessel's axes, and thrust allocation")
def station_keeping():
    """Move a supply vessel to a new place and heading with its thrusters, and keep it there in a current.

    Forces are in kilonewtons, and masses in tonnes.
    """
    mass = np.array([[5300, 0, 0], [0, 8300, -2.6e4], [0, -2.6e4, 3.7e6]])
    damping = np.array([[50, 0, 0], [0, 270, -4400], [0, -4400, 4.2e5]])

    def vessel(t, x, u, p):
        cos, sin = np.cos(x.heading), np.sin(x.heading)
        ahead, abeam = p.stream * np.cos(p.direction - x.heading), p.stream * np.sin(p.direction - x.heading)
        thrust = np.array([u.main, u.bow + u.stern, 30 * (u.bow - u.stern)])
        drag = damping @ np.array([x.surge - ahead, x.sway - abeam, x.turn])
        moving = [cos * x.surge - sin * x.sway, sin * x.surge + cos * x.sway, x.turn]
        return [*moving, *np.linalg.inv(mass) @ (thrust - drag)]

    plant = ec.Plant(
        vessel,
        states=["north", "east", "heading", "surge", "sway", "turn"],
        inputs={
            "main": Actuator(limit=400, rate=50),
            "bow": Actuator(limit=200, rate=30),
            "stern": Actuator(limit=200, rate=30),
        },
        sensors={"north": Sensor(noise=0.05), "east": Sensor(noise=0.05), "heading": Sensor(noise=5e-4)},
        params={"stream": Uniform(0.2, 0.6), "direction": Uniform(-np.pi, np.pi)},
    )

    def distance(s):
        return np.hypot(s.x.north - s.r.north, s.x.east - s.r.east)

    return ec.Problem(
        plant,
        dt=1.0,
        duration=400,
        setpoints={"north": Uniform(-20, 20), "east": Uniform(-20, 20), "heading": Uniform(0, 1.5)},
        minimize=ec.Integral(distance) + 20 * ec.IAE("heading"),
        require=[
            ec.Peak(distance, after=240) <= 0.5,
            ec.Peak(lambda s: abs(s.x.heading - s.r.heading), after=240) <= 0.02,
            ec.Chatter().mean() <= 20,
        ],
    )


@reference(53.43, "A cascade of attitude and rate, with the rate's size limited")
def satellite():
    """Turn a satellite through as much as 150° with three reaction wheels, slowly enough for its star tracker.

    The attitude is in modified Rodrigues parameters. The wheels start with some momentum.
    """

    def body(t, x, u, p):
        attitude, rate, wheels = np.array(x[0:3]), np.array(x[3:6]), np.array(x[6:9])
        inertia, torque = np.array([p.jx, p.jy, p.jz]), np.array([u.tx, u.ty, u.tz])
        turning = (1 - attitude @ attitude) * rate + 2 * np.cross(attitude, rate) + 2 * (attitude @ rate) * attitude
        return [*turning / 4, *(torque - np.cross(rate, inertia * rate + wheels)) / inertia, *-torque]

    attitude, rates = ["s1", "s2", "s3"], ["wx", "wy", "wz"]
    plant = ec.Plant(
        body,
        states={name: Uniform(-0.45, 0.45) for name in attitude}
        | dict.fromkeys(rates, 0.0)
        | {name: Uniform(-0.5, 0.5) for name in ("hx", "hy", "hz")},
        inputs={name: Actuator(limit=0.1) for name in ("tx", "ty", "tz")},
        sensors={name: Sensor(noise=1e-5) for name in attitude + rates},
        params={"jx": Uniform(36, 44), "jy": Uniform(27, 33), "jz": Uniform(18, 22)},
    )

    def pointing(s):
        return 4 * np.arctan(np.sqrt(s.x.s1**2 + s.x.s2**2 + s.x.s3**2))

    return ec.Problem(
        plant,
        dt=0.5,
        duration=200,
        minimize=ec.Integral(pointing),
        require=[
            ec.Peak(lambda s: np.sqrt(s.x.wx**2 + s.x.wy**2 + s.x.wz**2)) <= 0.035,
            ec.Peak(pointing, after=100) <= 0.002,
        ],
    )


@reference(15.27, "A descent at constant braking, and a saturated cascade of range, drift and tilt")
def lunar_lander():
    """Land on a pad from 200 m up, softly and upright, on the least fuel. The engine cannot be shut off."""

    def lander(t, x, u, p):
        push = p.engine * u.throttle / x.mass
        return [
            x.drift,
            x.climb,
            push * np.sin(x.tilt),
            push * np.cos(x.tilt) - 1.62,
            x.tilt_rate,
            u.torque / 1500,
            -p.engine * u.throttle / 3000,
        ]

    plant = ec.Plant(
        lander,
        states={
            "range": Uniform(-60, 60),
            "height": Uniform(180, 220),
            "drift": Uniform(-3, 3),
            "climb": Uniform(-12, -8),
            "tilt": 0.0,
            "tilt_rate": 0.0,
            "mass": 1000.0,
        },
        inputs={"throttle": Actuator(limit=(0.2, 1), start=0.5), "torque": Actuator(limit=300)},
        sensors=["range", "height", "drift", "climb", "tilt", "tilt_rate"],
        params={"engine": Uniform(3100, 3500)},
    )
    return ec.Problem(
        plant,
        dt=0.1,
        duration=70,
        succeed=lambda s: s.x.height <= 0,
        fail=lambda s: abs(s.x.tilt) > 1,
        minimize=ec.Final(lambda s: 1000 - s.x.mass),
        require=[
            ec.Final(lambda s: np.hypot(s.x.drift, s.x.climb)) <= 1.5,
            ec.Final(lambda s: abs(s.x.range)) <= 2,
            ec.Final(lambda s: abs(s.x.tilt)) <= 0.05,
        ],
    )


@reference(1301, "Two PIDs")
def distillation():
    """Raise the purity at the top of Wood and Berry's column, and hold both ends when the feed changes.

    Signals are departures from the operating point. The dead times are simplified, to lie in inputs and sensors.
    """
    gains, lags = np.array([12.8, -18.9, 6.6, -19.4, 3.8, 4.9]), np.array([16.7, 21.0, 10.9, 14.4, 14.9, 13.2])

    def column(t, x, u, p):
        reflux, steam = p.reflux_gain * u.reflux, p.steam_gain * u.steam
        drives = np.array([reflux, steam, reflux, steam, p.feed, p.feed])
        return (gains * drives - np.array(x)) / (lags * MINUTE)

    plant = ec.Plant(
        column,
        states=["top_reflux", "top_steam", "bottom_reflux", "bottom_steam", "top_feed", "bottom_feed"],
        inputs={"reflux": Actuator(limit=0.5, delay=1 * MINUTE), "steam": Actuator(limit=0.5, delay=2 * MINUTE)},
        sensors={
            "top": Sensor(lambda t, x, p: x.top_reflux + x.top_steam + x.top_feed, noise=0.002),
            "bottom": Sensor(
                lambda t, x, p: x.bottom_reflux + x.bottom_steam + x.bottom_feed, noise=0.002, delay=3 * MINUTE
            ),
        },
        params={
            "reflux_gain": Uniform(0.9, 1.1),
            "steam_gain": Uniform(0.9, 1.1),
            "feed": ec.Step(Uniform(-0.3, 0.3), at=100 * MINUTE),
        },
    )
    return ec.Problem(
        plant,
        dt=20,
        duration=200 * MINUTE,
        setpoints={"top": Uniform(0.5, 1.0), "bottom": 0.0},
        minimize=ec.IAE("top") + ec.IAE("bottom"),
        require=[
            ec.Overshoot("top", before=100 * MINUTE) <= 0.1,
            ec.Peak(lambda s: abs(s.true.bottom)) <= 0.7,
            ec.Peak(lambda s: abs(s.true.top - s.r.top) + abs(s.true.bottom), last=20 * MINUTE) <= 0.05,
        ],
    )


@reference(187.4, "A PI on the inverted titration curve, which sets the ratio of caustic to flow")
def neutraliser():
    """Bring buffered acid waste to pH 7 with caustic, and hold it when its flow, which is measured, changes.

    The state is the tank's excess of base in mmol/L. Its titration curve is steepest near the setpoint.
    """

    def tank(t, x, u, p):
        flow = 1.0 + p.surge
        return [(100 * u.caustic - flow * p.acid - (flow + u.caustic) * x.excess) / 200]

    def ph(t, x, p):
        return 7 + np.arcsinh(x.excess / p.buffer) / np.log(10)

    plant = ec.Plant(
        tank,
        states={"excess": -2.0},
        inputs={"caustic": Actuator(limit=(0, 0.12), start=0.03, delay=4)},
        sensors={"ph": Sensor(ph, noise=0.005, delay=4), "flow": Sensor(lambda t, x, p: 1.0 + p.surge, noise=0.002)},
        params={
            "acid": Uniform(4.5, 5.5),
            "buffer": ec.LogUniform(0.02, 0.05),
            "surge": ec.Step(Uniform(-0.3, 0.3), at=600),
        },
    )
    return ec.Problem(
        plant,
        dt=1.0,
        duration=1000,
        setpoints={"ph": 7.0},
        minimize=ec.IAE("ph"),
        require=[
            ec.Peak(lambda s: abs(s.true.ph - 7), after=300) <= 0.65,
            ec.Peak(lambda s: abs(s.true.ph - 7), last=100) <= 0.05,
        ],
    )


@reference(0.0135, "A PI on the voltage, and a stabiliser with lead on the slip")
def generator_excitation():
    """Hold a generator's voltage on a weak line, and damp the swing of its rotor after a line trips. Per unit."""

    def currents(x, p):
        return (x.flux - np.cos(x.angle)) / (0.3 + p.line), np.sin(x.angle) / (1.7 + p.line)

    def terminal(t, x, p):
        direct, quadrature = currents(x, p)
        return np.hypot(1.7 * quadrature, x.flux - 0.3 * direct)

    def machine(t, x, u, p):
        direct, quadrature = currents(x, p)
        power = (x.flux + 1.4 * direct) * quadrature
        return [
            377 * x.slip,
            (0.8 - power - x.slip) / (2 * p.inertia),
            (x.field - x.flux - 1.5 * direct) / 6,
            (u.exciter - x.field) / 0.05,
        ]

    plant = ec.Plant(
        machine,
        states={"angle": 1.1692, "slip": 0.0, "flux": 0.9068, "field": 2.0124},
        inputs={"exciter": Actuator(limit=(-5, 6), start=2.0124)},
        sensors={"volts": Sensor(terminal, noise=2e-4, delay=0.02), "slip": Sensor(noise=2e-6)},
        params={"inertia": Uniform(3, 4), "line": ec.Step(Uniform(0.1, 0.25), at=1, start=0.4)},
    )
    return ec.Problem(
        plant,
        dt=0.01,
        duration=10,
        setpoints={"volts": 1.0},
        fail=lambda s: s.x.angle > np.pi,
        minimize=ec.IAE("volts"),
        require=[
            ec.Peak(lambda s: abs(s.x.slip), after=5) <= 1e-4,
            ec.Peak(lambda s: abs(s.true.volts - 1), after=5) <= 0.005,
        ],
    )


@reference(5.054, "A PID, with the sunshine and the outdoor temperature fed forward")
def floor_heating():
    """Keep a room near 21 °C for three days with a slow heated slab, through cold nights and sunny noons."""

    def outdoors(t, x, p):
        return p.weather - 5 * np.cos(2 * np.pi * (t / HOUR - 3) / 24)

    def sunshine(t, x, p):
        return p.clearness * max(0, -np.cos(2 * np.pi * t / HOUR / 24))

    def house(t, x, u, p):
        from_slab, to_walls = 800 * (x.slab - x.room), 1000 * (x.room - x.walls)
        lost = p.leak * (x.room - outdoors(t, x, p))
        room = from_slab - to_walls - lost + 1500 * sunshine(t, x, p)
        return [room / 2e6, (u.heat - from_slab) / 1.2e7, to_walls / 2e7]

    plant = ec.Plant(
        house,
        states={"room": 21.0, "slab": 25.0, "walls": 21.0},
        inputs={"heat": Actuator(limit=(0, 8000), start=3000, delay=900)},
        sensors={"room": Sensor(resolution=0.1), "outdoors": Sensor(outdoors), "sunshine": Sensor(sunshine)},
        params={"weather": Uniform(-4, 6), "clearness": Uniform(0.2, 1), "leak": Uniform(130, 170)},
    )
    return ec.Problem(
        plant,
        dt=300,
        duration=72 * HOUR,
        setpoints={"room": 21.0},
        minimize=ec.IAE("room") / HOUR,
        require=[ec.Peak(lambda s: abs(s.x.room - 21), after=24 * HOUR) <= 0.7, ec.Chatter().mean() <= 0.4],
    )


@reference(122.9, "A PID")
def anaesthesia():
    """Put a patient to sleep with propofol, to a depth index of 50, and keep that depth when surgery begins."""

    def patient(t, x, u, p):
        to_muscle, to_fat = 0.112 * x.blood - 0.055 * x.muscle, 0.042 * x.blood - 0.0033 * x.fat
        blood = u.infusion / p.volume - p.clearance * x.blood - to_muscle - to_fat
        return np.array([blood, to_muscle, to_fat, 0.6 * (x.blood - x.brain)]) / MINUTE

    def depth(t, x, p):
        return 95 / (1 + (max(x.brain, 1e-6) / p.potency) ** p.steepness) + p.surgery

    plant = ec.Plant(
        patient,
        states=["blood", "muscle", "fat", "brain"],
        inputs={"infusion": Actuator(limit=(0, 100))},
        sensors={"depth": Sensor(depth, noise=1.0, delay=Uniform(10, 20))},
        params={
            "volume": Uniform(13, 19),
            "clearance": Uniform(0.1, 0.14),
            "potency": Uniform(2.8, 4.0),
            "steepness": Uniform(2, 3),
            "surgery": ec.Step(Uniform(5, 12), at=15 * MINUTE),
        },
    )
    return ec.Problem(
        plant,
        dt=5.0,
        duration=30 * MINUTE,
        setpoints={"depth": 50.0},
        minimize=ec.IAE("depth") / MINUTE,
        require=[
            ec.Peak(lambda s: 50 - s.true.depth) <= 12,
            ec.Peak(lambda s: s.true.depth - 50, after=4 * MINUTE, before=14 * MINUTE) <= 11,
            ec.Peak(lambda s: abs(s.true.depth - 50), last=8 * MINUTE) <= 4,
        ],
    )
