"""Anti-windup and hand-over, through whole diagrams."""

import numpy as np
import pytest
from diagrams import CASCADE, bench, built, cascade, heated_tank, played

import evocontrol as ec

PI = {"terms": "pi", "kp": 1.0, "ki": 20.0, "b": 1}


def slow_outer(f, b):
    jacket = b.lowpass("smooth", b.pid("outer", f.tank_setpoint, f.tank, terms="pi", every=4), tau=0.5, every=2)
    return [b.pid("inner", jacket, f.jacket, terms="pi")]


def limited_inside(f, b):
    jacket = b.pid("outer", f.tank_setpoint, f.tank, terms="pi")
    return [0.1 + 0.01 * b.pid("inner", jacket, f.jacket, terms="pi", limit=(-10, 90), kp=4, ki=1)]


@pytest.mark.parametrize("law", [cascade, slow_outer, limited_inside])
def test_a_cascade_leaves_a_long_saturation_as_it_would_take_a_step(law):
    genes = {name: CASCADE[name] for name in ec.gene_names(heated_tank(), ec.Diagram(law)) if name in CASCADE}

    def undershoot(first):
        """Of the way down to 360 K, after the tank has long been as hot as full power makes it."""
        problem = heated_tank(ec.Profile([0, 600, 600.25], [first, first, 360]), (0, 1 + (law is limited_inside)), 900)
        run = ec.simulate(problem, built(problem, law, genes))
        assert run.x["tank"][2390] == pytest.approx(395, abs=0.1)
        return 360 - run.x["tank"][2400:].min()

    assert 0 < undershoot(500.0) <= 1.001 * undershoot(394.99)


def test_a_clamped_cascade_leaves_a_stall_as_it_would_take_a_step():
    def overshoot(setpoint, anti_windup):
        """A brake holds a mass for the first 5 s."""
        plant = ec.Plant(
            lambda t, x, u, p: [x.speed, u.force * p.released],
            states=["place", "speed"],
            inputs={"force": ec.Actuator(limit=1)},
            params={"released": ec.Step(1.0, at=5)},
        )

        def law(f, b):
            speed = b.pid("outer", f.place_setpoint, f.place, terms="p", kp=2, every=2)
            return [b.pid("inner", speed, f.speed, terms="pi", kp=6, ki=8, anti_windup=anti_windup)]

        problem = ec.Problem(plant, dt=0.01, duration=15, setpoints={"place": setpoint}, minimize=ec.IAE("place"))
        return ec.simulate(problem, built(problem, law)).x["place"].max() - 0.5

    assert overshoot(0.5, "clamping") == pytest.approx(overshoot(ec.Step(0.5, at=5), "clamping"), abs=1e-9)
    assert overshoot(0.5, "conditioning") > overshoot(0.5, "clamping") + 0.01


def test_a_clamped_integral_rises_as_far_as_the_limit_and_leaves_it_at_once():
    controller = built(bench(limit=1), lambda f, b: [b.pid("loop", f.y_setpoint, f.y, anti_windup="clamping", **PI)])
    commands = played(controller, np.r_[np.full(100, 0.3), -0.1])[:, 0]
    assert commands[-2:] == pytest.approx([1, (1 - 0.3) - 0.1 - 20 * 0.01 * 0.1])


STUCK = {
    "a clip": lambda v, f, b: np.clip(v, -1, 1),
    "Python's min": lambda v, f, b: min(v, 1.0),
    "a selector": lambda v, f, b: np.minimum(v, 1 + f.z),
    "a root": lambda v, f, b: np.sqrt(np.clip(v, 0, 1)),
    "a later block's limit": lambda v, f, b: b.gain("after", v, k=0.5, limit=1),
}


@pytest.mark.parametrize("name", STUCK)
def test_whatever_limits_an_integral_stops_it(name):
    controller = built(bench(), lambda f, b: [STUCK[name](b.pid("loop", f.y_setpoint, f.y, **PI), f, b)])
    assert played(controller, np.full(500, 3.0))[-1] == 1
    assert played(controller, [-0.2])[0] < 1


def test_an_integral_stops_at_the_end_of_a_table_and_not_within_it():
    def law(f, b):
        return [b.table("valve", b.pid("loop", f.y_setpoint, f.y, **PI), [0, 1, 2])]

    controller = built(bench(), law, {"valve.value": [0, 1, 4]})
    assert played(controller, np.full(12, 0.5))[-1] == pytest.approx(np.interp(0.5 + 12 * 0.1, [0, 1, 2], [0, 1, 4]))
    played(controller, np.full(500, 3.0))
    assert played(controller, [-0.2])[0] < 4


@pytest.mark.parametrize("split", [lambda v: [v, -v], lambda v: [np.maximum(v, 0), np.maximum(-v, 0)]])
def test_a_split_range_saturates_only_when_both_its_inputs_do(split):
    problem = bench(inputs=("heat", "cool"), limit=(0, 1))
    controller = built(problem, lambda f, b: split(b.pid("loop", f.y_setpoint, f.y, **PI)))
    assert played(controller, np.full(100, 0.02))[-1] == pytest.approx([0.02 + 100 * 0.2 * 0.02, 0])
    played(controller, np.full(500, 3.0))
    assert played(controller, [-0.2])[0, 0] < 1


def decoupled(f, b):
    first, second = b.pid("first", f.y_setpoint, f.y, **PI), b.pid("second", 0, f.z, **PI)
    return [first + b.gain("cross", second, k=0.6), second + b.gain("back", first, k=-0.1)]


def test_a_faint_path_to_a_free_input_does_not_let_an_integral_run():
    controller = built(bench(inputs=("u", "v"), limit=1), decoupled)
    played(controller, np.full(2000, 3.0))
    assert played(controller, [-0.5])[0, 0] < 1


def three_loops(f, b):
    rate = b.pid("outer", f.y_setpoint, b.lowpass("smooth", f.y, tau=0.1), **PI, every=4)
    middle = b.pid("middle", b.notch("notch", rate, hz=5, damping=0.5, depth=0.2), f.x, terms="pd", kp=3, kd=1, tf=0.1)
    return [b.pid("inner", middle + 2, f.z, **PI, limit=100) + b.lead_lag("ahead", f.y_setpoint, k=2, lead=1, lag=0.3)]


def predictor(f, b):
    model = b.lowpass("model", 2 * b.previous("outer"), tau=0.2)
    wanted = b.pid("outer", f.y_setpoint, f.y + model - b.delay("late", model, 0.05), **PI)
    return [b.pid("inner", wanted, f.x, **PI)]


@pytest.mark.parametrize(("law", "held"), [(three_loops, [0.7]), (predictor, [-3.0]), (decoupled, [0.4, -0.9])])
def test_a_hand_over_at_an_operating_point_moves_nothing(law, held):
    names, z = ("u", "v")[: len(held)], 5.0 * (law is not decoupled)
    controller = built(bench(inputs=names), law)
    controller.reset({"x": 300.0, "y": 40.0, "z": z}, dict(zip(names, held, strict=True)))
    assert played(controller, np.full(50, 40.0), x=300.0, y=40.0, z=z) == pytest.approx(
        np.tile(held, (50, 1)), abs=1e-6
    )


def test_a_hand_over_away_from_the_setpoint_begins_with_the_held_input():
    controller = built(bench(), three_loops)
    controller.reset({"x": 3.0, "y": 4.0, "z": 5.0}, {"u": 0.7})
    commands = played(controller, np.full(9, 4.5), x=3.0, y=4.0, z=5.0)[:, 0]
    assert commands[0] == pytest.approx(0.7) and commands[-1] > 0.8


def test_without_an_integral_a_hand_over_fades_into_the_law():
    controller = built(bench(), lambda f, b: [b.pid("loop", f.y_setpoint, f.y, terms="p", kp=2)])
    controller.reset({"x": 0.0, "y": 1.0, "z": 0.0}, {"u": 5.0})
    commands = played(controller, np.full(1000, 1.5), y=1.0)[:, 0]
    assert commands[0] == pytest.approx(5) and np.abs(np.diff(commands)).max() < 0.05
    assert commands[-1] == pytest.approx(1, abs=1e-3)


def test_a_cold_start_rests_at_the_start_inputs_and_lets_feed_forward_act():
    problem = heated_tank(315.0)
    assert ec.simulate(problem, built(problem, cascade, CASCADE)).u["power"] == pytest.approx(0.2, abs=1e-6)

    def law(f, b):
        return [b.pid("loop", b.lowpass("path", f.y_setpoint, tau=1), f.y, **PI) + b.gain("load", f.z, k=3)]

    first = played(built(bench(), law), [12.0], y=10.0, z=2.0)[0, 0]
    assert first == pytest.approx(3 * 2 + 1.2 * 2 * -np.expm1(-0.01))


def test_a_law_takes_its_first_memory_from_readings_genes_and_held_inputs():
    def law(f, g, m):
        return [g.k * f.y_error + m.i - (f.y - m.last)], [m.i, f.y]

    memory = {"i": lambda f, g, u: u.u - g.k * f.y_error, "last": lambda f: f.y}
    controller = ec.make_controller(bench(), ec.Law(law, {"k": (0, 5)}, memory), {"k": 2})
    controller.reset({"x": 0, "y": 90.0, "z": 0}, {"u": 7.0})
    assert played(controller, [91.0, 92.0], y=90.0)[:, 0] == pytest.approx([7, 9])
