"""Rasters of any format: describe one from its header, then read it by window."""

from scenescore.io.raster.colours import label_number
from scenescore.io.raster.describe import describe_raster
from scenescore.io.raster.raster import Pixels, Raster
from scenescore.io.raster.read import read_window

__all__ = [
    "Pixels",
    "Raster",
    "describe_raster",
    "label_number",
    "read_window",
]
