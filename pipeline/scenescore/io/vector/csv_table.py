"""CSV with a column of WKT, as SpaceNet and Open Buildings write it, or with columns of boxes or points."""

import codecs
import csv
import io
import re
from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import replace
from itertools import chain, islice
from typing import Any, NamedTuple

import numpy as np

from scenescore.config.schema import Source
from scenescore.errors import InputError, listing
from scenescore.geometry.crs import LON_LAT
from scenescore.geometry.points import point_shapes
from scenescore.geometry.polygons import only_some
from scenescore.io.crs import chosen_crs, is_none
from scenescore.io.vector import geojson_lines, indexed
from scenescore.io.vector.columns import IMAGE_FILE, as_numbers, find_column, objects, pick_columns
from scenescore.io.vector.decimals import DecimalMarks
from scenescore.io.vector.header import Layer, VectorHeader
from scenescore.io.vector.limits import MAX_CELL_CHARACTERS
from scenescore.io.vector.loaded import Loaded
from scenescore.io.vector.read_errors import not_utf8, reading
from scenescore.io.vector.rows import BOX_SIDES, STRAIGHTEN, Rows, box_rows, geos_rows
from scenescore.io.vector.streamed import load_or_stream
from scenescore.io.vector.table import Table
from scenescore.io.vector.text_files import estimated_lines, line_blocks, open_text
from scenescore.io.vector.where import used_as_text

_BATCH = 4096
_PIXEL_WKT, _LON_LAT_WKT = "polygonwkt_pix", "polygonwkt_geo"
_OTHER_WKT = _LON_LAT_WKT, "wkt", "geometry", "geom", "the_geom"
_SCENES = "imageid", "image_id", "image", "image_name", "image_path", "filename", "file_name"
_LON_LAT = ("longitude", "lon", "lng", "long"), ("latitude", "lat")
_DELIMITERS = ",;\t|"
_MOST_TITLE_LINES = 50
_TOTALS = "total", "totals", "grand total", "sum"
_JSON = re.compile(rb'(?:\xef\xbb\xbf)?[\s\x1e]*\{\s*"')
# Google's files by small S2 cell have no line of names. Their rows are known by the plus code at the end.
_OPEN_BUILDINGS = "latitude", "longitude", "area_in_meters", "confidence", "geometry", "full_plus_code"
_OPEN_BUILDINGS_ROW = re.compile(r"(?:-?[\d.,]+(?:[eE][-+]?\d+)?\n){4}[^\n]*\n\w{8}\+\w*\n*")
_DATA = re.compile(r"POLYGON\s*Z?\s*\(|(?:(?:^|[,;\t|])[ \"]*-?\d[\d.]*[ \"]*){4}", re.IGNORECASE)


class _Heading(NamedTuple):
    names: list[str]
    delimiter: str
    end: int  # the offset of the first row, after any byte-order mark


def open_table(source: Source) -> Table | None:
    return geojson_lines.open_table(source) if _holds_json(source.path) else _File(source)


def open_layer(source: Source) -> Layer:
    if _holds_json(source.path):
        return geojson_lines.open_layer(source)
    layer = load_or_stream(source, _File(source))
    if not isinstance(layer, Loaded):
        return layer
    files = {name: name for name in layer.header.scene_names or () if IMAGE_FILE.search(name)}
    return replace(layer, header=replace(layer.header, scene_files=files))


def _holds_json(path: str) -> bool:
    """Microsoft's footprints are lines of GeoJSON under the name .csv.gz."""
    with open_text(path) as file:
        return _JSON.match(file.read(64)) is not None


@contextmanager
def _open_cells(source: Source) -> Iterator[tuple[_Heading, Iterator[list[str]]]]:
    """The heading, and the rows below it that are not blank."""
    csv.field_size_limit(max(csv.field_size_limit(), MAX_CELL_CHARACTERS))
    with reading(source.path, csv.Error), open_text(source.path) as file:
        lines, passed = io.TextIOWrapper(file, "utf-8-sig", newline=""), list[str]()

        def recorded() -> Iterator[str]:
            for line in lines:
                passed.append(line)
                yield line

        line, delimiter = _find_heading(source, recorded())
        table = csv.reader(chain([line], lines), delimiter=delimiter, skipinitialspace=True, strict=True)
        names = [name.strip() for name in next(table)]
        rows: Iterator[list[str]] = (row for row in table if any(row))
        if _OPEN_BUILDINGS_ROW.fullmatch("\n".join(names)):
            names, rows, passed = [*_OPEN_BUILDINGS, *names[6:]], chain([names], rows), passed[:-1]
        yield _Heading(names, delimiter, len("".join(passed).encode())), rows


def _find_heading(source: Source, lines: Iterator[str]) -> tuple[str, str]:
    """The line of column names and its delimiter, past any titles and Excel's `sep=` line.

    If no line names a column of shapes, it is the first, for the message to quote.
    """
    wkt_names = {_PIXEL_WKT, *_OTHER_WKT, (source.geometry_column or _PIXEL_WKT).lower()}
    first = ""
    for line in islice((line for line in lines if line.strip(",;\t \r\n")), _MOST_TITLE_LINES):
        if "\0" in line:
            raise not_utf8(source.path)
        first = first or line
        for delimiter in sorted(_DELIMITERS, key=line.count, reverse=True):
            cells = next(csv.reader([line], delimiter=delimiter, skipinitialspace=True))
            names = {cell.strip().lower() for cell in cells}
            if names & wkt_names or set(map(_letters, names)) >= set(BOX_SIDES) or _lon_lat_columns(cells):
                return line, delimiter
            if _OPEN_BUILDINGS_ROW.fullmatch("\n".join(map(str.strip, cells))):
                return line, delimiter
        if _DATA.search(line):  # a row of shapes is never passed over as a title
            break
    return first, max(_DELIMITERS, key=first.count)


def _letters(name: str) -> str:
    return re.sub(r"[\s_-]", "", name.lower())


def _lon_lat_columns(names: list[str]) -> list[str]:
    """Those of a point, if each axis has just one."""
    found = [[name for name in names if _letters(name) in axis] for axis in _LON_LAT]
    return [axis[0] for axis in found] if all(len(axis) == 1 for axis in found) else []


class _File:
    def __init__(self, source: Source) -> None:
        with _open_cells(source) as (heading, table):
            opening = list(islice(table, _BATCH))
        path, names = source.path, heading.names
        if not names:
            fix = "write it again; for no buildings, give the columns' names alone or `background: true`"
            raise InputError(path, "it is empty", fix)
        wkt = find_column(source, names, "geometry_column", [_PIXEL_WKT])
        wkt = wkt or find_column(source, names, "geometry_column", _OTHER_WKT)
        spelt = {_letters(name): name for name in names}
        boxes = not wkt and all(side in spelt for side in BOX_SIDES)
        shape_columns = (
            [wkt] if wkt else [spelt[side] for side in BOX_SIDES] if boxes else _lon_lat_columns(names)
        )
        if not shape_columns:
            found = listing(map(repr, names))[:300]
            cause = (
                "its first row names no column of WKT, nor xmin, ymin, xmax and ymax, "
                f"nor longitude and latitude, but {found}"
            )
            raise InputError(path, cause, "start the file with the columns' names, or set `geometry_column`")
        lon_lat = not wkt or wkt.lower() == _LON_LAT_WKT or {"latitude", "longitude"} <= set(spelt)
        on_map = source.crs is not None and not is_none(source.crs)
        in_pixels = not on_map and (boxes or (wkt or "").lower() == _PIXEL_WKT)
        crs = chosen_crs(source, LON_LAT if lon_lat and not (in_pixels or boxes) else None)

        sample = None if crs or not opening else dict(zip(names, opening[0], strict=False))
        tags = _mostly_blank(names, opening) if crs else set()
        attributes = (
            {name: value for name, value in sample.items() if name not in shape_columns} if sample else None
        )
        self.columns = columns = pick_columns(source, names, set(_SCENES) - tags, sample=attributes)
        if twice := [name for name in (*shape_columns, *columns.names) if names.count(name) > 1]:
            raise InputError(path, f"it has two columns named {twice[0]!r}", "remove or rename one")
        tested = (name for name in columns.tested if not used_as_text(source, name))
        numeric = {*shape_columns, columns.score, *columns.possible_scores, *tested}
        self._numeric = numeric - {wkt, columns.label, columns.scene}
        self._source, self._heading, self._wkt, self._shape_columns = source, heading, wkt, shape_columns
        self._building_id = spelt.get("buildingid")
        # A file that is no longer than its opening rows is not read again.
        self._all_rows = opening if len(opening) < _BATCH else None
        count = len(opening) if len(opening) < _BATCH else max(estimated_lines(path), _BATCH)
        header = VectorHeader(crs, count=count, in_pixels=in_pixels, box_format=boxes, estimated=True)
        self.header = indexed.with_columns(header, columns)

    def spans(self, boxes: np.ndarray | None) -> list[None]:
        return [None]

    def rows(self, span: Any, boxes: np.ndarray | None) -> Iterator[Rows]:
        """Arrow reads a large file as far as it is plain. Python's reader, which forgives more, goes on."""
        if self._all_rows is not None:
            yield from self._any_rows(iter(self._all_rows), 0)
            return
        done = 0
        if self._wkt and not self._building_id and self.header.count > indexed.MOST_LOADED:
            for rows in self._plain_rows(self._wkt):
                if rows is None:
                    break
                done += len(rows.ids)
                yield rows
            else:
                return
        with _open_cells(self._source) as (_, table):
            yield from self._any_rows(islice(table, done, None), done)

    def _plain_rows(self, wkt: str) -> Iterator[Rows | None]:
        from scenescore.io.vector.csv_blocks import plain_rows

        (names, delimiter, end), path, first = self._heading, self._source.path, 0
        numbers = [name for name in self.columns.names if name in self._numeric]
        texts = [name for name in self.columns.names if name not in self._numeric]
        if wkt in texts:
            yield None
        with open_text(path) as file:
            file.seek(end + len(codecs.BOM_UTF8) * (file.read(3) == codecs.BOM_UTF8))
            for block in line_blocks(file, path):
                yield (rows := plain_rows(block, first, delimiter, names, wkt, texts, numbers))
                first += len(rows.ids) if rows else 0

    def _any_rows(self, table: Iterator[list[str]], first: int) -> Iterator[Rows]:
        path, names, marks = self._source.path, self._heading.names, DecimalMarks(self._source.path)
        needed = [*self._shape_columns, *self.columns.names]
        while batch := list(islice(table, _BATCH)):
            ids = np.arange(first, first + len(batch))
            first += len(batch)
            if set(map(len, batch)) != {len(names)}:
                _check_widths(path, batch, ids, len(names))
            if batch[-1][0].strip(" :").lower() in _TOTALS:
                cause = f"feature {ids[-1]} starts with {batch[-1][0]!r}, so it seems to be a row of totals"
                raise InputError(path, cause, "delete that row")
            cells = list(zip(*batch, strict=False))
            values = {name: objects(cells[names.index(name)]) for name in needed}
            values |= marks.with_points({name: values[name] for name in needed if name in self._numeric}, ids)
            if self._wkt:
                unnumbered = np.zeros(len(ids), bool)
                if self._building_id:
                    unnumbered = objects(cells[names.index(self._building_id)]) == "-1"
                rows = _wkt_rows(path, values[self._wkt], ids, unnumbered)
            elif self.header.box_format:
                rows = box_rows(path, values, self._shape_columns, ids)
            else:
                rows = _point_rows(path, values, self._shape_columns, ids)
            tested = self.columns.tested
            nulls = {name: np.where(values[name] == "", np.array(None), values[name]) for name in tested}
            yield replace(rows, values=values | nulls)


def _mostly_blank(names: list[str], rows: list[list[str]]) -> set[str]:
    """Of the usual columns of scenes, those that are only a tag of a few features, as OSM's `image` is."""
    return {
        name.lower()
        for at, name in enumerate(names)
        if name.lower() in _SCENES and 2 * sum(not any(row[at : at + 1]) for row in rows) > len(rows)
    }


def _check_widths(path: str, batch: list[list[str]], ids: np.ndarray, width: int) -> None:
    for position, row in zip(ids, batch, strict=True):
        if len(row) < width or any(row[width:]):
            cause = (
                f"feature {position} has {len(row)} cells under {width} column names: {listing(row, 3)[:80]}"
            )
            raise InputError(path, cause, "put WKT in double quotes, and check that the file is whole")


def _point_rows(path: str, values: dict[str, np.ndarray], axes: list[str], ids: np.ndarray) -> Rows:
    """A row that leaves both cells blank has no point."""
    filled = (values[axes[0]] != "") | (values[axes[1]] != "")
    xy = np.column_stack([as_numbers(path, axis, values[axis][filled], ids[filled]) for axis in axes])
    points = point_shapes(xy, filled)
    return Rows(only_some(points, np.zeros(len(ids), bool)), ids, points=points)


def _wkt_rows(path: str, texts: np.ndarray, ids: np.ndarray, unnumbered: np.ndarray) -> Rows:
    """SpaceNet lists an image without buildings by a BuildingId of -1, which `unnumbered` marks."""
    import shapely

    try:
        with np.errstate(invalid="ignore"):
            geometries = shapely.from_wkt(texts, on_invalid="fix")
    except NotImplementedError:
        raise InputError(path, "it holds curved geometries", STRAIGHTEN) from None
    blank = shapely.is_empty(geometries)
    if unnumbered.any():
        blank |= unnumbered & ~(shapely.area(geometries) > 0) & ~shapely.is_missing(geometries)
        blank |= unnumbered & np.array(["(" not in text for text in texts])
    if (broken := shapely.is_missing(geometries) & (texts != "") & ~blank).any():
        cause = f"the geometry of feature {ids[broken][0]} is not WKT: {texts[broken][0][:60]!r}"
        raise InputError(path, cause, "write it as POLYGON ((x y, x y, ...)), or set `geometry_column`")
    return replace(geos_rows(geometries, ids, {}), blank=blank)
