"""A text file or a workbook as rows of cells."""

from __future__ import annotations

import csv
import math
import re
from collections import Counter
from contextlib import suppress
from dataclasses import dataclass
from functools import partial
from pathlib import Path

from evocontrol.errors import InputError
from evocontrol.files import read_bytes
from evocontrol.identify.logs.cells import is_number
from evocontrol.identify.logs.zones import ZONE_HOURS

WORKBOOKS = {".xlsx", ".xlsm", ".xls", ".ods"}
# Latin-1 takes any bytes, so the numbers are read whatever the names are written in. Shift-JIS is left out: its
# one-byte kana are Windows's °, µ and ³, and it would win every tie.
ENCODINGS = ["utf_8", "utf_16", "utf_16_le", "utf_16_be", "gb2312", "cp1251", "cp1252", "latin_1"]
MOST_WRAPPED_LINES = 100  # of one record
SAMPLE_LINES = 40  # from which a file's delimiter is told
SAMPLE_LINE_LENGTH = 2000  # characters of each

# Between spaces, these stay whole: a quotation, a date with its time, a number with its label, a name with its unit.
_ZONE = rf"(?: (?:{'|'.join(ZONE_HOURS)})\b)?"
_CTIME = rf"(?:[A-Z][a-z]{{2}} ){{1,2}} ?\d\d? \d+:\d\d:\d\d{_ZONE} (?:19|20)\d\d(?!\S)"
_WORD = re.compile(
    rf'"([^"]{{0,200}})"|({_CTIME}|'
    r"(?:\d{1,4}[-/.]\d\d?[-/.]\d{2,4} (?=\d+:)|(?i:date (?=time))|[^\W\d]\w{0,30}[:=] )?"
    rf"\S+(?: [AP]M\b| [(\[][^)\]]{{0,30}}[)\]])?(?:(?<=:\d\d){_ZONE})?)"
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

    # With no threshold, noise is no reason to refuse a file. Short chunks keep the numbers from drowning the header.
    text = from_bytes(content, steps=2, chunk_size=128, threshold=math.inf, cp_isolation=ENCODINGS).best()
    return _text_rows(str(text), path)


def _text_rows(text: str, path: Path) -> Rows:
    # Not `splitlines`, which also ends a line at characters that noise and names may hold.
    lines = text.replace("\r\r\n", "\n").replace("\r\n", "\n").replace("\r", "\n").split("\n")
    delimiter = _delimiter(lines)
    if _TERMINAL_STAMP.search(text, len(text) // 2, len(text) // 2 + 10 * SAMPLE_LINE_LENGTH):
        lines = [_TERMINAL_STAMP.sub(rf"\1\2{delimiter}", line) for line in lines]
    if delimiter == " ":
        return Rows([_words(line.lstrip("#%").strip()) for line in lines], delimiter)
    try:
        return Rows(_records(lines, delimiter), delimiter)
    except csv.Error as error:
        raise InputError(f"{path} is not a table: {error}. Save the log as CSV, TSV or xlsx.") from None


def _records(lines: list[str], delimiter: str) -> list[list[str]]:
    """One for each line. A quoted cell may go on over further lines, which then give empty records."""
    reader = partial(csv.reader, delimiter=delimiter, skipinitialspace=True)
    with suppress(csv.Error):
        if len(records := list(reader(lines))) == len(lines):
            return records
    records = []
    while (start := len(records)) < len(lines):
        record = next(reader([lines[start] + "\n"]))
        if record and record[-1].endswith("\n"):  # a quote is still open
            wrapped = reader((line + "\n" for line in lines[start : start + MOST_WRAPPED_LINES]), strict=True)
            with suppress(csv.Error):
                whole = next(wrapped)
                if not any(_swallows_data(cell, delimiter) for cell in whole):
                    records += [whole] + [[]] * (wrapped.line_num - 1)
                    continue
            record[-1:] = record[-1].rstrip("\n").split(delimiter)  # the quote was a stray one
        records.append(record)
    return records


def _swallows_data(cell: str, delimiter: str) -> bool:
    """Two stray quotes, such as ditto marks, look like one cell with rows of the table inside it."""
    lines = cell.split("\n")
    return len(lines) > 1 and any(sum(map(is_number, line.split(delimiter))) >= 2 for line in lines)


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
    from evocontrol.identify.logs.workbooks import sheet_cells

    cells = sheet_cells(content, path, sheet)
    if cells and not any(any(row[:-1]) for row in cells):  # text that was pasted into one column
        return _text_rows("\n".join(row[-1] for row in cells), path)
    return Rows(cells, ",")
