import json

import numpy as np
import pytest
from click.testing import CliRunner
from scipy.optimize import linprog

import evocontrol as ec
from evocontrol.cli.main import app
from evocontrol.engine.dispatch import Options
from evocontrol.problems import arm
from evocontrol.studies.arm import generic
from evocontrol.studies.arm.learning import ArmCondition, ArmExperiments, Learning, Motion, problem
from evocontrol.studies.arm.limit import least_steps, least_total


def can_stop(steps, mass, distance, dt):
    rows = np.array([dt**2 * (steps - np.arange(steps) - 0.5), np.full(steps, dt)]) / mass
    ends = [distance + 0.01, 0.01, 0.01 - distance, 0.01]
    return linprog(np.zeros(steps), np.vstack([rows, -rows]), ends, bounds=(-20, 20)).success


@pytest.mark.parametrize("dt", [0.02, 0.2])
def test_the_least_time_is_that_of_linear_programming(dt):
    for case in arm.CASES:
        steps = least_steps(*case.values(), dt=dt)
        assert can_stop(steps, *case.values(), dt)
        assert not can_stop(steps - 1, *case.values(), dt)
    assert least_total() == pytest.approx(10.22)


def test_remembering_scores_leaves_the_tournaments_as_they_were():
    quick, plain = (
        Learning(problem(), arm.polynomial(), ec.Microbial(runs=3), np.random.default_rng(0), Options()) for _ in "ab"
    )
    quick.advance(60)
    for _ in range(60):
        costs = ec.evaluate(problem(), arm.polynomial(), plain.searcher.ask()).cost
        plain.searcher.tell(np.rint(costs.astype(float) / 0.02).sum(axis=1))
    np.testing.assert_array_equal(quick.searcher.populations, plain.searcher.populations)


def test_the_conditions_agree_with_a_separate_implementation():
    winners = ArmExperiments(50, 0, None).primary
    medians = [26.4, 21.8, 24.4, 19.7, 28.9, 23.6, 26.6, 21.0]
    np.testing.assert_allclose([np.median(w.total) for w in winners.values()], medians, rtol=0.12)
    for key, found in winners.items():
        assert found.total.min() > least_total()
        assert found.genes[:, [1, 2, 4, 5]].any() == (key.order == 3)
        assert (np.median(found.fresh) > np.median(found.total)) == key.noisy  # noisy winners were partly lucky
    best = winners[ArmCondition(3, True, False)]
    assert sum(ec.simulate(problem(), best.controller, case).cost for case in arm.CASES) == pytest.approx(
        best.total.min()
    )


def test_only_large_changes_of_sign_are_swings():
    force = np.array([20, -20, 5, -5, -20, 0.5, np.nan])
    assert Motion(force, np.array(1), np.array(True)).swings == 3


def test_the_command_writes_everything(tmp_path, monkeypatch):
    monkeypatch.setattr(generic, "_EVALUATIONS", 100)
    monkeypatch.setattr(Learning.advance, "__defaults__", (20,))
    result = CliRunner().invoke(app, ["study", "arm", "--runs", "2", "--out", str(tmp_path), "--json"])
    assert result.exit_code == 0, result.exception
    printed = json.loads(result.stdout)
    assert (len(printed["claims"]), len(printed["tables"]["conditions"])) == (19, 8)
    assert len((tmp_path / "tables" / "runs.csv").read_text("utf-8").splitlines()) == 1 + 8 * 2
    assert len(list(tmp_path.glob("figures/*.svg"))) == 11
    saved = ec.load(tmp_path / "controllers" / "order-3-cn-no-noise.json")
    total = sum(ec.simulate(problem(), saved, case).cost for case in arm.CASES)
    assert total == pytest.approx(printed["tables"]["conditions"][3]["Best (s)"], abs=0.1)


@pytest.mark.parametrize(("arguments", "message"), [(["pendulm"], "Did you mean"), (["arm", "--runs", "0"], "--runs")])
def test_bad_arguments_are_refused_before_a_folder_is_made(arguments, message, tmp_path):
    result = CliRunner().invoke(app, ["study", *arguments, "--out", str(tmp_path / "out")])
    assert isinstance(result.exception, ec.InputError)
    assert message in str(result.exception)
    assert not (tmp_path / "out").exists()
