"""A problem together with the family and search that suit it."""

from __future__ import annotations

from typing import NamedTuple

import evocontrol as ec
from evocontrol.controllers.family import Family
from evocontrol.search.base import Search


class Setup(NamedTuple):
    problem: ec.Problem
    family: Family | None = None
    search: Search | None = None
