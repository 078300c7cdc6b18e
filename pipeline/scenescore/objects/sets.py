"""The sets of objects over which metrics are pooled: scenes, classes, tags and regions."""

from dataclasses import dataclass

import numpy as np

from scenescore.jit import kernel
from scenescore.objects.outcome_counts import OutcomeCounts, OutcomeRows


@dataclass(frozen=True)
class Members:
    """Rows and the set of each. A row may stand in several sets, or in none."""

    rows: np.ndarray
    sets: np.ndarray

    def take(self, which: np.ndarray) -> "Members":
        return self if which.dtype == bool and which.all() else Members(self.rows[which], self.sets[which])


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
    rows, sets = np.arange(numbers.shape[-1]), numbers.astype(np.int64).ravel()
    members = Members(rows if numbers.ndim == 1 else np.tile(rows, len(numbers)), sets)
    return members.take(sets >= 0)


def make_sets(
    truths: np.ndarray, detections: np.ndarray, uncovered: np.ndarray, areas_km2: list[float | None]
) -> Sets:
    """The first three are as `members_of` takes them."""
    lost = np.bincount(uncovered[uncovered >= 0], minlength=len(areas_km2)).tolist()
    return Sets(areas_km2, members_of(truths), members_of(detections), lost)


def queues_of(counts: OutcomeCounts, detections: Members, sets: int) -> Queues:
    members, side = (detections.rows, detections.sets), counts.detections
    # Each row's memberships form a chain. The first lies at the row's place, as most rows have only one.
    chains, starts = np.empty((len(side) + len(detections.rows), 2), np.int32), np.zeros(sets + 1, np.int64)
    chains[: len(side)] = -1
    _chain(*members, side.count, chains, starts[1:])
    places = np.empty(starts.cumsum(out=starts)[-1], np.int32)
    _deal(counts.ranking.rows, chains, starts.copy(), places)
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
    for i in range(len(rows)):
        row, number = np.uint64(rows[i]), np.uint64(sets[i])
        for level in range(len(values)):
            counts[number, level, np.uint8(values[level, row])] += weights[row]


@kernel
def _chain(
    rows: np.ndarray, sets: np.ndarray, weights: np.ndarray, chains: np.ndarray, sizes: np.ndarray
) -> None:
    """A link of `chains` is a set, and the place of the next link or -1."""
    free = len(weights)
    for i in range(len(rows)):
        row = rows[i]
        if chains[row, 0] >= 0:
            chains[free, 0], chains[free, 1] = chains[row, 0], chains[row, 1]
            chains[row, 1] = free
            free += 1
        chains[row, 0] = sets[i]
        sizes[sets[i]] += weights[row]


@kernel
def _deal(rows: np.ndarray, chains: np.ndarray, next_free: np.ndarray, places: np.ndarray) -> None:
    for place in range(len(rows)):
        link = rows[place]
        while link >= 0 and chains[link, 0] >= 0:
            places[next_free[chains[link, 0]]] = place
            next_free[chains[link, 0]] += 1
            link = chains[link, 1]
