"""evocontrol watch, and evocontrol play"""

from __future__ import annotations

from pathlib import Path

from click import argument, command, option

from evocontrol.cli import options
from evocontrol.files import as_path

_speed = option("--speed", default=1.0, metavar="X", help="Run the window at X times real time.")


@command()
@options.run
@option("--save", type=as_path, metavar="FILE.gif", help="Write a GIF instead; it needs no display.")
@option("--seconds", default=10.0, metavar="S", help="The longest that the GIF plays.")
@option("--worst", is_flag=True, help="Begin with the worst scenario of the run's validation.")
@_speed
@options.seed
def watch(run: Path, save: Path | None, seconds: float, worst: bool, speed: float, seed: int) -> None:
    """Watch a run's controller in a window.

    You can push the plant, move the setpoint, pause and restart.
    """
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


@command(epilog=options.PROBLEM_HELP)
@argument("problem")
@_speed
@options.seed
def play(problem: str, speed: float, seed: int) -> None:
    """Steer a plant yourself, with the arrow keys."""
    from evocontrol import view
    from evocontrol.cli.problems import find_setup

    view.play(find_setup(problem).problem, seed, speed=speed)
