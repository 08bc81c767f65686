"""A problem made ready for a kernel: fixed quantities folded in, the integrator and delay lines chosen."""

from __future__ import annotations

import math
from collections.abc import Sequence
from dataclasses import dataclass
from functools import cached_property, lru_cache
from typing import Any, NamedTuple

import numpy as np

from evocontrol.codegen.work import work
from evocontrol.errors import InputError
from evocontrol.integrate.exponential import Exponential, exponential
from evocontrol.integrate.forcing import Forcing, forcing_for
from evocontrol.integrate.integrators import STATE
from evocontrol.integrate.method import choose
from evocontrol.integrate.probes import same_plant
from evocontrol.integrate.rosenbrock import Rosenbrock, rosenbrock
from evocontrol.integrate.step_graph import Method, folded, motion, stepper, with_pasts
from evocontrol.integrate.subsamples import usual_cells, usual_subsamples
from evocontrol.model.scenarios import Scenarios, nominal
from evocontrol.model.traced import PAST, PRESENT, TracedProblem
from evocontrol.trace.graph import Graph
from evocontrol.trace.tracer import trace

MAX_DELAY_STEPS = 100_000
_MOST_ENTRIES = 2**20  # in the line of a delayed state, which has one for each cell
_USUAL_ATTEMPTS = 4  # of the adaptive method in each control step
_WHOLE = 1e-6  # a delay this near to a whole number of steps is one


class LoopDelay(NamedTuple):
    """A dead time: a fixed number of `steps`, or else a `column` of the scenarios, in seconds."""

    steps: float
    column: int | None
    capacity: int  # a power of two; 0 for no delay
    fractional: bool


@dataclass(frozen=True)
class ClosedLoop:
    """In its graphs, the situation holds only the quantities in `varying`, and then the delayed copies' values."""

    problem: TracedProblem
    varying: tuple[str, ...]
    delays: tuple[LoopDelay, ...]  # in the order of the problem's
    method: Method
    refinement: int  # times the usual integration steps
    subsamples: int = 1  # the intervals of a control step, after each of which the metrics look at the plant
    forcing: Forcing | None = None  # further intervals, for the steps within which the plant is forced
    subsampling: int = 1  # the factor in `subsamples` beyond the usual, which also tightens the adaptive method
    cells: int = 1  # equal parts of a control step, in each of which delayed copies are held; each has `subsamples`

    @property
    def input_delays(self) -> tuple[LoopDelay, ...]:
        return self.delays[: len(self.problem.interface.inputs)]

    @property
    def sensor_delays(self) -> tuple[LoopDelay, ...]:
        return self.delays[len(self.input_delays) :][: len(self.problem.interface.readings)]

    @property
    def copy_delays(self) -> tuple[LoopDelay, ...]:
        return self.delays[len(self.delays) - len(self.problem.copies) :]

    @property
    def _given(self) -> tuple[str, ...]:
        return with_pasts(self.problem, self.varying)

    @cached_property
    def fixed(self) -> dict[str, float]:
        return nominal(self.problem)

    def specialised(self, graph: Graph) -> Graph:
        return folded(self.problem, self._given, graph)

    @property
    def fixed_lengths(self) -> bool:
        return _fixed_lengths(self.delays)

    @cached_property
    def substeps(self) -> int:
        """The integration steps in each interval."""
        wanted = 1 if self.problem.discrete else self.method.substeps * self.refinement
        if self.method.name == "adaptive":  # it finds its own
            return 1
        least = self.cells * self.subsamples * (self.forcing.least if self.forcing else 1)
        return max(-(-wanted // least), self.refinement if self.forcing else 1)

    def stepper(self, share: float | None) -> Graph:
        """One integration step within this share of a control step; None if the share differs between scenarios."""
        length = share and share * self.problem.dt / (self.subsamples * self.substeps)
        return stepper(self.problem, self._given, self.method, length)

    @cached_property
    def dense_implicit(self) -> Rosenbrock | None:
        """The adaptive method, if it is to run as loops and not as a graph. Friction needs the graph's derivatives."""
        if self.method.name != "adaptive" or self.problem.contacts:
            return None
        method = rosenbrock(motion(self.problem, self._given))
        return method if method.is_dense else None

    @cached_property
    def advance_size(self) -> int:
        """The operations of an integration step."""
        return self.dense_implicit.dense_work if self.dense_implicit else len(self.stepper(1.0).operations)

    @property
    def exponential(self) -> Exponential:
        return exponential(motion(self.problem, self._given))

    @cached_property
    def schedule(self) -> Graph:
        return self.specialised(self.problem.schedule)

    @cached_property
    def sensing(self) -> Graph:
        return self.specialised(self.problem.sensing)

    @cached_property
    def begin(self) -> Graph:
        return self.specialised(self.problem.scoring.begin)

    @cached_property
    def update(self) -> Graph:
        """What is left to do at a step's end."""
        scoring = self.problem.scoring
        if scoring.intersample is None:
            return self.specialised(scoring.update)
        owned, fails_by_readings = set(scoring.intersample.owned), any(scoring.update.used(5, [-2]))

        def rest(*arguments: list[Any]) -> list[Any]:
            *accumulators, failed, succeeded = scoring.update(*arguments)
            accumulators = [
                arguments[-1][n] if n in owned else accumulator for n, accumulator in enumerate(accumulators)
            ]
            return [*accumulators, failed if fails_by_readings else 0.0, succeeded]

        return self.specialised(trace(rest, *scoring.update.arguments))

    @cached_property
    def intersample(self) -> Graph | None:
        """Its arguments leave out the state at the interval's middle, so that halving can fuse with what follows."""
        if (found := self.problem.scoring.intersample) is None:
            return None

        def look(*arguments: list[Any]) -> list[Any]:
            middle = [0.5 * (a + b) for a, b in zip(arguments[STATE], arguments[-2], strict=True)]
            return found.graph(*arguments[:-2], middle, *arguments[-2:])

        return self.specialised(trace(look, *found.graph.arguments[:-3], *found.graph.arguments[-2:]))

    @cached_property
    def actuate(self) -> Graph:
        """(commands, last positions) -> positions, then what the dead bands let through."""
        problem, inputs = self.problem, self.problem.interface.inputs

        def actuate(commands: Sequence[Any], before: Sequence[Any]) -> list[Any]:
            positions = [entry.limited(command) for entry, command in zip(inputs, commands, strict=True)]
            for index, entry in enumerate(inputs):
                if entry.rate is not None:
                    reach = entry.rate * problem.dt
                    positions[index] = np.clip(positions[index], before[index] - reach, before[index] + reach)
            pairs = zip(positions, problem.deadbands, strict=True)
            return positions + [value - np.clip(value, -band, band) if band else value for value, band in pairs]

        return trace(actuate, len(inputs), len(inputs))

    @property
    def ends_early(self) -> bool:
        return self.problem.scoring.can_fail or self.problem.scoring.can_succeed

    @property
    def _pieces(self) -> int:
        """In each cell."""
        copies = list(zip(self.problem.copies, self.copy_delays, strict=True))
        switches = [*self.input_delays, *self.sensor_delays, *(delay for c, delay in copies if c.kind != "state")]
        switches += [self.input_delays[copy.source] for copy, _ in copies if copy.kind == "input"]
        return 1 + sum(delay.fractional for delay in switches)

    @property
    def start_work(self) -> int:
        """Roughly how many operations it takes to go over to another scenario."""
        return self._pieces * self.exponential.matrix_work(self.method.doublings) if self.method.keeps_matrix else 0

    @cached_property
    def work(self) -> int:
        """Roughly how many operations a control step takes, without the controller."""
        problem = self.problem
        noises = sum(problem.reading.used(1)) + sum(problem.disturbing.used(1)) + len(problem.redraw_periods)
        graphs = (self.sensing, problem.reading, problem.interface.featurize, problem.disturbing, self.update)
        is_adaptive = self.method.name == "adaptive"
        attempts = _USUAL_ATTEMPTS * self.refinement * -(-self.method.substeps // self.subsamples) if is_adaptive else 1
        advance = self.advance_size if self.dense_implicit else work(self.stepper(1.0))
        interval = attempts * self.substeps * advance + (work(self.intersample) if self.intersample else 0)
        intervals = self.cells * self._pieces * self.subsamples * (self.forcing.mean if self.forcing else 1)
        return round(intervals * interval) + sum(map(work, graphs)) + 10 * (noises + 1)


_shared = lru_cache(maxsize=64)(ClosedLoop)


def closed_loop(
    problem: TracedProblem,
    scenarios: Scenarios,
    refinement: int = 1,
    subsampling: int = 1,
    like: TracedProblem | None = None,
) -> ClosedLoop:
    """The loop that can run these scenarios, with so many times the usual integration steps and subsamples.

    It is integrated `like` the problem that it is a variant of, if one is given. A variant that runs for longer than
    that problem must stop its clock.
    """
    names, is_variant, like = scenarios.names, like is not None, same_plant(like or problem)
    is_fixed = _delay_names(problem).isdisjoint(names)
    delays = _fixed_delays(problem, names) if is_fixed else _delays(problem, scenarios)
    method, cells = choose(like, scenarios, _fixed_lengths(delays)), usual_cells(like)
    if cells > 1:
        cells = min(cells << (refinement - 1).bit_length(), _MOST_ENTRIES // max(delay.capacity for delay in delays))
    looks_less = like.scoring.intersample is not None and problem.scoring.intersample is None
    usual, subsampling = (1, 1) if looks_less else (usual_subsamples(like), subsampling)
    forcing = forcing_for(like, scenarios, usual, stops=is_variant)
    subsamples = max(usual // cells, 1) * subsampling
    return _shared(problem, names, delays, method, refinement, subsamples, forcing, subsampling, cells)


def _fixed_lengths(delays: Sequence[LoopDelay]) -> bool:
    """Whether delays split a control step at the same places in every scenario."""
    return not any(delay.fractional and delay.column is not None for delay in delays)


@lru_cache(maxsize=64)
def _fixed_delays(problem: TracedProblem, names: tuple[str, ...]) -> tuple[LoopDelay, ...]:
    return _delays(problem, Scenarios(names, np.empty((0, len(names) + 1))))


@lru_cache(maxsize=64)
def _delay_names(problem: TracedProblem) -> frozenset[str]:
    return frozenset(problem.delays)


def _delays(problem: TracedProblem, scenarios: Scenarios) -> tuple[LoopDelay, ...]:
    if built_in := [name for name in scenarios.names if name not in problem.quantities]:
        raise InputError(f"{built_in[0]!r} cannot vary, because the plant's code needs it as a plain number.")
    if supplied := [name for name in scenarios.names if name.endswith((PAST, PRESENT))]:
        raise InputError(f"{supplied[0]!r} cannot be set, because it follows from the signal that is delayed.")
    fixed, of_copies = nominal(problem), {copy.delay for copy in problem.copies}

    def delay(name: str) -> LoopDelay:
        column = scenarios.names.index(name) if name in scenarios.names else None
        steps = np.atleast_1d(fixed.get(name, 0.0) if column is None else scenarios.table[:, column]) / problem.dt
        if not 0 <= steps.min() <= steps.max() <= MAX_DELAY_STEPS:
            worst = steps.min() if steps.min() < 0 else steps.max()
            raise InputError(
                f"{name} is {worst * problem.dt:g} s in some scenario. "
                f"A delay must be from 0 to {MAX_DELAY_STEPS:,} control steps."
            )
        fractional = bool(np.abs(steps - np.round(steps)).max() > _WHOLE)
        if fractional and problem.discrete:
            raise InputError(f"{name} must be a whole number of steps of {problem.dt:g} s, as the plant is discrete.")
        has_line = steps.max() > _WHOLE or name in of_copies
        capacity = 1 << (math.ceil(steps.max()) + 1).bit_length() if has_line else 0
        length = 0.0 if column is not None else float(steps[0] if fractional else round(steps[0]))
        return LoopDelay(length, column, capacity, fractional)

    return tuple(map(delay, problem.delays))
