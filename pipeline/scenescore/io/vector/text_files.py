"""A text file of one row on each line, gzipped or not, which can only be read from its start."""

import codecs
import gzip
import zlib
from collections.abc import Iterator
from contextlib import contextmanager
from typing import BinaryIO

from scenescore.errors import InputError
from scenescore.io import storage
from scenescore.io.vector import indexed
from scenescore.io.vector.limits import GZIP, MAX_LINE_BYTES, open_buffered
from scenescore.io.vector.read_errors import reading

BLOCK_BYTES = 8 << 20
_SAMPLED_BYTES = 256 << 10


@contextmanager
def open_text(path: str) -> Iterator[BinaryIO]:
    with reading(path, EOFError, zlib.error), open_buffered(path) as file:
        is_gzipped = file.read(2) == GZIP  # a file that needs the `format` key has no ending to go by
        file.seek(0)
        yield gzip.open(file) if is_gzipped else file  # type: ignore[misc]  # noqa: SIM115


def first_bytes(path: str, most: int) -> bytes:
    """The start of the text, without a byte-order mark or the blanks around it."""
    with open_text(path) as file:
        return file.read(most).removeprefix(codecs.BOM_UTF8).strip()


def line_blocks(file: BinaryIO, path: str) -> Iterator[bytes]:
    """The rest of the file in blocks of whole lines."""
    while block := file.read(BLOCK_BYTES):
        end = file.readline(MAX_LINE_BYTES)
        if len(end) == MAX_LINE_BYTES:
            cause = f"a line has over {MAX_LINE_BYTES:,} bytes"
            raise InputError(path, cause, "write one feature on each line, or convert it to GeoParquet")
        yield block + end


def estimated_lines(path: str) -> int:
    """From the size and the first lines. It is 0 for a file that is too small to be worth the look."""
    size = storage.size(path)
    if size <= 2 * indexed.MOST_LOADED:
        return 0
    with reading(path, zlib.error), storage.open_binary(path) as file:
        text = start = file.read(_SAMPLED_BYTES)
        used = len(start)
        if start.startswith(GZIP):
            unpacker = zlib.decompressobj(16 + zlib.MAX_WBITS)
            text = unpacker.decompress(start, 16 * _SAMPLED_BYTES)
            used -= len(unpacker.unconsumed_tail) + len(unpacker.unused_data)
    return text.count(b"\n") * size // used
