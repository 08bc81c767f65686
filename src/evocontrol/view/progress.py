"""How a search went."""

from __future__ import annotations

from typing import TYPE_CHECKING

import numpy as np

from evocontrol.errors import InputError
from evocontrol.view import style
from evocontrol.view.signals import drawable, span, thinned

if TYPE_CHECKING:
    from matplotlib.axes import Axes

    from evocontrol.run.front import FrontPoint
    from evocontrol.run.result import Result

_BINS = 300  # of a curve, each of which keeps its extremes
_MOST_GENERATIONS = 120  # that the plot of species shows
_MOST_SPECIES = 60  # the largest are drawn


def plot_progress(result: Result, ax: Axes | None = None) -> Axes:
    """The cost of the champion, and of each generation's best and median, against evaluations."""
    ax, history = style.axes(ax), result.history
    evaluations = np.array([record.evaluations for record in history])
    median, best, champion = (drawable([getattr(r, key) for r in history]) for key in ("median", "best", "champion"))
    marker = "o" if len(history) < 10 else ""
    ax.plot(*thinned(evaluations, median, _BINS), color="#b4bac2", lw=1, marker=marker, ms=3, label="median")
    ax.plot(*thinned(evaluations, best, _BINS), color=style.ORANGE, lw=1, marker=marker, ms=3, label="best")
    ax.plot(*thinned(evaluations, champion, _BINS), color=style.BLUE, lw=2, drawstyle="steps-post", label="champion")
    if first := [n for n, record in enumerate(history) if record.feasible][:1]:
        ax.plot(evaluations[first], champion[first], "o", color=style.BLUE, mfc="white", label="first feasible")
    low, high = span(median, best, champion)
    if low > 0 and high > 20 * low:
        style.logarithmic(ax.yaxis)
        top = span(best, champion)[1]
        if high > 1e3 * top:  # unstable candidates would squash all that matters
            ax.set_ylim(low / 1.5, 1e3 * top)
    ax.set(xlabel="evaluations", ylabel="cost")
    ax.set_xlim(left=0)
    style.counts(ax.xaxis)
    style.legend(ax, columns=4)
    return ax


def has_species(result: Result) -> bool:
    return bool(result.history) and all(isinstance(r.search.get("species"), dict) for r in result.history)


def plot_species(result: Result, ax: Axes | None = None) -> Axes:
    """The size of each of NEAT's species. Of very many, the least populous are drawn together, in grey."""
    if not has_species(result):
        raise InputError(f"Only NEAT has species, but this run's search was {result.search}.")
    ax = style.axes(ax)
    picked = np.unique(np.linspace(0, len(result.history) - 1, _MOST_GENERATIONS).round().astype(int))
    records = [result.history[index] for index in picked]
    names = list(dict.fromkeys(name for record in records for name in record.search["species"]))
    sizes = np.array([[record.search["species"].get(name, 0) for record in records] for name in names])
    kept = np.sort(np.argsort(-sizes.sum(axis=1), kind="stable")[:_MOST_SPECIES])
    colors = [style.SERIES[n % (len(style.SERIES) - 1)] for n in range(len(kept))]
    edges = np.array([0, *(record.generation for record in records)]) + 0.5
    base = np.zeros(len(records))
    for size, color in zip([*sizes[kept], np.delete(sizes, kept, 0).sum(axis=0)], [*colors, style.FAINT], strict=True):
        if (alive := np.flatnonzero(size)).size:
            life = slice(alive[0], alive[-1] + 1)
            top, bottom = (np.repeat(line[life], 2) for line in (base + size, base))
            ax.fill_between(
                np.repeat(edges[life.start : life.stop + 1], 2)[1:-1], bottom, top, fc=color, ec="white", lw=0.4
            )
        base = base + size
    ax.set(xlabel="generation", ylabel="networks, by species", xlim=edges[[0, -1]], ylim=(0, base.max()))
    style.counts(ax.xaxis)
    return ax


def front_of(result: Result) -> tuple[FrontPoint, ...]:
    if "front" not in result.details:
        return ()
    from evocontrol.run.front import Front

    return Front.of(result.details, result.controller, result.problem)


def plot_front(result: Result, ax: Axes | None = None) -> Axes:
    """Cost against size, of the formulas that a search ended with."""
    if not (front := front_of(result)):
        raise InputError(f"Only a search for formulas has a front, but this run's family was {result.family}.")
    ax = style.axes(ax)
    sizes, costs = np.array([point.size for point in front]), drawable([point.cost for point in front])
    feasible, chosen = np.array([(point.feasible, point.chosen) for point in front]).T
    ax.plot(sizes, costs, color=style.GREY, lw=1, drawstyle="steps-post")
    plot_candidates(ax, sizes, costs, feasible)
    if chosen.any():
        ax.plot(sizes[chosen], costs[chosen], ls="", marker="o", color=style.INK, mfc="none", ms=13, label="chosen")
    ax.set(xlabel="size of the formula (nodes)", ylabel="cost", xlim=(0, 1.05 * sizes.max() + 1))
    style.counts(ax.xaxis)
    style.legend(ax)
    return ax


def plot_candidates(ax: Axes, places: np.ndarray, costs: np.ndarray, feasible: np.ndarray) -> None:
    """A marker for each cost, which shows whether its controller is feasible."""
    looks = (feasible, "o", style.BLUE, "feasible"), (~feasible, "X", style.RED, "not feasible")
    for which, marker, color, label in looks:
        if which.any():
            ax.plot(places[which], costs[which], ls="", marker=marker, color=color, label=label)
    low, high = span(costs)
    if low > 0 and high > 20 * low:
        style.logarithmic(ax.yaxis)
    ax.margins(y=0.1)
