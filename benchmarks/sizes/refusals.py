"""Asks for more than each limit in docs/limits.md, under caps on time and memory."""

import re
import sys
import tempfile

from benchmarks.sizes.capped import capped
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


def refusals(limits):
    rows = []
    for what, limit in limits.items():
        with tempfile.TemporaryDirectory() as folder:
            used = [
                capped("-m", "benchmarks.sizes.oversized", what, n, seconds=_SECONDS, gigabytes=_GIGABYTES, cwd=folder)
                for n in (limit + 1, limit * _FAR)
            ]
        outcomes = dict.fromkeys(_outcome(one, limit) for one in used)
        seconds, megabytes = max(one.seconds for one in used), max(one.megabytes for one in used)
        rows.append([what, " / ".join(outcomes), f"{seconds:.1f}", round(megabytes)])
        print(*rows[-1], sep=" | ", file=sys.stderr, flush=True)
    note = f"{sum(row[1] == 'refused' for row in rows)} of {len(rows)} are refused at both sizes."
    return Table("sizes-refusals", ["Too many", "Outcome", "Most CPU seconds", "Peak MB"], rows, note)
