"""Exports, run as a user's program would run them."""

import ctypes
import re
import runpy

import evocontrol as ec

STRICT = ("-Wall", "-Wextra", "-Werror", "-pedantic", "-O2")
AWKWARD = [0.0, 1.0, -1.0, 0.3, -2.5, 3.0, 800.0, -800.0]


class Compiled:
    """The C export behind the calls of a Python controller."""

    def __init__(self, source, folder, precision, tool, compiler=("gcc",)):
        ec.write_export(source, folder, precision=precision)
        tool(compiler[0], "-std=c99", *STRICT, *compiler[1:], "-c", "-fPIC", "controller.c", cwd=folder)
        # Linked apart, since a library that is linked with -Ofast changes how the whole process rounds.
        tool("gcc", "-shared", "controller.o", "-lm", "-o", "c.so", cwd=folder)
        self.interface = getattr(source, "controller", source).design.interface
        self.library, self.state = ctypes.CDLL(str(folder / "c.so")), ctypes.create_string_buffer(4096)
        self.header = (folder / "controller.h").read_text()
        self.real = getattr(ctypes, "c_" + re.search(r"typedef (\w+) controller_real", self.header)[1])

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


def exported(source, kind, folder, tool):
    if kind != "python":
        return Compiled(source, folder, kind, tool)
    return runpy.run_path(str(ec.write_export(source, folder, "python")[0]))["Controller"]()
