"""Running a batch of networks of different shapes on many rows of inputs, in NumPy."""

from __future__ import annotations

from collections.abc import Callable, Sequence
from itertools import pairwise
from typing import Any

import numpy as np
from numpy.typing import ArrayLike

from evocontrol.controllers.networks.program import Program
from evocontrol.errors import InputError


class Networks:
    """Networks ready to run. The first nodes of all are computed together, then the second nodes, and so on."""

    def __init__(self, program: Program, functions: Sequence[Callable[[Any], Any]], single: bool) -> None:
        self._count, self._inputs, self._single = len(program), program.inputs, single
        self._recurrent = bool(program.recurrent.any())
        # Rows of the table of values: all inputs, all nodes, a row of ones, then all these a step earlier.
        first_node = len(program) * program.inputs
        self._ones = first_node + len(program.owners)
        owners = program.owners[program.targets]
        sources = program.sources + np.where(
            program.sources < program.inputs,
            owners * program.inputs,
            first_node + program.node_bounds[owners] - program.inputs,
        )
        sources += program.recurrent * (self._ones + 1)
        self._outputs = first_node + program.node_bounds[1:, None] + np.arange(-program.outputs, 0)

        # A bias is a weight on the ones, so that no node's sum is empty.
        nodes = np.arange(len(program.owners))
        targets = np.concatenate([nodes, program.targets])
        stages = program.ordinals * len(functions) + program.activations
        order = np.lexsort((targets, stages[targets]))
        sources = np.concatenate([np.full(len(nodes), self._ones), sources])[order]
        weights = np.concatenate([program.biases, program.weights])[order, None]
        starts = np.append((order < len(nodes)).nonzero()[0], len(order))
        nodes = order[starts[:-1]]
        cuts = np.diff(stages[nodes], prepend=-1, append=-1).nonzero()[0]
        self._stages = [
            (
                first_node + nodes[a:b],
                sources[starts[a] : starts[b]],
                weights[starts[a] : starts[b]],
                starts[a:b] - starts[a],
                functions[program.activations[nodes[a]]],
            )
            for a, b in pairwise(cuts.tolist())
        ]
        self._values: np.ndarray | None = None

    def reset(self) -> None:
        """Forget the past. At the next step, recurrent links read 0 from nodes, and inputs as they then are."""
        self._values = None

    def activate(self, inputs: ArrayLike) -> np.ndarray:
        """One step of every network, giving networks × rows × outputs.

        `inputs` is rows × inputs for all networks, or networks × rows × inputs to give each its own. Each row has
        its own recurrent state. The result lacks the axis of rows if `inputs` is one row, and the axis of
        networks if there was one genome in place of a batch.
        """
        given = self._checked(inputs)
        table = np.atleast_2d(given)
        rows = table.shape[-2]
        fresh = self._values is None
        if self._values is None or not self._recurrent:
            self._values = np.zeros(((self._ones + 1) * (1 + self._recurrent), rows))
            self._values[self._ones] = 1
        elif self._values.shape[1] != rows:
            raise InputError(f"The networks remember {self._values.shape[1]} rows, but got {rows}. Call reset() first.")
        else:
            self._values[self._ones + 1 :] = self._values[: self._ones + 1]
        values = self._values
        values[: self._count * self._inputs].reshape(self._count, self._inputs, rows)[:] = table.swapaxes(-1, -2)
        if fresh and self._recurrent:
            values[self._ones + 1 :] = values[: self._ones + 1]
        with np.errstate(all="ignore"):
            for nodes, sources, weights, starts, function in self._stages:
                terms = values.take(sources, axis=0)
                terms *= weights
                values[nodes] = function(np.add.reduceat(terms, starts))
        outputs = values[self._outputs].swapaxes(1, 2)
        outputs = outputs[:, 0] if given.ndim == 1 else outputs
        return outputs[0] if self._single else outputs

    def _checked(self, inputs: ArrayLike) -> np.ndarray:
        try:
            given = np.asarray(inputs, dtype=float)
        except (TypeError, ValueError):
            raise InputError("A network's inputs must be numbers, in rows of equal length.") from None
        if given.shape[-1:] != (self._inputs,) or given.shape[:-2] not in ((), (self._count,)):
            raise InputError(
                f"Expected inputs of shape ({self._inputs},), (rows, {self._inputs}) or "
                f"({self._count}, rows, {self._inputs}), got {given.shape}."
            )
        return given
