"""What the search for formulas finds with its default settings, and how fast formulas run.

python benchmarks/formulas.py                   # every part: about 17 minutes
python benchmarks/formulas.py speed gym         # some parts
python benchmarks/formulas.py --seconds 12      # shorter searches: about 7 minutes
"""

import argparse
import runpy
import sys
import time
from pathlib import Path

import numpy as np

import evocontrol as ec
from evocontrol.controllers.formula.expression import OPERATORS, size
from evocontrol.engine.blocks.base import pack
from evocontrol.engine.dispatch import Options, run_episodes
from evocontrol.model import scenarios as sets
from evocontrol.problems import arm, cartpole

ROOT = Path(__file__).parents[1]
sys.path.insert(0, str(ROOT / "tests"))
from random_formulas import random_expression  # noqa: E402

NODES, FORMULAS, FRESH = 15, 1024, 100_000
ENVIRONMENTS = {"pendulum": "Pendulum-v1", "mountain_car": "MountainCarContinuous-v0"}


def evolved(problem, seed, seconds):
    result = ec.evolve(problem, ec.Formula(), seed=seed, seconds=seconds)
    law = result.controller.design.structure
    print(
        f"  seed {seed}: {result.cost:8.3f}, {result.evaluations:9,} evaluations, {law['size']} nodes: {law['text']}",
        flush=True,
    )
    return result


def arms(options):
    for name in ("arm", "arm-noisy"):
        print(f"{name}: total seconds on the 8 cases (on fresh noise, if any), after {options.seconds:g} s")
        costs = [evolved(ec.builtin(name).problem, seed, options.seconds).cost for seed in range(options.seeds)]
        print(f"  median {np.median(costs):.2f}, from {min(costs):.2f} to {max(costs):.2f}")


def whole_range(options):
    print("The noisy arm, trained on log-uniform masses and distances: mean seconds of a move")
    problem = arm.problem(noise=0.02, cases=None)
    controller = evolved(problem, 0, options.seconds).controller
    form = ec.Formula().bind(problem.traced.interface)
    fresh = sets.draw(problem.traced, FRESH, np.random.default_rng(123))
    run = run_episodes(problem.traced, pack(form, form.candidate(controller)[None], FRESH), fresh, Options("float64"))
    print(f"  succeeds on {np.mean(run.outcome == ec.Outcome.SUCCESS):.3%} of {FRESH:,} fresh moves")


def gym(options):
    import gymnasium

    for name, environment in ENVIRONMENTS.items():
        print(f"{environment}, trained on examples/{name}.py")
        problem = runpy.run_path(str(ROOT / "examples" / f"{name}.py"))["problem"]
        controller, env = evolved(problem, 0, options.seconds).controller, gymnasium.make(environment)
        returns = np.zeros(options.episodes)
        for episode in range(options.episodes):
            observation, done = env.reset(seed=episode)[0], False
            controller.reset()
            while not done:
                observation, reward, *ends, _ = env.step(controller.act(observation))
                returns[episode] += reward
                done = any(ends)
        error = returns.std(ddof=1) / np.sqrt(len(returns))
        print(f"  return in Gymnasium: {returns.mean():.2f} ± {error:.2f} over {len(returns):,} episodes")


def speed(options):
    print(f"Million steps a second on one core: {FORMULAS:,} formulas of {NODES} nodes on the cart-pole")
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
        "random, of all operators": (unending, lambda: random_expression(rng, names, NODES, tuple(OPERATORS))),
        "random, of + - * /": (
            unending,
            lambda: random_expression(rng, names, NODES, ("add", "sub", "neg", "mul", "div")),
        ),
        "linear laws that balance": (balancing, linear),
    }
    counts = (8, 16, 64)
    print(f"  {'episodes of each formula':26}" + "".join(f"{count:6}" for count in counts))
    for label, (problem, make) in kinds.items():
        formulas = [make() for _ in range(FORMULAS)]
        assert {size(formula) for formula in formulas} == {NODES}
        candidates, rates = np.array([form.grammar.encoded([formula]) for formula in formulas]), []
        for count in counts:
            scenarios, best = sets.draw(problem.traced, count, rng), 0
            for _ in range(3):  # the first compiles
                began = time.process_time()
                run = run_episodes(problem.traced, pack(form, candidates, count), scenarios, Options(threads=1))
                best = max(best, run.steps.sum() / (time.process_time() - began))
            rates.append(best / 1e6)
        print(f"  {label:26}" + "".join(f"{rate:6.0f}" for rate in rates))


PARTS = {"speed": speed, "arm": arms, "range": whole_range, "gym": gym}

if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
    parser.add_argument("parts", nargs="*", help=f"of {', '.join(PARTS)}; by default all")
    parser.add_argument("--seconds", type=float, default=40, help="of each search")
    parser.add_argument("--seeds", type=int, default=10, help="on each arm")
    parser.add_argument("--episodes", type=int, default=1000, help="in Gymnasium")
    options = parser.parse_args()
    if unknown := set(options.parts) - set(PARTS):
        parser.error(f"unknown part: {', '.join(unknown)}")
    for part in options.parts or PARTS:
        PARTS[part](options)
