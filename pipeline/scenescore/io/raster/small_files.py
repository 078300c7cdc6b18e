"""Small PNG and TIFF files, which GDAL takes longer to open than to decode.

GDAL still says what a header means, but only once for all the files that share it. Any file that is unusual
or damaged is left to GDAL, and so are all the messages about such files.
"""

import os
import struct
from collections.abc import Hashable
from contextlib import suppress
from dataclasses import replace
from types import ModuleType
from typing import BinaryIO

import numpy as np
from deflate import DeflateError
from rasterio.env import get_gdal_config

from scenescore.geometry.grid import Georef, Grid, Window
from scenescore.io.companions import has_metadata_beside, stands_alone
from scenescore.io.paths import suffix
from scenescore.io.raster import png, tiff
from scenescore.io.raster.gdal import GdalReader, with_gdal
from scenescore.io.raster.plain import NeedsGdal, Structure
from scenescore.io.raster.raster import Header, Pixels
from scenescore.io.session import once
from scenescore.io.versions import note_version

SMALL_SUFFIXES = (".png", ".tif", ".tiff")
MOST_FILE_BYTES, START_BYTES = 4 << 20, 8 << 10
MOST_KEPT_HEADERS = 256
_MALFORMED = (OSError, KeyError, TypeError, ValueError, struct.error, DeflateError)


class SmallFile:
    """A reader whose methods raise `NeedsGdal` for what they can't do."""

    def __init__(self, path: str) -> None:
        self._path = path
        self._values: np.ndarray | None = None

    def header(self) -> Header:
        if not stands_alone(self._path) or once(_has_distant_sidecars):
            raise NeedsGdal
        description, transform = self._structure()
        # Without georeferencing, a satellite product's metadata may place the file, whatever its name.
        if transform is None and suffix(self._path) != ".png" and has_metadata_beside(self._path):
            raise NeedsGdal
        known = once(_headers)
        if (header := known.get(description)) is None:
            header = with_gdal(self._path, lambda: GdalReader(self._path).header())
            # GDAL reads some tie points otherwise, such as those of a pixel's centre.
            if transform in (None, header.grid.georef.transform):
                if len(known) >= MOST_KEPT_HEADERS:
                    known.clear()
                known[description] = header
        elif transform:
            grid = header.grid
            header = replace(header, grid=Grid(grid.height, grid.width, Georef(grid.georef.crs, transform)))
        return header

    def read(self, bands: tuple[int, ...], window: Window, masked: bool) -> Pixels:
        if masked:
            raise NeedsGdal
        if self._values is None:
            self._values = self._decode()
        values, (left, top, right, bottom) = self._values, window.bounds
        if max(bands) > len(values) or bottom > values.shape[1] or right > values.shape[2]:
            raise NeedsGdal  # it has changed since its header was read
        if bands != (1,) or len(values) > 1:
            values = values[[band - 1 for band in bands]]
        return Pixels(np.ascontiguousarray(values[:, top:bottom, left:right]), None)

    def _structure(self) -> Structure:
        with suppress(OSError), open(self._path, "rb", buffering=0) as file:
            size = (found := os.fstat(file.fileno())).st_size
            note_version(self._path, found, file)
            for length in (START_BYTES, size):  # most writers put the header first
                file.seek(0)
                with suppress(*_MALFORMED):
                    kind, start = _start(file, length, size)
                    return kind.structure(start, size)
        raise NeedsGdal

    def _decode(self) -> np.ndarray:
        with suppress(*_MALFORMED), open(self._path, "rb", buffering=0) as file:
            size = os.fstat(file.fileno()).st_size
            kind, content = _start(file, size, size)
            return kind.decode(content)
        raise NeedsGdal


def _start(file: BinaryIO, length: int, size: int) -> tuple[ModuleType, bytes]:
    """The module for the format of a file of this size, and up to `length` of its bytes."""
    start = file.read(length) if size <= MOST_FILE_BYTES else b""
    if not start.startswith((png.SIGNATURE, *tiff.SIGNATURES)):
        raise NeedsGdal
    return png if start.startswith(png.SIGNATURE) else tiff, start


def _has_distant_sidecars() -> bool:
    """GDAL can keep the .aux.xml of a file in a read-only folder elsewhere."""
    return bool(get_gdal_config("GDAL_PAM_PROXY_DIR"))


def _headers() -> dict[Hashable, Header]:
    return {}
