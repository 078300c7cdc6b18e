"""The pixel view's running totals. A finished scene or group leaves only its metrics and thinned curve."""

from array import array
from collections import Counter
from collections.abc import Callable, Hashable, Mapping, Sequence
from dataclasses import dataclass, field, replace
from functools import partial

from msgspec import Struct, json

from scenescore.geometry.blocks import BOOTSTRAP_GROUPS, Blocks
from scenescore.geometry.grid import Grid, Window
from scenescore.pixel.binning import rebinned
from scenescore.pixel.counting import Counting
from scenescore.pixel.counts import ERRORS, ClassCounts, PixelCounts, sum_pixel_counts
from scenescore.pixel.scene_means import scene_sums
from scenescore.pixel.sharing import map_shared
from scenescore.pixel.summary import PixelSummary, summarize_pixels

WITH_BUILDINGS, BACKGROUND = "with buildings", "background"
BOOTSTRAP_GROUP_BINS = 1024
Group = tuple[str, str]  # a tag and its value, or the regions' column and a region's name


@dataclass(frozen=True)
class PixelRules:
    counting: Counting
    classes: tuple[str, ...] | None
    binned: bool  # whether any scene of the run has wide scores, whose bins all pools must then share
    scene_points: int

    def summarize(self, pixel_counts: PixelCounts, points: int) -> PixelSummary:
        return summarize_pixels(pixel_counts, self.classes, self.counting, points, whole=True)[0]

    def summarize_group(self, pixel_counts: PixelCounts, points: int) -> PixelSummary:
        return summarize_pixels(pixel_counts, self.classes, self.counting, points, whole=False)[0]

    def finish_scene(self, pixel_counts: PixelCounts) -> tuple[PixelSummary, PixelCounts]:
        """A whole scene's summary, and its counts with its share of the means over scenes."""
        summary, each = summarize_pixels(
            pixel_counts, self.classes, self.counting, self.scene_points, whole=False
        )
        metrics = summary.metrics
        del metrics["scene_mean"]
        if argmax := metrics.get("argmax"):
            metrics["argmax"] = {"mean_iou": argmax["mean_iou"], "accuracy": argmax["accuracy"]}
        classes = map_shared(
            lambda counts, of_class: replace(counts, scene_sums=scene_sums(of_class)),
            pixel_counts.classes,
            each,
        )
        joint = replace(pixel_counts.joint, scene_sums=scene_sums(metrics)) if pixel_counts.joint else None
        return summary, PixelCounts(tuple(classes), joint)

    def poolable(self, pixel_counts: PixelCounts, wide: bool) -> PixelCounts:
        if wide or not self.binned:
            return pixel_counts
        return pixel_counts.with_histograms(partial(rebinned, edges=self.counting.edges))


@dataclass(frozen=True)
class OpenScene:
    pixel_counts: PixelCounts
    wide: bool
    pixels: int


class FinishedScene(Struct, frozen=True, gc=False):
    """Held as bytes, which take a fraction of the memory of dicts and arrays and of the time to send them."""

    metrics: bytes  # `PixelMetrics` as JSON, which Arrow reads into columns
    curve: bytes  # from `Curve.packed`
    background: bool


def finished_scene(summary: PixelSummary, background: bool) -> FinishedScene:
    return FinishedScene(json.encode(summary.metrics), summary.curve.packed(), background)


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
    # For each tile: scene, row, col, height, width, ignored, background, building, then fp and tp at each
    # threshold. The rows lie end to end.
    tiles: array = field(default_factory=partial(array, "q"))

    def add_tile(
        self,
        position: int,
        blocks: Blocks | None,
        pieces: Mapping[Window, PixelCounts],
        wide: bool,
        pixel_rules: PixelRules,
    ) -> None:
        """Add a tile's counts, given for each block that it overlaps."""
        if blocks:
            for piece, pixel_counts in pieces.items():
                self._add_bootstrap_group(
                    blocks.number(piece) % BOOTSTRAP_GROUPS,
                    coarse_counts(pixel_rules.poolable(pixel_counts, wide)),
                )
        pixel_counts = sum_pixel_counts(list(pieces.values()))
        first, last = min(pieces), max(pieces)
        window = Window(*first[:2], last.row + last.height - first.row, last.col + last.width - first.col)
        self._add_open(position, OpenScene(pixel_counts, wide, window.pixels))
        totals = map(sum, zip(*map_shared(_tile_totals, pixel_counts.classes), strict=True))
        self.tiles.extend((position, *window, *totals))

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
        self.tiles += other.tiles

    def finish_if_whole(
        self, position: int, grid: Grid, tags: Mapping[str, str], pixel_rules: PixelRules
    ) -> None:
        if self.open[position].pixels < grid.window.pixels:
            return
        scene = self.open.pop(position)
        has_truth = any(counts.covered or counts.uncovered for counts in scene.pixel_counts.classes)
        summary, pixel_counts = pixel_rules.finish_scene(scene.pixel_counts)
        background = not has_truth and summary.metrics["background_pixels"] > 0
        self.finished[position] = finished_scene(summary, background)
        poolable = pixel_rules.poolable(pixel_counts, scene.wide)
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
            more = OpenScene(pixel_counts, more.wide, before.pixels + more.pixels)
        self.open[position] = more

    def _add_bootstrap_group(self, key: int, pixel_counts: PixelCounts) -> None:
        self.bootstrap_groups[key] = (
            coarse_counts(sum_pixel_counts([self.bootstrap_groups[key], pixel_counts]))
            if key in self.bootstrap_groups
            else pixel_counts
        )


def _tile_totals(counts: ClassCounts) -> tuple[int, ...]:
    return counts.ignored, *counts.histogram.totals, *counts.at[:, ERRORS].ravel().tolist()


def coarse_counts(pixel_counts: PixelCounts) -> PixelCounts:
    """In as few bins as a bootstrap group keeps."""
    most = max(BOOTSTRAP_GROUP_BINS // len(pixel_counts.classes), 256)
    return pixel_counts.with_histograms(lambda histogram: histogram.coarsened(most))
