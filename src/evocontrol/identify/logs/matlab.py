"""The variables of a MATLAB .mat file, as columns.

SciPy reads the file in a process of its own, since a damaged one can crash its reader or make it ask for any amount
of memory.
"""

from __future__ import annotations

import io
import math
import os
import subprocess
import sys
import warnings
from collections.abc import Iterator
from contextlib import suppress
from pathlib import Path
from typing import Any

import numpy as np

from evocontrol.errors import InputError
from evocontrol.files import read_bytes

MAX_NUMBERS = 30_000_000
MAX_NESTING = 8  # of structs and cells
_MEMORY_BYTES = 3 * 2**30  # that the reading process may take
_SECONDS = 60  # likewise
_REFUSED = 3  # the reader's exit status when it has a message for the user
_SHORTEST_SIGNAL = 3  # a shorter variable is a setting


def read_variables(path: Path, most_columns: int) -> list[tuple[str, np.ndarray]]:
    """Each vector, and each column of each matrix. Those that end early are filled up with NaN."""
    content, damaged = read_bytes(path), f"{path} is damaged, or is not a MATLAB file."
    environment = os.environ | {"PYTHONPATH": os.pathsep.join(sys.path), "OPENBLAS_NUM_THREADS": "1"}
    command = [sys.executable, "-P", "-m", __name__, str(most_columns)]
    try:
        done = subprocess.run(command, input=content, capture_output=True, timeout=_SECONDS, env=environment)
    except subprocess.TimeoutExpired:
        raise InputError(damaged) from None
    if done.returncode:
        raise InputError(f"{path} {done.stdout.decode()}" if done.returncode == _REFUSED else damaged)
    with np.load(io.BytesIO(done.stdout)) as found:
        return list(zip(found["names"].tolist(), found["columns"], strict=True))


def _signals(name: str, value: Any, depth: int = 0) -> Iterator[tuple[str, np.ndarray]]:
    """Matrices with a row for each signal, from within structs and cells too."""
    if depth > MAX_NESTING:
        raise InputError(f"nests its structs and cells more than {MAX_NESTING} deep. Save the signals as vectors.")
    if isinstance(value, dict):
        for key, part in value.items():
            if not key.startswith("__"):
                yield from _signals(f"{name}.{key}" if name else key, part, depth + 1)
    elif isinstance(value, list) or (isinstance(value, np.ndarray) and value.dtype == object and value.ndim):
        for number, part in enumerate(value, 1):
            yield from _signals(f"{name}{number}", part, depth + 1)
    elif isinstance(value, np.ndarray) and value.dtype.kind in "biuf" and 1 <= value.ndim <= 2:
        matrix = np.atleast_2d(value)
        if max(matrix.shape) >= _SHORTEST_SIGNAL:
            yield name, matrix.T if len(matrix) > matrix.shape[1] else matrix


def _columns(file: io.BytesIO, most_columns: int) -> tuple[list[str], np.ndarray]:
    from scipy.io import matlab

    too_large = InputError(f"holds more than {MAX_NUMBERS:,} numbers. Save only the log's signals.")
    if matlab.matfile_version(file)[0] == 2:
        raise InputError("has version 7.3 of the format, which is not read. In MATLAB, save it with the option -v7.")
    if sum(math.prod(shape) for _, shape, _ in matlab.whosmat(file)) > MAX_NUMBERS:
        raise too_large
    signals = list(_signals("", matlab.loadmat(file, simplify_cells=True)))
    if not signals:
        raise InputError("holds no vectors or matrices of numbers. Save a table, timetable or iddata as plain arrays.")
    count, length = sum(len(matrix) for _, matrix in signals), max(matrix.shape[1] for _, matrix in signals)
    if count > most_columns:
        raise InputError(f"has more than {most_columns} columns. Save only the log's signals.")
    if count * length > MAX_NUMBERS:
        raise too_large
    names, columns = list[str](), np.full((count, length), np.nan)
    for name, matrix in signals:
        columns[len(names) : len(names) + len(matrix), : matrix.shape[1]] = matrix
        names += [name] if len(matrix) == 1 else [f"{name} {number + 1}" for number in range(len(matrix))]
    return names, columns


def _serve() -> None:
    """From the file on standard input to its columns on standard output. Any other failure means a damaged file."""
    with suppress(ImportError, ValueError):  # not every system has these limits
        import resource

        resource.setrlimit(resource.RLIMIT_CORE, (0, 0))
        resource.setrlimit(resource.RLIMIT_AS, (_MEMORY_BYTES, _MEMORY_BYTES))
    warnings.simplefilter("ignore")
    try:
        names, columns = _columns(io.BytesIO(sys.stdin.buffer.read()), int(sys.argv[1]))
    except InputError as error:
        sys.stdout.buffer.write(str(error).encode())
        sys.exit(_REFUSED)
    np.savez(packed := io.BytesIO(), names=names, columns=columns)
    sys.stdout.buffer.write(packed.getvalue())


if __name__ == "__main__":
    _serve()
