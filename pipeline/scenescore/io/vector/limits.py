"""Size limits, which lie far above real use and refuse an absurd input before work is spent on it."""

import codecs
import gzip
import io
import zlib
from typing import BinaryIO

from scenescore.errors import InputError
from scenescore.io import storage
from scenescore.io.vector.read_errors import not_utf8, reading

GZIP = b"\x1f\x8b"  # how such a file starts
MAX_VERTICES = 10_000_000  # in one feature, which may be a whole city's footprints dissolved
MAX_RING_VERTICES = 1_000_000
MAX_ANNOTATION_BYTES = 64 << 20  # one image's VOC, YOLO or DOTA file
MAX_RESULTS_BYTES = 512 << 20  # DOTA's results for one class
MAX_JSON_BYTES = 4 << 30
MAX_UNPACKED_BYTES = 4 << 30  # one file of an archive
MAX_CELL_CHARACTERS = 64 << 20
MAX_LINE_BYTES = 1 << 30


def check_size(path: str, size: int, limit: int) -> None:
    if size > limit:
        cause = f"it has {size:,} bytes, and the limit for its format is {limit:,}"
        raise InputError(path, cause, "split it, or convert it to GeoParquet or GeoPackage")


def read_limited(path: str, limit: int) -> bytes:
    check_size(path, storage.size(path), limit)
    return storage.read_bytes(path)


def open_buffered(path: str) -> BinaryIO:
    """For many small reads, each of which would be a request to a server."""
    file = storage.open_binary(path)
    return io.BufferedReader(file, 8 << 20) if isinstance(file, io.RawIOBase) else file


def read_utf8(path: str, limit: int) -> bytes:
    """A whole text file, unpacked if it is gzipped, and without its byte-order mark."""
    data = read_limited(path, limit)
    if data.startswith(GZIP):
        with reading(path, EOFError, zlib.error), gzip.open(io.BytesIO(data)) as file:
            blocks, size = [], 0
            while block := file.read(8 << 20):
                blocks.append(block)
                check_size(path, size := size + len(block), limit)
        data = b"".join(blocks)
    if b"\0" in data[:4]:
        raise not_utf8(path)
    return data.removeprefix(codecs.BOM_UTF8)
