import errno
import os
import shutil

import numpy as np
import pytest

import evocontrol as ec
from evocontrol.problems import arm, cartpole
from evocontrol.run import folder as files

NOISY_ARM, SHORT_CARTPOLE = arm.problem(noise=0.02), cartpole.problem(pushed=True, duration=3)
RUNS = {
    "cmaes": (NOISY_ARM, arm.polynomial(), ec.CMAES()),
    "microbial": (NOISY_ARM, arm.polynomial(), ec.Microbial()),
    "neat": (SHORT_CARTPOLE, ec.Network(), ec.NEAT(population=40)),
    "gp": (NOISY_ARM, ec.Formula(), ec.GP(population=60)),
}


class Crash(Exception):
    pass


def crash_at(generation):
    def callback(record):
        if record.generation == generation:
            raise Crash

    return callback


@pytest.mark.parametrize("name", RUNS)
def test_a_run_that_crashed_or_finished_goes_on_exactly(name, tmp_path):
    unbroken = ec.evolve(*RUNS[name], generations=9)
    with pytest.raises(Crash):
        ec.evolve(*RUNS[name], generations=9, out=tmp_path, callback=crash_at(3))
    ec.evolve(*RUNS[name], generations=5, out=tmp_path, report=False, resume=True)
    seen = []
    resumed = ec.evolve(
        *RUNS[name],
        generations=9,
        out=tmp_path,
        report=False,
        resume=True,
        callback=lambda r: seen.append(r.generation),
    )
    assert seen == [6, 7, 8, 9]
    assert resumed.controller.encoded() == unbroken.controller.encoded()
    assert [record.best for record in resumed.history] == [record.best for record in unbroken.history]


@pytest.fixture(scope="module")
def finished(tmp_path_factory):
    folder = tmp_path_factory.mktemp("run")
    ec.evolve(*RUNS["cmaes"], generations=2, out=folder, report=False)
    return folder


@pytest.fixture
def folder(finished, tmp_path):
    return shutil.copytree(finished, tmp_path / "run")


def contents(folder):
    return {path.name: path.read_bytes() for path in folder.iterdir()}


@pytest.mark.parametrize(
    ("change", "message"),
    [
        ({"problem": arm.problem(noise=0.02, max_force=25)}, "max_force was 20.0, and is 25.0"),
        ({"problem": arm.problem(noise=0.02, tolerance=0.02)}, r"update, 0\.01 is now 0\.02"),
        ({"seed": 1}, "seed was 0, and is 1"),
        ({"search": ec.Microbial()}, "search was CMAES"),
    ],
)
def test_a_changed_run_is_refused_with_the_difference(change, message, folder):
    before = contents(folder)
    given = {"problem": NOISY_ARM, "family": arm.polynomial(), **change}
    with pytest.raises(ec.InputError, match=message):
        ec.evolve(**given, out=folder, resume=True)
    assert contents(folder) == before


def test_a_full_disk_is_named_and_damages_nothing(folder, monkeypatch):
    def full(descriptor):
        raise OSError(errno.ENOSPC, os.strerror(errno.ENOSPC))

    before = contents(folder)
    monkeypatch.setattr(os, "fsync", full)
    with pytest.raises(ec.InputError, match="No space left"):
        ec.evolve(*RUNS["cmaes"], generations=4, out=folder, resume=True)
    assert contents(folder) == before


def test_a_folder_in_use_is_refused(folder):
    before = contents(folder)
    with files.claimed(folder, resume=True), pytest.raises(ec.InputError, match="Another process is using"):
        ec.evolve(*RUNS["cmaes"], out=folder, overwrite=True)
    assert contents(folder) == before


def test_a_damaged_checkpoint_is_refused(folder):
    path = folder / files.CHECKPOINT
    whole = path.read_bytes()
    for damaged in (b"", whole[: len(whole) // 2], whole[:200] + b"\xff" * 50 + whole[250:]):
        path.write_bytes(damaged)
        with pytest.raises(ec.InputError, match="damaged"):
            ec.evolve(*RUNS["cmaes"], out=folder, resume=True)
    np.savez(path, manifest=np.array([print], dtype=object))
    with pytest.raises(ec.InputError, match="damaged"):
        ec.evolve(*RUNS["cmaes"], out=folder, resume=True)
