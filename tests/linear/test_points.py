"""Margins at named points, against python-control, a lifted model, and sines injected in the simulator."""

import math
import re

import control
import numpy as np
import pytest
from cascade_truth import POINTS, Cascade, from_curve, six
from diagrams import CASCADE, built, cascade, heated_tank
from loop_truth import classical, problem_of, response
from scipy.optimize import minimize

import evocontrol as ec
from evocontrol.linear.default_margin import with_defaults
from evocontrol.linear.margins import for_candidates
from evocontrol.linear.points import loops_of
from evocontrol.model.scenarios import draw
from evocontrol.model.traced import MarginKey

s = control.tf("s")


@pytest.mark.parametrize("seed", range(2))
def test_one_rate_agrees_with_python_control(seed):
    rig = Cascade(seed)
    for point in POINTS:
        found, grid, loop = rig.margins(point), rig.grid(point), rig.by_python_control(point)
        gain = response(loop, grid * rig.dt)[:, 0, 0]
        assert six(found) == pytest.approx(from_curve(gain, grid), rel=1e-3)
        assert found.gain_margin[0] == pytest.approx(classical(gain, grid)[1], rel=1e-3)
        assert found.disk_margin[0] == pytest.approx(control.disk_margins(loop, grid)[0], rel=1e-3)


@pytest.mark.parametrize("rates", [(3, 3, 3), (6, 2, 2), (3, 2, 1), (1, 3, 1)])
def test_several_rates_agree_with_a_lifted_model(rates):
    rig = Cascade(sum(rates), rates)
    for point in POINTS[:4]:
        found, grid = rig.margins(point), rig.grid(point, 1000)
        assert six(found) == pytest.approx(from_curve(1 / rig.sensitivity(point, grid) - 1, grid), rel=3e-3)
        within, beyond = (found.gain_margin[0] * share for share in (0.998, 1.002))
        assert rig.is_stable(**{point: within}) and rig.is_stable(**{point: 1 / within})
        assert not (rig.is_stable(**{point: beyond}) and rig.is_stable(**{point: 1 / beyond}))


@pytest.mark.parametrize("point", ["place", "speed"])
def test_the_peak_at_a_point_is_what_a_sine_in_the_simulator_shows(point):
    rig = Cascade(1, (4, 2, 1))
    found, every = rig.margins(point), rig.every(point)
    rate = found.peak_frequency[0]

    def law(f, b):
        def added(name, signal):
            return b.point("sum", signal + f.sine, every=every) if name == point else signal

        return [*rig.law(f, b, added), b.previous("sum")]

    problem = rig.problem(100, ["probe"], sine=ec.Sensor(lambda t, x, p: np.sin(rate * t)))
    probed = ec.simulate(problem, ec.make_controller(problem, ec.Diagram(law), rig.genes)).u["probe"][2001:10000:every]
    window, times = np.hanning(len(probed)), rig.dt * every * np.arange(len(probed))
    size = 2 * abs((window * probed) @ np.exp(-1j * rate * times)) / window.sum()
    assert size == pytest.approx(found.peak_sensitivity[0], rel=2e-3)


def structured_peak(matrices):
    """The least largest singular value over diagonal scalings, at the worst of a few likely frequencies."""

    def least(matrix):
        def size(logs):
            return np.linalg.norm(matrix * np.exp(logs)[:, None] / np.exp(logs), 2)

        return minimize(size, np.zeros(len(matrix)), method="BFGS").fun

    coarse = np.array([least(matrix) for matrix in matrices[::10]]).argmax() * 10
    return max(least(matrix) for matrix in matrices[max(coarse - 10, 0) : coarse + 10])


@pytest.mark.parametrize("rates", [(1, 1, 1), (2, 2, 1)])
def test_points_that_are_broken_together(rates):
    rig, points = Cascade(2, rates), ["place", "speed"]
    found, grid = rig.margins(points), rig.grid("place", 400)
    matrices = np.transpose([[rig.sensitivity(into, grid, at) for into in points] for at in points], (2, 0, 1))
    largest = [np.linalg.norm(matrices - skew * np.eye(2), 2, axis=(1, 2)).max() for skew in (0, 1)]
    assert six(found)[:3] == pytest.approx([*largest, 1 / structured_peak(matrices - np.eye(2) / 2)], rel=2e-3)
    alone = [six(rig.margins(point)) for point in points]
    assert six(found)[3:] == pytest.approx(np.min(alone, axis=0)[3:]) and found.disk_margin < np.min(alone, axis=0)[2]


def test_the_disk_margin_of_the_spinning_satellite():
    """Each loop alone has all the margin there is, and both together almost none (Seiler, Packard and Gahinet)."""
    plant = ec.Plant(
        lambda t, x, u, p: [10 * x.b + u.first, -10 * x.a + u.second],
        states=["a", "b"],
        inputs=["first", "second"],
        sensors={"y": ec.Sensor(lambda t, x, p: x.a + 10 * x.b), "z": ec.Sensor(lambda t, x, p: x.b - 10 * x.a)},
    )
    problem = ec.Problem(plant, dt=1e-5, duration=10, minimize=ec.IAE("a"))
    controller = built(problem, lambda f, b: [-f.y, -f.z])
    assert ec.margins(problem, controller, at="first").disk_margin == pytest.approx(2, rel=1e-2)
    assert ec.margins(problem, controller).disk_margin == pytest.approx(0.0997, rel=5e-3)


def test_the_disk_margin_of_four_inputs():
    rng = np.random.default_rng(0)
    mixing = (np.eye(4) + 0.3 * rng.normal(size=(4, 4))) * [1, 5, 0.2, 1]
    system = control.ss(-np.diag(rng.uniform(0.5, 2, 4)), mixing, np.eye(4), 0)
    plant = ec.Plant(
        lambda t, x, u, p: system.A @ np.array(list(x)) + mixing @ np.array(list(u)),
        states=list("abcd"),
        inputs=list("efgh"),
    )
    problem, gains = ec.Problem(plant, dt=0.2, duration=20, minimize=ec.IAE("a")), 3 / np.diag(mixing)
    controller, grid = built(problem, lambda f, b: -gains * np.array(list(f))), np.linspace(0.01, np.pi, 200)
    sensitivity = np.linalg.inv(np.eye(4) + gains[:, None] * response(control.c2d(system, 0.2), grid))
    expected = 1 / structured_peak(sensitivity - np.eye(4) / 2)
    assert 0.99 * expected < ec.margins(problem, controller).disk_margin[0] < 1.001 * expected


def test_a_law_that_is_not_linear_has_the_margins_of_its_slopes():
    rig = Cascade(0, (4, 2, 1))
    problem = rig.problem()
    curved = ec.Diagram(lambda f, b: rig.law(f, b, lambda name, signal: np.clip(np.sin(signal), -0.5, 0.5)))
    for point in ("place", "speed"):
        found = ec.margins(problem, ec.make_controller(problem, curved, rig.genes), at=point)
        assert six(found) == pytest.approx(six(rig.margins(point)), rel=1e-4)


def test_a_predictors_own_loop_is_free_of_the_dead_time():
    def predictor(f, b):
        model = b.lowpass("model", b.previous("loop"), tau=2)
        return [b.pid("loop", f.y_setpoint, f.y + model - b.delay("late", model, 3), terms="pi", kp=4, ki=3, b=1)]

    late, prompt = (problem_of(1 / (2 * s + 1), 0.1, delay=delay) for delay in (3.0, 0.0))
    expected = six(ec.margins(prompt, ec.pid_controller(prompt, 4, 3)))
    assert six(ec.margins(late, built(late, predictor), at="loop")) == pytest.approx(expected, rel=1e-4)
    assert ec.margins(late, built(late, predictor)).peak_sensitivity > 1.5 * expected[0]


def test_a_loops_curve_is_taken_at_its_point():
    for rig in (Cascade(0), Cascade(0, (4, 2, 1))):
        found = ec.loop_response(*rig.built, at="place")
        assert found.frequencies[-1] == pytest.approx(np.pi / (rig.dt * rig.every("place")))
        some = slice(100, None, 40)
        assert found.gain[0, some, 0, 0] == pytest.approx(
            1 / rig.sensitivity("place", found.frequencies[some]) - 1, 1e-5
        )


def asked(*require, law=cascade, genes=CASCADE):
    problem = heated_tank(require=list(require))
    loops = loops_of(problem.traced, built(problem, law, genes))
    limits = with_defaults(problem.traced, loops).scoring.requirements[len(require) :]
    return {limit.formula.label: limit.limit for limit in limits if "Peak" in limit.formula.label}


def test_each_loop_has_the_default_margin_unless_it_is_given_its_own():
    at_input, at_outer = "PeakSensitivity()", "PeakSensitivity(at='outer')"
    assert asked() == asked(ec.Bandwidth(at="outer") >= 0.1) == {at_input: 2, at_outer: 2}
    assert asked(ec.PeakSensitivity() <= 1.5) == asked(ec.GainMargin(at="inner") >= 2) == {at_outer: 2}
    assert asked(ec.PeakSensitivity() <= 3) == {at_outer: 3}
    assert asked(ec.PhaseMargin(at="outer") >= 30) == asked(ec.PeakSensitivity(at="outer") <= math.inf) == {at_input: 2}
    assert asked(ec.PeakSensitivity() <= math.inf) == {}


def test_an_outer_loop_that_rings_fails_though_the_input_has_its_margin():
    problem = heated_tank(require=[ec.PeakSensitivity() <= 1.8])
    controller = built(problem, cascade, {"outer.kp": 0.5, "outer.ki": 0.6, "inner.kp": 0.04, "inner.ki": 0.01})
    verdict = ec.validate(problem, controller, tolerances=False, baselines=False)
    assert [each.label for each in verdict.missed] == ["PeakSensitivity(at='outer')"]
    assert "state your own, such as require=[ec.PeakSensitivity(at='outer') <= 4]" in str(verdict)
    assert re.search(r"Margins at outer: gain ×[\d.]+, phase [\d.]+°, bandwidth [\d.]+ rad/s\.", str(verdict))


def test_a_search_meets_limits_at_points_and_baselines_are_spared_them():
    require = [ec.Bandwidth(at="outer") <= 0.08, ec.DiskMargin(at=["outer", "inner"]) >= 0.6]
    require += [ec.Bandwidth(at="inner") >= 0.7, ec.ComplementarySensitivity(at="outer") <= 1.05]
    problem = heated_tank(duration=150, require=require)
    result = ec.evolve(problem, ec.Diagram(cascade), generations=25)
    outer, inner, both = (
        ec.margins(problem, result.controller, at=at) for at in ("outer", "inner", ["outer", "inner"])
    )
    assert result.feasible and 0.07 < outer.bandwidth <= 0.08 and outer.complementary_sensitivity <= 1.05
    assert inner.bandwidth >= 0.7 and both.disk_margin >= 0.6
    compared = ec.validate(problem, result.controller, tolerances=False)
    assert any(each.feasible for each in compared.baselines) and "have no blocks" in str(compared)


def test_a_training_batch_is_spared_only_the_peaks_that_are_far_within_their_limits():
    rig, rng = Cascade(1, (4, 2, 1)), np.random.default_rng(0)
    limits = {point: rig.margins(point).peak_sensitivity[0] * room for point, room in (("place", 2), ("speed", 1))}
    require = [ec.PeakSensitivity(at=point) <= limit for point, limit in limits.items()]
    problem = rig.problem().replace(require=require, setpoints={"x": ec.Uniform(0, 1)}).traced
    form, scenarios = ec.Diagram(rig.law).bind(problem.interface), draw(problem, 4, rng)
    candidates = form.candidate(rig.built[1]) * rng.uniform(0.95, 1.05, (128, len(form.gene_names)))
    quick, exact = for_candidates(problem, form, candidates), for_candidates(problem, form, candidates, exact=True)
    tight, slack = (MarginKey("PeakSensitivity", (point,)) for point in ("speed", "place"))
    assert quick(tight, scenarios) == pytest.approx(exact(tight, scenarios), rel=1e-4)
    assert np.ptp(quick(slack, scenarios)) == 0 < np.ptp(exact(slack, scenarios))
    assert quick(slack, scenarios) == pytest.approx(exact(slack, scenarios), rel=0.1)


@pytest.mark.parametrize(
    ("make", "message"),
    [
        (
            lambda: ec.margins(heated_tank(), built(heated_tank(), cascade, CASCADE), at="outter"),
            "Did you mean 'outer'",
        ),
        (lambda: ec.evolve(heated_tank(require=[ec.GainMargin(at="outer") >= 2]), ec.Linear()), "Only a Diagram has"),
        (lambda: ec.GainMargin(at=3), "at= must be the name"),
        (lambda: ec.GainMargin(at=[]), "at= must be the name"),
        (lambda: ec.Instability(at="outer"), "takes no at="),
    ],
)
def test_mistakes_are_named(make, message):
    with pytest.raises(ec.InputError, match=message):
        make()
