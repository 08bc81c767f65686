"""From a finished controller back to its form, which knows more of the law than its graphs tell."""

from __future__ import annotations

from dataclasses import dataclass, field
from functools import lru_cache

import numpy as np

from evocontrol import registry
from evocontrol.controllers.controller import Controller, Design
from evocontrol.controllers.diagram import Diagram, DiagramForm
from evocontrol.controllers.family import FixedForm
from evocontrol.errors import InputError
from evocontrol.model.interface import Interface
from evocontrol.trace.graph import Graph

_STEPS = 4  # that the rebuilt law must repeat
_SAME = 1e-4  # the share by which their commands may differ; an export's constants are rounded to 32 bits


@dataclass(frozen=True)
class _Key:
    """A design holds dicts, so it has no hash of its own."""

    step: Graph
    design: Design = field(hash=False)


def rebuilt(controller: Controller, interface: Interface) -> tuple[FixedForm, np.ndarray] | None:
    """The form on this interface, and the candidate. None unless its family `has_linear_form`.

    It is the graphs that run, so it is None too if the file was edited and the two no longer compute the same.
    """
    design = controller.design
    if design.family not in registry.FAMILIES or not registry.family_class(design.family).has_linear_form:
        return None
    return _rebuilt(_Key(design.step, design), interface)


@lru_cache(maxsize=32)
def _rebuilt(key: _Key, interface: Interface) -> tuple[FixedForm, np.ndarray] | None:
    controller, own = Controller(key.design), key.design.interface
    try:
        family = registry.family_class(key.design.family).like(controller)
        form = family.bind(own)
        candidate = form.candidate(controller)
        if not _computes_the_same(form, candidate, controller):
            return None
        if own.input_names != interface.input_names:
            if not isinstance(form, DiagramForm):
                return None
            order = [own.input_names.index(name) for name in interface.input_names]
            family = Diagram(form.netlist.with_commands(order)) if isinstance(family, Diagram) else family
        return form if interface == own else family.bind(interface), candidate
    except InputError:
        return None


def _computes_the_same(form: FixedForm, candidate: np.ndarray, controller: Controller) -> bool:
    """From a cold start, on features so small that few laws saturate."""
    design, rng = controller.design, np.random.default_rng(0)
    held, count = [entry.start for entry in design.interface.inputs], len(design.interface.inputs)
    features = 1e-3 * rng.uniform(0.5, 1.5, (_STEPS, len(design.interface.features)))
    runs = []
    for start, step, genes in ((design.start, design.step, ()), (form.start_graph, form.step_graph, (candidate,))):
        memory, commands = start(features[0], held, [0.0], *genes), list[np.ndarray]()
        for row in features:
            results = step(row, memory, *genes)
            commands, memory = [*commands, np.subtract(results[:count], held)], results[count:]
        runs.append(np.array(commands, float))
    room = _SAME * np.nan_to_num(np.abs(runs[0])).max(axis=0) + 1e-6 * np.abs(held)
    return bool(np.isclose(runs[0], runs[1], rtol=0, atol=room, equal_nan=True).all())
