"""Code that notes what it emits, so that it can be differentiated."""

from __future__ import annotations

import re
from collections import defaultdict
from collections.abc import Callable, Iterator, Sequence
from contextlib import ExitStack, contextmanager
from dataclasses import dataclass, field
from typing import TYPE_CHECKING, NamedTuple, Protocol, TypeAlias

from evocontrol.codegen.ir import Array, Code, Operand, Value, Variable
from evocontrol.codegen.ir.values import REALS

if TYPE_CHECKING:
    from evocontrol.codegen.reverse.backward import Backward

_OPCODE = re.compile(r"call .*?@llvm\.(\w+)|(\w+)")

Store: TypeAlias = Variable | str  # a variable, or an array by the name of its pointer


class Rule(Protocol):
    """A derivative written by hand, for a loop that is too hot to be differentiated instruction by instruction."""

    @property
    def reads(self) -> Sequence[Array]: ...

    @property
    def writes(self) -> Array: ...

    def reverse(self, backward: Backward) -> None:
        """Move the adjoints of `writes` on to those of `reads`."""


class Place(NamedTuple):
    store: Store
    offsets: tuple[Value, ...] = ()  # whose sum is the index into an array
    lane_indices: Value | None = None


class Computed(NamedTuple):
    """An instruction, or "function" for one whose `partials` the forward code has worked out."""

    value: Value
    opcode: str
    operands: tuple[Value, ...]
    partials: tuple[Operand, ...] = ()


class Loaded(NamedTuple):
    value: Value
    place: Place


class Stored(NamedTuple):
    value: Value
    place: Place


class Ruled(NamedTuple):
    rule: Rule
    mark: str  # just after its forward code


@dataclass(eq=False)
class Scope:
    """Straight-line code that runs from end to end each time it is entered. Its loops and branches are scopes too."""

    mark: str  # at its beginning
    entries: list[Computed | Loaded | Stored | Ruled | Scope] = field(default_factory=list)

    def walk(self) -> Iterator[Computed | Loaded | Stored | Ruled | Scope]:
        """Its entries, and theirs."""
        for entry in self.entries:
            yield entry
            if isinstance(entry, Scope):
                yield from entry.walk()


class RecordedCode(Code):
    """Only what is emitted within a `section` is noted. Steady values that are lifted out of one go to `lifted`."""

    is_recorded = True

    def __init__(self, real: str, lanes: int, mask_registers: bool = False) -> None:
        super().__init__(real, lanes, mask_registers)
        self.lifted = Scope("")
        self.sections: list[Scope] = []
        self.scope_of: dict[str, Scope] = {}  # where each noted value is computed
        self.loaded_from: dict[str, Place] = {}
        self.arrays: dict[str, tuple[Array, int]] = {}  # with their lengths
        self._open: list[Scope] = []
        self._addresses: dict[str, Place] = {}
        self._inserted: dict[str, list[str]] = defaultdict(list)

    def mark(self) -> str:
        """A place in the code, at which more can be inserted once it is known what."""
        name = self._name(";m")
        self.line(name)
        return name

    @contextmanager
    def at(self, mark: str) -> Iterator[None]:
        """Emit at a mark, or just after the value with this name. None of it is noted."""
        saved = self._lines, self._scopes, self._lifted, self._open
        self._lines, self._scopes, self._lifted, self._open = self._inserted[mark], [{}], None, []
        yield
        self._lines, self._scopes, self._lifted, self._open = saved

    def _body(self) -> list[str]:
        return [each for line in self._lines for each in (line, *self._inserted.get(line.partition(" ")[0], ()))]

    @contextmanager
    def section(self) -> Iterator[Scope]:
        """Code that can be reversed. It passes values to other sections only through variables and arrays."""
        self.sections.append(scope := Scope(self.mark()))
        self._open.append(scope)
        self._scopes.append({})
        yield scope
        self._scopes.pop()
        self._open.pop()

    @contextmanager
    def _nested(self) -> Iterator[None]:
        if not self._open:
            yield
            return
        self._open[-1].entries.append(scope := Scope(self.mark()))
        self._open.append(scope)
        yield
        self._open.pop()

    @contextmanager
    def _block(self, label: str, then: str) -> Iterator[None]:
        with super()._block(label, then), self._nested():
            yield

    @contextmanager
    def loop(self) -> Iterator[Callable[[Value], None]]:
        # What follows a way out is not run in every round, so it is a scope of its own.
        with super().loop() as leave_if, ExitStack() as remainders:

            def leave_or_nest(condition: Value) -> None:
                leave_if(condition)
                remainders.enter_context(self._nested())

            yield leave_or_nest

    def array(self, length: int, kind: str | None = None, wide: bool = True) -> Array:
        array = super().array(length, kind, wide)
        self.arrays[array.pointer.ref] = array, length
        return array

    def effect(self, kind: str, wide: bool, text: str) -> Value:
        value = super().effect(kind, wide, text)
        if self._open:
            self.scope_of[value.ref] = self._open[-1]
        return value

    def pure(self, kind: str, wide: bool, text: str, *operands: Value) -> Value:
        count = self._count
        value = super().pure(kind, wide, text, *operands)
        if self._count == count:  # it was already at hand
            return value
        match = _OPCODE.match(text)
        assert match
        opcode = match[1] or match[2]
        if opcode == "getelementptr" and not wide:
            store, offsets, _ = self.place_of(operands[0])
            self._addresses[value.ref] = Place(store, (*offsets, operands[1]))
        if self._open:
            scope = self.scope_of[value.ref] = self.lifted if value.steady and self._lifted else self._open[-1]
            if kind in REALS and opcode not in ("load", "masked", "bitcast"):
                scope.entries.append(Computed(value, opcode, operands))
        return value

    def place_of(self, place: Variable | Value) -> Place:
        return Place(place) if isinstance(place, Variable) else self._addresses.get(place.ref, Place(place.ref))

    def note_load(self, value: Value, place: Variable | Value, lane_indices: Value | None = None) -> None:
        if self._open and value.kind in REALS and value.ref in self.scope_of and value.ref not in self.loaded_from:
            found = self.loaded_from[value.ref] = self.place_of(place)._replace(lane_indices=lane_indices)
            self.scope_of[value.ref].entries.append(Loaded(value, found))

    def note_store(self, value: Value, place: Variable | Value) -> None:
        if self._open:
            self._open[-1].entries.append(Stored(value, self.place_of(place)))

    def with_partials(self, result: Value, find_partials: Callable[[], Sequence[tuple[Value, Operand]]]) -> Value:
        if not self._open or result.number is not None:
            return result
        pairs = [(operand, partial) for operand, partial in find_partials() if isinstance(partial, Value) or partial]
        operands, partials = (tuple(pair[side] for pair in pairs) for side in range(2))
        # The same number under a new name, since the old one may stand for part of another function too.
        needs = [value for value in (result, *operands, *partials) if isinstance(value, Value)]
        text = f"bitcast {result} to {result.type} ; {' '.join(value.ref for value in needs)}"
        count, value = self._count, self.pure(result.kind, result.wide, text, *needs)
        if self._count > count:
            self.scope_of[value.ref].entries.append(Computed(value, "function", operands, partials))  # type: ignore[arg-type]
        return value

    @contextmanager
    def reversed_by(self, rule: Rule) -> Iterator[None]:
        was_open, self._open = self._open, []
        # What the body computes is not noted, so nothing after it may find it at hand.
        self._scopes.append({})
        lifted, self._lifted = self._lifted, None
        yield
        self._scopes.pop()
        self._open, self._lifted = was_open, lifted
        if was_open:
            was_open[-1].entries.append(Ruled(rule, self.mark()))

    def stores(self, scope: Scope) -> list[Store]:
        """The variables and arrays that a scope changes."""
        changed = (
            entry.place.store if isinstance(entry, Stored) else self.place_of(entry.rule.writes.pointer).store
            for entry in scope.walk()
            if isinstance(entry, Stored | Ruled)
        )
        return list(dict.fromkeys(changed))

    def between(self, sources: Sequence[Array], results: Sequence[Value]) -> set[Store]:
        """The values (by name), variables and arrays that depend on the sources, and that the results depend on."""
        onward: dict[Store, list[Store]] = defaultdict(list)
        back: dict[Store, list[Store]] = defaultdict(list)
        for scope in (self.lifted, *self.sections):
            for entry in scope.walk():
                for source, target in self._dependencies(entry):
                    onward[source].append(target)
                    back[target].append(source)
        return _reached([a.pointer.ref for a in sources], onward) & _reached([v.ref for v in results], back)

    def _dependencies(self, entry: Computed | Loaded | Stored | Ruled | Scope) -> list[tuple[Store, Store]]:
        if isinstance(entry, Computed):
            if entry.opcode in ("floor", "ceil"):
                return []
            operands = entry.operands[:1] if entry.opcode == "copysign" else entry.operands
            return [(operand.ref, entry.value.ref) for operand in operands if operand.kind in REALS]
        if isinstance(entry, Loaded):
            return [(entry.place.store, entry.value.ref)]
        if isinstance(entry, Stored):
            return [(entry.value.ref, entry.place.store)]
        if isinstance(entry, Ruled):
            target = self.place_of(entry.rule.writes.pointer).store
            return [(self.place_of(array.pointer).store, target) for array in entry.rule.reads]
        return []


def _reached(starts: Sequence[Store], links: dict[Store, list[Store]]) -> set[Store]:
    found, waiting = set(starts), list(starts)
    while waiting:
        for linked in links.get(waiting.pop(), ()):
            if linked not in found:
                found.add(linked)
                waiting.append(linked)
    return found
