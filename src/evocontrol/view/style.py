"""The look that all figures share. Nothing here changes Matplotlib's global settings."""

from __future__ import annotations

import math
from typing import TYPE_CHECKING, Any

if TYPE_CHECKING:
    from matplotlib.axes import Axes
    from matplotlib.axis import Axis

# Okabe and Ito's palette, whose colours stay apart under each kind of colour blindness.
BLUE, ORANGE, GREEN, RED, PURPLE, SKY = "#0072b2", "#e69f00", "#009e73", "#d55e00", "#cc79a7", "#56b4e9"
INK, GREY, FAINT, PAPER = "#1c2430", "#6b7480", "#e3e7ec", "#f0f3f6"
NAMED = {"black": INK, "grey": GREY, "blue": BLUE, "orange": ORANGE}
NAMED |= {"green": GREEN, "red": RED, "purple": PURPLE, "sky": SKY}
SERIES = (BLUE, ORANGE, GREEN, PURPLE, SKY, RED, INK)
DASHES = ("-", "--", "-.", ":")

# In inches. At this size text is legible on a phone, and two figures stand side by side on a laptop.
FIGURE_SIZE = (4.4, 2.9)
SETTINGS: dict[Any, Any] = {
    "font.sans-serif": ["DejaVu Sans", "Verdana"],
    "font.size": 9.5,
    "text.color": INK,
    "axes.labelcolor": INK,
    "axes.edgecolor": GREY,
    "axes.spines.top": False,
    "axes.spines.right": False,
    "axes.grid": True,
    "axes.axisbelow": True,
    "axes.prop_cycle": f"cycler(color={list(SERIES)})",
    "axes.formatter.limits": (-4, 5),
    "grid.color": FAINT,
    "xtick.color": GREY,
    "ytick.color": GREY,
    "lines.linewidth": 1.5,
    "svg.fonttype": "none",
    "svg.hashsalt": "evocontrol",
}


def axes(ax: Axes | None = None) -> Axes:
    """The given axes, or those of a new pyplot figure."""
    if ax is None:
        from matplotlib import pyplot

        with pyplot.rc_context(SETTINGS):
            ax = pyplot.subplots(figsize=FIGURE_SIZE, layout="constrained")[1]
    return ax


def plain(text: str, most: int = 40) -> str:
    """A user's text as a label: cut to fit, and not read as TeX."""
    return shortened(text, most).replace("$", r"\$")


def shortened(text: str, most: int) -> str:
    text = "".join(letter if letter.isprintable() else " " for letter in text)
    return text if len(text) <= most else f"{text[: most // 2]}…{text[-((most - 1) // 2) :]}"


def signs(text: str) -> str:
    return text.replace("<= ", "≤\N{NO-BREAK SPACE}").replace(">= ", "≥\N{NO-BREAK SPACE}")


def labelled(name: str, unit: str | None) -> str:
    """An axis label, such as "angle (rad)"."""
    return plain(name, 26) + (f" ({plain(unit, 12)})" if unit else "")


def number(value: float, digits: int = 4) -> str:
    if math.isnan(value):
        return "–"
    if math.isinf(value):
        return "∞" if value > 0 else "−∞"
    text = f"{value:,.0f}" if 10**digits <= abs(value) < 1e9 else f"{value + 0.0:.{digits}g}"
    return text.replace("-", "−")


def legend(ax: Axes, columns: int = 3, **options: Any) -> None:
    """Above the axes, where it hides no data. Ticks are written out, since a common factor would stand there too."""
    if ax.get_yscale() == "linear" and not ax.yaxis.have_units() and hasattr(ax.yaxis.get_major_formatter(), "offset"):
        ax.yaxis.set_major_formatter(lambda value, _: _tick(value, *ax.get_ylim()))
    ax.legend(
        loc="lower right", bbox_to_anchor=(1, 1), ncols=columns, frameon=False, fontsize=8.5, borderpad=0,
        borderaxespad=0.4, handlelength=1.6, handletextpad=0.5, columnspacing=1.1, labelspacing=0.2, **options,
    )  # fmt: skip


def _tick(value: float, low: float, high: float) -> str:
    decimals = 4 - math.floor(math.log10(abs(high - low)))
    value = round(value, decimals)
    return number(value, 4 if decimals < 4 else 12)


def counts(axis: Axis) -> None:
    """Ticks at whole numbers, with thousands apart."""
    from matplotlib.ticker import MaxNLocator

    axis.set_major_locator(MaxNLocator(4, integer=True, steps=[1, 2, 2.5, 5, 10], min_n_ticks=1))
    axis.set_major_formatter(lambda value, _: f"{value / 1e6:g} M" if value >= 1e6 else f"{value:,.0f}")


def _brief(value: float) -> str:
    if 1e-3 <= value <= 1e4:
        return number(value)
    digits, power = f"{value:.3e}".split("e")
    return f"{float(digits):g}e{int(power)}".replace("-", "−")


def logarithmic(axis: Axis) -> None:
    """A log scale with plain numbers. Matplotlib's own labels are TeX, which is slow to set."""
    from matplotlib.ticker import FuncFormatter, LogLocator, MaxNLocator, NullLocator

    low, high = sorted(axis.get_data_interval())
    axis.axes.set(**{f"{axis.axis_name}scale": "log"})  # type: ignore[attr-defined]
    few_decades = low > 0.005 and high < min(300 * low, 10_000)  # and short labels
    decades = LogLocator(subs=(1, 2, 5) if few_decades else (1,), numticks=7)
    axis.set_major_locator(MaxNLocator(5, steps=[1, 2, 5, 10]) if 0 < low < high < 12 * low else decades)
    axis.set_major_formatter(FuncFormatter(lambda value, _: _brief(value)))
    axis.set_minor_locator(NullLocator())
