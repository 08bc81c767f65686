"""The pendulum study's charts."""

from __future__ import annotations

from collections.abc import Mapping
from typing import TYPE_CHECKING

import numpy as np

from evocontrol.engine.simulate import Trajectory
from evocontrol.studies.pendulum.learning import GENERATIONS, Runs
from evocontrol.view import style

if TYPE_CHECKING:
    from matplotlib.axes import Axes

_NUMBERS = np.arange(1, GENERATIONS + 1)
_SIGNALS = {"cart_position": "cart position (m)", "force": "force (N)"}


def solved(generations: Mapping[str, np.ndarray], ax: Axes) -> None:
    for (label, needed), dash in zip(generations.items(), style.DASHES, strict=False):
        ax.plot(_NUMBERS, 100 * (needed[:, None] <= _NUMBERS).mean(axis=0), dash, drawstyle="steps-post", label=label)
    ax.set(xlabel="generation", ylabel="runs with a balancer (%)", ylim=(0, 103))
    style.legend(ax, columns=2)


def fitness(runs: Runs, ax: Axes) -> None:
    for label, curves, colour in (("best", runs.best, style.BLUE), ("mean", runs.mean, style.ORANGE)):
        low, middle, high = np.quantile(curves, [0.25, 0.5, 0.75], axis=0)
        ax.fill_between(_NUMBERS, low, high, color=colour, alpha=0.2, linewidth=0)
        ax.plot(_NUMBERS, middle, color=colour, label=label)
    ax.set(xlabel="generation", ylabel="fitness")
    style.legend(ax)


def motion(trajectories: Mapping[str, Trajectory], signal: str, ax: Axes) -> None:
    for (label, run), dash in zip(trajectories.items(), style.DASHES, strict=False):
        ax.plot(run.t, run.u[signal] if signal in run.u else run.x[signal], dash, label=label, linewidth=1.2)
    ax.set(xlabel="time (s)", ylabel=_SIGNALS[signal])
    style.legend(ax, columns=2)
