"""evocontrol study"""

from __future__ import annotations

import sys
from importlib import import_module
from pathlib import Path

from click import argument, command, option

from evocontrol.cli import options
from evocontrol.cli.destination import destination
from evocontrol.cli.output import print_json
from evocontrol.errors import unknown_name, whole

STUDIES = ("arm", "pendulum")


@command()
@argument("name", metavar="|".join(STUDIES))
@option("--runs", default=50, metavar="N", help="Independent runs of each condition.")
@options.seed
@options.threads
@options.out
@options.overwrite
@options.as_json
def study(
    name: str, runs: int, seed: int, threads: int | None, out: Path | None, overwrite: bool, as_json: bool
) -> None:
    """Repeat a paper's experiments, and check each of its claims.

    Writes report.html, with the tables as CSV and the figures as SVG.
    """
    if name not in STUDIES:
        raise unknown_name("study", name, STUDIES)
    from evocontrol.run.folder import REPORT
    from evocontrol.studies.study import MOST_RUNS, claimed

    whole(runs, "--runs", most=MOST_RUNS)
    with destination(out, f"{name}-study") as folder, claimed(folder, overwrite):
        found = import_module(f"evocontrol.studies.{name}").run(
            runs, seed, threads=threads, callback=lambda step: print(f"running: {step}", file=sys.stderr, flush=True)
        )
        found.write(folder)
    if as_json:
        print_json(found.summary, folder=str(folder))
    else:
        print(f"{found}\n\nThe tables and figures are in {folder / REPORT}")
