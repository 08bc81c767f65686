"""Loops whose law repeats over several steps, such as one with a slow outer loop and a fast inner one.

Commands that are all held for some steps make a loop at that slower rate. What still varies from step to step is a
periodic system. Its stability is that of its monodromy matrix, and its frequency response is what a sine that is
injected at the break gives at its own frequency.
"""

from __future__ import annotations

import math
from collections.abc import Sequence
from dataclasses import dataclass, replace
from functools import cached_property

import numpy as np

from evocontrol.errors import InputError
from evocontrol.linear.transfer import Loops, Transfer, tolerance

MAX_STATES = 1000  # of a periodic loop, with one for each step of delay
_HELD = 1e-7  # a command that changes by less than this share of its size has been held
_GAIN_STRIDE = 0.2  # the first steps of the search for a gain margin, in the gain's logarithm
_MOST_GAIN = np.log(1e4)  # where that search ends, and the margin counts as infinite
_LONGEST_RESONANT = 128  # steps of a period; over a longer one, a swing that is not about to grow anyway dies out
_NEAR = 0.02  # how far the suspected margin is usually off, in its logarithm
_PRECISION = 1e-4  # and how far the result may be


def changes(jacobians: np.ndarray, reading_sizes: np.ndarray) -> np.ndarray:
    """From laws × steps × Jacobians, as laws × steps × inputs: whether a command may differ from the one before.

    Random readings are put through each law, for two periods.
    """
    (count, period, results, given), rng = jacobians.shape, np.random.default_rng(0)
    size = given - len(reading_sizes)
    memory, commands = np.tile(rng.normal(size=(size, 1)), (count, 1, 1)), np.empty((count, 2 * period, results - size))
    for step in range(2 * period):
        own, readings = jacobians[:, step % period], rng.normal(size=len(reading_sizes)) * reading_sizes
        after = own[..., len(readings) :] @ memory + (own[..., : len(readings)] @ readings)[..., None]
        commands[:, step], memory = after[:, : results - size, 0], after[:, results - size :]
    late = commands[:, period - 1 :]
    return np.asarray(np.abs(np.diff(late, axis=1)) > _HELD * np.abs(late).max(axis=1, keepdims=True))


def holds(changing: np.ndarray) -> np.ndarray:
    """From laws × steps of `changes`, as laws × 2: for how many steps the signal is held, and its first new step."""
    period, first = changing.shape[1], changing.argmax(axis=1)
    every = np.gcd(np.gcd.reduce((np.arange(period) - first[:, None]) * changing, axis=1), period)
    return np.column_stack([every, first % every])


def with_sensor_holds(jacobians: np.ndarray, slow_sensors: Sequence[tuple[int, int]]) -> np.ndarray:
    """Laws × steps × Jacobians, with more memory for each slow sensor that is read. All sample at the first step."""
    if not (slow := [(place, every) for place, every in slow_sensors if jacobians[..., place].any()]):
        return jacobians
    steps = np.arange(math.lcm(jacobians.shape[1], *(every for _, every in slow)))
    held = np.pad(jacobians[:, steps % jacobians.shape[1]], ((0, 0), (0, 0), (0, len(slow)), (0, len(slow))))
    for memory, (place, every) in enumerate(slow, -len(slow)):
        held[:, :, memory, place], between = 1.0, steps % every > 0
        held[:, between, :, memory], held[:, between, :, place] = held[:, between, :, place], 0.0
    return held


def slower(jacobians: np.ndarray, inputs: int, every: int, first: int) -> np.ndarray:
    """Laws' Jacobians from one new command to the next. The readings run from that step backwards."""
    count, period, results, given = jacobians.shape
    size = results - inputs
    readings = given - size
    blocks = np.roll(jacobians, every - 1 - first, axis=1).reshape(count, period // every, every, results, given)
    after = (
        np.eye(results, every * readings + size, every * readings - inputs) * (np.arange(results) >= inputs)[:, None]
    )
    for step in range(every):
        own, lag = blocks[:, :, step], every - 1 - step
        after = own[..., readings:] @ after[..., inputs:, :]
        after[..., lag * readings : (lag + 1) * readings] += own[..., :readings]
    return after


def _needed(is_read: np.ndarray, links: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """From steps × states that are read, those that lead to one: their numbers, and which of those are not padding."""
    needed, total = is_read.copy(), 0
    while total < (total := needed.sum()):
        for step in reversed(range(len(needed))):
            needed[step] |= links[needed[(step + 1) % len(needed)]].any(axis=0)
    numbers = np.argsort(~needed, axis=1, kind="stable")[:, : needed.sum(axis=1).max()]
    return numbers, np.take_along_axis(needed, numbers, 1)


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
    direct: np.ndarray | None = None  # what an injection adds at once to the other signals, as to those downstream

    @classmethod
    def of(cls, plants: Transfer, jacobians: np.ndarray, steps: int, taps: int = 0) -> Periodic:
        """Each plant under its own law, broken at its inputs and then at its taps. Outputs that it does not read are
        `shown`."""
        count, n, inputs = len(jacobians), plants.states, plants.delays.shape[2]
        memory = jacobians.shape[2] - inputs - taps
        readings = jacobians.shape[3] - memory - taps
        of_readings, injected, of_memory = np.split(jacobians, [readings, readings + taps], axis=3)
        # What all readings are late by is counted at the inputs, which makes the same loop with fewer states.
        sent = plants.delays[:, :readings].min(axis=1).astype(int)
        seen = plants.delays[:, :readings, 0].astype(int) - sent[:, :1]
        # A delay is a line of states for each signal, from the newest value to the oldest.
        ages = sent[:, None] + plants.ages
        line_lengths = np.concatenate([ages.max(axis=(0, 1)), seen.max(axis=0)])
        starts = n + memory + np.cumsum(line_lengths) - line_lengths
        if (size := n + memory + line_lengths.sum()) > MAX_STATES:
            raise InputError(
                f"This loop runs at several rates, and with each step of delay it has {size:,} states. "
                f"The limit is {MAX_STATES:,}. Use a longer dt, or one rate."
            )
        # A signal is a row of weights on the state and then on the inputs, which come after the break.
        units = np.eye(size + inputs)

        def late(present: np.ndarray, lines: slice, ages: np.ndarray) -> np.ndarray:
            return np.where(ages[..., None] > 0, units[starts[lines] + ages - 1], present)

        x = np.broadcast_to(units[:n], (count, n, size + inputs))
        moves = plants.matrix @ np.hstack([x, *(late(units[size:], slice(inputs), age) for age in ages.swapaxes(0, 1))])
        read, shown = moves[:, n : n + readings], moves[:, n + readings :]
        results = of_readings @ late(read, slice(inputs, None), seen)[:, None]
        results[..., n : n + memory] += of_memory
        after = np.tile(np.roll(units, 1, axis=0)[:size], (count, 1, 1))  # each line moves on
        after[:, :n], after[:, n : n + memory] = x + moves[:, :n], 0.0
        after[:, starts[:inputs]], has_line = units[size:], line_lengths[inputs:] > 0
        after[:, starts[inputs:][has_line]] = read[:, has_line]

        # A slow loop reads few of the values in its line, so each step keeps only the states that are ever read.
        is_read = results[..., :size].any(axis=0).any(axis=1)
        is_read[0] |= shown[..., :size].any(axis=(0, 1))
        is_read[:, : n + memory] = True
        now, is_used = _needed(is_read, np.asarray(after[..., :size].any(axis=0)))
        if (now == now[0]).all() and is_used.all():  # as with short delays; one step then stands for all
            now, is_used, results = now[:1], is_used[:1], results.take(now[0], axis=3)
        else:
            results = np.take_along_axis(results, now[None, :, None], 3)
        then, stays = np.roll(now, -1, axis=0), np.roll(is_used, -1, axis=0)[..., None]
        b, c = after[..., size:].take(then, axis=1) * stays, results[:, :, : inputs + taps]
        a = b @ c[:, :, :inputs]
        a += after.reshape(count, -1).take(then[..., None] * (size + inputs) + now[:, None], axis=1) * stays
        a[:, :, n : n + memory] = results[:, :, inputs + taps :]
        b, shown = np.broadcast_to(b, (*a.shape[:3], inputs)), shown[..., now[0]] + shown[..., size:] @ c[:, 0, :inputs]
        if not taps:
            return cls(a, b, c, shown, steps)
        from_taps = b @ injected[:, :, :inputs]
        from_taps[:, :, n : n + memory] += injected[:, :, inputs + taps :]
        direct = np.pad(injected[:, :, : inputs + taps], ((0, 0), (0, 0), (0, 0), (inputs, 0))) * (
            1 - np.eye(inputs + taps)
        )
        return cls(a, np.concatenate([b, from_taps], axis=3), c, shown, steps, direct)

    @classmethod
    def of_one_rate(cls, loops: Loops) -> Periodic:
        """The same loops closed, with each step of delay as a state."""
        laws, memory = loops.laws.matrix[loops.law_of], loops.laws.states
        laws[:, :memory, :memory] += np.eye(memory)
        return cls.of(
            loops.plants.take(loops.plant_of), np.roll(laws, (-memory, -memory), (1, 2))[:, None], loops.steps
        )

    def __len__(self) -> int:
        return len(self.a)

    @property
    def period(self) -> int:
        return self.a.shape[1]

    @property
    def inputs(self) -> int:
        return self.c.shape[2]

    def take(self, chosen: np.ndarray) -> Periodic:
        direct = None if self.direct is None else self.direct[chosen]
        return Periodic(self.a[chosen], self.b[chosen], self.c[chosen], self.shown[chosen], self.steps, direct)

    def broken_at(self, signals: list[int], every: int = 1, first: int = 0) -> Periodic:
        """With the other signals closed. Those that are held for `every` steps from `first` are broken at that rate."""
        a, b, c = (
            (np.roll(each, -first, axis=1) if first else each).reshape(len(self), -1, every, *each.shape[2:])
            for each in (self.a, self.b[..., signals], self.c[:, :, signals])
        )
        move, push = a[:, :, 0], b[:, :, 0]
        for step in range(1, every):
            move, push = a[:, :, step] @ move, a[:, :, step] @ push + b[:, :, step]
        direct = None if self.direct is None else self.direct[:, first::every][:, :, signals][..., signals]
        return Periodic(move, push, c[:, :, 0], self.shown[:, :0], max(self.steps // every, 1), direct)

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
    def over_a_period(self) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
        """The b, c and d of the lifted system, whose inputs and outputs are those of each step of a period."""
        count, period, size, inputs = self.b.shape
        state = np.tile(np.eye(size, size + period * inputs), (count, 1, 1))
        signals = np.zeros((count, period, inputs, state.shape[2]))
        for step in range(period):
            known = size + step * inputs
            signals[:, step, :, :known] = self.c[:, step] @ state[..., :known]
            if self.direct is not None:
                signals[:, step, :, known : known + inputs] = self.direct[:, step]
            state[..., :known] = self.a[:, step] @ state[..., :known]
            state[..., known : known + inputs] = self.b[:, step]
        c, d = np.split(signals.reshape(count, period * inputs, -1), [size], axis=2)
        return state[..., size:], c, d

    @cached_property
    def lifted(self) -> Lifted:
        (pushes, signals, direct), numbers = self.over_a_period, np.arange(len(self))
        direct = direct.reshape(len(self), self.period, self.inputs, self.period, self.inputs)
        by_lag = np.hstack([np.trace(direct, -lag, 1, 3) for lag in range(self.period)])
        top = np.concatenate([self.monodromy - np.eye(self.a.shape[2]), pushes], axis=2)
        bottom = np.pad(signals / self.period, ((0, 0), (0, 0), (0, pushes.shape[2])))
        no_law = Transfer(np.zeros((1, self.inputs, 1)), np.zeros((1, self.inputs, 1)))
        return Lifted(
            Transfer.of(np.hstack([top, bottom]), by_lag / self.period), no_law, numbers, 0 * numbers, self.steps
        )

    def _real_edge(self) -> np.ndarray:
        """Of loops with one break: the least change of the gain's logarithm that puts a multiplier at 1 or -1.

        A swing that keeps time with the period is unstable over a narrow range of gains, which a search may miss.
        """
        (b, c, d), identity, gains = self.over_a_period, np.eye(self.a.shape[2]), []
        for z in np.array([1, -1]) * np.exp(tolerance(self.periods)):
            factors = np.linalg.eigvals(c @ np.linalg.solve(z * identity - self.monodromy, b) + d)
            with np.errstate(all="ignore"):
                gains.append(np.where(factors.imag == 0, np.abs(np.log(1 + 1 / factors.real)), np.inf))
        least = np.fmin.reduce(np.hstack(gains), axis=1, initial=np.inf)
        return np.where(least < _MOST_GAIN, least, np.inf)

    def gain_margin(self, suspected: np.ndarray) -> np.ndarray:
        """Of stable loops with one break, as a logarithm. The gain is moved both ways until the loop is unstable.

        The `suspected` margin, which the frequency response gives, is tried too, lest a narrow range be stepped over.
        """

        def is_unstable(rows: np.ndarray, changes: np.ndarray) -> np.ndarray:
            some = self.take(rows)
            return replace(some, a=some.a + np.expm1(changes)[:, None, None, None] * (some.b @ some.c)).growth > 0

        # Each loop stands twice: for a rising gain, and for a falling one.
        loops, signs = np.tile(np.arange(len(self)), 2), np.repeat([1.0, -1.0], len(self))
        good, bad, marks = np.zeros(len(loops)), np.full(len(loops), np.inf), np.tile(suspected, 2)
        edge = self._real_edge() if self.period <= _LONGEST_RESONANT else np.full(len(self), np.inf)

        def attempt(rows: np.ndarray, tried: np.ndarray) -> None:
            failed = is_unstable(loops[rows], signs[rows] * tried)
            good[rows[~failed]], bad[rows[failed]] = tried[~failed], tried[failed]

        def undecided() -> np.ndarray:
            return np.asarray(good < np.tile(np.minimum(bad.reshape(2, -1).min(axis=0), edge), 2))

        while len(rows := np.flatnonzero(undecided() & (bad == np.inf) & (good < _MOST_GAIN))):
            ahead = np.minimum(good[rows] + _GAIN_STRIDE * np.maximum(good[rows] - 1, 1), _MOST_GAIN)
            mark = np.where(good[rows] < marks[rows] - _NEAR, marks[rows] - _NEAR, marks[rows] + _NEAR)
            attempt(rows, np.where(good[rows] < mark, np.minimum(ahead, mark), ahead))
        while len(rows := np.flatnonzero(undecided() & (bad < np.inf) & (bad - good > 2 * _PRECISION))):
            attempt(rows, (good[rows] + bad[rows]) / 2)
        found = np.where(bad - good <= 2 * _PRECISION, (good + bad) / 2, bad)
        return np.asarray(np.minimum(found.reshape(2, -1).min(axis=0), edge))


class Lifted(Loops):
    """Periodic loops as the curve's kernel takes them: each step of a period is an input and an output of its own.

    The loops are closed already, so `plants` holds them whole and the laws are empty. In place of delays, `plants`
    has the response within a period, by the steps since the injection. Outputs are divided by the period.
    """

    @property
    def taps(self) -> int:
        return self.inputs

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
