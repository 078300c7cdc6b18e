"""FlatGeobuf, GeoPackage and GDAL's other formats, and what Shapefiles share with them."""

from collections.abc import Callable, Iterator, Sequence
from contextlib import suppress
from dataclasses import replace
from functools import partial
from itertools import islice
from typing import Any, TypeVar

import numpy as np
import pyarrow as pa
import pyogrio
from pyogrio.errors import DataLayerError, DataSourceError

from scenescore.config.schema import Source
from scenescore.geometry.polygons import Bounds
from scenescore.geometry.wkb import join_blobs
from scenescore.io.crs import chosen_crs
from scenescore.io.gdal_access import gdal_read
from scenescore.io.paths import gdal_path, is_url, suffix
from scenescore.io.vector import indexed
from scenescore.io.vector.arrow import batch_values, binary_rows
from scenescore.io.vector.columns import pick_columns
from scenescore.io.vector.flatgeobuf import indexed_in
from scenescore.io.vector.geopackage_index import GeoPackageIndex
from scenescore.io.vector.header import Layer, VectorHeader
from scenescore.io.vector.read_errors import reading
from scenescore.io.vector.rows import BATCH_ROWS, Rows, wkb_rows
from scenescore.io.vector.streamed import load_or_stream
from scenescore.io.vector.table import Span, Table, boxes_worth_searching, even_spans, spans_of
from scenescore.tables import column_values

GDAL_ERRORS = DataSourceError, DataLayerError, pa.ArrowException
_WITH_RISING_IDS = "GPKG", "FlatGeobuf"  # the other formats' features are numbered by position
T = TypeVar("T")


def open_table(source: Source) -> Table:
    with reading(source.path, *GDAL_ERRORS):
        return _File(source)


def open_layer(source: Source) -> Layer:
    with reading(source.path, *GDAL_ERRORS):
        file = _File(source)
    if file.header.extent and indexed.is_large(file.header, file.columns):
        return indexed.open_indexed(source, file.header, file.columns, file.query)
    return load_or_stream(source, file)


class _File:
    """Only a large layer with a sound index has an extent, and only that is read by box or by span."""

    def __init__(self, source: Source) -> None:
        self._path = path = source.path
        self._dataset = dataset = gdal_path(path)
        # GDAL would write a file of what it has learnt beside a GML file.
        opening = {"WRITE_GFS": "NO"} if suffix(path) == ".gml" else {}
        layers = gdal_read(path, lambda: _layers(dataset, opening))
        opening["layer"] = indexed.pick_layer(source, layers)
        self._info = info = gdal_read(
            path, lambda: pyogrio.read_info(dataset, force_feature_count=True, **opening)
        )
        names = (info[key] for key in ("layer_name", "fid_column", "geometry_name"))
        self._index = GeoPackageIndex(partial(_sql_row, dataset), *names)
        extent = gdal_read(path, lambda: _extent_for_queries(dataset, info, self._index))
        crs = chosen_crs(source, info["crs"])
        sample = None if crs else gdal_read(path, lambda: first_row(dataset, **opening))
        self.columns = pick_columns(source, list(info["fields"]), sample=sample)
        header = VectorHeader(
            crs, extent, info["features"], estimated=extent is None and info["features"] > 0
        )
        self.header = indexed.with_columns(header, self.columns)
        self._options: dict[str, Any] = opening | {"columns": self.columns.names}
        self._is_geopackage = info["driver"] == "GPKG"

    def spans(self, boxes: np.ndarray | None) -> Sequence[Span | None]:
        if self.header.extent is None:
            return [None]
        if (ids := self._ids_in(boxes, None)) is not None:
            return spans_of(ids)
        count = self.header.count
        first, end = self._read(lambda: self._index.id_span) if self._is_geopackage else (0, count)
        return even_spans(first, end, count)

    def rows(self, span: Span | None, boxes: np.ndarray | None) -> Iterator[Rows]:
        if span is None:
            yield from self.query(None, None)
            return
        ids, path = self._ids_in(boxes, span), self._path
        if self._is_geopackage:
            options = self._options | {"where": self._index.id_condition(span, ids)}
            if is_url(path):
                yield self._read(lambda: read_rows(path, self._dataset, **options))
                return
            with reading(path, *GDAL_ERRORS):
                yield from _stream_rows(path, self._dataset, batch_size=BATCH_ROWS, **options)
            return
        ids = np.arange(*span) if ids is None else ids
        for first in range(0, len(ids), BATCH_ROWS):
            fids = ids[first : first + BATCH_ROWS]
            yield self._read(partial(read_rows, path, self._dataset, fids=fids, **self._options))

    def _ids_in(self, boxes: np.ndarray | None, span: Span | None) -> np.ndarray | None:
        """The rising ids that the index finds. None where the boxes cover too much for it to pay."""
        if (searched := boxes_worth_searching(self.header.extent, boxes)) is None:
            return None
        if self._is_geopackage:
            return self._read(lambda: self._index.ids_in(searched, span))
        with reading(self._path):
            return indexed_in(self._path, self.header.count, searched, span)

    def _read(self, read: Callable[[], T]) -> T:
        with reading(self._path, *GDAL_ERRORS):
            return gdal_read(self._path, read)

    def query(self, box: Bounds | None, limit: int | None) -> Iterator[Rows]:
        if is_url(self._path):
            yield from self._read(lambda: list(self._counted(box, limit)))
            return
        with reading(self._path, *GDAL_ERRORS):
            yield from self._counted(box, limit)

    def _counted(self, box: Bounds | None, limit: int | None) -> Iterator[Rows]:
        count, stated = 0, self.header.count
        for rows in self._batches(box, limit):
            if self._info["driver"] not in _WITH_RISING_IDS:
                rows = replace(rows, ids=np.arange(count, count + len(rows.ids)))
            count += len(rows.ids)
            yield rows
        is_short = box is None and limit is None and count < stated
        if is_short and not (self._is_geopackage and count == self._index.row_count):
            raise OSError(f"it ends after {count:,} of its {stated:,} features")

    def _batches(self, box: Bounds | None, limit: int | None) -> Iterator[Rows]:
        path, dataset, options = self._path, self._dataset, self._options
        if not is_url(path):
            streamed = _stream_rows(path, dataset, bbox=box, batch_size=limit or BATCH_ROWS, **options)
            yield from islice(streamed, limit and 1)
            return
        # Without a filter, pyogrio stops at the row count that a GeoPackage states, which may be stale.
        where = "1 = 1" if self._is_geopackage and box is None and limit is None else None
        yield (rows := read_rows(path, dataset, bbox=box, where=where, max_features=limit, **options))
        if box and self._info["driver"] == "FlatGeobuf":
            # GDAL takes a transfer that breaks between two features for the end of the file.
            listed = indexed_in(path, self.header.count, np.array([box]))
            if len(rest := listed[listed > rows.ids.max(initial=-1)]):
                yield read_rows(path, dataset, fids=rest, **options)


def _layers(dataset: str, opening: dict[str, str]) -> list[str]:
    """Those with shapes. Listing takes no options, so a file that needs some is asked layer by layer."""
    if not opening:
        return [name for name, geometry in pyogrio.list_layers(dataset) if geometry]
    infos = [pyogrio.read_info(dataset, 0, **opening)]
    with suppress(DataLayerError):
        while True:
            infos.append(pyogrio.read_info(dataset, len(infos), **opening))
    return [info["layer_name"] for info in infos if info["geometry_type"]]


def _extent_for_queries(dataset: str, info: dict[str, Any], index: GeoPackageIndex) -> Bounds | None:
    """The extent of a large GeoPackage or FlatGeobuf layer with a sound spatial index."""
    if (
        info["driver"] not in _WITH_RISING_IDS
        or not info["capabilities"]["fast_spatial_filter"]
        or info["features"] <= indexed.MOST_LOADED
    ):
        return None
    if info["driver"] == "GPKG":
        return index.extent()
    # A query by box would pass over what is cut off, but reading the last feature fails.
    pyogrio.raw.read(dataset, columns=[], fids=[info["features"] - 1])
    return info["total_bounds"]


def _sql_row(dataset: str, sql: str) -> list[Any]:
    return [column[0] for column in pyogrio.raw.read(dataset, sql=sql, read_geometry=False)[3]]


def first_row(dataset: str, **options: Any) -> dict[str, Any]:
    meta, _, _, fields = pyogrio.raw.read(dataset, max_features=1, **options)
    return {name: values[0] for name, values in zip(meta["fields"], fields, strict=True) if len(values)}


def read_rows(path: str, dataset: str, **options: Any) -> Rows:
    """Feature by feature, which reports every failed read."""
    meta, ids, blobs, fields = pyogrio.raw.read(dataset, return_fids=True, **options)
    return wkb_rows(path, join_blobs(blobs), ids, dict(zip(meta["fields"], fields, strict=True)))


def _stream_rows(path: str, dataset: str, **options: Any) -> Iterator[Rows]:
    """Several times as fast, and without the GIL, but a broken transfer would end it as if it were done."""
    with pyogrio.open_arrow(dataset, return_fids=True, use_pyarrow=True, **options) as (meta, batches):
        for batch in batches:
            ids = column_values(batch.column(0)).astype(np.int64)
            geometries = batch[meta["geometry_name"] or "wkb_geometry"]
            yield binary_rows(path, geometries, ids, batch_values(batch, options["columns"]))
