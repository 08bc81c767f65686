"""`try` and `with` in a traced function, where signals raise other errors than numbers do.

An error that only signals raise must not be caught, or the graph would hold the handler in place of the code that it
guards. An error that only numbers raise, as in math.sqrt(-1), becomes a branch that leads to its handler.
"""

from __future__ import annotations

import dis
import re
import sys
import traceback
from collections.abc import Callable, Iterable, Iterator
from contextvars import ContextVar
from functools import lru_cache
from types import CodeType, FrameType
from typing import Any

from evocontrol.trace.blame import Untraceable, is_users

# How NumPy, SciPy and Python speak of a signal or an array of them that they cannot use.
_OF_SIGNALS = re.compile(
    r"Signal|[Oo]bject arrays|dtype\('O'\)|dtype.{0,3}object|the input types|must be of integer|only integers"
)
# A float is no sequence either, and code that takes both finds out by trying.
_OF_FLOATS_TOO = re.compile(r"has no len|iterable|not subscriptable")

_watching: ContextVar[Handlers | None] = ContextVar("watching", default=None)


class _StartAgain(BaseException):
    """An error was raised for a handler that turned out not to handle it."""


def raise_if_handled(kind: type[Exception], condition: Callable[[], Any]) -> None:
    """Raise an error on the paths where numbers would, if the user's code is there to catch it."""
    handlers = _watching.get()
    if handlers is not None:
        handlers.raise_if(kind, condition)


def may_be_handled(error: Exception) -> bool:
    """Whether the running function has handlers, and would be free to catch this error."""
    handlers = _watching.get()
    return handlers is not None and not handlers.is_due_to_signals(error)


@lru_cache(maxsize=256)
def _guarded_ranges(code: CodeType) -> list[tuple[int, int, int]]:
    """For each stretch of bytecode inside a `try` or `with`: its start, its end and its handler."""
    bytecode: Any = dis.Bytecode(code)
    handlers = {step.offset for step in bytecode if step.opname == "PUSH_EXC_INFO"}
    return [(entry.start, entry.end, entry.target) for entry in bytecode.exception_entries if entry.target in handlers]


def _with_causes(error: BaseException | None) -> Iterator[BaseException]:
    while error is not None:
        yield error
        error = error.__cause__


Test = Callable[[Any], bool]


class Handlers:
    """Watches the runs of one function. `is_usable` tells a result from a mere sign of failure."""

    def __init__(self, codes: Iterable[CodeType], is_usable: Test, holds_signal: Test) -> None:
        self._files = {code.co_filename for code in codes if code.co_exceptiontable and _guarded_ranges(code)}
        self._is_usable, self._holds_signal = is_usable, holds_signal
        # A site is a kind of error, with the handlers that stand around the place where it arises.
        self._unhandled_sites: set[Any] = set()
        self._last_site: Any = None
        self._is_settled = False
        self._forbidden: list[Exception] = []

    def settle(self, trace_all_paths: Callable[[], Any]) -> Any:
        """Trace until each error that is raised for a handler is also handled by it."""
        while True:
            try:
                result = trace_all_paths()
                self._is_settled = True
                return result
            except _StartAgain:
                self._unhandled_sites.add(self._last_site)

    def watch(self, run: Callable[[], Any]) -> Any:
        """The result of one path."""
        token = _watching.set(self if self._files else None)
        try:
            return self._watched(run) if self._files else run()
        finally:
            _watching.reset(token)

    def _watched(self, run: Callable[[], Any]) -> Any:
        self._last_site, self._forbidden = None, []
        debugger = sys.gettrace()
        sys.settrace(self._on_call)
        try:
            result = run()
        except Exception as error:
            if self._last_site and not any(isinstance(cause, Untraceable) for cause in _with_causes(error)):
                self._last_site = vars(error).get("site", self._last_site)
                raise _StartAgain from None
            raise
        finally:
            sys.settrace(debugger)
        if self._forbidden:
            vars(self._forbidden[0])["is_swallowed"] = True
            raise self._forbidden[0]
        if self._last_site and not self._is_usable(result):
            raise _StartAgain
        return result

    def _on_call(self, frame: FrameType, event: str, argument: Any) -> Any:
        if frame.f_code.co_exceptiontable and frame.f_code.co_filename in self._files:
            frame.f_trace_lines = False
            return self._on_event
        return None

    def _on_event(self, frame: FrameType, event: str, argument: Any) -> Any:
        if event == "exception" and isinstance(argument[1], Exception):
            error = argument[1].with_traceback(argument[2])
            if self.is_due_to_signals(error):
                self._forbidden.append(error)
        return self._on_event

    def is_due_to_signals(self, error: BaseException) -> bool:
        return any(map(self._is_itself_due_to_signals, _with_causes(error)))

    def _is_itself_due_to_signals(self, error: BaseException) -> bool:
        holds_signal = self._holds_signal
        if isinstance(error, Untraceable):
            return True
        if isinstance(error, AttributeError):
            return holds_signal(error.obj) and hasattr(0.0, error.name or "") and not hasattr(error.obj, "__len__")
        if "site" in vars(error) or _OF_FLOATS_TOO.search(str(error)):
            return False
        frames = (frame for frame, _ in traceback.walk_tb(error.__traceback__))
        in_libraries = [frame for frame in frames if self._is_foreign(frame)]
        return bool(_OF_SIGNALS.search(str(error))) or any(holds_signal([*f.f_locals.values()]) for f in in_libraries)

    def _is_foreign(self, frame: FrameType) -> bool:
        """Whether a frame is neither the user's nor ours."""
        file, module = frame.f_code.co_filename, frame.f_globals.get("__name__", "")
        return not (file in self._files or is_users(file) or module.startswith("evocontrol."))

    def raise_if(self, kind: type[Exception], condition: Callable[[], Any]) -> None:
        around = []
        for frame, _ in traceback.walk_stack(sys._getframe()):
            if frame.f_code is Handlers._watched.__code__:
                break
            if frame.f_code.co_filename in self._files:
                ranges = _guarded_ranges(frame.f_code)
                around += [
                    (id(frame.f_code), handler) for start, end, handler in ranges if start <= frame.f_lasti < end
                ]
        site = kind, *around
        if around and site not in self._unhandled_sites and condition():
            self._last_site = None if self._is_settled else site
            error = kind("raised while tracing, as it would be for some values of the signals")
            vars(error)["site"] = site
            raise error
