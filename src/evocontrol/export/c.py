"""A controller as C99, with its self-test and an Arduino sketch."""

from __future__ import annotations

import math
import re
from typing import Any

import numpy as np

from evocontrol.controllers.controller import Controller, Design
from evocontrol.export.arithmetic import as_exported
from evocontrol.export.blocks.listing import Syntax, law_statements
from evocontrol.export.precision import ChosenPrecision
from evocontrol.export.sketch import can_keep, period_micros
from evocontrol.export.substitutes import substitutes
from evocontrol.export.text import description, identifiers, render
from evocontrol.export.vectors import vectors
from evocontrol.model.interface import Interface
from evocontrol.model.traced import TracedProblem
from evocontrol.trace.statements import Language, Text, statements

_NUMPY_TYPES: dict[str, type[np.floating]] = {"float": np.float32, "double": np.float64}
_NOT_ON_AVR = ("expm1", "log1p", "asinh", "acosh", "atanh")
_IN_LIBM = (
    *("floor", "ceil", "sqrt", "exp", "expm1", "log", "log1p", "pow", "copysign", "sin", "cos", "tan"),
    *("asin", "acos", "atan", "atan2", "sinh", "cosh", "tanh", "asinh", "acosh", "atanh", "fmod"),
)


def _language(spelling: str, kind: str) -> Language:
    """Arithmetic in the type `kind`, "float" or "double", which the code calls `spelling`."""
    suffix = "f" if kind == "float" else ""

    def number(value: float) -> str:
        with np.errstate(over="ignore"):
            rounded = _NUMPY_TYPES[kind](value)
        if math.isfinite(rounded):
            return f"{rounded!s}{suffix}"
        return "NAN" if math.isnan(rounded) else "-INFINITY" if rounded < 0 else "INFINITY"

    own = {"min": "least", "max": "greatest", "sign": "sign_of", "abs": f"fabs{suffix}", "float32": "(float)"}
    return Language(
        number=number,
        functions={**{function: function + suffix for function in _IN_LIBM}, **own},
        logic={"and": " && ", "or": " || ", "not": "!"},
        choice="{condition} ? {yes} : {no}",
        as_number=f"({spelling})({{condition}})",
        assignment=f"const {spelling} {{name}} = {{value}};",
        condition_assignment="const int {name} = {value};",
        table=(f"static const {spelling} {{name}}[] = {{{{", "};"),
        entry="{table}[{position} > 0 ? {position} < {last} ? (long){position} : {last} : 0]",
    )


def _syntax(spelling: str) -> Syntax:
    return Syntax(
        remark="/* {text} */",
        when=("if ({condition}) {{", "}"),
        variable=(f"{spelling} {{name}} = {{value}};", "int {name} = {value};"),
        change="{name} = {value};",
        rounded=lambda constant: Text(f"REAL({constant.code})"),
    )


def signal_indices(interface: Interface, name: str) -> dict[str, dict[str, str]]:
    """For each kind of signal, the macros of their indices with their names."""
    groups = {"READING": interface.readings, "SETPOINT": interface.setpoints, "INPUT": interface.input_names}
    return {
        kind: {f"{name.upper()}_{kind}_{word}": label for word, label in zip(identifiers(names), names, strict=True)}
        for kind, names in groups.items()
    }


def c_files(
    controller: Controller, problem: TracedProblem | None, name: str, choice: ChosenPrecision
) -> dict[str, str]:
    """The text of each file, by its path."""
    design, interface = controller.design, controller.design.interface
    precision, real = choice.precision, f"{name}_real"
    is_mixed = precision.inside != precision.signals
    inside = precision.inside if is_mixed else real
    language, outside = _language(inside, precision.inside), _language(real, precision.signals)
    indices = signal_indices(interface, name)
    readings, setpoints, held = (
        [f"{f'({inside})' * is_mixed}{array}[{index}]" for index in indices[kind]]
        for array, kind in (("readings", "READING"), ("setpoints", "SETPOINT"), ("held", "INPUT"))
    )
    features = [f"features[FEATURE_{word}]" for word in identifiers(interface.features)]
    memory = [f"memory[MEMORY_{word}]" for word in identifiers(design.memory)]
    taken = re.findall(r"\[(\w+)\]", "".join([*readings, *setpoints, *held, *features, *memory]))
    law = law_statements(
        controller, language, _syntax(inside), (features, held, ["handover"]), (features, memory), taken
    )
    parts = {
        "featurize": statements(interface.featurize, language, readings, setpoints),
        "start": law.start,
        "step": law.step,
    }
    used = set().union(*(part.operations for part in parts.values()))
    return c_folder(
        design,
        problem,
        name,
        choice,
        real=real,
        number=outside.number,
        vectors=vectors(controller, as_exported(controller, precision), problem, _NUMPY_TYPES[precision.signals]),
        scales={},
        inside=inside,
        feature_words=identifiers(interface.features),
        memory_words=identifiers(design.memory),
        definitions=law.definitions,
        functions=language.functions,
        used=used,
        not_on_avr=substitutes(used, _NOT_ON_AVR, language),
        **parts,
    )


def c_folder(
    design: Design, problem: TracedProblem | None, name: str, choice: ChosenPrecision, **values: Any
) -> dict[str, str]:
    """The files of any precision. `values` has what their templates need besides; `scales` only in fixed point."""
    interface = design.interface
    values |= {
        "name": name,
        "NAME": name.upper(),
        "precision": choice.precision,
        "is_expected": choice.is_expected,
        "design": design,
        "interface": interface,
        "description": description(design, problem.units if problem else {}, str(choice)),
        "indices": signal_indices(interface, name),
        "dt": _language("", "double" if choice.precision.signals == "double" else "float").number(interface.dt),
        "period_micros": period_micros(interface.dt),
        "can_keep_period": can_keep(interface.dt),
    }
    library = {
        f"{name}.h": render("controller.h", **values),
        f"{name}.c": render("fixed.c" if values["scales"] else "controller.c", **values),
    }
    sketch = {**library, f"{name}_sketch.ino": render("sketch.ino", **values)}
    return {
        **library,
        f"test/{name}_test.c": render("test.c", **values),
        **{f"{name}_sketch/{path}": text for path, text in sketch.items()},
    }
