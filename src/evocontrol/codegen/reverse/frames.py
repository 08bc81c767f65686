"""Where the forward code keeps what its reverse needs: one frame for each time that a scope is entered.

Frames lie one after another in an arena. Each begins with the offset of the same scope's frame before it. So the
reverse of a loop or a branch is always the same: undo the scope's frames for as long as they lie above its parent's.
"""

from __future__ import annotations

from evocontrol.codegen.ir import ALIGNMENT, BITS, Array, Value
from evocontrol.codegen.reverse.tape import RecordedCode, Scope

_WORD = 8  # bytes
_AHEAD = 1024  # bytes


class FrameLayout:
    """The layout of one scope's frames. It grows while the reverse is emitted."""

    def __init__(self, code: RecordedCode, scope: Scope) -> None:
        self.code = code
        self.latest = code.variable("i64", wide=False)  # the offset of the newest frame; 0 if there is none
        self.writing = Value(code, f"%frame{scope.mark[1:]}", "ptr", False)  # the newest frame, in the forward code
        self._used = _WORD

    @property
    def size(self) -> int:
        return self._used + -self._used % ALIGNMENT

    def slots(self, count: int, kind: str, wide: bool) -> int:
        """The offset of room for so many more values."""
        each = BITS[kind] // 8 * (self.code.lanes if wide else 1)
        offset = self._used + -self._used % min(each, ALIGNMENT)
        self._used = offset + count * each
        return offset


def within(frame: Value, offset: Value | int, kind: str, wide: bool) -> Array:
    return Array(Array(frame, "i8").address(offset), kind, wide)


class Frames:
    """The arena has `capacity` bytes, and room for the `largest` frame beyond them.

    Frames that do not fit overwrite one another there, while `top` goes on counting. They must not be reversed.
    """

    def __init__(self, code: RecordedCode, arena: Value, capacity: Value) -> None:
        self.code, self.arena, self.capacity = code, arena, capacity
        self.top = code.variable("i64", wide=False)
        self._frames: dict[Scope, FrameLayout] = {}

    def __getitem__(self, scope: Scope) -> FrameLayout:
        if scope not in self._frames:
            self._frames[scope] = FrameLayout(self.code, scope)
        return self._frames[scope]

    def pop(self, scope: Scope) -> tuple[Value, Value]:
        """The offset and the address of a scope's newest frame, which is then dropped."""
        offset = self[scope].latest.get()
        frame = within(self.arena, offset, "i64", wide=False)
        self[scope].latest.set(frame[0])
        # Each link must be loaded before the next is known, so a loop over small frames would wait for the cache.
        self.code.declarations.add("declare void @llvm.prefetch.p0(ptr, i32, i32, i32)")
        self.code.line(f"call void @llvm.prefetch.p0({frame.address(-_AHEAD // _WORD)}, i32 0, i32 3, i32 1)")
        return offset, frame.pointer

    def _within(self, section: Scope) -> list[FrameLayout]:
        scopes = [section, *(entry for entry in section.walk() if isinstance(entry, Scope))]
        return [self._frames[scope] for scope in scopes if scope in self._frames]

    def forget(self, section: Scope) -> None:
        """Drop all of a section's frames. This and what follows must wait until the reverse is emitted."""
        for frame in self._within(section):
            frame.latest.set(0)

    @property
    def largest(self) -> int:
        return max(frame.size for frame in self._frames.values())

    def size(self, section: Scope) -> int:
        """The bytes of one frame for each scope of a section."""
        return sum(frame.size for frame in self._within(section))

    def finish(self) -> None:
        """Have the forward code open each frame, now that their sizes are known."""
        code = self.code
        for scope, frame in self._frames.items():
            with code.at(scope.mark):
                top = self.top.get()
                offset = code.intrinsic("smin", top, self.capacity)
                code.line(f"{frame.writing.ref} = getelementptr i8, {self.arena}, {offset}")
                Array(frame.writing, "i64")[0] = frame.latest.get()
                frame.latest.set(offset)
                self.top.set(top + frame.size)
