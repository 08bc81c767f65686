"""Cross-compile a C export, and run its self-test under emulation: python tools/boards/boards.py FOLDER..."""

from __future__ import annotations

import re
import shutil
import subprocess
import sys
from dataclasses import dataclass
from pathlib import Path

_STRICT = "-std=c99 -Os -Wall -Wextra -Werror -pedantic -ffunction-sections -fstack-usage"
_ARDUINO = Path("/usr/share/arduino/hardware")
_ENTRIES = "-Wl,--gc-sections,-e,controller_step,-u,controller_reset,-u,controller_handover"


@dataclass(frozen=True)
class Board:
    toolchain: str
    processor: str
    program: str
    linking: str
    emulator: str

    @property
    def missing(self) -> list[str]:
        return [tool for tool in (f"{self.toolchain}-gcc", self.emulator.split()[0]) if not shutil.which(tool)]

    def build(self, folder: Path) -> dict[str, int]:
        """Bytes of `flash`, with what it takes from libm, and of its own `stack` at most."""
        _run(folder, f"{self.toolchain}-gcc {self.processor} {_STRICT} -c controller.c")
        _run(folder, f"{self.toolchain}-gcc {self.processor} -nostartfiles {_ENTRIES} controller.o -lm -o alone.elf")
        text, data = map(int, _run(folder, f"{self.toolchain}-size alone.elf").splitlines()[1].split()[:2])
        stack = sum(int(line.split("\t")[1]) for line in (folder / "controller.su").read_text().splitlines())
        return {"flash": text + data, "stack": stack}

    def measure(self, folder: Path) -> dict[str, int]:
        """Also the first vector that `failed` (or 0), the bytes of `state`, and what a `step` takes."""
        sizes, program = self.build(folder), Path(__file__).with_name(self.program)
        compiler = f"{self.toolchain}-gcc {self.processor} -Os -I. {self.linking} -o test.elf"
        _run(folder, compiler, program, "controller.o", "-lm")
        printed = re.findall(r"(failed|step|state)=(\d+)", _run(folder, f"{self.emulator} test.elf"))
        return sizes | {name: int(value) for name, value in printed}


def _run(folder: Path, command: str, *more: object) -> str:
    done = subprocess.run([*command.split(), *map(str, more)], cwd=folder, capture_output=True, text=True, timeout=60)
    if done.returncode:
        raise RuntimeError(f"{command} failed:\n{done.stdout}{done.stderr}")
    return done.stdout + done.stderr


def arduino_missing() -> list[str]:
    """The Debian packages that `build_sketch` lacks."""
    found = {
        "arduino-builder": shutil.which("arduino-builder"),
        "arduino-core-avr": (_ARDUINO / "arduino/avr").is_dir(),
    }
    return [package for package, is_there in found.items() if not is_there]


def build_sketch(sketch: Path) -> int:
    """Build it for an Uno as the Arduino IDE would, and return its bytes of flash."""
    (build := sketch.parent.with_name("build")).mkdir(exist_ok=True)
    places = (
        "-hardware",
        _ARDUINO,
        "-hardware",
        "/usr/share/arduino-builder",
        "-tools",
        "/usr/bin",
        "-build-path",
        build,
    )
    # Debian 12's core uses this name of C's in C++, where its own compiler lacks it.
    mend = "-prefs compiler.cpp.extra_flags=-DDECIMAL_DIG=__DECIMAL_DIG__"
    printed = _run(build, f"arduino-builder -fqbn arduino:avr:uno -warnings all {mend}", *places, sketch)
    if re.search(rf"{sketch.stem.removesuffix('_sketch')}\S*:\d+:\d+: warning", printed):
        raise RuntimeError(printed)
    return int(re.findall(r"Sketch uses (\d+) bytes", printed)[0])


_SEMIHOSTED = "--specs=rdimon.specs -Wl,--section-start=.vectors=0"
_QEMU = "qemu-system-arm -nic none -display none -semihosting -icount shift=0"
BOARDS = {
    "Cortex-M4": Board(
        "arm-none-eabi",
        "-mcpu=cortex-m4 -mthumb -mfloat-abi=hard -mfpu=fpv4-sp-d16",
        "cortex_m.c",
        f"{_SEMIHOSTED} -DMEGAHERTZ=25",
        f"{_QEMU} -M mps2-an386 -kernel",
    ),
    "Cortex-M0": Board(
        "arm-none-eabi",
        "-mcpu=cortex-m0 -mthumb -mfloat-abi=soft",
        "cortex_m.c",
        f"{_SEMIHOSTED} -DMEGAHERTZ=16 -Wl,-Tdata=0x20000000",
        f"{_QEMU} -M microbit -kernel",
    ),
    "ATmega328": Board("avr", "-mmcu=atmega328p", "atmega328.c", "", "simavr -m atmega328p -f 16000000"),
}

if __name__ == "__main__":
    for given in sys.argv[1:]:
        for name, board in BOARDS.items():
            print(given, name, board.measure(Path(given)))
