"""A law's clocks, and the number of steps after which its Jacobian repeats.

A *clock* is any memory that a small change of the readings does not reach: a counter, a timer, a latch, a ramp to the
setpoint. No equation finds where a clock ends up, so it is run. Clocks come in too many forms to be told by their
values, and some never repeat, such as a count of all steps. So what is watched is the law's response to a nudge.
"""

from __future__ import annotations

from collections.abc import Iterator
from functools import lru_cache
from typing import NamedTuple

import numpy as np

from evocontrol.codegen.ir import Array
from evocontrol.codegen.jit import Compiled
from evocontrol.engine.blocks.base import Block
from evocontrol.linear.nyquist.algebra import State
from evocontrol.linear.running import SteppedLaws, each_group, new_code
from evocontrol.model.interface import Interface
from evocontrol.model.traced import MAX_PERIOD, TracedProblem

_SHORTEST_WATCH = 256  # steps for which clocks that do not repeat are watched, however short the episode
_LONGEST_WATCH = 2**16  # and however long it is
_NUDGE = 10  # times the step of a central difference, which lifts the response well clear of rounding
_SAME = 1e-6  # the share by which two responses may differ
_CREEP = 0.01  # the share by which a response that moves smoothly may change, and still count as resting
_MOST_TRIED = 16  # periods, of those that a response's autocorrelation suggests
# Lengths of further runs, in watches. Time that is added up in floats makes a tick slip now and then, ever more rarely.
_RETRIES = 1, 2, 4
_MOST_RECORDED = 2**22  # responses at once


class Clocks(NamedTuple):
    """What running each loop's clocks showed. Every array has a row for each loop."""

    memory: np.ndarray  # with the clocks run on
    reached: np.ndarray  # which memory is no clock
    period: np.ndarray  # of the Jacobians; 0 if they have none
    ticking: np.ndarray  # whether the clocks go on moving


def run_clocks(law: SteppedLaws, loops: np.ndarray, given: np.ndarray, problem: TracedProblem, again: bool) -> Clocks:
    """To the end of an episode, or until they repeat. Readings and other memory stay as given.

    Clocks that are run `again` have been to that end already. They stop at a step at which all sensors sample.
    """
    steps, beat = problem.steps, problem.sensor_period
    given, watch = given.copy(), min(max(steps, _SHORTEST_WATCH), _LONGEST_WATCH)
    reached, period = np.zeros((len(loops), law.memory_size), bool), np.zeros(len(loops), int)
    ticking, left = np.zeros(len(loops), bool), np.arange(len(loops))
    for lead in (max(0 if again else steps, _SHORTEST_WATCH), *(watch * times for times in _RETRIES)):
        memory, reached[left], cycles, _ = _watch(
            law, loops[left], given[left], reached[left], lead + -lead % beat, beat
        )
        given[left, law.readings :], ticking[left], period[left] = memory, cycles != 1, cycles == 1
        # Clocks that repeat need to be watched for only two rounds.
        lengths = np.where(cycles > 0, np.minimum(2 * cycles, _LONGEST_WATCH), watch)
        for length in np.unique(lengths[cycles != 1]):
            alike = left[(lengths == length) & (cycles != 1)]
            period[alike] = _watched_periods(law, loops[alike], given[alike], reached[alike], length)
        if not len(left := left[(period[left] == 0) & (cycles == 0)]):
            break
    return Clocks(given[:, law.readings :], reached, period, ticking)


def _watched_periods(
    law: SteppedLaws, loops: np.ndarray, given: np.ndarray, reached: np.ndarray, steps: int
) -> np.ndarray:
    """One loop is watched for all that have the same law and clocks. The others only confirm its period."""

    def responses(rows: np.ndarray, length: int) -> Iterator[np.ndarray]:
        for some in np.array_split(rows, -(-len(rows) * length // _MOST_RECORDED)):
            found = _watch(law, loops[some], given[some], reached[some], length, 1, recording=True)[3]
            with np.errstate(all="ignore"):
                yield found / (np.abs(found).max(axis=1, keepdims=True) + 1e-300)

    def periods_of(rows: np.ndarray) -> np.ndarray:
        return np.concatenate([_periods(each) for each in responses(rows, steps)])

    keys = np.column_stack([law.law_of(loops), reached, np.where(reached, 0.0, given[:, law.readings :])])
    _, watched, kind = np.unique(keys, axis=0, return_index=True, return_inverse=True)
    periods, others = periods_of(watched)[kind], np.setdiff1d(np.arange(len(loops)), watched)
    for period, rows in [(each, others[periods[others] == each]) for each in np.unique(periods[others]) if each]:
        brief = responses(rows, min(2 * period + _SHORTEST_WATCH // 4, steps))
        if len(doubtful := rows[~np.concatenate([_repeats(each, period) for each in brief])]):
            periods[doubtful] = periods_of(doubtful)
    return periods


def _periods(responses: np.ndarray) -> np.ndarray:
    """For each row, whose largest value is 1, a period with which it repeats, or 0."""
    spreads = np.ptp(responses, axis=1)
    periods, left = (spreads <= _SAME) * 1, np.flatnonzero(spreads > _SAME)
    while len(left):  # most rows have the first one's period
        for period in _likely_periods(responses[left[0]]):
            if _repeats(responses[left[:1]], period)[0]:
                periods[left[_repeats(responses[left], period)]] = period
                break
        left = left[1:][periods[left[1:]] == 0]
    creeping = np.flatnonzero((periods == 0) & (spreads <= _CREEP))
    periods[creeping] = np.abs(np.diff(responses[creeping])).max(axis=1) < spreads[creeping] / 2
    return periods


def _repeats(responses: np.ndarray, period: int) -> np.ndarray:
    return np.asarray(np.abs(responses[:, period:] - responses[:, :-period]).max(axis=1) <= _SAME)


def _likely_periods(response: np.ndarray) -> list[int]:
    """The shifts that leave the response nearly as it is, by its autocorrelation."""
    length, swing = len(response), response - response.mean()
    shifts = np.arange(2, min(length // 2, MAX_PERIOD) + 1)
    products = np.fft.irfft(np.abs(np.fft.rfft(swing, 2 * length)) ** 2)[shifts]
    energy = np.cumsum(swing**2)
    misfits = energy[length - 1 - shifts] + energy[-1] - energy[shifts - 1] - 2 * products
    likely: list[int] = shifts[misfits <= 1e-12 * (energy[-1] + length)][:_MOST_TRIED].tolist()
    return likely


def _watch(
    law: SteppedLaws,
    loops: np.ndarray,
    given: np.ndarray,
    reached: np.ndarray,
    steps: int,
    beat: int,
    recording: bool = False,
) -> tuple[np.ndarray, ...]:
    """The memory, which of it is reached, the clocks' cycle (0 if none was seen), and each step's response.

    Once the cycle is seen, it stops at the next multiple of `beat`.
    """
    size, responses = law.memory_size, np.empty((len(loops), steps * recording))
    nudges = _NUDGE * law.nudges(given) * _uneven(given.shape[1])
    values = np.hstack([np.zeros((len(loops), 1)), reached, given, nudges])
    more = np.array([recording, beat], np.int64), _uneven(size + law.inputs)[::-1].copy(), responses
    law.call(_watching(law.block, law.interface), loops, np.full(len(loops), steps), values[:, None], *more)
    memory = values[:, 1 + size + law.readings :][:, :size]
    return memory, values[:, 1 : 1 + size] > 0, values[:, 0].astype(int), responses


def _uneven(count: int) -> np.ndarray:
    """Weights near 1 that differ irregularly, so that no sum or difference of a few of them cancels."""
    return np.asarray(0.5 + np.sqrt(np.arange(count) + np.pi) * np.e % 1)


@lru_cache(maxsize=32)
def _watching(block: Block, interface: Interface) -> Compiled:
    """Each step is taken twice: nudged, and then plain. Memory in which the two differ is reached, and is held from
    then on. The clocks' cycle is found by Brent's method, which compares them with their values at a mark."""
    code, size, readings = new_code(), block.memory_size, len(interface.readings)
    width, features = size + len(interface.inputs), len(interface.features)
    marked, results, seen = code.array(size), code.array(2 * width), code.array(2 * features)
    step, since_mark, next_mark = (code.variable("i64", wide=False) for _ in range(3))
    with each_group(code, block, interface, 1 + 3 * size + 2 * readings) as group:
        is_recording, beat = Array(code.parameter("ptr"), "i64").first(2)
        recording = is_recording.differs(0)
        weights, responses = (Array(code.parameter("ptr"), "double") for _ in range(2))
        cycle, reached, given = group.values, group.values.after(1), group.values.after(1 + size)
        memory, nudges = given.after(readings), given.after(readings + size)
        with code.count(2) as plain:
            taken = [given[n] + code.select(plain.equals(0), nudges[n], 0.0) for n in range(readings)]
            for place, feature in enumerate(group.features(taken)):
                seen[plain * features + place] = feature
        step.set(0)
        next_mark.set(0)
        with code.loop() as leave_if:
            with code.when(step.get().equals(next_mark.get())):
                next_mark.set(2 * step.get() + 1)
                since_mark.set(0)
                with code.count(size) as index:
                    marked[index] = memory[index]
            with code.count(2) as plain:
                own = results.after(plain * width)
                with code.count(size) as index:
                    nudge = code.select(plain.equals(0), nudges[readings + index] * reached[index], 0.0)
                    own[index] = memory[index] + nudge
                commands = block.step(code, group.row, own, seen.after(plain * features).first(features))
                for place, command in enumerate(commands, size):
                    own[place] = command
            found, stepped = State(code, response=0.0, is_new=0.0), results.after(width)
            with code.count(size) as index:
                was_reached = reached[index] > 0
                is_reached = was_reached | results[index].differs(stepped[index])
                reached[index] = code.select(is_reached, 1.0, 0.0)
                memory[index] = code.select(is_reached, memory[index], stepped[index])
                found.set((is_reached ^ was_reached) | memory[index].differs(marked[index]), is_new=1.0)
            with code.when(recording):
                with code.count(width) as index:
                    found.set(response=code.fma(weights[index], results[index] - stepped[index], found.response))
                results[0] = found.response
                with code.count(code.lanes) as lane:
                    responses[group.copy_in(lane) * group.steps + step.get()] = results.lane(0)[lane]
            step.set(step.get() + 1)
            since_mark.set(since_mark.get() + 1)
            cycle[0] = code.select(
                cycle[0].equals(0.0) & found.is_new.equals(0.0), since_mark.get().to("double"), cycle[0]
            )
            goes_on = recording | code.any_lane(cycle[0].equals(0.0)) | (step.get() % beat).differs(0)
            leave_if(step.get().equals(group.steps) | ~goes_on)
    return Compiled(code, pointers=8)
