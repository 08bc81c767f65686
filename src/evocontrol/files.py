"""Versioned plain-data files, written atomically."""

from __future__ import annotations

import os
import uuid
from pathlib import Path
from typing import Any, TypeVar

import msgspec

from evocontrol.errors import InputError

T = TypeVar("T")

MAX_FILE_BYTES = 256 * 2**20


class _Header(msgspec.Struct):
    format: str
    version: int


def write_bytes(path: str | Path, content: bytes) -> Path:
    """Replace the file in one step, so that a crash or a full disk leaves the old one whole."""
    path = Path(path)
    partial = path.parent / f".{uuid.uuid4().hex}.partial"
    try:
        path.parent.mkdir(parents=True, exist_ok=True)
        try:
            with partial.open("wb") as file:
                file.write(content)
                file.flush()
                os.fsync(file.fileno())
            partial.replace(path)
        finally:
            partial.unlink(missing_ok=True)
    except OSError as error:
        raise InputError(f"Cannot write {path}: {error.strerror}.") from None
    return path


def read_bytes(path: str | Path) -> bytes:
    try:
        with Path(path).open("rb") as file:
            content = file.read(MAX_FILE_BYTES + 1)
    except OSError as error:
        raise InputError(f"Cannot read {path}: {error.strerror}.") from None
    if len(content) > MAX_FILE_BYTES:
        raise InputError(f"{path} is larger than the limit of {MAX_FILE_BYTES // 2**20} MB.")
    return content


def write_document(path: str | Path, kind: str, version: int, body: Any) -> Path:
    """Save a struct or dict as JSON, headed by its format's name and version."""
    document = {"format": f"evocontrol.{kind}", "version": version, **msgspec.to_builtins(body)}
    fields = (b"  %b: %b" % (msgspec.json.encode(k), msgspec.json.encode(v)) for k, v in document.items())
    return write_bytes(path, b"{\n" + b",\n".join(fields) + b"\n}\n")


def read_document(path: str | Path, kind: str, version: int, schema: type[T]) -> T:
    """Load what `write_document` saved, checked against `schema`."""
    content = read_bytes(path)
    try:
        text = content.decode("utf-8-sig")
        header = msgspec.json.decode(text, type=_Header)
        if header.format != f"evocontrol.{kind}":
            raise InputError(f"{path} is not a {kind} file: its format is {header.format[:60]!r}.")
        if header.version > version:
            raise InputError(
                f"{path} has format version {header.version}, from a newer evocontrol; "
                f"this one reads up to version {version}. Upgrade evocontrol."
            )
        return msgspec.json.decode(text, type=schema)
    except (msgspec.DecodeError, UnicodeDecodeError, RecursionError) as error:
        raise InputError(f"{path} is damaged, or is not a {kind} file: {error}.") from None
