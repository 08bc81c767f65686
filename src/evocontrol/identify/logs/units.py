"""Units that stand after a column's name with no brackets, as in `current_A` or `speed in rpm`."""

from __future__ import annotations

import re

# Any one letter counts, so that `temp_A` beside `temp_B` is a choice to make, and not a current.
_UNIT = re.compile(
    r"[°º]?[a-z]|[pnuµμmcdk]?[avwmnsglj]|mw|[kmh]?pa|m?bar|psi|torr|[km]?hz|k?ohms?|nm|rp[ms]|m?rad|deg(?:rees?)?[cfk]?"
    r"|°|%|pct|percent|pp[mb]|rh|[lg]pm|m?ps|[km]ph|kmh|m[23²³]|s[2²]|sec|min|volts?|amps?|watts?|celsius|counts?|ticks?"
)


def _parts(text: str) -> list[str]:
    return [part for part in re.split(r"[\s_/.,*·-]+", text) if part and part.lower() not in ("in", "per")]


def after(name: str, header: str, expected: str = "") -> str:
    """The unit, if the header is this name and then a usual unit or the `expected` one."""
    stem = r"[\W_]*".join(map(re.escape, re.findall(r"[^\W_]+", name)))
    if not stem or not (match := re.fullmatch(rf"{stem}[\s_/.,-]+(?:in[\s_])?(.+)", header, re.IGNORECASE)):
        return ""
    parts = _parts(match[1].lower())
    is_unit = parts and (all(map(_UNIT.fullmatch, parts)) or are_alike(match[1], expected))
    return match[1] if is_unit else ""


def are_alike(one: str, other: str) -> bool:
    """But for their spelling: °C is degC, and m/s is m_per_s."""

    def spelled(unit: str) -> str:
        unit = re.sub(r"(?:[°º]|deg(?:rees?)?)(?=[cfk]$)", "", "".join(_parts(unit)).lower())
        return re.sub(r"[°º]|degrees?", "deg", re.sub("pct|percent", "%", unit))

    return spelled(one) == spelled(other)
