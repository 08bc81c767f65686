"""Arguments and options that several commands take."""

from __future__ import annotations

from collections.abc import Iterable

from click import argument, option

from evocontrol.errors import InputError, brief
from evocontrol.files import as_path

PROBLEM_HELP = "PROBLEM is a built-in name, a Python file that defines `problem`, or gym:ID."

run = argument("run", type=as_path)
family = option("--family", metavar="F", help="The kind of law; see `evocontrol list`.")
form = option(
    "--form",
    metavar="NAME[,KEY=V]",
    help="Tune for a PID block that you have: parallel, ideal, series, band, arduino, simple-pid, klipper or marlin.",
)
search = option("--search", metavar="S", help="The algorithm; by default the family's own.")
seed = option("--seed", default=0, metavar="N", help="The same seed gives the same result.")
threads = option("--threads", type=int, metavar="N", help="By default, one for each core.")
out = option("--out", type=as_path, metavar="FOLDER", help="Where to save; by default, a new folder in runs/.")
overwrite = option("--overwrite", is_flag=True, help="Replace what is already there.")
no_report = option("--no-report", is_flag=True, help="Do not write report.html.")
as_json = option("--json", "as_json", is_flag=True, help="Print one JSON object, and nothing else.")
time_unit = option("--time-unit", metavar="U", help="us, ms, s, min, h, d, or the seconds in a tick.")
sample_time = option("--sample-time", type=float, metavar="S", help="The seconds between rows, if no column has times.")
sheet = option("--sheet", metavar="NAME", help="The sheet of a workbook.")
decimal = option("--decimal", metavar="point|comma", help="The decimal mark, if it is unclear.")


def assignments(texts: Iterable[str], flag: str, example: str) -> dict[str, str]:
    """From texts of the form NAME=VALUE."""
    found: dict[str, str] = {}
    for text in texts:
        name, _, value = (part.strip() for part in text.partition("="))
        if not (name and value) or name in found:
            raise InputError(f"{flag} takes NAME=VALUE, as in {example}, and each name once, but got {brief(text)}.")
        found[name] = value
    return found
