"""The arm study's charts."""

from __future__ import annotations

from collections.abc import Mapping
from typing import TYPE_CHECKING

import numpy as np

from evocontrol.problems import arm
from evocontrol.studies.arm.limit import least_total
from evocontrol.view import style

if TYPE_CHECKING:
    from matplotlib.axes import Axes


def ranked(totals: Mapping[str, np.ndarray], ax: Axes) -> None:
    """Each run's total, from best to worst."""
    for (label, values), dash in zip(totals.items(), style.DASHES, strict=False):
        ax.plot(np.arange(1, len(values) + 1), np.sort(values), dash, label=label)
    ax.axhline(least_total(), color=style.GREY, linewidth=1)
    ax.annotate(
        f"least possible, {least_total():.2f} s", (1, least_total()), xycoords=("axes fraction", "data"),
        xytext=(0, -3), textcoords="offset points", ha="right", va="top", color=style.GREY, fontsize=8.5,
    )  # fmt: skip
    ax.set(xlabel="runs, ranked", ylabel="total over the 8 cases (s)", ylim=(0, None))
    style.legend(ax, columns=2)


def forces(traces: Mapping[str, np.ndarray], dt: float, seconds: float, ax: Axes) -> None:
    """Each force as it was held from step to step, until its episode ended."""
    for (label, force), colour in zip(traces.items(), (style.ORANGE, style.BLUE), strict=True):
        held = force[: round(seconds / dt)]
        held = held[np.isfinite(held)]
        ax.stairs(held, dt * np.arange(len(held) + 1), baseline=None, label=label, color=colour, linewidth=1.3)
    ax.set(xlabel="time (s)", ylabel="force (N)", ylim=(-1.1 * arm.MAX_FORCE, 1.1 * arm.MAX_FORCE))
    style.legend(ax)


def success_map(masses: np.ndarray, distances: np.ndarray, share: np.ndarray, ax: Axes) -> None:
    """`share` is distances × masses, from 0 to 1. The paper's cases are marked."""
    edges = [np.geomspace(values[0], values[-1], 2 * len(values) - 1) for values in (masses, distances)]
    edges = [np.r_[fine[0] ** 2 / fine[1], fine[1::2], fine[-1] ** 2 / fine[-2]] for fine in edges]
    mesh = ax.pcolormesh(*edges, 100 * share, vmin=0, vmax=100, cmap="cividis", edgecolors="face", linewidth=0.3)
    cases = [[case[name] for case in arm.CASES] for name in ("mass", "x_setpoint")]
    ax.plot(*cases, "o", color="white", markeredgecolor=style.INK, markersize=5, clip_on=False)
    for axis in (ax.xaxis, ax.yaxis):
        style.logarithmic(axis)
    ax.set(xlabel="mass (kg)", ylabel="distance (m)")
    ax.figure.colorbar(mesh, label="winners that succeed (%)")
