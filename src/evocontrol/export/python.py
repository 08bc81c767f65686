"""A controller as one Python module that needs only `math`, and that MicroPython runs too."""

from __future__ import annotations

import math

from evocontrol.controllers.controller import Controller
from evocontrol.export.statements import Language, statements
from evocontrol.export.text import description, identifiers, render
from evocontrol.model.traced import TracedProblem

# Python raises an error where IEEE arithmetic gives an infinity or NaN, so these go through small wrappers.
_WRAPPED = (
    *("div", "fmod", "pow", "sqrt", "exp", "expm1", "log", "log1p", "floor", "ceil", "min", "max", "sign"),
    *("sin", "cos", "tan", "asin", "acos", "sinh", "cosh", "acosh", "atanh", "float32"),
)
_PLAIN = ("atan", "atan2", "tanh", "asinh", "copysign")


def _number(value: float) -> str:
    return repr(float(value)) if math.isfinite(value) else "-_INF" if value < 0 else "_INF"


_PYTHON = Language(
    number=_number,
    functions={"abs": "abs", **{name: f"_{name}" for name in _WRAPPED}, **{name: f"math.{name}" for name in _PLAIN}},
    logic={"and": " and ", "or": " or ", "not": "not "},
    choice="{yes} if {condition} else {no}",
    as_number="float({condition})",
    assignment="{name} = {value}",
    condition_assignment="{name} = {value}",
    table=("{name} = (", ")"),
    entry="{table}[int(min({position}, {last})) if {position} > 0 else 0]",
)


def python_files(controller: Controller, problem: TracedProblem | None, name: str) -> dict[str, str]:
    design, faces = controller.design, controller.design.interface
    groups = {
        "y": faces.readings,
        "r": faces.setpoints,
        "f": faces.features,
        "m": design.memory,
        "u": faces.input_names,
    }
    local = {key: [f"{key}_{word.lower()}" for word in identifiers(names)] for key, names in groups.items()}
    parts = {
        "featurize": statements(faces.featurize, _PYTHON, local["y"], local["r"]),
        "start": statements(design.start, _PYTHON, local["f"], local["u"], ["handover"]),
        "step": statements(design.step, _PYTHON, local["f"], local["m"]),
    }
    text = render(
        "controller.py",
        faces=faces,
        description=description(design, problem.units if problem else {}),
        local=local,
        number=_number,
        literal=repr,
        used=set().union(*(part.operations for part in parts.values())),
        **parts,
    )
    return {f"{name}.py": text}
