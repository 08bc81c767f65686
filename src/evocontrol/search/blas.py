"""BLAS rounds differently on several threads, and a seed must repeat."""

from __future__ import annotations

from contextlib import AbstractContextManager, nullcontext
from functools import cache

from threadpoolctl import ThreadpoolController


@cache
def _blas() -> ThreadpoolController:
    return ThreadpoolController().select(user_api="blas")


def one_thread() -> AbstractContextManager:
    """A context for a search's algebra."""
    already = all(library.num_threads == 1 for library in _blas().lib_controllers)
    return nullcontext() if already else _blas().limit(limits=1)
