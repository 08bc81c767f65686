"""Short formulas whose form is discovered."""

from evocontrol.controllers.formula.family import Formula, Formulas

__all__ = ["Formula", "Formulas"]
