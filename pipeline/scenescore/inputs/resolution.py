"""A grid for a scene that has only shapes, from `pixel.resolution`."""

import math

import numpy as np

from scenescore.errors import InputError
from scenescore.grid.frame import Frame, Grid, crs_name, metres_per_unit, move, parse_crs, world_width
from scenescore.inputs.coverage import Area, area_of, far_apart
from scenescore.inputs.rasters.describe import check_size
from scenescore.inputs.scene import Vector
from scenescore.inputs.vectors import VectorHeader, read_features

# Beyond this a projection's metres are too far from the ground's, as Web Mercator's are.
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
    if len(areas) == 2 and (fault := far_apart(vectors["truth"], headers["truth"], areas[0])):
        raise fault
    grid = _grid_over(areas, Frame(crs), resolution)
    if grid is None:
        raise InputError(where, f"its scene's shapes have no place in {crs_name(crs)}", "check `crs`")
    check_size(where, grid, "raise `pixel.resolution`, which is in metres")
    return grid


def _own_area(vector: Vector, header: VectorHeader) -> Area | None:
    """A file's extent also covers what `where` leaves out, and the globe if shapes flank the antimeridian."""
    area = area_of(vector, header)
    if area is None or header.in_pixels:
        return area
    period = world_width(header.crs) or math.inf
    if not vector.source.where and area.bounds[2] - area.bounds[0] <= period / 2:
        return area
    shapes = read_features(vector, area.frame).shapes
    if shapes.extent is None:
        return None
    left, low, right, high = shapes.extent
    turned = shapes.bounds[:, ::2] + np.where(shapes.bounds[:, :1] < 0, period, 0)
    if np.isfinite(turned).all() and np.ptp(turned) < right - left - period / 1000:
        left, right = float(turned.min()), float(turned.max())
    return Area((left, low, right, high), area.frame)


def _grid_over(areas: list[Area], frame: Frame, resolution: float) -> Grid | None:
    """North-up, with edges at whole multiples of the pixel's size."""
    x, y = move(areas[0].middle, areas[0].frame, frame)[0].tolist()
    points = np.concatenate([area.ring_in(frame, near=(x, y, x, y)) for area in areas])
    if not np.isfinite(points).all():
        return None
    low, high = points.min(axis=0), points.max(axis=0)
    metres = np.hypot(*metres_per_unit(frame, (low + high)[None] / 2)[0])
    nominal = parse_crs(frame.crs).axis_info[0].unit_conversion_factor if frame.crs else 1.0
    if np.abs(metres / nominal - 1).max() <= _NOMINAL_SCALE_WITHIN:
        metres[:] = nominal
    across, up = (resolution / metres).tolist()
    left, top = math.floor(low[0] / across), math.ceil(high[1] / up)
    width, height = math.ceil(high[0] / across) - left, top - math.floor(low[1] / up)
    transform = (across, 0.0, left * across, 0.0, -up, top * up)
    return Grid(max(height, 1), max(width, 1), Frame(frame.crs, transform))
