"""Weighted sums as text."""

from __future__ import annotations

from collections.abc import Sequence

from evocontrol.model.interface import Input


def signed_sum(terms: Sequence[tuple[float, str]]) -> str:
    """Coefficients and their factors as text, such as "2 x - 0.5 v"."""
    text = " ".join(f"{'-' if weight < 0 else '+'} {abs(weight):.6g} {factor}".rstrip() for weight, factor in terms)
    return text.removeprefix("+ ") if text.startswith("+") else text.replace("- ", "-", 1) or "0"


def about_start(entry: Input, terms: Sequence[tuple[float, str]]) -> str:
    """The equation of an input that is its start value plus these terms."""
    return f"{entry.name} = {signed_sum([(entry.start, ''), *terms] if entry.start else terms)}"
