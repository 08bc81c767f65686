"""From a program to PTX, which the GPU's driver compiles for the card that it has."""

from __future__ import annotations

import llvmlite.binding as llvm

from evocontrol.codegen.ir import Code
from evocontrol.codegen.jit import optimised
from evocontrol.codegen.processor import Processor
from evocontrol.engine.backends.cuda.programs import THREAD

ENTRY = "kernel"
_OLDEST_CARD = Processor("nvptx64-nvidia-cuda", "sm_75", "")
_THREAD_NUMBER = f"""
declare i32 @llvm.nvvm.read.ptx.sreg.ctaid.x()
declare i32 @llvm.nvvm.read.ptx.sreg.ntid.x()
declare i32 @llvm.nvvm.read.ptx.sreg.tid.x()
define internal i64 @{THREAD}() alwaysinline {{
  %block = call i32 @llvm.nvvm.read.ptx.sreg.ctaid.x()
  %size = call i32 @llvm.nvvm.read.ptx.sreg.ntid.x()
  %place = call i32 @llvm.nvvm.read.ptx.sreg.tid.x()
  %first = mul i32 %block, %size
  %number = add i32 %first, %place
  %wide = zext i32 %number to i64
  ret i64 %wide
}}"""


def ptx(code: Code) -> str:
    llvm.initialize_all_targets()
    llvm.initialize_all_asmprinters()
    # As on x86, subnormal floats count as zero.
    text = code.module(ENTRY, "ptx_kernel", '"denormal-fp-math-f32"="preserve-sign,preserve-sign"')
    module, machine = optimised(text.replace(f"declare i64 @{THREAD}()", _THREAD_NUMBER), _OLDEST_CARD)
    return str(machine.emit_assembly(module))
