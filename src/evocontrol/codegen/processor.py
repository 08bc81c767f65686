"""The processor that code is compiled for."""

from __future__ import annotations

import os
from dataclasses import dataclass
from functools import cache, cached_property

import llvmlite.binding as llvm


@dataclass(frozen=True)
class Processor:
    """A processor, as LLVM names it."""

    triple: str
    cpu: str
    features: str

    @cached_property
    def register_bits(self) -> int:
        features = self.features.split(",")
        return 512 if "+avx512f" in features else 256 if "+avx2" in features else 128

    @property
    def is_x86(self) -> bool:
        return self.triple.startswith("x86_64")

    @cached_property
    def has_fma(self) -> bool:
        """Old and small x86 processors lack the fused multiply-add, and so do many virtual ones."""
        return not self.is_x86 or not {"+fma", "+fma4"}.isdisjoint(self.features.split(","))

    @cached_property
    def has_floor(self) -> bool:
        return not self.is_x86 or "+sse4.1" in self.features.split(",")


@cache
def host() -> Processor:
    """This machine. Features named in EVOCONTROL_DISABLE (such as "avx512") are switched off."""
    llvm.initialize_native_target()
    llvm.initialize_native_asmprinter()
    disabled = tuple(filter(None, os.environ.get("EVOCONTROL_DISABLE", "").split(",")))
    features = llvm.get_host_cpu_features()
    for name in features:
        features[name] = features[name] and not name.startswith(disabled)
    return Processor(llvm.get_process_triple(), llvm.get_host_cpu_name(), features.flatten())
