"""The results by scene: an Arrow table with a row for each, and its mappings in summary.json."""

from collections.abc import Callable, Iterator, Mapping, Sequence
from functools import cached_property
from typing import Any, TypeVar

import numpy as np
import pyarrow as pa

from scenescore.config.loading import ROLES
from scenescore.config.schema import View
from scenescore.metrics import LabelOffset
from scenescore.results.flat import list_items
from scenescore.results.summary import TRUTH_KEYS, VIEWS, SceneResult
from scenescore.tables import (
    Column,
    nested_values,
    number_column,
    optional_text_column,
    struct_column,
    table_of,
)

# summary.json repeats up to this many scenes. Beyond that, dicts are made only of the rows that are asked
# for.
MOST_SCENES_IN_SUMMARY = 1000
_ROWS_AT_ONCE = 256
T = TypeVar("T")


class SceneRows:
    """scenes.parquet, in the order in which the scenes were scored."""

    def __init__(self, table: pa.Table) -> None:
        self.table = table

    def __len__(self) -> int:
        return len(self.table)

    @cached_property
    def ids(self) -> list[str]:
        return self.table["scene"].to_pylist()

    def results(self) -> Mapping[str, SceneResult]:
        """What the summary has under `scenes`."""
        return self._mapping(self._result_columns, _scene_result)

    def inputs(self) -> Mapping[str, dict[str, str]]:
        """Each scene's paths by role."""
        return self._mapping(["inputs"], _paths_by_role)

    def file_versions(self) -> dict[str, str | None]:
        return dict(zip(self.ids, self.table["files_version"].to_pylist(), strict=True))

    def values(self, column: str, *path: str) -> np.ndarray:
        """One metric of every scene as floats, with NaN for null. Under `at` it is the first threshold's."""
        return nested_values(self.table[column].combine_chunks(), *path)

    def listed(self, *path: str) -> list[Any]:
        """What each scene has under a path of keys and positions in lists, with None where it has nothing."""
        array = self.table[path[0]].combine_chunks() if path[0] in self.table.column_names else None
        for step in path[1:]:
            if array is not None and pa.types.is_list(array.type):
                array = {str(place): item for place, item in enumerate(list_items(array))}.get(step)
            elif array is not None and pa.types.is_struct(array.type):
                array = dict(zip((field.name for field in array.type), array.flatten(), strict=True)).get(
                    step
                )
            else:
                array = None
        return [None] * len(self) if array is None else array.to_pylist()

    def errors(self, view: str) -> tuple[np.ndarray, np.ndarray]:
        """Each scene's false positives plus misses at the first threshold, and its AP.

        The errors of fractions are summed, in whole pixels.
        """
        precision = self.values(view, *["at"] * (view == "object"), "average_precision")
        if view == "pixel" and any(row and row.get("fraction") for row in self.table[view][:1].to_pylist()):
            pixels = self.values(view, "truth_pixels") + self.values(view, "background_pixels")
            return self.values(view, "fraction", "mean_absolute_error") * pixels, precision
        return self.values(view, "at", "fp") + self.values(view, "at", "fn"), precision

    def worst(self, view: str, most: int) -> np.ndarray:
        """The positions of the scenes with the most errors. Among equals, a lower AP comes first."""
        errors, precision = self.errors(view)
        return np.lexsort((np.nan_to_num(precision, nan=1), -np.nan_to_num(errors)))[:most]

    def label_offsets(self, most: int) -> tuple[dict[str, LabelOffset], int, int]:
        """The largest offsets, with systematic ones first.

        Also returns how many scenes have an offset, and how many have a systematic one.
        """
        distance, systematic = (
            self.values("object", "label_offset", key) for key in ("distance", "systematic")
        )
        measured = np.flatnonzero(~np.isnan(distance))
        largest = measured[np.lexsort((-distance[measured], -systematic[measured]))[:most]]
        scenes: dict[str, Any] = self.at(largest)
        offsets = {name: scene["object"]["label_offset"] for name, scene in scenes.items()}
        return offsets, len(measured), int(np.nansum(systematic))

    def background_alarms(self, view: str) -> list[tuple[str, int]]:
        """The background scenes that aren't clean, with their false positives, worst first."""
        alarms = np.nan_to_num(self.values(view, "at", "fp")) * self.values("background")
        worst = np.argsort(-alarms, kind="stable")[: np.count_nonzero(alarms)]
        return [(self.ids[position], int(alarms[position])) for position in worst]

    def all_have(self, role: str) -> bool:
        """Whether every scene has an input in this role."""
        return not self.table["inputs"].combine_chunks().field(role).null_count

    def truths(self, view: str) -> dict[str, int]:
        """Each scene's buildings, or their pixels."""
        counts = self.values(view, TRUTH_KEYS[view]).astype(np.int64).tolist()
        return dict(zip(self.ids, counts, strict=True))

    def at(self, positions: np.ndarray) -> dict[str, SceneResult]:
        """The results of the scenes at these positions."""
        rows = self.table.select(["scene", *self._result_columns]).take(number_column(positions)).to_pylist()
        return {row["scene"]: _scene_result(row) for row in rows}

    @property
    def _result_columns(self) -> list[str]:
        return ["background", "clean", *(view for view in VIEWS if view in self.table.column_names)]

    def _mapping(self, columns: list[str], convert: Callable[[dict[str, Any]], T]) -> Mapping[str, T]:
        table = self.table.select(columns)
        if len(self) > MOST_SCENES_IN_SUMMARY:
            return _RowMapping(self.ids, table, convert)
        return dict(zip(self.ids, map(convert, table.to_pylist()), strict=True))


def scene_rows(
    ids: Sequence[str],
    is_background: np.ndarray,
    is_clean: pa.Array,
    metrics: Mapping[View, pa.Array],
    inputs: Sequence[Mapping[str, str]],
    versions: Sequence[str | None],
) -> SceneRows:
    columns: dict[str, Column] = {
        "scene": optional_text_column(ids),
        "background": is_background,
        "clean": is_clean,
        **{str(view): column for view, column in metrics.items()},
        "inputs": struct_column(
            {role: optional_text_column([paths.get(role) for paths in inputs]) for role in ROLES}
        ),
        "files_version": optional_text_column(versions),
    }
    return SceneRows(table_of(columns))


def _scene_result(row: dict[str, Any]) -> SceneResult:
    result: Any = {"background": row["background"], **({"clean": row["clean"]} if row["background"] else {})}
    return result | {view: row.get(view) for view in VIEWS}


def _paths_by_role(row: dict[str, Any]) -> dict[str, str]:
    return {role: path for role, path in row["inputs"].items() if path}


class _RowMapping(Mapping[str, T]):
    """A table's rows by scene id, each turned into Python values when it is asked for."""

    def __init__(self, ids: list[str], table: pa.Table, convert: Callable[[dict[str, Any]], T]) -> None:
        self._positions = {name: position for position, name in enumerate(ids)}
        self._table, self._convert = table, convert
        self._recent: tuple[int, list[dict[str, Any]]] = 0, []

    def __len__(self) -> int:
        return len(self._positions)

    def __iter__(self) -> Iterator[str]:
        return iter(self._positions)

    def __contains__(self, name: object) -> bool:
        return name in self._positions

    def __getitem__(self, name: str) -> T:
        position, (first, rows) = self._positions[name], self._recent
        if not 0 <= position - first < len(rows):
            # A caller that goes through the scenes in order gets them a batch at a time.
            count = _ROWS_AT_ONCE if position == first + len(rows) else 1
            first, rows = self._recent = position, self._table.slice(position, count).to_pylist()
        return self._convert(rows[position - first])

    def __repr__(self) -> str:
        return f"<a mapping of {len(self):,} scenes>"
