"""The live window: watch a controller and push its plant, or take the controls yourself."""

from __future__ import annotations

import os
import sys
import time
from collections.abc import Mapping
from typing import Any

import numpy as np
from PIL import Image

from evocontrol.controllers.controller import Controller
from evocontrol.errors import InputError, extra, positive
from evocontrol.model.problem import Problem, traced
from evocontrol.model.traced import TracedProblem
from evocontrol.view import style
from evocontrol.view.clip import clock_text, ending_text
from evocontrol.view.live import Live
from evocontrol.view.painter import BAR, Painter

SIZE = (840, 620)
_FRAME_RATE = 50  # frames a second
_LONGEST_FRAME = 0.1  # seconds; after a longer stall the plant does not try to catch up
_STEPPING_TIME = 0.03  # seconds of each frame; a plant that needs more runs slower than real time
_GENTLE = 0.3  # of an input's reach
_SETPOINT_RATE = 0.4  # of its step, in a second
_SLOWEST = 2.0**-20  # simulated seconds in a real one
_FASTEST = 2.0**20  # likewise
_WATCH_INSTEAD = (
    "To see the run without one, save a GIF with `evocontrol watch RUN --save run.gif`, or open its report.html."
)
_PLAY_INSTEAD = "Run it on a desktop, or over `ssh -X`."


def watch(
    problem: Problem | TracedProblem,
    controller: Controller,
    scenario: Mapping[str, float] | None = None,
    seed: int = 0,
    *,
    speed: float = 1.0,
) -> None:
    """Run a controller in a window, in real time unless `speed` says otherwise, until the window is closed."""
    _show(Live(traced(problem), controller, scenario, seed), speed, _WATCH_INSTEAD)


def play(problem: Problem | TracedProblem, seed: int = 0, *, speed: float = 1.0) -> None:
    """Steer the plant with the arrow keys."""
    _show(Live(traced(problem), None, seed=seed), speed, _PLAY_INSTEAD)


def _show(live: Live, speed: float, instead: str) -> None:
    window = Window(live, positive(speed, "speed"), instead)
    try:
        clock = window.pygame.time.Clock()
        while window.frame(clock.tick(_FRAME_RATE) / 1000):
            pass
    finally:
        window.pygame.display.quit()


def _opened(instead: str) -> Any:
    """pygame, with its display ready."""
    os.environ.setdefault("PYGAME_HIDE_SUPPORT_PROMPT", "1")
    # Looking for a display that is not there makes SDL print errors of its own.
    asked = os.environ.get("SDL_VIDEODRIVER") or os.environ.get("SDL_VIDEO_DRIVER")
    if sys.platform == "linux" and not (asked or os.environ.get("DISPLAY") or os.environ.get("WAYLAND_DISPLAY")):
        raise InputError(f"There is no display to open a window on. {instead}")
    pygame = extra("pygame", "window")
    try:
        pygame.display.init()
    except pygame.error as error:
        raise InputError(f"Cannot open a window: {error}. {instead}") from None
    # Failing all else, SDL quietly draws where nobody can see.
    if not asked and pygame.display.get_driver() in ("offscreen", "dummy", "evdev"):
        pygame.display.quit()
        raise InputError(f"There is no display to open a window on. {instead}")
    return pygame


class Window:
    def __init__(self, live: Live, speed: float = 1.0, instead: str = "") -> None:
        self.live, self.speed, self.pygame = live, speed, _opened(instead)
        self.screen = self.pygame.display.set_mode(SIZE, self.pygame.RESIZABLE)
        self.pygame.display.set_caption(f"evocontrol: {style.shortened(live.problem.name, 60)}")
        self.playing = live.controller is None
        self.paused = self.playing  # a player gets time to find the keys
        self._selected = 0
        self._held: set[str] = set()
        self._tapped: set[str] = set()  # pressed since the last step, so that a brief tap is not lost
        self._owed = 0.0  # seconds that the plant is behind
        self._pace = speed  # the speed that is really reached

    @property
    def _input(self) -> int:
        return self._selected % len(self.live.efforts)

    @property
    def _setpoint(self) -> str | None:
        names = self.live.problem.interface.setpoints
        return names[self._selected % len(names)] if names else None

    def frame(self, seconds: float) -> bool:
        """Take in the keys, let so much time pass, and draw. Returns whether the window is still open."""
        pygame = self.pygame
        for event in pygame.event.get():
            if event.type == pygame.QUIT:
                return False
            if event.type == pygame.KEYUP:
                self._held.discard(pygame.key.name(event.key))
            elif event.type == pygame.KEYDOWN and not self._press(pygame.key.name(event.key), event):
                return False
        if not (self.paused or self.live.stopped):
            self._advance(min(seconds, _LONGEST_FRAME))
        image = self._painted(*self.screen.get_size())
        self.screen.blit(pygame.image.frombuffer(image.tobytes(), image.size, "RGB"), (0, 0))
        pygame.display.flip()
        return True

    def _press(self, key: str, event: Any) -> bool:
        typed = getattr(event, "unicode", "") or key  # + and - lie on different keys from country to country
        self._held.add(key)
        self._tapped.add(key)
        if key == "space":
            self.paused = not self.paused
        elif key == "r":
            self.live.restart()
            self.paused, self._owed = self.playing, 0.0
            self._tapped.clear()
        elif key == "tab":
            self._selected += 1
        elif typed in ("+", "=", "-"):
            self._pace = self.speed = float(np.clip(self.speed * (0.5 if typed == "-" else 2), _SLOWEST, _FASTEST))
        elif key in ("left", "right") and self.playing:
            self.paused = False
        return key not in ("escape", "q")

    def _advance(self, seconds: float) -> None:
        live, keys = self.live, self._held | self._tapped
        strength = _GENTLE if keys.isdisjoint(("left shift", "right shift")) else 1.0
        live.efforts[:] = 0
        live.efforts[self._input] = strength * (("right" in keys) - ("left" in keys))
        if self._setpoint and (direction := ("up" in keys) - ("down" in keys)):
            live.move_setpoint(self._setpoint, direction * _SETPOINT_RATE * seconds)
            self._tapped -= {"up", "down"}

        dt, deadline, began = live.problem.dt, time.perf_counter() + _STEPPING_TIME, live.t
        self._owed += seconds * self.speed
        while self._owed >= dt * (1 - 1e-9) and not live.stopped:
            live.step()
            self._owed -= dt
            self._tapped.clear()
            if time.perf_counter() > deadline and self._owed >= dt:
                self._pace += 0.1 * ((live.t - began) / max(seconds, 1e-3) - self._pace)
                self._owed = 0.0
                return
        self._pace += 0.1 * (self.speed - self._pace)

    def _status(self) -> tuple[str, str]:
        live = self.live
        if live.stopped:
            return f"It {ending_text(live.outcome, live.ended_at)}. Press R to start again.", style.RED
        if self.paused:
            return "Press ← or → to start." if self.playing and not live.t else "Paused", style.INK
        if live.controller and live.controller.fault:
            return "The controller has a fault, and gives its safe inputs.", style.RED
        if not self.playing and (effort := live.efforts[self._input]):
            return "Pushing →" if effort > 0 else "Pushing ←", style.RED
        ending = ending_text(live.outcome, live.ended_at)
        return f"It {ending}." if ending else "Running", style.INK

    def _help(self) -> tuple[str, str]:
        interface = self.live.problem.interface
        name = style.shortened(interface.input_names[self._input], 20)
        moves = [f"← → {'drive' if self.playing else 'push on'} {name} (Shift: hard)"]
        moves += [f"↑ ↓ setpoint of {style.shortened(self._setpoint, 20)}"] if self._setpoint else []
        moves += ["Tab: next"] if max(len(interface.inputs), len(interface.setpoints)) > 1 else []
        return "     ".join(moves), "Space: pause     R: restart     + −: speed     Esc: quit"

    def _painted(self, width: int, height: int) -> Image.Image:
        live, (status, color) = self.live, self._status()
        width, height = max(width, 320), max(height, 320)
        painter, room = Painter(width, height), height - 3 * BAR
        painter.bar(status, clock_text(live.t, self._pace), color, size=15)
        if live.problem.picture:
            numbers = live.picture()
            assert live.view
            painter.picture(live.problem.picture, numbers, live.view, room * 3 // 5)
            room -= room * 3 // 5
        strips, end = live.strips(), max(live.t, live.seconds_shown)
        painter.strips(strips, (end - live.seconds_shown, end), live.t, [s.line[1][-1] for s in strips], room)
        for line in self._help():
            painter.bar(line, color=style.GREY)
        return painter.image()
