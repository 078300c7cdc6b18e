"""A layer cut into parts, each of which one task reads without touching the rest."""

from collections.abc import Iterator
from dataclasses import dataclass, replace

import numpy as np

from scenescore.errors import InputError
from scenescore.geometry.features import Features
from scenescore.geometry.grid import Georef
from scenescore.geometry.polygons import Bounds
from scenescore.geometry.shift import widened
from scenescore.io.vector import indexed
from scenescore.io.vector.boxes import may_meet
from scenescore.io.vector.formats import open_file, open_table
from scenescore.io.vector.header import VectorHeader
from scenescore.io.vector.placing import as_meant, georef_beside, layer_features
from scenescore.io.vector.reprojection import (
    all_search_boxes,
    check_degrees,
    place,
    place_within,
    search_boxes,
)
from scenescore.io.vector.shard_files import is_sharded
from scenescore.io.vector.shard_ids import with_shard_ids
from scenescore.io.vector.shards import Likeness, check_alike, open_shards
from scenescore.io.vector.table import PART_ROWS, Span, Table
from scenescore.io.vector.vector import Vector
from scenescore.io.versions import for_each_path


@dataclass(frozen=True)
class LayerPart:
    vector: Vector  # its source names the one file that the part is in
    span: Span | None = None  # None is the whole file
    shard: int = 0
    likeness: Likeness | None = None  # in a layer of several files


def split_layer(vector: Vector, georef: Georef, boxes: np.ndarray | None) -> list[LayerPart]:
    """The parts, in file order, that may hold a feature in one of the boxes, which are in `georef`.

    A shard that can't be opened is a part too, so that it fails the task that reads it and no other.
    """
    boxes, in_file = _finite(boxes), dict[str | None, np.ndarray | None]()

    def spans(file: Vector, extent: Bounds | None, crs: str | None) -> list[Span | None]:
        if extent and not may_meet(np.array([extent]), searched(crs))[0]:
            return []
        table = _large_table(file)
        return list(table.spans(searched(table.header.crs))) if table else [None]

    def searched(crs: str | None) -> np.ndarray | None:
        if crs not in in_file:
            in_file[crs] = _boxes_in_file(vector, boxes, georef, Georef(crs))
        return in_file[crs]

    if not is_sharded(vector.source):
        return [LayerPart(vector, span) for span in spans(vector, None, None)]
    layer = open_shards(vector.source)
    numbers = {shard.source.path: number for number, shard in enumerate(layer.files) if not shard.is_empty}

    def parts_of(path: str) -> list[LayerPart]:
        shard = layer.files[numbers[path]]
        file = replace(vector, source=shard.source)
        try:
            found = spans(file, shard.extent, shard.header.crs) if shard.header else [None]
        except InputError:
            found = [None]
        return [LayerPart(file, span, numbers[path], layer.likeness) for span in found]

    return [part for parts in for_each_path(parts_of, list(numbers)) for part in parts]


def read_part(part: LayerPart, georef: Georef, boxes: np.ndarray | None) -> Iterator[Features]:
    """Batches of the part's features as `read_features` gives them: at least those that meet a box."""
    boxes = _finite(boxes)
    if boxes is not None and not len(boxes):
        return
    table = _large_table(part.vector)
    for features in _streamed(part, table, georef, boxes) if table else _loaded(part, georef, boxes):
        if len(features) or len(features.skipped):
            yield with_shard_ids(part.vector.source, part.shard, features) if part.likeness else features


def read_batches(vector: Vector, georef: Georef) -> Iterator[Features]:
    """All the features, one part after another."""
    return (batch for part in split_layer(vector, georef, None) for batch in read_part(part, georef, None))


def _finite(boxes: np.ndarray | None) -> np.ndarray | None:
    return boxes if boxes is not None and np.isfinite(boxes).all() else None


def _large_table(vector: Vector) -> Table | None:
    """None for a file that has to be read whole, or is small enough for that."""
    table = open_table(vector.source) if vector.voc_boxes == "none" else None
    return table if table and indexed.is_large(table.header, table.columns) else None


def _boxes_in_file(
    vector: Vector, boxes: np.ndarray | None, georef: Georef, native: Georef
) -> np.ndarray | None:
    if boxes is None or (native.crs is None) != (georef.crs is None):
        return None
    return all_search_boxes(widened(boxes, vector.source.shift, georef, vector.pixels), georef, native)


def _around(boxes: np.ndarray) -> Bounds:
    return *boxes[:, :2].min(axis=0).tolist(), *boxes[:, 2:].max(axis=0).tolist()


def _check(part: LayerPart, header: VectorHeader) -> None:
    if part.likeness:
        check_alike(part.vector.source.path, header, part.likeness)


def _loaded(part: LayerPart, georef: Georef, boxes: np.ndarray | None) -> Iterator[Features]:
    layer = open_file(part.vector.source)
    _check(part, layer.header)
    features = layer_features(layer, part.vector, georef, None if boxes is None else _around(boxes))
    kept = np.flatnonzero(may_meet(features.shapes.bounds, boxes))
    if len(kept) == len(features) <= PART_ROWS:
        yield features
        return
    for first in range(0, max(len(kept), 1), PART_ROWS):
        batch = features.take(kept[first : first + PART_ROWS])
        yield replace(batch, skipped=batch.skipped[:0]) if first else batch


def _streamed(part: LayerPart, table: Table, georef: Georef, boxes: np.ndarray | None) -> Iterator[Features]:
    vector, header = part.vector, table.header
    _check(part, header)
    native = georef_beside(vector, header, georef)
    searched = _boxes_in_file(vector, boxes, georef, native)
    for rows in table.rows(part.span, searched):
        check_degrees(vector.source.path, header.crs, rows.finite_extent)
        if searched is not None:
            rows = rows.keep(may_meet(rows.shapes.bounds, searched))
        features = indexed.part_features(vector.source, header, table.columns, rows)
        features = as_meant(features, vector, header, native)
        if boxes is None or (extent := features.shapes.extent) is None:
            yield place(vector.source.path, features, native, georef)
        else:
            bounds = _around(boxes)
            yield place_within(features, native, georef, bounds, search_boxes(bounds, georef, native, extent))
