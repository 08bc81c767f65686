"""The log that a `tune` run began with, and the model that was fitted to it."""

from __future__ import annotations

import re
from functools import partial
from typing import TYPE_CHECKING

import msgspec

from evocontrol.errors import InputError
from evocontrol.view import style

if TYPE_CHECKING:
    from matplotlib.axes import Axes

    from evocontrol.run.result import Result
    from evocontrol.view.page import Page

_MOST_SHOWN_ERROR = 10.0  # times the model


class ShownFit(msgspec.Struct):
    times: list[float]
    inputs: list[float]
    measured: list[float]
    fitted: list[float]
    input: str
    output: str
    text: str
    is_predicted: bool = False
    frequencies: list[float] = []
    error_bound: list[float] = []
    operating_inputs: list[float] = []
    operating_gains: list[float] = []

    def __post_init__(self) -> None:
        tables = (self.times, self.inputs, self.measured, self.fitted), (self.frequencies, self.error_bound)
        if any(len(set(map(len, each))) > 1 for each in (*tables, (self.operating_inputs, self.operating_gains))):
            raise ValueError("its columns differ in length")


class _SecondLoop(msgspec.Struct):
    fit: ShownFit


class _Schedule(msgspec.Struct):
    text: str
    law: str


class ShownTuning(msgspec.Struct):
    """What `tune` adds to a run's details."""

    fit: ShownFit
    second_loop: _SecondLoop | None = None
    comparison: list[list[str]] = []
    scheduled: _Schedule | None = None

    @property
    def fits(self) -> dict[str, ShownFit]:
        """By the tag that ends the names of each loop's signals."""
        return {"1": self.fit, "2": self.second_loop.fit} if self.second_loop else {"": self.fit}


def tuning_of(result: Result) -> ShownTuning:
    if "fit" not in result.details:
        raise InputError("Only a run of tune has a fit.")
    try:
        return msgspec.convert(result.details, ShownTuning, strict=False)
    except msgspec.ValidationError as error:
        raise InputError(f"The run's fit is damaged: {error}.") from None


def plot_fit(result: Result, ax: Axes | None = None) -> Axes:
    """The logged output, and the model's answer to the logged input. Of two loops, the first's."""
    return _draw_output(*next(iter(tuning_of(result).fits.items())), style.axes(ax))


def plot_test_input(result: Result, ax: Axes | None = None) -> Axes:
    """The logged input. Of two loops, the first's."""
    return _draw_input(*next(iter(tuning_of(result).fits.items())), style.axes(ax))


def add_comparison(page: Page, result: Result) -> None:
    tuning = tuning_of(result)
    if tuning.comparison:
        page.heading("Side by side")
        page.text("On the same plants, drawn from the fit's spread. The last three margins are the worst among them.")
        page.table(tuning.comparison[0], tuning.comparison[1:])
    if tuning.scheduled:
        page.text(tuning.scheduled.text)
        page.code(tuning.scheduled.law)


def add_fit(page: Page, result: Result) -> None:
    tuning = tuning_of(result)
    page.heading("The fit")
    page.table([], [re.split(" {2,}", line, maxsplit=1) for line in tuning.fit.text.splitlines()])
    for tag, fit in tuning.fits.items():
        answer = "prediction of each reading" if fit.is_predicted else "answer to the logged input"
        page.figure(partial(_draw_output, tag, fit), f"The logged output, and the model's {answer}.")
        if len(set(fit.inputs)) > 1:
            page.figure(partial(_draw_input, tag, fit), "The logged input.")
        if fit.frequencies:
            caption = "How far the plant may be from the model: what the errors show, and what noise could hide."
            page.figure(partial(_draw_error_bound, fit), f"{caption} From 100% on, the log says nothing.")
        if fit.operating_gains[1:]:
            page.figure(partial(_draw_gains, tag, fit), "The model's gain at each operating point.")


def _draw_output(tag: str, fit: ShownFit, ax: Axes) -> Axes:
    ax.plot(fit.times, fit.measured, color=style.ORANGE, lw=2.5, alpha=0.7, label="log")
    ax.plot(fit.times, fit.fitted, color=style.BLUE, lw=1.2, label="model")
    ax.set(xlabel="time (s)", ylabel=f"y{tag}: {style.plain(fit.output, 28)}")
    style.legend(ax)
    return ax


def _draw_input(tag: str, fit: ShownFit, ax: Axes) -> Axes:
    ax.plot(fit.times, fit.inputs, color=style.ORANGE, drawstyle="steps-post", label="log")
    ax.set(xlabel="time (s)", ylabel=f"u{tag}: {style.plain(fit.input, 28)}")
    style.legend(ax)
    return ax


def _draw_error_bound(fit: ShownFit, ax: Axes) -> None:
    ax.plot(fit.frequencies, [100 * min(each, _MOST_SHOWN_ERROR) for each in fit.error_bound], label="bound")
    ax.axhline(100, color=style.GREY, lw=1, ls="--")
    ax.set(xlabel="frequency (rad/s)", ylabel="model error (%)")
    style.logarithmic(ax.xaxis)
    style.logarithmic(ax.yaxis)
    style.legend(ax)


def _draw_gains(tag: str, fit: ShownFit, ax: Axes) -> None:
    ax.plot(fit.operating_inputs, fit.operating_gains, "o-", ms=4, label="model")
    ax.axhline(0, color=style.GREY, lw=1)
    ax.set(xlabel=f"u{tag}: {style.plain(fit.input, 28)}", ylabel="gain")
    style.legend(ax)
