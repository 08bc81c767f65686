"""Turning emitted IR into a function of this process, with no C compiler."""

from __future__ import annotations

import ctypes
import threading
from collections.abc import Callable
from functools import partial

import llvmlite.binding as llvm
import numpy as np

from evocontrol.codegen.ir import ALIGNMENT, Code
from evocontrol.codegen.processor import Processor, host

# Registers spill to an aligned stack, and 512-bit vectors are not split in two, as LLVM prefers on many Intel cores.
_ATTRIBUTES = 'alignstack(64) "prefer-vector-width"="512" "min-legal-vector-width"="512"'
_COMPILING = threading.Lock()


def _is_compact(target: Processor) -> bool:
    """Whether constants are addressed relative to the code, which saves an instruction and a register for each."""
    return target.is_x86 and "linux" in target.triple


def optimised(text: str, target: Processor, unoptimised: bool = False) -> tuple[llvm.ModuleRef, llvm.TargetMachine]:
    """Parse a module and run the few passes that emitted code needs; full -O2 only adds compile time."""
    where: dict[str, object] = {"codemodel": "default"} if target.triple.startswith("nvptx") else {"jit": True}
    if _is_compact(target):
        where |= {"codemodel": "small", "reloc": "pic"}
    machine = llvm.Target.from_triple(target.triple).create_target_machine(
        cpu=target.cpu, features=target.features, opt=0 if unoptimised else 2, **where
    )
    module = llvm.parse_assembly(text)
    module.triple, module.data_layout = target.triple, str(machine.target_data)
    passes = llvm.create_new_module_pass_manager()
    passes.add_always_inliner_pass()
    passes.add_sroa_pass()
    passes.add_aggressive_dce_pass()
    passes.add_simplify_cfg_pass()
    passes.run(module, llvm.create_pass_builder(machine, llvm.create_pipeline_tuning_options()))
    return module, machine


class Compiled:
    """A function whose parameters are all pointers. Calling it releases the GIL.

    If `unoptimised`, it compiles in less than half the time and runs slower, with the same results.
    """

    def __init__(self, code: Code, pointers: int, unoptimised: bool = False) -> None:
        target = host()
        text = code.module("kernel", attributes=_ATTRIBUTES)
        with _COMPILING:
            # llvmlite's own memory manager puts the code and its constants in one block, so they are near enough.
            in_one_block = _is_compact(target) or None
            self._engine = llvm.create_mcjit_compiler(*optimised(text, target, unoptimised), use_lmm=in_one_block)
            self._engine.finalize_object()
            address = self._engine.get_function_address("kernel")
        self._function = ctypes.CFUNCTYPE(None, *[ctypes.c_void_p] * (1 + pointers))(address)
        self._scratch_bytes = code.scratch_bytes

    def new_scratch(self) -> np.ndarray:
        return np.zeros(self._scratch_bytes + ALIGNMENT, np.uint8)

    def bound(self, *addresses: int, scratch: np.ndarray) -> Callable[[], None]:
        """The quickest way to call it again and again. The caller keeps this object and the arrays alive."""
        start = address_of(scratch)
        return partial(self._function, *map(ctypes.c_void_p, (start + -start % ALIGNMENT, *addresses)))

    def __call__(self, *addresses: int, scratch: np.ndarray | None = None) -> None:
        scratch = self.new_scratch() if scratch is None else scratch
        start = address_of(scratch)
        self._function(start + -start % ALIGNMENT, *addresses)


def address_of(array: np.ndarray) -> int:
    """Where a contiguous array's data starts. The caller keeps the array alive."""
    return int(array.__array_interface__["data"][0])
