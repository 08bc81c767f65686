"""Asks for more than each limit in docs/limits.md, under caps on time and memory."""

import re
import tempfile

from benchmarks.sizes.capped import capped, side_by_side
from benchmarks.table import ROOT, Table

_SECONDS, _GIGABYTES = 10, 2
_FAR = 1000


def stated():
    """Each limit's value, by what it limits."""
    page = (ROOT / "docs/limits.md").read_text("utf-8").partition("\n## ")[0]
    rows = re.findall(r"\| ([^|]+) \| ([\d,]+) \|$", page, re.MULTILINE)
    return {what: int(number.replace(",", "")) for what, number in rows}


def names(message, limit):
    return str(limit) in re.findall(r"\d+", re.sub(r"(?<=\d),(?=\d)", "", message))


def _outcome(used, limit):
    if used.fault or not used.output:
        return f"**{used.fault or 'accepted'}**"
    return "refused" if names(used.output, limit) else "**refused for another reason**"


def _row(what, limit):
    with tempfile.TemporaryDirectory() as folder:
        used = [
            capped("-m", "benchmarks.sizes.oversized", what, n, seconds=_SECONDS, gigabytes=_GIGABYTES, cwd=folder)
            for n in (limit + 1, limit * _FAR)
        ]
    outcomes = dict.fromkeys(_outcome(one, limit) for one in used)
    seconds, megabytes = max(one.seconds for one in used), max(one.megabytes for one in used)
    return [what, " / ".join(outcomes), f"{seconds:.1f}", round(megabytes)]


def refusals(limits):
    rows = side_by_side(_row, limits.items())
    note = f"{sum(row[1] == 'refused' for row in rows)} of {len(rows)} are refused at both sizes."
    return Table("sizes-refusals", ["Limit", "Outcome", "Most CPU seconds", "Peak MB"], rows, note)
