"""A plant with unknowns, beside the records that it should explain."""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import dataclass, replace
from functools import cached_property
from typing import Any, NamedTuple

import numpy as np

from evocontrol.errors import InputError
from evocontrol.identify.fitting.equations import PlaybackGraphs
from evocontrol.identify.fitting.noise import PaddedRecords
from evocontrol.identify.fitting.playback import LANES, PlaybackJob, in_groups, play
from evocontrol.identify.fitting.record import Record, white_noise
from evocontrol.identify.fitting.unknowns import Unknowns
from evocontrol.model.traced import sensor_delay

MAX_GAP_STEPS = 2_000_000  # over all records; a gap is simulated as finely as the rows around it
_JITTER = 1.3  # a row this much later than usual is still reached in one step
_MOST_SUBSTEPS = 48  # in a sample
_NOTHING = np.zeros(1)

Gains = Sequence[np.ndarray]  # of an observer, for each pass


def before(name: str) -> str:
    """The name of the unknown that is an input's level before the log."""
    return f"{name}.before"


def of_record(name: str, number: int) -> str:
    """The name of an unknown that each record has for itself."""
    return f"{name}@{number}"


class _RecordPass(NamedTuple):
    """One run through a record, for the sensors that share a delay."""

    job: PlaybackJob
    slots: np.ndarray  # for each entry of the kernel's row of values, its unknown; or −1 for 0
    sensors: list[int]
    span: slice  # among all points


@dataclass(frozen=True, eq=False)
class Experiment:
    """Each quantity of `equations` takes the unknown of its name: the record's own, or else the shared one.

    Results are sensors × points, with all records in one row as `points` lays them out.
    """

    equations: PlaybackGraphs
    records: tuple[Record, ...]
    unknowns: Unknowns
    finest: float  # the share of each sensor's range below which errors are not chased
    fineness: int = 1  # times the usual integration steps
    aliases: tuple[tuple[str, str], ...] = ()  # quantities that take a shared unknown of another name

    def __post_init__(self) -> None:
        steps = sum((each.times[-1] - each.start) / self._step(each) + 1 - len(each.times) for each in self.records)
        if steps > MAX_GAP_STEPS:
            raise InputError(
                f"The log's gaps last {steps:,.0f} of its usual steps, and the limit is {MAX_GAP_STEPS:,}. "
                "Cut it at the long gaps, and give the parts as separate logs."
            )

    def _step(self, record: Record) -> float:
        problem = self.equations.problem
        if problem.discrete:
            return problem.dt
        # Rows were averaged only where little happens between them.
        return max(record.sample_time, float(np.quantile(np.diff(record.times), 0.9)))

    def _longest_step(self, record: Record) -> float:
        return self._step(record) * (1.0 if self.equations.problem.discrete else _JITTER / self.fineness)

    @cached_property
    def points(self) -> PaddedRecords:
        return PaddedRecords(self.records, self.finest)

    def with_records(self, records: Sequence[Record]) -> Experiment:
        return replace(self, records=tuple(records))

    def without(self, dropped: np.ndarray) -> Experiment:
        """As if these readings were missing."""
        pairs = zip(self.records, self.points.spans, strict=True)
        return self.with_records([record.without(dropped[:, span]) for record, span in pairs])

    def _slot(self, name: str, record: int) -> int:
        places = self.unknowns.places
        return places.get(of_record(name, record), places.get(dict(self.aliases).get(name, name), -1))

    @cached_property
    def _passes(self) -> list[_RecordPass]:
        interface, passes = self.equations.problem.interface, []
        for number, (record, span) in enumerate(zip(self.records, self.points.spans, strict=True)):
            slots = [
                self._slot(name, number) for name in (*self.equations.varying, *map(before, interface.input_names))
            ]
            delays = [self._slot(sensor_delay(name), number) for name in interface.readings]
            firsts = np.cumsum([0, *(len(held.times) + 1 for held in record.inputs)])[:-1]
            least = (1 + self.equations.is_stiff) / self._longest_step(record)
            most = max(least, _MOST_SUBSTEPS * self.fineness / record.sample_time)
            for delay in sorted(set(delays)):
                sensors = [sensor for sensor, own in enumerate(delays) if own == delay]
                readings = np.full(record.readings.shape[::-1], np.nan)
                readings[:, sensors] = record.readings[sensors].T
                job = PlaybackJob(
                    sizes=np.array([0, len(record.times), 0, *firsts], np.int64),
                    pacing=np.array([record.start, least, most, self.fineness], float),
                    times=np.ascontiguousarray(record.times),
                    readings=readings,
                    switches=np.concatenate([np.r_[held.times, np.inf] for held in record.inputs] or [_NOTHING]),
                    levels=np.concatenate([np.r_[0.0, held.levels] for held in record.inputs] or [_NOTHING]),
                    **dict.fromkeys(("values", "extra", "gains", "results", "nominal"), _NOTHING),
                )
                passes.append(_RecordPass(job, np.array([*slots, delay]), sensors, span))
        return passes

    def _played(self, kind: str, one: _RecordPass, lanes: int, corrects: bool, **arrays: np.ndarray) -> np.ndarray:
        """Lanes × the pass's sensors × its points."""
        sizes = one.job.sizes.copy()
        sizes[0], sizes[2] = -(-lanes // LANES), corrects
        results = np.empty((sizes[0], *one.job.readings.shape, LANES))
        play(self.equations, kind, one.job._replace(sizes=sizes, results=results, **arrays))
        return results.transpose(0, 3, 2, 1).reshape(-1, *one.job.readings.shape[::-1])[:lanes, one.sensors]

    def simulate(self, values: np.ndarray, loads: Any = None) -> np.ndarray:
        """The readings that each row of `values` gives.

        With `loads`, each is predicted from those before it, by a Kalman filter that expects unmeasured loads of
        this share of each input's range.
        """
        return self._simulated(values, loads)[0]

    def gains(self, values: np.ndarray, load: float) -> Gains:
        """Those of that filter, for one vector of values."""
        return self._simulated(values[None], load)[1]

    def _simulated(self, values: np.ndarray, loads: Any) -> tuple[np.ndarray, Gains]:
        results, gains = np.zeros((len(values), *self.points.readings.shape)), []
        values = np.column_stack([values, np.zeros(len(values))])
        for one in self._passes:
            arrays = {"values": in_groups(values[:, one.slots])}
            if loads is not None:
                gains.append(np.empty((len(one.job.times), self.equations.states, self.equations.sensors)))
                sizes = np.broadcast_to(loads, len(values))[:, None] * self._input_ranges
                variances = np.column_stack([sizes, np.tile(self.sensor_noise, (len(values), 1))]) ** 2
                arrays |= {"extra": in_groups(variances), "gains": gains[-1]}
            kind = "simulation" if loads is None else "filter"
            results[:, one.sensors, one.span] = self._played(kind, one, len(values), False, **arrays)
        return results, gains

    def linearise(self, values: np.ndarray, free: Any, gains: Gains | None = None) -> np.ndarray:
        """The readings, and after them their derivative by the coordinate of each `free` unknown."""
        results = np.zeros((1 + len(free), *self.points.readings.shape))
        directions = np.zeros((len(free), len(values) + 1))
        directions[np.arange(len(free)), free] = np.where(self.unknowns.is_log, values, 1.0)[free]
        values = np.append(values, 0.0)
        for number, one in enumerate(self._passes):
            own = directions[:, one.slots]
            moved = np.flatnonzero(own.any(axis=1))  # the other records' unknowns move nothing here
            nominal = np.empty(one.job.readings.shape)
            sensitivities = self._played(
                "sensitivities", one, max(len(moved), 1), gains is not None, values=values[one.slots],
                extra=in_groups(own[moved] if len(moved) else np.zeros((1, len(one.slots)))),
                gains=_NOTHING if gains is None else gains[number], nominal=nominal,
            )  # fmt: skip
            results[0, one.sensors, one.span] = nominal.T[one.sensors]
            results[1 + moved[:, None], one.sensors, one.span] = sensitivities[: len(moved)]
        return results

    @cached_property
    def _input_ranges(self) -> np.ndarray:
        levels = (
            np.concatenate([held.levels for held in each])
            for each in zip(*(r.inputs for r in self.records), strict=True)
        )
        return np.array([np.ptp(each) or np.abs(each).max() or 1.0 for each in levels])

    @cached_property
    def sensor_noise(self) -> np.ndarray:
        """A first guess of each sensor's deviation, which needs no model."""
        return np.maximum([white_noise(row) for row in self.points.readings], 10 * self.points.floor)
