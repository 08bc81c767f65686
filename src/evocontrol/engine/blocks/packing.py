"""Which block runs a form's candidates."""

from __future__ import annotations

import numpy as np

from evocontrol.controllers.family import FixedForm, Form
from evocontrol.controllers.formula import Formulas
from evocontrol.controllers.mlp import Layers
from evocontrol.controllers.network import Grown
from evocontrol.engine.blocks.base import Batch
from evocontrol.engine.blocks.formula import pack_formulas
from evocontrol.engine.blocks.layers import pack_layers
from evocontrol.engine.blocks.network import pack_networks
from evocontrol.engine.blocks.straight import Straight


def pack(form: Form, candidates: np.ndarray, episodes: int) -> Batch:
    """A form's candidates, each of which is to run `episodes` episodes. Results must not depend on that number."""
    if isinstance(form, Formulas):
        return pack_formulas(form, candidates)
    if isinstance(form, Grown):
        return pack_networks(form, candidates, episodes)
    if isinstance(form, Layers) and form.runs_as_loops:
        return pack_layers(form, candidates, episodes)
    assert isinstance(form, FixedForm)
    return Batch(Straight(form.step_graph, form.start_graph), candidates)
