"""The report's margins at each of a diagram's loops, and at any other point that a spec names."""

from __future__ import annotations

from collections.abc import Mapping
from functools import partial

from evocontrol.controllers.controller import Controller
from evocontrol.linear.frequency import loop_response
from evocontrol.linear.margins import some_margins
from evocontrol.model import margins as kinds
from evocontrol.model.traced import MarginKey, TracedProblem
from evocontrol.validation.stability import shown_points
from evocontrol.validation.wording import listing
from evocontrol.view import style
from evocontrol.view.frequency import plot_gain
from evocontrol.view.page import Page

_MOST_PLOTS = 4  # of loops; the rest are only in the table
_COLUMNS = {
    "Ms": kinds.PeakSensitivity,
    "Mt": kinds.ComplementarySensitivity,
    "Gain margin (factor)": kinds.GainMargin,
    "Phase margin (°)": kinds.PhaseMargin,
    "Delay margin (s)": kinds.DelayMargin,
    "Disk margin": kinds.DiskMargin,
    "Bandwidth (rad/s)": kinds.Bandwidth,
}


def add_loops(page: Page, problem: TracedProblem, controller: Controller, scenario: Mapping[str, float]) -> None:
    """Of a stable loop. Those with the highest Ms are plotted."""
    if not (points := shown_points(problem, controller)):
        return
    keys = {at: [MarginKey(kind.__name__, at) for kind in _COLUMNS.values()] for at in points}
    table = some_margins(problem, controller, [scenario], [key for own in keys.values() for key in own])
    rows = {at: [float(table[at].of(key)[0]) for key in keys[at]] for at in points}
    which = "first case" if problem.cases else "nominal plant"
    page.text(f"Each loop on the {which}, broken at its point with all others closed. The verdict has the worst cases.")
    page.table(["Broken at", *_COLUMNS], [[listing(at), *row] for at, row in rows.items()])
    # The loops of symmetric axes are the same, so one stands for all.
    distinct = {tuple(map(style.number, rows[at])): at for at in reversed(points) if len(at) == 1}
    plotted = sorted(distinct.values(), key=lambda at: -rows[at][0])[:_MOST_PLOTS]
    for (name,) in (at for at in points if at in plotted):
        if (response := loop_response(problem, controller, [scenario], at=name)).gain.any():
            page.figure(partial(plot_gain, response, labels=[name]), f"Bode plot at {name}: gain.")
