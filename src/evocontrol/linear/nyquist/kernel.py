"""The compiled function that follows many loops' curves, and the calls of it."""

from __future__ import annotations

from enum import IntEnum
from functools import cache

import numpy as np

from evocontrol.codegen.ir import ALIGNMENT, Array, Code, Value
from evocontrol.codegen.jit import Compiled, address_of
from evocontrol.linear.nyquist.algebra import Vector
from evocontrol.linear.nyquist.crossings import Crossings
from evocontrol.linear.nyquist.gain import LAW, PLANT, Gain, LiftedGain
from evocontrol.linear.nyquist.walk import Walk
from evocontrol.linear.nyquist.winding import Nyquist
from evocontrol.linear.periodic import Lifted
from evocontrol.linear.transfer import Loops, tolerance

LANES = 8  # on any processor, since a lane's rounding may depend on its neighbours
_RESULTS = 5
_WORTH_CARE = 1e10  # operations; by then, haste has lost as much time as a careful compile takes


class Sought(IntEnum):
    STABILITY = 0  # the first of `Nyquist.results`
    PEAK = 1  # all of `Nyquist.results`
    CROSSINGS = 2  # `Crossings.results`


def follow(loops: Loops, sought: Sought, with_poles: bool = False) -> np.ndarray:
    """Three results × loops. `with_poles` adds those of `Nyquist.near_circle`."""
    inputs, groups = loops.laws.outputs, -(-len(loops) // LANES)
    tables = [loops.plants.table, loops.laws.table]
    # As `_emitted` reads it: three numbers, four for each system's `described`, and each system's length.
    job, place = [groups, sought, loops.steps], Gain.own_space(inputs)
    for system, table in zip((loops.plants, loops.laws), tables, strict=True):
        job += [system.states, system.outputs, system.matrix.shape[2], place]
        place += system.matrix.shape[2] + table.shape[1]
    job += [table.shape[1] for table in tables]
    numbers = np.concatenate([tolerance(loops.steps), *tables], axis=None)
    starts = 1 + np.stack(
        [loops.plant_of * tables[PLANT].shape[1], loops.law_of * tables[LAW].shape[1] + tables[PLANT].size]
    )
    starts = starts.take(np.arange(groups * LANES), axis=1, mode="clip").astype(np.int64, copy=False)
    space, results = np.empty(2 * LANES * place + ALIGNMENT // 8), np.empty((_RESULTS, groups * LANES))
    aligned = space[-address_of(space) % ALIGNMENT // 8 :]
    arrays = np.array(job, np.int64), starts, numbers, aligned, results
    job_work = len(loops) * work(inputs, sum(table.shape[1] for table in tables))
    _kernel(inputs, LiftedGain if isinstance(loops, Lifted) else Gain).ready_for(job_work)(*map(address_of, arrays))
    return results[: _RESULTS if with_poles else 3, : len(loops)]


def work(inputs: int, entries: int) -> float:
    """Roughly how many of a search's operations take as long as one curve, by the entries of its two matrices."""
    return 1200.0 * (90 + inputs * entries + 10 * inputs**3)


class _Kernel:
    """Compiled in haste, which is enough for most runs, and again with care once that has been outrun."""

    def __init__(self, inputs: int, kind: type[Gain]) -> None:
        self._code = _emitted(inputs, kind)
        self._compiled: dict[bool, Compiled] = {}
        self._work = 0.0

    def ready_for(self, work: float) -> Compiled:
        self._work += work
        if (unoptimised := self._work < _WORTH_CARE) not in self._compiled:
            self._compiled[unoptimised] = Compiled(self._code, pointers=5, unoptimised=unoptimised)
        return self._compiled[unoptimised]


_kernel = cache(_Kernel)


def _emitted(inputs: int, kind: type[Gain]) -> Code:
    code = Code("double", LANES)
    job, starts = (Array(code.parameter("ptr"), "i64") for _ in range(2))
    numbers = Array(code.parameter("ptr"), "double")
    space, results = (Array(code.parameter("ptr"), "double", wide=True) for _ in range(2))
    (groups, sought, steps), gain, lengths = job.first(3), kind(inputs, job.after(3), Vector(space)), job.after(11)
    with code.count(groups) as group:
        with code.count(2) as number:
            system = gain.system(number)
            _load(system.matrix.entries, lengths[number], numbers, starts.after((number * groups + group) * LANES))
            system.triangulate()
        for row, value in enumerate(_followed(gain, sought, steps.to("double"), numbers[0])):
            results[row * groups + group] = value
    return code


def _load(entries: Vector, length: Value, numbers: Array, starts: Array) -> None:
    code = entries.code
    with code.count(length) as index:
        pair = entries.after(index).array
        pair[1] = 0.0
        with code.count(LANES) as lane:
            pair.lane(0)[lane] = numbers[starts[lane] + index]


def _followed(gain: Gain, sought: Value, steps: Value, tolerance: Value) -> list[Value]:
    code, (shortest, longest) = steps.code, gain.delays()
    walk = Walk(steps, tolerance, longest)
    nyquist, crossings = Nyquist(walk, gain, shortest), Crossings(walk, gain)
    for_crossings, for_peak = sought.equals(Sought.CROSSINGS), sought.equals(Sought.PEAK)
    with code.loop() as leave_if:
        probing = nyquist.dips.probing
        walking = walk.goes_on & ~probing
        leave_if(~code.any_lane(walking | probing))
        frequency = code.select(probing, nyquist.dips.frequency, walk.ahead)
        (growth,) = code.either(
            for_crossings, lambda: [crossings.growth], lambda: [code.select(probing, 0.0, tolerance)]
        )
        size, pole_distance = gain.evaluate(frequency, growth)
        difference = gain.close()
        verdict = code.either(
            for_crossings, crossings.take, lambda: nyquist.take(frequency, difference, size, for_peak)
        )
        walk.advance(walking, verdict[0], verdict[1], pole_distance)
    return [*code.either(for_crossings, crossings.results, lambda: nyquist.results(steps)), *nyquist.near_circle()]
