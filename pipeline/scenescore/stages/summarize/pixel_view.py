"""A finished scan to the pixel view's metrics and tables."""

import math
from collections.abc import Callable, Mapping, Sequence
from itertools import compress
from typing import cast

import numpy as np
import pyarrow as pa
from msgspec import Raw, json

from scenescore.config.schema import Config
from scenescore.curves import unpack_curves
from scenescore.errors import listing
from scenescore.geometry.geoparquet import shared_crs, with_geometry
from scenescore.geometry.grid import Georef
from scenescore.geometry.polygons import box_shapes
from scenescore.geometry.reproject import reproject
from scenescore.io.raster.raster import Raster
from scenescore.metrics import PixelMetrics
from scenescore.pixel.accumulator import (
    BACKGROUND,
    WITH_BUILDINGS,
    FinishedScene,
    PixelAccumulator,
    PixelRules,
)
from scenescore.pixel.areas import largest_error_bound
from scenescore.pixel.confusion import threshold_levels
from scenescore.pixel.counts import ClassCounts, PixelCounts, sum_class_counts
from scenescore.pixel.summary import PixelSummary, drop_thresholds, summarize_counts
from scenescore.scenes.argmax import has_class_bands
from scenescore.scenes.scene import Plan, grid_of
from scenescore.scenes.validate.classes import unlisted_class_notes
from scenescore.scenes.validate.coarse_pixels import unburned_notes
from scenescore.scenes.validate.rasters import unlisted_label_notes
from scenescore.stages.scan import Scan
from scenescore.stages.summarize.view_result import ViewResult
from scenescore.stats.bootstrap import intervals
from scenescore.stats.calibration import pixel_calibration
from scenescore.stats.hull import achievable, hull_of, hull_table
from scenescore.stats.influence import estimates
from scenescore.stats.operating_points import pixel_targets
from scenescore.stats.pixel_blocks import pixel_influences
from scenescore.tables import nested_values, optional_text_column, records_column, table_of, text_column

OVERALL_POINTS, CLASS_POINTS = 2000, 500
CurveName = tuple[str, str, str]  # scope, name and value


def summarize_pixel_view(config: Config, plan: Plan, scan: Scan) -> ViewResult[PixelMetrics]:
    accumulator, rules = scan.totals.accumulator, cast(PixelRules, scan.rules.pixel_rules)
    scenes = {scene.id: accumulator.finished[position] for position, scene in enumerate(plan.scenes)}
    # Only the regions are still open, since any tile may add to one.
    regions = {key: pool for key, pool in accumulator.pools.items() if isinstance(key, tuple)}
    by_group = accumulator.groups | {key: scan.rules.summarize_group(pool) for key, pool in regions.items()}

    def with_targets(summary: PixelSummary, counts: Sequence[ClassCounts]) -> PixelSummary:
        if config.targets.wanted("pixel"):
            summary.metrics["targets"] = pixel_targets(config.targets, sum_class_counts(counts).histogram)
        return summary

    total = accumulator.overall()
    overall = with_targets(rules.summarize(total, OVERALL_POINTS), total.classes)
    curves: dict[CurveName, PixelSummary] = {("overall", "", ""): overall}
    classes: dict[str, PixelMetrics] = {}
    for name, counts in zip(config.classes or (), total.classes, strict=False):
        summary = with_targets(summarize_counts(counts, rules.counting, CLASS_POINTS), [counts])
        curves["class", name, ""], classes[name] = summary, summary.metrics
    groups: dict[str, dict[str, PixelMetrics]] = {}
    for (tag, value), summary in sorted(by_group.items()):
        curves["group", tag, value], groups.setdefault(tag, {})[value] = summary, summary.metrics
    without: PixelMetrics | None = overall.metrics
    if BACKGROUND in accumulator.pools:
        rest = accumulator.pools.get(WITH_BUILDINGS)
        without = rules.summarize(rest, 0).metrics if rest else None
    records = [scene.metrics for scene in scenes.values()]
    if total.lists_every_label:
        records = _changed(records, _drop_built_area)
        for summary in by_group.values():
            _drop_built_area(summary.metrics)
    thresholds = rules.counting.thresholds
    if not (config.pixel.thresholds or scan.units.from_0_to_1):
        # The default threshold was applied before the units were known, and has no meaning in these units.
        thresholds, records = (), _changed(records, drop_thresholds)
        for metrics in filter(None, (without, *(summary.metrics for summary in curves.values()))):
            drop_thresholds(metrics)

    by_scene = records_column(list(map(Raw, records)), PixelMetrics)
    is_background = np.array([scene.background for scene in scenes.values()])
    areas = nested_values(by_scene, "area_km2")[is_background].tolist()
    tables = {
        "pixel_curves": _curve_table(curves, scenes),
        "tiles": _tile_table(accumulator, plan, thresholds),
    }
    if config.min_cover:
        overall.metrics["min_cover"] = config.min_cover
    if fractions := sum_class_counts(total.classes).fractions if config.has_fractions else None:
        tables["pixel_density"] = _density_table(fractions.density)
    tables |= _analyse_whole_run(plan, scan, total, overall.metrics)
    return ViewResult(
        overall.metrics,
        by_scene,
        classes,
        groups,
        is_background,
        [None if math.isnan(area) else area for area in areas],
        without,
        tables,
        _notes(config, plan, scan, overall.metrics, by_scene),
        scan.totals.input_stats.repairs,
        tuple(sum_class_counts(total.classes).histogram.scores.T),
    )


def _changed(records: Sequence[bytes], change: Callable[[PixelMetrics], None]) -> list[bytes]:
    def rewritten(record: bytes) -> bytes:
        change(metrics := json.decode(record))
        return json.encode(metrics)

    return list(map(rewritten, records))


def _drop_built_area(metrics: PixelMetrics) -> None:
    metrics["built_area"] = None


def _analyse_whole_run(
    plan: Plan, scan: Scan, total: PixelCounts, overall: PixelMetrics
) -> dict[str, pa.Table]:
    """Complete `overall` with its intervals, calibration and hull.

    Returns the tables that comparisons need.
    """
    histogram, by_group = sum_class_counts(total.classes).histogram, scan.totals.accumulator.bootstrap_groups
    windows = {scene.id: grid_of(scene).window for scene in plan.scenes}
    level = threshold_levels(cast(PixelRules, scan.rules.pixel_rules).counting.thresholds)[0]
    influences, hull = (
        pixel_influences([by_group[key] for key in sorted(by_group)], windows, level),
        hull_of(histogram),
    )
    found = intervals(influences, estimates(overall, "pixel"))
    overall["interval"], overall["interval_basis"] = found["interval"], found["interval_basis"]
    # A shape's score is the probability that it is a building, and says nothing of each pixel under it.
    probabilities = scan.units.from_0_to_1 and all(
        isinstance(scene.prediction, Raster) for scene in plan.scenes
    )
    probabilities &= not scan.rules.tile_rules.fractions
    overall["calibration"] = pixel_calibration(histogram) if probabilities else None
    overall["achievable"] = achievable(total, hull)
    by_scene = scan.totals.input_stats.digests
    digests = np.array([by_scene[position] for position in range(len(windows))], np.uint64)
    height, width = np.array([window.shape for window in windows.values()], np.int64).T
    grids = {"height": height, "width": width, "truth_digest": digests[:, 0], "ground_digest": digests[:, 1]}
    return {
        "pixel_hull": hull_table(hull),
        "pixel_blocks": influences.table(),
        "pixel_ground": table_of({"scene": optional_text_column(list(windows)), **grids}),
    }


def _notes(config: Config, plan: Plan, scan: Scan, overall: PixelMetrics, by_scene: pa.Array) -> list[str]:
    notes, input_stats = [], scan.totals.input_stats
    if not scan.units.from_0_to_1 and not config.pixel.thresholds:
        notes.append(
            f"The scores ({scan.units.span}) are in their own units, so there are curves and no counts: "
            "set `pixel.thresholds`, or give the prediction a `scale` or `activation`"
        )
    if empty := [
        scene.id for scene in compress(plan.scenes, np.isnan(nested_values(by_scene, "prevalence")))
    ]:
        notes.append(f"{listing(empty, 3)}: no pixel is scored, as all are nodata or outside the valid area")
    if (bound := largest_error_bound(overall)) > config.pixel.max_error:
        notes.append(f"The error bound of ROC AUC and AP is {bound:.1e}, above `pixel.max_error`")
    if not overall.get("argmax") and all(has_class_bands(scene, config.classes) for scene in plan.scenes):
        notes.append(
            "There is no `argmax`, since the truth has background and no band of the prediction is known to "
            "stand for it. If one does, set `activation: softmax` for logits, or else list it among `classes`"
        )
    if config.classes:
        notes += unlisted_class_notes(config.classes, input_stats.class_names)
    return notes + unburned_notes(input_stats) + unlisted_label_notes(config, input_stats)


def _curve_table(others: Mapping[CurveName, PixelSummary], scenes: Mapping[str, FinishedScene]) -> pa.Table:
    """The scenes' curves follow the first of the others."""
    first, *rest = ((name, summary.curve.packed()) for name, summary in others.items())
    curves = dict([first, *((("scene", name, ""), scene.curve) for name, scene in scenes.items()), *rest])
    joined = unpack_curves(list(curves.values()))
    (thresholds, tp, fp), owner = joined.points, joined.owners
    last = joined.starts[1:][owner] - 1  # at a curve's last point every pixel is detected
    building, background = tp[last], fp[last]
    names = {
        key: text_column(column, owner)
        for key, column in zip(("scope", "name", "value"), zip(*curves, strict=True), strict=True)
    }
    counts = {"threshold": thresholds, "tp": tp, "fp": fp, "fn": building - tp, "tn": background - fp}
    return table_of({**names, **counts})


def _density_table(density: np.ndarray) -> pa.Table:
    """A row for each bin, with the lowest true and predicted share in it."""
    truth, predicted = np.indices(density.shape).reshape(2, -1) / len(density)
    return table_of({"truth": truth, "predicted": predicted, "pixels": density.ravel()})


def _tile_table(accumulator: PixelAccumulator, plan: Plan, thresholds: Sequence[float]) -> pa.Table:
    """A row for each tile and threshold."""
    tiles = np.array(accumulator.tiles).reshape(-1, 8 + 2 * len(accumulator.overall().classes[0].at))
    tiles = tiles[np.lexsort(tiles[:, 2::-1].T)]
    position, row, col, height, width, ignored, background, building = tiles[:, :8].T
    outlines = box_shapes(np.column_stack([col, row, col + width, row + height]))
    georefs = [grid_of(scene).georef for scene in plan.scenes]
    crs = shared_crs(georef.crs for georef in georefs)
    starts = outlines.vertex_starts[np.searchsorted(position, np.arange(len(georefs) + 1))]
    placed = [
        reproject(outlines.xy[start:stop], georef, Georef(georef.crs and crs))
        for georef, start, stop in zip(georefs, starts, starts[1:], strict=False)
    ]
    each = np.repeat(np.arange(len(tiles)), len(thresholds))
    fp, tp = tiles[:, 8 : 8 + 2 * len(thresholds)].reshape(-1, 2).T
    windows = {"row": row, "col": col, "height": height, "width": width}
    columns = {
        "scene": text_column([scene.id for scene in plan.scenes], position[each]),
        **{name: column[each] for name, column in windows.items()},
        "threshold": np.tile(np.array(thresholds, np.float64), len(tiles)),
        "tp": tp,
        "fp": fp,
        "fn": building[each] - tp,
        "tn": background[each] - fp,
        "ignored": ignored[each],
    }
    return with_geometry(table_of(columns), outlines.with_xy(np.concatenate(placed)).take(each), crs)
