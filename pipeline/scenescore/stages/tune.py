"""The search for the post-processing with the best object F1, on a run's own plan, scan and matching."""

import math
from collections.abc import Callable, Sequence
from contextlib import suppress
from functools import cache, partial

from scenescore.config.schema import Config
from scenescore.errors import InputError
from scenescore.execution.engine import open_engine
from scenescore.execution.workspace import Workspace, cleaned_up
from scenescore.io.raster import Raster
from scenescore.pixel.scores import Scores
from scenescore.pixel.units import Spans, Units, decide_units, divisor_for
from scenescore.redaction import redact
from scenescore.report.thresholds import threshold_text
from scenescore.results.tuning import Tuning
from scenescore.scenes.labels import holds_labels
from scenescore.scenes.scene import Plan
from scenescore.scenes.tiles import TileRules, read_tile
from scenescore.scenes.validate.thresholds import check_thresholds
from scenescore.stages.match.gathering import gather, read_objects
from scenescore.stages.match.sweeping import sweep_objects
from scenescore.stages.plan import plan_run
from scenescore.stages.scan import object_threshold, sample_chunks, scan_run
from scenescore.stages.summarize.read_as import read_as
from scenescore.stages.tasks import scenes_to_scan
from scenescore.stages.write import scratch_home
from scenescore.stats.tuning import (
    LEAST_AREAS,
    Setting,
    above_the_noise,
    best_of,
    best_setting,
    setting_at,
    thresholds_for,
)

MOST_THRESHOLDS = 50


def tune_stages(given: Config, thresholds: Sequence[float] = (), progress: bool = False) -> Tuning:
    """Find the best threshold and least area. Without `thresholds`, some are chosen to suit the scores."""
    if len(thresholds) > MOST_THRESHOLDS or not all(map(math.isfinite, thresholds)):
        cause = f"it takes up to {MOST_THRESHOLDS} finite numbers"
        raise InputError("--threshold", cause, "search widely first, and then finely around the best")
    if given.sample:
        cause = "settings tuned on a sample's cells would make its estimates too good"
        raise InputError("sample", cause, "tune on other labelled scenes, in a config without `sample`")
    # The scan is that of a run with the printed settings, whose pixel view has checks of its own.
    lacks_view = given.views != "auto" and "object" not in given.views
    config = given.model_copy(
        update={"object": given.object, "views": ("pixel", "object") if lacks_view else given.views}
    )
    with (
        cleaned_up(scratch_home(config, None), fresh=False, can_resume=False) as scratch,
        open_engine(config.cluster, progress=progress) as engine,
    ):
        plan, workspace = plan_run(config, engine), Workspace(engine, scratch)
        may_vary = _may_have_score_rasters(plan)
        search = partial(_to_trace, config, thresholds, cache(partial(_sampled_scores, config, plan)))
        scan = scan_run(config, plan, workspace, search if may_vary else None)
        traced, usual = scan.rules.object_thresholds, _usual_threshold(config, scan.units)
        varies = may_vary and scan.totals.input_stats.graded
        if thresholds and not varies:
            cause = "the predictions are masks, ids or shapes, which no threshold changes"
            raise InputError("--threshold", cause, "leave it out")
        check_thresholds(scan.units, thresholds, "--threshold")
        read = read_objects(config, plan, scan, workspace)

        options, current, by_threshold, notes, has_scores = config.object, None, [], [], False
        least_areas = sorted({*LEAST_AREAS, options.min_detection_area})
        for threshold in traced if varies else [None]:
            gathered = gather(
                config, plan, read, traced.index(object_threshold(config) if threshold is None else threshold)
            )
            has_scores |= gathered.has_scores and bool(gathered.batches["prediction"])
            sweeps = sweep_objects(config, plan, gathered, least_areas)
            if not any(sweep.truths for sweep in sweeps):
                cause = "no truth counts in any of them, so no setting is better than another"
                raise InputError("scenes", cause, "tune on scenes with buildings in their valid area")
            if threshold in (usual, None):
                current = setting_at(sweeps, threshold, options.min_detection_area, options.min_score)
            by_threshold.append(best_setting(sweeps, threshold))
            notes.append(gathered.notes)

    best = best_of(by_threshold, usual or 0)
    position = by_threshold.index(best)
    all_notes = [*plan.notes, *read.totals.repairs.notes(), *notes[position]]
    if not best["tp"]:
        all_notes.append("no setting finds any building, so look at the errors in the report of a run")
    return {
        "settings": ["views=[pixel,object]"] * lacks_view + _settings(best, has_scores),
        "best": best,
        "current": current,
        "by_threshold": by_threshold,
        "at_edge": varies and position in (0, len(traced) - 1),
        "tuned_on_this_data": True,
        "read_as": read_as(config, plan, scan),
        "notes": [redact(note) for note in dict.fromkeys(all_notes)],
    }


def _may_have_score_rasters(plan: Plan) -> bool:
    """Only the pixels tell a plain mask from scores. Ids have no scores, so a run can't mix them with any."""
    rasters = [scene.prediction for scene in plan.scenes if isinstance(scene.prediction, Raster)]
    has_ids = any(raster.source.kind == "instances" for raster in rasters)
    return not has_ids and not all(holds_labels(raster, plan.classes) for raster in rasters)


def _usual_threshold(config: Config, units: Units) -> float | None:
    """The threshold of a run of the config as it stands. Scores in their own units have no default."""
    return object_threshold(config) if units.from_0_to_1 else config.object.threshold


def _to_trace(
    config: Config, given: Sequence[float], sample: Callable[[int], list[Scores]], spans: Spans
) -> tuple[float, ...]:
    try:
        units = decide_units(spans)
    except InputError:  # the scan's checks report it, after the likelier causes
        return (object_threshold(config),)
    usual = _usual_threshold(config, units)
    tried = given or above_the_noise(thresholds_for(units), sample(divisor_for(spans)))
    return tuple(sorted({*map(float, tried), *([] if usual is None else [usual])}))


def _sampled_scores(config: Config, plan: Plan, divisor: int) -> list[Scores]:
    sample: list[Scores] = []
    for chunk in sample_chunks(config, scenes_to_scan(plan), any_type=True):
        with suppress(InputError):  # the scan reports a broken file, along with any others
            sample += read_tile(
                chunk.scene, {}, chunk.area, TileRules(config.classes, divisor, burn=False)
            ).scores
    return sample


def _settings(best: Setting, has_scores: bool) -> list[str]:
    """A line for each key that applies, even at its default, since the config may set another value."""
    applies = {
        "threshold": best["threshold"] is not None,
        "min_detection_area": True,
        "min_score": has_scores,
    }
    values = {key: value for key, value in best.items() if applies.get(key)}
    return [
        f"object.{key}={threshold_text(value) if isinstance(value, float) else 'null'}"
        for key, value in values.items()
    ]
