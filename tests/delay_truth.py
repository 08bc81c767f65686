"""Plants with dead time inside, by other means than the product's."""

import control
import numpy as np
from scipy.integrate import solve_ivp

GAINS = np.array([[12.8, -18.9], [6.6, -19.4]])
LAGS = np.array([[16.7, 21.0], [10.9, 14.4]])
WOOD_BERRY = control.tf(GAINS[..., None].tolist(), np.dstack([LAGS, np.ones((2, 2))]).tolist())


def by_steps(rates, start, command, *, dt, steps, parts=4):
    """States × samples of `rates(t, x, u, past)`, where `past(t)` is the state at an earlier time.

    No delay may be shorter than one of a step's `parts`.
    """
    width, stretches, states = dt / parts, [], [np.array(start, float)]

    def past(t):
        return stretches[min(int(t / width), len(stretches) - 1)](t) if t > 0 and stretches else states[0]

    for n in range(steps * parts):
        span, given = (n * width, (n + 1) * width), (command(n // parts), past)
        solution = solve_ivp(rates, span, states[-1], "LSODA", args=given, dense_output=True, rtol=1e-8, atol=1e-10)
        stretches.append(solution.sol)
        states.append(solution.y[:, -1])
    return np.array(states[::parts]).T


def held_and_sampled(transfer, dt, frequencies, aliases=12):
    """The response of `transfer(s)` between a hold and a sampler, as the sum of its aliases. In radians a step."""
    turns = 1j * (frequencies[:, None] + 2 * np.pi * np.arange(-aliases, aliases + 1))
    return (transfer(turns / dt) / turns).sum(axis=1) * -np.expm1(-1j * frequencies)
