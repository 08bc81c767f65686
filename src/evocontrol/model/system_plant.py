"""What `Plant` takes, from a system of python-control or SciPy and the hardware around it."""

from __future__ import annotations

import dis
from collections.abc import Callable, Mapping, Sequence
from dataclasses import replace
from itertools import compress
from typing import Any

import numpy as np

from evocontrol.errors import InputError, unknown_name
from evocontrol.model.delay_matrix import is_matrix, with_delays
from evocontrol.model.delayed import Delayed
from evocontrol.model.distributions import Distribution
from evocontrol.model.hardware import Actuator, Sensor
from evocontrol.model.names import by_name, devices, one_for_each
from evocontrol.model.schedules import Schedule
from evocontrol.model.systems import System
from evocontrol.trace.arrays import fillable
from evocontrol.trace.graph import Graph
from evocontrol.trace.named import Named
from evocontrol.trace.reach import Reach
from evocontrol.trace.tracer import call, trace

LOAD = "load"


def _overriding(defaults: Mapping[str, Any], given: Mapping[str, Any], kind: str) -> dict[str, Any]:
    if unknown := [name for name in given if name not in defaults]:
        raise unknown_name(kind, unknown[0], defaults)
    return {**defaults, **given}


def plant_arguments(
    system: System,
    hardware: Mapping[str, Any],
    params: Mapping[str, Any],
    states: Mapping[str, Any],
    inputs: Mapping[str, Actuator],
    sensors: Mapping[str, Sensor],
) -> dict[str, Any]:
    """What `Plant` takes. `hardware` holds settings that every actuator gets, each one value or a dict by name."""
    actuators = _overriding(dict.fromkeys(system.inputs, Actuator()), devices(inputs, "inputs", Actuator), "input")
    copies: dict[str, Delayed] = {}
    if is_matrix(hardware["delay"]):
        (system, copies), hardware = with_delays(system, hardware["delay"]), {**hardware, "delay": None}
    for setting, value in hardware.items():
        each = value if isinstance(value, Mapping) else dict.fromkeys(actuators, value)
        for name, own in _overriding(dict.fromkeys(actuators), each, "input").items():
            actuators[name] = actuators[name] if own is None else replace(actuators[name], **{setting: own})
    loaded = len(actuators) == 1 and LOAD not in (*system.params, *system.states)
    defaults, params = {**system.params, **({LOAD: 0.0} if loaded else {})}, by_name(params, "params")
    chosen = _overriding(dict.fromkeys(system.outputs, Sensor()), devices(sensors, "sensors", Sensor), "output")
    if not system.matrices and params.keys() - defaults.keys():
        # An nlsys may read params that it does not declare, as with params.get("g", 9.81), and so may a sensor.
        read = _params_read(system, {**defaults, **params}, [sensor.read for sensor in chosen.values()])
        defaults |= {name: value for name, value in params.items() if name in read}
    params = _overriding(defaults, params, "param")
    starts = _overriding(dict.fromkeys(system.states, 0.0), by_name(states, "states"), "state")
    size = len(system.states)

    # A direct term needs this sample's input, which is not known yet when the sensors are read. Where a delay stands
    # before or after it, one sample of that delay becomes a state, and the system is exact.
    held_inputs, held_outputs = _delays_on_direct_terms(system, params, actuators | copies, chosen)
    before = {name: float(np.clip(each.start or 0.0, *each.bounds)) for name, each in actuators.items()}
    before |= {name: before[copy.source] for name, copy in copies.items()}
    for name in held_inputs:
        starts[f"{name}_delayed"] = before[name]
        group: dict[str, Any] = copies if name in copies else actuators
        group[name] = _a_sample_sooner(group[name], system.dt)
    # An actuator's delay is its copies' too, so they make up for the sample that has gone.
    for name, copy in copies.items():
        if copy.source in held_inputs:
            copies[name] = replace(copy, delay=copy.delay + system.dt)
    params |= copies

    def arriving(name: str, u: Named, p: Named) -> Any:
        return p[name] if name in copies else u[name]

    def arguments(t: Any, x: Named, u: Named, p: Named) -> tuple[Any, ...]:
        values = [x[f"{name}_delayed"] if name in held_inputs else arriving(name, u, p) for name in system.inputs]
        applied = Named("input", system.inputs, values)[:]
        return t, x[:size], applied + p[LOAD] if loaded else applied, dict(Named.items(p))

    def outputs(t: Any, x: Named, u: Named, p: Named) -> dict[str, Any]:
        values = call(system.output, *arguments(t, x, u, p))
        values = one_for_each(values, system.outputs, system.output, "output", "Return one for each.")
        return dict(zip(system.outputs, values, strict=True))

    def f(t: Any, x: Named, u: Named, p: Named) -> list[Any]:
        moved = call(system.update, *arguments(t, x, u, p))
        present = outputs(t, x, u, p) if held_outputs else {}
        return [
            *one_for_each(moved, system.states, system.update, "state", "Return one for each."),
            *(arriving(name, u, p) for name in held_inputs),
            *(present[name] for name in held_outputs),
        ]

    def reader(name: str) -> Callable[..., Any]:
        def read(t: Any, x: Named, u: Named, p: Named) -> Any:
            return x[f"{name}_delayed"] if name in held_outputs else outputs(t, x, u, p)[name]

        return read

    if held_outputs:
        given = _typical("param", params | {name: before[name] for name in copies})
        first = outputs(0.0, _typical("state", starts), _typical("input", before), given)
        starts |= {f"{name}_delayed": float(first[name]) for name in held_outputs}
        chosen |= {name: _a_sample_sooner(chosen[name], system.dt) for name in held_outputs}
    f.__name__ = system.name
    return {
        "f": f,
        "states": starts,
        "inputs": actuators,
        "sensors": {name: replace(s, read=s.read or reader(name)) for name, s in chosen.items()},
        "params": params,
        "discrete": bool(system.dt),
    }


def _typical(kind: str, values: Mapping[str, Any]) -> Named:
    """Each distribution as its median, and each schedule as 0."""
    medians = (float(v.quantile(0.5)) if isinstance(v, Distribution) else v for v in values.values())
    return Named(kind, values, [0.0 if isinstance(value, Schedule) else value for value in medians])


class _NotingDict(dict[str, Any]):
    """Params that note which of them are asked for."""

    def __init__(self, values: Mapping[str, Any], asked: set[str]) -> None:
        super().__init__(values)
        self._asked = asked

    def __getitem__(self, name: str) -> Any:
        self._asked.add(name)
        return super().__getitem__(name)

    def get(self, name: str, default: Any = None) -> Any:
        self._asked.add(name)
        return super().get(name, default)


def _traced(system: System, function: Callable[..., Any], params: Mapping[str, Any], asked: set[str]) -> Graph | None:
    """One function of an nlsys, of (t, x, u, varying params). If it cannot be traced, its problem will say why."""
    varying = [name for name, value in params.items() if isinstance(value, Distribution | Schedule)]

    def flat(t: list[Any], x: list[Any], u: list[Any], values: list[Any]) -> Any:
        noting = _NotingDict({**params, **dict(zip(varying, values, strict=True))}, asked)
        result = call(function, t[0], *(fillable(np.array(vector, object)) for vector in (x, u)), noting)
        return np.ravel(np.array(result, object))

    try:
        return trace(flat, 1, len(system.states), len(system.inputs), len(varying))
    except InputError:
        return None


def _params_read(system: System, params: Mapping[str, Any], readers: Sequence[Any]) -> set[str]:
    """The names that the functions ask for, and those that they spell out, perhaps on a branch that is not taken."""
    asked: set[str] = set()
    codes = Reach([system.update, system.output]).codes
    for function in (system.update, system.output):
        _traced(system, function, params, asked)
    if any(step.opname == "DICT_MERGE" for code in codes for step in dis.get_instructions(code)):
        # With **params, they go on to be arguments or attributes.
        asked.update(name for code in codes for name in (*code.co_varnames, *code.co_names))
    asked.update(constant for code in codes for constant in code.co_consts if isinstance(constant, str))
    return asked | Reach(readers).names


def _delays_on_direct_terms(
    system: System,
    params: Mapping[str, Any],
    actuators: Mapping[str, Actuator | Delayed],
    sensors: Mapping[str, Sensor],
) -> tuple[list[str], list[str]]:
    """The inputs, and then the outputs, of a discrete system's direct terms that can be a sample or more late."""
    hardware: list[Actuator | Delayed | Sensor] = [*actuators.values(), *sensors.values()]
    if not (system.dt and any(device.delay for device in hardware)):
        return [], []
    if system.matrices:
        direct = system.matrices.D != 0
    elif (graph := _traced(system, system.output, params, set())) and len(graph.outputs) == len(sensors):
        direct = np.array([graph.used(2, [row]) for row in range(len(sensors))])
    else:
        return [], []

    def is_late(device: Actuator | Delayed | Sensor) -> bool:
        if system.dt is True and device.delay:
            raise InputError("A system with a direct term and a delay must state its sample time. Give it as dt=.")
        delay = device.delay
        longest = max(map(delay.quantile, np.linspace(0.01, 0.99, 50))) if isinstance(delay, Distribution) else delay
        return bool(longest > 0.999 * system.dt)

    is_held = [column.any() and is_late(device) for column, device in zip(direct.T, actuators.values(), strict=True)]
    others = zip(sensors.items(), direct[:, np.logical_not(is_held)], strict=True)
    outputs = [name for (name, sensor), row in others if row.any() and not sensor.read and is_late(sensor)]
    return list(compress(actuators, is_held)), outputs


def _a_sample_sooner(device: Any, dt: float) -> Any:
    def shortened(delay: Any) -> Any:
        return np.maximum(delay - dt, 0.0)

    delay = device.delay
    return replace(device, delay=delay.map(shortened) if isinstance(delay, Distribution) else float(shortened(delay)))
