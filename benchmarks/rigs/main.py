"""How often `tune`'s controller is sound on the true rig."""

import numpy as np

import evocontrol as ec
from benchmarks.rigs import known, later, set_aside, unseen
from benchmarks.rigs.rig import OUTCOMES, REFUSED
from benchmarks.runs import by_seed, seeds
from benchmarks.table import Table

SETS = {"First ten": known.rigs, "Second ten": set_aside.rigs, "Third ten": later.rigs, "Held out": unseen.rigs}


def trial(rig, rng):
    """The worse outcome of the fixed PID and any scheduled one. A controller that is not feasible is a refusal."""
    times, inputs, readings = rig.log(rng)
    try:
        result = ec.tune(time=times, input=inputs, output=readings, threads=1)
    except ec.InputError:
        return REFUSED
    offered = filter(None, [result, result.scheduled]) if result.feasible else []
    return max(
        (rig.judge(each.controller, result.settings.dt) for each in offered), key=OUTCOMES.index, default=REFUSED
    )


def outcomes(title, seed):
    rng = np.random.default_rng(seed)
    return {name: trial(rig, rng) for name, rig in SETS[title](rng).items()}


def row(title, rounds):
    """`rounds` holds each seed's outcomes, by rig."""
    found = [pair for each in rounds for pair in each.items()]
    failing = dict.fromkeys(name for name, outcome in found if outcome != OUTCOMES[0])
    return [title, *(sum(outcome == kind for _, outcome in found) for kind in OUTCOMES), "; ".join(failing)]


def tables(quick):
    found = by_seed(outcomes, list(SETS)[: 1 if quick else None], seeds(quick))
    columns = ["Rigs", *map(str.capitalize, OUTCOMES), "Not always sound"]
    yield Table("tune-rigs", columns, [row(*pair) for pair in found.items()])
