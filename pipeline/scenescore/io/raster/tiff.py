"""The structure of a TIFF file of one image, and its pixels if they are uncompressed or use DEFLATE."""

import math
import struct
from itertools import product
from operator import add

import deflate
import numpy as np

from scenescore.io.raster.plain import NeedsGdal, Structure, check_decoded_size

SIGNATURES = (b"II*\0", b"MM\0*")

_WIDTH, _HEIGHT, _BITS, _COMPRESSION, _PHOTOMETRIC, _FILL_ORDER = 256, 257, 258, 259, 262, 266
_BANDS, _STRIP_ROWS, _PLANAR, _DATE, _PREDICTOR, _SAMPLE_FORMAT = 277, 278, 284, 306, 317, 339
_TILE_WIDTH, _TILE_HEIGHT, _SUB_IMAGES = 322, 323, 330
_STRIPS, _TILES = (273, 279), (324, 325)  # the tags of their offsets and of their lengths
_PIXEL_SIZE, _TIE_POINT, _MATRIX = 33550, 33922, 34264

_UNCOMPRESSED, _DEFLATE = 1, (8, 32946)
# With LZW, JPEG, PackBits and ZSTD too, the tags alone say whether the values were changed.
_TOLD_BY_TAGS = (_UNCOMPRESSED, *_DEFLATE, 5, 7, 32773, 50000)
_STORED_COLOURS = (0, 1, 2, 3)  # greys, RGB and palettes; GDAL converts the others
_DTYPES = {
    (sample_format, 8 * size): f"{kind}{size}"
    for sample_format, kind, sizes in ((1, "u", (1, 2, 4, 8)), (2, "i", (1, 2, 4, 8)), (3, "f", (4, 8)))
    for size in sizes
}
_TYPE_SIZES = {1: 1, 2: 1, 3: 2, 4: 4, 5: 8, 6: 1, 7: 1, 8: 2, 9: 4, 10: 8, 11: 4, 12: 8}
_NUMBER_CODES = {3: "H", 4: "I", 12: "d"}


class _Tags:
    """Raises `KeyError` for a tag that is absent or of an unusual type."""

    def __init__(self, content: bytes) -> None:
        self.order = order = "<" if content.startswith(b"II") else ">"
        self.stored: dict[int, tuple[int, int, bytes]] = {}  # the type, the count and the bytes
        [start] = struct.unpack_from(f"{order}I", content, 4)
        [count] = struct.unpack_from(f"{order}H", content, start)
        end, byte_order = start + 2 + 12 * count, "little" if order == "<" else "big"
        [next_image] = struct.unpack_from(f"{order}I", content, end)
        for tag, kind, items, value in struct.iter_unpack(f"{order}HHI4s", content[start + 2 : end]):
            if (size := items * _TYPE_SIZES[kind]) > 4:
                [value] = struct.unpack_from(f"{size}s", content, int.from_bytes(value, byte_order))  # type: ignore[arg-type]
            self.stored[tag] = kind, items, value[:size]
        if next_image or _SUB_IMAGES in self.stored or len(self.stored) < count:
            raise NeedsGdal
        self.block_tags = _TILES if _TILE_WIDTH in self.stored else _STRIPS

    def numbers(self, tag: int) -> tuple:
        kind, items, value = self.stored[tag]
        return struct.unpack(f"{self.order}{items}{_NUMBER_CODES[kind]}", value)

    def number(self, tag: int, default: int | None = None) -> int:
        """Raises `ValueError` if it differs between the bands."""
        [number] = {default} if default is not None and tag not in self.stored else set(self.numbers(tag))
        return number

    def blocks(self, size: int) -> tuple[tuple[int, ...], tuple[int, ...]]:
        """The offsets and lengths of the strips or tiles, which must all lie in a file of this size."""
        offsets, lengths = map(self.numbers, self.block_tags)
        if len(offsets) != len(lengths) or 0 in offsets + lengths or max(map(add, offsets, lengths)) > size:
            raise NeedsGdal
        return offsets, lengths


def structure(start: bytes, size: int) -> Structure:
    """`start` is the start of a file of `size` bytes."""
    tags = _Tags(start)
    compression, (_, lengths) = tags.number(_COMPRESSION, _UNCOMPRESSED), tags.blocks(size)
    if compression not in _TOLD_BY_TAGS:
        raise NeedsGdal
    varying, transform = [_DATE, *tags.block_tags], None
    rest: list[object] = [tags.order, lengths if compression == _UNCOMPRESSED else len(lengths)]
    if _TIE_POINT in tags.stored and _MATRIX not in tags.stored:
        (col, row, level, x, y, z), (across, down, up) = tags.numbers(_TIE_POINT), tags.numbers(_PIXEL_SIZE)
        if col or row or not (0 < across < math.inf and 0 < down < math.inf):
            raise NeedsGdal
        transform = (across, 0.0, x, 0.0, -down, y + 0.0)  # GDAL's sum turns -0 into 0 likewise
        varying += _TIE_POINT, _PIXEL_SIZE
        rest += level, z, up
    return Structure((*(item for item in tags.stored.items() if item[0] not in varying), *rest), transform)


def decode(content: bytes) -> np.ndarray:
    """The stored values, as (bands, rows, columns)."""
    tags = _Tags(content)
    compression, predictor = tags.number(_COMPRESSION, _UNCOMPRESSED), tags.number(_PREDICTOR, 1)
    compressed = compression in _DEFLATE
    if (
        not (compressed or compression == _UNCOMPRESSED)
        or predictor not in ((1, 2) if compressed else (1,))
        or tags.number(_PHOTOMETRIC) not in _STORED_COLOURS
        or tags.number(_FILL_ORDER, 1) != 1
    ):
        raise NeedsGdal
    dtype = np.dtype(_DTYPES[tags.number(_SAMPLE_FORMAT, 1), tags.number(_BITS)])
    height, width, bands = tags.number(_HEIGHT), tags.number(_WIDTH), tags.number(_BANDS, 1)
    together = {1: bands, 2: 1}[tags.number(_PLANAR, 1)]  # how many bands a block holds
    is_tiled = tags.block_tags == _TILES
    rows = tags.number(_TILE_HEIGHT) if is_tiled else min(tags.number(_STRIP_ROWS, height), height)
    cols = tags.number(_TILE_WIDTH) if is_tiled else width
    check_decoded_size(max(height, rows) * max(width, cols) * bands * dtype.itemsize)

    # A predictor takes the differences of unsigned integers, whatever the values are.
    values = np.empty((bands, height, width), f"u{dtype.itemsize}")
    stored = values.dtype.newbyteorder(tags.order)  # type: ignore[arg-type]
    corners = product(range(0, bands, together), range(0, height, rows), range(0, width, cols))
    for (band, row, col), offset, length in zip(corners, *tags.blocks(len(content)), strict=True):
        shape = rows if is_tiled else min(rows, height - row), cols, together
        data = memoryview(content)[offset : offset + length]
        plain = deflate.zlib_decompress(data, math.prod(shape) * dtype.itemsize) if compressed else data
        block = np.frombuffer(plain, stored).reshape(shape)[: height - row, : width - col]
        if predictor == 2:
            block = block.cumsum(axis=1, dtype=values.dtype)
        values[band : band + together, row : row + rows, col : col + cols] = block.transpose(2, 0, 1)
    return values.view(dtype)
