"""A drawing of a network: features on the left, the plant's inputs on the right."""

from __future__ import annotations

from typing import TYPE_CHECKING, NamedTuple

import numpy as np

from evocontrol.controllers.controller import Controller, Design
from evocontrol.controllers.network import structure_of
from evocontrol.controllers.networks.wiring import Link
from evocontrol.errors import InputError
from evocontrol.view import style

if TYPE_CHECKING:
    from matplotlib.axes import Axes

FAMILIES = ("network", "mlp")
_MOST_LINKS = 400  # the strongest are drawn
_MOST_NAMED = 18  # nodes in a column


class _Net(NamedTuple):
    """Nodes are numbered in order of evaluation, from the features to the outputs."""

    features: list[str]
    hidden: list[str]
    outputs: list[str]
    links: list[Link]
    mirrored: bool = False


def _net(controller: Controller) -> _Net:
    controller = controller.scoring
    design = controller.design
    outputs = list(design.interface.input_names)
    if design.family == "network":
        structure = structure_of(controller)
        first, labels = structure.wiring.inputs, structure.labels
        return _Net(labels[:first], labels[first : -len(outputs)], outputs, list(structure.wiring.links))
    if design.family != "mlp":
        raise InputError(f"Only a Network or an MLP can be drawn, but this controller's family is {design.family}.")
    try:
        return _layered(design, outputs)
    except (KeyError, TypeError, ValueError):
        raise InputError("The saved MLP is damaged: its layers and genes do not agree.") from None


def _layered(design: Design, outputs: list[str]) -> _Net:
    features, links = design.structure["features"], []
    first = len(features)  # the number of a layer's first neuron; its sources come just before
    for depth, (sources, neurons, recurrent) in enumerate(design.structure["layers"], start=1):
        links += [
            Link(first - sources + k, first + n, design.genes[f"w{depth}[{n},{k}]"], k >= sources)
            for n in range(neurons)
            for k in range(sources + neurons * recurrent)
        ]
        first += neurons
    mirrored = design.structure.get("settings", {}).get("mirrored", [])
    flipped = {*mirrored, *(f"rate({name})" for name in mirrored)}
    names = [f"±{name}" if name in flipped else name for name in features]
    return _Net(names, [""] * (first - len(features) - len(outputs)), outputs, links, bool(mirrored))


def _places(net: _Net) -> np.ndarray:
    """Each node stands one column past its furthest source, as level with its sources as the others allow."""
    first, count = len(net.features), len(net.features) + len(net.hidden) + len(net.outputs)
    sources: list[list[int]] = [[] for _ in range(count)]
    for link in net.links:
        if not link.recurrent:
            sources[link.target].append(link.source)
    columns = np.zeros(count, int)
    for node in range(first, first + len(net.hidden)):
        columns[node] = 1 + columns[sources[node]].max(initial=0)
    columns[-len(net.outputs) :] = last = columns.max() + 1
    heights = np.zeros(count)
    for column in range(last + 1):
        nodes = np.flatnonzero(columns == column).tolist()
        if 0 < column < last:
            nodes.sort(key=lambda node: -heights[sources[node]].mean() if sources[node] else 0.0)
        # Hidden columns are staggered, so that a link that skips one does not seem to pass through its nodes.
        shift = 0.2 * (-1) ** column if 0 < column < last and any(net.hidden) else 0.0
        heights[nodes] = 1 - (np.arange(len(nodes)) + 0.5 + shift) / len(nodes)
    return np.column_stack([columns / last, heights])


def _curve(link: Link, places: np.ndarray) -> np.ndarray:
    start, end, share = places[link.source], places[link.target], np.linspace(0, 1, 21)[:, None]
    if not link.recurrent:
        return np.array([start, end])
    if link.source == link.target:
        return start + np.hstack([0.05 * np.sin(2 * np.pi * share), 0.065 * (1 - np.cos(2 * np.pi * share))])
    sideways = (end - start)[::-1] * (-1, 1)
    return start + share * (end - start) + 0.7 * share * (1 - share) * sideways


def plot_network(controller: Controller, ax: Axes | None = None) -> Axes:
    """A `Network` or an `MLP`. A link's width shows its weight; of very many, only the strongest are drawn."""
    from matplotlib.collections import LineCollection

    net, ax = _net(controller), style.axes(ax)
    places = _places(net)
    links = sorted(net.links, key=lambda link: abs(link.weight))[-_MOST_LINKS:]
    strongest = max((abs(link.weight) for link in links), default=0) or 1.0
    widest = 3.5 if len(links) < 60 else 1.8
    curves = [_curve(link, places) for link in links]
    colors = [style.BLUE if link.weight >= 0 else style.ORANGE for link in links]
    widths = [0.3 + widest * np.sqrt(abs(link.weight) / strongest) for link in links]
    dashes = [(0, (2, 1.2)) if link.recurrent else "-" for link in links]
    ax.add_collection(LineCollection(curves, colors=colors, linewidths=widths, linestyles=dashes or "-", alpha=0.85))
    recurrent = [(curve, color) for link, curve, color in zip(links, curves, colors, strict=True) if link.recurrent]
    for curve, color in recurrent[-30:]:
        arrow = {"arrowstyle": "-|>", "color": color, "shrinkA": 0, "shrinkB": 0, "mutation_scale": 16, "lw": 0}
        ax.annotate("", curve[12], curve[11], arrowprops=arrow)

    tallest = np.unique(places[:, 0], return_counts=True)[1].max()
    size = float(np.clip(min(130 / tallest, 130 * np.diff(np.unique(places[:, 0])).min()), 2, 19))
    first, last = len(net.features), len(places) - len(net.outputs)
    for nodes, fill, names, side in (
        (places[:first], style.GREY, net.features, -1),
        (places[first:last], "white", net.hidden, 0),
        (places[last:], style.INK, net.outputs, 1),
    ):
        diameter = min(size, 10) if side else size
        ax.plot(*nodes.T, "o", ms=diameter, mfc=fill, mec=style.INK, mew=0.8, clip_on=False)
        if len(names) <= _MOST_NAMED if side else size >= 15:
            for place, name in zip(nodes, names, strict=True):
                ax.annotate(
                    style.plain(name, 18), place, (8 * side, 0), textcoords="offset points", va="center",
                    ha=("center", "left", "right")[side], fontsize=8.5 if side else 7,
                )  # fmt: skip
    ax.plot([], [], color=style.BLUE, lw=2.5, label="positive")
    ax.plot([], [], color=style.ORANGE, lw=2.5, label="negative")
    if recurrent:
        ax.plot([], [], color=style.GREY, lw=2, ls=(0, (2, 1.2)), label="a step late")
    if net.mirrored:
        note = "Mirrored: this network with + for ±, less the same with −."
        ax.annotate(note, (0.5, 0), xycoords="axes fraction", ha="center", va="top", fontsize=8.5)
    style.legend(ax)
    ax.margins(0.04, 0.08)
    ax.set_axis_off()
    return ax
