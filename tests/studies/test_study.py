import csv
import json

import numpy as np
import pytest

import evocontrol as ec
from evocontrol.studies.statistics import IntervalEstimate
from evocontrol.studies.study import Study


@pytest.fixture
def study():
    study = Study("small", "A small study", runs=3, seed=0)
    study.table(
        "times",
        ["Law", "Median"],
        [["a, b", IntervalEstimate(2.0, 1.0, np.inf)], ["c", IntervalEstimate(5.0, 4.0, 6.0)]],
    )
    study.claim("It works.", np.True_, "Twice.")
    study.claim("It is <quick>.", False, "Not once.")
    return study


def test_an_estimates_ends_get_columns_of_their_own(study, tmp_path):
    study.save(tmp_path)
    with (tmp_path / "tables" / "times.csv").open(newline="") as file:
        assert list(csv.reader(file))[:2] == [
            ["Law", "Median", "Median, low", "Median, high"],
            ["a, b", "2.0", "1.0", "inf"],
        ]
    summary = json.loads((tmp_path / "summary.json").read_bytes())
    assert [claim["held"] for claim in summary["claims"]] == [True, False]
    assert summary["tables"]["times"][1]["Median, low"] == 4
    assert "Did not hold: It is &lt;quick&gt;." in (tmp_path / "report.html").read_text("utf-8")


@pytest.mark.parametrize("name", ["report.html", "controller.json", "tables/times.csv"])
def test_it_replaces_files_only_on_request(study, tmp_path, name):
    (tmp_path / name).parent.mkdir(exist_ok=True)
    (tmp_path / name).write_text("mine")
    with pytest.raises(ec.InputError, match="--overwrite"):
        study.save(tmp_path)
    assert (tmp_path / name).read_text() == "mine"
    assert (study.save(tmp_path, overwrite=True) / "summary.json").exists()
