"""A large file without an index. Its first query by box decodes it, once, into a spill file."""

import threading
from collections.abc import Callable, Iterable, Iterator, Sequence
from dataclasses import replace
from functools import partial

import numpy as np

from scenescore.config.schema import Source
from scenescore.errors import InputError
from scenescore.geometry.features import Features, concat_features
from scenescore.geometry.polygons import Bounds
from scenescore.io.session import once
from scenescore.io.vector import indexed
from scenescore.io.vector.header import Layer, VectorHeader
from scenescore.io.vector.loaded import load
from scenescore.io.vector.reprojection import check_degrees
from scenescore.io.vector.rows import no_polygon, none_meets_where, to_features
from scenescore.io.vector.spill_file import Slot, SpillFile
from scenescore.io.vector.table import Table, table_as_asked

# A query reads a block from every slot of a file in no order, so slots are as large as memory allows.
_SLOT_VERTICES = 3_000_000


class Streamed:
    nbytes = 16 << 10

    def __init__(self, path: str, header: VectorHeader, batches: Callable[[], Iterable[Features]]) -> None:
        self.header, self._path, self._batches = header, path, batches
        self._spill_file, self._lock = once(SpillFile), threading.Lock()
        self._slots: list[Slot] | None = None

    def select(self, boxes: Sequence[Bounds] | None) -> Features:
        if boxes is None and self._slots is None:
            return concat_features(list(self._batches()))
        boxes = boxes or [(-np.inf, -np.inf, np.inf, np.inf)]
        return indexed.in_file_order([self._spill_file.fetch(slot, boxes) for slot in self.spill()])

    def spill(self) -> list[Slot]:
        """Decode it, unless that is done. From then on nothing refers to the source of the batches."""
        with self._lock:
            if self._slots is None:
                self._slots, self._batches = list(map(self._put, _joined(self._batches()))), list
            return self._slots

    def _put(self, features: Features) -> Slot:
        try:
            return self._spill_file.put(features)
        except OSError as error:
            cause = f"it has no index, and a copy that has one can't be written: {error.strerror}"
            raise InputError(self._path, cause, "set TMPDIR to a folder with more room") from None


def load_or_stream(source: Source, table: Table) -> Layer:
    """For a table that can't be asked by box."""
    table = table_as_asked(source, table)
    if not indexed.is_large(table.header, table.columns):
        return load(source, replace(table.header, estimated=False), table.columns, table.rows(None, None))
    header = replace(table.header, name_columns=table.columns.name_columns)
    first_rows = next((rows for rows in table.rows(None, None) if len(rows.shapes.xy)), None)
    if first_rows is None:
        raise no_polygon(source.path)
    to_features(source, header, table.columns, first_rows)  # so that an error in a whole column shows at once
    header = replace(
        header,
        extent=header.extent or first_rows.shapes.extent,
        where_unmet=none_meets_where(source, table.columns, table.rows(None, None)),
    )
    return Streamed(source.path, header, partial(_decoded, source, table))


def _decoded(source: Source, table: Table) -> Iterator[Features]:
    for rows in table.rows(None, None):
        check_degrees(source.path, table.header.crs, rows.finite_extent)
        yield indexed.part_features(source, table.header, table.columns, rows)


def _joined(batches: Iterable[Features]) -> Iterator[Features]:
    held: list[Features] = []
    for batch in batches:
        held.append(batch)
        if sum(len(features.shapes.xy) for features in held) >= _SLOT_VERTICES:
            joined, held = concat_features(held), []
            yield joined
    if held:
        yield concat_features(held)
