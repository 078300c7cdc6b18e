"""Everything that the pixel view counts in an area.

A scene's, a group's and a run's counts are sums of these.
"""

from collections import Counter
from collections.abc import Callable, Sequence
from dataclasses import dataclass, replace
from functools import reduce

import numpy as np

from scenescore.pixel.histogram import ScoreHistogram, merge_histograms
from scenescore.pixel.sharing import map_shared, without_shared


@dataclass(frozen=True)
class ClassCounts:
    """One class against the rest."""

    histogram: ScoreHistogram
    at: np.ndarray  # a row for each threshold: fp, tp, and the detected and building pixels within tolerance
    ignored: int
    covered: int  # the truth's pixels on which the prediction has a value
    uncovered: int  # and those on which it has none


@dataclass(frozen=True)
class ConfusionCounts:
    """The cells of a confusion matrix that aren't zero, since a thousand classes have a million cells."""

    cells: np.ndarray  # the true class × (classes + 1) + the predicted one, with background as class 0
    pixels: np.ndarray

    def __add__(self, other: "ConfusionCounts") -> "ConfusionCounts":
        cells, which = np.unique(np.concatenate([self.cells, other.cells]), return_inverse=True)
        pixels = np.zeros(len(cells), np.int64)
        np.add.at(pixels, which, np.concatenate([self.pixels, other.pixels]))
        return ConfusionCounts(cells, pixels)

    def matrix(self, classes: int) -> np.ndarray:
        """Truth by prediction, with background last."""
        matrix = np.zeros((classes + 1, classes + 1), np.int64)
        matrix.flat[self.cells] = self.pixels
        return np.roll(matrix, -1, axis=(0, 1))


@dataclass(frozen=True)
class PixelCounts:
    classes: tuple[ClassCounts, ...]  # those that are absent share one object
    confusion: ConfusionCounts | None = None

    def with_histograms(self, change: Callable[[ScoreHistogram], ScoreHistogram]) -> "PixelCounts":
        def changed(counts: ClassCounts) -> ClassCounts:
            histogram = change(counts.histogram)
            return counts if histogram is counts.histogram else replace(counts, histogram=histogram)

        return PixelCounts(tuple(map_shared(changed, self.classes)), self.confusion)


def sum_class_counts(parts: Sequence[ClassCounts]) -> ClassCounts:
    copies = Counter(map(id, parts))
    return reduce(_added, (_times(part, copies[id(part)]) for part in without_shared(parts)))


def sum_pixel_counts(parts: Sequence[PixelCounts]) -> PixelCounts:
    """Add counts in pairs, so that a long histogram is not copied once for every short one."""
    if len(parts) == 1:
        return parts[0]
    left, right = sum_pixel_counts(parts[: len(parts) // 2]), sum_pixel_counts(parts[len(parts) // 2 :])
    confusion = left.confusion + right.confusion if left.confusion and right.confusion else None
    return PixelCounts(tuple(map_shared(_added, left.classes, right.classes)), confusion)


def _added(left: ClassCounts, right: ClassCounts) -> ClassCounts:
    return ClassCounts(
        merge_histograms((left.histogram, right.histogram)),
        left.at + right.at,
        left.ignored + right.ignored,
        left.covered + right.covered,
        left.uncovered + right.uncovered,
    )


def _times(counts: ClassCounts, copies: int) -> ClassCounts:
    if copies == 1:
        return counts
    return ClassCounts(
        replace(counts.histogram, pixels=counts.histogram.pixels * copies),
        counts.at * copies,
        counts.ignored * copies,
        counts.covered * copies,
        counts.uncovered * copies,
    )
