"""evocontrol watch, and evocontrol play"""

from __future__ import annotations

from pathlib import Path
from typing import Annotated

from typer import Option

from evocontrol.cli.options import ProblemName, RunFolder, Seed

Speed = Annotated[float, Option(metavar="X", help="Run the window at X times real time.")]


def watch(
    run: RunFolder,
    save: Annotated[Path | None, Option(metavar="FILE.gif", help="Write a GIF instead; it needs no display.")] = None,
    seconds: Annotated[float, Option(metavar="S", help="The longest that the GIF plays.")] = 10.0,
    worst: Annotated[bool, Option("--worst", help="Begin with the worst scenario of the run's validation.")] = False,
    speed: Speed = 1.0,
    seed: Seed = 0,
) -> None:
    """Watch a run's controller in a window: push the plant, move the setpoint, pause and restart."""
    from evocontrol import view
    from evocontrol.run.result import Result

    result = Result.load(run)
    culprit = result.validation.worst_finding if worst else None
    scenario, duration = (culprit.worst, culprit.duration) if culprit else (None, None)
    if save is None:
        view.watch(result.problem, result.controller, scenario, seed, speed=speed)
    else:
        view.save_gif(result.problem, result.controller, save, scenario, seed, duration=duration, seconds=seconds)
        print(f"Wrote {save}")


def play(problem: ProblemName, speed: Speed = 1.0, seed: Seed = 0) -> None:
    """Steer a plant yourself, with the arrow keys."""
    from evocontrol import view
    from evocontrol.cli.problems import find_setup

    view.play(find_setup(problem).problem, seed, speed=speed)
