"""GeoParquet, with WKB or GeoArrow shapes, a row group at a time."""

import json
import threading
from collections.abc import Iterator, Sequence
from contextlib import contextmanager, suppress
from dataclasses import replace
from functools import cached_property
from itertools import chain
from typing import Any

import numpy as np
import pyarrow as pa
import pyarrow.parquet as pq

from scenescore.config.schema import Source
from scenescore.errors import InputError, listing
from scenescore.geometry.crs import LON_LAT
from scenescore.geometry.features import Features, concat_features
from scenescore.geometry.polygons import Bounds, starts_of
from scenescore.io import storage
from scenescore.io.crs import chosen_crs
from scenescore.io.paths import is_url
from scenescore.io.session import once
from scenescore.io.vector import indexed
from scenescore.io.vector.arrow import batch_values, binary_rows, nested_shapes
from scenescore.io.vector.boxes import may_meet
from scenescore.io.vector.cache import Cache
from scenescore.io.vector.columns import find_column, pick_columns
from scenescore.io.vector.header import Layer, VectorHeader
from scenescore.io.vector.loaded import Loaded, intersects_any, load
from scenescore.io.vector.points import PointSource
from scenescore.io.vector.read_errors import reading
from scenescore.io.vector.rows import (
    BATCH_ROWS,
    BOX_SIDES,
    Rows,
    as_asked,
    no_polygon,
    none_meets_where,
    require_polygon,
    to_features,
)
from scenescore.io.vector.spill_file import Slot, SpillFile
from scenescore.io.vector.table import PART_ROWS, Span, Table
from scenescore.tables import float_values, number_column

_NOWHERE = np.inf, np.inf, -np.inf, -np.inf
_PROBED_ROWS = 1024
ROW_GROUP_CACHE_BYTES = 384 << 20


def open_table(source: Source) -> Table:
    return _File(source)


def open_layer(source: Source) -> Layer:
    file = _File(source)
    header = VectorHeader(file.crs, count=file.metadata.num_rows)
    groups = range(file.metadata.num_row_groups)
    if not indexed.is_large(header, file.columns):
        return load(source, header, file.columns, file.rows(None, None))

    def batches() -> Iterator[Rows]:
        return (rows for group in groups for rows in file.group_rows(group, _PROBED_ROWS))

    later_rows = batches()
    first_rows = next(later_rows)
    require_polygon(source.path, chain([first_rows], later_rows))
    to_features(source, header, file.columns, first_rows)  # so that an error in a whole column shows at once
    return _RowGroups(
        file, replace(file.header, where_unmet=none_meets_where(source, file.columns, batches()))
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
        kind = "point" if isinstance(source, PointSource) else "polygon"
        if self.encoding not in ("wkb", kind, f"multi{kind}"):
            raise no_polygon(source.path)
        self.crs = chosen_crs(source, _stated_crs(self.geometry))
        fields = [name for name in names if name != column]
        self.columns = pick_columns(source, fields, sample=None if self.crs else self._first_row())
        self.groups = [self.metadata.row_group(group) for group in range(self.metadata.num_row_groups)]
        self.first_rows = starts_of(np.array([group.num_rows for group in self.groups], np.int64))

    @contextmanager
    def _open(self, whole_groups: bool = True) -> Iterator[pq.ParquetFile]:
        path = self.source.path
        with reading(path, pa.ArrowException, json.JSONDecodeError), storage.open_binary(path) as opened:
            yield pq.ParquetFile(
                opened, metadata=self.metadata, buffer_size=4 << 20, pre_buffer=whole_groups and is_url(path)
            )

    def _first_row(self) -> dict[str, Any]:
        with self._open() as file:
            texts = [field.name for field in file.schema_arrow if "string" in str(field.type)]
            batches = file.iter_batches(1, columns=texts, use_threads=False)
            return next((row for batch in batches for row in batch.to_pylist()), {})

    @cached_property
    def header(self) -> VectorHeader:
        return indexed.with_columns(
            VectorHeader(self.crs, self._extent(), self.metadata.num_rows), self.columns
        )

    def spans(self, boxes: np.ndarray | None) -> list[Span]:
        """Whole row groups, since one can't be entered midway."""
        spans: list[Span] = []
        held = PART_ROWS
        for group in np.flatnonzero(may_meet(self.bounds, boxes)).tolist():
            first, end = self.first_rows[group : group + 2].tolist()
            if held + end - first <= PART_ROWS * 1.25 and held < PART_ROWS:
                spans[-1], held = (spans[-1][0], end), held + end - first
            elif end > first:
                spans, held = [*spans, (first, end)], end - first
        return spans

    def rows(self, span: Span | None, boxes: np.ndarray | None) -> Iterator[Rows]:
        first, end = span or (0, self.metadata.num_rows)
        wanted = (self.first_rows[:-1] >= first) & (self.first_rows[:-1] < end)
        if boxes is not None:
            wanted &= may_meet(self.bounds, boxes)
        with self._open() as file:
            for group in np.flatnonzero(wanted).tolist():
                near = None if boxes is None else self._rows_near(file, group, boxes)
                if near is None or near.any():
                    yield from self._rows_of(file, group, BATCH_ROWS, near)

    def group_rows(self, group: int, batch_rows: int = BATCH_ROWS) -> Iterator[Rows]:
        with self._open() as file:
            yield from self._rows_of(file, group, batch_rows)

    def _rows_of(
        self, file: pq.ParquetFile, group: int, batch_rows: int, near: np.ndarray | None = None
    ) -> Iterator[Rows]:
        start, done, names = self.first_rows[group], 0, self.columns.names
        for batch in file.iter_batches(batch_rows, [group], [self.column, *names], use_threads=False):
            places = np.arange(len(batch))
            if near is not None:
                places = np.flatnonzero(near[done : done + len(batch)])
            ids, done = start + done + places, done + len(batch)
            if len(places) < len(batch):
                batch = batch.take(number_column(places))
            array, values = batch[self.column], batch_values(batch, names)
            if self.encoding == "wkb":
                yield as_asked(self.source, binary_rows(self.source.path, array, ids, values))
            else:
                yield Rows(nested_shapes(array, "point" in self.encoding), ids, values)
            if near is not None and not near[done:].any():
                return

    def _rows_near(self, file: pq.ParquetFile, group: int, boxes: np.ndarray) -> np.ndarray | None:
        """Which of a row group's rows meet a box, if a column has their bounds."""
        left, low, right, high = self.bounds[group]
        covers = (boxes[:, :2] <= (left, low)).all(axis=1) & (boxes[:, 2:] >= (right, high)).all(axis=1)
        if not self._covering or np.isnan(left) or covers.any():
            return None
        near = []
        for batch in file.iter_batches(BATCH_ROWS, [group], self._covering, use_threads=False):
            flat = pa.Table.from_batches([batch]).flatten()
            sides = [float_values(flat[side]) for side in self._covering]
            # Bounds in float32 may have been rounded inward.
            slack = 1e-7 * np.abs(self.bounds[group]).max() * (flat[self._covering[0]].type == pa.float32())
            near.append(may_meet(np.column_stack(sides), boxes + slack * np.array([-1, -1, 1, 1])))
        return np.concatenate(near) if near else None

    @cached_property
    def _covering(self) -> list[str]:
        """The columns of each row's bounds. Overture's early releases have them without saying so."""
        named = (self.geometry.get("covering") or {}).get("bbox") or {
            side: ("bbox", side) for side in BOX_SIDES
        }
        sides = [".".join(named.get(side) or ()) for side in BOX_SIDES]
        return sides if set(sides) <= set(self._leaves) else []

    @cached_property
    def _leaves(self) -> list[str]:
        return [self.metadata.schema.column(leaf).path for leaf in range(self.metadata.num_columns)]

    @cached_property
    def _first_extent(self) -> Bounds | None:
        """A tool that moves shapes may leave their stated bounds unchanged. The first rows then show it."""
        filled = np.flatnonzero(np.diff(self.first_rows))
        if not len(filled):
            return None
        with self._open(whole_groups=False) as file:
            return next(self._rows_of(file, int(filled[0]), _PROBED_ROWS)).shapes.extent

    @cached_property
    def bounds(self) -> np.ndarray:
        """Each row group's bounds by the footer's statistics, and NaN where it has none that hold."""
        bounds, leaves = np.full((len(self.groups), 4), np.nan), self._leaves
        geometry_leaves = [leaf for leaf in leaves if leaf.startswith(f"{self.column}.")]
        # GeoArrow's x and y are columns themselves.
        axes = [leaf for axis in (".x", ".y") for leaf in geometry_leaves if leaf.endswith(axis)]
        if len(sides := self._covering or 2 * axes) == 4:
            for row, group in zip(bounds, self.groups, strict=True):
                found = [group.column(leaves.index(side)).statistics for side in sides]
                if all(side is not None and side.has_min_max and not side.null_count for side in found):
                    row[:] = found[0].min, found[1].min, found[2].max, found[3].max
        if self._first_extent and _sticks_out(
            self._first_extent, bounds[np.argmax(np.diff(self.first_rows) > 0)]
        ):
            bounds[:] = np.nan
        return bounds

    def _extent(self) -> Bounds | None:
        if len(self.bounds) and not np.isnan(self.bounds).any():
            return _around(self.bounds)
        stated = tuple(self.geometry.get("bbox") or ())
        if len(stated) != 4 or not stated[0] <= stated[2]:
            return None
        return (
            None
            if self._first_extent and _sticks_out(self._first_extent, np.array(stated, float))
            else stated
        )

    def measured_bounds(self, group: int) -> Bounds:
        return _around(
            np.array([rows.shapes.extent or _NOWHERE for rows in self.group_rows(group)] or [_NOWHERE])
        )


class _RowGroups:
    """A large file, decoded at most twice and in bounded memory, however its rows are ordered.

    Recent row groups stay in memory, and one that is needed again later goes to a spill file.
    """

    def __init__(self, file: _File, header: VectorHeader) -> None:
        self._file, self._bounds = file, file.bounds.copy()
        self._locks = [threading.Lock() for _ in file.groups]
        self._token, self._decoded = object(), np.zeros(len(file.groups), bool)
        self._spill_file = once(SpillFile)
        self._slots: dict[int, Slot] = {}
        self.nbytes = 10 * file.metadata.serialized_size
        if (extent := header.extent) is None:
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
            [
                indexed.part_features(file.source, self.header, file.columns, rows)
                for rows in file.group_rows(group)
            ]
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
