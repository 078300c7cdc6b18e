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
from scenescore.grid.geos import from_geos
from scenescore.inputs import locations
from scenescore.inputs.crs import chosen_crs, is_none
from scenescore.inputs.vectors.columns import find_column, objects, pick_columns
from scenescore.inputs.vectors.faults import not_utf8, reading
from scenescore.inputs.vectors.header import LON_LAT, Layer, VectorHeader, scene_aliases
from scenescore.inputs.vectors.limits import MAX_CELL_CHARACTERS, open_buffered
from scenescore.inputs.vectors.loaded import load
from scenescore.inputs.vectors.rows import BOX_SIDES, STRAIGHTEN, Rows, box_rows

_BATCH = 4096
_PIXEL_WKT, _LON_LAT_WKT = "polygonwkt_pix", "polygonwkt_geo"
_OTHER_WKT = _LON_LAT_WKT, "wkt", "geometry", "geom", "the_geom"
_SCENES = "imageid", "image_id", "image", "image_name", "image_path", "filename", "file_name"
_IMAGE_FILE = re.compile(r"\.(tiff?|png|jpe?g|jp2|bmp|webp|vrt)$", re.IGNORECASE)
_LIKE_A_SCENE = re.compile("image|img|file|path|tile|chip|scene", re.IGNORECASE)


def open_layer(source: Source) -> Layer:
    csv.field_size_limit(max(csv.field_size_limit(), MAX_CELL_CHARACTERS))
    with reading(source.path, csv.Error, EOFError, zlib.error), open_buffered(source.path) as file:
        content = gzip.open(file) if locations.suffix(source.path) == ".gz" else file  # noqa: SIM115
        lines = io.TextIOWrapper(content, "utf-8-sig", newline="")
        first = next((line for line in lines if line.strip(",;\t \r\n")), "")
        if "\0" in first:
            raise not_utf8(source.path)
        delimiter = max(",;\t", key=first.count)
        table = csv.reader(chain([first], lines), delimiter=delimiter, skipinitialspace=True, strict=True)
        names = [name.strip() for name in next(table)]
        return _load(source, names, (row for row in table if any(row)))


def _load(source: Source, names: list[str], table: Iterator[list[str]]) -> Layer:
    path = source.path
    wkt = find_column(source, names, "geometry_column", [_PIXEL_WKT])
    wkt = wkt or find_column(source, names, "geometry_column", _OTHER_WKT)
    spelt = {re.sub(r"[\s_-]", "", name.lower()): name for name in names}
    if not wkt and not all(side in spelt for side in BOX_SIDES):
        found = listing(map(repr, names))[:300]
        cause = f"its first row names no column of WKT, nor xmin, ymin, xmax and ymax, but {found}"
        raise InputError(path, cause, "start the file with the columns' names, or set `geometry_column`")
    shape_columns = [wkt] if wkt else [spelt[side] for side in BOX_SIDES]
    columns = pick_columns(source, names, _SCENES)
    needed = [*shape_columns, *columns.names]
    if twice := [name for name in needed if names.count(name) > 1]:
        raise InputError(path, f"it has two columns named {twice[0]!r}", "remove or rename one")

    lon_lat = wkt and (wkt.lower() == _LON_LAT_WKT or {"latitude", "longitude"} <= set(spelt))
    on_map = source.crs is not None and not is_none(source.crs)
    in_pixels = not on_map and (not wkt or wkt.lower() == _PIXEL_WKT)
    crs = chosen_crs(source, LON_LAT if lon_lat and not in_pixels else None)
    header = VectorHeader(crs, in_pixels=in_pixels, box_format=not wkt)

    def batches() -> Iterator[Rows]:
        first = 0
        opening: list[str] = []
        while batch := list(islice(table, _BATCH)):
            ids = np.arange(first, first + len(batch))
            first += len(batch)
            if set(map(len, batch)) != {len(names)}:
                _check_widths(path, batch, ids, len(names))
            cells = list(zip(*batch, strict=False))
            if in_pixels and not (columns.scene or source.scene_column):
                opening = opening or batch[0]
                _check_one_image(path, names, opening, cells)
            values = {name: objects(cells[names.index(name)]) for name in needed}
            rows = _wkt_rows(path, values[wkt], ids) if wkt else box_rows(path, values, shape_columns, ids)
            nulls = {
                name: np.where(values[name] == "", np.array(None), values[name]) for name in columns.tested
            }
            yield replace(rows, values=values | nulls)

    layer = load(source, header, columns, batches())
    files = [name for name in layer.header.scene_names or () if _IMAGE_FILE.search(name)]
    return replace(
        layer, header=replace(layer.header, scene_aliases=scene_aliases(zip(files, files, strict=True)))
    )


def _check_one_image(path: str, names: list[str], opening: list[str], cells: list[tuple[str, ...]]) -> None:
    """Pixels of several images, taken for one image's, would match each other."""
    for name, value, column in zip(names, opening, cells, strict=False):
        if (_LIKE_A_SCENE.search(name) or _IMAGE_FILE.search(value)) and (others := set(column) - {value}):
            cause = (
                f"its column {name!r} may name several images: {listing([value, *sorted(others)], 3)[:120]}"
            )
            fix = (
                f"set `scene_column: {name}` if it does, or `scene_column: none` if all rows are of one image"
            )
            raise InputError(path, cause, fix)


def _check_widths(path: str, batch: list[list[str]], ids: np.ndarray, width: int) -> None:
    for position, row in zip(ids, batch, strict=True):
        if len(row) < width or any(row[width:]):
            cause = (
                f"feature {position} has {len(row)} cells under {width} column names: {listing(row, 3)[:80]}"
            )
            raise InputError(path, cause, "put WKT in double quotes, and check that the file is whole")


def _wkt_rows(path: str, texts: np.ndarray, ids: np.ndarray) -> Rows:
    import shapely

    try:
        with np.errstate(invalid="ignore"):
            geometries = shapely.from_wkt(texts, on_invalid="fix")
    except NotImplementedError:
        raise InputError(path, "it holds curved geometries", STRAIGHTEN) from None
    if (broken := shapely.is_missing(geometries) & (texts != "")).any():
        cause = f"the geometry of feature {ids[broken][0]} is not WKT: {texts[broken][0][:60]!r}"
        raise InputError(path, cause, "write it as POLYGON ((x y, x y, ...)), or set `geometry_column`")
    return Rows(from_geos(geometries), ids, blank=shapely.is_empty(geometries))
