"""What a tuned controller is set beside: the gains that run today, and a PID that is scheduled on the reading."""

from __future__ import annotations

from collections.abc import Mapping, Sequence
from typing import Any

import numpy as np

from evocontrol.controllers.controller import Controller
from evocontrol.controllers.diagram.family import Diagram
from evocontrol.controllers.diagram.pid import usual_filter_time
from evocontrol.controllers.pid import PI, PID, Gains, loop_gains, with_gains
from evocontrol.errors import InputError, brief, finite, positive, unknown_name
from evocontrol.identify.tuning.corner_task import UNSEEN
from evocontrol.identify.tuning.log_problem import TunedLoop
from evocontrol.linear.margins import margins
from evocontrol.model import scenarios as sets
from evocontrol.model.distributions import LogUniform
from evocontrol.model.traced import TracedProblem
from evocontrol.run.given_genes import make_controller
from evocontrol.validation.findings import Validation

WORTH_SCHEDULING = 2.0  # the ratio of the most to the least gain near the crossover
_GAIN_NAMES = ("kp", "ki", "kd", "k", "ti", "td", "tf", "b")
_LARGEST_GAIN = 1e30  # that the user may give as a present one
_SCHEDULE_POINTS = 4  # readings at which a scheduled PID has gains of its own


def listed_gains(present: Any, loops: int) -> list[dict[str, float]] | Controller | None:
    """`present`, with a dict of numbers for each loop."""
    if present is None or isinstance(present, Controller):
        return present
    listed = [present] if isinstance(present, Mapping) else present
    if not (
        isinstance(listed, Sequence) and len(listed) == loops and all(isinstance(each, Mapping) for each in listed)
    ):
        raise InputError(
            f"present must be a controller, or for each loop the gains by name, as in {{'kp': 3, 'ki': 0.04}}, "
            f"but is {brief(present)}."
        )
    return [
        {str(name).lower(): finite(value, f"The present {name}") for name, value in each.items()} for each in listed
    ]


def _gains(values: dict[str, float]) -> Gains:
    """From parallel form (kp, ki, kd) or ideal form (k, ti, td)."""
    if unknown := [name for name in values if name not in _GAIN_NAMES]:
        raise unknown_name("present gain", unknown[0], _GAIN_NAMES)
    if any(pair <= values.keys() for pair in ({"kp", "k"}, {"ki", "ti"}, {"kd", "td"})) or not values.keys() & {
        "kp",
        "k",
        "ki",
    }:
        raise InputError(
            "Give the present gains in parallel form (kp, ki, kd) or in ideal form (k, ti, td), and each once."
        )
    kp = values.get("kp", values.get("k", 0.0))
    ki = kp / positive(values["ti"], "The present ti") if "ti" in values else values.get("ki", 0.0)
    kd = kp * positive(values["td"], "The present td", or_zero=True) if "td" in values else values.get("kd", 0.0)
    tf = positive(values.get("tf", usual_filter_time(kp, kd)), "The present tf", or_zero=True)
    if max(map(abs, gains := Gains(kp, ki, kd, tf, values.get("b", 1.0)))) > _LARGEST_GAIN:
        raise InputError(f"The present gains must be within ±{_LARGEST_GAIN:g}.")
    return gains


def present_controller(
    present: list[dict[str, float]] | Controller, loops: Sequence[TunedLoop], problem: TracedProblem, family: PI
) -> Controller:
    """If the family has a named form, the gains are the numbers that are typed into that block."""
    if isinstance(present, Controller):
        return present
    pairs = [(loop.named("y"), loop.named("u")) for loop in loops]
    if family.form:
        prefixes = [f"{signal}." * bool(loops[1:]) for signal, _ in pairs]
        genes = {
            prefix + name: value for prefix, own in zip(prefixes, present, strict=True) for name, value in own.items()
        }
        return make_controller(problem, PID(loops=tuple(pairs), form=family.form), genes)
    form, candidate = with_gains(problem.interface, dict(zip(pairs, map(_gains, present), strict=True)))
    return form.controller(candidate)


def standing(problem: TracedProblem, controller: Controller, verdict: Validation) -> dict[str, Any]:
    """A controller's cost, and its margins on the nominal plant and at their worst, as plain data."""
    spread = margins(problem, controller, sets.draw(problem, UNSEEN, np.random.default_rng(0)))
    is_stable = bool(spread.stable.all())
    return {
        "feasible": verdict.feasible,
        "missed": [finding.label for finding in verdict.missed],
        "cost": verdict.cost,
        "stable_share": float(spread.stable.mean()),
        "nominal_peak_sensitivity": float(margins(problem, controller).peak_sensitivity[0]),
        "peak_sensitivity": float(spread.peak_sensitivity.max()),
        **{
            name: float(getattr(spread, name).min()) * is_stable
            for name in ("gain_margin", "phase_margin", "delay_margin")
        },
    }


def loop_gains_at(loop: TunedLoop) -> np.ndarray:
    """The plant's gain near the crossover, at each operating point."""
    crossover = np.array([1 / loop.response])
    return np.array([abs(point.model.response(crossover)[0]) for point in loop.fit.points])


def scheduled_start(problem: TracedProblem, loop: TunedLoop, fixed: Controller) -> tuple[Diagram, Controller] | None:
    """If the gain varies much: the scheduled family, and the fixed gains raised where the plant has less."""
    gains = loop_gains_at(loop)
    if not loop.is_scheduled or gains.max() < WORTH_SCHEDULING * gains.min():
        return None
    outputs = np.array([point.output for point in loop.fit.points])
    places = np.linspace(0, len(outputs) - 1, _SCHEDULE_POINTS)
    digits = 2 - int(np.floor(np.log10(np.abs(np.diff(outputs)).min() + 1e-300)))
    points = np.sort(np.round(np.interp(places, np.arange(len(outputs)), outputs), digits)).tolist()
    if len(set(points)) < len(points):
        return None
    own = next(iter(loop_gains(fixed).values()))
    terms = "pid" if own.kd else "pi"

    def scheduled_pid(f: Any, b: Any) -> list[Any]:
        return [
            b.pid(
                "pid",
                f.y_setpoint,
                f.y,
                terms=terms,
                schedule=(f.y, points),
                b=own.b,
                **({"tf": own.tf} if own.kd else {}),
            )
        ]

    # Each point must also do for the plant half-way to its neighbours.
    near = np.abs(np.arange(len(outputs))[:, None] - places) <= (places[1] + 1) / 2 + 0.5
    factors = (gains.max() / (gains[:, None] * near).max(axis=0))[:: 1 if outputs[-1] > outputs[0] else -1]
    genes = {f"pid.k{term}": (getattr(own, f"k{term}") * factors).tolist() for term in terms}
    ranges = {name: _around(values) for name, values in genes.items()}
    diagram = Diagram(scheduled_pid, ranges)
    return diagram, make_controller(problem, diagram, genes)


def _around(values: list[float]) -> Any:
    low, high = min(map(abs, values)) / 5, max(map(abs, values)) * 5
    return 0.0 if not high else LogUniform(low, high) if values[0] > 0 else (-high, -low)
