"""What the paper's three experiments show."""

from __future__ import annotations

from collections.abc import Mapping
from functools import partial
from typing import Any

import numpy as np

import evocontrol as ec
from evocontrol.studies.pendulum import figures
from evocontrol.studies.pendulum.learning import (
    FRESH_EPISODES,
    GENERATIONS,
    MIDDLING,
    PENALTY,
    POPULATION,
    PUSHED,
    RECURRENT,
    TIME_ONLY,
    Balancers,
    PendulumCondition,
    Runs,
    problem,
)
from evocontrol.studies.statistics import difference, mean, median, percent
from evocontrol.studies.study import Study, StudyTable
from evocontrol.view.network import plot_network

Found = Mapping[PendulumCondition, Runs]

_STAGES = {"first": "first balancer", "last": f"generation {GENERATIONS}"}
_RELIABLY = 0.9  # of runs, or of episodes
_SHOWN_SECONDS = 12.0  # of a plotted episode


def solving(study: Study, found: Found) -> None:
    study.section(
        "Finding a balancer",
        f"{POPULATION} networks a generation, each on one episode of its own. A balancer lasts 120 s. The paper stops "
        f"a run at the first; here every run goes on to generation {GENERATIONS}, and both moments are reported.",
    )
    study.table(
        "solving",
        ["Condition", "Runs with a balancer (%)", "Median generations to it"],
        ([key.name, percent(runs.solved), median(runs.generations)] for key, runs in found.items()),
    )
    needed = {key.name: runs.generations for key, runs in found.items()}
    study.figure("solved", partial(figures.solved, needed), "When the first balancer appears.")
    for key, runs in found.items():
        caption = f"{key.name.capitalize()}: the median over the runs, and their middle half."
        study.figure(f"fitness-{key.slug}", partial(figures.fitness, runs), caption)
    study.data["generations"] = StudyTable(
        ["condition", "run", "generation", "best fitness", "mean fitness", "balancers"],
        [
            [key.name, run, number + 1, *(curve[run, number] for curve in (runs.best, runs.mean, runs.balancers))]
            for key, runs in found.items()
            for run, number in np.ndindex(runs.best.shape)
        ],
    )
    counts = [found[key].solved.sum() for key in (TIME_ONLY, PENALTY)]
    study.claim(
        f"NEAT finds a balancer within {GENERATIONS} generations under either fitness.",
        min(counts) >= _RELIABLY * study.runs,
        f"{counts[0]} of {study.runs} runs do by time alone, and {counts[1]} with the penalty. We ask for 90%.",
    )
    middling = np.mean([runs.middling for runs in found.values()]) / POPULATION
    study.claim(
        "A network either balances or soon falls, with little middle ground.",
        middling < 1 - _RELIABLY,
        f"{middling:.1%} of all networks fall between {MIDDLING:g} and 120 s. We take “little” as under a tenth.",
    )


def _winners_table(study: Study, name: str, found: Found, *conditions: PendulumCondition) -> None:
    def row(key: PendulumCondition, stage: str) -> list[Any]:
        winners: Balancers = getattr(found[key], stage)
        fresh = winners.fresh
        if winners.typical:
            study.controllers[f"{key.slug}-{stage}"] = winners.typical
        motion = (median(fresh.typical(values)) for values in (fresh.travel, fresh.chatter))
        label = f"{key.name}, {_STAGES[stage]}"
        return [
            label,
            mean(100 * fresh.balanced.mean(axis=1)),
            *motion,
            *(median(size).value for size in winners.sizes),
        ]

    header = ["Winners", "Balance (%)", "Travel (m)", "Chatter (N/s)", "Hidden nodes", "Links"]
    study.table(name, header, (row(key, stage) for stage in _STAGES for key in conditions))


def _networks(study: Study, found: Found, key: PendulumCondition) -> None:
    for stage, moment in _STAGES.items():
        if typical := getattr(found[key], stage).typical:
            caption = f"The middle winner: {key.name}, {moment}."
            study.figure(f"network-{key.slug}-{stage}", partial(plot_network, typical), caption)


def motions(study: Study, name: str, pushed: bool, controllers: Mapping[str, ec.Controller | None], whose: str) -> None:
    """Traces of several controllers on the same episode."""
    shown = {
        label: ec.simulate(problem(pushed), controller, seed=study.seed, duration=_SHOWN_SECONDS)
        for label, controller in controllers.items()
        if controller
    }
    for signal, subject in (("cart_position", "cart"), ("force", "force")) if shown else ():
        study.figure(f"{name}-{subject}", partial(figures.motion, shown, signal), f"The {subject} {whose}.")


def _against(first: np.ndarray, second: np.ndarray, *, unit: str = "") -> str:
    values = [f"{median(sample).value:.3g}{unit}" for sample in (first, second)]
    return f"{values[0]} against {values[1]} ({difference(first, second)})"


def penalty(study: Study, found: Found) -> None:
    study.section(
        "Experiment 1: a penalty on distance",
        f"Fitness is seconds squared, with or without a tenth of the cart's travel taken off. Each winner then meets "
        f"{FRESH_EPISODES} fresh episodes. Travel, and chatter (the force's total variation), are taken over those "
        "that it balances. All but the share balanced are medians over the winners.",
    )
    _winners_table(study, "penalty", found, TIME_ONLY, PENALTY)
    shown = {"time only": found[TIME_ONLY].last.typical, "distance penalty": found[PENALTY].last.typical}
    motions(study, "penalty", False, shown, f"under the middle winners of generation {GENERATIONS}")
    plain = found[TIME_ONLY].first.fresh
    chatter = plain.typical(plain.chatter)
    study.claim(
        "With time alone as the fitness, winners move very rapidly back and forth.",
        median(chatter).value > 10,
        f"The median first balancer's force varies by {median(chatter).value:.2g} N a second. "
        f"{(chatter > 10).sum()} of {len(chatter)} vary by more than 10 N, its limit, which we take as rapid.",
    )
    runs = found[PENALTY]
    rivals = runs.balancers[runs.solved, runs.generations[runs.solved].astype(int) - 1]
    remarks = {
        "first": f" So early, the penalty can only choose among one generation's balancers, and {(rivals > 1).sum()} "
        f"of {len(rivals)} runs had more than one.",
        "last": "",
    }
    for stage, when in (
        ("first", "if a run stops at its first balancer"),
        ("last", f"after {GENERATIONS} generations"),
    ):
        both = [getattr(found[key], stage).fresh for key in (PENALTY, TIME_ONLY)]
        travel, chatter_pair = ([e.typical(getattr(e, name)) for e in both] for name in ("travel", "chatter"))
        study.claim(
            f"The penalty gives smoother controllers {when}.",
            difference(*travel).lower,
            f"Median travel {_against(*travel, unit=' m')}; chatter {_against(*chatter_pair, unit=' N/s')}."
            + remarks[stage],
        )


def recurrence(study: Study, found: Found) -> None:
    study.section(
        "Experiment 2: recurrence",
        "Both use the penalty. Networks start without recurrent links in either case, and only recurrent links are "
        "delayed. They are drawn dashed.",
    )
    _winners_table(study, "recurrence", found, PENALTY, RECURRENT)
    _networks(study, found, PENALTY)
    _networks(study, found, RECURRENT)
    recurrent, forward = found[RECURRENT], found[PENALTY]
    study.claim(
        "With recurrent links allowed, NEAT consistently fails.",
        recurrent.solved.mean() <= 1 - _RELIABLY,
        f"{recurrent.solved.sum()} of {study.runs} runs find a balancer.",
    )
    study.claim(
        "Recurrence makes a balancer harder to find.",
        difference(recurrent.generations, forward.generations).higher,
        f"Median generations: {_against(recurrent.generations, forward.generations)}.",
    )


def pushes(study: Study, found: Found) -> None:
    study.section(
        "Experiment 3: pushes",
        "Every 2 s the cart is pushed for 0.1 s, by up to 10 N either way. These winners' fresh episodes have pushes.",
    )
    _winners_table(study, "pushes", found, PUSHED)
    _networks(study, found, PUSHED)
    pushed, calm = found[PUSHED], found[PENALTY]
    shown = {moment: getattr(pushed, stage).typical for stage, moment in _STAGES.items()}
    motions(study, "pushes", True, shown, "under the middle winners")
    study.claim(
        f"Under pushes NEAT still finds a balancer within {GENERATIONS} generations.",
        pushed.solved.mean() >= _RELIABLY,
        f"{pushed.solved.sum()} of {study.runs} runs do. We ask for 90%.",
    )
    study.claim(
        "Pushes take more generations.",
        difference(pushed.generations, calm.generations).higher,
        f"Median generations: {_against(pushed.generations, calm.generations)}.",
    )
    first, last = (mean(100 * winners.fresh.balanced.mean(axis=1)) for winners in (pushed.first, pushed.last))
    study.claim(
        "The first network to balance under pushes handles them well.",
        first.value >= 99,
        f"It balances {first.value:.1f}% of fresh episodes on average: one lucky episode counts as success. "
        f"We ask for 99%. After {GENERATIONS} generations, winners balance {last.value:.1f}%.",
    )
    links = pushed.first.sizes[1], calm.first.sizes[1]
    study.claim(
        "Networks evolved under pushes are more complex.",
        difference(*links).higher,
        f"Median links of the first balancer: {_against(*links)}. After {GENERATIONS} generations: "
        f"{_against(pushed.last.sizes[1], calm.last.sizes[1])}.",
    )
    travel = [fresh.typical(fresh.travel) for fresh in (pushed.first.tried(False), calm.first.fresh)]
    study.claim(
        "Networks evolved under pushes move as smoothly as those evolved with the penalty alone.",
        all(map(len, travel)) and not difference(*travel).higher,
        f"Median travel of the first balancer, without pushes: {_against(*travel, unit=' m')}.",
    )
