"""A finished run stays whole until its replacement is, whenever the process dies and whatever holds its files open."""

import errno
import itertools
import json
import os
import shutil
from contextlib import contextmanager
from pathlib import Path

import pytest

import evocontrol as ec
from evocontrol.files import write_bytes
from evocontrol.run import folder as files

PLANT = ec.Plant(lambda t, x, u, p: [u.u], discrete=True, states={"x": 0.0}, inputs={"u": ec.Actuator()})
PROBLEM = ec.Problem(PLANT, dt=1, duration=1, minimize=-ec.Final("x"), require=ec.Effort() <= 9)
LAW = ec.Law(lambda f, g, m: [g.level], genes={"level": (0, 10)})
OVEN = Path(__file__).parents[2] / "examples" / "oven_log.csv"


def evolve(**options):
    return ec.evolve(PROBLEM, LAW, **{"generations": 3, "report": False, **options})


def essence(result):
    return result.controller, len(result.history), result.cost, result.seed, sorted(result.details)


def visible(folder):
    return {path.name: path.read_bytes() for path in folder.iterdir() if not path.name.startswith(".")}


@pytest.fixture
def old(tmp_path):
    evolve(generations=2, seed=5, out=tmp_path / "run")
    (tmp_path / "run" / files.REPORT).write_text("of the old run")
    return tmp_path / "run"


@contextmanager
def deaths(folder):
    """Gives a list that fills with copies of the folder: as a kill before each change to it would leave it."""
    copies = []

    def copying(change):
        def call(*arguments, **options):
            copies.append(shutil.copytree(folder, folder.with_name(f"killed-{len(copies)}")))
            return change(*arguments, **options)

        return call

    with pytest.MonkeyPatch.context() as patch:
        for name in ("replace", "unlink", "rmdir"):
            patch.setattr(os, name, copying(getattr(os, name)))
        yield copies


def assert_old_then_new(copies, before, after):
    found = [essence(ec.Result.load(copy)) for copy in copies]
    assert [key for key, _ in itertools.groupby(found)] == [essence(before), essence(after)]
    for copy, (controller, *_) in zip(copies, found, strict=True):
        assert ec.load(copy) == controller
        if (copy / files.SUMMARY).exists():  # what a script that reads the files itself sees
            law = json.loads((copy / files.SUMMARY).read_bytes())["law"]
            assert law == json.loads((copy / files.CONTROLLER).read_bytes())["law"]


@pytest.mark.parametrize("names_start", [True, False])
def test_going_on_in_a_runs_own_folder_survives_a_kill_at_any_moment(old, names_start):
    before, untouched = ec.Result.load(old), visible(old)
    with deaths(old) as copies:
        after = evolve(start=old, out=old, overwrite=True)
    assert_old_then_new(copies, before, after)
    assert sorted(visible(old)) == sorted(set(files.RUN_FILES) - {files.REPORT})
    assert all(visible(copy) == untouched for copy in copies if ec.Result.load(copy).seed == before.seed)
    for copy in [*copies[1:], old]:  # the first is from before the first checkpoint
        assert essence(evolve(start=copy if names_start else None, out=copy, resume=True)) == essence(after)
        assert essence(ec.Result.load(copy)) == essence(after) and not (copy / ".replacement").exists()


def test_a_resumed_run_keeps_its_earlier_result_until_the_next(old):
    before = ec.Result.load(old)
    with deaths(old) as copies:
        after = evolve(generations=9, seed=5, out=old, resume=True)
    assert_old_then_new(copies, before, after)


def test_saving_over_a_run_survives_a_kill_and_leaves_none_of_its_files(old):
    before, after = ec.Result.load(old), evolve()
    with deaths(old) as copies:
        after.save(old, overwrite=True, report=False)
    assert_old_then_new(copies, before, after)
    for copy in copies:
        if ec.Result.load(copy).seed == before.seed:
            assert len(evolve(seed=5, out=copy, resume=True).history) == 3
            assert files.CHECKPOINT in visible(copy)
        else:
            with pytest.raises(ec.InputError, match="no checkpoint"):
                evolve(out=copy, resume=True)
            assert files.REPORT not in visible(copy)


def test_a_tuning_replaces_a_run_only_together_with_its_fit(old):
    before = ec.Result.load(old)
    with deaths(old) as copies:
        after = ec.tune(OVEN, family=ec.PI(), out=old, overwrite=True, report=False)
    assert "fit" in after.details
    assert_old_then_new(copies, before, after)


@pytest.mark.parametrize("way", ["evolve", "save"])
def test_a_disk_that_fills_at_any_write_leaves_the_old_run(old, way, monkeypatch):
    untouched, other, room = visible(old), evolve(), [0]

    def fsync(descriptor):
        room[0] -= 1
        if room[0] < 0:
            raise OSError(errno.ENOSPC, os.strerror(errno.ENOSPC))

    monkeypatch.setattr(os, "fsync", fsync)
    for writes in itertools.count():
        room[0] = writes
        try:
            evolve(out=old, overwrite=True) if way == "evolve" else other.save(old, overwrite=True, report=False)
            break
        except ec.InputError as error:
            assert "No space left" in str(error) and visible(old) == untouched
    assert writes > 4 and essence(ec.Result.load(old)) == essence(other)


def test_a_replacement_that_never_wrote_a_checkpoint_does_not_inherit_one(old, monkeypatch):
    def pressed_twice(checkpoints):
        raise KeyboardInterrupt

    monkeypatch.setattr("evocontrol.run.checkpoint.Checkpoints.save", pressed_twice)
    evolve(out=old, overwrite=True)
    assert not files.latest_checkpoint(old).exists()


def test_an_unfinished_replacement_is_not_dropped_for_the_run_before_it(old):
    with pytest.raises(ZeroDivisionError):
        evolve(out=old, overwrite=True, callback=lambda record: 1 / 0)
    with pytest.raises(ec.InputError, match=r"seed was 0, and is 5.*deleting .*\.replacement"):
        evolve(seed=5, out=old, resume=True)
    shutil.rmtree(old / ".replacement")
    assert len(evolve(seed=5, out=old, resume=True).history) == 3


def test_another_start_is_still_a_change(old):
    evolve(start=old, out=old, overwrite=True)
    with pytest.raises(ec.InputError, match="start was"):
        evolve(start=evolve(seed=9), out=old, resume=True)


def sweep(limits, **options):
    return ec.sweep(
        PROBLEM, "effort", limits, LAW, ec.CMAES(least_population=32), **{"generations": 2, "report": False, **options}
    )


@pytest.mark.slow
def test_a_sweep_stays_whole_until_its_replacement_is_and_that_resumes(tmp_path):
    folder = tmp_path / "sweep"
    before = sweep([1, 4], out=folder, seed=5)
    (folder / "limit_4.0" / files.REPORT).write_text("of the old run")
    with deaths(folder) as copies:
        after = sweep([1, 4], out=folder, overwrite=True)
    found = [[essence(ec.Result.load(copy / f"limit_{limit}")) for limit in (1.0, 4.0)] for copy in copies]
    expected = [list(map(essence, done.results)) for done in (before, after)]
    assert [key for key, _ in itertools.groupby(found)] == expected
    for curve in filter(Path.exists, (copy / files.SWEEP for copy in copies)):
        for point in json.loads(curve.read_bytes())["points"]:
            assert json.loads((curve.parent / point["folder"] / files.SUMMARY).read_bytes())["cost"] == point["cost"]
    for copy in copies[4::7]:
        assert sweep([1, 4], out=copy, resume=True).curve == after.curve
        assert sorted(visible(copy / "limit_4.0")) == sorted(set(files.RUN_FILES) - {files.REPORT})
        assert essence(ec.Result.load(copy / "limit_4.0")) == expected[1][1]


def test_ctrl_c_in_a_sweep_does_not_trade_a_whole_one_for_a_part(tmp_path, caplog):
    def interrupt(record):
        raise KeyboardInterrupt

    sweep([1, 4], out=tmp_path, seed=5)
    curve = (tmp_path / files.SWEEP).read_bytes()
    assert sweep([1, 4], out=tmp_path, overwrite=True, callback=interrupt).limits == (1,)
    assert (tmp_path / files.SWEEP).read_bytes() == curve and "--resume" in caplog.text
    assert sweep([1, 4], out=tmp_path, resume=True).curve == sweep([1, 4]).curve
    assert ec.Result.load(tmp_path / "limit_4.0").seed == 0


@pytest.fixture
def held(monkeypatch):
    """A set of files that are open in another program. As on Windows, they cannot be moved, replaced or removed."""
    paths = set()

    def refusing(change):
        def call(*arguments, **options):
            if any(Path(path) in paths and Path(path).exists() for path in arguments):
                raise PermissionError(errno.EACCES, "Access is denied")
            return change(*arguments, **options)

        return call

    monkeypatch.setattr("evocontrol.files._WAITS", (0,))
    for name in ("replace", "unlink"):
        monkeypatch.setattr(os, name, refusing(getattr(os, name)))
    return paths


@pytest.mark.parametrize("name", files.RUN_FILES)
@pytest.mark.parametrize("options", [{"overwrite": True}, {"resume": True, "seed": 5}], ids=["overwrite", "resume"])
def test_a_file_that_is_held_open_does_not_end_a_run(old, held, name, options, monkeypatch):
    monkeypatch.setattr(ec.Result, "report", lambda result, path: write_bytes(path, b"a page, drawn quickly"))
    held.add(old / name)
    result = evolve(generations=6, out=old, report=True, **options)
    assert essence(ec.Result.load(old)) == essence(result) and ec.load(old) == result.controller
    held.clear()
    seen = []
    evolve(generations=7, seed=result.seed, out=old, resume=True, callback=lambda r: seen.append(r.generation))
    assert seen == [7] and not (old / ".replacement").exists()


def test_checkpoints_go_on_while_a_reader_never_lets_go(old, held, caplog):
    held.add(old / files.CHECKPOINT)
    for generations in (3, 4):
        seen = []
        evolve(generations=generations, seed=5, out=old, resume=True, callback=seen.append)
        assert [record.generation for record in seen] == [generations]
    held.add(files.latest_checkpoint(old))
    assert len(evolve(generations=5, seed=5, out=old, resume=True).history) == len(ec.Result.load(old).history) == 5
    assert "a checkpoint was skipped" in caplog.text


def test_a_curve_that_is_held_open_does_not_end_a_sweep(tmp_path, held):
    held.add(tmp_path / files.SWEEP)
    assert sweep([1, 4, 9], out=tmp_path).limits == (1, 4, 9)
    held.clear()
    sweep([1, 4, 9], out=tmp_path, resume=True)
    assert len(json.loads((tmp_path / files.SWEEP).read_bytes())["points"]) == 3
