"""The Arduino sketch, which the user edits and a later export must keep true."""

from __future__ import annotations

import re
import zlib
from itertools import count
from pathlib import Path
from typing import NamedTuple

from evocontrol.files import read_bytes

_SHORTEST = 2e-5  # seconds; the least sample time that polling micros() can keep
_LONGEST = 4000  # and the most, since micros() wraps after 71 minutes
_STAMP = "// Checksum as exported, by which a later export knows whether this file was edited: {:08x}\n"
_PERIOD = re.compile(rb"(\bPERIOD_MICROS\s*=\s*)(\d+)(?=[UL]*\s*;)", re.IGNORECASE)
_COMMENT = re.compile(rb"//[^\n]*|/\*.*?(?:\*/|\Z)", re.DOTALL)
_CANNOT_KEEP = b"micros() cannot keep"  # the #error in the sketch of any other sample time


class Revision(NamedTuple):
    files: dict[Path, bytes]  # to write
    note: str = ""


def period_micros(dt: float) -> int:
    return round(min(max(dt * 1e6, 1), 2**32 - 1))


def can_keep(dt: float) -> bool:
    return _SHORTEST <= dt <= _LONGEST


def stamped(sketch: bytes) -> bytes:
    return _STAMP.format(zlib.crc32(sketch)).encode() + sketch


def revised(path: Path, sketch: bytes, header: Path, new_header: bytes, overwrite: bool) -> Revision:
    """What to write, so that the sketch at `path` suits the new header and none of the user's edits is lost."""
    old = read_bytes(path) if path.exists() else None
    if old is None or old == stamped(old.partition(b"\n")[2]):
        return Revision({path: sketch})
    names = (path.with_name(f"{path.name}.{number}.bak") for number in count(1))
    copy = next(name for name in names if not name.exists())
    old_header, prefix = read_bytes(header) if header.exists() else b"", header.stem.upper().encode()

    def replaced(cause: str) -> Revision:
        return Revision({copy: old, path: sketch}, f"{path} is new, since {cause}. Your edits are in {copy.name}.")

    if overwrite:
        return replaced("you asked to overwrite it")
    signal = rb"\b%b_(?:READING|SETPOINT|INPUT)_\w+" % prefix
    before, now = (re.findall(rb"#define (%b) (\d+ /\*.*\*/)" % signal, text) for text in (old_header, new_header))
    if before != now or not set(re.findall(rb"\[(%b)\]" % signal, old)) <= {index for index, _ in now}:
        return replaced("the controller has other signals")
    if _has_stale_scales(old, old_header, new_header, prefix):
        return replaced("the controller's signals have other scales")
    period, periods = _PERIOD.findall(sketch)[0][1], {digits for _, digits in _PERIOD.findall(old)}
    if not periods:  # the user keeps time in a way of their own
        follows_header = re.search(rb"\b%b_(DT|PERIOD_MICROS)\b" % prefix, old)
        is_true = follows_header or _sample_time(old_header) == _sample_time(new_header)
        return Revision({}) if is_true else replaced("the controller has another sample time")
    if periods == {period}:
        return Revision({})
    if _CANNOT_KEEP in sketch or _CANNOT_KEEP in old:
        return replaced("the controller has another sample time")
    note = f"{path} now steps every {int(period):,} µs. Nothing else in it changed; as it was, it is {copy.name}."
    return Revision({copy: old, path: _PERIOD.sub(rb"\g<1>" + period, old)}, note)


def _has_stale_scales(sketch: bytes, old_header: bytes, new_header: bytes, prefix: bytes) -> bool:
    """Whether a fixed-point scale has come or gone, or has changed where the sketch does not take it by name."""
    pattern = rb"#define %b_BITS_(\w+) (\S+)" % prefix
    before, now = (dict(re.findall(pattern, header)) for header in (old_header, new_header))
    named = re.findall(rb"\b%b_(?:BITS|SCALE)_(\w+)" % prefix, _COMMENT.sub(b"", sketch))
    return before.keys() != now.keys() or any(now[name] != before[name] for name in now.keys() - named)


def _sample_time(header: bytes) -> list[bytes]:
    """From its description, which gives it alike in every precision."""
    return re.findall(rb"^ \* Sample time: (\S+) s", header, re.MULTILINE)
