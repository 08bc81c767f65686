"""Running generations until there is a reason to stop."""

from __future__ import annotations

import math
import signal
import threading
import time
from collections.abc import Callable, Iterator, Sequence
from contextlib import contextmanager, nullcontext
from typing import Any, NamedTuple

from evocontrol.errors import positive, whole
from evocontrol.run.checkpoint import Checkpoints
from evocontrol.run.history import Generation
from evocontrol.run.race import Race

Callback = Callable[[Generation], Any]

INTERRUPTED = "it was interrupted"


class Budget(NamedTuple):
    """Evaluations and generations count the whole run, also before it was resumed. Seconds count from `began`."""

    began: float
    seconds: float
    evaluations: float
    generations: float

    @classmethod
    def of(cls, seconds: float | None, evaluations: int | None, generations: int | None) -> Budget:
        return cls(
            time.perf_counter(),
            math.inf if seconds is None else positive(seconds, "seconds"),
            math.inf if evaluations is None else whole(evaluations, "evaluations"),
            math.inf if generations is None else whole(generations, "generations"),
        )

    @property
    def elapsed(self) -> float:
        return time.perf_counter() - self.began

    def reason_to_stop(self, race: Race) -> str | None:
        if not race.history:
            return None
        if race.is_solved:
            return "the problem was solved"
        if len(race.history) >= self.generations:
            return f"the budget of {self.generations:,} generations was used up"
        if self.elapsed >= self.seconds:
            return f"the budget of {self.seconds:g} s was used up"
        if min(self.seconds, self.evaluations, self.generations) < math.inf:
            return None
        return race.finished


@contextmanager
def _first_interrupt_deferred() -> Iterator[list[int]]:
    """Note the first Ctrl-C instead of raising it: inside a library it can become another error, and lose the run."""
    pressed: list[int] = []
    usual = signal.default_int_handler
    if threading.current_thread() is not threading.main_thread() or signal.getsignal(signal.SIGINT) is not usual:
        yield pressed
        return

    def note(number: int, frame: Any) -> None:
        pressed.append(number)
        signal.signal(signal.SIGINT, usual)

    signal.signal(signal.SIGINT, note)
    try:
        yield pressed
    finally:
        signal.signal(signal.SIGINT, usual)


def spend(budget: Budget, race: Race, callbacks: Sequence[Callback], checkpoints: Checkpoints | None) -> str:
    """Returns why the run stopped. Only the state between two generations is ever saved."""
    try:
        with _first_interrupt_deferred() as pressed:
            while not (reason := INTERRUPTED if pressed and race.history else budget.reason_to_stop(race)):
                with checkpoints.trying() if checkpoints else nullcontext():
                    is_whole = race.advance(budget.evaluations)
                if not is_whole:
                    return f"the budget of {budget.evaluations:,} evaluations was used up"
                if checkpoints:
                    checkpoints.save_if_due()
                answers = [callback(race.history[-1]) for callback in callbacks]
                if any(answers):
                    reason = "the callback asked to stop"
                    break
        if checkpoints:
            checkpoints.save()
    except KeyboardInterrupt:
        if not race.history:
            raise
        return INTERRUPTED
    return reason
