"""What one tile adds to the statistics of its scene's raster files."""

from collections.abc import Iterator, Sequence
from dataclasses import replace
from functools import reduce

import numpy as np

from scenescore.geometry.grid import Window
from scenescore.geometry.masks import both
from scenescore.geometry.rasterize import burn_mask
from scenescore.io.raster import Raster
from scenescore.io.vector import read_features
from scenescore.io.vector.vector import Vector
from scenescore.pixel.counting import Counting, Tile, count_tile
from scenescore.pixel.counts import PixelCounts
from scenescore.pixel.histogram import ScoreHistogram
from scenescore.scenes.labels import listed_labels
from scenescore.scenes.scene import Scene, grid_of
from scenescore.scenes.tiles import TileRules
from scenescore.scenes.validate.raster_layout import SceneLayout
from scenescore.scenes.validate.raster_stats import (
    FEW_VALUES,
    RasterStats,
    add_labels,
    add_low_scores,
    add_scores,
    count,
    layer_stats,
    logit_range,
)


def survey_tile(
    scene: Scene,
    tile: Tile,
    window: Window,
    piece_counts: Sequence[PixelCounts],
    tile_rules: TileRules,
    graded: bool,
) -> Iterator[tuple[str, RasterStats, SceneLayout]]:
    """By role. `window` is the tile without its halo. `graded` says that the run's integers go beyond 1."""
    part, whole = window.slices_in(tile.window), grid_of(scene).window
    known = tile.layers["truth"].valid if "truth" in tile.layers else None
    for role, layer in tile.layers.items():
        raster: Raster = getattr(scene, role)
        area = both(tile.area, known) if role == "prediction" else tile.area if role == "truth" else None
        stats, layout = layer_stats(raster, layer, part, area), SceneLayout(whole, window.pixels)
        if _may_have_markers(raster) and (layer.marked is not None or window != whole):
            layout.add_valid(window, None if layer.valid is None else layer.valid[part])
        if role == "prediction" and stats.marked and stats.top_marker:
            stats.marked_buildings = count(layer.marked, part, area, _buildings(scene, tile, tile_rules))

        if layer.masks:
            classes = tile_rules.classes if role in ("prediction", "truth") else None
            add_labels(stats, layer, part, listed_labels(raster, classes) is not None)
        else:
            for number, scores in enumerate(tile.scores):
                add_scores(
                    stats,
                    [pixel_counts.classes[number].histogram for pixel_counts in piece_counts],
                    scores.scaling,
                )
            if raster.source.activation:
                stats.values = logit_range(layer, part, tile.counted)
            elif stats.as_stored and stats.is_whole and not raster.source.kind and len(tile.scores) == 1:
                layout.add_values(window, layer.values[0][part], _part_of(tile.counted, part))
                if graded and stats.values and 1 <= stats.values[-1] <= FEW_VALUES:
                    add_low_scores(
                        stats, _histograms(scene, tile, window, piece_counts, tile_rules), tile_rules.divisor
                    )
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


def _histograms(
    scene: Scene, tile: Tile, window: Window, piece_counts: Sequence[PixelCounts], tile_rules: TileRules
) -> list[ScoreHistogram]:
    """The only class's tallies against the truth, which a run without the pixel view hasn't burned."""
    if not tile_rules.burn:
        with_truth = replace(tile, buildings=[_buildings(scene, tile, tile_rules)])
        piece_counts = count_tile(with_truth, [(window, None)], Counting(()))
    return [pixel_counts.classes[0].histogram for pixel_counts in piece_counts]


def _buildings(scene: Scene, tile: Tile, tile_rules: TileRules) -> np.ndarray:
    """The truth's pixels. Without the pixel view, shapes are burned only for the few tiles that ask."""
    if tile_rules.burn or not isinstance(scene.truth, Vector):
        return reduce(np.logical_or, tile.buildings)
    features = read_features(scene.truth, grid_of(scene).georef, tile.window.bounds)
    return burn_mask(features.shapes, tile.window)
