"""Rectangles of a scene with their right and wrong pixels: the run's tiles, and smaller parts of them."""

from typing import NamedTuple

import numpy as np
import pyarrow as pa

from scenescore.browse.sheet import Sheet
from scenescore.geometry.grid import Window, cut
from scenescore.geometry.reproject import reproject
from scenescore.io.vector.arrow import binary_shapes
from scenescore.report.html.pixel_errors import outcome_masks
from scenescore.report.html.sources import Sources
from scenescore.results.run_data import RunData
from scenescore.scenes.scene import Scene, grid_of
from scenescore.tables import codes, float_values

COUNTS = ("tp", "fp", "fn")
PATCH_SIDE = 128
_LARGEST_WHOLE = (2 * PATCH_SIDE) ** 2  # a tile of up to this many pixels is small enough for a card
_MOST_PIXELS = 2**25  # that are read again; a pixel counts once for each class


class Patches(NamedTuple):
    """Counted at the run's first threshold, and summed over any classes."""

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

    def boxes(self, sheet: Sheet) -> np.ndarray:
        corners = sheet.place(self.bounds[:, :2], self.scene), sheet.place(self.bounds[:, 2:], self.scene)
        return np.hstack([np.minimum(*corners), np.maximum(*corners)])


def first_threshold(run: RunData) -> float | None:
    at = run.overall("pixel")["at"]
    return at[0]["threshold"] if at else None


def stored_tiles(run: RunData) -> Patches:
    table = run.tables["tiles"]
    table = table.take(pa.array(np.arange(0, len(table), len(run.overall("pixel")["at"]) or 1)))
    scene, names = codes(table, "scene")
    numbers = {name: number for number, name in enumerate(run.scenes.ids)}
    windows, counts = (
        np.nan_to_num(np.column_stack([float_values(table[name]) for name in columns])).astype(np.int64)
        for columns in (("row", "col", "height", "width"), COUNTS)
    )
    bounds = binary_shapes("tiles.parquet", table["geometry"].combine_chunks(), np.arange(len(table))).bounds
    return Patches(np.array([numbers[name] for name in names], np.intp)[scene], windows, counts, bounds)


def split_worst(run: RunData, tiles: Patches, sources: Sources, sheet: Sheet) -> Patches:
    """The tiles, with the worst of the large ones cut into patches."""
    large = np.flatnonzero(tiles.too_large)
    large = large[np.argsort(-tiles.counts[large, 1:].sum(axis=1), kind="stable")]
    cost = tiles.pixels[large].cumsum() * len(sources.tile_rules.classes or [None])
    is_whole, parts = np.ones(len(tiles.scene), bool), []
    for tile in large[cost <= _MOST_PIXELS].tolist():
        number = int(tiles.scene[tile])
        scene = sources.scenes.get(run.scenes.ids[number])
        if scene and (counted := count_again(run, sources, scene, tiles, tile)):
            windows, counts = counted
            corners = np.array([window.bounds for window in windows], float)[:, [0, 1, 2, 1, 0, 3, 2, 3]]
            xy = reproject(corners.reshape(-1, 2), grid_of(scene).georef, sheet.georef(number)).reshape(
                -1, 4, 2
            )
            bounds = np.hstack([xy.min(axis=1), xy.max(axis=1)])
            parts.append((np.full(len(windows), number), np.array(windows), counts, bounds))
            is_whole[tile] = False
    whole = tuple(column[is_whole] for column in tiles)
    return Patches(*map(np.concatenate, zip(whole, *parts, strict=True)))


def count_again(
    run: RunData, sources: Sources, scene: Scene, tiles: Patches, tile: int
) -> tuple[list[Window], np.ndarray] | None:
    """A tile's patches and their counts, or None unless the files still give the stored counts."""
    whole, threshold = Window(*tiles.windows[tile].tolist()), first_threshold(run)
    if threshold is None or whole.intersection(grid_of(scene).window) != whole:
        return None
    if (read := sources.tile(scene, whole)) is None:
        return None
    windows = list(cut(whole, (PATCH_SIDE, PATCH_SIDE)))
    counts = np.zeros((len(windows), len(COUNTS)), np.int64)
    for masks in outcome_masks(read, threshold):
        counts += [[np.count_nonzero(masks[name][w.slices_in(whole)]) for name in COUNTS] for w in windows]
    return (windows, counts) if np.array_equal(counts.sum(axis=0), tiles.counts[tile]) else None
