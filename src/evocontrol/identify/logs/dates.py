"""Dates as people write them, and the columns that hold them beside a time of day."""

from __future__ import annotations

import re
from collections.abc import Sequence
from contextlib import suppress
from datetime import date

import numpy as np

from evocontrol.identify.logs.cells import DATE, Column, plain

SERIAL_DAYS = 25_000, 75_000  # a spreadsheet's numbers for the years 1968 to 2105
DATE_WORDS = {"date", "datum", "fecha", "дата", "日付", "日期"}

_MONTHS = "jan", "feb", "mar", "apr", "may", "jun", "jul", "aug", "sep", "oct", "nov", "dec"
_FILLER = re.compile(r"(mon|tue|wed|thu|fri|sat|sun)[a-z]*|st|nd|rd|th|of|at|date|time(stamp)?|[年月日]")
_MIDNIGHT = re.compile(r"[ T]0?0:00(:00(\.0+)?)?$")
_SERIAL_ZERO = date(1899, 12, 30).toordinal()
_LEAP_YEAR = 2000  # for dates that give no year and hold a 29 February
_COMMON_YEAR = 2002  # for the others; it has no leap year beside it


def readings(dates: Sequence[str]) -> list[np.ndarray]:
    """The dates as ordinals, once for each order of day, month and year that all of them allow."""
    fields = [_fields(text) for text in dates]
    orders = ["ymd", "dmy", "mdy", "dm", "md"]
    if all(
        re.fullmatch(r"\d+\. ?\d+\. ?\d+\.?", text) for text in dates
    ):  # nobody who writes dots puts the month first
        orders.remove("mdy")
    found = []
    for order in orders:
        for year in (None,) if "y" in order else (_COMMON_YEAR, _LEAP_YEAR):
            with suppress(ValueError):
                found.append(_ordinals([dict(zip(order, each, strict=True)) for each in fields], year))
    return found


def _fields(text: str) -> list[str]:
    text = re.sub(r"^(\d{4})(\d\d)(\d\d)$", r"\1-\2-\3", text.lower())
    return [field for field in re.findall(r"\d+|[^\W\d_]+", text) if not _FILLER.fullmatch(field)]


def _ordinals(dates: list[dict[str, str]], first_year: int | None) -> np.ndarray:
    """Raises ValueError where a field cannot be what it is taken for."""
    months = [int(each["m"]) if each["m"].isdigit() else _MONTHS.index(each["m"][:3]) + 1 for each in dates]
    if first_year:  # a new year begins where December turns to January
        years = [first_year + (int(month) - 1) // 12 for month in np.unwrap(months, period=12)]
    else:
        years = [int(each["y"]) + 2000 * (len(each["y"]) <= 2) for each in dates]
    if any(len(each["d"]) > 2 for each in dates) or max(years) > 9999 or max(months) > 12:
        raise ValueError("not a date")
    days = [int(each["d"]) for each in dates]
    return np.array([date(*fields).toordinal() for fields in zip(years, months, days, strict=True)], float)


def holds_dates(column: Column) -> bool:
    """It has dates with no time of day."""
    if not column.is_text and column.cells.dtype.kind == "M":
        known = column.cells[~np.isnat(column.cells)]
        return bool(len(known)) and bool((known == known.astype("datetime64[D]")).all())
    if column.is_numeric and DATE_WORDS & set(column.words):
        return _numbered_dates(column) is not None

    def is_date(cell: str) -> bool:
        return bool(DATE.fullmatch(_MIDNIGHT.sub("", cell)))

    if 2 * sum(map(is_date, column.filled)) <= len(column.filled):
        return False
    # A sample of hourly stamps may hold nothing but midnights.
    return not any(":" in cell and not is_date(plain(cell)) for cell in set(column.cells))


def _numbered_dates(column: Column) -> list[str] | None:
    """Dates that were saved as a spreadsheet's serial number, or as 20240131."""
    numbers = np.unique(column.values[np.isfinite(column.values)])
    if not len(numbers) or (numbers % 1).any():
        return None
    if SERIAL_DAYS[0] < numbers[0] and numbers[-1] < SERIAL_DAYS[1]:
        spelt = {number: str(date.fromordinal(_SERIAL_ZERO + int(number))) for number in numbers}
    elif numbers[0] > 1e7 and numbers[-1] < 1e8:
        spelt = {number: str(int(number)) for number in numbers}
    else:
        return None
    return [spelt.get(number, "") for number in column.values]


def date_columns(columns: Sequence[Column]) -> list[Column]:
    """Those that hold whole dates, or else a year, a month and a day, or else a count of days."""
    if whole := [column for column in columns if holds_dates(column)]:
        return whole
    named = {column.name.lower(): column for column in columns if column.is_numeric}
    if "day" not in named or (named["day"].values % 1 > 0).any():
        return []
    return [named[name] for name in ("year", "month", "day") if name in named]


def dates_of(columns: Sequence[Column]) -> list[list[str]]:
    """For each calendar that `date_columns` found, the date of each row, or "" where it has none."""
    if all(map(holds_dates, columns)):
        return [_whole_dates(column) for column in columns]
    form = "-".join(["{:.0f}"] * len(columns)) if len(columns) > 1 else "{:.0f} days"
    rows = np.column_stack([column.values for column in columns])
    return [[form.format(*row) if known else "" for row, known in zip(rows, np.isfinite(rows).all(1), strict=True)]]


def _whole_dates(column: Column) -> list[str]:
    if column.is_numeric:
        return _numbered_dates(column) or []
    cells = column.cells if column.is_text else np.datetime_as_string(column.cells, "D").tolist()
    spelt = {cell: _MIDNIGHT.sub("", plain(cell)) for cell in set(cells)}
    spelt = {cell: text for cell, text in spelt.items() if DATE.fullmatch(text)}
    return [spelt.get(cell, "") for cell in cells]
