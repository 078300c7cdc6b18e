"""regions.parquet, by which a run can be mapped after the file of its regions has gone."""

from collections.abc import Mapping

import numpy as np
import pyarrow as pa

from scenescore.geometry.geoparquet import with_geometry
from scenescore.geometry.geos import from_geos
from scenescore.geometry.grid import Georef
from scenescore.geometry.polygons import concat_shapes, no_shapes
from scenescore.geometry.valid_area import union
from scenescore.io.vector import native_georef
from scenescore.scenes.regions import RegionMap, features_by_region
from scenescore.tables import optional_text_column, table_of


def outline_table(regions: RegionMap, groups: Mapping[str, Mapping[str, object]]) -> pa.Table:
    """The regions that were scored, whole. They keep their file's CRS, as the scenes' may not reach them."""
    crs = native_georef(regions.file).crs
    shapes, numbers = regions.near(Georef(crs), None)
    levels, names, outlines = [], [], [no_shapes()]
    for number, rows in features_by_region(numbers).items():
        level, name = regions.names[number]
        if name in groups.get(level, {}):
            parts = shapes.take(np.array(rows))
            outlines.append(parts if len(parts) == 1 else from_geos(np.array([union(parts)])))
            levels.append(level)
            names.append(name)
    table = table_of({"level": optional_text_column(levels), "name": optional_text_column(names)})
    return with_geometry(table, concat_shapes(outlines), crs)
