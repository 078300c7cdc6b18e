"""Everything that the pixel view counts in an area.

A scene's, a group's and a run's counts are sums of these.
"""

from collections import Counter
from collections.abc import Callable, Sequence
from dataclasses import dataclass, replace
from functools import reduce

import numpy as np

from scenescore.pixel.confusion import ConfusionCounts
from scenescore.pixel.fractions import FractionSums
from scenescore.pixel.histogram import ScoreHistogram, merge_histograms
from scenescore.pixel.scene_means import SceneSums, added_sums
from scenescore.pixel.sharing import map_shared, without_shared
from scenescore.pixel.true_areas import PixelAreas

# The columns of `ClassCounts.at`. After FP and TP come the detected and the building pixels within tolerance,
# and the intersection and the union of the two boundary bands.
ERRORS, RELAXED, BANDS = slice(0, 2), slice(2, 4), slice(4, 6)


@dataclass(frozen=True)
class ClassCounts:
    """One class against the rest."""

    histogram: ScoreHistogram
    at: np.ndarray  # a row for each threshold
    ignored: int
    covered: int  # the truth's pixels on which the prediction has a value
    uncovered: int  # and those on which it has none
    areas: PixelAreas = PixelAreas()  # noqa: RUF009 (it is immutable)
    scene_sums: SceneSums | None = None  # once the counts are those of whole scenes
    fractions: FractionSums | None = None  # in a run of fractions


@dataclass(frozen=True)
class JointCounts:
    """All classes at once, with each pixel counted once."""

    confusion: ConfusionCounts
    # None without a band for each class, or if the truth has background and no band speaks for it.
    argmax: ConfusionCounts | None
    areas: PixelAreas
    scene_sums: SceneSums | None = None

    def __add__(self, other: "JointCounts") -> "JointCounts":
        return JointCounts(
            self.confusion + other.confusion,
            self.argmax + other.argmax if self.argmax and other.argmax else None,
            self.areas.plus(other.areas),
            added_sums(self.scene_sums, other.scene_sums),
        )


@dataclass(frozen=True)
class PixelCounts:
    classes: tuple[ClassCounts, ...]  # those that are absent share one object
    joint: JointCounts | None = None  # with `classes`

    @property
    def lists_every_label(self) -> bool:
        """Whether several classes cover all the truth, so that together they aren't the built area."""
        areas = self.joint.areas if self.joint and len(self.classes) > 1 else PixelAreas()
        return areas.truth == areas.valid > 0

    def with_histograms(self, change: Callable[[ScoreHistogram], ScoreHistogram]) -> "PixelCounts":
        def changed(counts: ClassCounts) -> ClassCounts:
            histogram = change(counts.histogram)
            return counts if histogram is counts.histogram else replace(counts, histogram=histogram)

        return PixelCounts(tuple(map_shared(changed, self.classes)), self.joint)


def sum_class_counts(parts: Sequence[ClassCounts]) -> ClassCounts:
    """Pool classes. The areas and scene sums of several are in `JointCounts`, and mean nothing here."""
    if len(parts) == 1:
        return parts[0]
    copies = Counter(map(id, parts))
    return reduce(_added, (_times(part, copies[id(part)]) for part in without_shared(parts)))


def sum_pixel_counts(parts: Sequence[PixelCounts]) -> PixelCounts:
    """Add counts in pairs, so that a long histogram is not copied once for every short one."""
    if len(parts) == 1:
        return parts[0]
    left, right = sum_pixel_counts(parts[: len(parts) // 2]), sum_pixel_counts(parts[len(parts) // 2 :])
    joint = left.joint + right.joint if left.joint and right.joint else None
    return PixelCounts(tuple(map_shared(_added, left.classes, right.classes)), joint)


def _added(left: ClassCounts, right: ClassCounts) -> ClassCounts:
    return ClassCounts(
        merge_histograms((left.histogram, right.histogram)),
        left.at + right.at,
        left.ignored + right.ignored,
        left.covered + right.covered,
        left.uncovered + right.uncovered,
        left.areas.plus(right.areas),
        added_sums(left.scene_sums, right.scene_sums),
        left.fractions and right.fractions and left.fractions + right.fractions,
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
        fractions=counts.fractions and counts.fractions * copies,
    )
