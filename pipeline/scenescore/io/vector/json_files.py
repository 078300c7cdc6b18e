"""Decoding the long lists of JSON files a batch at a time, and the values in them."""

import re
from collections.abc import Iterator, Sequence
from functools import cache
from typing import Any

import msgspec
import numpy as np
from msgspec import Raw

from scenescore.errors import InputError
from scenescore.io.vector.columns import as_number, objects
from scenescore.io.vector.limits import MAX_JSON_BYTES, read_utf8
from scenescore.io.vector.read_errors import not_utf8

_BATCH = 4096  # small enough that the decoded objects are gone before the garbage collector walks them
_NOT_A_NUMBER = re.compile(rb'("(?:[^"\\]+|\\.)*+")|-?Infinity|NaN')


def read_json(path: str) -> bytes:
    return without_nan(read_utf8(path, MAX_JSON_BYTES))


def without_nan(data: bytes) -> bytes:
    """Python and GDAL write NaN and Infinity, which JSON lacks: they become null."""
    if (b"N" in data and b"NaN" in data) or (
        b"I" in data and b"Infinity" in data
    ):  # searching for a single byte is faster
        return _NOT_A_NUMBER.sub(lambda match: match[1] or b"null", data)
    return data


@cache
def _decoder(kind: Any) -> msgspec.json.Decoder:
    return msgspec.json.Decoder(kind)


def decode(path: str, data: bytes | memoryview | Raw, kind: Any, first: int | None = None) -> Any:
    """JSON as the given type. For a batch of features, `first` is the number of its first."""
    try:
        return _decoder(kind).decode(data)
    except msgspec.ValidationError as error:
        cause = f"it has an unexpected value: {error}"
        if first is not None and (found := re.fullmatch(r"(.*) - at `\$\[(\d+)\]\.?(.*)`", str(error))):
            cause = (
                f"feature {first + int(found[2])} is malformed: {found[1]} {found[3] and f'at `{found[3]}`'}"
            )
        raise InputError(path, cause.rstrip(), "correct it, or export the file again") from None
    except (msgspec.DecodeError, RecursionError) as error:
        if "UTF-8" in str(error):
            raise not_utf8(path) from None
        fix = "check that the file is whole; a file with a feature on each line needs `format: geojsonl`"
        raise InputError(path, f"it is not valid JSON: {error}", fix) from None


def decode_batches(
    path: str, items: Sequence[bytes | Raw], kind: Any, start: int = 0
) -> Iterator[tuple[int, list]]:
    """Each batch's first position, counted from `start`, and its items."""
    for first in range(0, len(items), _BATCH):
        yield (
            start + first,
            decode(path, b"[%b]" % b",".join(items[first : first + _BATCH]), list[kind], start + first),
        )


def value_columns(records: Sequence[dict[str, Any]]) -> dict[str, np.ndarray]:
    """A column for each key that has a value in some record."""
    keys = {key for record in records for key, value in record.items() if value is not None}
    return {key: objects(record.get(key) for record in records) for key in sorted(keys)}


def image_sizes(height: Any, width: Any) -> dict[str | None, tuple[int, int]]:
    """The sizes for the header of one image's file, which are empty unless both sides are stated."""
    rows, columns = as_number(height), as_number(width)
    return {None: (int(rows), int(columns))} if 1 <= rows < np.inf and 1 <= columns < np.inf else {}
