"""One output of a log with its inputs, scaled and cut at its gaps, as an experiment on the standard plant."""

from __future__ import annotations

import math
from dataclasses import replace
from functools import cached_property

import numpy as np

from evocontrol.identify.fitting.experiment import Experiment, before, of_record
from evocontrol.identify.fitting.record import Held, condensed, white_noise, without_glitches
from evocontrol.identify.fitting.unknowns import Unknown, Unknowns
from evocontrol.identify.logs.log import Log
from evocontrol.identify.tuning import standard
from evocontrol.identify.tuning.standard import BEFORE, DELAY, side
from evocontrol.model.traced import input_delay

POINTS = 1500  # to which a log is averaged down for the fit
FINEST_ERROR = 1e-3  # of the output's range; no plant is linear beyond that
LARGE_MOVE = 0.2  # of the input's range
_CURVE_WIDTHS = 1.0, 0.6, 0.3  # a gentle bend is likelier than a wiggle
_MOST_GAPS = 8  # at which a log is cut into records
_FEWEST_ROWS = 8  # of a stretch between gaps
_SHORT_GAP = 5  # samples
_FIRST_MOVE = 0.05  # of the scaled input
_CREEP = 0.005  # of the scaled reading, by which a plant at rest may still vary beyond its noise


class LoopLog:
    """The loop's own input comes first. A *scaled* time is in samples; a scaled signal runs from −1 to 1."""

    def __init__(self, log: Log, output: int, own_input: int, input_before: float | None) -> None:
        order = [own_input, *(number for number in range(len(log.inputs)) if number != own_input)]
        self.log, self.order, self.input_before = log, order, input_before
        self.input, self.output = log.input_sources[own_input], log.output_sources[output]
        self.sides, self.sample_time = len(order) - 1, log.sample_time
        self.inputs, self.logged = log.inputs[order], log.outputs[output]
        self.readings = without_glitches(self.logged[None])[0]
        low, high = self.inputs.min(axis=1), self.inputs.max(axis=1)
        if input_before is not None:
            low[0], high[0] = min(low[0], input_before), max(high[0], input_before)
        self.input_range = float(low[0]), float(high[0])
        self.input_middles, self.input_halves = (low + high) / 2, np.where(high > low, (high - low) / 2, 1.0)
        least, most = float(np.nanmin(self.readings)), float(np.nanmax(self.readings))
        self.output_middle, self.output_half = (least + most) / 2, (most - least) / 2 or 1.0
        self.times = log.times / self.sample_time
        self.scaled_inputs = (self.inputs - self.input_middles[:, None]) / self.input_halves[:, None]
        self.scaled_readings = (self.readings - self.output_middle) / self.output_half

    def scaled_input(self, value: float) -> float:
        return float((value - self.input_middles[0]) / self.input_halves[0])

    def unscaled_input(self, scaled: float) -> float:
        return float(self.input_middles[0] + self.input_halves[0] * scaled)

    @cached_property
    def stretches(self) -> list[slice]:
        """The rows between long gaps. Nothing is known of the input in a gap, so the plant's state is fitted anew."""
        pauses = np.diff(self.times, prepend=0.0)
        longest = np.argsort(-pauses, kind="stable")[:_MOST_GAPS]
        cuts = np.sort(longest[pauses[longest] > max(20, 0.02 * np.minimum(pauses, 20).sum())]).tolist()
        parts = list(map(slice, [0, *cuts], [*cuts, len(pauses)]))
        return [part for part in parts if np.isfinite(self.readings[part]).sum() >= _FEWEST_ROWS] or [
            slice(0, len(pauses))
        ]

    @cached_property
    def experiment(self) -> Experiment:
        rows = sum(part.stop - part.start for part in self.stretches)
        records = tuple(
            condensed(
                self.times[part], self.scaled_inputs[:, part], self.scaled_readings[None, part],
                max(POINTS * (part.stop - part.start) // rows, 100), anywhere=True,
            )
            for part in self.stretches
        )  # fmt: skip
        records = tuple(
            replace(
                record,
                inputs=(*record.inputs, *[Held(np.array([record.start]), np.ones(1))] * len(standard.LOAD_STEPS)),
            )
            for record in records
        )
        span = max(record.times[-1] - record.start for record in records)
        # Through a gap, each input is taken to have held the level at which the log resumes.
        resumed = [
            Unknown.known(of_record(before(name), number), float(held.levels[0]))
            for number, record in enumerate(records)
            for name, held in zip(["u", *map(side, range(1, self.sides + 1))], record.inputs, strict=False)
            if number
        ]
        unknowns = Unknowns(self._unknowns(len(records), span) + resumed)
        return Experiment(
            standard.equations(self.sides), records, unknowns, FINEST_ERROR, aliases=standard.aliases(self.sides)
        )

    @cached_property
    def span(self) -> float:
        """Of the longest record, in samples."""
        return max(record.times[-1] - record.start for record in self.experiment.records)

    def _unknowns(self, records: int, span: float) -> list[Unknown]:
        """The priors only keep the numbers finite where the log says nothing."""

        def rate(name: str) -> Unknown:
            return Unknown(
                name,
                0.02 / span,
                300.0 if name in ("rate", "second_rate") else standard.QUICKEST,
                True,
                math.log(10 / span),
                10.0,
            )

        def number(name: str, width: float, most: float = 1e9) -> Unknown:
            return Unknown(name, -most, most, width=width)

        numbers = range(1, self.sides + 1)
        states = standard.equations(self.sides).problem.states
        entries = [
            *map(rate, (*standard.RATES, *(side(n, "rate") for n in numbers))),
            *(Unknown(name, 0, 0.7 * span, width=span) for name in (DELAY, *(input_delay(side(n)) for n in numbers))),
            *(number(name, 1e3) for name in ("gain", "offset", "drift", *standard.NUMERATOR)),
            *(number(side(n, part), 1e3) for n in numbers for part in ("load", "direct")),
            *(number(name, 10.0) for name in (BEFORE, *(side(n, "before") for n in numbers))),
            *(number(of_record(name, record), 30.0) for record in range(records) for name in states),
            *(
                number(name, width, 4.0)
                for curve in (standard.INPUT_CURVE, standard.OUTPUT_CURVE)
                for name, width in zip(curve, _CURVE_WIDTHS, strict=True)
            ),
            *(number(name, 1.0, 2.0) for name in standard.SLOPES),
            *(Unknown(input_delay(name), 0, span, width=span) for name in standard.LOAD_STEPS),
            *(number(f"{name}_size", 10.0) for name in standard.LOAD_STEPS),
            Unknown("band", 0.0, 1.5, width=1.0),
        ]
        names = {entry.name for entry in entries}
        return entries + [Unknown.known(name, value) for name, value in standard.RESTING.items() if name not in names]

    @cached_property
    def first_inputs(self) -> list[float]:
        """Scaled: where each input stood before the first record, as far as is known."""
        first = self.experiment.records[0]
        levels = [float(held.levels[0]) for held in first.inputs[: 1 + self.sides]]
        if self.input_before is not None and self.knows_before:
            levels[0] = self.scaled_input(self.input_before)
        return levels

    @property
    def knows_before(self) -> bool:
        return self.input_before is not None and self.experiment.records[0].start == 0

    @property
    def is_sure_of_before(self) -> bool:
        """Whether a stable plant's earlier input is not to be fitted. A step from it could stand in for a lone one."""
        return self.knows_before or self.is_one_step

    @cached_property
    def moves(self) -> tuple[np.ndarray, np.ndarray]:
        """The scaled times and sizes of the input's changes within the records."""
        times, sizes = [], []
        for number, record in enumerate(self.experiment.records):
            held = record.inputs[0]
            changes = np.diff(held.levels, prepend=held.levels[0] if number else self.first_inputs[0])
            times.append(held.times[changes != 0])
            sizes.append(changes[changes != 0])
        return np.concatenate(times), np.concatenate(sizes)

    @cached_property
    def is_one_step(self) -> bool:
        """Whether the input goes only from one level to another. Any response to that could be a linear plant's."""
        times, sizes = self.moves
        middle = times[np.argmax(np.abs(sizes))]
        return bool(np.ptp(np.r_[0, np.cumsum(sizes * (np.abs(times - middle) > 0.02 * self.span))]) < 2 * LARGE_MOVE)

    @property
    def shows_start(self) -> bool:
        """Whether a start in motion, or a drift, can be told from the response. Not after a lone step at once."""
        times, sizes = self.moves
        first = self.experiment.records[0]
        return not self.is_one_step or int(np.sum(first.times <= times[np.argmax(np.abs(sizes))])) > _FEWEST_ROWS

    @cached_property
    def may_start_in_motion(self) -> bool:
        """Whether to presume so. A log that lies still until its input moves is first fitted from rest.

        Otherwise the response could pass for a motion that was under way, and a later disturbance for the response.
        """
        first, (times, sizes) = self.experiment.records[0], self.moves
        moved = times[np.argmax(np.abs(np.cumsum(sizes)) > _FIRST_MOVE)]
        still = first.readings[0, (first.times <= moved) & (first.counts[0] > 0)]
        return self.shows_start and (len(still) < _FEWEST_ROWS or bool(still.std() > 1.5 * white_noise(still) + _CREEP))

    @cached_property
    def unseen_delay(self) -> float:
        """In samples. A move that was first seen after a short gap may have come as soon as the gap began.

        A sensor that keeps its own pace adds one more.
        """
        times, sizes = self.moves
        rows = np.minimum(np.searchsorted(self.times, times), len(self.times) - 1)
        pauses = self.times[rows] - self.times[np.maximum(rows - 1, 0)]
        return float(np.average(np.where(pauses > _SHORT_GAP, pauses - 1, 0), weights=sizes**2)) + self.log.is_stale

    @cached_property
    def resolution(self) -> float:
        """The step between the levels that readings take, or 0 if they take too many to tell."""
        some = self.readings[:: -(-len(self.readings) // 20_000)]
        levels = np.unique(some[np.isfinite(some)])
        return float(np.quantile(np.diff(levels), 0.25)) if 2 < len(levels) < len(some) / 2 else 0.0
