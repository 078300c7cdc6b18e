"""Hints to glibc's allocator. On other systems they do nothing."""

import ctypes
import sys
from functools import cache

import numpy as np

M_TRIM_THRESHOLD, M_MMAP_THRESHOLD = -1, -3  # mallopt's parameters
LARGEST_REUSED = 30 << 20  # bytes; glibc allows up to 32 MB


@cache
def reuse_large_blocks() -> None:
    """Spare each tile its page faults: once glibc has freed a block this large, it keeps such blocks."""
    np.empty(LARGEST_REUSED, np.uint8)


def reuse_large_blocks_on_worker() -> None:
    """Set the limits that `reuse_large_blocks` lets glibc find by itself.

    Dask starts its workers with MALLOC_TRIM_THRESHOLD_, and glibc then never adjusts them.
    """
    _call_glibc("mallopt", M_MMAP_THRESHOLD, LARGEST_REUSED)
    _call_glibc("mallopt", M_TRIM_THRESHOLD, 2 * LARGEST_REUSED)


def return_free_memory() -> None:
    """Give freed memory back to the system.

    glibc otherwise keeps it for the thread that freed it, or in the gaps between live allocations.
    """
    _call_glibc("malloc_trim", 0)


def _call_glibc(name: str, *arguments: int) -> None:
    if sys.platform == "linux" and (function := getattr(ctypes.CDLL(None), name, None)):
        function(*arguments)
