"""Flash, RAM and time of exports on emulated microcontrollers, and what fixed point costs in closed loop."""

import tempfile
import time
from pathlib import Path

import evocontrol as ec
from benchmarks.table import ROOT, Table
from evocontrol import registry
from evocontrol.cli.problems import find_setup
from evocontrol.export.fixed.widening import chosen_law
from evocontrol.export.precision import Judge
from evocontrol.validation.verdict import check
from tools.boards.boards import BOARDS

CONTROLLERS = {
    "PID (`servo`)": ("servo", ec.PID()),
    "Linear, 4 gains (`cartpole`)": ("cartpole", ec.Linear()),
    "Observer (`two-mass-spring`)": ("two-mass-spring", ec.Observer()),
    "Polynomial (`arm`)": ("arm", None),
    "MLP, 4-8-1 (`cartpole`)": ("cartpole", ec.MLP()),
}
TARGETS = [
    ("Cortex-M4", "float", "instructions"),
    ("Cortex-M0", "float", "instructions"),
    ("Cortex-M0", "fixed", "instructions"),
    ("ATmega328", "float", "cycles"),
    ("ATmega328", "fixed", "cycles"),
]
EXAMPLES = sorted(path.stem for path in (ROOT / "examples").glob("*.py") if "\nproblem = " in path.read_text("utf-8"))


def board_rows(label, name, family):
    setup = ec.builtin(name)
    # A named search gets no classical start, which would leave most of a network's weights at 0.
    result = ec.evolve(setup.problem, family or setup.family, ec.CMAES(), generations=5)
    for board, precision, unit in TARGETS:
        with tempfile.TemporaryDirectory() as folder:
            result.export(folder, precision=precision)
            figures = BOARDS[board].measure(Path(folder))
        assert not figures["failed"], f"{label} fails its test vectors on the {board}"
        sizes = [figures[size] for size in ("flash", "state", "stack")]
        yield [label, board, precision, *sizes, f"{figures['step']:,} {unit}"]


def fixed_point_row(name, result):
    problem, seed, verdict = result.problem, result.seed, result.validation
    cells, began = [f"`{name}`", result.controller.design.family], time.process_time()
    try:
        law, _ = chosen_law(Judge(problem, result.controller, seed, verdict), None)
    except ec.InputError as error:
        return [*cells, f"Refused: {error}", "", ""]
    seconds = time.process_time() - began
    costs = (
        check(problem, c, seed, scenarios=verdict.scenarios).objective for c in (result.controller, law.controller)
    )
    exact, fixed = (cost.aimed_at if cost else 0.0 for cost in costs)
    change = f"{(fixed - exact) / abs(exact):+.3%}" if exact else "no cost"
    return [*cells, 31 if law.width.is_wide else 16, change, f"{seconds:.1f}"]


def fixed_point_table(results):
    columns = ["Problem", "Family", "Bits of a coefficient", "Cost, against float64", "CPU seconds"]
    return Table("fixed-point", columns, [fixed_point_row(name, result) for name, result in results])


def evolved(quick):
    for name in ["servo"] if quick else [*registry.PROBLEMS, *EXAMPLES]:
        setup = find_setup(str(ROOT / "examples" / f"{name}.py") if name in EXAMPLES else name)
        yield name, ec.evolve(*setup, generations=2 if quick else None)
    if not quick:
        yield "oven_log.csv", ec.tune(ROOT / "examples" / "oven_log.csv")


def tables(quick):
    found = [row for label, setup in CONTROLLERS.items() for row in board_rows(label, *setup)]
    yield Table("embedded", ["Controller", "Board", "Precision", "Flash", "State", "Stack", "A step"], found)
    yield fixed_point_table(evolved(quick))
