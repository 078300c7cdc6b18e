"""The pixel view's running totals. A finished scene or group leaves only its metrics and thinned curve."""

from collections import Counter
from collections.abc import Callable, Hashable, Mapping, Sequence
from dataclasses import dataclass, field
from functools import partial

import numpy as np

from scenescore.geometry.blocks import BOOTSTRAP_GROUPS, Blocks
from scenescore.geometry.grid import Grid, Window
from scenescore.geometry.reproject import metres_per_unit
from scenescore.pixel.binning import rebinned
from scenescore.pixel.counting import Counting
from scenescore.pixel.counts import ClassCounts, PixelCounts, sum_pixel_counts
from scenescore.pixel.sharing import map_shared
from scenescore.pixel.summary import PixelSummary, summarize_pixels

WITH_BUILDINGS, BACKGROUND = "with buildings", "background"
BOOTSTRAP_GROUP_BINS = 1024
# With more classes only the whole run has a confusion matrix, as each would take megabytes.
MOST_CLASSES_FOR_EVERY_MATRIX = 255
Group = tuple[str, str]  # a tag and its value, or the regions' column and a region's name


@dataclass(frozen=True)
class PixelRules:
    counting: Counting
    classes: tuple[str, ...] | None
    binned: bool  # whether any scene of the run has wide scores, whose bins all pools must then share
    scene_points: int

    def summarize(self, pixel_counts: PixelCounts, points: int) -> PixelSummary:
        return summarize_pixels(
            pixel_counts, self.classes, self.counting.thresholds, bool(self.counting.tolerance), points
        )

    def summarize_part(self, pixel_counts: PixelCounts, points: int) -> PixelSummary:
        """For a scene or a group."""
        if len(pixel_counts.classes) > MOST_CLASSES_FOR_EVERY_MATRIX:
            pixel_counts = PixelCounts(pixel_counts.classes)
        return self.summarize(pixel_counts, points)

    def poolable(self, pixel_counts: PixelCounts, wide: bool) -> PixelCounts:
        if wide or not self.binned:
            return pixel_counts
        return pixel_counts.with_histograms(partial(rebinned, edges=self.counting.edges))


@dataclass(frozen=True)
class OpenScene:
    pixel_counts: PixelCounts
    wide: bool
    pixels: int
    scored: Counter[Window]  # by block, since a pixel's true area varies across a scene


@dataclass(frozen=True)
class FinishedScene:
    summary: PixelSummary
    background: bool
    area_km2: float | None  # of a background scene with a CRS


@dataclass
class PixelAccumulator:
    open: dict[int, OpenScene] = field(default_factory=dict)  # by the scene's position in the run
    finished: dict[int, FinishedScene] = field(default_factory=dict)
    pools: dict[Hashable, PixelCounts] = field(default_factory=dict)  # the two above, and each open group
    pooled_scenes: Counter[Group] = field(default_factory=Counter)  # how many each tag's open groups hold
    groups: dict[Group, PixelSummary] = field(default_factory=dict)  # those that are finished
    bootstrap_groups: dict[int, PixelCounts] = field(
        default_factory=dict
    )  # coarse counts by bootstrap group, for the confidence intervals
    # Batches of rows: scene, row, col, height, width, ignored, background, building, then fp and tp at each
    # threshold.
    tiles: list[np.ndarray] = field(default_factory=list)

    def add_tile(
        self,
        position: int,
        grid: Grid,
        blocks: Blocks | None,
        pieces: Mapping[Window, PixelCounts],
        wide: bool,
        pixel_rules: PixelRules,
    ) -> None:
        """Add a tile's counts, given for each block that it overlaps."""
        scored: Counter[Window] = Counter()
        for piece, pixel_counts in pieces.items():
            block = blocks.around(piece).intersection(grid.window) if blocks else grid.window
            scored[block] += piece.pixels - pixel_counts.classes[0].ignored
            if blocks:
                self._add_bootstrap_group(
                    blocks.number(piece) % BOOTSTRAP_GROUPS, _coarse(pixel_rules.poolable(pixel_counts, wide))
                )
        pixel_counts = sum_pixel_counts(list(pieces.values()))
        first, last = min(pieces), max(pieces)
        window = Window(*first[:2], last.row + last.height - first.row, last.col + last.width - first.col)
        self._add_open(position, OpenScene(pixel_counts, wide, window.pixels, scored))
        totals = np.sum(map_shared(_tile_totals, pixel_counts.classes), 0)
        self.tiles.append(np.array([[position, *window, *totals.tolist()]], np.int64))

    def add_pool(self, key: Hashable, pixel_counts: PixelCounts) -> None:
        self.pools[key] = (
            sum_pixel_counts([self.pools[key], pixel_counts]) if key in self.pools else pixel_counts
        )

    def add(self, other: "PixelAccumulator") -> None:
        for position, scene in other.open.items():
            self._add_open(position, scene)
        for key, pixel_counts in other.pools.items():
            self.add_pool(key, pixel_counts)
        for number, pixel_counts in other.bootstrap_groups.items():
            self._add_bootstrap_group(number, pixel_counts)
        self.pooled_scenes.update(other.pooled_scenes)
        self.finished |= other.finished
        self.groups |= other.groups
        if other.tiles:
            self.tiles.append(np.concatenate(other.tiles))

    def finish_if_whole(
        self, position: int, grid: Grid, tags: Mapping[str, str], pixel_rules: PixelRules
    ) -> None:
        if self.open[position].pixels < grid.window.pixels:
            return
        scene = self.open.pop(position)
        has_truth = any(counts.covered or counts.uncovered for counts in scene.pixel_counts.classes)
        background = not has_truth and scene.scored.total() > 0
        area = _area_km2(grid, scene.scored) if background else None
        summary = pixel_rules.summarize_part(scene.pixel_counts, pixel_rules.scene_points)
        self.finished[position] = FinishedScene(summary, background, area)
        poolable = pixel_rules.poolable(scene.pixel_counts, scene.wide)
        keys: Sequence[Hashable] = [BACKGROUND if background else WITH_BUILDINGS, *tags.items()]
        for key in keys:
            self.add_pool(key, poolable)
        self.pooled_scenes.update(tags.items())

    def finish_groups(
        self, sizes: Mapping[Group, int], summarize: Callable[[PixelCounts], PixelSummary]
    ) -> None:
        """Drop the histograms of each group that holds as many scenes as `sizes` gives it."""
        for group in [group for group, scenes in self.pooled_scenes.items() if sizes.get(group) == scenes]:
            self.groups[group] = summarize(self.pools.pop(group))
            del self.pooled_scenes[group]

    def overall(self) -> PixelCounts:
        return sum_pixel_counts(
            [self.pools[key] for key in (WITH_BUILDINGS, BACKGROUND) if key in self.pools]
        )

    def _add_open(self, position: int, more: OpenScene) -> None:
        if before := self.open.get(position):
            pixel_counts = sum_pixel_counts([before.pixel_counts, more.pixel_counts])
            more = OpenScene(
                pixel_counts, more.wide, before.pixels + more.pixels, before.scored + more.scored
            )
        self.open[position] = more

    def _add_bootstrap_group(self, key: int, pixel_counts: PixelCounts) -> None:
        self.bootstrap_groups[key] = (
            _coarse(sum_pixel_counts([self.bootstrap_groups[key], pixel_counts]))
            if key in self.bootstrap_groups
            else pixel_counts
        )


def _tile_totals(counts: ClassCounts) -> tuple[int, ...]:
    return counts.ignored, *counts.histogram.totals, *counts.at[:, :2].ravel().tolist()


def _coarse(pixel_counts: PixelCounts) -> PixelCounts:
    most = max(BOOTSTRAP_GROUP_BINS // len(pixel_counts.classes), 256)
    return PixelCounts(pixel_counts.classes).with_histograms(lambda histogram: histogram.coarsened(most))


def _area_km2(grid: Grid, scored: Counter[Window]) -> float | None:
    if grid.georef.crs is None:
        return None
    blocks = sorted(block for block in scored if scored[block])
    middles = np.array([(block.col + block.width / 2, block.row + block.height / 2) for block in blocks])
    pixel_areas = np.abs(np.linalg.det(metres_per_unit(grid.georef, middles)))
    return float(pixel_areas @ [scored[block] for block in blocks]) / 1e6
