"""The report of a fit: the estimates, what the logs cannot tell, and the model beside each log."""

from __future__ import annotations

from functools import partial
from itertools import combinations
from typing import TYPE_CHECKING

import numpy as np

from evocontrol.view import style
from evocontrol.view.page import Page

if TYPE_CHECKING:
    from matplotlib.axes import Axes

    from evocontrol.identify.fitting.summary import FitSummary, Traces

_MOST_SIGNALS = 4  # of a log's sensors, and of its inputs
_MOST_PAIRS = 4  # of params whose joint distribution is drawn
_CORRELATED = 0.8  # the correlation from which a pair is worth drawing
_DRAWS = 300  # points in each such plot
_MOST_DOTS = 80  # readings; more are joined by a line


def fit_report(summary: FitSummary, figures: bool = True) -> Page:
    page = Page(f"Fit of {summary.plant}", summary.headline)
    for heading, rows in (("The estimates", summary.param_rows), ("The errors", summary.sensor_rows)):
        page.heading(heading)
        page.table(rows[0], rows[1:])
    page.text("A fit of 100% has no error, and one of 0% is no better than the mean of the readings.")
    if summary.notes:
        page.heading("Notes")
        page.notes(summary.notes)
    if figures:
        for number in range(len(summary.traces)):
            _add_log(page, summary, number)
        _add_pairs(page, summary)
    return page


def _add_log(page: Page, summary: FitSummary, number: int) -> None:
    traces = summary.traces[number]
    page.heading(f"Log {number + 1} of {len(summary.rows)}" if summary.rows[1:] else "The log")
    if starts := summary.starts[number]:
        page.text(
            "Fitted for this log: " + ", ".join(f"{name} = {style.number(each)}" for name, each in starts.items()) + "."
        )
    for name in list(traces.measured)[:_MOST_SIGNALS]:
        label = style.labelled(name, summary.units.get(name))
        caption = f"The readings and the model's {summary.errors_of}. The shaded end was held out for the check."
        page.figure(partial(_draw_readings, traces, name, label), caption)
        page.figure(
            partial(_draw_errors, traces, name, label), "Reading less model. A pattern is something that it lacks."
        )
    for name in list(traces.inputs)[:_MOST_SIGNALS]:
        page.figure(
            partial(_draw_input, traces, name, style.labelled(name, summary.units.get(name))), "The logged input."
        )


def _mark(is_read: np.ndarray) -> str:
    """A line between few readings would show a course that nobody measured."""
    return "o" if is_read.sum() <= _MOST_DOTS else "-"


def _draw_readings(traces: Traces, name: str, label: str, ax: Axes) -> None:
    times, measured = np.array(traces.times), np.array(traces.measured[name])
    is_read = np.isfinite(measured)
    ax.axvspan(traces.held_out_from, times[-1], color=style.PAPER, zorder=0)
    ax.plot(times[is_read], measured[is_read], _mark(is_read), color=style.ORANGE, lw=2.5, alpha=0.7, label="log")
    ax.plot(times, traces.fitted[name], color=style.BLUE, lw=1.2, label="model")
    ax.set(xlabel="time (s)", ylabel=label)
    style.legend(ax)


def _draw_errors(traces: Traces, name: str, label: str, ax: Axes) -> None:
    times, errors = np.array(traces.times), np.subtract(traces.measured[name], traces.fitted[name])
    is_read = np.isfinite(errors)
    ax.plot(times[is_read], errors[is_read], _mark(is_read), color=style.GREY, lw=0.8, label="error")
    ax.set(xlabel="time (s)", ylabel=label)
    style.legend(ax)


def _draw_input(traces: Traces, name: str, label: str, ax: Axes) -> None:
    ax.plot(traces.times, traces.inputs[name], color=style.ORANGE, drawstyle="steps-post", label="log")
    ax.set(xlabel="time (s)", ylabel=label)
    style.legend(ax)


def _add_pairs(page: Page, summary: FitSummary) -> None:
    names = summary.posterior.names
    if len(names) < 2:
        return
    draws = summary.posterior.joint.sample[:, :_DRAWS]
    correlations = np.abs(np.corrcoef(draws.argsort().argsort()))  # of ranks, since a ridge may be curved
    pairs = [pair for pair in combinations(range(len(names)), 2) if correlations[pair] > _CORRELATED]
    pairs = [pair for pair in pairs if np.ptp(draws[list(pair)], axis=1).all()]
    if pairs:
        page.heading("Params that trade against each other")
        page.text(
            "Each dot is one draw of the fitted plant. The logs fix such a pair together better than either alone."
        )
    for pair in sorted(pairs, key=lambda pair: -correlations[pair])[:_MOST_PAIRS]:
        page.figure(partial(_draw_pair, summary, {names[place]: draws[place] for place in pair}))


def _draw_pair(summary: FitSummary, draws: dict[str, np.ndarray], ax: Axes) -> None:
    first, second = (style.labelled(name, summary.params[name].unit) for name in draws)
    ax.plot(*draws.values(), ".", color=style.SKY, ms=3, label="draws")
    ax.plot(*(summary.params[name].estimate for name in draws), "+", color=style.INK, ms=10, label="estimate")
    ax.set(xlabel=first, ylabel=second)
    ax.locator_params(axis="x", nbins=4)
    style.legend(ax)
