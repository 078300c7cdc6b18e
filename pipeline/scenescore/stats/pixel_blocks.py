"""The influence of each block on the pixel view's metrics."""

from collections.abc import Mapping, Sequence

import numpy as np

from scenescore.geometry.blocks import BOOTSTRAP_GROUPS, doublings, joined, lay_blocks
from scenescore.geometry.cover import WHOLE
from scenescore.geometry.grid import Window, cells
from scenescore.pixel.confusion import averaged_unions
from scenescore.pixel.counts import BANDS, ERRORS, PixelCounts, sum_class_counts
from scenescore.pixel.fractions import Totals
from scenescore.pixel.histogram import ScoreHistogram
from scenescore.pixel.sharing import map_shared
from scenescore.stats.influence import (
    FRACTION_METRICS,
    NO_BLOCKS,
    Influences,
    class_weights,
    precision_slopes,
    rate_terms,
    roc_slopes,
)


def pixel_influences(
    bootstrap_groups: Sequence[PixelCounts], scenes: Mapping[str, Window], level: int = 0
) -> Influences:
    """`bootstrap_groups` are all those of the blocks that `lay_blocks` gives these scenes, in order.

    `level` is that of the first threshold in their confusion counts.
    """
    if not bootstrap_groups:
        return NO_BLOCKS
    totals = np.array(
        [
            map_shared(lambda counts: counts.histogram.totals, bootstrap_group.classes)
            for bootstrap_group in bootstrap_groups
        ],
        np.int64,
    )
    truths = totals[..., 1].sum(axis=1)
    summed = [sum_class_counts(bootstrap_group.classes) for bootstrap_group in bootstrap_groups]
    at = np.array([counts.at[0] for counts in summed]).T
    (fp, tp), (both_bands, either_band) = at[ERRORS], at[BANDS]
    terms = rate_terms(tp, fp, truths - tp)
    if either_band.any():
        terms["boundary_iou"] = _mean_ratio_terms(both_bands[None], either_band[None])
    if sums := [counts.fractions.totals for counts in summed if counts.fractions]:
        terms |= _fraction_terms(sums)
    joints = [group.joint for group in bootstrap_groups if group.joint]
    if joints and totals.shape[1] > 1:
        terms |= _overlap_terms(np.dstack([joint.confusion.overlaps(level) for joint in joints]))
    else:
        others = totals[..., 0].sum(axis=1)
        tn = others - fp
        # Both count in the mean wherever they occur, so they are classes beside an empty background.
        sides = np.array([[tn, tp], [others, truths], [others + truths - tp, truths + fp]])
        terms |= _overlap_terms(np.insert(sides, 0, 0, axis=1))
    if joints and all(joint.argmax for joint in joints):
        overlaps = np.dstack([joint.argmax.overlaps() for joint in joints if joint.argmax])
        terms |= {f"argmax_{name}": rows for name, rows in _overlap_terms(overlaps).items()}
    if truths.any():
        terms["average_precision"] = _precision_terms(bootstrap_groups, totals[..., 1])
    if totals.sum(axis=(0, 1)).all():
        pooled = _Rows([(number, counts.histogram) for number, counts in enumerate(summed)])
        terms["roc_auc"] = np.array(
            [pooled.influence(*roc_slopes(*pooled.totals), len(bootstrap_groups)), truths]
        )
    names, scored = _larger_blocks(scenes, truths), totals.any(axis=(1, 2))
    # A block outside the valid area only adds zeros, so it can join any other.
    kept = np.unique(names[scored])
    if not len(kept):
        return NO_BLOCKS
    return Influences(np.arange(len(bootstrap_groups)), truths, terms).regrouped(
        np.where(scored, names, kept[0]), kept
    )


def _fraction_terms(sums: Sequence[Totals]) -> dict[str, np.ndarray]:
    """From each group's sums, in whole pixels."""
    rows = [(of.pixels * WHOLE, of.predicted, of.true, of.shared, of.either) for of in sums]
    pixels, predicted, true, shared, either = np.array(rows, np.float64).T / WHOLE
    ratios = (either - shared, pixels), (shared, either), (shared, predicted), (shared, true)
    return {
        f"fraction_{name}": np.array([part - whole * (part.sum() / whole.sum()), whole])
        for name, (part, whole) in zip(FRACTION_METRICS, ratios, strict=True)
        if whole.any()
    }


def _overlap_terms(overlaps: np.ndarray) -> dict[str, np.ndarray]:
    """The terms of accuracy and mean IoU, from the `ConfusionCounts.overlaps` of each group, stacked last."""
    right, true, unions = overlaps
    if not true.any():
        return {}
    kept = averaged_unions(overlaps.sum(axis=2)) > 0
    return {
        "accuracy": _mean_ratio_terms(right.sum(axis=0)[None], true.sum(axis=0)[None]),
        "mean_iou": _mean_ratio_terms(right[kept], unions[kept]),
    }


def _mean_ratio_terms(parts: np.ndarray, wholes: np.ndarray) -> np.ndarray:
    """Influence and size for the mean of several ratios. Each row holds one ratio's counts by group."""
    totals = wholes.sum(axis=1)
    ratios = parts.sum(axis=1) / totals
    return class_weights(totals) @ np.array([parts - wholes * ratios[:, None], wholes])


class _Rows:
    """The histograms of the bootstrap groups, on bins that they all share, best first."""

    def __init__(self, histograms: Sequence[tuple[int, ScoreHistogram]]) -> None:
        shift = max(histogram.shift for _, histogram in histograms)
        keys = np.concatenate([histogram.keys >> (shift - histogram.shift) for _, histogram in histograms])
        self.bin = np.unique(~keys, return_inverse=True)[1]
        self.bootstrap_group = np.repeat(
            [bootstrap_group for bootstrap_group, _ in histograms],
            [len(histogram) for _, histogram in histograms],
        )
        self.false, self.true = np.concatenate([histogram.pixels for _, histogram in histograms]).T
        self.totals = np.bincount(self.bin, self.false), np.bincount(self.bin, self.true)

    def influence(self, of_false: np.ndarray, of_true: np.ndarray, bootstrap_groups: int) -> np.ndarray:
        return np.bincount(
            self.bootstrap_group,
            self.false * of_false[self.bin] + self.true * of_true[self.bin],
            bootstrap_groups,
        )


def _precision_terms(bootstrap_groups: Sequence[PixelCounts], truths: np.ndarray) -> np.ndarray:
    """AP's influence and size for each group. `truths` is by group and class."""
    terms, weights = np.zeros((2, len(bootstrap_groups))), class_weights(truths.sum(axis=0))
    for label in np.flatnonzero(weights).tolist():
        rows = _Rows(
            [
                (number, bootstrap_group.classes[label].histogram)
                for number, bootstrap_group in enumerate(bootstrap_groups)
            ]
        )
        of_false, of_true, area = precision_slopes(*rows.totals)
        influence = rows.influence(of_false, of_true - area / truths[:, label].sum(), len(bootstrap_groups))
        terms += weights[label] * np.array([influence, truths[:, label]])
    return terms


def _larger_blocks(scenes: Mapping[str, Window], truths: np.ndarray) -> np.ndarray:
    """The larger block that each bootstrap group joins."""
    # Every scene has a block, so with more scenes than groups there is no need to lay them.
    laid = lay_blocks(scenes) if len(scenes) <= BOOTSTRAP_GROUPS else {}
    layouts = [cells(scenes[scene], (blocks.side, blocks.side)) for scene, blocks in laid.items()]
    counts = [down * across for down, across in layouts]
    # A training loop's chips lie on no grid, so their groups have no neighbours to join.
    if not laid or sum(counts) > BOOTSTRAP_GROUPS:
        return np.arange(len(truths))
    scene = np.repeat(np.arange(len(counts)), counts)
    cell = np.concatenate([np.indices(layout).reshape(2, -1).T for layout in layouts])
    return joined(scene, cell, doublings(scene, cell, truths))
