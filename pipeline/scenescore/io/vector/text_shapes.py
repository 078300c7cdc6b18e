"""Polygons from WKT or from GeoJSON's coordinates, a block of text at a time and without the GIL.

Only plain polygons in two dimensions are understood. For anything else the answer is None, and the caller
turns to its general reader. The kernels only find the numbers, and Arrow converts them exactly.
"""

import numpy as np
import pyarrow as pa

from scenescore.geometry.polygons import Shapes
from scenescore.jit import kernel
from scenescore.tables import column_values

# What the kernels count in `filled`, each in the array of that place in `starts`.
_NUMBERS, _RINGS, _PARTS, _SHAPES = range(4)
_Starts = tuple[np.ndarray, np.ndarray, np.ndarray, np.ndarray]
_SPACE, _COMMA, _COLON, _NEWLINE, _ZERO = b" ,:\n0"
_OPEN, _CLOSE, _OPEN_LIST, _CLOSE_LIST = b"()[]"
_IN_NUMBERS = np.isin(np.arange(256), list(b"0123456789.-+eE"))
_POLYGON, _MULTI, _KEY = (np.frombuffer(word, np.uint8) for word in (b"POLYGON", b"MULTI", b'"coordinates"'))


def wkt_shapes(text: np.ndarray, row_starts: np.ndarray) -> Shapes | None:
    """`text` is bytes, and `row_starts` has each row's offset in it and a closing entry."""
    digits, starts, filled = _room(len(text))
    return _shapes(digits, starts, filled) if _scan_wkt(text, row_starts, digits, *starts, filled) else None


def geojson_shapes(text: np.ndarray) -> tuple[Shapes, np.ndarray] | None:
    """The shape on each line, and the text in which each `coordinates` is replaced by its depth, 3 or 4."""
    (digits, starts, filled), rest = _room(len(text)), np.empty(len(text), np.uint8)
    length = _scan_geojson(text, rest, digits, *starts, filled)
    shapes = _shapes(digits, starts, filled) if length > 0 else None
    return None if shapes is None else (shapes, rest[:length])


def _room(length: int) -> tuple[np.ndarray, _Starts, np.ndarray]:
    """Enough for the densest text. Memory that is never written costs nothing."""
    numbers, rings, parts, shapes = (np.empty(length // least + 2, np.int64) for least in (2, 16, 16, 16))
    numbers[0] = rings[0] = parts[0] = shapes[0] = 0
    return np.empty(length, np.uint8), (numbers, rings, parts, shapes), np.zeros(4, np.int64)


def _shapes(digits: np.ndarray, starts: _Starts, filled: np.ndarray) -> Shapes | None:
    numbers, *levels = (level[: count + 1] for level, count in zip(starts, filled, strict=True))
    buffers = [None, pa.py_buffer(numbers), pa.py_buffer(digits)]
    try:
        xy = pa.Array.from_buffers(pa.large_string(), len(numbers) - 1, buffers).cast(pa.float64())
    except pa.ArrowInvalid:
        return None
    return Shapes(column_values(xy).astype(np.float64).reshape(-1, 2), *(level.copy() for level in levels))


@kernel
def _starts_with(text: np.ndarray, at: int, end: int, word: np.ndarray) -> bool:
    place = 0
    while place < len(word) and at + place < end and text[at + place] == word[place]:
        place += 1
    return place == len(word)


@kernel
def _scan_shape(
    text: np.ndarray,
    at: int,
    end: int,
    levels: int,
    is_json: bool,
    digits: np.ndarray,
    numbers: np.ndarray,
    rings: np.ndarray,
    parts: np.ndarray,
    shapes: np.ndarray,
    filled: np.ndarray,
) -> int:
    """Read the brackets that open at `at`, with the numbers `levels` deep. Returns their end, or -1."""
    opening, closing = (_OPEN_LIST, _CLOSE_LIST) if is_json else (_OPEN, _CLOSE)
    ring_depth = levels - is_json
    count, depth, in_vertex, wants_item = filled[_NUMBERS], 0, 0, True
    written = numbers[count]
    while at < end:
        letter = text[at]
        if _IN_NUMBERS[letter]:
            if depth != levels or not (wants_item or (in_vertex == 1 and not is_json)):
                return -1
            while at < end and _IN_NUMBERS[text[at]]:
                digits[written] = text[at]
                written, at = written + 1, at + 1
            count, in_vertex, wants_item = count + 1, in_vertex + 1, False
            numbers[count] = written
            continue
        at += 1
        if letter == _SPACE:
            continue
        if letter == opening and wants_item and depth < levels:
            depth += 1
            continue
        if wants_item or (letter != closing and letter != _COMMA):
            return -1
        if depth == levels and (letter == closing or not is_json):
            if in_vertex != 2:
                return -1
            in_vertex = 0
        if letter == _COMMA:
            wants_item = True
            continue
        if depth == ring_depth:
            if count // 2 - rings[filled[_RINGS]] < 4:
                return -1
            filled[_RINGS] += 1
            rings[filled[_RINGS]] = count // 2
        elif depth == ring_depth - 1:
            filled[_PARTS] += 1
            parts[filled[_PARTS]] = filled[_RINGS]
        depth -= 1
        if depth == 0:
            filled[_NUMBERS] = count
            filled[_SHAPES] += 1
            shapes[filled[_SHAPES]] = filled[_PARTS]
            return at
    return -1


@kernel
def _scan_wkt(
    text: np.ndarray,
    row_starts: np.ndarray,
    digits: np.ndarray,
    numbers: np.ndarray,
    rings: np.ndarray,
    parts: np.ndarray,
    shapes: np.ndarray,
    filled: np.ndarray,
) -> bool:
    for row in range(len(row_starts) - 1):
        at, end = row_starts[row], row_starts[row + 1]
        is_multi = _starts_with(text, at, end, _MULTI)
        at += is_multi * len(_MULTI)
        if not _starts_with(text, at, end, _POLYGON):
            return False
        at += len(_POLYGON)
        if (
            _scan_shape(text, at, end, 2 + is_multi, False, digits, numbers, rings, parts, shapes, filled)
            != end
        ):
            return False
    return True


@kernel
def _scan_geojson(
    text: np.ndarray,
    rest: np.ndarray,
    digits: np.ndarray,
    numbers: np.ndarray,
    rings: np.ndarray,
    parts: np.ndarray,
    shapes: np.ndarray,
    filled: np.ndarray,
) -> int:
    """Returns the length of `rest`, or -1. A line may have `coordinates` only once."""
    at, end, length, has_shape = 0, len(text), 0, False
    while at < end:
        letter = text[at]
        if (
            letter != _KEY[0]
            or at + 1 == end
            or text[at + 1] != _KEY[1]
            or not _starts_with(text, at, end, _KEY)
        ):
            has_shape &= letter != _NEWLINE
            rest[length] = letter
            at, length = at + 1, length + 1
            continue
        first, at = at, at + len(_KEY)
        while at < end and (text[at] == _SPACE or text[at] == _COLON):
            at += 1
        for place in range(first, at):
            rest[length] = text[place]
            length += 1
        levels, ahead = 0, at
        while ahead < end and (text[ahead] == _OPEN_LIST or text[ahead] == _SPACE):
            levels, ahead = levels + (text[ahead] == _OPEN_LIST), ahead + 1
        if has_shape or not 3 <= levels <= 4:
            return -1
        at = _scan_shape(text, at, end, levels, True, digits, numbers, rings, parts, shapes, filled)
        if at < 0:
            return -1
        rest[length] = _ZERO + levels
        length, has_shape = length + 1, True
    return length
