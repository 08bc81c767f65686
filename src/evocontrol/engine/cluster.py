"""Running jobs on a Dask cluster. Results are those of one process, bit for bit."""

from __future__ import annotations

import logging
from collections.abc import Iterator
from contextlib import ExitStack, contextmanager
from itertools import pairwise
from typing import Any

import numpy as np

from evocontrol.engine import cpu
from evocontrol.engine.blocks.base import Block
from evocontrol.engine.episodes import NO_RECORDS, Episodes, Job
from evocontrol.engine.loop import ClosedLoop
from evocontrol.engine.threads import thread_count
from evocontrol.errors import InputError, extra

WORTH_SENDING = 3e9  # operations; a smaller job is done here sooner than its messages travel
_MOST_KEPT = 32  # programs on the cluster
_CONNECT_SECONDS = 10


@contextmanager
def connected(cluster: Any) -> Iterator[Any]:
    """A Dask client, from one that exists, a scheduler's address, or "local" for a worker on each core here."""
    distributed = extra("distributed", "cluster")
    with ExitStack() as stack:
        if isinstance(cluster, distributed.Client):
            yield cluster
            return
        if not isinstance(cluster, str):
            raise InputError(f"cluster must be a Dask Client, a scheduler's address or 'local', but is {cluster!r}.")
        if cluster == "local":
            local = distributed.LocalCluster(
                n_workers=thread_count(None), threads_per_worker=1, host="127.0.0.1", dashboard_address=None,
                scheduler_kwargs={"dashboard_address": "127.0.0.1:0"}, silence_logs=logging.ERROR,
            )  # fmt: skip
            cluster = stack.enter_context(local)
        try:
            client = distributed.Client(cluster, timeout=_CONNECT_SECONDS, set_as_default=False)
        except (OSError, ValueError) as error:
            raise InputError(f"Cannot reach a Dask scheduler at {cluster}: {error}") from None
        yield stack.enter_context(client)


def gathered(client: Any, futures: list[Any]) -> list[Any]:
    """The results. Dask runs a lost worker's tasks again on another, so only a lasting fault gets here."""
    from concurrent.futures import CancelledError

    from distributed import KilledWorker

    try:
        return list(client.gather(futures))
    except (KilledWorker, CancelledError, OSError, ImportError) as error:
        raise InputError(f"The cluster could not do the work: {error}. Each worker needs this evocontrol.") from None


class Cluster:
    """Splits a job among the workers' threads: by candidates, or by scenarios if there are too few of those."""

    def __init__(self, client: Any) -> None:
        self.client = client
        self._programs: dict[tuple[ClosedLoop, Block], Any] = {}

    def run(self, job: Job) -> Episodes | None:
        if job.work < WORTH_SENDING:
            return None
        count, each = job.shape
        slots = [worker for worker, threads in self.client.nthreads().items() for _ in range(threads)]
        if not slots:
            return None
        by_candidate = job.paired or count >= min(4 * len(slots), each)
        size = count if by_candidate else each
        futures = []
        edges = np.linspace(0, size, min(len(slots), size) + 1).astype(int)
        for worker, (low, high) in zip(slots, pairwise(edges), strict=False):
            rows, part = job.rows[low:high] if by_candidate else job.rows, slice(None)
            if job.paired or not by_candidate:
                part = slice(low * each, high * each) if job.paired else slice(low, high)
            piece = rows, job.scenarios.take(part), job.paired, job.horizon, job.real
            # Left to itself, Dask would queue every piece on the worker that already holds the program.
            place = {"workers": [worker], "allow_other_workers": True}
            futures.append(self.client.submit(_run_piece, self._program(job), _Whole(piece), pure=False, **place))
        pieces = zip(*gathered(self.client, futures), strict=True)
        metrics, steps, outcome = (np.concatenate(arrays, axis=-2 if by_candidate else -1) for arrays in pieces)
        return Episodes(metrics, steps, outcome, NO_RECORDS, job.step_work)

    def _program(self, job: Job) -> Any:
        """The graphs as a result that workers keep, so that each receives and compiles them once."""
        key = job.loop, job.block
        if key not in self._programs:
            if len(self._programs) >= _MOST_KEPT:
                del self._programs[next(iter(self._programs))]
            self._programs[key] = self.client.submit(_Whole.opened, _Whole(key), pure=False)
        return self._programs[key]


class _Whole:
    """Keeps Dask from looking for tasks inside a tuple, and from rebuilding it."""

    def __init__(self, content: Any) -> None:
        self.content = content

    def opened(self) -> Any:
        return self.content


def _run_piece(program: tuple[ClosedLoop, Block], piece: _Whole) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
    episodes = cpu.run(Job(*program, *piece.opened()), threads=1)
    return episodes.metrics, episodes.steps, episodes.outcome
