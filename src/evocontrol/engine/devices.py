"""From the user's `device` and `cluster` to a place that runs jobs."""

from __future__ import annotations

from collections.abc import Iterator
from contextlib import contextmanager
from typing import Any

from evocontrol.engine.episodes import Runner
from evocontrol.errors import InputError, unknown_name

_DEVICES = ("cpu", "cuda")


def device_runner(device: str) -> Runner | None:
    if device not in _DEVICES:
        raise unknown_name("device", device, _DEVICES)
    if device == "cpu":
        return None
    from evocontrol.engine.cuda.runner import gpu

    return gpu()


@contextmanager
def opened_runner(device: str, cluster: Any) -> Iterator[Runner | None]:
    if cluster is None:
        yield device_runner(device)
        return
    if device != "cpu":
        raise InputError("A cluster runs on its workers' cores. Give a cluster or a device, not both.")
    from evocontrol.engine.cluster import Cluster, connected

    with connected(cluster) as client:
        yield Cluster(client)
