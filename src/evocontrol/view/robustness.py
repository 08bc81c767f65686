"""Where a controller stops working."""

from __future__ import annotations

from typing import TYPE_CHECKING

import numpy as np

from evocontrol.errors import InputError
from evocontrol.model.problem import Problem, traced
from evocontrol.model.traced import TracedProblem
from evocontrol.validation.findings import Finding, Validation
from evocontrol.validation.wording import quantity_text
from evocontrol.view import style
from evocontrol.view.signals import span

if TYPE_CHECKING:
    from matplotlib.axes import Axes

# From light to dark, so that they stay apart in grey too.
_ZONES = {"specs met": "#d6e8f3", "at times missed": "#f7dc9e", "missed": style.ORANGE, "fails": "#8a3a00"}


def _label(problem: TracedProblem, validation: Validation, name: str) -> str:
    if name.endswith((".delay", ".sensor_delay", ".at")):
        return style.labelled(name, "s")
    unit = problem.units.get(name) or problem.units.get(name.split(".")[0].removesuffix("_setpoint"))
    return style.labelled(quantity_text(validation, name), unit)


def plot_failure_map(problem: Problem | TracedProblem, validation: Validation, ax: Axes | None = None) -> Axes:
    """Where the specs hold over two quantities, with their declared ranges. `validation` is from `validate`."""
    from matplotlib.colors import ListedColormap
    from matplotlib.patches import Patch

    if (grid := validation.failure_map) is None:
        raise InputError("This validation has no failure map. Take one from ec.validate(problem, controller).")
    ax, specs, stable = style.axes(ax), np.array(grid.specs), np.array(grid.stable)
    zones = np.select([stable <= 0.5, specs >= 1, specs > 0.5], [3, 0, 1], 2)
    ratios = [
        len(values) > 2 and min(values) > 0 and np.ptp(np.diff(np.log(values))) < 0.1 * np.log(values[1] / values[0])
        for values in grid.values
    ]
    edges = [_edges(np.array(values), by_ratio) for values, by_ratio in zip(grid.values, ratios, strict=True)]
    ax.pcolormesh(*edges, zones, cmap=ListedColormap(list(_ZONES.values())), vmin=0, vmax=3, edgecolors="face", lw=0.3)
    (left, right), (bottom, top) = grid.declared
    corners = [left, right, right, left, left], [bottom, bottom, top, top, bottom]
    marker = "+" if left == right and bottom == top else ""
    declared = ax.plot(
        *corners, color=style.INK, marker=marker, ms=10, mew=1.5, ls="" if marker else "-", label="declared"
    )
    for axis, by_ratio in zip((ax.xaxis, ax.yaxis), ratios, strict=True):
        if by_ratio:
            style.logarithmic(axis)
    xlabel, ylabel = (_label(traced(problem), validation, name) for name in grid.names)
    ax.set(xlabel=xlabel, ylabel=ylabel, xlim=edges[0][[0, -1]], ylim=edges[1][[0, -1]])
    shown = [Patch(color=color, label=name) for n, (name, color) in enumerate(_ZONES.items()) if n in zones]
    style.legend(ax, handles=[*shown, *declared])
    return ax


def _edges(values: np.ndarray, by_ratio: bool) -> np.ndarray:
    """Of the cells that have these values at their middles."""
    if len(values) == 1:
        return np.array(span(values))
    even = np.log(values) if by_ratio else values
    even = np.concatenate([[2 * even[0] - even[1]], even, [2 * even[-1] - even[-2]]])
    edges = (even[1:] + even[:-1]) / 2
    return np.exp(edges) if by_ratio else edges


def plot_percentiles(objective: Finding, ax: Axes | None = None) -> Axes:
    """How the cost is spread over a simulator's episodes."""
    ax, shares = style.axes(ax), np.linspace(0, 100, len(objective.percentiles))
    ax.plot(shares, objective.percentiles, color=style.BLUE, marker="o", ms=3, label="percentile")
    ax.axhline(objective.value or 0.0, color=style.ORANGE, lw=1, label="mean")
    ax.set(xlabel="episodes that cost no more (%)", ylabel="cost")
    style.legend(ax)
    return ax
