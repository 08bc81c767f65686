"""Running jobs on a Dask cluster. On like processors, results are those of one process, bit for bit."""

from __future__ import annotations

import logging
import time
import warnings
from collections.abc import Callable, Iterator
from concurrent.futures import CancelledError, ThreadPoolExecutor, wait
from contextlib import ExitStack, contextmanager, suppress
from functools import lru_cache, partial
from itertools import pairwise
from typing import Any

import cloudpickle
import numpy as np

from evocontrol import __version__
from evocontrol.engine.backends import cpu
from evocontrol.engine.backends.threads import thread_count
from evocontrol.engine.blocks.base import Block
from evocontrol.engine.closed_loop import ClosedLoop
from evocontrol.engine.jobs import NO_RECORDS, Episodes, Job
from evocontrol.errors import InputError, extra

WORTH_SENDING = 3e9  # operations; a smaller job is done here sooner than its messages travel
_MOST_KEPT = 32  # programs on the cluster
_CONNECT_SECONDS = 10  # that a scheduler has to answer
_NO_WORKER_SECONDS = 30  # long enough for Dask to start a crashed worker again
_POLL_SECONDS = 1.0  # between looks at whether any worker is left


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


def _submit(client: Any, call: Callable[..., Any], *futures: Any, **place: Any) -> Any:
    """`call` of the futures' results, on a worker that has this version of evocontrol.

    Any worker may take it, even one that joins later, so the check goes with it. Dask sends a local function whole
    and the call as bytes, so nothing is loaded from another version before that.
    """

    def checked(version: str, pickled: bytes, *given: Any) -> Any:
        import pickle

        import distributed

        import evocontrol

        if evocontrol.__version__ != version:
            raise ImportError(f"{distributed.get_worker().address} has evocontrol {evocontrol.__version__}")
        return pickle.loads(pickled)(*given)

    return client.submit(checked, __version__, cloudpickle.dumps(call), *futures, pure=False, **place)


def _slots(client: Any) -> list[str]:
    """A worker's address for each of its threads."""
    try:
        return [worker for worker, threads in client.nthreads().items() for _ in range(threads)]
    except (OSError, RuntimeError) as error:
        raise InputError(f"The Dask scheduler no longer answers: {error}") from None


def _gathered(client: Any, futures: list[Any]) -> list[Any] | None:
    """The results, or None if the cluster stays without workers. Dask gives a lost worker's tasks to another."""
    from distributed import KilledWorker

    with ThreadPoolExecutor(1) as thread:
        gathering, last_seen = thread.submit(client.gather, futures), time.monotonic()
        try:
            while not wait([gathering], _POLL_SECONDS).done:
                if _slots(client):
                    last_seen = time.monotonic()
                elif time.monotonic() - last_seen > _NO_WORKER_SECONDS:
                    warnings.warn(
                        f"The cluster has had no worker for {_NO_WORKER_SECONDS} s, so its work is done here.",
                        stacklevel=1,
                    )
                    return None
            return list(gathering.result())
        except ImportError as error:
            raise InputError(f"Each worker of the cluster needs evocontrol {__version__}: {error}.") from None
        except (KilledWorker, CancelledError, OSError) as error:
            raise InputError(f"The cluster could not do the work: {error}.") from None
        finally:
            if not gathering.done():
                with suppress(OSError, RuntimeError):  # without a scheduler, Dask cancels them itself
                    client.cancel(futures)


def run_each(client: Any, calls: list[Callable[[], Any]]) -> list[Any]:
    """The calls' results, each from a worker."""
    return _gathered(client, [_submit(client, call) for call in calls]) or [call() for call in calls]


class Cluster:
    """Splits a job among the workers' threads: by candidates, or by scenarios if there are too few of those."""

    def __init__(self, client: Any) -> None:
        self.client = client
        self._programs: dict[tuple[ClosedLoop, Block], Any] = {}

    def run(self, job: Job) -> Episodes | None:
        if job.work < WORTH_SENDING or not (slots := _slots(self.client)):
            return None
        count, each = job.shape
        by_candidate = job.paired or count >= min(4 * len(slots), each)
        size = count if by_candidate else each
        futures = []
        edges = np.linspace(0, size, min(len(slots), size) + 1).astype(int)
        for worker, (low, high) in zip(slots, pairwise(edges), strict=False):
            rows, part = job.rows[low:high] if by_candidate else job.rows, slice(None)
            if job.paired or not by_candidate:
                part = slice(low * each, high * each) if job.paired else slice(low, high)
            piece = partial(_run_piece, (rows, job.scenarios.take(part), job.paired, job.horizon, job.real))
            # Left to itself, Dask would queue every piece on the worker that already holds the program.
            futures.append(_submit(self.client, piece, self._program(job), workers=[worker], allow_other_workers=True))
        if (pieces := _gathered(self.client, futures)) is None:
            return None
        axis = -2 if by_candidate else -1
        metrics, steps, outcome = (np.concatenate(arrays, axis) for arrays in zip(*pieces, strict=True))
        return Episodes(metrics, steps, outcome, NO_RECORDS, job.step_work)

    def _program(self, job: Job) -> Any:
        """The pickled graphs as a result that workers keep, so that each receives and compiles them once."""
        key = job.loop, job.block
        if key not in self._programs:
            if len(self._programs) >= _MOST_KEPT:
                del self._programs[next(iter(self._programs))]
            self._programs[key] = self.client.submit(bytes, cloudpickle.dumps(key), pure=False)
        return self._programs[key]


_unpickled = lru_cache(_MOST_KEPT)(cloudpickle.loads)


def _run_piece(piece: tuple[Any, ...], program: bytes) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
    episodes = cpu.run(Job(*_unpickled(program), *piece), threads=1)
    return episodes.metrics, episodes.steps, episodes.outcome
