import pytest

import evocontrol as ec
from evocontrol.files import encode, read_bytes, read_document, write_bytes, write_document


def test_a_tilde_is_the_home_folder(tmp_path, monkeypatch):
    monkeypatch.setenv("HOME", str(tmp_path / "home"))
    monkeypatch.setenv("USERPROFILE", str(tmp_path / "home"))
    monkeypatch.chdir(tmp_path)
    write_bytes("~/runs/note", b"kept")
    assert (tmp_path / "home/runs/note").read_bytes() == read_bytes("~/runs/note") == b"kept"


@pytest.mark.parametrize("path", [None, 3, "", "a\0b", {"kp": 1}])
def test_what_is_no_path_is_refused(path):
    with pytest.raises(ec.InputError, match="Expected the path"):
        read_bytes(path)


def test_a_name_that_is_not_unicode_is_still_written():
    assert encode({"name": "Pr\udcfcfung", "cost": float("inf")}) == b'{"name":"Pr?fung","cost":"inf"}'


def test_a_problem_with_friction_opens_again(tmp_path):
    """Its field has another name in files than in Python."""
    problem = ec.builtin("servo").problem.traced
    path = write_document(tmp_path / "problem.json", "problem", 1, problem)
    assert read_document(path, "problem", 1, type(problem)).motion == problem.motion != problem.dynamics
