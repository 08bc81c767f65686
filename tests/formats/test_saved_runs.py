"""Runs saved in each released format. They are never made again: every later version must open them as they are."""

import json
import shutil
from pathlib import Path

import numpy as np
import pytest
from saved_runs import GENERATIONS, arguments, commands

import evocontrol as ec
from evocontrol.codegen.jit import host
from evocontrol.registry import FAMILIES
from evocontrol.run import checkpoint
from evocontrol.run import folder as files
from evocontrol.run.sweep import Curve
from evocontrol.view.fit import add_fit
from evocontrol.view.page import Page

HERE = Path(__file__).parent
RUNS = sorted(path.parent for path in HERE.glob("*/*/checkpoint.npz"))
QUICK = ("pid", "observer", "power-law")
DESIGNED = ("default", "hand-over", "state-feedback")


def label(folder):
    return f"{folder.parent.name}-{folder.name}"


each_run = pytest.mark.parametrize("folder", RUNS, ids=label)


def read(path):
    return json.loads(path.read_text())


def leaves(value, place=""):
    if isinstance(value, dict | list):
        for key, item in value.items() if isinstance(value, dict) else enumerate(value):
            yield from leaves(item, f"{place}/{key}")
    else:
        yield place, value


def test_the_newest_format_has_a_run_of_every_family():
    newest = [folder for folder in RUNS if folder.parent.name == str(files.FORMAT_VERSION)]
    assert {read(folder / "controller.json")["family"] for folder in newest} >= FAMILIES.keys() - {"auto"}
    with np.load(newest[0] / "checkpoint.npz") as archive:
        assert json.loads(archive["manifest"].tobytes())["version"] == checkpoint.VERSION


@each_run
def test_a_saved_run_opens_whole_and_computes_the_same(folder, tmp_path):
    result = ec.Result.load(folder)
    assert commands(result.controller) == pytest.approx(read(folder.parent / "expected.json")[folder.name], rel=1e-12)
    result.save(tmp_path, report=False)
    for name in ("controller.json", "problem.json", "summary.json"):
        saved, again = (dict(leaves(read(place / name))) for place in (folder, tmp_path))
        changed = {place: value for place, value in saved.items() if again.get(place) != value and place != "/version"}
        for place, old in changed.items():  # version 1 had only the label to mark a default requirement
            assert (f"{again[place]} by default", again[place.replace("/label", "/origin")]) == (old, "default")


@pytest.mark.parametrize(
    "folder", [pytest.param(path, id=label(path), marks=[pytest.mark.slow] * (path.name not in QUICK)) for path in RUNS]
)
def test_a_saved_run_resumes(folder, tmp_path):
    is_designed = folder.name in DESIGNED and folder.parent.name != "1"
    if is_designed and ec.Result.load(folder).versions["processor"] != host().cpu:
        pytest.skip("its law holds a design, whose last bits depend on the processor")
    copy = shutil.copytree(folder, tmp_path / "run")
    for generations in (GENERATIONS + 1, GENERATIONS + 2):  # the second time from a checkpoint in today's format
        resumed = ec.evolve(**arguments(folder.name), generations=generations, out=copy, resume=True)
        assert (len(resumed.history), resumed.history[:GENERATIONS]) == (generations, ec.Result.load(folder).history)


@pytest.mark.slow
@each_run
def test_a_saved_controller_is_validated_exported_and_evolved_further(folder, tmp_path):
    result, problem = ec.Result.load(folder), arguments(folder.name)["problem"]
    assert result.export(tmp_path, precision="double")
    if isinstance(problem, ec.Problem):
        again = ec.validate(result.problem, result.controller, baselines=False, tolerances=False)
        assert again.cost == pytest.approx(result.cost, rel=0.05)
    family = arguments("law")["family"] if folder.name == "law" else None
    further = ec.evolve(problem, family, start=result.controller, generations=1, threads=1)
    assert further.controller.design.family == result.controller.design.family


@pytest.mark.parametrize("folder", sorted(HERE.glob("*/sweep")), ids=lambda path: path.parent.name)
def test_a_saved_sweep_opens(folder):
    points = Curve.load(folder).points
    assert [point.limit for point in points] == [0.1, 0.3]
    assert [ec.Result.load(folder / point.folder).cost for point in points] == [point.cost for point in points]


@pytest.mark.parametrize("folder", sorted(HERE.glob("*/tuned")), ids=lambda path: path.parent.name)
def test_a_tuned_run_opens_and_draws_its_fit(folder):
    result = ec.Result.load(folder)
    assert result.feasible and result.details["model"]["gain"] == pytest.approx(0.8, rel=0.01)
    add_fit(page := Page(""), result)
    assert page.html().count("<svg") == 2 and "first order" in page.html()
