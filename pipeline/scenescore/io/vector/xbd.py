"""xBD labels: one image's buildings as WKT, listed once in its pixels and once on the map."""

from dataclasses import replace
from typing import Any

import numpy as np
from msgspec import Struct

from scenescore.config.schema import Source
from scenescore.errors import InputError
from scenescore.geometry.crs import LON_LAT
from scenescore.io.crs import chosen_crs, is_none
from scenescore.io.vector.columns import find_column, pick_columns
from scenescore.io.vector.header import Layer, VectorHeader
from scenescore.io.vector.json_files import decode, image_sizes, read_json, value_columns
from scenescore.io.vector.loaded import load, load_nothing
from scenescore.io.vector.rows import Rows, geos_rows
from scenescore.io.vector.text_shapes import wkt_shapes

ON_MAP = "lng_lat"


class _Building(Struct, gc=False):
    wkt: str
    properties: dict[str, Any] | None = None


class _Lists(Struct):
    xy: list[_Building] | None = None
    lng_lat: list[_Building] | None = None


class _Document(Struct):
    features: _Lists
    metadata: dict[str, Any] | None = None


def open_layer(source: Source) -> Layer:
    return load_xbd(source, read_json(source.path))


def load_xbd(source: Source, data: bytes) -> Layer:
    path = source.path
    document = decode(path, data, _Document)
    in_pixels, on_map = document.features.xy, document.features.lng_lat
    if in_pixels is None and on_map is None:
        cause = "its `features` are neither GeoJSON's list nor xBD's `xy` and `lng_lat`"
        raise InputError(path, cause, "export it in one of these formats")
    asked = find_column(source, ["xy", ON_MAP], "geometry_column")
    if not asked and source.crs:
        asked = "xy" if is_none(source.crs) else ON_MAP
    if asked == ON_MAP or (not asked and on_map and not in_pixels):
        buildings, header = on_map, VectorHeader(chosen_crs(source, LON_LAT))
    else:
        metadata = document.metadata or {}
        buildings, header = in_pixels, VectorHeader(in_pixels=True, outline_format=True)
        header = replace(
            header,
            image_sizes=image_sizes(metadata.get("height"), metadata.get("width")),
            also_on_map=not asked and bool(on_map or not in_pixels),
        )
    if not buildings:
        if in_pixels or on_map:
            cause = f"it lists its buildings only under `{'xy' if in_pixels else ON_MAP}`"
            raise InputError(path, cause, "remove `geometry_column` and `crs`")
        return load_nothing(header)
    values = value_columns([building.properties or {} for building in buildings])
    columns = pick_columns(source, list(values), usual_labels=["subtype"])
    return load(source, header, columns, [_rows(path, [building.wkt for building in buildings], values)])


def _rows(path: str, texts: list[str], values: dict[str, np.ndarray]) -> Rows:
    ids, encoded = np.arange(len(texts)), [text.encode() for text in texts]
    starts = np.cumsum([0, *map(len, encoded)])
    if (shapes := wkt_shapes(np.frombuffer(b"".join(encoded), np.uint8), starts)) is not None:
        return Rows(shapes, ids, values)

    import shapely

    geometries = shapely.from_wkt(texts, on_invalid="ignore")
    if (broken := shapely.is_missing(geometries)).any():
        cause = f"feature {broken.argmax()} has {texts[broken.argmax()][:40]!r}, which is not valid WKT"
        raise InputError(path, cause, "write it as POLYGON ((x y, x y, ...)), ending where it starts")
    return geos_rows(geometries, ids, values)
