import json
import runpy
import shutil
import subprocess
import sys
from contextlib import nullcontext
from functools import partial

import gymnasium
import numpy as np
import pytest
from msgspec.structs import replace
from small_simulators import Drift, Switched, episode_return

import evocontrol as ec
from evocontrol.external import session as sessions
from evocontrol.run.simulator_survey import survey
from evocontrol.run.simulator_task import SimulatorTask
from evocontrol.run.task import ScoringOptions
from evocontrol.search.cmaes import CMAESSearcher

SMALL = ec.CMAES(population=8)


@pytest.fixture(autouse=True)
def short_validation(monkeypatch):
    monkeypatch.setattr("evocontrol.validation.simulated._USUAL", 100)


@pytest.fixture(scope="module")
def switched():
    """One worker for many runs."""
    with sessions.opened(ec.Environment(Switched, steps=20), 1) as session:
        yield session


@pytest.fixture
def on_switched(switched, monkeypatch):
    monkeypatch.setattr(sessions, "opened", lambda *_: nullcontext(switched))
    return partial(ec.evolve, switched.simulator, report=False)


@pytest.mark.parametrize(
    ("family", "search"),
    [
        (ec.Linear(), ec.Microbial(population=8)),
        (ec.MLP(30), SMALL),
        (ec.Network(), ec.NEAT(population=30)),
        (ec.Formula(), ec.GP(population=30)),
    ],
    ids=lambda value: type(value).__name__,
)
def test_each_search_learns_a_discrete_action_and_can_go_on_from_it(on_switched, family, search):
    result = on_switched(family, search, generations=12)
    worst = result.validation.worst["seed"]
    assert result.cost < 3  # doing nothing costs 6
    assert -episode_return(Switched(), result.controller, worst) == pytest.approx(
        result.validation.objective.percentiles[-1]
    )
    assert on_switched(family, search, generations=1, start=result.controller, seed=1).cost < 3
    assert all(point.controller.act([0.9]) in (5, 6, 7) for point in result.front)


def test_a_resumed_run_ends_as_an_unbroken_one_and_its_exports_act_alike(on_switched, tmp_path):
    whole = on_switched(None, SMALL, generations=5)
    on_switched(None, SMALL, generations=2, out=tmp_path)
    on_switched(None, SMALL, generations=5, out=tmp_path, resume=True)
    result = ec.Result.load(tmp_path)
    assert result.controller == whole.controller and result.history == whole.history
    assert "Minus the return" in result.report(tmp_path).read_text(encoding="utf-8")

    readings = np.linspace(-2, 2, 41).tolist()
    actions = [result.controller.act([x]) for x in readings]
    exported = runpy.run_path(result.export(tmp_path, "python")[0])["Controller"]()
    assert [exported.step({"obs": x})["action"] for x in readings] == actions and len(set(actions)) > 1
    if compiler := shutil.which("cc"):
        result.export(tmp_path, "c")
        command = [compiler, "-I.", "controller.c", "test/controller_test.c", "-lm", "-o", "check"]
        subprocess.run(command, cwd=tmp_path, check=True)
        subprocess.run([tmp_path / "check"], check=True)


def test_readings_in_any_units_are_scaled_and_cores_change_nothing():
    make = partial(Drift, scale=1e-4, offset=300.0)
    one, two = (ec.evolve(make, ec.Linear(bias=True), SMALL, generations=10, threads=n) for n in (1, 2))
    assert one.controller == two.controller and one.validation == two.validation
    assert one.cost < 1.5 and "measures obs from" in str(one.controller)
    assert np.mean([episode_return(make(), one.controller, seed) for seed in range(30)]) > -1.5


def test_episodes_of_a_precarious_task_are_short_until_falls_come_later():
    class Wire(Drift):
        """Lost at step 5, unless the action stays at 1; then at step 80."""

        def step(self, action):
            self.steps += 1
            self.is_held = (self.steps == 1 or self.is_held) and action[0] == 1
            return self.observation(), self.steps, self.steps >= (80 if self.is_held else 5), False, {}

    with sessions.opened(ec.Environment(Wire, steps=400), 1) as session:
        task = SimulatorTask(session, ec.Linear(), None)
        form, scenarios = ec.Linear(bias=True).bind(task.interface), task.draw(20, np.random.default_rng(0))
        costs = []
        for training in (True, False, True):
            task.observe(standings := task.score(form, np.array([[0, 1.0]]), scenarios, ScoringOptions(training)))
            costs.append(standings.rank_keys[0, -1])
    assert costs == [-sum(range(51)), -sum(range(81)), -sum(range(81))] and task.horizon == 100


def test_a_run_without_a_budget_descends_twice_and_stops(on_switched, monkeypatch):
    monkeypatch.setattr("evocontrol.run.simulator_task._IDLE_STEPS", 100)
    again, begin = [], CMAESSearcher.begin_again
    monkeypatch.setattr(CMAESSearcher, "begin_again", lambda *given: again.append(given) or begin(*given))
    result = on_switched(ec.Linear(bias=True), SMALL)
    assert "no progress" in result.stopped and len(again) == 1 and result.cost < 2


def test_a_task_of_lasting_is_solved_at_its_limit():
    result = ec.evolve(ec.Environment("CartPole-v1", steps=30), ec.Linear(), SMALL, threads=1)
    assert result.cost == -30 and "solved" in result.stopped and "100 cut off" in str(result)


def test_a_function_finds_the_optimal_gain_though_some_calls_fail():
    def score(controller):
        x, cost = 1.0, 0.0
        if controller.genes.get("x", 0) > 0:
            raise ZeroDivisionError("positive feedback")
        for _ in range(20):
            u = controller.step({"x": x})["u"]
            x, cost = x + u, cost + x**2 + u**2
        return cost

    result = ec.evolve(ec.Simulator(score, readings=["x"], inputs={"u": 2}, dt=1), threads=1)
    golden = (1 + 5**0.5) / 2  # solves this Riccati equation
    assert result.cost == pytest.approx(golden, rel=1e-4) and result.cost == pytest.approx(score(result.controller))
    assert result.evaluations < 10_000
    assert result.validation.confidence is None and "positive feedback" in result.validation.notes[-1]


def test_a_changed_simulator_is_not_resumed_but_one_that_never_repeats_is(tmp_path):
    def run(gain, noise, **options):
        def score(controller):
            return abs(gain * controller.step({"y": 1 + np.random.default_rng().normal(0, noise)})["u"] - 0.5)

        simulator = ec.Simulator(score, readings=["y"], inputs=["u"], dt=1)
        return ec.evolve(simulator, None, SMALL, out=tmp_path, threads=1, report=False, **options)

    assert run(1, 0.1, generations=1).validation.confidence
    assert len(run(1, 0.1, generations=2, resume=True).history) == 2
    with pytest.raises(ec.InputError, match="it has changed"):
        run(2, 0, generations=3, resume=True)


def test_a_function_that_never_works_is_reported_with_its_line():
    with pytest.raises(ec.InputError, match=r"(?s)test_simulator_task.*The reading 'x' is missing"):
        ec.evolve(ec.Simulator(lambda c, seed: c.step({}), readings=["x"], inputs=["u"], dt=1), threads=1)


def test_a_saved_run_names_no_code_that_is_run(on_switched, tmp_path, monkeypatch):
    on_switched(ec.Linear(), SMALL, generations=1, out=tmp_path)
    saved = json.loads((tmp_path / "problem.json").read_text())
    (tmp_path / "problem.json").write_text(json.dumps({**saved, "gym_id": "uninvited:Drift-v0"}))
    (tmp_path / "uninvited.py").touch()
    monkeypatch.syspath_prepend(tmp_path)
    result = ec.Result.load(tmp_path)
    with pytest.raises(ec.InputError, match="--problem"):
        ec.validate(result.problem, result.controller)
    assert "uninvited" not in sys.modules
    other = ec.Linear().bind(ec.Environment(Drift).interface).controller([1])
    with pytest.raises(ec.InputError, match="1 real inputs, but the simulator has"):
        ec.validate(Switched, other)


@pytest.mark.parametrize(("make", "threshold"), [(Drift, -100), (Switched, 1)])
def test_an_id_that_only_this_process_has_registered_is_validated_from_the_run_folder(
    make, threshold, tmp_path, monkeypatch
):
    spec = gymnasium.envs.registration.EnvSpec("Drift-v0", make, reward_threshold=threshold, max_episode_steps=5)
    monkeypatch.setitem(gymnasium.registry, spec.id, spec)
    ran = ec.evolve("gym:Drift-v0", ec.Linear(), SMALL, generations=1, out=tmp_path, threads=1, report=False)
    loaded = ec.Result.load(tmp_path)
    assert ec.validate(loaded.problem, loaded.controller, threads=1).cost == ran.cost
    assert ("Short of its goal: Return" in str(loaded.validation).splitlines()[0]) == (threshold > 0)


def test_a_fall_on_a_hard_episode_counts_in_a_task_of_lasting():
    with sessions.opened(ec.Environment("CartPole-v1", steps=50), 1) as session:
        task = SimulatorTask(session, ec.Linear(), None)
        form, drawn = ec.Linear().bind(task.interface), task.draw(40, np.random.default_rng(0))
        by_angle_alone = np.array([[0, 0, 1.0, 0]])
        steps = task.score(form, by_angle_alone, drawn, ScoringOptions()).played.results["steps"][0]
        easy_then_hard = drawn.take([steps.argmax(), steps.argmin()])
        keys = task.score(form, by_angle_alone, easy_then_hard, ScoringOptions(random_count=1)).rank_keys
    assert steps.min() < steps.max() == 50 and keys[0, 1] == 1


def test_a_run_is_resumed_with_the_survey_of_version_1(tmp_path, monkeypatch):
    def as_then(*given):
        return replace(survey(*given), offsets={"obs": 299.0}, feature_sizes=[7.0], excited_cost=None)

    run = partial(ec.evolve, partial(Drift, offset=300.0), ec.Linear(bias=True), SMALL, out=tmp_path, report=False)
    with monkeypatch.context() as then:
        then.setattr("evocontrol.run.simulator_task.survey", as_then)
        run(generations=1, threads=1)
    assert "measures obs from 299." in str(run(generations=2, threads=1, resume=True).controller)
