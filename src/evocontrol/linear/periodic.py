"""Loops whose law repeats over several steps, such as one with a slow outer loop and a fast inner one.

Commands that are all held for some steps make a loop at that slower rate. What still varies from step to step is a
periodic system. Its stability is that of its monodromy matrix, and its frequency response is what a sine that is
injected at the break gives at its own frequency.
"""

from __future__ import annotations

from dataclasses import dataclass, replace
from functools import cached_property

import numpy as np

from evocontrol.errors import InputError
from evocontrol.linear.transfer import Loops, Transfer, tolerance

MAX_STATES = 1000  # of a periodic loop, with one for each step of delay
_HELD = 1e-7  # a command that changes by less than this share of its size has been held
_GAIN_STRIDE, _MOST_GAIN = 0.2, np.log(1e4)  # the first steps of a search over the gain's logarithm, and its end
_BISECTIONS = 16


def changes(slopes: np.ndarray, reading_sizes: np.ndarray) -> np.ndarray:
    """From laws × steps × slopes, as laws × steps × inputs: whether a command may differ from the one before.

    Random readings are put through each law, for two periods.
    """
    (count, period, results, given), rng = slopes.shape, np.random.default_rng(0)
    size = given - len(reading_sizes)
    memory, commands = np.tile(rng.normal(size=(size, 1)), (count, 1, 1)), np.empty((count, 2 * period, results - size))
    for step in range(2 * period):
        own, readings = slopes[:, step % period], rng.normal(size=len(reading_sizes)) * reading_sizes
        after = own[..., len(readings) :] @ memory + (own[..., : len(readings)] @ readings)[..., None]
        commands[:, step], memory = after[:, : results - size, 0], after[:, results - size :]
    late = commands[:, period - 1 :]
    return np.asarray(np.abs(np.diff(late, axis=1)) > _HELD * np.abs(late).max(axis=1, keepdims=True))


def holds(changing: np.ndarray) -> np.ndarray:
    """From laws × steps of `changes`, as laws × 2: for how many steps the signal is held, and its first new step."""
    period, first = changing.shape[1], changing.argmax(axis=1)
    every = np.gcd(np.gcd.reduce((np.arange(period) - first[:, None]) * changing, axis=1), period)
    return np.column_stack([every, first % every])


def slower(slopes: np.ndarray, inputs: int, every: int, first: int) -> np.ndarray:
    """Laws' slopes from one new command to the next. The readings are those of that step, then of the one before..."""
    count, period, results, given = slopes.shape
    size = results - inputs
    readings = given - size
    blocks = np.roll(slopes, every - 1 - first, axis=1).reshape(count, period // every, every, results, given)
    after = (
        np.eye(results, every * readings + size, every * readings - inputs) * (np.arange(results) >= inputs)[:, None]
    )
    for step in range(every):
        own, lag = blocks[:, :, step], every - 1 - step
        after = own[..., readings:] @ after[..., inputs:, :]
        after[..., lag * readings : (lag + 1) * readings] += own[..., :readings]
    return after


@dataclass(frozen=True, eq=False)
class Periodic:
    """Closed loops, broken at some signals: s[k + 1] = a[k] s[k] + b[k] d[k], and the signals are c[k] s[k] + d[k].

    `d` is what is injected at the break. Arrays are loops × steps of the period × matrices.
    """

    a: np.ndarray
    b: np.ndarray
    c: np.ndarray
    shown: np.ndarray  # loops × further signals × states, at the first step
    steps: int  # of an episode

    @classmethod
    def of(cls, plants: Transfer, slopes: np.ndarray, steps: int) -> Periodic:
        """Each plant under its own law, broken at its inputs. Outputs that the law does not read are `shown`."""
        (count, period), n, inputs = slopes.shape[:2], plants.states, plants.delays.shape[2]
        memory = slopes.shape[2] - inputs
        readings, loops = slopes.shape[3] - memory, np.arange(count)[:, None]
        # What all readings are late by is counted at the inputs, which makes the same loop with fewer states.
        sent = plants.delays[:, :readings].min(axis=1).astype(int)
        seen = plants.delays[:, :readings, 0].astype(int) - sent[:, :1]
        lengths = n, memory, inputs * (sent.max() + 1), readings * seen.max()
        if (size := sum(lengths)) > MAX_STATES:
            raise InputError(
                f"This law runs at several rates, and with each step of delay its loop has {size:,} states. "
                f"The limit is {MAX_STATES:,}. Use a longer dt, or one rate."
            )
        # A signal is a row of weights on the state and then on the inputs, which come after the break.
        x, m, past_inputs, past_readings, now = np.split(np.eye(size + inputs), np.cumsum(lengths))
        commands = np.vstack([now, past_inputs]).reshape(-1, inputs, size + inputs)  # by age
        arriving, before = (commands[sent + age, np.arange(inputs)] for age in (0, 1))
        moves = plants.matrix @ np.hstack([np.broadcast_to(x, (count, *x.shape)), arriving, before])
        read = np.hstack([moves[:, n : n + readings], np.broadcast_to(past_readings, (count, *past_readings.shape))])
        given = np.hstack([read[loops, seen * readings + np.arange(readings)], np.broadcast_to(m, (count, *m.shape))])
        results = slopes @ given[:, None]
        after = np.empty((count, period, size, size + inputs))
        after[:, :, :n], after[:, :, n : n + memory] = (x + moves[:, :n])[:, None], results[:, :, inputs:]
        after[:, :, n + memory : size - lengths[3]] = commands[:-1].reshape(-1, size + inputs)
        after[:, :, size - lengths[3] :] = read[:, None, : lengths[3]]
        b, c, shown = after[..., size:], results[:, :, :inputs, :size], moves[:, n + readings :]
        return cls(after[..., :size] + b @ c, b, c, shown[..., :size] + shown[..., size:] @ c[:, 0], steps)

    def __len__(self) -> int:
        return len(self.a)

    @property
    def period(self) -> int:
        return self.a.shape[1]

    @property
    def inputs(self) -> int:
        return self.c.shape[2]

    def take(self, chosen: np.ndarray) -> Periodic:
        return Periodic(self.a[chosen], self.b[chosen], self.c[chosen], self.shown[chosen], self.steps)

    def broken_at(self, signal: int, every: int = 1, first: int = 0) -> Periodic:
        """With the other signals closed. One that is held for `every` steps from `first` is broken at its own rate."""
        a, b, c = (
            np.roll(each, -first, axis=1).reshape(len(self), -1, every, *each.shape[2:])
            for each in (self.a, self.b[..., signal, None], self.c[:, :, signal, None])
        )
        move, push = a[:, :, 0], b[:, :, 0]
        for step in range(1, every):
            move, push = a[:, :, step] @ move, a[:, :, step] @ push + b[:, :, step]
        return Periodic(move, push, c[:, :, 0], self.shown[:, :0], max(self.steps // every, 1))

    @cached_property
    def monodromy(self) -> np.ndarray:
        """What a period does to the state."""
        product = self.a
        with np.errstate(all="ignore"):
            while product.shape[1] > 1:  # neighbours in pairs
                whole = product.shape[1] // 2 * 2
                product = np.hstack([product[:, 1:whole:2] @ product[:, :whole:2], product[:, whole:]])
        return np.nan_to_num(product[:, 0], nan=1e100).clip(-1e100, 1e100)

    @cached_property
    def poles(self) -> np.ndarray:
        """Floquet's multipliers."""
        return np.linalg.eigvals(self.monodromy)

    @property
    def periods(self) -> int:
        """In an episode."""
        return max(self.steps // self.period, 1)

    @property
    def growth(self) -> np.ndarray:
        """In a step, summed over the unstable poles."""
        excess = np.log(np.maximum(np.abs(self.poles), 1.0)) - tolerance(self.periods)
        return np.asarray(np.maximum(excess, 0).sum(axis=1) / self.period)

    @cached_property
    def pushes(self) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
        """Over one period: from what is injected at each step to the next state, from the state to each step's
        signals, and from injection to signals by the steps between them, summed over the period."""
        count, period, size, inputs = self.b.shape
        state = np.tile(np.eye(size, size + period * inputs), (count, 1, 1))
        signals, by_lag = np.empty(self.c.shape), np.zeros((count, period, inputs, inputs))
        for step in range(period):
            known = size + step * inputs
            seen = self.c[:, step] @ state[..., :known]
            signals[:, step] = seen[..., :size]
            by_lag[:, step:0:-1] += seen[..., size:].reshape(count, inputs, step, inputs).swapaxes(1, 2)
            state[..., :known] = self.a[:, step] @ state[..., :known]
            state[..., known : known + inputs] = self.b[:, step]
        return state[..., size:], signals.reshape(count, -1, size), by_lag.reshape(count, -1, inputs)

    @cached_property
    def lifted(self) -> Lifted:
        (pushes, signals, by_lag), numbers = self.pushes, np.arange(len(self))
        top = np.concatenate([self.monodromy - np.eye(self.a.shape[2]), pushes], axis=2)
        bottom = np.pad(signals / self.period, ((0, 0), (0, 0), (0, pushes.shape[2])))
        no_law = Transfer(np.zeros((1, self.inputs, 1)), np.zeros((1, self.inputs, 1)))
        return Lifted(
            Transfer.of(np.hstack([top, bottom]), by_lag / self.period), no_law, numbers, 0 * numbers, self.steps
        )

    def gain_margin(self, suspected: np.ndarray) -> np.ndarray:
        """Of stable loops with one break, as a logarithm. The gain is moved both ways until the loop is unstable.

        The `suspected` margin, which the frequency response gives, is tried too, lest a narrow range be stepped over.
        """

        def is_unstable(rows: np.ndarray, changes: np.ndarray) -> np.ndarray:
            some = self.take(rows)
            return replace(some, a=some.a + np.expm1(changes)[:, None, None, None] * (some.b @ some.c)).growth > 0

        # Each loop stands twice: for a rising gain, and for a falling one.
        loops, signs = np.tile(np.arange(len(self)), 2), np.repeat([1.0, -1.0], len(self))
        good, bad, marks = np.zeros(len(loops)), np.full(len(loops), np.inf), np.tile(suspected, 2) + 1e-3

        def attempt(rows: np.ndarray, tried: np.ndarray) -> None:
            failed = is_unstable(loops[rows], signs[rows] * tried)
            good[rows[~failed]], bad[rows[failed]] = tried[~failed], tried[failed]

        def undecided() -> np.ndarray:
            return np.asarray(good < np.tile(bad.reshape(2, -1).min(axis=0), 2))

        while len(rows := np.flatnonzero(undecided() & (bad == np.inf) & (good < _MOST_GAIN))):
            ahead = np.minimum(good[rows] + _GAIN_STRIDE * np.maximum(good[rows], 1), _MOST_GAIN)
            attempt(rows, np.where(good[rows] < marks[rows], np.minimum(ahead, marks[rows]), ahead))
        for _ in range(_BISECTIONS):
            if len(rows := np.flatnonzero(undecided() & (bad < np.inf))):
                attempt(rows, (good[rows] + bad[rows]) / 2)
        return np.asarray(np.where(bad < np.inf, (good + bad) / 2, np.inf).reshape(2, -1).min(axis=0))


class Lifted(Loops):
    """Periodic loops as the curve's kernel takes them: each step of a period is an input and an output of its own.

    The loops are closed already, so `plants` holds them whole and the laws are empty. In place of delays, `plants`
    has the response within a period, by the steps since the injection. Outputs are divided by the period.
    """

    def landmarks(self, loop: int) -> tuple[np.ndarray, float]:
        period = self.plants.outputs // self.inputs
        angles = np.angle(self.plants.poles[self.plant_of[loop]])[:, None] + 2 * np.pi * np.arange(period // 2 + 1)
        return np.abs(angles).ravel() / period, period + self.plants.states

    def gain(self, loop: int, frequencies: np.ndarray) -> np.ndarray:
        """The L for which S = (I + L)⁻¹ is the response at the injected frequency."""
        matrix, by_lag = self.plants.matrix[self.plant_of[loop]], self.plants.delays[self.plant_of[loop]]
        n, identity = self.plants.states, np.eye(self.inputs)
        period = self.plants.outputs // self.inputs
        sines = np.kron(np.exp(1j * np.outer(frequencies, np.arange(period)))[..., None], identity)
        turn = np.expm1(1e-300 + 1j * period * frequencies)[:, None, None]
        states = np.linalg.solve(turn * np.eye(n) - matrix[:n, :n], matrix[:n, n:] @ sines)
        return np.linalg.pinv(identity + sines.conj().mT @ (matrix[n:, :n] @ states + by_lag), 0) - identity
