"""A process for each core, each watched on its own, so that a crash or a hang costs one episode."""

from __future__ import annotations

import io
import marshal
import mmap
import os
import signal
import threading
import time
from collections import deque
from collections.abc import Callable, Iterator
from concurrent.futures import FIRST_COMPLETED, BrokenExecutor, Future, wait
from contextlib import suppress
from pathlib import Path
from tempfile import TemporaryDirectory
from types import CodeType
from typing import Any

import cloudpickle
import numpy as np
import psutil  # loky needs it too: without it, ending a worker takes pgrep
from loky import ProcessPoolExecutor

from evocontrol.errors import InputError
from evocontrol.external.rollouts import BETWEEN, CRASHED, HUNG, RESULT, Chunk, Outcomes
from evocontrol.trace.blame import describe_error

_POLL = 0.1  # seconds
_LEAST_SETUP = 120.0  # seconds that imports and the making of an environment may take
_MOST_FALSE_STARTS = 3  # times that a worker may die before it has run an episode
_ONE_THREAD = dict.fromkeys(("OMP_NUM_THREADS", "OPENBLAS_NUM_THREADS", "MKL_NUM_THREADS"), "1")

# In a worker: its pickled player with the file of its pulse, and the Environments or Calls made from those.
_setup: tuple[bytes, Path]
_player: Any = None


class _Sender(cloudpickle.Pickler):
    """Keeps the file names in users' code, which cloudpickle drops, so that an error can show its line."""

    def reducer_override(self, obj: Any) -> Any:
        return (marshal.loads, (marshal.dumps(obj),)) if isinstance(obj, CodeType) else super().reducer_override(obj)


def _mapped(path: Path) -> memoryview:
    with path.open("r+b") as file:
        return memoryview(mmap.mmap(file.fileno(), 0)).cast("q")


def _follow(parent: int) -> None:
    """End this process with its parent. On Windows, `getppid` goes on naming a parent that has died."""
    with suppress(psutil.NoSuchProcess):
        process = psutil.Process(parent)
        while process.is_running() and process.status() != psutil.STATUS_ZOMBIE:
            time.sleep(1)
    os._exit(1)


def _settle_in(parent: int, setup: tuple[bytes, Path]) -> None:
    """Runs in each new process, also in one with which loky replaces a worker whose memory has grown."""
    global _setup
    _setup = setup
    signal.signal(signal.SIGINT, signal.SIG_IGN)  # Ctrl-C is the parent's to handle
    os.dup2(2, 1)  # standard output is for the result
    threading.Thread(target=_follow, args=(parent,), daemon=True).start()


def _play(piece: Chunk) -> Outcomes | str:
    """A string tells why no episode can be run."""
    global _player
    try:
        if _player is None:
            _player = cloudpickle.loads(_setup[0])(_mapped(_setup[1]))
        outcomes: Outcomes = _player.run(piece)
    except (Exception, SystemExit) as error:
        return describe_error(error)
    return outcomes


def _close() -> None:
    if _player is not None:
        _player.close()


class _Worker:
    def __init__(self, player: bytes, path: Path) -> None:
        path.write_bytes(bytes(16))
        self.setup, self.pulse = (player, path), _mapped(path)
        self.executor: Any = None
        self.false_starts = 0

    def begin(self, piece: Chunk) -> Future[Outcomes | str]:
        if self.executor is None:
            given = os.getpid(), self.setup
            self.executor = ProcessPoolExecutor(1, initializer=_settle_in, initargs=given, env=_ONE_THREAD)
        self.pulse[0] = BETWEEN
        self._last, self._silence = self.pulse.tolist(), 0.0
        try:
            future: Future[Outcomes | str] = self.executor.submit(_play, piece)
        except BrokenExecutor:  # it died while it had nothing to do
            self.kill()
            return self.begin(piece)
        return future

    def has_hung(self, waited: float, timeout: float) -> bool:
        now = self.pulse.tolist()
        self._last, self._silence = now, self._silence + waited if now == self._last else 0.0
        return self._silence > (max(timeout, _LEAST_SETUP) if now[0] == BETWEEN else timeout)

    def kill(self) -> None:
        if self.executor is not None:
            self.executor.shutdown(kill_workers=True)
            self.executor = None


class Workers:
    """`player(pulse)` makes, in each worker, what runs the pieces."""

    def __init__(self, player: Callable[[Any], Any], count: int, timeout: float) -> None:
        sent = io.BytesIO()
        try:
            _Sender(sent).dump(player)
        except Exception as error:
            raise InputError(
                f"The simulator cannot be sent to another process: {error}. Open files, connections and the like "
                "inside the function, not outside it."
            ) from None
        self._folder, self.timeout = TemporaryDirectory(prefix="evocontrol-", ignore_cleanup_errors=True), timeout
        self._workers = [_Worker(sent.getvalue(), Path(self._folder.name, str(n))) for n in range(count)]

    def __len__(self) -> int:
        return len(self._workers)

    def close(self) -> None:
        closing = []
        for worker in self._workers:
            with suppress(BrokenExecutor):
                closing += [worker.executor.submit(_close)] if worker.executor else []
        wait(closing, self.timeout)
        for worker in self._workers:
            worker.kill()
            worker.pulse.release()
        self._folder.cleanup()

    def run(
        self, groups: list[np.ndarray], piece_of: Callable[[np.ndarray], Chunk]
    ) -> Iterator[tuple[np.ndarray, Outcomes]]:
        """Each group of episodes with its outcomes, as they come. An episode that stops its worker comes alone."""
        waiting, free = deque(groups), self._workers[::-1]
        busy: dict[Future[Outcomes | str], tuple[_Worker, np.ndarray]] = {}
        try:
            while waiting or busy:
                while waiting and free:
                    worker, group = free.pop(), waiting.popleft()
                    busy[worker.begin(piece_of(group))] = worker, group
                began = time.monotonic()
                done = wait(busy, _POLL, FIRST_COMPLETED).done
                waited = min(time.monotonic() - began, 2 * _POLL)  # the time that a laptop slept does not count
                for future, (worker, group) in list(busy.items()):
                    if future not in done and not worker.has_hung(waited, self.timeout):
                        continue
                    if future in done and not isinstance(future.exception(), BrokenExecutor):
                        if isinstance(outcomes := future.result(), str):
                            raise InputError(f"The simulator cannot be set up in a worker process.\n{outcomes}")
                        worker.false_starts = 0
                        yield group, outcomes
                    else:
                        lost = self._lost(worker, group, CRASHED if future in done else HUNG)
                        if len(rest := np.setdiff1d(group, lost[0])):
                            waiting.appendleft(rest)
                        yield lost
                    del busy[future]
                    free.append(worker)
        finally:
            for worker, _ in busy.values():
                worker.kill()

    def _lost(self, worker: _Worker, group: np.ndarray, ending: int) -> tuple[np.ndarray, Outcomes]:
        """The episode that was running when the worker stopped, if any was."""
        worker.kill()
        error = (
            "The process crashed." if ending == CRASHED else f"There was no answer for {self.timeout:g} s (timeout=)."
        )
        culprit = group[:0] if worker.pulse[0] == BETWEEN else group[[worker.pulse[0]]]
        worker.false_starts += not len(culprit)
        if worker.false_starts >= _MOST_FALSE_STARTS:
            raise InputError(f"The simulator cannot be set up in a worker process. {error}")
        results = np.array([(np.nan, 0, ending, np.nan, np.nan)] * len(culprit), RESULT)
        return culprit, Outcomes(results, np.array(np.nan), dict.fromkeys(range(len(culprit)), error))
