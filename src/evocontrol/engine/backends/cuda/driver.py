"""The few calls of the CUDA driver that the engine needs, through NVIDIA's own bindings."""

from __future__ import annotations

import ctypes
import weakref
from collections.abc import Callable
from typing import Any

import numpy as np

from evocontrol.codegen.ir import Code
from evocontrol.codegen.jit import address_of
from evocontrol.engine.backends.cuda.ptx import ENTRY, ptx
from evocontrol.errors import InputError, extra

_BLOCK = 128  # threads
_MOST_LOCAL_BYTES = 512 * 2**10  # for a thread, at every compute capability


class Memory:
    """Bytes on the device, freed with this object."""

    def __init__(self, address: int) -> None:
        self.address = address


class Driver:
    """The first visible GPU; CUDA_VISIBLE_DEVICES chooses it."""

    def __init__(self) -> None:
        self._api = extra("cuda.bindings.driver", "cuda")
        try:
            self._call("cuInit", 0)
            self._device = self._call("cuDeviceGet", 0)
            self._context = self._call("cuDevicePrimaryCtxRetain", self._device)
        except (InputError, RuntimeError, OSError) as error:
            reason = str(error).partition("\n")[0][:160]
            raise InputError(f"There is no NVIDIA GPU to use ({reason}). Leave out --device cuda.") from None

    def _call(self, name: str, *arguments: Any) -> Any:
        status, *results = getattr(self._api, name)(*arguments)
        if status == self._api.CUresult.CUDA_ERROR_OUT_OF_MEMORY:
            raise InputError("The GPU is out of memory. Use a smaller population, or leave out --device cuda.")
        if status != self._api.CUresult.CUDA_SUCCESS:
            raise InputError(f"The GPU's driver answered {name} with {status.name}")
        return results[0] if results else None

    def most_local_bytes(self) -> int:
        """What a thread may use. The driver sets that much aside for every thread that the card can hold at once."""
        self._call("cuCtxSetCurrent", self._context)
        kinds = self._api.CUdevice_attribute
        multiprocessors = self._call(
            "cuDeviceGetAttribute", kinds.CU_DEVICE_ATTRIBUTE_MULTIPROCESSOR_COUNT, self._device
        )
        each = self._call(
            "cuDeviceGetAttribute", kinds.CU_DEVICE_ATTRIBUTE_MAX_THREADS_PER_MULTIPROCESSOR, self._device
        )
        # What an earlier launch set aside stays so, and no longer counts as free.
        reserved = self._call("cuCtxGetLimit", self._api.CUlimit.CU_LIMIT_STACK_SIZE)
        return int(min(max(self._call("cuMemGetInfo") // (multiprocessors * each), reserved), _MOST_LOCAL_BYTES))

    def allocate(self, size: int) -> Memory:
        self._call("cuCtxSetCurrent", self._context)  # a context is current on one thread
        pointer = self._call("cuMemAlloc", max(size, 8))
        memory = Memory(int(pointer))
        weakref.finalize(memory, self._api.cuMemFree, pointer)
        return memory

    def upload(self, array: np.ndarray) -> Memory:
        array, memory = np.ascontiguousarray(array), self.allocate(array.nbytes)
        self._call("cuMemcpyHtoD", memory.address, address_of(array), array.nbytes)
        return memory

    def download(self, memory: Memory, shape: tuple[int, ...], kind: Any) -> np.ndarray:
        array = np.empty(shape, kind)
        self._call("cuCtxSetCurrent", self._context)
        self._call("cuMemcpyDtoH", address_of(array), memory.address, array.nbytes)
        return array

    def load(self, code: Code) -> Callable[[int, Memory], None]:
        """A function that runs the program on at least so many threads, and waits for them."""
        self._call("cuCtxSetCurrent", self._context)
        image = np.frombuffer(ptx(code).encode() + b"\0", np.uint8)
        module = self._call("cuModuleLoadData", address_of(image))
        function = self._call("cuModuleGetFunction", module, ENTRY.encode())

        def launch(threads: int, arguments: Memory) -> None:
            parameters = (arguments.address,), (ctypes.c_void_p,)
            self._call("cuLaunchKernel", function, -(-threads // _BLOCK), 1, 1, _BLOCK, 1, 1, 0, 0, parameters, 0)
            self._call("cuStreamSynchronize", 0)

        return launch
