"""Which column is the time, which the input and which the output."""

from __future__ import annotations

import re

import numpy as np

from evocontrol.errors import InputError, unknown_name, whole
from evocontrol.identify.logs import units
from evocontrol.identify.logs.cells import Column, plain
from evocontrol.identify.logs.clock import names_time, seconds
from evocontrol.identify.logs.dates import date_columns
from evocontrol.identify.logs.stamps import holds_clock

# The word "input" is the last resort: to a PID library, the input is the sensor.
_GENERIC_INPUT = re.compile(r"in|input")
_INPUT_WORDS = re.compile(r"u|q|mv|op|co|pwm|duty|heater|power|command|cmd|valve|throttle|drive|control|volts?|voltage")
_OUTPUT_WORDS = re.compile(
    r"y|t|pv|temp|temperatur\w*|speed|rpm|velocity|position|pos|angle|level|pressure|flow|measure\w*|response"
)
_SETPOINT_WORDS = re.compile(r"sp|set|setpoint|target|ref|reference|soll\w*")


def find(columns: list[Column], choice: str | int, role: str) -> Column:
    """The column with this name, or else with this number."""
    if column := named(columns, choice):
        return column
    if re.fullmatch(r"-?\d{1,9}", text := plain(str(choice))):
        return columns[whole(int(text), f"The number of the {role} column (the first is 1)", 1, len(columns)) - 1]
    if column := named_before_unit(columns, text):
        return column
    raise unknown_name(f"{role} column", choice, (column.name or str(column.number) for column in columns))


def named(columns: list[Column], choice: str | int) -> Column | None:
    """In any case, and with or without its unit or the struct that holds it."""
    text = plain(str(choice))

    def bare(name: str) -> str:
        return re.sub(r"[(\[].*?[)\]]|[\W_]", "", name.lower())

    def unaccented(name: str) -> str:  # a file's encoding cannot always be told from its header
        letters = bare(name).encode("ascii", "ignore").decode()
        return letters if 2 * len(letters) > len(bare(name)) else ""

    def field(name: str) -> str:
        return bare(re.sub(r"^(?:\w+\.)+(?=[^\W\d])", "", name))

    for form, of_column in [*((form, form) for form in (str, str.lower, bare, unaccented)), (bare, field)]:
        matches = [column for column in columns if form(text) and of_column(column.name) == form(text)]
        if len(matches) == 1:
            return matches[0]
        if matches:
            raise InputError(f"{choice!r} may be {listed(matches)}. Choose that column by its number.")
    return None


def named_before_unit(columns: list[Column], name: str, unit: str = "") -> Column | None:
    """As `current` names `current_A`."""
    matches = [column for column in columns if units.after(name, column.name, unit)]
    if len(matches) > 1:
        raise InputError(f"{name!r} may be {listed(matches)}. Choose that column by its number.")
    return next(iter(matches), None)


def guess_time(columns: list[Column], unit: str | float | None) -> Column:
    named = [c for c in columns if holds_clock(c) or (c.is_numeric and names_time(c.words) and _advances(c))]
    calendar = date_columns(columns)
    named = [column for column in named if column not in calendar] or named
    if len(named) > 1:
        times = {column: seconds(column, columns, unit, [])[0] for column in named}
        spans = {column: np.ptp(t[np.isfinite(t)]) if np.isfinite(t).any() else 0 for column, t in times.items()}
        named = [column for column in named if spans[column] > 0] or named
        if min(spans[column] for column in named) >= 0.98 * max(spans.values()):  # they agree: take the finest
            return max(named, key=lambda column: len(np.unique(times[column])))
    candidates = named or [c for c in columns if c.is_numeric and _advances(c)]
    if not named and len(candidates) > 1 and candidates[0] is columns[0] and not _counts_rows(columns[0]):
        return columns[0]
    if len(candidates) == 1:
        return candidates[0]
    if not candidates:
        raise InputError(
            f"The log has no column of times among {listed(columns, 'and')}. Choose one with --time, or give the "
            "seconds between rows with --sample-time."
        )
    raise InputError(f"The time may be {listed(candidates)}. Choose with --time.")


def guess_signals(
    columns: list[Column], input: Column | None, output: Column | None, input_before: float | None
) -> tuple[Column, Column]:
    """The input and the output, from among `columns` where they are not given."""
    free = [
        column
        for column in columns
        if column not in (input, output) and column.is_numeric and not _is_bookkeeping(column)
    ]
    moving = [column for column in free if _span(column) > 0]
    if len(free) < (input is None) + (output is None):
        raise InputError(
            f"The log needs an input and an output beside the time, but has only {listed(columns, 'and')}. "
            "Choose columns that hold numbers with --input and --output."
        )
    if input is None:
        still = [column for column in free if column not in moving]
        input = _only(_likely_inputs(moving, still, output is None, input_before), "input")
    if output is None:
        candidates = [column for column in moving if column is not input] or [c for c in free if c is not input]
        if len(candidates) > 1:
            candidates = [c for c in candidates if not may_be_input(c) and not _is_stepped(c)] or candidates
            candidates = [c for c in candidates if _is_named(c, _OUTPUT_WORDS) or "output" in c.words] or candidates
            # Q1 goes with T1, not with T2.
            tag = [word for word in input.words if word.isdigit()]
            candidates = [c for c in candidates if tag and tag == [w for w in c.words if w.isdigit()]] or candidates
        output = _only(candidates, "output")
    return input, output


def may_be_input(column: Column) -> bool:
    return _is_named(column, _INPUT_WORDS) and not _is_named(column, _OUTPUT_WORDS)


def is_set_apart(column: Column, inputs: list[Column]) -> bool:
    """Whether it moves in steps of its own. One that echoes an input, as the power drawn does, would rob it."""
    if not _is_stepped(column):
        return False
    moves = np.nan_to_num(np.diff(column.values)) ** 2
    rows, soon = np.flatnonzero(moves), max(2, len(moves) // 50)
    for other in inputs:
        earlier = np.flatnonzero(np.abs(np.diff(other.values)) > 0.1 * _span(other))
        follows = np.searchsorted(earlier, rows + 1, side="right") > np.searchsorted(earlier, rows - soon)
        if moves[rows[follows]].sum() > 0.75 * moves.sum():
            return False
    return True


def _likely_inputs(moving: list[Column], still: list[Column], needs_output: bool, before: float | None) -> list[Column]:
    stepped = [column for column in moving if _is_stepped(column)]
    unnamed = [column for column in moving if not _is_named(column, _OUTPUT_WORDS)]
    # An input that was stepped before the first row is constant, and differs from what it was.
    held = [column for column in still if np.nanmax(column.values) != (before or 0.0)]
    held_inputs = [column for column in held if may_be_input(column)]
    spare = len(moving) - needs_output
    if spare < 1:
        return held_inputs or held or [column for column in still if may_be_input(column)] or still
    if spare == 1 and len(stepped) == 1 and not held_inputs:
        return stepped
    return (
        [column for column in unnamed if column in stepped or may_be_input(column)]
        or [column for column in unnamed if _is_named(column, _GENERIC_INPUT)]
        or held_inputs + unnamed * (before is None or not held_inputs)
        or moving
    )


def _only(candidates: list[Column], role: str) -> Column:
    if len(candidates) != 1:
        raise InputError(f"The {role} may be {listed(candidates)}. Choose with --{role}, by name or number.")
    return candidates[0]


def listed(columns: list[Column], word: str = "or") -> str:
    shown = [str(column) for column in columns[:12]] + ["more"] * (len(columns) > 12)
    return f"{', '.join(shown[:-1])} {word} {shown[-1]}" if len(shown) > 1 else "".join(shown) or "no column"


def _is_named(column: Column, words: re.Pattern[str]) -> bool:
    return any(words.fullmatch(word) for word in column.words)


def _known(column: Column) -> np.ndarray:
    return column.values[np.isfinite(column.values)]


def _span(column: Column) -> float:
    return float(np.ptp(_known(column))) if len(_known(column)) else 0.0


def _advances(column: Column) -> bool:
    """It goes one way, in steps of much the same size, from its first rows to its last."""
    steps = np.diff(_known(column))
    moves = np.flatnonzero(steps)
    if len(moves) < min(5, len(steps)) or not len(moves):
        return False
    one_way = abs(np.sign(steps[moves]).mean()) > 0.9
    return bool(one_way and (names_time(column.words) or np.ptp(moves) + 1 > 0.97 * len(steps) - 1))


def _counts_rows(column: Column) -> bool:
    steps = np.diff(_known(column))
    return bool(len(steps) and np.mean(steps == 1) > 0.95)


def _is_bookkeeping(column: Column) -> bool:
    return (
        _is_named(column, _SETPOINT_WORDS) or _counts_rows(column) or (names_time(column.words) and _advances(column))
    )


def _is_stepped(column: Column) -> bool:
    """It mostly holds still, and moves in large jumps, as a command does."""
    steps = np.abs(np.diff(_known(column)))
    jumps = steps[steps > 0]
    return bool(len(jumps) <= 0.6 * len(steps) and np.median(jumps) >= 0.15 * _span(column))
