"""The sets of objects over which metrics are pooled: scenes, classes, tags and regions."""

from dataclasses import dataclass

import numpy as np

from scenescore.geometry.grouping import grouped
from scenescore.geometry.polygons import starts_of
from scenescore.jit import kernel
from scenescore.objects.outcome_counts import OutcomeCounts, OutcomeRows


@dataclass(frozen=True)
class Members:
    """Rows and the set of each. A row may stand in several sets, or in none."""

    rows: np.ndarray
    sets: np.ndarray

    def take(self, which: np.ndarray) -> "Members":
        return Members(self.rows[which], self.sets[which])


@dataclass(frozen=True)
class Sets:
    areas_km2: list[float | None]  # of each set's valid area
    truths: Members
    detections: Members
    uncovered: list[int]  # how many more truths each set would have without the prediction's nodata

    def __len__(self) -> int:
        return len(self.areas_km2)


@dataclass(frozen=True)
class Queues:
    """The detections of many sets, set by set and best first."""

    places: np.ndarray  # int32: positions in the ranking
    starts: np.ndarray


def members_of(numbers: np.ndarray) -> Members:
    """From each row's set, or (any, rows) of them, with -1 for none."""
    numbers = np.atleast_2d(numbers)
    present = numbers >= 0
    return Members(np.nonzero(present)[1], numbers[present].astype(np.int64))


def make_sets(
    truths: np.ndarray, detections: np.ndarray, uncovered: np.ndarray, areas_km2: list[float | None]
) -> Sets:
    """The first three are as `members_of` takes them."""
    lost = np.bincount(uncovered[uncovered >= 0], minlength=len(areas_km2)).tolist()
    return Sets(areas_km2, members_of(truths), members_of(detections), lost)


def queues_of(counts: OutcomeCounts, detections: Members, sets: int) -> Queues:
    by_row = grouped(np.arange(len(detections.rows)), detections.rows)
    row_starts = starts_of(np.bincount(detections.rows, minlength=len(counts.detections)))
    starts = starts_of(count_members(counts.detections, detections, sets))
    places = np.empty(starts[-1], np.int32)
    _deal(counts.ranking.rows, row_starts, detections.sets[by_row], starts.copy(), places)
    return Queues(places, starts)


def count_members(side: OutcomeRows, members: Members, sets: int) -> np.ndarray:
    return np.bincount(members.sets, side.count[members.rows], sets).astype(np.int64)


def count_values(
    values: np.ndarray, side: OutcomeRows, members: Members, sets: int, kinds: int
) -> np.ndarray:
    """(sets, rows of `values`, kinds): how many objects have each value."""
    counts = np.zeros((sets, len(values), kinds), np.int64)
    _count_values(values, side.count, members.rows, members.sets, counts)
    return counts


@kernel
def _count_values(
    values: np.ndarray, weights: np.ndarray, rows: np.ndarray, sets: np.ndarray, counts: np.ndarray
) -> None:
    for level in range(len(values)):
        for i in range(len(rows)):
            counts[sets[i], level, values[level, rows[i]]] += weights[rows[i]]


@kernel
def _deal(
    rows: np.ndarray, row_starts: np.ndarray, sets: np.ndarray, next_free: np.ndarray, places: np.ndarray
) -> None:
    for place in range(len(rows)):
        for member in range(row_starts[rows[place]], row_starts[rows[place] + 1]):
            places[next_free[sets[member]]] = place
            next_free[sets[member]] += 1
