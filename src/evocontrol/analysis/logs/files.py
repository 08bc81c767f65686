"""A text file or a workbook as rows of cells."""

from __future__ import annotations

import csv
import io
import re
import zipfile
from collections import Counter
from dataclasses import dataclass
from datetime import timedelta
from pathlib import Path

from evocontrol.errors import InputError, unknown_name
from evocontrol.files import MAX_FILE_BYTES, read_bytes

WORKBOOKS = {".xlsx", ".xlsm", ".xls", ".ods"}
MAX_UNPACKED_BYTES = 4 * MAX_FILE_BYTES
MAX_CELLS = 30_000_000  # of a sheet, from A1 to its last row and column
SAMPLE_LINES = 40
SAMPLE_LINE_LENGTH = 2000

# Between spaces, these stay whole: a quotation, a date with its time, a number with its label, a name with its unit.
_WORD = re.compile(
    r'"([^"]{0,200})"|((?:\d{1,4}[-/.]\d\d?[-/.]\d{2,4} (?=\d+:)|(?i:date (?=time))|[^\W\d]\w{0,30}[:=] )?'
    r"\S+(?: [AP]M\b| [(\[][^)\]]{0,30}[)\]])?)"
)
# What a serial terminal puts before each line: "12:00:00.123 -> " or "[12:00:00.123] ".
_TERMINAL_STAMP = re.compile(r"^(?:([\d:.]{8,15}) -> |\[([-\d:. ]{8,30})\] )", re.MULTILINE)


@dataclass
class Rows:
    """Row `i` of `cells` is line `i + 1` of the file."""

    cells: list[list[str]]
    delimiter: str


def read_rows(path: Path, sheet: str | None = None) -> Rows:
    content = read_bytes(path)
    if path.suffix.lower() in WORKBOOKS:
        return _workbook_rows(content, path, sheet)
    if sheet is not None:
        raise InputError(f"{path} is not a workbook, so it has no sheet {sheet!r}.")
    from charset_normalizer import from_bytes

    text = from_bytes(content, cp_isolation=["utf_8", "utf_16", "utf_16_le", "cp1252", "latin_1"]).best()
    if text is None:
        raise InputError(f"{path} is not text. Save the log as CSV, TSV or xlsx.")
    return _text_rows(str(text), path)


def _text_rows(text: str, path: Path) -> Rows:
    lines = text.replace("\r\r\n", "\n").splitlines()
    delimiter = _delimiter(lines)
    if _TERMINAL_STAMP.search(text, len(text) // 2, len(text) // 2 + 10 * SAMPLE_LINE_LENGTH):
        lines = [_TERMINAL_STAMP.sub(rf"\1\2{delimiter}", line) for line in lines]
    if delimiter == " ":
        return Rows([_words(line.lstrip("#%").strip()) for line in lines], delimiter)
    try:
        return Rows(list(csv.reader(lines, delimiter=delimiter, skipinitialspace=True)), delimiter)
    except csv.Error as error:
        raise InputError(f"{path} is not a table: {error}. Save the log as CSV, TSV or xlsx.") from None


def _words(line: str) -> list[str]:
    if line[:1].isalpha() and len(names := re.split(r"  +", line)) >= 3:  # a header that is aligned with its columns
        return names
    return [quoted or bare for quoted, bare in _WORD.findall(line)]


def _delimiter(lines: list[str]) -> str:
    spread = lines[:: max(1, len(lines) // SAMPLE_LINES)]
    sample = "\n".join(line[:SAMPLE_LINE_LENGTH].strip() for line in spread if re.search(r"\d", line))
    # Only the pattern of numbers and separators matters, and words and quotes would blur it.
    sample = re.sub(r'"[^"\n]*"', "1", re.sub(r"[^\W\d]\w{0,30}[:=] ", "", _TERMINAL_STAMP.sub("", sample)))
    sample = re.sub(r"(?<=\d) [^\d,;|\s]+(?![^,;|\s])", "", sample)
    sample = re.sub(r"(?<=[,; ])[ \t]+", "", re.sub(r"[^,;|\s]+", "1", sample))
    # A comma or a space may be part of a value, so these count only where nothing else separates.
    for candidates in (";\t|", "," if re.search(",1?,", sample) else " ", ","):
        present = [mark for mark in candidates if 2 * sample.count(mark) > sample.count("\n")]
        if present:
            return max(present, key=lambda mark: _consistency(mark, sample))
    return ","


def _consistency(mark: str, sample: str) -> tuple[int, int]:
    """How many lines hold this mark equally often, and how often that is."""
    counts = Counter(line.count(mark) for line in sample.splitlines() if mark in line)
    return max((lines, count) for count, lines in counts.items())


def _workbook_rows(content: bytes, path: Path, sheet: str | None) -> Rows:
    from python_calamine import CalamineError, CalamineWorkbook

    try:
        if zipfile.is_zipfile(io.BytesIO(content)):
            parts = zipfile.ZipFile(io.BytesIO(content)).infolist()
            if sum(part.file_size for part in parts) > MAX_UNPACKED_BYTES:
                raise InputError(f"{path} unpacks to more than {MAX_UNPACKED_BYTES // 2**20} MB. Save it as CSV.")
        book = CalamineWorkbook.from_filelike(io.BytesIO(content))
        if sheet is not None and sheet not in book.sheet_names:
            raise unknown_name("sheet", sheet, book.sheet_names)
        sheets = {
            name: book.get_sheet_by_name(name, load_merged_cells=False)
            for name in ([sheet] if sheet else book.sheet_names)
        }
        longest = max(sheets.values(), key=lambda each: each.height)
        rivals = [name for name, each in sheets.items() if each.height >= min(20, max(longest.height, 1))]
        if len(rivals) > 1:
            raise InputError(f"{path} has several sheets of data: {', '.join(rivals)}. Choose with --sheet.")
        rows, columns = (last + 1 for last in longest.end or (0, 0))
        if rows * columns > MAX_CELLS:
            raise InputError(
                f"The sheet {longest.name!r} of {path} reaches to row {rows:,} and column {columns:,}, which is over "
                f"the limit of {MAX_CELLS:,} cells. Delete stray cells, or save it as CSV."
            )
        values = longest.to_python(skip_empty_area=False)
    except (CalamineError, zipfile.BadZipFile) as error:
        raise InputError(f"{path} is damaged, or is not a workbook: {error}.") from None
    cells = [[f"{v.total_seconds()} s" if isinstance(v, timedelta) else str(v) for v in row] for row in values]
    if longest.width == 1:  # text that was pasted into one column
        return _text_rows("\n".join(row[-1] for row in cells), path)
    return Rows(cells, ",")
