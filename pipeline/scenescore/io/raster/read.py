"""A window of a raster's pixels, and which of them count."""

from functools import reduce

import numpy as np

from scenescore.geometry.grid import Window
from scenescore.geometry.masks import both
from scenescore.io.raster.bands import all_alike, needs_band
from scenescore.io.raster.colours import pack_colours
from scenescore.io.raster.files import with_reader
from scenescore.io.raster.markers import unmarked, without_nan
from scenescore.io.raster.mosaic import read_mosaic
from scenescore.io.raster.raster import Pixels, Raster, Reader, unless_all
from scenescore.io.raster.regrid import read_regridded


def read_window(raster: Raster, window: Window) -> Pixels:
    """The stored values in a window that lies inside `raster.grid`. Thread safe."""
    if raster.stored_grid is not None:
        return read_regridded(raster, window, read_window)
    if raster.mosaic is not None:
        return read_mosaic(raster, raster.mosaic, window, read_window)

    def read(reader: Reader) -> Pixels:
        bands = raster.colour_bands or raster.bands + raster.twins
        values, valid, extent = reader.read(bands, window, raster.masked)
        if raster.alpha:
            valid = both(valid, reader.read((raster.alpha,), window, False).values[0] != 0)
        return Pixels(values, valid, extent)

    keep_as = None if window == raster.grid.window else raster.version
    values, valid, extent = with_reader(raster.source, read, raster.driver, keep_as)
    if raster.twins:
        if not all_alike(values):
            raise needs_band(raster.source, len(values), raster.band_names)
        values = values[:1]
    nodata = raster.nodata or ((),) * len(values)
    kept = [unmarked(band, fills, raster.valid_range) for band, fills in zip(values, nodata, strict=True)]
    if raster.colour_bands:
        # Pure blue has no red, so a colour is nodata only when all of its bands are.
        if all(mask is not None for mask in kept):
            valid = both(valid, np.logical_or.reduce(np.array(kept)))
        values = pack_colours(values, raster.palette)
    else:
        valid = reduce(both, kept, both(valid, without_nan(values)))
    if raster.brightness:
        values = raster.brightness.of(values)
    return Pixels(values, unless_all(valid), unless_all(extent))
