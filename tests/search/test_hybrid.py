"""The default search's gradient steps, against optima that are known by other means."""

import math

import numpy as np
import pytest
from scipy import linalg, optimize

import evocontrol as ec
from evocontrol.run.selection import Selection
from evocontrol.search.hybrid.eigenbasis import Eigenbasis
from evocontrol.search.hybrid.quadratic import multipliers
from evocontrol.search.hybrid.sqp import SQP
from evocontrol.search.objective import Values
from evocontrol.search.space import Space

DT = 0.1
A = np.array([[1, DT, 0], [0, 1.02, DT], [0, -0.2, 0.9]])
B = np.array([[0, 0], [DT, 0], [0.02, DT]])
RICCATI = linalg.solve_discrete_are(A, B, DT * (A.T @ A), DT * (np.eye(2) + B.T @ B), s=DT * A.T @ B)
NO_MARGIN = ec.PeakSensitivity() <= math.inf


def regulator(*require):
    """From states of unit variance, the least mean cost is the trace of RICCATI."""
    plant = ec.Plant(
        lambda t, x, u, p: A @ np.array(list(x)) + B @ np.array(list(u)),
        discrete=True,
        states={name: ec.Uniform(-(3**0.5), 3**0.5) for name in "abc"},
        inputs=["u", "v"],
    )
    cost = ec.Integral(lambda s: sum(value * value for value in [*s.x, *s.u]))
    return ec.Problem(plant, dt=DT, duration=10, minimize=cost, require=list(require) or [NO_MARGIN])


REGULATOR, NETWORK = regulator(), ec.MLP((16, 12))


def exact_cost(controller):
    gains = np.array([list(controller.step(dict(zip("abc", unit, strict=True))).values()) for unit in np.eye(3)]).T
    loop = A + B @ gains
    return np.trace(linalg.solve_discrete_lyapunov(loop.T, DT * (loop.T @ loop + gains.T @ gains)))


def steps(result):
    return result.history[-1].search["gradient_steps"]


class Formulas:
    """An objective, and its one sample, from functions of a candidate."""

    work, cheap_batch = 0.0, 8

    def __init__(self, cost, excesses):
        self.cost, self.excesses = cost, excesses

    def sample(self, size, near):
        return self

    def values(self, candidates):
        costs, excesses = (np.array([f(row) for row in candidates]) for f in (self.cost, self.excesses))
        return Values(np.empty((len(candidates), 0)), costs.reshape(len(candidates), -1), excesses)

    def values_near(self, centre, candidates):
        return self.values(candidates)


def descended(objective, start):
    space = Space([ec.Gene(f"x{n}", -2, 2, bounded=False) for n in range(len(start))])
    descent, points = SQP(space, noisy=False), space.encode(np.array([start, start], float))
    descent.begin(points, ec.CMAES(sigma=0.05).start(space.genes).gaussian, 1)
    while descent.advance(objective):
        assert descent.steps < 300
    return space.decode(descent.best)


def test_sqp_finds_the_constrained_minimum_that_scipy_does():
    def cost(x):
        return 1 + optimize.rosen(x)

    def excesses(x):
        return [x @ x / 1.5 - 1, x[0] - x[2] - 0.3]

    limits = {"type": "ineq", "fun": lambda x: -np.array(excesses(x))}
    truth = optimize.minimize(cost, np.full(4, 0.6), constraints=limits, method="SLSQP", tol=1e-12)
    found = descended(Formulas(cost, excesses), [1, 1, -1, 0.5])
    assert max(excesses(found)) <= 0
    assert cost(found) == pytest.approx(truth.fun, rel=2e-3)


def test_sqp_slides_along_a_wall_that_has_no_gradient_on_its_own_side():
    objective = Formulas(
        lambda x: 1 + (x[0] - 2) ** 2 + 0.2 * (x[1] - 2) ** 2, lambda x: [max(1e-3 * (x.sum() - 1), 0)]
    )
    assert descended(objective, [-1, 0.5]) == pytest.approx([1.5, -0.5], abs=0.1)


def test_sqp_minimises_the_worst_of_several_pieces():
    corners = np.array([[1, 0], [-1, 0], [0, 3]])
    found = descended(Formulas(lambda x: ((x - corners) ** 2).sum(axis=1), lambda x: []), [1, -1])
    assert found == pytest.approx([0, 4 / 3], abs=1e-2)  # the centre of the circle through them


def test_a_step_solves_its_quadratic_program():
    rng = np.random.default_rng(0)
    jacobian, values = rng.normal(size=(40, 5)), np.r_[0, -rng.random(39)]
    limits = {"type": "ineq", "fun": lambda move: -values[1:] - jacobian[1:] @ move}
    truth = optimize.minimize(lambda move: jacobian[0] @ move + move @ move / 2, np.zeros(5), constraints=limits)
    assert -multipliers(values, jacobian, 1, 100.0) @ jacobian == pytest.approx(truth.x, abs=1e-3)


def test_the_eigenbasis_turns_a_repeated_gradient_into_one_coordinate_for_each_matrix():
    rng = np.random.default_rng(0)
    gradient = np.r_[np.outer(rng.normal(size=3), rng.normal(size=4)).ravel(), rng.normal(size=5)]
    basis = Eigenbasis([(3, 4)], 17, np.empty(0))
    basis.observe(gradient)
    basis.factor()
    assert np.count_nonzero(np.abs(basis.rotated(gradient)) > 1e-9) == 2
    assert basis.rotated(basis.rotated(gradient), back=True) == pytest.approx(gradient)


def test_gradient_steps_finish_a_linear_law_at_the_lqr():
    start = ec.evolve(REGULATOR, ec.Linear(), ec.CMAES(), generations=8).controller
    result = ec.evolve(REGULATOR, start=start, generations=6)
    assert exact_cost(start) > 1.05 * np.trace(RICCATI)
    assert steps(result) > 0 and exact_cost(result.controller) == pytest.approx(np.trace(RICCATI), rel=1e-3)


def test_gradient_steps_carry_a_large_network_and_a_named_search_takes_none():
    result = ec.evolve(REGULATOR, NETWORK, ec.Hybrid(), generations=8)
    pure = ec.evolve(REGULATOR, NETWORK, ec.CMAES(), generations=8)
    assert result.feasible and result.cost == pytest.approx(np.trace(RICCATI), rel=0.05)
    assert "gradient_steps" not in pure.history[-1].search and pure.cost > 1.25 * np.trace(RICCATI)


def test_a_networks_start_is_fully_tested_only_if_the_run_ends_before_the_descent(monkeypatch):
    challenged, challenge = [], Selection.challenge
    monkeypatch.setattr(Selection, "challenge", lambda *given, **more: challenged.append(challenge(*given, **more)))
    counts = []
    result = ec.evolve(REGULATOR, NETWORK, generations=1, callback=lambda _: counts.append(len(challenged)))
    assert counts == [0] and challenged and result.feasible


@pytest.mark.slow
@pytest.mark.parametrize("family", [ec.Linear(), NETWORK], ids=["sqp", "adam"])
def test_gradient_steps_keep_to_requirements_and_margins(family):
    free = ec.evolve(REGULATOR, ec.Linear(), generations=6)
    peak = ec.margins(REGULATOR, free.controller).peak_sensitivity.max()
    limits = ec.Peak(lambda s: abs(s.u.u)) <= 2.5, ec.PeakSensitivity() <= 1 + 0.8 * (peak - 1)
    assert not ec.validate(regulator(*limits), free.controller, baselines=False, tolerances=False).feasible
    result = ec.evolve(regulator(*limits), family, generations=20)
    assert steps(result) > 0 and result.feasible and result.cost < 1.3 * free.cost


@pytest.mark.parametrize("family", [ec.Linear(), NETWORK], ids=["sqp", "adam"])
def test_a_descent_repeats_on_any_threads_and_resumes_exactly(family, tmp_path):
    unbroken = ec.evolve(REGULATOR, family, generations=5, threads=2)
    for generations in (2, 3, 5):
        resumed = ec.evolve(
            REGULATOR, family, generations=generations, threads=1, out=tmp_path, report=False, resume=generations > 2
        )
    assert steps(unbroken) > 0 and resumed.history == unbroken.history
    assert resumed.controller.encoded() == unbroken.controller.encoded()


def test_a_descent_stays_within_the_budget_of_evaluations():
    assert ec.evolve(REGULATOR, NETWORK, evaluations=60).evaluations == 60


def test_a_run_that_began_when_cmaes_was_the_default_resumes_with_it(tmp_path):
    settings = {"out": tmp_path, "report": False}
    ec.evolve(REGULATOR, ec.Linear(), ec.CMAES(least_population=32), generations=2, **settings)
    assert ec.evolve(REGULATOR, ec.Linear(), generations=3, resume=True, **settings).search.startswith("CMAES(")


def test_a_network_that_is_added_to_a_law_has_its_gradient():
    base = ec.evolve(REGULATOR, ec.Polynomial(1), generations=1).controller
    result = ec.evolve(REGULATOR, ec.MLP(4), start=base, generations=6)
    assert result.controller.design.family == "added"
    assert result.cost == pytest.approx(np.trace(RICCATI), rel=0.1)


def unstable_problem():
    """Left alone it grows by e⁴⁰. The LQR's gain is -(2 + √5), for a continuous law."""
    plant = ec.Plant(lambda t, x, u, p: [2 * x.y + u.u], states={"y": ec.Normal(0, 1)}, inputs=["u"])
    cost = ec.Integral(lambda s: s.x.y**2 + s.u.u**2)
    return ec.Problem(plant, dt=0.01, duration=20, minimize=cost, require=[NO_MARGIN])


def test_the_genes_of_an_unstable_plant_have_ranges_that_a_search_can_use():
    result = ec.evolve(unstable_problem(), ec.Linear(), ec.CMAES(), generations=40)
    assert result.controller.genes["y"] == pytest.approx(-2 - 5**0.5, rel=0.03)


def test_free_ranges_are_stretched_to_hold_a_start():
    genes = [ec.Gene(name, -1, 1, bounded=False) for name in "abc"] + [ec.Gene("d", -1, 1)]
    assert [gene.high for gene in Space(genes).widened([300, -20, 0, 5]).genes] == [300, 20, 20, 1]


def test_a_run_that_has_converged_stops_sooner_than_its_search_would_wait():
    result = ec.evolve(REGULATOR, ec.Linear())
    assert exact_cost(result.controller) == pytest.approx(np.trace(RICCATI), rel=1e-3)
    assert len(result.history) < ec.Hybrid().start([(-1, 1)] * 6).patience
