"""A raster on another grid: each pixel takes the mean of the stored pixels under it."""

import math
from collections.abc import Callable
from dataclasses import replace

import numpy as np

from scenescore.geometry.crs import same_crs
from scenescore.geometry.grid import Grid, Window
from scenescore.geometry.reproject import reproject
from scenescore.io.raster.raster import Raster
from scenescore.io.raster.regrid import whole_pixel_shift
from scenescore.jit import kernel

# It gives a plane of numbers for each class, and where they are known.
ReadPlanes = Callable[[Raster, Window], tuple[list[np.ndarray], np.ndarray | None]]

MOST_PIXELS = 1 << 22  # in one read
# Where the grids' axes differ, points are sampled: along a side of a stored pixel, and at least along a side
# of a whole one.
SAMPLES, LEAST_SAMPLES = 2, 16


def stored_pixels_across(raster: Raster) -> tuple[float, float]:
    """How many stored pixels lie along the height and the width of the grid's middle pixel."""
    grid, stored = raster.grid, raster.stored_grid or raster.grid
    corners = np.array([[0, 0], [0, 1], [1, 0]]) + np.array([grid.width, grid.height]) / 2
    first, *others = reproject(corners, grid.georef, stored.georef, stored.window.bounds)
    down, across = np.nan_to_num([math.dist(first, other) for other in others], nan=1, posinf=1).tolist()
    return down, across


def read_averaged(raster: Raster, window: Window, read: ReadPlanes) -> tuple[np.ndarray, np.ndarray]:
    """Each plane's mean over the known part of each pixel, and the share of the pixel that is known."""
    grid, stored = raster.grid, raster.stored_grid
    if stored is None or whole_pixel_shift(grid, stored):
        planes, known = read(raster, window)
        known = np.ones(window.shape, bool) if known is None else known
        return np.where(known, planes, 0.0), known

    (a, b, c, d, e, f), (_, stored_b, _, stored_d, _, _) = grid.georef.transform, stored.georef.transform
    rows = np.arange(window.row, window.row + window.height + 1.0)
    cols = np.arange(window.col, window.col + window.width + 1.0)
    if same_crs(grid.georef.crs, stored.georef.crs) and not (b or d or stored_b or stored_d):
        lines = np.column_stack([0 * rows, rows]), np.column_stack([cols, 0 * cols])
        down, across = (reproject(xy, grid.georef, stored.georef, stored.window.bounds) for xy in lines)
        # Rounding keeps an edge that both grids share from taking in a sliver of the next pixel.
        rows, cols = down[:, 1].round(7), across[:, 0].round(7)
    else:
        high, wide = (max(math.ceil(SAMPLES * n), LEAST_SAMPLES) for n in stored_pixels_across(raster))
        finer = replace(grid.georef, transform=(a / wide, b / high, c, d / wide, e / high, f))
        stored, rows, cols = Grid(grid.height * high, grid.width * wide, finer), rows * high, cols * wide
    *sums, known = _sums(raster.on(stored), rows, cols, read)
    return np.array(sums) / np.where(known > 0, known, 1), known / np.abs(
        np.outer(*map(np.diff, (rows, cols)))
    )


def _sums(raster: Raster, rows: np.ndarray, cols: np.ndarray, read: ReadPlanes) -> np.ndarray:
    """Between these edges, which are in the raster's pixels: each plane's sum, and last the known area."""
    (top, bottom), (left, right) = ((math.floor(at.min()), math.ceil(at.max())) for at in (rows, cols))
    box = Window(top, left, bottom - top, right - left).intersection(raster.grid.window)
    if box.pixels > MOST_PIXELS and max(len(rows), len(cols)) > 2:
        if len(rows) >= len(cols):
            halves = rows[: len(rows) // 2 + 1], rows[len(rows) // 2 :]
            return np.concatenate([_sums(raster, half, cols, read) for half in halves], axis=1)
        halves = cols[: len(cols) // 2 + 1], cols[len(cols) // 2 :]
        return np.concatenate([_sums(raster, rows, half, read) for half in halves], axis=2)
    box = box if box.pixels else Window(0, 0, 1, 1)  # only a read tells how many planes there are
    planes, known = read(raster, box)
    known = np.ones(box.shape, bool) if known is None else known
    sums = np.zeros((len(planes) + 1, len(rows) - 1, len(cols) - 1))
    for plane, total in zip((*planes, known), sums, strict=True):
        _add_up(np.ascontiguousarray(plane), np.ascontiguousarray(known), box.row, box.col, rows, cols, total)
    return sums


@kernel
def _add_up(
    plane: np.ndarray,
    known: np.ndarray,
    top: int,
    left: int,
    rows: np.ndarray,
    cols: np.ndarray,
    sums: np.ndarray,
) -> None:
    """Each pixel's terms come in the same order in any window, so they round alike."""
    for i in range(len(rows) - 1):
        y0, y1 = min(rows[i], rows[i + 1]), max(rows[i], rows[i + 1])
        for row in range(max(math.floor(y0), top), min(math.ceil(y1), top + plane.shape[0])):
            height = min(y1, row + 1) - max(y0, row)
            for j in range(len(cols) - 1):
                x0, x1, total = min(cols[j], cols[j + 1]), max(cols[j], cols[j + 1]), 0.0
                for col in range(max(math.floor(x0), left), min(math.ceil(x1), left + plane.shape[1])):
                    if known[row - top, col - left] and plane[row - top, col - left]:
                        total += plane[row - top, col - left] * (min(x1, col + 1) - max(x0, col))
                sums[i, j] += total * height
