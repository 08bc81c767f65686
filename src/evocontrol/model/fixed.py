"""Descriptions that cannot change. A problem is traced when it is made, so a later change would silently do nothing."""

from __future__ import annotations

import inspect
from typing import Any, NoReturn, Self

from evocontrol.errors import InputError, unknown_name


def settle(frozen: Any, **checked: Any) -> None:
    """Replace a frozen dataclass's fields by their checked forms, which can be hashed and do not overflow."""
    vars(frozen).update(checked)


def _refusal(owner: str, name: str) -> InputError:
    return InputError(
        f"A {owner} cannot be changed once it is made. Use {owner}.replace({name}=...), which gives a new one."
    )


class FixedDict(dict[str, Any]):
    """The dict that is the attribute `name` of an `owner`."""

    def __init__(self, entries: dict[str, Any], owner: str, name: str) -> None:
        super().__init__(entries)
        self._place = owner, name

    def _refuse(self, *_: Any, **__: Any) -> NoReturn:
        raise _refusal(*self._place)

    __setitem__ = __delitem__ = __ior__ = clear = pop = popitem = setdefault = update = _refuse

    def __reduce__(self) -> tuple[Any, ...]:
        return FixedDict, (dict(self), *self._place)


class Fixed:
    """Keeps each argument of its constructor as an attribute of the same name. The constructor ends with `_fix`."""

    _kind = ""

    def _fix(self, kind: str) -> None:
        dicts = {name: FixedDict(value, kind, name) for name, value in vars(self).items() if isinstance(value, dict)}
        vars(self).update(dicts, _kind=kind)

    def __setattr__(self, name: str, value: Any) -> None:
        if self._kind:
            raise _refusal(self._kind, name)
        super().__setattr__(name, value)

    def replace(self, **changes: Any) -> Self:
        """A copy with some of the constructor's arguments changed."""
        names = inspect.signature(type(self)).parameters
        if unknown := [name for name in changes if name not in names]:
            raise unknown_name(f"argument of a {self._kind}", unknown[0], names)
        return type(self)(**{name: getattr(self, name) for name in names} | changes)
