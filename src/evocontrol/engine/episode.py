"""The closed-loop step, emitted once for every kernel: one episode in each lane."""

from __future__ import annotations

import math
from collections.abc import Sequence
from functools import reduce

from evocontrol.engine.blocks.base import Block
from evocontrol.engine.delays import DelayLine
from evocontrol.engine.emit import emit, real, truth
from evocontrol.engine.ir import Array, Code, Value, Variable
from evocontrol.engine.loop import ClosedLoop, Delay
from evocontrol.engine.noise import uniform
from evocontrol.model.metrics import Outcome
from evocontrol.trace.graph import Graph

Situation = tuple[list[Value], list[Value], list[Value]]


def _get(variables: Sequence[Variable]) -> list[Value]:
    return [variable.get() for variable in variables]


def _set(variables: Sequence[Variable], values: Sequence[Value], where: Value | None = None) -> None:
    for variable, value in zip(variables, values, strict=True):
        variable.set(value if where is None else variable.code.select(where, value, variable.get()))


class Episode:
    """`row` is the lane's candidate, `scenario` its varying quantities, and `keys` its two i32 noise keys.

    If `together`, all lanes begin at once and are stepped to the end, so they share one clock.
    """

    def __init__(
        self,
        code: Code,
        loop: ClosedLoop,
        block: Block,
        row: Array,
        scenario: Array,
        keys: Array,
        together: bool,
    ) -> None:
        self.code, self.loop, self.block, self.problem = code, loop, block, loop.problem
        self.row, self.scenario, self.keys, self.together = row, scenario, keys, together
        faces = self.problem.interface
        self.memory = code.array(block.memory_size)
        self.variables: list[Variable] = []
        self.state = self._variables(len(self.problem.states))
        self.positions, self.applied = (self._variables(len(faces.inputs)) for _ in range(2))
        self.readings, self._first_true = (self._variables(len(faces.readings)) for _ in range(2))
        self.tallies = self._variables(len(loop.begin.outputs))
        self.steps, self.outcome = self._variables(2)
        # Lanes that end at different times need no clock besides their count of steps.
        self.clock = code.variable(wide=False) if together else self.steps
        self._tick = code.variable("i32", wide=False)
        self.variables += [self.clock, self._tick]
        self._input_lines, self._sensor_lines = (
            self._lines(loop.input_delays),
            self._lines(loop.sensor_delays),
        )
        # Carrying a reading from step to step costs registers, so it is done only if a metric looks at it.
        self._carried = any(loop.update.used(5)) or bool(self._sensor_lines)

    def _variables(self, count: int) -> list[Variable]:
        made = [self.code.variable() for _ in range(count)]
        self.variables += made
        return made

    def _lines(self, delays: Sequence[Delay]) -> dict[int, DelayLine]:
        return {n: DelayLine(self.code, delay, self.problem.dt) for n, delay in enumerate(delays) if delay.capacity}

    def run(self, graph: Graph, *arguments: Sequence[Value]) -> list[Value]:
        return [real(value) for value in emit(self.code, graph, *arguments)]

    def _quantities(self) -> list[Value]:
        return self.scenario.first(len(self.loop.varying))

    def _draws(self, counter: Value, first_channel: int, count: int) -> list[Value]:
        keys = self.keys[0], self.keys[1]
        return [uniform(keys, counter.to("i32"), first_channel + n) for n in range(count)]

    def situation(self, step: Value, t: Value) -> Situation:
        channel = len(self.readings) + len(self.applied)
        draws = [
            self._draws(self.code.intrinsic("floor", (step + 0.5) / period), channel + n, 1)[0]
            for n, period in enumerate(self.problem.redraw_periods)
        ]
        return [step, t], self._quantities(), draws

    def true_readings(self, step: Value, state: Sequence[Value], inputs: Sequence[Value]) -> list[Value]:
        return self.run(self.loop.sensing, *self.situation(step, step * self.problem.dt), state, inputs)

    def _read(self, step: Value, true: Sequence[Value]) -> list[Value]:
        return self.run(self.problem.reading, true, self._draws(step, 0, len(true)))

    def scheduled(self, step: Value, t: Value) -> list[Value]:
        """The params, then the setpoints."""
        return self.run(self.loop.schedule, *self.situation(step, t))

    def features(self, step: Value, readings: Sequence[Value]) -> list[Value]:
        setpoints = self.scheduled(step, step * self.problem.dt)[len(self.problem.params) :]
        return self.run(self.problem.interface.featurize, readings, setpoints)

    def _held(self) -> list[Value]:
        return [self.code.constant(entry.start) for entry in self.problem.interface.inputs]

    def _held_at_plant(self) -> list[Value]:
        return self.run(self.loop.actuate, self._held(), self._held())[len(self.applied) :]

    def start(self, fresh: Value) -> None:
        """Begin a new episode in the `fresh` lanes."""
        code, loop, zero = self.code, self.loop, self.code.constant(0)
        known = dict(zip(loop.varying, self._quantities(), strict=True))
        state = [known[k] if k in known else code.constant(loop.fixed[k]) for k in self.problem.states]
        inputs = self._held_at_plant()
        true = self.true_readings(zero, state, inputs)
        readings = self._read(zero, true)
        tallies = self.run(loop.begin, *self.situation(zero, zero), state, inputs, readings)
        _set(
            [*self.state, *self.positions, *self.applied, *self._first_true, *self.readings, *self.tallies],
            [*state, *self._held(), *inputs, *true, *readings, *tallies],
            fresh,
        )
        _set([self.steps, self.outcome], [zero, zero], fresh)
        if self.together:
            self.clock.set(zero)
        self.block.start(code, self.row, self.memory, fresh, self.features(zero, readings), self._held())

    def running(self, horizon: Value) -> Value:
        """Which lanes have a step still to take. A lane that has ended keeps its results, whatever is stepped."""
        alive = self.outcome.get().equals(0)
        return alive if self.together else alive & (self.steps.get() < horizon)

    def sensed(self) -> list[Value]:
        """The readings that the next step will act on."""
        if self._carried:
            return _get(self.readings)
        step = self.clock.get()
        return self._read(step, self.true_readings(step, _get(self.state), _get(self.applied)))

    def step(self, horizon: Value) -> None:
        code, loop, problem = self.code, self.loop, self.problem
        running, step, tick = self.running(horizon), self.clock.get(), self._tick.get()
        features = self.features(step, self.sensed())
        commands = self.block.step(code, self.row, self.memory, features)
        actuated = self.run(loop.actuate, commands, _get(self.positions))
        _set(self.positions, actuated[: len(commands)])
        early, inputs = self._delayed_inputs(step, tick, actuated[len(commands) :])
        tapped = self._integrate(step, early, inputs)
        state, following = _get(self.state), step + 1
        _set(self.applied, inputs)

        true = self.true_readings(following, state, inputs)
        for n, line in self._sensor_lines.items():
            line.write(tick, tapped.get(n, true[n]))
            true[n] = line.read(tick, line.split(self._quantities())[0], step, self._first_true[n].get())
        readings = self._read(following, true)
        _set(self.readings, readings)

        now = self.situation(step, following * problem.dt)
        *tallies, failed, succeeded = emit(code, loop.update, *now, state, inputs, readings, _get(self.tallies))
        _set(self.tallies, [real(value) for value in tallies], None if self.together else running)
        total = reduce(Value.__add__, [*commands, *state])
        outcome = code.select(truth(succeeded), int(Outcome.SUCCESS), 0)
        outcome = code.select(truth(failed), int(Outcome.FAILURE), outcome)
        outcome = code.select((total - total).equals(0), outcome, int(Outcome.DIVERGED))
        _set([self.outcome], [outcome], running)
        self.steps.set(self.steps.get() + running.to(code.real))
        if self.together:
            self.clock.set(following)
        self._tick.set(tick + 1)

    def _delayed_inputs(self, step: Value, tick: Value, sent: list[Value]) -> tuple[list[Value], list[Value]]:
        """What reaches the plant: before a fractional delay has run out within this step, and after."""
        early, late = list(sent), list(sent)
        for n, line in self._input_lines.items():
            line.write(tick, sent[n])
            back, held = line.split(self._quantities())[0], self._held_at_plant()[n]
            late[n] = line.read(tick, back, step, held)
            early[n] = line.read(tick, back + 1, step, held) if line.delay.fractional else late[n]
        draws = self._draws(step, len(self.readings), len(sent))
        return self.run(self.problem.disturbing, early, draws), self.run(self.problem.disturbing, late, draws)

    def _integrate(self, step: Value, early: list[Value], late: list[Value]) -> dict[int, Value]:
        """Move the state on by one control step, in pieces if a fractional delay falls within it.

        Returns the true values of the sensors that are read partway through.
        """
        code, quantities = self.code, self._quantities()
        switches = {n: line.split(quantities)[1] for n, line in self._input_lines.items() if line.delay.fractional}
        taps = {n: 1 - line.split(quantities)[1] for n, line in self._sensor_lines.items() if line.delay.fractional}
        if not switches and not taps:
            self._advance(step, code.constant(0), code.constant(1), late)
            return {}
        marks = [*switches.values(), *taps.values(), code.constant(1)]
        tapped = {n: code.variable() for n in taps}
        reached = code.variable()
        reached.set(0)
        with code.count(len(marks)):
            begin = reached.get()
            ahead = [code.select(mark > begin, mark, 1) for mark in marks]
            end = reduce(lambda a, b: code.select(a < b, a, b), ahead)
            inputs = [code.select(begin < switches[n], early[n], u) if n in switches else u for n, u in enumerate(late)]
            self._advance(step, begin, end - begin, inputs)
            now = self.situation(step, (step + end) * self.problem.dt)
            true = self.run(self.loop.sensing, *now, _get(self.state), inputs)
            for n, tap in taps.items():
                _set([tapped[n]], [true[n]], end <= tap)
            reached.set(end)
        return {n: variable.get() for n, variable in tapped.items()}

    def _advance(self, step: Value, begin: Value, share: Value, inputs: Sequence[Value]) -> None:
        code, substeps, dt = self.code, self.loop.substeps, self.problem.dt
        length = code.constant(dt / substeps) if share.number == 1 else share * (dt / substeps)
        t = step * dt if begin.number == 0 else (step + begin) * dt

        def substep(t: Value) -> None:
            _set(
                self.state,
                self.run(self.loop.advance, *self.situation(step, t), _get(self.state), inputs, [length]),
            )

        if substeps == 1:
            substep(t)
        else:
            self.situation(step, t)  # so that its random draws are made once, outside the loop
            with code.count(substeps) as index:
                substep(code.fma(index.to(code.real), length, t))

    def results(self) -> tuple[list[Value], Value, Value]:
        """The metrics, steps and outcome. A metric that is not finite counts as divergence."""
        code, steps, outcome = self.code, self.steps.get(), self.outcome.get()
        metrics = self.run(self.problem.scoring.finish, _get(self.tallies), [steps, outcome])
        for value in metrics:
            outcome = code.select(abs(value) < math.inf, outcome, int(Outcome.DIVERGED))
        return metrics, steps, outcome
