"""Arrow tables from NumPy columns. pyarrow's own constructors import pandas, which is slow to load."""

from collections.abc import Mapping, Sequence

import numpy as np
import pyarrow as pa


def number_column(values: np.ndarray, present: np.ndarray | None = None) -> pa.Array:
    """Null where `present` is false."""
    flags = None if present is None else pa.py_buffer(np.packbits(present, bitorder="little"))
    data = pa.py_buffer(np.ascontiguousarray(values))
    return pa.Array.from_buffers(pa.from_numpy_dtype(values.dtype), len(values), [flags, data])


def text_column(words: Sequence[str], which: np.ndarray) -> pa.Array:
    """words[which], null where `which` is negative."""
    encoded = [word.encode(errors="replace") for word in words]
    offsets = np.cumsum([0, *map(len, encoded)], dtype=np.int32)
    buffers = [None, pa.py_buffer(offsets), pa.py_buffer(b"".join(encoded))]
    positions = number_column(which.astype(np.int32), which >= 0)
    text = pa.DictionaryArray.from_arrays(
        positions, pa.Array.from_buffers(pa.string(), len(encoded), buffers)
    )
    return text.dictionary_decode()


def table_of(columns: Mapping[str, np.ndarray | pa.Array]) -> pa.Table:
    arrays = [number_column(one) if isinstance(one, np.ndarray) else one for one in columns.values()]
    return pa.Table.from_arrays(arrays, names=list(columns))
