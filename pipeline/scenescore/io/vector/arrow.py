"""Arrow arrays as numpy arrays and shapes. Buffers are read directly, as `to_numpy` imports pandas."""

from collections.abc import Iterable

import numpy as np
import pyarrow as pa

from scenescore.geometry.points import point_shapes
from scenescore.geometry.polygons import Shapes, with_replaced
from scenescore.io.vector.rows import Rows, shapes_from_lengths, wkb_rows
from scenescore.tables import column_values

_FEWEST_ENCODED = 4096  # rows; for fewer, loading Arrow's compute functions costs more than it saves


def batch_values(batch: pa.RecordBatch, names: Iterable[str]) -> dict[str, np.ndarray]:
    return {name: attribute_values(batch[name]) for name in names}


def attribute_values(array: pa.Array) -> np.ndarray:
    """As `column_values`, making an object for each distinct text and not for each row."""
    kind = array.type
    if len(array) < _FEWEST_ENCODED or kind not in (pa.string(), pa.large_string(), pa.bool_()):
        return column_values(array)
    encoded = array.dictionary_encode(null_encoding="encode")
    return column_values(encoded.dictionary)[column_values(encoded.indices)]


def storage(array: pa.Array) -> pa.Array:
    return array.storage if isinstance(array, pa.ExtensionArray) else array


def offsets(array: pa.Array) -> np.ndarray:
    """Where each value of a binary or list array starts, and the last one's end."""
    if not len(array):
        return np.zeros(1, np.int64)
    size = 8 if pa.types.is_large_binary(array.type) or pa.types.is_large_list(array.type) else 4
    return np.frombuffer(array.buffers()[1], f"i{size}", len(array) + 1, array.offset * size).astype(np.int64)


def binary_shapes(path: str, array: pa.Array, ids: np.ndarray) -> Shapes:
    """Shapes from a column of WKB, in which some may be points."""
    rows = wkb_rows(path, byte_runs(array), ids, {})
    if rows.points is None:
        return rows.shapes
    points = np.flatnonzero(np.diff(rows.points.shape_starts))
    return with_replaced(rows.shapes, points, rows.points.take(points))


def binary_rows(path: str, array: pa.Array, ids: np.ndarray, values: dict[str, np.ndarray]) -> Rows:
    return wkb_rows(path, byte_runs(array), ids, values)


def byte_runs(array: pa.Array) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
    array = storage(array)
    if not (pa.types.is_binary(array.type) or pa.types.is_large_binary(array.type)):
        array = array.cast(pa.large_binary())
    starts = offsets(array)
    data = np.frombuffer(array.buffers()[2] or b"", np.uint8)[starts[0] : starts[-1]]
    return data, starts[:-1] - starts[0], starts[1:] - starts[0]


def nested_shapes(array: pa.Array, points: bool = False) -> Shapes:
    """Shapes from a column of GeoArrow polygons or multipolygons, or else of points or multipoints."""
    array, lengths = storage(array), []
    while pa.types.is_list(array.type) or pa.types.is_large_list(array.type):
        starts = offsets(array)
        lengths.append(np.diff(starts))
        array = array.values[starts[0] : starts[-1]]
    if len(lengths) not in ((0, 1) if points else (2, 3)) or not pa.types.is_struct(array.type):
        raise pa.ArrowTypeError("its geometry column is not laid out as its metadata says")
    xy = np.column_stack([column_values(array.field(axis)).astype(np.float64) for axis in (0, 1)])
    if points and lengths:
        return point_shapes(xy, lengths[0])
    if points:
        present = column_values(array.is_valid()).astype(bool) & ~np.isnan(xy).all(
            axis=1
        )  # an empty point is NaN
        return point_shapes(xy[present], present)
    if len(lengths) == 2:
        lengths.insert(0, np.ones_like(lengths[0]))
    return shapes_from_lengths(xy, *reversed(lengths))
