"""Building the compressed blocks of a raster and its overviews from pieces of it."""

import zlib
from collections.abc import Iterator
from typing import NamedTuple

import numpy as np

from scenescore.geometry.grid import Window, cut

BLOCK = 512


class Block(NamedTuple):
    """A block of one level, or the part of it that one task has."""

    level: int
    window: Window  # in the level's pixels
    deflated: bytes  # of a whole block, BLOCK² bytes even at the raster's edge
    whole: bool


def level_windows(scene: Window) -> list[Window]:
    """The raster, then each overview at half the size, until one fits a block."""
    levels = [scene]
    while max(levels[-1].shape) > BLOCK:
        levels.append(Window(0, 0, *((side + 1) // 2 for side in levels[-1].shape)))
    return levels


class Pyramid:
    """Builds blocks from tiles. It holds only the blocks that are not yet full."""

    def __init__(self, scene: Window) -> None:
        self._levels = level_windows(scene)
        self._begun: dict[tuple[int, Window], tuple[np.ndarray, list[Window]]] = {}

    def add(self, window: Window, values: np.ndarray) -> Iterator[Block]:
        """Take uint8 pixels at full resolution, and yield the blocks that they fill.

        An overview takes every other pixel, since a mean of outcomes is no outcome.
        """
        for level in range(len(self._levels)):
            for part in cut(window, (BLOCK, BLOCK)) if window.pixels else ():
                yield from self._place(level, part, values[part.slices_in(window)])
            values = np.ascontiguousarray(values[window.row % 2 :: 2, window.col % 2 :: 2])
            window = Window((window.row + 1) // 2, (window.col + 1) // 2, *values.shape)

    def rest(self) -> Iterator[Block]:
        """The parts of the blocks that are not full, once a rectangle has been added row by row."""
        for (level, cell), (values, parts) in self._begun.items():
            (top, left, _, _), (row, col, height, width) = parts[0], parts[-1]
            part = Window(top, left, row + height - top, col + width - left)
            yield Block(level, part, _deflate(values[part.slices_in(cell)]), whole=False)

    def join(self, block: Block) -> Iterator[Block]:
        """Add a part of a block from another task, and yield the block if that completes it."""
        if block.whole:
            yield block
        else:
            values = np.frombuffer(zlib.decompress(block.deflated), np.uint8).reshape(block.window.shape)
            yield from self._place(block.level, block.window, values)

    def _place(self, level: int, part: Window, values: np.ndarray) -> Iterator[Block]:
        cell = Window(part.row // BLOCK * BLOCK, part.col // BLOCK * BLOCK, BLOCK, BLOCK)
        if (level, cell) not in self._begun:
            self._begun[level, cell] = np.zeros(cell.shape, np.uint8), []
        canvas, parts = self._begun[level, cell]
        canvas[part.slices_in(cell)] = values
        parts.append(part)
        inside = cell.intersection(self._levels[level])
        if sum(part.pixels for part in parts) == inside.pixels:
            del self._begun[level, cell]
            yield Block(level, inside, _deflate(canvas), whole=True)


def _deflate(values: np.ndarray) -> bytes:
    packer = zlib.compressobj(1, strategy=zlib.Z_RLE)  # outcomes come in long runs
    return packer.compress(np.ascontiguousarray(values).data) + packer.flush()
