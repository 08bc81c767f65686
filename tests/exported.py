"""Exports, run as a user's program would run them, and a plant to try them on."""

import ctypes
import re
import runpy

import numpy as np
import pytest
from boards import BOARDS

import evocontrol as ec

STRICT = ("-Wall", "-Wextra", "-Werror", "-pedantic", "-O2")
AWKWARD = [0.0, 1.0, -1.0, 0.3, -2.5, 3.0, 800.0, -800.0]
LAG, DT, STEPS = 5.0, 0.5, 160


def lag_problem(target, bias, limit=None):
    """A lag that is to stay at `target`, for which its input must be near `bias`."""
    plant = ec.Plant(
        lambda t, x, u, p: [(target + p.load + u.u - bias - x.y) / LAG],
        states={"y": target},
        inputs={"u": ec.Actuator(start=bias)},
        params={"load": ec.Uniform(-2, 2)},
    )
    require = [] if limit is None else [ec.Peak(lambda s: abs(s.x.y - target), after=60) <= limit]
    return ec.Problem(plant, dt=DT, duration=STEPS * DT, setpoints={"y": target}, minimize=ec.IAE("y"), require=require)


def late_error(controller, target, bias):
    worst, decay = 0.0, np.exp(-DT / LAG)
    for load in np.linspace(-2, 2, 7):
        controller.reset()
        y = target
        for step in range(STEPS):
            y = decay * y + (1 - decay) * (target + load + controller.step({"y": y}, {"y": target})["u"] - bias)
            worst = max(worst, abs(y - target) * (step * DT > 60))
    return worst


def with_law(problem, law, **memory):
    return ec.Law(law, memory=memory).bind(problem.traced.interface).controller([])


class Compiled:
    """The C export behind the calls of a Python controller."""

    def __init__(self, source, folder, precision, tool, compiler=("gcc",), **options):
        ec.write_export(source, folder, precision=precision, **options)
        tool(compiler[0], "-std=c99", *STRICT, *compiler[1:], "-c", "-fPIC", "controller.c", cwd=folder)
        # Linked apart, since a library that is linked with -Ofast changes how the whole process rounds.
        tool("gcc", "-shared", "controller.o", "-lm", "-o", "c.so", cwd=folder)
        self.interface = getattr(source, "controller", source).design.interface
        self.library, self.state = ctypes.CDLL(str(folder / "c.so")), ctypes.create_string_buffer(4096)
        self.header = (folder / "controller.h").read_text()
        self.real = getattr(ctypes, "c_" + re.search(r"typedef (\w+?)(_t)? controller_\w+;", self.header)[1])

    def _array(self, values, names):
        return (self.real * len(names))(*(values[name] for name in names))

    def reset(self, readings=None, inputs=None):
        self.library.controller_reset(self.state)
        if inputs is not None:
            given = self._array(readings, self.interface.readings), self._array(inputs, self.interface.input_names)
            assert self.library.controller_handover(self.state, *given) == 0

    def step(self, readings, setpoints=None):
        inputs = (self.real * len(self.interface.inputs))()
        given = (
            self._array(readings, self.interface.readings),
            setpoints and self._array(setpoints, self.interface.setpoints),
        )
        self.fault = self.library.controller_step(self.state, *given, inputs)
        return dict(zip(self.interface.input_names, inputs, strict=True))


class CompiledFixed(Compiled):
    """The fixed-point C, with signals converted by the header's scales. NaN stands for a missing reading."""

    def __init__(self, source, folder, tool, **options):
        super().__init__(source, folder, "fixed", tool, **options)
        interface, found = self.interface, re.findall(r"_SCALE_\w+ (\S+) .* from (\S+) to (\S+)", self.header)
        scales, inputs = [float(each[0]) for each in found], len(interface.inputs)
        self.ranges = [tuple(map(float, each[1:])) for each in found]
        self.scales = dict(zip(interface.readings + interface.setpoints, scales, strict=False))
        self.input_scales = dict(zip(interface.input_names, scales[-inputs:], strict=True))

    def _array(self, values, names):
        scales = self.input_scales if names == self.interface.input_names != self.interface.readings else self.scales
        whole = (np.clip(np.floor(values[name] * scales[name] + 0.5), 1 - 2**31, 2**31 - 1) for name in names)
        return (self.real * len(names))(*(int(np.nan_to_num(each, nan=-(2**31))) for each in whole))

    def step(self, readings, setpoints=None):
        return {name: whole / self.input_scales[name] for name, whole in super().step(readings, setpoints).items()}


def installed(name):
    """The board, or else the test is skipped."""
    if missing := BOARDS[name].missing:
        pytest.skip(f"{' and '.join(missing)} must be installed")
    return BOARDS[name]


def exported(source, kind, folder, tool):
    if kind != "python":
        return Compiled(source, folder, kind, tool)
    return runpy.run_path(str(ec.write_export(source, folder, "python")[0]))["Controller"]()
