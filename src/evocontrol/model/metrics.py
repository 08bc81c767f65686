"""Numbers that judge one episode, by its true values."""

from __future__ import annotations

import math
from abc import ABC, abstractmethod
from collections.abc import Callable, Sequence
from enum import IntEnum
from types import NoneType
from typing import TYPE_CHECKING, Any, NamedTuple

import numpy as np

from evocontrol.errors import InputError, positive
from evocontrol.model.labels import function_label
from evocontrol.model.snapshot import Snapshot
from evocontrol.model.specs import Spec

if TYPE_CHECKING:
    from evocontrol.model.problem import Problem

WHOLE = 1e-6  # a time this near to a whole number of steps is at a sample


class Outcome(IntEnum):
    """How an episode ended."""

    TIMEOUT = 0
    SUCCESS = 1
    FAILURE = 2
    DIVERGED = 3


class Ending(NamedTuple):
    steps: Any
    outcome: Any


class Metric(Spec, ABC):
    """Keeps a few numbers up to date at each step, and makes its value of them when the episode ends.

    One that is `continuous` is updated after each `s.interval`, of which a control step may have many.
    """

    continuous = False

    def start(self, s: Snapshot, problem: Problem) -> list[Any]:
        """The memory at time 0."""
        return []

    def update(self, s: Snapshot, memory: Sequence[Any], problem: Problem) -> list[Any]:
        return []

    @abstractmethod
    def value(self, memory: Sequence[Any], end: Ending, problem: Problem) -> Any: ...

    def ceiling(self, problem: Problem) -> float | None:
        """The value above which the number only grades how far the episode was from having one."""
        return None

    def opens(self, problem: Problem) -> float:
        """The time from which it looks, in steps."""
        return 0

    def cuts(self, problem: Problem) -> list[float]:
        """The times between samples, in steps, at which an interval must end. With any, it counts as `continuous`."""
        return []

    def __repr__(self) -> str:
        return f"{type(self).__name__}()"


class Duration(Metric):
    """The seconds until the episode ended."""

    def value(self, memory: Sequence[Any], end: Ending, problem: Problem) -> Any:
        return end.steps * problem.dt


class Failed(Metric):
    """1 if the episode failed or diverged, else 0."""

    def value(self, memory: Sequence[Any], end: Ending, problem: Problem) -> Any:
        return (end.outcome >= int(Outcome.FAILURE)) * 1.0


class Succeeded(Metric):
    """1 if `succeed` ended the episode, else 0."""

    def value(self, memory: Sequence[Any], end: Ending, problem: Problem) -> Any:
        return (end.outcome == int(Outcome.SUCCESS)) * 1.0


class Windowed(Metric):
    """A metric of what comes `after` one time and `before` another, or of the duration's `last` seconds."""

    continuous = True
    _SUBJECTS: tuple[Any, ...] = (str,)

    def __init__(
        self,
        subject: Any,
        *,
        after: float | None = None,
        before: float | None = None,
        last: float | None = None,
    ) -> None:
        if not isinstance(subject, self._SUBJECTS):
            wanted = "a function of the snapshot, or " * (Callable in self._SUBJECTS)
            raise InputError(f"{type(self).__name__} needs {wanted}the name of a signal, but got {subject!r}.")
        self.subject = subject
        window = {"after": after, "before": before, "last": last}
        self.window = {
            key: positive(time, f"{type(self).__name__}({key}=)", or_zero=True)
            for key, time in window.items()
            if time is not None
        }

    def span(self, problem: Problem) -> tuple[float, float]:
        """When the window opens and closes, in steps."""

        def snapped(steps: float) -> float:
            is_at_sample = abs(steps - round(steps)) < WHOLE or not is_judged_between_samples(problem)
            return round(steps) if is_at_sample else steps

        steps = {key: snapped(time / problem.dt) for key, time in self.window.items()}
        stop = min(steps.get("before", problem.steps), problem.steps)
        first = max(steps.get("after", 0), snapped(stop - steps.get("last", stop)))
        if first >= stop:
            raise InputError(f"The window of {self} holds no step of an episode of {problem.duration:g} s.")
        return first, stop

    def opens(self, problem: Problem) -> float:
        return self.span(problem)[0]

    def cuts(self, problem: Problem) -> list[float]:
        return [edge for edge in self.span(problem) if edge % 1]

    def seconds(self, problem: Problem) -> float:
        first, stop = self.span(problem)
        return (stop - first) * problem.dt

    def seconds_seen(self, end: Ending, problem: Problem) -> Any:
        """The part of the window that the episode lasted for; never quite 0."""
        first, stop = self.span(problem)
        return np.maximum(np.minimum(end.steps, stop) - first, WHOLE) * problem.dt

    def once_open(self, s: Snapshot, problem: Problem, value: Any, earlier: Any) -> Any:
        first = self.opens(problem)
        if not first:
            return value
        return np.where(s.interval.end > first - s.step if first % 1 else s.step >= first, value, earlier)

    def until_closed(self, s: Snapshot, problem: Problem, value: Any, later: Any) -> Any:
        stop = self.span(problem)[1]
        if stop == problem.steps:
            return value
        return np.where(s.interval.begin < stop - s.step if stop % 1 else s.step < stop, value, later)

    def within(self, s: Snapshot, problem: Problem, inside: Any, outside: Any) -> Any:
        return self.once_open(s, problem, self.until_closed(s, problem, inside, outside), outside)

    def options(self) -> dict[str, float]:
        return self.window

    def __repr__(self) -> str:
        subject = function_label(self.subject) if callable(self.subject) else repr(self.subject)
        shown = [] if self.subject is None else [subject]
        shown += [f"{key}={value:g}" for key, value in self.options().items()]
        return f"{type(self).__name__}({', '.join(shown)})"


class Running(Windowed):
    """Makes one number of a signal's course. Its subject is a function of the snapshot, or a name."""

    subject: Callable[[Snapshot], Any] | str
    _SUBJECTS: tuple[Any, ...] = (str, Callable)

    def sample(self, s: Snapshot) -> Any:
        return s.of(self.subject) if callable(self.subject) else s.value(self.subject)

    def start(self, s: Snapshot, problem: Problem) -> list[Any]:
        return [0.0]

    def value(self, memory: Sequence[Any], end: Ending, problem: Problem) -> Any:
        # An episode that ends before its window opens has no sample.
        first = self.opens(problem)
        return np.where(end.steps > first, memory[0], 0.0) if first else memory[0]


class Integral(Running):
    """The integral of `fn(s)` over time."""

    def integrand(self, s: Snapshot, problem: Problem) -> Any:
        return self.sample(s)

    def update(self, s: Snapshot, memory: Sequence[Any], problem: Problem) -> list[Any]:
        total = memory[0] + s.interval.length * self.integrand(s.interval.middle, problem)
        return [self.within(s, problem, total, memory[0])]

    def value(self, memory: Sequence[Any], end: Ending, problem: Problem) -> Any:
        return memory[0] * problem.dt


class RMS(Integral):
    """The root mean square of `fn(s)` over the window, or over as much of it as the episode lasted."""

    def integrand(self, s: Snapshot, problem: Problem) -> Any:
        return self.sample(s) ** 2

    def value(self, memory: Sequence[Any], end: Ending, problem: Problem) -> Any:
        mean = super().value(memory, end, problem) / self.seconds_seen(end, problem)
        return np.where(mean == 0, 0.0, np.sqrt(np.where(mean == 0, 1.0, mean)))  # a root has no slope at 0


class Peak(Running):
    """The largest `fn(s)`."""

    def _is_smooth(self, s: Snapshot) -> bool:
        """Whether the value at the window's very opening is the one that the signal had just before."""
        return s.interval.can_jump is not None and not s.interval.can_jump(self.sample)

    def start(self, s: Snapshot, problem: Problem) -> list[Any]:
        # A ratio, such as an efficiency, may have no value at the start.
        return [_greater(-math.inf, self.sample(s)) if self._is_smooth(s) else -math.inf]

    def update(self, s: Snapshot, memory: Sequence[Any], problem: Problem) -> list[Any]:
        now = s.extreme(self.sample, _greater)
        peak = self.until_closed(s, problem, np.maximum(memory[0], now), memory[0])
        return [self.once_open(s, problem, peak, now if self._is_smooth(s) else memory[0])]


class Minimum(Peak):
    """The lowest `fn(s)`."""

    def sample(self, s: Snapshot) -> Any:
        return -super().sample(s)

    def value(self, memory: Sequence[Any], end: Ending, problem: Problem) -> Any:
        return 0.0 - super().value(memory, end, problem)


class Final(Running):
    """The last `fn(s)`."""

    continuous = False

    def update(self, s: Snapshot, memory: Sequence[Any], problem: Problem) -> list[Any]:
        return [self.within(s, problem, self.sample(s), memory[0])]


class IAE(Integral):
    """The integral of the absolute error of a signal, from its setpoint or else from 0."""

    subject: str
    _SUBJECTS = (str,)

    def sample(self, s: Snapshot) -> Any:
        return abs(s.value(self.subject) - s.target(self.subject))


class ITAE(IAE):
    """The integral of the absolute error, weighted by the time since the window opened."""

    def integrand(self, s: Snapshot, problem: Problem) -> Any:
        return (s.t - self.opens(problem) * problem.dt) * self.sample(s)


class Effort(Integral):
    """The integral of an input's square; by default, of all inputs."""

    _SUBJECTS = (str, NoneType)

    def __init__(self, name: str | None = None, **window: float) -> None:
        super().__init__(name, **window)

    def sample(self, s: Snapshot) -> Any:
        return sum(u * u for u in _inputs(s, self.subject))


class Travel(Windowed):
    """The distance that a signal moves, there and back: its total variation."""

    def signals(self, s: Snapshot) -> list[Any]:
        return [s.value(self.subject)]

    def start(self, s: Snapshot, problem: Problem) -> list[Any]:
        return [0.0, *self.signals(s)]

    def update(self, s: Snapshot, memory: Sequence[Any], problem: Problem) -> list[Any]:
        total, *before = memory
        now = self.signals(s)
        moved = sum(abs(new - old) for new, old in zip(now, before, strict=True))
        return [self.within(s, problem, total + moved, total), *now]

    def value(self, memory: Sequence[Any], end: Ending, problem: Problem) -> Any:
        return memory[0]


class Chatter(Travel):
    """An input's total variation for each second of the window; by default, that of all inputs."""

    continuous = False  # an input changes once in a step
    _SUBJECTS = (str, NoneType)

    def __init__(self, name: str | None = None, **window: float) -> None:
        super().__init__(name, **window)

    def signals(self, s: Snapshot) -> list[Any]:
        return _inputs(s, self.subject)

    def value(self, memory: Sequence[Any], end: Ending, problem: Problem) -> Any:
        return memory[0] / self.seconds_seen(end, problem)


def is_judged_between_samples(problem: Problem) -> bool:
    """A published benchmark, which fixes both the ranking and the integration, is scored at its samples."""
    is_benchmark = problem.rank == "cost" and problem.substeps is not None
    return not (problem.plant.discrete or is_benchmark)


def _greater(value: Any, other: Any) -> Any:
    """`value`, unless `other` is finite and greater."""
    return np.where(np.logical_and(other > value, other < math.inf), other, value)


def _inputs(s: Snapshot, name: Any) -> list[Any]:
    return list(s.u) if name is None else [s.u[name]]
