import json

import pytest
from click.testing import CliRunner

from evocontrol.cli.main import app

PROBLEM = """
import evocontrol as ec
plant = ec.Plant(
    lambda t, x, u, p: [p.gain * u.u - x.y],
    states={"y": 0.0}, inputs={"u": ec.Actuator(delay=0.2)}, params={"gain": ec.Uniform(0.9, TOP)},
)
problem = ec.Problem(
    plant, dt=0.1, duration=6, setpoints={"y": 1.0}, minimize=ec.IAE("y"), require=ec.PeakSensitivity() <= 1.6
)
family = ec.PI()
"""


@pytest.fixture
def run(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    (tmp_path / "mine.py").write_text(PROBLEM.replace("TOP", "1.1"))
    (tmp_path / "wider.py").write_text(PROBLEM.replace("TOP", "4"))
    return lambda line: CliRunner().invoke(app, line.split(), catch_exceptions=False)


@pytest.mark.slow
def test_a_saved_run_is_checked_again_without_its_problem_file(run, tmp_path):
    first = json.loads(run("evolve mine.py --generations 15 --no-report --json --out run").stdout)
    (tmp_path / "mine.py").unlink()
    again = run("validate run --json")
    found = json.loads(again.stdout)
    assert (again.exit_code, found["feasible"], found["cost"]) == (0, True, first["cost"])
    assert {"simc", "amigo", "ziegler-nichols", "lqr", "lqg"} <= {each["name"] for each in found["baselines"]}
    assert [each["name"] for each in found["tolerances"]] == ["gain", "u.delay", "y.sensor_delay"]

    harder = run("validate run --problem wider.py --scenarios 100 --no-baselines --no-tolerances")
    assert harder.exit_code == 1 and "NOT FEASIBLE on 100 unseen scenarios" in harder.stdout


@pytest.mark.slow
def test_a_looser_margin_buys_a_lower_cost(run, tmp_path):
    result = run("sweep mine.py peak-sensitivity 2 1.3 --generations 15 --json")
    tight, loose = json.loads(result.stdout)["points"]
    assert (result.exit_code, tight["limit"], tight["feasible"], loose["feasible"]) == (0, 1.3, True, True)
    assert loose["cost"] < tight["cost"] and tight["reached"] <= 1.31 < loose["reached"]
    assert (tmp_path / "runs/mine-sweep/sweep.json").exists()
