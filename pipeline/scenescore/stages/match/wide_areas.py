"""An `aoi` or `ignore` that is too wide for the projection of a scene without a grid."""

from collections.abc import Iterable

import numpy as np

from scenescore.geometry.geos import from_geos
from scenescore.geometry.grid import Georef, outline
from scenescore.geometry.polygons import Bounds, Shapes
from scenescore.geometry.reproject import metres_per_unit, reproject
from scenescore.geometry.valid_area import union
from scenescore.io.vector import after_shift, native_georef, read_batches, read_header
from scenescore.io.vector.vector import Vector

_WIDEST = 2e6  # metres; any projection reaches this far around the shapes that are drawn in it


def window_around(files: Iterable[Vector], georef: Georef) -> Bounds | None:
    """A box that holds all the files' shapes with room to spare, unless they are spread too widely."""
    rings = [
        reproject(outline(extent, steps=8), native_georef(file), georef)
        for file in files
        for extent in _extents(file)
    ]
    if not rings or not np.isfinite(points := np.concatenate(rings)).all():
        return None
    low, high = points.min(axis=0), points.max(axis=0)
    side = float((high - low).max())
    if not side * np.abs(metres_per_unit(georef, points[:1])).max() <= _WIDEST:
        return None
    (left, bottom), (right, top) = (low - side / 8).tolist(), (high + side / 8).tolist()
    return left, bottom, right, top


def _extents(file: Vector) -> list[Bounds]:
    """Boxes that together hold all its shapes."""
    header = read_header(file.source)
    if header.estimated:
        return [
            extent for batch in read_batches(file, native_georef(file)) if (extent := batch.shapes.extent)
        ]
    return [after_shift(header.extent, file, native_georef(file))] if header.extent else []


def outside_of(shapes: Shapes, window: Bounds) -> Shapes:
    """The part of the window that the shapes leave free."""
    import shapely

    rest = shapely.box(*window).difference(union(shapes))
    return from_geos(np.array([] if rest.is_empty else [rest], object))
