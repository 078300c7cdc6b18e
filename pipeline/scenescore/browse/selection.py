"""Each object's outcome at a threshold, and the objects that the filters count and list."""

from dataclasses import dataclass

import numpy as np

from scenescore.browse.index import ObjectIndex
from scenescore.browse.query import Filters
from scenescore.objects.matched import FN, FP, IGNORED, OUTCOMES, TP, Kind
from scenescore.objects.matching import below

# Beside the run's outcomes: a truth whose match stands for both, and a detection under the threshold.
FOUND, HIDDEN = 4, 5
STYLES = (*OUTCOMES, "found", "hidden")
GAINED, LOST = 1, 2
UNDER_THRESHOLD = "under_threshold"  # the kind of a miss whose match scores too low


@dataclass(frozen=True)
class FilteredRows:
    """Arrays with an entry for each row."""

    outcome: np.ndarray
    counted: np.ndarray  # bool
    listed: np.ndarray  # bool

    def having(self, outcome: int) -> np.ndarray:
        return self.counted & (self.outcome == outcome)


def select(
    index: ObjectIndex, filters: Filters, in_region: np.ndarray | None, change: np.ndarray, marked: np.ndarray
) -> FilteredRows:
    """`in_region` and `marked` are rows, and `change` says of each row whether it was gained or lost."""
    outcome = _outcomes_at(index, filters.threshold)
    counted = np.full(len(index), in_region is None)
    if in_region is not None:
        counted[in_region] = True
    if filters.scene is not None:
        counted &= index.scene == index.objects.scene_numbers[filters.scene]
    if filters.label is not None:
        counted &= index.label == index.classes.index(filters.label)
    if filters.size is not None:
        counted &= index.size == filters.size

    if filters.cell:
        listed = _in_cell(index, outcome, *filters.cell)
    elif filters.show in ("gained", "lost"):
        listed = change == (GAINED if filters.show == "gained" else LOST)
    elif filters.show in OUTCOMES:
        listed = outcome == OUTCOMES.index(filters.show)
    else:
        listed = (outcome == FP) | (outcome == FN)
        if filters.show == "marked":
            listed &= np.isin(np.arange(len(index), dtype=np.int32), marked, kind="table")
    listed &= counted
    if filters.kind == UNDER_THRESHOLD:
        listed &= (outcome == FN) & (index.outcome == TP)
    elif filters.kind is not None:
        listed &= index.kind == Kind[filters.kind.upper()].value
    if filters.low is not None:
        listed &= index.score >= filters.low
    if filters.high is not None:
        listed &= index.score <= filters.high
    return FilteredRows(outcome, counted, listed)


def _outcomes_at(index: ObjectIndex, threshold: float | None) -> np.ndarray:
    """Matching goes best first, so a higher threshold changes no match but those that it removes."""
    found = index.is_truth & (index.outcome == TP)
    outcome = index.outcome + found * np.int8(FOUND - TP)
    outcome += (index.kind == Kind.BELOW_MIN_SCORE.value) * np.int8(HIDDEN - IGNORED)
    if threshold is not None:
        outcome += below(index.score, threshold) * (HIDDEN + found * np.int8(FN - HIDDEN) - outcome)
    return outcome


def _in_cell(index: ObjectIndex, outcome: np.ndarray, true: int, predicted: int) -> np.ndarray:
    """A row for each count in a cell of the confusion matrix, whose last row and column are background."""
    background, confused = len(index.classes), index.kind == Kind.WRONG_CLASS.value
    if predicted == background:
        return (outcome == FN) & (index.label == true) & ~confused
    inside = (outcome == (TP if true == predicted else FP)) & (index.label == predicted)
    if true == background:
        return inside & ~confused
    rows = np.flatnonzero(inside)
    inside[rows] = (index.match[rows] >= 0) & (index.label[index.match[rows]] == true)
    return inside


def ranks(index: ObjectIndex, rows: np.ndarray, sort: str) -> np.ndarray:
    """Numbers by which the rows are listed, the lowest first. The objects' hashes are the random order."""
    keys = index.key[rows]
    if sort == "random":
        return keys
    amount, is_last = np.nan_to_num(index.area[rows]), np.zeros(len(rows), bool)
    if sort == "score":  # what has no score follows, the largest first
        score = index.score[rows]
        is_last = np.isnan(score)
        amount = np.where(is_last, amount, score.astype(np.float32))
    # With the sign's bit flipped, and all bits of a negative number, floats sort as their bits do.
    bits = (amount if sort == "smallest" else -amount).view(np.int32)
    rising = (bits ^ (bits >> 31 | np.int32(-(2**31)))).view(np.uint32).astype(np.uint64)
    return is_last.astype(np.uint64) << np.uint64(63) | rising << np.uint64(31) | keys >> np.uint64(33)


def page_of(rows: np.ndarray, order: np.ndarray, first: int, count: int) -> np.ndarray:
    """Some of the rows by rising `order`, without sorting them all."""
    if first >= len(rows):
        return rows[:0]
    ends = [first, min(first + count, len(rows)) - 1]
    lowest, highest = np.partition(order, ends)[ends]
    near = np.flatnonzero((order >= lowest) & (order <= highest))
    skipped = first - np.count_nonzero(order < lowest)
    return rows[near[np.argsort(order[near], kind="stable")]][skipped : skipped + count]
