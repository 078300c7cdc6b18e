"""Shapefile, FlatGeobuf and remote GeoPackage, through GDAL."""

from collections.abc import Generator, Iterator
from contextlib import contextmanager

import numpy as np
import pyarrow as pa
import pyogrio
from pyogrio.errors import DataLayerError, DataSourceError

from scenescore.config.schema import Source
from scenescore.errors import InputError
from scenescore.grid.shapes import Bounds
from scenescore.inputs import locations
from scenescore.inputs.vectors.arrow import batch_values, binary_shapes, column_values
from scenescore.inputs.vectors.columns import pick_columns
from scenescore.inputs.vectors.header import Layer, VectorHeader, chosen_crs
from scenescore.inputs.vectors.indexed import open_table, pick_layer
from scenescore.inputs.vectors.rows import Rows


def open_layer(source: Source) -> Layer:
    path = locations.gdal_path(source.path)
    layer = pick_layer(source, [name for name, geometry in pyogrio.list_layers(path) if geometry])
    info = pyogrio.read_info(path, layer)
    columns = pick_columns(source, list(info["fields"]))

    def query(box: Bounds | None, batch_rows: int) -> Generator[Rows, None, None]:
        options = {"columns": columns.names, "bbox": box, "batch_size": batch_rows, "return_fids": True}
        with pyogrio.open_arrow(path, layer, use_pyarrow=True, **options) as (meta, batches):
            for batch in batches:
                ids = column_values(batch[meta["fid_column"]]).astype(np.int64)
                shapes = binary_shapes(source.path, batch[meta["geometry_name"] or "wkb_geometry"], ids)
                yield Rows(shapes, ids, batch_values(batch, columns.names))

    extent = info["total_bounds"] if info["capabilities"]["fast_spatial_filter"] else None
    header = VectorHeader(chosen_crs(source, info["crs"]), extent, info["features"])
    return open_table(source, header, columns, query)
