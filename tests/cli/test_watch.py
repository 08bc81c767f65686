import json
import sys

import pytest
from PIL import Image

import evocontrol as ec
from evocontrol.cli.main import main


@pytest.fixture(scope="module")
def folder(tmp_path_factory):
    plant = ec.Plant(lambda t, x, u, p: [1.0 + 0 * u.f], states=["a"], inputs=["f"])
    problem = ec.Problem(plant, dt=0.1, duration=1, fail=lambda s: s.x.a > 2.45, minimize=ec.Effort("f"))
    return ec.evolve(problem, generations=1).save(tmp_path_factory.mktemp("run"), report=False)


@pytest.fixture
def run(monkeypatch, capsys):
    def command(*words):
        monkeypatch.setattr(sys, "argv", ["evocontrol", *map(str, words)])
        with pytest.raises(SystemExit) as ended:
            main()
        return ended.value.code, *capsys.readouterr()

    return command


@pytest.mark.skipif(sys.platform != "linux", reason="other systems always have a display")
def test_with_no_display_watch_says_what_to_do_and_that_works(run, folder, tmp_path, monkeypatch):
    for name in ("DISPLAY", "WAYLAND_DISPLAY", "SDL_VIDEODRIVER", "SDL_VIDEO_DRIVER"):
        monkeypatch.delenv(name, raising=False)
    status, _, errors = run("watch", folder)
    assert (status, errors.count("\n")) == (2, 1)
    assert "--save run.gif" in errors
    assert "no display" in run("play", "cartpole")[2]

    monkeypatch.setitem(sys.modules, "pygame", None)
    assert run("watch", folder, "--worst", "--save", tmp_path / "run.gif")[0] == 0
    with Image.open(tmp_path / "run.gif") as gif:
        assert gif.n_frames > 20


def test_report_writes_the_page_of_an_infeasible_run(run, folder):
    status, output, _ = run("report", folder, "--thorough", "--json")
    assert (status, json.loads(output)) == (0, {"report": str(folder / "report.html")})
    page = (folder / "report.html").read_text(encoding="utf-8")
    assert "NOT FEASIBLE" in page
    assert "failed at 2.5 s" in page
    assert run("report", folder / "nothing")[0] == 2
