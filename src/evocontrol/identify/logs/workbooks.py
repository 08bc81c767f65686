"""The cells of a workbook's sheet, as text."""

from __future__ import annotations

import io
import re
import zipfile
import zlib
from functools import reduce
from pathlib import Path
from typing import Any

from python_calamine import CalamineError, CalamineWorkbook

from evocontrol.errors import InputError, unknown_name
from evocontrol.files import MAX_FILE_BYTES

MAX_UNPACKED_BYTES = 4 * MAX_FILE_BYTES
MAX_CELLS = 30_000_000  # of a sheet, from A1 to its last row and column
_TABLE_ROWS = 20  # a sheet with fewer holds only notes


def sheet_cells(content: bytes, path: Path, sheet: str | None) -> list[list[str]]:
    """Of the named sheet, or else of the only one that holds a table."""
    try:
        if zipfile.is_zipfile(io.BytesIO(content)):
            _check_archive(zipfile.ZipFile(io.BytesIO(content)), path)
        chosen = _chosen(CalamineWorkbook.from_filelike(io.BytesIO(content)), path, sheet)
        last_row, last_column = chosen.end or (0, 0)
        _check_reach(last_row + 1, last_column + 1, path)
        values = chosen.to_python(skip_empty_area=False)
    except InputError:
        raise
    except (CalamineError, zipfile.BadZipFile, zlib.error, ValueError, EOFError, RuntimeError) as error:
        raise InputError(f"{path} is damaged, or is not a workbook: {error!s:.200}.") from None
    # A whole number is written with no point, so that it also fits among cells of text with decimal commas.
    return [[str(v).removesuffix(".0") if isinstance(v, float) else str(v) for v in row] for row in values]


def _chosen(book: CalamineWorkbook, path: Path, sheet: str | None) -> Any:
    if sheet is not None and sheet not in book.sheet_names:
        raise unknown_name("sheet", sheet, book.sheet_names)
    longest, heights = None, {}
    for name in [sheet] if sheet else book.sheet_names:  # one at a time, since each may be large
        each = book.get_sheet_by_name(name, load_merged_cells=False)
        heights[name] = each.height
        if longest is None or each.height > longest.height:
            longest = each
    if longest is None:
        raise InputError(f"{path} is damaged: it has no sheet.")
    rivals = [name for name, height in heights.items() if height >= min(_TABLE_ROWS, max(longest.height, 1))]
    if len(rivals) > 1:
        raise InputError(f"{path} has several sheets of data: {', '.join(rivals)}. Choose with --sheet.")
    return longest


def _check_archive(archive: zipfile.ZipFile, path: Path) -> None:
    """Calamine sets memory aside for the empty cells too, and aborts the process if there is too little."""
    if sum(part.file_size for part in archive.infolist()) > MAX_UNPACKED_BYTES:
        raise InputError(f"{path} unpacks to more than {MAX_UNPACKED_BYTES // 2**20} MB. Save it as CSV.")
    for xml in (archive.read(part) for part in archive.infolist() if "worksheets/" in part.filename):
        # Up to column Z, even a full sheet is within the limit.
        if far_columns := set(re.findall(rb' r="([A-Z]{2,9})\d', xml)):
            letters = max(far_columns, key=lambda name: (len(name), name))
            columns = reduce(lambda number, letter: 26 * number + letter - ord("A") + 1, letters, 0)
            _check_reach(max(map(int, re.findall(rb' r="[A-Z]+(\d{1,12})', xml))), columns, path)


def _check_reach(rows: int, columns: int, path: Path) -> None:
    if rows * columns > MAX_CELLS:
        raise InputError(
            f"A sheet of {path} reaches to row {rows:,} and column {columns:,}, which is over the limit of "
            f"{MAX_CELLS:,} cells. Delete stray cells, or save the log as CSV."
        )
