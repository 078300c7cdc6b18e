"""What is known of a raster before any pixel is read, and what a read gives."""

from collections.abc import Hashable
from dataclasses import dataclass, field, fields, replace
from operator import attrgetter
from typing import NamedTuple, Protocol

import numpy as np

from scenescore.config.schema import Source
from scenescore.geometry.grid import Grid, Window

Palette = tuple[tuple[int, int, int], ...]  # red, green and blue, by index


class Pixels(NamedTuple):
    values: np.ndarray  # (bands, rows, columns), C-contiguous, as stored
    valid: np.ndarray | None  # bool (rows, columns); None when all are
    # Where the file has pixels at all; None when that is everywhere. Outside it lie the gaps of VRTs and
    # mosaics and all that is beyond the stored grid. A pixel inside it that is not valid is hidden by a
    # marker (nodata, NaN, valid range, alpha or mask), and `values` holds what is stored there.
    extent: np.ndarray | None = None


def unless_all(mask: np.ndarray | None) -> np.ndarray | None:
    return None if mask is None or mask.all() else mask


class Brightness(NamedTuple):
    """How stored values are displayed: by a table of greys, or counting down from black."""

    table: bytes = b""
    black: int = 0

    def of(self, values: np.ndarray) -> np.ndarray:
        if self.table:
            return np.frombuffer(self.table, np.uint8).take(values, mode="clip").astype(values.dtype)
        return values.dtype.type(self.black) - values


@dataclass(frozen=True)
class Header:
    """What a file says of itself, whatever the config says. Tuples have an entry for each band."""

    grid: Grid
    dtypes: tuple[str, ...]
    block: tuple[int, int]
    nodata: tuple[tuple[float, ...], ...]
    scales: tuple[float, ...]
    offsets: tuple[float, ...]
    colours: tuple[str, ...] = ()  # GDAL's names, such as red and alpha
    masked: bool = False  # has a mask beside its bands
    driver: str | None = None
    control_points: bool = False  # is placed by GCPs or RPCs alone
    lossy: bool = False
    palette: Palette | None = None
    valid_ranges: tuple[tuple[float, float] | None, ...] = ()
    colour_key: bool = False  # one colour is transparent, and GDAL's mask shows where
    white_is_zero: bool = False
    bits: int = 0  # of each value, if fewer than its type has or if white is zero
    software: str = ""  # the writer; stated where white is zero
    band_names: tuple[tuple[str, ...], ...] = ()  # all that each band is called; empty if none has a name


class Reader(Protocol):
    """An open raster. Bands count from 1."""

    def header(self) -> Header: ...

    def read(self, bands: tuple[int, ...], window: Window, masked: bool) -> Pixels: ...


@dataclass(frozen=True, slots=True)
class Raster:
    """How to read a raster: plain values that a task can carry."""

    source: Source
    grid: Grid  # the grid that read_window delivers
    dtype: str
    bands: tuple[int, ...]  # those delivered
    picked: tuple[int, ...]  # the positions in `bands` that the config chose; softmax delivers more
    block: tuple[int, int]
    scales: tuple[float, ...] | None = None
    offsets: tuple[float, ...] | None = None
    zero_is_nodata: bool = False  # as the file states; reads don't apply it, since a mask's 0 is background
    nodata: tuple[tuple[float, ...], ...] = ()  # for each band, the values that reads do apply
    alpha: int | None = None
    masked: bool = False
    twins: tuple[int, ...] = ()  # bands that equalled the delivered one in a sample; each read checks that
    driver: str | None = None
    version: Hashable = None  # changes when the file does
    stored_grid: Grid | None = None  # the file's grid, where it is not `grid`
    mosaic: "Mosaic | None" = None
    lossy: bool = False  # its compression changed the values, as JPEG's does
    palette: Palette | None = None
    valid_range: tuple[float, float] | None = None  # the lowest and highest stored values that count
    colour_bands: tuple[int, ...] = ()  # for colour-coded labels, the bands delivered as one of 0xRRGGBB
    brightness: Brightness | None = None  # what is delivered in place of the stored values
    band_names: tuple[tuple[str, ...], ...] = ()  # of all the file's bands; empty if none has a name
    spare_band: int | None = None  # the only band that no class has, which may be the background's

    def __reduce__(self) -> tuple:
        """Each chip's is sent twice, and a dataclass with slots is otherwise pickled field by field."""
        return Raster, _field_values(self)

    def on(self, grid: Grid) -> "Raster":
        """The same raster, resampled to another grid by nearest neighbour."""
        if grid == self.grid:
            return self
        stored = self.stored_grid or self.grid
        return replace(self, grid=grid, stored_grid=None if stored == grid else stored)

    def near(self, window: Window) -> "Raster":
        """The raster without a mosaic's pieces outside the window, so that tasks stay small."""
        if self.mosaic is None or self.stored_grid is not None:
            return self
        return replace(self, mosaic=self.mosaic.near(window))


_field_values = attrgetter(*(each.name for each in fields(Raster)))


@dataclass(frozen=True, slots=True)
class Mosaic:
    pieces: tuple[Raster, ...]
    places: np.ndarray = field(compare=False)  # each piece's window in the mosaic, as a row of four int64

    def near(self, window: Window) -> "Mosaic":
        row, col, height, width = self.places.T
        left, top, right, bottom = window.bounds
        near = np.flatnonzero((row < bottom) & (row + height > top) & (col < right) & (col + width > left))
        return Mosaic(tuple(self.pieces[index] for index in near), self.places[near])
