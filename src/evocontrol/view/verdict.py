"""A validation on a page, in the same words as at the command line."""

from __future__ import annotations

import re
from typing import Any

from evocontrol.baselines import NAMES
from evocontrol.validation import wording
from evocontrol.validation.findings import Comparison, Finding, Validation
from evocontrol.view.page import Mark, Page
from evocontrol.view.style import signs

THOROUGH = "“evocontrol report RUN --thorough”"


def add_verdict(page: Page, validation: Validation, compared: Validation | None = None) -> None:
    """`compared` has the baselines, if the validation lacks them. It may rest on fewer scenarios."""
    compared = compared or validation
    claim, *detail = re.split(r"[:.] ", wording.headline(validation), maxsplit=1)
    page.verdict(validation.feasible, claim.rstrip("."), "".join(text[0].upper() + text[1:] for text in detail))
    (_, *header), *rows = wording.finding_rows(validation)
    marked: list[list[Any]] = []
    for status, label, *rest in rows:
        decided = status in ("met", "MISSED")
        marked.append(
            [Mark(status == "met", label) if decided else f"{status.capitalize()}: {label}", *map(signs, rest)]
        )
    _add_table(page, [header, *marked])
    notes = [*wording.remarks(validation), *wording.baseline_remarks(compared)]
    if rivals := [comparison for comparison in compared.baselines if not comparison.reason]:
        same = "same" if compared.scenarios == validation.scenarios else f"first {compared.scenarios:,} of these"
        page.text(f"Classical designs, on the {same} scenarios:")
        _add_rivals(page, compared, rivals)
    tried = {comparison.name for comparison in compared.baselines}
    if tried and (left_out := [title for name, title in NAMES.items() if name not in tried]):
        notes.append(f"Not compared: {wording.listing(left_out)}. {THOROUGH} compares every baseline.")
    page.notes(notes)


def _add_rivals(page: Page, validation: Validation, rivals: list[Comparison]) -> None:
    """A column for each spec that has a limit, and for any other check that a design fails."""
    every = [*validation.findings, *(finding for rival in rivals for finding in rival.findings)]
    specs = {f.label: f for f in every if f.decisive and (f.limit is not None or not f.met)}

    def row(title: str, design: Validation | Comparison, wins: bool = False) -> list[Any]:
        own = {finding.label: Mark(finding.met, _result(finding)) for finding in design.findings}
        standing = Mark(design.feasible, "wins" if wins else "yes" if design.feasible else "no")
        return [title, standing, wording.cost_text(design.objective), *(own.get(label) for label in specs)]

    header = ["Design", "Feasible", "Cost", *map(_short, specs.values())]
    _add_table(page, [header, row("This controller", validation), *(row(c.title, c, c.wins) for c in rivals)])


def _result(finding: Finding) -> str:
    return wording.value_text(finding) or (
        "all" if finding.passed == finding.tried else f"{finding.passed or 0:,} of {finding.tried:,}"
    )


def _short(finding: Finding) -> str:
    """Without the options that the table above has already given."""
    label = re.sub(r"\(\)|\.(worst|mean|sum)\(\)$|, \w+=[^,()]+", "", finding.label)
    label = label.replace("(", "\N{ZERO WIDTH SPACE}(")  # where a narrow column may break it
    return signs(label if finding.limit is None else f"{label} {finding.sense} {finding.limit:g}")


def add_tolerances(page: Page, validation: Validation) -> None:
    header, *rows = wording.tolerance_rows(validation)
    if rows:
        page.text("How far each can move alone. At a value marked *, nothing had broken yet.")
        _add_table(page, [["Quantity", *header[1:]], *rows])


def _add_table(page: Page, rows: list[list[Any]]) -> None:
    """The first row is the header. Columns with nothing in them are left out."""
    if columns := [column for column in zip(*rows, strict=True) if any(column[1:])]:
        header, *body = zip(*columns, strict=True)
        page.table(header, body)
