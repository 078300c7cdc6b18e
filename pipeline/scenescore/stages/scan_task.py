"""The task that reads tiles, once for both views, and what it returns."""

from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass, field, replace
from functools import lru_cache

import numpy as np

from scenescore.config.schema import Targets
from scenescore.errors import InputError, raise_all
from scenescore.execution.memory import reuse_large_blocks
from scenescore.execution.scratch import Scratch, Stored
from scenescore.geometry.features import Features
from scenescore.geometry.grid import Window, cut
from scenescore.geometry.masks import inside
from scenescore.geometry.polygons import Shapes
from scenescore.geometry.rasterize import count_unburned
from scenescore.io.raster import Raster
from scenescore.objects.tile_components import (
    Instances,
    Masks,
    Stack,
    TileComponents,
    components_in_tile,
    merge_components,
)
from scenescore.pixel.accumulator import Group, PixelAccumulator, PixelRules
from scenescore.pixel.counting import Counting, Tile, count_tile
from scenescore.pixel.counts import PixelCounts, sum_class_counts
from scenescore.pixel.scores import Scaling, Scores
from scenescore.pixel.sharing import map_shared, without_shared
from scenescore.pixel.summary import PixelSummary
from scenescore.pixel.true_areas import PixelSizes, pixel_sizes
from scenescore.scenes.regions import RegionMap
from scenescore.scenes.scene import Scene, grid_of, has_raster
from scenescore.scenes.tiles import (
    TileRules,
    has_wide_scores,
    load_shapes,
    read_tile,
    score_family,
    tile_for_objects,
)
from scenescore.scenes.validate.input_stats import InputStats
from scenescore.scenes.validate.survey import survey_tile
from scenescore.stages.polygon_pixels import PolygonCounter, PolygonTotals
from scenescore.stages.tasks import Chunk, Task, chunks_at_once
from scenescore.stats.digest import tile_digest
from scenescore.stats.operating_points import pixel_targets


@dataclass(frozen=True)
class ScanRules:
    """All that a scan depends on, beside its scenes."""

    tile_rules: TileRules
    pixel_rules: PixelRules | None = None  # None without the pixel view
    object_thresholds: tuple[float, ...] = ()  # rising; a run has one, or none without the object view
    regions: RegionMap | None = None
    targets: Targets | None = None  # to be found for each group
    group_points: int = 0  # how many are kept of a group's curve
    scratch: Scratch = field(default_factory=Scratch)  # for the objects that it traces

    def summarize_group(self, pool: PixelCounts) -> PixelSummary:
        assert self.pixel_rules is not None
        summary = self.pixel_rules.summarize_group(pool, self.group_points)
        if self.targets:
            summary.metrics["targets"] = pixel_targets(self.targets, sum_class_counts(pool.classes).histogram)
        return summary

    @property
    def graded(self) -> bool:
        """Whether a 1 among integer scores may be a low score, and so be compared with the truth.

        The pixel view has the truth's pixels at hand. Without it, the units or the threshold have to say so.
        """
        highest = max(self.object_thresholds, default=0)
        return self.tile_rules.divisor > 1 or self.pixel_rules is not None or highest > 1


@dataclass(frozen=True)
class Traced:
    """The objects in the rasters of one chunk."""

    stored: Stored[TileComponents]
    objects: int  # how many of them were finished within their tiles


@dataclass
class ScanTotals:
    accumulator: PixelAccumulator = field(default_factory=PixelAccumulator)
    traced: dict[int, list[Traced]] = field(default_factory=dict)  # by the scene's position
    input_stats: InputStats = field(default_factory=InputStats)
    by_polygon: PolygonTotals = field(default_factory=PolygonTotals)

    def add(self, other: "ScanTotals") -> None:
        self.accumulator.add(other.accumulator)
        self.input_stats.add(other.input_stats)
        self.by_polygon.add(other.by_polygon)
        for position, chunks in other.traced.items():
            self.traced.setdefault(position, []).extend(chunks)

    def finish_scenes(
        self, scenes: Mapping[int, Scene], group_sizes: Mapping[Group, int], rules: ScanRules
    ) -> None:
        """Reduce each scene whose tiles are all in to its metrics, and each group whose scenes are."""
        if rules.pixel_rules:
            for position in scenes.keys() & self.accumulator.open.keys():
                scene = scenes[position]
                self.accumulator.finish_if_whole(position, grid_of(scene), scene.tags, rules.pixel_rules)
            self.accumulator.finish_groups(group_sizes, rules.summarize_group)


def merge_totals(parts: Sequence[ScanTotals]) -> ScanTotals:
    merged = ScanTotals()
    for part in parts:
        merged.add(part)
    return merged


def scan_task(rules: ScanRules, task: Task) -> ScanTotals:
    reuse_large_blocks()
    totals, errors = ScanTotals(), dict[int, InputError]()
    # Small scenes take each step together, while its code is in the processor's caches. That saves a seventh.
    together = chunks_at_once(task, len(rules.tile_rules.classes or [None]))
    for first in range(0, len(task), together):
        running = {chunk.position: _steps(chunk, rules, totals) for chunk in task[first : first + together]}
        while running:
            for position, steps in list(running.items()):
                try:
                    next(steps)
                except StopIteration:
                    del running[position]
                except InputError as error:
                    errors[position] = error
    raise_all(errors[chunk.position] for chunk in task if chunk.position in errors)
    return totals


def _steps(chunk: Chunk, rules: ScanRules, totals: ScanTotals) -> Iterator[None]:
    """Scan a chunk, with a pause after each step."""
    for section in chunk.sections():
        yield from _scan_section(section, rules, totals)
    totals.finish_scenes({chunk.position: chunk.scene}, chunk.group_sizes, rules)


def _scan_section(chunk: Chunk, rules: ScanRules, totals: ScanTotals) -> Iterator[None]:
    scene, grid, input_stats = chunk.scene, grid_of(chunk.scene), totals.input_stats
    if scene.sample and not rules.pixel_rules:  # objects are traced whole, across the borders of cells
        scene = replace(scene, sample=None)
    halo = rules.pixel_rules.counting.halo if rules.pixel_rules else 0
    sizes = pixel_sizes(grid) if rules.pixel_rules else PixelSizes()
    yield
    shapes = load_shapes(scene, chunk.area.pad(halo), rules.tile_rules)
    for role, features in shapes.items():
        input_stats.repairs.add(scene.id, role, features)
        if rules.tile_rules.classes and features.labels is not None:
            input_stats.class_names.setdefault(role, set()).update(features.labels)
    if len(shapes.get("truth", ())):
        input_stats.touched_by_truth.add(chunk.position)
    if len(shapes.get("prediction", ())):
        input_stats.touched_by_prediction.add(chunk.position)
    regions = rules.regions.near(grid.georef, chunk.area.bounds) if rules.regions else None

    components = []
    for window in cut(chunk.area, chunk.tile):
        yield
        tile = read_tile(scene, shapes, window.pad(halo).intersection(grid.window), rules.tile_rules)
        yield
        if rules.pixel_rules:
            piece_counts = _count_pixels(
                chunk, tile, window, sizes, regions, shapes.get("sample"), rules, rules.pixel_rules, totals
            )
            input_stats.add_digest(chunk.position, tile_digest(tile, window, rules.tile_rules.classes))
            if "truth" in shapes and not (rules.tile_rules.all_touched or rules.tile_rules.min_cover):
                valid = None if tile.valid_area is None else tile.valid_area[window.slices_in(tile.window)]
                input_stats.add_footprints(
                    *count_unburned(shapes["truth"].shapes, window, grid.window, valid)
                )
        else:  # the range of the scores decides their units
            piece_counts = count_tile(tile, [(window, None)], Counting(())) if tile.scores else []
        yield
        if scene.prediction:
            family = score_family(scene, rules.tile_rules.classes)
            for counts in without_shared(counts for piece in piece_counts for counts in piece.classes):
                input_stats.add_scores(
                    counts.histogram, family, rules.tile_rules.divisor, scene.prediction.source.path
                )
        for role, path, stats, layout in survey_tile(
            scene, tile, window, piece_counts, rules.tile_rules, rules.graded
        ):
            key = scene.entry, role, path
            input_stats.add_raster(key, stats)
            if layout:
                input_stats.add_layout(chunk.position, key, layout)
        yield
        if rules.object_thresholds and has_raster(scene):
            tile = tile_for_objects(scene, shapes, tile, rules.tile_rules)
            components.append(_find_objects(scene, tile, window, rules.object_thresholds))
    if components:
        merged = merge_components(components)
        totals.traced.setdefault(chunk.position, []).append(
            Traced(rules.scratch.put(merged), merged.whole_count)
        )


def _count_pixels(
    chunk: Chunk,
    tile: Tile,
    window: Window,
    sizes: PixelSizes,
    regions: tuple[Shapes, np.ndarray] | None,
    cells: Features | None,
    rules: ScanRules,
    pixel_rules: PixelRules,
    totals: ScanTotals,
) -> list[PixelCounts]:
    pieces = list(cut(window, (chunk.blocks.side, chunk.blocks.side))) if chunk.blocks else [window]
    piece_counts = count_tile(tile, [(piece, None) for piece in pieces], pixel_rules.counting, sizes)
    wide, accumulator = has_wide_scores(chunk.scene, pixel_rules.classes), totals.accumulator
    by_piece = dict(zip(pieces, piece_counts, strict=True))
    accumulator.add_tile(chunk.position, chunk.blocks, by_piece, wide, pixel_rules)

    counter = PolygonCounter(tile, window, pixel_rules.counting, sizes, totals.by_polygon)
    if rules.regions and regions:
        for number, counts in counter.regions(*regions, grid_of(chunk.scene).georef):
            accumulator.add_pool(rules.regions.names[number], pixel_rules.poolable(counts, wide))
    if cells:
        counter.cells(cells, bool(rules.tile_rules.min_cover))
    return piece_counts


def _find_objects(scene: Scene, tile: Tile, window: Window, thresholds: Sequence[float]) -> TileComponents:
    part = window.slices_in(tile.window)
    outside = _detected_outside(scene, tile, part, thresholds)
    if window != tile.window:
        core = np.zeros(tile.window.shape, bool)
        core[part] = True
        tile = replace(tile, valid_area=inside(core, tile.valid_area))
    detected: Masks | None = None
    truth: Sequence[np.ndarray | Instances] | None = None
    if isinstance(scene.prediction, Raster):
        masks = map_shared(
            lambda scores: inside(scores.detected(thresholds[0]), tile.valid_area), tile.scores
        )
        if scene.prediction.source.kind == "instances":
            detected = _instances(scene.prediction, tile.layers["prediction"].values, masks, part)
        elif len(thresholds) > 1:
            detected = _stacks(scene, tile.scores, masks, part, thresholds)
        else:
            detected = [
                (np.ascontiguousarray(mask[part]), scores.of(np.flatnonzero(mask)))
                for mask, scores in zip(masks, tile.scores, strict=True)
            ]
    if isinstance(scene.truth, Raster) and scene.truth.source.kind == "instances":
        truth = _instances(scene.truth, tile.layers["truth"].values, tile.buildings, part)
    elif isinstance(scene.truth, Raster):
        truth = [np.ascontiguousarray(mask[part]) for mask in tile.buildings]
    valid_area = (
        None if tile.raster_valid_area is None else np.ascontiguousarray(tile.raster_valid_area[part])
    )
    gaps = None if tile.prediction_gaps is None else np.ascontiguousarray(tile.prediction_gaps[part])
    beyond_seams = None if tile.this_side is None else ~tile.this_side[part]
    return components_in_tile(window, valid_area, detected, truth, gaps, outside, beyond_seams)


def _detected_outside(
    scene: Scene, tile: Tile, part: tuple[slice, slice], thresholds: Sequence[float]
) -> Masks:
    """The detected pixels that `aoi`, `ignore` or the truth's nodata take away, by class."""
    if not isinstance(scene.prediction, Raster) or tile.valid_area is None:
        return ()
    layer = tile.layers["prediction"]
    excluded = inside(~tile.valid_area, layer.valid)
    if not excluded.any():
        return ()
    masks = map_shared(lambda scores: scores.detected(thresholds[0]) & excluded, tile.scores)
    if scene.prediction.source.kind == "instances":
        return _instances(scene.prediction, layer.values, masks, part)
    if len(thresholds) > 1:
        return _stacks(scene, tile.scores, masks, part, thresholds)
    return [(np.ascontiguousarray(mask[part]), None) for mask in masks]


def _stacks(
    scene: Scene,
    by_class: Sequence[Scores],
    masks: Sequence[np.ndarray],
    part: tuple[slice, slice],
    thresholds: Sequence[float],
) -> list[Stack]:
    def stack(scores: Scores, mask: np.ndarray) -> Stack:
        core = np.ascontiguousarray(mask[part])
        if core.shape != mask.shape:  # the halo belongs to other tiles
            mask = np.zeros_like(mask)
            mask[part] = core
        return Stack(core, scores.of(np.flatnonzero(mask)), _cuts(scores.scaling, thresholds), grid_of(scene))

    return map_shared(stack, by_class, masks)


@lru_cache(maxsize=32)
def _cuts(scaling: Scaling, thresholds: Sequence[float]) -> tuple[float, ...]:
    return tuple(map(scaling.cut, thresholds))


def _instances(
    raster: Raster, bands: np.ndarray, masks: Sequence[np.ndarray], part: tuple[slice, slice]
) -> list[Instances]:
    # Each piece of a mosaic may number its objects from 1, so there an id says nothing of distant pixels.
    return [
        Instances(np.where(mask[part], band[part], 0), joins_parts=raster.mosaic is None)
        for band, mask in zip(bands, masks, strict=True)
    ]
