"""How a command ends."""

from __future__ import annotations

import sys
from pathlib import Path
from typing import TYPE_CHECKING, Any, NoReturn

import click
import msgspec

from evocontrol.files import encode

if TYPE_CHECKING:
    from evocontrol.run.result import Result


def print_json(value: Any, **more: Any) -> None:
    """A dict or a struct, with `more` fields. As bytes, since JSON is UTF-8 whatever the terminal's encoding."""
    fields = value if isinstance(value, dict) else msgspec.structs.asdict(value)
    click.echo(encode({**fields, **more}))


def finish_run(result: Result, folder: Path, as_json: bool, report: bool, **more: Any) -> NoReturn:
    """Print a saved run's summary, with `more` in its JSON, and exit with 1 unless it is feasible."""
    if as_json:
        print_json(result.summary, genes=result.controller.genes, folder=str(folder), **more)
    else:
        print(f"{result}\n\nSaved in {folder}", flush=True)
    if report and (page := result.add_report(folder)):
        print(f"Report: {page}", file=sys.stderr)
    sys.exit(0 if result.feasible else 1)
