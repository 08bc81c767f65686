"""Time zones and summer time."""

from __future__ import annotations

import re
from collections.abc import Sequence
from datetime import date

import numpy as np

from evocontrol.errors import InputError
from evocontrol.identify.logs.cells import Column, usual_step

HOUR = 3600.0  # seconds
DAY = 86400.0  # likewise

# Hours ahead of UTC. A name matters only where a log has two, so IST is Ireland's and CST is America's.
_NAMES = {
    0.0: "Z UTC GMT WET", 1.0: "BST IST WEST CET MEZ", 2.0: "CEST MESZ EET", 3.0: "EEST MSK",
    -2.5: "NDT", -3.5: "NST", -3.0: "ADT", -4.0: "AST EDT", -5.0: "EST CDT", -6.0: "CST MDT", -7.0: "MST PDT",
    -8.0: "PST AKDT", -9.0: "AKST", 9.5: "ACST", 10.5: "ACDT", 10.0: "AEST", 11.0: "AEDT", 12.0: "NZST", 13.0: "NZDT",
}  # fmt: skip
ZONE_HOURS = {name: hours for hours, names in _NAMES.items() for name in names.split()}

_FRIDAY = 4  # everywhere, clocks change between a Friday and a Sunday
_LATEST_CHANGE = 5 * HOUR  # and before 5 in the morning
_MONTHS_OF_CHANGE = {3, 4, 9, 10, 11}
_FIRST_DATE = date(1950, 1, 1).toordinal()  # below this, days count from the start of a log or of a spreadsheet


def offsets(zones: Sequence[str], column: Column) -> dict[str, float]:
    """The seconds by which each of a log's zones is ahead of the others."""
    if len(zones) == 1:
        return {zones[0]: 0.0}
    found = {}
    for zone in zones:
        if number := re.search(r"([-+])(\d\d?):?(\d\d)?(?!\d)", re.sub(r"([-+])(\d{3})\b", r"\g<1>0\2", zone)):
            found[zone] = int(number[1] + "1") * (HOUR * int(number[2]) + 60 * int(number[3] or 0))
        elif zone.upper() in ZONE_HOURS:
            found[zone] = HOUR * ZONE_HOURS[zone.upper()]
        else:
            raise InputError(
                f"The log's {column} changes its time zone, and the offset of {zone!r} is not known. "
                "Write the zones as offsets, as in 2024-01-31 13:45:00+01:00."
            )
    return found


def without_summer_time(times: np.ndarray, lines: np.ndarray, column: Column, notes: list[str]) -> np.ndarray:
    """Local times with no zone, as a clock that was never changed would show them.

    They are seconds from the ordinal day 0, or from the first midnight if the log has no dates. A clock that was put
    back on a likely date explains itself. One that was put forward looks just like an hour's gap.
    """
    if np.sign(np.diff(times)).sum() < 0:
        return without_summer_time(times[::-1], lines[::-1], column, notes)[::-1]
    steps, usual = np.diff(times), usual_step(times)
    slack = np.clip(usual, 2.0, 300.0)
    corrected = times.copy()
    for row in np.flatnonzero((np.abs(np.abs(steps - usual) - HOUR) < slack) & (usual <= HOUR + slack)):
        due = times[row] + usual + slack  # the next row's time, at the latest
        ordinal, time_of_day = divmod(due, DAY)
        if due // HOUR == times[row] // HOUR or time_of_day >= _LATEST_CHANGE:
            continue
        day = date.fromordinal(int(ordinal)) if _FIRST_DATE <= ordinal <= date.max.toordinal() else None
        if day and not (day.weekday() >= _FRIDAY and day.month in _MONTHS_OF_CHANGE):
            continue
        if steps[row] >= 0 or not day:
            raise InputError(
                f"At row {lines[row + 1]}, the log's {column} {'skips' if steps[row] > usual else 'repeats'} just one "
                "hour, at a time when clocks may have changed for summer time. Add the zone to the times, as in "
                "03:00:00+02:00, or keep the rows on one side of that one."
            )
        corrected[row + 1 :] += HOUR
        notes.append(f"The clock was put back an hour at row {lines[row + 1]}, as at the end of summer time.")
    return corrected
