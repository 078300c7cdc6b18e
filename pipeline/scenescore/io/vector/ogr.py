"""FlatGeobuf and GeoPackage through GDAL, and what Shapefiles share with them."""

from collections.abc import Iterator
from itertools import islice
from typing import Any

import numpy as np
import pyarrow as pa
import pyogrio
from pyogrio.errors import DataLayerError, DataSourceError

from scenescore.config.schema import Source
from scenescore.geometry.polygons import Bounds
from scenescore.geometry.wkb import join_blobs
from scenescore.io.crs import chosen_crs
from scenescore.io.gdal_access import gdal_read
from scenescore.io.paths import gdal_path, is_url
from scenescore.io.vector import geopackage_index, indexed
from scenescore.io.vector.arrow import batch_values, binary_rows
from scenescore.io.vector.columns import pick_columns
from scenescore.io.vector.flatgeobuf import indexed_in
from scenescore.io.vector.header import Layer, VectorHeader
from scenescore.io.vector.read_errors import reading
from scenescore.io.vector.rows import BATCH_ROWS, Rows, wkb_rows
from scenescore.tables import column_values

GDAL_ERRORS = DataSourceError, DataLayerError, pa.ArrowException


def open_layer(source: Source) -> Layer:
    path, dataset = source.path, gdal_path(source.path)
    with reading(path, *GDAL_ERRORS):
        layers = gdal_read(path, lambda: pyogrio.list_layers(dataset))
        layer = indexed.pick_layer(source, [name for name, geometry in layers if geometry])
        info = gdal_read(path, lambda: pyogrio.read_info(dataset, layer, force_feature_count=True))
        extent = gdal_read(path, lambda: _extent_for_queries(dataset, info))
        crs = chosen_crs(source, info["crs"])
        sample = None if crs else gdal_read(path, lambda: first_row(dataset, layer=layer))
    is_geopackage = info["driver"] == "GPKG"
    columns = pick_columns(source, list(info["fields"]), sample=sample)

    options = {"layer": layer, "columns": columns.names}

    def batches(box: Bounds | None, limit: int | None) -> Iterator[Rows]:
        if not is_url(path):
            streamed = _stream_rows(path, dataset, bbox=box, batch_size=limit or BATCH_ROWS, **options)
            yield from islice(streamed, limit and 1)
            return
        # Without a filter, pyogrio stops at the row count that a GeoPackage states, which may be stale.
        where = "1 = 1" if is_geopackage and box is None and limit is None else None
        yield (rows := read_rows(path, dataset, bbox=box, where=where, max_features=limit, **options))
        if box and info["driver"] == "FlatGeobuf":
            # GDAL takes a transfer that breaks between two features for the end of the file.
            listed = indexed_in(path, info["features"], box)
            if len(rest := listed[listed > rows.ids.max(initial=-1)]):
                yield read_rows(path, dataset, fids=rest, **options)

    def counted(box: Bounds | None, limit: int | None) -> Iterator[Rows]:
        count = 0
        for rows in batches(box, limit):
            count += len(rows.ids)
            yield rows
        is_short = box is None and limit is None and count < info["features"]
        if is_short and not (is_geopackage and count == geopackage_index.count_rows(dataset, layer)):
            raise OSError(f"it ends after {count:,} of its {info['features']:,} features")

    def query(box: Bounds | None, limit: int | None) -> Iterator[Rows]:
        with reading(path, *GDAL_ERRORS):
            if is_url(path):
                yield from gdal_read(path, lambda: list(counted(box, limit)))
            else:
                yield from counted(box, limit)

    return indexed.open_table(source, VectorHeader(crs, extent, info["features"]), columns, query)


def _extent_for_queries(dataset: str, info: dict[str, Any]) -> Bounds | None:
    """The extent of a large layer with a sound spatial index. Any other is read whole."""
    if not info["capabilities"]["fast_spatial_filter"] or info["features"] <= indexed.MOST_LOADED:
        return None
    if info["driver"] == "GPKG":
        return geopackage_index.indexed_extent(dataset, info)
    # A query by box would pass over what is cut off, but reading the last feature fails.
    pyogrio.raw.read(dataset, columns=[], fids=[info["features"] - 1])
    return info["total_bounds"]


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
