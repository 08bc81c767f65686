"""The bar of each problem, and the one judge of every side's winner: `ec.validate`, on scenarios that none has seen."""

import functools
from typing import NamedTuple

import numpy as np
from numpy.polynomial import polynomial

import evocontrol as ec
from benchmarks.peers.terms import raced

SEED = 1_000_000  # beyond those of the runs, whose own verdicts draw from theirs


class Bar(NamedTuple):
    """Besides `most`, a winner must meet the problem's requirements and trials, and fail or time out rarely enough."""

    peer: str  # the script that races for it
    most: float | None = None  # the limit on the cost
    pass_rate: float | None = None  # if not the problem's own
    stable: bool = False
    draws: int = 5000


BARS = {
    "arm": Bar("arm", 13),
    "arm-noisy": Bar("arm_noisy", 15.7, draws=40_000),
    "cartpole": Bar("cartpole", pass_rate=0.99),
    "cartpole-pushed": Bar("cartpole", pass_rate=0.99),
    "double-pole": Bar("double_pole"),
    "double-pole-no-velocity": Bar("double_pole"),
    "process": Bar("process", 1.01 * 1.438, stable=True),
    "servo": Bar("servo", 0.29, stable=True),
    "two-mass-spring": Bar("two_mass_spring", stable=True),
    "swing-up": Bar("swing_up", stable=True),
    "furuta": Bar("furuta"),
}


@functools.cache
def _problem(name):
    problem = raced(name)[0]
    if name == "servo":
        problem = problem.replace(minimize=problem.minimize.metric.quantile(0.95))
    return problem.replace(pass_rate=BARS[name].pass_rate or problem.pass_rate)


def _compensator_genes(above, below):
    """Of `Compensator(order=4)` with a lag of 1 s, for a transfer function in δ: rate() is then δ / (1 + δ)."""

    def terms(order):
        return np.transpose([np.append(np.zeros(n), polynomial.polypow([1, 1], order - n)) for n in range(order + 1)])

    return [*np.linalg.solve(terms(4), above), *np.linalg.solve(terms(3), (terms(4)[:, 0] - below)[:4]), 1.0]


def peer_controller(name, genes):
    """The law that a peer script printed, as a controller."""
    family = ec.Linear() if name.startswith("cartpole") else ec.builtin(name).family
    if name == "two-mass-spring":
        genes = _compensator_genes(*np.reshape(genes, (2, -1)))
    return family.bind(_problem(name).traced.interface).controller(np.array(genes))


def judge(name, controller, seed):
    """Whether it meets the bar; and its cost where the bar limits that, or else the least share that passes a check."""
    bar, problem = BARS[name], _problem(name)
    verdict = ec.validate(problem, controller, SEED + seed, scenarios=bar.draws, baselines=False, tolerances=False)
    kinds = {"requirement", "failure", "success", "trial", *["stability"] * bar.stable}
    findings = [finding for finding in verdict.findings if finding.kind in kinds]
    is_met = all(finding.met for finding in findings)
    if bar.most:
        return is_met and verdict.cost <= bar.most + 1e-9, verdict.cost
    return is_met, min(finding.passed / finding.tried for finding in findings if finding.passed is not None)
