"""What one tile adds to the statistics of its scene's raster files."""

from collections.abc import Iterator, Sequence
from dataclasses import replace
from functools import reduce

import numpy as np

from scenescore.engine.raster_layout import Layout
from scenescore.engine.raster_stats import (
    FEW_VALUES,
    RasterStats,
    add_labels,
    add_low_scores,
    add_scores,
    count,
    layer_stats,
    logit_range,
)
from scenescore.engine.tile import Reading, grid_of
from scenescore.grid.burn import burn_mask
from scenescore.grid.frame import Window
from scenescore.grid.masks import both
from scenescore.inputs.labels import listed_labels
from scenescore.inputs.rasters import Raster
from scenescore.inputs.scene import Scene, Vector
from scenescore.inputs.vectors import read_features
from scenescore.pixels.counting import Counting, Tile, count_tile
from scenescore.pixels.ledger import Ledger
from scenescore.pixels.tally import Tally


def survey_tile(
    scene: Scene, tile: Tile, window: Window, ledgers: Sequence[Ledger], reading: Reading, graded: bool
) -> Iterator[tuple[str, RasterStats, Layout]]:
    """By role. `window` is the tile without its halo. `graded` says that the run's integers go beyond 1."""
    part, whole = window.within(tile.window), grid_of(scene).window
    known = tile.layers["truth"].valid if "truth" in tile.layers else None
    for role, layer in tile.layers.items():
        raster: Raster = getattr(scene, role)
        area = both(tile.area, known) if role == "prediction" else tile.area if role == "truth" else None
        stats, layout = layer_stats(raster, layer, part, area), Layout(whole, window.pixels)
        if _may_have_markers(raster) and (layer.marked is not None or window != whole):
            layout.add_valid(window, None if layer.valid is None else layer.valid[part])
        if role == "prediction" and stats.marked and stats.top_marker:
            stats.marked_buildings = count(layer.marked, part, area, _buildings(scene, tile, reading))

        if layer.masks:
            classes = reading.classes if role in ("prediction", "truth") else None
            add_labels(stats, layer, part, listed_labels(raster, classes) is not None)
        else:
            for number, scores in enumerate(tile.scores):
                add_scores(stats, [ledger.classes[number].tally for ledger in ledgers], scores.scaling)
            if raster.source.activation:
                stats.values = logit_range(layer, part, tile.counted)
            elif stats.as_stored and stats.is_whole and not raster.source.kind and len(tile.scores) == 1:
                layout.add_values(window, layer.values[0][part], _part_of(tile.counted, part))
                if graded and stats.values and 1 <= stats.values[-1] <= FEW_VALUES:
                    add_low_scores(stats, _tallies(scene, tile, window, ledgers, reading), reading.divisor)
        yield role, stats, layout


def _part_of(mask: np.ndarray | None, part: tuple[slice, slice]) -> np.ndarray | None:
    return None if mask is None else mask[part]


def _may_have_markers(raster: Raster) -> bool:
    """Whether it has markers that the config doesn't explain. A mosaic's header is only its first piece's."""
    if raster.source.nodata_means or isinstance(raster.source.nodata, float):
        return False
    declared = raster.nodata or raster.alpha or raster.masked or raster.valid_range or raster.mosaic
    has_members = raster.driver in ("VRT", "GTI")
    return bool(declared) or has_members or np.dtype(raster.dtype).kind == "f"


def _tallies(
    scene: Scene, tile: Tile, window: Window, ledgers: Sequence[Ledger], reading: Reading
) -> list[Tally]:
    """The only class's tallies against the truth, which a run without the pixel view hasn't burned."""
    if not reading.burn:
        with_truth = replace(tile, buildings=[_buildings(scene, tile, reading)])
        ledgers = count_tile(with_truth, [(window, None)], Counting(()))
    return [ledger.classes[0].tally for ledger in ledgers]


def _buildings(scene: Scene, tile: Tile, reading: Reading) -> np.ndarray:
    """The truth's pixels. Without the pixel view, shapes are burned only for the few tiles that ask."""
    if reading.burn or not isinstance(scene.truth, Vector):
        return reduce(np.logical_or, tile.buildings)
    features = read_features(scene.truth, grid_of(scene).frame, tile.window.bounds)
    return burn_mask(features.shapes, tile.window)
