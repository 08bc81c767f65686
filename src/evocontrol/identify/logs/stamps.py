"""Clock times, with or without a date and a zone, as seconds."""

from __future__ import annotations

import re
from collections.abc import Sequence
from dataclasses import dataclass
from datetime import date

import numpy as np

from evocontrol.errors import InputError
from evocontrol.identify.logs.cells import DATE, MISSING, Column, plain, usual_step
from evocontrol.identify.logs.dates import date_columns, dates_of, holds_dates, readings
from evocontrol.identify.logs.zones import DAY, HOUR, offsets, without_summer_time

_LONGEST_STAMP = 80  # characters; a longer cell is not matched at all
_HALF = r"[ap]\.? ?m\.?"
_STAMP = re.compile(
    r"\[?(?P<date>.*?)(?:(?<=\d)T|[\s,_]*)(?<![\d:])(?P<first>\d{1,9}):(?P<second>[0-5]?\d)(?::(?P<third>[0-5]?\d|60))?"
    rf"(?P<fraction>[.,]\d+|:\d{{3}})?\s*(?P<half>{_HALF})?"
    r"\s*(?P<zone>(?:UTC|GMT)?[-+]\d\d?(?::?\d\d)?(?:[ (\[]+[a-z][a-z/_ ]*\)?)?|Z|UTC|[a-z]{2,3}T|MES?Z|MSK)?"
    r"(?:,? (?P<later_date>\d{4}|\d+[-/.]\w+[-/.]\d+))?\]?",
    re.IGNORECASE,
)
_DURATION = re.compile(r"(-?\d{1,9})(?: ?days?,? ?\+?| ?d|\.)")  # its days, as Python, pandas and .NET write them
_ELAPSED_WORDS = {"elapsed", "duration", "runtime", "uptime", "rel", "relative"}
_UNIX_EPOCH = date(1970, 1, 1).toordinal()
# Past 24:00, a spreadsheet's time of day gains a date, counted from one of these.
_SPREADSHEET_EPOCHS = date(1899, 12, 31).toordinal(), date(1904, 1, 1).toordinal()
_GAP_STEPS = 10  # a pause of more than so many usual steps is a gap


def is_stamp(cell: str) -> bool:
    return len(cell) < _LONGEST_STAMP and bool(_STAMP.fullmatch(cell) or DATE.fullmatch(cell))


def holds_clock(column: Column) -> bool:
    if not column.is_text:
        return column.cells.dtype.kind in "mM"
    return 2 * sum(map(is_stamp, column.filled)) > len(column.filled)


@dataclass
class _Stamps:
    """The parts of the cells that hold a time."""

    rows: np.ndarray
    clock: np.ndarray  # seconds from midnight; for a time such as 12:30, the count of its last field
    is_short: np.ndarray  # whether it is such a time
    has_hours: bool
    dates: list[str]
    zones: list[str]


def stamp_seconds(column: Column, columns: Sequence[Column], unit: float | None, notes: list[str]) -> np.ndarray:
    """NaN where there is no time. `columns` may hold the dates, and `unit` is the seconds in the end of 12:30."""
    times = np.full(len(column.cells), np.nan)
    if column.is_text:
        rows, known = _text_seconds(column, columns, unit, notes)
    else:
        rows, known = _numpy_seconds(column, columns, notes)
    if holds_dates(column) and len(np.unique(known)) < 0.5 * len(known):
        raise InputError(f"The log's {column} holds dates with no time of day. Choose the times with --time.")
    times[rows] = known
    return times


def _numpy_seconds(column: Column, columns: Sequence[Column], notes: list[str]) -> tuple[np.ndarray, np.ndarray]:
    rows = np.flatnonzero(~np.isnat(column.cells))
    cells, second = column.cells[rows], np.timedelta64(1, "s")
    if cells.dtype.kind == "m":
        return rows, on_calendar(column.cells / second, column, columns)[rows]
    cells = cells.astype(np.promote_types(cells.dtype, "datetime64[s]"))
    local = (cells - np.datetime64(0, "s")) / second + _UNIX_EPOCH * DAY
    # Counted from the first row, fractions of a second keep their digits.
    return rows, (cells - cells[:1]) / second + _summer_shifts(local, rows, column, notes)


def _text_seconds(
    column: Column, columns: Sequence[Column], unit: float | None, notes: list[str]
) -> tuple[np.ndarray, np.ndarray]:
    stamps = _parsed(column, _with_suffixes(column, columns))
    rows, clock, dates = stamps.rows, stamps.clock, stamps.dates
    if not len(rows):
        return rows, clock
    beside = [] if any(dates) else _dates_beside(column, columns, rows)
    if stamps.is_short.any():
        last_field = _short_unit(column, rows[stamps.is_short][0], unit, is_dated=bool(beside))
        clock = np.where(stamps.is_short, clock * last_field, clock)
        stamps.has_hours |= last_field == 60
    undated, zone_offsets = _unwrapped(clock, stamps.has_hours), _zone_offsets(stamps.zones, column)
    # A date that never changes, beside a clock that passes midnight, is only that of the test.
    is_current = len(set(beside) - {""}) > 1 or np.array_equal(undated, clock)
    if any(beside) and is_current and stamps.has_hours and _is_time_of_day(clock, beside, column, columns):
        dates = beside
    days = _days(dates, clock - zone_offsets, column) if any(dates) else np.round((undated - clock) / DAY)
    times = (clock + DAY * (days - days[0]) if any(dates) else undated) - zone_offsets
    if any(stamps.zones) or not stamps.has_hours or _DURATION.fullmatch(max(dates)):
        return rows, times
    return rows, times + _summer_shifts(times + DAY * days[0], rows, column, notes)


def _is_time_of_day(clock: np.ndarray, dates: list[str], column: Column, columns: Sequence[Column]) -> bool:
    """A clock that starts at zero, and runs on when the date beside it changes, may be a stopwatch."""
    if clock.max() > DAY:
        return False
    change = next((row for row, text in enumerate(dates) if row and text and text != dates[0]), None)
    if change is None or clock[0] > usual_step(clock) or not 0 < clock[change] - clock[change - 1] < HOUR / 2:
        return True
    if any(other is not column and holds_clock(other) and not holds_dates(other) for other in columns):
        return False
    raise InputError(
        f"The log's {column} may be the time of day or the time since the start, for the date changes to "
        f"{dates[change]!r} while it runs on. Put date and time in one column, or name this one 'elapsed'."
    )


def on_calendar(times: np.ndarray, column: Column, columns: Sequence[Column]) -> np.ndarray:
    """Seconds with the dates beside them added, if they prove to be times of day by starting again at midnight."""
    rows = np.flatnonzero(np.isfinite(times))
    clock = times[rows]
    if not len(rows) or clock.min() < 0 or clock.max() > DAY or not _wraps(clock, DAY).any():
        return times
    dates = _dates_beside(column, columns, rows)
    if len(set(dates) - {""}) < 2:
        return times
    days = _days(dates, clock, column)
    dated = np.full(len(times), np.nan)
    dated[rows] = clock + DAY * (days - days[0])
    return dated


def carried_past_midnight(times: np.ndarray) -> np.ndarray:
    """Times of day in seconds, some of them NaN, counted on from the first day."""
    rows, carried = np.isfinite(times), times.copy()
    if rows.any() and np.ptp(times[rows]) <= DAY:
        carried[rows] += DAY * _wraps(times[rows], DAY)
    return carried


def _with_suffixes(column: Column, columns: Sequence[Column]) -> list[str]:
    """The cells, followed by AM or PM and by the zone where these have columns of their own."""
    halves = [c for c in columns if c.filled and all(re.fullmatch(_HALF, cell.lower()) for cell in c.filled)]
    zones = [c for c in columns if c.filled and c.words[-1:] in (["zone"], ["timezone"], ["tz"])]
    cells, probe = column.cells, column.filled[0]
    for other in halves[:1] + zones[:1]:
        if is_stamp(longer := f"{probe} {other.filled[0]}"):
            pairs = zip(cells, other.cells, strict=True)
            cells, probe = [f"{cell} {suffix}" if ":" in cell else cell for cell, suffix in pairs], longer
    return list(cells)


def _parsed(column: Column, cells: list[str]) -> _Stamps:
    rows, clock, short, dates, zones, unreadable = [], [], [], [], [], []
    has_hours = False
    for row, cell in enumerate(map(plain, cells)):
        if match := _STAMP.fullmatch(cell) if len(cell) < _LONGEST_STAMP else None:
            day, first, second, third, fraction, half, zone, later_date = match.groups()
        elif DATE.fullmatch(cell):  # spreadsheets drop the time at midnight
            day, first, second, third, fraction, half, zone, later_date = cell, "0", "0", "0", "", "", "", ""
        else:
            if not MISSING.fullmatch(cell):
                unreadable.append(row)
            continue
        sign = -1 if day == "-" else 1
        day = f"{day} {later_date}" if later_date else "" if day in "+-" else day
        time = 60 * (int(first) % 12 + 12 * (half[0] in "pP") if half else int(first)) + int(second)
        if third or half or (day and not fraction):
            time, has_hours = 60 * time + int(third or 0), True
        rows.append(row)
        clock.append(sign * (time + float("." + fraction[1:]) if fraction else time))
        short.append(not (third or half or day or fraction))
        dates.append(day)
        zones.append(zone or "")
    column.check_readable(unreadable, "a time")
    if not any(re.search(r"\d", day) for day in set(dates)):  # a label, or the day of the week
        dates = [""] * len(dates)
    return _Stamps(np.array(rows, int), np.array(clock, float), np.array(short, bool), has_hours, dates, zones)


def _short_unit(column: Column, row: int, given: float | None, is_dated: bool) -> float:
    """The seconds in the last field of a time such as 12:30."""
    header = f"{column.name} {column.unit}".lower()
    if given in (1.0, 60.0):
        return given
    if re.search(r"m(in)?:s", header):
        return 1.0
    if re.search(r"h:m", header) or is_dated:
        return 60.0
    raise InputError(
        f"In the log's {column}, {column.cells[row]!r} may be hours:minutes or minutes:seconds. "
        "Give --time-unit min for the first, or --time-unit s for the second."
    )


def _dates_beside(column: Column, columns: Sequence[Column], rows: np.ndarray) -> list[str]:
    """The dates that other columns give these rows, if any do."""
    if _ELAPSED_WORDS & set(column.words):
        return []
    sources = date_columns([other for other in columns if other is not column])
    calendars = dates_of(sources)
    changing = [dates for dates in calendars if len(set(dates) - {""}) > 1]
    if any(dates != changing[0] for dates in changing):
        raise InputError(
            f"The dates for the log's {column} may be those of {' or '.join(map(str, sources[:12]))}. "
            "Keep one column of dates."
        )
    return [(changing or calendars)[0][row] for row in rows] if calendars else []


def _zone_offsets(zones: list[str], column: Column) -> np.ndarray:
    by_name = offsets(sorted(set(zones) - {""}), column)
    if len(by_name) < 2:
        return np.zeros(len(zones))
    found = np.array([by_name.get(zone, np.nan) for zone in zones])
    return np.asarray(found[_last_known(np.isfinite(found))])


def _last_known(known: np.ndarray) -> np.ndarray:
    """For each row, the last row up to it that is known; before the first such row, that one."""
    return np.maximum.accumulate(np.where(known, np.arange(len(known)), np.argmax(known)))


def _summer_shifts(local: np.ndarray, rows: np.ndarray, column: Column, notes: list[str]) -> np.ndarray:
    return np.round(without_summer_time(local, np.asarray(column.lines)[rows], column, notes) - local)


def _wraps(clock: np.ndarray, period: float) -> np.ndarray:
    """How often a clock has started again by each row. One that starts again after a long pause was reset."""
    steps = np.diff(clock, prepend=clock[:1])
    longest_pause = min(max(_GAP_STEPS * usual_step(clock), period / 12), period / 2)
    return np.asarray(-np.cumsum(np.sign(steps) * (np.abs(steps) > period - longest_pause)))


def _unwrapped(clock: np.ndarray, has_hours: bool) -> np.ndarray:
    """Carry a clock with no date on past midnight, past 12 on a 12-hour dial, or past 59:59."""
    on_a_dial = clock.min() >= HOUR and clock.max() < 13 * HOUR
    period = HOUR if not has_hours else DAY / 2 if on_a_dial else DAY
    return clock + period * _wraps(clock, period) if np.ptp(clock) <= period else clock


def _is_seamless(times: np.ndarray) -> np.ndarray:
    """Whether each step is free of a gap."""
    usual = usual_step(times)
    return np.asarray(np.abs(np.diff(times)) <= min(_GAP_STEPS * usual, usual + DAY / 2))


def _days(dates: list[str], clock: np.ndarray, column: Column) -> np.ndarray:
    """Each row's day, as an ordinal or as the days of a duration."""
    distinct = [text for text in dict.fromkeys(dates) if text]
    durations = [_DURATION.fullmatch(text) for text in distinct]
    if all(durations):
        options = [np.array([float(match[1]) for match in durations if match])]
    else:
        options = readings(distinct) or [np.zeros(1)] * (len(distinct) == 1)  # one date need not be understood
    if not options:
        raise InputError(
            f"Cannot read the dates for the log's {column}, which go from {distinct[0]!r} to {distinct[-1]!r}. "
            "Write them as in 2024-01-31."
        )
    position = {text: index for index, text in enumerate(distinct)}
    places = np.array([position.get(text, -1) for text in dates])
    shortest, *rivals = (_filled(days, places, clock) for days in sorted(options, key=np.ptp))
    # 03/04 may be in March or in April. It is proof if the log runs on through a midnight in only one order.
    seamless = _is_seamless(clock + DAY * (shortest - shortest[0]))
    for rival in rivals:
        differs = np.diff(rival) != np.diff(shortest)
        if differs.any() and not seamless[differs].any():
            row = int(np.argmax(differs))
            apart = (abs(days[row + 1] - days[row]) for days in (shortest, rival))
            raise InputError(
                f"For the log's {column}, {dates[row]!r} and {dates[row + 1]!r} may be "
                f"{' or '.join(f'{days:.0f}' for days in apart)} days apart. Write the dates as in 2024-01-31."
            )
    return shortest


def _filled(days: np.ndarray, places: np.ndarray, clock: np.ndarray) -> np.ndarray:
    """The day of each row. `places` is its date's index in `days`, or -1: some logs write a date only as it changes."""
    dated = places >= 0
    for epoch in (0, *_SPREADSHEET_EPOCHS):
        if abs(days.min() - epoch) < 60 and not dated.all():  # the first day of a duration is not written
            return np.where(dated, days[places], epoch)
    anchors, midnights = _last_known(dated), _wraps(clock, DAY)
    return np.asarray(days[places[anchors]] + midnights - midnights[anchors])
