"""Runs saved in each released format. They are never made again: every later version must open them as they are."""

import json
import shutil
from pathlib import Path

import pytest

import evocontrol as ec

SEARCHES = {"pid": ec.CMAES(population=8), "network": ec.NEAT(population=8), "formula": ec.GP(population=16)}
FAMILIES = {"pid": ec.PID(), "network": ec.Network(), "formula": ec.Formula()}
RUNS = sorted(path.parent for path in Path(__file__).parent.glob("*/*/summary.json"))


@pytest.mark.parametrize("folder", RUNS, ids=lambda path: f"{path.parent.name}-{path.name}")
def test_a_saved_run_opens_computes_the_same_and_resumes(folder, tmp_path):
    result = ec.Result.load(folder)
    expected = json.loads((folder.parent / "expected.json").read_text())[folder.name]
    assert [result.controller.act([0.9, 0.1 * k, 1])[0] for k in range(3)] == pytest.approx(expected, rel=1e-12)
    again = ec.validate(result.problem, result.controller, baselines=False, tolerances=False)
    assert again.cost == pytest.approx(result.cost, rel=0.01)

    copy = shutil.copytree(folder, tmp_path / "run")
    given = result.problem, FAMILIES[folder.name], SEARCHES[folder.name]
    resumed = ec.evolve(*given, generations=3, out=copy, resume=True, report=False)
    assert (len(resumed.history), resumed.history[:2]) == (3, result.history)
