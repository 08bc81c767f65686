"""evocontrol study"""

from __future__ import annotations

import sys
from importlib import import_module
from pathlib import Path
from typing import Annotated

from typer import Argument, Option

from evocontrol.cli.options import Json, Overwrite, Seed, Threads
from evocontrol.errors import unknown_name, whole

STUDIES = ("arm", "pendulum")


def study(
    name: Annotated[str, Argument(metavar="|".join(STUDIES), help="Whose paper.")],
    runs: Annotated[int, Option(metavar="N", help="Independent runs of each condition.")] = 50,
    seed: Seed = 0,
    threads: Threads = None,
    out: Annotated[Path | None, Option(metavar="FOLDER", help="By default, a new one in runs/.")] = None,
    overwrite: Overwrite = False,
    as_json: Json = False,
) -> None:
    """Repeat a paper's experiments, and say of each of its claims whether it held.

    Writes report.html, with the tables as CSV and the figures as SVG.
    """
    if name not in STUDIES:
        raise unknown_name("study", name, STUDIES)
    import msgspec

    from evocontrol.cli.output import print_json
    from evocontrol.run.folder import REPORT, unused_folder
    from evocontrol.studies.study import MOST_RUNS, claimed

    whole(runs, "--runs", most=MOST_RUNS)
    folder = out or unused_folder(f"{name}-study")
    with claimed(folder, overwrite):
        found = import_module(f"evocontrol.studies.{name}").run(
            runs, seed, threads=threads, callback=lambda step: print(f"running: {step}", file=sys.stderr, flush=True)
        )
        found.write(folder)
    if as_json:
        print_json({**msgspec.structs.asdict(found.summary), "folder": str(folder)})
    else:
        print(f"{found}\n\nThe tables and figures are in {folder / REPORT}")
