"""What a controller reads and remembers in closed loop, and how large each of its values then gets."""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import dataclass
from operator import attrgetter
from typing import Any, NamedTuple

import numpy as np

from evocontrol.controllers.controller import Controller
from evocontrol.engine.blocks.base import Block
from evocontrol.engine.blocks.finished import installed
from evocontrol.engine.dispatch import Options, run_episodes
from evocontrol.engine.recording import channels
from evocontrol.errors import InputError
from evocontrol.export.fixed.functions import TANH_REACH
from evocontrol.model import scenarios as sets
from evocontrol.model.metrics import Outcome
from evocontrol.model.simulators import simulator_of
from evocontrol.model.traced import TracedProblem
from evocontrol.trace.graph import Graph
from evocontrol.validation.checks import horizon
from evocontrol.validation.findings import Validation
from evocontrol.validation.verdict import verdict_scenarios

_MOST_RECORDED = 4_000_000  # numbers
_FEWEST_SCENARIOS = 16  # that are recorded, where episodes are long
_MOST_SCENARIOS = 512  # and where they are short
_MOST_SAMPLES = 10_000  # steps at which the size of every value is taken
_MOST_VALUES = 10_000_000  # samples times operations
_DOUBLE_RESIDUE = 2.0**-40  # what rounding in doubles leaves of terms that cancel, as their share
_INTEGER_RESIDUE = 2.0**-18  # and what rounding in integers leaves


class Samples(NamedTuple):
    """Moments of the closed loop, one to a column."""

    signals: np.ndarray  # readings, then setpoints
    memory: np.ndarray


@dataclass(frozen=True)
class _ShowingMemory(Block):
    inner: Block

    width = property(attrgetter("inner.width"))
    memory_size = recorded_memory = property(attrgetter("inner.memory_size"))
    work = property(attrgetter("inner.work"))
    shared = property(attrgetter("inner.shared"))

    def start(self, *arguments: Any, **named: Any) -> None:
        self.inner.start(*arguments, **named)

    def step(self, *arguments: Any, **named: Any) -> Any:
        return self.inner.step(*arguments, **named)


def closed_loop_samples(problem: Any, controller: Controller, seed: int, verdict: Validation) -> Samples:
    """From the verdict's scenarios, its worst ones among them. Extremes and the largest jumps are kept."""
    design = controller.design
    if isinstance(problem, TracedProblem):
        episodes = _recorded(problem, controller, seed, verdict)
    else:
        from evocontrol.external.recording import recorded_episodes

        episodes = recorded_episodes(simulator_of(problem), controller, seed)
    episodes = [moments[np.isfinite(moments).all(axis=1)] for moments in episodes]
    if not sum(map(len, episodes)):
        raise InputError("The controller did not get through a single step of its problem, so no ranges are known.")
    count = int(np.clip(_MOST_VALUES // (len(design.step.operations) + 1), 100, _MOST_SAMPLES))
    # Spaced geometrically, so that the short transient at an episode's start is well seen.
    each = -(-count // len(episodes))
    rng, every = np.random.default_rng(0), np.concatenate(episodes)
    spread = [moments[(len(moments) ** rng.random(each)).astype(int) - 1] for moments in episodes if len(moments)]
    jumps = np.abs(np.diff(every, axis=0, append=every[-1:])).argmax(axis=0)
    rare = np.unique(np.r_[every.argmin(axis=0), every.argmax(axis=0), jumps, jumps + 1].clip(0, len(every) - 1))
    kept = np.concatenate([*spread, every[rare]]).T
    signals = sum(design.interface.featurize.arguments)
    return Samples(kept[:signals], kept[signals:])


def _recorded(problem: TracedProblem, controller: Controller, seed: int, verdict: Validation) -> list[np.ndarray]:
    """For each episode, steps × (readings, setpoints, memory)."""
    problem, batch = installed(problem, controller)
    batch = batch._replace(block=_ShowingMemory(batch.block))
    interface, memory = controller.design.interface, batch.block.memory_size
    names = [(group, name) for group, members in channels(problem).items() for name in members]
    numbers = problem.steps * (1 + len(names) + memory)
    count = int(np.clip(_MOST_RECORDED // numbers, _FEWEST_SCENARIOS, _MOST_SCENARIOS))
    worst = [finding.worst for finding in (verdict.objective, *verdict.findings) if finding and finding.worst]
    wanted = [("y", name) for name in interface.readings] + [("r", name) for name in interface.setpoints]
    columns = [1 + names.index(name) for name in wanted] + [1 + len(names) + n for n in range(memory)]
    scenarios = verdict_scenarios(problem, seed, count)
    extra = [case for case in worst if set(scenarios.names) <= set(case)] if problem.is_random else []
    table = [[case.get(name, 0) for name in (*scenarios.names, sets.NOISE_SEED)] for case in extra]
    scenarios = sets.Scenarios(scenarios.names, np.vstack([scenarios.table, *table]))

    def run(some: sets.Scenarios, steps: int) -> list[np.ndarray]:
        every = max(1, len(some) * numbers * steps // problem.steps // (4 * _MOST_RECORDED)) | 1
        episodes = run_episodes(problem, batch, some, Options("float64"), horizon=steps, record_every=every)
        lasted = episodes.outcome[0] != Outcome.DIVERGED
        frames = episodes.records[0][..., columns]
        setpoints = frames[..., len(interface.readings) : len(wanted)]
        setpoints[:, :-1] = np.where(
            np.isnan(setpoints[:, 1:]), setpoints[:, :-1], setpoints[:, 1:]
        )  # the coming step's
        # What an episode reads on its way to infinity says nothing of the ranges that are needed.
        return list(frames[lasted] if lasted.any() else frames[:, :2])

    # The verdict also runs on beyond the problem's end, and a clock or an angle may keep growing.
    return run(scenarios, problem.steps) + run(scenarios.take(slice(4)), horizon(problem))


def all_values(graph: Graph, arguments: Sequence[Any], as_integers: bool = False) -> list[Any]:
    """Each value of the graph on these samples. `arguments` is flat.

    Terms that cancel leave far more of themselves in integers than in doubles, and so they do here if `as_integers`.
    """
    values, functions = [*arguments, *graph.constants], graph.functions
    with np.errstate(all="ignore"):
        for name, operands in graph.operations:
            terms = [values[operand] for operand in operands]
            value = functions[name](*terms)
            if as_integers and name in ("add", "sub") and 0 < _size(value) < _DOUBLE_RESIDUE * _size(terms[0]):
                value = np.sign(value) * _INTEGER_RESIDUE * np.abs(terms[0])
            values.append(value)
    return values


def _size(value: Any, counts: Any = True) -> float:
    return float(np.abs(np.where(counts & np.isfinite(value), value, 0)).max())


def sizes_that_matter(graph: Graph, arguments: Sequence[Any]) -> list[float]:
    """How large each value gets where a result depends on it; 0 if it never does.

    A quotient may be huge in a branch that is not taken, or beyond a limit. Room for that would waste its bits.
    """
    values = all_values(graph, arguments, as_integers=True)
    matters: list[Any] = [np.False_] * len(values)
    for output in graph.outputs:
        matters[output] = np.True_
    for number, (name, operands) in reversed(list(enumerate(graph.operations, graph.first_operation))):
        passes: list[Any] = [np.True_] * len(operands)
        if name == "where":
            passes[1:] = values[operands[0]] != 0, values[operands[0]] == 0
        elif name in ("min", "max"):
            passes = [values[operand] == values[number] for operand in operands]
        elif name == "tanh":
            passes = [np.abs(values[operands[0]]) < TANH_REACH[True]]
        for operand, condition in zip(operands, passes, strict=True):
            reached = matters[number] if condition is np.True_ else matters[number] & condition
            matters[operand] = reached if matters[operand] is np.False_ else matters[operand] | reached
    return [_size(value, mask) for value, mask in zip(values, matters, strict=True)]
