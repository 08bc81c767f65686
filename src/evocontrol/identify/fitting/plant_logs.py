"""A user's plant and logs, as an experiment."""

from __future__ import annotations

import os
from collections.abc import Iterator, Mapping, Sequence
from contextlib import suppress
from dataclasses import dataclass, replace
from functools import cached_property
from typing import Any

import numpy as np

from evocontrol.engine.closed_loop import ClosedLoop
from evocontrol.errors import InputError, brief, unknown_name
from evocontrol.identify.fitting.equations import PlaybackGraphs
from evocontrol.identify.fitting.experiment import Experiment, before, of_record
from evocontrol.identify.fitting.priors import Prior
from evocontrol.identify.fitting.record import Record, condensed, without_glitches
from evocontrol.identify.fitting.unknowns import Unknown, Unknowns
from evocontrol.identify.logs import roles, units
from evocontrol.identify.logs.cells import Column
from evocontrol.identify.logs.log import Log, Sheet
from evocontrol.integrate.step_graph import Method
from evocontrol.model.distributions import Distribution, Uniform
from evocontrol.model.frame import Frame
from evocontrol.model.friction import Friction
from evocontrol.model.plant import Plant
from evocontrol.model.problem import Problem
from evocontrol.model.traced import MAX_STEPS, input_delay, sensor_delay
from evocontrol.trace.rollout import rollout
from evocontrol.trace.tracer import trace

MAX_LOGS = 100
MAX_UNKNOWNS = 300  # with each log's own
FINEST_ERROR = 1e-5  # of a sensor's range
_STIFF = 12  # RK4 steps in a sample, beyond which an implicit method is quicker
_PROBES = 64  # random points at which the plant's equations are looked at


@dataclass(frozen=True)
class LogOptions:
    """How logs are read: the arguments of `fit` that say so."""

    columns: Any = None
    sample_time: float | None = None
    time_unit: str | float | None = None
    sheet: str | None = None
    decimal: str | None = None

    def logs(self, plant: Plant, sources: Any) -> list[Log]:
        is_list = isinstance(sources, list | tuple) and all(_is_whole_log(each) for each in sources)
        sources = list(sources) if is_list else [sources]
        if not 1 <= len(sources) <= MAX_LOGS:
            raise InputError(f"fit takes from 1 to {MAX_LOGS} logs, but got {len(sources):,}.")
        maps = list(self.columns) if isinstance(self.columns, list | tuple) else [self.columns or {}] * len(sources)
        if len(maps) != len(sources):
            raise InputError(f"columns lists {len(maps)} dicts for {len(sources)} logs. Give one, or one for each log.")
        return [self.log(plant, *pair) for pair in zip(sources, maps, strict=True)]

    def log(self, plant: Plant, source: Any, chosen: Any, needs_readings: bool = True) -> Log:
        """With all the plant's inputs and sensors, in order. A sensor that it lacks is NaN throughout."""
        if not isinstance(chosen, Mapping):
            raise InputError(f"columns must be a dict from the plant's names to the log's, but is {brief(chosen)}.")
        names = ["time", *plant.inputs, *plant.sensors]
        if unknown := [name for name in chosen if name not in names]:
            raise unknown_name("input or sensor in columns", unknown[0], names)
        table, found = Sheet.read(source, self.sheet, self.decimal, self.time_unit, self.sample_time), {}
        for name in (*plant.inputs, *plant.sensors):
            if name in chosen:
                found[name] = roles.find(table.columns, chosen[name], name)
            elif column := roles.named(table.columns, name):
                found[name] = column
        # A column that was chosen for one signal is not also the one that bears its name.
        taken = [found[name] for name in chosen if name in found]
        found = {name: column for name, column in found.items() if name in chosen or column not in taken}
        for name in [name for name in (*plant.inputs, *plant.sensors) if name not in found]:
            free = [column for column in table.columns if column not in found.values()]
            if column := roles.named_before_unit(free, name, plant.units.get(name, "")):
                found[name] = column
        read = [name for name in plant.sensors if name in found]
        missing = [name for name in plant.inputs if name not in found]
        if missing or (needs_readings and not read):
            what = f"the input {missing[0]!r}" if missing else f"any sensor ({', '.join(plant.sensors)})"
            name = missing[0] if missing else next(iter(plant.sensors))
            raise InputError(
                f"The log has no column for {what}, among {roles.listed(table.columns, 'and')}. Choose one by name or "
                f"number, with columns={{{name!r}: ...}} or --column {name}=..."
            )
        clock = table.clock(chosen.get("time"), list(found.values()))
        log = table.log(clock, [found[name] for name in plant.inputs], [found[name] for name in read])
        outputs = np.full((len(plant.sensors), len(log.times)), np.nan)
        outputs[[name in read for name in plant.sensors]] = log.outputs
        return replace(log, outputs=outputs, notes=(*log.notes, *_on_units(plant, found)))


def _on_units(plant: Plant, columns: Mapping[str, Column]) -> Iterator[str]:
    for name, column in columns.items():
        logged, declared = column.unit or units.after(name, column.name), plant.units.get(name)
        if logged and declared and not units.are_alike(logged, declared):
            yield f"The log gives {name} in {logged}, and the plant in {declared}. Its numbers were not converted."


def _is_whole_log(source: Any) -> bool:
    """And not one column of a log that is given as a list of them."""
    if isinstance(source, str | os.PathLike | Mapping) or hasattr(source, "columns"):
        return True
    with suppress(ValueError):
        return np.ndim(source) == 2 or bool(np.asarray(source).dtype.names)
    return False


class PlantLogs:
    """Params and delays that are distributions are shared by all logs. Other distributions are each log's own."""

    def __init__(self, plant: Plant, logs: Sequence[Log]) -> None:
        self.plant, self.logs = plant, logs
        dt = plant.sample_time or float(np.median([log.sample_time for log in logs]))
        duration = float(np.clip(max(log.times[-1] for log in logs), dt, MAX_STEPS * dt / 2))
        prompt = {name: replace(sensor, sample_time=None) for name, sensor in plant.sensors.items()}
        stated = Problem(plant.replace(sensors=prompt), dt=dt, duration=duration)
        if stated.traced.copies:
            raise InputError(
                "fit cannot play a log through a plant with Delayed params or a matrix of delays. Give the delay to an "
                "Actuator or a Sensor, or stand a few lags in for it."
            )
        self.problem, self.quantities = stated.traced, Frame(stated, stated.traced.built_in).quantities
        self.delays = [*map(input_delay, plant.inputs), *map(sensor_delay, plant.sensors)]
        constants = [name for name, value in plant.params.items() if isinstance(value, Distribution | Friction)]
        self.shared = [name for name in (*constants, *self.delays) if name in self.problem.drawn]
        own = [name for name in self.problem.drawn if name not in self.shared]
        if (count := len(self.shared) + len(own) * len(logs)) > MAX_UNKNOWNS:
            raise InputError(
                f"There are {count:,} unknowns, with each log's start states, and the limit is {MAX_UNKNOWNS}. "
                "Give more of them as numbers, or fit fewer logs."
            )
        self.varying = tuple(
            name
            for name, value in self.quantities.items()
            if name in plant.states or name in self.problem.drawn or (name in self.delays and value)
        )

    @cached_property
    def outputs(self) -> list[np.ndarray]:
        return list(map(without_glitches, self.new_readings))

    @cached_property
    def new_readings(self) -> list[np.ndarray]:
        """A slow sensor's reading counts in the row where it is new, and not in those that only repeat it."""
        is_slow = np.array([[bool(sensor.sample_time)] for sensor in self.plant.sensors.values()])
        return [
            np.where(is_slow & (np.diff(log.outputs, prepend=np.nan) == 0), np.nan, log.outputs) for log in self.logs
        ]

    @cached_property
    def _actuate(self) -> Any:
        return ClosedLoop(self.problem, (), (), Method("rk4"), 1).actuate

    @cached_property
    def inputs(self) -> list[np.ndarray]:
        """What the actuators' limits, rates and dead bands let through of the logged commands."""
        actuate, count, found = self._actuate, len(self.plant.inputs), []
        for log in self.logs:
            positions = log.inputs
            if any(actuator.rate for actuator in self.plant.inputs.values()):
                moved = trace(lambda commands, last: actuate(commands, last)[:count], count, count)
                positions = rollout(moved, 1, len(log.times))(self._held_before(log), [log.inputs])
            found.append(np.array(actuate(positions, positions)[count:]))
        return found

    def _held_before(self, log: Log) -> np.ndarray:
        """The declared start of each actuator, or else its first command."""
        pairs = zip(self.plant.inputs.values(), log.inputs[:, 0], strict=True)
        return np.array([np.clip(first, *each.bounds) if each.start is None else each.start for each, first in pairs])

    def records(self, points: int | None) -> tuple[Record, ...]:
        """Of about so many points in all, or else of every row."""
        rows, dt = sum(len(log.times) for log in self.logs), self.problem.dt
        return tuple(
            condensed(
                np.round(log.times / dt) * dt if self.plant.discrete else log.times, inputs, outputs,
                max((points or rows) * len(log.times) // rows, 100), anywhere=False,
            )
            for log, inputs, outputs in zip(self.logs, self.inputs, self.outputs, strict=True)
        )  # fmt: skip

    @cached_property
    def _entries(self) -> dict[str, float | Prior]:
        entries: dict[str, float | Prior] = {}
        for name in self.varying:
            value = self.quantities[name]
            if not isinstance(value, Distribution):
                entries[name] = value
            elif name in self.shared:
                entries[name] = prior = Prior(value, 0.0 if name in self.delays else -np.inf)
                if name in self.delays and self.plant.discrete and not prior.is_choice:
                    raise InputError(f"{name} must be a Choice of whole numbers of steps, as the plant is discrete.")
            else:
                entries |= dict.fromkeys((of_record(name, number) for number in range(len(self.logs))), Prior(value))
        return entries | self._inputs_before()

    def _inputs_before(self) -> dict[str, float | Prior]:
        """For one delay, the plant answers to input from before the log: perhaps none, perhaps as in the first row."""
        entries: dict[str, float | Prior] = {}
        idle = [entry.start for entry in self.problem.interface.inputs]
        for number, log in enumerate(self.logs):
            ends = [self._actuate(held, held)[len(idle) :] for held in (idle, self._held_before(log))]
            for name, off, on in zip(self.plant.inputs, *ends, strict=True):
                is_open = input_delay(name) in self.varying and off != on
                low, high = sorted([1.5 * off - 0.5 * on, 1.5 * on - 0.5 * off])
                entries[of_record(before(name), number)] = Prior(Uniform(low, high)) if is_open else float(on)
        return entries

    @cached_property
    def priors(self) -> dict[int, Prior]:
        return {place: entry for place, entry in enumerate(self._entries.values()) if isinstance(entry, Prior)}

    @cached_property
    def unknowns(self) -> Unknowns:
        pairs = self._entries.items()
        return Unknowns([e.unknown(name) if isinstance(e, Prior) else Unknown.known(name, e) for name, e in pairs])

    @property
    def middle(self) -> np.ndarray:
        """Each unknown at the median of its prior."""
        return np.array(
            [e.quantiles[len(e.quantiles) // 2] if isinstance(e, Prior) else e for e in self._entries.values()]
        )

    def experiment(self, points: int | None) -> Experiment:
        return Experiment(self._equations, self.records(points), self.unknowns, FINEST_ERROR)

    @cached_property
    def _equations(self) -> PlaybackGraphs:
        explicit, rng = PlaybackGraphs(self.problem, self.varying), np.random.default_rng(0)
        if self.plant.discrete:
            return explicit
        drawn = dict(
            zip(self.problem.quantities, self.problem.draw(rng.random((len(self.quantities), _PROBES))), strict=True)
        )
        inputs = self.inputs[0][:, rng.integers(len(self.logs[0].times), size=_PROBES)]
        point = [
            0.0,
            0.0,
            *(drawn[name] for name in self.plant.states),
            *inputs,
            *(drawn[name] for name in self.varying),
        ]
        pace = np.nan_to_num(explicit.pace(point, [0.0])[0], posinf=0)  # infinite at a root's 0, which is soon left
        return replace(explicit, is_stiff=bool(np.quantile(pace, 0.75) * self.problem.dt > _STIFF))
