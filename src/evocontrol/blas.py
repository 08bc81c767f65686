"""BLAS rounds differently on several threads, and a seed must repeat."""

from __future__ import annotations

import sys
from contextlib import AbstractContextManager, nullcontext
from functools import lru_cache

from threadpoolctl import ThreadpoolController


@lru_cache(maxsize=1)
def _libraries(with_scipy: bool) -> ThreadpoolController:
    """Finding them is slow, so it is done again only once SciPy has brought its own."""
    return ThreadpoolController().select(user_api="blas")


def one_thread() -> AbstractContextManager:
    libraries = _libraries("scipy.linalg" in sys.modules)
    already = all(library.num_threads == 1 for library in libraries.lib_controllers)
    return nullcontext() if already else libraries.limit(limits=1)
