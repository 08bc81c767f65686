"""How far each lane's episode has come, and how it ended."""

from __future__ import annotations

from evocontrol.codegen.ir import Code, Value
from evocontrol.model.metrics import Outcome

# A lane runs while its steps are below its limit. Ending sets bits of the limit that make it negative and tell
# how, which takes a few integer instructions and leaves the floating-point units to the plant.
_SUCCEEDED = -(2**31)  # the sign bit alone, so that a failure in the same step wins
_FAILED = -1  # all bits
_DIVERGED = -2


class Progress:
    """If `together`, all lanes begin at once and none stops early, so they share one clock."""

    def __init__(self, code: Code, together: bool) -> None:
        self.code, self.together = code, together
        self.steps, self.limit = code.variable("i32"), code.variable("i32")
        self._clock = code.variable("i32", wide=False) if together else self.steps
        self.variables = [self.steps, self.limit, *[self._clock] * together]

    def start(self, fresh: Value, horizon: Value) -> None:
        self.limit.set(self.code.select(fresh, horizon.to("i32"), self.limit.get()))
        self.steps.set(self.code.select(fresh, 0, self.steps.get()))
        if self.together:
            self._clock.set(0)

    @property
    def clock(self) -> Value:
        """The number of the step that is to be taken next, as an i32."""
        return self._clock.get()

    @property
    def running(self) -> Value:
        """A lane that has ended keeps its results, however much further its plant is stepped."""
        return self.steps.get() < self.limit.get()

    def advance(self, running: Value, failed: Value, succeeded: Value) -> None:
        if self.together:
            self._clock.set(self.clock + 1)
            return
        active, failed, succeeded = (lanes.mask().to("i32") for lanes in (running, failed, succeeded))
        ending = failed | (succeeded & _SUCCEEDED)
        self.limit.set(self.limit.get() | (ending & active))
        self.steps.set(self.steps.get() - active)

    def diverge(self, lanes: Value) -> None:
        """End these lanes, unless they have already failed or succeeded."""
        limit = self.limit.get()
        if self.together:
            self.steps.set(self.code.select(limit >= 0, self.clock, self.steps.get()))
        self.limit.set(self.code.select(lanes & (limit >= 0), _DIVERGED, limit))

    @property
    def outcome(self) -> Value:
        """An `Outcome`, as a real."""
        select, limit = self.code.select, self.limit.get()
        outcome = select(limit < 0, int(Outcome.SUCCESS), int(Outcome.TIMEOUT))
        outcome = select(limit.equals(_FAILED), int(Outcome.FAILURE), outcome)
        return select(limit.equals(_DIVERGED), int(Outcome.DIVERGED), outcome)
