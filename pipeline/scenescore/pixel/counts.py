"""Everything that the pixel view counts in an area.

A scene's, a group's and a run's counts are sums of these.
"""

from collections.abc import Callable, Sequence
from dataclasses import dataclass, replace

import numpy as np

from scenescore.pixel.histogram import ScoreHistogram, merge_histograms


@dataclass(frozen=True)
class ClassCounts:
    """One class against the rest."""

    histogram: ScoreHistogram
    at: np.ndarray  # a row for each threshold: fp, tp, and the detected and building pixels within tolerance
    ignored: int
    covered: int  # the truth's pixels on which the prediction has a value
    uncovered: int  # and those on which it has none


@dataclass(frozen=True)
class PixelCounts:
    classes: tuple[ClassCounts, ...]
    confusion: np.ndarray | None = None  # truth by prediction, with background last

    def with_histograms(self, change: Callable[[ScoreHistogram], ScoreHistogram]) -> "PixelCounts":
        return replace(
            self,
            classes=tuple(replace(counts, histogram=change(counts.histogram)) for counts in self.classes),
        )


def sum_class_counts(parts: Sequence[ClassCounts]) -> ClassCounts:
    return ClassCounts(
        merge_histograms(part.histogram for part in parts),
        sum((part.at for part in parts[1:]), parts[0].at),
        sum(part.ignored for part in parts),
        sum(part.covered for part in parts),
        sum(part.uncovered for part in parts),
    )


def sum_pixel_counts(parts: Sequence[PixelCounts]) -> PixelCounts:
    """Add counts in pairs, so that a long histogram is not copied once for every short one."""
    if len(parts) == 1:
        return parts[0]
    left, other = sum_pixel_counts(parts[: len(parts) // 2]), sum_pixel_counts(parts[len(parts) // 2 :])
    classes = tuple(sum_class_counts(pair) for pair in zip(left.classes, other.classes, strict=True))
    return PixelCounts(classes, None if left.confusion is None else left.confusion + other.confusion)
