"""Reverse-mode differentiation of emitted code, loops and memory included.

`RecordedCode` builds the forward code as `Code` does, and notes each instruction on a tape. `Backward` then emits the
reverse from that tape. Whatever is emitted through `Code` is differentiated, with no rule of its own.
"""

from evocontrol.codegen.reverse.backward import Backward
from evocontrol.codegen.reverse.frames import Frames
from evocontrol.codegen.reverse.tape import RecordedCode, Rule, Scope

__all__ = ["Backward", "Frames", "RecordedCode", "Rule", "Scope"]
