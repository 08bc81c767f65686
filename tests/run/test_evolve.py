import _thread
import signal
import threading

import control
import numpy as np
import pytest

import evocontrol as ec
from evocontrol.model import scenarios
from evocontrol.run.plant_task import PlantTask
from evocontrol.run.task import ScoringOptions


def cart(mass=ec.Uniform(0.8, 1.2), **settings):  # noqa: B008
    plant = ec.Plant(
        lambda t, x, u, p: [x.speed, u.force / p.mass],
        states={"place": 1.0, "speed": 0.0},
        inputs={"force": ec.Actuator(limit=10)},
        params={"mass": mass},
    )
    return ec.Problem(
        plant, **{"dt": 0.05, "duration": 4, "minimize": ec.IAE("place") + 0.01 * ec.Effort(), **settings}
    )


CART = cart()


def test_it_finds_the_optimal_regulator_and_stops_by_itself():
    problem = cart(1.0, duration=20, minimize=ec.Integral(lambda s: s.x.place**2 + s.x.speed**2 + s.u.force**2))
    result = ec.evolve(problem)
    system = control.c2d(control.ss([[0, 1], [0, 0]], [[0], [1]], np.eye(2), 0), 0.05)
    gains = control.dlqr(system, np.eye(2), 1)[0][0]
    assert list(result.controller.genes.values()) == pytest.approx(-gains, rel=0.01)
    assert result.feasible
    assert "progress" in result.stopped or "converged" in result.stopped


@pytest.mark.parametrize("family", [ec.Linear(), ec.MLP(24)], ids=["straight", "looped"])
def test_one_seed_gives_one_controller_with_any_threads_and_lanes(family, monkeypatch):
    from evocontrol.engine.backends import cpu

    def run(seed, threads):
        return ec.evolve(CART, family, seed=seed, generations=12, threads=threads).controller.encoded()

    expected = run(0, 1)
    assert run(1, 1) != expected
    layout = cpu.layout_for
    monkeypatch.setattr(cpu, "layout_for", lambda job, lanes, recording: layout(job, 4, recording))
    monkeypatch.setattr(cpu, "_WORTH_A_THREAD", 0)
    assert run(0, 3) == expected


def test_it_trains_selects_and_reports_on_different_scenarios(monkeypatch):
    drawn, draw = [], scenarios.from_shares
    monkeypatch.setattr(scenarios, "from_shares", lambda *args, **more: drawn.append(draw(*args, **more)) or drawn[-1])
    ec.evolve(CART, ec.Linear(), ec.CMAES(), generations=5)
    training = [each for each in drawn if len(each) == 16]
    selection, *_, report = (each for each in drawn if len(each) > 1000)
    masses = [set(each.column("mass")) for each in (*training, selection, report)]
    assert len(training) >= 5
    assert len(set.union(*masses)) == sum(map(len, masses))


def test_a_worst_case_limit_holds_on_unseen_scenarios_though_it_binds():
    problem = cart(minimize=ec.IAE("place"), require=[ec.Peak(lambda s: abs(s.x.speed)) <= 1.5])
    genes = list(ec.evolve(problem, ec.Linear(), generations=60).controller.genes.values())
    peaks = ec.evaluate(cart(minimize=ec.Peak(lambda s: abs(s.x.speed))), ec.Linear(), genes, 5000, seed=77).cost
    assert (peaks <= 1.5).mean() >= 0.999
    assert peaks.max() > 1.45


def test_a_law_that_fails_only_after_the_duration_does_not_win():
    plant = ec.Plant(lambda t, x, u, p: [u.speed], states=["place"], inputs={"speed": ec.Actuator(limit=1)})
    problem = ec.Problem(plant, dt=0.1, duration=2, minimize=-ec.Final("place"), fail=lambda s: s.x.place > 1)
    result = ec.evolve(problem, ec.Linear(bias=True), generations=60)
    assert ec.simulate(problem, result.controller, duration=6).outcome == ec.Outcome.TIMEOUT
    assert result.cost < -0.9


def test_failing_ranks_behind_timing_out_behind_breaking_a_limit_behind_costing_more():
    from evocontrol.engine.dispatch import Options
    from evocontrol.search.ranking import order

    plant = ec.Plant(lambda t, x, u, p: [u.speed], states=["place"], inputs=["speed"])
    problem = ec.Problem(
        plant, dt=0.1, duration=5, minimize=ec.Duration(), require=[ec.Peak("speed") <= 2],
        fail=lambda s: s.x.place < -1, succeed=lambda s: s.x.place > 1,
    )  # fmt: skip
    law = ec.Law(lambda f, g, m: [g.speed], genes={"speed": (-9, 9)})
    speeds = np.array([[1.9], [0.5], [3], [9], [0.1], [-0.3], [-9]])
    rank_keys = PlantTask(problem.traced, Options()).score(
        law.bind(problem.traced.interface), speeds[::-1], scenarios.draw(problem.traced, 1, np.random.default_rng(0)),
        ScoringOptions(),
    ).rank_keys  # fmt: skip
    assert order(rank_keys).tolist() == list(range(7))[::-1]


def test_a_search_does_not_polish_a_law_that_hunts_between_its_limits():
    """Within the short horizon, the higher the gain the better. Above 5 it swings from limit to limit."""
    plant = ec.Plant(
        lambda t, x, u, p: [u.push],
        states=["place"],
        inputs={"push": ec.Actuator(limit=1)},
        sensors={"place": ec.Sensor(resolution=0.2)},
    )
    problem = ec.Problem(plant, dt=0.02, duration=2, setpoints={"place": 0.5}, minimize=ec.IAE("place"))
    result = ec.evolve(problem, ec.Law(lambda f, g, m: [g.gain * f.place_error], {"gain": (1, 30)}), generations=25)
    assert result.feasible
    assert 4.5 < result.controller.genes["gain"] < 5.1


def test_the_search_stops_the_clock_after_the_horizon_as_the_verdict_does():
    plant = ec.Plant(lambda t, x, u, p: [u.push + t - x.place], states=["place"], inputs={"push": ec.Actuator(limit=3)})
    problem = ec.Problem(plant, dt=0.1, duration=2, minimize=ec.IAE("place"), fail=lambda s: abs(s.x.place) > 1)
    result = ec.evolve(problem, ec.Linear(), generations=5)
    assert result.feasible and result.history[-1].feasible


def test_budgets_are_kept():
    assert len(ec.evolve(CART, generations=3).history) == 3
    assert ec.evolve(CART, search=ec.CMAES(population=10), evaluations=95).evaluations == 90
    assert ec.evolve(CART, search=ec.Microbial(), evaluations=50).evaluations == 50
    assert len(ec.evolve(CART, seconds=1e-9).history) == 1
    assert len(ec.evolve(CART, callback=lambda record: record.generation == 4).history) == 4


def test_ctrl_c_returns_and_saves_the_best_so_far(tmp_path):
    signal.signal(signal.SIGINT, signal.default_int_handler)  # a shell starts its background jobs ignoring it

    def interrupt_soon(record):
        if record.generation == 10:
            threading.Timer(0.01, _thread.interrupt_main).start()

    result = ec.evolve(CART, seconds=60, callback=interrupt_soon, out=tmp_path, report=False)
    assert "interrupted" in result.stopped
    assert result.cost < 1
    assert ec.load(tmp_path) == result.controller


@pytest.mark.parametrize(
    "family",
    [ec.Linear(["speed", "place"], bias=True), ec.MLP(8, "relu"), ec.Polynomial(2), ec.Polynomial(2, gain=True)],
    ids=repr,
)
def test_a_run_goes_on_from_a_controller_with_its_settings(family):
    first = ec.evolve(cart(1.0), family, generations=30)
    second = ec.evolve(cart(1.0), start=first.controller, generations=1)
    assert second.controller.genes.keys() == first.controller.genes.keys()
    assert second.cost <= first.cost * (1 + 1e-5)


@pytest.mark.slow
def test_a_saved_run_opens_whole_and_is_never_overwritten_unasked(tmp_path):
    result, other = (ec.evolve(CART, generations=3, seed=seed) for seed in (0, 1))
    result.save(tmp_path)
    assert (tmp_path / "report.html").exists()
    for attempt in (lambda: other.save(tmp_path), lambda: ec.evolve(CART, out=tmp_path, report=False)):
        with pytest.raises(ec.InputError, match="already holds a run"):
            attempt()
    loaded = ec.Result.load(tmp_path)
    assert (str(loaded), loaded.controller, loaded.history) == (str(result), result.controller, result.history)
    assert ec.simulate(loaded.problem, loaded.controller).cost == ec.simulate(CART, result.controller).cost
    other.save(tmp_path, overwrite=True, report=False)
    assert not (tmp_path / "report.html").exists()
    assert ec.load(tmp_path) == other.controller


def test_a_run_in_which_everything_diverges_is_saved_as_not_feasible(tmp_path):
    plant = ec.Plant(lambda t, x, u, p: [x.x**2 + u.u], states={"x": 9.0}, inputs={"u": ec.Actuator(limit=1)})
    ec.evolve(ec.Problem(plant, dt=0.01, duration=2, minimize=ec.IAE("x")), generations=2, out=tmp_path, report=False)
    loaded = ec.Result.load(tmp_path)
    assert (loaded.feasible, loaded.cost, loaded.history[-1].best) == (False, np.inf, np.inf)


@pytest.mark.parametrize(
    ("arguments", "message"),
    [
        ({"problem": CART.plant}, "Expected an ec.Problem"),
        ({"problem": cart(minimize=None)}, "does not say what is wanted"),
        ({"family": ec.Linear(), "search": ec.NEAT()}, "NEAT cannot search the linear family"),
        ({"family": ec.Linear(["plase"])}, "Did you mean 'place'"),
        ({"family": ec.Law(lambda f, g, m: [1, 2], genes={"k": (0, 1)})}, "2 values for 1 input"),
        ({"seed": -1}, "seed must be at least 0"),
        ({"seconds": 0}, "seconds must be above zero"),
        ({"resume": True}, "give the run's folder"),
    ],
)
def test_bad_arguments_are_named(arguments, message):
    with pytest.raises(ec.InputError, match=message):
        ec.evolve(**{"problem": CART, **arguments})


def test_a_run_under_the_home_folder_is_kept_and_can_be_gone_on_from(tmp_path, monkeypatch):
    for name in ("HOME", "USERPROFILE"):
        monkeypatch.setenv(name, str(tmp_path))
    problem = ec.builtin("arm").problem
    first = ec.evolve(problem, generations=1, out="~/run", report=False)
    assert ec.load("~/run") == ec.Result.load(tmp_path / "run").controller == first.controller
    with pytest.raises(ec.InputError, match="already holds a run"):
        ec.evolve(problem, generations=1, out="~/run")
    assert ec.evolve(problem, generations=1, start=first).start == str(first.controller)
    with pytest.raises(ec.InputError, match="start must be a controller"):
        ec.evolve(problem, start={"x": 1})


def test_a_controller_that_hunts_between_its_limits_does_not_end_the_run():
    plant = ec.Plant(
        lambda t, x, u, p: [u.push],
        states=["place"],
        inputs={"push": ec.Actuator(limit=1)},
        sensors={"place": ec.Sensor(resolution=0.2)},
    )
    arrives = ec.Peak(lambda s: abs(s.x.place - 0.5), after=3) <= 0.15
    problem = ec.Problem(plant, dt=0.05, duration=5, setpoints={"place": 0.5}, require=[arrives])
    law = ec.Law(lambda f, g, m: [g.gain * f.place_error], {"gain": (1, 30)})
    result = ec.evolve(problem, law)
    assert result.feasible
    assert result.controller.genes["gain"] < 5
