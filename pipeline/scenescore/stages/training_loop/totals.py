"""The running totals of a training loop's batches."""

import zlib
from collections.abc import Mapping
from dataclasses import dataclass, field
from typing import Any

import numpy as np

from scenescore.geometry.blocks import WANTED_BLOCKS
from scenescore.pixel.accumulator import PixelRules, coarse_counts
from scenescore.pixel.counting import count_tile
from scenescore.pixel.counts import PixelCounts, sum_pixel_counts
from scenescore.stages.training_loop.tiles import BatchFormat, read_batch
from scenescore.stats.digest import Digests, added_digests, tile_digest

MOST_BINS = 2**17  # for each class; a bin takes 40 bytes


@dataclass(frozen=True)
class BatchTotals:
    """All that is kept of the batches. Nothing in it changes in place, so totals may share their parts."""

    chips: int = 0
    counts: PixelCounts | None = None
    groups: Mapping[int, PixelCounts] = field(default_factory=dict)  # coarse counts, for the bootstrap
    digests: Digests = (0, 0)
    span: tuple[float, float] = (np.inf, -np.inf)  # of the scores before their activation
    dtypes: frozenset[str] = frozenset()  # in which the scores met the thresholds

    def __add__(self, other: "BatchTotals") -> "BatchTotals":
        if self.counts is None or other.counts is None:
            return other if self.counts is None else self
        counts, groups = sum_pixel_counts([self.counts, other.counts]), dict(self.groups)
        for number, more in other.groups.items():
            groups[number] = (
                coarse_counts(sum_pixel_counts([groups[number], more])) if number in groups else more
            )
        return BatchTotals(
            self.chips + other.chips,
            counts.with_histograms(lambda histogram: histogram.coarsened(MOST_BINS)),
            groups,
            added_digests(self.digests, other.digests),
            (min(self.span[0], other.span[0]), max(self.span[1], other.span[1])),
            self.dtypes | other.dtypes,
        )


def add_batch(
    totals: BatchTotals, scores: Any, truth: Any, batch_format: BatchFormat, rules: PixelRules
) -> BatchTotals:
    parts: list[BatchTotals] = []
    for tile, span in read_batch(scores, truth, batch_format):
        [counts] = count_tile(tile, [(tile.window, None)], rules.counting)
        truth_digest, valid_digest = tile_digest(tile, tile.window, rules.classes)
        groups = {_bootstrap_group(counts, truth_digest): coarse_counts(counts)}
        dtypes = frozenset([tile.scores[0].scaling.dtype])
        parts.append(BatchTotals(1, counts, groups, (truth_digest, valid_digest), span, dtypes))
        # Adding equal parts keeps a long histogram from being copied for every small chip.
        while len(parts) > 1 and parts[-1].chips == parts[-2].chips:
            parts.append(parts.pop() + parts.pop())
    return totals + sum(reversed(parts), BatchTotals())


def _bootstrap_group(counts: PixelCounts, truth_digest: int) -> int:
    """A chip's truth chooses its group, so that neither the order of the chips nor the model matters.

    Chips of one label all have the same truth and would crowd into one group, so their scores choose.
    """
    if any(of_class.covered > 0 and of_class.histogram.totals[0] for of_class in counts.classes):
        return zlib.crc32(truth_digest.to_bytes(8)) % WANTED_BLOCKS
    return zlib.crc32(counts.classes[0].histogram.scores.tobytes()) % WANTED_BLOCKS
