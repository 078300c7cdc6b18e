"""Each region's own blocks, and the confidence intervals of its rates.

A run's blocks are too large for its regions. So a region starts with small squares fixed on the map, whose
side doubles whenever it has too many. The final side depends only on where the buildings and errors lie.
For the intervals, these squares are joined into as few blocks as will do.
"""

from collections.abc import Mapping
from dataclasses import dataclass, field
from typing import Any, NamedTuple

import numpy as np

from scenescore.geometry.blocks import FEWEST_EFFECTIVE, effective_count
from scenescore.geometry.grid import Georef
from scenescore.geometry.z_order import finest_step
from scenescore.stats.bootstrap import Intervals, intervals
from scenescore.stats.influence import NO_BLOCKS, Influences, estimates, rate_terms

MOST_BLOCKS = 128  # for each region, at 40 bytes each
_STEPS_ACROSS = 1024  # the least side is 64 m or px, or about 100 m in degrees
_BITS = 31
_BLOCKS_TO_TRY = 11, 12, 14, 18, 24, 32


class _Blocks(NamedTuple):
    doubled: int
    cells: np.ndarray  # (blocks, 2) int64
    counts: np.ndarray  # (blocks, 3) int64: TP, FP and FN


@dataclass
class RegionBlocks:
    by_region: dict[int, _Blocks] = field(default_factory=dict)

    def count(self, region: int, points: np.ndarray, crs: str | None, counts: np.ndarray) -> None:
        """Add rows of TP, FP and FN at these points of the map."""
        if (used := counts.any(axis=1)).any():
            cells = np.floor(points[used] / (_STEPS_ACROSS * finest_step(Georef(crs)))) + 2 ** (_BITS - 1)
            self._add(region, _Blocks(0, cells.clip(0, 2**_BITS - 1).astype(np.int64), counts[used]))

    def add(self, other: "RegionBlocks") -> None:
        for region, blocks in other.by_region.items():
            self._add(region, blocks)

    def intervals(self, region: int, metrics: Mapping[str, Any], view: str) -> Intervals:
        """Only the rates at the first threshold get one, since curves would need a histogram per block."""
        influences = NO_BLOCKS
        if blocks := self.by_region.get(region):
            tp, fp, fn = blocks.counts.T
            names = _largest_blocks(blocks.cells, tp + fn)
            each = Influences(np.arange(len(tp)), tp + fn, rate_terms(tp, fp, fn))
            influences = each.regrouped(names, np.unique(names))
        found = intervals(influences, estimates(metrics, view))
        if not blocks:
            found["interval_basis"]["reason"] = "there is no building in the truth"
        return found

    def _add(self, region: int, more: _Blocks) -> None:
        parts = [more, *filter(None, [self.by_region.get(region)])]
        doubled = max(part.doubled for part in parts)
        cells = np.concatenate([part.cells >> doubled - part.doubled for part in parts])
        counts = np.concatenate([part.counts for part in parts])
        while True:
            _, first, into = np.unique(
                cells[:, 0] << _BITS | cells[:, 1], return_index=True, return_inverse=True
            )
            summed = np.zeros((len(first), 3), np.int64)
            np.add.at(summed, into, counts)
            if len(first) <= MOST_BLOCKS:
                break
            doubled, cells, counts = doubled + 1, cells[first] >> 1, summed
        self.by_region[region] = _Blocks(doubled, cells[first], summed)


def _largest_blocks(cells: np.ndarray, truths: np.ndarray) -> np.ndarray:
    """Each square's block. Errors come in patches, and an interval holds only if blocks are the larger."""
    for count in _BLOCKS_TO_TRY if effective_count(truths) >= FEWEST_EFFECTIVE else ():
        blocks = np.empty(len(cells), np.int64)
        for number, rows in enumerate(_even_parts(cells, truths, np.arange(len(cells)), count)):
            blocks[rows] = number
        if effective_count(np.bincount(blocks, truths)) >= FEWEST_EFFECTIVE:
            return blocks
    return np.arange(len(cells))


def _even_parts(cells: np.ndarray, truths: np.ndarray, rows: np.ndarray, count: int) -> list[np.ndarray]:
    """These rows in compact parts with about equal truth, by cutting across the longer side each time."""
    if count == 1 or len(rows) == 1:
        return [rows]
    along = int(np.ptp(cells[rows], axis=0).argmax())
    rows, half = rows[np.lexsort((cells[rows, 1 - along], cells[rows, along]))], count // 2
    sums = np.cumsum(truths[rows])
    cut = np.abs(sums[:-1] * count - sums[-1] * half).argmin() + 1
    return _even_parts(cells, truths, rows[:cut], half) + _even_parts(cells, truths, rows[cut:], count - half)
