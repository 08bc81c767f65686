import numpy as np
import pytest
from textbook import ball_and_beam, pendulum, tank

import evocontrol as ec
from evocontrol.reading.angles import angles, turning
from evocontrol.reading.features import centred, read_interface
from evocontrol.reading.rates import hidden_rates
from evocontrol.reading.symmetry import mirror
from evocontrol.reading.waves import wave_frequencies
from evocontrol.synthesis.model import design_model


@pytest.mark.parametrize("turn", [2 * np.pi, 360.0, 1.0])
def test_an_angle_is_found_in_any_unit(turn):
    assert turning(pendulum(turn).traced) == {"angle": turn}


def test_a_sensor_may_have_its_own_unit_or_wrap_by_itself():
    sensors = {
        "degrees": ec.Sensor(lambda t, x, p: np.degrees(x.angle)),
        "wrapped": ec.Sensor(lambda t, x, p: np.arctan2(np.sin(x.angle), np.cos(x.angle))),
        "height": ec.Sensor(lambda t, x, p: np.cos(x.angle)),
        "rate": ec.Sensor(),
    }
    assert turning(pendulum(sensors=sensors).traced) == {"degrees": 360.0, "wrapped": 2 * np.pi}


def test_a_state_is_no_angle_if_a_spec_counts_its_turns():
    assert not angles(pendulum(fail=lambda s: abs(s.x.angle) > 10).traced).states
    assert not angles(pendulum(minimize=ec.Integral(lambda s: s.x.angle**2)).traced).states


def test_an_angle_that_stays_near_its_target_is_an_ordinary_reading():
    problem = pendulum(start=0.0).traced
    assert angles(problem).states and not turning(problem)


@pytest.mark.parametrize("is_nonlinear", [False, True])
def test_features_do_not_change_with_a_whole_turn(is_nonlinear):
    interface = read_interface(pendulum().traced, False, is_nonlinear)
    assert interface.features == (("angle_sin", "angle_cos", "rate") if is_nonlinear else ("angle", "rate"))
    wanted = [np.sin(0.4), np.cos(0.4), 2.0] if is_nonlinear else [0.4, 2.0]
    for turns in (-3, 0, 1):
        assert interface.featurize([0.4 + 2 * np.pi * turns, 2.0], []) == pytest.approx(wanted)


def test_own_features_rule():
    problem = pendulum(features=lambda y, r: {"raw": y.angle, "rate": y.rate}).traced
    assert read_interface(problem, False, True).features == ("raw", "rate")


def test_a_mirror_needs_symmetric_equations_limits_and_specs():
    assert mirror(pendulum().traced) == (("angle", "rate"), (), ("torque",))
    assert mirror(pendulum(limit=(-6, 5)).traced) is None
    assert mirror(pendulum(fail=lambda s: s.x.rate > 1).traced) is None


@pytest.mark.parametrize(
    ("sensors", "rates"),
    [
        (("position", "tilt"), ("position", "tilt")),
        (("position", "speed", "tilt"), ("tilt",)),
        (("position", "speed", "tilt", "rate"), ()),
    ],
)
def test_only_a_rate_that_no_sensor_gives_is_hidden(sensors, rates):
    assert hidden_rates(ball_and_beam(sensors).traced) == rates


def test_a_load_is_needed_only_where_a_param_moves_the_rest():
    def loads(problem):
        return [load.name for load in design_model(problem.traced).needed_loads]

    assert loads(tank()) == loads(ball_and_beam()) == []
    assert loads(tank(leak=ec.Uniform(-0.5, 0.5))) == ["leak.load"]
    assert loads(tank(gain=ec.Uniform(0.8, 1.2))) == ["gain.load"]


def test_a_measured_param_is_a_schedule_or_a_disturbance():
    scheduled = tank({"size": ec.Sensor(lambda t, x, p: p.gain)}, gain=ec.Uniform(0.5, 3))
    schedule = design_model(scheduled.traced).operation.schedule
    assert schedule.feature == "size" and (schedule.low, schedule.high) == pytest.approx((0.5, 3), rel=0.15)

    disturbed = tank({"outflow": ec.Sensor(lambda t, x, p: p.leak)}, leak=ec.Step(ec.Uniform(-1, 1), at=6))
    operation = design_model(disturbed.traced).operation
    assert operation.schedule is None and operation.is_outside.tolist() == [False, True]


@pytest.mark.parametrize(("speeds", "middle"), [(ec.Uniform(0, 40), 20), (ec.LogUniform(0.4, 40), 4)])
def test_a_schedule_has_its_middle_node_among_the_values(speeds, middle):
    plant = ec.Plant(
        lambda t, x, u, p: [(1 + p.speed) * u.push - x.place],
        states=["place"],
        inputs={"push": ec.Actuator(limit=5)},
        sensors={"place": ec.Sensor(), "speed": ec.Sensor(lambda t, x, p: p.speed)},
        params={"speed": speeds},
    )
    problem = ec.Problem(plant, dt=0.01, duration=2, setpoints={"place": 1}, minimize=ec.IAE("place"))
    assert design_model(problem.traced).operation.schedule.nodes[1] == pytest.approx(middle, rel=0.1)


@pytest.mark.parametrize(("goal", "is_centred"), [(302, True), (0, False)])
def test_a_reading_is_centred_only_if_it_is_to_stay_far_from_zero(goal, is_centred):
    plant = ec.Plant(lambda t, x, u, p: [u.push], states={"x": 300.0}, inputs={"push": ec.Actuator(limit=(-1, 2))})
    problem = ec.Problem(
        plant, dt=0.1, duration=5, succeed=lambda s: (s.x.x - goal) * (goal - 300) >= 0, minimize=ec.Duration()
    ).traced
    interface = centred(problem, problem.interface, (np.array([300.0]), np.array([2.0])))
    assert interface.features == (("x - 300",) if is_centred else ("x",))
    assert interface.featurize([305.0], []) == [5 if is_centred else 305]


@pytest.mark.parametrize(
    ("load", "hertz"),
    [
        (lambda t, p: p.size * np.sin(2 * np.pi * 3 * t + p.size), [3]),
        (
            lambda t, p: 1 + 0.1 * t + np.cos(2 * np.pi * 0.7 * t) + 0.01 * p.size * np.sin(2 * np.pi * 21 * t),
            [0.7, 21],
        ),
        (lambda t, p: np.sin(20 * p.size * t), []),
        (lambda t, p: np.sin(0.5 * t), []),
        (lambda t, p: np.sin(t**2), []),
        (lambda t, p: np.where(t > 7, p.size, 0), []),
    ],
    ids=["one", "two on a ramp", "unknown", "slow", "chirp", "step"],
)
def test_a_load_repeats_only_if_it_is_a_sum_of_known_sines(load, hertz):
    plant = ec.Plant(
        lambda t, x, u, p: [u.push - x.x + load(t, p)], states=["x"], inputs=["push"], params={"size": ec.Uniform(1, 2)}
    )
    problem = ec.Problem(plant, dt=0.01, duration=10, setpoints={"x": 1}, minimize=ec.IAE("x"))
    assert list(wave_frequencies(design_model(problem.traced).operation)) == pytest.approx(hertz, rel=1e-6)


def test_states_that_the_task_reads_do_not_count_as_running_on():
    plant = ec.Plant(
        lambda t, x, u, p: [5 * np.cos(x.heading), 5 * np.sin(x.heading), u.steer],
        states={"along": 0.0, "across": 2.0, "heading": 0.0},
        inputs={"steer": ec.Actuator(limit=1)},
    )
    problem = ec.Problem(plant, dt=0.05, duration=10, minimize=ec.IAE("across"))
    assert design_model(problem.traced).operation.drifts.tolist() == [True, False, False]
