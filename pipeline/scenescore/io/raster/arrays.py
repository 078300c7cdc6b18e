"""Rasters that are arrays: NumPy's, Dask's, Zarr's and xarray's."""

from collections.abc import Callable
from dataclasses import dataclass
from typing import Any

import numpy as np

from scenescore.config.schema import Source
from scenescore.errors import InputError, listing
from scenescore.geometry.grid import Georef, Grid, Window
from scenescore.io.raster.cf import find_georef, map_dimensions, pick_variable, stated_number
from scenescore.io.raster.markers import fill_values, valid_range
from scenescore.io.raster.raster import Header, Pixels


@dataclass(frozen=True)
class ArrayReader:
    array: Any  # anything with a shape that slices like NumPy's, lazily or not
    axes: tuple[int | None, int, int]  # those of bands, rows and columns; any other has length 1
    attributes: dict[str, Any]
    georef: Callable[[], Georef] = lambda: Georef(None)  # only a header needs it
    chunks: tuple[int, ...] | None = None
    unwritten: Any = None  # what the format gives for a cell that was never written
    band_names: tuple[str, ...] = ()

    def header(self) -> Header:
        band, row, col = self.axes
        shape = self.array.shape
        count = 1 if band is None else shape[band]
        stored = np.dtype(self.array.dtype)
        fills = fill_values(self.attributes)
        # Zarr's default of 0 says nothing, as a chunk of zeros is left unwritten too.
        if self.unwritten and stored.kind in "iuf":
            fills = tuple(dict.fromkeys((*fills, np.asarray(self.unwritten).item())))
        scale = stated_number(self.attributes.get("scale_factor", 1.0))
        offset = stated_number(self.attributes.get("add_offset", 0.0))
        if self._dtype.kind != stored.kind == "i":
            fills = tuple(fill % 2 ** (8 * stored.itemsize) for fill in fills)
        whole_lines = (1, shape[col]) if row < col else (shape[row], 1)
        return Header(
            Grid(shape[row], shape[col], self.georef()),
            (self._dtype.name,) * count,
            (self.chunks[row], self.chunks[col]) if self.chunks else whole_lines,
            (fills,) * count,
            (scale,) * count,
            (offset,) * count,
            valid_ranges=(valid_range(self.attributes, self._dtype.name, scale, offset),) * count,
            masked=np.ma.isMaskedArray(self.array),
            band_names=tuple((name,) for name in self.band_names),
        )

    def read(self, bands: tuple[int, ...], window: Window, masked: bool) -> Pixels:
        band, row, col = self.axes
        first = min(bands) - 1
        index: list[Any] = [0] * len(self.array.shape)
        index[row], index[col] = window.slices_in(Window(0, 0, 0, 0))
        if band is not None:
            index[band] = slice(first, max(bands))
        part = self.array[tuple(index)]
        # This runs inside a task, so it must not wait for other tasks.
        if hasattr(part, "compute"):
            part = part.compute(scheduler="synchronous")
        kept = [axis for axis in self.axes if axis is not None]
        part = np.asanyarray(part).transpose([sorted(kept).index(axis) for axis in kept])
        part = part[None] if band is None else part
        if bands != tuple(range(first + 1, first + 1 + len(part))):
            part = part[[number - 1 - first for number in bands]]
        # It is always copied: the caller may write to it, and numba would compile again for a read-only
        # array.
        values = np.array(part, self._dtype, order="C")
        return Pixels(values, ~np.any(np.ma.getmaskarray(part), axis=0) if masked else None)

    @property
    def _dtype(self) -> np.dtype:
        stored = np.dtype(self.array.dtype)
        unsigned = stored.kind == "i" and str(self.attributes.get("_Unsigned")).lower() == "true"
        return np.dtype(f"u{stored.itemsize}") if unsigned or stored.kind == "b" else stored.newbyteorder("=")


def in_memory(source: Source, value: Any) -> ArrayReader:
    if hasattr(value, "dims"):
        return labelled(source, value)
    if hasattr(value, "chunks"):  # Dask's or Zarr's, which must stay lazy
        return plain(source, value)
    try:
        return plain(source, np.asanyarray(value))
    except (ValueError, TypeError, RuntimeError) as error:
        raise InputError(source.path, f"is no array: {error}", "give a NumPy array or a DataArray") from error


def plain(source: Source, array: Any) -> ArrayReader:
    attributes = dict(getattr(array, "attrs", {}))
    axes = _axes_by_length(source, array.shape)
    zarr_fill = None if np.ma.isMaskedArray(array) else getattr(array, "fill_value", None)
    return ArrayReader(array, axes, attributes, chunks=_chunks(array), unwritten=zarr_fill)


def labelled(source: Source, value: Any) -> ArrayReader:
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
        _attributes(array),
        lambda: find_georef(source, array, variables, array.dims[axes[1]], array.dims[axes[2]]),
        _chunks(array) or (chunks if stored_chunks else None),
        None if _is_unpacked(array) else array.encoding.get("fill_value"),
        () if axes[0] is None else _band_names(array, array.dims[axes[0]]),
    )


def _band_names(array: Any, dimension: str) -> tuple[str, ...]:
    """A coordinate of text. rioxarray numbers the bands instead, and keeps their names in `long_name`."""
    for labels in array.coords.values():
        if labels.dims == (dimension,) and labels.dtype.kind in "OSTU":
            return tuple(name.decode() if isinstance(name, bytes) else str(name) for name in labels.values)
    names, numbers = array.attrs.get("long_name"), array[dimension].values.tolist()
    if isinstance(names, list | tuple) and set(numbers) <= set(range(1, len(names) + 1)):
        return tuple(str(names[int(number) - 1]) for number in numbers)
    return ()


def _is_unpacked(array: Any) -> bool:
    return "scale_factor" in array.encoding or "add_offset" in array.encoding


def _attributes(array: Any) -> dict[str, Any]:
    """When xarray scales the values, it leaves their valid range in the stored units."""
    attributes, encoding = dict(array.attrs), array.encoding
    if not _is_unpacked(array):
        return attributes
    scale, offset = (
        stated_number(encoding.get("scale_factor", 1)),
        stated_number(encoding.get("add_offset", 0)),
    )
    stored = np.dtype(encoding.get("dtype", array.dtype))
    if str(encoding.get("_Unsigned")).lower() == "true":
        stored = np.dtype(f"u{stored.itemsize}")
    if limits := valid_range({**encoding, **attributes}, stored.name, scale, offset):
        slack = 0.5 * (stored.kind in "iu")  # for the rounding of the scaled values
        attributes["valid_range"] = sorted(
            (bound * scale + offset) for bound in np.add(limits, (-slack, slack))
        )
    return attributes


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
