"""Each job at three sizes. `python -m benchmarks.sizes.growth WORD...` measures the rows that have any of the words."""

import sys
import tempfile
from functools import cached_property, partial
from pathlib import Path

from benchmarks.sizes.capped import capped, side_by_side
from benchmarks.sizes.jobs import EVOLVE, JOBS
from benchmarks.table import Table

_SECONDS, _GIGABYTES = 180, 6  # for each process
_HEAD = "import evocontrol as ec\nfrom benchmarks.sizes.plants import chain, network, pid\n"


class Case:
    """A folder with the problem file of one size on one axis, which the jobs on that axis share."""

    def __init__(self, folder, axis, n):
        self.axis, self.n, self.folder = axis, n, folder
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
    command, comma, variant = job.name.partition(",")
    return f"`{command}`{comma}{variant}" if job.command else f"`{job.name}()`"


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


def _measure_case(jobs, axis, n):
    with tempfile.TemporaryDirectory() as folder:
        case = Case(Path(folder), axis, n)
        used = {(job, n): case.measure(job) for job in jobs if job.axis == axis}
    for (job, _), one in used.items():
        print(f"{job.name}, {n:,} {axis.unit}: {one.seconds:.2f} s, {one.megabytes:.0f} MB", one.fault, file=sys.stderr)
    return used


def growth(jobs):
    cases = dict.fromkeys((job.axis, n) for job in reversed(jobs) for n in reversed(job.axis.sizes))  # long ones first
    used = {}
    for measured in side_by_side(partial(_measure_case, jobs), cases):
        used |= measured
    judged = [row(job, job.axis.sizes, [used[job, n] for n in job.axis.sizes]) for job in jobs]
    rows, kept = zip(*judged, strict=True)
    columns = ["Job", "Sizes", "CPU seconds", "Peak MB", "Time ×", "Memory ×"]
    note = f"In {sum(kept)} of {len(kept)} rows, time and memory grow no faster than the job."
    return Table("sizes-growth", columns, rows, note)


if __name__ == "__main__":
    chosen = [job for job in JOBS if any(word in f"{job.name} {job.axis.unit}" for word in sys.argv[1:])]
    print(growth(chosen).grid())
