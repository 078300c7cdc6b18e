"""What a program may have told PROJ and GDAL from Python, which another process doesn't inherit."""

from collections.abc import Callable
from functools import partial
from typing import Any

from pyproj import datadir, network
from rasterio import env


def library_settings() -> Callable[[], None]:
    """A function that gives the process which calls it this thread's settings."""
    gdal_options = env.getenv() if env.hasenv() else {}
    return partial(_apply, datadir.get_data_dir(), network.is_network_enabled(), gdal_options)


def _apply(proj_data: str, uses_network: bool, gdal_options: dict[str, Any]) -> None:
    if proj_data != datadir.get_data_dir():
        datadir.set_data_dir(proj_data)
    network.set_network_enabled(uses_network)
    for name, value in gdal_options.items():
        env.set_gdal_config(name, value)
