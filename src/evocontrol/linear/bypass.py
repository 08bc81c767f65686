"""A law's graph with its own limits bypassed. Where it rests is where to look for the true law's rest.

A law that starts in saturation has no slope to follow, and may even rest there, though its loop never would.
"""

from __future__ import annotations

from functools import lru_cache
from typing import NamedTuple

from msgspec.structs import replace

from evocontrol.trace.graph import Graph


class Bypassed(NamedTuple):
    graph: Graph
    is_exact: bool  # whether it computes the same while no limit is reached, which it does not after a tanh


@lru_cache(maxsize=32)
def without_limits(step: Graph) -> Bypassed | None:
    """Of a graph from (features, memory, ...) to the commands and the next memory. None if it has no limit.

    A limit is a `min`, a `max`, or a choice between a value and a bound by that value's size. Failing those, it is a
    tanh on each command. Timers and counters keep theirs.
    """
    fed, commands = _fed(step), len(step.outputs) - step.arguments[1]
    stands_for, squashed = dict[int, int](), dict[int, int]()
    for number, (name, operands) in enumerate(step.operations, step.first_operation):
        own = [stands_for.get(operand, operand) for operand in operands if operand in fed]
        if own and name in ("min", "max"):
            stands_for[number] = own[0]  # of two signals, np.clip has the value first
        elif own and name == "tanh":
            squashed[number] = operands[0]
        elif name == "where" and operands[0] in fed:
            compared = {stands_for.get(each, each) for each in _compared(step, operands[0])}
            if kept := [
                stands_for.get(side, side) for side in operands[1:] if stands_for.get(side, side) in compared & fed
            ]:
                stands_for[number] = kept[0]
    chosen = stands_for or (squashed if step.arguments[1] and len(squashed) <= commands else {})
    if not chosen:
        return None
    operations = tuple((name, tuple(chosen.get(each, each) for each in operands)) for name, operands in step.operations)
    outputs = tuple(chosen.get(output, output) for output in step.outputs)
    return Bypassed(replace(step, operations=operations, outputs=outputs), bool(stands_for))


def _fed(step: Graph) -> set[int]:
    """The values that the features reach, in this step or through the memory."""
    features, memory = step.arguments[:2]
    found, next_memory = step.following(range(features)), step.outputs[len(step.outputs) - memory :]
    while more := {features + place for place, value in enumerate(next_memory) if value in found} - found:
        found = step.following(found | more)
    return found


def _compared(step: Graph, condition: int) -> set[int]:
    """The values whose magnitude a condition compares with something."""
    if condition < step.first_operation:
        return {condition}
    name, operands = step.operations[condition - step.first_operation]
    if name not in ("lt", "le", "not", "and", "or", "abs", "neg"):
        return {condition}
    return {condition}.union(*(_compared(step, operand) for operand in operands))
