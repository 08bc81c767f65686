"""A benchmark's result, and its place in the docs."""

import re
import statistics
from collections.abc import Sequence
from dataclasses import dataclass
from pathlib import Path

ROOT = Path(__file__).parents[1]


@dataclass(frozen=True)
class Table:
    """It stands in the docs between the lines `<!-- table NAME -->` and `<!-- end -->`."""

    name: str
    columns: Sequence[str]
    rows: Sequence[Sequence]
    note: str = ""  # a sentence under the table, for figures that sum it up

    def grid(self):
        if any(len(row) != len(self.columns) for row in self.rows):
            raise ValueError(f"Each row of the table {self.name} needs {len(self.columns)} cells: {self.rows}")
        head, *body = (f"| {' | '.join(map(_cell, row))} |" for row in [self.columns, *self.rows])
        return "\n".join([head, "|---" * len(self.columns) + "|", *body])

    def markdown(self, benchmark):
        return f"{self.grid()}\n\n" + f"{self.note} From `python -m benchmarks {benchmark}`.".lstrip()

    def page(self, root=ROOT):
        """The one page that has this table's markers."""
        pages = [page for page in root.glob("docs/*.md") for _ in self._place().findall(page.read_text("utf-8"))]
        if len(pages) != 1:
            raise LookupError(f"The docs need `<!-- table {self.name} -->` once, but have it {len(pages)} times.")
        return pages[0]

    def write(self, benchmark, root=ROOT):
        page, block = self.page(root), f"<!-- table {self.name} -->\n\n{self.markdown(benchmark)}\n\n<!-- end -->"
        page.write_text(self._place().sub(lambda _: block, page.read_text("utf-8")), "utf-8")

    def _place(self):
        return re.compile(rf"<!-- table {re.escape(self.name)} -->\n(?:(?!<!--).)*<!-- end -->", re.DOTALL)


def _cell(value):
    return f"{value:,}" if type(value) is int else str(value).replace("|", r"\|")


def count(passed):
    """As in "9 of 10"."""
    passed = list(passed)
    return f"{sum(map(bool, passed)):,} of {len(passed):,}"


def typical(values, form=".1f"):
    """The median, with the largest in brackets."""
    values = list(values)
    return f"{statistics.median(values):{form}} ({max(values):{form}})"
