"""evocontrol export"""

from __future__ import annotations

from pathlib import Path
from typing import Any

from click import command, option

from evocontrol.cli import options
from evocontrol.cli.output import print_json
from evocontrol.files import as_path


@command(epilog="RUN is a run folder, or a controller file. " + options.PROBLEM_HELP)
@options.run
@option("--to", default="c", metavar="c|python|st", help="The language; st is a PLC's structured text.")
@option("--out", type=as_path, metavar="FOLDER", help="By default, c/, python/ or st/ in the run folder.")
@option("--name", default="controller", metavar="WORD", help="The files' name, and the prefix in C.")
@option("--precision", metavar="float|mixed|double|fixed", help="By default, the first that meets the specs.")
@option("--range", "ranges", type=(str, float), multiple=True, metavar="READING SIZE", help="In fixed point: ±SIZE.")
@option("--problem", metavar="PROBLEM", help="Judge the arithmetic on this problem instead of the run's.")
@options.overwrite
@options.as_json
def export(run: Path, to: str, out: Path | None, problem: str | None, as_json: bool, **settings: Any) -> None:
    """Write a controller as C, plain Python or structured text."""
    from evocontrol.cli.problems import find_setup, quiet_stdout
    from evocontrol.export import write

    settings["ranges"] = dict(settings["ranges"]) or None
    folder = out or (run if run.is_dir() else run.parent) / to.lower()
    with quiet_stdout():
        judged = None if problem is None else find_setup(problem).problem
        files, choice = write.export(run, folder, to, problem=judged, **settings)
    if as_json:
        print_json({"files": list(map(str, files)), "precision": choice.precision.name, "reason": choice.reason})
    else:
        print(*(f"Wrote {file}" for file in files), choice, sep="\n")
