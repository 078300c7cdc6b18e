"""The `bbox` column of a large layer's file, by which a reader finds rows without decoding their outlines.

It is GeoParquet's covering. Like an index, it is no part of the table that the file holds.
"""

import json

import numpy as np
import pyarrow as pa

from scenescore.io.vector.arrow import byte_runs
from scenescore.jit import kernel
from scenescore.tables import number_column

BBOX, SIDES = "bbox", ("xmin", "ymin", "xmax", "ymax")
_FIELD = pa.field(BBOX, pa.struct([pa.field(side, pa.float64(), False) for side in SIDES]), False)


def is_layer(schema: pa.Schema) -> bool:
    return b"geo" in (schema.metadata or {})


def with_bounds(table: pa.Table) -> pa.Table:
    """A layer whose outlines `to_wkb` made, with the column."""
    chunks = []
    for chunk in table["geometry"].chunks:
        _fill_bounds(*byte_runs(chunk), bounds := np.empty((4, len(chunk))))
        chunks.append(pa.StructArray.from_arrays(list(map(number_column, bounds)), fields=list(_FIELD.type)))
    geo = json.loads(table.schema.metadata[b"geo"]) | {"version": "1.1.0"}
    geo["columns"]["geometry"]["covering"] = {"bbox": {side: [BBOX, side] for side in SIDES}}
    table = table.append_column(_FIELD, pa.chunked_array(chunks, _FIELD.type))
    return table.replace_schema_metadata(table.schema.metadata | {b"geo": json.dumps(geo)})


def without_bounds(schema: pa.Schema) -> pa.Schema:
    """The schema as it was before `with_bounds`."""
    if BBOX not in schema.names or not is_layer(schema):
        return schema
    geo = json.loads(schema.metadata[b"geo"]) | {"version": "1.0.0"}
    geo["columns"]["geometry"].pop("covering", None)
    return schema.remove(schema.names.index(BBOX)).with_metadata(schema.metadata | {b"geo": json.dumps(geo)})


@kernel
def _fill_bounds(data: np.ndarray, starts: np.ndarray, ends: np.ndarray, bounds: np.ndarray) -> None:
    """This reads the coordinates where they lie, and so takes a fraction of the time of `parse_wkb`."""

    def count(at: int) -> int:
        return data[at] | data[at + 1] << 8 | data[at + 2] << 16 | data[at + 3] << 24

    for row in range(len(starts)):
        left, low, right, high = np.inf, np.inf, -np.inf, -np.inf
        at = starts[row]
        if data[at + 1] == 1:  # a Point
            xy = data[at + 5 : at + 21].view(np.float64)
            left, low, right, high, at = xy[0], xy[1], xy[0], xy[1], ends[row]
        while at < ends[row]:
            rings = count(at + 5) if data[at + 1] == 3 else 0  # a MultiPolygon's parts follow its header
            at += 9
            for _ in range(rings):
                end = at + 4 + 16 * count(at)
                xy = data[at + 4 : end].view(np.float64)
                for i in range(len(xy) // 2):
                    x, y = xy[np.uint64(2 * i)], xy[np.uint64(2 * i + 1)]
                    left, right = x if x < left else left, x if x > right else right
                    low, high = y if y < low else low, y if y > high else high
                at = end
        bounds[0, row], bounds[1, row], bounds[2, row], bounds[3, row] = left, low, right, high
