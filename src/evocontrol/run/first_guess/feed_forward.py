"""First guesses for feed-forward: the gains that leave feedback the least to do in a steady state."""

from __future__ import annotations

import numpy as np

from evocontrol.controllers.diagram.filters import LeadLag
from evocontrol.controllers.diagram.static import Gain, LookupTable
from evocontrol.linear.equations import on_arrays
from evocontrol.run.first_guess.trials import Genes, Trials

_NEGLIGIBLE = 1e-7  # the share of a value that may be rounding


def fitted_feed_forward(trials: Trials, known: Genes) -> dict[str, float]:
    """The diagram takes over each of a spread of equilibria. With perfect feed-forward, its integrals would be the
    same at all of them, and it would need no offset. The gains that come nearest to that are found by least squares.
    """
    form, netlist = trials.form, trials.netlist
    names = [
        gene
        for block, sinks in zip(netlist.blocks, netlist.sinks, strict=True)
        if isinstance(block, Gain | LeadLag | LookupTable)
        and netlist.features_behind(sinks[: block.ports or 1]).isdisjoint(trials.driven)
        for gene in netlist.genes_of(block, block.parameters[0])
        if gene not in known
    ]
    if not (names := list(dict.fromkeys(names))):
        return {}
    rows = np.array([trials.row({**known, **change}) for change in [{}, *({name: 1.0} for name in names)]])
    features, inputs = trials.features(trials.spread), trials.spread.linear.inputs
    memory = on_arrays(form.start_graph, features, inputs, np.ones(1), rows[:, None])
    is_integral, is_offset = (np.char.endswith(form.memory_names, end) for end in (".integral", ".offset"))
    sizes = np.abs(memory[0]).max(axis=0, initial=0)
    memory -= memory.mean(axis=1, keepdims=True) * is_integral
    spreads = np.sqrt(np.mean(memory[0] ** 2, axis=0))
    kept = np.flatnonzero((is_integral | is_offset) & (spreads > _NEGLIGIBLE * sizes))
    residuals = np.nan_to_num(memory[..., kept] / spreads[kept]).reshape(len(rows), -1)
    sensitivities = (residuals[1:] - residuals[0]).T
    lengths = np.linalg.norm(sensitivities, axis=0)
    lengths[lengths < 1e-12] = np.inf
    gains = np.linalg.lstsq(sensitivities / lengths, -residuals[0], _NEGLIGIBLE)[0]
    return {
        name: float(gain / length) for name, gain, length in zip(names, gains, lengths, strict=True) if abs(gain) > 1e-4
    }
