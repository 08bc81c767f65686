"""The scalar that stands for a number while a function is traced, and the tape that records its use."""

from __future__ import annotations

import math
import numbers
from collections.abc import Callable, Sequence
from contextvars import ContextVar
from typing import Any, NoReturn

import numpy as np

from evocontrol.trace.blame import Untraceable, current_place
from evocontrol.trace.graph import Graph
from evocontrol.trace.handlers import raise_if_handled
from evocontrol.trace.operations import OPERATIONS
from evocontrol.trace.table import Table, table_name

MOST_OPERATIONS = 1_000_000  # of one trace
LARGEST_PRODUCT_POWER = 16  # whole powers up to this become multiplications
LOGICAL = frozenset({"lt", "le", "eq", "ne", "and", "or", "not"})
NO_INDEX = (
    "A signal cannot be an integer, an index, a key or a loop's length. "
    "Use np.floor to round it, np.interp to read a table, and if or np.where to choose."
)

#: Says which way the running path goes at a condition. It is set only while branches are explored.
decide: ContextVar[Callable[[Signal], bool] | None] = ContextVar("decide", default=None)
#: Whether the running code is the user's own. Only there do signals tell Python's scalars from NumPy's.
in_users_code: ContextVar[bool] = ContextVar("in_users_code", default=False)


class Tape:
    """The signals of one trace. Equal expressions are one signal, so paths can be compared by identity."""

    def __init__(self, sizes: Sequence[int]) -> None:
        self.signals: list[Signal] = []
        self._known: dict[Any, Signal] = {}
        self.arguments = [[Signal(self, "argument") for _ in range(size)] for size in sizes]
        self.nan_place = ""
        self.conditions: dict[int, Signal] = {}  # that Python has branched on, by position
        self._tables: dict[Table, str] = {}
        self._typed: dict[tuple[int, bool, bool], Signal] = {}

    def signal(self, value: Any) -> Signal:
        """The tape's one signal for a value, whatever type the value stands for."""
        if isinstance(value, Signal):
            if value.tape is not self:
                raise Untraceable(
                    "A signal was kept from an earlier call. "
                    "Make a value that must last a state of the plant, or memory of the controller."
                )
            return self.signals[value.position]
        number = float(value)
        key = number.hex()
        if key not in self._known:
            self._known[key] = Signal(self, "constant", number=number)
            if math.isnan(number):
                self.nan_place = current_place()
        return self._known[key]

    def typed(self, signal: Signal, boolean: bool, numpy: bool) -> Signal:
        """The same place on the tape, standing for a scalar of another type."""
        recorded = self.signals[signal.position]
        if boolean == recorded.is_bool and not numpy:
            return recorded
        key = signal.position, boolean, numpy
        if key not in self._typed:
            twin = self._typed[key] = object.__new__(Signal)
            twin.tape, twin.position, twin.number = self, signal.position, signal.number
            twin.operation, twin.operands = signal.operation, signal.operands
            twin.is_bool, twin.is_numpy = boolean, numpy
        return self._typed[key]

    def record(self, name: str, operands: Sequence[Any]) -> Signal:
        signals = tuple(map(self.signal, operands))
        if name in ("div", "fmod") and signals[1].number == 0:
            # CasADi would fold this to +inf, whatever the sign.
            return self.signal(math.nan)
        if name in ("eq", "ne") and signals[0] is signals[1]:
            # This is a test for NaN, which CasADi would fold to a constant.
            is_number = abs(signals[0]) <= math.inf
            return self.signal(is_number) if name == "eq" else self.record("not", [is_number])
        key = (name, *[signal.position for signal in signals])
        if key not in self._known:
            if len(self.signals) > MOST_OPERATIONS:
                raise Untraceable(f"This takes over {MOST_OPERATIONS:,} operations. Shorten its loops.")
            self._known[key] = Signal(self, name, signals)
        return self._known[key]

    def read(self, table: Table, position: Signal) -> Signal:
        if position.operation == "constant":
            return self.signal(table(position.number))
        return self.record(self._tables.setdefault(table, table_name(len(self._tables))), [position])

    def graph(self, values: Sequence[Any]) -> Graph:
        """What these values need, exactly as it was recorded."""
        outputs = [self.signal(value) for value in values]
        needed = [self.signals[position] for position in sorted(ancestors(outputs))]
        constants = [signal for signal in needed if signal.operation == "constant"]
        operations = [signal for signal in needed if signal.operation not in ("constant", "argument")]
        used = {signal.operation for signal in operations}
        tables = {name: table for table, name in self._tables.items() if name in used}
        renamed = {name: table_name(number) for number, name in enumerate(tables)}
        ordered = [*(signal for argument in self.arguments for signal in argument), *constants, *operations]
        index = {signal.position: number for number, signal in enumerate(ordered)}
        return Graph(
            tuple(map(len, self.arguments)),
            tuple(signal.number for signal in constants),
            tuple(
                (renamed.get(s.operation, s.operation), tuple([index[o.position] for o in s.operands]))
                for s in operations
            ),
            tuple(index[signal.position] for signal in outputs),
            tuple(tables.values()),
        )


def ancestors(signals: Sequence[Signal]) -> set[int]:
    """The positions on the tape of these signals and of all they are computed from."""
    found: set[int] = set()
    waiting = list(signals)
    while waiting:
        signal = waiting.pop()
        if signal.position not in found:
            found.add(signal.position)
            waiting += signal.operands
    return found


def is_scalar(value: Any) -> bool:
    return isinstance(value, _SCALARS)


def is_bool(value: Any) -> bool:
    return getattr(value, "is_bool", False) or isinstance(value, bool | np.bool_)


def is_numpy(value: Any) -> bool:
    """Whether a scalar is NumPy's, or stands for one. Between NumPy's booleans, + means `or`; Python's are counted."""
    return getattr(value, "is_numpy", isinstance(value, np.generic))


def typed(value: Any, *, boolean: bool | None = None, numpy: bool = False) -> Any:
    """A signal as one of another type; by default it stays a boolean or a number. Anything else is left alone."""
    if not isinstance(value, Signal):
        return value
    return value.tape.typed(value, value.is_bool if boolean is None else boolean, numpy and in_users_code.get())


def typed_as_either(chosen: Any, a: Any, b: Any) -> Any:
    """The choice between two scalars, with their type."""
    return typed(chosen, boolean=is_bool(a) and is_bool(b), numpy=is_numpy(a) or is_numpy(b))


def internally(function: Callable[..., Any], /, *args: Any, **options: Any) -> Any:
    """Call our own or NumPy's code on behalf of the user's."""
    token = in_users_code.set(False)
    try:
        return function(*args, **options)
    finally:
        in_users_code.reset(token)


def is_zero(value: Any) -> bool:
    """Whether a scalar is known to be zero while tracing."""
    return not isinstance(value, Signal) and value == 0


def apply(name: str, *operands: Any) -> Any:
    """One operation of the table on scalars: recorded if any is a signal, and otherwise computed."""
    for operand in operands:
        if isinstance(operand, Signal):
            return operand.tape.record(name, operands)
    return np.float64(OPERATIONS[name].numpy(*map(float, operands)))


def where(condition: Any, then: Any, otherwise: Any) -> Any:
    if not isinstance(condition, Signal):
        return then if condition else otherwise
    then, otherwise = condition.tape.signal(then), condition.tape.signal(otherwise)
    if then is otherwise:
        return then.number if then.operation == "constant" else then
    return apply("where", condition, then, otherwise)


def power(base: Any, exponent: Any) -> Any:
    if isinstance(exponent, Signal) or not isinstance(base, Signal):
        return apply("pow", base, exponent)
    size = abs(float(exponent))
    if size == 0:
        return 1.0
    if size != 0.5 and not (size.is_integer() and size <= LARGEST_PRODUCT_POWER):
        return apply("pow", base, exponent)
    if exponent < 0:
        return 1.0 / power(base, size)
    if size <= 1:
        return base if size == 1 else apply("sqrt", base)
    half = power(base, size // 2)
    return half * half * base if size % 2 else half * half


def _operator(ufunc: np.ufunc, name: str | None = None, *, reflected: bool = False) -> Callable[..., Any]:
    """A binary operator. `name` is its operation in the table, which spares scalars NumPy's dispatch."""
    divides = ufunc in (np.divide, np.floor_divide, np.remainder)

    def method(self: Signal, other: Any) -> Any:
        operands = (other, self) if reflected else (self, other)
        if is_scalar(other) and not (in_users_code.get() and (self.is_numpy or is_numpy(other))):
            if divides and in_users_code.get():
                raise_if_handled(ZeroDivisionError, lambda: operands[1] == 0)
            elif ufunc is np.power and not isinstance(other, Signal) and not reflected and other < 0:
                raise_if_handled(ZeroDivisionError, lambda: self == 0)
            return self.tape.record(name, operands) if name else typed(ufunc(*operands))
        if isinstance(other, complex):
            raise Untraceable("Signals are real. Write the real and imaginary parts separately.")
        if is_scalar(other) or hasattr(other, "__array__") or isinstance(other, list | tuple):
            return ufunc(*operands)
        return NotImplemented

    return method


def _both_ways(ufunc: np.ufunc, name: str | None = None) -> tuple[Callable[..., Any], Callable[..., Any]]:
    return _operator(ufunc, name), _operator(ufunc, name, reflected=True)


class Signal:
    """A real number that is not known yet. Operators and NumPy's functions record what is done to it.

    `is_bool` and `is_numpy` say which scalar it stands for: a float or a bool, of Python or of NumPy.
    """

    __slots__ = ("is_bool", "is_numpy", "number", "operands", "operation", "position", "tape")
    shape = ()
    ndim = 0
    size = 1

    def __init__(self, tape: Tape, operation: str, operands: tuple[Signal, ...] = (), number: float = math.nan) -> None:
        self.tape, self.operation, self.operands, self.number = tape, operation, operands, number
        self.position, self.is_bool, self.is_numpy = len(tape.signals), operation in LOGICAL, False
        tape.signals.append(self)

    __add__, __radd__ = _both_ways(np.add, "add")
    __sub__, __rsub__ = _both_ways(np.subtract, "sub")
    __mul__, __rmul__ = _both_ways(np.multiply, "mul")
    __truediv__, __rtruediv__ = _both_ways(np.divide, "div")
    __floordiv__, __rfloordiv__ = _both_ways(np.floor_divide)
    __mod__, __rmod__ = _both_ways(np.remainder)
    __pow__, __rpow__ = _both_ways(np.power)
    __and__, __rand__ = _both_ways(np.bitwise_and)
    __or__, __ror__ = _both_ways(np.bitwise_or)
    __xor__, __rxor__ = _both_ways(np.bitwise_xor)
    __lt__, __gt__ = _both_ways(np.less, "lt")
    __le__, __ge__ = _both_ways(np.less_equal, "le")
    __eq__ = _operator(np.equal, "eq")
    __ne__ = _operator(np.not_equal, "ne")

    def __divmod__(self, other: Any) -> tuple[Any, Any]:
        return self // other, self % other

    def __rdivmod__(self, other: Any) -> tuple[Any, Any]:
        return other // self, other % self

    def __neg__(self) -> Signal:
        return typed(apply("neg", self), numpy=self.is_numpy)

    def __pos__(self) -> Signal:
        return self

    def __abs__(self) -> Any:
        return np.absolute(self) if self.is_numpy else apply("abs", self)

    def __invert__(self) -> Any:
        return typed(np.invert(self), numpy=self.is_numpy)

    def __floor__(self) -> Any:
        return typed(np.floor(self))

    def __ceil__(self) -> Any:
        return typed(np.ceil(self))

    def __trunc__(self) -> Any:
        return typed(np.trunc(self))

    def __round__(self, digits: int | None = None) -> Any:
        return typed(internally(NUMPY["rounded"], self, digits or 0), numpy=self.is_numpy and digits is not None)

    def __bool__(self) -> bool:
        path = decide.get()
        if path is None:
            raise Untraceable("A signal has no truth value once its trace has ended.")
        return path(self.tape.conditions.setdefault(self.position, self.tape.signal(self)))

    def __float__(self) -> NoReturn:
        raise Untraceable(
            "A signal cannot become a float, since its value is not known while the function is traced. "
            "Leave out float(), use NumPy's functions (np.sin for math.sin, np.interp for a table), "
            "and build arrays as np.array([a, b]), or copy one to fill as np.array(old)."
        )

    def __index__(self) -> NoReturn:
        raise Untraceable(NO_INDEX)

    __int__ = __hash__ = __index__

    def __repr__(self) -> str:
        return "<signal>"

    def __format__(self, specification: str) -> str:
        return repr(self)

    def __deepcopy__(self, memo: Any = None) -> Signal:
        return self

    __copy__ = copy = conjugate = __deepcopy__

    def item(self) -> Signal:
        return typed(self)

    real = property(__pos__)

    def astype(self, dtype: Any) -> Signal:
        kind = np.dtype(dtype).kind
        if kind == "b":
            return typed(self if self.is_bool else self != 0, numpy=True)
        if kind != "f" and not self.is_bool:
            raise Untraceable(NO_INDEX)
        return typed(self, boolean=False, numpy=True)

    def __getattr__(self, name: str) -> Any:
        # On a plain array of objects, np.sin(array) looks for a method `sin` on each element.
        function = None if name.startswith("_") else getattr(np, name, None)
        if isinstance(function, np.ufunc) or name in ("clip", "round", "sum", "reshape", "squeeze"):
            return lambda *others, **options: getattr(np, name)(self, *others, **options)
        raise AttributeError(f"a signal is one number, and has no attribute {name!r}")

    def __array_ufunc__(self, ufunc: np.ufunc, method: str, *inputs: Any, **options: Any) -> Any:
        return NUMPY["run_ufunc"](ufunc, method, *inputs, **options)

    def __array_function__(self, function: Any, types: Any, args: Any, options: Any) -> Any:
        return NUMPY["run_function"](function, args, options)


_SCALARS = (Signal, float, int, np.bool_, numbers.Real)


# How NumPy's functions act on signals: `rounded`, `run_ufunc` and `run_function`. They are themselves written on
# signals, so `arrays.py` adds them here, as NumPy's guide to `__array_function__` does with its handlers.
NUMPY: dict[str, Callable[..., Any]] = {}
