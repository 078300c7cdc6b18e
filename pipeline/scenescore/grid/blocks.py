"""The squares of ground that intervals resample. They are fixed on each scene's grid, whatever the tiles."""

from collections.abc import Mapping
from dataclasses import dataclass

from scenescore.grid.frame import Window
from scenescore.grid.tiling import cells

MIN_SIDE = 128
WANTED_BLOCKS = 64
MIN_BLOCKS = 20
# Blocks are dealt into this many bags, so that what a run keeps of them doesn't grow with its scenes.
BAGS = 256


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
    side, pixels = MIN_SIDE, sum(window.pixels for window in scenes.values())
    while pixels >= WANTED_BLOCKS * (2 * side) ** 2:
        side *= 2
    laid, count = {}, 0
    for scene in sorted(scenes):
        down, across = cells(scenes[scene], (side, side))
        laid[scene] = Blocks(side, across, count)
        count += down * across
    return laid if count >= MIN_BLOCKS else {}
