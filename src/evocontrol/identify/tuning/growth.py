"""A model starts from one pole, and parts are added for as long as one pays."""

from __future__ import annotations

from collections.abc import Iterable
from itertools import chain

import numpy as np

from evocontrol.identify.fitting.experiment import of_record
from evocontrol.identify.fitting.least_squares import solved
from evocontrol.identify.tuning.candidate import PRICE, Candidate, on_same_readings, simplest
from evocontrol.identify.tuning.imperfections import (
    has_load_at_a_move,
    with_clipping,
    with_dead_band,
    with_loads,
    with_smooth_input,
    with_unknown_past,
    without_lone_spikes,
)
from evocontrol.identify.tuning.poles import with_hidden_lag, with_more_poles, with_zeros
from evocontrol.identify.tuning.pruning import pruned, with_fewer_poles
from evocontrol.identify.tuning.standard import (
    BEFORE,
    INPUT_CURVE,
    LOAD_STEPS,
    NONLINEAR,
    OUTPUT_CURVE,
    SLOPES,
    side,
)
from evocontrol.model.traced import input_delay

_MOST_ADDITIONS = 10  # of parts to one model
_PROMISING = 4.0  # the deviance that a part must promise, to first order, to be tried
_MOST_TRIED = 3  # of the promising parts, for each addition


def grown(start: Candidate) -> Candidate:
    """A curve or a load may stand in for a pole that is yet to come, so a model with one must beat a linear one."""
    start = without_lone_spikes(start)
    model = _grown(start, is_linear=False)
    if not _is_linear(model.free):
        model = simplest(on_same_readings(model, _grown(start, is_linear=True)))
    return model


def _grown(model: Candidate, is_linear: bool) -> Candidate:
    for _ in range(_MOST_ADDITIONS):
        larger = (
            with_clipping(model) or with_unknown_past(model) or _with_a_part(model, is_linear) or with_more_poles(model)
        )
        if larger is None or has_load_at_a_move(larger):
            break
        model = larger
    return with_fewer_poles(pruned(without_lone_spikes(model)))


def _is_linear(names: Iterable[str]) -> bool:
    return not any(name in NONLINEAR or name.startswith(LOAD_STEPS) for name in names)


def _parts(model: Candidate) -> list[list[str]]:
    """The params that might be freed next. Each part is off at 0, so its worth shows in the present sensitivities."""
    log, free = model.log, model.free
    parts = [[name] for name in model.numerator] + [model.numerator]
    parts += [
        [side(n, name)]
        for n in range(1, log.sides + 1)
        for name in ("direct", "before")
        if name == "direct" or log.shows_start
    ]
    parts += [[input_delay(side(number))] for number in range(1, log.sides + 1)]
    if log.shows_start:
        parts.append([of_record(state, 0) for state in model.states[model.p.leak == 0 :]])
        parts += [["drift"]] * model.is_stable + [[BEFORE]] * (not (log.is_sure_of_before and model.is_stable))
    if not log.is_one_step:
        for curve in (INPUT_CURVE, OUTPUT_CURVE)[: 1 + model.is_stable]:
            parts += [list(curve[:count]) for count in (1, 2, 3)]
    if model.is_stable and not log.is_one_step:
        # Where a loss grows faster than the output, as by drag or radiation, gain and lag change together.
        slopes = list(SLOPES[: 1 + bool(model.p.inner_rate)])
        parts += [slopes[:1], slopes, [OUTPUT_CURVE[0], slopes[0]], [*OUTPUT_CURVE[:2], *slopes]]
    fresh = [tuple(name for name in part if name not in free) for part in parts]
    return [list(part) for part in dict.fromkeys(fresh) if part]


def _with_a_part(model: Candidate, is_linear: bool) -> Candidate | None:
    if not model.estimate.is_finite:
        return None
    parts = [part for part in _parts(model) if _is_linear(part) or not is_linear]
    every = model.changed(freeing=[name for part in parts for name in part])
    if not every.estimate.is_finite:
        return None
    normal, gradient = every.estimate.information + every.estimate.prior_information, every.estimate.gradient

    def promise(names: list[str]) -> float:
        rows = [every.free.index(name) for name in (*model.free, *names)]
        return float(gradient[rows] @ solved(normal[np.ix_(rows, rows)], gradient[rows]))

    worths = [promise(part) - promise([]) - PRICE * (len(part) - 1) for part in parts]
    tried = [model.changed(freeing=parts[n]) for n in np.argsort(worths)[::-1][:_MOST_TRIED] if worths[n] > _PROMISING]
    rivals = [model]
    for trial in chain(tried, with_hidden_lag(model)):
        rivals.append(trial.descended(simplest(rivals)))
    for source in (with_zeros, *(() if is_linear else (with_dead_band, with_loads)), with_smooth_input):
        if not simplest(rivals).is_explained:
            found = [trial.descended(simplest(rivals)) for trial in source(model)]
            rivals += [each for each in found if not has_load_at_a_move(each)]
    return None if (best := simplest(rivals)) is model else best
