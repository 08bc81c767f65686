"""A verdict as text. The report takes its sentences and table cells from here too."""

from __future__ import annotations

import math
import re
from collections.abc import Sequence
from typing import TYPE_CHECKING

from evocontrol.model.margins import MARGINS

if TYPE_CHECKING:
    from evocontrol.validation.findings import Comparison, Edge, Finding, Tolerance, Validation

Rows = list[list[str]]
_TELLING_OUTLIERS = 0.1  # of the cost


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


def listing(items: Sequence[str], joint: str = "and") -> str:
    return f" {joint} ".join(filter(None, [", ".join(items[:-1]), items[-1]]))


def limit_text(label: str, sense: str | None, limit: float | None) -> str:
    return label if limit is None else f"{label} {sense} {limit:g}"


def requirement_text(finding: Finding) -> str:
    return limit_text(finding.label, finding.sense, finding.limit)


def quantity_text(validation: Validation, name: str) -> str:
    return f"step in {name}" if name in validation.step_sizes else name


def _cases(count: int) -> str:
    return f"{count:,} case{'s' * (count > 1)}"


def headline(validation: Validation) -> str:
    count, confidence = validation.scenarios, validation.confidence
    where = f"{count:,} unseen scenarios" if confidence else f"{count:,} of {_cases(count)}"
    if not validation.feasible:
        where = where if confidence else _cases(count)
        return f"NOT FEASIBLE on {where}. Missed: {'; '.join(map(requirement_text, validation.missed))}."
    claims, bounded = [], [f for f in validation.findings if f.kind == "requirement" and f.value_bound is not None]
    if validation.reliability is not None:
        claims.append(f"each worst-case spec holds in at least {percent(validation.reliability)} of all scenarios")
    if bounded and not any(finding.is_close for finding in bounded):
        claims.append("each mean or quantile is within its limit")
    sure = f": with {confidence:.0%} confidence, {', and '.join(claims)}" if claims else ""
    close = [finding.label for finding in bounded if finding.is_close]
    # A simulator is feasible once it runs without breaking, which must not pass for its task being done.
    short = [
        f"{requirement_text(finding)}, with {value_text(finding)}"
        for finding in validation.findings
        if finding.kind == "trial" and not (finding.met or finding.decisive) and finding.value is not None
    ]
    caveats = {"Too close to the limit to be sure": close, "Short of its goal": short}
    return f"Feasible on {where}{sure}." + "".join(f" {k}: {'; '.join(v)}." for k, v in caveats.items() if v)


def number(value: float, apart_from: float | None = None, digits: int = 4) -> str:
    """With as many more digits as it takes not to look like the limit."""
    while digits < 12 and value != apart_from and float(f"{value:.{digits}g}") == apart_from:
        digits += 1
    return f"{value:.{max(digits, len(f'{abs(value):.0f}')) if abs(value) < 1e7 else digits}g}"


def _digits(finding: Finding) -> int:
    return 6 if finding.kind == "cost" else 4


def value_text(finding: Finding | None) -> str:
    if finding is None or finding.value is None:
        return ""
    if finding.unstable:
        return "no margin" if finding.no_margin else "unstable"
    return number(finding.value, finding.limit, _digits(finding)) if finding.settled else "not settled"


def _has_outliers(cost: Finding | None) -> bool:
    if cost is None or cost.usual is None or cost.value is None:
        return False
    return not math.isclose(cost.usual, cost.value, rel_tol=_TELLING_OUTLIERS)


def cost_text(cost: Finding | None) -> str:
    """For designs side by side, which are ranked without their outliers."""
    if cost and cost.usual is not None and cost.settled and _has_outliers(cost):
        return f"{value_text(cost)} ({number(cost.usual)} without outliers)"
    return value_text(cost)


def result_text(finding: Finding) -> str:
    if finding.kind in ("failure", "late", "cycle") and finding.passed is not None and finding.passed < finding.tried:
        return f"{'cycles' if finding.kind == 'cycle' else 'fails'} in {finding.tried - finding.passed:,}"
    if finding.kind == "requirement" and not finding.tried:
        return "never measured"
    text = value_text(finding)
    return f"{text} ({finding.statistic})" if text and finding.statistic and finding.tried > 1 else text


def bound_text(finding: Finding) -> str:
    if finding.rate_bound is not None:
        return f">= {percent(finding.rate_bound)} pass" if finding.passed else ""
    if finding.value_bound is None or not finding.settled or not math.isfinite(finding.value_bound):
        return ""
    return f"{finding.sense or '<='} {number(finding.value_bound, finding.limit, _digits(finding))}"


def status_text(finding: Finding) -> str:
    if finding.kind == "cost":
        return "cost"
    return "met" if finding.met else "MISSED" if finding.decisive else "noted"


def finding_rows(validation: Validation) -> Rows:
    """A heading, then one row for the cost and each finding."""
    confidence = validation.confidence
    rows = [[" ", "Spec", "Limit", "Result", "Passed", f"With {confidence or 0:.0%} confidence"]]
    for finding in filter(None, (validation.objective, *(f for f in validation.findings if f.kind != "margin"))):
        limit = "" if finding.limit is None else f"{finding.sense} {finding.limit:g}"
        tried = f"{finding.tried:,}" if confidence else _cases(finding.tried)
        passed = "" if finding.passed is None else f"{finding.passed:,} of {tried}"
        label = re.sub(r"\.(worst|mean|sum)\(\)$", "", finding.label) if finding.statistic else finding.label
        rows.append([status_text(finding), label, limit, result_text(finding), passed, bound_text(finding)])
    return rows


def _margin_lines(findings: Sequence[Finding]) -> list[str]:
    """A line for each place at which the loop is broken."""
    places: dict[tuple[str, ...], list[str]] = {}
    for finding in findings:
        # A margin without an end, as of a loop whose gain never reaches 1, says nothing.
        if finding.margin in MARGINS and finding.value not in (None, math.inf):
            places.setdefault(finding.at, []).append(MARGINS[finding.margin].text.format(finding.value))
    tried = max((finding.tried for finding in findings), default=0)
    worst = f", at worst over {tried:,}" * (tried > 1)
    return [f"Margins{f' at {listing(at)}' if at else ''}{worst}: {', '.join(own)}." for at, own in places.items()]


def remarks(validation: Validation) -> list[str]:
    """What the table leaves out, a sentence or two each."""
    lines = _margin_lines([finding for finding in validation.findings if finding.kind == "margin"])
    for finding in filter(None, (validation.objective, *validation.findings)):
        if finding.unsettled:
            lines.append(f"{finding.label}: not settled in {finding.unsettled:,} of {finding.tried:,}.")
        if finding.detail:
            lines.append(finding.detail)
    if (cost := validation.objective) and cost.usual is not None and cost.settled and _has_outliers(cost):
        lines.append(
            f"Without its rarest scenarios, at most 1 in 1,000, the cost is {number(cost.usual)}. "
            "The search aims at that; Problem(pass_rate=1) makes it count them all."
        )
    counted = [f for f in validation.findings if f.decisive and f.statistic == "worst" and f.passed is not None]
    if any(finding.met and finding.passed != finding.tried for finding in counted):
        lines.append(f"A spec counts as met when {percent(validation.pass_rate)} of the scenarios pass (pass_rate).")
    lines += validation.notes
    shown = {name: value for name, value in (validation.worst or {}).items() if isinstance(value, float)}
    if shown and validation.scenarios > 1 and (culprit := validation.worst_finding):
        values = ", ".join(f"{quantity_text(validation, name)} = {value:.4g}" for name, value in shown.items())
        longer = f", with duration={culprit.duration:g}" if culprit.duration else ""
        lines.append(f"Worst case for {'the cost' if culprit.kind == 'cost' else culprit.label}: {values}.")
        lines.append(f"To replay it, give validation.worst to simulate(){longer}.")
    return lines


def _standing(comparison: Comparison) -> str:
    missed = [finding for finding in comparison.findings if finding.decisive and not finding.met]
    if not missed:
        return "feasible, and WINS" if comparison.wins else "feasible"
    first = missed[0]
    if any(finding.kind == "stability" for finding in missed):
        return "unstable"
    shown = value_text(first) if first.value is not None else f"{first.passed:,} of {first.tried:,} pass"
    return f"misses {requirement_text(first)} ({shown})" + (f" and {len(missed) - 1} more" if missed[1:] else "")


def baseline_rows(validation: Validation) -> Rows:
    applied = [comparison for comparison in validation.baselines if not comparison.reason]
    own = ["This controller", cost_text(validation.objective), "feasible" if validation.feasible else "not feasible"]
    rows = [[comparison.title, cost_text(comparison.objective), _standing(comparison)] for comparison in applied]
    return [["Design", "Cost", "On the same scenarios"], own, *rows] if rows else []


def baseline_remarks(validation: Validation) -> list[str]:
    winners = [comparison for comparison in validation.baselines if comparison.wins]
    lines = []
    if winners:
        best = min(winners, key=lambda comparison: (comparison.objective and comparison.objective.aimed_at) or 0)
        how = (
            "costs less than this controller" if validation.feasible else "meets the specs that this controller misses"
        )
        lines.append(f"{best.title} wins: it {how}. To go on from it, evolve with start={best.name!r}.")
    left_out: dict[str, list[str]] = {}
    for comparison in validation.baselines:
        if comparison.reason:
            left_out.setdefault(comparison.reason, []).append(comparison.title)
    # A rule that gives no design at all is named once.
    given = {comparison.title.split()[0] for comparison in validation.baselines if not comparison.reason}
    for reason, titles in left_out.items():
        rules = [title.split()[0] for title in titles]
        names = [
            rule if rule not in given and rules.count(rule) > 1 else t for rule, t in zip(rules, titles, strict=True)
        ]
        lines.append(f"No {listing(list(dict.fromkeys(names)), 'or')}: {reason}.")
    return lines


def _span(edges: tuple[Edge, Edge]) -> str:
    low, high = (f"{number(edge.value, digits=3)}{'' if edge.broke or not edge.value else '*'}" for edge in edges)
    return f"{low} to {high}"


def _breaks(tolerance: Tolerance) -> str:
    if tolerance.specs[0].broke == tolerance.specs[1].broke:
        return tolerance.specs[0].broke
    sides = zip(("below", "above"), tolerance.specs, strict=True)
    return "; ".join(f"{side}: {edge.broke}" for side, edge in sides if edge.broke)


def tolerance_rows(validation: Validation) -> Rows:
    specs = "Other specs hold" if any(finding.kind == "requirement" for finding in validation.missed) else "Specs hold"
    is_checked = any(finding.kind == "stability" and finding.decisive for finding in validation.findings)
    rows = [["Tolerance (* or further)", "Declared", specs, "Stable" if is_checked else "No failure", "First to break"]]
    for tolerance in validation.tolerances:
        declared = " to ".join(dict.fromkeys(number(end, digits=3) for end in tolerance.declared))
        name = quantity_text(validation, tolerance.name)
        rows.append([name, declared, _span(tolerance.specs), _span(tolerance.stable), _breaks(tolerance)])
    return rows
