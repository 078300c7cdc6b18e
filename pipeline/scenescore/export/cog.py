"""A Cloud Optimized GeoTIFF of one byte band, from blocks that workers have compressed.

GDAL's own COG driver takes only a finished raster, which it would decode, shrink and compress again.
"""

import struct
from collections.abc import Mapping
from dataclasses import dataclass
from functools import lru_cache
from pathlib import Path
from typing import IO

import numpy as np
from rasterio.io import MemoryFile
from rasterio.transform import Affine

from scenescore.export.pyramid import BLOCK, Block, level_windows
from scenescore.geometry.grid import Grid, Window, cells

CLASSIC_TIFF_BYTES = 2**32

_TEXT, _SHORT, _LONG, _DOUBLE, _LONG8 = 2, 3, 4, 12, 16
_DTYPES = {_TEXT: "u1", _SHORT: "<u2", _LONG: "<u4", _DOUBLE: "<f8", _LONG8: "<u8"}
_COLOUR_MAP, _GEO_KEYS, _METADATA, _NODATA = 320, (34735, 34736, 34737), 42112, 42113
_OFFSETS, _SIZES = 324, 325
# GDAL recognises a COG by this text after the TIFF header.
_LAYOUT = (
    "LAYOUT=IFDS_BEFORE_DATA\nBLOCK_ORDER=ROW_MAJOR\nBLOCK_LEADER=SIZE_AS_UINT4\n"
    "BLOCK_TRAILER=LAST_4_BYTES_REPEATED\nKNOWN_INCOMPATIBLE_EDITION=NO\n "
)
_GHOST = f"GDAL_STRUCTURAL_METADATA_SIZE={len(_LAYOUT):06} bytes\n{_LAYOUT}".encode()

Tags = Mapping[int, tuple[int, np.ndarray]]  # each one's TIFF type and values


@dataclass(frozen=True)
class Legend:
    """What the band's values mean."""

    colours: tuple[str, ...]  # as #rrggbb, for the values from 0
    nodata: int
    description: str
    metadata: tuple[tuple[str, str], ...]


class Cog:
    """Blocks come in any order and wait in `spool`, since the file holds the smallest overview first."""

    def __init__(self, grid: Grid, spool: IO[bytes]) -> None:
        self._grid, self._spool, self._levels = grid, spool, level_windows(grid.window)
        self._places = [np.zeros((*cells(level, (BLOCK, BLOCK)), 2), np.int64) for level in self._levels]

    def add(self, block: Block) -> None:
        place = self._spool.seek(0, 2), self._spool.write(block.deflated)
        self._places[block.level][block.window.row // BLOCK, block.window.col // BLOCK] = place

    def write(self, path: Path, legend: Legend) -> None:
        sizes = [places[..., 1].ravel() for places in self._places]
        assert all(level_sizes.all() for level_sizes in sizes), "every block has come"
        described = _gdal_tags(self._grid.georef.crs, legend)
        shared = {tag: described[tag] for tag in (_COLOUR_MAP, _NODATA)}
        levels = [{**_level_tags(level, i > 0), **shared} for i, level in enumerate(self._levels)]
        levels[0] |= {**described, **_placing_tags(self._grid)}
        start = len(_header(levels, sizes, 0, big=False))
        big = start + sum(int((level_sizes + 8).sum()) for level_sizes in sizes) >= CLASSIC_TIFF_BYTES
        with path.open("wb") as file:
            file.write(_header(levels, sizes, len(_header(levels, sizes, 0, big)) if big else start, big))
            for places in reversed(self._places):
                for offset, size in places.reshape(-1, 2):
                    self._spool.seek(offset)
                    data = self._spool.read(size)
                    file.write(struct.pack("<I", size) + data + data[-4:])


def _header(levels: list[dict], sizes: list[np.ndarray], start: int, big: bool) -> bytes:
    """All that precedes the blocks, which begin at `start`. The long arrays follow the last directory."""
    count, word, offset_type = ("Q", "Q", _LONG8) if big else ("H", "I", _LONG)
    width = struct.calcsize(f"<{word}")
    directories: list[Tags] = []
    for tags, level_sizes in zip(reversed(levels), reversed(sizes), strict=True):
        ends = start + np.cumsum(level_sizes + 8)
        directories.insert(
            0, {**tags, _OFFSETS: (offset_type, ends - level_sizes - 4), _SIZES: (_LONG, level_sizes)}
        )
        start = int(ends[-1])

    magic, ghost = b"II+\0\x08\0\0\0" if big else b"II*\0", _even(_GHOST)
    lengths = [struct.calcsize(f"<{count}") + len(tags) * (4 + 2 * width) + width for tags in directories]
    starts = np.cumsum([len(magic) + width + len(ghost), *lengths]).tolist()
    header, arrays = bytearray(magic + struct.pack(f"<{word}", starts[0]) + ghost), bytearray()
    for tags, following in zip(directories, [*starts[1:-1], 0], strict=True):
        header += struct.pack(f"<{count}", len(tags))
        for tag, (kind, values) in sorted(tags.items()):
            data = np.asarray(values).astype(_DTYPES[kind]).tobytes()
            if len(data) > width:
                place = starts[-1] + len(arrays)
                arrays += _even(data)
                data = struct.pack(f"<{word}", place)
            header += struct.pack(f"<HH{word}{width}s", tag, kind, len(values), data)
        header += struct.pack(f"<{word}", following)
    return bytes(header + arrays)


def _even(data: bytes) -> bytes:
    return data + b"\0" * (len(data) % 2)


def _level_tags(level: Window, overview: bool) -> Tags:
    numbers = {
        254: (_LONG, overview),
        256: (_LONG, level.width),
        257: (_LONG, level.height),
        258: (_SHORT, 8),  # bits
        259: (_SHORT, 8),  # deflate
        262: (_SHORT, 3),  # palette
        277: (_SHORT, 1),  # bands
        322: (_SHORT, BLOCK),
        323: (_SHORT, BLOCK),
    }
    return {tag: (kind, np.array([number])) for tag, (kind, number) in numbers.items()}


def _placing_tags(grid: Grid) -> Tags:
    a, b, c, d, e, f = grid.georef.transform
    if not grid.georeferenced:
        return {}
    if b == d == 0 and a > 0 > e:
        return {33550: (_DOUBLE, np.array([a, -e, 0])), 33922: (_DOUBLE, np.array([0, 0, 0, c, f, 0]))}
    return {34264: (_DOUBLE, np.array([a, b, 0, c, d, e, 0, f, 0, 0, 0, 0, 0, 0, 0, 1]))}


@lru_cache(maxsize=256)
def _gdal_tags(crs: str | None, legend: Legend) -> Tags:
    """The CRS and the legend as GDAL encodes them, taken from a file of one pixel."""
    with MemoryFile() as memory:
        anywhere = Affine(2, 0, 0, 0, -2, 0)
        options = {"nodata": legend.nodata, "endianness": "little"}
        with memory.open("GTiff", 1, 1, 1, crs, anywhere, "uint8", **options) as file:
            file.write_colormap(1, {i: tuple(bytes.fromhex(rgb[1:])) for i, rgb in enumerate(legend.colours)})
            file.set_band_description(1, legend.description)
            file.update_tags(**dict(legend.metadata))
        data = memory.read()
    [start] = struct.unpack_from("<I", data, 4)
    [count] = struct.unpack_from("<H", data, start)
    tags = {}
    for entry in range(start + 2, start + 2 + 12 * count, 12):
        tag, kind, length, place = struct.unpack_from("<HHII", data, entry)
        if tag in (_COLOUR_MAP, *_GEO_KEYS, _METADATA, _NODATA):
            dtype = np.dtype(_DTYPES[kind])
            tags[tag] = (
                kind,
                np.frombuffer(data, dtype, length, place if length * dtype.itemsize > 4 else entry + 8),
            )
    return tags
