"""A tile's scores and truth to ledgers."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field

import numpy as np

from scenescore.grid.frame import Window
from scenescore.grid.masks import inside
from scenescore.pixels.layer import Layer
from scenescore.pixels.ledger import Counts, Ledger
from scenescore.pixels.margins import forgiven
from scenescore.pixels.scores import Part, Scores


@dataclass(frozen=True)
class Tile:
    """A window of a scene, with scores and truth for each class. A mask of None is true everywhere."""

    window: Window
    scores: Sequence[Scores]
    buildings: Sequence[np.ndarray]
    ground: np.ndarray | None  # scored ground
    counted: np.ndarray | None  # the same without the boundaries that `ignore_boundary` takes out
    raster_ground: np.ndarray | None  # scored ground as far as the rasters alone decide it
    # Where the rasters would be scored but that the prediction has no value. None means nowhere.
    prediction_gaps: np.ndarray | None = None
    area: np.ndarray | None = None  # inside `aoi` and outside `ignore`
    layers: Mapping[str, Layer] = field(default_factory=dict)  # the raster inputs, by role


@dataclass(frozen=True)
class Counting:
    thresholds: tuple[float, ...]
    tolerance: float = 0
    confusion: bool = False
    edges: np.ndarray | None = None  # the bins of a closer look


def count_tile(
    tile: Tile, pieces: Sequence[tuple[Window, np.ndarray | None]], counting: Counting
) -> list[Ledger]:
    """A ledger for each piece: a window of the tile, and optionally a mask of the tile that narrows it."""
    parts = [window.within(tile.window) for window, _ in pieces]
    uncounted = None if tile.counted is None else (~tile.counted).view(np.uint8) * np.uint8(2)
    gaps = None if tile.prediction_gaps is None else inside(tile.prediction_gaps, tile.area)
    by_piece: list[list[Counts]] = [[] for _ in pieces]
    for scores, building in zip(tile.scores, tile.buildings, strict=True):
        labels = building.view(np.uint8) if uncounted is None else building.view(np.uint8) | uncounted
        cuts = np.array([scores.scaling.cut(threshold) for threshold in counting.thresholds])
        for (window, mask), part, found in zip(pieces, parts, by_piece, strict=True):
            own = labels if mask is None else labels | (~mask).view(np.uint8) * np.uint8(2)
            tally = scores.tally(own, part, counting.edges)
            at = np.zeros((len(cuts), 4), np.int64)
            at[:, :2] = scores.counts_at(cuts, own, part, tally)
            pixels = window.pixels if mask is None else int(np.count_nonzero(mask[part]))
            covered, uncovered = tally.totals[1], 0
            if tile.counted is not tile.ground:  # the tally lacks the boundary pixels
                covered = int(np.count_nonzero(_within(building, part, tile.ground, mask)))
            if gaps is not None:
                uncovered = int(np.count_nonzero(_within(building, part, gaps, mask)))
            found.append(Counts(tally, at, pixels - int(tally.pixels.sum()), covered, uncovered))
        for row, cut in enumerate(cuts if counting.tolerance else ()):
            detected, true = inside(scores.detected(cut), tile.ground), inside(building, tile.ground)
            for column, near in enumerate(forgiven(detected, true, counting.tolerance), start=2):
                for (_, mask), part, found in zip(pieces, parts, by_piece, strict=True):
                    found[-1].at[row, column] = np.count_nonzero(_within(near, part, tile.counted, mask))

    if not counting.confusion:
        return [Ledger(tuple(found)) for found in by_piece]
    pairs, side = _class_pairs(tile, counting.thresholds[0]), len(tile.scores) + 1
    ledgers = []
    for (_, mask), part, found in zip(pieces, parts, by_piece, strict=True):
        listed = pairs[part][_within(pairs != 0, part, tile.counted, mask)]
        matrix = np.bincount(listed, minlength=side * side).reshape(side, side)
        matrix[0, 0] = found[0].tally.pixels.sum() - len(listed)
        ledgers.append(Ledger(tuple(found), np.roll(matrix, -1, axis=(0, 1))))
    return ledgers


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
    for number in range(side - 1, 0, -1):
        scores = tile.scores[number - 1]
        truth[tile.buildings[number - 1].ravel()] = number * side
        where = np.flatnonzero(scores.detected(scores.scaling.cut(threshold)))
        values = scores.of(where)
        wins = values >= best[where]
        best[where[wins]], predicted[where[wins]] = values[wins], number
    return (truth + predicted).reshape(tile.window.shape)
