"""The time column of a log as seconds."""

from __future__ import annotations

import re
from datetime import datetime

import numpy as np

from evocontrol.analysis.logs.cells import DATE, MISSING, Column, plain
from evocontrol.errors import InputError, positive

DAY = 86400.0
_UNITS = {
    "nanoseconds": (1e-9, "ns nsec nanos nanosecond"),
    "microseconds": (1e-6, "us μs usec μsec micros microsec microsecond mikrosekunden"),
    "milliseconds": (1e-3, "ms msec msecs milli millis millisec millisecs millisecond millisekunden millisecondes"),
    "seconds": (1.0, "s sec secs second sek sekunden seg segundos secondes"),
    "minutes": (60.0, "min mins minute minuten minutos"),
    "hours": (3600.0, "h hr hrs hour std stunden heures horas"),
    "days": (DAY, "d day"),
}
UNIT_NAMES = {word: name for name, (_, words) in _UNITS.items() for word in (name, *words.split())}
_NOT_UNITS = {"utc", "unix", "epoch", "local", "elapsed", "rel", "relative"}
_COUNT_WORDS = {"sample", "samples", "index", "row", "count"}
_TIME_WORDS = re.compile(r"(run|up|date)?time.*|elapsed|stamp|clock|epoch|zeit.*|temps|tiempo|tempo|tijd|date")

# A unit other than seconds that is not part of a quantity, as it is in "every 10 ms".
_OTHER_UNIT = re.compile(
    r"(?<![^\W_])(?<!\d )(m(s|sec|illi\w*|icros\w*|inutes)|[μµ]s|usec|hours|(?<=[(\[_])(min|h|us))(?![^\W_])",
    re.IGNORECASE,
)
_CLOCK = re.compile(
    r"\[?(?P<date>.*?)[\sT,_]*(?<![\d:])(?P<first>\d+):(?P<second>\d\d?)(?::(?P<third>\d\d?))?"
    r"(?P<fraction>[.,]\d+|:\d{3})?\s*(?P<half>[ap](?=\.?m))?(?:\.?m\.?)?"
    r"\s*(?:Z|UTC|[a-z]{2,3}T)?(?:(?P<zone>[-+]\d\d):?(?P<zone_minutes>\d\d)?)?(?: \d{4})?\]?",
    re.IGNORECASE,
)


def is_stamp(cell: str) -> bool:
    return len(cell) < 60 and bool(_CLOCK.fullmatch(cell) or DATE.fullmatch(cell))


def holds_clock(column: Column) -> bool:
    if not column.is_text:
        return column.cells.dtype.kind in "mM"
    return 2 * sum(":" in cell and is_stamp(cell) for cell in column.filled) > len(column.filled)


def names_time(words: list[str]) -> bool:
    if words[:1] == ["t"]:  # but not T1, or T (°C)
        return all(word in UNIT_NAMES or word == "in" for word in words[1:])
    alone = len(words) == 1 and len(words[0]) > 1 and words[0] in UNIT_NAMES
    return alone or any(_TIME_WORDS.fullmatch(word) for word in words)


def seconds(column: Column, unit: str | float | None) -> tuple[np.ndarray, str]:
    """The times in seconds, NaN where there is none, and how they were understood."""
    given = None if unit is None else _given_unit(unit)
    if holds_clock(column):
        if column.is_text:
            return _clock_seconds(column, given), "clock times"
        start = column.cells[~np.isnat(column.cells)][:1]
        return (column.cells - (start if len(start) else column.cells)) / np.timedelta64(1, "s"), "clock times"
    if given:
        return column.values * given[1], f"{given[0]}, as given"
    if name := _header_unit(column):
        return column.values * _UNITS[name][0], f"{name}, as the log says"
    _check_seconds(column)
    return column.values, "seconds, assumed"


def _given_unit(unit: str | float) -> tuple[str, float]:
    if name := UNIT_NAMES.get(plain(str(unit)).lower()):
        return name, _UNITS[name][0]
    try:
        tick = float(unit)
    except (TypeError, ValueError):
        raise InputError(
            f"Unknown time unit {unit!r}. Give ns, us, ms, s, min, h or d, or the seconds in one tick."
        ) from None
    return f"ticks of {tick:g} s", positive(tick, "The time unit")


def _header_unit(column: Column) -> str | None:
    unit = column.unit.lower().removeprefix("in ").rstrip(".")
    if unit in UNIT_NAMES:
        return UNIT_NAMES[unit]
    words = [*column.words, *(re.sub("^(timestamp|time|elapsed|uptime|t)", "", word) for word in column.words[:1])]
    named = {UNIT_NAMES[word] for word in words if word in UNIT_NAMES and word != "day"}  # not "time of day"
    scaled = re.search(r"\d", unit) or re.search(r"10+\W?\s*[mu]?s\b", column.name)
    if len(named) > 1 or scaled or (not named and re.search(r"\w", unit) and unit not in _NOT_UNITS):
        raise InputError(f"The unit of time in the log's {column} is not clear. Give it with --time-unit.")
    return named.pop() if named else None


def _check_seconds(column: Column) -> None:
    """Refuse bare numbers that are hardly seconds."""
    values = column.values[np.isfinite(column.values)]
    if len(values) < 2:
        return
    if other := _OTHER_UNIT.search(column.remarks):
        raise InputError(f"The log's {column} has no unit, but the file speaks of {other[0]!r}. Give --time-unit.")
    middle, span, step = np.median(values), np.ptp(values), np.median(np.abs(np.diff(np.unique(values), prepend=0)))
    if span > 200 and step < 10 and (values % 100 < 60).all() and len(np.unique(values // 100)) > 2:
        raise InputError(f"The log's {column} looks like a clock without colons. Write its times as in 13:45:00.")
    # A spreadsheet counts in days, so a round step in seconds is not round there.
    in_days = step > 0 and _is_round(step * DAY) and not _is_round(step)
    if middle > 1e11:
        looks, unit = "a Unix time in parts of a second", "ms" if middle < 1e14 else "us" if middle < 1e17 else "ns"
    elif (30_000 < middle < 60_000 and 0 < span / len(values) < 1e-3) or (middle < 2 and step < 1e-3 and in_days):
        looks, unit = "a spreadsheet's time in days", "d"
    elif {"tick", "ticks"} & set(column.words) or (_COUNT_WORDS & set(column.words) and not names_time(column.words)):
        looks, unit = "a count", "SECONDS_PER_COUNT"
    else:
        return
    raise InputError(
        f"The log's {column} starts at {values[0]:.15g}, which looks like {looks}. "
        f"Give --time-unit {unit}, or --time-unit s if it is seconds."
    )


def _is_round(value: float) -> bool:
    return abs(float(f"{value:.1g}") / value - 1) < 2e-3


def _clock_seconds(column: Column, given: tuple[str, float] | None) -> np.ndarray:
    clock = np.full(len(column.cells), np.nan)
    dates, unreadable = [""] * len(clock), []
    short_unit = 0.0
    for row, cell in enumerate(map(plain, column.cells)):
        match = _CLOCK.fullmatch(cell) if len(cell) < 60 else None
        if not match:
            if DATE.fullmatch(cell):  # spreadsheets drop the time at midnight
                dates[row], clock[row] = cell, 0.0
            elif not MISSING.fullmatch(cell):
                unreadable.append(row)
            continue
        dates[row], first, second, third, fraction, half, zone, zone_minutes = match.groups()
        lead = int(first) % 12 + 12 * (half in "pP") if half else int(first)
        time = 60 * lead + int(second)
        if third:
            time = 60 * time + int(third)
        elif dates[row] or half:
            time *= 60
        elif not fraction:
            short_unit = short_unit or _short_clock_unit(column, cell, given)
            time *= int(short_unit)
        if zone:
            time -= 3600 * int(zone) + 60 * int(zone[0] + (zone_minutes or "0"))
        clock[row] = time + (float("." + fraction[1:]) if fraction else 0.0)
    column.check_readable(unreadable, "a time")
    known = np.isfinite(clock)
    if 2 * sum(map(bool, dates)) > known.sum():
        return _without_summer_time(_with_dates(clock, dates, column))
    clock[known] = _unwrapped(clock[known])
    return clock


def _short_clock_unit(column: Column, cell: str, given: tuple[str, float] | None) -> float:
    """The seconds in the last field of a time such as 12:30."""
    header = f"{column.name} {column.unit}".lower()
    if given and given[0] in ("seconds", "minutes"):
        return given[1]
    if re.search(r"m(in)?:s", header):
        return 1.0
    if re.search(r"h:m", header):
        return 60.0
    raise InputError(
        f"In the log's {column}, {cell!r} may be hours:minutes or minutes:seconds. "
        "Give --time-unit min for the first, or --time-unit s for the second."
    )


def _unwrapped(clock: np.ndarray) -> np.ndarray:
    """Carry a clock on past midnight, past 12 on a 12-hour dial, or past 59:59."""
    steps = np.diff(clock, prepend=clock[:1])
    usual = np.median(np.abs(steps[steps != 0])) if steps.any() else 0.0
    for period in (DAY, DAY / 2, 3600.0):
        if np.ptp(clock) < period:
            wraps = np.abs(steps) > period - min(max(10 * usual, period / 12), period / 2)
            dial = period >= DAY / 2 or clock.max() < period
            steps = np.where(wraps & dial, steps - np.sign(steps) * period, steps)
    return np.cumsum(steps)


def _with_dates(clock: np.ndarray, dates: list[str], column: Column) -> np.ndarray:
    """Of the orders of day, month and year that every date allows, take the one with the shortest log."""
    from dateutil.parser import parse

    readings, distinct = [], sorted(set(dates) - {""})
    if all(re.fullmatch(r"\d+ days?", date) for date in distinct):  # a duration, as pandas writes it
        return clock + DAY * np.array([int(date.partition(" ")[0] or 0) for date in dates])
    for day_first, year_first in ((False, False), (True, False), (False, True)):
        try:
            days = {
                date: parse(date, dayfirst=day_first, yearfirst=year_first, default=datetime(2000, 1, 1)).toordinal()
                for date in distinct
            }
        except (ValueError, OverflowError):
            continue
        readings.append(days)
    if not readings:
        raise InputError(f"Cannot read the dates in the log's {column}. Write them as in 2024-01-31 13:45:00.")
    days = min(readings, key=lambda days: max(days.values()) - min(days.values()))
    return clock + DAY * (np.array([days.get(date, np.nan) for date in dates]) - min(days.values()))


def _without_summer_time(times: np.ndarray) -> np.ndarray:
    """Undo a jump of just one hour, on the hour, in the small hours."""
    known = times[np.isfinite(times)]
    steps = np.diff(known, prepend=known[:1])
    usual = np.median(steps)
    jumps = (np.abs(np.abs(steps - usual) - 3600) <= abs(usual)) & (known % 3600 <= 2 * abs(usual))
    jumps &= (known % DAY < 5 * 3600) & (abs(usual) <= 600)
    times[np.isfinite(times)] = known - 3600 * np.cumsum(jumps * np.sign(steps))
    return times
