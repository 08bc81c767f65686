"""Emitting the reverse of recorded code.

The adjoint of a value is the derivative of the results by it. Adjoints are always wide, so that each lane has the
derivatives of its own episode, even by a value that the lanes share. A variable or an array has a *shadow*, which
holds the adjoints of its contents.
"""

from __future__ import annotations

import operator
from collections.abc import Callable, Iterator, Mapping, Sequence
from contextlib import contextmanager
from dataclasses import dataclass, field
from functools import reduce

from evocontrol.codegen.ir import BITS, Array, Operand, Value, Variable
from evocontrol.codegen.maths.basic import copysign, finite, sign
from evocontrol.codegen.reverse.frames import Frames, within
from evocontrol.codegen.reverse.tape import Computed, Loaded, Place, RecordedCode, Ruled, Scope, Stored

_NOTHING = -0.0  # LLVM drops an addition of this zero, and not of the other
_COPIES = ("freeze", "insertelement", "shufflevector", "fpext", "fptrunc")


@dataclass
class _Visit:
    """A scope whose reverse is being emitted."""

    scope: Scope
    offset: Value | None  # of its frame, and
    frame: Value | None  # its address; None for the lifted values, which need none
    adjoints: dict[str, Value] = field(default_factory=dict)
    restored: dict[str, Value] = field(default_factory=dict)


class Backward:
    """The derivatives of `results` by the contents of `sources`. All the forward code must have been emitted."""

    def __init__(self, code: RecordedCode, frames: Frames, sources: Sequence[Array], results: Sequence[Value]) -> None:
        self.code, self.frames = code, frames
        self._active = code.between(sources, results) | {source.pointer.ref for source in sources}
        self._changed = {store for section in code.sections for store in code.stores(section)}
        self._shadow_variables: dict[Variable, Variable] = {}
        self._shadow_arrays: dict[str, Array] = {}
        self._sums: dict[str, Variable] = {}  # of the adjoints that a value gets from within loops and branches
        self._slots: dict[str, int] = {}
        self._visits = [_Visit(code.lifted, None, None)]
        self._ruled_at = ""
        self._deferred: list[Callable[[], None]] = []

    def reverse(self, section: Scope, seeds: Sequence[tuple[Value, Value]] = ()) -> None:
        """Undo a section's newest run. `seeds` are (result, its adjoint)."""
        with self._visiting(section):
            for result, adjoint in seeds:
                self._add(result, adjoint)
            self._undo(section)
        for finish in self._deferred:
            finish()
        self._deferred.clear()

    def reverse_lifted(self) -> None:
        """After all sections. The sources' shadows then hold the derivatives."""
        self._undo(self.code.lifted)

    def clear(self) -> None:
        """Set all adjoints to 0. Emit it last, at a mark before the first section."""
        for variable in (*self._shadow_variables.values(), *self._sums.values()):
            variable.set(_NOTHING)
        for shadow in self._shadow_arrays.values():
            shadow.clear(self.code.arrays[shadow.pointer.ref][1])

    # For rules.

    def shadow(self, array: Array) -> Array | None:
        """None if the array has no part in the derivatives."""
        place = self.code.place_of(array.pointer)
        return self._shadow_at(place) if place.store in self._active else None

    def unchanged(self, array: Array) -> Array:
        """An array that still holds what it held in the forward code."""
        store, offsets, _ = self.code.place_of(array.pointer)
        root = Value(self.code, str(store), "ptr", False, steady=True)
        return Array(root, array.kind, array.wide, array.steady).after(self._index(offsets))

    def in_frame(self, count: int, wide: bool, fill: Callable[[Array], None] | None = None) -> Callable[[Value], Array]:
        """Room for so many reals in each of the rule's frames, which the forward code may `fill` just after the rule.

        Returns how to find it from a frame's offset.
        """
        frame, real = self.frames[self._visits[-1].scope], self.code.real
        slot = frame.slots(count, real, wide)
        if fill:
            with self.code.at(self._ruled_at):
                fill(within(frame.writing, slot, real, wide))
        return lambda offset: within(self.frames.arena, offset + slot, real, wide)

    @property
    def frame_offset(self) -> Value:
        offset = self._visits[-1].offset
        assert offset is not None
        return offset

    def defer(self, finish: Callable[[], None]) -> None:
        """Emit this at the end of the section's reverse, when its frames are still whole."""
        self._deferred.append(finish)

    # Walking the tape.

    @contextmanager
    def _visiting(self, scope: Scope) -> Iterator[None]:
        self._visits.append(_Visit(scope, *self.frames.pop(scope)))
        yield
        self._visits.pop()

    def _undo(self, scope: Scope) -> None:
        for entry in reversed(scope.entries):
            if not self._matters(entry):
                continue
            if isinstance(entry, Scope):
                self._undo_nested(entry)
            elif isinstance(entry, Ruled):
                self._ruled_at = entry.mark
                entry.rule.reverse(self)
            elif isinstance(entry, Stored):
                self._add(entry.value, self._read_shadow(entry.place))
                self._write_shadow(entry.place, self.code.constant(_NOTHING).widen())
            elif (adjoint := self._take(entry.value)) is None:
                continue
            elif isinstance(entry, Loaded):
                self._write_shadow(entry.place, self._read_shadow(entry.place) + adjoint)
            else:
                self._undo_instruction(entry, adjoint)

    def _matters(self, entry: Computed | Loaded | Stored | Ruled | Scope) -> bool:
        if isinstance(entry, Scope):
            return any(map(self._matters, entry.entries))
        if isinstance(entry, Ruled):
            return self.code.place_of(entry.rule.writes.pointer).store in self._active
        return (entry.place.store if isinstance(entry, Stored) else entry.value.ref) in self._active

    def _undo_nested(self, scope: Scope) -> None:
        parent = self.frame_offset
        with self.code.loop() as leave_if:
            leave_if(self.frames[scope].latest.get() <= parent)
            with self._visiting(scope):
                self._undo(scope)

    def _undo_instruction(self, entry: Computed, adjoint: Value) -> None:
        result, opcode, operands, partials = entry
        if opcode == "select":
            chosen, zero = self._primal(operands[0]), _NOTHING
            self._add(operands[1], self.code.select(chosen, adjoint, zero))
            self._add(operands[2], self.code.select(chosen, zero, adjoint))
            return
        for position, operand in enumerate(operands):
            if operand.ref in self._active and not (opcode == "copysign" and position):
                partial = partials[position] if partials else None
                self._add(operand, adjoint, self._partial(opcode, position, result, operands, partial))

    def _partial(
        self, opcode: str, position: int, result: Value, operands: Sequence[Value], known: Operand | None
    ) -> Operand:
        """Of an instruction's result, by the operand at this position."""
        primal = self._primal
        if known is not None:
            return primal(known) if isinstance(known, Value) else known
        if opcode in ("fadd", *_COPIES) or (opcode, position) in (("fsub", 0), ("fma", 2)):
            return 1
        if opcode in ("fsub", "fneg"):
            return -1
        if opcode in ("fmul", "fma"):
            return primal(operands[1 - position])
        if opcode == "fdiv":
            inverse = 1 / primal(operands[1])
            return -primal(result) * inverse if position else inverse
        if opcode == "sqrt":
            return 0.5 / primal(result)
        if opcode == "fabs":
            return sign(primal(operands[0]))
        if opcode == "copysign":
            return copysign(1, primal(operands[0])) * copysign(1, primal(result))
        raise NotImplementedError(f"the instruction {opcode} has no derivative")

    # Adjoints of values.

    def _add(self, value: Value, adjoint: Value, factor: Operand = 1) -> None:
        """Add `adjoint` × `factor` to a value's adjoint."""
        if value.ref not in self._active:
            return
        visit = self._visits[-1]
        if self.code.scope_of[value.ref] is visit.scope:
            visit.adjoints[value.ref] = _plus_product(visit.adjoints.get(value.ref), adjoint, factor)
            return
        if value.ref not in self._sums:
            self._sums[value.ref] = self.code.variable()
        self._sums[value.ref].set(_plus_product(self._sums[value.ref].get(), adjoint, factor))

    def _take(self, value: Value) -> Value | None:
        """A value's whole adjoint, once all its uses are undone."""
        adjoint = self._visits[-1].adjoints.pop(value.ref, None)
        if (total := self._sums.get(value.ref)) is not None:
            adjoint = _plus_product(adjoint, total.get(), 1)
            total.set(_NOTHING)
        return adjoint

    # Shadows.

    def _shadow_at(self, place: Place) -> Array:
        name = str(place.store)
        if name not in self._shadow_arrays:
            self._shadow_arrays[name] = self.code.array(self.code.arrays[name][1])
        return self._shadow_arrays[name].after(self._index(place.offsets))

    def _shadow_of(self, variable: Variable) -> Variable:
        if variable not in self._shadow_variables:
            self._shadow_variables[variable] = self.code.variable()
        return self._shadow_variables[variable]

    def _read_shadow(self, place: Place) -> Value:
        if isinstance(place.store, Variable):
            return self._shadow_of(place.store).get()
        return self._shadow_at(place).gather(self._lane_indices(place))

    def _write_shadow(self, place: Place, adjoint: Value) -> None:
        if isinstance(place.store, Variable):
            self._shadow_of(place.store).set(adjoint)
        else:
            self._shadow_at(place).scatter(self._lane_indices(place), adjoint)

    def _lane_indices(self, place: Place) -> Value:
        return self.code.constant(0, "i32") if place.lane_indices is None else self._primal(place.lane_indices)

    def _index(self, offsets: Sequence[Value]) -> Value | int:
        fixed = sum(int(offset.number) for offset in offsets if offset.number is not None)
        return reduce(operator.add, [self._primal(o).to("i64") for o in offsets if o.number is None], fixed)

    # Values of the forward code.

    def _primal(self, value: Value) -> Value:
        """A value as it was in the run that is being undone."""
        scope = self.code.scope_of.get(value.ref, self.code.lifted)
        if scope is self.code.lifted:
            return value
        known: Mapping[str, Value] = next((v.restored for v in self._visits if value.ref in v.restored), {})
        if value.ref in known:
            return known[value.ref]
        restored = self._visits[-1].restored[value.ref] = self._restored(value, scope)
        return restored

    def _restored(self, value: Value, scope: Scope) -> Value:
        code, place = self.code, self.code.loaded_from.get(value.ref)
        if place and place.store in code.arrays and place.store not in self._changed and place.lane_indices is None:
            return code.arrays[str(place.store)][0][self._index(place.offsets)]
        kind, wide, pack, unpack = _storage(value)
        if value.ref not in self._slots:
            self._slots[value.ref] = self.frames[scope].slots(1, kind, wide)
            with code.at(value.ref):
                within(self.frames[scope].writing, self._slots[value.ref], kind, wide)[0] = pack(value)
        frame = next(visit.frame for visit in self._visits if visit.scope is scope)
        assert frame is not None
        return unpack(within(frame, self._slots[value.ref], kind, wide)[0])


def _storage(value: Value) -> tuple[str, bool, Callable[[Value], Value], Callable[[Value], Value]]:
    """The kind and width that a value is kept as, and how to convert it there and back."""
    code = value.code
    if value.kind != "i1":
        return value.kind, value.wide, lambda same: same, lambda same: same
    if value.wide and code.mask_registers and code.lanes > 1:
        return "i64", False, code.lane_bits, code.bit_lanes
    return f"i{BITS[code.real]}", value.wide, Value.mask, lambda mask: mask < 0


def _plus_product(total: Value | None, adjoint: Value, factor: Operand) -> Value:
    if isinstance(factor, Value):
        # The side of a `where` that is not taken, and a lane whose episode has ended, have adjoints of 0. Their values
        # may be anything, and 0 × NaN would spoil the whole gradient.
        factor = finite(factor.to(adjoint.kind))
        return adjoint * factor if total is None else adjoint.code.fma(adjoint, factor, total)
    assert abs(factor) == 1
    if total is None:
        return adjoint if factor == 1 else -adjoint
    return total + adjoint if factor == 1 else total - adjoint
