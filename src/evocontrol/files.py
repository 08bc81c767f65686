"""Versioned plain-data files, written atomically."""

from __future__ import annotations

import math
import os
import time
import uuid
from collections.abc import Callable, Iterator
from contextlib import contextmanager, suppress
from pathlib import Path
from typing import Any, BinaryIO, TypeVar

import msgspec

from evocontrol.errors import InputError, brief

T = TypeVar("T")

MAX_FILE_BYTES = 256 * 2**20
_WAITS = (0.01, 0.02, 0.05, 0.1, 0.3, 0.5)  # seconds; enough for a virus scanner, or a script that takes a copy


class FileInUse(InputError):
    """On Windows, a file that another program has open can be neither replaced nor removed."""


class _Header(msgspec.Struct):
    format: str
    version: int


def as_path(path: Any) -> Path:
    """What the user gave as a file or folder. As in a shell, ~ is their home."""
    text = os.fspath(path) if isinstance(path, os.PathLike) else path
    if not isinstance(text, str) or not text or "\0" in text:
        raise InputError(f"Expected the path of a file or folder, but got {brief(path)}.")
    return Path(os.path.expanduser(text))  # noqa: PTH111 (Path's own raises for a name such as "~draft")


def once_released(action: Callable[[], object], path: Path) -> None:
    """Replace or remove `path` by `action`, waiting a moment if another program has it open."""
    for wait in (0, *_WAITS):
        time.sleep(wait)
        with suppress(PermissionError):
            action()
            return
    raise FileInUse(f"Cannot replace {path}: another program has it open, or it is protected.")


@contextmanager
def replacing(path: Path) -> Iterator[BinaryIO]:
    """A file that takes the place of `path` in one step, so that a crash or a full disk leaves the old one whole."""
    partial = path.parent / f".{uuid.uuid4().hex}.partial"
    try:
        path.parent.mkdir(parents=True, exist_ok=True)
        try:
            with partial.open("wb") as file:
                yield file
                file.flush()
                os.fsync(file.fileno())
            once_released(lambda: partial.replace(path), path)
        finally:
            partial.unlink(missing_ok=True)
    except FileExistsError:
        raise InputError(f"Cannot write {path}: {path.parent} is not a folder.") from None
    except OSError as error:
        raise InputError(f"Cannot write {path}: {error.strerror}.") from None


def remove_partial_files(folder: Path) -> None:
    """Those that `replacing` left when its process was killed."""
    for partial in folder.glob(f".{'[0-9a-f]' * 32}.partial"):
        partial.unlink(missing_ok=True)


def write_bytes(path: str | Path, content: bytes) -> Path:
    path = as_path(path)
    with replacing(path) as file:
        file.write(content)
    return path


def read_bytes(path: str | Path) -> bytes:
    try:
        with as_path(path).open("rb") as file:
            content = file.read(MAX_FILE_BYTES + 1)
    except OSError as error:
        raise InputError(f"Cannot read {path}: {error.strerror}.") from None
    if len(content) > MAX_FILE_BYTES:
        raise InputError(f"{path} is larger than the limit of {MAX_FILE_BYTES // 2**20} MB.")
    return content


def _spelled(value: Any) -> Any:
    if isinstance(value, str):  # a file's name may hold bytes that are no letters
        return value.encode(errors="replace").decode()
    if isinstance(value, float):
        return value if math.isfinite(value) else str(value)
    if isinstance(value, dict):
        return {key: _spelled(item) for key, item in value.items()}
    return [_spelled(item) for item in value] if isinstance(value, list | tuple) else value


def encode(value: Any) -> bytes:
    """Strict JSON, which has no infinity: that is written as the text "inf", and read back as a number."""
    plain = msgspec.to_builtins(value, enc_hook=lambda other: other.tolist())
    with suppress(UnicodeEncodeError):
        if b"null" not in (text := msgspec.json.encode(plain)):
            return text
    return msgspec.json.encode(_spelled(plain))


def read_lines(path: str | Path, schema: type[T]) -> list[T]:
    try:
        return msgspec.json.Decoder(schema, strict=False).decode_lines(read_bytes(path))
    except (msgspec.DecodeError, UnicodeDecodeError, RecursionError) as error:
        raise InputError(f"{path} is damaged: {error}.") from None


def encode_document(kind: str, version: int, body: msgspec.Struct) -> bytes:
    """A struct as JSON, a field to a line, headed by its format's name and version."""
    fields = zip(body.__struct_encode_fields__, msgspec.structs.astuple(body), strict=True)
    document = {"format": f"evocontrol.{kind}", "version": version, **dict(fields)}
    return b"{\n" + b",\n".join(b"  %b: %b" % (encode(k), encode(v)) for k, v in document.items()) + b"\n}\n"


def write_document(path: str | Path, kind: str, version: int, body: msgspec.Struct) -> Path:
    return write_bytes(path, encode_document(kind, version, body))


def read_document(path: str | Path, kind: str, version: int, schema: type[T]) -> T:
    return decode_document(read_bytes(path), path, kind, version, schema)


def document_version(content: bytes) -> int:
    """Of a document that has been decoded already."""
    return msgspec.json.decode(content.decode("utf-8-sig"), type=_Header).version


def decode_document(content: bytes, path: str | Path, kind: str, version: int, schema: type[T]) -> T:
    """What `encode_document` made, checked against `schema`."""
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
        return msgspec.json.decode(text, type=schema, strict=False)
    except (msgspec.DecodeError, UnicodeDecodeError, RecursionError) as error:
        raise InputError(f"{path} is damaged, or is not a {kind} file: {error}.") from None
