"""The shapes of a local GeoPackage, straight from SQLite.

Importing GDAL's bindings takes as long as reading half a million footprints. They are left for what
SQLite can't hand over in bulk: remote files, and the values of columns.
"""

import os
import sqlite3
from collections.abc import Iterator
from contextlib import closing, contextmanager
from pathlib import Path

import msgspec
import numpy as np

from scenescore.config.schema import Source
from scenescore.grid.shapes import Bounds, Shapes, starts_of
from scenescore.inputs import locations
from scenescore.inputs.crs import chosen_crs
from scenescore.inputs.vectors.columns import Columns, pick_columns, quoted
from scenescore.inputs.vectors.faults import reading
from scenescore.inputs.vectors.header import Layer, VectorHeader
from scenescore.inputs.vectors.indexed import open_table, pick_layer
from scenescore.inputs.vectors.rows import BATCH_ROWS, Rows, wkb_shapes

_MEETS = "maxx >= ? AND maxy >= ? AND minx <= ? AND miny <= ?"
_HEADER_BYTES = np.array([8, 40, 56, 56, 72, 8, 8, 8])  # before the WKB, by the kind of envelope


def open_layer(source: Source) -> Layer:
    layer = None if locations.is_url(source.path) else _open_shapes_alone(source)
    if layer is None:
        from scenescore.inputs.vectors import ogr

        return ogr.open_layer(source)
    return layer


def _open_shapes_alone(source: Source) -> Layer | None:
    with _connect(source.path) as database:
        tables = dict(database.execute("SELECT name, type FROM sqlite_master"))
        listed = "SELECT table_name, column_name, srs_id FROM gpkg_geometry_columns"
        layers = (
            {row[0]: row[1:] for row in database.execute(listed)} if "gpkg_geometry_columns" in tables else {}
        )
        name = pick_layer(source, list(layers))
        geometry, srs = layers[name]
        keyed = dict(database.execute("SELECT name, pk FROM pragma_table_info(?)", [name]))
        fields = [field for field, is_key in keyed.items() if not is_key and field != geometry]
        system = (
            "SELECT upper(organization), organization_coordsys_id FROM gpkg_spatial_ref_sys WHERE srs_id = ?"
        )
        authority, code = database.execute(system, [srs]).fetchone() or (None, None)
        plain = tables.get(name) == "table" and database.execute("PRAGMA encoding").fetchone() == ("UTF-8",)
        if pick_columns(source, fields).names or authority != "EPSG" or not plain:
            return None
        tree = f"rtree_{name}_{geometry}"
        extent = _root_bounds(database, tree) if tree in tables else None
        counted = quoted(f"{tree}_rowid" if extent else name)  # the index is far smaller than the table
        (count,) = database.execute(f"SELECT count(*) FROM {counted}").fetchone()

    # Each statement returns one row, so SQLite does all its work without the GIL.
    everywhere = f"SELECT group_concat(id) FROM (SELECT rowid AS id FROM {quoted(name)} LIMIT ?)"
    in_box = f"SELECT group_concat(id) FROM {quoted(tree)} WHERE {_MEETS}"
    blob = f"features.{quoted(geometry)}"
    fetch = (
        f"SELECT group_concat(ifnull(length({blob}), 0)), CAST(group_concat({blob}, '') AS BLOB) "
        f"FROM json_each(?) AS wanted LEFT JOIN {quoted(name)} AS features ON features.rowid = wanted.value"
    )

    def query(box: Bounds | None, limit: int | None) -> Iterator[Rows]:
        with _connect(source.path) as database:
            found = database.execute(in_box, box) if box else database.execute(everywhere, [limit or -1])
            all_ids = np.sort(_integers(found.fetchone()[0]))
            for first in range(0, len(all_ids), BATCH_ROWS):
                ids = all_ids[first : first + BATCH_ROWS]
                lengths, blobs = database.execute(
                    fetch, [msgspec.json.encode(ids.tolist()).decode()]
                ).fetchone()
                yield Rows(_shapes(source.path, blobs or b"", starts_of(_integers(lengths)), ids), ids)

    return open_table(
        source, VectorHeader(chosen_crs(source, f"EPSG:{code}"), extent, count), Columns(), query
    )


@contextmanager
def _connect(path: str) -> Iterator[sqlite3.Connection]:
    # Without unsaved edits beside it, the file needs no lock, which a read-only or network folder may refuse.
    mode = "mode=ro" if os.path.exists(f"{path}-wal") else "immutable=1"
    uri = f"{Path(path).absolute().as_uri()}?{mode}"
    with reading(path, sqlite3.Error), closing(sqlite3.connect(uri, uri=True)) as database:
        database.execute("PRAGMA cache_size = 32")  # pages are read once, so a few reused buffers are fastest
        yield database


def _root_bounds(database: sqlite3.Connection, tree: str) -> Bounds | None:
    """The extent by the index, as the one in the table of contents may be stale."""
    (node,) = database.execute(f"SELECT data FROM {quoted(f'{tree}_node')} WHERE nodeno = 1").fetchone()
    cells = np.frombuffer(node, ">f4", 6 * int.from_bytes(node[2:4], "big"), 4).reshape(-1, 6)
    if not len(cells):
        return None
    left, right, low, high = cells[:, 2:].T  # the first eight bytes are an id
    return float(left.min()), float(low.min()), float(right.max()), float(high.max())


def _integers(text: str | None) -> np.ndarray:
    return np.fromstring(text or "", np.int64, sep=",")


def _shapes(path: str, blobs: bytes, offsets: np.ndarray, ids: np.ndarray) -> Shapes:
    data, starts, ends = np.frombuffer(blobs, np.uint8), offsets[:-1].copy(), offsets[1:]
    if len(data) != ends[-1]:
        raise sqlite3.DataError("its geometry column holds values that are no geometry")
    headed = ends - starts > 8
    starts[headed] += _HEADER_BYTES[data[starts[headed] + 3] >> 1 & 7]
    return wkb_shapes(path, (data, starts, ends), ids)
