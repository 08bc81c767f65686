"""From what a user calls a form to its convention."""

from __future__ import annotations

from collections.abc import Mapping
from typing import Any

import msgspec

from evocontrol.controllers.pid.forms.convention import Convention
from evocontrol.controllers.pid.forms.libraries import ArduinoPid, SimplePid
from evocontrol.controllers.pid.forms.printers import KlipperPid, MarlinPid
from evocontrol.controllers.pid.forms.textbook import BandPid, IdealPid, ParallelPid, SeriesPid
from evocontrol.errors import InputError, brief, unknown_name

CONVENTIONS: dict[str, type[Convention]] = {
    str(kind.__struct_config__.tag): kind
    for kind in (ParallelPid, IdealPid, SeriesPid, BandPid, ArduinoPid, SimplePid, KlipperPid, MarlinPid)
}


def chosen_convention(form: Any, **more: Any) -> Convention:
    """From a text such as "klipper,smooth_time=2", or a dict with a "name". Settings in `more` count unless None."""
    if isinstance(form, Convention):
        form = msgspec.to_builtins(form)
    settings = _parsed(form) if isinstance(form, str) else dict(form) if isinstance(form, Mapping) else {}
    if "name" not in settings:
        raise InputError(f"form must be a name such as 'ideal', or a dict with one under 'name', not {brief(form)}.")
    given = settings.pop("name")
    if (kind := CONVENTIONS.get(name := str(given).strip().lower().replace("_", "-"))) is None:
        raise unknown_name("form", given, CONVENTIONS)
    settings |= {key: value for key, value in more.items() if value is not None}
    if unknown := [key for key in settings if key not in kind.__struct_fields__]:
        raise unknown_name(f"setting of the form {name!r}:", unknown[0], kind.__struct_fields__)
    try:
        return msgspec.convert(msgspec.to_builtins(settings, enc_hook=float), kind, strict=False)
    except (TypeError, ValueError) as error:
        cause = str(error).replace("`$.", "`").replace(" - at ", ", for ")
        raise InputError(f"A setting of the form {name!r} is wrong: {cause}.{_choices(kind, cause)}") from None


def _parsed(text: str) -> dict[str, Any]:
    name, *parts = text.split(",")
    pairs = [part.partition("=") for part in parts]
    if not all(sign for _, sign, _ in pairs):
        raise InputError(f"Write a form's settings after its name, as in 'klipper,smooth_time=2', not {brief(text)}.")
    return {"name": name} | {key.strip().lower().replace("-", "_"): _value(value) for key, _, value in pairs}


def _value(text: str) -> float | str:
    try:
        return float(text)
    except ValueError:
        return text.strip().lower()


def _choices(kind: type[Convention], cause: str) -> str:
    """The words that the setting named in `cause` may be, if it is one of words."""
    for field in msgspec.inspect.type_info(kind).fields:  # type: ignore[attr-defined]
        if f"`{field.name}`" in cause and isinstance(field.type, msgspec.inspect.LiteralType):
            return f" Choose from: {', '.join(map(str, field.type.values))}."
    return ""
