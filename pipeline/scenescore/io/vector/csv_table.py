"""CSV with a column of WKT, as SpaceNet and Open Buildings write it, or with four columns of a box."""

import csv
import gzip
import io
import re
import zlib
from collections.abc import Iterator
from dataclasses import replace
from itertools import chain, islice

import numpy as np

from scenescore.config.schema import Source
from scenescore.errors import InputError, listing
from scenescore.io.crs import chosen_crs, is_none
from scenescore.io.paths import suffix
from scenescore.io.vector.columns import IMAGE_FILE, find_column, objects, pick_columns
from scenescore.io.vector.decimals import DecimalMarks
from scenescore.io.vector.header import LON_LAT, Layer, VectorHeader
from scenescore.io.vector.limits import MAX_CELL_CHARACTERS, open_buffered
from scenescore.io.vector.loaded import load
from scenescore.io.vector.read_errors import not_utf8, reading
from scenescore.io.vector.rows import BOX_SIDES, STRAIGHTEN, Rows, box_rows, geos_rows
from scenescore.io.vector.where import used_as_text

_BATCH = 4096
_PIXEL_WKT, _LON_LAT_WKT = "polygonwkt_pix", "polygonwkt_geo"
_OTHER_WKT = _LON_LAT_WKT, "wkt", "geometry", "geom", "the_geom"
_SCENES = "imageid", "image_id", "image", "image_name", "image_path", "filename", "file_name"
_DELIMITERS = ",;\t|"
_MOST_TITLE_LINES = 50
_TOTALS = "total", "totals", "grand total", "sum"
_DATA = re.compile(r"POLYGON\s*Z?\s*\(|(?:[,;\t|][ \"]*-?\d[\d.]*[ \"]*){4}", re.IGNORECASE)


def open_layer(source: Source) -> Layer:
    csv.field_size_limit(max(csv.field_size_limit(), MAX_CELL_CHARACTERS))
    with reading(source.path, csv.Error, EOFError, zlib.error), open_buffered(source.path) as file:
        content = gzip.open(file) if suffix(source.path) == ".gz" else file  # noqa: SIM115
        lines = io.TextIOWrapper(content, "utf-8-sig", newline="")
        heading, delimiter = _find_heading(source, lines)
        table = csv.reader(chain([heading], lines), delimiter=delimiter, skipinitialspace=True, strict=True)
        names = [name.strip() for name in next(table)]
        return _load(source, names, (row for row in table if any(row)))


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
            if names & wkt_names or set(map(_letters, names)) >= set(BOX_SIDES):
                return line, delimiter
        if _DATA.search(line):  # a row of shapes is never passed over as a title
            break
    return first, max(_DELIMITERS, key=first.count)


def _letters(name: str) -> str:
    return re.sub(r"[\s_-]", "", name.lower())


def _load(source: Source, names: list[str], table: Iterator[list[str]]) -> Layer:
    path = source.path
    wkt = find_column(source, names, "geometry_column", [_PIXEL_WKT])
    wkt = wkt or find_column(source, names, "geometry_column", _OTHER_WKT)
    spelt = {_letters(name): name for name in names}
    if not wkt and not all(side in spelt for side in BOX_SIDES):
        found = listing(map(repr, names))[:300]
        cause = f"its first row names no column of WKT, nor xmin, ymin, xmax and ymax, but {found}"
        raise InputError(path, cause, "start the file with the columns' names, or set `geometry_column`")
    shape_columns = [wkt] if wkt else [spelt[side] for side in BOX_SIDES]
    lon_lat = wkt and (wkt.lower() == _LON_LAT_WKT or {"latitude", "longitude"} <= set(spelt))
    on_map = source.crs is not None and not is_none(source.crs)
    in_pixels = not on_map and (not wkt or wkt.lower() == _PIXEL_WKT)
    crs = chosen_crs(source, LON_LAT if lon_lat and not in_pixels else None)
    header = VectorHeader(crs, in_pixels=in_pixels, box_format=not wkt)

    opening = list(islice(table, _BATCH))
    table = chain(opening, table)
    sample = None if crs or not opening else dict(zip(names, opening[0], strict=False))
    tags = _mostly_blank(names, opening) if crs else set()
    attributes = (
        {name: value for name, value in sample.items() if name not in shape_columns} if sample else None
    )
    columns = pick_columns(source, names, set(_SCENES) - tags, sample=attributes)
    needed = [*shape_columns, *columns.names]
    if twice := [name for name in needed if names.count(name) > 1]:
        raise InputError(path, f"it has two columns named {twice[0]!r}", "remove or rename one")
    tested = (name for name in columns.tested if not used_as_text(source, name))
    numeric = {*shape_columns, columns.score, *columns.possible_scores, *tested} - {
        wkt,
        columns.label,
        columns.scene,
    }

    def batches() -> Iterator[Rows]:
        first, marks = 0, DecimalMarks(path)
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
            values |= marks.with_points({name: values[name] for name in needed if name in numeric}, ids)
            if wkt:
                unnumbered = np.zeros(len(ids), bool)
                if "buildingid" in spelt:
                    unnumbered = objects(cells[names.index(spelt["buildingid"])]) == "-1"
                rows = _wkt_rows(path, values[wkt], ids, unnumbered)
            else:
                rows = box_rows(path, values, shape_columns, ids)
            nulls = {
                name: np.where(values[name] == "", np.array(None), values[name]) for name in columns.tested
            }
            yield replace(rows, values=values | nulls)

    layer = load(source, header, columns, batches())
    files = {name: name for name in layer.header.scene_names or () if IMAGE_FILE.search(name)}
    return replace(layer, header=replace(layer.header, scene_files=files))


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
