"""The influence of each block on the object view's metrics."""

from collections.abc import Sequence

import numpy as np

from scenescore.geometry.blocks import BOOTSTRAP_GROUPS, FEWEST_EFFECTIVE, doublings, effective_count
from scenescore.objects.matched import FP, IGNORED, OUTCOMES, TP, Matches
from scenescore.objects.places import metre_steps
from scenescore.stats.influence import Influences, class_weights, precision_slopes, rate_terms

SCORE_BINS = 256
SAMPLED_TRUTHS = 20_000
BUILDINGS_ACROSS = 4  # the least side of a block, in building widths
# Blocks start this share of a side before the truth does, so that no regular street grid lies on their
# borders.
_MARGIN = 0.0618
# These are odd, so that the scenes, and the blocks of a scene, spread over all the bootstrap groups.
_SCENE_STRIDE, _ROW_STRIDE = 101, 23
_MOST_CELLS_ACROSS = 2**20


def object_influences(matches: Matches, scene_ids: Sequence[str]) -> Influences:
    counted = matches.truths.outcome[0] != IGNORED
    truth_groups, bootstrap_groups = _bootstrap_groups(matches, counted, scene_ids)
    true, detected = (
        np.bincount(
            groups * len(OUTCOMES) + side.outcome[0], minlength=BOOTSTRAP_GROUPS * len(OUTCOMES)
        ).reshape(BOOTSTRAP_GROUPS, -1)
        for groups, side in ((truth_groups, matches.truths), (bootstrap_groups, matches.detections))
    )
    truths = true.sum(axis=1) - true[:, IGNORED]
    terms = rate_terms(true[:, TP], detected[:, FP], truths - true[:, TP])
    terms.pop("iou", None)
    if matches.scores is not None and truths.any():
        cells = truth_groups[counted] * matches.class_count + matches.truths.label[counted]
        by_class = np.bincount(cells, minlength=BOOTSTRAP_GROUPS * matches.class_count).reshape(
            BOOTSTRAP_GROUPS, -1
        )
        levels = _precision_terms(matches, matches.scores, bootstrap_groups, by_class)
        terms |= {"average_precision": levels[0], "mean_average_precision": levels.mean(axis=0)}
    kept = np.flatnonzero(truths + detected.sum(axis=1))
    return Influences(kept, truths[kept], {metric: rows[:, kept] for metric, rows in terms.items()})


def _bootstrap_groups(
    matches: Matches, counted: np.ndarray, scene_ids: Sequence[str]
) -> tuple[np.ndarray, np.ndarray]:
    """The group of each truth and detection: by whole scenes if there are enough, else by square blocks."""
    truths, detections = matches.truths, matches.detections
    rank = np.argsort(sorted(range(len(scene_ids)), key=scene_ids.__getitem__))
    truth_groups, bootstrap_groups = (rank[side.scene] * _SCENE_STRIDE for side in (truths, detections))
    counts = np.bincount(truths.scene, counted, len(scene_ids))
    if counts.sum() >= FEWEST_EFFECTIVE > effective_count(counts):
        for position, origin, to_cells in _squares(matches, counted, rank):
            for side, groups in ((truths, truth_groups), (detections, bootstrap_groups)):
                rows = slice(*np.searchsorted(side.scene, np.array([position, position + 1], np.int32)))
                east, north = np.floor(to_cells @ side.centroid[rows].T - origin[:, None]).astype(np.int64)
                groups[rows] += north * _ROW_STRIDE + east
        # A matched detection goes into its truth's group, so that no border separates the two.
        has_truth = matches.found >= 0
        bootstrap_groups[has_truth] = truth_groups[matches.found[has_truth]]
    return truth_groups % BOOTSTRAP_GROUPS, bootstrap_groups % BOOTSTRAP_GROUPS


def _squares(
    matches: Matches, counted: np.ndarray, rank: np.ndarray
) -> list[tuple[int, np.ndarray, np.ndarray]]:
    """For each scene with truth: its position, and the origin and matrix that take a point to its square.

    They are laid in true metres from the scene's own truth, so the prediction's CRS and grid don't matter.
    """
    truths, rows = matches.truths, np.flatnonzero(counted)
    positions, first, counts = np.unique(truths.scene[rows], return_index=True, return_counts=True)
    steps = metre_steps([matches.scene_geometries[i] for i in positions], truths.centroid[rows[first]])
    stride = len(rows) // SAMPLED_TRUTHS + 1
    samples = [rows[start : start + count : stride] for start, count in zip(first, counts, strict=True)]
    sampled = np.concatenate(samples)
    side = BUILDINGS_ACROSS * np.sqrt(np.median(truths.area[sampled])) or 1.0
    points = [truths.centroid[sample] @ step.T / side for sample, step in zip(samples, steps, strict=True)]
    origins = [centres.min(axis=0) - _MARGIN for centres in points]
    cell = np.concatenate([centres - origin for centres, origin in zip(points, origins, strict=True)])
    cell = cell.clip(max=_MOST_CELLS_ACROSS).astype(np.int64)
    scale = 2 ** doublings(rank[truths.scene[sampled]], cell, np.ones(len(cell)))
    return [
        (position, origin / scale, step / side / scale)
        for position, origin, step in zip(positions.tolist(), origins, steps, strict=True)
    ]


def _precision_terms(
    matches: Matches, scores: np.ndarray, bootstrap_groups: np.ndarray, truths: np.ndarray
) -> np.ndarray:
    """AP's terms as (thresholds, 2, groups). `truths` is by group and class.

    Interpolated AP is taken to move as the step sum does.
    """
    shape = matches.class_count, SCORE_BINS, len(OUTCOMES)
    cells = (matches.detections.label * SCORE_BINS + _score_bins(scores, matches.order)) * len(OUTCOMES)
    totals = truths.sum(axis=0)
    weights = class_weights(totals)
    levels = []
    for outcome in matches.ranked:
        keys = cells + outcome
        counts = np.bincount(keys, minlength=np.prod(shape)).reshape(shape)
        slopes = np.zeros(shape)
        slopes[..., FP], slopes[..., TP], areas = precision_slopes(counts[..., FP], counts[..., TP])
        gains = np.bincount(bootstrap_groups, (slopes * weights[:, None, None]).take(keys), BOOTSTRAP_GROUPS)
        levels.append([gains - truths @ (weights * areas / np.maximum(totals, 1)), truths @ weights])
    return np.array(levels)


def _score_bins(scores: np.ndarray, order: np.ndarray) -> np.ndarray:
    """Each score's bin.

    Bins count from 0 for the best scores, where they are finest. Equal scores share a bin.
    """
    bins = np.zeros(len(order), np.int64)
    if len(order):
        rising = -scores[order]
        marks = (np.linspace(0, 1, SCORE_BINS + 1)[1:] ** 1.5 * (len(order) - 1)).astype(np.int64)
        ends = np.searchsorted(rising, rising[marks], "right")
        bins[order] = np.repeat(np.arange(SCORE_BINS), np.diff(ends, prepend=0))
    return bins
