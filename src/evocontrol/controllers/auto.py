"""The family that leaves the kind of law to `evolve`."""

from __future__ import annotations

from dataclasses import dataclass

from evocontrol.controllers.family import Family, Form, Survey
from evocontrol.errors import InputError
from evocontrol.model.interface import Interface


@dataclass(frozen=True)
class Auto(Family):
    """Reads the plant, races the kinds of law that suit it, and gives the simplest that does the job."""

    name = "auto"

    def bind(self, interface: Interface, survey: Survey | None = None) -> Form:
        raise InputError("Auto() has no genes of its own, since evolve() chooses its law. Name a family here.")
