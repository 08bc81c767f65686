"""Which block runs a form's candidates."""

from __future__ import annotations

import numpy as np

from evocontrol.controllers.added import AddedForm
from evocontrol.controllers.family import FixedForm, Form
from evocontrol.controllers.formula import Formulas
from evocontrol.controllers.formula.trees import Trees
from evocontrol.controllers.mlp import Layers
from evocontrol.controllers.network import Grown
from evocontrol.controllers.networks.genomes import TRAIT_BITS, is_node
from evocontrol.engine.blocks.base import Batch
from evocontrol.engine.blocks.formula import pack_formulas
from evocontrol.engine.blocks.layers import pack_layers
from evocontrol.engine.blocks.network import pack_networks
from evocontrol.engine.blocks.straight import Straight
from evocontrol.engine.blocks.summed import Summed


def pack(form: Form, candidates: np.ndarray, episodes: int) -> Batch:
    """A form's candidates, each of which is to run `episodes` episodes. Results must not depend on that number."""
    if isinstance(form, AddedForm):
        batch = pack(form.addition, candidates, episodes)
        return batch._replace(block=Summed(batch.block, Straight.without_genes(form.base.step, form.base.start)))
    if isinstance(form, Formulas):
        return pack_formulas(form, candidates)
    if isinstance(form, Grown):
        return pack_networks(form, candidates, episodes)
    if isinstance(form, Layers) and form.runs_as_loops:
        return pack_layers(form, candidates, episodes)
    assert isinstance(form, FixedForm)
    return Batch(Straight(form.step_graph, form.start_graph), candidates)


def continuous_columns(form: Form, candidates: np.ndarray) -> np.ndarray:
    """Which numbers of the candidates can change a little without changing their structure."""
    form = form.addition if isinstance(form, AddedForm) else form
    found = np.full(candidates.shape, isinstance(form, FixedForm))
    if isinstance(form, Formulas):
        found[:, 1::2] = Trees(candidates[:, ::2], candidates[:, 1::2]).tunable()
    elif isinstance(form, Grown):  # a link of weight 0 is left out of the network
        markings = candidates[:, ::2].astype(np.int64) >> TRAIT_BITS
        found[:, 1::2] = (markings != 0) & (is_node(markings) | (candidates[:, 1::2] != 0))
    return found


def by_genes(form: Form, candidates: np.ndarray, episodes: int, by_row: np.ndarray) -> np.ndarray:
    """Derivatives by the numbers in N packed rows, as derivatives by the numbers in the N candidates.

    `by_row` may have further axes between those two.
    """
    form = form.addition if isinstance(form, AddedForm) else form
    if isinstance(form, FixedForm) and by_row.shape[-1] == candidates.shape[1]:
        return by_row
    continuous, width = continuous_columns(form, candidates), candidates.shape[1]

    def rows(values: np.ndarray | float) -> np.ndarray:
        batch = pack(form, np.where(continuous, values, candidates), episodes)
        return batch.rows_by_candidate

    # Packing puts each number in one place, at most scaled. Packing known numbers shows where, and by how much.
    ones = rows(1.0)
    scales, numbered = rows(2.0) - ones, rows(1 + np.arange(width) / width) - ones
    owners, places = np.nonzero(scales)
    columns = np.rint(numbered[owners, places] / scales[owners, places] * width).astype(int)
    found = np.zeros((*by_row.shape[:-1], width))
    found[owners, ..., columns] = (by_row[owners, ..., places].T * scales[owners, places]).T
    return found
