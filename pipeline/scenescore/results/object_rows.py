"""A run's table of objects, a row group at a time, so that no reader needs memory for all of it."""

from collections.abc import Callable, Iterator
from functools import cached_property
from typing import Any

import numpy as np
import pyarrow as pa

from scenescore.geometry.geoparquet import table_crs
from scenescore.geometry.polygons import Shapes
from scenescore.io.vector.arrow import binary_shapes
from scenescore.results.bounds_column import BBOX
from scenescore.results.run_data import RunData
from scenescore.results.table_files import TableFile
from scenescore.tables import column_values, float_values, number_column


class ObjectGroup:
    """A row group. Each column is read when it is first needed."""

    def __init__(self, objects: "ObjectRows", number: int) -> None:
        self.number, self._objects = number, objects
        self._columns: dict[str, pa.Array] = {}

    def column(self, name: str) -> pa.Array:
        """Text may come as a dictionary."""
        if name not in self._columns:
            column = self._objects.tables.group("objects", self.number, [name], as_dictionaries=True)[name]
            self._columns[name] = column.chunk(0) if column.num_chunks == 1 else column.combine_chunks()
        return self._columns[name]

    def numbers(self, name: str, rows: np.ndarray) -> np.ndarray:
        """As floats, with NaN for null."""
        return float_values(self.column(name).take(number_column(rows)))

    def mapped(self, name: str, function: Callable[[str], Any], rows: np.ndarray | None = None) -> np.ndarray:
        """A function of each row's text, or 0 for null. It is called once for each distinct text."""
        column = self.column(name) if rows is None else self.column(name).take(number_column(rows))
        column = column if pa.types.is_dictionary(column.type) else column.dictionary_encode()
        values = np.array([function(text) for text in column.dictionary.to_pylist()] or [0])
        if not column.null_count:
            return values.take(column_values(column.indices))
        which = np.nan_to_num(float_values(column.indices), nan=-1).astype(np.intp)
        return np.append(values, np.zeros(1, values.dtype))[which]

    @cached_property
    def scene(self) -> np.ndarray:
        """Each row's position in `ObjectRows.scene_ids`."""
        return self.mapped("scene", self._objects.scene_numbers.__getitem__)

    @cached_property
    def bounds(self) -> list[np.ndarray]:
        """The columns xmin, ymin, xmax and ymax. Outlines are decoded only if no file stores those."""
        if self._objects.has_bounds:
            return [column_values(side) for side in self.column(BBOX).flatten()]
        return list(np.ascontiguousarray(_shapes(self.column("geometry")).bounds.T))

    def outline(self, row: int) -> Shapes:
        return _shapes(self.column("geometry").slice(row, 1))


class ObjectRows:
    def __init__(self, result: RunData, scene_ids: list[str] | None = None) -> None:
        """Scenes are numbered in the order of `scene_ids`, or else of the run."""
        self.tables, self.scene_ids = result.tables, scene_ids or result.scenes.ids
        self.scene_numbers = {name: number for number, name in enumerate(self.scene_ids)}
        stored = self.tables.stored["objects"]
        self.schema, self.crs = stored.schema, table_crs(stored)
        self.has_bounds = isinstance(stored, TableFile) and stored.has_bounds

    def groups(self) -> Iterator[ObjectGroup]:
        return (ObjectGroup(self, number) for number in self.tables.group_numbers("objects"))


def _shapes(wkb: pa.Array) -> Shapes:
    return binary_shapes("objects.parquet", wkb, np.arange(len(wkb)))
