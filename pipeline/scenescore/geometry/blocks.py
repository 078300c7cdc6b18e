"""The square blocks that the bootstrap resamples. They are fixed on each scene's grid, whatever the tiles."""

import math
from collections.abc import Mapping
from dataclasses import dataclass

import numpy as np

from scenescore.geometry.grid import Window, cells

MIN_SIDE = 128
WANTED_BLOCKS = 64
MIN_BLOCKS = 20
# The fewest blocks that give a confidence interval, counting those that hold truth by `effective_count`.
FEWEST_EFFECTIVE = 10
# Blocks are pooled into this many groups, so that the statistics kept for them don't grow with the scenes.
BOOTSTRAP_GROUPS = 256


@dataclass(frozen=True)
class Blocks:
    """One scene's blocks, numbered row by row."""

    side: int
    across: int
    first: int

    def around(self, piece: Window) -> Window:
        return Window(
            piece.row - piece.row % self.side, piece.col - piece.col % self.side, self.side, self.side
        )

    def number(self, piece: Window) -> int:
        return self.first + piece.row // self.side * self.across + piece.col // self.side


def lay_blocks(scenes: Mapping[str, Window]) -> dict[str, Blocks]:
    """The largest blocks of which the run has enough, by scene id. A run too small for intervals has none."""
    sizes = np.array([window.shape for window in scenes.values()], np.float64).reshape(-1, 2)
    side = MIN_SIDE
    while side < sizes.max(initial=0):
        # If no two blocks share a group, they can still be merged into larger ones once the truth is known.
        crowded = np.ceil(sizes / side).prod(axis=1).sum() > BOOTSTRAP_GROUPS
        if _effective_blocks(sizes, 2 * side) < (MIN_BLOCKS if crowded else WANTED_BLOCKS):
            break
        side *= 2
    laid, count = {}, 0
    for scene in sorted(scenes):
        down, across = cells(scenes[scene], (side, side))
        laid[scene] = Blocks(side, across, count)
        count += down * across
    return laid if count >= MIN_BLOCKS else {}


def _effective_blocks(sizes: np.ndarray, side: int) -> float:
    """The `effective_count` of the blocks' areas, without listing them."""
    whole, rest = np.divmod(sizes, side)
    squares = (whole * side**2 + rest**2).prod(axis=1)
    return round(math.fsum(sizes.prod(axis=1)) ** 2 / math.fsum(squares), 6)


def effective_count(weights: np.ndarray) -> float:
    """Kish's count: how many equal blocks would tell as much as these unequal ones."""
    weights = weights.astype(np.float64)
    return round(float(weights.sum() ** 2 / max((weights**2).sum(), 1)), 6)


def doublings(scene: np.ndarray, cell: np.ndarray, truths: np.ndarray) -> int:
    """How often to double the side of the blocks at these (row, column) cells of these scenes.

    Errors are correlated over whole scenes and districts, so blocks are made as large as possible while
    enough of them remain.
    """
    for steps in range(int(cell.max(initial=0)).bit_length(), 0, -1):
        if effective_count(np.bincount(joined(scene, cell, steps), truths)) >= FEWEST_EFFECTIVE:
            return steps
    return 0


def joined(scene: np.ndarray, cell: np.ndarray, steps: int) -> np.ndarray:
    """For each cell, the number of the larger block that holds it.

    Larger blocks without a cell get no number.
    """
    larger = cell >> steps
    down, across = larger.max(axis=0, initial=0) + 1
    return np.unique((scene * down + larger[:, 0]) * across + larger[:, 1], return_inverse=True)[1]
