import errno
import os
import re
import shutil
import zipfile
from dataclasses import replace

import numpy as np
import pytest

import evocontrol as ec
from evocontrol.controllers.formula.trees import VARIABLE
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


def altered(folder, name, change):
    with np.load(folder / files.CHECKPOINT) as archive:
        arrays = dict(archive)
    name = name if name in arrays else f"0.{name}"  # of the race's first entrant
    np.savez(folder / files.CHECKPOINT, **{**arrays, name: change(arrays[name])})


@pytest.mark.parametrize(
    ("name", "change"),
    [
        ("searcher.gaussian.mean", lambda mean: mean[1:]),
        ("searcher.gaussian.mean", lambda mean: mean[None]),
        ("selection.champion.candidate", lambda champion: champion[0]),
        ("selection.champion.candidate", lambda champion: champion[1:]),
        ("leader", lambda leader: leader[1:]),
        ("selection._hard", lambda hard: np.array([0.5])),
        ("selection._hard", lambda hard: np.array([10**9])),
    ],
)
def test_arrays_that_do_not_fit_together_are_refused(name, change, folder):
    altered(folder, name, change)
    with pytest.raises(ec.InputError, match="damaged"):
        ec.evolve(*RUNS["cmaes"], generations=3, out=folder, resume=True)


@pytest.mark.parametrize("name", ["leader", "selection.champion.candidate"])
def test_a_saved_formula_cannot_make_the_kernel_read_outside_its_memory(name, tmp_path):
    ec.evolve(*RUNS["gp"], generations=1, out=tmp_path, report=False)
    altered(tmp_path, name, lambda row: np.r_[VARIABLE, 1e9, np.zeros(len(row) - 2)])
    with pytest.raises(ec.InputError, match="damaged: a formula has an unknown variable"):
        ec.evolve(*RUNS["gp"], generations=1, out=tmp_path, resume=True)


def test_a_saved_count_cannot_fill_the_memory(folder):
    def doubled(manifest):
        return np.frombuffer(
            re.sub(rb'schedule.doublings":\d+', b'schedule.doublings":40', manifest.tobytes()), np.uint8
        )

    altered(folder, "manifest", doubled)
    assert len(ec.evolve(*RUNS["cmaes"], generations=3, out=folder, resume=True, report=False).history) == 3


@pytest.mark.parametrize("name", ["_homes", "_genomes.bounds"])
def test_saved_genomes_cannot_fill_the_memory(name, tmp_path):
    ec.evolve(*RUNS["neat"], generations=1, out=tmp_path, report=False)
    altered(tmp_path, f"searcher.{name}", lambda numbers: np.r_[numbers[:-1], 2**31])
    with pytest.raises(ec.InputError, match="damaged"):
        ec.evolve(*RUNS["neat"], generations=1, out=tmp_path, resume=True)


def test_damage_that_shows_only_in_the_last_selection_is_refused(folder):
    altered(folder, "selection._hard", lambda hard: np.zeros((1, 1), int))
    with pytest.raises(ec.InputError, match="damaged"):
        ec.evolve(*RUNS["cmaes"], generations=2, out=folder, resume=True)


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


def test_a_broken_header_or_a_swelling_archive_is_refused(folder):
    path = folder / files.CHECKPOINT
    with zipfile.ZipFile(path, "w") as archive:
        archive.writestr("manifest.npy", b"\x93NUMPY\x01\x00\x04\x00{'''")
    with pytest.raises(ec.InputError, match="damaged"):
        ec.evolve(*RUNS["cmaes"], out=folder, resume=True)
    np.savez_compressed(path, manifest=np.zeros(10**6))
    with pytest.raises(ec.InputError, match="unpacks to more"):
        ec.evolve(*RUNS["cmaes"], out=folder, resume=True)


def test_a_checkpoint_may_be_larger_than_other_files(folder, monkeypatch):
    monkeypatch.setattr("evocontrol.files.MAX_FILE_BYTES", (folder / files.CHECKPOINT).stat().st_size // 2)
    assert len(ec.evolve(*RUNS["cmaes"], generations=3, out=folder, report=False, resume=True).history) == 3


def test_resuming_nothing_says_so_and_clears_what_a_killed_process_left(tmp_path, caplog):
    (tmp_path / f".{'0a' * 16}.partial").write_bytes(b"half a checkpoint")
    (tmp_path / ".notes.partial").write_bytes(b"the user's")
    for _ in range(2):
        ec.evolve(*RUNS["cmaes"], generations=1, out=tmp_path, report=False, resume=True)
        assert caplog.messages == [f"{tmp_path} has no checkpoint to resume, so a new run begins."]
    assert [path.name for path in tmp_path.glob("*.partial")] == [".notes.partial"]


def test_another_run_with_the_same_controller_does_not_replace_one_unasked(folder):
    result, before = ec.Result.load(folder), contents(folder)
    with pytest.raises(ec.InputError, match="already holds a run"):
        replace(result, history=type(result.history)(result.history[:1])).save(folder, report=False)
    assert contents(result.save(folder, report=False)) == before
