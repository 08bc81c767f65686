"""What the search for formulas finds with its default settings, and how fast formulas run."""

import time

import numpy as np

import evocontrol as ec
from benchmarks.runs import by_seed, example, gym_return, on_all_cores, seeds
from benchmarks.table import Table
from evocontrol.controllers.formula.expression import OPERATORS, size
from evocontrol.engine.blocks.packing import pack
from evocontrol.engine.dispatch import Options, run_episodes
from evocontrol.model import scenarios as sets
from evocontrol.problems import arm, cartpole
from tests.random_formulas import random_expression

NODES, SECONDS = 15, 16
ENVIRONMENTS = {"pendulum": "Pendulum-v1", "mountain_car": "MountainCarContinuous-v0"}


def evolved(problem, seed, quick):
    """The winner, its cost and its nodes."""
    result = ec.evolve(problem, ec.Formula(), seed=seed, seconds=0.3 if quick else SECONDS, threads=1)
    return result.controller, result.cost, result.controller.design.structure["size"]


def arms(quick):
    def found(name, seed):
        return evolved(ec.builtin(name).problem, seed, quick)[1:]

    for name, runs in by_seed(found, ["arm", "arm-noisy"], seeds(quick)).items():
        costs, nodes = zip(*runs, strict=True)
        result = f"Median {np.median(costs):.2f} s over the 8 cases ({min(costs):.2f} to {max(costs):.2f})"
        yield [f"`{name}`", len(runs), max(nodes), result]


def whole_range(quick):
    problem, moves = arm.problem(noise=0.02, cases=None), 100 if quick else 100_000
    controller, _, nodes = evolved(problem, 0, quick)
    form = ec.Formula().bind(problem.traced.interface)
    batch = pack(form, form.candidate(controller)[None], moves)
    fresh = sets.draw(problem.traced, moves, np.random.default_rng(123))
    successes = np.sum(run_episodes(problem.traced, batch, fresh, Options("float64")).outcome == ec.Outcome.SUCCESS)
    return ["The noisy arm's whole range", 1, nodes, f"Succeeds on {successes:,} of {moves:,} fresh moves"]


def in_gymnasium(name, quick):
    controller, _, nodes = evolved(example(name)["problem"], 0, quick)
    task, episodes = ENVIRONMENTS[name], 2 if quick else 1000
    return [f"`examples/{name}.py`", 1, nodes, f"Return {gym_return(task, controller, episodes)} in {task}"]


def quality(quick):
    rows = [*arms(quick), whole_range(quick), *on_all_cores(in_gymnasium, [(name, quick) for name in ENVIRONMENTS])]
    return Table("formulas", ["Problem", "Seeds", "Most nodes", "Result"], rows)


def speed(quick):
    balancing = cartpole.problem(duration=10)
    unending = balancing.replace(fail=None)  # most random formulas would drop the rod at once
    form, rng = ec.Formula().bind(balancing.traced.interface), np.random.default_rng(0)
    names = form.grammar.features

    def linear():
        a, b, c, d = (
            ("mul", gain * rng.uniform(0.9, 1.1), name) for gain, name in zip((20, 80, -15, 2), names, strict=True)
        )
        return "add", ("add", a, b), ("add", c, d)

    kinds = {
        "Random, of all operators": (unending, lambda: random_expression(rng, names, NODES, tuple(OPERATORS))),
        "Random, of + − × ÷": (
            unending,
            lambda: random_expression(rng, names, NODES, ("add", "sub", "neg", "mul", "div")),
        ),
        "Linear laws that balance": (balancing, linear),
    }
    counts, rows = (8, 16, 64), []
    for label, (problem, make) in kinds.items():
        formulas = [make() for _ in range(8 if quick else 1024)]
        assert {size(formula) for formula in formulas} == {NODES}
        candidates, rates = np.array([form.grammar.encoded([formula]) for formula in formulas]), []
        for count in counts:
            scenarios, best = sets.draw(problem.traced, count, rng), 0
            for _ in range(3):  # the first compiles
                began = time.process_time()
                run = run_episodes(problem.traced, pack(form, candidates, count), scenarios, Options(threads=1))
                best = max(best, run.steps.sum() / (time.process_time() - began))
            rates.append(best / 1e6)
        rows.append([label, *(round(rate) for rate in rates)])
    return Table("formula-speed", ["Formulas", *(f"{count} episodes each" for count in counts)], rows)


def tables(quick):
    yield speed(quick)
    yield quality(quick)
