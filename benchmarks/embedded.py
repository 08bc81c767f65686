"""Flash, RAM and time of exported controllers on a Cortex-M4 and an ATmega328, under emulation.

Needs Debian's gcc-arm-none-eabi, libnewlib-arm-none-eabi, qemu-system-arm, gcc-avr, avr-libc and simavr.
"""

import sys
import tempfile
from pathlib import Path

import evocontrol as ec

sys.path.insert(0, str(Path(__file__).parents[1] / "tools" / "boards"))
from boards import BOARDS

CONTROLLERS = {
    "PID (`servo`)": ("servo", ec.PID()),
    "Linear, 4 gains (`cartpole`)": ("cartpole", ec.Linear()),
    "Polynomial (`arm`)": ("arm", None),
    "MLP, 4-8-1 (`cartpole`)": ("cartpole", ec.MLP()),
}

print("| Controller | Board | Flash | State | Stack | A step |\n|---|---|---|---|---|---|")
for label, (name, family) in CONTROLLERS.items():
    setup = ec.builtin(name)
    with tempfile.TemporaryDirectory() as folder:
        ec.evolve(setup.problem, family or setup.family, generations=5).export(folder)
        for (board_name, board), unit in zip(BOARDS.items(), ("instructions", "cycles"), strict=True):
            figures = board.measure(Path(folder))
            assert not figures["failed"]
            sizes = " | ".join(f"{figures[key]:,}" for key in ("flash", "state", "stack", "step"))
            print(f"| {label} | {board_name} | {sizes} {unit} |", flush=True)
