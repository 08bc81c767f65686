"""A controller as C99, with its self-test and an Arduino sketch."""

from __future__ import annotations

import math
from typing import Any

import numpy as np

from evocontrol.controllers.controller import Controller
from evocontrol.export.statements import Language, statements
from evocontrol.export.text import description, identifiers, render
from evocontrol.export.vectors import vectors
from evocontrol.model.traced import TracedProblem

PRECISIONS: dict[str, Any] = {"float": np.float32, "double": np.float64}
_IN_LIBM = (
    *("floor", "ceil", "sqrt", "exp", "expm1", "log", "log1p", "pow", "copysign", "sin", "cos", "tan"),
    *("asin", "acos", "atan", "atan2", "sinh", "cosh", "tanh", "asinh", "acosh", "atanh", "fmod"),
)


def _language(name: str, precision: str) -> Language:
    suffix = "f" if precision == "float" else ""

    def number(value: float) -> str:
        with np.errstate(over="ignore"):
            rounded = PRECISIONS[precision](value)
        if math.isfinite(rounded):
            return f"{rounded!s}{suffix}"
        return "NAN" if math.isnan(rounded) else "-INFINITY" if rounded < 0 else "INFINITY"

    own = {"min": "least", "max": "greatest", "sign": "sign_of", "abs": f"fabs{suffix}", "float32": "(float)"}
    return Language(
        number=number,
        functions={**{function: function + suffix for function in _IN_LIBM}, **own},
        logic={"and": " && ", "or": " || ", "not": "!"},
        choice="{condition} ? {yes} : {no}",
        as_number=f"({name}_real)({{condition}})",
        assignment=f"const {name}_real {{name}} = {{value}};",
        condition_assignment="const int {name} = {value};",
        table=(f"static const {name}_real {{name}}[] = {{{{", "};"),
        entry="{table}[{position} > 0 ? {position} < {last} ? (long){position} : {last} : 0]",
    )


def c_files(controller: Controller, problem: TracedProblem | None, name: str, precision: str) -> dict[str, str]:
    """The text of each file, by its path."""
    design, faces, language = controller.design, controller.design.interface, _language(name, precision)
    groups = {"READING": faces.readings, "SETPOINT": faces.setpoints, "INPUT": faces.input_names}
    indices = {
        kind: {f"{name.upper()}_{kind}_{word}": label for word, label in zip(identifiers(names), names, strict=True)}
        for kind, names in groups.items()
    }
    readings, setpoints, held = (
        [f"{array}[{index}]" for index in indices[kind]]
        for array, kind in (("readings", "READING"), ("setpoints", "SETPOINT"), ("held", "INPUT"))
    )
    features = [f"features[FEATURE_{word}]" for word in identifiers(faces.features)]
    memory = [f"memory[{index}]" for index in range(len(design.memory))]
    parts = {
        "featurize": statements(faces.featurize, language, readings, setpoints),
        "start": statements(design.start, language, features, held, ["handover"]),
        "step": statements(design.step, language, features, memory),
    }
    values = {
        "name": name,
        "NAME": name.upper(),
        "real": f"{name}_real",
        "precision": precision,
        "design": design,
        "faces": faces,
        "description": description(design, problem.units if problem else {}),
        "indices": indices,
        "feature_words": identifiers(faces.features),
        "number": language.number,
        "functions": language.functions,
        "used": set().union(*(part.operations for part in parts.values())),
        "vectors": vectors(controller, problem, PRECISIONS[precision]),
        **parts,
    }
    library = {f"{name}.{ending}": render(f"controller.{ending}", **values) for ending in ("h", "c")}
    sketch = {**library, f"{name}_sketch.ino": render("sketch.ino", **values)}
    return {
        **library,
        f"test/{name}_test.c": render("test.c", **values),
        **{f"{name}_sketch/{path}": text for path, text in sketch.items()},
    }
