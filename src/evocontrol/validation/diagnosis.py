"""Notes on a run's outcome as a whole: that it is hardly better than doing nothing, or what most likely limits it."""

from __future__ import annotations

import numpy as np

from evocontrol.controllers.controller import Controller
from evocontrol.engine.blocks.base import Batch
from evocontrol.engine.blocks.finished import installed
from evocontrol.engine.blocks.straight import Straight
from evocontrol.engine.dispatch import Options, run_episodes
from evocontrol.engine.recording import by_channel
from evocontrol.engine.scores import NoMargins, score
from evocontrol.model import scenarios as sets
from evocontrol.model.traced import TracedProblem
from evocontrol.trace.tracer import trace
from evocontrol.validation.findings import Validation
from evocontrol.validation.wording import number, percent

_SCENARIOS = 32  # on which a poor outcome is looked into
_STREAM = 6  # of random numbers, apart from training's and the verdict's
_HARDLY = 0.1  # the share of the cost that a controller must save to be clearly better than none
_SATURATED = 0.25  # the share of the time at a limit from which an actuator is blamed
_MOST_STEPS = 20_000  # that are recorded


def beside_doing_nothing(problem: TracedProblem, controller: Controller, options: Options) -> list[str]:
    """A note if inputs that stay at their start meet the specs too, at about the same cost."""
    scoring = problem.scoring
    if not scoring.objective or any(
        isinstance(m.source, str) and used for m, used in zip(scoring.measures, scoring.in_cost, strict=True)
    ):
        return []
    wired, own = installed(problem, controller)
    features, held = len(wired.interface.features), [entry.start for entry in wired.interface.inputs]
    idle = Straight.without_genes(trace(lambda *_: held, features, 0), trace(lambda *_: [], features, len(held), 1))
    scenarios = sets.seeded(wired, _SCENARIOS, [0, _STREAM])
    without = score(wired, Batch(idle, np.empty((1, 0))), scenarios, options, NoMargins(1))
    if without.shortfalls.any() or not np.isfinite(cost := float(np.ravel(without.cost)[0])):
        return []
    reached = float(np.ravel(score(wired, own, scenarios, options, NoMargins(1)).cost)[0])
    if not cost or cost - reached > _HARDLY * abs(cost):
        return []
    return [
        f"This is {'hardly' if reached < cost else 'no'} better than doing nothing: on the same scenarios it "
        f"costs {number(reached)}, and inputs that stay at their start cost {number(cost)}."
    ]


def likely_limit(
    problem: TracedProblem, controller: Controller, validation: Validation, options: Options, is_family_to_blame: bool
) -> str:
    """For a run that is not feasible. The family is to blame if another did better, or if no other was tried."""
    wired, batch = installed(problem, controller)
    worst = [finding.worst for finding in validation.missed if finding.worst]
    rng = np.random.default_rng(0)
    scenarios = sets.listed(wired, worst, rng) if worst else sets.draw(wired, 1, rng)
    run = run_episodes(wired, batch, scenarios, options, horizon=min(wired.steps, _MOST_STEPS), record_every=1)
    inputs = by_channel(wired, run.records[0])["u"]
    shares = {}
    for entry, values, band in zip(wired.interface.inputs, np.moveaxis(inputs, 2, 0), wired.deadbands, strict=True):
        room, known = band + 0.01 * np.nan_to_num(np.ptp(entry.bounds), posinf=0), np.isfinite(values).sum()
        # An input that waits at the limit where it starts, as a heater that is off does, is not held back by it.
        at_ends = [np.abs(values - end) <= room for end in entry.bounds if end != entry.start]
        shares[f"{entry.name} is at its limit"] = np.sum(at_ends) / max(known, 1)
        is_slewing = np.abs(np.diff(values)) >= 0.99 * (entry.rate or np.inf) * wired.dt
        shares[f"{entry.name} moves as fast as it can"] = is_slewing.sum() / max(known, 1)
    if shares[cause := max(shares, key=shares.__getitem__)] >= _SATURATED:
        return f"The likely limit is the actuator: at worst, {cause} for {percent(shares[cause])} of the time."
    if is_family_to_blame:
        return "The likely limit is the family: the actuators have room to spare. ec.Auto() tries other kinds of law."
    return (
        "The likely limit is the specs: the actuators have room to spare, and no kind of law that was tried met them."
    )
