"""How a command ends."""

from __future__ import annotations

import sys
from pathlib import Path
from typing import Any, NoReturn

import msgspec
import typer

from evocontrol.files import encode
from evocontrol.run.folder import REPORT
from evocontrol.run.result import Result


def print_json(value: Any) -> None:
    print(encode(value).decode(), flush=True)


def finish_run(result: Result, folder: Path, as_json: bool, report: bool, **more: Any) -> NoReturn:
    """Print a saved run's summary, with `more` in its JSON, and exit with 1 unless it is feasible."""
    if as_json:
        fields = {"genes": result.controller.genes, "folder": str(folder), **more}
        print_json({**msgspec.structs.asdict(result.summary), **fields})
    else:
        print(f"{result}\n\nSaved in {folder}", flush=True)
    if report:
        print(f"Report: {result.report(folder / REPORT)}", file=sys.stderr)
    raise typer.Exit(0 if result.feasible else 1)
