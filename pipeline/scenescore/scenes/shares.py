"""Reading an input as the share of each pixel that it covers."""

import math
from functools import partial

import numpy as np

from scenescore.errors import InputError
from scenescore.geometry.grid import Window
from scenescore.geometry.masks import inside
from scenescore.io.raster import Raster
from scenescore.io.raster.average import read_averaged
from scenescore.pixel.counting import RasterTile
from scenescore.pixel.fractions import as_shares
from scenescore.pixel.true_areas import METRES, UNIT_BITS, pixel_sizes
from scenescore.pixel.units import SLACK
from scenescore.scenes.labels import read_labels, read_layer

# A pixel with up to this share unknown or excluded counts as whole, as borders are seldom exact.
SLIVER = 0.01


def is_fraction(file: object) -> bool:
    return isinstance(file, Raster) and file.source.kind == "fraction"


def raster_shares(
    raster: Raster, window: Window, classes: tuple[str, ...] | None
) -> tuple[list[np.ndarray], np.ndarray | None]:
    """Each class's cover from a raster of labels or fractions, and the pixels that are wholly known."""
    means, known = read_averaged(raster, window, partial(_planes, classes))
    whole = known >= 1 - SLIVER
    return list(as_shares(means * whole)), None if whole.all() else whole


def area_share(raster: Raster, role: str, window: Window) -> np.ndarray:
    """The share of each pixel that a mask puts in the `aoi`, or in `ignore`."""

    def planes(raster: Raster, window: Window) -> tuple[list[np.ndarray], np.ndarray | None]:
        return [area_mask(raster, role, read_labels(raster, window, None))], None

    [mean], known = read_averaged(raster, window, planes)
    return mean * known


def area_mask(raster: Raster, role: str, layer: RasterTile) -> np.ndarray:
    hides = role == raster.source.nodata_means == "ignore"
    return layer.masks[0] | layer.marked if hides and layer.marked is not None else layer.masks[0]


def fractions_in(raster: Raster, layer: RasterTile) -> np.ndarray:
    """The scaled bands, with 0 where there is no value. It stops at one that isn't from 0 to 1."""
    scales, offsets = (
        np.reshape(given or default, (-1, 1, 1))
        for given, default in ((raster.scales, 1.0), (raster.offsets, 0.0))
    )
    fractions = layer.values * scales + offsets
    for hidden in (layer.marked, None if layer.valid is None else ~layer.valid):
        if hidden is not None:
            fractions[:, hidden] = 0
    if fractions.min() < -SLACK or fractions.max() > 1 + SLACK:
        raise _range_error(raster, float(layer.values.flat[np.abs(fractions - 0.5).argmax()]))
    return fractions


def _planes(
    classes: tuple[str, ...] | None, raster: Raster, window: Window
) -> tuple[list[np.ndarray], np.ndarray | None]:
    if is_fraction(raster):
        layer = read_layer(raster, window)
        return list(fractions_in(raster, layer)), layer.valid
    layer = read_labels(raster, window, classes)
    return [inside(mask, layer.valid) for mask in layer.masks], layer.valid


def _range_error(raster: Raster, stored: float) -> InputError:
    grid, scales = raster.stored_grid or raster.grid, "`scale: 0.01` if it holds percent"
    if (sizes := pixel_sizes(grid)).units == METRES:
        a, b, _, d, e, _ = grid.georef.transform
        true, on_map = sizes.middle / 2**UNIT_BITS, abs(a * e - b * d)
        # Products on a grid such as UTM's give a full pixel its area on the map.
        area = on_map if math.isclose(true, on_map, rel_tol=0.01) else true
        scales += f", or `scale: {np.format_float_positional(1 / area, 5, fractional=False)}` if it holds m²"
    nodata = f"list {stored:.12g} under its `nodata` if that means no data"
    return InputError(
        raster.source.path,
        f"it has `kind: fraction`, but its value {stored:.12g} gives a share outside 0 to 1",
        nodata if stored < 0 else f"give it {scales}, or {nodata}",
    )
