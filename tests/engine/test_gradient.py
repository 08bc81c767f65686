import tracemalloc

import numpy as np
import pytest
from genomes import padded, random_genome
from random_formulas import printed_value, random_expression

import evocontrol as ec
from evocontrol.controllers.formula.printing import text
from evocontrol.engine.backends import reverse
from evocontrol.engine.blocks.network import Dense, Listed
from evocontrol.engine.blocks.packing import by_genes, continuous_columns, pack
from evocontrol.engine.closed_loop import closed_loop
from evocontrol.engine.dispatch import Options, run_backwards, run_episodes
from evocontrol.model import scenarios as sets
from evocontrol.trace.operations import OPERATIONS

EXACT = Options("float64")
DENSE = np.random.default_rng(0).normal(size=(6, 6)) / 3 - np.diag(np.geomspace(3, 3e4, 6))


def pendulum(t, x, u, p):
    return [x.b, -p.k * np.sin(x.a) - 0.5 * x.b + u.u]


def chain(t, x, u, p):
    return DENSE @ np.array(list(x)) * p.k + u.u


def hard_chain(t, x, u, p):
    return DENSE @ np.sinh(np.array(list(x))) * p.k + u.u


TWO = {"a": ec.Uniform(-1, 1), "b": ec.Uniform(-1, 1)}
MANY = TWO | {f"x{n}": 0.1 for n in range(4)}
# The equations, states, other settings of the plant, and the integrator that they are to get.
PLANTS = {
    "discrete": (lambda t, x, u, p: [x.a + 0.1 * x.b, 0.9 * x.b + 0.1 * p.k * np.tanh(u.u)], TWO, "discrete"),
    "smooth": (pendulum, TWO, "rk4"),
    "forced": (lambda t, x, u, p: [x.b, -p.k * x.a**3 - x.b + u.u + np.sin(200 * t)], TWO, "rk4"),
    "stiff": (lambda t, x, u, p: [x.b, -3e4 * p.k * (x.b - u.u + x.a)], TWO, "exact"),
    "stiff and nonlinear": (lambda t, x, u, p: [x.b, -3e5 * p.k * np.sinh(x.b - u.u + x.a)], TWO, "adaptive"),
    "friction": (lambda t, x, u, p: [x.b, -p.k * x.a + u.u - p.friction], TWO, "rk4"),
    "large": (chain, MANY, "exact"),
    "large and changing": (chain, MANY, "exact"),
    "large and nonlinear": (hard_chain, MANY, "adaptive"),
}
COST = ec.Integral(lambda s: s.x.a**2 + 0.1 * s.u.u**2)


def problem_of(kind="smooth", actuator=None, sensor=None, **settings):
    equations, states, _ = PLANTS[kind]
    params = {"k": ec.Step(1.0, at=0.5, start=1.0) if "changing" in kind else ec.Uniform(1, 2)}
    plant = ec.Plant(
        equations,
        states=states,
        discrete=kind == "discrete",
        params=params | ({"friction": ec.Friction("b", ec.Uniform(0.5, 1))} if kind == "friction" else {}),
        inputs={"u": ec.Actuator(**{"limit": 2, **(actuator or {})})},
        sensors={"a": ec.Sensor(**sensor or {}), "b": ec.Sensor()},
    )
    return ec.Problem(plant, **{"dt": 0.05, "duration": 1.35, "minimize": COST, **settings})


def central_differences(costs, points, step=1e-6):
    """`costs` takes rows of points, and gives a number for each."""
    moves = step * np.eye(len(points))
    return (costs(points + moves) - costs(points - moves)) / (2 * step)


def assert_close(found, expected):
    assert np.abs(expected).max() > 1e-4
    assert np.abs(found - expected).max() <= 1e-6 * np.abs(expected).max()


def check(problem, family, genes=None, seed=0):
    names = ec.gene_names(problem, family)
    genes = np.random.default_rng(seed).normal(0, 0.6, len(names)) if genes is None else np.array(genes, float)
    found = ec.gradient(problem, family, genes, 5, precision="float64")
    plain = ec.evaluate(problem, family, genes, 5, precision="float64")
    assert found.gene_names == names
    assert all(np.array_equal(getattr(found, name), values) for name, values in vars(plain).items())
    assert_close(
        found.gradient[0],
        central_differences(
            lambda rows: ec.evaluate(problem, family, rows, 5, precision="float64").cost.mean(1), genes
        ),
    )
    return found


def test_the_gradient_of_a_scalar_loop_is_the_analytic_one():
    plant = ec.Plant(lambda t, x, u, p: [x.a + u.u], states={"a": 2.0}, inputs=["u"], discrete=True)
    problem = ec.Problem(plant, dt=1, duration=20, minimize=ec.Final(lambda s: s.x.a**2))
    found = ec.gradient(problem, ec.Linear(), [[-0.1], [0.05]], precision="float64")
    assert found.gradient[:, 0] == pytest.approx(4 * 40 * np.array([0.9, 1.05]) ** 39, rel=1e-12)


@pytest.mark.parametrize("kind", PLANTS)
def test_every_integrator_is_differentiated_by_genes_params_and_start_states(kind, monkeypatch):
    if "large" in kind:  # so that these few states get the loops that are meant for many
        for limit in ("codegen.sums.MOST_", "engine.advance.MOST_", "integrate.rosenbrock._MOST_"):
            monkeypatch.setattr(f"evocontrol.{limit}WRITTEN_OUT", 10)
    problem = problem_of(kind).traced
    scenarios, genes = sets.draw(problem, 3, np.random.default_rng(0)), np.array([-1.5, -0.7])
    form, loop = ec.Linear().bind(problem.interface), closed_loop(problem, scenarios)
    assert loop.method.name == PLANTS[kind][2] and bool(loop.dense_implicit) == (kind == "large and nonlinear")
    found = run_backwards(problem, pack(form, genes[None], 3), scenarios, EXACT, np.ones((1, 1, 1)), by_scenario=True)

    def costs(rows):
        table = np.column_stack([rows[:, 2:], np.full(len(rows), scenarios.table[2, -1])])
        given = pack(form, rows[:, :2], 1), sets.Scenarios(scenarios.names, table)
        return run_episodes(problem, *given, EXACT, paired=True).metrics[0, :, 0]

    expected = central_differences(costs, np.concatenate([genes, scenarios.table[2, :-1]]))
    assert_close(np.concatenate([found.by_row[0, 2], found.by_scenario[0, 2]]), expected)


@pytest.mark.parametrize(
    ("actuator", "sensor"),
    [
        ({"limit": 0.5, "rate": 2, "deadband": 0.05, "noise": 0.1, "delay": 0.1}, {"noise": 0.05, "delay": 0.15}),
        ({"delay": ec.Uniform(0, 0.3)}, {"delay": 0.07}),
    ],
)
def test_hardware_is_differentiated(actuator, sensor):
    check(problem_of(actuator=actuator, sensor=sensor), ec.Linear(), [-1.5, -0.7])


def test_the_derivative_by_a_delay():
    problem = problem_of(actuator={"delay": ec.Uniform(0.06, 0.09)}).traced
    scenarios = sets.draw(problem, 1, np.random.default_rng(0))
    batch = pack(ec.Linear().bind(problem.interface), np.array([[-1.5, -0.7]]), 1)
    found = run_backwards(problem, batch, scenarios, EXACT, np.ones((1, 1, 1)), by_row=False, by_scenario=True)

    def costs(delays):
        return run_episodes(problem, batch, scenarios.fixing({"u.delay": delays[0]}), EXACT).metrics[0, 0]

    expected = central_differences(costs, scenarios.column("u.delay"))
    assert_close(found.by_scenario[0, 0, scenarios.names.index("u.delay")], expected)


def test_a_sensors_rounding_passes_the_slope_on():
    fine, rounded = (
        ec.gradient(problem_of(sensor={"resolution": size}), ec.Linear(), [-1.5, -0.7], 64) for size in (0, 0.002)
    )
    assert rounded.gradient == pytest.approx(fine.gradient, rel=1e-3)


@pytest.mark.parametrize(
    ("family", "genes"),
    [
        (ec.MLP(3), None),
        (ec.MLP((13, 7), recurrent=True), None),
        (ec.MLP(25, "relu"), None),
        (ec.Compensator(), None),
        (ec.PowerLaw(), "positive"),
        (ec.PID(), "positive"),
    ],
    ids=str,
)
def test_families_are_differentiated(family, genes):
    problem = problem_of(sensor={"delay": 0.05}, setpoints={"a": 0.3})
    size = len(ec.gene_names(problem, family))
    check(problem, family, genes and np.random.default_rng(0).uniform(0.3, 0.9, size))


def test_a_mirrored_network_with_rates_is_differentiated(monkeypatch):
    monkeypatch.setattr("evocontrol.controllers.mlp._MOST_UNROLLED_WITH_EXTRAS", 0)
    problem, family = problem_of(), ec.MLP(5, rates=["a"], mirrored=["a"])
    genes = np.random.default_rng(0).normal(0, 0.3, len(ec.gene_names(problem, family)))
    check(problem, family, [*genes[:-1], 0.2])


@pytest.mark.parametrize(
    "cost",
    [
        ec.IAE("a") + 0.3 * ec.ITAE("b", after=0.4) + ec.Chatter() + ec.Peak(lambda s: s.x.b**2) + ec.Travel("a"),
        ec.Overshoot("a") * ec.Effort() + ec.SettlingTime("a", band=0.6),
        ec.Effort().worst() * ec.IAE("a").given(k=3).mean(),
    ],
    ids=str,
)
def test_metrics_and_their_formulas_are_differentiated(cost):
    check(problem_of(minimize=cost, setpoints={"a": 0.3}, actuator={"limit": 20}), ec.Linear(), [-3, -1, 3.5, 0.2])


def test_episodes_that_end_early_keep_their_own_gradients():
    """Their lanes are stepped on, into values that are not finite."""

    def tank(t, x, u, p):
        return [u.u - np.sqrt(x.a), x.a**3]

    plant = ec.Plant(tank, states={"a": ec.Uniform(0.2, 3), "b": 0.0}, inputs=["u"])
    problem = ec.Problem(plant, dt=0.05, duration=2, minimize=COST, fail=lambda s: s.x.a < 0.15, substeps=1)
    found = check(problem, ec.Linear(), [-0.3, -0.01])
    assert len(set(found.steps[0])) > 3


def test_every_operation_is_differentiated_and_an_untaken_branch_does_no_harm():
    def law(f, g, m):
        a, b = 0.5 + 0.1 * np.tanh(g.p * f.a), 1.3 + 0.1 * np.sin(g.q * f.b)
        terms = [
            operation.numpy(*{"acosh": [b], "fmod": [b, a]}.get(name, [a, b, a * b][: operation.arity]))
            for name, operation in OPERATIONS.items()
            if name not in ("inf", "float32")
        ]
        guarded = np.where(f.a > 0, g.p * np.sqrt(g.q * f.a) * np.log(f.a), 0)
        return [0.1 * sum((1 + n % 5) * (-1) ** n * term for n, term in enumerate(terms)) + guarded + b**2.5]

    check(problem_of(actuator={"limit": None}), ec.Law(law, genes={"p": (0, 1), "q": (0, 1)}), [0.7, 0.9])


def test_random_plants_with_random_hardware():
    rng = np.random.default_rng(1)
    for _ in range(2):
        smooth = ("add", "sub", "mul", "tanh", "sin", "cos")
        terms = [text(random_expression(rng, ["a", "b", "v"], 9, smooth)) for _ in range(2)]

        def equations(t, x, u, p, terms=terms):
            first, second = (np.tanh(printed_value(term, {"a": x.a, "b": x.b, "v": u.u})) for term in terms)
            return [x.b + first, u.u - x.b + second]

        actuator = ec.Actuator(limit=rng.uniform(0.5, 2), rate=rng.uniform(2, 9), delay=rng.uniform(0, 0.2))
        sensors = {name: ec.Sensor(noise=rng.uniform(0, 0.1), delay=rng.uniform(0, 0.2)) for name in "ab"}
        plant = ec.Plant(equations, states=TWO, inputs={"u": actuator}, sensors=sensors)
        check(ec.Problem(plant, dt=0.05, duration=1, minimize=COST, substeps=1), ec.MLP(2, recurrent=True))


@pytest.mark.parametrize("kind", ["formula", Listed, Dense])
def test_formulas_and_grown_networks_are_differentiated_in_batches(kind, monkeypatch):
    problem, rng = problem_of().traced, np.random.default_rng(0)
    if kind == "formula":
        form = ec.Formula(memory=1).bind(problem.interface)
        trees = [("add", ("mul", -0.8, "a"), ("spow", ("sub", "m1", 0.3), 1.4)), ("mul", ("tanh", "b"), 0.6)]
        others = [("div", ("sin", ("mul", 1.2, "m1")), ("add", 2.0, ("abs", "a"))), ("sub", ("mul", 0.5, 0.7), "b")]
        rows = np.array([form.grammar.encoded(each) for each in (trees, others)])
    else:
        monkeypatch.setattr("evocontrol.engine.blocks.network._lists_pay", lambda *_: kind is Listed)
        form = ec.Network(["tanh", "sin"], recurrent=True).bind(problem.interface)
        rows = padded([random_genome(form.space(), hidden, rng) for hidden in (1, 5)])
    scenarios, batch = sets.draw(problem, 3, rng), pack(form, rows, 3)
    by_row = run_backwards(problem, batch, scenarios, EXACT, np.ones((1, 1, 1))).by_row.sum(axis=1)
    for row, mask, found in zip(rows, continuous_columns(form, rows), by_genes(form, rows, 3, by_row), strict=True):

        def costs(values, row=row, mask=mask):
            changed = np.tile(row, (len(values), 1))
            changed[:, mask] = values
            return run_episodes(problem, pack(form, changed, 3), scenarios, EXACT).metrics[0].sum(axis=1)

        assert_close(found[mask], central_differences(costs, row[mask]))


def test_a_formula_is_given_as_a_controller_and_its_constants_are_named():
    problem = problem_of()
    form = ec.Formula().bind(problem.traced.interface)
    law = ("add", ("mul", -1.5, "a"), ("mul", "b", -0.7))
    found = ec.gradient(problem, ec.Formula(), form.controller(form.grammar.encoded([law])), precision="float64")
    assert found.gene_names == ("c1", "c2")
    assert_close(found.gradient, ec.gradient(problem, ec.Linear(), [-1.5, -0.7], precision="float64").gradient)
    with pytest.raises(ec.InputError, match="Give a controller"):
        ec.gradient(problem, ec.Formula(), [1.0])


def test_a_grown_networks_weights_are_named():
    problem, family = problem_of(), ec.Network(recurrent=True)
    form = family.bind(problem.traced.interface)
    genome = random_genome(form.space(), 3, np.random.default_rng(2))
    controller = form.controller(genome)
    found = ec.gradient(problem, family, controller, 3, precision="float64")
    assert found.gene_names == tuple(controller.genes)
    name, value = list(controller.genes.items())[1]
    moved = [form.controller(np.where(genome == value, value + step, genome)) for step in (1e-6, -1e-6)]
    up, down = (ec.gradient(problem, family, each, 3, precision="float64").cost.mean() for each in moved)
    assert_close(found.gradient[0, found.gene_names.index(name)], (up - down) / 2e-6)


def test_a_loop_that_diverges_has_no_gradient_and_spoils_no_other():
    plant = ec.Plant(lambda t, x, u, p: [x.a + u.u], states={"a": 2.0}, inputs=["u"], discrete=True)
    found = ec.gradient(ec.Problem(plant, dt=1, duration=400, minimize=COST), ec.Linear(), [[-0.5], [30]])
    assert np.isfinite(found.gradient[0]).all() and np.isnan(found.gradient[1]).all()


def test_threads_lanes_and_segments_change_no_bit(monkeypatch):
    problem = problem_of(actuator={"delay": 0.15}, duration=10, fail=lambda s: s.x.b > 1.2)
    family = ec.MLP(21, recurrent=True)
    genes = np.random.default_rng(0).normal(0, 0.2, (3, len(ec.gene_names(problem, family))))
    usual = ec.gradient(problem, family, genes, 70, threads=1)
    assert len(np.unique(usual.steps)) > 5
    assert np.array_equal(ec.gradient(problem, family, genes[1:], 70, threads=3, lanes=4).gradient, usual.gradient[1:])
    monkeypatch.setattr(reverse, "_USUAL_ARENA", 1)
    monkeypatch.setattr(reverse, "_SEGMENT", 1)
    assert np.array_equal(ec.gradient(problem, family, genes, 70).gradient, usual.gradient)


def test_a_long_episode_takes_little_memory():
    problem, family = problem_of(duration=5000, actuator={"delay": 5}), ec.MLP(32)
    genes = np.random.default_rng(0).normal(0, 0.02, len(ec.gene_names(problem, family)))
    tracemalloc.start()
    found = ec.gradient(problem, family, genes, 4, threads=1)
    peak = tracemalloc.get_traced_memory()[1]
    tracemalloc.stop()
    assert (found.steps == 100_000).all() and np.isfinite(found.gradient).all() and peak < 100e6
