"""From the PROBLEM argument to a problem, with its family and search."""

from __future__ import annotations

import contextlib
import runpy
import sys
from pathlib import Path
from typing import Any, cast

from evocontrol import registry
from evocontrol.controllers.pid import PI, PID
from evocontrol.engine.evaluate import checked_family
from evocontrol.errors import InputError
from evocontrol.model.plant import Plant
from evocontrol.model.problem import Problem
from evocontrol.model.simulators import PREFIX, Stepped, simulator_of
from evocontrol.problems.setup import Setup
from evocontrol.trace.tracer import describe_error

_LOGS = (".csv", ".tsv", ".xlsx", ".xls", ".ods", ".mat")


def find_setup(name: str, family: str | None = None, search: str | None = None) -> Setup:
    """A named family or search replaces the problem's own, unless that is already one of its kind."""
    path = Path(name)
    if path.suffix.lower() in _LOGS:
        raise InputError(f"{path} is not a problem file. To tune a controller from a test log: evocontrol tune {path}")
    is_file = path.suffix.lower() == ".py" or (path.is_file() and name not in registry.PROBLEMS)
    if name.startswith(PREFIX):
        sys.path.append(str(Path.cwd()))  # gym:module:ID finds a module here, as it would in a script
        setup = Setup(cast(Problem, simulator_of(name)))
    else:
        setup = _from_file(path) if is_file else registry.builtin(name)
    if family is not None and type(setup.family) is not (kind := registry.family_class(family)):
        setup = Setup(setup.problem, kind())
    if search is not None and type(setup.search) is not (kind := registry.search_class(search)):
        suits = setup.family is None or family is not None or kind().suits(setup.family)
        setup = Setup(setup.problem, setup.family if suits else None, kind())
    return setup


def in_form(setup: Setup, form: str, *, is_family_named: bool, is_search_named: bool) -> Setup:
    """A PID in this named form. Of the problem's own PI or PID, only its kind and its loops carry over."""
    own = setup.family
    if isinstance(own, PI):
        return setup._replace(family=type(own)(loops=own.loops, form=form))
    if is_family_named:
        raise InputError("Only a PI or a PID has a --form. Leave out --family, or make it pi or pid.")
    return Setup(setup.problem, PID(form=form), setup.search if is_search_named else None)


def find_plant(path: Path) -> Plant:
    if path.suffix.lower() in _LOGS:
        raise InputError(f"The Python file with the plant comes first, and then logs such as {path}.")
    names = _defined_in(path)
    plant = names.get("plant", getattr(names.get("problem"), "plant", None))
    if not isinstance(plant, Plant):
        raise InputError(f"{path} must define `plant = ec.Plant(...)`, or a `problem` with one.")
    return plant


def _defined_in(path: Path) -> dict[str, Any]:
    if not path.is_file():
        raise InputError(f"There is no file {path}. To write a starter problem, run: evocontrol new {path}")
    sys.path.insert(0, str(path.resolve().parent))  # as for a script, so that it can import its neighbours
    try:
        return runpy.run_path(str(path), run_name=path.stem)
    except (Exception, SystemExit) as error:
        raise InputError(describe_error(error)) from None


def _from_file(path: Path) -> Setup:
    names = _defined_in(path)
    problem: Any = simulator_of(names.get("problem")) or names.get("problem")
    if not isinstance(problem, Problem | Stepped):
        raise InputError(f"{path} must define `problem = ec.Problem(...)`, or a simulator under that name.")
    family = names.get("family")
    return Setup(cast(Problem, problem), None if family is None else checked_family(family), names.get("search"))


def quiet_stdout() -> contextlib.AbstractContextManager[Any]:
    """Whatever the user's code prints goes to standard error, so that standard output holds only the result."""
    return contextlib.redirect_stdout(sys.stderr)
