"""The part of the scan that counts a tile's pixels by polygon: for each region, and each cell of a sample."""

from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass, field, replace
from typing import Any

import numpy as np

from scenescore.geometry.blocks import MIN_SIDE
from scenescore.geometry.features import Features
from scenescore.geometry.grid import Georef, Window
from scenescore.geometry.masks import inside
from scenescore.geometry.polygons import Shapes
from scenescore.geometry.rasterize import burn_mask
from scenescore.pixel.confusion import Winners
from scenescore.pixel.counting import Counting, Tile, count_tile
from scenescore.pixel.counts import ERRORS, PixelCounts
from scenescore.pixel.fractions import Shares
from scenescore.pixel.scores import CodedScores, Scores
from scenescore.pixel.sharing import map_shared
from scenescore.pixel.true_areas import PixelSizes
from scenescore.scenes.regions import features_by_region
from scenescore.scenes.tiles import in_cells
from scenescore.stats.region_blocks import RegionBlocks

_MASKS = "valid_area", "counted", "raster_valid_area", "prediction_gaps", "area", "this_side"


@dataclass
class PolygonTotals:
    blocks: RegionBlocks = field(default_factory=RegionBlocks)
    truth_in_regions: int = 0  # pixels, each once however many regions hold it
    # By a cell's id, a row for all classes and then one for each: TP, FP, FN, and the valid, true and
    # predicted areas. They are Python's integers, since areas exceed 64 bits.
    cells: dict[int, np.ndarray] = field(default_factory=dict)
    # By a cell's id, in a run that goes by cover: the pixels whose centres it holds, and the whole ones.
    cut: dict[int, np.ndarray] = field(default_factory=dict)

    def add(self, other: "PolygonTotals") -> None:
        self.blocks.add(other.blocks)
        self.truth_in_regions += other.truth_in_regions
        for totals, more in ((self.cells, other.cells), (self.cut, other.cut)):
            for cell, values in more.items():
                totals[cell] = totals.get(cell, 0) + values


@dataclass(frozen=True)
class PolygonCounter:
    """Counts the `window` of a tile into `totals`."""

    tile: Tile
    window: Window
    counting: Counting
    sizes: PixelSizes
    totals: PolygonTotals

    def regions(self, shapes: Shapes, numbers: np.ndarray, georef: Georef) -> list[tuple[int, PixelCounts]]:
        """The number and the counts of each region that holds a pixel."""
        near, tile = np.flatnonzero(shapes.intersects(self.window.bounds)), self.tile
        features = {number: near[rows] for number, rows in features_by_region(numbers[near]).items()}
        if not features:
            return []
        outcomes, in_any, found = self._outcomes(), np.zeros(tile.window.shape, bool), []
        for number, box, mask, counts in self._each(shapes, features, in_any, exclusive=False):
            centres, sums = _by_square(outcomes[:, *box.slices_in(tile.window)] * mask, box)
            self.totals.blocks.count(number, georef.to_map(centres), georef.crs, sums)
            found.append((number, counts))
        part = self.window.slices_in(tile.window)
        self.totals.truth_in_regions += int((outcomes[::2, *part] * in_any[part]).sum())
        return found

    def cells(self, cells: Features, by_cover: bool) -> None:
        """A pixel whose centre lies on the border of two cells goes to the first."""
        near = np.flatnonzero(cells.shapes.intersects(self.window.bounds)).tolist()
        features, taken = {int(cells.ids[row]): [row] for row in near}, np.zeros(self.tile.window.shape, bool)
        whole = in_cells(cells, self.tile.window, whole=True) if by_cover and near else None
        for cell, box, mask, counts in self._each(cells.shapes, features, taken, exclusive=True):
            if whole is not None:
                pixels = np.array([mask.sum(), (mask & whole[box.slices_in(self.tile.window)]).sum()])
                self.totals.cut[cell] = self.totals.cut.get(cell, 0) + pixels
            self.totals.cells[cell] = self.totals.cells.get(cell, 0) + _cell_rows(counts)

    def _each(
        self,
        shapes: Shapes,
        features: Mapping[int, Sequence[int] | np.ndarray],
        taken: np.ndarray,
        exclusive: bool,
    ) -> Iterator[tuple[int, Window, np.ndarray, PixelCounts]]:
        """Each key that has pixels, with their box, mask in it and counts. It marks them in `taken`."""
        for key, rows in features.items():
            polygons = shapes.take(np.asarray(rows))
            left, top, right, bottom = np.clip(polygons.extent or (0, 0, 0, 0), -1, 2**40)
            around = Window(int(top) - 1, int(left) - 1, int(bottom - top) + 4, int(right - left) + 4)
            box = around.intersection(self.window)
            part = box.slices_in(self.tile.window)
            mask = burn_mask(polygons, box) & ~(taken[part] & exclusive)
            if mask.any():
                taken[part] |= mask
                yield key, box, mask, self._count(box, mask)

    def _count(self, box: Window, mask: np.ndarray) -> PixelCounts:
        """Counting passes over a whole tile, so a small polygon gets a small one."""
        tile = _cropped(self.tile, box.pad(self.counting.halo).intersection(self.tile.window))
        padded = np.zeros(tile.window.shape, bool)
        padded[box.slices_in(tile.window)] = mask
        return count_tile(tile, [(box, padded)], self.counting, self.sizes)[0]

    def _outcomes(self) -> np.ndarray:
        """(3, rows, columns): for how many classes each pixel is a TP, an FP and an FN."""
        tile = self.tile
        outcomes = np.zeros((3, *tile.window.shape), np.min_scalar_type(len(tile.scores)))
        masks = map_shared(lambda scores: scores.detected(self.counting.thresholds[0]), tile.scores)
        for detected, building in zip(masks, tile.buildings, strict=True):
            for sums, pixels in zip(
                outcomes, (detected & building, detected > building, detected < building), strict=True
            ):
                sums += inside(pixels, tile.counted)
        return outcomes


def _cropped(tile: Tile, window: Window) -> Tile:
    """What counting needs of a window of the tile. Masks and scores that were one object still are."""
    if window == tile.window:
        return tile
    part = window.slices_in(tile.window)

    def crop(pixels: Any) -> Any:
        return np.ascontiguousarray(pixels[part]) if isinstance(pixels, np.ndarray) else pixels

    def crop_scores(scores: Scores) -> Scores:
        if isinstance(scores, CodedScores):
            return replace(scores, codes=crop(scores.codes))
        return replace(scores, values=crop(scores.values))

    masks = {name: getattr(tile, name) for name in _MASKS}
    return Tile(
        window,
        map_shared(crop_scores, tile.scores),
        map_shared(crop, tile.buildings),
        winners=tile.winners and Winners(*map(crop, tile.winners)),
        shares=map_shared(lambda shares: Shares(*map(crop, shares)), tile.shares),
        **dict(zip(masks, map_shared(crop, list(masks.values())), strict=True)),
    )


def _by_square(outcomes: np.ndarray, box: Window) -> tuple[np.ndarray, np.ndarray]:
    """The centres of the grid's squares that a box overlaps, and the sums of its outcomes in each."""
    rows, cols = (
        np.arange(start - start % MIN_SIDE, start + size, MIN_SIDE)
        for start, size in ((box.row, box.height), (box.col, box.width))
    )
    across = np.add.reduceat(outcomes, (cols - box.col).clip(0), 2, np.int32)
    sums = np.add.reduceat(across, (rows - box.row).clip(0), 1, np.int64)
    return np.dstack(np.meshgrid(cols, rows)).reshape(-1, 2) + MIN_SIDE / 2, sums.reshape(3, -1).T


def _cell_rows(counts: PixelCounts) -> np.ndarray:
    rows = np.zeros((len(counts.classes) + 1, 6), object)
    for row, of_class in zip(rows[1:], counts.classes, strict=True):
        fp, tp = of_class.at[0, ERRORS].tolist()
        row[:] = tp, fp, int(of_class.histogram.totals[1]) - tp, *map(int, of_class.areas[:3])
    rows[0] = rows[1:].sum(axis=0)
    if counts.joint and len(counts.classes) > 1:
        rows[0, 3:] = [*map(int, counts.joint.areas[:3])]
    return rows
