"""The baselines of a report, worked out in a second process while the first draws.

A thread would not do: designing them is mostly Python, as drawing is.
"""

from __future__ import annotations

import os
import subprocess
import sys
from collections.abc import Callable, Iterator
from concurrent.futures import ThreadPoolExecutor
from contextlib import contextmanager

import msgspec
import numpy as np

from evocontrol.baselines import NAMES, attempt
from evocontrol.controllers.controller import Controller, Design
from evocontrol.engine.backends.threads import thread_count
from evocontrol.engine.dispatch import Options
from evocontrol.files import encode
from evocontrol.linear.default_margin import with_defaults
from evocontrol.model import scenarios as sets
from evocontrol.model.scenarios import affordable
from evocontrol.model.traced import TracedProblem
from evocontrol.validation.findings import Validation
from evocontrol.validation.setup import ValidationSetup
from evocontrol.validation.verdict import MAX_SCENARIOS, compare

_JUDGING = 4e9  # operations for all baselines, which is under a second of one core
# The most `least_work` at which each is tuned. LQR gets more, since it is often the only baseline that applies.
_TUNED = {"simc-tuned": 7e6, "lqr": 3e7, "lqg": 7e6}


class Question(msgspec.Struct):
    """Unless it is `thorough`, baselines are left out or meet fewer scenarios, but none is designed less well."""

    problem: TracedProblem
    design: Design
    validation: Validation
    seed: int
    thorough: bool

    def answer(self) -> Validation:
        """The controller and the baselines, on the same scenarios."""
        problem, controller, validation = self.problem, Controller(self.design), self.validation
        if self.thorough:
            return compare(problem, controller, validation, self.seed)
        if validation.baselines:
            return validation

        judged = with_defaults(problem)

        least = least_work(problem, controller)
        # Tuning is a search, which ends early only if it has a goal.
        has_goal = problem.stop_at is not None
        slow = {name: least > most and not has_goal for name, most in _TUNED.items()}
        names = [name for name in NAMES if not slow.get(name)]
        designs = sum(not isinstance(attempt(judged, name), str) for name in names)
        each = _scenario_work(judged, controller) * (designs + 1)
        count = affordable(problem, float(f"{_JUDGING / each:.1g}"), validation.scenarios)
        # On fewer scenarios the controller has to be judged again, which pays only if they are far fewer.
        fewer = count if count < validation.scenarios / 2 and designs else None
        return compare(problem, controller, validation, self.seed, names=names, scenarios=fewer)


def _scenario_work(problem: TracedProblem, controller: Controller) -> float:
    setup = ValidationSetup.of(problem, controller, Options())
    return setup.episode_work(sets.draw(problem, 1, np.random.default_rng(0))) + setup.margin_work


def least_work(problem: TracedProblem, controller: Controller) -> float:
    """The operations for the fewest scenarios that a controller is ever scored on."""
    return _scenario_work(problem, controller) * affordable(problem, 0, MAX_SCENARIOS)


@contextmanager
def meanwhile(question: Question) -> Iterator[Callable[[], Validation]]:
    """A function that waits for the answer. A plain subprocess needs no `__main__` guard in the user's script."""
    is_known = question.validation.baselines and not question.thorough
    if is_known or thread_count(None) == 1 or getattr(sys, "frozen", False) or not sys.executable:
        yield question.answer
        return
    command, pipe = [sys.executable, "-P", "-m", __name__], subprocess.PIPE
    environment = {**os.environ, "PYTHONPATH": os.pathsep.join(map(str, sys.path))}
    with (
        subprocess.Popen(command, stdin=pipe, stdout=pipe, stderr=subprocess.DEVNULL, env=environment) as process,
        ThreadPoolExecutor(1) as messenger,
    ):
        reply = messenger.submit(process.communicate, encode(question))

        def wait() -> Validation:
            try:
                return msgspec.json.decode(reply.result()[0], type=Validation, strict=False)
            except msgspec.DecodeError:
                return question.answer()  # whatever went wrong there is raised here

        try:
            yield wait
        finally:
            process.kill()


if __name__ == "__main__":
    asked = msgspec.json.decode(sys.stdin.buffer.read(), type=Question, strict=False)
    sys.stdout.buffer.write(encode(asked.answer()))
    sys.stdout.flush()
    os._exit(0)  # tidying up would keep the report waiting
