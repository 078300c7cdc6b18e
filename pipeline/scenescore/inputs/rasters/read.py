"""A window of a raster's pixels, and which of them count."""

from functools import reduce

import numpy as np

from scenescore.grid.frame import Window
from scenescore.grid.masks import both
from scenescore.inputs.rasters.bands import all_alike, needs_band
from scenescore.inputs.rasters.colours import pack_colours
from scenescore.inputs.rasters.files import with_reader
from scenescore.inputs.rasters.mosaic import read_mosaic
from scenescore.inputs.rasters.raster import Pixels, Raster, Reader, unless_all
from scenescore.inputs.rasters.regrid import read_regridded

# Programs round float32's extreme, their favourite nodata, to anything from 3.4e38 on.
_EXTREME = 3.39e38


def read_window(raster: Raster, window: Window) -> Pixels:
    """The stored values in a window that lies inside `raster.grid`. Thread safe."""
    if raster.stored_grid is not None:
        return read_regridded(raster, window, read_window)
    if raster.mosaic is not None:
        return read_mosaic(raster, raster.mosaic, window, read_window)

    def read(reader: Reader) -> Pixels:
        values, valid, extent = reader.read(
            raster.colour_bands or raster.bands + raster.twins, window, raster.masked
        )
        if raster.alpha:
            valid = both(valid, reader.read((raster.alpha,), window, False).values[0] != 0)
        return Pixels(values, valid, extent)

    keep_as = None if window == raster.grid.window else raster.version
    values, valid, extent = with_reader(raster.source, read, raster.driver, keep_as)
    if raster.twins:
        if not all_alike(values):
            raise needs_band(raster.source, len(values))
        values = values[:1]
    unmarked = [
        reduce(both, (_differs(band, value) for value in nodata), None)
        for band, nodata in zip(values, raster.nodata, strict=False)
    ]
    if raster.colour_bands:
        # Pure blue has no red, so a colour is nodata only when all of its bands are.
        if unmarked and all(raster.nodata):
            valid = both(valid, np.any(np.array(unmarked), axis=0))
        values = pack_colours(values, raster.palette)
    else:
        valid = reduce(both, unmarked, valid)
    if values.dtype.kind == "f" and _has_nan(values):
        valid = both(valid, ~np.isnan(values).any(axis=0))
    return Pixels(values, unless_all(valid), unless_all(extent))


def _differs(band: np.ndarray, nodata: float) -> np.ndarray:
    if band.dtype.kind != "f":
        return band != int(nodata)
    with np.errstate(over="ignore"):
        if _EXTREME <= abs(nodata) < np.inf:
            edge = band.dtype.type(_EXTREME)
            return band > -edge if nodata < 0 else band < edge
        return band != band.dtype.type(nodata)


def _has_nan(values: np.ndarray) -> bool:
    """In one vectorised pass that allocates nothing."""
    if values.dtype == np.float16:  # NumPy's float16 loops are slow, and NaN's bits lie beyond infinity's
        return bool(values.view(np.int16).max() > 0x7C00 or values.view(np.uint16).max() > 0xFC00)
    return bool(np.isnan(values.max()))
