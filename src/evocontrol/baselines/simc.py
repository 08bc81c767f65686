"""Skogestad's SIMC rule (2003): reduce the plant by the half rule, then ask for a first-order closed loop."""

from __future__ import annotations

from typing import NamedTuple

import numpy as np

from evocontrol.baselines.paths import Path, TimeConstantForm, parallel
from evocontrol.errors import InputError

_LEAST_DAMPING = 0.5  # of a pair of poles that is to pass for two lags
_MINOR = 0.2  # of the slowest lag
_ENDLESS = 1e9  # dead times; an integrator is taken as a lag this long
_PASSES = 3  # of the reduction, which depends on the delay that it gives


class HalfRuleModel(NamedTuple):
    gain: float
    first: float
    second: float
    delay: float


def half_rule(factors: TimeConstantForm, order: int) -> HalfRuleModel:
    """Keep the `order` slowest lags. Half of the next goes to the last one kept, and all else to the delay."""
    factors.check_integrators(order)
    sizes = np.abs(factors.lags)
    if ((factors.lags.real < _LEAST_DAMPING * sizes) & (sizes > _MINOR * sizes.max(initial=0))).any():
        raise InputError("the plant rings, and the rule is for lags and dead time")
    leads, endless = factors.leads.real, _ENDLESS * (factors.delay + sizes.sum())
    effective = factors.delay
    # How a lead is absorbed depends on the effective delay, which depends on how the leads were absorbed.
    for _ in range(_PASSES):
        lags = [endless] * factors.integrators + factors.lags.real.tolist()
        gain = factors.gain * endless**factors.integrators
        for lead in sorted(leads[leads > 0], reverse=True):
            gain *= _absorb(lead, lags, effective)
        lags = [*sorted(lags, reverse=True), *[0.0] * (order + 1)]
        effective = factors.delay - leads[leads < 0].sum() + lags[order] / 2 + sum(lags[order + 1 :])
        lags[order - 1] += lags[order] / 2
    return HalfRuleModel(gain, lags[0], lags[1] if order > 1 else 0.0, effective)


def _absorb(lead: float, lags: list[float], delay: float) -> float:
    """Cancel a lead against a neighbouring lag by the paper's rules T1 to T3. Returns the factor on the gain."""
    slower = min((lag for lag in lags if lag >= lead), default=None)
    faster = max((lag for lag in lags if lag < lead), default=0.0)
    if slower is None or lead < min(slower / lead, 1.6) * faster:
        if faster:
            lags.remove(faster)
        return max(lead / max(faster, delay), 1.0)
    lags.remove(slower)
    if lead >= 5 * delay:
        return lead / slower
    shortened = min(slower, 5 * delay)
    lags.append(shortened - lead)
    return shortened / slower


def gains(path: Path, derivative: bool, slowness: float = 1.0) -> tuple[float, ...]:
    """`slowness` is the closed loop's time constant over the effective delay; the rule says 1."""
    model = half_rule(path.factors, 2 if derivative else 1)
    response = (1 + slowness) * model.delay
    gain, integral, lead = model.first / (model.gain * response), min(model.first, 4 * response), model.second
    if path.factors.integrators == 2:
        gain, lead = gain * lead / (4 * response), 4 * response
    if not integral:  # pure dead time takes integral action alone
        return 0.0, 1 / (model.gain * response), 0.0, 0.0, 1.0
    # The rule gives the series form.
    return parallel(gain * (1 + lead / integral), integral + lead, lead * integral / (integral + lead))
