"""Values that a function keeps from one call to the next, which a graph cannot hold.

Each path is run from the same contents of all that the function can reach, and what it changes there is noted and
undone. The function is then run again from each state that it left, and from where its counters and buffers are
heading. A cache or a log leaves the result as it was. A latch does not, and is refused.
"""

from __future__ import annotations

import dis
from collections import defaultdict
from collections.abc import Callable, Hashable, Iterator, Sequence
from contextvars import ContextVar
from types import CellType, CodeType
from typing import Any, NamedTuple, TypeAlias

from evocontrol.trace.blame import Located, Untraceable, name_of, place_of
from evocontrol.trace.branches import IMPURE, MOST_PATHS, TooManyPaths, explore, same
from evocontrol.trace.reach import Holder, Reach
from evocontrol.trace.signal import Signal, Tape, is_scalar
from evocontrol.trace.structures import Structures

#: The id of a holder as the user made it, and a key in it.
Slot: TypeAlias = tuple[int, Any]
#: The slots that differ from the start, with their values.
State: TypeAlias = dict[Slot, Any]

# States are tried one by one up to this many. Beyond, something counts or accumulates, and is extrapolated.
_MOST_STATES = 12
_SYMBOLIC_AGES = (100, 100_000)  # in calls
_NUMERIC_AGES = (1, 10, 100, 1000, 10**4, 10**7)  # for a counter that serves as an index, and so cannot be a signal
_CHANGING_METHODS = frozenset(
    "add append appendleft clear discard extend insert next pop popleft put remove rotate send setattr setdefault "  # noqa: SIM905
    "update".split()
)


class _Trial(NamedTuple):
    state: State
    is_guess: bool  # it may never come about, so an error in it proves nothing
    writer: Reach


# By the id of each function that was traced for the latest problem or since: the states that it can leave behind.
_writes: ContextVar[dict[int, list[_Trial]]] = ContextVar("writes")


def forget_writes() -> None:
    _writes.set({})


def any_writes() -> bool:
    """Whether a function has changed anything outside itself since `forget_writes`."""
    return bool(_writes.get({}))


class KeptValues:
    """`copied` pairs holders with the copies that the function is run on."""

    def __init__(self, function: Any, reach: Reach, copied: Sequence[tuple[Any, Any]], tape: Tape) -> None:
        self._function, self._reach = function, reach
        self._holders = {origin: [Holder(*arguments)] for origin, arguments in reach.targets.items()}
        for original, copy in {id(pair[1]): pair for pair in copied}.values():
            if id(original) in reach.targets:
                self._holders[id(original)].append(Holder(copy, *reach.targets[id(original)][1:]))
        self._unknown = Signal(tape, "argument")
        self._structures = Structures(reach.found.keys() | {id(copy) for _, copy in copied}, self._unknown)
        self._states: dict[Hashable, State] = {frozenset(): {}}
        self._forms: dict[Slot, dict[Hashable, Any]] = {}  # the values that each slot has had

    def result_of(self, run: Callable[[], Any], most_paths: int) -> Any:
        """The result of `run()` over all its paths, at the first call."""
        return explore(lambda: self._run_from({}, run), most_paths)

    def refuse_changes(self, run: Callable[[], Any], result: Any) -> None:
        """Raise an error if a later call could give another result."""
        if not _is_numeric(result):
            return
        own = []
        for trial in self._trials():
            if self._matters(trial, run, result):
                raise self._refusal(trial, run, result)
            own += [trial] * (trial.writer is self._reach)
        if not same(result, self.result_of(run, MOST_PATHS)):  # a state that is out of our reach
            raise Untraceable(IMPURE)
        if own:
            _writes.set({**_writes.get({}), id(self._function): own})

    def _run_from(self, state: State, run: Callable[[], Any], *, notes: bool = True) -> Any:
        """One path from a state. The state that it leaves is noted, and the start is put back."""
        try:
            for (origin, key), value in state.items():
                for holder in self._holders[origin]:
                    holder.store(key, self._structures.copied(value))
            return run()
        finally:
            changes = [
                (holder, (origin, key), value)
                for origin, holders in self._holders.items()
                for holder in holders
                for key, value in holder.changes().items()
            ]
            for holder, (_, key), _ in changes:
                holder.store(key, holder.at_start(key))
            if changes and notes:
                self._note(changes, state)

    def _note(self, changes: list[tuple[Holder, Slot, Any]], before: State) -> None:
        copied, fingerprint = self._structures.copied, self._structures.fingerprint
        has_room = len(self._states) <= _MOST_STATES
        left: State = {}
        marks: dict[Slot, Hashable] = {}
        for holder, slot, value in changes:
            if slot not in self._forms:
                start = copied(holder.at_start(slot[1]))
                self._forms[slot] = {fingerprint(start): start}
            if has_room or len(self._forms[slot]) < _MOST_STATES:
                mark = fingerprint(kept := copied(value))
                self._forms[slot].setdefault(mark, kept)
                # Of a holder and its copy, one may still hold what it was given.
                if slot not in left or mark != fingerprint(before.get(slot)):
                    left[slot], marks[slot] = kept, mark
        if has_room:
            self._states.setdefault(frozenset(marks.items()), left)

    def _trials(self) -> Iterator[_Trial]:
        """The states to try. Trying one may bring more to light."""
        tried = 1
        while tried < len(self._states):
            yield _Trial(list(self._states.values())[tried], False, self._reach)
            tried += 1
        if len(self._states) > _MOST_STATES:
            forms = {slot: list(seen.values()) for slot, seen in self._forms.items()}
            for symbolic, ages in ((True, _SYMBOLIC_AGES), (False, _NUMERIC_AGES)):
                for age in ages:
                    aged = {slot: self._structures.aged(seen, age, symbolic) for slot, seen in forms.items()}
                    yield _Trial(aged, True, self._reach)
        for origin, (holder, *_) in self._holders.items():
            for key, value in holder.start.items():
                # An iterator's state cannot be read, so any number may come of it.
                if isinstance(value, Iterator) and type(value).__module__ in ("builtins", "itertools"):
                    yield _Trial({(origin, key): _Endless(self._unknown)}, True, self._reach)
        # Ours only pass the call on, to functions that are tried in their turn.
        if not str(getattr(self._function, "__module__", "")).startswith("evocontrol."):
            yield from self._left_by_others()

    def _left_by_others(self) -> Iterator[_Trial]:
        for writer, trials in _writes.get({}).items():
            for trial in trials if writer != id(self._function) else ():
                if state := {slot: value for slot, value in trial.state.items() if self._reaches(slot)}:
                    yield trial._replace(state=state)

    def _reaches(self, slot: Slot) -> bool:
        keys = self._holders[slot[0]][0].keys if slot[0] in self._holders else ()
        return keys is None or slot[1] in keys

    def _matters(self, trial: _Trial, run: Callable[[], Any], result: Any) -> bool:
        notes = not trial.is_guess and trial.writer is self._reach

        def differs() -> bool:
            return not same(self._run_from({}, run, notes=False), self._run_from(trial.state, run, notes=False))

        try:
            if same(explore(lambda: self._run_from(trial.state, run, notes=notes), MOST_PATHS), result):
                return False
            # Conditions that are met in another order give another graph for the same function, but no other path.
            return explore(differs) is not False
        except TooManyPaths:
            if trial.is_guess:
                return False
            raise
        except Exception:
            return not trial.is_guess

    def _refusal(self, trial: _Trial, run: Callable[[], Any], result: Any) -> Located:
        alone = (s for s, v in trial.state.items() if self._matters(_Trial({s: v}, True, trial.writer), run, result))
        origin, key = next(alone, next(iter(trial.state)))
        target, name, _ = trial.writer.targets[origin]
        is_entry = isinstance(key, str) and not isinstance(target, CellType)
        label = key if is_entry else name
        code, line = _line_that_writes(trial.writer.codes, label, name)
        return Located(
            f"In {name_of(self._function)}, {place_of(code.co_filename, line)}\n"
            f"{label!r} keeps a value from one call to the next, so the same arguments can give different results. "
            "Make it a state of the plant or the memory= of a Law, or use ec.Once in a condition."
        )


class _Endless:
    """Takes the place of an iterator or a generator."""

    def __init__(self, value: Signal) -> None:
        self._value = value

    def __iter__(self) -> _Endless:
        raise Untraceable("A loop over this would never end.")

    def __next__(self, sent: Any = None) -> Signal:
        return self._value

    send = __next__


def _is_numeric(result: Any) -> bool:
    if isinstance(result, dict | list | tuple):
        return all(map(_is_numeric, result.values() if isinstance(result, dict) else result))
    return is_scalar(result)


def _line_that_writes(codes: Sequence[CodeType], label: str, holder_name: str) -> tuple[CodeType, int]:
    """The first line that names a value and stores something, or failing that the nearest thing to one."""
    lines: dict[tuple[CodeType, int], list[dis.Instruction]] = defaultdict(list)
    for code in codes:
        for step in dis.get_instructions(code) if code.co_name != "__init__" else ():
            if step.positions and step.positions.lineno:
                lines[code, step.positions.lineno].append(step)

    def fitness(place: tuple[CodeType, int]) -> tuple[int, ...]:
        steps = lines[place]
        words = {step.argval for step in steps if isinstance(step.argval, str)}
        stores = [step for step in steps if step.opname.startswith("STORE") and "FAST" not in step.opname]
        changes = bool(stores or words & _CHANGING_METHODS)
        return any(step.argval == label for step in stores), changes + (label in words), holder_name in words

    return max(lines, key=fitness)
