"""A tuning's fit, as text and as the plain data that its run folder keeps."""

from __future__ import annotations

import math
from collections.abc import Mapping, Sequence
from dataclasses import asdict
from typing import Any

from evocontrol.identify.tuning.log_problem import TunedLoop
from evocontrol.identify.tuning.loop_fit import Fit
from evocontrol.identify.tuning.loop_log import LoopLog
from evocontrol.identify.tuning.process import SidePath
from evocontrol.validation.wording import table

Row = tuple[str, str]


def details(logs: Sequence[LoopLog], loops: Sequence[TunedLoop], notes: Sequence[str]) -> dict[str, Any]:
    """The first loop's stand at the top, and a second loop's under "second_loop"."""
    log = logs[0].log
    first, *others = (_of_loop(*pair) for pair in zip(logs, loops, strict=True))
    clock = f"time from {log.time_source} ({log.time_unit})" if log.time_source else log.time_unit
    rows = [("Log", f"{len(log.times):,} rows over {log.times[-1]:.6g} s; {clock}")]
    rows += [row for pair in zip(logs, loops, strict=True) for row in _rows(*pair)]
    settings, notes = loops[0].settings, [*log.notes, *notes]
    notes += dict.fromkeys(f"{loop.named('y')}: " * bool(loop.tag) + note for loop in loops for note in loop.fit.notes)
    rows += [
        ("Sample time", f"{settings.dt:g} s ({settings.dt_source}; --dt sets it)"),
        *(("Note", note) for note in notes),
    ]
    first["fit"]["text"] = "\n".join(f"{label:<14}{text}" for label, text in rows)
    first["log"] = {
        "rows": len(log.times),
        "time": str(log.time_source or ""),
        "input": str(logs[0].input),
        "output": str(logs[0].output),
        "time_unit": log.time_unit,
        "notes": notes,
    }
    return first | ({"second_loop": others[0]} if others else {})


def _of_loop(log: LoopLog, loop: TunedLoop) -> dict[str, Any]:
    fit, model = loop.fit, loop.fit.model
    return {
        "model": {
            **{name: value for name, value in asdict(model).items() if name != "sides"},
            "text": str(model),
            "kind": model.kind,
            "time_constants": list(model.time_constants),
            "integrating": model.integrating,
            "damping": model.damping,
            "zeros": [[zero.real, zero.imag] for zero in model.zeros.tolist()],
            "other_inputs": list(map(asdict, model.sides)),
            "rms_error": fit.rms_error,
            "fit": fit.percent,
            "noise": fit.noise,
            "spread": asdict(fit.spread),
        },
        "settings": asdict(loop.settings),
        "fit": {
            **{name: getattr(fit, name).tolist() for name in ("times", "inputs", "measured", "fitted")},
            "input": str(log.input),
            "output": str(log.output),
            "text": "",
            "is_predicted": fit.is_predicted,
            "frequencies": fit.doubt.frequencies.tolist(),
            "error_bound": fit.doubt.bound.tolist(),
            "operating_inputs": [point.input for point in fit.points],
            "operating_gains": [point.model.gain for point in fit.points],
        },
    }


def _rows(log: LoopLog, loop: TunedLoop) -> list[Row]:
    fit, settings, u, y = loop.fit, loop.settings, loop.named("u"), loop.named("y")
    model, spread = fit.model, fit.spread
    ranges = {"gain": spread.gain, "lag": spread.lag, "inner lag": spread.inner_lag, "dead time": spread.dead_time}
    spreads = [f"{name} {ends[0]:.3g} to {ends[1]:.3g}" for name, ends in ranges.items() if ends]
    if fit.doubt.shelf:
        spreads.append(f"up to {1 + fit.doubt.shelf:.2g} times the gain above {fit.doubt.shelf_frequency:.3g} rad/s")
    described = f"{model.kind}: {model}" + (f", damping {model.damping:.2f}" if model.underdamped else "")
    if model.lag and model.inner_lag:  # the spread is of these two, and not of the time constants
        described += f", which has a lag of {model.lag:.4g} and an inner lag of {model.inner_lag:.4g}"
    how = "predicting each reading, as no simulation stays on this log" if fit.is_predicted else "simulation"
    low, high = settings.limits
    return [
        ("Signals", f"input {u} is {log.input}; output {y} is {log.output}"),
        ("Model", described),
        *_over_the_range(fit, u),
        *(("Other input", _side(path, fit, u)) for path in model.sides),
        ("RMS error", f"{fit.rms_error:.3g}, with noise of {fit.noise:.3g}: a fit of {fit.percent:.1f}%, by {how}"),
        ("Spread", "; ".join(spreads)),
        ("Tuned around", f"{u} = {settings.input:.6g}, {y} = {settings.output:.6g}"),
        ("Limits", f"{low:g} to {high:g} ({settings.limits_source}; --limits sets them)"),
        *([] if loop.tag else _reach(log, loop)),
        (
            "On a fault",
            f"{u} = {settings.safe:g}" + ", since 0 is outside the limits" * bool(model.lag and settings.safe),
        ),
    ]


def _reach(log: LoopLog, loop: TunedLoop) -> list[Row]:
    if loop.fit.model.integrating or loop.fit.model.unstable:
        return []
    low, high = sorted(map(loop.fit.at, loop.settings.limits))
    text = f"within those limits, y can be held from {low:.4g} to {high:.4g}"
    if max(log.output_middle - low, high - log.output_middle) > 1.5 * log.output_half:
        least, most = log.output_middle - log.output_half, log.output_middle + log.output_half
        text += f", if the model holds beyond the logged {least:.4g} to {most:.4g}"
    return [("Reach", text)]


def _over_the_range(fit: Fit, u: str) -> list[Row]:
    if len(fit.points) == 1:
        return []
    shown = fit.points[:: len(fit.points) // 2]
    parts = [
        f"at {u} = {point.input:.4g}, gain {point.model.gain:.3g}"
        + (
            f" and lag {point.model.lag:.3g}"
            if point.model.lag != fit.model.lag or shown[0].model.lag != fit.model.lag
            else ""
        )
        for point in shown
    ]
    return [("Range", "; ".join(parts))]


def _side(path: SidePath, fit: Fit, u: str) -> str:
    worth = path.load + (0.0 if fit.model.integrating else path.direct / fit.model.gain)
    return (
        f"{path.name}: one unit acts as {worth:.3g} of {u} does, after a dead time of {path.dead_time:.3g} s "
        f"and a lag of {path.lag:.3g} s"
    )


def comparison(standings: Mapping[str, Mapping[str, Any]]) -> list[list[str]]:
    """Rows of a table, under their headings, of controllers on the same model."""

    def number(value: Any, form: str) -> str:
        return format(float(value), form) if math.isfinite(float(value)) else "no limit" if float(value) > 0 else "-"

    rows = [
        [
            "On the fitted model",
            "Cost",
            "Ms, nominal",
            "Ms, worst",
            "Gain margin",
            "Phase margin",
            "Delay margin",
            "Specs",
        ]
    ]
    for title, own in standings.items():
        is_stable, nominal = own["stable_share"] == 1, float(own["nominal_peak_sensitivity"])
        worst = [
            number(own["peak_sensitivity"], ".3g"),
            "×" + number(own["gain_margin"], ".3g"),
            number(own["phase_margin"], ".0f") + "°",
            number(own["delay_margin"], ".3g") + " s",
        ] if is_stable else [f"unstable on {1 - own['stable_share']:.0%}", "-", "-", "-"]  # fmt: skip
        specs = "met" if own["feasible"] else "misses " + ", ".join(label.partition("(")[0] for label in own["missed"])
        cost = f"{float(own['cost']):.6g}"
        rows.append(
            [
                title,
                cost,
                f"{nominal:.3g}" if math.isfinite(nominal) else "unstable",
                *(cell.replace("×no", "no") for cell in worst),
                specs,
            ]
        )
    return rows


def comparison_text(details: Mapping[str, Any]) -> str:
    parts = [table(details["comparison"])] if "comparison" in details else []
    if scheduled := details.get("scheduled"):
        parts.append(f"{scheduled['text']}\n\n{scheduled['law']}")
    return "\n\n".join(parts)
