"""The formats that GDAL reads: GeoTIFF, VRT, JPEG 2000, PNG and more."""

import os
import re
import warnings
from collections.abc import Callable
from functools import cached_property, lru_cache
from typing import TypeVar

import numpy as np
from rasterio._err import CPLE_BaseError
from rasterio.enums import ColorInterp, MaskFlags
from rasterio.errors import NotGeoreferencedWarning, RasterioError, RasterioIOError
from rasterio.io import DatasetReader

from scenescore.errors import InputError
from scenescore.grid.frame import IDENTITY, Frame, Grid, Window, same_crs
from scenescore.grid.masks import both
from scenescore.inputs.locations import gdal_path, gdal_settings, is_url, once_a_run, redact, retrying
from scenescore.inputs.rasters.compression import is_lossy
from scenescore.inputs.rasters.raster import Header, Palette, Pixels
from scenescore.inputs.rasters.vrt import Layout, check_members, layout

T = TypeVar("T")

_SETTINGS = {
    "GDAL_DISABLE_READDIR_ON_OPEN": "TRUE",  # look for sidecars by name: listing 20,000 chips is slow
    "GDAL_ERROR_ON_LIBJPEG_WARNING": "TRUE",  # or a truncated JPEG ends in grey
    "GDAL_PNG_WHOLE_IMAGE_OPTIM": "NO",  # that shortcut reads a truncated PNG without a word
    "VRT_SHARED_SOURCE": "0",  # or threads share a VRT's members
    "VRT_NUM_THREADS": "1",  # tiles already keep every core busy
}

# Planning deals with such files, and says what it did.
warnings.filterwarnings("ignore", category=NotGeoreferencedWarning, module=re.escape(__name__))


def with_gdal(path: str, work: Callable[[], T]) -> T:
    """Do work on a file under our GDAL settings, with GDAL's failures told as faults of that file."""
    try:
        with gdal_settings(**_SETTINGS):
            return retrying(path, work)
    except (RasterioError, CPLE_BaseError) as error:
        reason: BaseException = error
        while isinstance(reason.__cause__, CPLE_BaseError) and "previous exception" in str(reason):
            reason = reason.__cause__
        raise unreadable(path, reason) from error


def unreadable(path: str, reason: object) -> InputError:
    return InputError(
        redact(path),
        f"can't be read as a raster: {redact(str(reason))}",
        "check that it is whole and in a supported format; copy or export it again if it is truncated",
    )


class GdalReader:
    """Belongs to one thread. Use it inside `with_gdal`."""

    def __init__(self, path: str, driver: str | None = None) -> None:
        # Once the header is known, skipping the CRS saves four fifths of the time to open a GeoTIFF.
        options = {"GEOREF_SOURCES": "NONE"} if driver == "GTiff" else {}
        self.path = path
        self.file = DatasetReader(gdal_path(path), driver=driver, sharing=False, **options)

    def header(self) -> Header:
        file = self.file
        if not file.count:
            raise InputError(self.path, "holds no band of its own", "export the raster as a GeoTIFF")
        if file.driver == "GTiff" and (pages := len(file.subdatasets)) > 1:
            cause = f"is a TIFF of {pages} pages, of which only the first would be read"
            raise InputError(
                self.path, cause, "save the pages as the bands of one page, or as separate files"
            )
        if file.driver == "GTiff" and not is_url(self.path):
            self._check_length()
        if file.driver == "VRT":
            check_members(self.path)
        transform = tuple(file.transform)[:6]
        return Header(
            Grid(file.height, file.width, Frame(crs_text(file.crs.wkt) if file.crs else None, transform)),
            file.dtypes,
            (self._layout and self._layout.block) or file.block_shapes[0],
            tuple(() if value is None else (value,) for value in file.nodatavals),
            file.scales,
            file.offsets,
            colours=tuple(colour.name for colour in file.colorinterp),
            masked=self._has_mask(),
            driver=file.driver,
            control_points=transform == IDENTITY and bool(file.gcps[0] or file.tags(ns="RPC")),
            lossy=is_lossy(file),
            palette=self._palette(),
        )

    def read(self, bands: tuple[int, ...], window: Window, masked: bool) -> Pixels:
        # GDAL takes a failed request for a .msk to mean that there is none.
        if masked and not self._has_mask():
            raise RasterioIOError("its mask could not be read")
        left, top, right, bottom = window.bounds
        ranges = (top, bottom), (left, right)
        values = np.empty((len(bands), *window.shape), self.file.dtypes[bands[0] - 1])
        self.file.read(bands, window=ranges, out=values)
        valid = self.file.read_masks(bands, window=ranges).all(axis=0) if masked else None
        extent = self._layout.covered(bands, window) if self._layout else None
        return Pixels(values, both(valid, extent), extent)

    def _palette(self) -> Palette | None:
        if self.file.colorinterp[0] != ColorInterp.palette:
            return None
        return tuple(colour[:3] for colour in self.file.colormap(1).values())

    @cached_property
    def _layout(self) -> Layout | None:
        return once_a_run(layout, self.path) if self.file.driver == "VRT" else None

    def _has_mask(self) -> bool:
        return any(flags in ([], [MaskFlags.per_dataset]) for flags in self.file.mask_flag_enums)

    def _check_length(self) -> None:
        """A copy that was cut short usually keeps its header and loses its last block."""
        file = self.file
        rows, cols = file.block_shapes[0]
        last = f"{(file.width - 1) // cols}_{(file.height - 1) // rows}"
        start, length = (
            int(file.get_tag_item(f"BLOCK_{item}_{last}", "TIFF", bidx=file.count) or 0)
            for item in ("OFFSET", "SIZE")
        )
        if os.path.isfile(self.path) and (size := os.path.getsize(self.path)) < start + length:
            cause = f"is truncated: it has {size:,} bytes, and its pixels end at byte {start + length:,}"
            raise InputError(self.path, cause, "copy or export it again")


@lru_cache(maxsize=256)
def crs_text(wkt: str) -> str:
    """The EPSG code that the text cites, if it means the same: thousands of scenes then share a few bytes."""
    cited = re.search(r'"EPSG", ?"?(\d+)"?\]\]$', wkt)
    try:
        return f"EPSG:{cited[1]}" if cited and same_crs(wkt, f"EPSG:{cited[1]}") else wkt
    except RuntimeError:  # a code newer than PROJ's database
        return wkt
