"""A test log, read and put in order."""

from __future__ import annotations

import gc
from collections.abc import Sequence
from dataclasses import dataclass, replace
from functools import cached_property
from typing import Any

import numpy as np

from evocontrol.errors import InputError, positive
from evocontrol.identify.logs import roles
from evocontrol.identify.logs.cells import Column, usual_step
from evocontrol.identify.logs.clock import seconds
from evocontrol.identify.logs.dates import date_columns
from evocontrol.identify.logs.table import read_columns

FEWEST_ROWS = 20  # of a log
LARGEST_VALUE = 1e30  # in a log; its square must stay far from overflow
LONGEST_SAMPLE_TIME = 1e9  # seconds
MOST_LOOPS = 2  # that `tune` takes at once
MOST_INPUTS = 5  # of tune, measured disturbances included


@dataclass(frozen=True)
class SignalSource:
    """Where a signal came from."""

    column: int
    name: str
    unit: str

    def __str__(self) -> str:
        return self.name or f"column {self.column}"


@dataclass(frozen=True)
class Log:
    """Signals × rows. Each input holds from its time until the next. An output is NaN where the row has no reading."""

    times: np.ndarray  # seconds from the first row, never decreasing
    inputs: np.ndarray
    outputs: np.ndarray
    input_sources: tuple[SignalSource, ...]
    output_sources: tuple[SignalSource, ...]
    time_source: SignalSource | None  # None if the rows were timed by a given sample time
    time_unit: str  # how the times were understood
    notes: tuple[str, ...] = ()
    is_stale: bool = False  # whether the sensor keeps its own pace, so that a controller may get a reading a row old

    @cached_property
    def sample_time(self) -> float:
        return usual_step(self.times)


@dataclass(frozen=True)
class Sheet:
    """A log's columns, before their roles are known."""

    columns: list[Column]
    misfits: int  # rows that were left out for not fitting the table
    time_unit: str | float | None
    sample_time: float | None

    @classmethod
    def read(
        cls, source: Any, sheet: str | None, decimal: str | None, time_unit: str | float | None, sample_time: Any
    ) -> Sheet:
        if sample_time is not None and time_unit is not None:
            raise InputError("The sample time is in seconds, and stands for the column of times. Give no time unit.")
        sample_time = None if sample_time is None else positive(sample_time, "The sample time")
        if sample_time is not None and not 1 / LARGEST_VALUE <= sample_time <= LONGEST_SAMPLE_TIME:
            raise InputError(
                f"The sample time must be from {1 / LARGEST_VALUE:g} to {LONGEST_SAMPLE_TIME:g} s, "
                f"but is {sample_time:g}."
            )
        # The collector would search a million rows for cycles again and again: most of the time to read them.
        collecting = gc.isenabled()
        gc.disable()
        try:
            columns, misfits = read_columns(source, sheet, decimal)
        finally:
            if collecting:
                gc.enable()
        _check_length(len(columns[0].cells) if columns else 0)
        return cls(columns, misfits, time_unit, sample_time)

    def clock(self, choice: Any, taken: Sequence[Column]) -> Column | None:
        """The column of times: the chosen one, or else a guess among those that are not `taken`."""
        if choice is not None and self.sample_time is not None:
            raise InputError("Give either the column of times or the sample time, not both.")
        clock = None if choice is None else roles.find(self.columns, choice, "time")
        if len({*taken, clock}) <= len(taken):
            raise InputError("The time, each input and each output must all be different columns.")
        if clock or self.sample_time is not None:
            return clock
        return roles.guess_time([column for column in self.columns if column not in taken], self.time_unit)

    def log(self, clock: Column | None, inputs: Sequence[Column], outputs: Sequence[Column]) -> Log:
        notes: list[str] = []
        if clock:
            times, understood = seconds(clock, self.columns, self.time_unit, notes)
            _check_numbers(clock, times)
        else:
            times = np.arange(len(self.columns[0].cells)) * (self.sample_time or 1.0)
            understood = f"a row every {self.sample_time:g} s, as given"
        for column in (*inputs, *outputs):
            _check_numbers(column, column.values)
        rows = _in_order(times, clock) if clock else np.arange(len(times))
        rows = rows[max((np.argmax(np.isfinite(column.values[rows])) for column in inputs), default=0) :]
        is_read = np.logical_or.reduce([np.isfinite(column.values[rows]) for column in outputs or inputs])
        _check_length(int(is_read.sum()))
        rows = rows[: len(rows) - np.argmax(is_read[::-1])]  # a record may end before the one beside it
        if skipped := self.misfits + len(times) - int(is_read.sum()):
            notes.append(f"Rows left out for want of a time or a reading: {skipped:,}.")
        signals = [*(_held(column.values[rows]) for column in inputs), *(column.values[rows] for column in outputs)]
        table = _without_repeats(np.column_stack([times[rows] - times[rows[0]], *signals]), notes).T.copy()
        if table[0, -1] == 0:
            raise InputError(f"The time in the log's {clock} never advances. Choose another column with --time.")
        return Log(
            table[0], table[1 : 1 + len(inputs)], table[1 + len(inputs) :], tuple(map(_source, inputs)),
            tuple(map(_source, outputs)), _source(clock) if clock else None, understood, tuple(notes),
        )  # fmt: skip


def read_log(
    source: Any = None,
    *,
    time: Any = None,
    input: Any = None,
    output: Any = None,
    disturbance: Any = None,
    time_unit: str | float | None = None,
    sample_time: float | None = None,
    input_before: float | None = None,
    sheet: str | None = None,
    decimal: str | None = None,
) -> Log:
    """A log to tune from: an input for each output, and after those the measured disturbances.

    `time`, `input`, `output` and `disturbance` choose columns by name or by number, from 1, and the last three may be
    lists. With no `source` they are the arrays themselves. `input_before` helps to guess an input that never moves.
    """
    choices = {"input": input, "output": output, "disturbance": disturbance}
    if source is None:
        if input is None or output is None or (time is None and sample_time is None):
            raise InputError("Give a log, or the arrays input= and output= with time= or sample_time=.")
        arrays = {role: _named_arrays(role, values) for role, values in choices.items()}
        source = ({} if time is None else {"time": time}) | {k: v for each in arrays.values() for k, v in each.items()}
        time, choices = None if time is None else "time", {role: list(each) for role, each in arrays.items()}
    table = Sheet.read(source, sheet, decimal, time_unit, sample_time)
    inputs, outputs, measured = (
        [roles.find(table.columns, name, role) for name in _listed(names)] for role, names in choices.items()
    )
    if len(outputs) > MOST_LOOPS or (len(outputs) > 1 and len(inputs) < len(outputs)):
        raise InputError(
            f"tune takes one output, or {MOST_LOOPS} with an input named for each, but got {len(outputs)} outputs and "
            f"{len(inputs)} inputs. For more, write the plant's equations and use fit."
        )
    clock, calendar = table.clock(time, [*inputs, *outputs, *measured]), date_columns(table.columns)
    others = [column for column in table.columns if column not in (clock, *calendar, *inputs[1:], *measured)]
    if not (inputs and outputs):
        cause, effect = roles.guess_signals(others, next(iter(inputs), None), next(iter(outputs), None), input_before)
        inputs, outputs = inputs or [cause], outputs or [effect]
    inputs += measured
    if len(inputs) > MOST_INPUTS:
        raise InputError(f"tune takes at most {MOST_INPUTS} inputs and disturbances together, but got {len(inputs)}.")
    notes = []
    for column in others:
        if column in (*inputs, *outputs) or not _is_second_input(column):
            continue
        if len(inputs) < MOST_INPUTS and roles.is_set_apart(column, inputs):
            inputs.append(column)
        else:
            notes.append(f"{column.name} changes too, and its effect is not modelled; --disturbance would add it.")
    log = table.log(clock, inputs, outputs)
    return replace(log, notes=(*log.notes, *notes))


def _listed(names: Any) -> list[Any]:
    return [] if names is None else list(names) if isinstance(names, list | tuple) else [names]


def _named_arrays(role: str, values: Any) -> dict[str, Any]:
    """One array, or a list of a few."""
    if isinstance(values, list | tuple) and 0 < len(values) < FEWEST_ROWS and np.ndim(values[0]) == 1:
        return {f"{role} {number}": each for number, each in enumerate(values, 1)}
    return {} if values is None else {role: values}


def _source(column: Column) -> SignalSource:
    return SignalSource(column.number, column.name, column.unit)


def _check_length(rows: int) -> None:
    if rows < FEWEST_ROWS:
        raise InputError(
            f"The log is too short: it has {rows} rows of data, and a model needs at least {FEWEST_ROWS}. "
            "Log for longer, or more often."
        )


def _check_numbers(column: Column, values: np.ndarray) -> None:
    if not np.isfinite(values).any():
        raise InputError(f"The log's {column} holds no numbers. Choose another column.")
    if np.nanmax(np.abs(values)) > LARGEST_VALUE:
        raise InputError(f"The log's {column} holds numbers beyond ±{LARGEST_VALUE:g}. Remove or rescale them.")


def _is_second_input(column: Column) -> bool:
    return roles.may_be_input(column) and column.is_numeric and np.nanmin(column.values) < np.nanmax(column.values)


def _in_order(times: np.ndarray, clock: Column) -> np.ndarray:
    """The rows that have a time, oldest first."""
    rows = np.flatnonzero(np.isfinite(times))
    if np.sign(np.diff(times[rows])).sum() < 0:
        rows = rows[::-1]
    known = times[rows]
    # Neighbours may arrive out of turn. A longer way back is another run, or a clock that was reset.
    back = np.maximum.accumulate(known) - known > 5 * usual_step(known)
    if back.any():
        row = rows[np.argmax(back)]
        raise InputError(
            f"The time in the log's {clock} goes back by {known[: np.argmax(back)].max() - times[row]:.6g} s "
            f"at row {clock.lines[row]}. Keep one run in a file, with one clock."
        )
    return rows[np.argsort(known, kind="stable")]


def _held(values: np.ndarray) -> np.ndarray:
    """Each missing value replaced by the last one before it."""
    return values[np.maximum.accumulate(np.where(np.isfinite(values), np.arange(len(values)), 0))]


def _without_repeats(table: np.ndarray, notes: list[str]) -> np.ndarray:
    """Drop rows that were written twice, or spread out those that share a tick of a coarse clock."""
    repeated = np.diff(table[:, 0]) == 0
    if not repeated.any() or repeated.all():
        return table
    changed = np.asarray((np.abs(np.diff(table[:, 1:], axis=0)) > 0).any(axis=1))
    if repeated.mean() < 0.3 or changed[repeated].mean() < 0.25 * changed[~repeated].mean():
        twice = repeated & ~changed & (np.isfinite(table[:-1]) >= np.isfinite(table[1:])).all(axis=1)
        return table[np.r_[True, ~twice]]
    ticks, first, counts = np.unique(table[:, 0], return_index=True, return_counts=True)
    tick, usual = usual_step(ticks), np.median(counts)
    place = np.arange(len(table)) - np.repeat(first, counts)
    # The log begins and ends part of the way through a tick.
    place[: counts[0]] += max(0, int(usual) - counts[0])
    slots = counts.astype(float)
    slots[[0, -1]] = np.maximum(slots[[0, -1]], int(usual))
    table[:, 0] += tick * place / np.repeat(slots, counts)
    table[:, 0] -= table[0, 0]
    notes.append(f"Rows that share a time stamp were spread evenly over its {tick:.3g} s.")
    return table
