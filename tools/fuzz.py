"""Damage the files that evocontrol reads, and use them: python tools/fuzz.py [KIND...] [--seconds 30] [--seed 0]

Each must then work or raise `InputError`, in little memory, and none of its text may become code in an export or a
page. The first case of each other fault is kept, and the exit status is 1.
After a crash or a hang, the case that caused it is the folder `case` in the place that is printed first.
"""

from __future__ import annotations

import argparse
import ast
import faulthandler
import json
import logging
import random
import resource
import shutil
import subprocess
import sys
import tempfile
import time
import traceback
import warnings
from collections import Counter
from collections.abc import Callable, Iterator
from functools import cache
from pathlib import Path
from typing import Any

import numpy as np
import openpyxl
from damage import (
    HOSTILE,
    NUMBERS,
    OTHERS,
    damaged_archive,
    damaged_array,
    damaged_bytes,
    damaged_json,
    damaged_tree,
    renamed,
)

import evocontrol as ec
from evocontrol.identify.fit import fit_log
from evocontrol.identify.logs.log import read_log

HANG = 120  # seconds for one case
MOST_MEMORY, ADDRESS_SPACE = 2**30, 2**33  # bytes: what one case may take, and what keeps the machine alive
KNOTS = np.linspace(-2, 2, 40)  # enough to be kept as a table


def looked_up(x: Any) -> Any:
    return np.interp(x, KNOTS, np.sin(KNOTS))


SETUPS = {
    "law": (ec.Law(lambda f, g, m: [g.k * looked_up(f.x_error)], {"k": (0, 9)}), ec.CMAES(population=6)),
    "pid": (ec.PID(), ec.CMAES(population=6)),
    "linear": (ec.Linear(), ec.Microbial(population=4)),
    "compensator": (ec.Compensator(), ec.CMAES(population=6, diagonal=True)),
    "mlp": (ec.MLP(hidden=(2,), recurrent=True), ec.CMAES(population=6)),
    "network": (ec.Network(recurrent=True), ec.NEAT(population=20)),
    "formula": (ec.Formula(memory=1), ec.GP(population=40)),
}


@cache
def problem() -> ec.Problem:
    plant = ec.Plant(
        lambda t, x, u, p: [x.v, u.force - p.drag * x.v - looked_up(x.x) - p.load],
        states=["x", "v"],
        inputs={"force": ec.Actuator(limit=5, delay=0.15)},
        sensors={"x": ec.Sensor(resolution=1e-3)},
        params={"drag": ec.Uniform(1, 2), "load": ec.Step(0.1, at=1)},
    )
    require = [ec.Overshoot("x").given(drag=1) <= 0.5]
    return ec.Problem(
        plant, dt=0.1, duration=2, setpoints={"x": 1}, minimize=ec.IAE("x"), require=require, pass_rate=0.5
    )


def evolved(name: str, generations: int, **options: Any) -> ec.Result:
    return ec.evolve(problem(), *SETUPS[name], generations=generations, report=False, **options)


def rename(case: Path, rng: random.Random) -> None:
    name, text = rng.choice(["x", "force", "drag"]), rng.choice(HOSTILE)
    for path in case.glob("*.json"):
        path.write_bytes(renamed(path.read_bytes(), name, text))


def check_export(source: Any, folder: Path, language: str) -> None:
    logging.getLogger("evocontrol.export").setLevel(logging.ERROR)  # its notes would bury the findings
    for path in ec.write_export(source, folder, language):
        if path.suffix == ".py":
            names = {node.id for node in ast.walk(ast.parse(path.read_bytes())) if isinstance(node, ast.Name)}
            assert "INJECTED" not in names, "text became Python"
        elif path.suffix == ".c" and path.parent == folder and shutil.which("cc"):
            subprocess.run(["cc", "-std=c99", "-fsyntax-only", path], check=True, capture_output=True)


def check_page(page: str) -> None:
    assert "<injected" not in page, "text became HTML"


def controller(case: Path, name: str, rng: random.Random) -> Iterator[None]:
    path = case / "controller.json"
    if rng.random() < 0.05:
        rename(case, rng)
    else:
        path.write_bytes(damaged_json(path.read_bytes(), rng))
    yield
    loaded = ec.load(path)
    loaded.act([0.1, 1.0])
    check_page(loaded._repr_html_())
    check_export(loaded, case / "export", rng.choice(["c", "python"]))
    ec.simulate(problem(), loaded)
    ec.evolve(problem(), rng.choice([None, SETUPS[name][0]]), start=loaded, generations=1)


def run(case: Path, name: str, rng: random.Random) -> Iterator[None]:
    path = case / rng.choice(["problem.json"] * 3 + ["summary.json"] * 2 + ["controller.json", "history.jsonl"])
    lines = path.read_bytes().splitlines() if path.suffix == ".jsonl" else [path.read_bytes()]
    if is_renamed := rng.random() < 0.03:
        rename(case, rng)
    else:
        path.write_bytes(b"\n".join([*lines[:-1], damaged_json(lines[-1], rng)]))
    yield
    result = ec.Result.load(case)
    str(result), result.history.columns()
    check_page(result._repr_html_())
    [point.controller for point in result.front]
    if result.problem.steps > 1000:  # it is only slow
        return
    if is_renamed or rng.random() < 0.1:
        check_export(result, case / "export", rng.choice(["c", "python"]))
        check_page(result.report(case).read_text(encoding="utf-8"))
    elif path.name == "problem.json":
        ec.simulate(result.problem, result.controller)
        str(ec.validate(result.problem, result.controller, scenarios=16))


def checkpoint(case: Path, name: str, rng: random.Random) -> Iterator[None]:
    path = case / "checkpoint.npz"
    with np.load(path) as archive:
        arrays = dict(archive)
    if rng.random() < 0.3:
        manifest = json.loads(arrays["manifest"].tobytes())
        part = rng.choice(["values", "values", "history", "run"])
        manifest[part] = damaged_tree(manifest[part], rng)
        arrays["manifest"] = np.frombuffer(json.dumps(manifest).encode(), np.uint8)
    else:
        key = rng.choice(list(arrays))
        arrays[key] = damaged_array(arrays[key], rng)
    np.savez(path, **arrays)
    if rng.random() < 0.1:
        path.write_bytes(rng.choice([damaged_bytes, damaged_archive])(path.read_bytes(), rng))
    yield
    evolved(name, rng.choice([3, 4, 8]), out=case, resume=True)


def log(case: Path, name: str, rng: random.Random) -> Iterator[None]:
    separator, clock = rng.choice(",;\t"), rng.choice(["{0}", "2024-05-01 10:{1:02}:{2:02}", "10:{1:02}:{2:02}"])
    rows = [["time", "heater [%]", "temperature [C]"]]
    for t in range(150):
        reading = 20 + 15 * (1 - np.exp(-max(t - 25, 0) / 30)) + rng.gauss(0, 0.05)
        rows.append([clock.format(t, *divmod(t, 60)), 50 * (t >= 20), round(reading, 2)])
    for _ in range(rng.choice([0, 1, 5])):
        rng.choice(rows)[rng.randrange(3)] = rng.choice([*NUMBERS, *OTHERS])
    if rng.random() < 0.3:
        path, book = case / "log.xlsx", openpyxl.Workbook()
        for row in rows:
            book.active.append([cell if isinstance(cell, int | float) else ascii(cell).strip("'") for cell in row])
        book.save(path)
        path.write_bytes(rng.choice([damaged_bytes, *[damaged_archive] * 4])(path.read_bytes(), rng))
    else:
        text, encoding = (
            "\n".join(separator.join(map(str, row)) for row in rows),
            rng.choice(["utf-8"] * 5 + ["utf-16"]),
        )
        path = case / rng.choice(["log.csv"] * 20 + ["log.xls", "log.ods"])
        path.write_bytes(damaged_bytes(text.encode(encoding), rng) if rng.random() < 0.7 else text.encode(encoding))
    yield
    fit_log(read_log(path))


# Each damages a copy of a run folder, yields, and then uses it.
KINDS: dict[str, Callable[..., Iterator[None]]] = {kind.__name__: kind for kind in (controller, run, checkpoint, log)}


def peak_memory() -> int:
    return resource.getrusage(resource.RUSAGE_SELF).ru_maxrss * (1 if sys.platform == "darwin" else 1024)


def outcome(steps: Iterator[None]) -> str:
    before, ending = peak_memory(), "worked"
    try:
        next(steps, None)
    except ec.InputError as error:
        assert not isinstance(error.__cause__, MemoryError), "it asked for too much memory"
        ending = "refused"
    assert peak_memory() - before < MOST_MEMORY, "it took too much memory"
    return ending


def fuzz(kind: str, seconds: float, seed: int, work: Path) -> int:
    """Returns the number of different faults."""
    rng, counts, case = random.Random(seed), Counter[str](), work / "case"
    end = time.process_time() + seconds
    while time.process_time() < end:
        name = rng.choice(list(SETUPS))
        if not (work / name).exists():
            evolved(name, 3, out=work / name)
        shutil.rmtree(case, ignore_errors=True)
        steps = KINDS[kind](shutil.copytree(work / name, case), name, rng)
        next(steps)
        faulthandler.dump_traceback_later(HANG, exit=True)
        try:
            counts[outcome(steps)] += 1
        except KeyboardInterrupt:
            raise
        except BaseException as error:  # a panic in a library written in Rust is no Exception
            frames = traceback.extract_tb(error.__traceback__)
            frame = next((entry for entry in reversed(frames) if "evocontrol" in entry.filename), frames[-1])
            place = f"{Path(frame.filename).stem}-{frame.lineno}"
            if not counts[place]:
                kept = shutil.copytree(case, work / f"{kind}-{place}")
                (kept / "traceback.txt").write_text(traceback.format_exc(), encoding="utf-8")
                print(f"{kept.name} ({name}): {error!r:.150}", flush=True)
            counts[place] += 1
        faulthandler.cancel_dump_traceback_later()
    worked, refused = counts.pop("worked", 0), counts.pop("refused", 0)
    print(f"{kind}: {worked} worked, {refused} were refused, {counts.total()} failed in {len(counts)} places")
    return len(counts)


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("kinds", nargs="*", metavar="KIND", help=f"{', '.join(KINDS)}; by default all")
    parser.add_argument("--seconds", type=float, default=30, help="of processor time, for each kind")
    parser.add_argument("--seed", type=int, default=0)
    options = parser.parse_args()
    if unknown := set(options.kinds) - set(KINDS):
        parser.error(f"unknown kind {unknown.pop()!r}")
    faulthandler.enable()
    if sys.platform == "linux":
        resource.setrlimit(resource.RLIMIT_AS, (ADDRESS_SPACE, ADDRESS_SPACE))
    warnings.simplefilter("ignore")
    work = Path(tempfile.mkdtemp(prefix="fuzz-"))
    print(f"Cases are in {work}", flush=True)
    if sum(fuzz(kind, options.seconds, options.seed, work) for kind in options.kinds or KINDS):
        sys.exit(1)
    shutil.rmtree(work)


if __name__ == "__main__":
    main()
