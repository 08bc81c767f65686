"""Functions of one signal, `model(T)`, written to a file as a user would write them."""

import runpy

from evocontrol.trace.kept import forget_writes
from evocontrol.trace.tracer import call, trace

HEADER = """\
import collections, contextlib, dataclasses, enum, functools, itertools, logging, math, queue, types, warnings
import numpy as np
import scipy.linalg, scipy.special
"""


def written(folder, outside, body):
    """The globals of a file that has these lines outside `model`, and these in it."""
    file = folder / "plant.py"
    file.write_text(f"{HEADER}{outside}\ndef model(T):\n" + "".join(f"    {line}\n" for line in body.split("\n")))
    return runpy.run_path(str(file))


def traced(model, check=(60.0,)):
    forget_writes()
    return trace(lambda x: [call(model, x[0])], 1, check=[([value],) for value in check])


def marked_line(*texts):
    """The line that a refusal must show, which ends in `# here`."""
    (line,) = [line.strip() for text in texts for line in text.split("\n") if line.endswith("# here")]
    return f":\n    {line}\n"
