"""Selection on a plant whose one output is a gain times a drawn size, so that every pass rate is known exactly."""

import numpy as np
import pytest

import evocontrol as ec
from evocontrol.engine.dispatch import Options
from evocontrol.linear.source import SearchSource, Source
from evocontrol.run import plant_task as tasks
from evocontrol.run.selection import Selection

GAIN = ec.Law(lambda f, g, m: [g.gain], genes={"gain": (0.0, 2.0)})
PEAK = ec.Peak(lambda s: s.x.y)


def scaled(**specs):
    plant = ec.Plant(
        lambda t, x, u, p: [u.u * p.size], states={"y": 0.0}, inputs=["u"], params={"size": ec.Uniform(0, 1)},
        discrete=True,
    )  # fmt: skip
    return ec.Problem(plant, dt=1, duration=2, **specs)


def lag():
    plant = ec.Plant(
        lambda t, x, u, p: [p.size * u.u - x.y], states={"y": 0.0}, inputs={"u": ec.Actuator(delay=0.2)},
        params={"size": ec.Uniform(1, 2)},
    )  # fmt: skip
    return ec.Problem(plant, dt=0.1, duration=2, setpoints={"y": 1.0}, minimize=ec.IAE("y"))


def test_a_champion_of_dear_episodes_is_audited_on_more(monkeypatch):
    monkeypatch.setattr(tasks, "_SELECTION_WORK", 0)
    problem = scaled(minimize=-PEAK, require=[PEAK <= 1])
    gains = np.array([ec.evolve(problem, GAIN, seed=seed).controller.genes["gain"] for seed in range(4)])
    # The largest of 2,048 sizes leaves 0.05% above it on average, and the largest of 256 leaves 0.4%.
    assert gains.min() > 0.98
    assert np.maximum(1 - 1 / gains, 0).mean() < 0.0012


def test_a_run_that_ends_on_its_budget_does_not_call_a_failed_champion_feasible(monkeypatch):
    monkeypatch.setattr(tasks, "_SELECTION_WORK", 0)
    task = tasks.PlantTask(scaled(minimize=-PEAK, require=[PEAK <= 1]).traced, Options())
    selection = Selection(task, GAIN.bind(task.interface, task.survey), np.random.default_rng(0))
    selection.challenge(np.array([[0.99999 / selection.scenarios.table[:, 0].max()]]))
    assert selection.champion.feasible
    assert not selection.audit(is_last=True) and not selection.champion.feasible
    assert "must be <= 1" in selection.champion.missed
    selection.challenge(np.array([[0.99]]), audit=True)
    assert selection.champion.feasible and selection.champion.candidate[0] == 0.99 and not selection.champion.missed


@pytest.mark.parametrize(("pass_rate", "left_out"), [(0.999, 5), (1, 0)])
def test_the_hard_scenarios_alone_give_the_whole_sets_worst_case(pass_rate, left_out):
    task = tasks.PlantTask(scaled(minimize=PEAK.worst(), pass_rate=pass_rate).traced, Options("float64"))
    form, gain = GAIN.bind(task.interface, task.survey), np.array([[1.0]])
    selection = Selection(task, form, np.random.default_rng(0))
    selection.challenge(gain)
    expected = np.sort(selection.scenarios.table[:, 0])[-1 - left_out]
    assert selection.champion.rank.cost == expected
    assert task.score(form, gain, *selection.for_training(selection.first.take(slice(1)))).rank_keys[0, -1] == expected


@pytest.mark.slow
def test_progress_names_the_spec_that_is_missed_and_a_hopeless_run_ends(monkeypatch):
    monkeypatch.setattr("evocontrol.run.lineup._FAMILY_EFFORT", 2e10)
    result = ec.evolve(scaled(require=[PEAK.mean() >= 3, PEAK <= 10]), GAIN)
    assert not result.feasible and len(result.history) < 4000
    assert "must be >= 3" in str(result.history[-1])


def test_training_takes_margins_only_where_they_are_worst():
    problem = lag()
    task = tasks.PlantTask(problem.traced, Options())
    form, gains = ec.PI().bind(task.interface, task.survey), np.array([[0.5, 0.5, 1.0], [2.0, 2.0, 1.0]])
    selection = Selection(task, form, np.random.default_rng(0))
    selection.challenge(gains[:1])
    fresh = task.draw(4, np.random.default_rng(1))
    scenarios, options = selection.for_training(fresh)
    scores = task.score(form, gains, scenarios, options).scores
    exact = [ec.margins(problem, form.controller(row), {"size": 2.0}).peak_sensitivity[0] for row in gains]
    assert len(options.fragile) == 1
    assert scores.combined[-1] == pytest.approx(exact, rel=1e-3)


def test_a_dear_run_waits_for_less_than_the_searchs_patience(monkeypatch):
    monkeypatch.setattr(tasks, "_EXPENSIVE_WAIT", 0)
    result = ec.evolve(scaled(minimize=ec.Final(lambda s: 1 + (s.u.u - 0.7) ** 2 + s.p.size)), GAIN)
    assert result.controller.genes["gain"] == pytest.approx(0.7, abs=0.02)
    assert len(result.history) < 40


def test_an_early_audit_hands_the_worst_margin_of_a_dear_set_to_training(monkeypatch):
    monkeypatch.setattr(tasks, "_SELECTION_WORK", 0)
    task = tasks.PlantTask(lag().traced, Options())
    form, gains = ec.PI().bind(task.interface, task.survey), np.array([[0.5, 0.5, 1.0]])
    selection = Selection(task, form, np.random.default_rng(0))
    selection.challenge(gains)
    selection.audit(is_last=False)
    largest = task.draw(task.audit_size, np.random.default_rng(0)).table[:, 0].max()
    assert selection.scenarios.table[:, 0].max() < largest == selection.hard.table[:, 0].max()


def test_the_audit_finds_a_worst_margin_that_the_short_cut_missed(monkeypatch):
    def mildest_only(source, plants, *rest):
        mildest = plants.quantities[:, problem.traced.quantities.index("size")].argmin(keepdims=True)
        table = Source._table(source, plants.take(mildest), *rest)
        return {at: found.take(np.s_[:, np.zeros(len(plants), int)]) for at, found in table.items()}

    monkeypatch.setattr(SearchSource, "_table", mildest_only)
    problem = lag()
    task = tasks.PlantTask(problem.traced, Options())
    form, gains = ec.PI().bind(task.interface, task.survey), np.array([[2.2, 1.0, 1.0]])
    mild, lively = ec.margins(problem, form.controller(gains[0]), [{"size": 1.0}, {"size": 2.0}]).peak_sensitivity
    selection = Selection(task, form, np.random.default_rng(0))
    selection.challenge(gains)
    assert mild < 2 < lively and selection.champion.feasible
    assert not selection.audit(is_last=True) and selection.champion.missed.startswith("PeakSensitivity")


def test_a_stand_in_for_the_champion_must_pass_the_audit_too(monkeypatch):
    monkeypatch.setattr(tasks, "_SELECTION_WORK", 0)
    task = tasks.PlantTask(scaled(minimize=-PEAK, require=[PEAK <= 1]).traced, Options())
    selection = Selection(task, GAIN.bind(task.interface, task.survey), np.random.default_rng(0))
    selection.challenge(np.array([[0.9]]))
    assert selection.accepts(np.array([0.99]))
    assert not selection.accepts(np.array([0.99999 / selection.scenarios.table[:, 0].max()]))


@pytest.mark.parametrize(("gain", "is_solved"), [(1 + 1e-9, False), (1 - 1e-9, True)])
def test_a_goal_that_only_rounding_reaches_is_not_reached(gain, is_solved):
    plant = ec.Plant(lambda t, x, u, p: [u.push], states=["x"], inputs=["push"], discrete=True)
    problem = ec.Problem(plant, dt=1, duration=2, minimize=ec.Final("x"), stop_at=1.0, rank="cost")
    task = tasks.PlantTask(problem.traced, Options())
    selection = Selection(task, GAIN.bind(task.interface), np.random.default_rng(0))
    selection.challenge(np.array([[gain]]))
    assert selection.champion.rank.cost == 1 and selection.solved == is_solved
