"""An episode as a GIF, made with no display."""

from __future__ import annotations

import io
from collections.abc import Mapping
from pathlib import Path

import numpy as np
from PIL import Image, ImageColor

from evocontrol.controllers.controller import Controller
from evocontrol.errors import InputError, positive
from evocontrol.files import as_path, write_bytes
from evocontrol.model.problem import Problem, traced
from evocontrol.model.traced import TracedProblem
from evocontrol.view import style
from evocontrol.view.clip import FRAME_RATE, Clip, View, clock_text
from evocontrol.view.painter import BAR, STRIP, Painter
from evocontrol.view.replay import episode

MAX_SECONDS = 120
_WIDTH = 560  # pixels
_LAST_FRAME = 1000  # milliseconds


def save_gif(
    problem: Problem | TracedProblem,
    controller: Controller,
    path: str | Path,
    scenario: Mapping[str, float] | None = None,
    seed: int = 0,
    *,
    duration: float | None = None,
    seconds: float = 10.0,
) -> Path:
    """One episode, chosen as `simulate` chooses it, in a GIF that plays for at most `seconds`."""
    problem, path = traced(problem), as_path(path)
    if path.suffix.lower() != ".gif":
        raise InputError(f"The animation is a GIF, so the name {path} must end in .gif.")
    if positive(seconds, "seconds") > MAX_SECONDS:
        raise InputError(f"A GIF can play for at most {MAX_SECONDS} s, not {seconds:g}.")
    clip = Clip.of(problem, episode(problem, controller, scenario, seed, duration), seconds)
    view = View.around(clip.picture, clip.numbers) if clip.picture else None
    picture_height, strips_height = view.height_for(_WIDTH) if view else 0, STRIP * len(clip.strips)
    palette = _palette()

    def frame(index: int) -> Image.Image:
        painter, now = Painter(_WIDTH, BAR + picture_height + strips_height), clip.t[index]
        ending = f": {clip.ending}" if clip.ending and index == len(clip.t) - 1 else ""
        painter.bar(style.shortened(problem.name, 24) + ending, clock_text(now, clip.speed))
        if clip.picture and view:
            painter.picture(clip.picture, clip.numbers[:, index], view, picture_height)
        values = [readout[index] for readout in clip.readouts]
        painter.strips(clip.strips, (clip.t[0], clip.t[-1]), now, values, strips_height)
        return painter.image().quantize(palette=palette, dither=Image.Dither.NONE)

    frames, content = map(frame, range(len(clip.t))), io.BytesIO()
    durations = [1000 // FRAME_RATE] * (len(clip.t) - 1) + [_LAST_FRAME]
    next(frames).save(content, "GIF", save_all=True, append_images=frames, duration=durations, loop=0)
    return write_bytes(path, content.getvalue())


def _palette() -> Image.Image:
    """Each colour fading to white, as smoothed edges need. One palette for all frames keeps the file small."""
    colors = np.array([ImageColor.getrgb(color) for color in style.NAMED.values()])
    shades = [255 + share * (colors - 255) for share in (1, 0.8, 0.6, 0.4, 0.2)]
    image = Image.new("P", (1, 1))
    image.putpalette(np.vstack([[255] * 3, ImageColor.getrgb(style.PAPER), *shades]).astype(np.uint8).tobytes())
    return image
