"""Arrow tables from NumPy columns. pyarrow's own ways import pandas or its compute module, which are slow."""

from collections.abc import Mapping, Sequence

import numpy as np
import pyarrow as pa

from scenescore.jit import kernel


def number_column(values: np.ndarray, present: np.ndarray | None = None) -> pa.Array:
    """Null where `present` is false."""
    flags = None if present is None else pa.py_buffer(np.packbits(present, bitorder="little"))
    data = pa.py_buffer(np.ascontiguousarray(values))
    return pa.Array.from_buffers(pa.from_numpy_dtype(values.dtype), len(values), [flags, data])


def text_column(words: Sequence[str], which: np.ndarray) -> pa.Array:
    """words[which], null where `which` is negative."""
    encoded = [word.encode(errors="replace") for word in words]
    starts = np.cumsum([0, *map(len, encoded)])
    which = which.astype(np.int64)
    offsets = np.zeros(len(which) + 1, np.int64)
    np.cumsum(np.append(np.diff(starts), 0)[np.maximum(which, -1)], out=offsets[1:])
    text = np.empty(offsets[-1], np.uint8)
    _spell(np.frombuffer(b"".join(encoded), np.uint8), starts, which, offsets, text)
    kind, width = (pa.string(), "i4") if len(text) < 2**31 else (pa.large_string(), "i8")
    buffers = np.packbits(which >= 0, bitorder="little"), offsets.astype(width), text
    return pa.Array.from_buffers(kind, len(which), list(map(pa.py_buffer, buffers)))


@kernel
def _spell(
    letters: np.ndarray, starts: np.ndarray, which: np.ndarray, offsets: np.ndarray, text: np.ndarray
) -> None:
    for row in range(len(which)):
        for i in range(offsets[row + 1] - offsets[row]):
            text[offsets[row] + i] = letters[starts[which[row]] + i]


def table_of(columns: Mapping[str, np.ndarray | pa.Array]) -> pa.Table:
    arrays = [number_column(one) if isinstance(one, np.ndarray) else one for one in columns.values()]
    return pa.Table.from_arrays(arrays, names=list(columns))
