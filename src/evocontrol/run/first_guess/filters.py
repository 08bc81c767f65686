"""First guesses for a diagram's filters."""

from __future__ import annotations

import math
from collections.abc import Mapping

import numpy as np

from evocontrol.controllers.diagram.filters import HIGHEST_NOTCH, Derivative, LeadLag, Lowpass, Notch
from evocontrol.run.first_guess.trials import Trials

_RESONANT = 0.5  # the most damping of a mode that is worth a notch
_FILTER_LAG = 0.05  # radians that a filter in a loop may cost at its crossover
_PACE = 20  # with no loop to go by, a response is expected to take about this part of the duration


def notches(trials: Trials) -> dict[str, float]:
    """Each notch on one of the plant's resonances, from the sharpest on."""
    blocks = [block for block in trials.netlist.blocks if isinstance(block, Notch)]
    if not blocks:
        return {}
    plant, dt = trials.nominal.linear, trials.problem.dt
    poles = np.linalg.eigvals(plant.a[0]).astype(complex)
    poles = np.log(poles[poles != 0]) / dt if plant.discrete else poles
    poles = poles[poles.imag > 0]
    dampings = np.abs(poles.real / np.abs(poles))
    modes = [abs(poles[n]) / (2 * math.pi) for n in np.argsort(dampings) if dampings[n] < _RESONANT]
    found: dict[str, float] = {}
    for block in blocks:
        within = [hz for hz in modes if hz < HIGHEST_NOTCH / trials.form.period(block)]
        if within and (own := trials.setting(block, {"hz": within[0]})).keys() - found.keys():
            found |= own
            modes.remove(within[0])
            modes.append(within[0])  # with more notches than modes, each axis may have its own for the same one
    return found


def filter_times(trials: Trials, crossovers: Mapping[int, float]) -> dict[str, float]:
    """A filter in a loop is fast beside that loop. One on a setpoint or a disturbance keeps the slowest loop's pace."""
    netlist, found = trials.netlist, dict[str, float]()
    slowest = min(crossovers.values(), default=_PACE / trials.problem.duration)
    for number, block in enumerate(netlist.blocks):
        if number in crossovers or not isinstance(block, Derivative | Lowpass | LeadLag):
            continue
        around = netlist.upstream(netlist.sinks[number])
        loops = [pace for n, pace in crossovers.items() if n in around or number in netlist.upstream(netlist.sinks[n])]
        time = 1 / slowest
        if loops and not netlist.features_behind(netlist.sinks[number]).isdisjoint(trials.driven):
            time = (1.0 if isinstance(block, LeadLag) else _FILTER_LAG) / max(loops)
        elif not isinstance(block, LeadLag):
            time *= _FILTER_LAG if isinstance(block, Derivative) else 0.5
        times = dict.fromkeys(set(block.parameter_names()) - {"k"}, max(time, trials.form.period(block)))
        found = trials.setting(block, times) | found
    return found
