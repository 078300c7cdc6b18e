"""Counting a tile's scores against its truth."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field

import numpy as np

from scenescore.geometry.grid import Window
from scenescore.geometry.masks import inside
from scenescore.pixel.counts import ClassCounts, ConfusionCounts, PixelCounts
from scenescore.pixel.margins import forgiven
from scenescore.pixel.scores import Part, Scores
from scenescore.pixel.sharing import map_shared


@dataclass(frozen=True)
class RasterTile:
    values: np.ndarray  # (bands, rows, columns), as stored
    valid: np.ndarray | None  # the pixels that have a value or a label; None means all
    marked: np.ndarray | None  # the pixels under nodata, NaN, alpha or a mask band; None means none
    masks: Sequence[np.ndarray] = ()  # each class's pixels, if the raster holds labels or ids


@dataclass(frozen=True)
class Tile:
    """A window of a scene, with scores and truth for each class. A mask of None is true everywhere."""

    window: Window
    scores: Sequence[Scores]
    buildings: Sequence[np.ndarray]
    valid_area: np.ndarray | None  # scored ground
    counted: np.ndarray | None  # the same without the boundaries that `ignore_boundary` takes out
    raster_valid_area: np.ndarray | None  # the valid area as far as the raster inputs alone decide it
    # The pixels that only the prediction's nodata keeps from being scored. None means that there are none.
    prediction_gaps: np.ndarray | None = None
    area: np.ndarray | None = None  # inside `aoi` and outside `ignore`
    layers: Mapping[str, RasterTile] = field(default_factory=dict)  # the raster inputs, by role
    # In a mosaic of several CRSs, the pixels that no other scene has. Only `counted` leaves the others out.
    this_side: np.ndarray | None = None


@dataclass(frozen=True)
class Counting:
    thresholds: tuple[float, ...]
    tolerance: float = 0
    confusion: bool = False
    edges: np.ndarray | None = None  # the finer bins of a second pass


def count_tile(
    tile: Tile, pieces: Sequence[tuple[Window, np.ndarray | None]], counting: Counting
) -> list[PixelCounts]:
    """The counts of each piece, which is a window of the tile and optionally a mask that narrows it."""
    parts = [window.slices_in(tile.window) for window, _ in pieces]
    uncounted = None if tile.counted is None else (~tile.counted).view(np.uint8) * np.uint8(2)
    gaps = None if tile.prediction_gaps is None else inside(tile.prediction_gaps, tile.area)

    def count_class(scores: Scores, building: np.ndarray) -> list[ClassCounts]:
        found = []
        labels = building.view(np.uint8) if uncounted is None else building.view(np.uint8) | uncounted
        cuts = np.array([scores.scaling.cut(threshold) for threshold in counting.thresholds])
        for (window, mask), part in zip(pieces, parts, strict=True):
            codes = labels if mask is None else labels | (~mask).view(np.uint8) * np.uint8(2)
            histogram = scores.histogram(codes, part, counting.edges)
            at = np.zeros((len(cuts), 4), np.int64)
            at[:, :2] = scores.counts_at(cuts, codes, part, histogram)
            pixels = window.pixels if mask is None else int(np.count_nonzero(mask[part]))
            covered, uncovered = histogram.totals[1], 0
            if tile.counted is not tile.valid_area:  # the histogram lacks the boundary pixels
                covered = int(
                    np.count_nonzero(_within(building, part, tile.valid_area, tile.this_side, mask))
                )
            if gaps is not None:
                uncovered = int(np.count_nonzero(_within(building, part, gaps, mask)))
            found.append(ClassCounts(histogram, at, pixels - int(histogram.pixels.sum()), covered, uncovered))
        for row, threshold in enumerate(counting.thresholds if counting.tolerance else ()):
            detected, true = (
                inside(scores.detected(threshold), tile.valid_area),
                inside(building, tile.valid_area),
            )
            for column, near in enumerate(forgiven(detected, true, counting.tolerance), start=2):
                for (_, mask), part, counts in zip(pieces, parts, found, strict=True):
                    counts.at[row, column] = np.count_nonzero(_within(near, part, tile.counted, mask))
        return found

    by_class = map_shared(count_class, tile.scores, tile.buildings)
    by_piece = [tuple(found[number] for found in by_class) for number in range(len(pieces))]
    if not counting.confusion:
        return list(map(PixelCounts, by_piece))
    pairs, piece_counts = _class_pairs(tile, counting.thresholds[0]), []
    is_listed = pairs != 0
    for (_, mask), part, classes in zip(pieces, parts, by_piece, strict=True):
        listed = pairs[part][_within(is_listed, part, tile.counted, mask)]
        piece_counts.append(PixelCounts(classes, _confusion(listed, int(classes[0].histogram.pixels.sum()))))
    return piece_counts


def _confusion(listed: np.ndarray, pixels: int) -> ConfusionCounts:
    """From the class pairs of those among `pixels` that aren't background in both truth and prediction."""
    if listed.max(initial=0) > len(listed):
        cells, counts = np.unique(listed, return_counts=True)
    else:
        counts = np.bincount(listed)
        cells, counts = np.flatnonzero(counts), counts[counts > 0]
    return ConfusionCounts(np.append(0, cells.astype(np.int64)), np.append(pixels - len(listed), counts))


def _within(pixels: np.ndarray, part: Part, *masks: np.ndarray | None) -> np.ndarray:
    kept = pixels[part]
    for mask in masks:
        kept = kept if mask is None else kept & mask[part]
    return kept


def _class_pairs(tile: Tile, threshold: float) -> np.ndarray:
    """Each pixel's true and predicted class as one number, background being 0 in both.

    The prediction is the class with the best score that meets the threshold. The first listed wins a tie,
    as it does where the truth's classes overlap.
    """
    side = len(tile.scores) + 1
    truth, predicted = np.zeros((2, tile.window.pixels), np.min_scalar_type(side * side))
    best = np.full(tile.window.pixels, -np.inf)
    has_truth = map_shared(np.any, tile.buildings)
    detected = map_shared(lambda scores: scores.detected(threshold), tile.scores)
    has_detected = map_shared(np.any, detected)
    for number in range(side - 1, 0, -1):
        if has_truth[number - 1]:
            truth[tile.buildings[number - 1].ravel()] = number * side
        if has_detected[number - 1]:
            where = np.flatnonzero(detected[number - 1])
            values = tile.scores[number - 1].of(where)
            wins = values >= best[where]
            best[where[wins]], predicted[where[wins]] = values[wins], number
    return (truth + predicted).reshape(tile.window.shape)
