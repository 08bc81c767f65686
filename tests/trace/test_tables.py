import msgspec
import numpy as np
import pytest
from plant_runs import method_of, run

import evocontrol as ec
from evocontrol.engine.backends.cuda.programs import episode_program
from evocontrol.engine.backends.cuda.ptx import ptx
from evocontrol.engine.blocks.packing import pack
from evocontrol.engine.closed_loop import closed_loop
from evocontrol.engine.evaluate import fixed_form
from evocontrol.model import scenarios
from evocontrol.trace.derivatives import jacobian
from evocontrol.trace.graph import Graph
from evocontrol.trace.rollout import rollout
from evocontrol.trace.tracer import trace

RNG = np.random.default_rng(0)
KNOTS = {
    "even": np.linspace(-3, 7, 5000),
    "random": np.sort(RNG.normal(size=700)),
    "clustered": np.geomspace(1e-6, 1e3, 300),
    "repeated": np.sort(RNG.integers(1, 40, size=200)).astype(float),
    "far from zero": 1e5 + np.arange(400) / 8,
    "all the same": np.full(50, 2.0),
}
STILL = ec.Law(lambda f, g, m: [g.level], genes={"level": (0, 1)})


def around(knots):
    return np.r_[knots, np.nextafter(knots, -np.inf), RNG.uniform(knots[0] - 1, knots[-1] + 1, 500), -np.inf, np.inf]


@pytest.mark.parametrize("name", KNOTS)
def test_a_long_table_is_numpys_in_a_few_operations(name):
    knots, heights = KNOTS[name], RNG.normal(size=len(KNOTS[name]))
    graph, x = trace(lambda x: [np.interp(x[0], knots, heights, left=-9)], 1), np.r_[around(knots), np.nan]
    np.testing.assert_allclose(graph([x])[0], np.interp(x, knots, heights, left=-9), atol=1e-9)
    assert len(graph.operations) < (20 if name == "even" else 70)
    np.testing.assert_array_equal(trace(graph, 1)([x]), graph([x]))
    assert graph == msgspec.json.decode(msgspec.json.encode(graph), type=Graph)


@pytest.mark.parametrize("precision", ["float32", "float64"])
@pytest.mark.parametrize("name", ["even", "repeated", "far from zero"])
def test_the_kernel_finds_the_same_segment(name, precision):
    knots = KNOTS[name].astype(precision).astype(float)
    heights, x = RNG.normal(size=len(knots)), around(knots)[:-2].astype(precision).astype(float)
    plant = ec.Plant(lambda t, x, u, p: [np.interp(u.u, knots, heights)], states=["x"], inputs=["u"], discrete=True)
    problem = ec.Problem(plant, dt=1, duration=1, minimize=ec.Final("x"))
    found = ec.evaluate(problem, STILL, x[:, None], precision=precision, lanes=4).cost[:, 0]
    np.testing.assert_allclose(found, np.interp(x, knots, heights), atol=1e-5)


def test_slopes_rollouts_and_constant_positions():
    knots = KNOTS["random"]
    graph = trace(lambda x: [np.interp(x[0], knots, knots**3) + np.floor(np.interp(0 * x[0], knots, 2.5 + knots))], 1)
    middles, slopes = (knots[1:] + knots[:-1]) / 2, np.diff(knots**3) / np.diff(knots)
    np.testing.assert_allclose(jacobian(graph, 0)([middles])[0], slopes)
    step = trace(lambda x, u: [u[0] - np.interp(x[0], knots, np.sin(knots))], 1, 1)
    found = rollout(step, 0, 9)(np.array([-7.0]), [np.ones((1, 9))])[0]
    np.testing.assert_allclose(found, 1 - np.interp([-7, *found[:-1]], knots, np.sin(knots)))
    assert graph([0.0])[0] == pytest.approx(2, abs=1e-3)


@pytest.mark.parametrize("tables", ["[]", '[{"entries": []}]', '[{"entries": [1e999]}]'])
def test_a_file_cannot_read_a_table_that_is_not_there(tables):
    text = f'{{"arguments": [1], "constants": [], "operations": [["table0", [0]]], "outputs": [1], "tables": {tables}}}'
    with pytest.raises(msgspec.ValidationError):
        msgspec.json.decode(text, type=Graph)


def test_a_long_profile_is_a_short_one_with_more_points():
    times, values = [0.2, 0.64, 0.64, 1.0, 1.0, 1.1], [1, 3, -1, 1, ec.Uniform(0, 5), 0]
    between = np.linspace(0.2, 0.64, 2000)[1:-1]
    long = ec.Profile([0.2, *between, *times[1:]], [1, *np.interp(between, times[:2], values[:2]), *values[1:]])
    found = []
    for profile in (ec.Profile(times, values), long):
        plant = ec.Plant(lambda t, x, u, p: [p.load], states=["x"], inputs=["u"], params={"load": profile})
        drawn = dict.fromkeys((f"load{suffix}" for suffix in profile.quantities()), 4.0)
        trajectory = run(plant, lambda k: 0.0, dt=0.1, steps=14, scenario=drawn, substeps=4)
        found.append([trajectory.x.x, trajectory.p.load])
    np.testing.assert_allclose(*found, atol=1e-10)


def test_a_choice_among_many():
    shares = (np.arange(1000) + 0.5) / 1000
    graph = trace(lambda share: [ec.Choice(np.arange(1000.0) ** 2).quantile(share[0])], 1)
    assert graph([shares])[0].tolist() == [n * n for n in range(1000)]


def test_a_table_serves_the_probes_the_margins_and_a_gpu():
    knots = np.linspace(-5, 5, 2001)
    results = []
    for bend in (np.sinh, lambda x: np.interp(x, knots, np.sinh(knots))):
        plant = ec.Plant(lambda t, x, u, p, bend=bend: [40 * (u.u - bend(x.x))], states=["x"], inputs=["u"])
        problem = ec.Problem(plant, dt=0.05, duration=3, setpoints={"x": 1.001}, require=[ec.PeakSensitivity() <= 9])
        law = ec.Law(lambda f, g, m: ([m.sum], [m.sum + 0.5 * f.x_error]), genes={"unused": (0, 1)}, memory={"sum": 0})
        form = fixed_form(law, problem.traced)
        results.append(ec.margins(problem, form.controller(np.zeros(1))).peak_sensitivity)
        assert method_of(problem).name == "adaptive"  # it is stiff only where the probes take it
    assert results[1] == pytest.approx(results[0], rel=1e-2)
    loop = closed_loop(problem.traced, scenarios.draw(problem.traced, 1, RNG))
    assert ".global" in ptx(episode_program(loop, pack(form, np.zeros((1, 1)), 1).block, "float"))


@pytest.mark.parametrize("length", [1, 300], ids=["compiled", "interpreted"])
def test_a_controller_may_hold_a_table(length, tmp_path):
    knots = np.linspace(0, 1, 100)

    def law(f, g, m):
        return [np.interp(f.x, knots, np.cos(knots)) + 1e-3 * np.polyval(np.full(length, 0.1), 0.1 * f.x)]

    plant = ec.Plant(lambda t, x, u, p: [u.u], states=["x"], inputs=["u"], discrete=True)
    problem = ec.Problem(plant, dt=1, duration=9)
    ec.Law(law).bind(problem.traced.interface).controller([]).save(tmp_path / "controller.json")
    controller = ec.load(tmp_path / "controller.json")
    x = ec.simulate(problem, controller).x.x
    expected = np.interp(x[:-1], knots, np.cos(knots)) + 1e-4 * np.polyval(np.ones(length), 0.1 * x[:-1])
    assert x[1:] == pytest.approx(expected)
    assert controller.step({"x": x[3]})["u"] == pytest.approx(x[4])
