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

from evocontrol.analysis.findings import Comparison, Validation
from evocontrol.analysis.validation import compare
from evocontrol.controllers.controller import Controller, Design
from evocontrol.engine.threads import thread_count
from evocontrol.files import encode
from evocontrol.model.traced import TracedProblem

Baselines = tuple[Comparison, ...]


class Question(msgspec.Struct):
    problem: TracedProblem
    design: Design
    validation: Validation
    seed: int

    def answer(self) -> Baselines:
        known = self.validation.baselines
        return known or compare(self.problem, Controller(self.design), self.validation, self.seed).baselines


@contextmanager
def meanwhile(question: Question) -> Iterator[Callable[[], Baselines]]:
    """A function that waits for the answer. A plain subprocess needs no `__main__` guard in the user's script."""
    if question.validation.baselines or thread_count(None) == 1 or getattr(sys, "frozen", False) or not sys.executable:
        yield question.answer
        return
    command, pipe = [sys.executable, "-P", "-m", __name__], subprocess.PIPE
    environment = {**os.environ, "PYTHONPATH": os.pathsep.join(map(str, sys.path))}
    with (
        subprocess.Popen(command, stdin=pipe, stdout=pipe, stderr=subprocess.DEVNULL, env=environment) as process,
        ThreadPoolExecutor(1) as talker,
    ):
        reply = talker.submit(process.communicate, encode(question))

        def wait() -> Baselines:
            try:
                return msgspec.json.decode(reply.result()[0], type=Baselines, strict=False)
            except msgspec.DecodeError:
                return question.answer()  # whatever went wrong there is raised here

        try:
            yield wait
        finally:
            process.kill()


if __name__ == "__main__":
    asked = msgspec.json.decode(sys.stdin.buffer.read(), type=Question, strict=False)
    sys.stdout.buffer.write(encode(asked.answer()))
