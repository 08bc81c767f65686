"""Which kernel runs a job on this machine's cores. All give the same results, so only time is at stake.

A wider kernel steps faster and takes longer to compile. Times here are counted in steps of a kernel one register wide.
"""

from __future__ import annotations

from dataclasses import dataclass, field
from functools import lru_cache
from typing import Any, NamedTuple

from evocontrol.codegen.ir import BITS
from evocontrol.codegen.jit import host
from evocontrol.engine.jobs import Job
from evocontrol.engine.kernel import Layout

_WORTH_OWN_KERNEL = 1e9  # operations on one lane
_LONG_STEP = 200  # operations; a shorter step needs four registers side by side to hide its latency
_HUGE_STEP = 3000  # a longer one has enough to overlap in one register
_LONGEST_UNOPTIMISED = 5000  # operations; unoptimised code keeps every value on the stack
_REPEATS = 1000  # a job of many candidates is mostly one generation of many
_RECURRING = 16  # after so many jobs, any job is likely to come again and again


class _Build(NamedTuple):
    registers: int
    unoptimised: bool
    compiling: float
    step: float


_BUILDS = (_Build(1, True, 2.5e5, 2.3), _Build(1, False, 5e5, 1), _Build(2, False, 7e5, 1.3), _Build(4, False, 12e5, 2))


@dataclass
class _History:
    """For one loop and block: the builds that exist, and how long each build would have taken over all jobs so far."""

    built: set[_Build] = field(default_factory=set)
    times: dict[_Build, float] = field(default_factory=lambda: dict.fromkeys(_BUILDS, 0.0))
    jobs: int = 0

    def choose(self, times: dict[_Build, float], repeats: bool) -> _Build:
        """The quickest build that is compiled already.

        First, the build that would have been quickest over all jobs so far, counting its compile time, is added to
        those.
        """
        self.jobs += 1
        for build, time in times.items():
            self.times[build] += time * (_REPEATS if repeats or self.jobs > _RECURRING else 1)
        quickest = next(iter(times))
        if quickest in self.built or (repeats and not self.built):
            self.built.add(quickest)
            return quickest
        self.built.add(min(times, key=lambda build: self.times[build] + build.compiling * (build not in self.built)))
        return next(build for build in times if build in self.built)


@lru_cache(maxsize=64)
def _history(*key: Any) -> _History:
    return _History()


@lru_cache(maxsize=256)
def _times(side_by_side: int, steps: int, register: int, most: int, allow_unoptimised: bool) -> dict[_Build, float]:
    """How long a job takes with each build that suits it, the quickest first."""
    builds = [build for build in _BUILDS if build.registers <= most and (allow_unoptimised or not build.unoptimised)]
    times = {build: -(-side_by_side // (register * build.registers)) * steps * build.step for build in builds}
    return dict(sorted(times.items(), key=lambda entry: entry[1]))


def layout_for(job: Job, lanes: int | None, recording: bool) -> Layout:
    (count, each), register = job.shape, host().register_bits // BITS[job.real]
    size = job.loop.advance_size
    most = 1 if recording or size > _HUGE_STEP else 2 if size > _LONG_STEP else 4
    if job.block.shared:
        share: Any = "candidate"
    else:
        share = "scenario" if not recording and _shares_scenario(job, lanes or register * most) else "nothing"
    if lanes:
        return Layout(job.real, lanes, share, recording)
    side_by_side = {"candidate": each, "scenario": count, "nothing": count * each}[share]
    steps = job.horizon * count * each // max(side_by_side, 1)
    times = _times(side_by_side, steps, register, most, job.step_work <= _LONGEST_UNOPTIMISED)
    build = _history(job.loop, job.block, job.real, share, recording).choose(times, count > 1 and not recording)
    return Layout(job.real, register * build.registers, share, recording, build.unoptimised)


def _shares_scenario(job: Job, lanes: int) -> bool:
    """With one scenario in all lanes, its noise, setpoints and delays are worked out once."""
    count = len(job.rows)
    fills_lanes = count % lanes == 0 or count > 8 * lanes
    return not (job.loop.ends_early or job.paired) and fills_lanes and job.work > _WORTH_OWN_KERNEL
