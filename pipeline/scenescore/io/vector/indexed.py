"""A large file that is asked for one box at a time, and never held whole."""

from collections.abc import Callable, Iterable, Sequence
from dataclasses import dataclass, replace
from itertools import chain

import numpy as np

from scenescore.config.schema import Source
from scenescore.errors import InputError, listing
from scenescore.geometry.features import Features, concat_features
from scenescore.geometry.polygons import Bounds
from scenescore.io.vector.checks import check_background_of_large_file
from scenescore.io.vector.columns import Columns
from scenescore.io.vector.header import Layer, VectorHeader
from scenescore.io.vector.rows import Rows, as_asked, none_meets_where, require_polygon, to_features

MOST_LOADED = 50_000  # rows; up to here one read of the whole file beats many queries
_LOADED_FOR_EXTENT = 8  # times as many where only reading it all tells the extent, which planning checks
PROBED_ROWS = 64  # enough to see that a file holds polygons

# Yields the rows that the index finds in a box (None: anywhere), up to a number (None: all).
Query = Callable[[Bounds | None, int | None], Iterable[Rows]]


@dataclass(frozen=True)
class Indexed:
    source: Source
    header: VectorHeader
    columns: Columns
    query: Query
    nbytes: int = 4096

    def select(self, boxes: Sequence[Bounds] | None) -> Features:
        queries = [self.query(box, None) for box in boxes] if boxes else [self.query(None, None)]
        batches = chain.from_iterable(queries)
        return in_file_order(
            [part_features(self.source, self.header, self.columns, rows) for rows in batches]
        )


def part_features(source: Source, header: VectorHeader, columns: Columns, rows: Rows) -> Features:
    """The features of some of a large file's rows."""
    features = to_features(source, header, columns, rows)
    if header.extent:
        check_background_of_large_file(source, columns, features, header.extent)
    return features


def in_file_order(parts: Sequence[Features]) -> Features:
    """Joined, sorted by id, and each once."""
    features = concat_features(parts)
    if (np.diff(features.ids) > 0).all():
        return features
    return features.take(np.unique(features.ids, return_index=True)[1])


def is_large(header: VectorHeader, columns: Columns) -> bool:
    """Whether a table is read a piece at a time. One that may hold several scenes never is."""
    most = MOST_LOADED * (_LOADED_FOR_EXTENT if header.estimated else 1)
    return header.count > most and not (columns.scene or columns.possible_scenes or header.in_pixels)


def with_columns(header: VectorHeader, columns: Columns) -> VectorHeader:
    return replace(
        header,
        score_column=columns.score,
        unknown_score=columns.unknown_score,
        class_column=columns.label,
        scene_column=columns.scene,
    )


def open_indexed(source: Source, header: VectorHeader, columns: Columns, search: Query) -> Layer:
    """A large table with a spatial index."""

    def query(box: Bounds | None, limit: int | None) -> Iterable[Rows]:
        return (as_asked(source, rows) for rows in search(box, limit))

    def batches() -> Iterable[Rows]:
        return (rows for limit in (PROBED_ROWS, None) for rows in query(None, limit))

    require_polygon(source.path, batches())
    for rows in query(None, PROBED_ROWS):  # a fault of a whole column shows before any tile is read
        to_features(source, header, columns, rows)
    header = replace(header, name_columns=columns.name_columns)
    unmet = none_meets_where(source, columns, batches())
    return Indexed(source, replace(with_columns(header, columns), where_unmet=unmet), columns, query)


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
