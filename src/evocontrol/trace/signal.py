"""The scalar that stands for a number while a function is traced, and the tape that records its use."""

from __future__ import annotations

import functools
import math
import numbers
from collections.abc import Callable, Sequence
from contextvars import ContextVar
from typing import Any, NoReturn

import numpy as np

from evocontrol.trace.blame import Untraceable, current_place
from evocontrol.trace.graph import Graph
from evocontrol.trace.operations import OPERATIONS
from evocontrol.trace.table import Table, table_name

MOST_OPERATIONS = 1_000_000
LARGEST_PRODUCT_POWER = 16
LOGICAL = frozenset({"lt", "le", "eq", "ne", "and", "or", "not"})
NO_INDEX = (
    "A signal cannot be an integer, an index, a key or a loop's length. "
    "Use np.floor to round it, np.interp to read a table, and if or np.where to choose."
)

#: Says which way the running path goes at a condition. It is set only while branches are explored.
decide: ContextVar[Callable[[Signal], bool] | None] = ContextVar("decide", default=None)


class Tape:
    """The signals of one trace. Equal expressions are one signal, so paths can be compared by identity."""

    def __init__(self, sizes: Sequence[int]) -> None:
        self.signals: list[Signal] = []
        self._known: dict[Any, Signal] = {}
        self.arguments = [[Signal(self, "argument") for _ in range(size)] for size in sizes]
        self.nan_place = ""
        self._tables: dict[Table, str] = {}

    def signal(self, value: Any) -> Signal:
        if isinstance(value, Signal):
            if value.tape is not self:
                raise Untraceable(
                    "A signal was kept from an earlier call. "
                    "Make a value that must last a state of the plant, or memory of the controller."
                )
            return value
        number = float(value)
        key = number.hex()
        if key not in self._known:
            self._known[key] = Signal(self, "constant", number=number)
            if math.isnan(number):
                self.nan_place = current_place()
        return self._known[key]

    def record(self, name: str, operands: Sequence[Any]) -> Signal:
        signals = tuple(map(self.signal, operands))
        if name in ("div", "fmod") and signals[1].number == 0:
            # CasADi would fold this to +inf, whatever the sign.
            return self.signal(math.nan)
        if name in ("eq", "ne") and signals[0] is signals[1]:
            # This is a test for NaN, which CasADi would fold to a constant.
            is_number = abs(signals[0]) <= math.inf
            return is_number if name == "eq" else ~is_number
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

    def method(self: Signal, other: Any) -> Any:
        operands = (other, self) if reflected else (self, other)
        if name and is_scalar(other):
            return self.tape.record(name, operands)
        if isinstance(other, complex):
            raise Untraceable("Signals are real. Write the real and imaginary parts separately.")
        if is_scalar(other) or hasattr(other, "__array__") or isinstance(other, list | tuple):
            return ufunc(*operands)
        return NotImplemented

    return method


def _both_ways(ufunc: np.ufunc, name: str | None = None) -> tuple[Callable[..., Any], Callable[..., Any]]:
    return _operator(ufunc, name), _operator(ufunc, name, reflected=True)


class Signal:
    """A real number that is not known yet. Operators and NumPy's functions record what is done to it."""

    __slots__ = ("number", "operands", "operation", "position", "tape")
    shape = ()
    ndim = 0
    size = 1

    def __init__(self, tape: Tape, operation: str, operands: tuple[Signal, ...] = (), number: float = math.nan) -> None:
        self.tape, self.operation, self.operands, self.number = tape, operation, operands, number
        self.position = len(tape.signals)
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
        return apply("neg", self)

    def __pos__(self) -> Signal:
        return self

    def __abs__(self) -> Signal:
        return apply("abs", self)

    def __invert__(self) -> Signal:
        return apply("not", self)

    def __floor__(self) -> Signal:
        return apply("floor", self)

    def __ceil__(self) -> Signal:
        return apply("ceil", self)

    def __trunc__(self) -> Any:
        return np.trunc(self)

    def __round__(self, digits: int | None = None) -> Any:
        return _arrays().rounded(self, digits or 0)

    def __bool__(self) -> bool:
        path = decide.get()
        if path is None:
            raise Untraceable("A signal has no truth value once its trace has ended.")
        return path(self)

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

    __copy__ = copy = item = conjugate = __deepcopy__

    real = property(__pos__)

    def astype(self, dtype: Any) -> Signal:
        if np.dtype(dtype).kind != "f" and self.operation not in LOGICAL:
            raise Untraceable(NO_INDEX)
        return self

    def __getattr__(self, name: str) -> Any:
        # On a plain array of objects, np.sin(array) looks for a method `sin` on each element.
        function = None if name.startswith("_") else getattr(np, name, None)
        if isinstance(function, np.ufunc) or name in ("clip", "round", "sum", "reshape", "squeeze"):
            return lambda *others, **options: getattr(np, name)(self, *others, **options)
        raise AttributeError(f"a signal is one number, and has no attribute {name!r}")

    def __array_ufunc__(self, ufunc: np.ufunc, method: str, *inputs: Any, **options: Any) -> Any:
        return _arrays().run_ufunc(ufunc, method, *inputs, **options)

    def __array_function__(self, function: Any, types: Any, args: Any, options: Any) -> Any:
        return _arrays().run_function(function, args, options)


_SCALARS = (Signal, float, int, np.bool_, numbers.Real)


@functools.cache
def _arrays() -> Any:
    # Imported late, since NumPy's functions are themselves written on signals.
    import evocontrol.trace.arrays as arrays

    return arrays
