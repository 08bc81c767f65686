"""Laws that are made of named blocks."""

from evocontrol.controllers.diagram.family import Diagram
from evocontrol.controllers.diagram.form import DiagramForm

__all__ = ["Diagram", "DiagramForm"]
