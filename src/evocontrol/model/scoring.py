"""From metrics, requirements and end conditions to the graphs that score an episode."""

from __future__ import annotations

from collections.abc import Iterator, Sequence
from itertools import islice
from typing import Any, Literal

import numpy as np

from evocontrol.errors import InputError
from evocontrol.model.frame import Frame
from evocontrol.model.metrics import Ending, Failed, Metric
from evocontrol.model.scenarios import checked_values
from evocontrol.model.snapshot import Once, Snapshot
from evocontrol.model.specs import Arithmetic, Combine, Judged, Margin, Spec
from evocontrol.model.traced import Formula, Limit, Measure, Scoring
from evocontrol.trace.graph import Graph
from evocontrol.trace.named import Named
from evocontrol.trace.tracer import trace

_MAX_LATCH_SEARCHES = 8


def trace_scoring(frame: Frame) -> Scoring:
    problem = frame.problem
    specs: list[tuple[Spec, Combine, int]] = [
        (entry.spec, "worst", 1 if entry.sense == "<=" else -1) for entry in problem.require
    ]
    if problem.minimize is not None:
        specs.insert(0, (problem.minimize, "mean", 1))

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
                    label=str(term),
                    source=sources.index(judged.metric) if judged.metric in sources else type(judged.metric).__name__,
                    combine=_worst(spec, term, sign) if combine == "worst" else combine,
                    level=judged.level,
                    given=tuple(checked_values(judged.fixed or {}, list(frame.quantities), "given()").items()),
                    ceiling=judged.metric.ceiling(problem) if isinstance(judged.metric, Metric) else None,
                )
            )

    def formula(spec: Spec, place: dict[Spec, int]) -> Formula:
        graph = trace(lambda values: [_compute(spec, {term: values[n] for term, n in place.items()})], len(measures))
        return Formula(str(spec), graph)

    formulas = [formula(spec, place) for (spec, _, _), place in zip(specs, places, strict=True)]
    objective = None if problem.minimize is None else formulas.pop(0)
    limits = [Limit(f, entry.sense, entry.limit) for f, entry in zip(formulas, problem.require, strict=True)]
    for limit in limits:
        if not any(limit.formula.graph.used(0)):
            raise InputError(f"{limit.formula.label} is the same for every controller, so it cannot be required.")
    return Scoring(
        *_episode_graphs(frame, sources),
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


def _compute(spec: Spec, known: dict[Spec, Any]) -> Any:
    if spec in known or not isinstance(spec, Arithmetic):
        return known[spec]
    return spec.apply(lambda side: _compute(side, known))


def _worst(spec: Spec, term: Spec, sign: int) -> Literal["max", "min"]:
    """Whether a term hurts by being large or by being small, from the slope of the spec that holds it."""
    known = {other: np.float64(1 + 0.1 * n) for n, other in enumerate(_terms(spec))}
    with np.errstate(all="ignore"):
        slope = _compute(spec, {**known, term: known[term] + 0.01}) - _compute(spec, known)
    return "min" if sign * slope < 0 else "max"


def _episode_graphs(frame: Frame, sources: Sequence[Spec]) -> tuple[Graph, Graph, Graph]:
    problem, plant = frame.problem, frame.plant
    metrics = list(dict.fromkeys(p for source in sources for p in source.parts() if isinstance(p, Metric)))
    sizes: list[int] = []
    latches: list[Once] = []

    def snapshot(arguments: Sequence[Sequence[Any]], latched: Sequence[Any]) -> Snapshot:
        t, x, u, p, r = frame.view(*arguments[:5])
        y, true = (Named("sensor", list(plant.sensors), list(v)) for v in (arguments[5], plant.measure(t, x, u, p)))
        return Snapshot(t, x, y, u, r, p, true, arguments[0][0], latches, latched)

    def memories(tallies: Sequence[Any]) -> Iterator[tuple[Metric, list[Any]]]:
        rest = iter(tallies)
        return ((metric, list(islice(rest, size))) for metric, size in zip(metrics, sizes, strict=True))

    def begin(*arguments: Sequence[Any]) -> list[Any]:
        s = snapshot(arguments, ())
        starts = [metric.start(s, problem) for metric in metrics]
        sizes[:] = map(len, starts)
        return [value for start in starts for value in start] + [0.0] * len(latches)

    def update(*arguments: Sequence[Any]) -> list[Any]:
        s = snapshot(arguments, arguments[-1][sum(sizes) :])
        tallies = [value for m, memory in memories(arguments[-1]) for value in m.update(s, memory, problem)]
        ends = [0.0 if condition is None else s.of(condition) for condition in (problem.fail, problem.succeed)]
        return [*tallies, *(latch(s) for latch in latches[: len(s.latched)]), *ends]

    def finish(tallies: Sequence[Any], ending: Sequence[Any]) -> list[Any]:
        known: dict[Spec, Any] = {m: m.value(memory, Ending(*ending), problem) for m, memory in memories(tallies)}
        return [_compute(source, known) for source in sources]

    # Each Once needs a tally, but is only met while tracing; so trace again until no new one turns up.
    for _ in range(_MAX_LATCH_SEARCHES):
        known_latches = len(latches)
        begun = frame.trace(begin, len(plant.sensors))
        updated = frame.trace(update, len(plant.sensors), len(begun.outputs))
        if len(latches) == known_latches:
            return begun, updated, trace(finish, len(begun.outputs), 2)
    raise InputError("An ec.Once is made anew at each step, so it cannot remember. Make it once, outside the function.")
