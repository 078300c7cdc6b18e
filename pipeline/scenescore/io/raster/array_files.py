"""Rasters in .npy, NetCDF and Zarr files."""

import io
import mmap
import threading
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from functools import lru_cache
from typing import Any, TypeVar

import numpy as np

from scenescore.config.schema import Source
from scenescore.errors import InputError
from scenescore.io.paths import is_http, is_url, suffix
from scenescore.io.raster.arrays import ArrayReader, labelled, plain
from scenescore.io.raster.gdal import unreadable
from scenescore.io.session import once
from scenescore.io.storage import read_bytes, size

T = TypeVar("T")

ARRAY_SUFFIXES = (".npy", ".nc", ".nc4", ".cdf", ".netcdf", ".zarr")
MAX_FETCHED_BYTES = 256 << 20

_NETCDF_LOCK = threading.Lock()


def with_array_file(source: Source, work: Callable[[ArrayReader], T]) -> T:
    """Open the file for this one read, and report the libraries' failures as errors of that file.

    A memory map that stayed open would count each page it has read towards the process's memory.
    """
    kind = suffix(source.path)
    try:
        if kind == ".zarr":
            return work(_open_zarr(source))
        if kind == ".npy":
            return work(_open_npy(source))
        with _open_netcdf(source) as reader:
            return work(reader)
    except (OSError, ValueError, RuntimeError, EOFError, KeyError) as error:
        raise unreadable(source.path, error) from error


def _open_npy(source: Source) -> ArrayReader:
    if is_url(source.path):
        content = io.BytesIO(_fetch(source.path))
        return plain(source, np.lib.format.read_array(content, allow_pickle=False))
    return plain(source, np.lib.format.open_memmap(source.path, mode="r"))


def _fetch(url: str) -> bytes:
    return once(_recent_downloads)(url)


def _recent_downloads() -> Callable[[str], bytes]:
    return lru_cache(maxsize=2)(_download)


def _download(url: str) -> bytes:
    if size(url) > MAX_FETCHED_BYTES:
        cause = f"would be fetched whole, and is over the limit of {MAX_FETCHED_BYTES >> 20} MiB for that"
        raise InputError(url, cause, "copy it to a disk, or convert it to a Cloud Optimized GeoTIFF")
    return read_bytes(url)


@contextmanager
def _open_netcdf(source: Source) -> Iterator[ArrayReader]:
    """The library is not thread safe, even to open or close a file, so all of it happens under one lock."""
    import netCDF4
    import xarray

    content = _fetch(source.path) if is_url(source.path) else _if_classic(source.path)
    with _NETCDF_LOCK, netCDF4.Dataset("memory" if content else source.path, memory=content) as file:
        dataset = xarray.open_dataset(xarray.backends.NetCDF4DataStore(file), decode_cf=False, cache=False)
        reader = labelled(source, dataset)
        dtype = reader.array.dtype
        # NetCDF's conventions give bytes no default fill value, as all 256 of their values may be needed.
        if dtype.kind in "iuf" and dtype.itemsize > 1 and "_Unsigned" not in reader.attributes:
            reader.attributes.setdefault("_FillValue", netCDF4.default_fillvals[dtype.str[1:]])
        yield reader


def _if_classic(path: str) -> mmap.mmap | None:
    """The bytes of a classic NetCDF file, to be opened from memory.

    The library reads zeros past the end of a truncated file, but fails past the end of a buffer.
    """
    with open(path, "rb") as file:
        return mmap.mmap(file.fileno(), 0, access=mmap.ACCESS_READ) if file.read(3) == b"CDF" else None


def _open_zarr(source: Source) -> ArrayReader:
    # Opening takes dozens of requests, so a remote store stays open.
    opened = once(_zarr_contents, source.path) if is_url(source.path) else _zarr_contents(source.path)
    return labelled(source, opened) if hasattr(opened, "data_vars") else plain(source, opened)


def _zarr_contents(path: str) -> Any:
    """An array, or the Dataset of a group."""
    import xarray
    import zarr

    from scenescore.io.raster.remote_zarr import RemoteStore
    from scenescore.io.raster.zarr_store import LenientStore

    store: Any = RemoteStore(path) if is_url(path) else LenientStore(path, read_only=True)
    if isinstance(node := zarr.open(store, mode="r"), zarr.Array):
        return node
    # Consolidated metadata may be stale, so it is used only where the arrays can't be listed.
    consolidated = is_http(path) and node.metadata.consolidated_metadata is not None
    return xarray.open_dataset(store, engine="zarr", decode_cf=False, cache=False, consolidated=consolidated)
