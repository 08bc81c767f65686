"""A problem as plain data: all that the engine, the analysis and a run folder need of it.

Most graphs here begin with the same three arguments, the *situation*: the clock (step number, time), the
scenario's quantities, and one uniform draw for each of `redraw_periods`.
"""

from __future__ import annotations

import math
from collections.abc import Sequence
from typing import Any, Literal, NamedTuple

import msgspec
import numpy as np

from evocontrol.model.interface import Interface, check_shape
from evocontrol.model.margins import MARGINS, UNSTABLE_PEAK, Bandwidth, Instability
from evocontrol.model.picture import Picture
from evocontrol.trace.graph import Graph

MAX_STEPS = 10_000_000  # float32 counts whole steps exactly up to 2**24
MAX_SUBSTEPS = 10_000
MAX_PERIOD = 1000  # steps after which a loop with several rates repeats
DELAY, PAST, PRESENT = ".delay", ".past", ".present"  # what the quantities of a `DelayedCopy` add to its name


class MarginKey(NamedTuple):
    """Which margin is meant."""

    name: str
    at: tuple[str, ...] = ()  # where the loop is broken; by default at the plant's inputs
    is_highest: bool = False  # of a bandwidth that is limited from above: the highest of a scenario's operating points


class Measure(msgspec.Struct, frozen=True):
    """One number for each scenario, and how those become one."""

    label: str
    source: int | str  # an output of the `finish` graph, or the name of a margin
    combine: Literal["mean", "sum", "max", "min", "quantile"]
    level: float = 0.0
    given: tuple[tuple[str, float], ...] = ()
    ceiling: float | None = None
    opens: float = 0.0  # when its window opens, in steps; the latest, if it has several
    at: tuple[str, ...] = ()  # of a margin: where the loop is broken
    # A stand-in is the stability that takes the place of a stated margin which asks for nothing.
    origin: Literal["stated", "default", "stand-in"] = "stated"

    @property
    def margin(self) -> MarginKey | None:
        if not isinstance(self.source, str):
            return None
        return MarginKey(self.source, self.at, self.source == Bandwidth.__name__ and self.combine == "max")

    def grades_instability(self, value: float) -> bool:
        """Whether this value is no margin, but the grade that a search gives a loop without one."""
        if not (key := self.margin) or key.name == Instability.__name__:
            return False
        return value >= UNSTABLE_PEAK if MARGINS[key.name].is_peak or key.is_highest else value < 0


class MeasureFormula(msgspec.Struct, frozen=True):
    label: str
    graph: Graph  # (measures) -> one number

    @property
    def lone_measure(self) -> int | None:
        """The measure's place, if the formula is nothing but one measure."""
        (output,) = self.graph.outputs
        return output if output < self.graph.arguments[0] else None


class Limit(msgspec.Struct, frozen=True):
    formula: MeasureFormula
    sense: Literal["<=", ">="]
    limit: float


class Contact(msgspec.Struct, frozen=True):
    """Where friction acts."""

    state: int  # the speed that it slows
    breakaway: float


class DelayedCopy(msgspec.Struct, frozen=True):
    """A param that is another signal's past.

    In the graphs it is `past + present * source`, where both are quantities. They are 0 and 1, which gives the plant
    without its dead time and with the same equilibria. The engine sets `present` to 0, and supplies `past` as it runs.
    """

    name: str
    kind: Literal["input", "state", "param"]
    source: int  # its place among those

    @property
    def delay(self) -> str:
        return self.name + DELAY

    @property
    def past(self) -> str:
        return self.name + PAST

    @property
    def present(self) -> str:
        return self.name + PRESENT


class Intersample(msgspec.Struct, frozen=True):
    """How scoring follows a continuous plant between two samples. It runs after each interval of a control step."""

    # (snapshot, accumulators, state at the interval's middle and beginning, (begin, end)) -> accumulators, failed
    graph: Graph
    owned: tuple[int, ...]  # the accumulators that it alone keeps; the others are also updated at the step's end


class Scoring(msgspec.Struct, frozen=True):
    """How episodes end and what they are worth. A *snapshot* is the situation, state, inputs and readings."""

    begin: Graph  # (snapshot) -> accumulators
    update: Graph  # (snapshot, accumulators) -> next accumulators, failed, succeeded
    finish: Graph  # (accumulators, (steps, outcome)) -> metrics
    can_fail: bool
    can_succeed: bool
    measures: tuple[Measure, ...]
    objective: MeasureFormula | None
    requirements: tuple[Limit, ...]
    limits_failures: bool = False  # a requirement on Failed() says how many episodes may fail
    intersample: Intersample | None = None  # without it, `update` is all there is
    is_sampled_only: bool = True  # false for any problem traced since version 0.3, even if it needs no `intersample`

    @property
    def in_cost(self) -> list[bool]:
        """For each measure, whether the cost depends on it."""
        return self.objective.graph.used(0) if self.objective else [False] * len(self.measures)

    def cost(self, measures: Sequence[Any]) -> Any:
        return self.objective.graph(measures)[0] if self.objective else 0.0


class TracedProblem(msgspec.Struct, frozen=True, eq=False, weakref=True, kw_only=True):
    name: str
    interface: Interface
    steps: int
    discrete: bool
    substeps: int | None
    rank: Literal["safety", "cost"]
    stop_at: float | None
    states: tuple[str, ...]
    params: tuple[str, ...]
    units: dict[str, str]
    # The numbers that make a scenario: start states first, then params, setpoints and delays.
    quantities: tuple[str, ...]
    built_in: tuple[str, ...]  # params that the plant's code needs as plain numbers, so that none can vary
    draw: Graph  # (one uniform draw for each quantity) -> quantities
    cases: tuple[dict[str, float], ...]
    redraw_periods: tuple[float, ...]
    schedule: Graph  # (situation) -> params, setpoints
    dynamics: Graph  # (situation, state, inputs) -> derivatives, or the next state
    sensing: Graph  # (situation, state, inputs) -> true readings
    reading: Graph  # (true readings, one uniform draw for each) -> readings, with noise and rounding
    disturbing: Graph  # (inputs, one uniform draw for each) -> inputs with noise
    resolutions: tuple[float, ...]
    deadbands: tuple[float, ...]
    scoring: Scoring
    pass_rate: float = 0.999
    trials: tuple[TracedProblem, ...] = ()
    picture: Picture | None = None
    # `dynamics` leaves friction out. This has it, with a further input for each contact: its force over its size.
    dynamics_with_friction: Graph | None = msgspec.field(default=None, name="rubbing")
    contacts: tuple[Contact, ...] = ()
    copies: tuple[DelayedCopy, ...] = ()
    slow_sensors: tuple[tuple[int, int], ...] = ()  # each one's place, and the steps from one reading to the next

    @property
    def motion(self) -> Graph:
        """The equations that are integrated."""
        return self.dynamics_with_friction or self.dynamics

    @property
    def delays(self) -> tuple[str, ...]:
        """The quantities that are dead times: of the actuators, the sensors and then the copies."""
        hardware = *map(input_delay, self.interface.input_names), *map(sensor_delay, self.interface.readings)
        return *hardware, *(copy.delay for copy in self.copies)

    @property
    def sensor_period(self) -> int:
        """The steps after which all sensors sample together again."""
        return math.lcm(*(every for _, every in self.slow_sensors))

    @property
    def wants_safety(self) -> bool:
        """Whether failures, broken limits and instability rank before the cost. With `rank="cost"` they do not."""
        return self.rank != "cost"

    @property
    def dt(self) -> float:
        return self.interface.dt

    @property
    def duration(self) -> float:
        return self.steps * self.dt

    def spread_steps(self, count: int) -> np.ndarray:
        """The numbers of so many steps, spread evenly from an episode's first to its last."""
        return np.linspace(0, self.steps - 1, count).round()

    @property
    def situation(self) -> tuple[int, int, int]:
        return 2, len(self.quantities), len(self.redraw_periods)

    @property
    def drawn(self) -> tuple[str, ...]:
        """The quantities that are random: by their own uniform draw or, if they are drawn jointly, by another's."""
        random = self.draw.following(range(len(self.quantities)))
        return tuple(name for name, output in zip(self.quantities, self.draw.outputs, strict=True) if output in random)

    @property
    def has_noise(self) -> bool:
        return bool(self.redraw_periods) or any(self.reading.used(1)) or any(self.disturbing.used(1))

    @property
    def is_random(self) -> bool:
        """Whether any scenario holds something that its case leaves to chance."""
        return self.has_noise or any(name not in case for name in self.drawn for case in self.cases or ({},))

    def __post_init__(self) -> None:
        scoring, interface = self.scoring, self.interface
        x, u, y, q = len(self.states), len(interface.inputs), len(interface.readings), len(self.quantities)
        accumulators, metrics = len(scoring.begin.outputs), len(scoring.finish.outputs)
        check_shape(self.draw, "draw", (q,), q)
        check_shape(self.schedule, "schedule", self.situation, len(self.params) + len(interface.setpoints))
        check_shape(self.dynamics, "dynamics", (*self.situation, x, u), x)
        check_shape(self.motion, "rubbing", (*self.situation, x, u + len(self.contacts)), x)
        check_shape(self.sensing, "sensing", (*self.situation, x, u), y)
        check_shape(self.reading, "reading", (y, y), y)
        check_shape(self.disturbing, "disturbing", (u, u), u)
        check_shape(scoring.begin, "begin", (*self.situation, x, u, y), accumulators)
        check_shape(scoring.update, "update", (*self.situation, x, u, y, accumulators), accumulators + 2)
        if scoring.intersample:
            check_shape(
                scoring.intersample.graph, "intersample", (*scoring.update.arguments, x, x, 2), accumulators + 1
            )
        check_shape(scoring.finish, "finish", (accumulators, 2), metrics)
        if self.picture:
            signals = (1, x, u, y, y, len(self.params), len(interface.setpoints))
            check_shape(self.picture.graph, "picture", signals, len(self.picture.graph.outputs))
        for formula in filter(None, [scoring.objective, *(limit.formula for limit in scoring.requirements)]):
            check_shape(formula.graph, formula.label, (len(scoring.measures),), 1)
        named = [*self.cases, *(dict(measure.given) for measure in scoring.measures)]
        if not (
            1 <= self.steps <= MAX_STEPS
            and (self.substeps is None or 1 <= self.substeps <= MAX_SUBSTEPS)
            and x > 0
            and all(0 <= contact.state < x for contact in self.contacts)
            and all(0 <= place < y and every > 1 for place, every in self.slow_sensors)
            and self.sensor_period <= MAX_PERIOD
            and self.quantities[:x] == self.states
            and len(set(self.quantities)) == q
            and (len(self.resolutions), len(self.deadbands)) == (y, u)
            and {*self.delays, *(name for c in self.copies for name in (c.past, c.present))} <= set(self.quantities)
            and all(0 <= c.source < {"input": u, "state": x, "param": len(self.params)}[c.kind] for c in self.copies)
            and set(interface.setpoints) <= {*self.states, *interface.readings}
            and len(set(self.params)) == len(self.params)
            and all(name in self.quantities for values in named for name in values)
            and all(m.source in MARGINS or m.source in range(metrics) for m in scoring.measures)
        ):
            raise ValueError("its sizes and names do not agree")
        sizes = *self.resolutions, *self.deadbands, *(contact.breakaway for contact in self.contacts)
        if not (
            0 < self.pass_rate <= 1
            and all(0 <= size < math.inf for size in sizes)
            and all(0 < period < math.inf for period in self.redraw_periods)
            and all(0 <= measure.level <= 1 for measure in scoring.measures)
            and all(math.isfinite(value) for values in named for value in values.values())
            and not any(math.isnan(limit.limit) for limit in scoring.requirements)
        ):
            raise ValueError("a number is outside its range")


def input_delay(name: str) -> str:
    """The name of the quantity that is an actuator's delay."""
    return name + DELAY


def sensor_delay(name: str) -> str:
    return f"{name}.sensor_delay"
