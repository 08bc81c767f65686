"""The report of a run on a simulator that is stepped in Python. It draws on the result alone, and simulates nothing."""

from __future__ import annotations

from dataclasses import replace
from functools import partial
from typing import TYPE_CHECKING

import numpy as np

from evocontrol.analysis.findings import Finding
from evocontrol.view import network, style
from evocontrol.view.page import Page
from evocontrol.view.report import _add_law, _add_search, _subtitle
from evocontrol.view.verdict import add_verdict

if TYPE_CHECKING:
    from matplotlib.axes import Axes

    from evocontrol.run.result import Result


def simulator_report(result: Result) -> Page:
    problem, objective = result.problem, result.validation.objective
    page = Page(problem.name, _subtitle(result))
    add_verdict(page, result.validation)
    is_drawn = result.controller.design.family in network.FAMILIES
    _add_law(page, replace(result, controller=result.controller.scoring) if is_drawn else result)
    if objective and objective.percentiles:
        page.heading("The episodes")
        page.figure(partial(_plot_percentiles, objective), "Every fifth percentile of the validation's episodes.")
    _add_search(page, result)
    page.heading("To repeat the run")
    page.text(
        "Give these to evolve, with the same simulator. If an episode's seed decides all that is random in it, "
        "the same machine and versions give the same controller bit for bit."
    )
    facts = {
        "Environment": problem.gym_id and f"gym:{problem.gym_id}",
        "Episode": problem.steps and f"at most {problem.steps:,} steps",
        "Family": result.family,
        "Search": result.search,
        "Seed": str(result.seed),
        "Generations": str(len(result.history)),
        "Versions": ", ".join(f"{name} {version}" for name, version in result.versions.items()),
    }
    page.table([], [fact for fact in facts.items() if fact[1]])
    return page


def _plot_percentiles(objective: Finding, ax: Axes) -> None:
    shares = np.linspace(0, 100, len(objective.percentiles))
    ax.plot(shares, objective.percentiles, color=style.BLUE, marker="o", ms=3, label="percentile")
    ax.axhline(objective.value or 0.0, color=style.ORANGE, lw=1, label="mean")
    ax.set(xlabel="episodes that cost no more (%)", ylabel="cost")
    style.legend(ax)
