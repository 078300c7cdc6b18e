"""What one tile adds to the statistics of its scene's raster files."""

from collections.abc import Callable, Iterator, Sequence
from dataclasses import replace
from functools import reduce

import numpy as np

from scenescore.geometry.grid import Window
from scenescore.geometry.masks import both
from scenescore.geometry.rasterize import burn_mask
from scenescore.io.raster import Raster
from scenescore.io.raster.pieces import Piece, pieces_in
from scenescore.io.vector import read_features
from scenescore.io.vector.vector import Vector
from scenescore.pixel.counting import Counting, Tile, count_tile
from scenescore.pixel.counts import PixelCounts
from scenescore.pixel.histogram import ScoreHistogram
from scenescore.pixel.units import DEFAULT_THRESHOLD
from scenescore.scenes.labels import listed_labels
from scenescore.scenes.scene import Scene, grid_of
from scenescore.scenes.shares import fractions_in, is_fraction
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
) -> Iterator[tuple[str, str, RasterStats, SceneLayout | None]]:
    """By role and path. `window` is the tile without its halo.

    `graded` says that the run's integers go beyond 1.
    """
    whole = grid_of(scene).window
    burned: list[np.ndarray] = []

    def buildings() -> np.ndarray:
        burned[:] = burned or [_buildings(scene, tile, tile_rules)]
        return burned[0]

    for role, layer in tile.layers.items():
        raster: Raster = getattr(scene, role)
        # Only all the pieces together tell whether an `aoi` is empty.
        pieces = pieces_in(raster, window) if role in ("prediction", "truth") else None
        ignored = (
            0 if layer.valid is None else window.pixels - count(layer.valid, window.slices_in(tile.window))
        )
        files = [Piece(raster.source.path, raster, whole)] if pieces is None else pieces
        parts = [place.intersection(window) for _, _, place in files]
        by_file = [piece_counts] * len(files)
        if parts not in ([], [window]) and not layer.masks:
            by_file = [
                [counts] for counts in count_tile(tile, [(part, None) for part in parts], Counting(()))
            ]
        for (path, piece, place), within, counts in zip(files, parts, by_file, strict=True):
            stats, layout = _survey_file(role, piece, place, tile, within, counts, tile_rules, buildings)
            if graded and _is_ranked_as_stored(stats, raster, tile) and 1 <= stats.values[-1] <= FEW_VALUES:
                histograms = _histograms(tile, within, counts, tile_rules, buildings)
                add_low_scores(stats, histograms, tile_rules.divisor)
            if pieces is None:
                stats.pixels, stats.ignored = window.pixels, ignored
            yield role, path, stats, layout
        if pieces is not None:  # pieces may overlap or leave gaps, so the whole keeps the count of pixels
            stats = layer_stats(raster, layer, np.s_[:0, :0], None)
            stats.is_listed = bool(layer.masks) and listed_labels(raster, tile_rules.classes) is not None
            stats.pixels, stats.ignored = window.pixels, ignored
            yield role, raster.source.path, stats, None


def _survey_file(
    role: str,
    raster: Raster,
    place: Window,
    tile: Tile,
    window: Window,
    piece_counts: Sequence[PixelCounts],
    tile_rules: TileRules,
    buildings: Callable[[], np.ndarray],
) -> tuple[RasterStats, SceneLayout]:
    """The `window` of a file that lies at `place` in the scene."""
    layer, part = tile.layers[role], window.slices_in(tile.window)
    in_file = Window(window.row - place.row, window.col - place.col, *window.shape)
    known = tile.layers["truth"].valid if "truth" in tile.layers else None
    area = both(tile.area, known) if role == "prediction" else tile.area if role == "truth" else None
    stats, layout = layer_stats(raster, layer, part, area), SceneLayout(place, window.pixels)
    if role == "truth" and is_fraction(raster):
        shares = fractions_in(raster, layer)[:, *part]
        stats.low = float(
            shares.min(initial=np.inf, where=True if layer.valid is None else layer.valid[part])
        )
        return stats, layout
    # A file that is all in this window and has no markers raises no question about them.
    in_doubt = _may_have_markers(raster) and (layer.marked is not None or window != place)
    if in_doubt:
        layout.add_valid(in_file, _part_of(layer.valid, part))
        if role == "prediction" and stats.marked:
            stats.marked_buildings = count(layer.marked, part, area, buildings())
    if layer.masks:
        classes = tile_rules.classes if role in ("prediction", "truth") else None
        add_labels(stats, layer, part, listed_labels(raster, classes) is not None)
        return stats, layout

    for number, scores in enumerate(tile.scores):
        histograms = [pixel_counts.classes[number].histogram for pixel_counts in piece_counts]
        add_scores(stats, histograms, scores.scaling)
        if in_doubt:
            cut = np.array([scores.scaling.cut(DEFAULT_THRESHOLD)])
            stats.shown += sum(int(histogram.pixels.sum()) for histogram in histograms)
            if any(histogram.is_split_by(cut) for histogram in histograms):
                stats.likely += count(scores.detected(DEFAULT_THRESHOLD), part, tile.counted)
            else:
                stats.likely += sum(int(histogram.at_or_above(cut).sum()) for histogram in histograms)
    if raster.source.activation:
        stats.values = logit_range(layer, part, tile.counted)
    band, counted = layer.values[0][part], _part_of(tile.counted, part)
    is_ranked = _is_ranked_as_stored(stats, raster, tile)
    if stats.top_marker or is_ranked:
        layout.top = stats.top_marker or np.inf
        layout.add_rows(in_file, band, counted, _part_of(layer.marked, part) if stats.top_marker else None)
    if is_ranked and not (window == place and layout.runs.are_graded):  # then no check needs them
        layout.add_values(in_file, band, counted)
    return stats, layout


def _is_ranked_as_stored(stats: RasterStats, raster: Raster, tile: Tile) -> bool:
    """Whether it shows whole numbers that are taken for scores by default, and so may be labels or ids."""
    is_plain = stats.as_stored and not stats.as_labels and not raster.source.kind
    return is_plain and len(tile.scores) == 1 and bool(stats.values) and stats.is_whole


def _part_of(mask: np.ndarray | None, part: tuple[slice, slice]) -> np.ndarray | None:
    return None if mask is None else mask[part]


def _may_have_markers(raster: Raster) -> bool:
    """Whether it has markers that the config doesn't explain. A mosaic's header is only its first piece's."""
    if raster.source.nodata_means or not isinstance(raster.source.nodata, str):
        return False
    declared = raster.nodata or raster.alpha or raster.masked or raster.valid_range or raster.mosaic
    has_members = raster.driver in ("VRT", "GTI")
    return bool(declared) or has_members or np.dtype(raster.dtype).kind == "f"


def _histograms(
    tile: Tile,
    window: Window,
    piece_counts: Sequence[PixelCounts],
    tile_rules: TileRules,
    buildings: Callable[[], np.ndarray],
) -> list[ScoreHistogram]:
    """The only class's tallies against the truth, which a run without the pixel view hasn't burned."""
    if not tile_rules.burn:
        with_truth = replace(tile, buildings=[buildings()])
        piece_counts = count_tile(with_truth, [(window, None)], Counting(()))
    return [pixel_counts.classes[0].histogram for pixel_counts in piece_counts]


def _buildings(scene: Scene, tile: Tile, tile_rules: TileRules) -> np.ndarray:
    """The truth's pixels. Without the pixel view, shapes are burned only for the few tiles that ask."""
    if tile_rules.burn or not isinstance(scene.truth, Vector):
        return reduce(np.logical_or, tile.buildings)
    features = read_features(scene.truth, grid_of(scene).georef, tile.window.bounds)
    return burn_mask(features.shapes, tile.window)
