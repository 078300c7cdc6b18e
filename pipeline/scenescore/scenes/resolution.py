"""A grid for a scene that has only shapes, from `pixel.resolution`."""

import math
from dataclasses import replace

import numpy as np

from scenescore.errors import InputError
from scenescore.geometry.antimeridian import near_meridian, world_width
from scenescore.geometry.crs import crs_name, parse_crs
from scenescore.geometry.grid import Georef, Grid
from scenescore.geometry.reproject import metres_per_unit, reproject
from scenescore.io.raster.describe import check_size
from scenescore.io.vector import VectorHeader, read_batches
from scenescore.io.vector.vector import Vector
from scenescore.scenes.extents import Extent, extent_of, far_apart

# Beyond this a projection's metres differ too much from true metres, as Web Mercator's do.
_NOMINAL_SCALE_WITHIN = 0.01


def grid_by_resolution(
    scene_id: str,
    vectors: dict[str, Vector],
    headers: dict[str, VectorHeader],
    crs: str | None,
    resolution: float | None,
) -> Grid:
    where = next((vector.source.path for vector in vectors.values()), scene_id)
    if resolution is None:
        cause = "the pixel view needs a grid, and no input of this scene has one"
        raise InputError(where, cause, "give the scene an `image`, or set `pixel.resolution`")
    roles = ["aoi"] if "aoi" in headers else ["prediction", "truth"]
    areas = [area for role in roles if role in headers and (area := _own_area(vectors[role], headers[role]))]
    if not areas:
        cause = "its scene has no shapes for `pixel.resolution` to lay a grid over"
        raise InputError(where, cause, "give the scene an `image` or an `aoi`")
    if len(areas) == 2 and (error := far_apart(vectors["truth"], headers["truth"], areas[0])):
        raise error
    grid = _grid_over(areas, Georef(crs), resolution)
    if grid is None:
        raise InputError(where, f"its scene's shapes have no place in {crs_name(crs)}", "check `crs`")
    check_size(where, grid, "raise `pixel.resolution`, which is in metres")
    return grid


def _own_area(vector: Vector, header: VectorHeader) -> Extent | None:
    """The extent of the shapes themselves.

    A file's extent also covers what `where` leaves out, and spans the globe if shapes lie on both sides of
    the antimeridian.
    """
    area = extent_of(vector, replace(header, estimated=False))
    if area is None or header.in_pixels:
        return area
    period = world_width(header.crs) or math.inf
    if not (vector.source.where or header.estimated) and area.bounds[2] - area.bounds[0] <= period / 2:
        return area
    extents, turned = [], []
    for shapes in (batch.shapes for batch in read_batches(vector, area.georef) if len(batch)):
        extents.append(shapes.extent)
        if period < math.inf:
            sides = near_meridian(shapes, header.crs, period / 2).bounds[:, ::2]
            turned += [float(sides.min()), float(sides.max())]
    if not extents:
        return None
    corners = np.array(extents).reshape(-1, 2)
    (left, low), (right, high) = corners.min(axis=0).tolist(), corners.max(axis=0).tolist()
    if turned and max(turned) - min(turned) < right - left - period / 1000:
        left, right = min(turned), max(turned)
    return Extent((left, low, right, high), area.georef)


def _grid_over(areas: list[Extent], georef: Georef, resolution: float) -> Grid | None:
    """North-up, with edges at whole multiples of the pixel's size."""
    x, y = reproject(areas[0].middle, areas[0].georef, georef)[0].tolist()
    points = np.concatenate([area.ring_in(georef, near=(x, y, x, y)) for area in areas])
    if not np.isfinite(points).all():
        return None
    low, high = points.min(axis=0), points.max(axis=0)
    metres = np.hypot(*metres_per_unit(georef, (low + high)[None] / 2)[0])
    nominal = parse_crs(georef.crs).axis_info[0].unit_conversion_factor if georef.crs else 1.0
    if np.abs(metres / nominal - 1).max() <= _NOMINAL_SCALE_WITHIN:
        metres[:] = nominal
    across, up = (resolution / metres).tolist()
    left, top = math.floor(low[0] / across), math.ceil(high[1] / up)
    width, height = math.ceil(high[0] / across) - left, top - math.floor(low[1] / up)
    transform = (across, 0.0, left * across, 0.0, -up, top * up)
    return Grid(max(height, 1), max(width, 1), Georef(georef.crs, transform))
