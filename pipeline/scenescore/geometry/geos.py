"""Flat polygons to shapely geometries and back. Shapely is imported only when it is needed."""

import numpy as np

from scenescore.geometry.polygons import Shapes
from scenescore.geometry.wkb import join_blobs, parse_wkb


def to_geos(shapes: Shapes) -> np.ndarray:
    """A Polygon for each shape of one part, and a MultiPolygon for any other."""
    import shapely

    if not len(shapes.xy):
        return np.full(len(shapes), shapely.MultiPolygon(), object)
    offsets = shapes.ring_starts, shapes.part_starts
    parts = shapely.from_ragged_array(shapely.GeometryType.POLYGON, np.ascontiguousarray(shapes.xy), offsets)
    counts = np.diff(shapes.shape_starts)
    single = counts == 1
    if single.all():
        return parts
    geometries = np.full(len(shapes), shapely.MultiPolygon(), object)
    geometries[single] = parts[shapes.shape_starts[:-1][single]]
    owners = np.repeat(np.arange(len(shapes)), counts)
    shared = ~single[owners]
    if shared.any():
        shapely.multipolygons(parts[shared], indices=owners[shared], out=geometries)
    return geometries


def from_geos(geometries: np.ndarray) -> Shapes:
    """The polygons of each geometry, without Z. None, a point or a line becomes a shape with no part."""
    import shapely

    return parse_wkb(*join_blobs(shapely.to_wkb(np.asarray(geometries, object), output_dimension=2).tolist()))
