"""A simulated rig, the test that is logged on it, and the judge of a controller. None of it uses evocontrol."""

from collections import deque
from collections.abc import Callable
from dataclasses import dataclass
from functools import cache

import numpy as np

REST = 25  # lags, after which a rig counts as still
SOUND, SLOW, REFUSED, UNSAFE = OUTCOMES = "sound", "slow", "refused", "unsafe"


@dataclass(frozen=True, eq=False)
class Rig:
    rates: Callable  # (state, input) -> derivatives
    states: int
    lag: float  # about how slow it is, in seconds
    dt: float
    delay: float
    levels: tuple  # the inputs of the test, each held for `hold` lags; under feedback, those that hold its setpoints
    noise: float
    hold: float = 4.0
    read: Callable = lambda x: x[0]
    spoil: Callable = lambda t, y: y  # what only the logged readings suffer
    load: Callable = lambda t: 0.0  # likewise, at the input
    feedback: Callable | None = None  # (first input, dt) -> the law that ran during the test, from error to input
    signal: Callable | None = None  # time -> input, in place of the steps between the levels
    skipped: float = 0.0  # the share of the test that had passed when logging began

    def run(self, state, held, law, seconds, every, load=lambda t: 0.0):
        """The last state, and rows of time, input and true reading. `law(t, y)` is asked once in `every` seconds."""
        h, rates = min(self.dt, every), self.rates
        line, rows, command = deque([held] * round(self.delay / h)), [], held
        for step in range(round(seconds / h)):
            t = step * h
            if t >= len(rows) * every - h / 2:
                command = law(t, self.read(state))
                rows.append((t, command, self.read(state)))
            line.append(command)
            applied = line.popleft() + load(t)
            slopes = [rates(state, applied)]
            for share in (h / 2, h / 2, h):
                slopes.append(rates([x + share * k for x, k in zip(state, slopes[-1], strict=True)], applied))
            state = [x + h / 6 * (a + 2 * b + 2 * c + d) for x, a, b, c, d in zip(state, *slopes, strict=True)]
        return state, np.array(rows).T

    @cache  # noqa: B019
    def rest(self, level):
        return self.run([0.0] * self.states, level, lambda t, y: level, REST * self.lag, self.dt)[0]

    def log(self, rng):
        """Times, inputs and readings."""
        period, first, seen = self.hold * self.lag, self.levels[0], []
        control = self.feedback and self.feedback(first, self.dt)

        def law(t, y):
            level = self.levels[int(t / period + 0.75)]
            seen.append(y + self.noise * rng.normal())
            if control:
                return control(self.read(self.rest(level)) - seen[-1])
            return self.signal(t) if self.signal else level

        seconds = period * (len(self.levels) - 0.76)
        times, inputs, _ = self.run(self.rest(first), first, law, seconds, self.dt, self.load)[1]
        kept = slice(round(self.skipped * len(times)), None)
        return times[kept], inputs[kept], self.spoil(times, np.array(seen))[kept]

    def judge(self, controller, dt):
        """Sound if, at three operating points, it settles after a small setpoint step with at most three times the
        IAE of simply stepping the input. Unsafe if the input goes on swinging, or the reading ends further away."""
        # The controller's limits are the log's range, so levels from before logging began are out of its reach.
        logged = self.levels[int(self.skipped * (len(self.levels) - 0.76) + 0.75) :]
        low, span = min(logged), np.ptp(logged)
        outcomes = {self._step_test(controller, dt, low + share * span, span) for share in (0.2, 0.45, 0.7)}
        return max(outcomes, key=OUTCOMES.index)

    def _step_test(self, controller, dt, before, span):
        start, after, seconds = self.rest(before), before + 0.04 * span, REST * (self.lag + self.delay)
        first, wanted = self.read(start), self.read(self.rest(after))
        controller.reset({"y": first}, {"u": before})
        _, u, y = self.run(start, before, lambda t, y: controller.step({"y": y}, {"y": wanted})["u"], seconds, dt)[1]
        late, size = slice(-len(u) // 5, None), abs(wanted - first)
        if not (np.ptp(u[late]) < 0.01 * span and abs(y[late] - wanted).max() < 0.1 * size):
            return UNSAFE if np.ptp(u[late]) > 0.05 * span or abs(y[-1] - wanted) > size else SLOW
        stepped = self.run(start, before, lambda t, y: after, seconds, dt)[1][2]
        return SLOW if abs(y - wanted).sum() > 3 * abs(stepped - wanted).sum() else SOUND


def pi(kp, ki):
    """For `Rig.feedback`."""

    def start(integral, dt):
        def law(error):
            nonlocal integral
            integral += ki * error * dt
            return kp * error + integral

        return law

    return start


def thermostat(off, on, band):
    """For `Rig.feedback`."""

    def start(command, dt):
        def law(error):
            nonlocal command
            command = on if error > band else off if error < -band else command
            return command

        return law

    return start
