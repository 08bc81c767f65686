"""Signals over time: of one episode, or as bands over a run's scenarios."""

from __future__ import annotations

from collections.abc import Callable
from typing import TYPE_CHECKING, Any

import numpy as np

from evocontrol.engine.simulate import Trajectory
from evocontrol.model.metrics import Outcome
from evocontrol.model.problem import Problem, traced
from evocontrol.model.traced import TracedProblem
from evocontrol.view import style
from evocontrol.view.replay import Replay, replay
from evocontrol.view.signals import Channel, channel, span, thinned

if TYPE_CHECKING:
    from matplotlib.axes import Axes

    from evocontrol.run.result import Result

FEW = 12  # up to this many scenarios are drawn one by one
_BINS = 300  # of a curve, each of which keeps its extremes
_SMALLEST_STEP = 0.01  # of the largest; a share of a smaller one would show nothing but noise and loads


def plot_trajectory(
    problem: Problem | TracedProblem, trajectory: Trajectory, name: str | None = None, ax: Axes | None = None
) -> Axes:
    """One sensor's true value, state or input in one episode, with its setpoint."""
    ax, entry, signals = style.axes(ax), channel(traced(problem), name), vars(trajectory)
    ax.plot(*thinned(trajectory.t, entry.values(signals), 4 * _BINS), label=style.plain(entry.name))
    if entry.has_setpoint:
        _setpoint(ax, *thinned(trajectory.t, entry.setpoint(signals), _BINS))
        style.legend(ax)
    ax.set(xlabel="time (s)", ylabel=style.labelled(entry.name, entry.unit))
    return ax


def plot_response(result: Result, name: str | None = None, ax: Axes | None = None) -> Axes:
    """A sensor's true value, a state or an input: its spread over fresh scenarios, and the worst case."""
    return draw_response(style.axes(ax), result.problem, replay(result), channel(result.problem, name))


def draw_response(ax: Axes, problem: TracedProblem, shown: Replay, entry: Channel) -> Axes:
    label, values_of, target_of = _comparable(entry, [*shown.many, shown.worst])

    def line(run: Trajectory, values: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        count = np.searchsorted(run.t, shown.until) + 1
        return thinned(run.t[:count], values[:count], _BINS)

    if len(shown.many) > FEW:
        _bands(ax, shown.many, values_of, shown.until)
    elif len(shown.many) > 1:
        for index, run in enumerate(shown.many):
            ax.plot(
                *line(run, values_of(run)), color=style.BLUE, lw=1, alpha=0.7, label="_" if index else "each scenario"
            )
    alone = shown.worst is shown.typical
    t, values = line(shown.worst, values_of(shown.worst))
    color = style.BLUE if alone else style.RED
    # A line that is all noise would paint over the bands.
    is_dense = not alone and np.nansum(abs(np.diff(values))) > 80 * np.ptp(span(values))
    look: dict[str, Any] = {
        "color": color,
        "lw": 1.5 if alone else 0.5 if is_dense else 1.1,
        "alpha": 0.6 if is_dense else 1,
    }
    ax.plot(t, values, **look, label="response" if alone else "worst")
    if shown.worst.outcome >= Outcome.FAILURE and (known := np.flatnonzero(np.isfinite(values))).size:
        ax.plot(t[known[-1]], values[known[-1]], "X", color=style.RED, mec="white", ms=9, zorder=4, clip_on=False)
    if entry.has_setpoint:
        longest = max(shown.many, key=lambda run: run.steps)
        _setpoint(ax, *line(longest, target_of(longest)))
    if entry.group == "u":
        _limits(ax, problem.interface.inputs[problem.interface.input_names.index(entry.name)].bounds)
    ax.set(xlabel="time (s)", ylabel=label, xlim=(0, shown.until))
    if len(ax.get_legend_handles_labels()[0]) > 1:
        style.legend(ax, columns=5)
    return ax


Reader = Callable[[Trajectory], np.ndarray]


def _comparable(entry: Channel, runs: list[Trajectory]) -> tuple[str, Reader, Reader]:
    """A label, the signal and its setpoint, on a scale on which scenarios with different setpoints agree."""

    def values(run: Trajectory) -> np.ndarray:
        return entry.values(vars(run))

    def target(run: Trajectory) -> np.ndarray:
        return entry.setpoint(vars(run))

    if not entry.has_setpoint or len({span(target(run)) for run in runs}) == 1:
        return style.labelled(entry.name, entry.unit), values, target

    def step(run: Trajectory) -> float:
        return target(run)[-1] - values(run)[0]

    steps = np.abs([step(run) for run in runs])
    if steps.min() > _SMALLEST_STEP * steps.max() and all(np.ptp(target(run)) == 0 for run in runs):
        return (
            style.labelled(entry.name, "% of step"),
            lambda run: 100 * (values(run) - values(run)[0]) / step(run),
            lambda run: np.full(len(run.t), 100.0),
        )
    label = style.labelled(f"{style.shortened(entry.name, 14)} − setpoint", entry.unit)
    return label, lambda run: values(run) - target(run), lambda run: np.zeros(len(run.t))


def _bands(ax: Axes, runs: list[Trajectory], values_of: Reader, until: float) -> None:
    """Each episode counts until it ends. Where one point stands for several steps, the bands hold their peaks."""
    t = max(runs, key=lambda run: run.steps).t
    t = t[: np.searchsorted(t, until) + 1]
    table = np.array([np.interp(t, run.t, values_of(run), right=np.nan) for run in runs])
    starts = np.arange(0, len(t), -(-len(t) // _BINS))
    lows, highs = (extreme.reduceat(table, starts, axis=1) for extreme in (np.fmin, np.fmax))
    t = (t[starts] + np.maximum.reduceat(t, starts)) / 2
    for share, color, label in ((0.0, "#d6e8f3", "all"), (0.05, "#9cc8e1", "90%")):
        ax.fill_between(t, _quantile(lows, share), _quantile(highs, 1 - share), color=color, lw=0, label=label)
    most_go_on = np.isfinite(lows).mean(axis=0) >= 0.5
    ax.plot(t[most_go_on], _quantile((lows + highs) / 2, 0.5)[most_go_on], color=style.BLUE, label="median", zorder=3)


def _quantile(table: np.ndarray, share: float) -> np.ndarray:
    """Of each column, without its NaNs. NumPy's own does that one column at a time, which is slow."""
    ranks = np.round(share * np.maximum(np.isfinite(table).sum(axis=0) - 1, 0)).astype(int)
    return np.take_along_axis(np.sort(table, axis=0), ranks[None], axis=0)[0]


def _setpoint(ax: Axes, t: np.ndarray, values: np.ndarray) -> None:
    ax.plot(t, values, "--", color=style.INK, lw=1, label="setpoint")


def _limits(ax: Axes, bounds: tuple[float, float]) -> None:
    """Only those that the input comes near, since far ones would flatten it."""
    low, high = ax.get_ylim()
    near = [end for end in bounds if low - (high - low) / 2 <= end <= high + (high - low) / 2]
    for index, end in enumerate(near):
        ax.axhline(end, ls=":", color=style.INK, lw=1, label="_" if index else "limit")
