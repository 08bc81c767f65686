"""Arguments and options that several commands take."""

from __future__ import annotations

from pathlib import Path
from typing import Annotated

import typer

ProblemName = Annotated[
    str,
    typer.Argument(metavar="PROBLEM", help="A built-in name, a Python file that defines `problem`, or gym:ID."),
]
RunFolder = Annotated[Path, typer.Argument(metavar="RUN", help="A run folder.")]
Seed = Annotated[int, typer.Option(metavar="N", help="The same seed gives the same result.")]
Threads = Annotated[int | None, typer.Option(metavar="N", help="By default, one for each core.")]
Out = Annotated[Path | None, typer.Option(metavar="RUN", help="The run folder. By default, a new one in runs/.")]
Overwrite = Annotated[bool, typer.Option("--overwrite", help="Replace what the folder already holds.")]
NoReport = Annotated[bool, typer.Option("--no-report", help="Do not write report.html.")]
Json = Annotated[bool, typer.Option("--json", help="Print one JSON object, and nothing else.")]
