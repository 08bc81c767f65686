import io
import json
import shutil
import signal
import subprocess
import sys
from pathlib import Path

import pytest

import evocontrol as ec
from evocontrol import registry
from evocontrol.cli.destination import destination
from evocontrol.cli.main import main


@pytest.fixture
def run(tmp_path, monkeypatch, capsys):
    """Runs a command line in an empty folder, and gives its status, output and errors."""
    monkeypatch.chdir(tmp_path)

    def command(line):
        monkeypatch.setattr(sys, "argv", ["evocontrol", *line.split()])
        with pytest.raises(SystemExit) as ended:
            main()
        return ended.value.code, *capsys.readouterr()

    return command


def test_the_arm_is_solved_and_json_is_all_that_is_printed(run, tmp_path):
    status, output, errors = run("evolve arm --json --no-report")
    summary = json.loads(output)
    assert (status, summary["feasible"]) == (0, True)
    assert 10.22 <= summary["cost"] <= 13
    assert summary["evaluations"] > 0 < summary["seconds"]
    assert "generation 1:" in errors
    assert ec.load(tmp_path / "runs/arm").genes == summary["genes"]


def test_a_starter_file_runs_and_its_prints_stay_out_of_the_json(run, tmp_path):
    assert run("new mine.py")[0] == 0
    path = tmp_path / "mine.py"
    path.write_text(path.read_text() + "print('loading')\n")
    assert run("new mine.py")[0] == 2
    status, output, errors = run("evolve mine.py --json --no-report --generations 30")
    assert (status, json.loads(output)["feasible"]) == (0, True)
    assert "loading" in errors


def test_a_folder_is_never_overwritten_unasked(run, tmp_path):
    quick = "evolve arm --generations 1 --no-report"
    for _ in range(2):
        run(quick)
    assert sorted(path.name for path in (tmp_path / "runs").iterdir()) == ["arm", "arm-2"]
    before = ec.load("runs/arm")
    status, _, errors = run(f"{quick} --seed 1 --out runs/arm")
    assert (status, ec.load("runs/arm")) == (2, before)
    assert "--overwrite" in errors
    run(f"{quick} --seed 1 --out runs/arm --overwrite")
    assert ec.load("runs/arm") != before


def test_commands_that_start_together_get_their_own_folders(run):
    with destination(None, "a b") as first, destination(None, "a b") as second:
        assert (first.as_posix(), second.as_posix()) == ("runs/a-b", "runs/a-b-2")
    assert not first.exists()


def test_resume_finds_the_latest_run_after_an_earlier_one_is_deleted(run):
    quick = "evolve arm-noisy --no-report --json"
    for seed in (0, 1):
        run(f"{quick} --generations 1 --seed {seed}")
    shutil.rmtree("runs/arm-noisy")
    summary = json.loads(run(f"{quick} --generations 2 --seed 1 --resume")[1])
    assert (Path(summary["folder"]).name, summary["generations"]) == ("arm-noisy-2", 2)


def test_unmet_requirements_exit_with_1_and_still_save(run, tmp_path, caplog):
    run("new mine.py")
    path = tmp_path / "mine.py"
    path.write_text(path.read_text().replace("<= 2.0", "<= 0.05"))
    assert run("evolve mine.py --generations 3 --no-report --out here")[0] == 1
    assert not ec.Result.load("here").feasible
    assert run("export here")[0] == 0
    assert "did not meet its requirements" in caplog.text


@pytest.mark.parametrize(
    ("old", "new", "parts"),
    [
        ("return [x.speed, ", "return [", ["mine.py, line 6", "1 value for 2 states (position, speed)"]),
        ("p.drag", "p.darg", ["mine.py", "line 8", "Did you mean 'drag'"]),
        ("p.drag *", "int(x.speed) *", ["line 8", "cannot be an integer"]),
        ("Uniform(0.8, 1.2)", "Uniform(1.2, 0.8)", ["line 16", "reversed"]),
        ("dt=0.02", "dt=-0.02", ["dt must be above zero"]),
        ('ec.IAE("position")', 'ec.IAE("postion")', ["Did you mean 'position'"]),
        ("def cart(t, x, u, p):", "def cart(t, x, u, p)", ["line 6", "expected ':'"]),
        ("import evocontrol", "import no_such_module\nimport evocontrol", ["line 3", "no_such_module"]),
        ("ec.Linear()", '"pid"', ["Expected a family"]),
        ("problem = ", "task = ", ["must define `problem"]),
    ],
)
def test_a_fault_in_the_file_gets_a_short_message(old, new, parts, run, tmp_path):
    run("new mine.py")
    path = tmp_path / "mine.py"
    path.write_text(path.read_text().replace(old, new))
    status, output, errors = run("evolve mine.py")
    assert (status, output) == (2, "")
    assert all(part in errors for part in parts), errors
    assert len(errors.splitlines()) <= 4
    assert not (tmp_path / "runs").exists()


@pytest.mark.parametrize(
    ("line", "part"),
    [
        ("evolve cartpol", "Did you mean 'cartpole'"),
        ("evolve arm --family mpl", "Did you mean 'mlp'"),
        ("evolve arm --family linear --search neat", "cannot search"),
        ("evolve missing.py", "no file missing.py"),
        ("evolve arm --threads 0", "threads must be at least 1"),
        ("evolve arm --start nowhere", "nowhere"),
        ("evolve arm --seed one", "--seed"),
        ("evolve arm --evaluations 1.5", "whole number"),
        ("evolve arm --out=", "--out"),
        ("evolve oven.csv", "evocontrol tune oven.csv"),
        ("sweep arm 1", "Missing argument"),
        pytest.param(f"new {'x' * 300}", "too long", id="long name"),
    ],
)
def test_a_bad_command_line_is_named(line, part, run):
    status, _, errors = run(line)
    assert status == 2
    assert part in errors


def test_ctrl_c_before_there_is_a_result_is_not_told_as_unmet_requirements(run, tmp_path):
    (tmp_path / "mine.py").write_text("raise KeyboardInterrupt")
    assert run("evolve mine.py")[0] == 130


def test_letters_that_the_terminal_lacks_stop_nothing(run, tmp_path, monkeypatch):
    terminal = io.TextIOWrapper(io.BytesIO(), "ascii", write_through=True)
    monkeypatch.setattr(sys, "stdout", terminal)
    assert run("new ω.py")[0] == run("new θ.py --json")[0] == 0
    text, printed = terminal.buffer.getvalue().splitlines()
    assert text.startswith(rb"Wrote \u03c9.py")
    assert json.loads(printed) == {"file": "θ.py"}


def test_all_that_is_listed_exists(run):
    listing = json.loads(run("list --json")[1])
    assert all(isinstance(ec.builtin(name).problem, ec.Problem) for name in listing["problems"])
    assert all(registry.family_class(name).name == name for name in listing["families"])
    assert all(hasattr(registry.search_class(name), "start") for name in listing["searches"])
    assert all(getattr(ec, name) is not None for name in ec.__all__)


def test_help_imports_nothing_heavy():
    code = "import sys, evocontrol.cli.main; print({'numpy', 'casadi', 'llvmlite', 'rich'} & set(sys.modules))"
    assert subprocess.run([sys.executable, "-c", code], capture_output=True, text=True).stdout == "set()\n"


@pytest.mark.slow
@pytest.mark.skipif(sys.platform == "win32", reason="uses POSIX signals")
def test_a_killed_run_resumes_and_ctrl_c_saves(tmp_path):
    def start(*more):
        line = [sys.executable, "-m", "evocontrol", "evolve", "arm-noisy", "--no-report", "--json", "--resume", *more]
        process = subprocess.Popen(
            line, cwd=tmp_path, stdout=subprocess.PIPE, stderr=subprocess.PIPE, text=True,
            preexec_fn=lambda: signal.signal(signal.SIGINT, signal.SIG_DFL),
        )  # fmt: skip
        return process, next(line for line in process.stderr if line.startswith("generation"))

    process, _ = start("--seconds", "100")
    process.kill()
    process.communicate()
    process, first_line = start("--seconds", "100")
    process.send_signal(signal.SIGINT)
    summary = json.loads(process.communicate()[0])
    assert not first_line.startswith("generation 1:")
    assert "interrupted" in summary["stopped"]
    assert ec.load(tmp_path / "runs/arm-noisy").genes == summary["genes"]


def test_a_named_form_is_tuned_printed_and_kept_by_a_run_that_goes_on(run):
    assert "pid = PID(" in run("evolve process --form simple-pid,b=0 --generations 2 --out first --no-report")[1]
    again = run("evolve process --start first --generations 1 --no-report")[1]
    assert "proportional_on_measurement=True" in again
    assert "Only a PI or a PID" in run("evolve process --family mlp --form ideal")[2]
