"""A test log, read and put in order."""

from __future__ import annotations

import gc
from dataclasses import dataclass
from typing import Any

import numpy as np

from evocontrol.errors import InputError, finite
from evocontrol.identify.logs import roles
from evocontrol.identify.logs.cells import Column, usual_step
from evocontrol.identify.logs.clock import seconds
from evocontrol.identify.logs.dates import date_columns
from evocontrol.identify.logs.table import read_columns

FEWEST_ROWS = 20
LARGEST_VALUE = 1e30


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
    """Each input holds from its time until the next. An output is NaN where the row has no reading."""

    times: np.ndarray  # seconds from the first row, never decreasing
    inputs: np.ndarray
    outputs: np.ndarray
    input_before: float | None
    time: SignalSource
    input: SignalSource
    output: SignalSource
    time_unit: str  # how the times were understood
    notes: tuple[str, ...] = ()

    @property
    def sample_time(self) -> float:
        return usual_step(self.times)


def read_log(
    source: Any = None,
    *,
    time: Any = None,
    input: Any = None,
    output: Any = None,
    time_unit: str | float | None = None,
    input_before: float | None = None,
    sheet: str | None = None,
    decimal: str | None = None,
) -> Log:
    """Read a file, a data frame, a dict of arrays or a 2-D array.

    `time`, `input` and `output` choose columns by name or by number, from 1. With no `source` they are
    the arrays themselves.
    """
    before = None if input_before is None else finite(input_before, "The input before the log")
    if before is not None and abs(before) > LARGEST_VALUE:
        raise InputError(f"The input before the log must be within ±{LARGEST_VALUE:g}, but is {before:g}.")
    choices = {"time": time, "input": input, "output": output}
    if source is None:
        if any(values is None for values in choices.values()):
            raise InputError("Give a log, or the three arrays time=, input= and output=.")
        source, choices = choices, {role: role for role in choices}
    # The collector would search a million rows for cycles again and again: most of the time to read them.
    collecting = gc.isenabled()
    gc.disable()
    try:
        columns, misfits = read_columns(source, sheet, decimal)
    finally:
        if collecting:
            gc.enable()
    _check_length(len(columns[0].cells) if columns else 0)

    chosen = {role: roles.find(columns, name, role) for role, name in choices.items() if name is not None}
    if len(set(chosen.values())) < len(chosen):
        raise InputError("The time, the input and the output must be three different columns.")
    clock = chosen.get("time") or roles.guess_time([c for c in columns if c not in chosen.values()], time_unit)
    calendar = date_columns(columns)
    others = [column for column in columns if column is not clock and column not in calendar]
    cause, effect = chosen.get("input"), chosen.get("output")
    if cause is None or effect is None:
        cause, effect = roles.guess_signals(others, cause, effect, before)

    notes: list[str] = []
    times, understood = seconds(clock, columns, time_unit, notes)
    for column, values in ((clock, times), (cause, cause.values), (effect, effect.values)):
        if not np.isfinite(values).any():
            raise InputError(f"The log's {column} holds no numbers. Choose another column.")
        if np.nanmax(np.abs(values)) > LARGEST_VALUE:
            raise InputError(f"The log's {column} holds numbers beyond ±{LARGEST_VALUE:g}. Remove or rescale them.")
    rows = _in_order(times, clock)
    inputs = cause.values[rows]
    rows = rows[np.argmax(np.isfinite(inputs)) :]
    _check_length(int(np.isfinite(effect.values[rows]).sum()))

    notes += [
        f"{column.name} changes too, and its effect is not modelled."
        for column in others
        if column not in (cause, effect) and _is_second_input(column)
    ]
    if skipped := misfits + len(times) - int(np.isfinite(effect.values[rows]).sum()):
        notes.append(f"Rows left out for want of a time or a reading: {skipped:,}.")
    table = np.column_stack([times[rows] - times[rows[0]], _held(cause.values[rows]), effect.values[rows]])
    table = _without_repeats(table, notes)
    if table[-1, 0] == 0:
        raise InputError(f"The time in the log's {clock} never advances. Choose another column with --time.")
    time_signal, input_signal, output_signal = (SignalSource(c.number, c.name, c.unit) for c in (clock, cause, effect))
    times, inputs, outputs = table.T.copy()
    return Log(times, inputs, outputs, before, time_signal, input_signal, output_signal, understood, tuple(notes))


def _check_length(rows: int) -> None:
    if rows < FEWEST_ROWS:
        raise InputError(
            f"The log is too short: it has {rows} rows of data, and a model needs at least {FEWEST_ROWS}. "
            "Log for longer, or more often."
        )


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
    changed = (np.abs(np.diff(table[:, 1])) > 0) | (np.abs(np.diff(table[:, 2])) > 0)
    if repeated.mean() < 0.3 or changed[repeated].mean() < 0.25 * changed[~repeated].mean():
        twice = repeated & ~changed & np.isfinite(table[:-1, 2])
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
