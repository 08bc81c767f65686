"""What a user should know of a fit, in words."""

from __future__ import annotations

from collections.abc import Iterator

import numpy as np

from evocontrol.identify.tuning.candidate import Candidate
from evocontrol.identify.tuning.process import ProcessModel
from evocontrol.identify.tuning.standard import BEFORE, LOAD_STEPS, UNCLIPPED
from evocontrol.identify.tuning.uncertainty import UNTRUSTED, Doubt
from evocontrol.model.traced import input_delay


def notes_on(model: Candidate, linear: ProcessModel, doubt: Doubt, is_closed_loop: bool) -> Iterator[str]:
    yield from _on_rows(model)
    if is_closed_loop:
        yield "The input answers the readings, so the log was fitted as one taken in closed loop."
    yield from _on_parts(model, linear)
    if doubt.cause:
        yield _on_caution(model, linear, doubt)


def _on_rows(model: Candidate) -> Iterator[str]:
    log, records = model.log, model.estimate.experiment.records
    if (glitches := np.isfinite(log.logged) & ~np.isfinite(log.readings)).any():
        yield f"Readings left out as glitches: {glitches.sum():,}, the first at {log.log.times[glitches][0]:.6g} s."
    covered = sum(record.times[-1] - record.start for record in records)
    if covered < 0.9 * sum(np.ptp(log.times[part]) for part in log.stretches):
        first, last = (time * log.sample_time for time in (records[0].start, records[-1].times[-1]))
        yield f"The log is long and lively: only a part, between {first:.6g} s and {last:.6g} s, was fitted."


def _on_parts(model: Candidate, linear: ProcessModel) -> Iterator[str]:
    log, p, seconds = model.log, model.p, model.log.sample_time
    if model.starts_in_motion or len(log.experiment.records) > 1:
        yield "The plant was not at rest where the log starts or resumes, so its state there was fitted too."
    elif BEFORE in model.free and model.is_stable:
        earlier = log.unscaled_input(model[BEFORE])
        yield f"The input seems to have been {earlier:.3g} before the first row; --input-before sets it."
    if linear.integrating:
        yield "The output does not level off within the log, so the model integrates."
    if linear.unstable:
        yield "The plant is unstable. It needs its controller at all times, and an input with room to spare."
    for name, verb in (("ceiling", "tops"), ("floor", "bottoms")):
        if abs(model[name]) < UNCLIPPED:
            level = log.output_middle + log.output_half * model[name]
            yield f"The reading {verb} out at {level:.6g}. Those rows were left out; keep the setpoint clear of it."
    if p.band:
        band = p.band * log.input_halves[0]
        yield f"An input within ±{band:.3g} of 0 does nothing. Near there, the loop may creep or hunt."
    if p.drift:
        yield f"The output drifts by {p.drift * log.output_half / seconds:.3g} a second, whatever the input."
    loads = sorted((model[input_delay(name)], model[f"{name}_size"]) for name in LOAD_STEPS if model[f"{name}_size"])
    if loads:
        start = log.experiment.records[0].start
        listed = ", ".join(
            f"{size * log.input_halves[0]:+.3g} at {(start + time) * seconds:.4g} s" for time, size in loads
        )
        yield f"Something unmeasured seems to have acted as steps of the input would: {listed}."


def _on_caution(model: Candidate, linear: ProcessModel, doubt: Doubt) -> str:
    if not linear.integrating and linear.time_constants[0] < model.log.sample_time:
        return "The gains are cautious, as the response is over within a row. For brisker ones, log more often."
    best = int(doubt.bound.argmin())
    untrusted = doubt.frequencies[best:][doubt.bound[best:] > UNTRUSTED]
    where = f", and says nothing of motion quicker than {1 / untrusted[0]:.2g} s" if len(untrusted) else ""
    if doubt.cause == "misfit":
        return (
            f"The gains are cautious, as the model misses part of the response{where}. For brisker ones, log small "
            "steps up and down around the one operating point that matters, with nothing else disturbing the plant."
        )
    smooth = np.abs(model.log.moves[1]).max() < 0.2
    advice = "move the input in sharp steps" if smooth else "step the input further, or several times up and down"
    return (
        f"The gains are cautious, as the test stirred the plant little beside its noise{where}. "
        f"For brisker ones, {advice}."
    )
