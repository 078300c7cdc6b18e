"""What a program may have told PROJ and GDAL from Python, which another process doesn't inherit."""

import ctypes
import sys
from contextlib import suppress
from dataclasses import dataclass
from importlib.machinery import EXTENSION_SUFFIXES
from itertools import takewhile
from typing import Any

from pyproj import datadir, network
from rasterio import env


@dataclass(frozen=True)
class LibrarySettings:
    proj_data: str
    uses_network: bool
    # rasterio and pyogrio may each have their own GDAL.
    raster_options: dict[str, Any]
    vector_options: dict[str, str]

    def apply_to_process(self) -> None:
        """Call it from the main thread."""
        if self.proj_data != datadir.get_data_dir():
            datadir.set_data_dir(self.proj_data)
        network.set_network_enabled(self.uses_network)
        self.apply_to_thread()
        if self.vector_options:
            import pyogrio

            pyogrio.set_gdal_config_options(self.vector_options)

    def apply_to_thread(self) -> None:
        """A `rasterio.Env` that was entered outside the main thread holds for its own thread alone."""
        for name, value in self.raster_options.items():
            if name != "GDAL_CACHEMAX":  # a run limits the cache itself
                env.set_gdal_config(name, value)


def library_settings() -> LibrarySettings:
    """Those of this thread."""
    raster_options = _gdal_options("rasterio") | (env.getenv() if env.hasenv() else {})
    vector_options = _gdal_options("pyogrio")
    vector_options.pop("GDAL_DATA", None)  # pyogrio sets this itself, and is slow to import
    return LibrarySettings(
        datadir.get_data_dir(), network.is_network_enabled(), raster_options, vector_options
    )


def _gdal_options(package: str) -> dict[str, str]:
    """All that were set in a package's GDAL. Only the C API lists them, and compiled modules link to it."""
    modules = (module for name, module in sys.modules.copy().items() if name.startswith(f"{package}."))
    for file in (getattr(module, "__file__", None) or "" for module in modules):
        with suppress(AttributeError):  # Windows doesn't look through a library's dependencies
            if file.endswith(tuple(EXTENSION_SUFFIXES)):
                gdal = ctypes.CDLL(file)
                gdal.CPLGetConfigOptions.restype = ctypes.POINTER(ctypes.c_char_p)
                listed = gdal.CPLGetConfigOptions()
                options = [option.decode().partition("=") for option in takewhile(bool, listed or ())]
                gdal.CSLDestroy(listed)
                return {name: value for name, _, value in options}
    return {}
