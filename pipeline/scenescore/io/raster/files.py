"""Which reader a source needs, and the few files that each thread keeps open."""

import threading
from collections.abc import Callable, Hashable
from contextlib import suppress
from typing import TypeVar

from scenescore.config.schema import Source
from scenescore.io.gdal_config import limit_block_cache
from scenescore.io.paths import is_url, suffix
from scenescore.io.raster.array_files import ARRAY_SUFFIXES, with_array_file
from scenescore.io.raster.arrays import in_memory
from scenescore.io.raster.colours import is_colour_coded
from scenescore.io.raster.gdal import with_gdal
from scenescore.io.raster.photometric import means_stored_values
from scenescore.io.raster.plain import NeedsGdal
from scenescore.io.raster.raster import Reader
from scenescore.io.raster.small_files import SMALL_SUFFIXES, SmallFile
from scenescore.io.raster.virtual import open_raster
from scenescore.io.session import once

T = TypeVar("T")

OPEN_FILES_PER_THREAD = 8


def with_reader(
    source: Source, work: Callable[[Reader], T], driver: str | None = None, keep_as: Hashable = None
) -> T:
    """Do work on the open raster. With `keep_as`, the file's version, GDAL's stays open for this thread."""
    if source.data is not None:
        return work(in_memory(source, source.data.value))
    if (ending := suffix(source.path)) in ARRAY_SUFFIXES:
        return with_array_file(source, work)
    if keep_as is None and ending in SMALL_SUFFIXES and not is_url(source.path):
        with suppress(NeedsGdal):
            return work(SmallFile(source.path))
    kept: dict[Hashable, Reader] = vars(once(_open_files)).setdefault("readers", {})
    # A VRT is read by these keys too.
    key = source.path, keep_as, source.nodata, is_colour_coded(source), means_stored_values(source)

    def attempt() -> T:
        # The reader returns to the cache only after success, so that a retry starts from a fresh handle.
        reader = kept.pop(key, None) or open_raster(source, source.path, driver)
        result = work(reader)
        if keep_as is not None:
            kept[key] = reader
            if len(kept) > OPEN_FILES_PER_THREAD:
                del kept[next(iter(kept))]
        return result

    limit_block_cache()
    return with_gdal(source.path, attempt)


def _open_files() -> threading.local:
    """The session holds this, so the files close when it ends."""
    return threading.local()
