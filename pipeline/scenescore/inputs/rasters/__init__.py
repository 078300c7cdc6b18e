"""Rasters of any format: describe one from its header, then read it by window."""

from scenescore.inputs.rasters.colours import label_number
from scenescore.inputs.rasters.describe import describe_raster
from scenescore.inputs.rasters.files import close_rasters
from scenescore.inputs.rasters.raster import Pixels, Raster
from scenescore.inputs.rasters.read import read_window

__all__ = [
    "Pixels",
    "Raster",
    "close_rasters",
    "describe_raster",
    "label_number",
    "read_window",
]
