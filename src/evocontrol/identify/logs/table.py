"""The columns of a log, from a file, a data frame or arrays."""

from __future__ import annotations

import os
import re
from collections import Counter
from collections.abc import Mapping
from itertools import islice
from pathlib import Path
from typing import Any

import numpy as np

from evocontrol.errors import InputError, unknown_name
from evocontrol.identify.logs.cells import (
    MISSING,
    MOST_UNREADABLE,
    Column,
    decimal_mark,
    is_number,
    plain,
    sample,
)
from evocontrol.identify.logs.clock import UNIT_NAMES, names_time
from evocontrol.identify.logs.files import Rows, read_rows
from evocontrol.identify.logs.stamps import is_stamp

MAX_COLUMNS = 2000
MAX_PREAMBLE = 1000
DECIMAL_MARKS = {"point": ".", "comma": ","}
_SAMPLED_CELLS = 20_000  # enough to tell a wide table's form
_FEWEST_SAMPLED_ROWS = 40  # however wide it is
_PROBED_COLUMNS = 20  # that are looked at for it
_CONTROL_CHARACTER = re.compile(r"[\x00-\x08\x0e-\x1f\x7f-\x9f]")


def read_columns(source: Any, sheet: str | None, decimal: str | None) -> tuple[list[Column], int]:
    """The columns, and the number of rows that were left out for not fitting the table."""
    if decimal is not None and decimal not in DECIMAL_MARKS:
        raise unknown_name("decimal mark", decimal, DECIMAL_MARKS)
    mark = DECIMAL_MARKS.get(decimal or "")
    if not isinstance(source, str | os.PathLike):
        named = _named_arrays(source)
    elif Path(source).suffix.lower() == ".mat" and sheet is None:
        from evocontrol.identify.logs.matlab import read_variables

        named = read_variables(Path(source), MAX_COLUMNS)
    else:
        return _file_columns(read_rows(Path(source), sheet), Path(source), mark)
    arrays = [_cells(name or f"column {number}", values) for number, (name, values) in enumerate(named, 1)]
    if len({len(cells) for cells in arrays}) > 1:
        raise InputError(f"The log's columns differ in length: {', '.join(str(len(a)) for a in arrays)}.")
    return [
        Column(number, plain(name), cells, range(1, len(cells) + 1), decimal=mark)
        for number, ((name, _), cells) in enumerate(zip(named, arrays, strict=True), 1)
    ], 0


def _named_arrays(source: Any) -> list[tuple[str, Any]]:
    if isinstance(source, Mapping):
        return [(str(name), values) for name, values in source.items()]
    if hasattr(source, "iloc") and hasattr(source, "columns"):  # pandas, whose index often holds the time
        named = [(str(name), values) for name, values in source.items()]
        if source.index.name is not None or source.index.dtype.kind in "fmM":
            named.append((str(source.index.name or "time"), source.index))
        return named
    if hasattr(source, "columns"):
        return [(str(name), source[name]) for name in getattr(source, "column_names", source.columns)]
    if isinstance(source, np.ndarray) and source.dtype.names:
        return [(name, source[name]) for name in source.dtype.names]
    if isinstance(source, np.ndarray | list | tuple):
        try:
            return [("", values) for values in (source if len(source) <= len(source[0]) else zip(*source, strict=True))]
        except (TypeError, IndexError, ValueError):
            pass
    raise InputError(
        f"A log is a file's path, a data frame, a dict of arrays or a 2-D array, but this is {source!r:.60}."
    )


def _cells(name: str, values: Any) -> Any:
    try:
        array = np.ma.filled(values.astype(float), np.nan) if np.ma.isMaskedArray(values) else np.asarray(values)
    except (TypeError, ValueError):
        array = np.empty(())
    if array.ndim == 2 and 1 in array.shape:
        array = array.ravel()
    if array.ndim != 1:
        raise InputError(f"The log's {name} must be one value for each row, but has the shape {array.shape}.")
    if array.dtype.kind in "mM":
        return array
    return array.astype(float) if array.dtype.kind in "biuf" else [str(value) for value in array]


def _is_value(cell: str) -> bool:
    cell = plain(cell)
    return is_number(cell) or is_stamp(cell)


def _is_noise(row: list[str]) -> bool:
    """It holds what a serial port gives before its rate is set."""
    return bool(_CONTROL_CHARACTER.search("".join(row)))


def _has_two_values(row: list[str]) -> bool:
    return len(list(islice(filter(_is_value, row[:MAX_COLUMNS]), 2))) == 2


def _file_columns(rows: Rows, path: Path, decimal: str | None) -> tuple[list[Column], int]:
    body = [row for row in sample(rows.cells, 400) if _has_two_values(row)]
    if not body:
        raise InputError(f"{path} has no rows of numbers. A log needs columns of time, input and output.")
    if max(map(len, body)) > MAX_COLUMNS:
        raise InputError(f"{path} has more than {MAX_COLUMNS} columns. A log has one row for each sample.")
    width = Counter(map(len, body)).most_common(1)[0][0]
    body = sample([row for row in body if len(row) == width], max(_FEWEST_SAMPLED_ROWS, _SAMPLED_CELLS // width))
    used = [i for i in range(width) if 3 * sum(_is_value(row[i]) for row in body) > len(body)]
    start, names, units = _header(rows, used, width, path)

    widest = max(width, len(names))
    kept, misfits = [], []
    for index in range(start, len(rows.cells)):
        row = rows.cells[index]
        if len(row) == width or (len(row) > width and not any(map(_is_value, row[widest:]))):
            if any(row):
                kept.append(index)
        elif any(map(_is_value, row)):
            misfits.append(index)
    if len(misfits) > max(2, MOST_UNREADABLE * len(kept)):
        raise InputError(
            f"Row {misfits[0] + 1} of {path} has {len(rows.cells[misfits[0]])} fields where most have {width}, and "
            f"{len(misfits) - 1:,} more rows differ. Give each row every field; decimal commas need semicolons between."
        )

    if decimal is None:
        usual = "." if rows.delimiter == "," else None
        decimal = decimal_mark([cell for row in body for cell in row]) or usual
        if decimal is None and rows.delimiter == ";" and any("," in row[i] for row in body for i in used):
            decimal = ","
    table, lines = [rows.cells[index] for index in kept], np.array(kept) + 1
    names, units = names + [""] * width, units + [""] * width
    known = {*names, *units}
    preamble = (plain(cell) for row in rows.cells[:start] if not _is_noise(row) for cell in row)
    stray = [cell for cell in preamble if not {cell.lstrip("#% "), cell.strip("()[]")} & known]
    remarks = " ".join([*stray, *(cell for cell in body[0] if not _is_value(cell))])
    columns = [
        Column(i + 1, names[i], [row[i] for row in table], lines, units[i], decimal, remarks) for i in range(width)
    ]
    return columns, len(misfits)


def _header(rows: Rows, used: list[int], width: int, path: Path) -> tuple[int, list[str], list[str]]:
    """The index of the first row of data, the names and the units."""
    # Noise may run into the header's line, but it does not fill the rest of that.
    cleaned = (row[-width:] if _is_noise(row[:-1]) else row for row in rows.cells[:MAX_PREAMBLE])
    top = [
        (index, [plain(cell) for cell in row])
        for index, row in enumerate(cleaned)
        if "".join(row).strip() and (not _is_noise(row[1:] if len(row) == width else row) or _has_two_values(row))
    ]
    probed = sample(used, _PROBED_COLUMNS)

    def words(row: list[str]) -> int:
        return sum(not _is_value(cell) and not MISSING.fullmatch(cell) for cell in row)

    def is_data(row: list[str]) -> bool:
        return len(row) >= width and _has_two_values(row) and 2 * words([row[i] for i in probed]) < len(probed)

    # A preamble may hold numbers too, so find a run of data and go back from there.
    data = [is_data(row) for _, row in top]
    first = next((at for at in range(len(top)) if all(data[at : at + 5])), None)
    if first is None:
        raise InputError(f"{path} has no table of numbers in its first {MAX_PREAMBLE} rows.")
    above = [row for at, (_, row) in enumerate(top[:first]) if not data[at]]
    headers = [at for at in range(first) if not data[at] and 2 * words(top[at][1]) > len(used)]
    if not headers:
        first = data.index(True)
        numbering = top[first][1] in (
            [str(i) for i in range(width)],
            ["", *(str(i) for i in range(width - 1))],
        )
        return top[first][0] + numbering, [], []
    # Messages that a board prints at start-up may follow the header.
    timed = [at for at in headers if len(top[at][1]) >= len(used) and _names_time(top[at][1])]
    at = (timed or headers)[-1]
    if at - 1 in headers and _is_units(top[at][1]) and len(list(filter(None, top[at - 1][1]))) >= len(used):
        at -= 1
    names = [cell.lstrip("#% ") for cell in top[at][1]]
    below = top[at + 1][1]
    units = [cell.strip("()[]-") for cell in below] if below in above and _is_units(below) else []
    start = next(index for (index, _), is_row in zip(top[at + 1 :], data[at + 1 :], strict=True) if is_row)

    if len(names) == len(used) == width and not names[0] and all(names[1:]):  # as pandas writes its row numbers
        names[0] = "index"
    filled = [name for name in names if name]
    if len(filled) == len(used) and not all(i < len(names) and names[i] for i in used):  # aligned by eye
        names = [filled[used.index(i)] if i in used else "" for i in range(width)]
    if len(names) <= used[-1] or (rows.delimiter == " " and len(names) != width):
        if _names_time(names):
            raise InputError(
                f"The header in row {top[at][0] + 1} of {path} has {len(names)} names for {width} fields. "
                "Separate the fields with tabs or semicolons, so that names and numbers may hold spaces or commas."
            )
        return start, [], []
    return start, names, units


def _names_time(row: list[str]) -> bool:
    return any(names_time(re.findall(r"[^\W_]+", cell.lower())) for cell in row)


def _is_units(row: list[str]) -> bool:
    def is_unit(cell: str) -> bool:
        return cell.lower() in UNIT_NAMES or bool(re.fullmatch(r"[(\[].*[)\]]|%|°.|deg.?|-|[hms:]{5,}", cell))

    return any(map(is_unit, row)) and all(len(cell) <= 4 or is_unit(cell) or not cell.isalpha() for cell in row)
