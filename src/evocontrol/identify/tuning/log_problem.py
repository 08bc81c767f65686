"""The control problem that a fitted log stands for."""

from __future__ import annotations

import math
from collections.abc import Sequence
from dataclasses import dataclass
from functools import cached_property, partial, reduce
from operator import add
from typing import Any

import numpy as np

from evocontrol.identify.tuning.loop_fit import Fit
from evocontrol.identify.tuning.process import LAGS, SidePath
from evocontrol.identify.tuning.settings import LOAD, PHASE, Settings, loop_response_time
from evocontrol.identify.tuning.standard import NUMERATOR
from evocontrol.identify.tuning.uncertainty import JITTER, LEAST_SPREAD, resonance_time
from evocontrol.model.distributions import Uniform
from evocontrol.model.hardware import Actuator, Sensor
from evocontrol.model.joint import Joint
from evocontrol.model.margins import PeakSensitivity
from evocontrol.model.metrics import IAE, Chatter
from evocontrol.model.plant import Plant
from evocontrol.model.problem import Problem
from evocontrol.model.response import Overshoot
from evocontrol.model.schedules import Step
from evocontrol.model.specs import Requirement

OVERSHOOT = 0.1  # the default limit, as a share of the step
# A PID that cannot weight its setpoint meets less only by giving up most of its integral action.
UNWEIGHTED_OVERSHOOT = 0.3
_UNWEIGHTED_PHASES = 3  # times as long, or a slow loop would put its overshoot off until after the episode
SETPOINT_WEIGHT = 0.3  # of the setpoint response in the cost, beside the load response
CLEAR_STEP = 20  # deviations of the noise
MISPLACED = 0.1  # of the input's range: a load moves the operating point that goes with a reading
COUPLING_SPREAD = 0.25  # the share by which two loops' coupling may differ from its fit
# The share of each limit that the search keeps in hand, since its few scenarios only estimate the whole spread.
_PEAK_IN_HAND = 0.005
_OVERSHOOT_IN_HAND = 0.35
_CHATTER_IN_HAND = 0.1


@dataclass(frozen=True)
class TunedLoop:
    """One loop's part of the plant. With two loops, each of its names ends in its `tag`.

    Its states are distances from the operating point, so that float32 resolves them beside any offset.
    """

    fit: Fit
    settings: Settings
    tag: str = ""
    coupling: SidePath | None = None  # from the other loop's input, with what dead time that input does not have

    def named(self, name: str) -> str:
        return name + self.tag

    @cached_property
    def drawn(self) -> dict[str, Any]:
        """The model's fields at a random operating point, each with its own error; and that point's output.

        Zeros nearly cancel poles, so with them all lags err together: apart, they would make plants far from the log.
        """
        model, points, doubt = self.fit.model, self.fit.points, self.fit.doubt
        lags = [name for name in LAGS if getattr(model, name)]
        fields = ["gain", *lags, *(name for name in NUMERATOR if getattr(model, name) and points[1:])]
        places = np.linspace(0, 1, len(points))

        def draw(shares: Sequence[Any]) -> list[Any]:
            own = dict(zip(fields, shares, strict=False))

            def here(known: Sequence[float]) -> Any:
                return np.interp(shares[-2], places, known) if points[1:] else known[0]

            values = []
            for name in fields:
                spread = here(doubt.gains) if name == "gain" else LEAST_SPREAD * (name in lags)
                share = own[lags[0] if model.has_zeros and name in lags else name]
                values.append(here([getattr(point.model, name) for point in points]) * np.exp(spread * (2 * share - 1)))
            if not points[1:]:
                return values
            misplaced = shares[-2] + MISPLACED * (2 * shares[-1] - 1)
            outputs = [point.output for point in points] if self.is_scheduled else None
            return [*values, *[np.interp(misplaced, places, outputs) if outputs else shares[-2] + 0 * misplaced] * 2]

        names = [*fields, *["operating_point", "start"] * bool(points[1:])]
        return dict(zip(names, Joint(len(names), draw).members, strict=True))

    @property
    def is_scheduled(self) -> bool:
        """Whether its operating points differ in their output, so that a controller could tell them apart."""
        return len(self.fit.points) > 1 and self.fit.points[0].output != self.fit.points[-1].output

    @cached_property
    def params(self) -> dict[str, Any]:
        params = {name: value for name, value in self.drawn.items() if name != "start"}
        if self.fit.doubt.shelf:
            params["quick_gain"] = Uniform(0, self.fit.doubt.shelf)
        if self.coupling:
            params["coupling"] = Uniform(1 - COUPLING_SPREAD, 1 + COUPLING_SPREAD)
        # A step, and not a constant, so that a model-based baseline cannot know the load beforehand.
        return {self.named(name): value for name, value in (params | {"load": Step(LOAD * self.settings.span)}).items()}

    @cached_property
    def states(self) -> list[str]:
        path = ["coupled", *["coupled_late"] * bool(self.coupling.dead_time)] if self.coupling else []
        return [*self.fit.model.states, *["slow_input"] * bool(self.fit.doubt.shelf), *path]

    def _own(self, x: Any, p: Any) -> tuple[dict[str, Any], dict[str, Any]]:
        params = {name: p[name + self.tag] for name in (key.removesuffix(self.tag) for key in self.params)}
        return {name: x[self.named(name)] for name in self.states}, params

    def derivatives(self, x: Any, p: Any, push: Any, other_push: Any) -> list[Any]:
        """`push` is the input's distance from the operating point."""
        (x, p), model, rates, load = self._own(x, p), self.fit.model, [], 0.0
        push = push + p["load"]
        if "slow_input" in x:
            quick = push - x["slow_input"]
            rates.append(quick * self.fit.doubt.shelf_frequency)
            push = push + p["quick_gain"] * quick
        if self.coupling:
            late = x.get("coupled_late")  # Padé's first approximation of a dead time
            rates.append(((other_push if late is None else 2 * late - other_push) - x["coupled"]) / self.coupling.lag)
            rates += [] if late is None else [(other_push - late) * (2 / self.coupling.dead_time)]
            load = p["coupling"] * self.coupling.load * x["coupled"]
        return [*model.motion([x[name] for name in model.states], push, load, p)[0], *rates]

    def reading(self, t: Any, x: Any, p: Any) -> Any:
        (x, p), model = self._own(x, p), self.fit.model
        direct = p["coupling"] * self.coupling.direct * x["coupled"] if self.coupling else 0.0
        moved = model.motion([x[name] for name in model.states], 0.0, 0.0, p)[1] + direct
        return (p["operating_point"] if self.is_scheduled else self.settings.output) + moved

    @cached_property
    def response(self) -> float:
        times = loop_response_time(self.fit, self.settings.span), resonance_time(self.fit.model), self.settings.dt
        return max(times)

    @cached_property
    def push(self) -> float:
        """About how far the load moves the output."""
        model, load = self.fit.model, LOAD * self.settings.span
        if model.integrating:
            return load * abs(model.gain) * self.response ** (1 + model.twice)
        return (
            load
            * abs(model.gain)
            * self.response
            / (sum(model.time_constants[:1]) * (not model.unstable) + (model.lag or 0) * model.unstable + self.response)
        )

    @cached_property
    def step(self) -> float:
        """The setpoint moves about as far as the load pushes the output, but clear of the noise and within reach."""
        weakest = min(abs(point.model.gain) for point in self.fit.points)
        reach = (
            math.inf
            if self.fit.model.integrating
            else (0.2 if self.fit.model.unstable else 2) * LOAD * self.settings.span * weakest
        )
        return min(max(self.push, CLEAR_STEP * self.fit.noise), reach)


def coupled(fits: Sequence[Fit], settings: Sequence[Settings]) -> list[TunedLoop]:
    if len(fits) == 1:
        return [TunedLoop(fits[0], settings[0])]
    # An actuator has one dead time. Round the two cross paths only the sum matters, so they share what is over.
    over = sum(fit.model.sides[0].dead_time - fit.model.dead_time for fit in fits) / 2
    over = over if over > settings[0].dt else 0.0
    return [
        TunedLoop(fit, own, str(number), SidePath(**{**vars(fit.model.sides[0]), "dead_time": over}))
        for number, (fit, own) in enumerate(zip(fits, settings, strict=True), 1)
    ]


def log_problem(
    loops: Sequence[TunedLoop],
    name: str,
    units: dict[str, str],
    is_unweighted: bool,
    overshoot: float | None,
    stretch: int = 1,
) -> tuple[Problem, list[float]]:
    """A load step, and then a setpoint step, on plants drawn from the fits' spread.

    With the share of each requirement's limit that a search should keep in hand. If the PID `is_unweighted`, it
    passes setpoint steps on to its proportional term. The episodes are at least `stretch` times as long as usual.
    """
    dt = loops[0].settings.dt
    responses = PHASE * max(stretch, _UNWEIGHTED_PHASES if is_unweighted else 1)
    phase = round(responses * max(loop.response for loop in loops) / dt) * dt
    usual = UNWEIGHTED_OVERSHOOT if is_unweighted else OVERSHOOT * len(loops)
    costs, setpoints = [], {}
    wanted: list[tuple[Requirement, float]] = [(PeakSensitivity() <= loops[0].settings.ms, _PEAK_IN_HAND)]
    for loop in loops:
        y, step, noise = loop.named("y"), loop.step, loop.fit.noise
        start = loop.drawn["start"] if loop.is_scheduled else loop.settings.output
        # It goes the load's way, so that the input heads back to the operating point.
        setpoints[y] = Step(math.copysign(step, loop.fit.model.gain), at=phase, start=start)
        cost = IAE(y, before=phase) + float(f"{SETPOINT_WEIGHT * loop.push / step:.2g}") * IAE(y, after=phase)
        costs.append(cost if loop is loops[0] else float(f"{loops[0].push / loop.push:.2g}") * cost)
        most = overshoot or max(usual, round(OVERSHOOT * CLEAR_STEP * noise / step, 2))
        chatter = float(f"{JITTER * loop.settings.span / dt:.3g}")
        wanted.append((Overshoot(y, after=phase).mean() <= most, _OVERSHOOT_IN_HAND))
        wanted.append((Chatter(loop.named("u")).mean() <= chatter, _CHATTER_IN_HAND))
    requirements, in_hand = zip(*wanted, strict=True)
    problem = Problem(
        _plant(loops, units), dt=dt, duration=2 * phase, setpoints=setpoints, minimize=reduce(add, costs),
        require=requirements, name=name,
    )  # fmt: skip
    return problem, list(in_hand)


def _plant(loops: Sequence[TunedLoop], units: dict[str, str]) -> Plant:
    def process(t: Any, x: Any, u: Any, p: Any) -> list[Any]:
        pushes = [u[loop.named("u")] - loop.settings.input for loop in loops]
        pairs = zip(loops, pushes, pushes[::-1], strict=True)
        return [rate for loop, own, other in pairs for rate in loop.derivatives(x, p, own, other)]

    def actuator(loop: TunedLoop) -> Actuator:
        own = loop.settings
        return Actuator(limit=own.limits, delay=Uniform(*loop.fit.dead_times), start=own.input, safe=own.safe)

    return Plant(
        process,
        states=[loop.named(name) for loop in loops for name in loop.states],
        inputs={loop.named("u"): actuator(loop) for loop in loops},
        sensors={loop.named("y"): Sensor(partial(TunedLoop.reading, loop), noise=loop.fit.noise) for loop in loops},
        params={name: value for loop in loops for name, value in loop.params.items()},
        units=units,
    )
