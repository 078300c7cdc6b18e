"""A GeoPackage's spatial index and row count, and checks of both, as edits without GDAL leave them stale."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass
from functools import cached_property
from typing import Any

import numpy as np

from scenescore.geometry.polygons import Bounds
from scenescore.io.vector.table import Span
from scenescore.io.vector.where import quoted

_SAMPLED_ROWS = 32


@dataclass(frozen=True)
class GeoPackageIndex:
    first_row: Callable[[str], Sequence[Any]]  # runs SQL, in which GeoPackage's `ST_` functions are known
    layer: str
    key_column: str
    shape_column: str

    @property
    def tree(self) -> str:
        return f"rtree_{self.layer}_{self.shape_column}"

    @cached_property
    def row_count(self) -> int:
        """This reads the whole table."""
        return int(self.first_row(f"SELECT count(*) FROM {quoted(self.layer)}")[0])

    @cached_property
    def id_span(self) -> Span:
        table, key = quoted(self.layer), quoted(self.key_column)
        ends = (f"(SELECT ifnull({end}({key}), 0) FROM {table})" for end in ("min", "max"))
        first, last = self.first_row(f"SELECT {', '.join(ends)}")
        return int(first), int(last) + 1

    @cached_property
    def maintained_rows(self) -> int | None:
        """The number of rows, if the tree lists them all and has the triggers that keep it up to date."""
        (first, end), prefix = self.id_span, f"{self.tree}_update".replace("'", "''")
        triggers, listed = self.first_row(
            "SELECT (SELECT count(*) FROM sqlite_master "
            f"WHERE type = 'trigger' AND instr(name, '{prefix}') = 1), "
            f"(SELECT count(*) FROM {quoted(f'{self.tree}_rowid')} WHERE rowid BETWEEN {first} AND {end - 1})"
        )
        return int(listed) if triggers and (listed == end - first or listed == self.row_count) else None

    def id_condition(self, span: Span, ids: np.ndarray | None = None) -> str:
        """SQL that picks these ids, or without any the whole span."""
        key = quoted(self.key_column)
        if ids is None:
            return f"{key} BETWEEN {span[0]} AND {span[1] - 1}"
        return f"{key} IN ({','.join(map(str, ids.tolist()))})"

    def ids_in(self, boxes: np.ndarray, span: Span | None) -> np.ndarray:
        """The rising ids of the span's features that the tree finds in one of the boxes."""
        if not len(boxes):
            return np.empty(0, np.int64)
        listed = ", ".join(repr(tuple(box)) for box in np.nan_to_num(boxes).tolist())
        within = f" AND r.id + 0 BETWEEN {span[0]} AND {span[1] - 1}" if span else ""
        # The ids come as text, since GDAL would guess a width for a computed number from the first row.
        sql = (
            f"SELECT ifnull(group_concat(r.id), ' ') FROM (VALUES {listed}) AS b "
            f"CROSS JOIN {quoted(self.tree)} AS r WHERE r.maxx >= b.column1 "
            "AND r.maxy >= b.column2 AND r.minx <= b.column3 AND r.miny <= b.column4"
        )
        ids = np.sort(integers(self.first_row(sql + within)[0].strip()))
        return np.append(ids[:1], ids[1:][ids[1:] != ids[:-1]])

    def extent(self) -> Bounds | None:
        """The layer's extent by its tree, or None if a query by box could miss a feature."""
        if not self.key_column or self._is_stale():
            return None
        # The extent in the table of contents is often stale, so the tree's root node is read instead.
        root = f"SELECT hex(data) FROM {quoted(f'{self.tree}_node')} WHERE nodeno = 1"
        node = bytes.fromhex(self.first_row(root)[0])
        cells = np.frombuffer(node, ">f4", 6 * int.from_bytes(node[2:4], "big"), 4).reshape(-1, 6)
        if not len(cells):
            return None
        left, right, low, high = cells[:, 2:].T  # the first eight bytes are an id
        return float(left.min()), float(low.min()), float(right.max()), float(high.max())

    def _is_stale(self) -> bool:
        """Whether the tree lacks a feature or has it in the wrong place.

        Comparing every row reads the whole file, so a sample stands for a tree that is maintained.
        """
        table, key, shape = map(quoted, (self.layer, self.key_column, self.shape_column))
        compared = "1"
        if self.maintained_rows is not None:
            sample = np.linspace(self.id_span[0], self.id_span[1] - 1, _SAMPLED_ROWS).astype(np.int64)
            compared = f"f.{key} IN ({', '.join(map(str, sample))})"
        misplaced = (
            f"SELECT 1 FROM {table} AS f LEFT JOIN {quoted(self.tree)} AS r ON r.id = f.{key} "
            f"WHERE {compared} AND NOT ST_IsEmpty(f.{shape}) AND (r.id IS NULL "
            f"OR r.minx > ST_MinX(f.{shape}) OR r.maxx < ST_MaxX(f.{shape}) "
            f"OR r.miny > ST_MinY(f.{shape}) OR r.maxy < ST_MaxY(f.{shape}))"
        )
        return bool(self.first_row(f"SELECT EXISTS ({misplaced})")[0])


def integers(text: str | None) -> np.ndarray:
    """What `group_concat` joined."""
    return np.fromstring(text or "", np.int64, sep=",")
