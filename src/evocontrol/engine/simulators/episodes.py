"""Running episodes of a simulator. All of this happens in a worker process."""

from __future__ import annotations

import math
import random
from collections.abc import Callable, Sequence
from functools import cached_property
from typing import Any, NamedTuple

import numpy as np

from evocontrol.controllers.choice import deciding
from evocontrol.controllers.controller import Controller, Design, Fault
from evocontrol.engine.simulators.slots import IDLE, STARTING, Program, Slots
from evocontrol.trace.blame import describe_error

# How an episode ended. CUT is at the time limit that evocontrol set; a function's episode is always TRUNCATED.
TERMINATED, TRUNCATED, CUT, RAISED, CRASHED, HUNG = range(6)
BETWEEN = -1  # in the pulse: no episode is running
RESULT = np.dtype(
    [("cost", float), ("steps", int), ("ending", np.int8), ("least_reward", float), ("most_reward", float)]
)


class Piece(NamedTuple):
    """Some episodes of a job: a row and a seed for each."""

    program: Program
    rows: np.ndarray
    seeds: list[int]
    limit: int  # steps
    designs: Sequence[Callable[[], Design]]  # for a function, which may ask for more than steps


class Outcomes(NamedTuple):
    results: np.ndarray  # of RESULT
    moments: np.ndarray
    errors: dict[int, str]


def _seed_globals(seed: int) -> None:
    """For simulators that draw from the global generators. The process is the worker's own."""
    random.seed(seed)
    np.random.seed(seed % 2**32)


class Environments:
    """Steps a piece's episodes side by side. `pulse` tells the parent which is running, and that time goes on."""

    def __init__(self, make: Callable[[], Any], pulse: Any) -> None:
        self.make, self.pulse = make, pulse
        self._kept: list[Any] = []

    def run(self, piece: Piece) -> Outcomes:
        count, pulse, action = len(piece.seeds), self.pulse, piece.program.interface.action
        assert action is not None
        while len(self._kept) < count:
            pulse[1] += 1
            _seed_globals(0)
            self._kept.append(self.make())
        slots, envs = Slots(piece.program, piece.rows), self._kept[:count]
        observations = slots.signals.reshape(count, *envs[0].observation_space.shape)
        results, errors = np.zeros(count, RESULT), {}
        rewards: list[list[Any]] = [[] for _ in envs]
        running = {n: (env.step, rewards[n].append) for n, env in enumerate(envs)}

        def end(n: int, ending: int, error: str = "") -> None:
            del running[n]
            slots.phases[n], results["ending"][n] = IDLE, ending
            if error:
                errors[n] = error

        for n, seed in enumerate(piece.seeds):
            pulse[0] = n
            _seed_globals(seed)
            try:
                observations[n], _ = envs[n].reset(seed=seed)
            except (Exception, SystemExit) as error:
                end(n, RAISED, describe_error(error))
        for _ in range(piece.limit):
            pulse[1] += 1
            slots.advance()
            if slots.faults[-1]:
                for n in [n for n in running if slots.faults[n]]:
                    end(n, RAISED, slots.fault(n))
                    slots.commands[n] = 0
            actions = action.each(slots.commands)
            for n, (step, keep) in tuple(running.items()):
                pulse[0] = n
                try:
                    observations[n], reward, terminated, truncated, _ = step(actions[n])
                    keep(float(reward))
                    if terminated or truncated:
                        end(n, TERMINATED if terminated else TRUNCATED)
                except (Exception, SystemExit) as error:
                    end(n, RAISED, describe_error(error))
            if not running:
                break
        pulse[0] = BETWEEN
        results["ending"][list(running)] = CUT
        for n, each in enumerate(rewards):
            if not math.isfinite(total := sum(each)):
                results["ending"][n] = RAISED
                errors.setdefault(n, "A reward was not finite.")
            results[n] = -total, len(each), results["ending"][n], min(each, default=0), max(each, default=0)
        # An environment that raised an error may be in any state.
        self._kept = [env for n, env in enumerate(self._kept) if n not in errors]
        return Outcomes(results, slots.moments(), errors)

    def close(self) -> None:
        for env in self._kept:
            env.close()


class Calls:
    """Calls the user's function once for each episode."""

    def __init__(self, score: Callable[..., Any], pulse: Any) -> None:
        self.score, self.pulse = score, pulse

    def run(self, piece: Piece) -> Outcomes:
        results, moments, errors = np.zeros(len(piece.seeds), RESULT), [], {}
        for n, seed in enumerate(piece.seeds):
            controller, cost = _Candidate(piece.program, piece.rows[n], piece.designs[n]), math.nan
            _seed_globals(seed)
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

    def __init__(self, program: Program, row: np.ndarray, design: Callable[[], Design]) -> None:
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
