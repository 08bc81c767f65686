import json

import numpy as np
import pytest
from click.testing import CliRunner
from matplotlib.figure import Figure
from verdict_plants import lottery

import evocontrol as ec
from evocontrol.cli.main import app

LAW = ec.Law(lambda f, g, m: [g.level], genes={"level": (0, 10)})


@pytest.fixture(scope="module")
def problem():
    """The state ends at the input, and the effort is its square; so the best cost is minus the root of the limit."""
    plant = ec.Plant(lambda t, x, u, p: [u.u], discrete=True, states={"x": 0.0}, inputs={"u": ec.Actuator()})
    require = [ec.Final("x") >= 0.5, ec.Effort() <= 1, ec.Final("x") <= 8]
    return ec.Problem(plant, dt=1, duration=1, minimize=-ec.Final("x"), require=require)


@pytest.mark.slow
def test_the_curve_is_the_analytic_one_and_each_run_is_saved(problem, tmp_path):
    done = ec.sweep(problem, problem.require[1], [9, 0.1, 4, 4], LAW, generations=40, out=tmp_path)
    assert done.limits == (0.1, 4, 9)
    assert [result.feasible for result in done.results] == [False, True, True]
    assert [result.cost for result in done.results[1:]] == pytest.approx([-2, -3], rel=0.01)
    assert "misses" in str(done).splitlines()[3]
    last = json.loads((tmp_path / "sweep.json").read_text())["points"][-1]
    assert last["reached"] == pytest.approx(9, rel=0.02)
    assert "limit_9.0" in (tmp_path / "report.html").read_text(encoding="utf-8")
    assert ec.load(tmp_path / last["folder"]) == done.results[-1].controller
    with pytest.raises(ec.InputError, match="already holds a sweep"):
        ec.sweep(problem, "effort", [1], LAW, out=tmp_path)


def test_a_start_that_leads_into_a_poor_optimum_does_not_decide_a_looser_limit(problem):
    """Up to 1, the best is at 0.5. A search from there has nothing to gain nearby, and a fresh one finds 8."""
    cost = ec.Final(lambda s: np.minimum((s.x.x - 0.5) ** 2, 0.05 * (s.x.x - 8) ** 2 - 1))
    done = ec.sweep(problem.replace(minimize=cost, require=ec.Final("x") <= 1), "1", [1, 10], LAW, generations=15)
    assert [result.cost for result in done.results] == pytest.approx([0, -1], abs=1e-3)
    assert done.results[1].start is None


def test_a_tighter_limits_controller_is_gone_on_from_and_saved_if_that_does_better(problem, tmp_path):
    """Only the tight limit leads into a narrow well near 0. Without it, the search follows the slope to 10."""
    cost = ec.Final(lambda s: -0.01 * s.x.x - (s.x.x < 0.001))
    trap = problem.replace(minimize=cost, require=ec.Final("x") <= 1)
    law = ec.Law(lambda f, g, m: [np.clip(abs(g.level - 0.5), 0, 10)], genes={"level": (0, 40)})
    settings = {"generations": 40, "out": tmp_path, "report": False}
    assert ec.evolve(trap.replace(require=ec.Final("x") <= 20), law, generations=40).cost > -0.2
    done = ec.sweep(trap, "1", [0.001, 20], law, **settings)
    assert [result.cost for result in done.results] == pytest.approx([-1, -1], abs=1e-3)
    assert ec.load(tmp_path / "limit_20.0") == done.results[1].controller
    assert ec.sweep(trap, "1", [0.001, 20], law, resume=True, **settings).curve == done.curve


def test_the_report_draws_the_curve_and_can_be_written_from_the_folder(problem, tmp_path):
    named = problem.replace(require=[problem.require[0], ec.Effort().named("<i>$fuel$") <= 1])
    done = ec.sweep(named, "<i>", [0.1, 4, 9], LAW, generations=10, out=tmp_path, report=False)
    line, _, missed = ec.view.plot_trade_off(done, Figure().add_subplot()).lines
    assert line.get_xydata().tolist() == [[4, done.results[1].cost], [9, done.results[2].cost]]
    assert missed.get_xdata().tolist() == [0.1]
    assert CliRunner().invoke(app, ["report", str(tmp_path)]).exit_code == 0
    page = (tmp_path / "report.html").read_text(encoding="utf-8")
    assert "Feasible at 2 of 3 limits" in page and "&lt;i&gt;$fuel$ at most" in page and "<i>$" not in page


@pytest.mark.parametrize(
    ("name", "number"), [("effort", 1), (ec.Effort(), 1), (ec.Effort() <= 7, 1), ("1", 0), ("Final('x') <=", 2)]
)
def test_a_requirement_is_found_by_what_a_user_has_to_hand(problem, name, number):
    assert ec.sweep(problem, name, [3], LAW, generations=1).number == number


@pytest.mark.parametrize("seed", range(4))
def test_a_search_that_ends_on_its_limit_is_not_failed_by_rounding(problem, seed):
    result = ec.evolve(problem.replace(require=ec.Effort() <= 7), LAW, seed=seed, generations=60)
    assert result.feasible and result.cost == pytest.approx(-(7**0.5), rel=1e-4)


def test_a_lower_limit_is_swept_from_the_highest(problem):
    assert ec.sweep(problem, problem.require[0], [0.2, 0.4], LAW, generations=1).limits == (0.4, 0.2)


@pytest.mark.parametrize(
    ("name", "limits", "message"),
    [
        ("final", [1], "fits several"),
        ("overshoot", [1], "Choose from: Final"),
        ("effort", [], "empty"),
        ("effort", 3, "list of numbers"),
        ("effort", [float("nan")], "finite"),
        ("effort", range(10**9), "at most 200"),
    ],
)
def test_bad_input_is_refused(problem, name, limits, message):
    with pytest.raises(ec.InputError, match=message):
        ec.sweep(problem, name, limits, LAW)


def test_a_problem_without_requirements_has_nothing_to_sweep():
    with pytest.raises(ec.InputError, match="no requirement"):
        ec.sweep(lottery(minimize=ec.Final("x")), "x", [1])
