"""Rasters that are arrays: NumPy and xarray in memory, and .npy, NetCDF and Zarr files."""

import io
from collections.abc import Callable
from dataclasses import dataclass
from typing import Any, TypeVar

import numpy as np

from scenescore.config.schema import Source
from scenescore.errors import InputError, listing
from scenescore.grid.frame import Frame, Grid, Window
from scenescore.inputs.locations import is_url, read_bytes, size, suffix
from scenescore.inputs.rasters.cf import fill_values, find_frame, map_dimensions, pick_variable, stated_number
from scenescore.inputs.rasters.gdal import unreadable
from scenescore.inputs.rasters.raster import Header, Pixels

T = TypeVar("T")

ARRAY_SUFFIXES = (".npy", ".nc", ".nc4", ".cdf", ".netcdf", ".zarr")
MAX_FETCHED_BYTES = 256 << 20


@dataclass(frozen=True)
class ArrayReader:
    array: Any  # anything with a shape that slices like NumPy's, lazily or not
    axes: tuple[int | None, int, int]  # those of bands, rows and columns; any other has length 1
    attributes: dict[str, Any]
    frame: Callable[[], Frame] = lambda: Frame(None)  # only a header needs it
    chunks: tuple[int, ...] | None = None

    def header(self) -> Header:
        band, row, col = self.axes
        shape = self.array.shape
        count = 1 if band is None else shape[band]
        stored = np.dtype(self.array.dtype)
        fills = fill_values(self.attributes)
        if self._dtype.kind != stored.kind == "i":
            fills = tuple(fill % 2 ** (8 * stored.itemsize) for fill in fills)
        whole_lines = (1, shape[col]) if row < col else (shape[row], 1)
        return Header(
            Grid(shape[row], shape[col], self.frame()),
            (self._dtype.name,) * count,
            (self.chunks[row], self.chunks[col]) if self.chunks else whole_lines,
            (fills,) * count,
            (stated_number(self.attributes.get("scale_factor", 1.0)),) * count,
            (stated_number(self.attributes.get("add_offset", 0.0)),) * count,
            masked=np.ma.isMaskedArray(self.array),
        )

    def read(self, bands: tuple[int, ...], window: Window, masked: bool) -> Pixels:
        band, row, col = self.axes
        first = min(bands) - 1
        index: list[Any] = [0] * len(self.array.shape)
        index[row], index[col] = window.within(Window(0, 0, 0, 0))
        if band is not None:
            index[band] = slice(first, max(bands))
        part = self.array[tuple(index)]
        if hasattr(part, "compute"):  # this is a task already, so it must not wait for other tasks
            part = part.compute(scheduler="synchronous")
        kept = [axis for axis in self.axes if axis is not None]
        part = np.asanyarray(part).transpose([sorted(kept).index(axis) for axis in kept])
        part = part[None] if band is None else part
        if bands != tuple(range(first + 1, first + 1 + len(part))):
            part = part[[number - 1 - first for number in bands]]
        # Always a copy: the caller may write to it, and a read-only array would be compiled for again.
        values = np.array(part, self._dtype, order="C")
        return Pixels(values, ~np.ma.getmaskarray(part).any(axis=0) if masked else None)

    @property
    def _dtype(self) -> np.dtype:
        stored = np.dtype(self.array.dtype)
        unsigned = stored.kind == "i" and str(self.attributes.get("_Unsigned")).lower() == "true"
        return np.dtype(f"u{stored.itemsize}") if unsigned or stored.kind == "b" else stored.newbyteorder("=")


def with_arrays(source: Source, work: Callable[[], T]) -> T:
    """Do work on an array, with the libraries' failures told as faults of its file."""
    if source.data is not None:
        return work()
    try:
        return work()
    except (OSError, ValueError, RuntimeError, EOFError, KeyError) as error:
        raise unreadable(source.path, error) from error


def open_array(source: Source) -> ArrayReader:
    if source.data is not None:
        value = source.data.value
        if hasattr(value, "dims"):
            return _labelled(source, value)
        is_lazy = hasattr(value, "chunks") and hasattr(value, "shape")
        return _plain(source, value if is_lazy else np.asanyarray(value))
    kind = suffix(source.path)
    if kind == ".zarr":
        return _open_zarr(source)
    fetched = _fetch(source.path) if is_url(source.path) else None
    if kind == ".npy":
        if fetched is None:
            return _plain(source, np.lib.format.open_memmap(source.path, mode="r"))
        return _plain(source, np.lib.format.read_array(io.BytesIO(fetched), allow_pickle=False))
    return _labelled(source, _open_dataset(fetched or source.path, "netcdf4"))


def _fetch(url: str) -> bytes:
    if size(url) > MAX_FETCHED_BYTES:
        cause = f"would be fetched whole, and is over the limit of {MAX_FETCHED_BYTES >> 20} MiB for that"
        raise InputError(url, cause, "copy it to a disk, or convert it to a Cloud Optimized GeoTIFF")
    return read_bytes(url)


def _open_zarr(source: Source) -> ArrayReader:
    if is_url(source.path):
        fix = "copy it to a disk, or open it with xarray and give the DataArray to `scenescore.evaluate`"
        raise InputError(source.path, "Zarr stores are not read by URL", fix)
    import zarr

    store = zarr.open(source.path, mode="r")
    if isinstance(store, zarr.Array):
        return _plain(source, store)
    return _labelled(source, _open_dataset(source.path, "zarr", consolidated=False))


def _open_dataset(file: str | bytes, engine: str, **options: Any) -> Any:
    import xarray

    return xarray.open_dataset(file, engine=engine, decode_cf=False, cache=False, **options)


def _plain(source: Source, array: Any) -> ArrayReader:
    attributes = dict(getattr(array, "attrs", {}))
    return ArrayReader(array, _axes_by_length(source, array.shape), attributes, chunks=_chunks(array))


def _labelled(source: Source, value: Any) -> ArrayReader:
    """A DataArray, or the one variable of a Dataset."""
    is_dataset = hasattr(value, "data_vars")
    array = pick_variable(source, value) if is_dataset else value
    if named := map_dimensions(array):
        row, col = (array.dims.index(name) for name in named)
        others = [axis for axis, length in enumerate(array.shape) if axis not in (row, col) and length != 1]
        if len(others) > 1:
            cause = f"has more dimensions than bands, rows and columns: {listing(array.dims)}"
            raise InputError(source.path, cause, "select one step of the others, and save or pass that")
        axes = (others[0] if others else None, row, col)
    else:
        axes = _axes_by_length(source, array.shape)
    variables = value.variables if is_dataset else value.coords
    stored_chunks = array.encoding.get("preferred_chunks", {})
    chunks = tuple(stored_chunks.get(name, length) for name, length in array.sizes.items())
    return ArrayReader(
        array.variable,
        axes,
        array.attrs,
        lambda: find_frame(source, array, variables, array.dims[axes[1]], array.dims[axes[2]]),
        _chunks(array) or (chunks if stored_chunks else None),
    )


def _chunks(array: Any) -> tuple[int, ...] | None:
    """Dask lists each chunk's length along an axis, and Zarr gives one for all."""
    chunks = getattr(array, "chunks", None)
    return tuple(int(np.max(lengths)) for lengths in chunks) if chunks else None


def _axes_by_length(source: Source, shape: tuple[int, ...]) -> tuple[int | None, int, int]:
    """Bands come first, unless the last axis is the shortest, as in a picture."""
    axes = list(range(len(shape)))
    while len(axes) > 2 and shape[axes[0]] == 1:
        del axes[0]
    if len(axes) == 2:
        return None, axes[0], axes[1]
    if len(axes) != 3:
        fix = "give one scene as (rows, columns) or (bands, rows, columns)"
        raise InputError(source.path, f"is an array of shape {tuple(shape)}", fix)
    first, middle, last = axes
    return (last, first, middle) if shape[last] < min(shape[first], shape[middle]) else (first, middle, last)
