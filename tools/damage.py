"""Random damage to bytes, plain data, arrays and archives, for fuzz.py."""

from __future__ import annotations

import copy
import io
import json
import random
import re
import zipfile
from typing import Any

import numpy as np

NUMBERS = [0, 1, -1, 2, 3, 7, 25, 64, 1000, 10**6, 2**31, 2**63, -(2**40), 0.5, -0.5, 1e-320, 1e-30, 1e30, 1e308]
# Each would become code in C, Python or HTML, or stop a formatter, if it were written out as it is.
HOSTILE = [
    'a"*/\n#error INJECTED\n/*<injected>{',
    "*\\\n/ INJECTED ??/",
    '\'"""\rINJECTED\r',
    "coding: utf-7 +AAo-INJECTED+AAoAIw-",
    "</script></style></svg>--><injected>",
    "$\\frac{$ {0} %s \u202e\0温",
]
OTHERS = [None, True, "", "nan", "inf", "-inf", "x", "pid", "mlp", "network", "formula", [], {}, [[]], *HOSTILE]
SNIPPETS = [b"", b"\n", b"\r", b",", b";", b"\t", b'"', b"\0", b"\xff", b"-", b".", b"nan", b"1e999", b"9" * 30, b"#"]


def damaged_bytes(content: bytes, rng: random.Random) -> bytes:
    for _ in range(rng.choice([1, 1, 2, 20])):
        at = rng.randrange(len(content) + 1)
        content = content[:at] + rng.choice(SNIPPETS) + content[at + rng.choice([0, 1, 1, 8, 200, len(content)]) :]
    return content


def damaged_tree(value: Any, rng: random.Random) -> Any:
    """Plain data with one part replaced, dropped or doubled."""
    if isinstance(value, dict | list) and value and rng.random() < 0.93:
        key = rng.choice(list(value) if isinstance(value, dict) else range(len(value)))
        value, chance = copy.copy(value), rng.random()
        if chance < 0.04:
            del value[key]
        elif chance < 0.08 and isinstance(value, list):
            value.insert(key, value[key])
        else:
            value[key] = damaged_tree(value[key], rng)
        return value
    if isinstance(value, int | float) and rng.random() < 0.8:
        return rng.choice([value + 1, value - 1, -value, *NUMBERS])
    if isinstance(value, str) and rng.random() < 0.5:
        return rng.choice(HOSTILE)
    if isinstance(value, list) and rng.random() < 0.5:  # an empty one
        return [rng.choice([*NUMBERS, *OTHERS])]
    return rng.choice(OTHERS)


def damaged_json(content: bytes, rng: random.Random) -> bytes:
    if rng.random() < 0.1:
        return damaged_bytes(content, rng)
    return json.dumps(damaged_tree(json.loads(content), rng)).encode()


def renamed(content: bytes, name: str, text: str) -> bytes:
    """JSON with a name changed wherever it stands, so that its parts still agree."""
    return re.sub(rf"(?<![^\W_]){name}(?![^\W_])".encode(), lambda _: json.dumps(text)[1:-1].encode(), content)


def damaged_array(array: np.ndarray, rng: random.Random) -> np.ndarray:
    if rng.random() < 0.1:
        return array.astype(rng.choice(["bool", "int8", "uint64", ">i8", "float16", "float32", ">f8", "complex", "U3"]))
    if not array.size or not array.ndim or rng.random() < 0.3:
        flat, number = array.ravel(), np.array(rng.choice([*NUMBERS, np.nan]))
        emptied, filled = array[..., :0] if array.ndim else number, number.astype(array.dtype)[None]
        return rng.choice([flat, flat[1:], np.r_[flat, flat], array[None], array.T, emptied, filled, number])
    array = array.copy()
    for _ in range(rng.choice([1, 1, 20])):
        index = rng.randrange(array.size)
        array.flat[index] = np.array(rng.choice([array.flat[index] + 1, *NUMBERS, np.nan, np.inf])).astype(array.dtype)
    return array


def damaged_archive(content: bytes, rng: random.Random) -> bytes:
    """A zip file whose checksums are right, with one member damaged: in its bytes, or in a number of its text."""
    source, target = zipfile.ZipFile(io.BytesIO(content)), io.BytesIO()
    parts = {name: source.read(name) for name in source.namelist()}
    (name,) = rng.choices(list(parts), [len(part) for part in parts.values()])
    numbers = list(re.finditer(rb"[A-Z]?\d+", parts[name]))
    if numbers and rng.random() < 0.7:
        number = rng.choice(numbers)
        text = rng.choice([*map(str, NUMBERS), "A0", "A1048576", "XFD1", "BZ900000", "XFD1048576", "ZZZZZZZZ9"])
        parts[name] = parts[name][: number.start()] + text.encode() + parts[name][number.end() :]
    else:
        parts[name] = damaged_bytes(parts[name], rng)
    with zipfile.ZipFile(target, "w") as archive:
        for name, part in parts.items():
            archive.writestr(name, part)
    return target.getvalue()
