"""GeoParquet, with WKB or GeoArrow shapes, a row group at a time."""

import json
import threading
from collections.abc import Iterator, Sequence
from contextlib import contextmanager, suppress
from dataclasses import replace
from itertools import chain
from typing import Any

import numpy as np
import pyarrow as pa
import pyarrow.parquet as pq

from scenescore.config.schema import Source
from scenescore.errors import InputError, listing
from scenescore.geometry.features import Features, concat_features
from scenescore.geometry.polygons import Bounds, starts_of
from scenescore.io import storage
from scenescore.io.crs import chosen_crs
from scenescore.io.paths import is_url
from scenescore.io.session import once
from scenescore.io.vector import indexed
from scenescore.io.vector.arrow import batch_values, binary_rows, nested_shapes
from scenescore.io.vector.cache import Cache
from scenescore.io.vector.columns import find_column, pick_columns
from scenescore.io.vector.header import LON_LAT, Layer, VectorHeader
from scenescore.io.vector.loaded import Loaded, intersects_any, load
from scenescore.io.vector.read_errors import reading
from scenescore.io.vector.rows import (
    BATCH_ROWS,
    BOX_SIDES,
    Rows,
    no_polygon,
    none_meets_where,
    require_polygon,
    to_features,
)
from scenescore.io.vector.spill_file import Slot, SpillFile

_NOWHERE = np.inf, np.inf, -np.inf, -np.inf
ROW_GROUP_CACHE_BYTES = 384 << 20


def open_layer(source: Source) -> Layer:
    file = _File(source)
    header = VectorHeader(file.crs, count=file.metadata.num_rows)
    groups = range(file.metadata.num_row_groups)
    if header.count <= indexed.MOST_LOADED or file.columns.scene or file.columns.possible_scenes:
        return load(source, header, file.columns, (rows for group in groups for rows in file.rows(group)))

    def batches() -> Iterator[Rows]:
        return (rows for group in groups for rows in file.rows(group, indexed.PROBED_ROWS * 16))

    later_rows = batches()
    first_rows = next(later_rows)
    require_polygon(source.path, chain([first_rows], later_rows))
    to_features(source, header, file.columns, first_rows)  # so that an error in a whole column shows at once
    header = replace(header, name_columns=file.columns.name_columns)
    unmet = none_meets_where(source, file.columns, batches())
    return _RowGroups(
        file, replace(header, score_column=file.columns.score, where_unmet=unmet), first_rows.shapes.extent
    )


class _File:
    """The footer, and the means to read a row group. Each read opens the file for itself."""

    def __init__(self, source: Source) -> None:
        self.source = source
        self.metadata: Any = None
        with self._open() as file:
            self.metadata, names = file.metadata, file.schema_arrow.names
            geo = json.loads((file.metadata.metadata or {}).get(b"geo", "{}"))
            described = _typed_columns(self.metadata) | (geo.get("columns") or {})
        only = next(iter(described)) if len(described) == 1 else "geometry"
        usual = str(geo.get("primary_column") or only).lower()
        column = find_column(source, names, "geometry_column", [usual])
        if column is None:
            fix = f"write it as GeoParquet, or set `geometry_column` to one of {listing(names, 30)}"
            raise InputError(source.path, "it has no geometry column", fix)
        self.column, self.geometry = column, described.get(column, {"crs": None})
        self.encoding = (self.geometry.get("encoding") or "WKB").lower()
        if self.encoding not in ("wkb", "polygon", "multipolygon"):
            raise no_polygon(source.path)
        self.crs = chosen_crs(source, _stated_crs(self.geometry))
        fields = [name for name in names if name != column]
        self.columns = pick_columns(source, fields, sample=None if self.crs else self._first_row())
        self.groups = [self.metadata.row_group(group) for group in range(self.metadata.num_row_groups)]
        self.first_rows = starts_of(np.array([group.num_rows for group in self.groups], np.int64))

    @contextmanager
    def _open(self) -> Iterator[pq.ParquetFile]:
        path = self.source.path
        with reading(path, pa.ArrowException, json.JSONDecodeError), storage.open_binary(path) as opened:
            yield pq.ParquetFile(opened, metadata=self.metadata, buffer_size=4 << 20, pre_buffer=is_url(path))

    def _first_row(self) -> dict[str, Any]:
        with self._open() as file:
            texts = [field.name for field in file.schema_arrow if "string" in str(field.type)]
            batches = file.iter_batches(1, columns=texts, use_threads=False)
            return next((row for batch in batches for row in batch.to_pylist()), {})

    def rows(self, group: int, batch_rows: int = BATCH_ROWS) -> Iterator[Rows]:
        first, names = self.first_rows[group], self.columns.names
        with self._open() as file:
            for batch in file.iter_batches(batch_rows, [group], [self.column, *names], use_threads=False):
                ids = np.arange(first, first + len(batch))
                first += len(batch)
                array, values = batch[self.column], batch_values(batch, names)
                if self.encoding == "wkb":
                    yield binary_rows(self.source.path, array, ids, values)
                else:
                    yield Rows(nested_shapes(array), ids, values)

    def stated_bounds(self) -> np.ndarray:
        """Each row group's bounds by the footer's statistics, and NaN where it has none."""
        bounds = np.full((len(self.groups), 4), np.nan)
        leaves = [self.metadata.schema.column(leaf).path for leaf in range(self.metadata.num_columns)]
        geometry_leaves = [leaf for leaf in leaves if leaf.startswith(f"{self.column}.")]
        if covering := (self.geometry.get("covering") or {}).get("bbox"):
            sides = [".".join(covering.get(side) or ()) for side in BOX_SIDES]
        else:  # GeoArrow's x and y are columns themselves
            sides = 2 * [leaf for axis in (".x", ".y") for leaf in geometry_leaves if leaf.endswith(axis)]
        if len(sides) == 4 and set(sides) <= set(leaves):
            for row, group in zip(bounds, self.groups, strict=True):
                found = [group.column(leaves.index(side)).statistics for side in sides]
                if all(side is not None and side.has_min_max and not side.null_count for side in found):
                    row[:] = found[0].min, found[1].min, found[2].max, found[3].max
        return bounds

    def measured_bounds(self, group: int) -> Bounds:
        return _around(np.array([rows.shapes.extent or _NOWHERE for rows in self.rows(group)] or [_NOWHERE]))


class _RowGroups:
    """A large file. Recent row groups stay in memory, and one that is needed again later goes to a spill
    file.

    So however its rows are ordered, the file is decoded at most twice, in bounded memory.
    """

    def __init__(self, file: _File, header: VectorHeader, first_extent: Bounds | None) -> None:
        self._file, self._bounds = file, file.stated_bounds()
        self._locks = [threading.Lock() for _ in file.groups]
        self._token, self._decoded = object(), np.zeros(len(file.groups), bool)
        self._spill_file = SpillFile()
        self._slots: dict[int, Slot] = {}
        self.nbytes = 10 * file.metadata.serialized_size
        extent = tuple(file.geometry.get("bbox") or ())
        # A tool that moves shapes may leave their stated bounds unchanged. The first rows then lie outside
        # them.
        if first_extent and _sticks_out(first_extent, self._bounds[np.argmax(np.diff(file.first_rows) > 0)]):
            self._bounds[:], extent = np.nan, ()
        if first_extent and len(extent) == 4 and _sticks_out(first_extent, np.array(extent, np.float64)):
            extent = ()
        if len(extent) != 4 or not extent[0] <= extent[2] or not np.isnan(self._bounds).any():
            for group in range(len(file.groups)):
                self._learn_bounds(group)
            extent = _around(self._bounds)
        self.header = replace(header, extent=extent)

    def select(self, boxes: Sequence[Bounds] | None) -> Features:
        if boxes is None:
            return concat_features([self._decode(group) for group in range(len(self._locks))])
        for group in np.flatnonzero(np.isnan(self._bounds[:, 0])).tolist():
            self._learn_bounds(group)
        groups = np.flatnonzero(intersects_any(self._bounds, boxes)).tolist()
        return indexed.in_file_order([self._select_in(group, boxes) for group in groups])

    def _learn_bounds(self, group: int) -> None:
        with self._locks[group]:
            if np.isnan(self._bounds[group, 0]):
                self._bounds[group] = self._file.measured_bounds(group)

    def _select_in(self, group: int, boxes: Sequence[Bounds]) -> Features:
        with self._locks[group]:
            if group not in self._slots:
                return (
                    once(_row_group_cache).get((self._token, group), lambda: self._load(group)).select(boxes)
                )
        return self._spill_file.fetch(self._slots[group], boxes)

    def _load(self, group: int) -> Loaded:
        features = self._decode(group)
        if self._decoded[group] and len(features):
            with suppress(OSError):  # with no room on disk, it is decoded again
                self._slots[group] = self._spill_file.put(features)
        self._decoded[group] = True
        return Loaded(self.header, features)

    def _decode(self, group: int) -> Features:
        file = self._file
        return concat_features(
            [indexed.part_features(file.source, self.header, file.columns, rows) for rows in file.rows(group)]
        )


def _around(bounds: np.ndarray) -> Bounds:
    left, low, right, high = bounds.T
    return float(left.min()), float(low.min()), float(right.max()), float(high.max())


def _sticks_out(inner: Bounds, outer: np.ndarray) -> bool:
    slack = 1e-6 * np.abs(inner).max()  # bounds are often stored as float32
    return bool((outer[:2] - slack > inner[:2]).any() or (outer[2:] + slack < inner[2:]).any())


def _typed_columns(metadata: pq.FileMetaData) -> dict[str, dict[str, Any]]:
    """The columns of Parquet's own GEOMETRY and GEOGRAPHY types, described as the `geo` key would."""
    described = {}
    for column in map(metadata.schema.column, range(metadata.num_columns)):
        if column.logical_type.type in ("GEOMETRY", "GEOGRAPHY"):
            crs = json.loads(column.logical_type.to_json()).get("crs") or LON_LAT
            if crs.startswith("projjson:"):  # it names a key of the file's metadata
                crs = (
                    (metadata.metadata or {})
                    .get(crs.removeprefix("projjson:").encode(), crs.encode())
                    .decode()
                )
            if (code := crs.removeprefix("srid:")).isdecimal():
                crs = f"EPSG:{code}" if int(code) else None
            described[column.path] = {"crs": json.loads(crs) if crs and crs.startswith("{") else crs}
    return described


def _stated_crs(geometry: dict[str, Any]) -> str | None:
    match geometry.get("crs", LON_LAT):
        case {"id": {"authority": "OGC", "code": "CRS84"}}:
            return LON_LAT
        case {"id": {"authority": "EPSG", "code": code}}:
            return f"EPSG:{code}"
        case dict(definition):
            return json.dumps(definition)
        case other:
            return other


def _row_group_cache() -> Cache[Loaded]:
    return Cache(ROW_GROUP_CACHE_BYTES, keep=1)
