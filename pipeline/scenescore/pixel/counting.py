"""Counting a tile's scores against its truth."""

import math
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field, replace
from typing import NamedTuple

import numpy as np

from scenescore.geometry.cover import WHOLE
from scenescore.geometry.grid import Window
from scenescore.geometry.masks import both, inside
from scenescore.pixel.confusion import Winners, count_cells, predicted_cells, true_cells
from scenescore.pixel.counts import BANDS, ERRORS, RELAXED, ClassCounts, JointCounts, PixelCounts
from scenescore.pixel.fractions import Shares, sum_fractions
from scenescore.pixel.margins import forgiven, inner_band
from scenescore.pixel.scores import Part, Scores
from scenescore.pixel.sharing import map_shared
from scenescore.pixel.true_areas import PixelAreas, PixelSizes, SizeCells, area_of, covered_area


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
    valid_area: np.ndarray | None
    counted: np.ndarray | None  # the same without the boundaries that `ignore_boundary` takes out
    raster_valid_area: np.ndarray | None  # the valid area as far as the raster inputs alone decide it
    # The pixels that only the prediction's nodata keeps from being scored. None means that there are none.
    prediction_gaps: np.ndarray | None = None
    area: np.ndarray | None = None  # inside `aoi` and outside `ignore`
    layers: Mapping[str, RasterTile] = field(default_factory=dict)  # the raster inputs, by role
    # In a mosaic of several CRSs, the pixels that no other scene has. Only `counted` leaves the others out.
    this_side: np.ndarray | None = None
    winners: Winners | None = None  # if the prediction has a band of scores for each class
    shares: Sequence[Shares] = ()  # for each class, in a run of fractions


@dataclass(frozen=True)
class Counting:
    thresholds: tuple[float, ...]
    tolerance: float = 0
    confusion: bool = False
    edges: np.ndarray | None = None  # the finer bins of a second pass
    boundary_width: int = 0

    @property
    def halo(self) -> int:
        """How many pixels a tile needs around those that are counted."""
        return max(math.ceil(self.tolerance), self.boundary_width)


class _Piece(NamedTuple):
    window: Window
    part: Part  # where the window lies in the tile
    mask: np.ndarray | None
    sizes: int | SizeCells
    units: int

    def pixels(self, pixels: np.ndarray, *masks: np.ndarray | None) -> np.ndarray:
        """The piece's part of a tile's pixels, as far as they are in all the masks."""
        kept = pixels[self.part]
        for mask in (self.mask, *masks):
            kept = kept if mask is None else kept & mask[self.part]
        return kept

    def count(self, pixels: np.ndarray, *masks: np.ndarray | None) -> int:
        return int(np.count_nonzero(self.pixels(pixels, *masks)))

    def cells(self, truth: np.ndarray, predicted: np.ndarray, counted: np.ndarray | None) -> np.ndarray:
        """The confusion matrix's cell for each counted pixel that isn't background on both sides."""
        cells = truth[self.part] + predicted[self.part]
        return cells[inside(cells != 0, self._within(counted))]

    def areas(self, valid: np.ndarray | None, truth: np.ndarray, predicted: np.ndarray) -> PixelAreas:
        scored = self._within(valid)
        masks = scored, inside(truth[self.part], scored), inside(predicted[self.part], scored)
        whole, true, detected = (area_of(mask, self.window, self.sizes) for mask in masks)
        return PixelAreas(whole, true, detected, self.units)

    def covered_areas(self, valid: np.ndarray | None, shares: Shares) -> PixelAreas:
        scored = self._within(valid)
        kept = (side[self.part] if scored is None else side[self.part] * scored for side in shares)
        predicted, true = (covered_area(side, self.sizes) for side in kept)
        return PixelAreas(area_of(scored, self.window, self.sizes), true, predicted, self.units)

    def with_fractions(self, counts: ClassCounts, tile: Tile, shares: Shares) -> ClassCounts:
        counted = self._within(tile.counted)
        sums = sum_fractions(*(side[self.part][... if counted is None else counted] for side in shares))
        areas = self.covered_areas(both(tile.valid_area, tile.this_side), shares)
        return replace(counts, areas=areas, fractions=sums)

    def _within(self, valid: np.ndarray | None) -> np.ndarray | None:
        return both(*(None if mask is None else mask[self.part] for mask in (valid, self.mask)))


def count_tile(
    tile: Tile,
    pieces: Sequence[tuple[Window, np.ndarray | None]],
    counting: Counting,
    sizes: PixelSizes = PixelSizes(),  # noqa: B008 (it is immutable)
) -> list[PixelCounts]:
    """The counts of each piece, which is a window of the tile and optionally a mask that narrows it."""
    placed = [
        _Piece(window, window.slices_in(tile.window), mask, sizes.within(window), sizes.units)
        for window, mask in pieces
    ]
    uncounted = None if tile.counted is None else (~tile.counted).view(np.uint8) * np.uint8(2)
    gaps = None if tile.prediction_gaps is None else inside(tile.prediction_gaps, tile.area)
    # Coverage and areas include the pixels that `ignore_boundary` keeps out of the histogram.
    scored, all_counted = both(tile.valid_area, tile.this_side), tile.counted is tile.valid_area

    def count_class(scores: Scores, building: np.ndarray, shares: Shares | None) -> list[ClassCounts]:
        found, detected = [], None
        labels = building.view(np.uint8) if uncounted is None else building.view(np.uint8) | uncounted
        cuts = np.array([scores.scaling.cut(threshold) for threshold in counting.thresholds])
        for piece in placed:
            window, part, mask, size, units = piece
            codes = labels if mask is None else labels | (~mask).view(np.uint8) * np.uint8(2)
            histogram = scores.histogram(codes, part, counting.edges)
            at = np.zeros((len(cuts), BANDS.stop), np.int64)
            at[:, ERRORS] = scores.counts_at(cuts, codes, part, histogram)
            pixels = window.pixels if mask is None else int(np.count_nonzero(mask[part]))
            background, true = histogram.totals
            if shares or not len(cuts):
                areas = PixelAreas()
            elif all_counted and isinstance(size, int):
                predicted = sum(at[0, ERRORS].tolist())
                areas = PixelAreas((background + true) * size, true * size, predicted * size, units)
            else:
                detected = scores.detected(counting.thresholds[0]) if detected is None else detected
                areas = piece.areas(scored, building, detected)
            covered = true if all_counted else piece.count(building, scored)
            uncovered = 0 if gaps is None else piece.count(building, gaps)
            found.append(ClassCounts(histogram, at, pixels - background - true, covered, uncovered, areas))
        if counting.halo:
            _count_margins(tile, scores, building, placed, counting, found)
        if shares:
            return [piece.with_fractions(of, tile, shares) for piece, of in zip(placed, found, strict=True)]
        return found

    shares: Sequence[Shares | None] = tile.shares
    by_class = map_shared(count_class, tile.scores, tile.buildings, shares or [None] * len(tile.scores))
    by_piece = [tuple(found[number] for found in by_class) for number in range(len(pieces))]
    if not counting.confusion:
        return list(map(PixelCounts, by_piece))
    return list(map(PixelCounts, by_piece, _joint_counts(tile, scored, placed, by_piece, counting)))


def _count_margins(
    tile: Tile,
    scores: Scores,
    building: np.ndarray,
    pieces: Sequence[_Piece],
    counting: Counting,
    found: Sequence[ClassCounts],
) -> None:
    """Fill in the columns that depend on a pixel's neighbours."""
    true, width = inside(building, tile.valid_area), counting.boundary_width
    true_band = inner_band(true, width) if width else true
    for row, threshold in enumerate(counting.thresholds):
        detected = inside(scores.detected(threshold), tile.valid_area)
        columns = [(RELAXED, forgiven(detected, true, counting.tolerance))] if counting.tolerance else []
        if width:
            band = inner_band(detected, width)
            columns.append((BANDS, (band & true_band, band | true_band)))
        for column, masks in columns:
            for piece, counts in zip(pieces, found, strict=True):
                counts.at[row, column] = [piece.count(mask, tile.counted) for mask in masks]


def _joint_counts(
    tile: Tile,
    scored: np.ndarray | None,
    pieces: Sequence[_Piece],
    by_piece: Sequence[Sequence[ClassCounts]],
    counting: Counting,
) -> list[JointCounts]:
    side, thresholds, winners = len(tile.scores) + 1, counting.thresholds, tile.winners
    truth, predicted = true_cells(tile.buildings), predicted_cells(tile.scores, thresholds)
    built = truth != 0
    detected = predicted > sum(threshold < thresholds[0] for threshold in thresholds) * side * side
    found = []
    unfair = ~(built | winners.has_background) if winners else None  # background that no band can choose
    sides = zip(*tile.shares, strict=True)
    together = [np.minimum(np.sum(side, 0, np.int64), WHOLE) for side in sides]
    for piece, classes in zip(pieces, by_piece, strict=True):
        pixels = int(classes[0].histogram.pixels.sum())
        confusion, by_argmax = count_cells(piece.cells(truth, predicted, tile.counted), pixels, side), None
        if winners and unfair is not None and not piece.count(unfair, tile.counted):
            by_argmax = count_cells(piece.cells(truth, winners.numbers, tile.counted), pixels, side)
        areas = (
            piece.covered_areas(scored, Shares(*together))
            if together
            else piece.areas(scored, built, detected)
        )
        found.append(JointCounts(confusion, by_argmax, areas))
    return found
