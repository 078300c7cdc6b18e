"""Reading an `aoi`, `ignore` or `regions`, whose few intricate shapes many windows share."""

from dataclasses import dataclass, replace

import numpy as np

from scenescore.geometry.edge_index import INTRICATE, EdgeIndex, index_edges
from scenescore.geometry.features import Features
from scenescore.geometry.grid import Georef
from scenescore.geometry.polygons import Bounds, boxes_intersect, concat_shapes, slice_shapes
from scenescore.io.session import once
from scenescore.io.vector import check_georef, native_georef, read_features, read_header
from scenescore.io.vector.cache import Cache
from scenescore.io.vector.indexed import MOST_LOADED
from scenescore.io.vector.reprojection import place_within, search_boxes
from scenescore.io.vector.vector import Vector
from scenescore.io.versions import file_version


@dataclass(frozen=True)
class _Indexed:
    """A file's shapes in its own coordinates. If none is intricate, nothing is kept."""

    features: Features | None
    indexes: dict[int, EdgeIndex]  # by the position of an intricate shape

    @property
    def nbytes(self) -> int:
        vertices = self.features.shapes.xy.nbytes if self.features else 0
        return 1024 + vertices + sum(index.edges.nbytes for index in self.indexes.values())


def read_area(vector: Vector, georef: Georef, bounds: Bounds | None) -> Features:
    """As `read_features`, but an intricate shape is cut down to the neighbourhood of `bounds`.

    Inside `bounds` every shape is exactly as in the file, and beyond them any of it may be missing. A shape
    with nothing left is dropped. Thread safe.
    """
    header = read_header(vector.source)
    # A file of more rows is read by box, and so is never in memory as a whole.
    if bounds is None or header.extent is None or header.count > MOST_LOADED:
        return read_features(vector, georef, bounds)
    version = file_version(vector.source.path) if vector.source.data is None else None
    indexed = once(_cache).get((vector, version), lambda: _index(vector))
    if indexed.features is None:
        return read_features(vector, georef, bounds)

    check_georef(vector, georef)
    native, shapes = native_georef(vector), indexed.features.shapes
    boxes = search_boxes(bounds, georef, native, shapes.extent or header.extent)
    if boxes is None:
        return read_features(vector, georef, bounds)
    near = np.flatnonzero(np.any([boxes_intersect(shapes.bounds, box) for box in boxes], axis=0))
    is_intricate = np.diff(shapes.vertex_starts)[near] >= INTRICATE
    plain, intricate = near[~is_intricate], near[is_intricate]
    parts = [indexed.indexes[row].part_around(boxes) for row in intricate.tolist()]
    cut = concat_shapes([shapes.take(plain), *parts]).take(np.argsort(np.append(plain, intricate)))
    columns = {name: column[near] for name, column in indexed.features.columns().items()}
    features = replace(indexed.features, shapes=cut, **columns)
    return place_within(features.take(np.diff(cut.shape_starts) > 0), native, georef, bounds, boxes)


def _index(vector: Vector) -> _Indexed:
    features = read_features(vector, native_georef(vector))
    rows = np.flatnonzero(np.diff(features.shapes.vertex_starts) >= INTRICATE).tolist()
    indexes = {row: index_edges(slice_shapes(features.shapes, row, row + 1)) for row in rows}
    return _Indexed(features if rows else None, indexes)


def _cache() -> Cache[_Indexed]:
    return Cache(budget=64 << 20, keep=3)
