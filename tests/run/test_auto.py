import numpy as np
import pytest
from scipy.integrate import solve_ivp
from textbook import G, ball_and_beam, pendulum, tank

import evocontrol as ec
from evocontrol.run.account import Account

LEAKING = tank(leak=ec.Step(ec.Uniform(-0.5, 0.5), at=6))


@pytest.fixture(scope="module")
def swung():
    return ec.evolve(pendulum())


def test_a_problem_that_a_pid_solves_gets_a_pid():
    result = ec.evolve(LEAKING)
    assert result.feasible and result.controller.design.family == "pid"
    assert "all steady loads can be put down to leak" in str(result)
    assert [each.name for each in Account.of(result.details).race if each.is_winner] == ["PID"]


def test_a_plant_that_is_partly_measured_is_steadied():
    result = ec.evolve(ball_and_beam())
    assert result.feasible and "no sensor gives the rate of position, tilt" in str(result)


def test_a_swing_up_holds_in_an_independent_simulation(swung):
    controller, state = swung.controller, np.array([np.pi - 0.05, 0.0])
    controller.reset()
    for _ in range(150):
        torque = controller.step({"angle": state[0], "rate": state[1]})["torque"]
        moved = solve_ivp(lambda t, x, u: [x[1], G * np.sin(x[0]) + u - 0.1 * x[1]], (0, 0.04), state, args=(torque,))
        state = moved.y[:, -1]
    assert swung.feasible and 1 - np.cos(state[0]) < 0.01


def test_the_account_is_saved_and_reported(swung, tmp_path):
    swung.save(tmp_path)
    assert str(ec.Result.load(tmp_path)) == str(swung)
    page = swung.report(tmp_path / "report.html").read_text("utf-8")
    assert "angle may turn all the way round" in page
    assert all(each.name in page for each in Account.of(swung.details).race)


@pytest.mark.slow
def test_a_race_resumes_exactly_in_any_round_and_on_any_threads(tmp_path):
    problem = ball_and_beam()
    unbroken = ec.evolve(problem, threads=1)
    total = len(unbroken.history)
    assert len({record.search.get("entrant") for record in unbroken.history}) > 2

    class Crash(Exception):
        pass

    def crash_at(generation):
        def callback(record):
            if record.generation == generation:
                raise Crash

        return callback

    for generation in (total // 4, 3 * total // 4):
        with pytest.raises(Crash):
            ec.evolve(problem, out=tmp_path, resume=True, callback=crash_at(generation))
    resumed = ec.evolve(problem, out=tmp_path, resume=True, report=False, threads=2)
    assert resumed.controller.encoded() == unbroken.controller.encoded()
    assert len(resumed.history) == total


@pytest.mark.parametrize("family", [ec.MLP(3), ec.Network(), ec.Formula(), ec.Linear(), ec.Polynomial(2)], ids=repr)
def test_a_family_starts_from_a_design_that_works(family):
    problem = ball_and_beam(("position", "speed", "tilt", "rate"))
    assert ec.evolve(problem, family, generations=2).validation.failures == 0
    assert ec.margins(problem, ec.evolve(problem, family, generations=2).controller).stable


@pytest.mark.parametrize("family", [ec.MLP(3), ec.Network(), ec.Formula(), ec.PID(), ec.StateFeedback()], ids=repr)
def test_any_controller_can_be_the_start_of_any_family(family):
    start = ec.pid_controller(LEAKING, kp=2.0, ki=1.0)
    before = ec.validate(LEAKING, start, baselines=False, tolerances=False)
    result = ec.evolve(LEAKING, family, start=start, generations=3)
    assert before.feasible and result.feasible and result.cost < 1.1 * before.cost


def test_a_controller_that_does_next_to_nothing_is_told_as_that():
    plant = ec.Plant(lambda t, x, u, p: [1e-3 * u.push - x.x], states={"x": 1.0}, inputs={"push": ec.Actuator(limit=1)})
    problem = ec.Problem(plant, dt=0.1, duration=5, minimize=ec.IAE("x"))
    assert "better than doing nothing" in str(ec.evolve(problem, ec.Linear(), generations=5))
    assert "doing nothing" not in str(ec.evolve(LEAKING, ec.PI(), generations=5))


def test_an_actuator_that_is_too_weak_is_named_as_the_limit():
    problem = LEAKING.replace(require=[ec.IAE("level", before=1) <= 0.01], duration=1.0)
    result = ec.evolve(problem, ec.Linear(), generations=30)
    assert not result.feasible and "The likely limit is the actuator" in str(result)


def test_a_hand_over_has_margins_behind_a_rate_limit():
    plain = pendulum()
    slow = plain.replace(plant=plain.plant.replace(inputs={"torque": ec.Actuator(limit=6, rate=100)}))
    controller = ec.evolve(slow, ec.HandOver(), generations=1).controller
    found, unlimited = (ec.margins(problem, controller).peak_sensitivity for problem in (slow, plain))
    assert np.isfinite(found).all() and found == pytest.approx(unlimited)


def test_doing_nothing_is_no_rival_if_it_misses_a_spec():
    problem = LEAKING.replace(minimize=ec.Effort(), require=[ec.IAE("level") <= 3])
    result = ec.evolve(problem, ec.PI(), generations=20)
    assert result.feasible and "doing nothing" not in str(result)


@pytest.mark.slow
def test_cost_is_given_up_for_a_speed_limit_that_no_linear_law_keeps():
    plant = ec.Plant(
        lambda t, x, u, p: [x.speed, u.push],
        states={"place": ec.Uniform(-4, 4), "speed": 0.0},
        inputs={"push": ec.Actuator(limit=3)},
    )
    limits = [ec.Peak(lambda s: abs(s.x.speed)) <= 0.7, ec.Peak(lambda s: abs(s.x.place), after=7) <= 0.005]
    problem = ec.Problem(plant, dt=0.1, duration=10, minimize=ec.IAE("place"), require=limits)
    assert ec.evolve(problem).feasible


@pytest.mark.slow
def test_a_move_keeps_limits_on_speed_and_acceleration_and_is_nearly_the_quickest():
    plant = ec.Plant(
        lambda t, x, u, p: [x.speed, u.force / p.mass],
        states=["place", "speed"],
        inputs={"force": ec.Actuator(limit=800)},
        params={"mass": ec.Uniform(90, 110)},
    )
    limits = [ec.Peak(lambda s: abs(s.x.speed)) <= 2, ec.Peak(lambda s: abs(s.u.force / s.p.mass)) <= 1]
    limits += [ec.Overshoot("place") <= 0.01, ec.Final(lambda s: abs(s.x.place - 20)) <= 0.01]
    result = ec.evolve(
        ec.Problem(plant, dt=0.1, duration=25, setpoints={"place": 20}, minimize=ec.IAE("place"), require=limits)
    )
    least = 20 * (20 / 2 + 2 / 1) / 2  # of a trapezium of speed
    assert result.feasible and result.cost < 1.2 * least


@pytest.mark.slow
def test_a_cell_is_charged_sooner_than_any_constant_current_could():
    plant = ec.Plant(
        lambda t, x, u, p: [u.amps / 9000],
        states={"charge": ec.Uniform(0.1, 0.3)},
        inputs={"amps": ec.Actuator(limit=(0, 10))},
        sensors={"volts": ec.Sensor(lambda t, x, u, p: 3.3 + 0.85 * x.charge + 0.06 * u.amps)},
    )
    problem = ec.Problem(
        plant,
        dt=5,
        duration=3000,
        succeed=lambda s: s.x.charge >= 0.85,
        minimize=ec.Duration(),
        require=[ec.Peak("volts") <= 4.2],
    )
    constant = 0.65 * 9000 / ((4.2 - 3.3 - 0.85 * 0.85) / 0.06)
    result = ec.evolve(problem)
    assert result.feasible and result.cost < 0.7 * constant
