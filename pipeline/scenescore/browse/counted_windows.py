"""Rectangles of a scene with their right and wrong pixels: the run's tiles, and smaller parts of them."""

from collections.abc import Callable
from typing import Any, NamedTuple

import numpy as np
import pyarrow as pa

from scenescore.browse.layout import MapLayout
from scenescore.browse.query import COUNTS
from scenescore.geometry.grid import Window, cut
from scenescore.geometry.reproject import reproject
from scenescore.io.vector.arrow import binary_shapes
from scenescore.pixel.counting import Tile
from scenescore.report.html.pixel_cells import Masks, outcome_masks
from scenescore.report.html.sources import Sources
from scenescore.results.run_data import RunData
from scenescore.scenes.scene import Scene, grid_of
from scenescore.tables import codes, float_values

WINDOW_SIDE = 128  # of the parts into which a large tile is cut
_LARGEST_WHOLE = (2 * WINDOW_SIDE) ** 2  # a tile of up to this many pixels is small enough for a card


class CountedWindows(NamedTuple):
    """Counted at the run's first threshold."""

    scene: np.ndarray
    windows: np.ndarray  # row, column, height and width
    counts: np.ndarray
    bounds: np.ndarray  # in the tables' coordinates

    @property
    def pixels(self) -> np.ndarray:
        return self.windows[:, 2:].prod(axis=1)

    @property
    def too_large(self) -> np.ndarray:
        return (self.pixels > _LARGEST_WHOLE) & self.counts.any(axis=1)

    def take(self, rows: Any) -> "CountedWindows":
        return CountedWindows(*(column[rows] for column in self))

    def boxes(self, layout: MapLayout) -> np.ndarray:
        corners = layout.place(self.bounds[:, :2], self.scene), layout.place(self.bounds[:, 2:], self.scene)
        return np.hstack([np.minimum(*corners), np.maximum(*corners)])


def first_threshold(run: RunData) -> float | None:
    at = run.overall("pixel")["at"]
    return at[0]["threshold"] if at else None


def stored_tiles(run: RunData) -> CountedWindows:
    table = run.tables["tiles"]
    table = table.take(pa.array(np.arange(0, len(table), len(run.overall("pixel")["at"]) or 1)))
    scene, names = codes(table, "scene")
    numbers = {name: number for number, name in enumerate(run.scenes.ids)}
    windows, counts = (
        np.nan_to_num(np.column_stack([float_values(table[name]) for name in columns])).astype(np.int64)
        for columns in (("row", "col", "height", "width"), COUNTS)
    )
    bounds = binary_shapes("tiles.parquet", table["geometry"].combine_chunks(), np.arange(len(table))).bounds
    scene = np.array([numbers[name] for name in names], np.intp)[scene]
    return CountedWindows(scene, windows, counts, bounds)


def count_again(
    run: RunData,
    sources: Sources,
    scene: Scene,
    stored: CountedWindows,
    layout: MapLayout,
    narrow: Callable[[Scene, Tile], Masks] | None = None,
) -> CountedWindows | None:
    """A stored tile, in parts if it is large. None unless the files still give its counts.

    The counts are of the pixels that `narrow` gives, or else summed over the classes like the stored ones.
    """
    whole, threshold = Window(*stored.windows[0].tolist()), first_threshold(run)
    if threshold is None or (tile := read_again(sources, scene, whole)) is None:
        return None
    windows = list(cut(whole, (WINDOW_SIDE, WINDOW_SIDE))) if whole.pixels > _LARGEST_WHOLE else [whole]
    parts = [window.slices_in(whole) for window in windows]

    def count(masks: Masks) -> np.ndarray:
        total = np.count_nonzero if masks["tp"].dtype == bool else np.sum
        return np.array([[total(masks[name][part]) for name in COUNTS] for part in parts], np.int64)

    counts = np.sum([count(masks) for masks in outcome_masks(tile, threshold)], axis=0)
    if not np.array_equal(counts.sum(axis=0), stored.counts[0]):
        return None
    counts = count(narrow(scene, tile)) if narrow else counts
    corners = np.array([window.bounds for window in windows], float)[:, [0, 1, 2, 1, 0, 3, 2, 3]]
    georefs = grid_of(scene).georef, layout.georef(stored.scene[0])
    xy = reproject(corners.reshape(-1, 2), *georefs).reshape(-1, 4, 2)
    bounds = np.hstack([xy.min(axis=1), xy.max(axis=1)])
    return CountedWindows(stored.scene.repeat(len(parts)), np.array(windows), counts, bounds)


def read_again(sources: Sources, scene: Scene, window: Window) -> Tile | None:
    """The window's pixels, or None if only the scene's image is left or its grid has shrunk."""
    if not (scene.prediction or scene.truth) or window.intersection(grid_of(scene).window) != window:
        return None
    return sources.tile(scene, window)
