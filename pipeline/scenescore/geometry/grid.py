"""Pixel grids, their georeferencing, and windows of them."""

from collections.abc import Iterator
from dataclasses import dataclass
from functools import lru_cache
from typing import NamedTuple

import numpy as np

from scenescore.geometry.polygons import Bounds
from scenescore.jit import kernel

# a, b, c, d, e, f as in rasterio: map x = a x + b y + c and map y = d x + e y + f.
Transform = tuple[float, float, float, float, float, float]
IDENTITY: Transform = (1.0, 0.0, 0.0, 0.0, 1.0, 0.0)


@dataclass(frozen=True)
class Georef:
    """A coordinate system: `transform` takes its coordinates to `crs`, in which x is always east."""

    crs: str | None
    transform: Transform = IDENTITY

    def to_map(self, xy: np.ndarray) -> np.ndarray:
        return _apply(self.transform, xy)

    def from_map(self, xy: np.ndarray) -> np.ndarray:
        a, b, c, d, e, f = self.transform
        if b == d == 0:  # GDAL's own arithmetic, so that vertices round as they do there
            return _apply((1 / a, 0.0, -c / a, 0.0, 1 / e, -f / e), xy)
        k = 1 / (a * e - b * d)
        return _apply((e * k, -b * k, (b * f - c * e) * k, -d * k, a * k, (c * d - a * f) * k), xy)


class Window(NamedTuple):
    """A rectangle of a grid's pixels."""

    row: int
    col: int
    height: int
    width: int

    @property
    def shape(self) -> tuple[int, int]:
        return self.height, self.width

    @property
    def pixels(self) -> int:
        return self.height * self.width

    @property
    def bounds(self) -> Bounds:
        return self.col, self.row, self.col + self.width, self.row + self.height

    def pad(self, margin: int) -> "Window":
        if not margin:
            return self
        return Window(self.row - margin, self.col - margin, self.height + 2 * margin, self.width + 2 * margin)

    def intersection(self, other: "Window") -> "Window":
        """The pixels in both; it has none if they are apart."""
        if self == other and self.height >= 0 and self.width >= 0:
            return self
        row, col = max(self.row, other.row), max(self.col, other.col)
        bottom = min(self.row + self.height, other.row + other.height)
        right = min(self.col + self.width, other.col + other.width)
        return Window(row, col, max(bottom - row, 0), max(right - col, 0))

    def slices_in(self, outer: "Window") -> tuple[slice, slice]:
        """Where this window lies in an array that holds `outer`."""
        row, col = self.row - outer.row, self.col - outer.col
        return slice(row, row + self.height), slice(col, col + self.width)


@dataclass(frozen=True)
class Grid:
    """A raster's pixels. In its georef x counts columns and y rows, from the first pixel's outer corner."""

    height: int
    width: int
    georef: Georef

    @property
    def window(self) -> Window:
        return _whole(self.height, self.width)

    @property
    def georeferenced(self) -> bool:
        return self.georef.transform != IDENTITY or self.georef.crs is not None


@lru_cache(maxsize=256, typed=True)  # each chip asks dozens of times
def _whole(height: int, width: int) -> Window:
    return Window(0, 0, height, width)


def outline(box: Bounds, steps: int = 32) -> np.ndarray:
    """A closed ring around the box, with enough points to follow its edges through a reprojection."""
    return _outline(*box, steps).copy()


@lru_cache(maxsize=256)  # chips of one size all have the same
def _outline(left: float, low: float, right: float, high: float, steps: int) -> np.ndarray:
    along = np.arange(4 * steps + 1) / steps
    xs = np.interp(along, range(5), [left, right, right, left, left])
    return np.column_stack([xs, np.interp(along, range(5), [low, low, high, high, low])])


def _apply(transform: Transform, xy: np.ndarray) -> np.ndarray:
    if transform == IDENTITY:
        return xy
    moved = np.empty(xy.shape)
    _affine(np.array(transform, np.float64), np.ascontiguousarray(xy, np.float64), moved)
    return moved


@kernel
def _affine(t: np.ndarray, xy: np.ndarray, moved: np.ndarray) -> None:
    for i in range(len(xy)):
        moved[i, 0] = t[2] + xy[i, 0] * t[0] + xy[i, 1] * t[1]
        moved[i, 1] = t[5] + xy[i, 0] * t[3] + xy[i, 1] * t[4]


# A file's block of more pixels than this is too large to read as one tile.
MAX_BLOCK_PIXELS = 2**25


def cut(window: Window, shape: tuple[int, int]) -> Iterator[Window]:
    """Cut the window into tiles, row by row, along a lattice that starts at the grid's corner."""
    height, width = shape
    if window.row == window.col == 0 and 0 < window.height <= height and 0 < window.width <= width:
        yield window
        return
    for row in range(window.row // height * height, window.row + window.height, height):
        for col in range(window.col // width * width, window.col + window.width, width):
            yield Window(row, col, height, width).intersection(window)


def cells(window: Window, shape: tuple[int, int]) -> tuple[int, int]:
    """How many rows and columns of that lattice cover a whole grid."""
    return -(-window.height // shape[0]), -(-window.width // shape[1])


def tile_shape(window: Window, block: tuple[int, int], side: int) -> tuple[int, int]:
    """About side² pixels of whole blocks, so that none is decoded twice. Strips give full-width tiles."""
    rows, cols = min(block[0], window.height), min(block[1], window.width)
    if window.pixels <= side * side:
        return window.shape
    if rows * cols > MAX_BLOCK_PIXELS:
        rows = 1
    width = min(max(side // cols, 1) * cols, window.width)
    return max(side * side // width // rows, 1) * rows, width
