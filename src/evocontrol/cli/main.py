"""The `evocontrol` command. Each command's module imports the library only when it runs, so help is quick."""

from __future__ import annotations

import atexit
import gc
import io
import sys

import click

from evocontrol import __version__
from evocontrol.cli.catalogue import list_all, new
from evocontrol.cli.evolve import evolve
from evocontrol.cli.export import export
from evocontrol.cli.fit import fit
from evocontrol.cli.report import report
from evocontrol.cli.study import study
from evocontrol.cli.sweep import sweep
from evocontrol.cli.tune import tune
from evocontrol.cli.validate import validate
from evocontrol.cli.watch import play, watch
from evocontrol.errors import InputError

_OBJECTS_BETWEEN_COLLECTIONS = 100_000  # imports and traces make many objects that last, so collecting is wasted


@click.group(
    commands=[evolve, validate, sweep, export, tune, fit, report, watch, play, study, list_all, new],
    context_settings={"help_option_names": ["-h", "--help"], "show_default": True, "max_content_width": 120},
)
@click.version_option(__version__, message="%(version)s")
def app() -> None:
    """Evolve feedback controllers, check them on unseen conditions, and export them as C."""


def main() -> None:
    # Most objects are modules and graphs, which last. Searching them for cycles, also at exit, only takes time.
    gc.set_threshold(_OBJECTS_BETWEEN_COLLECTIONS)
    atexit.register(gc.freeze)
    if isinstance(sys.stdout, io.TextIOWrapper):
        sys.stdout.reconfigure(errors="backslashreplace")  # its encoding may lack a letter of a unit or a name
    try:
        sys.exit(app.main(prog_name="evocontrol", standalone_mode=False) or 0)
    except click.ClickException as error:
        error.show()
        sys.exit(error.exit_code)
    except click.Abort:
        sys.exit(130)  # as a shell reports Ctrl-C; Click's 1 would say that the requirements were not met
    except (InputError, OSError) as error:
        print(f"Error: {error}", file=sys.stderr)
        sys.exit(2)
