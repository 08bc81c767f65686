"""A controller as one Python module that needs only `math`, and that MicroPython runs too."""

from __future__ import annotations

from dataclasses import replace
from itertools import chain

from evocontrol.controllers.controller import Controller
from evocontrol.export.arithmetic import DOUBLE, FLOAT, Precision
from evocontrol.export.blocks.listing import Syntax, law_statements
from evocontrol.export.precision import ChosenPrecision
from evocontrol.export.substitutes import FORMULAS, substitutes
from evocontrol.export.text import description, identifiers, render
from evocontrol.model.traced import TracedProblem
from evocontrol.trace.statements import PYTHON, statements

# Python has one type of float, whose size depends on the interpreter. So a precision is what the module needs of that.
PYTHON_PRECISIONS: dict[str, Precision] = {
    "float": FLOAT._replace(meaning="floats of 32 bits will do, as many MicroPython boards have"),
    "double": DOUBLE._replace(meaning="it needs floats of 64 bits, as CPython has"),
}
# Python raises an error where IEEE arithmetic gives an infinity or NaN, and MicroPython may lack a function,
# so these go through small wrappers.
_WRAPPED = (
    *("div", "fmod", "pow", "sqrt", "exp", "expm1", "log", "log1p", "floor", "ceil", "min", "max", "sign"),
    *("sin", "cos", "tan", "asin", "acos", "sinh", "cosh", "tanh", "asinh", "acosh", "atanh", "float32"),
)
_PLAIN = ("atan", "atan2", "copysign")
_PYTHON = replace(
    PYTHON,
    functions={"abs": "abs", **{name: f"_{name}" for name in _WRAPPED}, **{name: f"math.{name}" for name in _PLAIN}},
)
_SYNTAX = Syntax(
    remark="# {text}",
    when=("if {condition}:",),
    variable=("{name} = {value}", "{name} = {value}"),
    change="{name} = {value}",
    rounded=lambda constant: constant,
)
_MODULES_OWN = ("DT", "LOW", "HIGH", "START", "SAFE")  # of its constants, those that a block's might be mistaken for


def python_files(
    controller: Controller, problem: TracedProblem | None, name: str, choice: ChosenPrecision
) -> dict[str, str]:
    design, interface = controller.design, controller.design.interface
    groups = {
        "y": interface.readings,
        "r": interface.setpoints,
        "f": interface.features,
        "m": design.memory,
        "u": interface.input_names,
    }
    local = {key: [f"{key}_{word.lower()}" for word in identifiers(names)] for key, names in groups.items()}
    arguments = (local["f"], local["u"], ["handover"]), (local["f"], local["m"])
    law = law_statements(controller, _PYTHON, _SYNTAX, *arguments, [*_MODULES_OWN, *chain(*local.values())])
    parts = {
        "featurize": statements(interface.featurize, _PYTHON, local["y"], local["r"]),
        "start": law.start,
        "step": law.step,
    }
    used = set().union(*(part.operations for part in parts.values()))
    optional = substitutes(used, FORMULAS, _PYTHON)
    text = render(
        "controller.py",
        interface=interface,
        description=description(design, problem.units if problem else {}, str(choice)),
        local=local,
        definitions=law.definitions,
        number=PYTHON.number,
        literal=repr,
        used=used.union(*(part.operations for part in optional.values())),
        optional=optional,
        needs_double=choice.precision.inside == "double",
        **parts,
    )
    return {f"{name}.py": text}
