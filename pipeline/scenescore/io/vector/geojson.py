"""GeoJSON as one document, and the decoding of features that files of lines share with it."""

import re
from collections.abc import Iterator, Sequence
from dataclasses import replace
from itertools import chain
from typing import Any

import numpy as np
from msgspec import Raw, Struct

from scenescore.config.schema import Source
from scenescore.errors import InputError
from scenescore.geometry.crs import LON_LAT
from scenescore.geometry.points import point_shapes
from scenescore.geometry.polygons import Shapes
from scenescore.io.crs import chosen_crs
from scenescore.io.vector import coco, labelme, xbd
from scenescore.io.vector.columns import Columns, may_be_picked, name_columns, objects, pick_columns
from scenescore.io.vector.header import Layer, VectorHeader
from scenescore.io.vector.json_files import decode, decode_batches, read_json
from scenescore.io.vector.loaded import load, load_nothing
from scenescore.io.vector.points import PointSource
from scenescore.io.vector.rows import Rows, shapes_from_lengths

_RECORD_SEPARATOR = b"\x1e"
_LIST = re.compile(rb"\s*\[")


class _Position(Struct, array_like=True, gc=False):
    """Decoding passes over a third number."""

    x: float
    y: float


_Rings = list[list[_Position]]


class _Tagged(Struct, tag=lambda name: name.lstrip("_"), gc=False):
    def parts(self) -> list[_Rings]:
        return []

    def has_closed_line(self) -> bool:
        return False

    def points(self) -> list[list[float | None]]:
        return []


class _Polygon(_Tagged):
    coordinates: _Rings

    def parts(self) -> list[_Rings]:
        return [self.coordinates]


class _MultiPolygon(_Tagged):
    coordinates: list[_Rings]

    def parts(self) -> list[_Rings]:
        return self.coordinates


class _GeometryCollection(_Tagged):
    geometries: "list[_Geometry]"

    def parts(self) -> list[_Rings]:
        return [part for member in self.geometries for part in member.parts()]

    def has_closed_line(self) -> bool:
        return any(member.has_closed_line() for member in self.geometries)


class _Point(_Tagged):
    coordinates: list[float | None] | None = None

    def points(self) -> list[list[float | None]]:
        return [self.coordinates] if self.coordinates else []


class _MultiPoint(_Tagged):
    coordinates: list[list[float | None]] | None = None

    def points(self) -> list[list[float | None]]:
        return self.coordinates or []


class _LineString(_Tagged):
    coordinates: list[_Position]

    def has_closed_line(self) -> bool:
        return _is_closed(self.coordinates)


class _MultiLineString(_Tagged):
    coordinates: _Rings

    def has_closed_line(self) -> bool:
        return any(map(_is_closed, self.coordinates))


def _is_closed(line: list[_Position]) -> bool:
    return len(line) >= 4 and line[0] == line[-1]


_Geometry = (
    _Polygon | _MultiPolygon | _GeometryCollection | _Point | _MultiPoint | _LineString | _MultiLineString
)


class _Feature(Struct, gc=False):
    geometry: _Geometry | None
    properties: dict[str, Any] | None = None


class _Document(coco.Document):
    """The top of a JSON file of any kind."""

    type: Any = None
    crs: Any = None
    features: list[Raw] | dict[str, Raw] | None = None
    shapes: Raw = Raw()


def open_layer(source: Source) -> Layer:
    """GeoJSON, or COCO, xBD or LabelMe, which go by the same endings."""
    if layer := coco.load_again(source):
        return layer
    data = read_json(source.path)
    if data.startswith(_RECORD_SEPARATOR):  # RFC 8142, in which a feature may span lines
        return load_features(source, [text for text in data.split(_RECORD_SEPARATOR) if text.strip()], None)
    document = decode(source.path, data, Raw if _LIST.match(data) else _Document | list[Raw])
    if isinstance(document, Raw) or (document.annotations != Raw(b"null") and not document.features):
        return coco.load_coco(source, data, document)
    if isinstance(document.features, dict):
        return xbd.load_xbd(source, data)
    if document.features is not None:
        return load_features(source, document.features, document.crs)
    if document.type == "Feature":
        return load_features(source, [data], document.crs)
    if document.type in ("Polygon", "MultiPolygon", "GeometryCollection"):
        return load_features(source, [b'{"geometry": %b}' % data], document.crs)
    if document.shapes:
        return labelme.load_labelme(source, data)
    cause = "it has neither GeoJSON's `features` nor COCO's `annotations` nor LabelMe's `shapes`"
    raise InputError(source.path, cause, "export it in one of these formats")


def load_features(source: Source, features: Sequence[bytes | Raw], crs: Any) -> Layer:
    path = source.path
    header = VectorHeader(chosen_crs(source, None if source.crs else _stated_crs(path, crs)))
    if not features:
        return load_nothing(header)
    batches: list[Rows] = []
    sample, names_in_pixels, names = None, None, set[str]()
    for rows, properties in feature_rows(source, features, 0, may_name_scenes=header.crs is None):
        if not batches and header.crs is None:
            sample = properties[0]
        if not batches and crs is None and not source.crs and _is_pixel_sized(rows.shapes):
            names_in_pixels = name_columns(source, properties[0])
        names.update(*properties)
        batches.append(rows)
    columns = without_unknown_confidence(source, pick_columns(source, sorted(names), sample=sample), batches)
    columns = replace(columns, name_columns=names_in_pixels or columns.name_columns)
    for rows in batches:
        rows.values.update(
            {name: np.full(len(rows.ids), None) for name in columns.names - rows.values.keys()}
        )
    return load(source, header, columns, batches)


def feature_rows(
    source: Source, features: Sequence[bytes | Raw], start: int, may_name_scenes: bool
) -> Iterator[tuple[Rows, list[dict[str, Any]]]]:
    """Batches of rows with the values that may be needed, and all their properties. Ids begin at `start`."""
    sample = None
    kept: dict[str, bool] = {}  # for each column met so far, whether its values may be needed
    for first, batch in decode_batches(source.path, features, _Feature, start):
        properties = [feature.properties or {} for feature in batch]
        if first == start and may_name_scenes:
            sample = properties[0]
        names = set().union(*properties)
        kept |= {name: may_be_picked(source, name, sample) for name in names - kept.keys()}
        values = {name: objects([row.get(name) for row in properties]) for name in names if kept[name]}
        shapes, ids = (
            (_points if isinstance(source, PointSource) else _shapes)(batch),
            np.arange(first, first + len(batch)),
        )
        yield Rows(shapes, ids, values, closed_lines=_closed_lines(batch, shapes)), properties


def without_unknown_confidence(source: Source, columns: Columns, batches: Sequence[Rows]) -> Columns:
    """Microsoft writes a `confidence` of -1 where it has none. If these rows all do, there are no scores."""
    name = columns.score
    if name != "confidence" or source.scale == 1 or name in columns.tested:
        return columns
    unknown = all(name in rows.values and (rows.values[name] == -1).all() for rows in batches)
    return replace(columns, score=None, unknown_score=name) if unknown else columns


def _is_pixel_sized(shapes: Shapes) -> bool:
    """No building is a degree across, so these are small numbers of pixels that pass for degrees."""
    return bool((shapes.bounds[:, 2] - shapes.bounds[:, 0] >= 1).mean() > 0.5)


def _shapes(features: list[_Feature]) -> Shapes:
    shapes = [feature.geometry.parts() if feature.geometry else [] for feature in features]
    parts = list(chain.from_iterable(shapes))
    rings = list(chain.from_iterable(parts))
    points = list(chain.from_iterable(rings))
    xy = np.empty((len(points), 2))
    xy[:, 0] = np.fromiter([point.x for point in points], np.float64, len(points))
    xy[:, 1] = np.fromiter([point.y for point in points], np.float64, len(points))
    lengths = (np.fromiter(map(len, level), np.int64, len(level)) for level in (rings, parts, shapes))
    return shapes_from_lengths(xy, *lengths)


def _points(features: list[_Feature]) -> Shapes:
    points = [feature.geometry.points() if feature.geometry else [] for feature in features]
    xy = np.array([[*point, None, None][:2] for point in chain.from_iterable(points)], np.float64)
    return point_shapes(xy.reshape(-1, 2), np.fromiter(map(len, points), np.int64, len(points)))


def _closed_lines(features: list[_Feature], shapes: Shapes) -> np.ndarray:
    closed = np.zeros(len(features), bool)
    for place in np.flatnonzero(np.diff(shapes.shape_starts) == 0).tolist():
        geometry = features[place].geometry
        closed[place] = geometry is not None and geometry.has_closed_line()
    return closed


def _stated_crs(path: str, member: Any) -> str:
    match member:
        case None:
            return LON_LAT
        case {"properties": {"name": str(name)}}:
            code = re.fullmatch(r"urn:ogc:def:crs:EPSG:[\d.]*:(\d+)", name, re.IGNORECASE)
            return f"EPSG:{code[1]}" if code else LON_LAT if name.endswith("CRS84") else name
        case {"type": "EPSG", "properties": {"code": number}}:
            return f"EPSG:{number}"
        case str() if member.upper().endswith((LON_LAT, "CRS84")):
            return LON_LAT
    cause = f"its `crs` member, {str(member)[:80]!r}, is not standard, so GIS tools assume {LON_LAT}"
    example = member[:80] if isinstance(member, str) else "EPSG:3857"
    raise InputError(path, cause, f"say which CRS it is in with `crs` in the config, as in `crs: {example}`")
