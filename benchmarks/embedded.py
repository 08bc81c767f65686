"""Flash, RAM and time of exported controllers on a Cortex-M4 and an ATmega328, under emulation."""

import tempfile
from pathlib import Path

import evocontrol as ec
from benchmarks.table import Table
from tools.boards.boards import BOARDS

CONTROLLERS = {
    "PID (`servo`)": ("servo", ec.PID()),
    "Linear, 4 gains (`cartpole`)": ("cartpole", ec.Linear()),
    "Polynomial (`arm`)": ("arm", None),
    "MLP, 4-8-1 (`cartpole`)": ("cartpole", ec.MLP()),
}


def rows(label, name, family):
    setup = ec.builtin(name)
    with tempfile.TemporaryDirectory() as folder:
        ec.evolve(setup.problem, family or setup.family, generations=5).export(folder)
        for (board_name, board), unit in zip(BOARDS.items(), ("instructions", "cycles"), strict=True):
            figures = board.measure(Path(folder))
            assert not figures["failed"], f"{label} fails its test vectors on the {board_name}"
            yield [
                label,
                board_name,
                figures["flash"],
                figures["state"],
                figures["stack"],
                f"{figures['step']:,} {unit}",
            ]


def tables(quick):
    found = [row for label, setup in CONTROLLERS.items() for row in rows(label, *setup)]
    yield Table("embedded", ["Controller", "Board", "Flash", "State", "Stack", "A step"], found)
