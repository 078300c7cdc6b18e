"""The sets of objects over which metrics are pooled: scenes, classes, tags and regions."""

from dataclasses import dataclass

import numpy as np

from scenescore.geometry.grouping import grouped
from scenescore.jit import kernel
from scenescore.objects.matched import Matches


@dataclass(frozen=True)
class Members:
    """Objects and the set of each. An object may stand in several sets, or in none."""

    rows: np.ndarray
    sets: np.ndarray

    def take(self, which: np.ndarray) -> "Members":
        return Members(self.rows[which], self.sets[which])


@dataclass(frozen=True)
class Sets:
    areas_km2: list[float | None]  # of each set's scored ground
    truths: Members
    detections: Members  # set by set, best first
    uncovered: list[int]  # how many more truths each set would have without the prediction's nodata

    def __len__(self) -> int:
        return len(self.areas_km2)


def partition(
    matches: Matches,
    truth_sets: np.ndarray,
    detection_sets: np.ndarray,
    uncovered_sets: np.ndarray,
    areas_km2: list[float | None],
) -> Sets:
    """Sets from a number for each object, with -1 for none."""
    truths = np.flatnonzero(truth_sets >= 0)
    detections = grouped(matches.order[detection_sets[matches.order] >= 0], detection_sets)
    return Sets(
        areas_km2,
        Members(truths, truth_sets[truths].astype(np.int64)),
        Members(detections, detection_sets[detections].astype(np.int64)),
        np.bincount(uncovered_sets[uncovered_sets >= 0], minlength=len(areas_km2)).tolist(),
    )


def overlapping(
    matches: Matches, truths: Members, detections: Members, uncovered: Members, areas_km2: list[float | None]
) -> Sets:
    """Sets whose members are listed."""
    rank = np.empty_like(matches.order)
    rank[matches.order] = np.arange(len(rank))
    ranked = detections.take(np.lexsort([rank[detections.rows], detections.sets]))
    return Sets(areas_km2, truths, ranked, np.bincount(uncovered.sets, minlength=len(areas_km2)).tolist())


def count_values(values: np.ndarray, members: Members, sets: int, kinds: int) -> np.ndarray:
    """(sets, rows of `values`, kinds): how many members have each value."""
    counts = np.zeros((sets, len(values), kinds), np.int64)
    _count_values(values, members.rows, members.sets, counts)
    return counts


@kernel
def _count_values(values: np.ndarray, rows: np.ndarray, sets: np.ndarray, counts: np.ndarray) -> None:
    for level in range(len(values)):
        for i in range(len(rows)):
            counts[sets[i], level, values[level, rows[i]]] += 1
