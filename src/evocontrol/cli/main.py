"""The `evocontrol` command. Each command's module imports the library only when it runs, so help is quick."""

from __future__ import annotations

import sys
from typing import Annotated

import typer

from evocontrol.cli import catalogue, evolve, export, report, study, sweep, tune, validate, watch
from evocontrol.errors import InputError

app = typer.Typer(
    help="Evolve feedback controllers, check them on unseen conditions, and export them as C.",
    no_args_is_help=True,
    add_completion=False,
    pretty_exceptions_enable=False,
    rich_markup_mode=None,
    context_settings={"help_option_names": ["-h", "--help"]},
)
app.command("evolve")(evolve.evolve)
app.command("validate")(validate.validate)
app.command("sweep")(sweep.sweep)
app.command("export")(export.export)
app.command("tune")(tune.tune)
app.command("report")(report.report)
app.command("watch")(watch.watch)
app.command("play")(watch.play)
app.command("study")(study.study)
app.command("list")(catalogue.list_all)
app.command("new")(catalogue.new)


def _show_version(wanted: bool) -> None:
    if wanted:
        from importlib.metadata import version

        print(version("evocontrol"))
        raise typer.Exit


@app.callback()
def _options(
    version: Annotated[
        bool, typer.Option("--version", callback=_show_version, is_eager=True, help="Show the version.")
    ] = False,
) -> None:
    pass


def main() -> None:
    try:
        app(prog_name="evocontrol")
    except InputError as error:
        print(f"Error: {error}", file=sys.stderr)
        sys.exit(2)
