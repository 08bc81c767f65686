"""A sweep's report: what each limit of one requirement costs."""

from __future__ import annotations

from functools import partial
from typing import TYPE_CHECKING

import numpy as np

from evocontrol.view import style
from evocontrol.view.page import Mark, Page
from evocontrol.view.progress import plot_candidates
from evocontrol.view.signals import drawable

if TYPE_CHECKING:
    from matplotlib.axes import Axes

    from evocontrol.run.sweep import Curve, Sweep


def plot_trade_off(sweep: Sweep, ax: Axes | None = None) -> Axes:
    """The cost against the limit. A line joins the feasible controllers."""
    return _plot_curve(sweep.curve, style.axes(ax))


def _plot_curve(curve: Curve, ax: Axes) -> Axes:
    limits = np.array([point.limit for point in curve.points])
    costs, feasible = drawable([p.cost for p in curve.points]), np.array([p.feasible for p in curve.points])
    ax.plot(limits[feasible], costs[feasible], color=style.GREY, lw=1)
    plot_candidates(ax, limits, costs, feasible)
    if limits.min() > 0 and limits.max() > 20 * limits.min():
        style.logarithmic(ax.xaxis)
    side = "most" if curve.sense == "<=" else "least"
    ax.set(xlabel=f"{style.plain(curve.requirement)} at {side}", ylabel="cost")
    style.legend(ax)
    return ax


def sweep_report(curve: Curve) -> Page:
    page = Page(curve.problem, f"What {curve.requirement} costs, in {curve.objective}.")
    feasible = [point for point in curve.points if point.feasible]
    if feasible:
        tightest = style.signs(f"The tightest limit that was met is {curve.sense} {feasible[0].limit:g}.")
        page.verdict(True, f"Feasible at {len(feasible)} of {len(curve.points)} limits", tightest)
    else:
        page.verdict(False, "No limit gave a feasible controller")
    caption = "Each point is a controller of its own, with the cost that its verdict found."
    page.figure(partial(_plot_curve, curve), caption)
    page.table(
        ["Limit", "Reached", "Cost", "Verdict", "Run folder"],
        [
            [
                style.signs(f"{curve.sense} {point.limit:g}"),
                point.reached,
                point.cost,
                Mark(point.feasible, style.signs(point.verdict)),
                point.folder,
            ]
            for point in curve.points
        ],
    )
    return page
