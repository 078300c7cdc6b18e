"""Rasterizing polygons.

A pixel is burned when its centre is inside. A centre exactly on an edge belongs to the shape that lies left
of it or, on a horizontal edge, below it (in columns and rows), so a shared wall leaves no gap and no overlap.
Shapes stay in the scene's pixel coordinates, so no rounding depends on the window.
"""

import math

import numpy as np

from scenescore.geometry.grid import Window
from scenescore.geometry.polygons import Shapes
from scenescore.jit import kernel

# An edge this near a pixel's border doesn't count as touching the pixel, which absorbs a reprojection's
# rounding.
GRAZE = 1e-6
EDGE = 0.01  # pixels: a shape that was cut at the grid's edge ends this near it, however it was saved


def burn_mask(shapes: Shapes, window: Window, all_touched: bool = False) -> np.ndarray:
    """Which of the window's pixels the shapes cover."""
    canvas = np.full(window.shape, 0, np.uint8)  # np.zeros would hold the GIL
    which = np.flatnonzero(shapes.intersects(window.bounds))
    _burn(canvas, shapes, which, np.ones(len(which), np.uint8), window, all_touched)
    return canvas.view(bool)


def burn_highest(shapes: Shapes, scores: np.ndarray, window: Window, all_touched: bool = False) -> np.ndarray:
    """The highest score among the shapes that cover each pixel, and -inf where none does."""
    canvas = np.full(window.shape, -np.inf)
    which = np.flatnonzero(shapes.intersects(window.bounds))
    which = which[np.argsort(scores[which])]
    _burn(canvas, shapes, which, scores[which], window, all_touched)
    return canvas


def count_unburned(shapes: Shapes, window: Window, grid: Window, valid: np.ndarray | None) -> tuple[int, int]:
    """How many shapes hold no pixel's centre, and of how many.

    A shape belongs to the window with the first corner of its bounds, if that pixel is `valid`. One that
    reaches the grid's edge may be the sliver of a building beyond it, and is left out.
    """
    mask = np.ones((0, 0), bool) if valid is None else np.ascontiguousarray(valid)
    return _count_unburned(*shapes.arrays, shapes.bounds, *window, grid.width, grid.height, mask)


def _burn(
    canvas: np.ndarray,
    shapes: Shapes,
    which: np.ndarray,
    values: np.ndarray,
    window: Window,
    all_touched: bool,
) -> None:
    if len(which):
        bounds = shapes.bounds[which]
        across, down = np.minimum((bounds[:, 2:] - bounds[:, :2]).max(axis=0) + 3, window.shape[::-1])
        flips = np.zeros(int(down) * (int(across) + 1), np.uint8)  # room for the largest shape's box
        spans = np.empty((3, window.height), np.uint32)
        _burn_shapes(canvas.ravel(), *shapes.arrays, which, values, *window, all_touched, flips, spans)


@kernel
def _clamp(value: float, low: int, high: int) -> int:
    """floor(value), kept from `low` to `high` before it can overflow."""
    return math.floor(min(max(value, low), high))


@kernel
def _first_centre(y: float, low: int, high: int) -> int:
    """The first row, from `low` to `high`, whose centre is at `y` or beyond."""
    row = _clamp(y, low, high)
    return min(row + (row + 0.5 < y), high)


@kernel
def _burn_shapes(
    pixels: np.ndarray,
    xy: np.ndarray,
    ring_starts: np.ndarray,
    part_starts: np.ndarray,
    shape_starts: np.ndarray,
    which: np.ndarray,
    values: np.ndarray,
    top: int,
    left: int,
    height: int,
    width: int,
    all_touched: bool,
    flips: np.ndarray,
    spans: np.ndarray,
) -> None:
    """Fill each part by the even-odd rule. Edges flip cells of `flips`, so crossings need no sorting."""
    bottom, right = top + height, left + width
    firsts, lasts, crossings = spans[0], spans[1], spans[2]
    for turn in range(len(which)):
        value = values[turn]
        for part in range(shape_starts[which[turn]], shape_starts[which[turn] + 1]):
            x_min, y_min, x_max, y_max = np.inf, np.inf, -np.inf, -np.inf
            for i in range(ring_starts[part_starts[part]], ring_starts[part_starts[part + 1]]):
                x_min, x_max = min(x_min, xy[i, 0]), max(x_max, xy[i, 0])
                y_min, y_max = min(y_min, xy[i, 1]), max(y_max, xy[i, 1])
            row0, row1 = _clamp(y_min, top, bottom), _clamp(y_max + 1, top, bottom)
            col0, col1 = _clamp(x_min, left, right), _clamp(x_max + 1, left, right)
            if row0 >= row1 or col0 >= col1:
                continue
            stride = col1 - col0 + 1
            for row in range(row1 - row0):
                firsts[row], lasts[row], crossings[row] = stride, 0, 0

            for ring in range(part_starts[part], part_starts[part + 1]):
                for i in range(ring_starts[ring], ring_starts[ring + 1] - 1):
                    # Edges are always walked downward, so that two shapes that share a wall compute the same
                    # crossings.
                    a, b = (i, i + 1) if xy[i, 1] <= xy[i + 1, 1] else (i + 1, i)
                    x0, y0, x1, y1 = xy[a, 0], xy[a, 1], xy[b, 0], xy[b, 1]
                    for row in range(_first_centre(y0, row0, row1), _first_centre(y1, row0, row1)):
                        x = (row + 0.5 - y0) * (x1 - x0) / (y1 - y0) + x0
                        # Unsigned indices spare numba's test for negative ones.
                        at, line = np.uint32(_clamp(x + 0.5, col0, col1) - col0), np.uint32(row - row0)
                        flips[line * np.uint64(stride) + at] ^= 1
                        firsts[line], lasts[line] = min(firsts[line], at), max(lasts[line], at)
                        crossings[line] += 1
                    for row in range(
                        _clamp(y0, row0, row1), _clamp(y1 + 1, row0, row1) if all_touched else row0
                    ):
                        if y0 < row + 1 - GRAZE and y1 > row + GRAZE:
                            slope = (x1 - x0) / (y1 - y0)
                            enters = x0 + (row - y0) * slope if y0 < row else x0
                            leaves = x0 + (row + 1 - y0) * slope if y1 > row + 1 else x1
                            first = _clamp(min(enters, leaves) + GRAZE, col0, col1)
                            for col in range(first, _clamp(max(enters, leaves) - GRAZE + 1, col0, col1)):
                                pixels[(row - top) * width + col - left] = value

            for span in range(row1 - row0):
                if crossings[span] == 0:
                    continue
                first, length = firsts[span], np.uint64(lasts[span] - firsts[span])
                pixel = np.uint64((span + row0 - top) * width + first + col0 - left)
                cell = np.uint64(span * stride + first)
                if crossings[span] == 2:
                    for col in range(length):
                        pixels[pixel + col] = value
                else:
                    inside = False
                    for col in range(length):
                        inside ^= flips[cell + col] != 0
                        flips[cell + col] = 0
                        pixels[pixel + col] = value if inside else pixels[pixel + col]
                flips[cell] = flips[cell + length] = 0


@kernel
def _count_unburned(
    xy: np.ndarray,
    ring_starts: np.ndarray,
    part_starts: np.ndarray,
    shape_starts: np.ndarray,
    bounds: np.ndarray,
    top: int,
    left: int,
    down: int,
    across: int,
    width: int,
    height: int,
    valid: np.ndarray,
) -> tuple[int, int]:
    unburned = count = 0
    for shape in range(len(bounds)):
        x_min, y_min, x_max, y_max = bounds[shape, 0], bounds[shape, 1], bounds[shape, 2], bounds[shape, 3]
        if not (left <= x_min < left + across and top <= y_min < top + down):
            continue
        if min(x_min, y_min, width - x_max, height - y_max) <= EDGE:
            continue
        if len(valid) and not valid[int(y_min) - top, int(x_min) - left]:
            continue
        rows, pixels = int(y_max) - int(y_min) + 1, 0
        for turn in range(rows):  # from the middle, where the first row nearly always settles it
            y = int(y_min) + (rows // 2 + turn) % rows + 0.5
            for part in range(shape_starts[shape], shape_starts[shape + 1]):
                for ring in range(part_starts[part], part_starts[part + 1]):
                    held = 0
                    for i in range(ring_starts[ring], ring_starts[ring + 1] - 1):
                        a, b = (i, i + 1) if xy[i, 1] <= xy[i + 1, 1] else (i + 1, i)
                        if xy[a, 1] <= y < xy[b, 1]:
                            x = (y - xy[a, 1]) * (xy[b, 0] - xy[a, 0]) / (xy[b, 1] - xy[a, 1]) + xy[a, 0]
                            held += (b - a) * math.floor(x + 0.5)
                    pixels += abs(held) if ring == part_starts[part] else -abs(held)
            if pixels:
                break
        unburned, count = unburned + (pixels == 0), count + 1
    return unburned, count
