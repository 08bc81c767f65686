"""A diagram on the linearised plant, with any values of its genes."""

from __future__ import annotations

from collections.abc import Mapping, Sequence
from functools import cached_property

import numpy as np

from evocontrol.controllers.diagram.block import DiagramBlock
from evocontrol.controllers.diagram.form import DiagramForm
from evocontrol.controllers.diagram.ranges import usual_start
from evocontrol.linear.assembly import Plants, assemble, distinct
from evocontrol.linear.assessment import PEAK, stability_and_peak
from evocontrol.linear.breaks import margins_at
from evocontrol.linear.equations import on_arrays
from evocontrol.linear.faults import LoopFault
from evocontrol.linear.law import Laws, driven_features
from evocontrol.linear.margins import chosen_scenarios
from evocontrol.linear.operating import can_hold, operating_steps
from evocontrol.linear.periodic import Periodic
from evocontrol.linear.target import Target
from evocontrol.model import scenarios as sets
from evocontrol.model.margins import PeakSensitivity
from evocontrol.model.traced import MarginKey
from evocontrol.search.space import Space

Genes = Mapping[str, float]  # those that are left out have their `usual_start`

_DRAWN = 64  # scenarios, over which schedules and feed-forward are fitted
_FAINT = 0.1  # a loop gain this small is proportional to a block's gain, even if the diagram has a loop of its own
_MOST_RESCALINGS = 6  # of the probing gain, until it is too faint to disturb the loop
_NO_REST = 1e3  # stands for the growth of a law that finds no rest


class Trials:
    def __init__(self, aim: Target, form: DiagramForm) -> None:
        self.aim, self.problem, self.form, self.netlist = aim, aim.plant.problem, form, form.netlist
        self.driven = set(np.flatnonzero(driven_features(self.problem, form.interface)).tolist())
        self._usual = dict.fromkeys(form.gene_names, 1.0)
        for block in reversed(self.netlist.blocks):
            for parameter in block.parameter_names():
                self._usual |= self.setting(block, {parameter: usual_start(block, parameter, form.period(block))})
        # A delay, or a time constant, that is searched in a stated range starts in its middle.
        times = [gene for gene in form.stated if self._usual[gene.name] or ".seconds" in gene.name]
        self._usual |= {gene.name: Space([gene]).guess()[0] for gene in times}

    @cached_property
    def _steps(self) -> tuple[int, ...]:
        return operating_steps(self.aim, Laws.of_candidates(self.form, self.row({})).are_linear(self.problem))

    def setting(self, block: DiagramBlock, values: Mapping[str, float], point: int | None = None) -> dict[str, float]:
        """The genes that give a block these parameters, at one point of its schedule or at all."""
        slots = {
            slot: value
            for name, value in values.items()
            for slot in block.slots(name)[point:][: None if point is None else 1]
        }
        return {gene: value for slot, value in slots.items() if isinstance(gene := self.netlist.slots.get(slot), str)}

    def row(self, genes: Genes) -> np.ndarray:
        return np.array([genes.get(name, usual) for name, usual in self._usual.items()])

    @cached_property
    def nominal(self) -> Plants:
        """The problem's cases or its nominal plant, at each operating point that can be held; the last point first."""
        plants, rows = distinct(self.aim, chosen_scenarios(self.problem, None), self._steps)
        is_last = plants.quantities[:, -1] == self.problem.steps - 1
        kept = np.flatnonzero(is_last | can_hold(self.aim, plants.linear.inputs, plants.linear.found))
        return Plants(self.aim, plants.quantities[[rows[0, 0], *kept[kept != rows[0, 0]]]])

    @cached_property
    def spread(self) -> Plants:
        """Drawn scenarios, at the start of the episode and at each operating point, where they have an equilibrium."""
        drawn = sets.seeded(self.problem, _DRAWN)
        plants = distinct(self.aim, drawn, tuple(dict.fromkeys([*self._steps, 0])))[0]
        return plants.take(np.flatnonzero(plants.linear.found)) if plants.linear.found.any() else self.nominal

    def features(self, plants: Plants) -> np.ndarray:
        """Plants × features, at their equilibria."""
        return on_arrays(self.form.interface.featurize, plants.linear.readings, plants.linear.setpoints)

    def robustness(self, tried: Sequence[Genes], plants: Plants, at: str | None = None) -> np.ndarray:
        """Rows of the growth in a step and of Ms, each at its worst over the plants. Ms may be `at` a block.

        A signal that no loop holds yet does not count against a loop, as it would in a verdict.
        """
        key, rows = MarginKey(PEAK, (at,) if at else ()), np.array([*map(self.row, tried)])
        laws, found = Laws.of_candidates(self.form, rows, key.at), np.zeros((2, len(tried)))
        for part in assemble(plants, laws):
            growth, peak = stability_and_peak(part.loops, not at)[:2]
            growth = np.where(part.fault >= LoopFault.UNSTABLE, _NO_REST, growth / part.plant.every)
            peak = margins_at(part, [key])[key.at][PeakSensitivity.field] if at else peak
            for worst, values in zip(found, (growth, np.nan_to_num(peak, nan=np.inf)), strict=True):
                np.maximum.at(worst, part.laws, values)
        return found

    def gain_seen(self, closed: Genes, unit: Genes, plants: Plants, frequencies: np.ndarray) -> np.ndarray:
        """The size of the loop that these genes close, for each `unit` of them. Frequencies are in rad/s.

        It is what they add to the loop at the first plant's inputs, as seen through the loops that are `closed`.
        """
        plant, scale = plants.take(np.arange(1)), 1.0
        base = self._loop_gain(closed, plant, frequencies)
        sensitivity = np.linalg.pinv(np.eye(base.shape[1]) + base, 0)
        for _ in range(_MOST_RESCALINGS):
            probing = {**closed, **{name: scale * value for name, value in unit.items()}}
            added = np.nan_to_num(sensitivity @ (self._loop_gain(probing, plant, frequencies) - base))
            sizes = np.abs(np.linalg.eigvals(added)).max(axis=1)
            if sizes.max() <= _FAINT or not self.netlist.previous:
                break
            scale *= _FAINT / 10 / sizes.max()
        return np.asarray(sizes / scale)

    def _loop_gain(self, genes: Genes, plant: Plants, frequencies: np.ndarray) -> np.ndarray:
        (part,) = assemble(plant, Laws.of_candidates(self.form, self.row(genes)))
        loops = part.loops.lifted if isinstance(part.loops, Periodic) else part.loops
        with np.errstate(all="ignore"):
            return np.nan_to_num(loops.gain(0, frequencies * part.plant.sample_time))
