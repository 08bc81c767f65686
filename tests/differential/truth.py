"""What a loop really does: a dense simulation in modal form, and the eigenvalues and Ms of the sampled loop."""

from functools import reduce
from types import SimpleNamespace
from typing import NamedTuple

import numpy as np
from scipy.linalg import expm
from scipy.signal import lfilter

from tests.differential.loops import Gains, Schedule, log_uniform, with_gains


def matrices(loop, p):
    """Of the linear part: A, the columns of the command and of the load, and the output's row."""
    count = len(loop.states)
    *states, command, load = np.eye(count + 2)
    x = SimpleNamespace(**dict(zip(loop.states, states, strict=True)))
    rates = loop.linear_rates(x, command, load, p)
    whole = np.array([rates[name] for name in loop.states])
    return whole[:, :count], whole[:, count], whole[:, count + 1], loop.output(x)[:count]


def scheduled(schedule, times):
    if not isinstance(schedule, Schedule):
        return np.full(len(times), schedule or 0.0)
    return np.interp(times, schedule.times, schedule.values)


def derivative_filter(gains, dt):
    """Tustin's rule: the pole, and the gain on the reading's change."""
    lag = max(gains.tf, dt / 5)
    return (2 * lag - dt) / (2 * lag + dt), 2 * gains.kd / (2 * lag + dt)


def controller(loop):
    """A function from the reading and the setpoint to the actuator's position, as docs/pid.md describes it."""
    (kp, ki, _, _, b), dt = loop.gains, loop.dt
    pole, slope = derivative_filter(loop.gains, dt)
    limit, reach = loop.limit or np.inf, (loop.rate or np.inf) * dt
    integral = derivative = last = position = command = 0.0

    def step(number, reading, setpoint):
        nonlocal integral, derivative, last, position, command
        if number % loop.every == 0:
            integral += ki * dt * loop.every * (setpoint - reading)
        if number % loop.every == 0 or not loop.holds:
            derivative, last = pole * derivative - slope * (reading - last), reading
            command = kp * (b * setpoint - reading) + integral + derivative
        position = min(max(command, -limit, position - reach), limit, position + reach)
        if loop.every == 1:  # the slower law has no anti-windup
            integral += ki * dt / (b * kp + ki * dt) * (position - command)
        return position

    return step


class Path(NamedTuple):
    """Snapshots at the beginning and at the end of each tiny interval. They differ where a signal jumps."""

    first: SimpleNamespace
    last: SimpleNamespace
    width: float


def simulate(loop, p):
    """Each mode is moved on exactly, under an input and a load that are constant over each tiny interval.

    The nonlinear term acts as a further load, and is iterated over each control step until it repeats.
    """
    a, b, e, c = matrices(loop, p)
    points, width = loop.points, loop.dt / loop.points
    poles, shapes = np.linalg.eig(a.astype(complex))
    to_modes, decay = np.linalg.inv(shapes), np.exp(poles * width)
    held = np.divide(np.expm1(poles * width), poles, out=np.full(len(a), width, complex), where=poles != 0)
    by_input, by_load, by_slow = (held * (to_modes @ column) for column in (b, e, np.eye(len(a))[0]))
    times = np.arange(loop.steps * points + 1) * width
    middles = times[:-1] + width / 2
    load = loop.force(middles, p) if loop.force else scheduled(loop.load, middles)
    after, before = (scheduled(loop.setpoint, at) for at in (times[:-1] + 1e-6 * width, times[1:] - 1e-6 * width))
    input_delay, sensor_delay = round(p.input_delay / width), round(p.sensor_delay / width)
    states, inputs = np.zeros((len(a), len(times))), np.zeros(len(middles) + input_delay)
    modes, law = np.zeros(len(a), complex), controller(loop)
    for step in range(loop.steps):
        now, then = step * points, (step + 1) * points
        reading = c @ states[:, max(now - sensor_delay, 0)]
        inputs[now + input_delay : then + input_delay] = law(step, reading, after[now])
        pushes = np.outer(by_input, inputs[now:then]) + np.outer(by_load, load[now:then])
        slow = np.full(points + 1, states[0, now])
        for _ in range(50):
            extra = np.outer(by_slow, loop.nonlinear_rate((slow[1:] + slow[:-1]) / 2)) if loop.nonlinearity else 0
            rows = zip(decay, pushes + extra, modes, strict=True)
            moved = np.array([lfilter([1], [1, -d], push, zi=[d * mode])[0] for d, push, mode in rows])
            states[:, now + 1 : then + 1] = (shapes @ moved).real
            if not loop.nonlinearity or abs(states[0, now : then + 1] - slow).max() < 1e-7 * loop.size:
                break
            slow = states[0, now : then + 1].copy()
        else:
            raise ArithmeticError(f"The nonlinear term of loop {loop.seed} does not converge.")
        modes = moved[:, -1]

    def snapshots(part, setpoints):
        x = SimpleNamespace(**dict(zip(loop.states, states[:, part], strict=True)))
        true, u, r = SimpleNamespace(y=loop.output(x)), SimpleNamespace(u=inputs[: len(middles)]), setpoints
        return SimpleNamespace(t=times[part], x=x, true=true, u=u, r=SimpleNamespace(y=r))

    return Path(snapshots(slice(-1), after), snapshots(slice(1, None), before), width)


def operating_points(loop):
    """The values of `slow` at which margins count: at the end, and wherever the schedules stay level for long."""
    times = (np.arange(loop.steps) + 0.5) * loop.dt
    levels = np.column_stack([scheduled(loop.setpoint, times), scheduled(loop.load, times)])
    begins = np.flatnonzero(np.r_[True, np.diff(levels, axis=0).any(axis=1)])
    lasting = begins[np.diff(np.r_[begins, loop.steps]) >= 0.05 * loop.steps]
    is_same_everywhere = loop.nonlinearity is None or loop.outer_rate == 0
    return [0.0] if is_same_everywhere else sorted({*levels[lasting, 0], levels[-1, 0]})


class Sampled(NamedTuple):
    """x[k+1] = a x[k] + late u[k - delay] + early u[k - delay - 1], and y = c x."""

    a: np.ndarray
    late: np.ndarray
    early: np.ndarray
    c: np.ndarray
    delay: int
    period: float
    cycle: int  # the periods after which the law repeats


def sampled(loop, p, slow):
    """The plant at the rate at which its input changes. Round a loop, the sensor's delay just adds to the input's."""
    a, b, _, c = matrices(loop, p)
    if loop.nonlinearity:
        nudge = 1e-6 * loop.size
        a[0, 0] += (loop.nonlinear_rate(slow + nudge) - loop.nonlinear_rate(slow - nudge)) / (2 * nudge)
    period, cycle = (loop.dt * loop.every, 1) if loop.holds else (loop.dt, loop.every)
    block = np.block([[a, b[:, None]], [np.zeros(len(a) + 1)]])
    delay, fraction = divmod(round((p.input_delay + p.sensor_delay) / period, 9), 1)
    whole, rest = expm(block * period)[:-1], expm(block * period * (1 - fraction))[:-1]
    return Sampled(whole[:, :-1], rest[:, -1], whole[:, -1] - rest[:, -1], c, int(delay), period, cycle)


def closed_steps(plant, gains):
    """For each step of the law's period: the next state, and last the input, from the state and a signal added to it.

    The state is the plant's, the past inputs, and the law's integral, derivative and last reading.
    """
    count, (pole, slope) = len(plant.a), derivative_filter(gains, plant.period)
    x, past, (integral, derivative, last, added) = np.split(np.eye(count + plant.delay + 5), [count, -4])
    reading, steps = plant.c @ x, []
    derivative = pole * derivative - slope * (reading - last)
    for step in range(plant.cycle):
        summed = integral - (step == 0) * gains.ki * plant.period * plant.cycle * reading
        sent = np.vstack([added + summed + derivative - gains.kp * reading, past])
        moved = plant.a @ x + np.outer(plant.late, sent[-2]) + np.outer(plant.early, sent[-1])
        steps.append(np.vstack([moved, sent[:-1], summed, derivative, reading, sent[0]]))
    return steps


def monodromy(steps):
    return reduce(np.matmul, [step[:-1, :-1] for step in reversed(steps)])


def peak_sensitivity(steps):
    """The most that a sine, added to the input, leaves there at its own frequency. The grid is denser near poles."""
    whole, cycle = monodromy(steps), len(steps)
    poles = np.linalg.eigvals(whole)
    poles = poles[abs(poles) > 0.5]
    near = np.angle(poles)[:, None] + np.outer(1 - abs(poles), np.linspace(-4, 4, 81))
    near = (near.ravel()[:, None] + 2 * np.pi * np.arange(cycle // 2 + 1)) / cycle
    z = np.exp(1j * np.r_[np.geomspace(1e-4, np.pi, 400), np.linspace(0, np.pi, 300), near.ravel()])

    def through_period(state):
        mean_gain = 0
        for number, step in enumerate(steps):
            result = step @ np.vstack([state, z**number])
            state, mean_gain = result[:-1], mean_gain + result[-1] / z**number / cycle
        return state, mean_gain

    pushed = through_period(np.zeros((len(whole), len(z))))[0]
    steady = np.linalg.solve(z[:, None, None] ** cycle * np.eye(len(whole)) - whole, pushed.T[..., None])
    return abs(through_period(steady[..., 0].T)[1]).max()


def linearisations(loop):
    return [sampled(loop, p, slow) for p in loop.scenarios for slow in operating_points(loop)]


def spectral_radius(plants, gains):
    return max(abs(np.linalg.eigvals(monodromy(closed_steps(plant, gains)))).max() for plant in plants)


def worst_peak_sensitivity(plants, gains):
    if spectral_radius(plants, gains) >= 1:
        return np.inf
    return max(peak_sensitivity(closed_steps(plant, gains)) for plant in plants)


def tuned(loop, is_stable=True):
    """The loop with random gains: well inside its limit of stability, or else just beyond it."""
    rng, plants = np.random.default_rng([loop.seed, 1]), linearisations(loop)
    dead_time = loop.dt * loop.every + loop.params["input_delay"] + loop.params["sensor_delay"]
    reset = rng.uniform(4, 8) * (loop.lag + dead_time) if loop.outer_rate == 0 else rng.uniform(0.4, 1.2) * loop.lag
    reset = reset if loop.outer_rate == 0 else reset / (1 + loop.back_emf) + dead_time / 3
    lead = rng.uniform(0.05, 0.25) * min(reset, loop.lag) * (loop.every == 1 and rng.random() < 0.4)
    weight = rng.uniform(0.3, 1) if loop.every == 1 and rng.random() < 0.5 else 1.0

    def gains(strength):
        kp = strength * (1 + loop.back_emf) / loop.gain
        return Gains(kp, kp / reset, kp * lead, lead / 5, weight)

    strength = 1e-3
    while strength < 1e3 and spectral_radius(plants, gains(1.3 * strength)) < 1:
        strength *= 1.3
    if not is_stable:
        return with_gains(loop, gains(strength * rng.uniform(1.3, 1.6)))
    return with_gains(loop, gains(min(strength * log_uniform(rng, 0.15, 0.7), rng.uniform(2, 8))))
