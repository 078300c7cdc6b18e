"""Giving each pixel one true and one predicted class, and the metrics of those pairs.

Classes are numbered from 1 in the order of `classes`, and background is 0.
"""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import NamedTuple

import numpy as np

from scenescore.curves import mean_of_defined, ratio
from scenescore.pixel.scores import Scores
from scenescore.pixel.sharing import map_shared


class Winners(NamedTuple):
    """The class whose band is highest in each pixel."""

    numbers: np.ndarray
    # Where some band belongs to no class, and so speaks for the background.
    has_background: bool | np.ndarray


@dataclass(frozen=True)
class ConfusionCounts:
    """The cells of a confusion matrix that aren't zero, since a thousand classes have a million cells."""

    side: int  # the classes and background
    # (level × side + true class) × side + predicted class. The level is the number of thresholds above the
    # lowest that the predicted class meets, so one count serves all thresholds.
    cells: np.ndarray
    pixels: np.ndarray

    def __add__(self, other: "ConfusionCounts") -> "ConfusionCounts":
        cells, which = np.unique(np.concatenate([self.cells, other.cells]), return_inverse=True)
        pixels = np.zeros(len(cells), np.int64)
        np.add.at(pixels, which, np.concatenate([self.pixels, other.pixels]))
        return ConfusionCounts(self.side, cells, pixels)

    def matrix(self, level: int = 0) -> np.ndarray:
        """Truth by prediction, with background last."""
        matrix = np.zeros((self.side, self.side), np.int64)
        np.add.at(matrix, self._pairs(level), self.pixels)
        return np.roll(matrix, -1, axis=(0, 1))

    def overlaps(self, level: int = 0) -> np.ndarray:
        """(3, side): by class, the pixels that have it on both sides, in the truth, and on either side."""
        truth, predicted = self._pairs(level)
        right = np.bincount(truth, self.pixels * (truth == predicted), self.side)
        true = np.bincount(truth, self.pixels, self.side)
        return np.array([right, true, true + np.bincount(predicted, self.pixels, self.side) - right])

    def _pairs(self, level: int) -> tuple[np.ndarray, np.ndarray]:
        rest, predicted = np.divmod(self.cells, self.side)
        levels, truth = np.divmod(rest, self.side)
        return truth, predicted * (levels >= level)


def count_cells(listed: np.ndarray, pixels: int, side: int) -> ConfusionCounts:
    """The confusion of some `pixels`. `listed` has the cell of each that isn't background on both sides."""
    if listed.max(initial=0) > len(listed):
        cells, counts = np.unique(listed, return_counts=True)
    else:
        counts = np.bincount(listed)
        cells, counts = np.flatnonzero(counts), counts[counts > 0]
    return ConfusionCounts(
        side, np.append(0, cells.astype(np.int64)), np.append(pixels - len(listed), counts)
    )


def threshold_levels(thresholds: Sequence[float]) -> list[int]:
    """The level at which `ConfusionCounts` holds each threshold."""
    return np.searchsorted(sorted(thresholds), thresholds).tolist()


def true_cells(buildings: Sequence[np.ndarray]) -> np.ndarray:
    """The truth's part of each pixel's cell. Where classes overlap, the first listed has the pixel."""
    side = len(buildings) + 1
    cells = np.zeros(buildings[0].shape, np.min_scalar_type(side * side))
    for number, present in reversed(list(enumerate(map_shared(np.any, buildings), 1))):
        if present:
            _put(cells, buildings[number - 1], cells.dtype.type(number * side))
    return cells


def predicted_cells(scores: Sequence[Scores], thresholds: Sequence[float]) -> np.ndarray:
    """The prediction's part: the class with the best score that meets a threshold, and its level.

    The first listed wins a tie.
    """
    side, (lowest, *higher) = len(scores) + 1, sorted(thresholds)
    detected = map_shared(lambda of_class: of_class.detected(lowest), scores)
    cells = np.zeros(detected[0].size, np.min_scalar_type(side * side * len(thresholds)))
    best = np.empty(len(cells))
    for number, present in reversed(list(enumerate(map_shared(np.any, detected), 1))):
        if present:
            where, of_class = np.flatnonzero(detected[number - 1]), scores[number - 1]
            values = of_class.of(where)
            wins = (cells[where] == 0) | (values >= best[where])
            where, values = where[wins], values[wins]
            cuts = [of_class.scaling.cut(threshold) for threshold in higher]
            levels = np.searchsorted(cuts, values, "right") if cuts else 0
            best[where], cells[where] = values, levels * side * side + number
    return cells.reshape(detected[0].shape)


def highest_bands(bands: Sequence[np.ndarray] | np.ndarray, classes: Sequence[int]) -> Winners:
    """`classes` holds each band's class. The first band wins a tie, as in `numpy.argmax`.

    Pass the bands before their activation, which rounds large logits to the same score.
    """
    numbers = np.array(classes, np.min_scalar_type(max(classes)))
    best, winners = bands[0].copy(), np.full(bands[0].shape, numbers[0])
    for band, number in zip(bands[1:], numbers[1:], strict=True):
        _put(winners, band > best, number)
        np.maximum(best, band, out=best)
    return Winners(winners, 0 in classes)


def _put(numbers: np.ndarray, mask: np.ndarray, number: np.unsignedinteger) -> None:
    """Arithmetic that wraps around is several times as fast as assigning through a mask."""
    numbers += mask.view(np.uint8) * (number - numbers)


def averaged_unions(overlaps: np.ndarray) -> np.ndarray:
    """Each class's union, and 0 for one that the mean IoU leaves out.

    A pixel falls to the background if it meets no threshold, or if the band of an ignored label wins it. If
    the classes cover all the truth, that is a miss of the pixel's class, and adds no class to the mean.
    """
    _, true, unions = overlaps
    return unions if true[0] else np.append(0, unions[1:])


def accuracy_and_ious(overlaps: np.ndarray) -> tuple[float | None, float | None, list[float | None]]:
    """The accuracy, the mean IoU, and the IoU of the background and of each class."""
    right, true, _ = overlaps.tolist()
    ious = list(map(ratio, right, averaged_unions(overlaps).tolist()))
    return ratio(sum(right), sum(true)), mean_of_defined(ious), ious
