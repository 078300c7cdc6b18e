"""A GeoDataFrame or GeoSeries in place of a file."""

import numpy as np

from scenescore.config.schema import Source
from scenescore.errors import InputError
from scenescore.grid.geos import from_geos
from scenescore.inputs.crs import chosen_crs
from scenescore.inputs.vectors.columns import find_column, pick_columns
from scenescore.inputs.vectors.header import Layer, VectorHeader
from scenescore.inputs.vectors.loaded import load
from scenescore.inputs.vectors.rows import Rows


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
    columns = pick_columns(source, [name for name in names if name not in shape_names])
    values = {}
    for name in columns.names:
        column = table[names[name]]
        values[name] = column.to_numpy(object, na_value=None) if column.hasnans else column.to_numpy()
    rows = Rows(from_geos(geometry.to_numpy()), np.arange(len(table)), values)
    return load(source, VectorHeader(chosen_crs(source, geometry.crs and geometry.crs.srs)), columns, [rows])
