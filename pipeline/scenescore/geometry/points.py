"""Points among flat polygons. Each is a part whose vertices all coincide."""

from dataclasses import replace

import numpy as np

from scenescore.geometry.polygons import Shapes, box_shapes, starts_of


def point_shapes(xy: np.ndarray, counts: np.ndarray) -> Shapes:
    """Shapes of points. `counts` says how many of the points each one takes."""
    return replace(box_shapes(np.hstack([xy, xy])), shape_starts=starts_of(counts))


def points_of(geometries: np.ndarray) -> Shapes:
    """The points of each GEOS Point or MultiPoint. Any other geometry becomes a shape with no part."""
    import shapely

    kinds = shapely.GeometryType.POINT, shapely.GeometryType.MULTIPOINT
    points = np.where(np.isin(shapely.get_type_id(geometries), kinds), geometries, np.array(None))
    xy, owners = shapely.get_coordinates(points, return_index=True)
    return point_shapes(xy, np.bincount(owners, minlength=len(geometries)))


def mean_points(shapes: Shapes) -> Shapes:
    """One point for each shape that has any."""
    counts = np.diff(shapes.shape_starts)
    sums = np.add.reduceat(shapes.xy[shapes.ring_starts[:-1]], shapes.shape_starts[:-1][counts > 0])
    return point_shapes(sums / counts[counts > 0, None], counts > 0)
