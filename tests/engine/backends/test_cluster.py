import os
import sys
from functools import partial

import pytest

import evocontrol as ec
from evocontrol.engine.backends import cluster, cpu
from evocontrol.problems import cartpole

distributed = pytest.importorskip("distributed")
PROBLEM = cartpole.problem(pushed=True, duration=3)


@pytest.fixture(scope="module")
def client():
    with cluster.connected("local") as client:
        client.cluster.scale(2)
        client.wait_for_workers(2)
        yield client


@pytest.fixture(autouse=True)
def send_everything(monkeypatch):
    monkeypatch.setattr(cluster, "WORTH_SENDING", 0)


@pytest.mark.slow
@pytest.mark.parametrize("family", [ec.Linear(), ec.Network()], ids=lambda family: family.name)
def test_a_cluster_gives_the_same_run_and_compiles_once(client, family):
    compiles = []

    def count_compiles(record):
        compiles.append(client.run(lambda: cpu.compiled.cache_info()))

    spread = ec.evolve(PROBLEM, family, generations=6, cluster=client.scheduler.address, callback=count_compiles)
    alone = ec.evolve(PROBLEM, family, generations=6)
    assert (spread.controller.encoded(), spread.validation) == (alone.controller.encoded(), alone.validation)
    for worker, last in compiles[-1].items():
        first = compiles[0][worker]
        assert last.hits - first.hits >= 3


@pytest.mark.slow
def test_independent_runs_are_spread_whole(client):
    spread = ec.evolve_seeds(PROBLEM, seeds=[4, 5, 6], generations=2, cluster=client)
    assert [run.controller for run in spread] == [
        ec.evolve(PROBLEM, seed=n, generations=2).controller for n in (4, 5, 6)
    ]


def test_a_killed_worker_changes_nothing(client):
    def kill_one(record):
        if record.generation == 2:
            os.kill(min(client.run(os.getpid).values()), 9)

    spread = ec.evolve(PROBLEM, generations=5, cluster=client, callback=kill_one)
    assert spread.controller == ec.evolve(PROBLEM, generations=5).controller


def test_a_scheduler_that_is_gone_is_named(monkeypatch):
    monkeypatch.setattr(cluster, "_CONNECT_SECONDS", 0.2)
    with distributed.LocalCluster(n_workers=0, host="127.0.0.1", dashboard_address=None) as gone:
        address = gone.scheduler_address
    with pytest.raises(ec.InputError, match="Cannot reach"):
        ec.evolve(PROBLEM, cluster=address)


@pytest.mark.parametrize("version", ["0.1.0", None])
def test_a_worker_with_another_version_is_named(client, version):
    def become(version):
        if version:
            ec.__version__ = version
        else:
            sys.modules["evocontrol"] = None

    def restore(version):
        sys.modules["evocontrol"] = sys.modules["kept"]
        sys.modules["kept"].__version__ = version

    client.wait_for_workers(2)
    odd = min(client.nthreads())
    client.run(lambda: sys.modules.update(kept=ec))
    client.run(become, version, workers=[odd])
    try:
        for run in (partial(ec.evolve, PROBLEM), partial(ec.evolve_seeds, PROBLEM, seeds=range(4))):
            with pytest.raises(ec.InputError, match=f"needs evocontrol {ec.__version__}: " + (odd if version else "")):
                run(generations=2, cluster=client)
    finally:
        client.run(restore, ec.__version__)


@pytest.fixture
def threaded(monkeypatch):
    """A cluster of its own, inside this process."""
    monkeypatch.setattr(cluster, "_POLL_SECONDS", 0.05)
    monkeypatch.setattr(cluster, "_NO_WORKER_SECONDS", 0.2)
    local = distributed.LocalCluster(
        n_workers=1, threads_per_worker=1, processes=False, protocol="tcp", host="127.0.0.1", dashboard_address=None,
        scheduler_kwargs={"dashboard_address": "127.0.0.1:0"},
    )  # fmt: skip
    with local, distributed.Client(local.scheduler_address, set_as_default=False) as client:
        yield local, client


def test_work_is_done_here_when_all_workers_are_gone(threaded, monkeypatch):
    (local, client), submit = threaded, cluster._submit

    def lose_the_workers_first(*arguments, **place):
        local.sync(local.workers[0].close)
        return submit(*arguments, **place)

    monkeypatch.setattr(cluster, "_submit", lose_the_workers_first)
    expected = ec.evolve(PROBLEM, generations=2).controller
    with pytest.warns(UserWarning, match="no worker"):
        assert ec.evolve(PROBLEM, generations=2, cluster=client).controller == expected
    with pytest.warns(UserWarning, match="no worker"):
        assert ec.evolve_seeds(PROBLEM, seeds=[0], generations=2, cluster=client)[0].controller == expected
