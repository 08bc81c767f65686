"""`evocontrol study` as a whole command, and what it found as tables."""

import json
import tempfile

from benchmarks.table import Table
from benchmarks.timing import evocontrol


class Study:
    def __init__(self, name, quick):
        with tempfile.TemporaryDirectory() as folder:
            out, self.seconds = evocontrol("study", name, "--out", folder, "--json", *["--runs", 1] * quick)
        self.name, self.summary = name, json.loads(out)

    def claims(self):
        rows = [[each["claim"], "yes" if each["held"] else "no", each["evidence"]] for each in self.summary["claims"]]
        note = f"`evocontrol study {self.name}` takes {self.seconds:.1f} s to find all this and write its report."
        return Table(f"{self.name}-claims", ["The paper says", "Held", "Measured"], rows, note)

    def table(self, name):
        """One of the study's own, without the ends of its intervals."""
        records = self.summary["tables"][name]
        columns = [column for column in records[0] if not column.endswith((", low", ", high"))]
        rows = [[_shown(record[column]) for column in columns] for record in records]
        return Table(f"{self.name}-{name}", columns, rows)


def _shown(value):
    return f"{value:.2f}" if isinstance(value, float) else value
