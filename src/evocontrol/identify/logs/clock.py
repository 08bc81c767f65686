"""The time column of a log as seconds."""

from __future__ import annotations

import re
from collections.abc import Sequence

import numpy as np

from evocontrol.errors import InputError, positive
from evocontrol.identify.logs.cells import Column, plain, usual_step
from evocontrol.identify.logs.dates import DATE_WORDS, SERIAL_DAYS
from evocontrol.identify.logs.stamps import carried_past_midnight, holds_clock, on_calendar, stamp_seconds
from evocontrol.identify.logs.zones import DAY

_UNITS = {
    "nanoseconds": (1e-9, "ns nsec nanos nanosecond"),
    "microseconds": (1e-6, "us μs usec μsec micros microsec microsecond mikrosekunden мкс 微秒"),
    "milliseconds": (
        1e-3,
        "ms msec msecs milli millis millisec millisecs millisecond millisekunden millisecondes мс 毫秒 ミリ秒",
    ),
    "seconds": (1.0, "s sec secs second sek sekunden seg segundos secondes с сек 秒"),
    "minutes": (60.0, "min mins minute minuten minutos minuti мин 分 分钟"),
    "hours": (3600.0, "h hr hrs hour std stunden heures horas ч час 小时"),
    "days": (DAY, "d day tage jours dias días сут 天"),
}
UNIT_NAMES = {word: name for name, (_, words) in _UNITS.items() for word in (name, *words.split())}
_NOT_UNITS = {"utc", "unix", "epoch", "local", "elapsed", "rel", "relative"}
_UNCLEAR_UNITS = {"m", "cs", "ds", "tenths", "hundredths", "weeks", "months", "years", "frames", "cycles", "steps"}
_COUNT_WORDS = {"sample", "samples", "index", "idx", "row", "count", "counter", "n", "k", "no", "nr", "unnamed"} | {
    "step", "iter", "iteration", "frame", "cycle", "scan", "record", "id",
}  # fmt: skip
_TIME_WORDS = re.compile(
    r"(run|up|date)?time.*|elapsed.*|stamp|clock|epoch|zeit.*|temps|tiempo|tempo|tijd|date|время|.*(時間|時刻|时间)"
)
_GLUED = re.compile(r"^((timestamp|(run|up)?time|elapsed|zeit)+(in)?|t(?=.{,3}$))|elapsed$")  # as in "timems"
_USUAL_STEPS = (
    0.1,
    0.2,
    0.5,
    1,
    2,
    3,
    4,
    5,
    6,
    10,
    15,
    20,
    30,
    60,
    120,
    300,
    600,
    900,
    1200,
    1800,
    3600,
    7200,
)  # seconds
_SHORTEST_MILLISECOND_STEP = 50  # a logger that counts seconds steps by less than this, or by whole minutes

# A unit other than seconds that is not part of a quantity, as it is in "every 10 ms".
_OTHER_UNIT = re.compile(
    r"(?<![^\W_])(?<!\d )(m(s|sec|illi\w*|icros\w*|inutes)|[μµ]s|usec|hours|(?<=[(\[_])(min|h|us))(?![^\W_])",
    re.IGNORECASE,
)


def names_time(words: list[str]) -> bool:
    if words[:1] == ["t"]:  # but not T1, or T (°C)
        return all(word in UNIT_NAMES or word == "in" for word in words[1:])
    alone = len(words) == 1 and len(words[0]) > 1 and words[0] in UNIT_NAMES
    return alone or any(_TIME_WORDS.fullmatch(word) for word in words)


def seconds(
    column: Column, columns: Sequence[Column], unit: str | float | None, notes: list[str]
) -> tuple[np.ndarray, str]:
    """The times in seconds, NaN where there is none, and how they were understood. `columns` may hold their dates."""
    given = None if unit is None else _given_unit(unit)
    if holds_clock(column):
        return stamp_seconds(column, columns, given[1] if given else None, notes), "clock times"
    if given:
        scale, understood = given[1], f"{given[0]}, as given"
    elif name := _header_unit(column):
        scale, understood = _UNITS[name][0], f"{name}, as the log says"
    else:
        _check_seconds(column)
        scale, understood = 1.0, "seconds, assumed"
    values = column.values
    if scale == DAY and not ((values < 0) | (values > 1)).any():  # a spreadsheet's time of day
        return carried_past_midnight(on_calendar(values * DAY, column, columns)), understood
    return on_calendar(values * scale, column, columns), understood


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
    after_slash = re.search(r"/ ?([^\W\d]+)$", column.name)  # as in "t/min", but not "Date/Time"
    unit = column.unit or (after_slash[1] if after_slash and not names_time([after_slash[1].lower()]) else "")
    unit = unit.lower().removeprefix("in ").rstrip(".")
    if unit in UNIT_NAMES:
        return UNIT_NAMES[unit]
    words = [re.sub(_GLUED, "", word) or word for word in column.words]
    named = {UNIT_NAMES[word] for word in words if word in UNIT_NAMES and word != "day"}  # not "time of day"
    scaled = re.search(r"\d", unit) or re.search(r"10+\W?\s*[mu]?s\b", column.name)
    unknown = (re.search(r"\w", unit) and unit not in _NOT_UNITS) or _UNCLEAR_UNITS & set(words[1:])
    if len(named) > 1 or scaled or (unknown and not named) or not column.name.isprintable():
        raise InputError(f"The unit of time in the log's {column} is not clear. Give it with --time-unit.")
    return named.pop() if named else None


def _check_seconds(column: Column) -> None:
    """Refuse bare numbers that are hardly seconds."""
    values = column.values[np.isfinite(column.values)]
    if len(values) < 2:
        return
    if other := _OTHER_UNIT.search(column.remarks):
        raise InputError(f"The log's {column} has no unit, but the file speaks of {other[0]!r}. Give --time-unit.")
    middle, span, step = np.median(values), np.ptp(values), usual_step(np.unique(values))
    is_whole, words = not (values % 1).any(), set(column.words)
    if span > 200 and step < 10 and (values % 100 < 60).all() and len(np.unique(values // 100)) > 2:
        raise InputError(f"The log's {column} looks like a clock without colons. Write its times as in 13:45:00.")
    # A spreadsheet counts in days, so a round step in seconds or minutes is not round there.
    in_days = step > 0 and not _is_round(step) and np.isclose(step * DAY, _USUAL_STEPS, rtol=2e-3).any()
    is_serial = SERIAL_DAYS[0] < middle < SERIAL_DAYS[1]
    if middle > 1e11:
        looks, unit = "a Unix time in parts of a second", "ms" if middle < 1e14 else "us" if middle < 1e17 else "ns"
    elif (is_serial and (in_days or 0 < span / len(values) < 1e-3 or DATE_WORDS & words)) or (
        in_days and middle < 2 and step < 1 / 60  # above that, it may be a camera's frame rate
    ):
        looks, unit = "a spreadsheet's time in days", "d"
    elif is_whole and (words & {"tick", "ticks"} or (_COUNT_WORDS & words and not names_time(column.words))):
        looks, unit = "a count", "SECONDS_PER_COUNT"
    elif column.is_text and is_whole and step >= _SHORTEST_MILLISECOND_STEP and step % 60 and middle < 1e9:
        looks, unit = f"milliseconds, at {step:g} to a row", "ms"
    else:
        return
    raise InputError(
        f"The log's {column} starts at {values[0]:.15g}, which looks like {looks}. "
        f"Give --time-unit {unit}, or --time-unit s if it is seconds."
    )


def _is_round(value: float) -> bool:
    return abs(float(f"{value:.1g}") / value - 1) < 2e-3
