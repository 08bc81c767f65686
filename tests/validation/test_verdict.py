import math

import msgspec
import numpy as np
import pytest
from verdict_plants import fixed_law, idle, lag, lottery

import evocontrol as ec
from evocontrol.controllers.pid import pid_controller
from evocontrol.files import encode
from evocontrol.validation.verdict import check, compare

final = ec.Final("x")


def judge(problem, controller=None, **settings):
    return ec.validate(problem, controller or idle(problem), baselines=False, tolerances=False, **settings)


def finding(validation, kind):
    return next(each for each in validation.findings if each.kind == kind)


@pytest.fixture(scope="module")
def ranked_draws():
    """The draws that seed 0 is judged on, from the largest down, read off the quantiles of a verdict."""
    specs = [final.quantile(1 - n / 4999) <= 2 for n in range(7)]
    return [each.value for each in judge(lottery(require=specs)).findings if each.kind == "requirement"]


@pytest.mark.parametrize(
    ("misses", "pass_rate", "feasible"), [(0, 1, True), (2, 1, False), (5, 0.999, True), (6, 0.999, False)]
)
def test_a_worst_case_spec_is_held_to_the_pass_rate(ranked_draws, misses, pass_rate, feasible):
    validation = judge(lottery(require=final <= ranked_draws[misses] + 1e-9, pass_rate=pass_rate))
    spec = finding(validation, "requirement")
    assert (validation.feasible, spec.passed, spec.tried) == (feasible, 5000 - misses, 5000)
    assert spec.value == spec.worst["draw"] == pytest.approx(ranked_draws[0])
    assert f"{5000 - misses:,} of 5,000" in str(validation)
    assert str(validation).startswith("Feasible" if feasible else "NOT FEASIBLE")


def test_the_headline_states_the_bound_that_was_earned(ranked_draws):
    validation = judge(lottery(require=final <= ranked_draws[2] + 1e-9))
    assert validation.reliability == pytest.approx(0.998741, abs=1e-6)
    assert "with 95% confidence, each worst-case spec holds in at least 99.87%" in str(validation).splitlines()[0]
    assert "counts as met when 99.9%" in str(validation)


def test_means_and_quantiles_get_bounds_on_their_bad_side():
    validation = judge(lottery(require=[final.mean() <= 0.6, final.mean() >= 0.4, final.quantile(0.9) <= 0.95]))
    above, below, quantile, _ = (each for each in validation.findings if each.kind == "requirement")
    error = 1.645 / math.sqrt(12 * 5000)
    assert above.value_bound - above.value == pytest.approx(error, rel=0.25)
    assert below.value - below.value_bound == pytest.approx(error, rel=0.25)
    assert quantile.value == pytest.approx(0.9, abs=0.015) and quantile.passed == pytest.approx(4750, abs=50)
    assert validation.feasible and "each mean or quantile is within its limit" in str(validation)


def test_the_bound_on_a_mean_covers_the_truth_19_times_in_20():
    problem = lottery(minimize=(final**3).mean(), rank="cost")
    controller = idle(problem)
    bounds = [check(problem.traced, controller, seed, scenarios=200).objective.value_bound for seed in range(200)]
    assert 0.89 <= np.mean(np.array(bounds) >= 0.25) <= 0.99


def test_a_mean_met_by_a_hair_is_called_close():
    mean = judge(lottery(minimize=final)).cost
    assert "Too close to the limit to be sure" in str(judge(lottery(require=final.mean() <= mean + 1e-6)))
    assert not judge(lottery(require=final.mean() <= mean - 1e-6)).feasible


def test_cases_are_all_there_is_and_get_no_bound():
    cases = [{"draw": n / 10} for n in range(8)]
    passing, failing = (judge(lottery(require=final <= limit, cases=cases, pass_rate=0.5)) for limit in (0.75, 0.65))
    assert str(passing).startswith("Feasible on 8 of 8 cases.") and "confidence" not in str(passing)
    assert not failing.feasible and "7 of 8 cases" in str(failing) and failing.worst["draw"] == 0.7


def test_the_worst_case_replays_exactly_under_the_finer_step():
    plant = ec.Plant(
        lambda t, x, u, p: [u.u - p.drag * x.y * abs(x.y)],
        states={"y": 0.0},
        inputs={"u": ec.Actuator(delay=ec.Uniform(0, 0.3))},
        sensors={"y": ec.Sensor(noise=0.05)},
        params={"drag": ec.Uniform(0.5, 1)},
    )
    problem = ec.Problem(plant, dt=0.1, duration=5, setpoints={"y": 1.0}, minimize=ec.IAE("y").worst())
    controller = pid_controller(problem, 0.5, 0.5)
    validation = judge(problem, controller, scenarios=300)
    assert ec.simulate(problem, controller, validation.worst).cost == validation.cost
    coarse = {name: value for name, value in validation.worst.items() if name != "step_refinement"}
    assert ec.simulate(problem, controller, coarse).cost != validation.cost


def test_a_spec_on_given_values_names_them_in_its_worst_case():
    validation = judge(lottery(require=final.given(draw=3.0) <= 2), scenarios=10)
    assert (validation.feasible, validation.worst["draw"]) == (False, 3.0)


@pytest.mark.parametrize("combine", ["worst", "mean"])
def test_a_response_that_never_settles_gets_no_time_and_meets_no_limit(combine):
    problem = lag(require=getattr(ec.SettlingTime("y"), combine)() <= 1000)
    validation = judge(problem, fixed_law(problem, lambda f, g, m: [f.y_error]))
    assert not validation.feasible and "not settled" in str(validation).splitlines()[3]


def test_a_failure_after_the_horizon_is_caught_and_can_be_replayed():
    plant = ec.Plant(lambda t, x, u, p: [0.6 + u.u], states={"x": 0.0}, inputs={"u": ec.Actuator()})
    problem = ec.Problem(plant, dt=0.01, duration=1, fail=lambda s: s.x.x > 1, minimize=ec.Final("x"))
    problem = problem.replace(require=ec.Instability() <= math.inf)
    validation = judge(problem)
    assert validation.cost == pytest.approx(0.6) and validation.failures == 0
    assert [each.kind for each in validation.missed] == ["late"] and "as early as 1.67 s" in str(validation)
    replay = ec.simulate(problem, idle(problem), validation.worst, duration=validation.worst_finding.duration)
    assert replay.outcome == ec.Outcome.FAILURE
    assert judge(problem.replace(rank="cost")).feasible


def test_a_plant_is_not_blamed_for_times_that_it_was_not_written_for():
    plant = ec.Plant(lambda t, x, u, p: [np.sqrt(1.5 - t) - x.x + u.u], states={"x": 0.0}, inputs={"u": ec.Actuator()})
    assert judge(ec.Problem(plant, dt=0.01, duration=1, fail=lambda s: s.x.x > 2)).feasible


def test_a_loop_that_passes_while_switching_between_its_limits_is_not_feasible():
    problem = lag(actuator=ec.Actuator(limit=10), require=ec.Peak(lambda s: abs(s.x.y - 1), last=1) <= 0.3)
    controller = fixed_law(problem, lambda f, g, m: [10 * np.tanh(500 * f.y_error)])
    validation = judge(problem, controller)
    assert finding(validation, "requirement").met
    assert {each.kind for each in validation.missed} == {"stability", "requirement", "cycle"}
    assert judge(problem.replace(rank="cost"), controller).feasible


def test_one_unstable_scenario_in_thousands_is_one_too_many():
    gain = ec.Uniform(0, 1).map(lambda share: np.where(share > 0.9985, 200.0, 1.0))
    problem = lag(gain=gain, actuator=ec.Actuator(limit=2), minimize=ec.IAE("y"), duration=1.0, pass_rate=0.99)
    validation = judge(problem, fixed_law(problem, lambda f, g, m: [1 + 2 * f.y_error]))
    assert 4980 <= finding(validation, "stability").passed < 5000
    assert not validation.feasible and validation.worst["gain"] == 200


def test_a_pid_must_keep_its_default_margin_and_an_unstable_one_gets_no_figure():
    problem = lag(actuator=ec.Actuator(delay=0.5), minimize=ec.IAE("y"))
    assert judge(problem, pid_controller(problem, 1, 1)).feasible
    assert "Missed: PeakSensitivity() <= 2." in str(judge(problem, pid_controller(problem, 2.2, 2)))
    assert " unstable " in str(judge(problem, pid_controller(problem, 5, 1)))


def test_a_thermostat_may_cycle_and_its_swing_and_period_are_measured():
    problem = lag(gain=2.0, actuator=ec.Actuator(limit=(0, 1), delay=0.2), minimize=ec.IAE("y"), dt=0.001)
    validation = judge(problem, fixed_law(problem, lambda f, g, m: [np.where(f.y_error > 0, 1.0, 0.0)]))
    cycle = finding(validation, "cycle")
    swing, period = 2 * (1 - math.exp(-0.2)), 2 * math.log(2 * math.exp(0.2) - 1)
    assert not (cycle.met or cycle.decisive)
    assert f"about {period:.1g}" in cycle.detail and f"y over {swing:.2g}" in cycle.detail


def test_noise_and_a_waving_disturbance_are_no_limit_cycle():
    plant = ec.Plant(
        lambda t, x, u, p: [u.u - x.y + np.sin(5 * t) + p.kick],
        states={"y": 0.0},
        inputs={"u": ec.Actuator(limit=3, noise=0.1)},
        sensors={"y": ec.Sensor(noise=0.1)},
        params={"kick": ec.Pulses(ec.Uniform(-1, 1), every=1, width=0.2)},
    )
    problem = ec.Problem(plant, dt=0.02, duration=10, setpoints={"y": 1.0}, minimize=ec.IAE("y"))
    assert finding(judge(problem, pid_controller(problem, 3, 3), scenarios=50), "cycle").met


def test_one_divergence_is_never_allowed():
    problem = lottery(minimize=ec.Final(lambda s: np.sqrt(s.x.x - 0.002)), pass_rate=0.99)
    validation = judge(problem)
    assert 0 < validation.failures <= 25 and not validation.feasible and validation.cost == math.inf


def test_trials_and_the_goal_say_when_a_race_is_solved():
    def race(limit, goal):
        trial = lottery(require=final <= limit, cases=[{"draw": 0.9}], name="harder")
        return judge(lottery(minimize=final, cases=[{"draw": 0.5}], rank="cost", stop_at=goal, trials=[trial]))

    assert race(0.95, 0.5).feasible and not race(0.95, 0.4).feasible
    assert "Missed: harder: Final('x') <= 0.85." in str(race(0.85, 0.5))


def test_failures_that_a_requirement_allows_count_only_through_it():
    problem = lottery(fail=lambda s: s.x.x > 0.9, require=ec.Failed().mean() <= 0.15)
    validation = judge(problem)
    assert validation.feasible and validation.failures == pytest.approx(500, abs=70)


def test_heavy_episodes_get_fewer_scenarios_by_their_work():
    heavy = lag(gain=ec.Uniform(1, 2), minimize=ec.IAE("y"), duration=5000.0, rank="cost")
    assert 1000 <= check(heavy.traced, idle(heavy), 0).scenarios < 5000


def test_a_verdict_repeats_on_any_threads_and_survives_its_file():
    problem = lag(gain=ec.Uniform(1, 2), sensor=ec.Sensor(noise=0.01), minimize=ec.IAE("y"), duration=2.0)
    controller = pid_controller(problem, 1, 1)
    one, two = (ec.validate(problem, controller, 3, scenarios=200, baselines=False, threads=n) for n in (1, 2))
    assert one == two and one.tolerances
    one = compare(problem.traced, controller, one, 3, names=["amigo"])
    assert one.cost != judge(problem, controller, seed=4, scenarios=200).cost
    assert msgspec.json.decode(encode(one), type=ec.Validation, strict=False) == one


@pytest.mark.parametrize(
    ("settings", "message"),
    [
        ({"scenarios": 0}, "at least 1"),
        ({"scenarios": 10**7}, "at most"),
        ({"seed": -1}, "seed"),
        ({"threads": 0}, "threads"),
    ],
)
def test_bad_settings_are_refused(settings, message):
    with pytest.raises(ec.InputError, match=message):
        judge(lottery(minimize=final), **settings)


def test_what_is_no_controller_is_refused():
    with pytest.raises(ec.InputError, match="Expected a controller"):
        ec.validate(lottery(minimize=final), ec.PID())


def test_a_worst_case_cost_is_also_given_without_its_outliers(ranked_draws):
    cliff = ec.Final(lambda s: s.x.x + 10 * (s.x.x > ranked_draws[2] + 1e-9)).worst()
    validation = judge(lottery(minimize=cliff))
    assert (validation.cost, validation.objective.usual) == pytest.approx((ranked_draws[0] + 10, ranked_draws[5]))
    assert f"1 in 1,000, the cost is {ranked_draws[5]:.4g}." in str(validation)
    assert judge(lottery(minimize=cliff, pass_rate=1)).objective.usual is None
    assert "1 in 1,000" not in str(judge(lottery(minimize=final.worst())))


def test_the_size_of_a_step_is_not_shown_as_a_value():
    plant = ec.Plant(
        lambda t, x, u, p: [p.feed + u.u - x.x],
        states=["x"],
        inputs=["u"],
        params={"feed": ec.Step(ec.Uniform(-0.1, 0.1), at=0.5, start=1.0)},
    )
    assert "step in feed = 0.099" in str(judge(ec.Problem(plant, dt=0.1, duration=1, minimize=final)))
