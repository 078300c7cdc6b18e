"""Precision-recall curves and average precision, for many sets of objects at once."""

from collections.abc import Iterator

import numpy as np

from scenescore.curves import Curve, Curves, rate, step_average_precision
from scenescore.geometry.grouping import distinct, grouped
from scenescore.geometry.polygons import starts_of
from scenescore.jit import kernel
from scenescore.objects.matched import FP, TP, Matches
from scenescore.objects.protocols import Interpolation
from scenescore.objects.sets import Members, Sets, count_values

# As the reference scorers make them: several differ from k/100 and k/10 in the last bit.
_RECALL_GRIDS = {
    "envelope": np.empty(0),
    "101 points": np.linspace(0, 1, 101),
    "11 points": np.linspace(0, 1, 11),
}


def best_f1_points(curves: Curves, positives: np.ndarray) -> np.ndarray:
    """Each curve's first point with the highest F1, or -1 where it has no point or no truth."""
    (_, tp, fp), owners, best = curves.points, curves.owners, np.zeros(len(positives))
    f1 = rate("f1", tp, fp, positives[owners] - tp)
    np.maximum.at(best, owners, f1)
    tied = np.flatnonzero((f1 == best[owners]) & (positives[owners] > 0))
    points = np.full(len(positives), len(f1))
    np.minimum.at(points, owners[tied], tied)
    return np.where(points < len(f1), points, -1)


def curves_of(matches: Matches, sets: Sets) -> Iterator[Curves]:
    """The sets' curves at each threshold in turn. Without scores each has one point."""
    rows = sets.detections.rows
    scores = np.zeros(len(rows)) if matches.scores is None else matches.scores[rows]
    starts = starts_of(np.bincount(sets.detections.sets, minlength=len(sets)))
    return (_curves(outcome[rows], scores, starts) for outcome in matches.ranked)


def _curves(outcomes: np.ndarray, scores: np.ndarray, starts: np.ndarray) -> Curves:
    point_starts, points = np.zeros_like(starts), np.empty(len(scores))
    tp, fp = np.empty(len(scores), np.int64), np.empty(len(scores), np.int64)
    _accumulate(outcomes, scores, starts, point_starts, points, tp, fp)
    return Curves(Curve(points, tp, fp).take(slice(point_starts[-1])), point_starts)


class Cells:
    """Each class of each set that has truth. AP is found for each, and averaged over a set's classes."""

    def __init__(self, matches: Matches, sets: Sets) -> None:
        assert matches.scores is not None
        truths, detections, classes = sets.truths, sets.detections, matches.class_count
        keys, truth_cells = distinct(truths.sets * classes + matches.truths.label[truths.rows])
        labels = matches.detections.label[detections.rows]
        order = grouped(grouped(np.arange(len(labels)), labels), detections.sets)
        wanted = (detections.sets * classes + labels)[order]
        first, end = np.searchsorted(wanted, keys), np.searchsorted(wanted, keys, "right")
        self._starts = starts_of(end - first)
        order = order[np.repeat(first - self._starts[:-1], end - first) + np.arange(self._starts[-1])]
        self._rows, self._truths = detections.rows[order], Members(truths.rows, truth_cells)
        self._scores = matches.scores[self._rows]
        self._sets, self._count = keys // classes, len(sets)

    def average_precision(self, ranked: np.ndarray, counted: np.ndarray, style: Interpolation) -> np.ndarray:
        """(thresholds, sets), with NaN for a set without truth."""
        positives, means = self._positives(counted), []
        values, scratch = np.zeros(len(positives)), np.empty(np.diff(self._starts).max(initial=0))
        for outcome in ranked:
            if style == "steps":
                curves = _curves(outcome[self._rows], self._scores, self._starts)
                _step_areas(curves.starts, curves.points.tp, curves.points.fp, positives, values)
            else:
                grid = _RECALL_GRIDS[style]
                _envelope_areas(outcome, self._rows, self._starts, positives, grid, scratch, values)
            means.append(self._mean(values, positives))
        return np.array(means)

    def average_recall(self, hits: np.ndarray, counted: np.ndarray) -> np.ndarray:
        """For each set, from how many times each detection is right."""
        positives = self._positives(counted)
        found = np.diff(starts_of(hits[self._rows])[self._starts])
        return self._mean(found / np.maximum(positives, 1), positives)

    def _positives(self, counted: np.ndarray) -> np.ndarray:
        return count_values(counted.view(np.int8)[None], self._truths, len(self._sets), 2)[:, 0, 1].astype(
            np.float64
        )

    def _mean(self, values: np.ndarray, positives: np.ndarray) -> np.ndarray:
        classes = np.bincount(self._sets, positives > 0, self._count)
        return np.bincount(self._sets, values, self._count) / np.where(classes > 0, classes, np.nan)


@kernel
def _accumulate(
    outcomes: np.ndarray,
    scores: np.ndarray,
    starts: np.ndarray,
    point_starts: np.ndarray,
    points: np.ndarray,
    tp: np.ndarray,
    fp: np.ndarray,
) -> None:
    count = 0
    for curve in range(len(starts) - 1):
        hits, alarms, before = 0, 0, 0
        for i in range(starts[curve], starts[curve + 1]):
            hits += outcomes[i] == TP
            alarms += outcomes[i] == FP
            if hits + alarms > before and (i + 1 == starts[curve + 1] or scores[i + 1] != scores[i]):
                points[count], tp[count], fp[count] = scores[i], hits, alarms
                count, before = count + 1, hits + alarms
        point_starts[curve + 1] = count


@kernel
def _step_areas(
    starts: np.ndarray, tp: np.ndarray, fp: np.ndarray, positives: np.ndarray, areas: np.ndarray
) -> None:
    for cell in range(len(areas)):
        first, end = starts[cell], starts[cell + 1]
        areas[cell] = step_average_precision(tp[first:end], fp[first:end], max(positives[cell], 1.0))


@kernel
def _envelope_areas(
    outcomes: np.ndarray,
    rows: np.ndarray,
    starts: np.ndarray,
    positives: np.ndarray,
    grid: np.ndarray,
    seen_at_hit: np.ndarray,
    areas: np.ndarray,
) -> None:
    """The mean of the best precision at or beyond each recall of the grid, or of every recall without one."""
    for cell in range(len(areas)):
        hits, seen = 0, 0
        for i in range(starts[cell], starts[cell + 1]):
            outcome = outcomes[np.uint64(rows[i])]
            seen += (outcome == TP) | (outcome == FP)
            seen_at_hit[np.uint64(hits)] = seen
            hits += outcome == TP
        total, best, beyond = 0.0, 0.0, 0
        for hit in range(min(hits, int(positives[cell])), 0, -1):
            precision, reached = hit / seen_at_hit[hit - 1], hit
            if precision <= best:
                continue
            if len(grid):
                recall = hit / positives[cell]
                reached = min(int(recall * (len(grid) - 1)) + 2, len(grid))
                while grid[reached - 1] > recall:
                    reached -= 1
            total += best * (beyond - reached)
            best, beyond = precision, reached
        areas[cell] = (total + best * beyond) / (len(grid) if len(grid) else max(positives[cell], 1.0))
