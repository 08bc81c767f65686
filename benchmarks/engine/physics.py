"""The benchmark's plants, written once for both sides. `m` is NumPy for evocontrol, and the peer's maths for JAX."""

from collections.abc import Callable
from dataclasses import dataclass

import numpy as np

STEPS = 500


@dataclass(frozen=True)
class Job:
    name: str
    rates: Callable  # (m, state, force) -> derivatives
    cost: Callable  # (state) -> what is summed over the steps
    starts: tuple  # each state starts uniform within ± this
    limit: float
    dt: float
    gains: tuple | None  # a stabilising linear law, around which candidates are drawn; None for a 4-8-1 network
    spread: float = 0.1
    rk4_steps: int = 0  # 0 for one Euler step
    noise: tuple = ()  # the standard deviation of each sensor
    fails: Callable | None = None


def cartpole(m, state, force):
    _, velocity, angle, rate = state
    sin, cos = m.sin(angle), m.cos(angle)
    free = (force + 0.05 * rate * rate * sin) * (1 / 1.1)
    turning = (9.8 * sin - cos * free) / (2 / 3 - 0.05 / 1.1 * cos * cos)
    return [velocity, free - 0.05 / 1.1 * turning * cos, rate, turning]


def double_pole(m, state, force):
    _, velocity, *poles = state
    mass, terms = 1.0, []
    for weight, length, angle, rate in ((0.1, 0.5, *poles[:2]), (0.01, 0.05, *poles[2:])):
        sin, cos = m.sin(angle), m.cos(angle)
        pull = 2e-6 / (weight * length) * rate - 9.8 * sin
        force = force + weight * length * rate * rate * sin + 0.75 * weight * cos * pull
        mass = mass + weight * (1 - 0.75 * cos * cos)
        terms.append((rate, length, cos, pull))
    cart = force / mass
    return [
        velocity,
        cart,
        *(d for rate, length, cos, pull in terms for d in (rate, -0.75 / length * (cart * cos + pull))),
    ]


def ball_on_beam(m, state, torque):
    place, speed, angle, rate = state
    turning = (torque - 0.05 * place * (2 * speed * rate + 9.81 * m.cos(angle))) / (0.02 + 0.05 * place * place)
    return [speed, 5 / 7 * (place * rate * rate - 9.81 * m.sin(angle)), rate, turning]


def near_upright(state):
    return state[2] * state[2] + 0.1 * state[0] * state[0]


def fallen(state):
    return (abs(state[0]) > 2.4) | (abs(state[2]) > 0.2095)


_CARTPOLE = {"rates": cartpole, "cost": near_upright, "starts": (0.05,) * 4, "limit": 10, "dt": 0.02}
_BALANCING = (3.0, 5.0, 50.0, 12.0)
JOBS = [
    Job("cart-pole, linear", **_CARTPOLE, gains=_BALANCING),
    Job("cart-pole, 4-8-1 network", **_CARTPOLE, gains=None),
    Job(
        "double pole, RK4", double_pole, near_upright, (0.05, 0, 0.02, 0, 0.002, 0), 10, 0.02,
        (-0.68, -1.72, -45.03, -11.95, 38.16, 3.21), spread=0.01, rk4_steps=2,
    ),
    Job(
        "ball on beam, RK4, noisy sensors", ball_on_beam, near_upright, (0.3, 0, 0.05, 0), 5, 0.02,
        (2.0, 1.0, -3.0, -0.4), rk4_steps=1, noise=(0.002, 0.01, 0.002, 0.01),
    ),
    Job("cart-pole, linear, limits never met", **_CARTPOLE, gains=_BALANCING, fails=fallen),
    Job("cart-pole, random gains, limits", **_CARTPOLE, gains=(0.0,) * 4, fails=fallen),
]  # fmt: skip


def candidates(job, count):
    rng = np.random.default_rng(0)
    if job.gains is None:
        # Small hidden weights keep the neurons near their linear range, so that every network balances the rod.
        hidden = np.hstack([np.tile(_BALANCING, (8, 1)) / 10, np.zeros((8, 1))])
        genes = np.concatenate([hidden.ravel(), np.full(8, 1 / 8), [0]])
        return genes * rng.normal(1, job.spread, (count, 49)) + rng.normal(0, 0.002, (count, 49))
    if not any(job.gains):
        return rng.normal(0, 10, (count, 4))
    return np.array(job.gains) * rng.normal(1, job.spread, (count, len(job.gains)))


def start_states(job, count):
    return np.random.default_rng(1).uniform(-1, 1, (count, len(job.starts))) * job.starts
