"""Run the code in the README and the docs: python tools/run_docs.py [PAGE...]

A page's `python` blocks run in order as one script, in an empty folder. So do the `evocontrol` commands in its
`sh` blocks, each where it stands. Code that must not run is fenced as `py` or `text`.
"""

from __future__ import annotations

import os
import re
import shutil
import subprocess
import sys
import tempfile
import time
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

ROOT = Path(__file__).resolve().parents[1]
BLOCK = re.compile(r"^```(python|sh)\n(.*?)^```", re.MULTILINE | re.DOTALL)
# Exit status 1 only says that no controller met the requirements.
COMMAND = (
    "import shlex as _x, subprocess as _s, sys as _y; "
    "assert _s.run([_y.executable, '-m', *_x.split({!r}, comments=True)]).returncode in (0, 1)"
)


def script(page: Path) -> str:
    parts = []
    for language, text in BLOCK.findall(page.read_text(encoding="utf-8")):
        commands = [COMMAND.format(line) for line in text.splitlines() if line.startswith("evocontrol ")]
        parts += [text] if language == "python" else commands
    return "\n".join(parts)


def passes(page: Path) -> bool:
    began = time.perf_counter()
    with tempfile.TemporaryDirectory() as folder:
        shutil.copytree(ROOT / "examples", Path(folder, "examples"))
        Path(folder, "page.py").write_text(script(page), encoding="utf-8")
        done = subprocess.run(
            [sys.executable, "page.py"],
            cwd=folder,
            env={**os.environ, "MPLBACKEND": "Agg"},
            capture_output=True,
            text=True,
        )
    fine = done.returncode == 0 and "Traceback (most recent call last)" not in done.stderr
    print(f"{'ok    ' if fine else 'FAILED'} {page.name} ({time.perf_counter() - began:.0f} s)", flush=True)
    if not fine:
        print(done.stdout[-2000:], done.stderr[-4000:], sep="\n")
    return fine


def main() -> None:
    pages = [Path(name) for name in sys.argv[1:]] or [*ROOT.glob("*.md"), *sorted(ROOT.glob("docs/*.md"))]
    with ThreadPoolExecutor(2) as pool:
        results = list(pool.map(passes, [page for page in pages if script(page)]))
    sys.exit(not all(results))


if __name__ == "__main__":
    main()
