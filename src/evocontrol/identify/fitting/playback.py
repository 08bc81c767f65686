"""Kernels that play logged inputs through a plant.

An episode takes even control steps. A log's rows are uneven, and an unknown delay puts each change of an input
anywhere between them, so these kernels step from event to event. The time is then a value like any other, and the
derivative by a delay is exact.
"""

from __future__ import annotations

from collections.abc import Iterator, Sequence
from functools import lru_cache, reduce
from typing import NamedTuple

import numpy as np

from evocontrol.codegen.emit import emit_reals
from evocontrol.codegen.ir import Array, Code, Value, Variable, get_all, set_all
from evocontrol.codegen.jit import Compiled, address_of, host
from evocontrol.identify.fitting.equations import PlaybackGraphs

LANES = 8  # candidates that a kernel plays side by side
_SLACK = 1e-6  # of a step, so that rounding adds none


class PlaybackJob(NamedTuple):
    """A kernel's arguments. A *row of values* is the varying quantities, each input before the log, and the sensors'
    delay. Arrays that are wide have the lanes last, and first the groups of lanes."""

    sizes: np.ndarray  # i64: groups, points, whether to correct the state, and where each input's levels begin
    pacing: np.ndarray  # the start time, the least and the most steps a second, and a factor on the plant's own pace
    values: np.ndarray  # rows of values
    extra: np.ndarray  # wide. For sensitivities, directions; for the filter, the variances of loads and of readings
    times: np.ndarray
    readings: np.ndarray  # points × sensors; NaN where there is none
    gains: np.ndarray  # points × states × sensors
    switches: np.ndarray  # when each of the inputs' levels ends
    levels: np.ndarray
    results: np.ndarray  # wide: points × sensors
    nominal: np.ndarray  # points × sensors: what the sensitivities are of


class _Simulation:
    """A row of values in each lane."""

    wide = True

    def __init__(self, equations: PlaybackGraphs) -> None:
        self.equations = equations
        self.code = code = Code("double", LANES, mask_registers=host().register_bits == 512)
        self.job = {
            name: Array(code.parameter("ptr"), "i64" if name == "sizes" else "double") for name in PlaybackJob._fields
        }
        self.count = len(equations.varying)
        self.width = self.count + equations.inputs + 1
        self.time, self.state = code.variable(wide=self.wide), self.variables(equations.states, self.wide)
        self.places = [code.variable("i32", self.wide) for _ in range(equations.inputs)]  # among the levels
        points = self.job["sizes"][1]
        with code.count(self.job["sizes"][0]) as group:
            self.load(group)
            results = self.widened("results").after(group * points * equations.sensors)
            with code.lifting():
                self.begin()
                with code.count(points) as point:
                    self.advance(self.job["times"][point] - self.values[-1])
                    for sensor, value in enumerate(self.read(point)):
                        results.after(point * equations.sensors)[sensor] = value

    def variables(self, count: int, wide: bool = True) -> list[Variable]:
        return [self.code.variable(wide=wide) for _ in range(count)]

    def widened(self, name: str) -> Array:
        return Array(self.job[name].pointer, "double", wide=True)

    def load(self, group: Value) -> None:
        source = self.widened("values").after(group * self.width) if self.wide else self.job["values"]
        self.values = _steady(source.first(self.width))

    def begin(self) -> None:
        self.time.set(self.job["pacing"][0])
        set_all(self.state, self.values[: len(self.state)])
        for number, place in enumerate(self.places):
            place.set(self.job["sizes"][3 + number])

    def is_before(self, number: int) -> Value:
        """Whether this input's first logged level has yet to reach the plant."""
        return self.places[number].get().equals(self.job["sizes"][3 + number].to("i32"))

    def point(self, length: Value) -> tuple[list[Value], list[Value]]:
        """The arguments of the plant's graphs."""
        code, time, levels = self.code, self.time.get(), self.job["levels"]
        inputs = [
            code.select(self.is_before(n), self.values[self.count + n], levels.at(place.get()))
            for n, place in enumerate(self.places)
        ]
        number = code.intrinsic("floor", time * (1 / self.equations.problem.dt) + _SLACK)
        return [time, length, *get_all(self.state), *inputs, *self.values[: self.count]], [number]

    def arrival(self, number: int) -> Value:
        """When this input's next level reaches the plant."""
        sent, place = self.job["switches"].at(self.places[number].get()), self.equations.delay_places[number]
        return sent if place is None else sent + self.values[place]

    def advance(self, target: Value) -> None:
        """Move each lane on to its `target` time, in steps that end wherever an input changes."""
        code, equations, problem = self.code, self.equations, self.equations.problem
        slack = 0.5 * problem.dt * problem.discrete
        # An input with a continuous delay changes only as a step's end, which then carries the delay's derivative.
        timed = [place is not None and not problem.discrete for place in equations.delay_places]
        with code.loop() as leave_if:
            now = self.time.get()
            is_busy = now + slack < target
            leave_if(~code.any_lane(is_busy))
            end, event = target, code.constant(-1)
            for number, place in enumerate(self.places):
                if not timed[number]:
                    with code.loop() as caught_up:
                        is_due = is_busy & (self.arrival(number) <= now + slack)
                        caught_up(~code.any_lane(is_due))
                        place.set(place.get() + is_due.to("i32"))
                is_next = (arrival := self.arrival(number)) < end
                end, event = code.select(is_next, arrival, end), code.select(is_next, number, event)
            steps = self.steps_for(left := end - now)
            is_last = steps <= 1
            self.step(length := left / steps, steps, event, is_busy)
            self.time.set(code.select(is_busy, code.select(is_last, end, now + length), now))
            for number, place in enumerate(self.places):
                if timed[number]:
                    place.set(place.get() + (is_busy & is_last & event.equals(number)).to("i32"))

    def steps_for(self, duration: Value) -> Value:
        code, equations = self.code, self.equations
        _, least, most, factor = self.job["pacing"].as_steady().first(4)
        if equations.problem.discrete:
            return code.intrinsic("floor", duration * (1 / equations.problem.dt) + 0.5)
        pace = least
        if not equations.is_stiff:
            own = emit_reals(code, equations.pace, *self.point(duration))[0] * factor
            pace = code.select(own > least, code.select(own < most, own, most), least)
            # A lane that has diverged must not hold the others up.
            total = reduce(Value.__add__, get_all(self.state))
            pace = code.select(abs(total) < 1e100, pace, least)
        return code.intrinsic("ceil", duration * pace + _SLACK)

    def step(self, length: Value, steps: Value, event: Value, is_busy: Value) -> None:
        """One of so many `steps` to the change of input number `event`, or to the next reading if that is -1."""
        set_all(self.state, emit_reals(self.code, self.equations.step, *self.point(length)), is_busy)

    def read(self, point: Value) -> list[Value]:
        return emit_reals(self.code, self.equations.sensing, *self.point(self.code.constant(0)))

    def errors(self, point: Value, predicted: Sequence[Value]) -> Iterator[tuple[Value, Value]]:
        """For each sensor: whether it has a reading here, and if so how far that is above the prediction."""
        for reading, value in zip(
            self.job["readings"].after(point * len(predicted)).first(len(predicted)), predicted, strict=True
        ):
            is_read = reading.equals(reading)
            yield is_read, self.code.select(is_read, reading - value, 0)


class _Sensitivities(_Simulation):
    """One row of values, and a direction in each lane. Given gains let each error correct the state."""

    wide = False

    def load(self, group: Value) -> None:
        super().load(group)
        self.directions = _steady(self.widened("extra").after(group * self.width).first(self.width))
        self.time_tangent, self.tangents = self.code.variable(), self.variables(len(self.state))

    def begin(self) -> None:
        super().begin()
        self.time_tangent.set(0)
        set_all(self.tangents, self.directions[: len(self.state)])

    def direction(self, length: Value) -> list[Value]:
        before = self.directions[self.count : -1]
        inputs = [self.code.select(self.is_before(number), each, 0) for number, each in enumerate(before)]
        return [self.time_tangent.get(), length, *get_all(self.tangents), *inputs, *self.directions[: self.count]]

    def step(self, length: Value, steps: Value, event: Value, is_busy: Value) -> None:
        code, size, end = self.code, len(self.state), -self.directions[-1]
        for number, place in enumerate(self.equations.delay_places):
            end = code.select(event.equals(number), 0.0 if place is None else self.directions[place], end)
        longer = (end - self.time_tangent.get()) * (1 / steps)
        both = emit_reals(code, self.equations.step_tangent, *self.point(length), self.direction(longer))
        set_all([*self.state, *self.tangents], both[: 2 * size])
        self.time_tangent.set(self.time_tangent.get() + longer)

    def read(self, point: Value) -> list[Value]:
        code, sensors, zero = self.code, self.equations.sensors, self.code.constant(0)
        both = emit_reals(code, self.equations.sensing_tangent, *self.point(zero), self.direction(zero))
        for sensor in range(sensors):
            self.job["nominal"].after(point * sensors)[sensor] = both[sensor]
        with code.when(self.job["sizes"][2].differs(0)):
            gains = self.job["gains"].after(point * (len(self.state) * sensors))
            for sensor, (is_read, error) in enumerate(self.errors(point, both[:sensors])):
                for row, (state, tangent) in enumerate(zip(self.state, self.tangents, strict=True)):
                    gain = code.select(is_read, gains[row * sensors + sensor], 0)
                    state.set(code.fma(gain, error, state.get()))
                    tangent.set(code.fma(-gain, both[sensors + sensor], tangent.get()))
        return both[sensors:]


class _Filter(_Simulation):
    """An extended Kalman filter in each lane, for unmeasured loads at the inputs. It keeps the first lane's gains.

    Its matrices are worked through by loops, so its code is no longer than that of the sensitivities.
    """

    def load(self, group: Value) -> None:
        super().load(group)
        code, size, inputs = self.code, len(self.state), len(self.places)
        self.variances = self.widened("extra").after(group * (inputs + self.equations.sensors))
        # Row k of `moved` is how the state has answered, since the last reading, to state or input number k.
        self.moved, self.covariance, self.product = (code.array((size + inputs) * size) for _ in range(3))
        self.sensitivities, self.spread = code.array(self.equations.sensors * size), code.array(size)

    def begin(self) -> None:
        super().begin()
        with self.code.count(len(self.state) ** 2) as place:
            self.covariance[place] = 0
        self.restart()

    def restart(self) -> None:
        size = len(self.state)
        with self.code.count((size + len(self.places)) * size) as place:
            self.moved[place] = (place // size).equals(place % size).to("double")

    def direction(self, state: Sequence[Value], row: Value) -> list[Value]:
        zero, inputs = self.code.constant(0), range(len(state), len(state) + len(self.places))
        return [zero, zero, *state, *(row.equals(k).to("double") for k in inputs), *[zero] * self.count]

    def step(self, length: Value, steps: Value, event: Value, is_busy: Value) -> None:
        code, size, point = self.code, len(self.state), self.point(length)
        with code.count(size + len(self.places)) as row:
            old = (own := self.moved.after(row * size)).first(size)
            both = emit_reals(code, self.equations.step_tangent, *point, self.direction(old, row))
            set_all(self.state, both[:size], is_busy)
            for column in range(size):
                own[column] = code.select(is_busy, both[size + column], old[column])

    def dot(self, left: Array, left_stride: int, right: Array, right_stride: int, length: int) -> Value:
        total = self.code.variable()
        total.set(0)
        with self.code.count(length) as k:
            total.set(self.code.fma(left[k * left_stride], right[k * right_stride], total.get()))
        return total.get()

    def propagate(self) -> None:
        """P = Φ P Φᵀ + Γ Q Γᵀ, in which `moved` is Φᵀ above Γᵀ."""
        code, size, rows = self.code, len(self.state), len(self.state) + len(self.places)
        with code.count(size) as j:
            with code.count(size) as i:
                self.product[i * size + j] = self.dot(
                    self.covariance.after(i * size), 1, self.moved.after(j), size, size
                )
            for i_load in range(size, rows):
                self.product.after(j)[i_load * size] = (
                    self.moved.after(j)[i_load * size] * self.variances[i_load - size]
                )
        with code.count(size) as i, code.count(i + 1) as j:
            entry = self.dot(self.moved.after(i), size, self.product.after(j), size, rows)
            self.covariance[i * size + j] = self.covariance[j * size + i] = entry
        self.restart()

    def spread_along(self, sensor: int) -> Array:
        """P cᵀ, for this sensor's sensitivities c."""
        size = len(self.state)
        with self.code.count(size) as i:
            self.spread[i] = self.dot(
                self.covariance.after(i * size), 1, self.sensitivities.after(sensor * size), 1, size
            )
        return self.spread

    def read(self, point: Value) -> list[Value]:
        code, size, sensors = self.code, len(self.state), self.equations.sensors
        self.propagate()
        predicted, here = super().read(point), self.point(code.constant(0))
        with code.count(size) as row:
            unit = [row.equals(k).to("double") for k in range(size)]
            both = emit_reals(code, self.equations.sensing_tangent, *here, self.direction(unit, row))
            for sensor in range(sensors):
                self.sensitivities.after(row)[sensor * size] = both[sensors + sensor]
        errors, noise = list(self.errors(point, predicted)), self.variances.after(len(self.places)).first(sensors)
        for sensor, (is_read, _) in enumerate(errors):
            with code.when(is_read):
                spread = self.spread_along(sensor)
                share = 1 / (self.dot(spread, 1, self.sensitivities.after(sensor * size), 1, size) + noise[sensor])
                with code.count(size) as i, code.count(size) as j:
                    self.covariance[i * size + j] = self.covariance[i * size + j] - spread[i] * spread[j] * share
        kept, gains = self.job["gains"].after(point * (size * sensors)), code.array(1)
        for sensor, (_, error) in enumerate(errors):
            spread = self.spread_along(sensor)
            for number, state in enumerate(self.state):
                gains[0] = gain = spread[number] / noise[sensor]
                kept[number * sensors + sensor] = gains.lane(0)[0]
                state.set(code.fma(gain, error, state.get()))
        return predicted


def _steady(values: Sequence[Value]) -> list[Value]:
    """Marked as fixed through a log, so that what depends on them alone is worked out once."""
    return [Value(value.code, value.ref, value.kind, value.wide, steady=True) for value in values]


KINDS = {"simulation": _Simulation, "sensitivities": _Sensitivities, "filter": _Filter}


@lru_cache(maxsize=32)
def _compiled(equations: PlaybackGraphs, kind: str) -> Compiled:
    return Compiled(KINDS[kind](equations).code, pointers=len(PlaybackJob._fields))


def play(equations: PlaybackGraphs, kind: str, job: PlaybackJob) -> None:
    _compiled(equations, kind)(*map(address_of, job))


def in_groups(rows: np.ndarray) -> np.ndarray:
    """Rows × entries as groups × entries × lanes. Copies of the last row fill the last group."""
    filled = rows[np.minimum(np.arange(-(-len(rows) // LANES) * LANES), len(rows) - 1)]
    return np.ascontiguousarray(filled.reshape(-1, LANES, rows.shape[1]).swapaxes(1, 2))
