"""Many files as one layer: its header, and the checks that its files are alike."""

from collections import defaultdict
from collections.abc import Hashable
from dataclasses import dataclass, replace
from functools import cached_property
from itertools import compress

import numpy as np

from scenescore.config.schema import Source
from scenescore.errors import InputError
from scenescore.geometry.grid import Georef, outline
from scenescore.geometry.polygons import Bounds
from scenescore.geometry.reproject import reproject
from scenescore.io import storage
from scenescore.io.crs import is_none
from scenescore.io.paths import suffix
from scenescore.io.session import once
from scenescore.io.vector.cache import Cache
from scenescore.io.vector.checks import unknown_score_advice
from scenescore.io.vector.formats import format_of, open_file, open_layer, open_table, reading_key
from scenescore.io.vector.header import Layer, VectorHeader
from scenescore.io.vector.loaded import Loaded, intersects_any
from scenescore.io.vector.read_errors import reading
from scenescore.io.vector.reprojection import check_degrees, search_boxes
from scenescore.io.vector.rows import meets_where, no_polygon
from scenescore.io.vector.shard_files import per_image_error, shard_paths
from scenescore.io.vector.streamed import Streamed
from scenescore.io.vector.text_files import first_bytes
from scenescore.io.versions import for_each_path

MOST_READ_BYTES = 16 << 20  # a layer up to this size is read for its header, which is then exact
_WITH_HEADERS = "geoparquet", "gpkg", "fgb", "shp"
_MOST_BLANK_BYTES = 512  # of a gzip file of no text, whose header may hold its name
_SAMPLED = 4  # files of the other formats that are opened, to estimate the rest by their size


@dataclass(frozen=True)
class Likeness:
    """What every shard of a layer has to share with its first."""

    path: str
    has_crs: bool
    has_scores: bool
    has_labels: bool
    unknown_score: str | None = None


@dataclass(frozen=True)
class Shard:
    source: Source
    header: VectorHeader | None  # None if it was not opened, or can't be. Whoever reads it reports that

    @property
    def extent(self) -> Bounds | None:
        """In its own coordinates, if all its shapes are known to lie within one."""
        return self.header.extent if self.header and not self.header.estimated else None

    @property
    def is_empty(self) -> bool:
        return self.header is not None and not (self.header.count or self.header.estimated)


@dataclass(frozen=True)
class Shards:
    header: VectorHeader
    files: tuple[Shard, ...]
    likeness: Likeness
    is_small: bool

    def near(self, georef: Georef, bounds: Bounds | None) -> list[int]:
        """The numbers of the shards that may hold a feature within the bounds."""
        meets = np.array([not shard.is_empty for shard in self.files])
        for crs, (numbers, extents) in self._extents.items():
            comparable = (crs is None) == (georef.crs is None)
            if bounds and comparable and (boxes := search_boxes(bounds, georef, Georef(crs), None)):
                meets[numbers] = intersects_any(extents, boxes)
        return np.flatnonzero(meets).tolist()

    def layer(self, number: int, by_box: bool) -> Layer:
        """A shard, opened. Of a large layer that is read by box, none stays in memory or is decoded twice."""
        source = self.files[number].source
        if self.is_small:
            layer = open_layer(source)
        elif by_box:
            layer = once(_shard_cache).get(reading_key(source), lambda: _put_away(source))
        else:
            layer = open_file(source)
        check_alike(source.path, layer.header, self.likeness)
        return layer

    @cached_property
    def _extents(self) -> dict[str | None, tuple[np.ndarray, np.ndarray]]:
        known = defaultdict(list)
        for number, shard in enumerate(self.files):
            if shard.header and shard.extent:
                known[shard.header.crs].append(number)
        return {
            crs: (np.array(numbers), np.array([self.files[number].extent for number in numbers]))
            for crs, numbers in known.items()
        }


def open_shards(source: Source) -> Shards:
    known, key = once(_opened), reading_key(source)
    if key not in known:
        known[key] = _open(source)
    return known[key]


def check_alike(path: str, header: VectorHeader, first: Likeness) -> None:
    """Refuse a shard that can't be part of one layer with the first."""
    if not header.count:
        return
    if header.scene_names is not None or header.scene_column:
        cause = f"its column {header.scene_column!r} names scenes, but it is read as part of one layer"
        raise InputError(path, cause, "put a placeholder such as `{part}` in place of the file's name")
    found = _likeness(path, header)
    for lacks, has in ((found, first), (first, found)):
        if lacks.unknown_score and has.has_scores:
            cause = f"its {lacks.unknown_score!r} is -1, for no score, unlike that of {has.path}"
            raise InputError(lacks.path, cause, unknown_score_advice(lacks.unknown_score))
    for what, here, there, fix in (
        ("a CRS", found.has_crs, first.has_crs, "set `crs` if all the files are in one"),
        ("scores", found.has_scores, first.has_scores, "set `score_column: none` to use no scores"),
        ("classes", found.has_labels, first.has_labels, "set `class_column: none` to use no classes"),
    ):
        if here != there:
            has, lacks = (found, first) if here else (first, found)
            raise InputError(lacks.path, f"it lacks {what}, unlike {has.path} of the same layer", fix)


def _shard_cache() -> Cache[Layer]:
    return Cache(budget=256 << 20, keep=6)


def _put_away(source: Source) -> Layer:
    layer = open_file(source)
    if not isinstance(layer, Loaded):
        return layer
    spilled = Streamed(source.path, layer.header, lambda: [layer.features])
    spilled.spill()
    return spilled


def _opened() -> dict[Hashable, Shards]:
    return {}


def _likeness(path: str, header: VectorHeader) -> Likeness:
    return Likeness(
        path, header.crs is not None, header.has_scores, header.class_column is not None, header.unknown_score
    )


def _open(source: Source) -> Shards:
    paths, passed_over = shard_paths(source)
    sources = {path: source.model_copy(update={"path": path}) for path in paths}
    sizes = dict(zip(paths, for_each_path(_size, paths), strict=True))
    is_small = sum(sizes.values()) <= MOST_READ_BYTES
    tiny = [path for path in paths if 0 < sizes[path] <= _MOST_BLANK_BYTES and suffix(path) == ".gz"]
    blank = dict.fromkeys(compress(tiny, for_each_path(lambda path: _is_blank(sources[path]), tiny)))

    def describe(path: str) -> VectorHeader | InputError:
        if path in blank:
            return VectorHeader()
        try:
            return open_layer(sources[path]).header if is_small else _stated_header(sources[path])
        except InputError as error:
            return error

    cheap = [path for path in paths if is_small or path in blank or format_of(sources[path]) in _WITH_HEADERS]
    found = dict(zip(cheap, for_each_path(describe, cheap), strict=True))
    sampled = 0
    for path in paths:
        if path not in found and sampled < _SAMPLED:
            found[path] = header = describe(path)
            sampled += isinstance(header, VectorHeader) and header.count > 0
    headers = {path: opened for path in paths if isinstance(opened := found.get(path), VectorHeader)}
    filled = {path: header for path, header in headers.items() if header.count}
    # A fault that no file is free of lies in the config, or leaves no work to keep.
    if not filled and (errors := [error for error in found.values() if isinstance(error, InputError)]):
        raise errors[0]
    first_path, first = next(iter((filled or headers).items()))
    likeness = _likeness(first_path, first)
    for path, header in filled.items():
        check_alike(path, header, likeness)
    vouched = is_none(source.crs) and is_none(source.scene_column) and not first.in_pixels
    if filled and first.crs is None and not vouched:
        raise per_image_error(source, first_path)

    if is_small:
        where_unmet = not filled and any(header.where_unmet for header in headers.values())
    else:
        with_text = (sources[path] for path in paths if path not in blank)
        where_unmet = bool(filled or source.where) and not any(map(_may_have_features, with_text))
        if where_unmet and not source.where:
            raise no_polygon(source.path)
    counted = sum(header.count for header in filled.values())
    unopened = sum(size for path, size in sizes.items() if path not in headers)
    header = VectorHeader(
        first.crs,
        _extent(list(filled.values()), first.crs),
        counted + counted * unopened // max(sum(map(sizes.__getitem__, filled)), 1),
        rows=sum(header.rows for header in headers.values()),
        box_format=first.box_format,
        score_column=first.score_column,
        class_column=first.class_column,
        where_unmet=where_unmet,
        estimated=len(headers) < len(paths) or any(header.estimated for header in filled.values()),
        shards=len(paths),
        shard_crss={header.crs: path for path, header in reversed(filled.items())},
        passed_over=passed_over | {"empty": tuple(blank)},
    )
    return Shards(
        header, tuple(Shard(sources[path], headers.get(path)) for path in paths), likeness, is_small
    )


def _size(path: str) -> int:
    try:
        with reading(path):
            return storage.size(path)
    except InputError:  # whoever reads it reports that
        return 0


def _is_blank(source: Source) -> bool:
    """Whether it is a whole gzip file of no lines, as Microsoft and Google write for an empty cell."""
    try:
        return format_of(source) in ("csv", "geojsonl") and not first_bytes(source.path, 1 << 20)
    except InputError:  # whoever reads it reports that
        return False


def _stated_header(source: Source) -> VectorHeader:
    table = open_table(source)
    if table is None or not table.header.count:  # a GeoPackage's count of 0 may be stale
        return open_file(source).header
    header = table.header
    if header.extent is None:
        batches = (rows.finite_extent for rows in table.rows(None, None))
        header = replace(header, extent=next(filter(None, batches), None), estimated=True)
    check_degrees(source.path, header.crs, header.extent)
    return header


def _may_have_features(source: Source) -> bool:
    """Whether a polygon meets `where`. Reading stops at the first that does."""
    try:
        if (table := open_table(source)) is None:
            return open_file(source).header.count > 0
        for rows in table.rows(None, None):
            kept = rows.keep(meets_where(source, table.columns, rows)) if source.where else rows
            if len(kept.shapes.xy):
                return True
    except InputError:  # whoever reads it reports that
        return True
    return False


def _extent(headers: list[VectorHeader], crs: str | None) -> Bounds | None:
    rings = [
        reproject(outline(header.extent), Georef(header.crs), Georef(crs))
        for header in headers
        if header.extent
    ]
    points = np.concatenate([np.empty((0, 2)), *rings])
    points = points[np.isfinite(points).all(axis=1)]
    return (*points.min(axis=0).tolist(), *points.max(axis=0).tolist()) if len(points) else None
