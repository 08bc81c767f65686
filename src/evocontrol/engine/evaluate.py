"""The engine's public face: many candidates on many scenarios."""

from __future__ import annotations

from collections.abc import Callable, Iterable, Iterator, Mapping
from contextlib import suppress
from dataclasses import dataclass
from functools import lru_cache
from typing import Any

import numpy as np

from evocontrol.controllers.family import Family, FixedForm
from evocontrol.engine.blocks.base import Batch
from evocontrol.engine.blocks.finished import with_features
from evocontrol.engine.blocks.packing import pack
from evocontrol.engine.dispatch import MAX_EPISODES, Options, check_episodes, run_episodes
from evocontrol.engine.jobs import Episodes
from evocontrol.errors import InputError, brief, whole
from evocontrol.model import scenarios as sets
from evocontrol.model.features import useful_interface
from evocontrol.model.metrics import Outcome
from evocontrol.model.problem import Problem, traced
from evocontrol.model.scenarios import Scenarios
from evocontrol.model.traced import Measure, TracedProblem

DEFAULT_SCENARIOS = 16  # that `evaluate` draws for a random problem
_SLICE = 2**18  # scenarios held at once
_MOST_REMEMBERED = 4096  # scenarios


@dataclass(frozen=True)
class Evaluation:
    """Arrays of candidates × scenarios. `outcome` holds `Outcome` codes; an episode that diverged costs inf."""

    cost: np.ndarray
    steps: np.ndarray
    outcome: np.ndarray


def evaluate(
    problem: Problem | TracedProblem,
    family: Family,
    genes: Any,
    scenarios: int | Iterable[Mapping[str, float]] | None = None,
    seed: int = 0,
    *,
    precision: str | None = None,
    threads: int | None = None,
    lanes: int | None = None,
    device: str = "cpu",
) -> Evaluation:
    """Run each row of `genes` (natural units, declared order) on the same scenarios. A dict by name will do.

    `scenarios` is a number to draw or a list of dicts; by default the problem's cases, or 16 draws. The cost is
    the objective's value in that one episode. `precision` is "float32" or "float64".
    """
    problem = traced(problem)
    problem, form, rows = bound_genes(problem, family, genes)
    count, slices = scenario_slices(problem, scenarios, whole(seed, "seed", least=0))
    check_episodes(len(rows), count)
    batch = pack(form, rows, count)
    with Options(precision, threads=threads, lanes=lanes).opened(device) as options:
        if count <= _SLICE:
            return _evaluate(problem, batch, next(slices), options)
        result = Evaluation(*(np.empty((len(rows), count), kind) for kind in (float, np.int32, np.int8)))
        for number, part in enumerate(slices):
            for name, values in vars(_evaluate(problem, batch, part, options)).items():
                getattr(result, name)[:, number * _SLICE : (number + 1) * _SLICE] = values
    return result


def bound_genes(problem: TracedProblem, family: Family, genes: Any) -> tuple[TracedProblem, FixedForm, np.ndarray]:
    """Genes for all the problem's features or else, as a result has them, for those that `evolve` gives the family."""
    form = fixed_form(family, problem)
    try:
        return problem, form, _gene_rows(genes, form)
    except InputError as error:
        if family.takes_any_features:
            wired = with_features(problem, useful_interface(problem, family.has_bias))
            with suppress(InputError):
                return wired, (form := fixed_form(family, wired)), _gene_rows(genes, form)
        raise error from None


def gene_names(problem: Problem | TracedProblem, family: Family) -> tuple[str, ...]:
    """A family's genes on this problem, in the order of `evaluate`'s columns."""
    return fixed_form(family, traced(problem)).gene_names


def checked_family(family: Any) -> Family:
    if not isinstance(family, Family):
        usual = "Diagram(fn) or ec.Law(fn)" if callable(family) else "Linear()"
        hint = f"{family.__name__}()" if isinstance(family, type) else usual
        raise InputError(f"Expected a family such as ec.{hint}, but got {brief(family)}.")
    return family


def fixed_form(family: Family, problem: TracedProblem) -> FixedForm:
    form = _bound(checked_family(family), problem)
    if not form.is_current():
        _bound.cache_clear()
        form = _bound(family, problem)
        form.is_current()
    return form


@lru_cache(maxsize=64)
def _bound(family: Family, problem: TracedProblem) -> FixedForm:
    form = family.bind(problem.interface)
    if not isinstance(form, FixedForm):
        raise InputError(f"The {family.name} family has no fixed list of genes. Use evolve() and simulate() with it.")
    return form


def _gene_rows(genes: Any, form: FixedForm) -> np.ndarray:
    names = form.gene_names
    if isinstance(genes, dict) and set(genes) != set(names):
        raise InputError(f"genes must have the keys {', '.join(names)}; got {brief(list(genes))}.")
    try:
        if isinstance(genes, dict):
            genes = np.transpose(np.broadcast_arrays(*(genes[name] for name in names)))
        rows = np.array(genes, dtype=float, ndmin=2, copy=None)
    except (TypeError, ValueError):
        raise InputError("genes must be an array of numbers, with one row for each candidate.") from None
    if rows.ndim != 2 or rows.shape[1] != len(names):
        listed = ", ".join(names[:8]) + (", ..." if len(names) > 8 else "")
        raise InputError(f"genes must have shape (N, {len(names)}), for {listed}; got {rows.shape}.")
    return rows


def scenario_slices(problem: TracedProblem, wanted: Any, seed: int) -> tuple[int, Iterator[Scenarios]]:
    if isinstance(wanted, Iterable) and not isinstance(wanted, str):
        given = sets.listed(problem, [wanted] if isinstance(wanted, Mapping) else wanted, np.random.default_rng(seed))
        return len(given), (given.take(slice(first, first + _SLICE)) for first in range(0, len(given), _SLICE))
    default = len(problem.cases) or (DEFAULT_SCENARIOS if wanted is None and problem.is_random else 1)
    count = default if wanted is None else whole(wanted, "scenarios", most=MAX_EPISODES)
    if count <= _MOST_REMEMBERED:
        return count, iter([_drawn(problem, count, seed)])
    rng = np.random.default_rng(seed)
    return count, (sets.draw(problem, min(_SLICE, count - first), rng, first) for first in range(0, count, _SLICE))


@lru_cache(maxsize=16)
def _drawn(problem: TracedProblem, count: int, seed: int) -> Scenarios:
    return sets.draw(problem, count, np.random.default_rng(seed))


def _evaluate(problem: TracedProblem, batch: Batch, scenarios: Scenarios, options: Options) -> Evaluation:
    return episode_costs(
        problem,
        lambda given: run_episodes(problem, batch, scenarios.fixing(dict(given)) if given else scenarios, options),
    )


def episode_costs(problem: TracedProblem, run: Callable[[tuple[tuple[str, float], ...]], Episodes]) -> Evaluation:
    """`run(given)` gives the episodes with these quantities fixed."""
    episodes, scoring = run(()), problem.scoring
    diverged = episodes.outcome == Outcome.DIVERGED.value

    def values(measure: Measure) -> np.ndarray:
        if isinstance(measure.source, str):
            raise InputError(f"evaluate() scores episodes, but the objective holds {measure.label}. Use validate().")
        if not measure.given:
            return episodes.metrics[measure.source]
        other = run(measure.given)
        diverged[other.outcome == Outcome.DIVERGED] = True
        return other.metrics[measure.source]

    if scoring.objective and (place := scoring.objective.lone_measure) is not None:
        cost = values(scoring.measures[place])  # with no copy, as there may be millions
    else:
        needed = zip(scoring.measures, scoring.in_cost, strict=True)
        cost = scoring.cost([values(measure) if in_cost else 0.0 for measure, in_cost in needed])
        cost = np.where(np.isnan(cost), np.inf, np.broadcast_to(cost, diverged.shape))
    cost[diverged] = np.inf
    return Evaluation(cost, episodes.steps, episodes.outcome)
