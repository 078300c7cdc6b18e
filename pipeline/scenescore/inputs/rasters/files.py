"""Which reader a source needs, and the few files that each thread keeps open."""

import threading
from collections.abc import Callable, Hashable
from functools import cache
from typing import TypeVar

from rasterio.env import get_gdal_config, set_gdal_config

from scenescore.config.schema import Source
from scenescore.inputs.locations import suffix
from scenescore.inputs.rasters.array_files import ARRAY_SUFFIXES, with_array_file
from scenescore.inputs.rasters.arrays import in_memory
from scenescore.inputs.rasters.colours import is_colour_coded
from scenescore.inputs.rasters.gdal import with_gdal
from scenescore.inputs.rasters.photometric import means_stored_values
from scenescore.inputs.rasters.raster import Reader
from scenescore.inputs.rasters.virtual import open_raster

T = TypeVar("T")

OPEN_FILES_PER_THREAD = 8
BLOCK_CACHE_BYTES = 64 << 20

_threads = [threading.local()]


def with_reader(
    source: Source, work: Callable[[Reader], T], driver: str | None = None, keep_as: Hashable = None
) -> T:
    """Do work on the open raster. With `keep_as`, the file's version, GDAL's stays open for this thread."""
    if source.data is not None:
        return work(in_memory(source, source.data.value))
    if suffix(source.path) in ARRAY_SUFFIXES:
        return with_array_file(source, work)
    kept: dict[Hashable, Reader] = vars(_threads[0]).setdefault("readers", {})
    # A VRT is read by these keys too.
    key = source.path, keep_as, source.nodata, is_colour_coded(source), means_stored_values(source)

    def attempt() -> T:
        # It goes back only after success, so that a retry starts from a fresh handle.
        reader = kept.pop(key, None) or open_raster(source, source.path, driver)
        result = work(reader)
        if keep_as is not None:
            kept[key] = reader
            if len(kept) > OPEN_FILES_PER_THREAD:
                del kept[next(iter(kept))]
        return result

    _bound_block_cache()
    return with_gdal(source.path, attempt)


def close_rasters() -> None:
    """Drop every thread's open files, and give GDAL's cache its size back. A read under way goes on."""
    _threads[0] = threading.local()
    if _bound_block_cache.cache_info().currsize:
        set_gdal_config("GDAL_CACHEMAX", _bound_block_cache())
        _bound_block_cache.cache_clear()


@cache
def _bound_block_cache() -> int:
    """Each block is read about once, so GDAL's default, 5% of the memory, is waste. Returns the old size."""
    before: int = get_gdal_config("GDAL_CACHEMAX")
    set_gdal_config("GDAL_CACHEMAX", min(before, BLOCK_CACHE_BYTES))
    return before
