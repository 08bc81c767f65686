import os

import pytest

import evocontrol as ec
from evocontrol.engine import cluster, cpu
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
