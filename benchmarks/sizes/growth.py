"""Each job at three sizes. `python -m benchmarks.sizes.growth WORD...` measures the rows that have any of the words."""

import sys
import tempfile
from functools import cached_property, partial
from pathlib import Path

from benchmarks.sizes.capped import capped
from benchmarks.sizes.jobs import EVOLVE, JOBS
from benchmarks.table import Table

_SECONDS, _GIGABYTES = 30, 6  # for each process
_HEAD = "import evocontrol as ec\nfrom benchmarks.sizes.plants import chain, network, pid\n"


class Case:
    """A folder with the problem file of one size on one axis, which the jobs on that axis share."""

    def __init__(self, root, axis, n):
        self.axis, self.n, self.folder = axis, n, Path(tempfile.mkdtemp(dir=root))
        self.python = partial(capped, seconds=_SECONDS, gigabytes=_GIGABYTES, cwd=self.folder)
        (self.folder / "problem.py").write_text(f"{_HEAD}n = {n}\n{axis.source}\n")

    @cached_property
    def evolved(self):
        """Makes the run that calls and commands read, once."""
        return self._command(EVOLVE)

    def measure(self, job):
        words = job.command.split()
        if "log.csv" in words:
            self.python("-c", f"from benchmarks.sizes.plants import write_log; write_log('log.csv', {self.n})")
        if job.command == EVOLVE or ((not words or words[1] == "run") and self.evolved.fault):
            return self.evolved
        if words:
            return self._command(job.command)
        used = self.python("-m", "benchmarks.sizes.calls", job.name, self.axis.unit, self.n)
        return used if used.fault else used._replace(seconds=float(used.output))

    def _command(self, command):
        generations = self.axis.generations.format(n=self.n)
        limits = " ".join(f"{1.1 + 0.01 * i:.2f}" for i in range(self.n)) if "{limits}" in command else ""
        return self.python(
            "-m", "evocontrol", *command.format(n=self.n, generations=generations, limits=limits).split()
        )


def _label(job):
    return f"`{job.name}`" if job.command else f"`{job.name}()`"


def row(job, sizes, used):
    """The cells, and whether time and memory both grew no faster than the job."""
    *_, usual, large = used
    cells = [
        _label(job),
        f"{' / '.join(f'{n:,}' for n in sizes)} {job.axis.unit}",
        " / ".join(one.fault or f"{one.seconds:.2g}" for one in used),
        " / ".join(f"{one.megabytes:,.0f}" for one in used),
    ]
    if any(one.fault for one in used):
        return [*cells, "**failed**", "**failed**"], False
    growths = large.seconds / usual.seconds, large.megabytes / usual.megabytes
    allowed = sizes[-1] / sizes[-2]
    cells += [f"{growth:.1f}" if growth <= allowed else f"**{growth:.1f}**" for growth in growths]
    return cells, max(growths) <= allowed


def growth(jobs, quick=False):
    rows, kept, cases = [], [], {}
    with tempfile.TemporaryDirectory() as root:
        for job in jobs:
            sizes = job.axis.sizes[:1] if quick else job.axis.sizes
            for n in sizes:
                if (job.axis, n) not in cases:
                    cases[job.axis, n] = Case(root, job.axis, n)
            used = [cases[job.axis, n].measure(job) for n in sizes]
            cells, linear = row(job, sizes * 2, used * 2) if quick else row(job, sizes, used)
            print(" | ".join(cells), file=sys.stderr, flush=True)
            rows.append(cells)
            kept.append(linear)
    columns = ["Job", "Small / usual / ten times", "CPU seconds", "Peak MB", "Time ×", "Memory ×"]
    note = f"In {sum(kept)} of {len(kept)} rows, time and memory grow no faster than the job."
    return Table("sizes-growth", columns, rows, note)


if __name__ == "__main__":
    chosen = [job for job in JOBS if any(word in f"{job.name} {job.axis.unit}" for word in sys.argv[1:])]
    print(growth(chosen).grid())
