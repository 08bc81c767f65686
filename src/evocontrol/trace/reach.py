"""What a function can reach outside its own call: code, and the holders in which a value can outlast the call."""

from __future__ import annotations

import array
import contextlib
import functools
import operator
import sys
from collections import defaultdict, deque
from collections.abc import Iterable
from types import CellType, CodeType, FunctionType, MemberDescriptorType, MethodType, ModuleType
from typing import Any

import numpy as np

from evocontrol.trace.blame import is_users, is_users_class
from evocontrol.trace.branches import UNBOUND
from evocontrol.trace.named import Named
from evocontrol.trace.rejoin import cell_value, nested_code
from evocontrol.trace.signal import Signal

#: Values of these types hold nothing.
ATOMS = frozenset([bool, int, float, complex, str, bytes, type(None), np.float64, np.int64, np.bool_, Signal])
_WHOLE = object()  # the key for all of a sequence's elements, since they move from place to place
_APPENDED = object()  # and for those that were appended
# Of a longer container, which is a table or a log, so many elements at each end are looked into.
_FOLLOWED_AT_EACH_END = 250
_SEQUENCES = (list, deque, set, bytearray, array.array, np.ndarray)
# The attributes in which Python's own wrappers keep what they wrap.
_WRAPPERS: dict[type, tuple[str, ...]] = {
    MethodType: ("__func__", "__self__"),
    functools.partial: ("func", "args", "keywords"),
    functools.cached_property: ("func",),
    property: ("fget", "fset"),
    staticmethod: ("__func__",),
    classmethod: ("__func__",),
}


class Holder:
    """A dict, a sequence, a closure's cell, or attributes that lie in no dict, with the contents that it began with.

    `name` is what the code calls it. With `keys`, only those entries count.
    """

    def __init__(self, target: Any, name: str, keys: Iterable[str] | None = None) -> None:
        self.target, self.name, self.keys = target, name, keys
        self.start = self._contents()

    def _contents(self) -> dict[Any, Any]:
        target = self.target
        if isinstance(target, dict):
            return dict(target) if self.keys is None else {key: target[key] for key in self.keys if key in target}
        if isinstance(target, type):
            return dict(vars(target))
        if isinstance(target, _SEQUENCES):
            return {_WHOLE: np.array(target) if isinstance(target, np.ndarray) else list(target)}
        if isinstance(target, CellType):
            return {"cell_contents": cell_value(target)}
        return {key: getattr(target, key, UNBOUND) for key in self.keys or ()}

    def changes(self) -> dict[Any, Any]:
        """The entries that differ from the start. One that is gone is `UNBOUND`."""
        now, start = self._contents(), self.start
        if _WHOLE in start:
            new, old = now[_WHOLE], start[_WHOLE]
            if isinstance(self.target, list) and len(new) > len(old) and all(map(operator.is_, new, old)):
                return {_APPENDED: new[len(old) :]}
            return {} if _same_items(new, old) else now
        if len(now) == len(start) and _same_items(now, start) and _same_items(now.values(), start.values()):
            return {}
        entries = dict.fromkeys(start, UNBOUND) | now
        return {key: value for key, value in entries.items() if value is not start.get(key, UNBOUND)}

    def at_start(self, key: Any) -> Any:
        return [] if key is _APPENDED else self.start.get(key, UNBOUND)

    def store(self, key: Any, value: Any) -> None:
        target: Any = self.target
        if isinstance(target, dict):
            if value is UNBOUND:
                target.pop(key, None)
            else:
                target[key] = value
        elif isinstance(target, np.ndarray):
            np.asarray(target)[...] = value
        elif key is _APPENDED:
            target[len(self.start[_WHOLE]) :] = value
        elif isinstance(target, deque | set):
            target.clear()
            (target.update if isinstance(target, set) else target.extend)(value)
        elif key is _WHOLE:
            del target[:]
            target.extend(value)
        else:
            # Past a frozen class's own __setattr__.
            base = type if isinstance(target, type) else CellType if isinstance(target, CellType) else object
            base.__setattr__(target, key, value)
            if value is UNBOUND:
                base.__delattr__(target, key)


def _same_items(a: Any, b: Any) -> bool:
    if isinstance(a, np.ndarray):
        return bool(a.tobytes() == b.tobytes())
    return len(a) == len(b) and all(map(operator.is_, a, b))


def _ends(items: list[Any]) -> list[Any]:
    return items[:_FOLLOWED_AT_EACH_END] + items[-_FOLLOWED_AT_EACH_END:]


class Reach:
    """Follows globals, closures, defaults and containers from some functions and values.

    An attribute is followed only if the code that is found names it, so that a model does not drag in all that its
    objects refer to. The code of libraries is not followed, apart from the given functions and their modules' own.
    """

    def __init__(self, functions: Iterable[Any], values: Iterable[Any] = ()) -> None:
        self.codes: list[CodeType] = []
        self.names: set[str] = set()  # of globals and attributes in that code, and its strings
        self.modules: list[ModuleType] = []
        self.found: dict[int, Any] = {}
        self.targets: dict[int, tuple[Any, str, Iterable[str] | None]] = {}  # the arguments of each `Holder`
        functions = list(functions)
        self._own_globals = {id(getattr(getattr(f, "__func__", f), "__globals__", None)) for f in functions}
        self._unnamed: dict[str, list[Any]] = defaultdict(list)
        self._waiting = [(value, "") for value in (*functions, *values)]
        while self._waiting:
            value, name = self._waiting.pop()
            if type(value) not in ATOMS and id(value) not in self.found:
                self.found[id(value)] = value
                self._visit(value, name)

    def _follow(self, values: Iterable[Any], name: str) -> None:
        self._waiting += [(value, name) for value in values if type(value) not in ATOMS]

    def _follow_if_named(self, attributes: Any) -> None:
        for name, value in attributes.items():
            if name in self.names or (str(name).startswith("__") and isinstance(value, FunctionType)):
                self._follow([value], name)
            elif type(value) not in ATOMS:
                self._unnamed[name].append(value)

    def _hold(self, target: Any, name: str, keys: Iterable[str] | None = None) -> None:
        is_constant = isinstance(target, np.memmap) or (isinstance(target, np.ndarray) and not target.flags.writeable)
        if not is_constant:
            self.targets.setdefault(id(target), (target, name, keys))

    def _visit(self, value: Any, name: str) -> None:
        if isinstance(value, FunctionType):
            self._visit_function(value)
        elif isinstance(value, ModuleType):
            if (file := vars(value).get("__file__")) and is_users(file):
                self.modules.append(value)
                self._hold(vars(value), name, self.names)
                self._follow_if_named(vars(value))
        elif isinstance(value, type):
            if is_users_class(value):
                self._hold(value, name)
                self._follow_if_named(vars(value))
                self._follow(value.__bases__, name)
        elif isinstance(value, Named):
            for own_name, item in Named.items(value):
                self._follow([item], own_name)
        elif type(value) in _WRAPPERS:
            self._follow([getattr(value, attribute) for attribute in _WRAPPERS[type(value)]], name)
        else:
            self._visit_object(value, name)

    def _visit_function(self, function: FunctionType) -> None:
        code = function.__code__
        if is_users(code.co_filename) or id(function.__globals__) in self._own_globals:
            self._visit_code(code, function.__globals__)
            self._hold(vars(function), function.__name__)
            self._follow_if_named(vars(function))
            positional = code.co_varnames[: code.co_argcount]
            defaults = dict(zip(positional[::-1], (function.__defaults__ or ())[::-1], strict=False))
            for name, default in (defaults | (function.__kwdefaults__ or {})).items():
                self._follow([default], name)
            for name, cell in zip(code.co_freevars, function.__closure__ or (), strict=True):
                self._hold(cell, name)
                self._follow([cell_value(cell)], name)
        elif "__wrapped__" in vars(function):
            self._follow([vars(function)["__wrapped__"]], function.__name__)

    def _visit_code(self, code: CodeType, scope: dict[str, Any]) -> None:
        self._hold(scope, "", self.names)
        for inner in nested_code(code):
            self.codes.append(inner)
            for name in inner.co_names:
                # A module that the function imports for itself is no global.
                self._follow([scope.get(name, sys.modules.get(name))], name)
            constants = [item for c in inner.co_consts for item in (c if isinstance(c, tuple | frozenset) else [c])]
            for name in (*inner.co_names, *(constant for constant in constants if isinstance(constant, str))):
                self.names.add(name)
                self._follow(self._unnamed.pop(name, ()), name)

    def _visit_object(self, value: Any, name: str) -> None:
        kind = type(value)
        if isinstance(value, (dict, *_SEQUENCES)):
            self._hold(value, name)
        if isinstance(value, dict | list | tuple | deque | set | frozenset):
            self._follow(_ends(list(value.values() if isinstance(value, dict) else value)), name)
        elif isinstance(value, np.ndarray) and value.dtype == object:
            self._follow(_ends(list(value.flat)), name)
        if kind.__module__ == "builtins":
            self._follow([getattr(value, "__self__", None)], name)  # as in `note = log.append`
            return
        attributes = vars(value) if isinstance(getattr(value, "__dict__", None), dict) else {}
        self._follow([wrapped := attributes.get("__wrapped__")], name)
        if hasattr(kind, "cache_info") and isinstance(wrapped, FunctionType) and not wrapped.__code__.co_argcount:
            with contextlib.suppress(Exception):  # a cached function of nothing holds one object, as a global does
                self._follow([value()] if is_users(wrapped.__code__.co_filename) else [], name)
        self._follow_if_named(attributes)
        if kind.__module__.partition(".")[0] == "evocontrol":
            return
        if hasattr(value, "__dict__"):
            self._hold(attributes, name)
        if is_users_class(kind):
            self._follow([kind], name)
            slots = [k for base in kind.__mro__ for k, v in vars(base).items() if isinstance(v, MemberDescriptorType)]
            if slots:
                self._hold(value, name, slots)
                self._follow_if_named({slot: getattr(value, slot, None) for slot in slots})
        else:
            # A library's methods are not read, and may use any of the object's containers, as those of a Queue do.
            for attribute in attributes.values():
                if type(attribute) in (list, deque, set, dict):
                    self._hold(attribute, name)
