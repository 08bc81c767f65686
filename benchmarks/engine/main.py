"""Closed-loop steps a second through ec.evaluate, beside JAX tuned by hand and evosax with gymnax.

Needs Python 3.13 and:  pip install evosax gymnax  then  pip install "jax>=0.12.2"
"""

import argparse
import time

import numpy as np
import ours
import physics
import tuned_jax

import evocontrol as ec

STARTS = 16


def fastest(functions, repeats):
    """The least time of each. They take turns, so that a busy moment of the machine hits all alike."""
    times = np.zeros((repeats + 1, len(functions)))
    for row in times:
        for index, function in enumerate(functions):
            began = time.perf_counter()
            function()
            row[index] = time.perf_counter() - began
    return times[1:].min(axis=0)


def sensor_noise(problem, job):
    """The noise that ec.evaluate's scenarios have, as steps × sensors × starts, so that JAX gets the same."""
    from evocontrol.model.scenarios import draw

    scenarios = draw(problem.traced, STARTS, np.random.default_rng(0))
    controller = ec.Linear().bind(problem.traced.interface).controller(job.gains)
    runs = [ec.simulate(problem, controller, scenarios[index]) for index in range(STARTS)]
    return np.array([np.array(list(run.y)) - np.array(list(run.true)) for run in runs]).T[:-1]


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--candidates", type=int, default=4096)
    parser.add_argument("--repeats", type=int, default=7)
    options = parser.parse_args()
    import evosax_gymnax

    steps = options.candidates * STARTS * physics.STEPS / 1e6
    print(f"Million steps a second; {options.candidates} candidates × {STARTS} starts × {physics.STEPS} steps\n")
    print("| Job | Mean steps | evocontrol | JAX, tuned | Ratio | evosax + gymnax |\n|---|---|---|---|---|---|")
    ratios = []
    for job in physics.JOBS:
        genes, starts = physics.candidates(job, options.candidates), physics.start_states(job, STARTS)
        problem, evaluate = ours.rollouts(job, genes, starts)
        peer = tuned_jax.rollouts(job, genes, starts, sensor_noise(problem, job) if job.noise else None)
        result = evaluate()
        # Rounding moves the odd episode's failure by a step, or sends one near instability another way.
        agreeing = np.isclose(result.cost, peer(), rtol=1e-2).mean()
        assert agreeing > 0.99, f"{job.name}: only {agreeing:.1%} of the costs agree"
        mine, theirs = fastest([evaluate, peer], options.repeats)
        ratios.append(theirs / mine)
        library = ""
        if job in physics.JOBS[:2]:
            library = f"{steps / fastest([evosax_gymnax.rollouts(job, options.candidates, STARTS)], 2)[0]:,.0f}"
        rates = f"{steps / mine:,.0f} | {steps / theirs:,.0f} | {ratios[-1]:.2f}"
        print(f"| {job.name} | {result.steps.mean():.0f} | {rates} | {library} |", flush=True)
    print(f"\nGeometric mean of the first four ratios: {np.exp(np.log(ratios[:4]).mean()):.2f}")


if __name__ == "__main__":
    main()
