"""The one way in which hot loops are compiled."""

import re
from collections.abc import Callable
from contextlib import suppress
from functools import cache
from hashlib import sha256
from pathlib import Path
from typing import Any, TypeVar, cast

import numba
from llvmlite import binding
from numba.core.caching import FunctionCache
from numba.core.runtime import rtsys

F = TypeVar("F", bound=Callable[..., Any])
_IMPORT = re.compile(rb"\nfrom (scenescore\.[\w.]+) import")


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
    # numba names its cache files after the function, and checks only the date of the function's own file.
    function.__qualname__ += f"_{_build_digest(function.__module__)}"
    compiled: Any = numba.njit(nogil=True, error_model="numpy")(function)
    # With neither the install nor the user's cache folder writable, each process compiles for itself.
    with suppress(RuntimeError):
        compiled._cache = _MachineCode(function)
    return cast(F, compiled)


@cache
def _build_digest(module: str) -> str:
    """Changes with the release, the processor, and any source from which the module's kernels may draw.

    A kernel holds a copy of each kernel and constant that it uses. Cluster nodes with different processors
    share one cache folder, where two that compile at once could otherwise take each other's file.
    """
    digests, waiting = {"release": _source("scenescore.version")[0]}, [module]
    while waiting:
        if (name := waiting.pop()) not in digests:
            digests[name], imported = _source(name)
            waiting += imported
    return sha256(_processor() + b"".join(digests.values())).hexdigest()[:12]


@cache
def _processor() -> bytes:
    return repr((binding.get_host_cpu_name(), binding.get_host_cpu_features().flatten())).encode()


@cache
def _source(module: str) -> tuple[bytes, list[str]]:
    """A digest of a module's source, and the modules of ours that it imports."""
    path = Path(__file__).parents[1].joinpath(*module.split("."))
    text = (path / "__init__.py" if path.is_dir() else path.with_suffix(".py")).read_bytes()
    return sha256(text).digest(), [imported.decode() for imported in _IMPORT.findall(text)]
