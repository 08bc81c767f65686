"""Damage the files that evocontrol reads, and use them: python tools/fuzz.py [KIND...] [--seconds 30] [--seed 0]

Each must then work or raise `InputError`. The first case of each other error is kept, and the exit status is 1.
After a crash or a hang, the case that caused it is the folder `case` in the place that is printed first.
"""

from __future__ import annotations

import argparse
import copy
import faulthandler
import json
import random
import shutil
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

import evocontrol as ec
from evocontrol.analysis.logs import fit_log, read_log

HANG = 120  # seconds for one case
NUMBERS = [0, 1, -1, 2, 3, 7, 64, 1000, 10**6, 2**31, 2**63, -(2**40), 0.5, -0.5, 1e-320, 1e-30, 1e30, 1e308]
OTHERS = [None, True, "", "nan", "inf", "-inf", 'a"*/\n<b>{', "x", "pid", "mlp", "network", "formula", [], {}, [[]]]
SNIPPETS = [b"", b"\n", b"\r", b",", b";", b"\t", b'"', b"\0", b"\xff", b"-", b".", b"nan", b"1e999", b"9" * 30, b"#"]
SETUPS = {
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
        lambda t, x, u, p: [x.v, u.force - p.drag * x.v - np.sin(x.x) - p.load],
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


def damaged_bytes(content: bytes, rng: random.Random) -> bytes:
    for _ in range(rng.choice([1, 1, 2, 20])):
        at = rng.randrange(len(content) + 1)
        content = content[:at] + rng.choice(SNIPPETS) + content[at + rng.choice([0, 1, 1, 8, 200, len(content)]) :]
    return content


def damaged_tree(value: Any, rng: random.Random) -> Any:
    """Plain data with one part replaced, dropped or doubled."""
    if isinstance(value, dict | list) and value and rng.random() < 0.93:
        key = rng.choice(list(value) if isinstance(value, dict) else range(len(value)))
        value, chance = copy.copy(value), rng.random()
        if chance < 0.04:
            del value[key]
        elif chance < 0.08 and isinstance(value, list):
            value.insert(key, value[key])
        else:
            value[key] = damaged_tree(value[key], rng)
        return value
    if isinstance(value, int | float) and rng.random() < 0.8:
        return rng.choice([value + 1, value - 1, -value, *NUMBERS])
    return rng.choice(OTHERS)


def damaged_json(content: bytes, rng: random.Random) -> bytes:
    if rng.random() < 0.1:
        return damaged_bytes(content, rng)
    return json.dumps(damaged_tree(json.loads(content), rng)).encode()


def damaged_array(array: np.ndarray, rng: random.Random) -> np.ndarray:
    if not array.size or not array.ndim or rng.random() < 0.3:
        flat, number = array.ravel(), np.array(rng.choice([*NUMBERS, np.nan]))
        return rng.choice([flat, flat[1:], array[None], array.T, array[..., :0] if array.ndim else number, number])
    array = array.copy()
    for _ in range(rng.choice([1, 1, 20])):
        index = rng.randrange(array.size)
        array.flat[index] = np.array(rng.choice([array.flat[index] + 1, *NUMBERS, np.nan, np.inf])).astype(array.dtype)
    return array


def controller(case: Path, name: str, rng: random.Random) -> Iterator[None]:
    path = case / "controller.json"
    path.write_bytes(damaged_json(path.read_bytes(), rng))
    yield
    loaded = ec.load(path)
    loaded.step({"x": 0.1}, {"x": 1.0})
    ec.write_export(loaded, case / "export", rng.choice(["c", "python"]))
    ec.simulate(problem(), loaded)
    ec.evolve(problem(), rng.choice([None, SETUPS[name][0]]), start=loaded, generations=1)


def run(case: Path, name: str, rng: random.Random) -> Iterator[None]:
    path = case / rng.choice(["problem.json"] * 3 + ["summary.json"] * 2 + ["controller.json", "history.jsonl"])
    lines = path.read_bytes().splitlines() if path.suffix == ".jsonl" else [path.read_bytes()]
    path.write_bytes(b"\n".join([*lines[:-1], damaged_json(lines[-1], rng)]))
    yield
    result = ec.Result.load(case)
    str(result), result.history.columns()
    result._repr_html_(), str(result.front)
    if path.name == "problem.json" and result.problem.steps <= 1000:  # a longer one is only slow
        ec.simulate(result.problem, result.controller)
        str(ec.validate(result.problem, result.controller, scenarios=16))
    elif rng.random() < 0.1:
        result.report(case)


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
    if rng.random() < 0.05:
        path.write_bytes(damaged_bytes(path.read_bytes(), rng))
    yield
    evolved(name, rng.choice([3, 5]), out=case, resume=True)


def log(case: Path, name: str, rng: random.Random) -> Iterator[None]:
    separator, clock = rng.choice(",;\t"), rng.choice(["{0}", "2024-05-01 10:{1:02}:{2:02}", "10:{1:02}:{2:02}"])
    rows = [["time", "heater [%]", "temperature [C]"]]
    for t in range(150):
        reading = 20 + 15 * (1 - np.exp(-max(t - 25, 0) / 30)) + rng.gauss(0, 0.05)
        rows.append([clock.format(t, *divmod(t, 60)), 50 * (t >= 20), round(reading, 2)])
    for _ in range(rng.choice([0, 1, 5])):
        rng.choice(rows)[rng.randrange(3)] = rng.choice([*NUMBERS, *OTHERS])
    content = "\n".join(separator.join(map(str, row)) for row in rows).encode(rng.choice(["utf-8"] * 5 + ["utf-16"]))
    path = case / rng.choice(["log.csv"] * 20 + ["log.xlsx"])
    path.write_bytes(damaged_bytes(content, rng) if rng.random() < 0.7 else content)
    yield
    fit_log(read_log(path))


# Each damages a copy of a run folder, yields, and then uses it.
KINDS: dict[str, Callable[..., Iterator[None]]] = {kind.__name__: kind for kind in (controller, run, checkpoint, log)}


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
            next(steps, None)
            counts["worked"] += 1
        except ec.InputError:
            counts["refused"] += 1
        except Exception as error:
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
    warnings.simplefilter("ignore")
    work = Path(tempfile.mkdtemp(prefix="fuzz-"))
    print(f"Cases are in {work}", flush=True)
    if sum(fuzz(kind, options.seconds, options.seed, work) for kind in options.kinds or KINDS):
        sys.exit(1)
    shutil.rmtree(work)


if __name__ == "__main__":
    main()
