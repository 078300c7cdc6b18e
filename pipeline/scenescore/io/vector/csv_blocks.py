"""The plain rows of a large CSV file of WKT, through Arrow's reader."""

from collections.abc import Collection, Sequence

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc
from pyarrow import csv

from scenescore.io.vector.arrow import attribute_values, offsets
from scenescore.io.vector.rows import Rows
from scenescore.io.vector.text_shapes import wkt_shapes


def plain_rows(
    block: bytes,
    first: int,
    delimiter: str,
    names: Sequence[str],
    wkt: str,
    texts: Collection[str],
    numbers: Collection[str],
) -> Rows | None:
    """None unless every row is a polygon with plain cells, which any reader would take the same way."""
    if block.count(b'"') % 2:  # it ends inside a cell
        return None
    places = {name: str(names.index(name)) for name in (wkt, *texts, *numbers)}
    try:
        table = csv.read_csv(
            pa.BufferReader(block),
            csv.ReadOptions(
                use_threads=False, block_size=len(block) + 1, column_names=list(map(str, range(len(names))))
            ),
            csv.ParseOptions(delimiter=delimiter),
            csv.ConvertOptions(
                column_types=dict.fromkeys(places.values(), pa.string()),
                include_columns=list(places.values()),
            ),
        )
        cells = {name: table[place].combine_chunks() for name, place in places.items()}
        shapes = cells.pop(wkt)
        # A blank cell is null only to `where`. Spaces are trimmed, and a leading zero makes a number text.
        for name, column in cells.items():
            pattern = "^( |0[0-9]|$)" if name in numbers else "^( |$)"
            if pc.any(pc.match_substring_regex(column, pattern)).as_py():
                return None
        values = {name: _numbers(cells[name]) if name in numbers else cells[name] for name in cells}
    except pa.ArrowInvalid:
        return None
    found = wkt_shapes(np.frombuffer(shapes.buffers()[2] or b"", np.uint8), offsets(shapes))
    if found is None:
        return None
    ids = np.arange(first, first + len(found))
    return Rows(found, ids, {name: attribute_values(array) for name, array in values.items()})


def _numbers(column: pa.Array) -> pa.Array:
    """A long id would lose digits as a float."""
    whole = pc.all(pc.ascii_is_decimal(column)).as_py()
    return column.cast(pa.int64() if whole else pa.float64())
