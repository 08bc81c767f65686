"""PID blocks that users already have, each with its own law and its own terms for the gains."""

from evocontrol.controllers.pid.forms.bound import ConventionForm
from evocontrol.controllers.pid.forms.choice import CONVENTIONS, chosen_convention
from evocontrol.controllers.pid.forms.convention import Convention

__all__ = ["CONVENTIONS", "Convention", "ConventionForm", "chosen_convention"]
