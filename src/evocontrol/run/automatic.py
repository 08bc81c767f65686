"""The family and the search that a run uses where it is given None."""

from __future__ import annotations

from evocontrol import registry
from evocontrol.controllers.added import Added
from evocontrol.controllers.auto import Auto
from evocontrol.controllers.controller import Controller
from evocontrol.controllers.family import Family
from evocontrol.controllers.formula import Formula
from evocontrol.controllers.linear import Linear
from evocontrol.controllers.mlp import MLP
from evocontrol.controllers.network import Network
from evocontrol.errors import InputError
from evocontrol.model.simulators import Environment, Stepped
from evocontrol.search.base import Search
from evocontrol.search.cmaes import CMAES
from evocontrol.search.gp import GP
from evocontrol.search.hybrid import EXPLORING, Hybrid
from evocontrol.search.neat import NEAT

_SIMULATED_FORMULAS = 128  # in a generation


def like(controller: Controller) -> Family:
    """The family that made a controller."""
    kind = Added if controller.design.family == Added.name else registry.family_class(controller.design.family)
    family: Family = kind.like(controller.scoring)
    return family


def default_family(start: Controller | None, search: Search | None, simulator: Stepped | None) -> Family:
    if start is not None and start.design.family in (*registry.FAMILIES, Added.name):
        return like(start)
    if isinstance(search, Search) and search.grows:
        return search.grows()
    if isinstance(simulator, Environment):  # few of Gymnasium's tasks are only to regulate
        return MLP(hidden=12, activation="relu")
    return Linear() if search or simulator else Auto()


def default_search(family: Family, simulator: Stepped | None) -> Search:
    if isinstance(family, Network):
        return NEAT()
    if isinstance(family, Formula):
        return GP(population=_SIMULATED_FORMULAS) if simulator else GP()
    if isinstance(simulator, Environment):
        return CMAES(sigma=1.0, least_population=2 * EXPLORING.least_population)  # its best laws often switch hard
    return EXPLORING if simulator else Hybrid()


def checked_search(search: Search | None, family: Family, simulator: Stepped | None) -> Search:
    family = family.family if isinstance(family, Added) else family
    if search is None:
        return default_search(family, simulator)
    if not isinstance(search, Search):
        raise InputError(f"Expected a search such as ec.CMAES(), but got {search!r}.")
    if not search.suits(family):
        usual = type(default_search(family, simulator)).__name__
        raise InputError(f"{type(search).__name__} cannot search the {family.name} family. Use {usual}.")
    return search
