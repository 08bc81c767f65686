"""`evolve`: from its arguments to a race, and from the race to a checked and saved result."""

from __future__ import annotations

import platform
import re
import sys
from collections.abc import Callable
from contextlib import ExitStack, nullcontext
from functools import partial
from os import PathLike
from pathlib import Path
from typing import Any

from evocontrol.baselines import NAMES as BASELINES
from evocontrol.baselines import baseline
from evocontrol.blas import one_thread
from evocontrol.codegen.jit import host
from evocontrol.controllers.auto import Auto
from evocontrol.controllers.controller import Controller, load
from evocontrol.controllers.family import Family
from evocontrol.controllers.linear import Linear
from evocontrol.engine.blocks.finished import installed
from evocontrol.engine.dispatch import Options
from evocontrol.engine.evaluate import checked_family
from evocontrol.errors import InputError, brief, whole
from evocontrol.files import as_path
from evocontrol.model.problem import traced
from evocontrol.model.simulators import simulator_of
from evocontrol.run import folder as files
from evocontrol.run.account import Account
from evocontrol.run.automatic import checked_search, default_family
from evocontrol.run.budget import INTERRUPTED, Budget, Callback, spend
from evocontrol.run.checkpoint import Checkpoints, resumed_start, saved_settings
from evocontrol.run.front import choose_from_front
from evocontrol.run.history import History
from evocontrol.run.lineup import Lineup, alone
from evocontrol.run.notebook import notebook_progress
from evocontrol.run.plant_task import PlantTask
from evocontrol.run.prune_gains import prune_gains
from evocontrol.run.race import Race
from evocontrol.run.result import Result
from evocontrol.run.setpoints import as_trained
from evocontrol.run.simulator_task import SimulatorTask
from evocontrol.run.task import Task
from evocontrol.search.base import Search
from evocontrol.search.hybrid import EXPLORING
from evocontrol.staging import staging
from evocontrol.validation.advice import explained

Start = Controller | Result | str | Path

_FINISHING_STEPS = prune_gains, choose_from_front  # each may put a simpler candidate in the champion's place


def evolve(
    problem: Any,
    family: Family | None = None,
    search: Search | None = None,
    *,
    seed: int = 0,
    seconds: float | None = None,
    evaluations: int | None = None,
    generations: int | None = None,
    start: Start | None = None,
    out: str | Path | None = None,
    overwrite: bool = False,
    resume: bool = False,
    callback: Callback | None = None,
    threads: int | None = None,
    precision: str | None = None,
    device: str = "cpu",
    cluster: Any = None,
    report: bool = True,
) -> Result:
    """Evolve a controller, and check it on scenarios that it never met.

    `problem` is a `Problem`, or a simulator that is stepped in Python: "gym:ID", a function that makes a Gymnasium
    environment, an `Environment` or a `Simulator`.

    Without a budget (`seconds`, `evaluations`, `generations`) the run stops when progress ends; with one, it
    uses it up unless the problem is solved first. Ctrl-C returns the best so far. `start` is a controller to go
    on from, or a baseline's name. `out` is a folder to save to; with `resume`, the run goes on from the checkpoint
    there. `callback` gets each generation's record, and stops the run by returning True. `device` is "cpu" or
    "cuda", and `cluster` a Dask client, a scheduler's address or "local".
    """
    budget = Budget.of(seconds, evaluations, generations)
    simulator = simulator_of(problem)
    problem = simulator or traced(problem)
    resumed = as_path(out) if resume and out is not None else None
    start = starting_controller(problem, start, resumed)
    saved = saved_settings(resumed) if resumed else {}
    if family is None and start is None and str(saved.get("family", "Auto()")).startswith("Linear("):
        family = Linear()  # which was the default before there was Auto
    if family is None or (simulator and isinstance(family, Auto)):
        family = default_family(start and as_trained(start), search, simulator)
    if search is None and not simulator and str(saved.get("search", "")).startswith("CMAES("):
        search = EXPLORING  # which was the default before there was Hybrid
    chosen_search = checked_search(search, checked_family(family), simulator)
    seed = whole(seed, "seed", least=0)
    with ExitStack() as stack:
        task: Task | Callable[[], Race]
        if simulator:
            if (device, cluster) != ("cpu", None) or precision not in (None, "float64"):
                raise InputError(
                    f"{simulator.name} is stepped in Python, in float64 on this machine's cores. "
                    "Leave out device, cluster and precision."
                )
            from evocontrol.external.session import opened

            task = SimulatorTask(stack.enter_context(opened(simulator, threads)), family, start, resumed)
        else:
            options = stack.enter_context(Options(precision, threads=threads).opened(device, cluster))
            task = partial(Lineup(problem, options, search, seed).race, family, start)
            if saved and "features" not in saved:  # version 0.2 began it, on the features as they were stated
                task = PlantTask(problem, options, installed(problem, start)[0].interface if start else None)
                del task.identity["features"]  # so that its later checkpoints are known by the same sign
        result = run_task(
            task, family, chosen_search, budget, seed=seed, start=start, out=out, overwrite=overwrite, resume=resume,
            callback=callback, precision=precision,
        )  # fmt: skip
    if out is not None and report:
        result.add_report(as_path(out))
    return result


def run_task(
    task: Task | Callable[[], Race],
    family: Family,
    search: Search,
    budget: Budget,
    *,
    seed: int = 0,
    start: Controller | None = None,
    out: str | Path | None = None,
    overwrite: bool = False,
    resume: bool = False,
    callback: Callback | None = None,
    precision: str | None = None,
    details: dict[str, Any] | None = None,
) -> Result:
    """`evolve`, for a task or a function that lines up a race. `details` are added to the result's."""
    seed = whole(seed, "seed", least=0)
    if resume and (out is None or overwrite):
        raise InputError("To resume, give the run's folder as out=, and do not ask to overwrite it.")
    settings: dict[str, Any] = {
        "seed": seed,
        "family": _text(family),
        "search": _text(search),
        "start": None if start is None else str(as_trained(start)),
        "precision": precision,
    }
    folder = None if out is None else as_path(out)
    with one_thread():
        race = alone(task, family, search, seed, start and as_trained(start)) if isinstance(task, Task) else task()
        with files.claimed(folder, overwrite, resume) if folder else nullcontext() as path:
            checkpoints = Checkpoints(folder, path, race, settings | race.identity, start) if folder and path else None
            if checkpoints and resume:
                checkpoints.restore()
            with notebook_progress() as show:
                stopped = spend(budget, race, [show, *filter(None, [callback])], checkpoints)
            with checkpoints.trying() if checkpoints else nullcontext():
                # An interrupt may have caught the search halfway through an update.
                evolution = race.conclude(favourites_too=stopped != INTERRUPTED)
                task, space = evolution.task, evolution.form.space(evolution.task.survey)
                winner, details = evolution.selection.champion.candidate, dict(details or {})
                for step in _FINISHING_STEPS:
                    winner, found = step(evolution, space, winner)
                    details |= found
                controller = task.finished(evolution.form, winner)
            if path and not (early := path.with_name(files.CONTROLLER)).exists():
                controller.save(early)  # in case the validation does not end
            validation = task.validate(controller, seed, evolution.selection.subsampling)
            learnt = race.met, race.is_family_to_blame, evolution.selection.champion.feasible
            result = Result(
                problem=task.stated,
                controller=controller,
                validation=explained(validation, task.stated, controller, space, *learnt),
                history=History(race.history),
                evaluations=race.evaluations,
                stopped=stopped,
                seconds=budget.elapsed,
                details=details | Account(race.reading, race.standings()).details,
                **settings,
                versions=_versions(),
            )
            if checkpoints:
                result.write(staging(checkpoints.folder))
                files.publish(checkpoints.folder, [files.REPORT] if checkpoints.is_written else files.RUN_FILES)
    return result


def _text(settings: Any) -> str:
    """A family or search as it would be typed, without the addresses of functions."""
    return re.sub(r"<function (?:\S+\.)?(\S+) at 0x\w+>", r"\1", repr(settings))


def _versions() -> dict[str, str]:
    """What a result that repeats bit for bit depends on, besides its settings."""
    packages = [
        name for name in ("evocontrol", "numpy", "casadi", "llvmlite", "gymnasium", "mujoco") if name in sys.modules
    ]
    versions: dict[str, str] = {name: sys.modules[name].__version__ for name in packages}
    return {**versions, "python": platform.python_version(), "processor": host().cpu}


def starting_controller(problem: Any, start: Start | None, resumed: Path | None = None) -> Controller | None:
    """What `start=` stands for, in a new run or in the one that is `resumed` from a folder."""
    if isinstance(start, str | Path) and str(start) in BASELINES and not Path(start).exists():
        # Another version may design another baseline by this name, so a resumed run keeps its own.
        saved = resumed_start(resumed, None) if resumed else None
        return baseline(problem, str(start)) if saved is None else saved
    start = start.controller if isinstance(start, Result) else start
    if not isinstance(start, Controller | str | PathLike | None):
        raise InputError(f"start must be a controller, a result, the path of one or a baseline, but is {brief(start)}.")
    given = start if isinstance(start, Controller | None) else load(start)
    return resumed_start(resumed, given) if resumed else given
