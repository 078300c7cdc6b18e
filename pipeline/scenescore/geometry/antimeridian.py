"""Maps that repeat around the globe, as longitudes and Mercator do.

One rule serves every case: a point or a shape goes to the copy of the map that is nearest a chosen meridian.
"""

from functools import lru_cache

import numpy as np
import pyproj

from scenescore.geometry.crs import parse_crs
from scenescore.geometry.polygons import Bounds, Shapes

NEAR_SEAM = 1 / 36  # as a share of the world's width


@lru_cache(maxsize=256)
def world_width(crs: str | None) -> float | None:
    """The distance along x after which the map repeats, or None if it doesn't."""
    if crs is None:
        return None
    parsed = parse_crs(crs)
    if parsed.is_geographic:
        return round(2 * np.pi / parsed.axis_info[0].unit_conversion_factor, 6)
    method = parsed.coordinate_operation.method_name if parsed.coordinate_operation else ""
    if method.startswith(("Mercator", "Popular Visualisation")):
        xs, _ = pyproj.Proj(parsed)([0, 1], [0, 0])
        return 360 * abs(xs[1] - xs[0])
    return None


def shift_toward(meridian: float, x: np.ndarray, period: float) -> np.ndarray:
    """What to add to each x to reach its copy that is nearest the meridian. It is 0 where x is not finite."""
    return np.rint(np.nan_to_num((meridian - x) / period, posinf=0, neginf=0)) * period


def near_meridian(shapes: Shapes, crs: str | None, meridian: float | None) -> Shapes:
    """Each shape, whole, on the copy of the map that is nearest the meridian."""
    if meridian is None or not (period := world_width(crs)):
        return shapes
    shifts = shift_toward(meridian, (shapes.bounds[:, 0] + shapes.bounds[:, 2]) / 2, period)
    if not shifts.any():
        return shapes
    return shapes.with_xy(shapes.xy + np.outer(np.repeat(shifts, np.diff(shapes.vertex_starts)), [1, 0]))


def meridian_of(extent: Bounds, crs: str | None) -> float | None:
    """The x at the middle of an extent.

    An extent that spans the globe in a thin band is taken to straddle the antimeridian.
    """
    if not (period := world_width(crs)):
        return None
    left, low, right, high = extent
    on_antimeridian = right - left > 0.9 * period and high - low < 0.1 * period
    return period / 2 if on_antimeridian else (left + right) / 2


def join_across_seam(shapes: Shapes, crs: str | None) -> Shapes:
    """Write each small shape that has vertices on both sides of the antimeridian on its eastern side."""
    period = world_width(crs)
    if not period or not len(shapes.xy) or not np.ptp(shapes.xy[:, 0]) > period / 2:
        return shapes
    left, low, right, high = shapes.bounds.T
    x, near_seam = shapes.xy[:, 0], period * NEAR_SEAM
    joined = shapes.with_xy(np.column_stack([x + shift_toward(period / 2, x, period), shapes.xy[:, 1]]))
    width = joined.bounds[:, 2] - joined.bounds[:, 0]
    # A shape that really spans the globe would collapse to no width, so it is left as it is.
    torn = (right - left > period / 2) & (width > 0) & (width < near_seam) & (high - low < near_seam)
    return shapes.with_xy(
        np.where(np.repeat(torn, np.diff(shapes.vertex_starts))[:, None], joined.xy, shapes.xy)
    )
