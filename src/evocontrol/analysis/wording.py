"""A verdict as text. The report takes its sentences and table cells from here too."""

from __future__ import annotations

import math
from collections.abc import Sequence
from typing import TYPE_CHECKING

if TYPE_CHECKING:
    from evocontrol.analysis.findings import Comparison, Edge, Finding, Tolerance, Validation

Rows = list[list[str]]


def describe(validation: Validation) -> str:
    parts = [headline(validation), table(finding_rows(validation)), "\n".join(remarks(validation))]
    if validation.baselines:
        parts += [table(baseline_rows(validation)), "\n".join(baseline_remarks(validation))]
    if validation.tolerances:
        parts.append(table(tolerance_rows(validation)))
    return "\n\n".join(filter(None, parts))


def table(rows: Sequence[Sequence[str]]) -> str:
    """Columns side by side under the first row; those with nothing below their heading are left out."""
    columns = [column for column in zip(*rows, strict=True) if any(column[1:])]
    padded = [[cell.ljust(max(map(len, column))) for cell in column] for column in columns]
    return "\n".join("  ".join(("", *row)).rstrip() for row in zip(*padded, strict=True))


def percent(share: float) -> str:
    """Rounded down, so that a bound never claims more than was shown."""
    return f"{math.floor(share * 1e4 + 1e-9) / 100:g}%"


def listing(items: Sequence[str]) -> str:
    return " and ".join(filter(None, [", ".join(items[:-1]), items[-1]]))


def requirement_text(finding: Finding) -> str:
    return finding.label if finding.limit is None else f"{finding.label} {finding.sense} {finding.limit:g}"


def headline(validation: Validation) -> str:
    count, confidence = validation.scenarios, validation.confidence
    where = f"{count:,} unseen scenarios" if confidence else f"{count} of {count} cases"
    if not validation.feasible:
        where = where if confidence else f"{count} case{'s' * (count > 1)}"
        return f"NOT FEASIBLE on {where}. Missed: {'; '.join(map(requirement_text, validation.missed))}."
    if not confidence or validation.reliability is None:
        return f"Feasible on {where}."
    return (
        f"Feasible on {where}: with {confidence:.0%} confidence, "
        f"each worst-case spec holds in at least {percent(validation.reliability)} of all scenarios."
    )


def number(value: float, apart_from: float | None = None) -> str:
    """Four digits, or as many more as it takes not to look like the limit."""
    digits = 4
    while digits < 12 and value != apart_from and float(f"{value:.{digits}g}") == apart_from:
        digits += 1
    return f"{value:.{max(digits, len(f'{abs(value):.0f}')) if abs(value) < 1e7 else digits}g}"


def result_text(finding: Finding, random: bool = True) -> str:
    if finding.value is None:
        return ""
    text = number(finding.value, finding.limit) if finding.settled else "not settled"
    return f"{text} ({finding.statistic})" if finding.statistic and (random or finding.tried > 1) else text


def bound_text(finding: Finding) -> str:
    if finding.rate_bound is not None:
        return f"{percent(finding.rate_bound)} or more pass" if finding.passed else ""
    if finding.value_bound is None or not finding.settled or not math.isfinite(finding.value_bound):
        return ""
    return f"{number(finding.value_bound, finding.limit)} or {'more' if finding.sense == '>=' else 'less'}"


def status_text(finding: Finding) -> str:
    if finding.kind == "margin" or (finding.kind == "cost" and finding.limit is None):
        return finding.kind
    return "met" if finding.met else "MISSED" if finding.decisive else "noted"


def finding_rows(validation: Validation) -> Rows:
    """A heading, then one row for the cost and each finding."""
    confidence = validation.confidence
    rows = [[" ", "Spec", "Limit", "Result", "Passed", f"With {confidence or 0:.0%} confidence"]]
    for finding in filter(None, (validation.objective, *validation.findings)):
        limit = "" if finding.limit is None else f"{finding.sense} {finding.limit:g}"
        passed = "" if finding.passed is None else f"{finding.passed:,} of {finding.tried:,}"
        result = result_text(finding, bool(confidence))
        rows.append([status_text(finding), finding.label, limit, result, passed, bound_text(finding)])
    return rows


def remarks(validation: Validation) -> list[str]:
    """What the table leaves out, a sentence or two each."""
    lines = []
    for finding in filter(None, (validation.objective, *validation.findings)):
        if finding.unsettled:
            lines.append(f"{finding.label}: not settled in {finding.unsettled:,} of {finding.tried:,}.")
        if finding.detail:
            lines.append(finding.detail)
    counted = [f for f in validation.findings if f.decisive and f.statistic == "worst" and f.passed is not None]
    if any(finding.met and finding.passed != finding.tried for finding in counted):
        lines.append(f"A spec counts as met when {percent(validation.pass_rate)} of the scenarios pass (pass_rate).")
    lines += validation.notes
    shown = {name: value for name, value in (validation.worst or {}).items() if isinstance(value, float)}
    if shown and validation.scenarios > 1:
        values = ", ".join(f"{name} = {value:.4g}" for name, value in shown.items())
        lines.append(f"Worst case: {values}. To replay it, give validation.worst to simulate().")
    return lines


def _standing(comparison: Comparison) -> str:
    missed = [finding for finding in comparison.findings if finding.decisive and not finding.met]
    if not missed:
        return "feasible, and WINS" if comparison.wins else "feasible"
    first = missed[0]
    shown = f" ({result_text(first, random=False).split(' (')[0]})" if first.value is not None else ""
    return f"misses {requirement_text(first)}{shown}" + (f" and {len(missed) - 1} more" if missed[1:] else "")


def baseline_rows(validation: Validation) -> Rows:
    def cost(objective: Finding | None) -> str:
        return result_text(objective).split(" (")[0] if objective else ""

    applied = [comparison for comparison in validation.baselines if not comparison.reason]
    own = ["This controller", cost(validation.objective), "feasible" if validation.feasible else "not feasible"]
    rows = [[comparison.title, cost(comparison.objective), _standing(comparison)] for comparison in applied]
    return [["Design", "Cost", "On the same scenarios"], own, *rows] if rows else []


def baseline_remarks(validation: Validation) -> list[str]:
    winners = [comparison for comparison in validation.baselines if comparison.wins]
    lines = []
    if winners:
        best = min(winners, key=lambda comparison: comparison.objective.value or 0 if comparison.objective else 0)
        how = (
            "costs less than this controller" if validation.feasible else "meets the specs that this controller misses"
        )
        lines.append(f"{best.title} wins: it {how}. To go on from it, evolve with start={best.name!r}.")
    left_out: dict[str, list[str]] = {}
    for comparison in validation.baselines:
        if comparison.reason:
            left_out.setdefault(comparison.reason, []).append(comparison.title)
    return lines + [f"No {listing(titles)}: {reason}." for reason, titles in left_out.items()]


def _span(edges: tuple[Edge, Edge]) -> str:
    low, high = (f"{edge.value:.3g}{'' if edge.broke or not edge.value else '*'}" for edge in edges)
    return f"{low} to {high}"


def _breaks(tolerance: Tolerance) -> str:
    sides = zip(("below", "above"), tolerance.specs, strict=True)
    return "; ".join(f"{side}: {edge.broke}" for side, edge in sides if edge.broke)


def tolerance_rows(validation: Validation) -> Rows:
    rows = [["Tolerance (* or further)", "Declared", "Specs hold", "Stable", "First to break"]]
    for tolerance in validation.tolerances:
        declared = " to ".join(dict.fromkeys(f"{end:.3g}" for end in tolerance.declared))
        rows.append([tolerance.name, declared, _span(tolerance.specs), _span(tolerance.stable), _breaks(tolerance)])
    return rows
