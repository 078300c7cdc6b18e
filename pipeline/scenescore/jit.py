"""The one way in which hot loops are compiled."""

from collections.abc import Callable
from contextlib import suppress
from typing import Any, TypeVar, cast

import numba

F = TypeVar("F", bound=Callable[..., Any])


def kernel(function: F) -> F:
    """Compile on first use, release the GIL, and keep the machine code on disk."""
    compiled = numba.njit(nogil=True, error_model="numpy")(function)
    # With neither the install nor the user's cache folder writable, each process compiles for itself.
    with suppress(RuntimeError):
        compiled.enable_caching()
    return cast(F, compiled)
