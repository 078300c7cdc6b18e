"""The pixel view's bags of blocks to their influence on its metrics."""

from collections.abc import Mapping, Sequence

import numpy as np

from scenescore.analysis.influence import (
    NO_BLOCKS,
    Influences,
    class_weights,
    precision_slopes,
    rate_terms,
    roc_slopes,
)
from scenescore.grid.blocks import BAGS, doublings, joined, lay_blocks
from scenescore.grid.frame import Window
from scenescore.grid.tiling import cells
from scenescore.pixels.ledger import Ledger
from scenescore.pixels.tally import Tally


def pixel_influences(bags: Sequence[Ledger], scenes: Mapping[str, Window]) -> Influences:
    """`bags` are all those of the blocks that `lay_blocks` gives these scenes, in order."""
    if not bags:
        return NO_BLOCKS
    totals = np.array([[counts.tally.totals for counts in bag.classes] for bag in bags], np.int64)
    truths = totals[..., 1].sum(axis=1)
    fp, tp = np.array([sum(counts.at[0, :2] for counts in bag.classes) for bag in bags]).T
    terms = rate_terms(tp, fp, truths - tp)
    if truths.any():
        terms["average_precision"] = _precision_terms(bags, totals[..., 1])
    if totals.sum(axis=(0, 1)).all():
        pooled = _Rows([(number, counts.tally) for number, bag in enumerate(bags) for counts in bag.classes])
        terms["roc_auc"] = np.array([pooled.pull(*roc_slopes(*pooled.totals), len(bags)), truths])
    names, scored = _larger_blocks(scenes, truths), totals.any(axis=(1, 2))
    # Ground that isn't scored adds zeros to whichever block takes it.
    kept = np.unique(names[scored])
    if not len(kept):
        return NO_BLOCKS
    return Influences(np.arange(len(bags)), truths, terms).regrouped(np.where(scored, names, kept[0]), kept)


class _Rows:
    """The bins of the bags' tallies, brought to bins that all share, best first."""

    def __init__(self, tallies: Sequence[tuple[int, Tally]]) -> None:
        shift = max(tally.shift for _, tally in tallies)
        keys = np.concatenate([tally.keys >> (shift - tally.shift) for _, tally in tallies])
        self.bin = np.unique(~keys, return_inverse=True)[1]
        self.bag = np.repeat([bag for bag, _ in tallies], [len(tally) for _, tally in tallies])
        self.false, self.true = np.concatenate([tally.pixels for _, tally in tallies]).T
        self.totals = np.bincount(self.bin, self.false), np.bincount(self.bin, self.true)

    def pull(self, of_false: np.ndarray, of_true: np.ndarray, bags: int) -> np.ndarray:
        return np.bincount(self.bag, self.false * of_false[self.bin] + self.true * of_true[self.bin], bags)


def _precision_terms(bags: Sequence[Ledger], truths: np.ndarray) -> np.ndarray:
    """`truths` is by bag and class."""
    terms, weights = np.zeros((2, len(bags))), class_weights(truths.sum(axis=0))
    for label in np.flatnonzero(weights).tolist():
        rows = _Rows([(number, bag.classes[label].tally) for number, bag in enumerate(bags)])
        of_false, of_true, area = precision_slopes(*rows.totals)
        pull = rows.pull(of_false, of_true - area / truths[:, label].sum(), len(bags))
        terms += weights[label] * np.array([pull, truths[:, label]])
    return terms


def _larger_blocks(scenes: Mapping[str, Window], truths: np.ndarray) -> np.ndarray:
    """The block that each bag joins."""
    laid = lay_blocks(scenes)
    layouts = [cells(scenes[scene], (blocks.side, blocks.side)) for scene, blocks in laid.items()]
    counts = [down * across for down, across in layouts]
    if sum(counts) > BAGS:
        return np.arange(len(truths))
    scene = np.repeat(np.arange(len(counts)), counts)
    cell = np.concatenate([np.indices(layout).reshape(2, -1).T for layout in layouts])
    return joined(scene, cell, doublings(scene, cell, truths))
