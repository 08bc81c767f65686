"""From metrics, requirements and end conditions to the graphs that score an episode."""

from __future__ import annotations

from collections.abc import Iterator
from typing import Literal

import numpy as np

from evocontrol.errors import InputError
from evocontrol.model.accumulators import accumulator_graphs
from evocontrol.model.frame import Frame
from evocontrol.model.labels import Labels
from evocontrol.model.metrics import Failed, Metric
from evocontrol.model.scenarios import checked_values
from evocontrol.model.specs import Arithmetic, Combine, Judged, Margin, Spec
from evocontrol.model.traced import Limit, Measure, MeasureFormula, Scoring
from evocontrol.trace.graph import Graph
from evocontrol.trace.tracer import trace


def trace_scoring(frame: Frame, sensing: Graph) -> Scoring:
    problem = frame.problem
    specs: list[tuple[Spec, Combine, int]] = [
        (entry.spec, "worst", 1 if entry.sense == "<=" else -1) for entry in problem.require
    ]
    if problem.minimize is not None:
        specs.insert(0, (problem.minimize, "mean", 1))

    label = Labels(lambda leaf: accumulator_graphs(frame, sensing, [leaf]) if isinstance(leaf, Metric) else None)
    measures: list[Measure] = []
    sources: list[Spec] = []
    places: list[dict[Spec, int]] = []
    for spec, default, sign in specs:
        places.append({})
        for term in dict.fromkeys(_terms(spec)):
            judged = term if isinstance(term, Judged) else Judged(term)
            combine = judged.combine or default
            places[-1][term] = len(measures)
            if not isinstance(judged.metric, Margin) and judged.metric not in sources:
                sources.append(judged.metric)
            measures.append(
                Measure(
                    label=label(term),
                    source=sources.index(judged.metric) if judged.metric in sources else type(judged.metric).__name__,
                    combine=_worst(spec, term, sign) if combine == "worst" else combine,
                    level=judged.level,
                    at=judged.metric.at if isinstance(judged.metric, Margin) else (),
                    given=tuple(checked_values(judged.fixed or {}, list(frame.quantities), "given()").items()),
                    ceiling=judged.metric.ceiling(problem) if isinstance(judged.metric, Metric) else None,
                    opens=float(max((m.opens(problem) for m in term.parts() if isinstance(m, Metric)), default=0)),
                )
            )

    def formula(spec: Spec, place: dict[Spec, int]) -> MeasureFormula:
        graph = trace(lambda values: [spec.value_from({term: values[n] for term, n in place.items()})], len(measures))
        return MeasureFormula(label(spec), graph)

    formulas = [formula(spec, place) for (spec, _, _), place in zip(specs, places, strict=True)]
    objective = None if problem.minimize is None else formulas.pop(0)
    limits = [Limit(f, entry.sense, entry.limit) for f, entry in zip(formulas, problem.require, strict=True)]
    for limit in limits:
        if not any(limit.formula.graph.used(0)):
            raise InputError(f"{limit.formula.label} is the same for every controller, so it cannot be required.")
    begin, update, finish, intersample = accumulator_graphs(frame, sensing, sources)
    return Scoring(
        begin,
        update,
        finish,
        intersample=intersample,
        is_sampled_only=False,
        can_fail=problem.fail is not None,
        can_succeed=problem.succeed is not None,
        measures=tuple(measures),
        objective=objective,
        requirements=tuple(limits),
        limits_failures=any(isinstance(part, Failed) for entry in problem.require for part in entry.spec.parts()),
    )


def _terms(spec: Spec | float) -> Iterator[Spec]:
    """The largest parts of a spec that each give one number for each scenario."""
    if isinstance(spec, Arithmetic) and not spec.per_episode:
        yield from _terms(spec.left)
        yield from _terms(spec.right)
    elif isinstance(spec, Spec):
        yield spec


def _worst(spec: Spec, term: Spec, sign: int) -> Literal["max", "min"]:
    """Whether a term hurts by being large or by being small, from the slope of the spec that holds it."""
    known = {other: np.float64(1 + 0.1 * n) for n, other in enumerate(_terms(spec))}
    with np.errstate(all="ignore"):
        slope = spec.value_from({**known, term: known[term] + 0.01}) - spec.value_from(known)
    return "min" if sign * slope < 0 else "max"
