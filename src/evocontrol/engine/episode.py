"""The closed-loop step, emitted once for every kernel: one episode in each lane."""

from __future__ import annotations

import math
from collections.abc import Sequence
from contextlib import nullcontext
from functools import reduce

from evocontrol.codegen.emit import emit, emit_reals, real, truth
from evocontrol.codegen.ir import BITS, Array, Code, Value, Variable, get_all, set_all
from evocontrol.engine.advance import Integrator, Piece, Subinterval, cells, pieces
from evocontrol.engine.blocks.base import Block
from evocontrol.engine.closed_loop import ClosedLoop, LoopDelay
from evocontrol.engine.copies import Copy, InputCopy, Instant, ParamCopy, StateCopy
from evocontrol.engine.delays import DeadTime, DelayLine
from evocontrol.engine.noise import Noisy, uniform
from evocontrol.engine.progress import Progress
from evocontrol.model.metrics import Outcome
from evocontrol.model.traced import DelayedCopy
from evocontrol.trace.graph import Graph

Situation = tuple[list[Value], list[Value], list[Value]]


class Episode:
    """`row` is the lane's candidate, `scenario` its varying quantities, and `keys` its two i32 noise keys.

    If `together`, all lanes begin at once and are stepped to the end. Step numbers are i32. With a `stride`, the
    metrics look only after every so many subintervals, which shows what looking more often is worth.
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
        stride: Value | None = None,
    ) -> None:
        self._stride = stride
        self.code, self.loop, self.block, self.problem = code, loop, block, loop.problem
        self.row, self.scenario, self.keys, self.together = row, scenario, keys, together
        interface = self.problem.interface
        self.memory = code.array(block.memory_size)
        self.variables: list[Variable] = []
        self.state = self._variables(len(self.problem.states))
        self.positions, self.applied = (self._variables(len(interface.inputs)) for _ in range(2))
        self.readings, self._first_true = (self._variables(len(interface.readings)) for _ in range(2))
        self.accumulators = self._variables(len(loop.begin.outputs))
        (self._commanded,) = self._variables(1)  # their sum since the last check
        self.progress = Progress(code, together)
        self._tick = code.variable("i32", wide=False)
        self._integrator = Integrator(loop, self.state, self.progress, self.situation)
        self.variables += [*self.progress.variables, self._tick, *self._integrator.variables]
        self._read = Noisy(self.problem.reading, keys, 0)
        self._disturb = Noisy(self.problem.disturbing, keys, len(interface.readings))
        self._input_lines, self._sensor_lines = (
            self._lines(loop.input_delays),
            self._lines(loop.sensor_delays),
        )
        self._copies = list(map(self._copy, self.problem.copies, loop.copy_delays))
        self.variables += [copy.value for copy in self._copies]
        # Carrying a reading from step to step costs registers, so it is done only if a metric looks at it.
        is_scored = any(any(graph.used(5)) for graph in (loop.update, loop.intersample) if graph)
        self._carried = is_scored or bool(self._sensor_lines or self.problem.slow_sensors)

    def _variables(self, count: int) -> list[Variable]:
        made = [self.code.variable() for _ in range(count)]
        self.variables += made
        return made

    def _lines(self, delays: Sequence[LoopDelay]) -> dict[int, DelayLine]:
        return {n: DelayLine(self.code, delay, self.problem.dt) for n, delay in enumerate(delays) if delay.capacity}

    def _copy(self, copy: DelayedCopy, delay: LoopDelay) -> Copy:
        code, dt, n = self.code, self.problem.dt, copy.source
        if copy.kind == "input":
            line = DelayLine(code, delay, dt)
            return InputCopy(line, n, self._quantities, lambda: self._held_at_plant()[n], self._input_lines.get(n))
        if copy.kind == "state":
            return StateCopy(code, delay, dt, self.loop.cells, n, self._quantities, lambda: self._first_state()[n])
        return ParamCopy(DeadTime(code, delay, dt), n, self._quantities, lambda *then: self.scheduled(*then)[n])

    def run(self, graph: Graph, *arguments: Sequence[Value]) -> list[Value]:
        return emit_reals(self.code, graph, *arguments)

    def _quantities(self) -> list[Value]:
        return self.scenario.first(len(self.loop.varying))

    def time(self, step: Value) -> Value:
        return step.to(self.code.real) * self.problem.dt

    def situation(self, step: Value, t: Value | None = None) -> Situation:
        """At time `t` within this step; by default its beginning."""
        code, number = self.code, step.to(self.code.real)
        keys, channel = (self.keys[0], self.keys[1]), len(self.readings) + len(self.applied)
        draws = [
            uniform(keys, code.intrinsic("floor", (number + 0.5) / period).to("i32"), channel + n)
            for n, period in enumerate(self.problem.redraw_periods)
        ]
        pasts = [copy.sampled(step) if t is None else copy.value.get() for copy in self._copies]
        return [number, self.time(step) if t is None else t], self._quantities() + pasts, draws

    def true_readings(self, step: Value, state: Sequence[Value], inputs: Sequence[Value]) -> list[Value]:
        return self.run(self.loop.sensing, *self.situation(step), state, inputs)

    def scheduled(self, step: Value, t: Value | None = None) -> list[Value]:
        """The params, then the setpoints."""
        return self.run(self.loop.schedule, *self.situation(step, t))

    def setpoints(self, step: Value) -> list[Value]:
        return self.scheduled(step)[len(self.problem.params) :]

    def features(self, step: Value, readings: Sequence[Value]) -> list[Value]:
        return self.run(self.problem.interface.featurize, readings, self.setpoints(step))

    def _held(self) -> list[Value]:
        return [self.code.constant(entry.start) for entry in self.problem.interface.inputs]

    def _held_at_plant(self) -> list[Value]:
        return self.run(self.loop.actuate, self._held(), self._held())[len(self.applied) :]

    def _first_state(self) -> list[Value]:
        known = dict(zip(self.loop.varying, self._quantities(), strict=True))
        return [known[k] if k in known else self.code.constant(self.loop.fixed[k]) for k in self.problem.states]

    def start(self, fresh: Value, horizon: Value) -> None:
        """Begin a new episode in the `fresh` lanes."""
        code, loop, zero = self.code, self.loop, self.code.constant(0, "i32")
        state, inputs = self._first_state(), self._held_at_plant()
        set_all([copy.value for copy in self._copies], [copy.before_start() for copy in self._copies], fresh)
        true = self.true_readings(zero, state, inputs)
        readings = self._read(true, zero)
        accumulators = self.run(loop.begin, *self.situation(zero), state, inputs, readings)
        set_all(
            [*self.state, *self.positions, *self.applied, *self._first_true, *self.readings, *self.accumulators],
            [*state, *self._held(), *inputs, *true, *readings, *accumulators],
            fresh,
        )
        self.progress.start(fresh, horizon)
        self._integrator.start(fresh)
        self.block.start(code, self.row, self.memory, fresh, self.features(zero, readings), self._held())

    def look_ahead(self, steps: int) -> None:
        """Prepare the noise of the next steps."""
        self._read.look_ahead(self.progress.clock + int(self._carried), steps)
        self._disturb.look_ahead(self.progress.clock, steps)

    def sensed(self) -> list[Value]:
        """The readings that the next step will act on."""
        if self._carried:
            return get_all(self.readings)
        step = self.progress.clock
        return self._read(self.true_readings(step, get_all(self.state), get_all(self.applied)), step)

    def step(self) -> None:
        code, loop = self.code, self.loop
        step, tick = self.progress.clock, self._tick.get()
        sensed = self.sensed()
        features = self.features(step, sensed)
        commands = self.block.step(code, self.row, self.memory, features)
        actuated = self.run(loop.actuate, commands, get_all(self.positions))
        set_all(self.positions, actuated[: len(commands)])
        early, inputs = self._delayed_inputs(step, tick, actuated[len(commands) :])
        tapped, failed_within = self._integrate(step, tick, early, inputs, sensed)
        state, following = get_all(self.state), step + 1
        set_all(self.applied, inputs)

        true = self.true_readings(following, state, inputs)
        for n, line in self._sensor_lines.items():
            line.write(tick, tapped.get(n, true[n]))
            true[n] = line.read(tick, line.split(self._quantities())[0], step.to(code.real), self._first_true[n].get())
        readings = self._read(true, following) if self._carried else true
        for n, every in self.problem.slow_sensors:
            readings[n] = code.select((following % every).equals(0), readings[n], sensed[n])
        set_all(self.readings, readings)

        now = self.situation(step, self.time(following))
        *accumulators, failed, succeeded = emit(
            code, loop.update, *now, state, inputs, readings, get_all(self.accumulators)
        )
        running = self.progress.running  # asked this late because a mask that lives across a branch gets repacked
        set_all(self.accumulators, [real(value) for value in accumulators], None if self.together else running)
        self._commanded.set(reduce(Value.__add__, commands, self._commanded.get()))
        self.progress.advance(running, truth(failed) | failed_within, truth(succeeded))
        self._tick.set(tick + 1)

    def check(self) -> None:
        """End the episodes whose state or commands are no longer finite. Every few steps is often enough."""
        total = reduce(Value.__add__, get_all(self.state), self._commanded.get())
        self.progress.diverge((total - total).differs(0))
        self._commanded.set(0)

    def _delayed_inputs(self, step: Value, tick: Value, sent: list[Value]) -> tuple[list[Value], list[Value]]:
        """What reaches the plant: before a fractional delay has run out within this step, and after."""
        early, late, age = list(sent), list(sent), step.to(self.code.real)
        for n, line in self._input_lines.items():
            line.write(tick, sent[n])
            back, held = line.split(self._quantities())[0], self._held_at_plant()[n]
            late[n] = line.read(tick, back, age, held)
            early[n] = line.read(tick, back + 1, age, held) if line.delay.fractional else late[n]
        return self._disturb(early, step), self._disturb(late, step)

    def _integrate(
        self, step: Value, tick: Value, early: list[Value], late: list[Value], readings: list[Value]
    ) -> tuple[dict[int, Value], Value]:
        """Move the state on by one control step, in pieces if a fractional delay falls within it.

        Returns the true values of the sensors that are read partway through, and which lanes failed on the way.
        """
        code, quantities = self.code, self._quantities()
        switches = {n: line.fraction(quantities) for n, line in self._input_lines.items() if line.delay.fractional}
        taps = {n: 1 - line.fraction(quantities) for n, line in self._sensor_lines.items() if line.delay.fractional}
        tapped = {n: code.variable() for n in taps}
        failed = code.variable(f"i{BITS[code.real]}")
        failed.set(0)
        marks = [*switches.values(), *taps.values(), *(mark for copy in self._copies for mark in copy.marks())]
        for copy in self._copies:
            copy.take_inputs(tick, early, late)
        for cell in cells(code, self.loop):
            for piece in pieces(code, self.loop, marks, cell):
                now = Instant(step, tick, cell, piece.middle)
                inputs = [
                    code.select(now.share < switches[n], early[n], u) if n in switches else u
                    for n, u in enumerate(late)
                ]
                self._move(now, piece, [inputs, readings], failed)
                for copy in self._copies if taps else ():
                    copy.value.set(copy.until(now._replace(share=piece.end)))
                for n, tap in taps.items():
                    end = self.situation(step, (step.to(code.real) + piece.end) * self.problem.dt)
                    true = self.run(self.loop.sensing, *end, get_all(self.state), inputs)
                    set_all([tapped[n]], [true[n]], now.share <= tap)
            for copy in self._copies:
                copy.take_state(tick, cell, self.state)
        last = Instant(step, tick, code.constant(self.loop.cells, "i32"), code.constant(1))
        for copy in self._copies:
            copy.value.set(copy.until(last))
        return {n: variable.get() for n, variable in tapped.items()}, failed.get() < 0

    def _move(self, middle: Instant, piece: Piece, held: list[list[Value]], failed: Variable) -> None:
        """Through one piece. `held` is the inputs and readings."""
        for copy in self._copies:
            copy.value.set(copy.at(middle._replace(share=self.code.constant(0)) if self.problem.discrete else middle))
        last_seen = [self.code.variable() for _ in range(len(self.state) + 1)]
        set_all(last_seen, [*get_all(self.state), piece.begin])
        for interval in self._integrator.advance(middle.step, piece, held[0]):
            if self.loop.intersample:
                self._look(middle.step, interval, held, last_seen, failed)

    def _look(
        self, step: Value, interval: Subinterval, held: list[list[Value]], last_seen: list[Variable], failed: Variable
    ) -> None:
        """Update the metrics between samples.

        `held` is the inputs and readings; `last_seen` is the state and time of the previous update.
        """
        code, stride = self.code, self._stride
        assert self.loop.intersample
        with nullcontext() if stride is None else code.when(((interval.number + 1) % stride).equals(0)):
            (*first, begin), state = get_all(last_seen), get_all(self.state)
            shares = [interval.begin if stride is None else begin, interval.end]
            now = self.situation(step, (step.to(code.real) + interval.end) * self.problem.dt)
            given = *now, state, *held, get_all(self.accumulators), first, shares
            *accumulators, fails = emit(code, self.loop.intersample, *given)
            counts = self.progress.running if interval.active is None and not self.together else interval.active
            set_all(self.accumulators, [real(value) for value in accumulators], counts)
            set_all([failed], [failed.get() | truth(fails).mask()], interval.active)
            set_all(last_seen, [*state, interval.end])

    def results(self) -> tuple[list[Value], Value, Value]:
        """The metrics, steps and outcome. A metric that is not finite counts as divergence."""
        code, steps, outcome = self.code, self.progress.steps.get(), self.progress.outcome
        metrics = self.run(self.problem.scoring.finish, get_all(self.accumulators), [steps.to(code.real), outcome])
        for value in metrics:
            outcome = code.select(abs(value) < math.inf, outcome, int(Outcome.DIVERGED))
        return metrics, steps, outcome
