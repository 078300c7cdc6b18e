"""Reprojecting points, and the length of a map unit in true metres."""

from functools import lru_cache
from typing import TYPE_CHECKING

import numpy as np

from scenescore.geometry.antimeridian import shift_toward, world_width
from scenescore.geometry.crs import LON_LAT, parse_crs, same_crs, transformer
from scenescore.geometry.grid import Georef
from scenescore.geometry.polygons import Bounds

if TYPE_CHECKING:
    from pyproj import Geod

DEGREES = Georef(LON_LAT)


def reproject(xy: np.ndarray, source: Georef, target: Georef, near: Bounds | None = None) -> np.ndarray:
    """Take points from one georef to another. Both have a CRS, or neither.

    Unreachable points become infinite. On a map that repeats around the globe, the result is the copy nearest
    to `near`, which is in the target's coordinates.
    """
    if source == target and near is None:
        return xy
    points = source.to_map(xy)
    if not same_crs(source.crs, target.crs):
        points = np.column_stack(transformer(source.crs, target.crs).transform(points[:, 0], points[:, 1]))
    if near is not None and (period := world_width(target.crs)):
        middle = target.to_map(np.array([[(near[0] + near[2]) / 2, (near[1] + near[3]) / 2]]))[0, 0]
        if (shifts := shift_toward(middle, points[:, 0], period)).any():
            points = np.column_stack([points[:, 0] + shifts, points[:, 1]])
    return target.from_map(points)


def metres_per_unit(georef: Georef, xy: np.ndarray) -> np.ndarray:
    """At each point, the (2, 2) matrix that turns a small step into true metres east and north.

    Without a CRS it is the identity, so sizes stay in the georef's units.
    """
    if georef.crs is None:
        return np.broadcast_to(np.eye(2), (len(xy), 2, 2))
    crs = parse_crs(georef.crs)
    a, b, _, d, e, _ = georef.transform
    to_map, unit = np.array([[a, b], [d, e]]), crs.axis_info[0].unit_conversion_factor
    globe = _globe(georef.crs)
    if globe is None:  # a local engineering CRS, which is a plane
        return np.broadcast_to(to_map * unit, (len(xy), 2, 2))
    step = (1e-6 if crs.is_geographic else 5.0) / unit
    nearby = georef.to_map(xy)[:, None, :] + np.array([[-step, 0], [step, 0], [0, -step], [0, step]])
    lon, lat = transformer(georef.crs, LON_LAT).transform(nearby[..., 0], nearby[..., 1])
    azimuth, _, length = globe.inv(lon[:, ::2], lat[:, ::2], lon[:, 1::2], lat[:, 1::2])
    heading = np.radians(azimuth)
    return np.stack([np.sin(heading), np.cos(heading)], axis=1) * length[:, None, :] / (2 * step) @ to_map


@lru_cache(maxsize=256)
def _globe(crs: str) -> "Geod | None":
    return parse_crs(crs).get_geod()
