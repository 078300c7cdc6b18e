"""Arrow tables with GeoParquet metadata, which GIS programs open as layers."""

import json
from collections.abc import Iterable

import pyarrow as pa

from scenescore.geometry.crs import LON_LAT, parse_crs, same_crs
from scenescore.geometry.polygons import Shapes
from scenescore.geometry.wkb import to_wkb


def shared_crs(crss: Iterable[str | None]) -> str | None:
    """The CRS of a layer that holds several scenes: theirs if they agree, else longitude and latitude."""
    known = sorted({crs for crs in crss if crs is not None})
    if not known:
        return None
    return known[0] if all(same_crs(known[0], crs) for crs in known) else LON_LAT


def with_geometry(table: pa.Table, shapes: Shapes, crs: str | None) -> pa.Table:
    """The table as GeoParquet, with a shape for each row."""
    return with_wkb(table, to_wkb(shapes), crs)


def with_wkb(table: pa.Table, wkb: pa.Array | pa.ChunkedArray, crs: str | None) -> pa.Table:
    projjson = parse_crs(crs).to_json_dict() if crs else None
    column: dict[str, object] = {"encoding": "WKB", "geometry_types": [], "crs": projjson}
    geo = {"version": "1.0.0", "primary_column": "geometry", "columns": {"geometry": column}}
    return table.append_column("geometry", wkb).replace_schema_metadata({"geo": json.dumps(geo)})


def table_crs(table: pa.Table) -> str | None:
    """The CRS of a table that `with_wkb` made."""
    projjson = json.loads(table.schema.metadata[b"geo"])["columns"]["geometry"]["crs"]
    return projjson and json.dumps(projjson)
