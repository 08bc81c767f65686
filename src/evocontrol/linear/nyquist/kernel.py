"""The compiled function that follows many loops' curves, and the calls of it."""

from __future__ import annotations

from collections.abc import Callable
from enum import IntEnum
from functools import cache
from typing import NamedTuple

import numpy as np

from evocontrol.codegen.ir import ALIGNMENT, Array, Code, Value
from evocontrol.codegen.jit import Compiled, address_of
from evocontrol.linear.nyquist.algebra import Index, Vector
from evocontrol.linear.nyquist.crossings import Crossings
from evocontrol.linear.nyquist.gain import LAW, PLANT, LiftedGain, LoopGain
from evocontrol.linear.nyquist.peaks import Peaks
from evocontrol.linear.nyquist.taps import LiftedTapGain, OneTap, TapGain
from evocontrol.linear.nyquist.walk import Walk
from evocontrol.linear.nyquist.winding import Nyquist
from evocontrol.linear.periodic import Lifted, Periodic
from evocontrol.linear.transfer import Loops, Tapped, tolerance

LANES = 8  # on any processor, since a lane's rounding may depend on its neighbours
_RESULTS = 5  # numbers that the kernel writes for each loop
_MOST_EIGENVALUES = 200  # of a closed loop with its delays, which decide its stability if rounding hides its curve
_WORTH_OPTIMISING = 1e10  # operations; by then, unoptimised code has lost as much time as optimising it takes


class Sought(IntEnum):
    STABILITY = 0  # the first of `Nyquist.results`
    PEAK = 1  # all of `Nyquist.results`
    CROSSINGS = 2  # `Crossings.results`


def follow(loops: Loops, sought: Sought, with_poles: bool = False) -> np.ndarray:
    """Three results × loops. `with_poles` adds those of `Nyquist.near_circle`."""
    kernel = _kernel(_at_inputs, loops.inputs, loops.lines, isinstance(loops, Lifted))
    has_fallback = (
        loops.inputs > 1
        and not (isinstance(loops, Lifted) or loops.lines)
        and _closed_states(loops) <= _MOST_EIGENVALUES
    )
    results = _run(kernel, loops, [sought, has_fallback], 0, _RESULTS)
    if sought != Sought.CROSSINGS and (undecided := np.isnan(results[0])).any():
        results[0, undecided] = Periodic.of_one_rate(loops.take(undecided)).growth
    return results[: _RESULTS if with_poles else 3]


def _closed_states(loops: Loops) -> float:
    """At most, with a state for each step by which an input or a reading is late."""
    plants = loops.plants
    lines = loops.inputs * (plants.delays.max() + plants.ages.max()) + plants.outputs * np.ptp(plants.delays, 1).max()
    return float(plants.states + loops.laws.states + lines)


def tap_peaks(loops: Tapped | Lifted, skew: float, together: bool = False, structured: bool = False) -> np.ndarray:
    """Of stable loops: curves × 2 × loops, with the peaks of S - `skew` and their frequencies.

    There is a curve for each tap, or if they are `together` one for their largest singular value. If `structured`,
    that is the least over all scalings of the taps.
    """
    settings = [False, together and loops.taps > 1, round(2 * skew), structured]
    curves = 1 if together else loops.taps
    return _at_taps_of(loops, settings, 2 * curves).reshape(curves, 2, -1)


def tap_crossings(loops: Tapped | Lifted) -> np.ndarray:
    """Of stable loops with one tap: the rows of `Crossings.results`, and then the gain crossover."""
    return _at_taps_of(loops, [True, False, 0, False], 4)


def _at_taps_of(loops: Tapped | Lifted, settings: list[int], results: int) -> np.ndarray:
    kernel = _kernel(_at_taps, loops.inputs, loops.lines, isinstance(loops, Lifted))
    return _run(kernel, loops, [loops.taps, *settings], TapGain.tap_space(loops.inputs, loops.taps), results)


def _run(kernel: _NyquistKernel, loops: Loops, settings: list[int], further_space: int, count: int) -> np.ndarray:
    groups, tables = -(-len(loops) // LANES), [loops.plants.table, loops.laws.table]
    # As `_emitted` reads it: two numbers, four for each system's `described`, each system's length, and the settings.
    job, place = [groups, loops.steps], LoopGain.own_space(loops.inputs) + further_space
    for system, table in zip((loops.plants, loops.laws), tables, strict=True):
        job += [system.states, system.outputs, system.matrix.shape[2], place]
        place += system.matrix.shape[2] + table.shape[1]
    job += [*(table.shape[1] for table in tables), *settings]
    numbers = np.concatenate([tolerance(loops.steps), *tables], axis=None)
    starts = 1 + np.stack(
        [loops.plant_of * tables[PLANT].shape[1], loops.law_of * tables[LAW].shape[1] + tables[PLANT].size]
    )
    starts = starts.take(np.arange(groups * LANES), axis=1, mode="clip").astype(np.int64, copy=False)
    space, results = np.empty(2 * LANES * place + ALIGNMENT // 8), np.empty((count, groups * LANES))
    aligned = space[-address_of(space) % ALIGNMENT // 8 :]
    arrays = np.array(job, np.int64), starts, numbers, aligned, results
    job_work = len(loops) * work(loops.inputs + loops.lines, sum(table.shape[1] for table in tables))
    kernel.ready_for(job_work)(*map(address_of, arrays))
    return results[:, : len(loops)]


def work(inputs: int, entries: int) -> float:
    """Roughly how many of a search's operations take as long as one curve, by the entries of its two matrices."""
    return 1200.0 * (90 + inputs * entries + 10 * inputs**3)


class _NyquistKernel:
    """Compiled without optimisation at first, which is enough for most runs, and optimised once that would pay."""

    def __init__(self, body: Callable[[_Job], None], inputs: int, lines: int, is_lifted: bool) -> None:
        self._code = _emitted(body, inputs, lines, is_lifted)
        self._compiled: dict[bool, Compiled] = {}
        self._work = 0.0

    def ready_for(self, work: float) -> Compiled:
        self._work += work
        if (unoptimised := self._work < _WORTH_OPTIMISING) not in self._compiled:
            self._compiled[unoptimised] = Compiled(self._code, pointers=5, unoptimised=unoptimised)
        return self._compiled[unoptimised]


_kernel = cache(_NyquistKernel)


class _Job(NamedTuple):
    """What a kernel's body is given for each group of loops, whose systems are triangular by then."""

    gain: LoopGain
    settings: Array
    steps: Value
    tolerance: Value
    put: Callable[[Index, Value], None]  # a row of the results


def _emitted(body: Callable[[_Job], None], inputs: int, lines: int, is_lifted: bool) -> Code:
    code = Code("double", LANES)
    job, starts = (Array(code.parameter("ptr"), "i64") for _ in range(2))
    numbers = Array(code.parameter("ptr"), "double")
    space, results = (Array(code.parameter("ptr"), "double", wide=True) for _ in range(2))
    (groups, steps), lengths = job.first(2), job.after(10)
    gain = (LiftedGain if is_lifted else LoopGain)(inputs, job.after(2), Vector(space), lines=lines)
    with code.count(groups) as group:
        with code.count(2) as number:
            system = gain.system(number)
            _load(system.matrix.entries, lengths[number], numbers, starts.after((number * groups + group) * LANES))
            system.triangulate()

        def put(row: Index, value: Value) -> None:
            results[row * groups + group] = value

        body(_Job(gain, job.after(12), steps.to("double"), numbers[0], put))
    return code


def _at_inputs(job: _Job) -> None:
    sought, has_fallback = job.settings.first(2)
    for row, value in enumerate(_followed(job.gain, sought, has_fallback, job.steps, job.tolerance)):
        job.put(row, value)


def _at_taps(job: _Job) -> None:
    code, (taps, for_crossings, together, twice_the_skew, is_structured) = job.steps.code, job.settings.first(5)
    kind = LiftedTapGain if isinstance(job.gain, LiftedGain) else TapGain
    gain, for_crossings = (
        kind(job.gain.inputs, job.gain.sizes, job.gain.space, taps, together.differs(0), lines=job.gain.lines),
        for_crossings.differs(0),
    )
    walk = Walk(job.steps, job.tolerance, gain.delays()[1])
    peaks = Peaks(walk, gain, (twice_the_skew.to("double") * 0.5).widen(), is_structured.differs(0))
    crossings = Crossings(walk, OneTap(gain))
    with code.loop() as leave_if:
        frequency, walking = peaks.frequency, walk.goes_on & ~peaks.probing
        leave_if(~code.any_lane(walking | peaks.probing))
        determinant, pole_distance, is_blurred = gain.respond(frequency, walk.growth_at(frequency))
        verdict = code.either(
            for_crossings, lambda: crossings.take(is_blurred), lambda: peaks.take(frequency, determinant, is_blurred)
        )
        walk.advance(walking, verdict[0], verdict[1], pole_distance)
    with code.when(for_crossings):
        for row, value in enumerate([*crossings.results(), crossings.crossover]):
            job.put(row, value)
    with code.when(~for_crossings), code.count(peaks.curves) as curve:
        for row, value in enumerate(peaks.result(curve)):
            job.put(2 * curve + row, value)


def _load(entries: Vector, length: Value, numbers: Array, starts: Array) -> None:
    code = entries.code
    with code.count(length) as index:
        pair = entries.after(index).array
        pair[1] = 0.0
        with code.count(LANES) as lane:
            pair.lane(0)[lane] = numbers[starts[lane] + index]


def _followed(gain: LoopGain, sought: Value, has_fallback: Value, steps: Value, tolerance: Value) -> list[Value]:
    code, (shortest, longest) = steps.code, gain.delays()
    walk = Walk(steps, tolerance, longest)
    nyquist, crossings = Nyquist(walk, gain, shortest, has_fallback.differs(0)), Crossings(walk, gain)
    for_crossings, for_peak = sought.equals(Sought.CROSSINGS), sought.equals(Sought.PEAK)
    with code.loop() as leave_if:
        probing = nyquist.dips.probing
        walking = walk.goes_on & ~probing
        leave_if(~code.any_lane(walking | probing))
        frequency = code.select(probing, nyquist.dips.frequency, walk.ahead)
        (growth,) = code.either(
            for_crossings, lambda: [walk.growth_at(frequency)], lambda: [code.select(probing, 0.0, tolerance)]
        )
        size, pole_distance = gain.evaluate(frequency, growth)
        difference = gain.close()
        verdict = code.either(
            for_crossings, crossings.take, lambda: nyquist.take(frequency, difference, size, for_peak)
        )
        walk.advance(walking, verdict[0], verdict[1], pole_distance)
    return [*code.either(for_crossings, crossings.results, lambda: nyquist.results(steps)), *nyquist.near_circle()]
