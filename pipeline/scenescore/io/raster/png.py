"""The structure and the pixels of a PNG file that is not interlaced."""

import struct
import zlib
from collections.abc import Iterator

import deflate
import numpy as np

from scenescore.io.raster.plain import NeedsGdal, Structure, check_decoded_size
from scenescore.jit import kernel

SIGNATURE = b"\x89PNG\r\n\x1a\n"
_BANDS = {0: 1, 2: 3, 3: 1, 4: 2, 6: 4}  # by colour type
_CHUNK_START = struct.Struct(">I4s")
_NONE, _SUB, _UP, _AVERAGE, _PAETH = range(5)


def structure(start: bytes, size: int) -> Structure:
    """All that precedes the pixels describes them. `start` is the start of a file of `size` bytes."""
    return Structure(start[: next(at for kind, at, _ in _chunks(start) if kind == b"IDAT")], None)


def decode(content: bytes) -> np.ndarray:
    """The stored values, as (bands, rows, columns)."""
    kind, width, height, bits, colour_type, methods = struct.unpack_from(">4sIIBB3s", content, 12)
    if kind != b"IHDR" or any(methods) or colour_type not in _BANDS or bits not in (1, 2, 4, 8, 16):
        raise NeedsGdal
    bands = _BANDS[colour_type]
    row_bytes = (width * bands * bits + 7) // 8
    check_decoded_size(height * width * bands * max(bits // 8, 1))
    filtered = deflate.zlib_decompress(_compressed(content), height * (row_bytes + 1))
    rows = np.empty((height + 1, row_bytes), np.uint8)
    rows[0] = 0  # the filters take the row above the first to be zeros
    lines = np.frombuffer(filtered, np.uint8).reshape(height, row_bytes + 1)
    if not _unfilter(lines, max(bands * bits // 8, 1), rows):
        raise NeedsGdal
    values = rows[1:]
    if bits == 16:
        values = values.view(">u2").astype(np.uint16)
    elif bits < 8:
        parts = [values >> shift & 2**bits - 1 for shift in range(8 - bits, -1, -bits)]
        values = np.stack(parts, axis=2).reshape(height, -1)[:, :width]
    return values.reshape(height, width, bands).transpose(2, 0, 1)


def _chunks(content: bytes) -> Iterator[tuple[bytes, int, int]]:
    """Each chunk's type, start and end. Going past the last raises `struct.error`."""
    start = len(SIGNATURE)
    while True:
        length, kind = _CHUNK_START.unpack_from(content, start)
        yield kind, start, start + length + 12
        start += length + 12


def _compressed(content: bytes) -> bytes:
    """The pixels' chunks joined. They must follow one another, and every checksum must hold."""
    parts, previous = list[bytes](), b""
    for kind, start, end in _chunks(content):
        if zlib.crc32(content[start + 4 : end - 4]).to_bytes(4) != content[end - 4 : end]:
            raise NeedsGdal
        if kind == b"IEND":
            break
        if kind == b"IDAT":
            if parts and previous != kind:
                raise NeedsGdal
            parts.append(content[start + 8 : end - 4])
        previous = kind
    return b"".join(parts)


@kernel
def _unfilter(lines: np.ndarray, step: int, rows: np.ndarray) -> bool:
    """Undo the filter that each line's first byte names, if PNG has it. A pixel is `step` bytes long."""
    for number in range(len(lines)):
        kind, line, above, row = lines[number, 0], lines[number, 1:], rows[number], rows[number + 1]
        if kind > _PAETH:
            return False
        if kind == _NONE:
            for i in range(len(row)):
                row[i] = line[i]
        elif kind == _UP:
            for i in range(len(row)):
                row[i] = line[i] + above[i]
        else:
            for first in range(step):
                left, corner, at = np.int64(0), np.int64(0), np.uint64(first)
                while at < np.uint64(len(row)):
                    up = np.int64(above[at])
                    if kind == _AVERAGE:
                        left = (left + up) >> 1
                    elif kind == _PAETH and up != corner:
                        to_left, to_up = abs(up - corner), abs(left - corner)
                        to_corner = abs(left + up - 2 * corner)
                        nearer = up if to_up <= to_corner else corner
                        left = left if to_left <= min(to_up, to_corner) else nearer
                    left, corner = (left + np.int64(line[at])) & 255, up
                    row[at] = left
                    at += np.uint64(step)
    return True
