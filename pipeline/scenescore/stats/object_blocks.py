"""The object view's bootstrap groups, and the influence of each on its metrics."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass

import numpy as np

from scenescore.curves import ratio
from scenescore.geometry.blocks import BOOTSTRAP_GROUPS, FEWEST_EFFECTIVE, doublings, effective_count
from scenescore.jit import kernel
from scenescore.objects.matched import FP, IGNORED, OUTCOMES, TP, Matches
from scenescore.objects.outcome_counts import OutcomeCounts
from scenescore.objects.places import SceneGeometry, east_north_steps
from scenescore.objects.sets import count_values, members_of
from scenescore.objects.totals import class_qualities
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
_USUAL_AREA = 100.0  # of a building; it sizes the blocks where the truths are points


@dataclass(frozen=True)
class Squares:
    """The square blocks of one scene."""

    origin: np.ndarray
    to_cells: np.ndarray  # (2, 2): with `origin`, it takes a point to its square


def sample_stride(truths_by_scene: np.ndarray) -> int | None:
    """Squares are laid by every so-many-th counted truth of a scene. None if whole scenes serve as blocks."""
    total = int(truths_by_scene.sum())
    return (
        total // SAMPLED_TRUTHS + 1 if total >= FEWEST_EFFECTIVE > effective_count(truths_by_scene) else None
    )


def lay_squares(
    scene: np.ndarray,
    centroid: np.ndarray,
    area: np.ndarray,
    scene_geometries: Sequence[SceneGeometry],
    ranks: np.ndarray,
) -> dict[int, Squares]:
    """The squares of each scene with truth, from the sample of truths by scene and id.

    They are laid in true metres from the scene's own truth, so the prediction's CRS and grid don't matter.
    """
    positions, first = np.unique(scene, return_index=True)
    steps = east_north_steps([scene_geometries[i] for i in positions], centroid[first])
    side = BUILDINGS_ACROSS * np.sqrt(np.median(np.nan_to_num(area, nan=_USUAL_AREA))) or 1.0
    points = [
        sample @ step.T / side for sample, step in zip(np.split(centroid, first[1:]), steps, strict=True)
    ]
    origins = [centres.min(axis=0) - _MARGIN for centres in points]
    cell = np.concatenate([centres - origin for centres, origin in zip(points, origins, strict=True)])
    cell = cell.clip(max=_MOST_CELLS_ACROSS).astype(np.int64)
    scale = 2 ** doublings(ranks[scene], cell, np.ones(len(cell)))
    return {
        position: Squares(origin / scale, step / side / scale)
        for position, origin, step in zip(positions.tolist(), origins, steps, strict=True)
    }


def bootstrap_groups(matches: Matches, ranks: np.ndarray, squares: Mapping[int, Squares]) -> list[np.ndarray]:
    """The group of each truth and each detection.

    `ranks` has each scene's place among the run's sorted ids.
    """
    sides = matches.truths, matches.detections
    groups = [ranks[side.scene] * _SCENE_STRIDE for side in sides]
    for position, laid in squares.items():
        for side, of_side in zip(sides, groups, strict=True):
            rows = slice(*np.searchsorted(side.scene, np.array([position, position + 1], np.int32)))
            x, y = side.centroid[rows].T
            # A matrix product may round differently with the number of points.
            east, north = np.floor(
                laid.to_cells[:, :1] * x + laid.to_cells[:, 1:] * y - laid.origin[:, None]
            ).astype(np.int64)
            of_side[rows] += north * _ROW_STRIDE + east
    # A matched detection goes into its truth's group, so that no border separates the two.
    has_truth = matches.found >= 0
    groups[1][has_truth] = groups[0][matches.found[has_truth]]
    return [of_side % BOOTSTRAP_GROUPS for of_side in groups]


def object_influences(counts: OutcomeCounts) -> Influences:
    true, detected = (
        count_values(side.outcome[:1], side, members_of(side.group), BOOTSTRAP_GROUPS, len(OUTCOMES))[:, 0]
        for side in (counts.truths, counts.detections)
    )
    truths = true.sum(axis=1) - true[:, IGNORED]
    terms = rate_terms(true[:, TP], detected[:, FP], truths - true[:, TP])
    terms.pop("iou", None)
    terms |= _quality_terms(counts, true[:, TP])
    if counts.has_scores and truths.any():
        rows, by_class = counts.truths, np.zeros((BOOTSTRAP_GROUPS, counts.class_count), np.int64)
        np.add.at(by_class, (rows.group, rows.label), rows.count * (rows.outcome[0] != IGNORED))
        levels = _precision_terms(counts, by_class)
        terms |= {"average_precision": levels[0], "mean_average_precision": levels.mean(axis=0)}
    kept = np.flatnonzero(truths + detected.sum(axis=1))
    return Influences(kept, truths[kept], {metric: rows[:, kept] for metric, rows in terms.items()})


def _quality_terms(counts: OutcomeCounts, matches: np.ndarray) -> dict[str, np.ndarray]:
    """The terms of matched IoU and panoptic quality at the first threshold. `matches` is by group."""
    cells = class_qualities(
        counts, members_of(counts.truths.group), members_of(counts.detections.group), slice(1)
    )
    iou, size = np.zeros((2, BOOTSTRAP_GROUPS, counts.class_count))
    iou[cells.sets, cells.labels], size[cells.sets, cells.labels] = cells.iou[0], cells.size[0]
    terms = {}
    if matches.any() and not counts.has_points:
        terms["matched_iou"] = np.array([iou.sum(axis=1) - matches * (iou.sum() / matches.sum()), matches])
    if size.any() and not counts.options.max_distance:
        sizes = size.sum(axis=0)
        # `class_weights` takes whole numbers, and only their proportions matter.
        influence = (iou - size * np.nan_to_num(ratio(iou.sum(axis=0), sizes))) @ class_weights(2 * sizes)
        terms["panoptic_quality"] = np.array([influence, size.sum(axis=1)])
    return terms


def _precision_terms(counts: OutcomeCounts, truths: np.ndarray) -> np.ndarray:
    """AP's terms as (thresholds, 2, groups). `truths` is by group and class.

    Interpolated AP is taken to move as the step sum does.
    """
    detections, rows, bins = counts.detections, counts.ranking.rows, _score_bins(counts.ranking.scores)
    totals = truths.sum(axis=0)
    weights = class_weights(totals)
    # Looking rows up in the ranking's order is the slow part, so the thresholds share it.
    labels, groups, levels = detections.label.take(rows), detections.group.take(rows), []
    for outcome in detections.ranked:
        binned = np.zeros((counts.class_count, SCORE_BINS, len(OUTCOMES)), np.int64)
        _count_in_bins(rows, bins, labels, outcome, binned)
        slopes, gains = np.zeros(binned.shape), np.zeros(BOOTSTRAP_GROUPS)
        slopes[..., FP], slopes[..., TP], areas = precision_slopes(binned[..., FP], binned[..., TP])
        _add_slopes(rows, bins, labels, outcome, groups, slopes * weights[:, None, None], gains)
        levels.append([gains - truths @ (weights * areas / np.maximum(totals, 1)), truths @ weights])
    return np.array(levels)


def _score_bins(scores: np.ndarray) -> np.ndarray:
    """Each of the falling scores' bin. Bins are finest for the best scores, and equal scores share one."""
    if not len(scores):
        return np.empty(0, np.uint8)
    marks = (np.linspace(0, 1, SCORE_BINS + 1)[1:] ** 1.5 * (len(scores) - 1)).astype(np.int64)
    ends = len(scores) - np.searchsorted(scores[::-1], scores[marks])
    return np.repeat(np.arange(SCORE_BINS, dtype=np.uint8), np.diff(ends, prepend=0))


@kernel
def _count_in_bins(
    rows: np.ndarray, bins: np.ndarray, label: np.ndarray, outcome: np.ndarray, counts: np.ndarray
) -> None:
    for place, row in enumerate(rows):
        counts[np.uint32(label[place]), bins[place], np.uint8(outcome[np.uint32(row)])] += 1


@kernel
def _add_slopes(
    rows: np.ndarray,
    bins: np.ndarray,
    label: np.ndarray,
    outcome: np.ndarray,
    group: np.ndarray,
    slopes: np.ndarray,
    gains: np.ndarray,
) -> None:
    for place, row in enumerate(rows):
        slope = slopes[np.uint32(label[place]), bins[place], np.uint8(outcome[np.uint32(row)])]
        gains[np.uint16(group[place])] += slope
