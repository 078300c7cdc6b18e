"""A GeoDataFrame or GeoSeries in place of a file."""

import numpy as np

from scenescore.config.schema import Source
from scenescore.errors import InputError
from scenescore.io.crs import chosen_crs
from scenescore.io.vector.columns import find_column, pick_columns
from scenescore.io.vector.header import Layer, VectorHeader
from scenescore.io.vector.loaded import load
from scenescore.io.vector.rows import geos_rows


def open_layer(source: Source) -> Layer:
    table = source.data.value
    if table.ndim == 1:
        table = table.to_frame("geometry")
    names = {str(name): name for name in table.columns}
    shape_names = [text for text, name in names.items() if str(table.dtypes[name]) == "geometry"]
    chosen = find_column(source, shape_names, "geometry_column") or str(table.active_geometry_name)
    if chosen not in shape_names:
        raise InputError(source.path, "it has no active geometry column", "call `set_geometry` on it")
    geometry = table[names[chosen]]
    crs = chosen_crs(source, geometry.crs and geometry.crs.srs)
    fields = [name for name in names if name not in shape_names]
    sample = None if crs or not len(table) else {name: table[names[name]].iloc[0] for name in fields}
    columns = pick_columns(source, fields, sample=sample)
    values = {}
    for name in columns.names:
        column = table[names[name]]
        values[name] = column.to_numpy(object, na_value=None) if column.hasnans else column.to_numpy()
    rows = geos_rows(geometry.to_numpy(), np.arange(len(table)), values)
    return load(source, VectorHeader(crs), columns, [rows])
