"""A controller from a user's own numbers."""

from __future__ import annotations

from collections.abc import Mapping
from typing import Any

import numpy as np

from evocontrol.controllers.controller import Controller
from evocontrol.controllers.family import Family, FixedForm
from evocontrol.engine.evaluate import checked_family
from evocontrol.errors import InputError, brief, finite, unknown_name
from evocontrol.model.features import useful_interface
from evocontrol.model.names import by_name
from evocontrol.model.problem import traced
from evocontrol.model.simulators import simulator_of
from evocontrol.run.survey import PlantSurvey

_MOST_NAMED = 8  # genes in a message


def make_controller(problem: Any, family: Family, genes: Mapping[str, Any]) -> Controller:
    """The family's controller with these genes, by name: to judge the gains that run today, or to start from them.

    A scheduled gene takes one number for all its points, or a list with one for each. A PID's setpoint weight is 1
    unless it is given, and its filter a tenth of the derivative time.
    """
    family, given = checked_family(family), _one_number_each(genes)
    if simulator := simulator_of(problem):
        forms = [family.bind(simulator.interface)]
    else:
        problem = traced(problem)
        # A result's genes are for the features that `evolve` chose.
        chosen = [useful_interface(problem, family.has_bias)] if family.takes_any_features else []
        forms = [family.bind(interface, PlantSurvey(problem)) for interface in (problem.interface, *chosen)]
    fixed = [form for form in forms if isinstance(form, FixedForm)]
    if not fixed:
        raise InputError(f"The {family.name} family has no fixed list of genes, so it cannot be made from numbers.")
    form = next((form for form in fixed if set(form.completed(given)) == set(form.gene_names)), fixed[0])
    values = form.completed(given)
    if unknown := [name for name in values if name not in form.gene_names]:
        raise unknown_name("gene", unknown[0], form.gene_names)
    if missing := [name for name in form.gene_names if name not in values]:
        more = f" and {len(missing) - _MOST_NAMED} more" * (len(missing) > _MOST_NAMED)
        raise InputError(f"genes has no value for {', '.join(missing[:_MOST_NAMED])}{more}.")
    form.check(values)
    return form.controller(np.array([values[name] for name in form.gene_names]))


def _one_number_each(genes: Any) -> dict[str, float]:
    if not isinstance(genes, Mapping):
        raise InputError(f"genes must be a dict by name, as ec.gene_names lists them, but is {brief(genes)}.")
    found: dict[str, float] = {}
    for name, value in by_name(genes, "genes").items():
        is_list = isinstance(value, list | tuple) or (isinstance(value, np.ndarray) and value.ndim)
        parts = {f"{name}[{number}]": each for number, each in enumerate(value)} if is_list else {name: value}
        found |= {part: finite(each, f"Gene {part!r}") for part, each in parts.items()}
    return found
