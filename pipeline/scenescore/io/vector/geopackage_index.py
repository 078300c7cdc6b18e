"""Checks of a GeoPackage's spatial index and row count, which edits made without GDAL leave stale."""

from typing import Any

import numpy as np
import pyogrio

from scenescore.geometry.polygons import Bounds
from scenescore.io.vector.where import quoted

_SAMPLED_ROWS = 32


def count_rows(dataset: str, layer: str) -> int:
    return int(_first_row(dataset, f"SELECT count(*) FROM {quoted(layer)}")[0])


def id_span(dataset: str, info: dict[str, Any]) -> tuple[int, int]:
    table, key = quoted(info["layer_name"]), quoted(info["fid_column"])
    first, last = _first_row(
        dataset, f"SELECT (SELECT min({key}) FROM {table}), (SELECT max({key}) FROM {table})"
    )
    return int(first), int(last) + 1


def id_condition(info: dict[str, Any], span: tuple[int, int], ids: np.ndarray | None) -> str:
    """SQL that picks these ids, or without any the whole span."""
    key = quoted(info["fid_column"])
    if ids is None:
        return f"{key} BETWEEN {span[0]} AND {span[1] - 1}"
    return f"{key} IN ({','.join(map(str, ids.tolist()))})"


def ids_in(dataset: str, info: dict[str, Any], boxes: np.ndarray, span: tuple[int, int] | None) -> np.ndarray:
    """The rising ids of the span's features that the R-tree finds in one of the boxes."""
    if not len(boxes):
        return np.empty(0, np.int64)
    tree = quoted(f"rtree_{info['layer_name']}_{info['geometry_name']}")
    listed = ", ".join(
        f"({left!r}, {low!r}, {right!r}, {high!r})" for left, low, right, high in boxes.tolist()
    )
    within = f" AND r.id + 0 BETWEEN {span[0]} AND {span[1] - 1}" if span else ""
    # The ids come as text, since GDAL would guess a width for a computed number from the first row.
    sql = (
        f"SELECT ifnull(group_concat(r.id, ' '), ' ') FROM (VALUES {listed}) AS b CROSS JOIN {tree} AS r "
        "WHERE r.maxx >= b.column1 AND r.maxy >= b.column2 AND r.minx <= b.column3 AND r.miny <= b.column4"
    )
    return np.unique(np.array(_first_row(dataset, sql + within)[0].split(), np.int64))


def indexed_extent(dataset: str, info: dict[str, Any]) -> Bounds | None:
    """The layer's extent by its R-tree, or None if a query by box could miss a feature."""
    tree = f"rtree_{info['layer_name']}_{info['geometry_name']}"
    if not info["fid_column"] or _is_stale(dataset, info, tree):
        return None
    # The extent in the table of contents is often stale, so the tree's root node is read instead.
    root = f"SELECT hex(data) FROM {quoted(f'{tree}_node')} WHERE nodeno = 1"
    node = bytes.fromhex(_first_row(dataset, root)[0])
    cells = np.frombuffer(node, ">f4", 6 * int.from_bytes(node[2:4], "big"), 4).reshape(-1, 6)
    if not len(cells):
        return None
    left, right, low, high = cells[:, 2:].T  # the first eight bytes are an id
    return float(left.min()), float(low.min()), float(right.max()), float(high.max())


def _is_stale(dataset: str, info: dict[str, Any], tree: str) -> bool:
    """Whether the tree lacks a feature or has it in the wrong place.

    Comparing every row reads the whole file. A sample is enough if the tree lists every id and the
    triggers that keep it up to date are there.
    """
    table, key, shape = (quoted(info[name]) for name in ("layer_name", "fid_column", "geometry_name"))
    prefix = f"{tree}_update".replace("'", "''")
    first, last, triggers = _first_row(
        dataset,
        f"SELECT (SELECT ifnull(min({key}), 0) FROM {table}), (SELECT ifnull(max({key}), 0) FROM {table}), "
        f"(SELECT count(*) FROM sqlite_master WHERE type = 'trigger' AND instr(name, '{prefix}') = 1)",
    )
    in_range = f"SELECT count(*) FROM {quoted(f'{tree}_rowid')} WHERE rowid BETWEEN {first} AND {last}"
    listed = int(_first_row(dataset, in_range)[0])
    compared = "1"
    if triggers and (
        listed == int(last) - int(first) + 1 or listed == count_rows(dataset, info["layer_name"])
    ):
        sample = np.linspace(first, last, _SAMPLED_ROWS).astype(np.int64)
        compared = f"f.{key} IN ({', '.join(map(str, sample))})"
    misplaced = (
        f"SELECT 1 FROM {table} AS f LEFT JOIN {quoted(tree)} AS r ON r.id = f.{key} "
        f"WHERE {compared} AND NOT ST_IsEmpty(f.{shape}) AND (r.id IS NULL "
        f"OR r.minx > ST_MinX(f.{shape}) OR r.maxx < ST_MaxX(f.{shape}) "
        f"OR r.miny > ST_MinY(f.{shape}) OR r.maxy < ST_MaxY(f.{shape}))"
    )
    return bool(_first_row(dataset, f"SELECT EXISTS ({misplaced})")[0])


def _first_row(dataset: str, sql: str) -> list[Any]:
    return [column[0] for column in pyogrio.raw.read(dataset, sql=sql, read_geometry=False)[3]]
