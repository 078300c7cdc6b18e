"""Two hints to glibc's allocator. On other systems they do nothing."""

import ctypes
import sys
from functools import cache

import numpy as np


@cache
def reuse_large_blocks() -> None:
    """Spare each tile its page faults: once glibc has freed a block this large, it keeps such blocks."""
    np.empty(30 << 20, np.uint8)


def return_free_memory() -> None:
    """Give freed memory back to the system.

    glibc otherwise keeps it for the thread that freed it, or in the gaps between live allocations.
    """
    if sys.platform == "linux" and (trim := getattr(ctypes.CDLL(None), "malloc_trim", None)):
        trim(0)
