from functools import partial
from types import SimpleNamespace

import numpy as np
import pytest

import evocontrol as ec
from evocontrol.engine.dispatch import Options
from evocontrol.problems import cartpole
from evocontrol.studies import pendulum
from evocontrol.studies.pendulum import classical, experiments, figures, learning
from evocontrol.studies.pendulum.learning import PENALTY, TIME_ONLY, learned
from evocontrol.studies.study import Study


@pytest.fixture(scope="module")
def penalised():
    return learned(PENALTY, 3, 0, Options())


def test_a_run_does_not_depend_on_the_others_or_on_threads(penalised):
    np.testing.assert_array_equal(learned(PENALTY, 1, 0, Options(threads=1)).mean[0], penalised.mean[0])
    assert (penalised.mean[0] != penalised.mean[1]).all()


def test_the_penalty_keeps_the_full_fitness_out_of_reach(penalised):
    balanced = penalised.balancers > 0
    assert ((penalised.best[balanced] > 14_350) & (penalised.best[balanced] < 14_400)).all()
    assert (penalised.best[~balanced] < 14_396).all()
    for run, generation in enumerate(penalised.generations.astype(int)):
        assert balanced[run, generation - 1]
        assert not balanced[run, : generation - 1].any()


def test_thirty_generations_of_the_penalty_calm_the_cart(penalised):
    plain = learned(TIME_ONLY, 3, 0, Options())
    assert plain.best.max() == 14_400
    assert np.median(penalised.last.fresh.travel) < np.median(plain.last.fresh.travel) / 3


def test_travel_and_chatter_are_those_of_the_motion(penalised):
    problem, winners = learning.problem(False), penalised.first
    scenario = learning.fresh_scenarios(problem, 1, 0)[0]
    run = ec.simulate(problem, winners.form.controller(winners.genomes[0]), scenario)
    assert winners.fresh.travel[0, 0] == pytest.approx(abs(np.diff(run.x.cart_position)).sum(), rel=0.02)
    assert winners.fresh.chatter[0, 0] == pytest.approx(abs(np.diff(run.u.force)).sum() / 120, rel=0.05)


def test_runs_without_any_balancer_are_reported(monkeypatch):
    monkeypatch.setattr(learning, "POPULATION", 2)
    monkeypatch.setattr(learning, "GENERATIONS", 1)
    study, found = Study("pendulum", "", 1, 0), {key: learned(key, 1, 0, Options()) for key in learning.CONDITIONS}
    for experiment in (experiments.solving, experiments.penalty, experiments.recurrence, experiments.pushes):
        experiment(study, found)
    held = [claim.claim for claim in study.claims if claim.held]
    assert len(held) == 2
    assert "consistently fails" in held[1]


@pytest.mark.slow
def test_the_whole_study_is_written(tmp_path, monkeypatch):
    monkeypatch.setattr(classical, "_EVALUATIONS", 32)
    monkeypatch.setattr(classical, "cartpole", SimpleNamespace(problem=partial(cartpole.problem, duration=6)))
    study = pendulum.run(runs=2)
    study.save(tmp_path)
    assert len(study.claims) == 12
    assert len((tmp_path / "tables" / "generations.csv").read_text().splitlines()) == 1 + 4 * 2 * figures.GENERATIONS
    assert (tmp_path / "figures" / "network-recurrent-last.svg").read_text("utf-8").startswith("<svg")
    rows = {(row["Sensors"], row["Controller"]): row for row in study.tables["classical"].records()}
    assert rows["exact", "LQR"]["Balance (%)"] == rows["noisy", "LQG"]["Balance (%)"] == 100
    assert rows["noisy", "LQG"]["Travel (m)"] < rows["noisy", "LQR"]["Travel (m)"]
