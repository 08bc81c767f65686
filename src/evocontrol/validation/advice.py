"""Notes that tell what stands in the way: specs in conflict or finer than a sensor, and genes on their bounds."""

from __future__ import annotations

import math
from collections.abc import Collection
from itertools import combinations
from typing import Any

import numpy as np
from msgspec.structs import replace

from evocontrol.controllers.controller import Controller
from evocontrol.controllers.genes import Gene
from evocontrol.controllers.mlp import MLP
from evocontrol.controllers.pid.family import is_pid
from evocontrol.engine.dispatch import Options
from evocontrol.engine.scores import Scores
from evocontrol.model.metrics import Outcome
from evocontrol.model.traced import TracedProblem
from evocontrol.validation.diagnosis import beside_doing_nothing, likely_limit
from evocontrol.validation.faults import idle_inputs, undefined_at_start
from evocontrol.validation.findings import Validation
from evocontrol.validation.loop_notes import is_out_of_reach
from evocontrol.validation.pairing import pairing_note
from evocontrol.validation.stability import stability_measure
from evocontrol.validation.wording import limit_text, listing

_NEAR_BOUND = 0.005  # of a gene's range
_LARGEST_CONFLICT = 4  # specs
_MOST_CONFLICTS = 3  # that are named
_MOST_NAMED = 6  # genes


def met_together(scores: Scores) -> set[int]:
    """For each candidate whose episodes all ended well, the requirements that it met: bit n for number n."""
    scoring = scores.problem.scoring
    worst_allowed = Outcome.FAILURE if scoring.limits_failures else Outcome.SUCCESS
    sound = (scores.outcome <= worst_allowed.value).all(axis=1) & (scores.shortfalls[:, 1] == 0)
    met = [np.broadcast_to(scores.excess(limit, scores.combined), sound.shape) <= 0 for limit in scoring.requirements]
    patterns = np.packbits(np.array([*met, np.zeros_like(sound)]).T[sound], axis=1, bitorder="little")
    return {int.from_bytes(pattern, "little") for pattern in set(map(bytes, patterns))}


def explained(
    validation: Validation,
    problem: TracedProblem,
    controller: Controller,
    space: Any,
    met: Collection[int],
    is_family_to_blame: bool = True,
    has_passed_selection: bool = False,
) -> Validation:
    """The verdict, with notes on what the search learnt.

    `space` holds the genes' ranges, and `met` every set of requirements that one candidate met, as `met_together`
    gives.
    """
    notes = []
    if isinstance(problem, TracedProblem):
        notes, options = idle_inputs(problem), Options("float64", threads=1)
        if not validation.feasible and all(
            finding.tried for finding in validation.missed if finding.kind == "requirement"
        ):
            is_hopeless = is_out_of_reach(problem, validation.missed)  # and the verdict has said so
            if undefined := undefined_at_start(problem):
                notes += undefined
            elif has_passed_selection and not is_hopeless:
                notes.append(
                    "The search's own scenarios did not show this miss. Evolve on from this controller with start= "
                    "and another seed, which draws new ones."
                )
            elif (
                not is_hopeless
                and is_family_to_blame
                and is_pid(controller)
                and _never_stable(validation, problem, met)
            ):
                notes.append(pairing_note(problem, controller))
            elif not is_hopeless:
                notes += _conflicts(validation, problem, met)
                notes.append(likely_limit(problem, controller, validation, options, is_family_to_blame))
        elif validation.feasible and problem.wants_safety:
            notes += beside_doing_nothing(problem, controller, options)
    return replace(validation, notes=(*notes, *validation.notes, *_bounds_reached(space, controller)))


def _never_stable(validation: Validation, problem: TracedProblem, met: Collection[int]) -> bool:
    limits = enumerate(problem.scoring.requirements)
    stability = sum(1 << n for n, limit in limits if stability_measure(problem, limit) is not None)
    return any(each.kind == "stability" for each in validation.missed) and not any(seen & stability for seen in met)


def _conflicts(validation: Validation, problem: TracedProblem, met: Collection[int]) -> list[str]:
    limits = problem.scoring.requirements
    names = [
        limit_text(limit.formula.label, limit.sense, limit.limit)
        if stability_measure(problem, limit) is None
        else "stability"
        for limit in limits
    ]
    if not met and any(finding.kind in ("failure", "success") for finding in validation.missed):
        return ["No candidate got through all its episodes. Try another family, a larger budget or milder scenarios."]
    if not met or (1 << len(limits)) - 1 in met:
        if not met or not any(finding.kind == "requirement" for finding in validation.missed):
            return []
        return [
            "Some candidates met every spec on their few training scenarios, but the best did not on all. "
            "The specs may be just out of this family's reach: try another seed, a richer family or a looser limit."
        ]
    found: list[int] = []
    for size in range(1, _LARGEST_CONFLICT + 1):
        for numbers in combinations(range(len(limits)), size):
            group = sum(1 << n for n in numbers)
            if all(group & seen != group for seen in met) and all(group & smaller != smaller for smaller in found):
                found.append(group)
    notes = []
    for group in found[:_MOST_CONFLICTS]:
        specs = [name for n, name in enumerate(names) if group >> n & 1]
        notes.append(
            f"No candidate met {specs[0]}, whatever else it gave up. Loosen it, or try another family."
            if len(specs) == 1
            else f"In conflict: {listing(specs)}. Candidates met each, but none met them together. "
            "Loosen one; sweep() shows what that buys."
        )
    return notes or ["No candidate met all the specs together. Loosen one; sweep() shows what that buys."]


def _bounds_reached(space: Any, controller: Controller) -> list[str]:
    if controller.design.family == MLP.name:  # its one bounded gene, the rates' lag, has no range that a user could set
        return []
    values, reached = controller.genes, []
    for gene in space if isinstance(space, list | tuple) else ():
        if isinstance(gene, Gene) and gene.bounded and values.get(gene.name) and not gene.natural_bounds:
            scale = (lambda value: math.log(abs(value))) if gene.log else float
            near = _NEAR_BOUND * abs(scale(gene.high) - scale(gene.low))
            # A gain of 0 is switched off, and a lag of one step filters nothing. No wider range would mend those.
            ends = [gene.low] * (not gene.log or gene.low != controller.dt) + [gene.high]
            ends = [end for end in ends if end and abs(scale(values[gene.name]) - scale(end)) <= near]
            reached += [f"{gene.name} ({end:.4g})" for end in ends]
    if not reached:
        return []
    named = reached[:_MOST_NAMED] + [f"{len(reached) - _MOST_NAMED} more"] * (len(reached) > _MOST_NAMED)
    subject = f"Genes {listing(named)} ended on their bounds" if reached[1:] else f"Gene {named[0]} ended on its bound"
    return [f"{subject}. A wider range may do better."]
