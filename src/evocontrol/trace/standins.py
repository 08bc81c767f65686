"""Copies of users' functions in which `math`, NumPy and a few built-in functions accept signals.

Only the copies see the stand-ins: no module, and nothing of the user's, is patched.
"""

from __future__ import annotations

import builtins
import copy
import functools
import math
import random
import time
from collections.abc import Callable
from types import BuiltinFunctionType, CellType, FunctionType, MethodType, ModuleType
from typing import Any, NoReturn

import numpy as np

from evocontrol.trace import rejoin
from evocontrol.trace.arrays import fillable, holds_signal, is_within, run_function, run_ufunc
from evocontrol.trace.blame import Untraceable, is_users, is_users_class
from evocontrol.trace.branches import UNBOUND
from evocontrol.trace.handlers import raise_if_handled
from evocontrol.trace.hazards import refuse_hazards
from evocontrol.trace.scalars import nearest_remainder
from evocontrol.trace.signal import Signal, internally, is_scalar, typed, typed_as_either, where

_SAME_IN_NUMPY = (
    "sin cos tan asin acos atan atan2 sinh cosh tanh asinh acosh atanh exp exp2 expm1 log2 log10 log1p "
    "sqrt cbrt pow fabs copysign fmod degrees radians isnan isinf isfinite"
)
_MATH: dict[str, Callable[..., Any]] = {
    **{name: getattr(np, name) for name in _SAME_IN_NUMPY.split()},
    "log": lambda x, base=None: np.log(x) if base is None else np.log(x) / np.log(base),
    "hypot": lambda *sides: np.sqrt(sum(side * side for side in sides)),
    "dist": lambda p, q: np.sqrt(sum((a - b) ** 2 for a, b in zip(p, q, strict=True))),
    "remainder": nearest_remainder,
    "fsum": sum,
    "isclose": lambda a, b, rel_tol=1e-9, abs_tol=0.0: is_within(
        a, b, np.maximum(rel_tol * np.maximum(abs(a), abs(b)), abs_tol)
    ),
}
# Where `math` raises ValueError, and NumPy gives NaN or an infinity.
_OUTSIDE_DOMAIN: dict[str, Callable[..., Any]] = {
    "sqrt": lambda x: x < 0,
    **dict.fromkeys(["log", "log2", "log10"], lambda x, base=None: x <= 0),
    "log1p": lambda x: x <= -1,
    **dict.fromkeys(["asin", "acos"], lambda x: abs(x) > 1),
    "acosh": lambda x: x < 1,
    "atanh": lambda x: abs(x) >= 1,
    "pow": lambda x, y: np.logical_or(np.logical_and(x < 0, y != np.floor(y)), np.logical_and(x == 0, y < 0)),
    **dict.fromkeys(["fmod", "remainder"], lambda x, y: y == 0),
}
_CAN_OVERFLOW = ("exp", "exp2", "expm1", "sinh", "cosh", "pow")
_CLOCKS = (time.time, time.time_ns, time.monotonic, time.perf_counter, time.process_time)
_MODULES = ("math", "numpy", "random", "time")


def _refuse_randomness(*args: Any, **options: Any) -> NoReturn:
    raise Untraceable(
        "A random number would be drawn only once, when the function is traced. Make it a param with a "
        "distribution such as ec.Normal, or give noise= to a Sensor or Actuator."
    )


def _refuse_clock() -> NoReturn:
    raise Untraceable("The clock would be read only once, when the function is traced. Use the time t.")


def _math_function(function: Any) -> Callable[..., Any]:
    def stand_in(*args: Any, **options: Any) -> Any:
        if function is math.fsum:
            args = (list(args[0]),)
        if function.__name__ in _MATH and holds_signal(args):
            result = typed(internally(_MATH[function.__name__], *args, **options))
            if is_outside := _OUTSIDE_DOMAIN.get(function.__name__):
                raise_if_handled(ValueError, lambda: internally(is_outside, *args))
            if function.__name__ in _CAN_OVERFLOW:
                raise_if_handled(OverflowError, lambda: abs(result) == math.inf)
            return result
        return function(*args, **options)

    return stand_in


def _extreme(builtin: Callable[..., Any], beats: Callable[[Any, Any], Any]) -> Callable[..., Any]:
    """`min` or `max` as Python computes it, but without branching."""

    def stand_in(*args: Any, **options: Any) -> Any:
        items = list(args[0]) if len(args) == 1 else args
        if options or not (all(map(is_scalar, items)) and holds_signal(items)):
            return builtin(items, **options)
        return functools.reduce(
            lambda best, item: typed_as_either(where(beats(item, best), item, best), item, best), items
        )

    return stand_in


def _type(*args: Any, **options: Any) -> Any:
    """`type`, with a signal's being that of the scalar that it stands for."""
    if len(args) != 1 or not isinstance(args[0], Signal):
        return type(*args, **options)
    example = True if args[0].is_bool else 0.0
    return type(np.array(example)[()] if args[0].is_numpy else example)


def _isinstance(value: Any, kinds: Any, /) -> bool:
    kinds = type if kinds is _type else kinds
    return issubclass(_type(value), kinds) if isinstance(value, Signal) else isinstance(value, kinds)


_BUILTINS = {
    "min": _extreme(min, lambda a, b: a < b),
    "max": _extreme(max, lambda a, b: a > b),
    "type": _type,
    "isinstance": _isinstance,
}


class _Proxy:
    """An object whose attributes pass through `adapt`."""

    def __init__(self, target: Any, adapt: Callable[[Any], Any]) -> None:
        self._target, self._adapt = target, adapt

    def __getattr__(self, name: str) -> Any:
        value = vars(self)[name] = self._adapt(getattr(self._target, name))
        return value


class _NumpyFunction:
    """Dispatches also on signals in lists and in plain arrays of objects, which NumPy does not."""

    def __init__(self, function: Any, fill: bool) -> None:
        self._function, self._fill = function, fill

    def __getattr__(self, name: str) -> Any:
        return getattr(self._function, name)

    def __call__(self, *args: Any, **options: Any) -> Any:
        function = self._function
        if function in (np.array, np.asarray) and len(args) == 2:
            args, options = args[:1], {**options, "dtype": args[-1]}
        if not holds_signal([*args, *options.values()]):
            result = function(*args, **options)
            # A view must stay one, so only new arrays are replaced.
            is_new = not any(result is arg or getattr(result, "base", None) is arg for arg in args)
            return fillable(result) if self._fill and is_new else result
        if isinstance(function, np.ufunc) and "out" not in options and len(args) == function.nin:
            return run_ufunc(function, "__call__", *args, **options)
        return run_function(function, args, options)


class StandIns:
    """Makes the copies for one function of the user's, and for what it calls.

    With `fill`, new arrays of floats are made so that signals can be stored in them.
    With `rejoins`, paths join again after each `if` and each call of a helper.
    """

    def __init__(self, *, fill: bool, rejoins: bool = False) -> None:
        self._fill, self._rejoins = fill, rejoins
        self._copies: dict[int, tuple[Any, Any]] = {}
        self._namespaces: dict[int, dict[str, Any]] = {}
        self._cells: dict[int, CellType] = {}
        #: Each holder of values that was copied (globals, attributes, a closure's cell), with its copy.
        self.copied: list[tuple[Any, Any]] = []

    def entry(self, function: Any) -> Any:
        """The copy of a function given to the library, wherever it is installed."""
        if is_users_class(type(function)) and callable(function):
            function = function.__call__
        return self._function(function) if isinstance(function, FunctionType) else self._adapt(function)

    def prepare(self, module: ModuleType, names: set[str]) -> None:
        """Copy now what these names would get from a module of the user's, so that `copied` is complete."""
        proxy = self._adapt(module)
        for name in sorted(names & vars(module).keys()):
            getattr(proxy, name)
        self.copied.append((vars(module), vars(proxy)))

    def _adapt(self, value: Any) -> Any:
        if isinstance(value, Signal | float | int | str):
            return value
        if id(value) not in self._copies:
            self._copies[id(value)] = value, self._stand_in(value)
        return self._copies[id(value)][1]

    def _stand_in(self, value: Any) -> Any:
        if isinstance(value, ModuleType):
            file = vars(value).get("__file__")
            known = value.__name__.partition(".")[0] in _MODULES or (file and is_users(file))
            return _Proxy(value, self._adapt) if known else value
        if _is_generator(value):
            return _Proxy(value, lambda attribute: _refuse_randomness)
        if is_users_class(type(value)):
            return self._instance(value)
        if isinstance(value, type) or not callable(value):
            return value
        if isinstance(value, FunctionType) and (
            is_users(value.__code__.co_filename) or id(value.__globals__) in self._namespaces
        ):
            return self._function(value)
        if isinstance(value, functools.partial):
            return functools.partial(self._adapt(value.func), *value.args, **value.keywords)
        is_method = isinstance(value, MethodType) and isinstance(value.__func__, FunctionType)
        if is_method and is_users_class(type(value.__self__)):
            return MethodType(self._adapt(value.__func__), self._adapt(value.__self__))
        return self._library_function(value)

    def _library_function(self, function: Any) -> Any:
        module = getattr(function, "__module__", None) or ""
        if _is_generator(getattr(function, "__self__", None)):
            return _refuse_randomness
        if module.startswith("numpy.random"):
            return lambda *seed, **named: function(*seed, **named) if seed or named else _refuse_randomness()
        if isinstance(function, BuiltinFunctionType):
            if function in _CLOCKS:
                return _refuse_clock
            if module == "math":
                return _math_function(function)
        if isinstance(function, np.ufunc) or module.partition(".")[0] == "numpy":
            is_function = hasattr(function, "__name__") and not isinstance(function, np.vectorize)
            return _NumpyFunction(function, self._fill) if is_function else function
        return function

    def _namespace(self, original: dict[str, Any]) -> dict[str, Any]:
        if id(original) not in self._namespaces:
            names = {**vars(builtins), **_BUILTINS, "__import__": self._import}
            self._namespaces[id(original)] = {**original, "__builtins__": names, rejoin.HOOK: rejoin.rejoined}
            self.copied.append((original, self._namespaces[id(original)]))
        return self._namespaces[id(original)]

    def _import(self, name: str, *args: Any, **options: Any) -> Any:
        return self._adapt(builtins.__import__(name, *args, **options))

    def _function(self, function: FunctionType) -> Any:
        for inner in rejoin.nested_code(function.__code__) if is_users(function.__code__.co_filename) else ():
            refuse_hazards(inner)
        code = rejoin.recompiled(function.__code__) if self._rejoins else function.__code__
        namespace = self._namespace(function.__globals__)
        cells = tuple(self._cells.setdefault(id(cell), CellType()) for cell in function.__closure__ or ())
        twin = FunctionType(code, namespace, function.__name__, function.__defaults__, cells)
        twin.__kwdefaults__ = function.__kwdefaults__
        vars(twin).update(vars(function))
        result: Any = twin
        if self._rejoins:
            result = functools.wraps(twin)(lambda *args, **options: rejoin.rejoined(twin, *args, **options))
        # Registered before its names are adapted, since they may lead back to it.
        self._copies[id(function)] = function, result
        self.copied.append((vars(function), vars(result)))
        for cell, original in zip(cells, function.__closure__ or (), strict=True):
            self.copied.append((original, cell))
            if (value := rejoin.cell_value(original)) is not UNBOUND:
                cell.cell_contents = self._adapt(value)
        for inner in rejoin.nested_code(code):
            for name in function.__globals__.keys() & set(inner.co_names):
                namespace[name] = self._adapt(function.__globals__[name])
        return result

    def _instance(self, instance: Any) -> Any:
        """A shallow copy whose methods are copies too. An object without methods serves as it is."""
        methods = {
            name: method
            for kind in reversed(type(instance).__mro__)
            for name, method in vars(kind).items()
            if isinstance(method, FunctionType) and is_users(method.__code__.co_filename)
            if name == "__call__" or not name.startswith("__")
        }
        if not (methods and hasattr(instance, "__dict__")) or (twin := copy.copy(instance)) is instance:
            return instance
        self._copies[id(instance)] = instance, twin
        self.copied += [(instance, twin), (vars(instance), vars(twin))]
        bound = {name: MethodType(self._adapt(method), twin) for name, method in methods.items()}
        vars(twin).update({**bound, **{name: self._adapt(value) for name, value in vars(instance).items()}})
        return twin


def _is_generator(value: Any) -> bool:
    # By name, since importing numpy.random takes time.
    return isinstance(value, random.Random) or (
        type(value).__module__.startswith("numpy.random") and not callable(value)
    )
