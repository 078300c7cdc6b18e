"""The one way in which hot loops are compiled."""

from collections.abc import Callable
from contextlib import suppress
from typing import Any, TypeVar, cast

import numba
from numba.core.caching import FunctionCache
from numba.core.runtime import rtsys

F = TypeVar("F", bound=Callable[..., Any])


class _MachineCode(FunctionCache):
    """numba's cache, which loads without first readying the compiler: that takes a third of a small run."""

    def load_overload(self, sig: Any, target_context: Any) -> Any:
        rtsys.initialize(target_context)
        return self._load_overload(sig, target_context)

    def save_overload(self, sig: Any, data: Any) -> None:
        with suppress(OSError):  # a full disk only costs the next run its head start
            super().save_overload(sig, data)


def kernel(function: F) -> F:
    """Compile on first use, release the GIL, and keep the machine code on disk."""
    compiled: Any = numba.njit(nogil=True, error_model="numpy")(function)
    # With neither the install nor the user's cache folder writable, each process compiles for itself.
    with suppress(RuntimeError):
        compiled._cache = _MachineCode(function)
    return cast(F, compiled)
