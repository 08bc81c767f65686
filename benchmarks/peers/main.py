"""Race evocontrol against a pycma script on each built-in problem, as whole processes, to the same bar."""

import argparse
import json
import math
import statistics
import subprocess
import sys
import tempfile
import time
from pathlib import Path
from typing import NamedTuple

import evocontrol as ec
from benchmarks.peers.judge import BARS, judge, peer_controller
from benchmarks.table import ROOT, Table, count
from benchmarks.timing import evocontrol, python, timed

SEEDS = 3
SECONDS = 660  # a further round of seeds starts only if it is likely to end by then
LEAST_PATIENCE, PATIENCE = 10, 11  # a peer is stopped after both this many seconds and this many times ours


class Run(NamedTuple):
    """A peer that was stopped has infinite seconds, and no figure."""

    seconds: float
    is_met: bool = False
    figure: float | None = None


def by_command(name, seed):
    with tempfile.TemporaryDirectory() as folder:
        _, seconds = evocontrol("evolve", name, "--seed", seed, "--out", folder, "--no-report")
        return Run(seconds, *judge(name, ec.load(folder), seed))


def by_script(name, seed):
    with tempfile.TemporaryDirectory() as folder:
        path = Path(folder, "controller.json")
        _, seconds = python("-m", "benchmarks.peers.ours", name, seed, path, cwd=ROOT)
        return Run(seconds, *judge(name, ec.load(path), seed))


def by_peer(name, seed, interpreter, limit):
    line = [interpreter, "-m", f"benchmarks.peers.{BARS[name].peer}", name, str(seed)]
    try:
        done, seconds = timed(subprocess.run, line, capture_output=True, text=True, cwd=ROOT, timeout=limit)
    except subprocess.TimeoutExpired:
        return Run(math.inf)
    if done.returncode:
        raise RuntimeError(f"{' '.join(line)} ended with status {done.returncode}:\n{done.stderr[-4000:]}")
    return Run(seconds, *judge(name, peer_controller(name, json.loads(done.stdout)), seed))


def race(name, seed, interpreter):
    command, script = by_command(name, seed), by_script(name, seed)
    peer = by_peer(name, seed, interpreter, max(LEAST_PATIENCE, PATIENCE * script.seconds))
    print(f"{name}, seed {seed}: command {command}, script {script}, peer {peer}", file=sys.stderr, flush=True)
    return command, script, peer


def _median(runs):
    return statistics.median(run.seconds for run in runs)


def _seconds(runs):
    middle, most = ("over" if math.isinf(each) else f"{each:.2f}" for each in (_median(runs), max(runs).seconds))
    return f"{middle} ({most})"


def _quality(name, runs):
    figures, form = [run.figure for run in runs if run.figure is not None], ".4g" if BARS[name].most else ".2%"
    return count(run.is_met for run in runs) + (f"; {statistics.median(figures):{form}}" if figures else "")


def tables(quick, names=tuple(BARS), seeds=SEEDS, interpreter=sys.executable):
    if quick:
        names, seeds = ["process"], 1
    # An installed package has its bytecode, as the peers' libraries do.
    python("-m", "compileall", "-q", Path(ec.__file__).parent)
    races, crashes, began = {name: [] for name in names}, {}, time.perf_counter()
    for seed in range(seeds):
        for name in names:
            try:
                races[name].append(race(name, seed, interpreter))
            except RuntimeError as crash:
                crashes[name] = crash
        if (time.perf_counter() - began) * (seed + 2) / (seed + 1) > SECONDS:
            break
    rows, ratios = [], []
    for name in names:
        if name in crashes:
            rows.append([f"`{name}`", "crashed", *[""] * 6])
            continue
        sides = _, script, peer = list(zip(*races[name], strict=True))
        ratios.append(_median(peer) / _median(script))
        ratio = "over" if math.isinf(ratios[-1]) else f"{ratios[-1]:.2f}"
        rows.append([f"`{name}`", *map(_seconds, sides), ratio, *(_quality(name, runs) for runs in sides)])
    columns = ["Problem", "Command, s", "Script, s", "Peer, s", "Peer ÷ script"]
    columns += ["Command: met", "Script: met", "Peer: met"]
    slow = sum(_median([peer for *_, peer in runs]) > LEAST_PATIENCE for runs in races.values() if runs)
    note = f"On seeds 0 to {seed}, the script is sooner than the peer on {count(r > 1 for r in ratios)} problems. "
    note += f"The peer takes over {LEAST_PATIENCE} s on {slow or 'none'} of them."
    yield Table("peers", columns, rows, note)
    if crashes:
        raise ExceptionGroup("Some races crashed.", list(crashes.values()))


def main():
    parser = argparse.ArgumentParser(prog="python -m benchmarks.peers.main", description=__doc__)
    parser.add_argument("names", nargs="*", metavar="PROBLEM", default=list(BARS))
    parser.add_argument("--seeds", type=int, default=SEEDS)
    parser.add_argument("--quick", action="store_true", help="one small race, only to check that it works")
    parser.add_argument("--python", default=sys.executable, metavar="PATH", help="the interpreter that has Numba")
    options = parser.parse_args()
    if not set(options.names) <= set(BARS) or options.seeds < 1:
        parser.error(f"give at least one seed, and problems from {', '.join(BARS)}")
    for table in tables(options.quick, options.names, options.seeds, options.python):
        print(table.markdown("peers"))


if __name__ == "__main__":
    main()
