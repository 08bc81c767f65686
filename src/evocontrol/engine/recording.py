"""Keeping the signals of episodes as they run."""

from __future__ import annotations

from collections.abc import Mapping

import numpy as np

from evocontrol.codegen.ir import Array, Value, get_all
from evocontrol.engine.episode import Episode
from evocontrol.model.traced import TracedProblem


def channels(problem: TracedProblem) -> dict[str, tuple[str, ...]]:
    """The groups of signals in a recorded frame, in order, by their names in a snapshot; `f` is the features."""
    interface = problem.interface
    return {
        "x": problem.states,
        "u": interface.input_names,
        "y": interface.readings,
        "true": interface.readings,
        "p": problem.params,
        "r": interface.setpoints,
        "f": interface.features,
    }


def by_channel(problem: TracedProblem, records: np.ndarray) -> dict[str, np.ndarray]:
    """Recorded frames, split along their last axis into the "step" and the `channels`."""
    sizes = {"step": 1} | {kind: len(names) for kind, names in channels(problem).items()}
    return dict(zip(sizes, np.split(records, np.cumsum([*sizes.values()])[:-1], axis=-1), strict=True))


def frame(episode: Episode) -> list[Value]:
    """The signals of `channels`, as they stand after the last step."""
    code, step = episode.code, episode.progress.clock
    state, inputs = get_all(episode.state), get_all(episode.applied)
    readings = episode.sensed()
    scheduled = episode.scheduled(code.select(step > 0, step - 1, 0), episode.time(step))
    true = episode.true_readings(step, state, inputs)
    return [*state, *inputs, *readings, *true, *scheduled, *episode.features(step, readings)]


def record(episode: Episode, job: Mapping[str, Value], slots: Array, lanes: Value) -> None:
    """Write these lanes' signals to frame ceil(step / every), so that an episode's last step is always kept."""
    code = episode.code
    values = [episode.progress.clock, *frame(episode), *episode.memory.first(episode.block.recorded_memory)]
    staged = code.array(len(values))
    for index, value in enumerate(values):
        staged[index] = value
    with code.each_bit(lanes) as lane:
        number = (staged.lane(0)[lane].to("i64") + job["every"] - 1) // job["every"]
        place = number * job["candidates"] * job["scenarios"] + slots[lane]
        target = Array(job["records"], "double").after(place * len(values))
        with code.count(len(values)) as column:
            target[column] = staged.lane(column)[lane]
