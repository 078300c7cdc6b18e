"""Cutting a grid into windows."""

from collections.abc import Iterator

from scenescore.grid.frame import Window

# Past this many pixels a file's block is too large to make a tile of.
MAX_BLOCK_PIXELS = 2**25


def cut(window: Window, shape: tuple[int, int]) -> Iterator[Window]:
    """The window's share of each cell of a lattice that starts at the grid's corner, row by row."""
    height, width = shape
    for row in range(window.row // height * height, window.row + window.height, height):
        for col in range(window.col // width * width, window.col + window.width, width):
            yield Window(row, col, height, width).overlap(window)


def cells(window: Window, shape: tuple[int, int]) -> tuple[int, int]:
    """How many rows and columns of that lattice cover a whole grid."""
    return -(-window.height // shape[0]), -(-window.width // shape[1])


def tile_shape(window: Window, block: tuple[int, int], side: int) -> tuple[int, int]:
    """About side² pixels of whole blocks, so that none is decoded twice. Strips give full-width tiles."""
    rows, cols = min(block[0], window.height), min(block[1], window.width)
    if window.pixels <= side * side:
        return window.shape
    if rows * cols > MAX_BLOCK_PIXELS:
        rows = 1
    width = min(max(side // cols, 1) * cols, window.width)
    return max(side * side // width // rows, 1) * rows, width
