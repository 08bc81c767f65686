"""The plant at its target, as the sampled model that regulators are designed on."""

from __future__ import annotations

import math
from collections.abc import Sequence
from dataclasses import dataclass, replace
from functools import cached_property, lru_cache
from itertools import product

import numpy as np

from evocontrol.errors import InputError
from evocontrol.linear.dead_time import Channels
from evocontrol.linear.plant import LinearPlant
from evocontrol.linear.source import required_target
from evocontrol.linear.transfer import balancing, held_input_response
from evocontrol.model.traced import TracedProblem
from evocontrol.reading.loads import Load, loads_of
from evocontrol.reading.operation import OperatingRange, operation
from evocontrol.reading.waves import wave_frequencies

MAX_STATES = 40
MOST_SECTIONS = 8  # states for one delay; a delay of more steps is spread over as many all-pass sections
_FILTER_STATES = 4  # for a delayed copy of a state
_WAVE = 0.1  # of an input's size
_ROUNDING = 1e-12
_FAR = 1e-4  # of a signal's size
_PACE = 20  # a response is expected to take about this part of the duration


@dataclass(frozen=True, eq=False)
class Sampled:
    """In deviations, x[k+1] = a x[k] + b u[k], readings = c x[k], and the signals with setpoints = held x[k].

    The plant's own states come first, then the loads, which are constant or waves, and then the states of the delays.
    """

    states: tuple[str, ...]
    own: int
    loads: int
    a: np.ndarray
    b: np.ndarray
    c: np.ndarray
    held: np.ndarray

    @property
    def is_load(self) -> np.ndarray:
        places = np.arange(len(self.a))
        return np.asarray((places >= self.own) & (places < self.own + self.loads))

    def with_wave(self, name: str, turn: float, push: np.ndarray) -> Sampled:
        """With a load that turns by so many radians in a step, as two states that each `push` the others."""
        place, (cos, sin) = self.own + self.loads, (math.cos(turn), math.sin(turn))
        a, c, held = (np.insert(matrix, [place] * 2, 0.0, axis=1) for matrix in (self.a, self.c, self.held))
        a[:, place : place + 2] = push[:, None]
        a, b = (np.insert(matrix, [place] * 2, 0.0, axis=0) for matrix in (a, self.b))
        a[place : place + 2, place : place + 2] = [[cos, sin], [-sin, cos]]
        states = (*self.states[:place], f"{name}.sin", f"{name}.cos", *self.states[place:])
        return Sampled(states, self.own, self.loads + 2, a, b, c, held)

    def sizes(self, input_sizes: np.ndarray, steps: int) -> np.ndarray:
        """How far full inputs and loads move each state within the time of a response. They make units comparable."""
        pace, moved = max(steps / _PACE, 2), self.a * ~self.is_load
        shrunk = moved / (max(np.abs(np.linalg.eigvals(moved)).max(), 1) ** 2 * math.exp(1 / pace))
        pushes = np.hstack([self.b * input_sizes, self.a[:, self.is_load] * ~self.is_load[:, None]])
        spread = pushes @ pushes.T
        for _ in range(math.ceil(math.log2(10 * pace))):  # the Gramian, by doubling its horizon
            spread, shrunk = spread + shrunk @ spread @ shrunk.T, shrunk @ shrunk
        sizes = np.sqrt(np.diag(spread) * pace)
        return np.where(sizes > 1e-12 * sizes.max(), sizes, 1.0)


def size_of(rows: np.ndarray, sizes: np.ndarray) -> np.ndarray:
    """Of signals that are sums of states."""
    found = np.linalg.norm(rows * sizes, axis=1)
    return np.where(found > 0, found, 1.0)


@dataclass(frozen=True, eq=False)
class DesignModel:
    """The plant at each node of its schedule, or at the one nominal operating point."""

    operation: OperatingRange
    plants: LinearPlant
    is_bare: bool = False  # without loads
    has_delays: bool = True

    @property
    def problem(self) -> TracedProblem:
        return self.operation.target.plant.problem

    @cached_property
    def kept(self) -> np.ndarray:
        """All states but constants, and those that only add something up unseen, as an odometer does.

        No controller could steady those, and none needs to.
        """
        problem, plants = self.problem, self.plants
        links = ((plants.a - np.eye(len(problem.states)) * plants.discrete) != 0).any(axis=0)
        with_setpoint = np.isin(problem.states, problem.interface.setpoints)
        matters = plants.c.any(axis=(0, 1)) | with_setpoint
        for _ in problem.states:
            matters |= links[matters].any(axis=0)
        moves = links.any(axis=1) | plants.b.any(axis=(0, 2))
        if len(stuck := np.flatnonzero(matters & ~moves & self.operation.target.plant.driven[plants.c.shape[1] :])):
            raise InputError(f"at rest, no small input moves {problem.states[stuck[0]]}")
        kept = np.flatnonzero(matters & moves | with_setpoint)
        if not 0 < len(kept) <= MAX_STATES:
            raise InputError(
                f"it takes from 1 to {MAX_STATES} states that the sensors depend on, and there are {len(kept)}"
            )
        return kept

    @cached_property
    def is_position(self) -> np.ndarray:
        """For each state, whether the plant could rest at any value of it, and no setpoint says at which."""
        plants, own = self.plants, self.nodes[self.middle]
        rates = np.abs(plants.a[self.middle] - np.eye(len(self.problem.states)) * plants.discrete)
        is_free = (rates[np.ix_(self.kept, self.kept)] <= _ROUNDING * rates.max()).all(axis=0)
        read = np.isin(self.problem.interface.readings, self.problem.interface.setpoints)
        is_set = own.held[:, : own.own].any(axis=0) | plants.c[self.middle][np.ix_(read, self.kept)].any(axis=0)
        return np.isin(np.arange(len(rates)), self.kept[is_free & ~is_set]) & ~self.operation.drifts

    def far_starts(self, names: Sequence[str], rows: np.ndarray) -> dict[str, float]:
        """Of signals that are these sums of the plant's states, those of positions alone: how far off each starts."""
        furthest = np.abs(self.operation.start_offsets @ rows.T).max(axis=0, initial=0)
        sizes = size_of(rows[:, self.kept], self.sizes[: len(self.kept)])
        is_far = ~rows[:, ~self.is_position].any(axis=1) & (furthest > _FAR * sizes)
        return {
            name: distance for name, distance, counts in zip(names, furthest.tolist(), is_far, strict=True) if counts
        }

    @cached_property
    def input_sizes(self) -> np.ndarray:
        entries = zip(self.problem.interface.inputs, self.plants.inputs[self.middle], strict=True)
        return np.array(
            [np.ptp(e.bounds) / 2 if e.is_bounded else max(abs(u), abs(e.start)) or 1.0 for e, u in entries]
        )

    @property
    def middle(self) -> int:
        return len(self.plants.a) // 2

    def _loads(self, at_inputs: bool) -> list[Load]:
        problem, bare, found = self.problem, self._sampled(self.middle, []), self.operation
        own, of_states = bare.sizes(self.input_sizes, problem.steps), np.zeros(len(problem.states))
        of_states[self.kept] = own[: bare.own]
        spreads = np.ptp(found.plants.readings, axis=0) if len(found.plants.a) else 0.0
        of_readings = np.where(found.is_outside, spreads, size_of(bare.c, own)) * ~self.is_schedule
        return loads_of(found, self.plants, np.r_[of_states, of_readings], self.input_sizes, at_inputs)

    @cached_property
    def needed_loads(self) -> list[Load]:
        """Friction and dead bands are not in the equations that rests are found from, and act as loads on inputs."""
        return self._loads(at_inputs=bool(self.problem.contacts or any(self.problem.deadbands)))

    @cached_property
    def loads(self) -> list[Load]:
        """A real plant always has some, so a setpoint gets integral action even where the problem shows no need."""
        if self.is_bare:
            return []
        return self.needed_loads or self._loads(at_inputs=bool(self.problem.interface.setpoints))

    @cached_property
    def is_schedule(self) -> np.ndarray:
        """For each reading, whether the gains are scheduled on it."""
        schedule = self.operation.schedule
        return np.array([bool(schedule and name == schedule.feature) for name in self.problem.interface.readings])

    @cached_property
    def nodes(self) -> list[Sampled]:
        return [self._with_waves(self._sampled(node, self.loads)) for node in range(len(self.plants.a))]

    def _with_waves(self, node: Sampled) -> Sampled:
        """Wherever a wave acts, it is taken as added to the commands. Taking its estimate away then cancels it."""
        problem, waves = self.problem, () if self.is_bare else wave_frequencies(self.operation)
        if len(node.a) + 2 * len(waves) * len(self.input_sizes) > MAX_STATES:
            return node
        for (number, name), hertz in product(enumerate(problem.interface.input_names), waves):
            push = node.b[:, number] * _WAVE * self.input_sizes[number]
            node = node.with_wave(f"{name}.{hertz:.4g}Hz", 2 * math.pi * hertz * problem.dt, push)
        return node

    @cached_property
    def sizes(self) -> np.ndarray:
        return self.nodes[self.middle].sizes(self.input_sizes, self.problem.steps)

    def _sampled(self, node: int, loads: Sequence[Load]) -> Sampled:
        problem, plants, kept, count = self.problem, self.plants, self.kept, len(loads)
        pushes = np.reshape([load.pushes[node] for load in loads], (count, len(problem.states) + plants.c.shape[1])).T
        found, n = self._channels, len(problem.states)
        size = found.a.shape[1]
        a = np.diag(np.full(size + count, float(plants.discrete)))
        a[:size, :size], a[:n, size:] = found.a[node], pushes[:n]
        b, c = np.pad(found.b[node], ((0, count), (0, 0))), np.hstack([found.c[node], pushes[n:]])
        order = np.r_[kept, size : size + count, n:size]
        plant = replace(
            plants.take(np.array([node])), a=a[np.ix_(order, order)][None], b=b[None, order], c=c[None, :, order],
            d=found.d[[node]], input_delays=found.delays[[self.middle]] * self.has_delays,
            sensor_delays=plants.sensor_delays[[self.middle]] * self.has_delays, copies=None,
        )  # fmt: skip
        names = [*(problem.states[n] for n in kept), *(load.name for load in loads)]
        names += [f"{name}[{number}]" for number, name in enumerate(found.names[: size - n])]
        columns = zip(found.inputs, found.names[size - n :], strict=True)
        sent = {name or problem.interface.input_names[number]: number for number, name in columns}
        return _with_delays(problem, plant, names, sent, (len(kept), count), ~self.operation.is_outside)

    @cached_property
    def _channels(self) -> Channels:
        return (self.plants if self.has_delays else replace(self.plants, copies=None)).channels(_FILTER_STATES)


@lru_cache(maxsize=16)
def design_model(problem: TracedProblem, is_plain: bool = False) -> DesignModel:
    found = operation(required_target(problem), is_plain)
    plants = found.at(found.nodes)
    if not plants.found.all():
        raise InputError("the plant has no equilibrium to design for")
    return DesignModel(found, plants.with_mean_holds(problem.slow_sensors))


def nominal_plant(problem: TracedProblem) -> LinearPlant:
    """For one scenario: the middle of each distribution and of the cases, before any step in a param."""
    return design_model(problem, is_plain=True).plants


def _hold(plant: LinearPlant, share: float) -> tuple[np.ndarray, np.ndarray]:
    """The zero-order hold over a share of the control step: the state's transition, and a held input's effect."""
    a, b = plant.a[0], plant.b[0]
    if plant.discrete:
        return a, b
    sizes = balancing(a * plant.dt)
    held = sizes[:, None] * held_input_response(a * sizes / sizes[:, None], np.array(plant.dt * share)) / sizes
    return np.eye(len(a)) + a @ held, held @ b


def _with_delays(
    problem: TracedProblem,
    plant: LinearPlant,
    states: list[str],
    sent: dict[str, int],
    sizes: tuple[int, int],
    moves: np.ndarray,
) -> Sampled:
    """What all sensors that the plant `moves` are late by is counted at the inputs, which is the same loop.

    `sent` names each column of b, with the input that it takes. `sizes` count the plant's own states and the loads.
    """
    interface, (a, b) = problem.interface, _hold(plant, 1.0)
    common = plant.sensor_delays[0, moves].min(initial=np.inf) if moves.any() else 0.0
    width = len(a) + (MOST_SECTIONS + 1) * (len(sent) + len(interface.readings))
    most_sections = max(MOST_SECTIONS * len(interface.inputs) // len(sent), 2)
    units = np.eye(width + len(interface.inputs))  # a signal is a row of weights on the states and then the inputs
    names, rows = list(states), list(a @ units[: len(a)])

    def delayed(signal: np.ndarray, steps: float, name: str, first: int = 1) -> np.ndarray:
        count = min(round(steps), most_sections)
        for section in range(count):
            # An all-pass section with this pole delays by steps / count; with a pole of 0 it is an exact step.
            pole, state = (steps - count) / (steps + count), units[len(rows)]
            names.append(f"{name}[-{(first + section) * steps / count:.4g}]")
            rows.append(pole * state + (1 - pole) * signal)
            signal = (1 + pole) * state - pole * signal
        return signal

    readings = plant.c[0] @ units[: len(a)]
    for number, (name, source) in enumerate(sent.items()):
        steps = round((plant.input_delays[0, number] + common) / plant.dt, 6)
        fraction = steps % 1 if steps < most_sections else 0.0
        arriving = delayed(units[width + source], steps - fraction, name)
        late = _hold(plant, 1 - fraction)[1][:, number]
        pushes = np.outer(late, arriving)
        if fraction or plant.d[0][:, number].any():
            before = delayed(arriving, 1, name, math.floor(steps) + 1)
            pushes += np.outer(b[:, number] - late, before)
            readings = readings + np.outer(plant.d[0][:, number], before)
        rows[: len(pushes)] = list(rows[: len(pushes)] + pushes)
    held = np.vstack([readings, units[: len(a)]])[
        [(*interface.readings, *states).index(n) for n in interface.setpoints]
    ]
    lateness = np.round((plant.sensor_delays[0] - common) / plant.dt) * moves
    readings = np.array([delayed(*each) for each in zip(readings, lateness, interface.readings, strict=True)])
    if len(rows) > MAX_STATES:
        raise InputError(f"with its delays and loads the plant has more than {MAX_STATES} states")
    table, n = np.array(rows), len(rows)
    return Sampled(tuple(names), *sizes, table[:, :n], table[:, width:], readings[:, :n], held[:, :n])
