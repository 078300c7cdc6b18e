"""Moving points and grids by an input's `shift`."""

from dataclasses import replace

import numpy as np

from scenescore.geometry.grid import Georef, Grid, outline
from scenescore.geometry.measure import linear_part, metres_per_step
from scenescore.geometry.polygons import Bounds

# East and north in true metres. Without a CRS, pixels to the right and up.
Shift = tuple[float, float]
PIXELS = Georef(None)


def shift_steps(shift: Shift, georef: Georef, xy: np.ndarray, pixels: Georef = PIXELS) -> np.ndarray:
    """At each point, the step in `georef` that makes the shift. Without a CRS it is counted in `pixels`."""
    east, north = shift
    if georef.crs is None:
        step = np.linalg.solve(linear_part(georef), linear_part(pixels) @ (east, -north))
        return np.broadcast_to(step, xy.shape)
    if not len(xy):
        return xy
    with np.errstate(all="ignore"):
        a, b, c, d = metres_per_step(georef, xy).reshape(-1, 4).T
        steps = np.column_stack([d * east - b * north, a * north - c * east]) / (a * d - b * c)[:, None]
    # A pole has no east, and neither has a place beyond the map's edge, so such points stay where they are.
    return np.where((np.abs(a * d - b * c) > 1e-3 * (a * a + b * b + c * c + d * d))[:, None], steps, 0.0)


def grid_step(shift: Shift, grid: Grid, pixels: Georef = PIXELS) -> np.ndarray:
    """The shift in the grid's columns and rows. A grid moves as a whole, by what is right at its middle."""
    return shift_steps(shift, grid.georef, np.array([[grid.width, grid.height]]) / 2, pixels)[0]


def shifted_grid(grid: Grid, shift: Shift | None, pixels: Georef = PIXELS) -> Grid:
    return _moved(grid, grid_step(shift, grid, pixels)) if shift else grid


def unshifted_grid(grid: Grid, shift: Shift | None) -> Grid:
    """Where a grid on the map lay before its shift. One without a CRS stays as it is."""
    before = grid
    if shift and grid.georef.crs:
        for _ in range(3):  # the step depends a little on where it began
            before = _moved(grid, -grid_step(shift, before))
    return before


def _moved(grid: Grid, step: np.ndarray) -> Grid:
    a, b, _, d, e, _ = grid.georef.transform
    [[x, y]] = grid.georef.to_map(step[None]).tolist()
    return replace(grid, georef=Georef(grid.georef.crs, (a, b, x, d, e, y)))


def shifted_bounds(bounds: Bounds, shift: Shift | None, georef: Georef, pixels: Georef = PIXELS) -> Bounds:
    if not shift:
        return bounds
    ring = outline(bounds, steps=8)
    ring = ring + shift_steps(shift, georef, ring, pixels)
    return *ring.min(axis=0).tolist(), *ring.max(axis=0).tolist()


def widened(boxes: np.ndarray, shift: Shift | None, georef: Georef, pixels: Georef = PIXELS) -> np.ndarray:
    """Boxes that hold every point which the shift brings into these. `georef` is that of the boxes."""
    if not shift or not len(boxes):
        return boxes
    corners = boxes[:, [0, 1, 2, 1, 2, 3, 0, 3]].reshape(-1, 2)
    distance = float(np.hypot(*shift))
    # North may lie another way along a box's edges than at its corners, so every direction is allowed for.
    east, north = (shift_steps(way, georef, corners, pixels) for way in ((distance, 0), (0, distance)))
    reach = 2 * np.hypot(east, north).reshape(-1, 4, 2).max(axis=1)
    return boxes + np.hstack([-reach, reach])
