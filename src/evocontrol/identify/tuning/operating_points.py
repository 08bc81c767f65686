"""A fitted model at the operating points of its log."""

from __future__ import annotations

from dataclasses import dataclass

import numpy as np

from evocontrol.identify.tuning import standard
from evocontrol.identify.tuning.candidate import Candidate
from evocontrol.identify.tuning.process import ProcessModel, SidePath
from evocontrol.identify.tuning.standard import BEFORE, DELAY, INPUT_CURVE, NUMERATOR, OUTPUT_CURVE, side
from evocontrol.model.traced import input_delay

POINTS = 7  # odd, so that one is the middle


@dataclass(frozen=True)
class OperatingPoint:
    input: float
    output: float
    model: ProcessModel


def is_nonlinear(model: Candidate) -> bool:
    return any(model[name] for name in (*INPUT_CURVE, *OUTPUT_CURVE, *standard.SLOPES))


def levels_reached(model: Candidate) -> tuple[float, float]:
    """The range of the main section's level in the log. Quick moves of the input leave it narrower than the input's."""
    plain = dict.fromkeys(("offset", "drift", *NUMERATOR, *OUTPUT_CURVE), 0.0)
    plain |= {side(number, "direct"): 0.0 for number in range(1, model.log.sides + 1)}
    bare = model.changed(plain | {"gain": 1.0, "ceiling": np.inf, "floor": -np.inf}).estimate
    levels = bare.experiment.linearise(bare.values, [])[0][bare.experiment.points.is_read]
    return float(levels.min()), float(levels.max())


def operating_point(model: Candidate, scaled_input: float, reached: tuple[float, float]) -> OperatingPoint:
    """Held by this input. Beyond the levels that were `reached`, the plant is taken to be as at the nearest."""
    log, p, seconds = model.log, model.p, model.log.sample_time
    drive, input_slope = standard.shaped(scaled_input, p)
    level = float(np.clip(drive, *reached)) if model.is_stable else 0.0
    shown, output_slope = standard.curve(level, [model[name] for name in OUTPUT_CURVE])
    rates = [float(rate) / seconds for rate in standard.rates_at(level, p)]
    is_twice = p.inner_leak == 0
    # An integrator has no rate of its own, so those that it was fitted with go into its gain.
    absorbed = (rates[0] if p.leak == 0 else 1.0) * (rates[1] if is_twice else 1.0)
    gain = p.gain * absorbed
    numerator = [p.lead * (rates[1] if is_twice else 1.0), p.bypass, p.second_lead]
    lead, bypass, second_lead = (coefficient / (gain or 1e-100) for coefficient in numerator)
    lags = [1 / rate if rate else 0.0 for rate in rates]
    sides = tuple(
        SidePath(
            str(log.log.input_sources[log.order[number]]),
            model[input_delay(side(number))] * seconds,
            seconds / model[side(number, "rate")],
            float(model[side(number, "load")] / input_slope * log.input_halves[0] / log.input_halves[number]),
            float(model[side(number, "direct")] * log.output_half / log.input_halves[number]),
        )
        for number in range(1, log.sides + 1)
    )
    linear = ProcessModel(
        float(gain * input_slope * output_slope * log.output_half / log.input_halves[0]),
        model[DELAY] * seconds,
        lags[0] if p.leak else None,
        lags[1] * (not is_twice),
        second_lag=lags[2],
        second_inner_lag=lags[3],
        lead=lead,
        bypass=bypass,
        second_lead=second_lead,
        twice=is_twice,
        unstable=p.leak < 0,
        sides=sides,
    )
    output = float(np.nanmedian(log.readings[:: -(-len(log.readings) // 10_000)]))
    if model.is_stable:
        steady = p.offset + p.drift * log.times[-1] / 2 + p.gain * (shown + output_slope * (drive - level))
        output = log.output_middle + log.output_half * float(steady)
    return OperatingPoint(log.unscaled_input(scaled_input), output, linear)


def resting_input(model: Candidate) -> float:
    """That holds an integrator still, or that held any other plant before the log."""
    if abs(model[BEFORE] - model.p.band_centre) <= model.p.band:
        return 0.0
    return model.log.unscaled_input(model[BEFORE])
