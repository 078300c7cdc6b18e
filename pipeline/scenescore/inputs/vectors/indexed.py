"""A large file that is asked for one box at a time, and never held whole."""

from collections.abc import Callable, Generator, Sequence
from contextlib import closing
from dataclasses import dataclass, replace

import numpy as np

from scenescore.config.schema import Source
from scenescore.errors import InputError, listing
from scenescore.grid.features import Features, concat_features
from scenescore.grid.shapes import Bounds
from scenescore.inputs import locations
from scenescore.inputs.vectors.columns import Columns
from scenescore.inputs.vectors.header import Layer, VectorHeader
from scenescore.inputs.vectors.loaded import load
from scenescore.inputs.vectors.rows import BATCH_ROWS, Rows, no_polygon, to_features

MOST_LOADED = 50_000  # rows; up to here one read of the whole file beats many queries

# Given a box or None for everything, and a batch size, it yields the rows that the index finds.
Query = Callable[[Bounds | None, int], Generator[Rows, None, None]]


@dataclass(frozen=True)
class Indexed:
    source: Source
    header: VectorHeader
    columns: Columns
    query: Query
    nbytes: int = 4096

    def select(self, boxes: Sequence[Bounds] | None) -> Features:
        def read() -> list[Features]:
            batches = (
                rows for box in ([None] if boxes is None else boxes) for rows in self.query(box, BATCH_ROWS)
            )
            return [to_features(self.source, self.header, self.columns, rows) for rows in batches]

        return in_file_order(concat_features(locations.retrying(self.source.path, read)))


def in_file_order(features: Features) -> Features:
    """Sorted by id, and each once."""
    if (np.diff(features.ids) > 0).all():
        return features
    return features.take(np.unique(features.ids, return_index=True)[1])


def open_table(source: Source, header: VectorHeader, columns: Columns, query: Query) -> Layer:
    """Query a large table by box, and load any other. Only a table with an index comes with an extent."""
    if header.extent is None or header.count <= MOST_LOADED or columns.scene:
        return load(source, header, columns, query(None, BATCH_ROWS))
    with closing(query(None, 1024)) as batches:
        if not any(len(rows.shapes.xy) for rows in batches):
            raise no_polygon(source.path)
    return Indexed(source, replace(header, has_scores=columns.score is not None), columns, query)


def pick_layer(source: Source, names: Sequence[str]) -> str:
    """The layer that the config names, or the only one."""
    if source.layer in names:
        return str(source.layer)
    found = [name for name in names if source.layer is None or name.lower() == source.layer.lower()]
    if len(found) == 1:
        return found[0]
    if not names:
        raise InputError(source.path, "it has no layer of shapes", "give a file with polygons")
    cause = f"it has no layer {source.layer!r}" if source.layer else f"it has {len(names)} layers"
    raise InputError(source.path, cause, f"set `layer` to one of {listing(names, 30)}")
