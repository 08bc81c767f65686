"""The plants on which networks are raced, written once for both sides. `m` is NumPy or JAX's NumPy."""

from collections.abc import Callable
from dataclasses import dataclass, field

JUDGED = 50_000  # fresh episodes, on which each side's cost is taken after its clock has stopped


@dataclass(frozen=True)
class Race:
    """A discrete plant whose inputs lie within ±1. States start uniform within ± their spreads."""

    advance: Callable  # (m, state, inputs, param) -> the next state
    rate: Callable  # (next state, inputs) -> the cost for each second
    spreads: dict
    inputs: int
    param: tuple  # the range of the one param that is drawn
    dt: float
    steps: int
    hidden: tuple
    noise: dict = field(default_factory=dict)  # the states that are read, with their noise; by default all, with none
    delay: int = 0  # steps, of each input
    recurrent: bool = False
    peer_rate: float = 0.02  # JAX's first learning rate: the best of a few that lie about 2.5 times apart
    peer_steps: int = 1000

    @property
    def sensors(self):
        return self.noise or dict.fromkeys(self.spreads, 0.0)


def squares(values):
    return sum(value * value for value in values)


def quadrotor(m, state, u, mass):
    x, y, z, vx, vy, vz, roll, pitch, yaw, p, q, r = state
    f, dt = [2.4525 * (1 + each) for each in u], 0.02
    lift = sum(f) / mass
    sr, cr, sp, cp, sy, cy = m.sin(roll), m.cos(roll), m.sin(pitch), m.cos(pitch), m.sin(yaw), m.cos(yaw)
    p, q, r = (
        p + dt * (0.17 * (f[1] - f[3]) - 0.008 * q * r - 0.02 * p) / 0.01,
        q + dt * (0.17 * (f[2] - f[0]) + 0.008 * p * r - 0.02 * q) / 0.01,
        r + dt * (0.016 * (f[0] - f[1] + f[2] - f[3]) - 0.02 * r) / 0.018,
    )
    vx = vx + dt * (lift * (cr * sp * cy + sr * sy) - 0.1 * vx)
    vy = vy + dt * (lift * (cr * sp * sy - sr * cy) - 0.1 * vy)
    vz = vz + dt * (lift * cr * cp - 9.81 - 0.1 * vz)
    return [x + dt * vx, y + dt * vy, z + dt * vz, vx, vy, vz, roll + dt * p, pitch + dt * q, yaw + dt * r, p, q, r]


def flying(state, u):
    return squares(state[:3]) + 0.1 * squares(state[3:9]) + 0.01 * squares(state[9:]) + 0.05 * squares(u)


def lander(m, state, u, mass):
    """A rocket in a plane, with a throttle and a gimbal. Its engine lags."""
    x, z, vx, vz, tilt, turn, thrust = state
    dt, gimbal = 0.04, 0.25 * u[1]
    thrust = thrust + dt * (0.6 * u[0] - thrust) / 0.2
    push = 9.81 * (1 + thrust) / mass
    turn = turn - dt * 1.5 * push * m.sin(gimbal)
    vx, vz = vx + dt * push * m.sin(tilt + gimbal), vz + dt * (push * m.cos(tilt + gimbal) - 9.81)
    return [x + dt * vx, z + dt * vz, vx, vz, tilt + dt * turn, turn, thrust]


def hovering(state, u):
    return squares(state[:2]) + 0.2 * squares(state[2:6]) + 0.2 * squares(u)


def crane(m, state, u, length):
    """A trolley with a hanging load, whose swing pulls on it."""
    x, speed, swing, rate = state
    dt, sin, cos = 0.05, m.sin(swing), m.cos(swing)
    pull = (4 * u[0] - 0.3 * speed + 0.5 * sin * (length * rate * rate + 9.81 * cos)) / (1 + 0.5 * sin * sin)
    speed, rate = speed + dt * pull, rate - dt * (pull * cos + 9.81 * sin) / length
    return [x + dt * speed, speed, swing + dt * rate, rate]


def placing(state, u):
    return state[0] ** 2 + 4 * state[2] ** 2 + 0.1 * (state[1] ** 2 + state[3] ** 2) + 0.1 * squares(u)


_FLIGHT = dict.fromkeys("xyz", 1.0) | dict.fromkeys(["vx", "vy", "vz"], 0.5)
_FLIGHT |= dict.fromkeys(["roll", "pitch", "yaw", "p", "q", "r"], 0.3)
_HOVER = {"x": 2.0, "z": 2.0, "vx": 1.0, "vz": 1.0, "tilt": 0.3, "turn": 0.3, "thrust": 0.1}
RACES = {
    "quadrotor": Race(quadrotor, flying, _FLIGHT, 4, (0.9, 1.1), 0.02, 150, (32,)),
    "quadrotor, deep": Race(quadrotor, flying, _FLIGHT, 4, (0.9, 1.1), 0.02, 150, (64, 64), peer_rate=0.005),
    "lander": Race(
        lander, hovering, _HOVER, 2, (0.9, 1.1), 0.04, 150, (32, 32), delay=2,
        noise={"x": 0.02, "z": 0.02, "vx": 0.05, "vz": 0.05, "tilt": 0.01, "turn": 0.02},
    ),
    "crane": Race(
        crane, placing, {"x": 2.0, "speed": 0.5, "swing": 0.4, "rate": 0.5}, 1, (0.6, 1.6), 0.05, 160, (24,),
        noise={"x": 0.002, "swing": 0.002}, recurrent=True,
    ),
}  # fmt: skip
