"""Simulators that cannot be traced, and are stepped in Python."""

from __future__ import annotations

import inspect
import math
from collections.abc import Callable, Mapping, Sequence
from functools import partial
from numbers import Real
from typing import Any, ClassVar

import msgspec

from evocontrol.errors import InputError, extra, finite, positive, whole
from evocontrol.model.hardware import Actuator, takes
from evocontrol.model.interface import Action, Input, Interface
from evocontrol.model.names import by_name, function_name
from evocontrol.model.spaces import bounded_input, inputs_and_action, reading_names
from evocontrol.model.traced import MAX_STEPS
from evocontrol.model.tracing import default_features
from evocontrol.trace.blame import describe_error
from evocontrol.trace.tracer import trace

PREFIX = "gym:"


class SimulatorRecord(msgspec.Struct, frozen=True):
    """What a run folder keeps of a simulator. It holds no code."""

    name: str
    interface: Interface
    gym_id: str | None
    steps: int | None  # an environment's time limit; a function keeps its own

    units: ClassVar[dict[str, str]] = {}
    rank: ClassVar[str] = "cost"

    def __repr__(self) -> str:
        return f"<{self.name}, a simulator stepped in Python>"


class Stepped:
    """What the two kinds of simulator have in common."""

    name: str
    interface: Interface  # as a family sees it
    timeout: float
    stop_at: float | None

    def __init__(self, name: str, timeout: float, stop_at: float | None) -> None:
        self.name, self.timeout = str(name), positive(timeout, "timeout")
        self.stop_at = None if stop_at is None else finite(stop_at, "stop_at")

    def __repr__(self) -> str:
        return f"<{self.name}, a simulator stepped in Python>"


class Environment(Stepped):
    """A Gymnasium environment, by its ID or as a function that makes one. The cost is minus the return.

    `readings` and `inputs` name the elements of an observation and of an action. `steps` cuts episodes short.
    A step or reset that takes more than `timeout` seconds has hung. A run ends once the cost is down to `stop_at`.
    """

    def __init__(
        self,
        source: str | Callable[[], Any],
        *,
        readings: Sequence[str] | None = None,
        inputs: Sequence[str] | None = None,
        steps: int | None = None,
        timeout: float = 10.0,
        stop_at: float | None = None,
        name: str | None = None,
    ) -> None:
        gymnasium = extra("gymnasium", "gym")
        self.gym_id = source.removeprefix(PREFIX) if isinstance(source, str) else None
        if not (isinstance(source, str) or (callable(source) and takes(source, 0))):
            raise InputError(
                "Each core needs environments of its own, so give an ID or a function without arguments that makes "
                f'one, as in lambda: gymnasium.make("CartPole-v1"). This is neither: {source!r:.200}.'
            )
        make = partial(gymnasium.make, self.gym_id) if isinstance(source, str) else source
        try:
            env = make()
        except Exception as error:
            raise InputError(
                f"Cannot make the environment {self.gym_id or function_name(make)}.\n{describe_error(error)}"
            ) from None
        if not isinstance(env, gymnasium.Env):
            raise InputError(f"{function_name(make)} must return a gymnasium.Env, but gave {env!r:.200}.")
        with env:
            spec = env.spec
            super().__init__(name or (spec.id if spec else type(env.unwrapped).__name__), timeout, stop_at)
            # A worker does not know the IDs that this process has registered.
            self.make: Callable[[], Any] = partial(gymnasium.make, spec) if self.gym_id else make
            self.reward_threshold = float(spec.reward_threshold) if spec and spec.reward_threshold is not None else None
            own = spec.max_episode_steps if spec else None
            if own is None and env.has_wrapper_attr("_max_episode_steps"):
                own = env.get_wrapper_attr("_max_episode_steps")
            self.steps = own if steps is None else min(whole(steps, "steps", most=MAX_STEPS), own or MAX_STEPS)
            named = (
                None if given is None else list(by_name(given, kind, 0))
                for given, kind in ((readings, "readings"), (inputs, "inputs"))
            )
            observed = reading_names(env.observation_space, next(named))
            self.interface = _interface(
                _sample_time(env), observed, (), *inputs_and_action(env.action_space, next(named))
            )


class Simulator(Stepped):
    """Your own function `score(controller)` or `score(controller, seed)`, which runs it and returns the cost.

    It calls `controller.step` or `.act` every `dt` seconds. `inputs` is a list of names, or maps each to its limit
    or an `Actuator`. A call that takes more than `timeout` seconds has hung. A run ends once the cost is down to
    `stop_at`.
    """

    def __init__(
        self,
        score: Callable[..., float],
        *,
        readings: Sequence[str],
        inputs: Sequence[str] | Mapping[str, Any],
        dt: float,
        setpoints: Sequence[str] = (),
        timeout: float = 60.0,
        stop_at: float | None = None,
        name: str | None = None,
    ) -> None:
        if not (takes(score, 1) or takes(score, 2)):
            raise InputError(f"Expected a function score(controller) or score(controller, seed), but got {score!r}.")
        super().__init__(name or function_name(score).removesuffix("()"), timeout, stop_at)
        by_keyword = "seed" in list(inspect.signature(score).parameters)[1:]
        self.is_seeded = by_keyword or not takes(score, 1)
        seeded = (lambda controller, seed: score(controller, seed=seed)) if by_keyword else score
        self.score = seeded if self.is_seeded else lambda controller, seed: score(controller)
        driven = tuple(_input(*entry) for entry in by_name(inputs, "inputs", Actuator()).items())
        read, wanted = tuple(by_name(readings, "readings", 0)), tuple(by_name(setpoints, "setpoints", 0))
        if not (read and driven):
            raise InputError("A Simulator needs at least one reading and one input.")
        self.interface = _interface(positive(dt, "dt"), read, wanted, driven, None)


def simulator_of(problem: Any) -> Stepped | None:
    """The simulator that `problem` stands for, or None if it is meant as a traced problem."""
    if isinstance(problem, SimulatorRecord):
        return _reopened(problem)
    if isinstance(problem, Stepped):
        return problem
    is_named = isinstance(problem, str) and problem.startswith(PREFIX)
    if callable(problem) and not takes(problem, 0) and (takes(problem, 1) or takes(problem, 2)):
        raise InputError(
            f"If {function_name(problem)} scores a controller, say what that reads and drives: "
            "ec.Simulator(score, readings=[...], inputs={...}, dt=...). If it is a plant, make an ec.Problem of it."
        )
    return Environment(problem) if is_named or callable(problem) or hasattr(problem, "action_space") else None


def _reopened(record: SimulatorRecord) -> Environment:
    # Gymnasium imports the module in "module:ID", and a file must not choose what is imported.
    if record.gym_id is None or ":" in record.gym_id:
        needs = "your own code" if record.gym_id is None else f"the import that {PREFIX + record.gym_id!r:.200} names"
        raise InputError(
            f"To simulate {record.name:.100} takes {needs}, which is never run from a saved run. "
            "Name the problem yourself: with --problem, or in Python in place of result.problem."
        )
    interface = record.interface
    choices = interface.action.choices if interface.action else ()  # the inputs are then their options' scores
    inputs = [choice.name for choice in choices] or interface.input_names
    return Environment(record.gym_id, readings=interface.readings, inputs=inputs, steps=record.steps, name=record.name)


def _sample_time(env: Any) -> float:
    """Gymnasium has no field for it, but its own environments use these. Otherwise, time is counted in steps."""
    stated = (getattr(env.unwrapped, name, None) for name in ("dt", "tau"))
    return next((float(value) for value in stated if isinstance(value, Real) and 0 < float(value) < math.inf), 1.0)


def _input(name: str, given: Any) -> Input:
    actuator = given if isinstance(given, Actuator) else Actuator(limit=given)
    if actuator != Actuator(limit=actuator.limit, start=actuator.start, safe=actuator.safe):
        raise InputError(f"Input {name!r} takes only limit, start and safe. Simulate the rest in your function.")
    return bounded_input(name, *actuator.bounds, actuator.start or 0.0, actuator.safe or 0.0)


def _interface(
    dt: float, readings: tuple[str, ...], setpoints: tuple[str, ...], inputs: tuple[Input, ...], action: Action | None
) -> Interface:
    features = tuple(default_features(readings, [0.0] * len(readings), setpoints, [0.0] * len(setpoints)))
    graph = trace(
        lambda y, r: list(default_features(readings, y, setpoints, r).values()), len(readings), len(setpoints)
    )
    return Interface(dt, readings, setpoints, features, inputs, graph, action)
