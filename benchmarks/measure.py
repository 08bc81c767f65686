"""The process of one benchmark, which `python -m benchmarks` starts."""

import importlib
import sys

from benchmarks.catalog import MODULES


def measure(benchmark, quick, write):
    """Prints each table as it comes. Returns whether all have a place in the docs."""
    placed = True
    for table in importlib.import_module(MODULES[benchmark]).tables(quick):
        print(f"### {table.name}\n\n{table.markdown(benchmark)}\n", flush=True)
        try:
            table.write(benchmark) if write else table.page()
        except LookupError as error:
            print(error, file=sys.stderr)
            placed = False
    return placed


if __name__ == "__main__":
    sys.exit(not measure(sys.argv[1], "--quick" in sys.argv, "--write" in sys.argv))
