"""The formats that GDAL reads: GeoTIFF, VRT, JPEG 2000, PNG and more."""

import os
import re
import warnings
from collections.abc import Callable
from dataclasses import replace
from functools import cached_property, lru_cache
from typing import TypeVar

import numpy as np
from rasterio.enums import MaskFlags
from rasterio.errors import NotGeoreferencedWarning, RasterioIOError
from rasterio.io import DatasetReader

from scenescore.errors import InputError
from scenescore.geometry.crs import same_crs
from scenescore.geometry.grid import IDENTITY, Georef, Grid, Window
from scenescore.io.gdal_access import gdal_read
from scenescore.io.gdal_config import gdal_settings
from scenescore.io.paths import gdal_path, is_url
from scenescore.io.raster.compression import is_lossy
from scenescore.io.raster.markers import fill_values, valid_range
from scenescore.io.raster.raster import Header, Pixels
from scenescore.redaction import redact

T = TypeVar("T")

_SETTINGS = {
    "GDAL_DISABLE_READDIR_ON_OPEN": "TRUE",  # look for sidecars by name: listing 20,000 chips is slow
    "GDAL_ERROR_ON_LIBJPEG_WARNING": "TRUE",  # or a truncated JPEG ends in grey
    "GDAL_PNG_WHOLE_IMAGE_OPTIM": "NO",  # this optimization reads a truncated PNG without an error
    "VRT_SHARED_SOURCE": "0",  # or threads share a VRT's members
    "VRT_NUM_THREADS": "1",  # tiles already keep every core busy
}

_MASK_BANDS: list[list[MaskFlags]] = [[], [MaskFlags.per_dataset]]  # one for each band, or one for all
_COLOUR_KEY = [MaskFlags.per_dataset, MaskFlags.nodata]

# Planning handles files without georeferencing, and notes what it did.
warnings.filterwarnings("ignore", category=NotGeoreferencedWarning, module=re.escape(__name__))


def with_gdal(path: str, work: Callable[[], T]) -> T:
    """Do work on a file under our GDAL settings, and report GDAL's failures as errors of that file."""
    try:
        with gdal_settings(**_SETTINGS):
            return gdal_read(path, work)
    except Exception as error:
        if not _is_from_gdal(error):
            raise
        reason: BaseException = error
        while reason.__cause__ and _is_from_gdal(reason.__cause__) and "previous exception" in str(reason):
            reason = reason.__cause__
        raise unreadable(path, reason) from error


def _is_from_gdal(error: BaseException) -> bool:
    """rasterio's classes for GDAL's own errors have no public base."""
    return type(error).__module__.partition(".")[0] == "rasterio"


def unreadable(path: str, reason: object) -> InputError:
    return InputError(
        redact(path),
        f"can't be read as a raster: {redact(str(reason))}",
        "check that it is whole and in a supported format; copy or export it again if it is truncated",
    )


class GdalReader:
    """Belongs to one thread. Use it inside `with_gdal`."""

    def __init__(self, path: str, driver: str | None = None, **options: str) -> None:
        # Once the header is known, skipping the CRS saves four fifths of the time to open a GeoTIFF.
        options |= {"GEOREF_SOURCES": "NONE"} if driver == "GTiff" else {}
        self.path = path
        self.file = DatasetReader(gdal_path(path), driver=driver, sharing=False, **options)

    def header(self) -> Header:
        self.check()
        return self.describe()

    def check(self) -> None:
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

    def describe(self) -> Header:
        return self._header

    @cached_property
    def _header(self) -> Header:
        file, tags = self.file, self.file.tags()
        transform = tuple(file.transform)[:6]
        colours = tuple(colour.name for colour in file.colorinterp)
        table = file.colormap(1) if colours[:1] == ("palette",) else {}
        attributes = [tags | file.tags(band) for band in file.indexes]
        # A transparent colour is not a nodata value for each band: (255, 0, 255) must not hide white.
        colour_key = "NODATA_VALUES" in tags and any(map(float, tags["NODATA_VALUES"].split()))
        clear = [index for index, colour in table.items() if file.driver == "PNG" and not colour[3]]
        nodata = tuple(
            tuple(
                dict.fromkeys(
                    [*([] if value is None or colour_key else [value]), *fill_values(stated), *clear]
                )
            )
            for value, stated in zip(file.nodatavals, attributes, strict=True)
        )
        packing = zip(attributes, file.dtypes, file.scales, file.offsets, strict=True)
        header = Header(
            Grid(file.height, file.width, Georef(crs_text(file.crs.wkt) if file.crs else None, transform)),
            file.dtypes,
            file.block_shapes[0] if file.count else (1, 1),
            nodata,
            file.scales,
            file.offsets,
            colours=colours,
            masked=any(flags in _MASK_BANDS for flags in file.mask_flag_enums),
            driver=file.driver,
            control_points=transform == IDENTITY and bool(file.gcps[0] or file.tags(ns="RPC")),
            lossy=is_lossy(file),
            palette=tuple(colour[:3] for colour in table.values()) or None,
            valid_ranges=tuple(valid_range(*band) for band in packing),
            colour_key=colour_key,
            band_names=tuple((name,) if name else () for name in file.descriptions),
            bits=int(file.get_tag_item("NBITS", "IMAGE_STRUCTURE", bidx=1) or 0) if file.count else 0,
        )
        if file.driver != "GTiff" or file.get_tag_item("MINISWHITE", "IMAGE_STRUCTURE") != "YES":
            return header
        bits = header.bits or 8 * np.dtype(file.dtypes[0]).itemsize
        palette = (
            tuple(colour[:3] for colour in file.colormap(1).values()) if file.dtypes[0] == "uint8" else None
        )
        software = tags.get("TIFFTAG_SOFTWARE", "")
        return replace(header, white_is_zero=True, bits=bits, software=software, palette=palette)

    def read(self, bands: tuple[int, ...], window: Window, masked: bool) -> Pixels:
        left, top, right, bottom = window.bounds
        values = np.empty((len(bands), *window.shape), self.file.dtypes[bands[0] - 1])
        self.file.read(bands, window=((top, bottom), (left, right)), out=values)
        return Pixels(values, self.read_mask(bands, window) if masked else None)

    def read_mask(self, bands: tuple[int, ...], window: Window) -> np.ndarray | None:
        """Leaves out the masks that GDAL derives from a band's nodata or from alpha."""
        has_mask = [flags in (*_MASK_BANDS, _COLOUR_KEY) for flags in self.file.mask_flag_enums]
        # GDAL takes a failed request for a .msk to mean that there is none.
        if not any(has_mask):
            raise RasterioIOError("its mask could not be read")
        left, top, right, bottom = window.bounds
        masked = [band for band in bands if has_mask[band - 1]]
        ranges = (top, bottom), (left, right)
        return self.file.read_masks(masked, window=ranges).all(axis=0) if masked else None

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
