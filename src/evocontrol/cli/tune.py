"""evocontrol tune"""

from __future__ import annotations

from pathlib import Path
from typing import Annotated

from typer import Argument, Option

from evocontrol.cli.options import Json, NoReport, Out, Overwrite, Seed, Threads


def tune(
    log: Annotated[Path, Argument(metavar="LOG", help="A CSV, TSV, text or xlsx file.")],
    time: Annotated[str | None, Option(metavar="C", help="The column of times, by name or number (from 1).")] = None,
    input: Annotated[str | None, Option(metavar="C", help="The column of what was applied to the plant.")] = None,
    output: Annotated[str | None, Option(metavar="C", help="The column of what was measured.")] = None,
    time_unit: Annotated[
        str | None, Option(metavar="U", help="us, ms, s, min, h, d, or the seconds in a tick.")
    ] = None,
    input_before: Annotated[float | None, Option(metavar="V", help="The input before the first row.")] = None,
    sheet: Annotated[str | None, Option(metavar="NAME", help="The sheet of a workbook.")] = None,
    decimal: Annotated[str | None, Option(metavar="point|comma", help="The decimal mark, if it is unclear.")] = None,
    family: Annotated[str, Option(metavar="pi|pid", help="The kind of controller.")] = "pid",
    limits: Annotated[
        tuple[float, float] | None, Option(metavar="LOW HIGH", help="The input's limits; by default the log's range.")
    ] = None,
    dt: Annotated[float | None, Option(metavar="S", help="The controller's sample time; by default the log's.")] = None,
    ms: Annotated[float, Option(metavar="M", help="The largest peak sensitivity; 1.4 is gentle.")] = 2.0,
    seed: Seed = 0,
    threads: Threads = None,
    out: Out = None,
    overwrite: Overwrite = False,
    no_report: NoReport = False,
    as_json: Json = False,
) -> None:
    """Fit a model to a test log, and tune a PID for it.

    Columns that are not named are guessed, where only one choice makes sense.
    """
    import evocontrol as ec
    from evocontrol.cli.output import finish_run
    from evocontrol.cli.progress import progress
    from evocontrol.errors import unknown_name
    from evocontrol.run.folder import unused_folder

    families = {"pi": ec.PI, "pid": ec.PID}
    if family.lower() not in families:
        raise unknown_name("family", family, families)
    folder = out or unused_folder(log.stem)
    with progress() as show:
        result = ec.tune(
            log, time=time, input=input, output=output, time_unit=time_unit, input_before=input_before, sheet=sheet,
            decimal=decimal, family=families[family.lower()](), limits=limits, dt=dt, ms=ms, seed=seed, out=folder,
            overwrite=overwrite, callback=show, threads=threads, report=False,
        )  # fmt: skip
    finish_run(result, folder, as_json, not no_report, model=result.details["model"])
