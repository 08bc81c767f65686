"""A text file or a workbook as rows of cells."""

from __future__ import annotations

import csv
import re
from collections import Counter
from dataclasses import dataclass
from pathlib import Path

from evocontrol.errors import InputError
from evocontrol.files import read_bytes

WORKBOOKS = {".xlsx", ".xlsm", ".xls", ".ods"}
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
    from evocontrol.analysis.logs.workbooks import sheet_cells

    cells = sheet_cells(content, path, sheet)
    if cells and not any(any(row[:-1]) for row in cells):  # text that was pasted into one column
        return _text_rows("\n".join(row[-1] for row in cells), path)
    return Rows(cells, ",")
