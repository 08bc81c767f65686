"""The parts of a plant, from a system of python-control or SciPy."""

from __future__ import annotations

import re
from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass, field, replace
from numbers import Real
from typing import Any

import numpy as np

from evocontrol.errors import InputError, unknown_name
from evocontrol.model.hardware import Actuator, Sensor
from evocontrol.model.plant import by_name, devices, one_for_each
from evocontrol.model.realisation import Matrices, checked, realise
from evocontrol.trace.named import Named
from evocontrol.trace.tracer import call

LOAD = "load"


@dataclass(frozen=True)
class System:
    """Both functions take (t, x, u, params), with arrays and a dict. `dt` is 0 if continuous, and True if unstated."""

    update: Callable[..., Any]
    output: Callable[..., Any]
    states: list[str]
    inputs: list[str]
    outputs: list[str]
    dt: Any
    name: str = "system"
    params: dict[str, Any] = field(default_factory=dict)
    matrices: Matrices | None = None


def read(given: Any) -> System:
    if isinstance(given, tuple | list) and len(given) in (2, 4):
        try:
            found = realise([[given[0]]], [[given[1]]]) if len(given) == 2 else _matrices(*given)
        except InputError:
            raise
        except (TypeError, ValueError):
            raise InputError("A system as a tuple must be (numerator, denominator) or (A, B, C, D).") from None
        return _linear(found, 0)
    packages = {kind.__module__.partition(".")[0] for kind in type(given).__mro__}
    if "control" in packages and (hasattr(given, "updfcn") or hasattr(given, "num")):
        return _of_python_control(given)
    if "scipy" in packages and hasattr(given, "to_ss"):
        return _linear(_of_scipy(given), given.dt or 0)
    raise InputError(
        "Expected a transfer function, state-space system or nlsys of python-control, or an lti or dlti of SciPy, "
        f"but got {type(given).__name__}."
    )


def _of_scipy(given: Any) -> Matrices:
    if hasattr(given, "A"):
        return _matrices(given.A, given.B, given.C, given.D)
    if hasattr(given, "num"):
        rows = np.atleast_2d(given.num)
        return realise([[row] for row in rows], [[given.den]] * len(rows))
    return realise([[given.gain * np.poly(given.zeros)]], [[np.poly(given.poles)]])


def _of_python_control(given: Any) -> System:
    labels: dict[str, Any] = {"inputs": _names(given.input_labels, "u"), "outputs": _names(given.output_labels, "y")}
    name = "system" if re.match(r"sys\[", given.name) else given.name
    if hasattr(given, "num"):
        return replace(_linear(realise(given.num, given.den), given.dt or 0), name=name, **labels)
    states = _names(given.state_labels, "x")
    if hasattr(given, "A"):
        system = _linear(_matrices(given.A, given.B, given.C, given.D), given.dt or 0)
        return replace(system, name=name, states=states or system.states, **labels)
    if not (given.nstates and given.ninputs) or hasattr(given, "syslist"):
        raise InputError(
            f"The nonlinear system {given.name!r} must be one nlsys that declares its states and inputs. "
            "For an interconnection, write its equations in one function."
        )
    output = given.outfcn or (lambda t, x, u, params: x)
    outputs = labels["outputs"] if given.outfcn or len(states) == 1 or labels["outputs"][:1] != ["y0"] else states
    if not outputs:
        raise InputError(f"The nonlinear system {given.name!r} must declare its outputs, as in nlsys(..., outputs=1).")
    return System(given.updfcn, output, states, labels["inputs"], outputs, given.dt or 0, name, dict(given.params))


def _names(labels: Sequence[str], letter: str) -> list[str]:
    """A lone input is `u` and a lone output `y`. Other labels become identifiers: u[0] is u0."""
    if len(labels) == 1 and letter != "x":
        return [letter]
    names = [re.sub(r"\W", "_", re.sub(r"[][]", "", label)) for label in labels]
    return names if len(set(names)) == len(names) else [f"{letter}{n}" for n in range(len(names))]


def _matrices(A: Any, B: Any, C: Any, D: Any) -> Matrices:
    A, B, C, D = map(np.atleast_2d, checked(A, B, C, D))
    if not A.size:
        return Matrices(np.zeros((0, 0)), np.zeros((0, D.shape[1])), np.zeros((len(D), 0)), D)
    B = B.T if len(B) != len(A) else B
    if not A.shape[0] == A.shape[1] == len(B) == C.shape[1]:
        raise InputError(f"The shapes of A, B and C do not fit: {A.shape}, {B.shape} and {C.shape}.")
    return Matrices(A, B, C, np.broadcast_to(D, (len(C), B.shape[1])))


def _linear(matrices: Matrices, dt: Any) -> System:
    A, B, C, D = matrices
    if not len(A):
        # A pure gain has no state, and a plant needs one. This one stays at zero.
        matrices = A, B, C, D = Matrices(-np.eye(1) * (not dt), np.zeros((1, D.shape[1])), np.zeros((len(D), 1)), D)
    sizes = zip((len(A), *D.shape[::-1]), "xuy", strict=True)
    states, inputs, outputs = (_names([f"{letter}{n}" for n in range(size)], letter) for size, letter in sizes)
    return System(
        lambda t, x, u, p: A @ x + B @ u,
        lambda t, x, u, p: C @ x + D @ u,
        states,
        inputs,
        outputs,
        dt,
        matrices=matrices,
    )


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
    for setting, value in hardware.items():
        each = value if isinstance(value, Mapping) else dict.fromkeys(system.inputs, value)
        for name, own in _overriding(dict.fromkeys(system.inputs), each, "input").items():
            actuators[name] = actuators[name] if own is None else replace(actuators[name], **{setting: own})
    loaded = len(system.inputs) == 1 and LOAD not in (*system.params, *system.states)
    defaults, params = {**system.params, **({LOAD: 0.0} if loaded else {})}, by_name(params, "params")
    # An nlsys may read params that it does not declare, with params.get.
    params = _overriding(defaults, params, "param") if system.matrices else {**defaults, **params}
    starts = _overriding(dict.fromkeys(system.states, 0.0), by_name(states, "states"), "state")
    size, delays = len(system.states), [actuator.delay for actuator in actuators.values()]
    # With a direct term, this sample's output needs this sample's input, which a delay has ready.
    early = (
        system.matrices is not None
        and system.matrices.D.any()
        and system.dt is not True
        and system.dt > 0
        and all(isinstance(delay, Real) and delay > system.dt / 2 for delay in delays)
    )
    if early:
        starts |= {f"{name}_delayed": actuator.start or 0.0 for name, actuator in actuators.items()}
        actuators = {name: replace(a, delay=max(a.delay - system.dt, 0.0)) for name, a in actuators.items()}

    def arguments(t: Any, x: Named, u: Named, p: Named) -> tuple[Any, ...]:
        applied = x[size:] if early else u[:]
        return t, x[:size], applied + p[LOAD] if loaded else applied, dict(Named.items(p))

    def f(t: Any, x: Named, u: Named, p: Named) -> list[Any]:
        moved = call(system.update, *arguments(t, x, u, p))
        return [
            *one_for_each(moved, system.states, system.update, "state", "Return one for each."),
            *(u if early else ()),
        ]

    def reader(index: int) -> Callable[..., Any]:
        def read(t: Any, x: Named, u: Named, p: Named) -> Any:
            values = call(system.output, *arguments(t, x, u, p))
            return one_for_each(values, system.outputs, system.output, "output", "Return one for each.")[index]

        return read

    f.__name__ = system.name
    chosen = _overriding(dict.fromkeys(system.outputs, Sensor()), devices(sensors, "sensors", Sensor), "output")
    return {
        "f": f,
        "states": starts,
        "inputs": actuators,
        "sensors": {name: replace(s, read=s.read or reader(n)) for n, (name, s) in enumerate(chosen.items())},
        "params": params,
        "discrete": bool(system.dt),
    }
