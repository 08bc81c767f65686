"""Bode and Nyquist plots of the sampled loop, broken at the plant's input."""

from __future__ import annotations

from collections.abc import Iterator, Sequence
from typing import TYPE_CHECKING, Any

import numpy as np

from evocontrol.linear.frequency import LoopResponse
from evocontrol.view import style
from evocontrol.view.signals import extremes

if TYPE_CHECKING:
    from matplotlib.axes import Axes

_BINS = 400  # of a Bode curve, each of which keeps its extremes
_MOST_POINTS = 3000  # of a Nyquist curve


def _curves(response: LoopResponse, labels: Sequence[str]) -> Iterator[tuple[np.ndarray, dict[str, Any]]]:
    """The loop gain of each scenario and input, with how to draw it."""
    gains = np.moveaxis(response.each_input, 2, 1)
    for index, gain in enumerate(gains.reshape(-1, gains.shape[-1])):
        scenario, entry = divmod(index, gains.shape[1])
        yield gain, {
            "color": style.RED if scenario else style.SERIES[entry % len(style.SERIES)],
            "ls": style.DASHES[entry % len(style.DASHES)],
            "lw": 1 if scenario else 1.8,
            "zorder": 2 if scenario else 3,
            "label": style.plain(labels[index], 16) if index < len(labels) else "_",
        }  # fmt: skip


def _crossover(gain: np.ndarray) -> int:
    """The index of the last frequency with a gain above 1; if there is none, of the gain nearest to −1."""
    above = np.flatnonzero(abs(gain) >= 1)
    return int(above[-1] if above.size else abs(1 + gain).argmin())


def _frequency_axis(ax: Axes, response: LoopResponse) -> slice:
    """Some decades around the crossover, which is where a loop is decided."""
    frequencies = response.frequencies
    middles = [frequencies[_crossover(gain)] for gain in response.each_input[0].T]
    middles.append(frequencies[response.sensitivity[0].argmax()] / 10)
    first, stop = np.searchsorted(frequencies, [min(middles) / 30, max(middles) * 50])
    ax.set(xlabel="frequency (rad/s)", xlim=frequencies[first:stop][[0, -1]])
    return slice(first, stop)


def _line(ax: Axes, frequencies: np.ndarray, values: np.ndarray, **options: Any) -> None:
    kept = extremes(values, _BINS)
    ax.plot(frequencies[kept], values[kept], **options)


def _decibels(values: np.ndarray) -> np.ndarray:
    return 20 * np.log10(np.clip(abs(values), 1e-6, 1e12))


def plot_gain(response: LoopResponse, ax: Axes | None = None, labels: Sequence[str] = ("loop",)) -> Axes:
    """The upper half of a Bode plot, with the sensitivity. `response` is from `loop_response`.

    There is a line for each scenario and input, and `labels` names them in that order.
    """
    ax = style.axes(ax)
    shown = _frequency_axis(ax, response)
    frequencies = response.frequencies[shown]
    for gain, options in _curves(response, labels):
        _line(ax, frequencies, _decibels(gain[shown]), **options)
    _line(ax, frequencies, _decibels(response.sensitivity[0, shown]), color=style.INK, ls=":", label="sensitivity")
    ax.axhline(0, color=style.GREY, lw=0.8)
    ax.set_ylabel("gain (dB)")
    style.logarithmic(ax.xaxis)
    style.legend(ax)
    return ax


def plot_phase(response: LoopResponse, ax: Axes | None = None, labels: Sequence[str] = ("loop",)) -> Axes:
    """The lower half of a Bode plot. A dot marks where the gain passes 1."""
    from matplotlib.ticker import MultipleLocator

    ax = style.axes(ax)
    shown = _frequency_axis(ax, response)
    for gain, options in _curves(response, labels):
        phase, crossover = np.degrees(np.unwrap(np.angle(gain))), _crossover(gain)
        phase -= 360 * np.ceil(phase[crossover] / 360)
        _line(ax, response.frequencies[shown], phase[shown], **options)
        if abs(gain[crossover]) >= 1 > abs(gain[-1]):
            ax.plot(response.frequencies[crossover], phase[crossover], "o", color=options["color"], ms=5)
    ax.axhline(-180, color=style.GREY, lw=0.8)
    low, high = ax.get_ylim()
    ax.set(ylabel="phase (°)", ylim=(max(low, -375), min(high, 195)))
    ax.yaxis.set_major_locator(MultipleLocator(90 if np.ptp(ax.get_ylim()) > 250 else 45))
    style.logarithmic(ax.xaxis)
    style.legend(ax)
    return ax


def plot_nyquist(response: LoopResponse, ax: Axes | None = None, labels: Sequence[str] = ("loop",)) -> Axes:
    """Positive frequencies only. The dotted circle is the largest around −1 that no curve enters."""
    ax, reach, nearest = style.axes(ax), 1.5, np.inf
    for gain, options in _curves(response, labels):
        # An unstable plant's curve has to pass round the far side of −1, so that is shown too if it is near.
        beyond = -gain.real[1:][(np.diff(np.sign(gain.imag)) != 0) & (gain.real[1:] < -1) & (gain.real[1:] > -6)]
        reach, nearest = max(reach, min(beyond, default=0) / 1.6), min(nearest, abs(1 + gain).min())
        drawn = (gain / np.maximum(1, abs(gain) / 1e3))[:: -(-len(gain) // _MOST_POINTS)]
        ax.plot(drawn.real, drawn.imag, **options)
    circle = np.exp(2j * np.pi * np.linspace(0, 1, 73))
    ax.plot(circle.real, circle.imag, color=style.GREY, lw=0.7)
    ax.plot(nearest * circle.real - 1, nearest * circle.imag, ":", color=style.INK, label=f"radius {nearest:.2g}")
    ax.plot(-1, 0, "+", color=style.INK, ms=9, mew=1.5)
    ax.set(xlabel="real part of the loop gain", ylabel="imaginary part", aspect="equal")
    ax.set(xlim=(-2.1 * reach, 1.1 * reach), ylim=(-1.1 * reach, 0.8 * reach))
    style.legend(ax)
    return ax
