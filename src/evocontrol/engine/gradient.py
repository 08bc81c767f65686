"""The derivatives of episodes' results by a controller's genes."""

from __future__ import annotations

from collections.abc import Iterable, Mapping
from dataclasses import dataclass
from functools import lru_cache
from typing import Any

import numpy as np

from evocontrol.controllers.controller import Controller
from evocontrol.controllers.family import Family, FixedForm, Form
from evocontrol.engine.blocks.base import Batch
from evocontrol.engine.blocks.finished import installed
from evocontrol.engine.blocks.packing import by_genes, continuous_columns, pack
from evocontrol.engine.dispatch import Options, check_episodes, run_backwards, run_episodes
from evocontrol.engine.evaluate import Evaluation, bound_genes, checked_family, episode_costs, scenario_slices
from evocontrol.engine.jobs import Episodes
from evocontrol.errors import InputError, whole
from evocontrol.model.problem import Problem, traced
from evocontrol.model.scenarios import Scenarios
from evocontrol.model.traced import TracedProblem
from evocontrol.trace.derivatives import jacobian
from evocontrol.trace.graph import Graph

_MOST_HELD = 2**22  # derivatives of single episodes, before they are summed

Given = tuple[tuple[str, float], ...]


@dataclass(frozen=True)
class Gradient(Evaluation):
    """`gradient` is candidates × genes: the derivatives of each candidate's mean cost. It is NaN if that is inf."""

    gradient: np.ndarray
    gene_names: tuple[str, ...]


def gradient(
    problem: Problem | TracedProblem,
    family: Family,
    genes: Any,
    scenarios: int | Iterable[Mapping[str, float]] | None = None,
    seed: int = 0,
    *,
    precision: str | None = None,
    threads: int | None = None,
    lanes: int | None = None,
) -> Gradient:
    """As `evaluate`, with the gradient of the mean cost by the genes.

    `genes` may also be a controller of the family, which is the way to give a formula or a grown network.
    """
    problem, form, rows, columns = _candidates(traced(problem), family, genes)
    count, slices = scenario_slices(problem, scenarios, whole(seed, "seed", least=0))
    check_episodes(len(rows), count)
    options, batch = Options(precision, threads=threads, lanes=lanes), pack(form, rows, count)
    result = Evaluation(*(np.empty((len(rows), count), kind) for kind in (float, np.int32, np.int8)))
    total, done = np.zeros((len(rows), batch.block.width)), 0
    each = max(64, _MOST_HELD // max(batch.block.width, 1) // 64 * 64)
    for some in (part.take(slice(n, n + each)) for part in slices for n in range(0, len(part), each)):
        together = max(1, _MOST_HELD // max(len(some) * batch.block.width, 1))
        for first in range(0, len(rows), together):
            chosen = slice(first, first + together)
            evaluation, by_row = _of_costs(problem, _some_rows(batch, chosen), some, options)
            total[chosen] += by_row.sum(axis=1, dtype=float)
            for name, values in vars(evaluation).items():
                getattr(result, name)[chosen, done : done + len(some)] = values
        done += len(some)
    found = by_genes(form, rows, count, total / count)[:, list(columns.values())]
    found[np.isinf(result.cost).any(axis=1)] = np.nan
    return Gradient(**vars(result), gradient=found, gene_names=tuple(columns))


def _candidates(
    problem: TracedProblem, family: Family, genes: Any
) -> tuple[TracedProblem, Form, np.ndarray, dict[str, int]]:
    """The problem with the law's features, its form, the candidates, and the column of each gene."""
    form: Form
    if isinstance(genes, Controller):
        problem = installed(problem, genes)[0]
        form = checked_family(family).bind(problem.interface)
        rows = form.candidate(genes)[None]
    elif checked_family(family).grows:
        raise InputError(f"The {family.name} family has no fixed list of genes. Give a controller in their place.")
    else:
        problem, form, rows = bound_genes(problem, family, genes)
    if isinstance(form, FixedForm):
        return problem, form, rows, {name: column for column, name in enumerate(form.gene_names)}
    # A controller of the same structure, with each column's number as its value, shows which gene lies where.
    width = rows.shape[1]
    numbered = np.where(continuous_columns(form, rows)[0], 1 + np.arange(width) / width, rows[0])
    columns = {name: round((value - 1) * width) for name, value in form.controller(numbered).genes.items()}
    return problem, form, rows, columns


def _some_rows(batch: Batch, chosen: slice) -> Batch:
    return Batch(batch.block, batch.rows_by_candidate[chosen])


def _of_costs(
    problem: TracedProblem, batch: Batch, scenarios: Scenarios, options: Options
) -> tuple[Evaluation, np.ndarray]:
    """Each episode's cost, and its derivatives by the row."""
    scoring, runs = problem.scoring, dict[Given, Episodes]()

    def episodes(given: Given) -> Episodes:
        if given not in runs:
            runs[given] = run_episodes(problem, batch, scenarios.fixing(dict(given)), options)
        return runs[given]

    weights: list[Any] = [0.0] * len(scoring.measures)
    if scoring.objective:
        # Where the cost is a weighted sum, the weights are known before any episode has run.
        needed = [in_cost and not scoring.objective.graph.is_linear_in(0) for in_cost in scoring.in_cost]
        values = [
            episodes(measure.given).metrics[measure.source] if is_needed and isinstance(measure.source, int) else 0.0
            for measure, is_needed in zip(scoring.measures, needed, strict=True)
        ]
        weights = formula_gradient(scoring.objective.graph)(values)
    by_row = weighted_derivatives(problem, batch, scenarios, options, weights, runs)
    return episode_costs(problem, episodes), by_row


@lru_cache(maxsize=64)
def formula_gradient(formula: Graph) -> Graph:
    """(measures) -> the derivative of a cost or a requirement by each."""
    return jacobian(formula, 0)


def weighted_derivatives(
    problem: TracedProblem,
    batch: Batch,
    scenarios: Scenarios,
    options: Options,
    weights: list[Any],
    runs: dict[Given, Episodes],
) -> np.ndarray:
    """N × S × the block's width: the derivatives of a weighted sum of measures, in each episode.

    Each measure's weights broadcast to N × S. Margins are left out. `runs` gets the episodes that were run.
    """
    shape, metrics = (len(batch.rows), len(scenarios)), len(problem.scoring.finish.outputs)
    seeds: dict[Given, np.ndarray] = {}
    for measure, weight in zip(problem.scoring.measures, weights, strict=True):
        if isinstance(measure.source, int) and np.any(weight):
            seeds.setdefault(measure.given, np.zeros((metrics, *shape)))[measure.source] += weight
    parts = []
    for given, own in seeds.items():
        found = run_backwards(problem, batch, scenarios.fixing(dict(given)) if given else scenarios, options, own)
        runs[given] = found.episodes
        parts.append(found.by_row)
    with np.errstate(all="ignore"):
        return sum(parts[1:], parts[0]) if parts else np.zeros((*shape, batch.block.width))
