"""The system to be controlled."""

from __future__ import annotations

from collections.abc import Callable, Iterable, Mapping, Sequence
from itertools import zip_longest
from numbers import Real
from typing import Any

import numpy as np

from evocontrol.errors import InputError, brief, finite, positive, unknown_name
from evocontrol.model.delayed import Delayed
from evocontrol.model.distributions import Distribution, Quantity, quantity
from evocontrol.model.fixed import Fixed
from evocontrol.model.friction import Friction
from evocontrol.model.hardware import Actuator, Sensor, takes
from evocontrol.model.names import by_name, devices, function_name, one_for_each
from evocontrol.model.schedules import Schedule
from evocontrol.trace.named import Named
from evocontrol.trace.tracer import call


class Plant(Fixed):
    """Equations, hardware and parameters.

    `f(t, x, u, p)` returns the derivatives in the order of `states`, or the next state if `discrete`.
    `states` gives start values or distributions of them. A param is a number, a distribution, a schedule such
    as `Step`, a `Delayed` copy of another signal, or any other constant (a matrix, a table). Without `sensors`, every
    state is read exactly.
    `units` maps any of these names to its unit, for display. `picture(s)` returns a list of `Shape`s for a
    snapshot, and serves the report's animation, the GIF and the window. `sample_time` is the only `dt` for which a
    discrete plant's equations hold.
    """

    def __init__(
        self,
        f: Callable[..., Any],
        *,
        states: Mapping[str, Any] | Iterable[str],
        inputs: Mapping[str, Actuator] | Iterable[str],
        sensors: Mapping[str, Sensor] | Iterable[str] | None = None,
        params: Mapping[str, Any] | None = None,
        units: Mapping[str, str] | None = None,
        discrete: bool = False,
        picture: Callable[..., Any] | None = None,
        sample_time: float | None = None,
    ) -> None:
        if hasattr(f, "ninputs") or hasattr(f, "to_ss"):
            raise InputError("Make a plant of a python-control or SciPy system with ec.Plant.from_system(system).")
        if not callable(f):
            raise InputError(f"A plant's first argument must be its function f(t, x, u, p), but is {f!r}.")
        if not takes(f, 4):
            raise InputError(f"{function_name(f)} must take the four arguments (t, x, u, p), even if it needs fewer.")
        if not (picture is None or callable(picture)):
            raise InputError(f"picture must be a function of the snapshot that returns shapes, but is {picture!r}.")
        if not (isinstance(discrete, Real | np.bool_) and discrete in (False, True)):
            raise InputError(
                f"discrete must be True or False, but is {brief(discrete)}. A period goes in sample_time=."
            )
        if sample_time is not None and not discrete:
            raise InputError("Only a discrete plant has a sample_time. The controller's is the problem's dt.")
        self.sample_time: float | None = None if sample_time is None else positive(sample_time, "sample_time")
        self.f: Callable[..., Any] = f
        self.discrete: bool = bool(discrete)
        self.picture: Callable[..., Any] | None = picture
        self.states: dict[str, Quantity] = {
            name: quantity(start, f"The start of state {name!r}")
            for name, start in by_name(states, "states", 0.0).items()
        }
        self.inputs: dict[str, Actuator] = devices(inputs, "inputs", Actuator)
        self.sensors: dict[str, Sensor] = devices(list(self.states) if sensors is None else sensors, "sensors", Sensor)
        self.params: dict[str, Any] = by_name({} if params is None else params, "params")
        self.units: dict[str, str] = {name: str(unit) for name, unit in by_name(units or {}, "units").items()}
        self.frictions: dict[str, Friction] = {
            name: value for name, value in self.params.items() if isinstance(value, Friction)
        }
        self._check_names()
        self._check_frictions()
        self._check_copies()
        self._fix("plant")

    @classmethod
    def from_system(
        cls,
        system: Any,
        *,
        delay: Any = None,
        limit: Any = None,
        params: Mapping[str, Any] | None = None,
        states: Mapping[str, Any] | None = None,
        inputs: Mapping[str, Actuator] | None = None,
        sensors: Mapping[str, Sensor] | None = None,
        units: Mapping[str, str] | None = None,
    ) -> Plant:
        """A plant from a system of python-control or SciPy, continuous or discrete.

        A lone input is named `u`, with a param `load` added to it after the limit, and a lone output `y`. Several
        keep their labels, with u[0] as `u0`. `delay` and `limit` hold for every input, or are dicts by name.
        `delay` may also be a matrix, with a row for each output and a column for each input.
        `states` gives starts other than 0, and `inputs` and `sensors` give further hardware, by name.
        """
        from evocontrol.model import system_plant, systems

        found = systems.read(system)
        named = params or {}, states or {}, inputs or {}, sensors or {}
        arguments = system_plant.plant_arguments(found, {"delay": delay, "limit": limit}, *named)
        return cls(**arguments, units=units, sample_time=found.dt if found.dt and found.dt is not True else None)

    def __repr__(self) -> str:
        return f"<Plant {function_name(self.f)}: {', '.join(self.inputs)} -> {', '.join(self.sensors)}>"

    def _check_names(self) -> None:
        for what, named in (("state", self.states), ("input", self.inputs), ("sensor", self.sensors)):
            if not named:
                raise InputError(f"A plant needs at least one {what}.")
        for name, value in self.params.items():
            if name in self.states:
                raise InputError(f"{name!r} names both a state and a param. Rename one of them.")
            if isinstance(value, Real):
                finite(value, f"Param {name!r}")
            if isinstance(value, list | tuple) and any(isinstance(part, Distribution | Schedule) for part in value):
                raise InputError(
                    f"Param {name!r} holds something that varies. Give each such value a param of its own."
                )
        for name, sensor in self.sensors.items():
            if sensor.read is None and name not in self.states:
                raise InputError(
                    f"Sensor {name!r} has no state of its name ({', '.join(self.states)}). "
                    "Rename it, or say what it measures with Sensor(read=lambda t, x, p: ...)."
                )
        known = {**self.states, **self.inputs, **self.sensors, **self.params}
        if unknown := [name for name in self.units if name not in known]:
            raise unknown_name("name in units", unknown[0], known)

    def _check_frictions(self) -> None:
        speeds = [friction.speed for friction in self.frictions.values()]
        if speeds and self.discrete:
            raise InputError("Friction needs a continuous plant. In a discrete one, write the sticking into f.")
        for speed in speeds:
            if speed not in self.states:
                raise unknown_name("state in Friction", speed, self.states)
            if speeds.count(speed) > 1:
                raise InputError(f"Two frictions act on {speed!r}. Give one, whose size is their sum.")

    def _check_copies(self) -> None:
        for name, copy in self.params.items():
            if not isinstance(copy, Delayed):
                continue
            found = [group[copy.source] for group in (self.inputs, self.states, self.params) if copy.source in group]
            if not found:
                known = {**self.inputs, **self.states, **self.params}
                raise unknown_name("input, state or param in Delayed", copy.source, known)
            if found[1:]:
                raise InputError(f"{name!r} delays {copy.source!r}, which names two signals. Rename one of them.")
            if isinstance(found[0], Delayed):
                raise InputError(f"{name!r} delays {copy.source!r}, itself a copy. Delay its source by the sum.")
            if isinstance(found[0], Friction) or not isinstance(found[0], Actuator | Real | Distribution | Schedule):
                raise InputError(f"{name!r} delays {copy.source!r}, which is no number, distribution or schedule.")

    def dynamics(self, t: Any, x: Named, u: Named, p: Named, shares: Sequence[Any] = ()) -> list[Any]:
        """The derivatives, or the next state. Each friction acts with its share of its size, by default 0."""
        forces = {name: p[name] * share for name, share in zip_longest(self.frictions, shares, fillvalue=0.0)}
        p = Named("param", list(self.params), [forces.get(name, p[name]) for name in self.params])
        what = "next value" if self.discrete else "derivative"
        advice = f"Return one {what} for each state, in that order."
        return one_for_each(call(self.f, t, x, u, p), self.states, self.f, "state", advice)

    def measure(self, t: Any, x: Named, u: Named, p: Named) -> list[Any]:
        """What each sensor would read if it were perfect. `u` is the input that was last applied."""
        return [
            x[name]
            if sensor.read is None
            else one_for_each(
                call(sensor.read, *((t, x, u, p) if sensor.reads_inputs else (t, x, p))),
                [name],
                sensor.read,
                "sensor",
                "Return one number.",
            )[0]
            for name, sensor in self.sensors.items()
        ]
