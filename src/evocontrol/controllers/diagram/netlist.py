"""A diagram as plain data: its blocks, the arithmetic that joins them, and what sets each parameter."""

from __future__ import annotations

import math
from collections.abc import Iterable
from functools import cached_property
from itertools import accumulate, pairwise
from typing import TypeAlias

import msgspec
from msgspec.structs import replace

from evocontrol.controllers.diagram.block import MAX_EVERY, DiagramBlock
from evocontrol.controllers.diagram.filters import Delay, Derivative, LeadLag, Lowpass, Notch
from evocontrol.controllers.diagram.pid import Pid
from evocontrol.controllers.diagram.static import Gain, LookupTable, Perceptron, Point
from evocontrol.errors import InputError
from evocontrol.trace.graph import Graph

MAX_BLOCKS = 128

AnyBlock: TypeAlias = Pid | Gain | Derivative | Lowpass | LeadLag | Notch | Delay | LookupTable | Perceptron | Point


class Netlist(msgspec.Struct, frozen=True, dict=True):
    """Blocks stand in the order in which they run. A *sink* is an output of `wiring`, by its place."""

    blocks: tuple[AnyBlock, ...]
    # (features, the blocks' outputs, previous values) -> each block's signals in turn, and then the commands
    wiring: Graph
    slots: dict[str, float | str]  # each of the blocks' numbers: its fixed value, or the name of its gene
    previous: tuple[str, ...] = ()  # the blocks and inputs whose values from the step before are read

    def __post_init__(self) -> None:
        count, wiring = len(self.blocks), self.wiring
        if not (
            len(set(self.names)) == count <= MAX_BLOCKS
            and wiring.arguments[1:] == (count, len(self.previous))
            and len(wiring.outputs) > self.first_command
            and set(self.slots) == {slot for block in self.blocks for slot in all_slots(block)}
            and all(isinstance(value, str) or math.isfinite(value) for value in self.slots.values())
            and all(max(self.feeding(sinks), default=-1) < number for number, sinks in enumerate(self.sinks))
        ):
            raise InputError("The diagram's blocks, wiring and parameters do not agree.")
        if self.period > MAX_EVERY:
            raise InputError(
                f"These rates come round together only every {self.period:,} steps, and the limit is {MAX_EVERY:,}. "
                "Make each every= a multiple of the next faster one."
            )

    def __repr__(self) -> str:
        return f"<{', '.join(self.names)}>"

    @cached_property
    def names(self) -> tuple[str, ...]:
        return tuple(block.name for block in self.blocks)

    @cached_property
    def sinks(self) -> list[range]:
        """For each block, those of its signals. The one that it is scheduled on comes last."""
        ends = accumulate((block.ports + bool(block.points) for block in self.blocks), initial=0)
        return [range(first, end) for first, end in pairwise(ends)]

    @property
    def first_command(self) -> int:
        return self.sinks[-1].stop if self.blocks else 0

    @property
    def commands(self) -> range:
        """Their sinks."""
        return range(self.first_command, len(self.wiring.outputs))

    def with_commands(self, order: Iterable[int]) -> Netlist:
        """With its commands in another order."""
        outputs, first = self.wiring.outputs, self.first_command
        return replace(
            self, wiring=replace(self.wiring, outputs=(*outputs[:first], *(outputs[first + n] for n in order)))
        )

    @cached_property
    def rates(self) -> tuple[int, ...]:
        """The values of `every` that are above 1."""
        return tuple(sorted({block.every for block in self.blocks} - {1}))

    @property
    def period(self) -> int:
        """The steps after which all blocks run together again."""
        return math.lcm(*self.rates)

    @cached_property
    def _sources(self) -> list[frozenset[int]]:
        """For each sink, the numbers of the wiring's arguments that it is computed from."""
        firsts = list(accumulate(self.wiring.arguments, initial=0))
        own = [[frozenset([number]) for number in range(*ends)] for ends in pairwise(firsts)]
        return self.wiring.walk(own, lambda _: frozenset(), lambda _, *sets: frozenset().union(*sets))

    def _direct(self, sinks: Iterable[int], argument: int) -> set[int]:
        first, count = sum(self.wiring.arguments[:argument]), self.wiring.arguments[argument]
        return {n - first for sink in sinks for n in self._sources[sink] if first <= n < first + count}

    def features_in(self, sinks: Iterable[int]) -> set[int]:
        """The features that these sinks take directly."""
        return self._direct(sinks, 0)

    def feeding(self, sinks: Iterable[int]) -> set[int]:
        """The blocks whose outputs these sinks take directly."""
        return self._direct(sinks, 1)

    def previous_in(self, sinks: Iterable[int]) -> set[str]:
        return {self.previous[number] for number in self._direct(sinks, 2)}

    def upstream(self, sinks: Iterable[int], without: Iterable[int] = ()) -> set[int]:
        """The blocks from which a path leads to these sinks within a step, if the blocks `without` were cut out."""
        cut, found = set(without), self.feeding(sinks)
        for number in reversed(range(len(self.blocks))):
            if number in found and number not in cut:
                found |= self.feeding(self.sinks[number])
        return found - cut

    def features_behind(self, sinks: Iterable[int], without: Iterable[int] = ()) -> set[int]:
        """The features from which a path leads to these sinks, directly or through blocks."""
        sinks = list(sinks)
        return self.features_in([*sinks, *(sink for n in self.upstream(sinks, without) for sink in self.sinks[n])])

    def unused(self) -> list[str]:
        """The names of the blocks from which no path leads to a command, in this step or a later one."""
        used, sinks = set[int](), list(self.commands)
        while more := (self.feeding(sinks) | self._numbers(self.previous_in(sinks))) - used:
            used, sinks = used | more, [sink for number in more for sink in self.sinks[number]]
        return [name for number, name in enumerate(self.names) if number not in used]

    def _numbers(self, names: Iterable[str]) -> set[int]:
        return {self.names.index(name) for name in names if name in self.names}

    @cached_property
    def read_later(self) -> set[str]:
        """The names of what is read on a later step than it is computed: by `previous`, or between a block's steps."""
        takers = [*zip((block.every for block in self.blocks), self.sinks, strict=True), (1, self.commands)]
        held = (n for every, sinks in takers for n in self.feeding(sinks) if every % self.blocks[n].every)
        return {*self.previous, *(self.names[number] for number in held)}

    @cached_property
    def integrals(self) -> list[int]:
        """The numbers of the blocks that integrate."""
        return [number for number, block in enumerate(self.blocks) if block.integrates]

    @cached_property
    def rivals(self) -> dict[int, set[int]]:
        """For each block, the `integrals` that lie neither upstream nor downstream of it."""
        outer = [self.upstream(sinks) | {number} for number, sinks in enumerate(self.sinks)]
        return {
            number: {other for other in self.integrals if other not in own and number not in outer[other]}
            for number, own in enumerate(outer)
        }

    def genes_of(self, block: DiagramBlock, parameter: str) -> list[str]:
        """Those that set a parameter; none if it is fixed."""
        sources = (self.slots.get(slot) for slot in block.slots(parameter))
        return list(dict.fromkeys(source for source in sources if isinstance(source, str)))

    @cached_property
    def gene_names(self) -> tuple[str, ...]:
        sources = (self.slots[slot] for block in self.blocks for slot in all_slots(block))
        return tuple(dict.fromkeys(source for source in sources if isinstance(source, str)))


def all_slots(block: DiagramBlock) -> list[str]:
    return [slot for parameter in block.parameter_names() for slot in block.slots(parameter)]
