"""The area that pixels cover, in true m².

A pixel's area varies across a map. So each scene is divided into cells, fixed on its grid and small enough
for their pixels to be alike. Areas are whole numbers of a tiny unit, and add up to the same in any order.
"""

import math
from dataclasses import dataclass
from operator import mul
from typing import NamedTuple

import numpy as np

from scenescore.geometry.cover import WHOLE
from scenescore.geometry.grid import Grid, Window
from scenescore.geometry.measure import determinants
from scenescore.geometry.reproject import metres_per_unit
from scenescore.jit import kernel

UNIT_BITS = 80  # an area of 1 m², or of 1 px², is 2**80 units
SIZE_BITS = 28  # a pixel's area is rounded to about this many bits, so that a tile's sum fits in 64
MOST_CHANGE = 1e-4  # of a pixel's area, from one side of a cell to the other
LEAST_CELL_PIXELS = 1024  # each cell costs a call to PROJ
METRES, PIXELS = 1, 2


class PixelAreas(NamedTuple):
    """The valid area, and the parts of it that are built on in the truth and at the first threshold."""

    valid: int = 0
    truth: int = 0
    predicted: int = 0
    units: int = 0  # METRES, PIXELS, or both if scenes with and without a CRS were added

    def plus(self, other: "PixelAreas") -> "PixelAreas":
        return PixelAreas(
            self.valid + other.valid,
            self.truth + other.truth,
            self.predicted + other.predicted,
            self.units | other.units,
        )


class SizeCells(NamedTuple):
    """The cells in one window, and the area of a pixel in each."""

    rows: np.ndarray  # where each row of cells starts in the window, and where the last ends
    cols: np.ndarray
    sizes: np.ndarray  # (rows, columns) int64, in units of 2**shift
    shift: int

    def area(self, mask: np.ndarray | None) -> int:
        """The area of the mask's pixels, or of the whole window."""
        if mask is None:
            return int(np.diff(self.rows) @ self.sizes @ np.diff(self.cols)) << self.shift
        return (
            _weighted_count(np.ascontiguousarray(mask).view(np.uint8), self.rows, self.cols, self.sizes)
            << self.shift
        )

    def weighted(self, weights: np.ndarray) -> int:
        """The sum of each pixel's area times its weight."""
        sums = np.add.reduceat(np.add.reduceat(weights, self.rows[:-1], 0, np.int64), self.cols[:-1], 1)
        return sum(map(mul, sums.ravel().tolist(), self.sizes.ravel().tolist())) << self.shift


@dataclass(frozen=True)
class PixelSizes:
    """The area of each pixel of a scene. The default is 1 px²."""

    middle: int = 2**UNIT_BITS  # at the scene's centre
    units: int = PIXELS
    grid: Grid | None = None  # None if the whole scene is one cell
    cell: tuple[int, int] = (0, 0)

    def within(self, window: Window) -> int | SizeCells:
        """The area that all the window's pixels share, or else its cells."""
        if self.grid is None:
            return self.middle
        rows, ys = _cuts(window.row, window.height, self.cell[0], self.grid.height)
        cols, xs = _cuts(window.col, window.width, self.cell[1], self.grid.width)
        shift = self.middle.bit_length() - SIZE_BITS
        sizes = np.ldexp(_areas_at(self.grid, ys, xs), UNIT_BITS - shift)
        # The centre of a cell on the rim of a world map may lie off the globe.
        whole = np.where(sizes > 0, np.rint(sizes), self.middle >> shift).astype(np.int64)
        return int(whole[0, 0]) << shift if whole.size == 1 else SizeCells(rows, cols, whole, shift)


def pixel_sizes(grid: Grid) -> PixelSizes:
    """Lay cells on a grid by how fast its scale changes. A grid that isn't on the globe is in px²."""
    if grid.georef.crs is None:
        return PixelSizes()
    ys, xs = ([0.5, side / 2, side - 0.5] for side in grid.window.shape)
    areas = _areas_at(grid, np.array(ys), np.array(xs))
    samples = areas.ravel().tolist()
    if not (known := [area for area in samples if area > 0]):
        return PixelSizes()
    middle = int(math.ldexp(samples[4] or max(known), UNIT_BITS))
    if max(samples) - min(samples) <= MOST_CHANGE * min(samples):
        return PixelSizes(middle, METRES)
    with np.errstate(divide="ignore", invalid="ignore"):
        changes = (np.nan_to_num(np.abs(np.diff(np.log(areas), axis=axis)), nan=np.inf) for axis in (0, 1))
        height, width = map(_cell_side, grid.window.shape, (change.max() for change in changes))
    while height * width < LEAST_CELL_PIXELS and width < grid.width:
        height, width = (
            (2 * height, width) if height < width and height < grid.height else (height, 2 * width)
        )
    return PixelSizes(middle, METRES, grid, (height, width))


def area_of(mask: np.ndarray | None, window: Window, sizes: int | SizeCells) -> int:
    """The area of a mask's pixels. The mask covers the window, and None stands for all of it."""
    if isinstance(sizes, SizeCells):
        return sizes.area(mask)
    return sizes * (window.pixels if mask is None else int(np.count_nonzero(mask)))


def covered_area(shares: np.ndarray, sizes: int | SizeCells) -> int:
    """The area of the covered parts of a window's pixels."""
    if isinstance(sizes, SizeCells):
        return sizes.weighted(shares) // WHOLE
    return sizes // WHOLE * int(shares.sum(dtype=np.int64))


def _cell_side(side: int, change: float) -> int:
    """A cell's length along one side of the grid, over half of which a pixel's area moves by `change`.

    It is a power of two, to line up with the usual tiles and blocks, unless it is the whole side.
    """
    if 2 * float(change) <= MOST_CHANGE:
        return side
    return 1 << max(int(side / 2 * MOST_CHANGE / change).bit_length() - 1, 0)


def _cuts(start: int, length: int, cell: int, side: int) -> tuple[np.ndarray, np.ndarray]:
    """Along one axis: the cells' edges within a window, and their centres on the grid."""
    edges = np.minimum(np.arange(start // cell * cell, start + length + cell, cell), side)
    return np.minimum(np.maximum(edges - start, 0), length), (edges[:-1] + edges[1:]) / 2


def _areas_at(grid: Grid, ys: np.ndarray, xs: np.ndarray) -> np.ndarray:
    """A pixel's m² at each crossing of these rows and columns, and 0 off the globe."""
    points = np.empty((len(ys), len(xs), 2))
    points[..., 0], points[..., 1] = xs, ys[:, None]
    with np.errstate(invalid="ignore"):
        areas = determinants(metres_per_unit(grid.georef, points.reshape(-1, 2)))
    return np.where(np.isfinite(areas), areas, 0).reshape(len(ys), len(xs))


@kernel
def _weighted_count(mask: np.ndarray, rows: np.ndarray, cols: np.ndarray, sizes: np.ndarray) -> int:
    total = 0
    for i in range(len(rows) - 1):
        for row in range(rows[i], rows[i + 1]):
            for j in range(len(cols) - 1):
                run, count = mask[row, cols[j] : cols[j + 1]], np.uint32(0)
                for k in range(len(run)):
                    count = np.uint32(count + run[k])
                total += count * sizes[i, j]
    return total
