"""From the user's problem to its graphs."""

from __future__ import annotations

import math
from collections.abc import Mapping, Sequence
from numbers import Real
from typing import TYPE_CHECKING, Any

import numpy as np

from evocontrol.errors import InputError
from evocontrol.model.distributions import Quantity
from evocontrol.model.frame import Frame
from evocontrol.model.hardware import noise_distribution
from evocontrol.model.interface import Input, Interface
from evocontrol.model.names import by_name, function_name, one_for_each
from evocontrol.model.picture import trace_picture
from evocontrol.model.scenarios import checked_values
from evocontrol.model.scoring import trace_scoring
from evocontrol.model.specs import Judged
from evocontrol.model.traced import MAX_PERIOD, Contact, TracedProblem
from evocontrol.trace.blame import Located
from evocontrol.trace.derivatives import jacobian
from evocontrol.trace.graph import Graph
from evocontrol.trace.kept import any_writes, forget_writes
from evocontrol.trace.named import Named
from evocontrol.trace.tracer import call, trace

if TYPE_CHECKING:
    from evocontrol.model.problem import Problem


def trace_problem(problem: Problem) -> TracedProblem:
    own = problem.plant.sample_time
    if own is not None and not math.isclose(own, problem.dt, rel_tol=1e-6):
        raise InputError(
            f"The system's sample time is {own:g} s, but the problem's dt is {problem.dt:g} s. "
            f"Give dt={own:g}, or use the continuous system."
        )
    forget_writes()
    traced = _trace_with_fewest_built_in(problem)
    # One function may read what another leaves behind, which shows only once the writer has been traced.
    return _trace(problem, traced.built_in) if any_writes() else traced


def _trace_with_fewest_built_in(problem: Problem) -> TracedProblem:
    """Keep every param as a signal, so that scenarios can vary it, unless the user's code needs the number."""
    try:
        return _trace(problem, ())
    except Located:
        varied = {name for case in problem.cases or () for name in case}
        for spec in filter(None, [problem.minimize, *(requirement.spec for requirement in problem.require)]):
            varied.update(name for part in spec.parts() if isinstance(part, Judged) for name in part.fixed or ())
        plain = [k for k, value in problem.plant.params.items() if isinstance(value, Real) and k not in varied]
        if not plain:
            raise
    result = _trace(problem, tuple(plain))
    for name in plain:
        try:
            result = _trace(problem, tuple(other for other in result.built_in if other != name))
        except InputError:
            continue
    return result


def _trace(problem: Problem, built_in: tuple[str, ...]) -> TracedProblem:
    plant, frame = problem.plant, Frame(problem, built_in)
    sensors, actuators = list(plant.sensors.values()), list(plant.inputs.values())

    def reading(values: Sequence[Any], shares: Sequence[Any]) -> list[Any]:
        noisy = _with_noise([sensor.noise for sensor in sensors], values, shares)
        return [
            np.floor(value / sensor.resolution + 0.5) * sensor.resolution if sensor.resolution else value
            for value, sensor in zip(noisy, sensors, strict=True)
        ]

    interface = _interface(problem)
    dynamics = frame.trace(lambda *arguments: plant.dynamics(*frame.view(*arguments)[:4]))
    sensing = frame.trace(lambda *arguments: plant.measure(*frame.view(*arguments)[:4]))
    for trial in problem.trials:
        if trial.traced.interface != interface:
            raise InputError(f"Trial {trial.name!r} must have the problem's dt, sensors, features and inputs.")
    return TracedProblem(
        name=problem.name,
        interface=interface,
        steps=problem.steps,
        discrete=plant.discrete,
        substeps=problem.substeps,
        rank=problem.rank,
        stop_at=problem.stop_at,
        pass_rate=problem.pass_rate,
        states=tuple(plant.states),
        params=tuple(frame.params),
        units=dict(plant.units),
        quantities=tuple(frame.quantities),
        built_in=built_in,
        draw=frame.draw,
        cases=tuple(checked_values(case, list(frame.quantities), "cases") for case in problem.cases or ()),
        redraw_periods=tuple(frame.redrawn.values()),
        schedule=frame.schedule,
        dynamics=dynamics,
        dynamics_with_friction=_dynamics_with_friction(frame) if plant.frictions else None,
        contacts=tuple(
            Contact(list(plant.states).index(f.speed), float(f.breakaway)) for f in plant.frictions.values()
        ),
        copies=frame.copies,
        slow_sensors=_slow_sensors(problem),
        sensing=sensing,
        reading=trace(reading, len(sensors), len(sensors)),
        disturbing=trace(
            lambda values, shares: _with_noise([actuator.noise for actuator in actuators], values, shares),
            len(actuators),
            len(actuators),
        ),
        resolutions=tuple(float(sensor.resolution) for sensor in sensors),
        deadbands=tuple(float(actuator.deadband) for actuator in actuators),
        scoring=trace_scoring(frame, sensing),
        trials=tuple(trial.traced for trial in problem.trials),
        picture=trace_picture(plant.picture, frame),
    )


def _dynamics_with_friction(frame: Frame) -> Graph:
    plant, count = frame.plant, len(frame.plant.frictions)
    graph = frame.trace(lambda *arguments: plant.dynamics(*frame.view(*arguments[:5])[:4], arguments[5]), count)
    quantities = frame.draw([0.5] * len(frame.quantities))
    start = [0.0, 0.0], quantities, [0.5] * len(frame.redrawn), quantities[: len(plant.states)]
    pushes = jacobian(graph, 5)(*start, [0.0] * len(plant.inputs), [0.0] * count)
    for n, (name, friction) in enumerate(plant.frictions.items()):
        row = list(plant.states).index(friction.speed)
        if not graph.used(5, [row])[n] or pushes[row * count + n] > 0:
            raise InputError(
                f"Friction {name!r} does not slow {friction.speed!r}. "
                f"In {function_name(plant.f)}, subtract p.{name} from the force that drives it."
            )
    inputs = len(plant.inputs)
    return trace(lambda *a: graph(*a[:4], a[4][:inputs], a[4][inputs:]), *graph.arguments[:4], inputs + count)


def _slow_sensors(problem: Problem) -> tuple[tuple[int, int], ...]:
    found = []
    for place, (name, sensor) in enumerate(problem.plant.sensors.items()):
        steps = min(max((sensor.sample_time or 0.0) / problem.dt, 1.0), MAX_PERIOD + 1)
        if not math.isclose(steps, round(steps), rel_tol=1e-6):
            raise InputError(
                f"The sample_time of sensor {name!r}, {sensor.sample_time:g} s, is {steps:.4g} steps of "
                f"{problem.dt:g} s. It must be a whole number of them. Change it, or dt."
            )
        found += [(place, round(steps))] * (round(steps) > 1)
    if math.lcm(*(every for _, every in found)) > MAX_PERIOD:
        raise InputError(
            f"The sensors must all sample together at least once in {MAX_PERIOD:,} steps of {problem.dt:g} s. "
            "Use a longer dt, or sample times that are multiples of one another."
        )
    return tuple(found)


def _with_noise(noises: Sequence[Quantity], values: Sequence[Any], shares: Sequence[Any]) -> list[Any]:
    return [
        value if noise is None else value + noise.quantile(share)
        for noise, value, share in zip(map(noise_distribution, noises), values, shares, strict=True)
    ]


def default_features(
    sensors: Sequence[str], readings: Sequence[Any], setpoints: Sequence[str], targets: Sequence[Any]
) -> dict[str, Any]:
    features = dict(zip(sensors, readings, strict=True))
    for name, target in zip(setpoints, targets, strict=True):
        features.setdefault(f"{name}_setpoint", target)
        if name in sensors:
            features.setdefault(f"{name}_error", target - features[name])
    return features


def _interface(problem: Problem) -> Interface:
    sensors, setpoints = list(problem.plant.sensors), list(problem.setpoints)
    names: list[str] = []

    def featurize(readings: Sequence[Any], targets: Sequence[Any]) -> list[Any]:
        y, r = Named("sensor", sensors, list(readings)), Named("setpoint", setpoints, list(targets))
        if problem.features is None:
            features = default_features(sensors, readings, setpoints, targets)
        else:
            features = call(problem.features, y, r)
            if not isinstance(features, Mapping) or not features:
                raise InputError("features(y, r) must return a dict of named signals, such as {'error': r.x - y.x}.")
        names[:] = by_name(features, "What features(y, r) returns")
        return one_for_each(features, names, problem.features, "feature", "Give one number for each name.")

    rng = np.random.default_rng(0)
    points = [(rng.normal(size=len(sensors)).tolist(), rng.normal(size=len(setpoints)).tolist()) for _ in range(3)]
    graph = trace(featurize, len(sensors), len(setpoints), check=points)
    inputs = []
    for name, actuator in problem.plant.inputs.items():
        low, high = (float(end) if np.isfinite(end) else None for end in actuator.bounds)
        start, safe = (float(np.clip(value or 0.0, *actuator.bounds)) for value in (actuator.start, actuator.safe))
        inputs.append(Input(name, low, high, actuator.rate and float(actuator.rate), start, safe))
    return Interface(problem.dt, tuple(sensors), tuple(setpoints), tuple(names), tuple(inputs), graph)
