"""The part of `shift` that depends on the rest of the scene. A raster with a CRS moves as it is described."""

from dataclasses import replace

from scenescore.geometry.grid import Georef, Grid
from scenescore.geometry.measure import determinants, linear_part
from scenescore.geometry.shift import PIXELS, shifted_grid, unshifted_grid
from scenescore.io.raster import Raster
from scenescore.io.vector import VectorHeader
from scenescore.io.vector.vector import Vector


def lent_grid(role: str, raster: Raster, has_moved: bool) -> Grid:
    """The grid that an input without georeferencing takes from this raster.

    What was drawn on an image moves with it. Any other raster's shift is its own, or it would undo nothing.
    """
    return unshifted_grid(raster.grid, raster.source.shift) if has_moved and role != "image" else raster.grid


def with_shifts(
    rasters: dict[str, Raster],
    vectors: dict[str, Vector],
    headers: dict[str, VectorHeader],
    unplaced: list[str],
    grid: Grid | None,
) -> tuple[dict[str, Raster], dict[str, Vector]]:
    """Move the `unplaced` rasters, whose files have no CRS, and tell the shapes in which pixels to move."""
    pixels = _pixels(headers, grid)
    moved = dict(rasters)
    for role in unplaced:
        raster = rasters[role]
        stored = raster.stored_grid or raster.grid
        if "image" in unplaced and role != "image" and stored == rasters["image"].grid:
            stored = shifted_grid(stored, rasters["image"].source.shift, pixels)
        moved[role] = replace(
            raster, grid=shifted_grid(stored, raster.source.shift, pixels), stored_grid=None
        )
    return moved, {role: replace(vector, pixels=pixels) for role, vector in vectors.items()}


def _pixels(headers: dict[str, VectorHeader], grid: Grid | None) -> Georef:
    """The pixels in which the label offset of a scene without a CRS is measured: the prediction's."""
    if grid is None or grid.georef.crs:
        return PIXELS
    if "prediction" not in headers or headers["prediction"].in_pixels:
        return grid.georef
    side = float(determinants(linear_part(grid.georef))) ** 0.5
    return Georef(None, (side, 0.0, 0.0, 0.0, side, 0.0))
