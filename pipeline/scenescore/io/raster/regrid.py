"""A raster on another grid: each pixel takes the stored pixel that its centre falls in."""

from collections.abc import Callable
from dataclasses import replace

import numpy as np

from scenescore.geometry.crs import same_crs
from scenescore.geometry.grid import Grid, Window, outline
from scenescore.geometry.masks import both
from scenescore.geometry.reproject import reproject
from scenescore.io.raster.layout import Edges
from scenescore.io.raster.raster import Pixels, Raster, unless_all
from scenescore.jit import kernel

Read = Callable[[Raster, Window], Pixels]

ALIGNED_WITHIN = 0.01  # pixels: coordinates are often saved with few digits
MAX_READ_PIXELS = 1 << 24
_CELL = 32  # pixels between the points of the lattice, which is fixed on the scene's grid
_NUDGE = 1e-6  # a centre on a stored pixel's edge takes the next pixel, however the edge was rounded
_OUTSIDE, _UNSURE = -1, -2


def whole_pixel_shift(grid: Grid, base: Grid) -> tuple[int, int] | None:
    """The row and column of `base` at which `grid` starts, if their pixels coincide."""
    if grid.georef == base.georef:
        return 0, 0
    if not same_crs(grid.georef.crs, base.georef.crs):
        return None
    corners = np.array([[0, 0], [grid.width, 0], [0, grid.height]], np.float64)
    shifts = reproject(corners, grid.georef, base.georef, base.window.bounds) - corners
    col, row = whole = np.rint(shifts[0])
    return (int(row), int(col)) if np.abs(shifts - whole).max() <= ALIGNED_WITHIN else None


def covering_window(grid: Grid, window: Window, other: Grid) -> Window | None:
    """A window of the other grid that holds all that it has of this one's window. None if they are apart."""
    ring = reproject(outline(window.bounds), grid.georef, other.georef, other.window.bounds)
    if not len(ring := ring[np.isfinite(ring).all(axis=1)]):
        return None
    margin = 1 + np.ptp(ring, axis=0).max() / 1000  # an edge may bulge between the ring's points
    left, top = np.floor(ring.min(axis=0) - margin).tolist()
    right, bottom = np.ceil(ring.max(axis=0) + margin).tolist()
    shared = Window(*map(int, (top, left, bottom - top, right - left))).intersection(other.window)
    return shared if shared.pixels else None


def read_regridded(raster: Raster, window: Window, read: Read) -> Pixels:
    assert raster.stored_grid is not None
    grid, stored = raster.grid, replace(raster, grid=raster.stored_grid, stored_grid=None)
    if shift := whole_pixel_shift(grid, stored.grid):
        return _read_padded(stored, Window(window.row + shift[0], window.col + shift[1], *window.shape), read)
    (_, b, _, d, _, _), (_, stored_b, _, stored_d, _, _) = grid.georef.transform, stored.grid.georef.transform
    if same_crs(grid.georef.crs, stored.grid.georef.crs) and not (b or d or stored_b or stored_d):
        rows, cols = _locate_by_axis(grid, stored.grid, window)
    else:
        rows, cols = _locate_by_lattice(grid, stored.grid, window)
    return _gather(stored, rows, cols, read)


def read_stretched(stored: Raster, source: Edges, target: Edges, window: Window, read: Read) -> Pixels:
    """A window of another grid, on whose `target` rectangle the raster's `source` rectangle is laid."""
    left, top, right, bottom = np.subtract(source, target).tolist()
    if (left, top) == (right, bottom) and left % 1 == top % 1 == 0:
        return _read_padded(
            stored, Window(window.row + int(top), window.col + int(left), *window.shape), read
        )

    def locate(axis: int, length: int) -> np.ndarray:
        (start, end), (low, high) = source[axis::2], target[axis::2]
        centres = np.arange(*window.bounds[axis::2]) + 0.5
        along = start + (centres - low) * (end - start) / (high - low) + _NUDGE
        return _index(np.clip(along, start, end - _NUDGE), length)

    return _gather(
        stored, locate(1, stored.grid.height)[:, None], locate(0, stored.grid.width)[None, :], read
    )


def _blank(raster: Raster, shape: tuple[int, ...]) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
    return np.zeros((len(raster.bands), *shape), raster.dtype), np.zeros(shape, bool), np.zeros(shape, bool)


def _joined(masks: list[np.ndarray | None], halves: list[Pixels], axis: int) -> np.ndarray | None:
    shapes = (half.values.shape[1:] for half in halves)
    whole = [
        np.ones(shape, bool) if mask is None else mask for mask, shape in zip(masks, shapes, strict=True)
    ]
    return unless_all(np.concatenate(whole, axis))


def _read_padded(stored: Raster, window: Window, read: Read) -> Pixels:
    part = window.intersection(stored.grid.window)
    if part == window:
        return read(stored, window)
    values, valid, extent = _blank(stored, window.shape)
    if part.pixels:
        pixels = read(stored, part)
        values[:, *part.slices_in(window)] = pixels.values
        valid[part.slices_in(window)] = True if pixels.valid is None else pixels.valid
        extent[part.slices_in(window)] = True if pixels.extent is None else pixels.extent
    return Pixels(values, valid, extent)


def _gather(stored: Raster, rows: np.ndarray, cols: np.ndarray, read: Read) -> Pixels:
    """The stored pixels at these rows and columns, which broadcast against each other."""
    shape = np.broadcast_shapes(rows.shape, cols.shape)
    bottom, right = int(rows.max()) + 1, int(cols.max()) + 1
    if not bottom or not right:
        return Pixels(*_blank(stored, shape))
    # Seen as unsigned, _OUTSIDE is the largest of all.
    top, left = int(rows.view(np.uint32).min()), int(cols.view(np.uint32).min())
    box = Window(top, left, bottom - top, right - left)
    if box.pixels > MAX_READ_PIXELS:  # the stored pixels are much finer, so read them in halves
        axis = int(shape[1] > shape[0])
        split = [np.array_split(at, 2, axis) if at.shape[axis] > 1 else [at, at] for at in (rows, cols)]
        halves = [_gather(stored, down, across, read) for down, across in zip(*split, strict=True)]
        return Pixels(
            np.concatenate([half.values for half in halves], axis + 1),
            _joined([half.valid for half in halves], halves, axis),
            _joined([half.extent for half in halves], halves, axis),
        )

    covered = (rows >= 0) & (cols >= 0) if min(rows.min(), cols.min()) < 0 else None
    pixels = read(stored, box)
    by_axis = rows.shape[1] == cols.shape[0] == 1
    flat = None if by_axis else (rows - top) * box.width + (cols - left)

    def take(planes: np.ndarray) -> np.ndarray:
        if flat is None:
            return planes.take(cols[0] - left, 2, mode="clip").take(rows[:, 0] - top, 1, mode="clip")
        return planes.reshape(len(planes), -1).take(flat, 1, mode="clip")

    masks = pixels.valid, pixels.extent
    valid, extent = (both(covered, None if mask is None else take(mask[None])[0]) for mask in masks)
    values = take(pixels.values)
    if covered is not None:  # otherwise the values outside the file would depend on the window
        np.copyto(values, 0, where=~covered)
    return Pixels(values, valid, extent)


def _centres(grid: Grid, stored: Grid, rows: np.ndarray, cols: np.ndarray) -> np.ndarray:
    """Where these pixels' centres lie in the stored grid, as x and y along a last axis."""
    xy = np.stack(np.broadcast_arrays(cols + 0.5, rows + 0.5), axis=-1)
    moved = reproject(xy.reshape(-1, 2), grid.georef, stored.georef, stored.window.bounds)
    return moved.reshape(xy.shape) + _NUDGE


def _index(along: np.ndarray, length: int) -> np.ndarray:
    return np.where((along >= 0) & (along < length), along, _OUTSIDE).astype(np.int32)


def _locate_by_axis(grid: Grid, stored: Grid, window: Window) -> tuple[np.ndarray, np.ndarray]:
    left, top, right, bottom = window.bounds
    ys = _centres(grid, stored, np.arange(top, bottom), np.zeros(1))[:, 1]
    xs = _centres(grid, stored, np.zeros(1), np.arange(left, right))[:, 0]
    return _index(ys, stored.height)[:, None], _index(xs, stored.width)[None, :]


def _locate_by_lattice(grid: Grid, stored: Grid, window: Window) -> tuple[np.ndarray, np.ndarray]:
    """Interpolate between reprojected points, and reproject only the pixels that this leaves in doubt."""
    top, left, bottom, right = window.row, window.col, window.row + window.height, window.col + window.width
    down, across = (
        np.arange(start - start % _CELL, end + -end % _CELL + 1, _CELL // 2)
        for start, end in ((top, bottom), (left, right))
    )
    points = _centres(grid, stored, down[:, None], across[None, :])
    corners = np.ascontiguousarray(points[::2, ::2])
    # A smooth map differs from its interpolation by at most the sum of its curvatures along the two axes.
    with np.errstate(invalid="ignore"):
        bend_x = np.abs(points[:, 1::2] - (points[:, :-1:2] + points[:, 2::2]) / 2).max(axis=2)
        bend_y = np.abs(points[1::2] - (points[:-1:2] + points[2::2]) / 2).max(axis=2)
    error_bound = (
        bend_x[:-1:2] + bend_x[1::2] + bend_x[2::2] + bend_y[:, :-1:2] + bend_y[:, 1::2] + bend_y[:, 2::2]
    )
    rows, cols = np.empty(window.shape, np.int32), np.empty(window.shape, np.int32)
    _interpolate(
        corners, error_bound + _NUDGE / 10, top % _CELL, left % _CELL, *stored.window.shape, rows, cols
    )
    unsure = np.flatnonzero(rows == _UNSURE)
    if len(unsure):
        exact = _centres(grid, stored, top + unsure // window.width, left + unsure % window.width)
        rows.flat[unsure] = _index(exact[:, 1], stored.height)
        cols.flat[unsure] = _index(exact[:, 0], stored.width)
    return rows, cols


@kernel
def _interpolate(
    corners: np.ndarray,
    error_bound: np.ndarray,
    top: int,
    left: int,
    height: int,
    width: int,
    rows: np.ndarray,
    cols: np.ndarray,
) -> None:
    for row in range(rows.shape[0]):
        i, v = (top + row) // _CELL, (top + row) % _CELL / _CELL
        for j in range(error_bound.shape[1]):
            x0 = corners[i, j, 0] + v * (corners[i + 1, j, 0] - corners[i, j, 0])
            y0 = corners[i, j, 1] + v * (corners[i + 1, j, 1] - corners[i, j, 1])
            dx = (corners[i, j + 1, 0] + v * (corners[i + 1, j + 1, 0] - corners[i, j + 1, 0]) - x0) / _CELL
            dy = (corners[i, j + 1, 1] + v * (corners[i + 1, j + 1, 1] - corners[i, j + 1, 1]) - y0) / _CELL
            start, sure_within = j * _CELL - left, 0.5 - error_bound[i, j]
            for col in range(max(start, 0), min(start + _CELL, rows.shape[1])):
                x, y = x0 + dx * (col - start), y0 + dy * (col - start)
                whole_x, whole_y = np.floor(x), np.floor(y)
                if not (abs(x - whole_x - 0.5) < sure_within and abs(y - whole_y - 0.5) < sure_within):
                    rows[row, col] = _UNSURE  # also where the map gives no number
                elif 0 <= x < width and 0 <= y < height:
                    rows[row, col], cols[row, col] = whole_y, whole_x
                else:
                    rows[row, col] = cols[row, col] = _OUTSIDE
