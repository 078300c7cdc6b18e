"""Arrow tables from NumPy columns and back.

pyarrow's own conversions import pandas, which would add a fifth to the time of a small run.
"""

from collections.abc import Mapping, Sequence
from functools import cache
from itertools import chain
from types import NoneType, UnionType
from typing import (
    Any,
    TypeAlias,
    Union,
    get_args,
    get_origin,
    get_type_hints,
    is_typeddict,
)

import msgspec
import numpy as np
import pyarrow as pa

from scenescore.jit import kernel

Column: TypeAlias = np.ndarray | pa.Array
_ROWS_AT_ONCE = 1000
_LONGEST_LINE = 2**19  # Arrow's JSON reader refuses a row of a megabyte, such as a matrix of many classes
_SCALAR_TYPES = {bool: pa.bool_(), int: pa.int64(), float: pa.float64(), str: pa.string()}


def number_column(values: np.ndarray, present: np.ndarray | None = None) -> pa.Array:
    """Null where `present` is false."""
    data = _bits(values) if values.dtype == bool else pa.py_buffer(np.ascontiguousarray(values))
    flags = None if present is None else _bits(present)
    return pa.Array.from_buffers(pa.from_numpy_dtype(values.dtype), len(values), [flags, data])


def optional_column(values: np.ndarray | Sequence[float | None]) -> pa.Array:
    """Floats, null where they are NaN or None."""
    floats = np.asarray(values, np.float64).ravel()
    return number_column(floats, ~np.isnan(floats))


def struct_column(fields: Mapping[str, Any], present: np.ndarray | None = None) -> pa.Array:
    """A record in each row. A field of floats is null where it is NaN."""
    arrays = [
        field
        if isinstance(field, pa.Array)
        else optional_column(field)
        if field.dtype.kind == "f"
        else number_column(field.ravel())
        for field in fields.values()
    ]
    records = pa.StructArray.from_arrays(arrays, list(fields))
    if present is None:
        return records
    # Giving `from_arrays` a mask would import `pyarrow.compute`.
    return pa.Array.from_buffers(records.type, len(records), [_bits(present)], children=arrays)


def list_column(items: pa.Array, length: int) -> pa.Array:
    """Lists of one length, from all their items row by row."""
    return pa.ListArray.from_arrays(
        number_column(np.arange(0, len(items) + 1, length, dtype=np.int32)), items
    )


def records_column(rows: Sequence[Mapping[str, Any] | msgspec.Raw | None], kind: Any) -> pa.Array:
    """Dicts of a TypedDict `kind`, or their JSON. They have the optional keys that the first of them has."""
    from pyarrow import json

    schema = pa.schema([("row", _arrow_type(kind, _decoded(next(filter(None, rows), None))))])
    parsing, batches = json.ParseOptions(explicit_schema=schema, unexpected_field_behavior="error"), []
    for first in range(0, len(rows), _ROWS_AT_ONCE):
        lines = msgspec.json.Encoder().encode_lines(
            [{"row": row} for row in rows[first : first + _ROWS_AT_ONCE]]
        )
        if max(map(len, lines.splitlines())) > _LONGEST_LINE:
            batches.append(
                pa.array(list(map(_decoded, rows[first : first + _ROWS_AT_ONCE])), schema.field("row").type)
            )
            continue
        reading = json.ReadOptions(use_threads=False, block_size=min(len(lines) + 1, 2**31 - 1))
        batches += json.read_json(pa.BufferReader(lines), reading, parsing)["row"].chunks
    return pa.concat_arrays(batches)


def _decoded(row: Mapping[str, Any] | msgspec.Raw | None) -> Mapping[str, Any] | None:
    return msgspec.json.decode(row) if isinstance(row, msgspec.Raw) else row


def text_column(words: Sequence[str], which: np.ndarray) -> pa.Array:
    """words[which], null where `which` is negative."""
    encoded = [word.encode(errors="replace") for word in words]
    starts = np.fromiter(chain([0], map(len, encoded)), np.int64).cumsum()
    which = which.astype(np.int64)
    offsets = np.zeros(len(which) + 1, np.int64)
    np.cumsum(np.append(np.diff(starts), 0)[np.maximum(which, -1)], out=offsets[1:])
    text = np.empty(offsets[-1], np.uint8)
    _spell(np.frombuffer(b"".join(encoded), np.uint8), starts, which, offsets, text)
    kind, width = (pa.string(), "i4") if len(text) < 2**31 else (pa.large_string(), "i8")
    buffers = np.packbits(which >= 0, bitorder="little"), offsets.astype(width), text
    return pa.Array.from_buffers(kind, len(which), list(map(pa.py_buffer, buffers)))


def coded_column(words: Sequence[str], which: np.ndarray) -> pa.Array:
    """As `text_column`, but as a dictionary, which is smaller and quicker to write."""
    indices = number_column(which.astype(np.int32), which >= 0)
    return pa.DictionaryArray.from_arrays(indices, text_column(words, np.arange(len(words))), safe=False)


def optional_text_column(texts: Sequence[str | None]) -> pa.Array:
    """Null where a text is None."""
    words = [text for text in dict.fromkeys(texts) if text is not None]
    numbers = dict(zip([None, *words], range(-1, len(words)), strict=True))
    return text_column(words, np.fromiter(map(numbers.__getitem__, texts), np.int64, len(texts)))


def table_of(columns: Mapping[str, Column]) -> pa.Table:
    arrays = [
        number_column(column) if isinstance(column, np.ndarray) else column for column in columns.values()
    ]
    return pa.Table.from_arrays(arrays, names=list(columns))


def column_values(array: pa.Array) -> np.ndarray:
    """Numbers as they are; text, and any column with nulls, as Python objects."""
    kind = array.type
    if len(array) and not array.null_count and (pa.types.is_integer(kind) or pa.types.is_floating(kind)):
        dtype = np.dtype(f"{'f' if pa.types.is_floating(kind) else str(kind)[0]}{kind.byte_width}")
        return np.frombuffer(array.buffers()[1], dtype, len(array), array.offset * kind.byte_width)
    return np.fromiter(array.to_pylist(), object)


def float_values(column: pa.Array | pa.ChunkedArray) -> np.ndarray:
    """Numbers or booleans as floats, with NaN for null. Casting would import `pyarrow.compute`."""
    array = column.combine_chunks() if isinstance(column, pa.ChunkedArray) else column
    if array.null_count == len(array):
        return np.full(len(array), np.nan)
    validity, data = array.buffers()
    if pa.types.is_boolean(array.type):
        values = _flags(data, array).astype(np.float64)
    else:
        every = pa.Array.from_buffers(array.type, len(array), [None, data], offset=array.offset)
        values = column_values(every).astype(np.float64)
    if array.null_count:
        values[~_flags(validity, array)] = np.nan
    return values


def nested_values(array: pa.Array, *path: str) -> np.ndarray:
    """The floats under a path of fields, with a value for each row. Of a list they are its first item's."""
    rows = len(array)
    for name in path:
        array = array.flatten()[array.type.get_field_index(name)]
        if pa.types.is_list(array.type):
            ends = column_values(array.offsets)[[0, -1]]
            array = array.flatten() if array.null_count else array.values[ends[0] : ends[1]]
    return float_values(array)[:: len(array) // rows] if len(array) else np.full(rows, np.nan)


def codes(table: pa.Table, name: str) -> tuple[np.ndarray, list]:
    """Each row's position among a column's distinct values, and those values."""
    encoded = table[name].combine_chunks().dictionary_encode(null_encoding="encode")
    return column_values(encoded.indices).astype(np.int32), encoded.dictionary.to_pylist()


def _bits(flags: np.ndarray) -> pa.Buffer:
    return pa.py_buffer(np.packbits(flags, bitorder="little"))


def _flags(bits: pa.Buffer, array: pa.Array) -> np.ndarray:
    """The array's part of a bitmap."""
    skipped = array.offset % 8
    packed = np.frombuffer(bits, np.uint8, offset=array.offset // 8)
    return np.unpackbits(packed, count=skipped + len(array), bitorder="little")[skipped:].view(bool)


def _arrow_type(hint: Any, sample: Any) -> pa.DataType:
    origin, arguments = get_origin(hint), get_args(hint)
    if is_typeddict(hint):
        keys = {
            key: inner
            for key, inner in _keys_of(hint).items()
            if key in hint.__required_keys__ or key in (sample or ())
        }
        return pa.struct([(key, _arrow_type(inner, (sample or {}).get(key))) for key, inner in keys.items()])
    if origin is list:
        return pa.list_(_arrow_type(arguments[0], sample[0] if sample else None))
    if origin in (Union, UnionType):
        return _arrow_type(next(inner for inner in arguments if inner is not NoneType), sample)
    return _SCALAR_TYPES[hint]


_keys_of = cache(get_type_hints)


@kernel
def _spell(
    letters: np.ndarray, starts: np.ndarray, which: np.ndarray, offsets: np.ndarray, text: np.ndarray
) -> None:
    for row in range(len(which)):
        for i in range(offsets[row + 1] - offsets[row]):
            text[offsets[row] + i] = letters[starts[which[row]] + i]
