"""The shapes of a plain local GeoPackage, straight from SQLite.

GDAL's bindings take longer to import than a town's footprints take to read. They get all that is unusual:
remote files, views, other CRSs than EPSG's, columns that have to be read, doubtful indexes and every error.
"""

import os
import sqlite3
from collections.abc import Iterator, Sequence
from contextlib import closing, suppress
from dataclasses import dataclass, replace
from functools import cached_property, partial
from importlib import import_module
from pathlib import Path
from types import ModuleType
from typing import Any

import msgspec
import numpy as np
from pyproj.exceptions import CRSError

from scenescore.config.schema import Source
from scenescore.errors import InputError
from scenescore.geometry.crs import parse_crs
from scenescore.geometry.polygons import Bounds, starts_of
from scenescore.geometry.wkb import parse_wkb
from scenescore.io.crs import chosen_crs
from scenescore.io.paths import is_url
from scenescore.io.vector import indexed
from scenescore.io.vector.columns import Columns, pick_columns
from scenescore.io.vector.geopackage_blobs import Blobs, HeldBlobs
from scenescore.io.vector.geopackage_index import GeoPackageIndex, integers
from scenescore.io.vector.header import Layer, VectorHeader
from scenescore.io.vector.read_errors import reading
from scenescore.io.vector.rows import BATCH_ROWS, Rows, wkb_rows
from scenescore.io.vector.streamed import load_or_stream
from scenescore.io.vector.table import Span, Table, boxes_worth_searching, even_spans, spans_of
from scenescore.io.vector.where import quoted

_HEADER_BYTES = np.array([8, 40, 56, 56, 72])  # before the WKB, by the kind of envelope
_EXTENDED = 0x20  # the flag of a geometry type that the standard doesn't define
_PLAIN_TYPES = "POLYGON", "MULTIPOLYGON", "GEOMETRY"
_SYSTEM_TABLES = "gpkg_", "rtree_", "sqlite_"


def open_table(source: Source) -> Table:
    return _plain_table(source) or _gdal().open_table(source)


def open_layer(source: Source) -> Layer:
    if (table := _plain_table(source)) is None:
        return _gdal().open_layer(source)
    if table.header.extent:
        return indexed.open_indexed(source, table.header, table.columns, table.query)
    return load_or_stream(source, table)


def _gdal() -> ModuleType:
    return import_module("scenescore.io.vector.ogr")


@dataclass(frozen=True)
class _PlainTable:
    """Only a large layer has an extent. Each statement returns one row, so SQLite works without the GIL."""

    source: Source
    header: VectorHeader
    columns: Columns
    index: GeoPackageIndex

    def spans(self, boxes: np.ndarray | None) -> Sequence[Span | None]:
        if self.header.extent is None:
            return [None]
        if (searched := boxes_worth_searching(self.header.extent, boxes)) is None:
            return even_spans(*self.index.id_span, self.header.count)
        with reading(self.source.path, sqlite3.Error):
            return spans_of(self.index.ids_in(searched, None))

    def rows(self, span: Span | None, boxes: np.ndarray | None) -> Iterator[Rows]:
        with reading(self.source.path, sqlite3.Error):
            if span and (searched := boxes_worth_searching(self.header.extent, boxes)) is not None:
                yield from self._batches(self.index.ids_in(searched, span))
                return
            first, end = span or self.index.id_span
            while first < end and len(ids := self._first_ids((first, end), BATCH_ROWS)):
                yield from self._fetch(ids, is_range=True)
                first = int(ids[-1]) + 1

    def query(self, box: Bounds | None, limit: int | None) -> Iterator[Rows]:
        with reading(self.source.path, sqlite3.Error):
            if box:
                yield from self._batches(self.index.ids_in(np.array([box], float), None)[:limit], self._held)
            elif limit:
                yield from self._batches(self._first_ids(self.index.id_span, limit))
            else:
                yield from self.rows(None, None)

    def _first_ids(self, span: Span, count: int) -> np.ndarray:
        table, key, within = (
            quoted(self.index.layer),
            quoted(self.index.key_column),
            self.index.id_condition(span),
        )
        ids = f"SELECT {key} AS id FROM {table} WHERE {within} ORDER BY {key} LIMIT {count}"
        return np.sort(integers(self.index.first_row(f"SELECT group_concat(id) FROM ({ids})")[0]))

    def _batches(self, ids: np.ndarray, held: HeldBlobs | None = None) -> Iterator[Rows]:
        for first in range(0, len(ids), BATCH_ROWS):
            batch = ids[first : first + BATCH_ROWS]
            yield from self._fetch(batch, blobs=held.take(batch) if held else None)

    def _fetch(self, ids: np.ndarray, is_range: bool = False, blobs: Blobs | None = None) -> Iterator[Rows]:
        """The index may list a row that is gone, which is then left out.

        A range has no other row within it.
        """
        span = int(ids[0]), int(ids[-1]) + 1
        try:
            blobs = blobs or _read_blobs(self.source.path, self.index, span if is_range else ids)
            runs = _wkb_runs(blobs.data, blobs.offsets)
        except sqlite3.Error:  # the file is damaged, or its blobs are of another kind or too long to join
            for rows in _gdal().open_table(self.source).rows(span, None):
                yield rows.keep(np.isin(rows.ids, ids))
        else:
            yield wkb_rows(self.source.path, runs, blobs.ids, {})

    @cached_property
    def _held(self) -> HeldBlobs:
        (first, end), rows = self.index.id_span, self.header.count
        step = max((end - first) * BATCH_ROWS // rows, 1)
        spans = [(start, min(start + step, end)) for start in range(first, end, step)]
        path = self.source.path
        return HeldBlobs(partial(_read_blobs, path, self.index), spans, rows, os.path.getsize(path))


def _plain_table(source: Source) -> _PlainTable | None:
    path = source.path
    # Reading a file as immutable takes no lock, which a network folder may refuse, but skips unsaved edits.
    if is_url(path) or any(os.path.exists(os.path.realpath(path) + end) for end in ("-wal", "-journal")):
        return None
    with suppress(sqlite3.Error, InputError), closing(_connect(path)) as database:
        if not _is_whole(database, path) or not (layer := _plain_layer(database, source)):
            return None
        name, shape, srs = layer
        listed = database.execute(
            "SELECT name, pk, upper(type) FROM pragma_table_xinfo(?)", [name]
        ).fetchall()
        keys = [(column, kind) for column, is_key, kind in listed if is_key]
        # A primary key that isn't the rowid has an index of its own.
        key_index = database.execute(
            "SELECT 1 FROM pragma_index_list(?) WHERE origin = 'pk'", [name]
        ).fetchone()
        fields = [column for column, is_key, _ in listed if not is_key]
        if len(keys) != 1 or keys[0][1] != "INTEGER" or key_index or shape not in fields:
            return None
        stated = _epsg_crs(database, srs)
        crs = stated and chosen_crs(source, stated)
        columns = pick_columns(source, [field for field in fields if field != shape])
        if not crs or columns.names:
            return None
        index = GeoPackageIndex(partial(_first_row, path), name, keys[0][0], shape)
        some = f"SELECT count(*) FROM (SELECT 1 FROM {quoted(name)} LIMIT {indexed.MOST_LOADED + 1})"
        header = VectorHeader(crs, None, database.execute(some).fetchone()[0])
        if header.count > indexed.MOST_LOADED:
            if index.maintained_rows is None or (extent := index.extent()) is None:
                return None
            header = replace(header, extent=extent, count=index.maintained_rows)
        return _PlainTable(source, header, columns, index)
    return None


def _is_whole(database: sqlite3.Connection, path: str) -> bool:
    """SQLite fills a page that is cut short with zeros. Blobs are joined as text, which only UTF-8 keeps."""
    pages, size, encoding = (
        database.execute(f"PRAGMA {name}").fetchone()[0] for name in ("page_count", "page_size", "encoding")
    )
    return pages * size == os.path.getsize(path) and encoding == "UTF-8"


def _plain_layer(database: sqlite3.Connection, source: Source) -> tuple[str, str, int] | None:
    """The chosen layer's table, geometry column and SRS id. GDAL also finds layers that aren't listed."""
    kinds = dict(database.execute("SELECT name, type FROM sqlite_master WHERE type IN ('table', 'view')"))
    contents = dict(database.execute("SELECT table_name, data_type FROM gpkg_contents"))
    layers = database.execute(
        "SELECT table_name, column_name, srs_id, upper(geometry_type_name) FROM gpkg_geometry_columns"
    ).fetchall()
    names = [layer[0] for layer in layers]
    if (
        sorted(names) != sorted(name for name, kind in contents.items() if kind == "features")
        or not all(name in contents or name.startswith(_SYSTEM_TABLES) for name in kinds)
        or not all(kinds.get(name) == "table" for name in names)
    ):
        return None
    name, shape, srs, kind = layers[names.index(indexed.pick_layer(source, names))]
    return (name, shape, srs) if kind in _PLAIN_TYPES else None


def _epsg_crs(database: sqlite3.Connection, srs: int) -> str | None:
    """The CRS, where GDAL too would go by its code alone."""
    cursor = database.execute("SELECT * FROM gpkg_spatial_ref_sys WHERE srs_id = ?", [srs])
    row = dict(zip((column[0] for column in cursor.description), cursor.fetchone() or (), strict=False))
    if (row.get("organization"), row.get("organization_coordsys_id")) != ("EPSG", srs) or row.get("epoch"):
        return None
    with suppress(CRSError):
        if row.get("definition") != "undefined" and not parse_crs(f"EPSG:{srs}").is_deprecated:
            return f"EPSG:{srs}"
    return None


def _connect(path: str) -> sqlite3.Connection:
    database = sqlite3.connect(f"{Path(path).absolute().as_uri()}?immutable=1", uri=True)
    for side, name in enumerate(("ST_MinX", "ST_MinY", "ST_MaxX", "ST_MaxY")):
        database.create_function(name, 1, lambda blob, side=side: _bounds(blob)[side])
    database.create_function("ST_IsEmpty", 1, lambda blob: _bounds(blob)[0] == np.inf)
    return database


def _first_row(path: str, sql: str, *parameters: str | int) -> Sequence[Any]:
    with closing(_connect(path)) as database:
        database.execute("PRAGMA cache_size = 32")  # pages are read once, so a few reused buffers are fastest
        return database.execute(sql, parameters).fetchone()


def _read_blobs(path: str, index: GeoPackageIndex, wanted: Span | np.ndarray) -> Blobs:
    key, blob = (f"f.{quoted(name)}" for name in (index.key_column, index.shape_column))
    table, parameters = f"{quoted(index.layer)} AS f", []
    if isinstance(wanted, tuple):
        rows = f"{table} WHERE {index.id_condition(wanted)}"
    else:
        rows = f"json_each(?) AS wanted CROSS JOIN {table} ON {key} = wanted.value"
        parameters = [msgspec.json.encode(wanted.tolist()).decode()]
    sql = (
        f"SELECT group_concat({key}), group_concat(ifnull(length({blob}), 0)), "
        f"CAST(group_concat({blob}, '') AS BLOB) FROM {rows}"
    )
    found, lengths, joined = _first_row(path, sql, *parameters)
    blobs = Blobs(integers(found), starts_of(integers(lengths)), np.frombuffer(joined or b"", np.uint8))
    if len(blobs.data) != blobs.offsets[-1] or (blobs.ids[1:] <= blobs.ids[:-1]).any():
        raise sqlite3.DataError("the geometries are not blobs in the order of their ids")
    return blobs


def _bounds(blob: bytes | None) -> list[float]:
    data = np.frombuffer(blob or b"", np.uint8)
    return parse_wkb(*_wkb_runs(data, np.array([0, len(data)]))).bounds[0].tolist()


def _wkb_runs(data: np.ndarray, offsets: np.ndarray) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
    """The joined blobs, and where each one's WKB starts and ends."""
    starts, ends = offsets[:-1].copy(), offsets[1:]
    present = starts < ends
    if ((ends - starts)[present] > 8).all():
        first = starts[present]
        flags = data[first + 3]
        is_standard = (data[first] == ord("G")) & (data[first + 1] == ord("P")) & (data[first + 2] == 0)
        envelopes = flags >> 1 & 7
        if (is_standard & (flags & _EXTENDED == 0) & (envelopes < len(_HEADER_BYTES))).all():
            starts[present] += _HEADER_BYTES[envelopes]
            if (starts < ends)[present].all():
                return data, starts, ends
    raise sqlite3.DataError("a geometry is not in GeoPackage's standard encoding")
