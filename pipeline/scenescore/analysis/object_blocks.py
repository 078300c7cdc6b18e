"""The object view's outcomes to the influence of blocks of ground on its metrics."""

from collections.abc import Sequence

import numpy as np

from scenescore.analysis.ground_steps import ground_steps
from scenescore.analysis.influence import Influences, class_weights, precision_slopes, rate_terms
from scenescore.grid.blocks import BAGS, FEWEST_EFFECTIVE, doublings, effective_count
from scenescore.objects.matched import FP, IGNORED, OUTCOMES, TP, Matched

SCORE_BINS = 256
SAMPLED_TRUTHS = 20_000
BUILDINGS_ACROSS = 4  # the least side of a block
# Blocks start this share of a side before the truth does, where no regular layout puts a building.
_MARGIN = 0.0618
# Odd, so that the scenes, and the blocks of a scene, spread over all the bags.
_SCENE_STRIDE, _ROW_STRIDE = 101, 23
_MOST_CELLS_ACROSS = 2**20


def object_influences(matched: Matched, scene_ids: Sequence[str]) -> Influences:
    counted = matched.truths.outcome[0] != IGNORED
    truth_bags, bags = _bags(matched, counted, scene_ids)
    true, detected = (
        np.bincount(own * len(OUTCOMES) + side.outcome[0], minlength=BAGS * len(OUTCOMES)).reshape(BAGS, -1)
        for own, side in ((truth_bags, matched.truths), (bags, matched.detections))
    )
    truths = true.sum(axis=1) - true[:, IGNORED]
    terms = rate_terms(true[:, TP], detected[:, FP], truths - true[:, TP])
    terms.pop("iou", None)
    if matched.scores is not None and truths.any():
        cells = truth_bags[counted] * matched.class_count + matched.truths.label[counted]
        by_class = np.bincount(cells, minlength=BAGS * matched.class_count).reshape(BAGS, -1)
        levels = _precision_terms(matched, matched.scores, bags, by_class)
        terms |= {"average_precision": levels[0], "mean_average_precision": levels.mean(axis=0)}
    kept = np.flatnonzero(truths + detected.sum(axis=1))
    return Influences(kept, truths[kept], {metric: rows[:, kept] for metric, rows in terms.items()})


def _bags(matched: Matched, counted: np.ndarray, scene_ids: Sequence[str]) -> tuple[np.ndarray, np.ndarray]:
    """Each truth's and each detection's: by whole scenes if there are enough, else by squares of ground."""
    truths, detections = matched.truths, matched.detections
    rank = np.argsort(sorted(range(len(scene_ids)), key=scene_ids.__getitem__))
    truth_bags, bags = (rank[side.scene] * _SCENE_STRIDE for side in (truths, detections))
    counts = np.bincount(truths.scene, counted, len(scene_ids))
    if counts.sum() >= FEWEST_EFFECTIVE > effective_count(counts):
        for position, origin, to_cells in _squares(matched, counted, rank):
            for side, own in ((truths, truth_bags), (detections, bags)):
                rows = slice(*np.searchsorted(side.scene, np.array([position, position + 1], np.int32)))
                east, north = np.floor(to_cells @ side.centroid[rows].T - origin[:, None]).astype(np.int64)
                own[rows] += north * _ROW_STRIDE + east
        # A match stays with its truth, so that no border parts the two.
        has_truth = matched.found >= 0
        bags[has_truth] = truth_bags[matched.found[has_truth]]
    return truth_bags % BAGS, bags % BAGS


def _squares(
    matched: Matched, counted: np.ndarray, rank: np.ndarray
) -> list[tuple[int, np.ndarray, np.ndarray]]:
    """For each scene with truth: its position, and the origin and matrix that take a point to its square.

    They are laid in true metres from the scene's own truth, so the prediction's CRS and grid don't matter.
    """
    truths, rows = matched.truths, np.flatnonzero(counted)
    positions, first, counts = np.unique(truths.scene[rows], return_index=True, return_counts=True)
    steps = ground_steps([matched.places[i] for i in positions], truths.centroid[rows[first]])
    stride = len(rows) // SAMPLED_TRUTHS + 1
    samples = [rows[start : start + count : stride] for start, count in zip(first, counts, strict=True)]
    sampled = np.concatenate(samples)
    side = BUILDINGS_ACROSS * np.sqrt(np.median(truths.area[sampled])) or 1.0
    points = [truths.centroid[own] @ step.T / side for own, step in zip(samples, steps, strict=True)]
    origins = [own.min(axis=0) - _MARGIN for own in points]
    cell = np.concatenate([own - origin for own, origin in zip(points, origins, strict=True)])
    cell = cell.clip(max=_MOST_CELLS_ACROSS).astype(np.int64)
    scale = 2 ** doublings(rank[truths.scene[sampled]], cell, np.ones(len(cell)))
    return [
        (position, origin / scale, step / side / scale)
        for position, origin, step in zip(positions.tolist(), origins, steps, strict=True)
    ]


def _precision_terms(
    matched: Matched, scores: np.ndarray, bags: np.ndarray, truths: np.ndarray
) -> np.ndarray:
    """(thresholds, 2, bags), from `truths` by bag and class. Interpolated AP moves as the step sum does."""
    shape = matched.class_count, SCORE_BINS, len(OUTCOMES)
    cells = (matched.detections.label * SCORE_BINS + _score_bins(scores, matched.order)) * len(OUTCOMES)
    totals = truths.sum(axis=0)
    weights = class_weights(totals)
    levels = []
    for outcome in matched.ranked:
        keys = cells + outcome
        counts = np.bincount(keys, minlength=np.prod(shape)).reshape(shape)
        slopes = np.zeros(shape)
        slopes[..., FP], slopes[..., TP], areas = precision_slopes(counts[..., FP], counts[..., TP])
        gains = np.bincount(bags, (slopes * weights[:, None, None]).take(keys), BAGS)
        levels.append([gains - truths @ (weights * areas / np.maximum(totals, 1)), truths @ weights])
    return np.array(levels)


def _score_bins(scores: np.ndarray, order: np.ndarray) -> np.ndarray:
    """From 0 for the best, where they are finest. Equal scores share a bin."""
    bins = np.zeros(len(order), np.int64)
    if len(order):
        rising = -scores[order]
        marks = (np.linspace(0, 1, SCORE_BINS + 1)[1:] ** 1.5 * (len(order) - 1)).astype(np.int64)
        ends = np.searchsorted(rising, rising[marks], "right")
        bins[order] = np.repeat(np.arange(SCORE_BINS), np.diff(ends, prepend=0))
    return bins
