"""A model without the parts that do not pay for themselves."""

from __future__ import annotations

import numpy as np

from evocontrol.identify.fitting.least_squares import solved
from evocontrol.identify.tuning.candidate import PRICE, Candidate, simplest
from evocontrol.identify.tuning.standard import (
    BEFORE,
    DELAY,
    LOAD_STEPS,
    NONLINEAR,
    NUMERATOR,
    side,
)
from evocontrol.model.traced import input_delay


def pruned_of_zeros(model: Candidate, rival: Candidate) -> Candidate:
    """A new pole comes with all the zeros that it allows. If it is of any use, it keeps only those that pay."""
    is_of_use = model.estimate.deviance < rival.estimate.deviance - PRICE
    return pruned(model, [name for name in NUMERATOR if name not in rival.free]) if is_of_use else model


def pruned(model: Candidate, only: list[str] | None = None) -> Candidate:
    """Without the parts that later ones have made needless."""
    resting, tried = Candidate.resting(model.log), set[tuple[str, ...]]()
    while model.estimate.is_finite:
        free = model.free
        parts: list[tuple[str, ...]] = [
            (name,) for name in free if name in (only if only is not None else _optional(model))
        ]
        loads = [(f"{name}_size", input_delay(name)) for name in LOAD_STEPS if only is None]
        parts += [load for load in loads if load[0] in free]
        if only is None and model.starts_in_motion and model.p.leak >= 0:
            parts.append(tuple(name for name in free if name.endswith("@0")))

        def worth(part: tuple[str, ...], model: Candidate = model) -> float:
            part = tuple(name for name in part if name not in map(input_delay, LOAD_STEPS))  # when, if it is nothing
            rows, gaps = (
                [model.free.index(name) for name in part],
                np.array([model[name] - resting[name] for name in part]),
            )
            return float(gaps @ solved(model.estimate.covariance[np.ix_(rows, rows)], gaps)) / len(part)

        doubtful = sorted((worth(part), part) for part in parts if part not in tried)
        if not doubtful or doubtful[0][0] > 3 * PRICE * model.estimate.burstiness:
            break
        tried.add(part := doubtful[0][1])
        model = simplest([model, model.changed({name: resting[name] for name in part}, fixing=part).descended(model)])
    return model


def with_fewer_poles(model: Candidate) -> Candidate:
    """Later parts may explain what a pole was added for. Its lag then goes back into the dead time."""
    while model.estimate.is_finite:
        p, rivals = model.p, [model]
        last = next((name for name in ("second_inner_rate", "second_rate", "inner_rate") if name in model.free), None)
        options: list[tuple[str, dict[str, float]]] = [(last, {})] if last else []
        if p.inner_rate and p.second_rate and not p.second_inner_rate and p.inner_leak:
            options.append(("inner_rate", {"inner_rate": p.second_rate, "second_rate": 0.0}))
        for name, swapped in options:
            if model[name] * (model[DELAY] + 2) > 0.2 or any(model[zero] for zero in NUMERATOR):
                fewer = model.changed(
                    {name: 0.0, **swapped, DELAY: model[DELAY] + min(1 / model[name], model[DELAY] + 2)},
                    fixing=[last or ""],
                )
                unused = [zero for zero in NUMERATOR if zero not in fewer.numerator]
                fewer = fewer.changed(dict.fromkeys(unused, 0.0), fixing=unused).with_starts(model.starts_in_motion)
                rivals.append(fewer.descended(model))
        if (best := simplest(rivals)) is model:
            break
        model = best
    return model


def _optional(model: Candidate) -> list[str]:
    sides = [side(number, part) for number in range(1, model.log.sides + 1) for part in ("direct", "before")]
    return [*NUMERATOR, *NONLINEAR, "drift", BEFORE, *sides]
