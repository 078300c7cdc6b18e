"""The second stage: read every tile once for both views, and again only if the scores turn out to need it."""

from collections.abc import Callable, Iterator
from contextlib import suppress
from dataclasses import dataclass, replace
from functools import partial
from typing import NamedTuple

from scenescore.config.loading import ROLES
from scenescore.config.schema import Config
from scenescore.errors import InputError, InputErrors
from scenescore.execution.engine import Engine
from scenescore.execution.memory import return_free_memory
from scenescore.execution.reduction import Placement, Reduction
from scenescore.execution.scratch import Scratch
from scenescore.execution.workspace import Workspace
from scenescore.geometry.grid import Window
from scenescore.io.raster import Raster
from scenescore.pixel.accumulator import PixelAccumulator, PixelRules
from scenescore.pixel.areas import error_bound_by_bin, largest_error_bound
from scenescore.pixel.binning import refined_edges
from scenescore.pixel.counting import Counting
from scenescore.pixel.counts import sum_class_counts
from scenescore.pixel.units import DEFAULT_THRESHOLD, Spans, Units, divisor_for
from scenescore.scenes.scene import Plan, Scene, grid_of, has_raster
from scenescore.scenes.tiles import TileRules, has_wide_scores, pixel_tile_rules, score_family
from scenescore.scenes.validate.classes import check_class_names
from scenescore.scenes.validate.coarse_pixels import check_cover
from scenescore.scenes.validate.input_stats import InputStats
from scenescore.scenes.validate.rasters import RasterReading, check_labels, check_values, raster_readings
from scenescore.scenes.validate.shapes import check_streamed_predictions_touch, check_truth_touches
from scenescore.scenes.validate.thresholds import check_run_thresholds
from scenescore.stages.scan_task import ScanRules, ScanTotals, merge_totals, scan_task
from scenescore.stages.tasks import (
    Chunk,
    count_tiles,
    cut_tasks,
    group_sizes,
    scenes_to_scan,
    suits_helpers,
    task_pixels,
)

MOST_REFINEMENTS = 4
MANY_PIXELS = 2**28  # from here on, the objects in rasters wait on disk for the next stage
SCENES_FOR_A_HELPER, MOST_HELPERS = 500, 16  # the driver can't feed more
SAMPLED_SCENES, SAMPLE_SIDE = 4, 256
# How many points of the scenes' curves are kept in all, as of the tags', and the least and most for each.
ALL_POINTS, SCENE_POINTS, GROUP_POINTS = 100_000, (40, 1000), (40, 500)


@dataclass(frozen=True)
class Scan:
    totals: ScanTotals
    rules: ScanRules
    units: Units
    passes: int
    rasters: dict[tuple[int, str], RasterReading]  # by config entry and role


class Reading(NamedTuple):
    """What a pass takes from the range of the scores, which it has to guess."""

    divisor: int
    thresholds: tuple[float, ...]  # at which objects are traced


def scan_run(
    config: Config,
    plan: Plan,
    workspace: Workspace,
    search: Callable[[Spans], tuple[float, ...]] | None = None,
) -> Scan:
    """`search` gives thresholds that suit a range of scores, to be traced in place of the config's."""
    scenes, engine = scenes_to_scan(plan), workspace.engine
    count_tiles(scenes, config.tiles.size, len(config.classes or [None]))
    traced_pixels = sum(grid_of(scene).window.pixels for scene in scenes.values() if has_raster(scene))

    placement: Placement = "workers"
    if suits_helpers(plan, scenes):
        start_helpers(engine, len(scenes))
        placement = "processes"

    def reading(spans: Spans) -> Reading:
        if search:
            return Reading(divisor_for(spans), search(spans))
        return Reading(divisor_for(spans), (object_threshold(config),) if "object" in plan.views else ())

    one_pass = partial(_one_pass, config, scenes, reading, engine, placement)

    # Thresholds need the units before the scan, so they are guessed from a sample and checked against all.
    known, passes = _score_range(config, sample_chunks(config, scenes, any_type=bool(search))), 0
    while True:
        guess = reading(known.spans)
        is_large = traced_pixels * len(guess.thresholds) >= MANY_PIXELS
        scratch = workspace.for_workers() if is_large else Scratch()
        rules = replace(_rules(config, plan, guess), scratch=scratch)
        totals, whole = one_pass(rules, known)
        known, passes = totals.input_stats, passes + 1
        if whole and reading(known.spans) == guess:
            break
    units = check_values(config, known)
    check_run_thresholds(config, plan, units, is_searched=bool(search))
    if "pixel" in plan.views:
        check_truth_touches(plan, known.touched_by_truth)
        check_streamed_predictions_touch(plan, known.touched_by_prediction)
        check_cover(config, plan, known, units)
        if config.classes:
            names = known.class_names
            check_class_names(config.classes, names.get("truth", ()), names.get("prediction", ()))
    for _ in range(0 if search else MOST_REFINEMENTS):  # a search has no use for AUC and AP
        if not (finer := _with_finer_bins(config, rules, totals.accumulator)):
            break
        rules, passes = finer, passes + 1
        again, _ = one_pass(replace(rules, object_thresholds=()), known)
        totals = replace(totals, accumulator=again.accumulator)
    return Scan(totals, rules, units, passes, raster_readings(config, known))


def start_helpers(engine: Engine, scenes: int) -> None:
    """Start as many processes as this many small scenes repay."""
    engine.start_helpers(min(scenes // SCENES_FOR_A_HELPER, MOST_HELPERS), ScanTotals)


def _with_finer_bins(config: Config, rules: ScanRules, accumulator: PixelAccumulator) -> ScanRules | None:
    """The rules of another pass, if binning may have moved AUC or AP by more than `pixel.max_error`."""
    if not (rules.pixel_rules and rules.pixel_rules.binned):
        return None
    overall = accumulator.overall()
    if largest_error_bound(rules.pixel_rules.summarize(overall, 0).metrics) <= config.pixel.max_error:
        return None
    histogram = sum_class_counts(overall.classes).histogram
    edges = refined_edges(histogram, error_bound_by_bin(histogram))
    pixel_rules = replace(rules.pixel_rules, counting=replace(rules.pixel_rules.counting, edges=edges))
    return replace(rules, pixel_rules=pixel_rules)


def object_threshold(config: Config) -> float:
    return DEFAULT_THRESHOLD if config.object.threshold is None else config.object.threshold


def pixel_counting(config: Config) -> Counting:
    options = config.pixel
    # Fractions are cut at the same share on both sides.
    thresholds = options.thresholds or ((config.has_fractions and config.min_cover) or DEFAULT_THRESHOLD,)
    return Counting(thresholds, options.tolerance, bool(config.classes), None, options.boundary_width)


def _rules(config: Config, plan: Plan, reading: Reading) -> ScanRules:
    divisor, object_thresholds = reading
    if "pixel" not in plan.views:
        return ScanRules(TileRules(config.classes, divisor, burn=False), None, object_thresholds)
    counting = pixel_counting(config)
    binned = any(has_wide_scores(scene, config.classes) for scene in plan.scenes)
    pixel_rules = PixelRules(counting, config.classes, binned, _points_each(len(plan.scenes), *SCENE_POINTS))
    groups = len(group_sizes(dict(enumerate(plan.scenes))))
    return ScanRules(
        pixel_tile_rules(config, divisor),
        pixel_rules,
        object_thresholds,
        plan.regions,
        config.targets if config.targets.wanted("pixel") else None,
        _points_each(groups, *GROUP_POINTS),
    )


def _points_each(curves: int, least: int, most: int) -> int:
    return min(max(ALL_POINTS // max(curves, 1), least), most)


def sample_chunks(config: Config, scenes: dict[int, Scene], any_type: bool) -> list[Chunk]:
    """The middle of a few predictions' rasters: of integers only, unless `any_type`."""
    stored = [
        (position, scene)
        for position, scene in scenes.items()
        if isinstance(scene.prediction, Raster)
        and (any_type or score_family(scene, config.classes) == "integer")
    ]
    chunks = []
    for position, scene in stored[:: -(-len(stored) // SAMPLED_SCENES) or 1]:
        whole = grid_of(scene).window
        row, col = (size // 2 // SAMPLE_SIDE * SAMPLE_SIDE for size in whole.shape)
        area = Window(row, col, SAMPLE_SIDE, SAMPLE_SIDE).intersection(whole)
        bare = replace(scene, truth=None, aoi=None, ignore=None)
        chunks.append(Chunk(position, bare, area, (SAMPLE_SIDE, SAMPLE_SIDE), None))
    return chunks


def _score_range(config: Config, chunks: list[Chunk]) -> InputStats:
    input_stats = InputStats()
    for chunk in chunks:
        # The scan reads a broken file again, and reports it with all the others.
        with suppress(InputError):
            input_stats.add(scan_task(ScanRules(TileRules(config.classes, burn=False)), (chunk,)).input_stats)
    return input_stats


def _one_pass(
    config: Config,
    scenes: dict[int, Scene],
    reading: Callable[[Spans], Reading],
    engine: Engine,
    placement: Placement,
    rules: ScanRules,
    known: InputStats,
) -> tuple[ScanTotals, bool]:
    """The totals, and whether they are complete: a pass stops once the scores contradict its units."""
    sizes = group_sizes(scenes)

    def add_up(batches: Iterator[ScanTotals]) -> tuple[ScanTotals, bool]:
        totals = ScanTotals()
        for batch in _with_faults_in_order(batches, scenes):
            totals.add(batch)
            totals.finish_scenes(scenes, sizes, rules)
            # Small results that stay allocated fragment the heap, so freed tile memory isn't returned.
            if len(batch.accumulator.finished) > 1:
                return_free_memory()
            check_labels(config, batch.input_stats)
            so_far = InputStats(dict(known.spans))
            so_far.add(InputStats(totals.input_stats.spans))
            if reading(so_far.spans) != reading(known.spans):
                return ScanTotals(input_stats=so_far), False
        return totals, True

    reduction = Reduction("Scoring tiles", partial(scan_task, rules), add_up, merge_totals, placement)
    tasks = cut_tasks(scenes, config.tiles.size, len(config.classes or [None]))
    pixels = sum(grid_of(scene).window.pixels for scene in scenes.values())
    return engine.reduce(reduction, tasks, pixels, task_pixels)


def _with_faults_in_order(batches: Iterator[ScanTotals], scenes: dict[int, Scene]) -> Iterator[ScanTotals]:
    """The tasks may take the scenes in another order than the one in which their faults are listed."""
    try:
        yield from batches
    except InputErrors as found:
        files = (getattr(scene, role) for scene in scenes.values() for role in ROLES)
        places: dict[str, int] = {}
        for place, file in enumerate(files):
            if file:
                places.setdefault(file.source.path, place // len(ROLES))
        errors = sorted(found.errors, key=lambda error: places.get(error.where, len(scenes)))
        raise InputErrors(errors) from None


def scan_size(config: Config, plan: Plan) -> tuple[int, int]:
    """How many pixels the scan reads, and in how many tiles."""
    scenes = scenes_to_scan(plan)
    pixels = sum(grid_of(scene).window.pixels for scene in scenes.values())
    return pixels, count_tiles(scenes, config.tiles.size, len(config.classes or [None]))
