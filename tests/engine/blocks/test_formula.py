import numpy as np
import pytest
from random_formulas import printed_value, random_expression

import evocontrol as ec
from evocontrol.controllers.formula.printing import text
from evocontrol.engine.batch import Controllers
from evocontrol.engine.blocks.packing import pack
from evocontrol.engine.dispatch import Options, run_episodes
from evocontrol.model import scenarios as sets

PROBLEM = ec.Problem(
    ec.Plant(
        lambda t, x, u, p: [u.a - x.p, u.b - x.q, x.p - x.r],
        states={name: ec.Uniform(-1, 1) for name in "pqr"},
        inputs={"a": ec.Actuator(limit=2), "b": ec.Actuator(limit=2)},
    ),
    dt=0.1,
    duration=2,
    minimize=ec.Integral(lambda s: s.x.p**2 + s.x.q**2),
    fail=lambda s: abs(s.x.q) > 1.2,
).traced


def random_batch(form, count):
    rng, grammar = np.random.default_rng(0), form.grammar
    most = grammar.max_size // grammar.trees
    sizes = rng.integers(1, most + 1, (count, grammar.trees)).tolist()
    formulas = [[random_expression(rng, grammar.variables, n, grammar.operators) for n in row] for row in sizes]
    return formulas, np.array([grammar.encoded(formula) for formula in formulas])


@pytest.mark.parametrize(
    "family", [ec.Formula(memory=2), ec.Formula("- max", features=["r", "p"]), ec.Formula(max_size=2)], ids=str
)
def test_the_interpreter_computes_what_is_printed(family):
    form = family.bind(PROBLEM.interface)
    formulas, candidates = random_batch(form, 300)
    features = np.random.default_rng(1).uniform(-2, 2, (3, 5, 3))
    controllers = Controllers(pack(form, candidates, 5), PROBLEM.interface, copies=5)
    controllers.start(features[0])
    compared = 0
    for signals in features:
        before, commands = controllers.memory, controllers.step(signals)
        results = np.concatenate([commands, controllers.memory], axis=-1)
        assert np.isfinite(results).all()
        for formula, memory, found in zip(formulas, before, results, strict=True):
            variables = dict(zip(("p", "q", "r", *form.grammar.memory), [*signals.T, *memory.T], strict=True))
            for expression, column in zip(formula, found.T, strict=True):
                printed = text(expression)
                if "/" in printed and not unguarded(expression, variables):
                    continue
                assert np.allclose(column, printed_value(printed, variables)) or abs(memory).max() > 1e4, printed
                compared += 1
    assert compared > 0.9 * 3 * 300 * form.grammar.trees


def unguarded(expression, variables):
    """Whether every divisor is well away from zero."""
    if not isinstance(expression, tuple):
        return True
    if not all(unguarded(operand, variables) for operand in expression[1:]):
        return False
    return expression[0] != "div" or np.all(np.abs(printed_value(text(expression[2]), variables)) > 1e-4)


def test_results_depend_on_neither_lanes_nor_neighbours_nor_padding():
    form = ec.Formula(memory=1).bind(PROBLEM.interface)
    candidates, scenarios = random_batch(form, 40)[1], sets.draw(PROBLEM, 21, np.random.default_rng(0))

    def run(rows, lanes):
        return run_episodes(PROBLEM, pack(form, rows, 21), scenarios, Options(lanes=lanes)).metrics[0]

    expected = run(candidates, 16)
    assert len(np.unique(expected[:, 0])) > 30
    assert np.array_equal(run(candidates, 1), expected)
    assert np.array_equal(run(np.pad(candidates[::-1], [(0, 0), (0, 7)]), 16), expected[::-1])
    assert np.array_equal(run(np.trim_zeros(candidates[3], "b")[None], 16), expected[3:4])


@pytest.mark.parametrize(
    ("place", "wrong"), [(3, 1e9), (3, -1), (3, 0.5), (5, np.inf), (0, 99), (2, 3), (4, 0), (6, 1)]
)
def test_a_damaged_candidate_never_reaches_the_kernel(place, wrong):
    form = ec.Formula().bind(PROBLEM.interface)
    row = form.grammar.encoded([("abs", "p"), 2.0])
    row[place] = wrong
    with pytest.raises(ValueError, match="a formula has"):
        pack(form, row[None], 1)
