"""Finding the pixels of a class, a region or a cell of the confusion matrix, by reading tiles again.

The run stores only each tile's counts, of all classes and regions together.
"""

import threading
from collections.abc import Callable

import numpy as np

from scenescore.browse.counted_windows import CountedWindows
from scenescore.browse.query import COUNTS, Filters
from scenescore.geometry.masks import inside
from scenescore.pixel.confusion import predicted_cells, true_cells
from scenescore.pixel.counting import Tile
from scenescore.report.html.pixel_cells import Masks, outcome_masks

# The most that one step of a search reads. A pixel counts once for each class.
STEP_PIXELS, STEP_TILES = 2**25, 512


class PixelSearch:
    """A search in steps: the first when its windows are asked for, and others when the user wants more."""

    def __init__(
        self,
        tiles: CountedWindows,
        is_mixed: np.ndarray,
        classes: int,
        count: Callable[[CountedWindows], CountedWindows | None],
    ) -> None:
        """A tile `is_mixed` if its stored counts hold more than is wanted. Others are read only if large."""
        self._tiles, self._classes, self._count = tiles, classes, count
        rows = np.flatnonzero((tiles.counts.any(axis=1) & is_mixed) | tiles.too_large)
        self._waiting = rows[np.argsort(-tiles.counts[rows, 1:].sum(axis=1), kind="stable")]
        self._is_stored = ~is_mixed
        self._parts: list[CountedWindows] = []
        self._windows: CountedWindows | None = None
        self._lock = threading.RLock()
        self.unreadable = 0  # tiles

    @property
    def unsearched(self) -> int:
        return len(self._waiting)

    def windows(self) -> CountedWindows:
        with self._lock:
            return self._windows or self.step()

    def step(self) -> CountedWindows:
        with self._lock:
            cost = self._tiles.pixels[self._waiting[:STEP_TILES]] * self._classes
            for row in self._waiting[: np.count_nonzero(cost.cumsum() - cost < STEP_PIXELS)].tolist():
                if part := self._count(self._tiles.take([row])):
                    self._parts.append(part.take(part.counts.any(axis=1)))
                    self._is_stored[row] = False
                self.unreadable += part is None
                self._waiting = self._waiting[1:]
            columns = zip(self._tiles.take(self._is_stored), *self._parts, strict=True)
            self._windows = CountedWindows(*map(np.concatenate, columns))
            return self._windows


def filtered_masks(tile: Tile, threshold: float, filters: Filters, classes: tuple[str, ...]) -> Masks:
    """The pixels of the chosen cell or class. Without either, in how many classes each has each outcome."""
    if filters.cell and classes:
        side, (true, predicted) = len(classes) + 1, filters.cell
        # The run numbers the background first, and the matrix shows it last.
        wanted = (true + 1) % side * side + (predicted + 1) % side
        in_cell = true_cells(tile.buildings) + predicted_cells(tile.scores, [threshold]) == wanted
        colour = "tp" if true == predicted else "fn" if predicted == len(classes) else "fp"
        return {name: inside(in_cell, tile.counted) & (name == colour) for name in COUNTS}
    each = list(outcome_masks(tile, threshold))
    if filters.label in classes:
        return each[classes.index(filters.label)]
    return {name: np.add.reduce([masks[name] for masks in each], dtype=np.uint16) for name in COUNTS}
