"""Score building detectors on satellite scenes of any size."""

from importlib import import_module
from typing import TYPE_CHECKING, Any

from scenescore.errors import InputError, ScenescoreError
from scenescore.version import __version__ as __version__

if TYPE_CHECKING:
    from scenescore.accumulator import Accumulator
    from scenescore.api import compare, evaluate, export_runs, load, negatives, rasterize, run, tune
    from scenescore.config.schema import Config
    from scenescore.result import Result

__all__ = [
    "Accumulator",
    "Config",
    "InputError",
    "Result",
    "ScenescoreError",
    "compare",
    "evaluate",
    "export_runs",
    "load",
    "negatives",
    "rasterize",
    "run",
    "tune",
]


def __getattr__(name: str) -> Any:
    """Import on first use, so that `scenescore --help` needn't wait for NumPy and GDAL."""
    if name not in __all__:
        raise AttributeError(f"module 'scenescore' has no attribute {name!r}")
    return getattr(
        import_module("scenescore.accumulator" if name == "Accumulator" else "scenescore.api"), name
    )


def __dir__() -> list[str]:
    return __all__
