"""Precision-recall curves and average precision, for many sets of objects at once."""

from collections.abc import Iterator
from functools import cached_property

import numpy as np

from scenescore.curves import Curve, Curves, f1_denominator, step_average_precision
from scenescore.geometry.grouping import distinct, positions_in
from scenescore.jit import kernel
from scenescore.objects.matched import FP, TP
from scenescore.objects.outcome_counts import OutcomeCounts, Ranking
from scenescore.objects.protocols import Interpolation
from scenescore.objects.sets import Members, Queues, Sets, count_values, queues_of

# As the reference scorers make them: several differ from k/100 and k/10 in the last bit.
_RECALL_GRIDS = {
    "envelope": np.empty(0),
    "101 points": np.linspace(0, 1, 101),
    "11 points": np.linspace(0, 1, 11),
}


def best_f1_points(curves: Curves, positives: np.ndarray) -> np.ndarray:
    """Each curve's first point with the highest F1, or -1 where it has no point or no truth."""
    points = np.full(len(positives), -1)
    _find_best_f1(curves.starts, curves.points.tp, curves.points.fp, np.ascontiguousarray(positives), points)
    return points


def curves_of(counts: OutcomeCounts, sets: Sets) -> Iterator[Curves]:
    """The sets' curves at each threshold in turn. Without scores each has one point."""
    queues = queues_of(counts, sets.detections, len(sets))
    return (_curves(outcome, counts.ranking, queues) for outcome in counts.detections.ranked)


def _curves(outcomes: np.ndarray, ranking: Ranking, queues: Queues) -> Curves:
    most = len(queues.places)
    point_starts, points = np.zeros_like(queues.starts), np.empty(most)
    tp, fp = np.empty(most, np.int32), np.empty(most, np.int32)
    _accumulate(
        outcomes, ranking.rows, ranking.scores, queues.places, queues.starts, point_starts, points, tp, fp
    )
    return Curves(Curve(points, tp, fp).take(slice(point_starts[-1])), point_starts)


class Cells:
    """Each class of each set that has truth. AP is found for each, and averaged over a set's classes."""

    def __init__(self, counts: OutcomeCounts, sets: Sets) -> None:
        truths, detections, classes = sets.truths, sets.detections, counts.class_count
        keys, truth_cells = distinct(truths.sets * classes + counts.truths.label[truths.rows])
        wanted = detections.sets * classes + counts.detections.label[detections.rows]
        cells = positions_in(keys, wanted)
        self._detections = Members(detections.rows, cells).take(cells >= 0)
        self._queues = queues_of(counts, self._detections, len(keys))
        self._counts, self._truths = counts, Members(truths.rows, truth_cells)
        self._sets, self._set_count = keys // classes, len(sets)

    def average_precision(self, ranked: np.ndarray, counted: np.ndarray, style: Interpolation) -> np.ndarray:
        """(thresholds, sets), with NaN for a set without truth."""
        positives, means, starts = self._positives(counted), [], self._queues.starts
        values, scratch = np.zeros(len(positives)), np.empty(np.diff(starts).max(initial=0))
        for outcome in ranked:
            if style == "steps":
                curves = _curves(outcome, self._counts.ranking, self._queues)
                _step_areas(curves.starts, curves.points.tp, curves.points.fp, positives, values)
                del curves  # so that two thresholds' curves are never held at once
            else:
                _envelope_areas(outcome, self._rows, starts, positives, _RECALL_GRIDS[style], scratch, values)
            means.append(self._mean(values, positives))
        return np.array(means)

    def average_recall(self, hits: np.ndarray, counted: np.ndarray) -> np.ndarray:
        """For each set, from how many times each detection is right."""
        positives, side, kinds = (
            self._positives(counted),
            self._counts.detections,
            len(self._counts.thresholds) + 1,
        )
        found = count_values(hits[None], side, self._detections, len(positives), kinds)[:, 0] @ np.arange(
            kinds
        )
        return self._mean(found / np.maximum(positives, 1), positives)

    @cached_property
    def _rows(self) -> np.ndarray:
        return self._counts.ranking.rows[self._queues.places]

    def _positives(self, counted: np.ndarray) -> np.ndarray:
        counts = count_values(
            counted.view(np.int8)[None], self._counts.truths, self._truths, len(self._sets), 2
        )
        return counts[:, 0, 1].astype(np.float64)

    def _mean(self, values: np.ndarray, positives: np.ndarray) -> np.ndarray:
        classes = np.bincount(self._sets, positives > 0, self._set_count)
        return np.bincount(self._sets, values, self._set_count) / np.where(classes > 0, classes, np.nan)


@kernel
def _accumulate(
    outcomes: np.ndarray,
    rows: np.ndarray,
    scores: np.ndarray,
    places: np.ndarray,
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
            outcome, score = outcomes[rows[places[i]]], scores[places[i]]
            hits += outcome == TP
            alarms += outcome == FP
            if hits + alarms > before and (i + 1 == starts[curve + 1] or scores[places[i + 1]] != score):
                points[count], tp[count], fp[count] = score, hits, alarms
                count, before = count + 1, hits + alarms
        point_starts[curve + 1] = count


@kernel
def _find_best_f1(
    starts: np.ndarray, tp: np.ndarray, fp: np.ndarray, positives: np.ndarray, points: np.ndarray
) -> None:
    for curve in range(len(points)):
        best = -1.0
        for i in range(starts[curve], starts[curve + 1] if positives[curve] else 0):
            f1 = tp[i] / f1_denominator(tp[i], fp[i], positives[curve] - tp[i])
            if f1 > best:
                best, points[curve] = f1, i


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
