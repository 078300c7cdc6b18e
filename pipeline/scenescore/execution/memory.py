"""Two nudges to glibc's allocator. Elsewhere they do nothing."""

import ctypes
import sys
from functools import cache

import numpy as np


@cache
def reuse_large_blocks() -> None:
    """Once it has seen a block this large freed, it keeps tiles' memory, which spares page faults."""
    np.empty(30 << 20, np.uint8)


def return_free_memory() -> None:
    """It keeps what a thread has freed, where other threads can't use it or between what lives on."""
    if sys.platform == "linux" and (trim := getattr(ctypes.CDLL(None), "malloc_trim", None)):
        trim(0)
