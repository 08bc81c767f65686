"""A validation on a page, in the same words as at the command line."""

from __future__ import annotations

import re
from typing import Any

from evocontrol.analysis import wording
from evocontrol.analysis.findings import Validation
from evocontrol.view.page import Mark, Page


def add_verdict(page: Page, validation: Validation) -> None:
    claim, *detail = re.split(r"[:.] ", wording.headline(validation), maxsplit=1)
    page.verdict(validation.feasible, claim.rstrip("."), "".join(text[0].upper() + text[1:] for text in detail))
    (_, *header), *rows = wording.finding_rows(validation)
    marked: list[list[Any]] = []
    for status, label, *rest in rows:
        decided = status in ("met", "MISSED")
        marked.append([Mark(status == "met", label) if decided else f"{status.capitalize()}: {label}", *rest])
    _add_table(page, [header, *marked])
    rivals: list[list[Any]] = wording.baseline_rows(validation)
    standings = [validation, *(comparison for comparison in validation.baselines if not comparison.reason)]
    for row, standing in zip(rivals[1:], standings, strict=False):
        row[-1] = Mark(standing.feasible, row[-1])
    _add_table(page, rivals)
    page.notes([*wording.remarks(validation), *wording.baseline_remarks(validation)])


def add_tolerances(page: Page, validation: Validation) -> None:
    _add_table(page, wording.tolerance_rows(validation))


def _add_table(page: Page, rows: list[list[Any]]) -> None:
    """The first row is the header. Columns with nothing in them are left out."""
    if columns := [column for column in zip(*rows, strict=True) if any(column[1:])]:
        header, *body = zip(*columns, strict=True)
        page.table(header, body)
