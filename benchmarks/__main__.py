"""Run benchmarks beside their peers, each in a process of its own, and print the tables that the docs show."""

import argparse
import compileall
import os
import shutil
import subprocess
import sys

from benchmarks.catalog import MODULES, WITH_JAX
from benchmarks.table import ROOT, Table
from benchmarks.timing import timed


def arguments():
    parser = argparse.ArgumentParser(prog="python -m benchmarks", description=__doc__)
    parser.add_argument("names", nargs="*", metavar="NAME", help=f"of {', '.join(MODULES)}; by default all")
    mode = parser.add_mutually_exclusive_group()
    mode.add_argument("--quick", action="store_true", help="tiny sizes, only to check that the benchmarks work")
    mode.add_argument("--write", action="store_true", help="replace each table in the docs as it comes")
    parser.add_argument("--jax-python", default=sys.executable, metavar="PATH", help="the interpreter that has JAX")
    options = parser.parse_args()
    if unknown := set(options.names) - set(MODULES):
        parser.error(f"no benchmark is named {', '.join(sorted(unknown))}; choose from {', '.join(MODULES)}")
    if not shutil.which(options.jax_python):
        parser.error(f"--jax-python: there is no program {options.jax_python}")
    return options


def main():
    options, rows = arguments(), []
    flags = ["--quick"] * options.quick + ["--write"] * options.write
    # Whatever an interpreter has installed, it measures this checkout.
    paths = [ROOT / "src", ROOT, *filter(None, [os.environ.get("PYTHONPATH")])]
    environment = {**os.environ, "PYTHONPATH": os.pathsep.join(map(str, paths))}
    # An installed package has its bytecode, and so starts sooner than a fresh checkout.
    compileall.compile_dir(ROOT / "src", quiet=1)
    for name in options.names or MODULES:
        print(f"## {name}\n", flush=True)
        line = [options.jax_python if name in WITH_JAX else sys.executable, "-m", "benchmarks.measure", name, *flags]
        status, seconds = timed(subprocess.call, line, env=environment)
        rows.append([name, round(seconds), "FAILED" if status else "ok"])
        print(f"{name}: {rows[-1][2]}, after {seconds:.0f} s\n", flush=True)
    print(Table("durations", ["Benchmark", "Seconds", "Ended"], rows).grid())
    return any(ended != "ok" for *_, ended in rows)


if __name__ == "__main__":
    sys.exit(main())
