"""The log that a `tune` run began with, and the model that was fitted to it."""

from __future__ import annotations

from typing import TYPE_CHECKING

import msgspec

from evocontrol.errors import InputError
from evocontrol.view import style

if TYPE_CHECKING:
    from matplotlib.axes import Axes

    from evocontrol.run.result import Result


class ShownFit(msgspec.Struct):
    times: list[float]
    inputs: list[float]
    measured: list[float]
    fitted: list[float]
    input: str
    output: str
    text: str

    def __post_init__(self) -> None:
        if not len(self.times) == len(self.inputs) == len(self.measured) == len(self.fitted):
            raise ValueError("its columns differ in length")


def fit_of(result: Result) -> ShownFit:
    if "fit" not in result.details:
        raise InputError("Only a run of tune has a fit.")
    try:
        return msgspec.convert(result.details["fit"], ShownFit, strict=False)
    except msgspec.ValidationError as error:
        raise InputError(f"The run's fit is damaged: {error}.") from None


def plot_fit(result: Result, ax: Axes | None = None) -> Axes:
    """The logged output, and the model's answer to the logged input."""
    fit, ax = fit_of(result), style.axes(ax)
    ax.plot(fit.times, fit.measured, color=style.ORANGE, lw=2.5, alpha=0.7, label="log")
    ax.plot(fit.times, fit.fitted, color=style.BLUE, lw=1.2, label="model")
    ax.set(xlabel="time (s)", ylabel=f"y: {style.plain(fit.output, 28)}")
    style.legend(ax)
    return ax


def plot_test_input(result: Result, ax: Axes | None = None) -> Axes:
    """The logged input."""
    fit, ax = fit_of(result), style.axes(ax)
    ax.plot(fit.times, fit.inputs, color=style.ORANGE, drawstyle="steps-post", label="log")
    ax.set(xlabel="time (s)", ylabel=f"u: {style.plain(fit.input, 28)}")
    style.legend(ax)
    return ax
