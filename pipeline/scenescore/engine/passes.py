"""Scanning a run's tiles: once as a rule, and again only if the scores turn out to need it."""

from contextlib import closing, suppress
from dataclasses import dataclass, replace
from functools import partial

from scenescore.config.schema import Config
from scenescore.engine.evidence import Evidence
from scenescore.engine.jobs import Patch, count_tiles, cut_jobs, job_pixels
from scenescore.engine.memory import return_free_memory
from scenescore.engine.raster_review import RasterReading, check_labels, check_values, raster_readings
from scenescore.engine.scan import Rules, Scanned, has_raster, merge_scanned, scan_job
from scenescore.engine.scheduling import Engine
from scenescore.engine.tile import Reading, grid_of, has_wide_scores, score_family
from scenescore.errors import InputError
from scenescore.grid.frame import Window
from scenescore.inputs.plan import Plan
from scenescore.inputs.rasters import Raster
from scenescore.inputs.scene import Scene
from scenescore.pixels.binning import closer_edges
from scenescore.pixels.books import Bookkeeping
from scenescore.pixels.counting import Counting
from scenescore.pixels.curves import doubt_by_bin
from scenescore.pixels.ledger import sum_counts
from scenescore.pixels.units import (
    DEFAULT_THRESHOLD,
    Units,
    check_thresholds,
    divisor_for,
    no_threshold_error,
)

MOST_CLOSER_LOOKS = 4
SAMPLED_SCENES, SAMPLE_SIDE = 4, 256
# Points kept of each scene's curve: this many over all scenes, within these limits for one.
ALL_SCENE_POINTS, SCENE_POINTS = 100_000, (40, 1000)


@dataclass(frozen=True)
class Scan:
    scanned: Scanned
    rules: Rules
    units: Units
    passes: int
    rasters: dict[tuple[int, str], RasterReading]  # by config entry and role


def scenes_to_scan(plan: Plan) -> dict[int, Scene]:
    """By position in the run."""
    return {i: scene for i, scene in enumerate(plan.scenes) if "pixel" in plan.views or has_raster(scene)}


def pixel_reading(config: Config, divisor: int) -> Reading:
    return Reading(config.classes, divisor, config.pixel.all_touched, config.pixel.ignore_boundary)


def scan_run(config: Config, plan: Plan, engine: Engine) -> Scan:
    scenes = scenes_to_scan(plan)
    count_tiles(scenes, config.tiles.size, len(config.classes or [None]))
    # Thresholds need the units before the scan, so they are guessed from a sample and checked against all.
    known, passes = _sample(config, scenes), 0
    while True:
        rules = _rules(config, plan, divisor_for(known.spans))
        scanned, whole = _one_pass(config, scenes, rules, known, engine)
        known, passes = scanned.evidence, passes + 1
        if whole and divisor_for(known.spans) == rules.reading.divisor:
            break
    units = check_values(config, known)
    _check_thresholds(config, plan, units)

    for _ in range(MOST_CLOSER_LOOKS):
        if not (rules.keeping and rules.keeping.binned):
            break
        overall = scanned.books.overall()
        bounds = rules.keeping.summarize(overall, 0).metrics["error_bound"].values()
        if max(bound or 0 for bound in bounds) <= config.pixel.max_error:
            break
        tally = sum_counts(overall.classes).tally
        counting = replace(rules.keeping.counting, edges=closer_edges(tally, doubt_by_bin(tally)))
        rules = replace(rules, keeping=replace(rules.keeping, counting=counting), object_threshold=None)
        scanned = replace(scanned, books=_one_pass(config, scenes, rules, known, engine)[0].books)
        passes += 1
    return Scan(scanned, rules, units, passes, raster_readings(config, known))


def _rules(config: Config, plan: Plan, divisor: int) -> Rules:
    threshold = DEFAULT_THRESHOLD if config.object.threshold is None else config.object.threshold
    object_threshold = threshold if "object" in plan.views else None
    if "pixel" not in plan.views:
        return Rules(Reading(config.classes, divisor, burn=False), None, object_threshold)
    options = config.pixel
    counting = Counting(options.thresholds or (DEFAULT_THRESHOLD,), options.tolerance, bool(config.classes))
    binned = any(has_wide_scores(scene, config.classes) for scene in plan.scenes)
    points = min(max(ALL_SCENE_POINTS // len(plan.scenes), SCENE_POINTS[0]), SCENE_POINTS[1])
    keeping = Bookkeeping(counting, config.classes, binned, points)
    by = config.regions.by if config.regions else ""
    return Rules(pixel_reading(config, divisor), keeping, object_threshold, plan.regions, by)


def _sample(config: Config, scenes: dict[int, Scene]) -> Evidence:
    """The range of the integer scores in the middle of a few scenes."""
    stored = [item for item in scenes.items() if score_family(item[1], config.classes) == "integer"]
    patches = []
    for position, scene in stored[:: -(-len(stored) // SAMPLED_SCENES) or 1]:
        whole = grid_of(scene).window
        row, col = (size // 2 // SAMPLE_SIDE * SAMPLE_SIDE for size in whole.shape)
        area = Window(row, col, SAMPLE_SIDE, SAMPLE_SIDE).overlap(whole)
        bare = replace(scene, truth=None, aoi=None, ignore=None)
        patches.append(Patch(position, bare, area, (SAMPLE_SIDE, SAMPLE_SIDE), None))
    evidence = Evidence()
    for patch in patches:
        # The scan meets a broken file again, and names it along with all the others.
        with suppress(InputError):
            evidence.add(scan_job(Rules(Reading(config.classes, burn=False)), (patch,)).evidence)
    return evidence


def _one_pass(
    config: Config, scenes: dict[int, Scene], rules: Rules, known: Evidence, engine: Engine
) -> tuple[Scanned, bool]:
    """What was scanned, and whether that is all: a pass stops once the scores contradict its units."""
    jobs = cut_jobs(scenes, config.tiles.size, len(config.classes or [None]))
    pixels = sum(grid_of(scene).window.pixels for scene in scenes.values())
    results = engine.reduce(
        "Scoring tiles", partial(scan_job, rules), jobs, merge_scanned, pixels, job_pixels
    )
    scanned = Scanned()
    with closing(results):  # type: ignore[type-var]
        for batch in results:
            scanned.add(batch)
            scanned.finish_scenes(scenes, rules)
            if len(batch.books.finished) > 1:  # each scene's small results pin the gaps that its tiles left
                return_free_memory()
            check_labels(config, batch.evidence)
            so_far = Evidence(dict(known.spans))
            so_far.add(Evidence(scanned.evidence.spans))
            if divisor_for(so_far.spans) != rules.reading.divisor:
                return Scanned(evidence=so_far), False
    return scanned, True


def _check_thresholds(config: Config, plan: Plan, units: Units) -> None:
    if "pixel" in plan.views:
        check_thresholds(units, config.pixel.thresholds or (), "pixel.thresholds")
    if "object" in plan.views and any(isinstance(scene.prediction, Raster) for scene in plan.scenes):
        if config.object.threshold is not None:
            check_thresholds(units, [config.object.threshold], "object.threshold")
        elif not units.from_0_to_1:
            raise no_threshold_error(units, "object.threshold")
