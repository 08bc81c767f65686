"""Arrays of signals, and the dispatch of NumPy's functions on them."""

from __future__ import annotations

from collections.abc import Callable
from typing import Any

import numpy as np

from evocontrol.trace import linalg, scalars
from evocontrol.trace.blame import Untraceable
from evocontrol.trace.piecewise import check_points, interpolate
from evocontrol.trace.signal import (
    NUMPY,
    Signal,
    in_users_code,
    internally,
    is_bool,
    is_scalar,
    typed,
    typed_as_either,
    where,
)


class SignalArray(np.ndarray):
    """An array of signals and numbers. Unlike a plain array of objects, it compares without branching.

    Its elements are all booleans or all numbers, as they would be in NumPy.
    """

    def __array_ufunc__(self, ufunc: np.ufunc, method: str, *inputs: Any, **options: Any) -> Any:
        return run_ufunc(ufunc, method, *inputs, **options)

    def __array_function__(self, function: Any, types: Any, args: Any, options: Any) -> Any:
        return run_function(function, args, options)

    def __getitem__(self, key: Any) -> Any:
        item = super().__getitem__(key)
        return _as_numpy_scalar(item) if in_users_code.get() else item

    def __setitem__(self, key: Any, value: Any) -> None:
        if self.size and (is_bool(self.flat[0]) or any(map(is_bool, _elements(value)))):
            value = _cast(value, bool if is_bool(self.flat[0]) else float)
        if isinstance(key, SignalArray) and key.shape == self.shape and is_scalar(value):
            key, value = ..., np.where(key, value, self)
        super().__setitem__(key, value)

    def astype(self, dtype: Any, *args: Any, **options: Any) -> Any:
        if np.dtype(dtype).kind == "f" or (_are_booleans(self) and np.dtype(dtype).kind == "i"):
            return _cast(self, float)
        return np.asarray(self).astype(dtype, *args, **options)

    def clip(self, min: Any = None, max: Any = None, **options: Any) -> Any:  # type: ignore[override]
        return np.clip(self, min, max, **options)

    def round(self, *args: Any, **options: Any) -> Any:
        return np.round(self, *args, **options)

    def dot(self, other: Any) -> Any:  # type: ignore[override]
        return np.dot(self, other)

    def mean(self, *args: Any, **options: Any) -> Any:
        return np.mean(self, *args, **options)


def holds_signal(value: Any) -> bool:
    if isinstance(value, list | tuple):
        return any(map(holds_signal, value))
    if isinstance(value, np.ndarray):
        return value.dtype == object and any(map(holds_signal, value.flat))
    return isinstance(value, Signal) or (hasattr(type(value), "__array__") and holds_signal(np.asarray(value)))


def _elements(value: Any) -> Any:
    return [value] if is_scalar(value) else np.asarray(value, dtype=object).flat


def _are_booleans(*values: Any) -> bool:
    return all(all(map(is_bool, _elements(value))) for value in values)


def _cast(value: Any, dtype: type) -> Any:
    """A scalar or a new array, of booleans or of numbers."""
    return _each(lambda item: item.astype(dtype) if isinstance(item, Signal) else dtype(item), value)


def _as_numpy_scalar(value: Any) -> Any:
    if type(value) in (bool, float):
        return np.array(value)[()]
    return typed(value, numpy=True)


def fillable(value: Any) -> Any:
    """An array of floats or objects as one that signals can be stored in. Anything else is left alone."""
    if not (isinstance(value, np.ndarray) and value.dtype.kind in "fO"):
        return value
    if not value.ndim:
        return value[()]
    if isinstance(value, np.matrix):
        return value.astype(object, copy=False)
    array = np.asarray(value, dtype=object)
    if value.dtype == object and any(map(is_bool, array.flat)) and not _are_booleans(array):
        numbers = [
            (typed(v, boolean=False) if isinstance(v, Signal) else float(v)) if is_bool(v) else v for v in array.flat
        ]
        array = np.fromiter(numbers, object).reshape(array.shape)
    return array.view(SignalArray)


def _converted(value: Any, dtype: type) -> Any:
    """`value` with our arrays in it made NumPy's own, so that NumPy does not dispatch to us again."""
    if type(value) in (list, tuple):
        return type(value)(item if is_scalar(item) else _converted(item, dtype) for item in value)
    if not hasattr(type(value), "__array_function__"):
        return value
    array = np.asarray(value)
    if array.dtype != object:
        return array
    return array.astype(bool if dtype is float and array.size and _are_booleans(array) else dtype, copy=False)


def _run_on(dtype: type, function: Callable[..., Any], args: Any, options: dict[str, Any]) -> Any:
    # Without its wrapper, a function does not dispatch on the signals that remain in lists.
    function = getattr(function, "__wrapped__", function)
    args = [_converted(arg, dtype) for arg in args]
    result = function(*args, **{name: _converted(value, dtype) for name, value in options.items()})
    return type(result)(map(fillable, result)) if type(result) in (list, tuple) else fillable(result)


def _each(function: Callable[..., Any], *operands: Any) -> Any:
    if all(map(is_scalar, operands)):
        return function(*operands)
    arrays = [np.asarray(operand, dtype=object) for operand in operands]
    return fillable(np.frompyfunc(function, len(arrays), 1)(*arrays))


def _no_such(function: Callable[..., Any]) -> Untraceable:
    return Untraceable(
        f"{function.__name__}() cannot be traced with these arguments. "
        "Write it with NumPy's elementary functions, or tabulate it and use np.interp."
    )


def _scalar_form(ufunc: np.ufunc) -> Callable[..., Any]:
    if ufunc not in scalars.ELEMENTWISE:
        raise _no_such(ufunc)
    traced = scalars.ELEMENTWISE[ufunc]

    def function(*operands: Any) -> Any:
        if any(isinstance(operand, Signal) for operand in operands):
            return traced(*operands)
        return scalars.BITWISE.get(ufunc, ufunc)(*map(float, operands)).item()

    return function


def run_ufunc(ufunc: np.ufunc, method: str, *inputs: Any, **options: Any) -> Any:
    if ufunc is np.divmod and method == "__call__" and not options:
        return run_ufunc(np.floor_divide, method, *inputs), run_ufunc(np.remainder, method, *inputs)
    if not in_users_code.get():
        return _run_ufunc(ufunc, method, *inputs, **options)
    sums = ufunc in (np.add, np.multiply) and method in ("reduce", "accumulate")
    if ufunc in scalars.ON_BOOLEANS and not sums and not options.get("dtype") and _are_booleans(*inputs):
        ufunc = scalars.ON_BOOLEANS[ufunc]
    result = internally(_run_ufunc, ufunc, method, *inputs, **options)
    if ufunc in scalars.BITWISE and holds_signal(inputs):
        scalars.check_conditions(ufunc, [element for operand in inputs for element in _elements(operand)])
    if isinstance(result, SignalArray) and any(isinstance(operand, np.matrix) for operand in inputs):
        return np.asarray(result).view(np.matrix)  # for which * and ** mean something else
    return _with_numpys_type(result, ufunc, inputs, options)


def _with_numpys_type(result: Any, function: Any, args: Any, options: dict[str, Any]) -> Any:
    """A result that was computed with each boolean as 1 or 0, as NumPy would hand it to the user."""
    if holds_signal(result) and isinstance(result, Signal | SignalArray):
        if options.get("dtype") and np.dtype(options["dtype"]).kind == "f" and _are_booleans(result):
            result = _cast(result, float)
        elif function in _KEEP_BOOLEANS and _are_booleans(*args[: _KEEP_BOOLEANS[function]]):
            result = _cast(result, bool)
    return typed(result, numpy=True)


def _run_ufunc(ufunc: np.ufunc, method: str, *inputs: Any, out: Any = None, **options: Any) -> Any:
    if method == "__call__" and out is None and ufunc in scalars.ELEMENTWISE and all(map(is_scalar, inputs)):
        return scalars.ELEMENTWISE[ufunc](*inputs)
    options.pop("dtype", None)
    if options.get("where") is True:
        del options["where"]
    if not holds_signal(inputs):
        result = _run_on(float, getattr(scalars.BITWISE.get(ufunc, ufunc), method), inputs, options)
    elif ufunc is np.matmul:
        result = _run_on(object, ufunc, inputs, options)
    elif method == "__call__" and not options:
        result = _each(_scalar_form(ufunc), *inputs)
    elif "where" in options:
        raise Untraceable("The option where= cannot be traced. Use np.where(condition, a, b).")
    else:
        on_objects = np.frompyfunc(_scalar_form(ufunc), ufunc.nin, 1, identity=ufunc.identity)
        result = _run_on(object, getattr(on_objects, method), inputs, options)
    return result if out is None else _stored(result, out[0])


def _stored(result: Any, out: np.ndarray) -> np.ndarray:
    if out.dtype != object and holds_signal(result):
        raise Untraceable("An array of plain numbers cannot take signals in place. Write a = a + b for a += b.")
    out[...] = result
    return out


def rounded(a: Any, decimals: int = 0) -> Any:
    return np.rint(a * 10.0**decimals) / 10.0**decimals if decimals else np.rint(a)


def _where(condition: Any, *sides: Any) -> Any:
    if len(sides) != 2:
        raise Untraceable("On signals, np.where needs all three arguments: np.where(condition, a, b).")
    if not _are_booleans(*sides):
        sides = tuple(_cast(side, float) if any(map(is_bool, _elements(side))) else side for side in sides)
    return _each(lambda test, a, b: typed_as_either(where(test, a, b), a, b), condition, *sides)


def _clip(a: Any, a_min: Any = None, a_max: Any = None, *, min: Any = None, max: Any = None) -> Any:
    for limit, bound in [(np.maximum, a_min), (np.maximum, min), (np.minimum, a_max), (np.minimum, max)]:
        if bound is not None:
            a = run_ufunc(limit, "__call__", a, bound)
    return a


def _interp(x: Any, xp: Any, fp: Any, left: Any = None, right: Any = None, period: Any = None) -> Any:
    if len(xp) != len(fp) or not len(xp):
        raise Untraceable(f"np.interp needs one value for each point, but has {len(fp)} for {len(xp)}.")
    check_points(xp)  # before each of them is made an object
    x, xp, fp, left, right, period = map(_as_operand, (x, xp, fp, left, right, period))
    xp, fp = list(xp), list(fp)
    if period is not None:
        wrapped = np.asarray(xp, dtype=float) % period
        order = np.argsort(wrapped)
        xp = [wrapped[order[-1]] - period, *wrapped[order], wrapped[order[0]] + period]
        x, fp = x % period, [fp[k] for k in (order[-1], *order, order[0])]
    if not holds_signal(xp) and np.any(np.diff(xp) < 0):
        raise Untraceable("The points given to np.interp must increase. Sort the table by its first column.")
    return _each(lambda point: interpolate(point, xp, fp, left, right), x)


def _select(condlist: Any, choicelist: Any, default: Any = 0) -> Any:
    for condition, choice in reversed(list(zip(condlist, choicelist, strict=True))):
        default = _where(condition, choice, default)
    return default


def _polyval(p: Any, x: Any) -> Any:
    value = 0.0
    for coefficient in p:
        value = value * x + coefficient
    return value


def _mean(a: Any, axis: Any = None, *, keepdims: bool = False) -> Any:
    total = np.sum(a, axis=axis, keepdims=keepdims)
    return total / (np.size(a) // np.size(total))


def _nan_to_num(x: Any, *, nan: float = 0.0, posinf: Any = None, neginf: Any = None) -> Any:
    largest = np.finfo(float).max
    x = _where(x == np.inf, largest if posinf is None else posinf, x)
    x = _where(x == -np.inf, -largest if neginf is None else neginf, x)
    return _where(np.isnan(x), nan, x)


def is_within(a: Any, b: Any, tolerance: Any) -> Any:
    """As `isclose`, for which an infinity is close to itself alone."""
    return np.logical_or(a == b, np.logical_and(abs(a - b) <= tolerance, np.isfinite(tolerance)))


def _reduction(ufunc: np.ufunc) -> Callable[..., Any]:
    return lambda a, axis=None, **options: run_ufunc(ufunc, "reduce", a, axis=axis, **options)


_FUNCTIONS: dict[Any, Callable[..., Any]] = {
    np.where: _where,
    np.clip: _clip,
    np.interp: _interp,
    np.select: _select,
    np.polyval: _polyval,
    np.mean: _mean,
    np.isscalar: is_scalar,
    np.nan_to_num: _nan_to_num,
    np.sinc: lambda x: _each(scalars.sinc, x),
    np.isclose: lambda a, b, rtol=1e-5, atol=1e-8: is_within(a, b, atol + rtol * abs(b)),
    **dict.fromkeys([np.round, np.around], rounded),
    **dict.fromkeys([np.min, np.amin], _reduction(np.minimum)),
    **dict.fromkeys([np.max, np.amax], _reduction(np.maximum)),
    np.any: lambda a, *args, **options: _reduction(np.logical_or)(a != 0, *args, **options),
    np.all: lambda a, *args, **options: _reduction(np.logical_and)(a != 0, *args, **options),
    np.linalg.solve: linalg.solve,
    np.linalg.inv: linalg.inverse,
    np.linalg.det: linalg.determinant,
    np.linalg.norm: linalg.norm,
}


# Of booleans, these give booleans again. The number says how many of the arguments are arrays.
_KEEP_BOOLEANS: dict[Any, int] = {
    **dict.fromkeys([np.matmul, np.dot, np.vdot, np.inner, np.outer, np.kron, np.convolve], 2),
    **dict.fromkeys([np.absolute, np.diff, np.min, np.amin, np.max, np.amax], 1),
}
# These change an argument or return a view of it, so they must not be given a copy.
_SHARING_MEMORY = (
    *(np.fill_diagonal, np.copyto, np.put, np.put_along_axis, np.place, np.putmask),
    *(np.reshape, np.ravel, np.squeeze, np.expand_dims, np.atleast_1d, np.atleast_2d, np.atleast_3d),
    *(np.transpose, np.swapaxes, np.moveaxis, np.flip, np.fliplr, np.flipud, np.rot90),
    *(np.split, np.array_split, np.hsplit, np.vsplit),
)


def _as_operand(value: Any) -> Any:
    return value if value is None or is_scalar(value) else fillable(np.asarray(value, dtype=object))


def run_function(function: Callable[..., Any], args: Any, options: dict[str, Any]) -> Any:
    """Call a NumPy function on arguments that may hold signals."""
    if not in_users_code.get():
        return _run_function(function, args, options)
    return _with_numpys_type(internally(_run_function, function, args, options), function, args, options)


def _run_function(function: Callable[..., Any], args: Any, options: dict[str, Any]) -> Any:
    if isinstance(options.get("out"), np.ndarray):
        others = {name: value for name, value in options.items() if name != "out"}
        return _stored(_run_function(function, args, others), options["out"])
    if function not in _SHARING_MEMORY and not holds_signal([*args, *options.values()]):
        return _run_on(float, function, args, options)
    if function in _FUNCTIONS:
        if function not in (np.select, np.interp):  # these see to their own arguments
            args = list(map(_as_operand, args))
        return fillable(_FUNCTIONS[function](*args, **options))
    if np.dtype(options.get("dtype") or object).kind == "f":
        options = {**options, "dtype": object}
    # What only moves, adds or multiplies elements works on NumPy's own arrays of objects.
    try:
        return _run_on(object, function, args, options)
    except TypeError as error:
        raise _no_such(function) from error


NUMPY.update(rounded=rounded, run_ufunc=run_ufunc, run_function=run_function)
