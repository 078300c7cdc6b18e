"""Which of a prediction's bands compete for each pixel, and which wins."""

from dataclasses import replace

import numpy as np

from scenescore.geometry.grid import Window
from scenescore.io.raster import Raster, read_window
from scenescore.pixel.confusion import Winners, highest_bands
from scenescore.pixel.counting import RasterTile
from scenescore.pixel.scores import Scaling
from scenescore.scenes.labels import holds_labels
from scenescore.scenes.scene import Scene

SUM_SLACK = 0.01  # for each band: as much as cutting a probability to a whole percent loses


def has_class_bands(scene: Scene, classes: tuple[str, ...] | None) -> bool:
    """Whether the prediction has a band of scores for each class, and more than one to choose from."""
    raster = scene.prediction
    if not (classes and isinstance(raster, Raster)):
        return False
    return len(raster.bands) > 1 and not holds_labels(raster, classes)


def read_winners(raster: Raster, layer: RasterTile, window: Window, divisor: int) -> Winners:
    """Bands compete in the file's order. Those of a softmax that no class has are the background's."""
    count = len(raster.bands)
    scalings = list(zip(raster.scales or (1.0,) * count, raster.offsets or (0.0,) * count, strict=True))
    alike = len(set(scalings)) == 1 and scalings[0][0] > 0
    bands = {
        band: values if alike else Scaling(raster.dtype, *scaling).apply(values)
        for band, values, scaling in zip(raster.bands, layer.values, scalings, strict=True)
    }
    has_background: bool | np.ndarray = len(raster.picked) < count
    if raster.spare_band and alike and not (raster.source.activation or raster.mosaic):
        # Beside probabilities, the spare band is the background's if it brings their sum to 1.
        alone = replace(raster, bands=(raster.spare_band,), nodata=(), valid_range=None)
        [spare] = read_window(alone, window).values
        scale, offset = scalings[0]
        if np.dtype(raster.dtype).kind != "f" and not raster.scales:
            scale /= divisor
        with np.errstate(invalid="ignore", over="ignore"):
            total = (layer.values.sum(axis=0, dtype=np.float32) + spare) * scale + offset * (count + 1)
        has_background = np.abs(total - 1) <= SUM_SLACK * (count + 1)
        lowest = -np.inf if spare.dtype.kind == "f" else np.iinfo(spare.dtype).min
        bands[raster.spare_band] = np.where(has_background, spare, lowest)
    numbers = {raster.bands[at]: number for number, at in enumerate(raster.picked, 1)}
    order = sorted(bands)
    winners = highest_bands([bands[band] for band in order], [numbers.get(band, 0) for band in order]).numbers
    if raster.source.nodata_means == "background" and layer.marked is not None:
        winners[layer.marked], has_background = 0, has_background | layer.marked
    return Winners(winners, has_background)
