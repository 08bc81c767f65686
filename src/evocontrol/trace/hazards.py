"""Code that means one thing on Python's floats and another on signals, with nothing at run time to show it."""

from __future__ import annotations

import dis
from functools import lru_cache
from types import CodeType

from evocontrol.trace.blame import Located, place_of

# What is loaded so is a setting, as in `p.cooled is True`, and no comparison of signals.
_SETTINGS = ("LOAD_ATTR", "LOAD_GLOBAL", "LOAD_DEREF")


@lru_cache(maxsize=256)
def refuse_hazards(code: CodeType) -> None:
    steps = [step for step in dis.get_instructions(code) if step.opname != "EXTENDED_ARG"]
    for before, step, after in zip(steps, steps[1:], steps[2:], strict=False):
        if isinstance(step.argval, bool) and after.opname == "IS_OP" and before.opname not in _SETTINGS:
            line = (step.positions and step.positions.lineno) or code.co_firstlineno
            raise Located(
                f"In {code.co_name}(), {place_of(code.co_filename, line)}\n"
                "A condition on signals never `is` True or False, nor matches them. Write `if condition:`."
            )
