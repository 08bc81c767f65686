"""A page of headings, tables, verdicts and figures: one HTML file that works offline."""

from __future__ import annotations

import io
import re
import warnings
from collections.abc import Callable, Iterable, Mapping, Sequence
from numbers import Integral, Real
from pathlib import Path
from typing import TYPE_CHECKING, Any, NamedTuple

from evocontrol.files import write_bytes
from evocontrol.view import style
from evocontrol.view.clip import Clip
from evocontrol.view.player import playable

if TYPE_CHECKING:
    from matplotlib.axes import Axes


class Mark(NamedTuple):
    """A table cell that passes or fails. It has a sign as well as a colour."""

    passed: bool
    text: str = ""


class Preformatted(str):
    """A table cell that keeps its lines, in a fixed-width font."""


class Page:
    """Each method adds one block. Whatever text it is given stays text."""

    def __init__(self, title: str, subtitle: str = "") -> None:
        self.title, self.subtitle = title, subtitle
        self._blocks: list[tuple[str, Any]] = []

    def heading(self, text: str) -> None:
        self._blocks.append(("heading", text))

    def text(self, text: str) -> None:
        self._blocks.append(("text", text))

    def notes(self, lines: Sequence[str]) -> None:
        self._blocks.append(("notes", lines))

    def code(self, text: str) -> None:
        self._blocks.append(("code", text))

    def verdict(self, passed: bool | None, headline: str, detail: str = "") -> None:
        """A banner. None is for what neither passes nor fails, such as a warning."""
        self._blocks.append(("verdict", {"passed": passed, "headline": headline, "detail": detail}))

    def table(self, header: Sequence[str], rows: Iterable[Sequence[Any]]) -> None:
        """Cells are text, numbers, `Mark`s, `Preformatted` or None. With an empty header, it is a list of facts."""
        self._blocks.append(("table", {"header": header, "rows": [[_cell(value) for value in row] for row in rows]}))

    def figure(self, draw: Callable[[Axes], Any], caption: str = "", size: tuple[float, float] | None = None) -> str:
        """`draw(ax)` draws it. Figures that follow each other stand side by side. Returns the SVG."""
        size = size or style.FIGURE_SIZE
        drawn = svg(draw, size)
        if not self._blocks or self._blocks[-1][0] != "figures":
            self._blocks.append(("figures", []))
        wide = size[0] > style.FIGURE_SIZE[0]
        self._blocks[-1][1].append({"svg": drawn, "caption": caption, "wide": wide, "inches": size[0]})
        return drawn

    def animation(self, clips: Mapping[str, Clip]) -> None:
        """A player, with a choice among these titles."""
        self._blocks.append(("animation", [playable(title, clip) for title, clip in clips.items()]))

    def extend(self, other: Page) -> None:
        self._blocks += other._blocks

    def html(self, whole: bool = True) -> str:
        """The document, or else a fragment to show inside another, such as a notebook."""
        from jinja2 import Environment, PackageLoader

        templates = Environment(loader=PackageLoader(__package__), autoescape=True, trim_blocks=True)
        templates.policies["json.dumps_kwargs"] = {"separators": (",", ":"), "ensure_ascii": False}
        template = templates.get_template("page.html" if whole else "blocks.html")
        return template.render(title=self.title, subtitle=self.subtitle, blocks=self._blocks)

    def save(self, path: str | Path) -> Path:
        return write_bytes(path, self.html().encode(errors="replace"))


def _cell(value: Any) -> dict[str, Any]:
    passed, value = value if isinstance(value, Mark) else (None, value)
    if isinstance(value, Real):
        value = f"{value:,}" if isinstance(value, Integral) else style.number(float(value))
    return {"passed": passed, "code": isinstance(value, Preformatted), "text": "–" if value is None else str(value)}


def svg(draw: Callable[[Axes], Any], size: tuple[float, float] = style.FIGURE_SIZE) -> str:
    """A figure as an <svg> element, the same whatever the user's Matplotlib settings."""
    from matplotlib.backends.backend_svg import FigureCanvasSVG
    from matplotlib.figure import Figure
    from matplotlib.style import context

    with context(["default", style.SETTINGS]), warnings.catch_warnings():
        warnings.filterwarnings("ignore", "Glyph .* missing")  # the browser sets the text, in its own fonts
        figure = Figure(size, dpi=72)
        canvas, text = FigureCanvasSVG(figure), io.StringIO()
        draw(ax := figure.add_subplot())
        ticks = list(ax.get_xticks())
        figure.tight_layout(pad=0.5)  # in half the time that constrained layout takes
        if list(ax.get_xticks()) != ticks:  # wider axes get other ticks, and the last label may then stick out
            figure.tight_layout(pad=0.5)
        canvas.print_svg(text, metadata=dict.fromkeys(("Creator", "Date", "Format", "Type")))
    drawn = text.getvalue()
    # A tenth of a point is fine enough for a line, and halves its size.
    return re.sub(r"\nL (-?\d+\.?\d?)\d* (-?\d+\.?\d?)\d* ", r"L\1 \2", drawn[drawn.index("<svg") :])
