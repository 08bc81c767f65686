"""One episode, advanced a step at a time with commands from outside: by a person, or by another library."""

from __future__ import annotations

from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from functools import lru_cache
from itertools import islice
from typing import Any

import numpy as np

from evocontrol.codegen.ir import Array, Code, Value
from evocontrol.codegen.jit import Compiled, address_of
from evocontrol.engine.blocks.base import Block
from evocontrol.engine.closed_loop import ClosedLoop, closed_loop
from evocontrol.engine.episode import Episode
from evocontrol.engine.noise import noise_keys
from evocontrol.engine.recording import channels, frame
from evocontrol.errors import unknown_name
from evocontrol.model.metrics import Outcome
from evocontrol.model.scenarios import Scenarios
from evocontrol.model.traced import TracedProblem
from evocontrol.trace.named import Named


@dataclass(frozen=True)
class _OutsideCommands(Block):
    """A block with no law: its row holds the commands, which come from outside."""

    inputs: int
    memory_size = work = 0

    @property
    def width(self) -> int:
        return self.inputs

    def step(self, code: Code, row: Array, memory: Array, features: Sequence[Value]) -> list[Value]:
        return row.first(self.inputs)


class _Loaded(Episode):
    """After the commands, its row holds a load for each input, which no limit or delay acts on."""

    def _delayed_inputs(self, step: Value, tick: Value, sent: list[Value]) -> tuple[list[Value], list[Value]]:
        early, late = (
            [value + self.row[len(sent) + n] for n, value in enumerate(inputs)]
            for inputs in super()._delayed_inputs(step, tick, sent)
        )
        return early, late


@lru_cache(maxsize=16)
def _compiled(loop: ClosedLoop) -> Compiled:
    """Between calls the episode's variables wait in the scratch memory."""
    code = Code("double", lanes=1)
    starting = Array(code.parameter("ptr"), "i64")[0].differs(0)
    commands, scenario, state, report = (Array(code.parameter("ptr"), "double", wide=True) for _ in range(4))
    keys = code.array(2, "i32")
    keys[0], keys[1] = noise_keys(scenario[len(loop.varying)])
    episode = _Loaded(
        code, loop, _OutsideCommands(len(loop.problem.interface.inputs)), commands, scenario, keys, together=False
    )
    homes = [code.array(1, variable.kind, variable.wide) for variable in episode.variables]
    homes[: len(episode.state)] = [state.after(index) for index in range(len(episode.state))]
    for variable, home in zip(episode.variables, homes, strict=True):
        variable.set(home[0])
    endless = code.constant(2**30, "i32")
    with code.when(starting):
        episode.start(code.constant(1, "i1"), endless)
    with code.when(~starting):
        episode.progress.limit.set(endless)
        episode.step()
        episode.check()
    for variable, home in zip(episode.variables, homes, strict=True):
        home[0] = variable.get()
    metrics, steps, _ = episode.results()
    setpoints = episode.setpoints(episode.progress.clock)
    for index, value in enumerate([steps, episode.progress.outcome, *frame(episode), *setpoints, *metrics]):
        report[index] = value
    return Compiled(code, pointers=5)


class Stepper:
    """The first of `scenarios`, in float64. It does not stop by itself: `outcome` tells how the last step ended.

    `signals` has the groups of a trajectory (`x`, `u`, `y`, `true`, `p`, `r`, `f`) as they stand now, and
    `metrics` the values that the episode would have if it ended now. Writing to `state` moves the plant.
    """

    def __init__(self, problem: TracedProblem, scenarios: Scenarios) -> None:
        self.problem, self._names = problem, scenarios.names
        self._kernel = _compiled(closed_loop(problem, scenarios))
        self._scenario = scenarios.table[0].copy()
        self._scratch = self._kernel.new_scratch()
        self._commands = np.zeros((2, len(problem.interface.inputs)))
        self._channels = channels(problem)
        self._frame_end = 2 + sum(map(len, self._channels.values()))
        self._setpoints_end = self._frame_end + len(problem.interface.setpoints)
        self._report = np.zeros(self._setpoints_end + len(problem.scoring.finish.outputs))
        self.state = np.zeros(len(problem.states))
        self.reset()

    def reset(self) -> None:
        self._call(starting=True)

    def step(self, commands: Any, loads: Any = 0.0) -> None:
        """Send these commands, in declared order, through the actuators for one control step.

        `loads` are added to the inputs where they reach the plant.
        """
        self._commands[0], self._commands[1] = commands, loads
        self._call(starting=False)

    def set(self, values: Mapping[str, float]) -> None:
        """Change params or `NAME_setpoint`s from now on. They must be columns of the scenarios: see `fixing`."""
        for name, value in values.items():
            if name not in self._names:
                raise unknown_name("quantity", name, self._names)
            self._scenario[self._names.index(name)] = value

    def _call(self, starting: bool) -> None:
        arrays = np.array([starting], np.int64), self._commands, self._scenario, self.state, self._report
        self._kernel(*map(address_of, arrays), scratch=self._scratch)
        self.steps, self.outcome = int(self._report[0]), Outcome(int(self._report[1]))

    @property
    def signals(self) -> dict[str, Named]:
        values = iter(self._report[2:].tolist())
        return {key: Named("signal", names, islice(values, len(names))) for key, names in self._channels.items()}

    @property
    def setpoints(self) -> dict[str, float]:
        """Those of the next step; `signals` has those of the last."""
        values = self._report[self._frame_end : self._setpoints_end].tolist()
        return dict(zip(self.problem.interface.setpoints, values, strict=True))

    @property
    def metrics(self) -> np.ndarray:
        return self._report[self._setpoints_end :].copy()
