"""One frame of a GIF or of the window: a line of status, the plant's picture, and strips of signals."""

from __future__ import annotations

from collections.abc import Sequence
from functools import lru_cache
from pathlib import Path

import numpy as np
from matplotlib import get_data_path
from PIL import Image, ImageDraw, ImageFont

from evocontrol.model.picture import Picture
from evocontrol.view import style
from evocontrol.view.clip import Strip, View, split

BAR = 26  # the status line's height; all lengths here are in pixels
STRIP = 64  # a signal's height
_FINE = 2  # Pillow does not smooth edges, so shapes are drawn this many times as large and then reduced
_MARGIN = 12  # at each side
_SCALE_WIDTH = 66  # for a strip's numbers
_LABEL = 18  # the height of a strip's name


@lru_cache
def _font(size: int) -> ImageFont.FreeTypeFont:
    return ImageFont.truetype(Path(get_data_path(), "fonts", "ttf", "DejaVuSans.ttf"), size)


class Painter:
    """Paints from the top down, each part below the last."""

    def __init__(self, width: int, height: int) -> None:
        self.width, self.top = width, 0
        self._image = Image.new("RGB", (_FINE * width, _FINE * height), "white")
        self._draw = ImageDraw.Draw(self._image)
        self._texts: list[tuple[tuple[float, float], str, str, int, str]] = []

    def bar(self, left: str, right: str = "", color: str = style.INK, size: int = 13) -> None:
        middle = self.top + BAR / 2
        self._texts += [((_MARGIN, middle), left, color, size, "lm")]
        self._texts += [((self.width - _MARGIN, middle), right, style.GREY, size, "rm")]
        self.top += BAR

    def picture(self, picture: Picture, numbers: np.ndarray, view: View, height: int) -> None:
        """`numbers` are one frame's."""
        size = _FINE * self.width, _FINE * height
        layer = Image.new("RGB", size, "white")
        draw = ImageDraw.Draw(layer)
        for part, own in split(picture, view.pixels(picture, numbers[:, None], *size)[:, 0]):
            color, points = style.NAMED[part.color], own.tolist()
            if part.kind == "circle":
                draw.circle(points[:2], points[2], fill=color)
            elif part.kind == "polygon":
                draw.polygon(points, fill=color)
            elif np.ptp(own.reshape(-1, 2), axis=0).max() > _FINE / 2:
                draw.line(points, fill=color, width=round(_FINE * part.width))
                for point in own.reshape(-1, 2).tolist():
                    draw.circle(point, max(0, _FINE * part.width / 2 - 0.5), fill=color)
        self._image.paste(layer, (0, _FINE * self.top))
        self.top += height

    def strip(self, strip: Strip, times: tuple[float, float], now: float, value: float, height: int = STRIP) -> None:
        """The signal up to `now`, in a chart that spans `times`."""
        left, right, top, bottom = _SCALE_WIDTH, self.width - _MARGIN, self.top + _LABEL + 2, self.top + height - 6
        self._draw.rectangle([_FINE * n for n in (left, top - 2, right, bottom + 2)], fill=style.PAPER)
        for line, color, width in ((strip.setpoint, style.GREY, 2), (strip.line, strip.color, 3)):
            if line is not None:
                t, values = (array[(line[0] <= now) & np.isfinite(line[1])] for array in line)
                x, y = np.interp(t, times, (left, right)), np.interp(values, (strip.low, strip.high), (bottom, top))
                self._draw.line((_FINE * np.column_stack([x, y])).ravel().tolist(), fill=color, width=width)
        name, unit = style.shortened(strip.channel.name, 40), style.shortened(strip.channel.unit, 12)
        self._texts += [
            ((left, self.top + _LABEL / 2), f"{name} = {strip.text(value)} {unit}", style.INK, 12, "lm"),
            ((left - 4, top + 3), strip.text(strip.high), style.GREY, 10, "rm"),
            ((left - 4, bottom - 3), strip.text(strip.low), style.GREY, 10, "rm"),
        ]
        if strip.setpoint is not None:
            target = strip.text(float(np.interp(now, *strip.setpoint)))
            self._texts += [((right, self.top + _LABEL / 2), f"setpoint {target}", style.GREY, 12, "rm")]
        self.top += height

    def strips(
        self, strips: Sequence[Strip], times: tuple[float, float], now: float, values: Sequence[float], height: int
    ) -> None:
        for strip, value in zip(strips, values, strict=True):
            self.strip(strip, times, now, value, height // len(strips))

    def image(self) -> Image.Image:
        image = self._image.reduce(_FINE)
        draw = ImageDraw.Draw(image)
        for place, text, color, size, anchor in self._texts:
            draw.text(place, text, fill=color, font=_font(size), anchor=anchor)
        return image
