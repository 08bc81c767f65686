"""Running episodes of a simulator. All of this happens in a worker process."""

from __future__ import annotations

import math
import random
import time
from collections import ChainMap
from collections.abc import Callable, Sequence
from contextlib import suppress
from functools import cached_property
from typing import Any, NamedTuple

import numpy as np

from evocontrol.controllers.choice import deciding
from evocontrol.controllers.controller import Controller, Design, Fault
from evocontrol.external.slots import IDLE, STARTING, SlotProgram, Slots
from evocontrol.trace.blame import describe_error

# How an episode ended. CUT is at the time limit that evocontrol set; a function's episode is always TRUNCATED.
TERMINATED, TRUNCATED, CUT, RAISED, CRASHED, HUNG = range(6)
BETWEEN = -1  # in the pulse: no episode is running
FEWEST_AT_ONCE = 4  # environments that a worker keeps, however slow they are to make
_MOST_MAKING = 0.3  # seconds
RESULT = np.dtype(
    [("cost", float), ("steps", int), ("ending", np.int8), ("least_reward", float), ("most_reward", float)]
)


class Chunk(NamedTuple):
    """Some episodes of a job: a row and a seed for each."""

    program: SlotProgram
    rows: np.ndarray
    seeds: list[int]
    limit: int  # steps
    at_once: int  # the most episodes side by side
    designs: Sequence[Callable[[], Design]]  # for a function, which may ask for more than steps


class Outcomes(NamedTuple):
    results: np.ndarray  # of RESULT
    moments: np.ndarray
    errors: dict[int, str]


def seed_globals(seed: int) -> None:
    """For simulators that draw from the global generators. The process is the worker's own."""
    random.seed(seed)
    np.random.seed(seed % 2**32)


class Environments:
    """Steps a piece's episodes side by side. `pulse` tells the parent which is running, and that time goes on."""

    def __init__(self, make: Callable[[], Any], pulse: Any) -> None:
        self.make, self.pulse = make, pulse
        self._kept: list[Any] = []
        self._making = 0.0  # seconds

    def run(self, piece: Chunk) -> Outcomes:
        count, parts, first = len(piece.seeds), [], 0
        while first < count:
            envs = self._stock(min(count - first, piece.at_once))
            episodes = range(first, first + len(envs))
            parts.append(_SideBySide(piece, dict(zip(episodes, envs, strict=True)), self.pulse).run())
            for n in sorted(parts[-1].errors, reverse=True):  # one that raised an error may be in any state
                with suppress(Exception):
                    self._kept.pop(n - first).close()
            first = episodes.stop
        results, moments, errors = zip(*parts, strict=True)
        return Outcomes(np.concatenate(results), np.concatenate(moments), dict(ChainMap(*errors)))

    def _stock(self, wanted: int) -> list[Any]:
        """Fewer, if they are slow to make and so likely to be large. Results do not depend on how many."""
        while len(self._kept) < (wanted if self._making < _MOST_MAKING else min(wanted, FEWEST_AT_ONCE)):
            self.pulse[1] += 1
            seed_globals(0)
            began = time.process_time()
            self._kept.append(self.make())
            self._making += (time.process_time() - began) * (len(self._kept) > 1)  # the first pays for imports
        return self._kept[:wanted]

    def close(self) -> None:
        for env in self._kept:
            env.close()


class _SideBySide:
    """Some of a piece's episodes, each in an environment of its own. Its loop is kept bare: a step may take 3 µs."""

    def __init__(self, piece: Chunk, envs: dict[int, Any], pulse: Any) -> None:
        self.piece, self.envs, self.pulse, self.first = piece, envs, pulse, min(envs)
        self.slots = Slots(piece.program, piece.rows[list(envs)])
        shape = envs[self.first].observation_space.shape
        observations = self.slots.signals.reshape(len(envs), *(shape or (1,)))
        self.rewards: dict[int, list[Any]] = {n: [] for n in envs}
        self.running = {
            n: (n, n - self.first, env.step, observations[n - self.first], self.rewards[n].append)
            for n, env in envs.items()
        }
        self.endings = dict.fromkeys(envs, CUT)
        self.errors: dict[int, str] = {}

    def _end(self, n: int, ending: int, error: str = "") -> None:
        self.running = {other: episode for other, episode in self.running.items() if other != n}
        self.slots.phases[n - self.first], self.slots.commands[n - self.first], self.endings[n] = IDLE, 0, ending
        if error:
            self.errors[n] = error

    def run(self) -> Outcomes:
        slots, pulse, action = self.slots, self.pulse, self.piece.program.interface.action
        assert action is not None
        for n, _, _, observation, _ in self.running.values():
            pulse[0] = n
            seed_globals(self.piece.seeds[n])
            try:
                observation[...], _ = self.envs[n].reset(seed=self.piece.seeds[n])
            except (Exception, SystemExit) as error:
                self._end(n, RAISED, describe_error(error))
        faults = slots.faults.data
        for tick in range(self.piece.limit):
            pulse[1] = tick
            slots.advance()
            if faults[-1]:
                for n in (n for n in self.running if faults[n - self.first]):
                    self._end(n, RAISED, slots.fault(n - self.first))
            actions = action.each(slots.commands)
            for n, slot, step, observation, keep in self.running.values():
                pulse[0] = n
                try:
                    observation[...], reward, terminated, truncated, _ = step(actions[slot])
                    keep(reward)
                    if terminated or truncated:
                        self._end(n, TERMINATED if terminated else TRUNCATED)
                except (Exception, SystemExit) as error:
                    self._end(n, RAISED, describe_error(error))
            if not self.running:
                break
        pulse[0] = BETWEEN
        return Outcomes(np.array(list(map(self._result, self.envs)), RESULT), slots.moments(), self.errors)

    def _result(self, n: int) -> tuple[float, int, int, float, float]:
        steps = len(self.rewards[n])
        try:
            rewards = np.array(self.rewards[n], float).reshape(steps)
        except (TypeError, ValueError):
            rewards = np.array([np.nan])
        with np.errstate(all="ignore"):
            total = float(rewards.sum())
        if not math.isfinite(total):
            self._end(n, RAISED, self.errors.get(n, "A reward was not a finite number."))
        return -total, steps, self.endings[n], rewards.min(initial=np.inf), rewards.max(initial=-np.inf)


class Calls:
    """Calls the user's function once for each episode."""

    def __init__(self, score: Callable[..., Any], pulse: Any) -> None:
        self.score, self.pulse = score, pulse

    def run(self, piece: Chunk) -> Outcomes:
        results, moments, errors = np.zeros(len(piece.seeds), RESULT), [], {}
        for n, seed in enumerate(piece.seeds):
            controller, cost = _Candidate(piece.program, piece.rows[n], piece.designs[n]), math.nan
            seed_globals(seed)
            self.pulse[0], self.pulse[1] = n, self.pulse[1] + 1
            try:
                cost = self._cost(controller, seed)
                if controller.first_fault or not math.isfinite(cost):
                    errors[n] = controller.first_fault or f"The cost was {cost}."
            except (Exception, SystemExit) as error:
                errors[n] = describe_error(error)
            self.pulse[0] = BETWEEN
            results[n] = cost, controller.slots.steps[0], RAISED if n in errors else TRUNCATED, math.nan, math.nan
            moments.append(controller.slots.moments()[0])
        return Outcomes(results, np.array(moments), errors)

    def _cost(self, controller: Controller, seed: int) -> float:
        cost = self.score(controller, seed)
        if np.size(cost) != 1 or np.asarray(cost).dtype.kind not in "biuf":
            raise TypeError(f"the function must return one number, the cost, but gave {cost!r:.100}")
        return float(np.asarray(cost).item())

    def close(self) -> None:
        pass


class _Candidate(Controller):
    """A controller whose step is compiled. Its design, which takes long to trace, is made only if it is asked for."""

    def __init__(self, program: SlotProgram, row: np.ndarray, design: Callable[[], Design]) -> None:
        self._interface, self._make_design = deciding(program.interface), design
        self.slots, self.first_fault = Slots(program, row[None]), ""
        self.reset()

    @cached_property
    def design(self) -> Design:  # type: ignore[override]
        return self._make_design()

    def reset(self, readings: Any = None, inputs: Any = None) -> None:
        super().reset(readings, inputs)
        self.slots.phases[0] = STARTING

    def _advance(self, readings: list[float], setpoints: list[float]) -> list[float]:
        slots, signals = self.slots, readings + setpoints
        if not all(map(math.isfinite, signals)):  # a lost reading may be part of the simulation
            self.fault = Fault.READING
            return [entry.safe for entry in self._interface.inputs]
        slots.signals[0] = signals
        slots.advance()
        if self._handover or self._first_readings:  # the kernel knows only cold starts
            commands = super()._advance(readings, setpoints)
        else:
            self.fault = Fault.LAW if slots.faults[0] else Fault.NONE
            commands = [entry.safe for entry in self._interface.inputs] if self.fault else slots.commands[0].tolist()
        if self.fault:
            self.first_fault = slots.fault(0)
        return commands
