"""Runs the analysis on each view, and adds what it finds to the view's metrics, tables and notes."""

from dataclasses import replace

import numpy as np
import pyarrow as pa

from scenescore.analysis.calibration import object_calibration, pixel_calibration
from scenescore.analysis.hull import achievable, hull_of, hull_table
from scenescore.analysis.influence import estimates
from scenescore.analysis.intervals import intervals
from scenescore.analysis.object_blocks import object_influences
from scenescore.analysis.offset import label_offsets
from scenescore.analysis.pixel_blocks import pixel_influences
from scenescore.analysis.targets import pixel_targets
from scenescore.config.schema import Config
from scenescore.engine.pipeline import Scored
from scenescore.engine.pixel_stage import PixelDetail
from scenescore.engine.tile import grid_of
from scenescore.errors import listing
from scenescore.inputs.rasters import Raster
from scenescore.objects.matched import Matched
from scenescore.objects.measure import determinants, measure
from scenescore.objects.places import Place, true_steps
from scenescore.pixels.ledger import sum_counts
from scenescore.results import Metrics, ViewResult
from scenescore.tables import number_column, table_of, text_column


def analysed(config: Config, scored: Scored) -> Scored:
    analyse = {"pixel": _pixel_view, "object": _object_view}
    return replace(
        scored, views={name: analyse[name](config, scored, view) for name, view in scored.views.items()}
    )


def _pixel_view(config: Config, scored: Scored, view: ViewResult) -> ViewResult:
    detail: PixelDetail = view.detail
    scenes, tally = scored.plan.scenes, sum_counts(detail.overall.classes).tally
    windows = {scene.id: grid_of(scene).window for scene in scenes}
    influences, hull = pixel_influences(detail.bags, windows), hull_of(tally)
    view.overall.update(intervals(influences, estimates(view.overall, "pixel")))
    # A shape's score is the chance that it is a building, and says nothing of each pixel under it.
    probabilities = detail.from_0_to_1 and all(isinstance(scene.prediction, Raster) for scene in scenes)
    view.overall["calibration"] = pixel_calibration(tally) if probabilities else None
    view.overall["achievable"] = achievable(detail.overall, hull)
    if config.targets.wanted("pixel"):
        sets = [(view.overall, tally)]
        sets += zip(view.classes.values(), (counts.tally for counts in detail.overall.classes), strict=False)
        sets += [
            (view.groups[tag][value], sum_counts(own.classes).tally)
            for (tag, value), own in detail.groups.items()
        ]
        for metrics, own_tally in sets:
            metrics["targets"] = pixel_targets(config.targets, own_tally)

    digests = np.array([scored.scan.scanned.evidence.digests[position] for position in range(len(scenes))])
    height, width = np.array([window.shape for window in windows.values()], np.int64).T
    ground = {"height": height, "width": width, "truth_digest": digests[:, 0], "ground_digest": digests[:, 1]}
    tables = {
        "pixel_hull": hull_table(hull),
        "pixel_blocks": influences.table(),
        "pixel_ground": table_of({"scene": _names(list(windows)), **ground}),
    }
    return replace(view, tables=view.tables | tables)


def _object_view(config: Config, scored: Scored, view: ViewResult) -> ViewResult:
    matched: Matched = view.detail
    ids = [scene.id for scene in scored.plan.scenes]
    influences = object_influences(matched, ids)
    view.overall.update(intervals(influences, estimates(view.overall, "object")))
    # The mean score of a raster's pixels is no chance that their outline matches a building.
    traced = any(isinstance(scene.prediction, Raster) for scene in scored.plan.scenes)
    view.overall["calibration"] = None if traced else object_calibration(matched)
    shifted = {}
    for name, offset in zip(ids, label_offsets(matched), strict=True):
        view.scenes[name]["label_offset"] = offset
        if offset and offset["systematic"]:
            shifted[name] = offset
    view.overall["offset_scenes"] = list(shifted)

    areas = np.array(
        [_ground_area(place, view.scenes[name]) for name, place in zip(ids, matched.places, strict=True)]
    )
    tables = {
        "object_blocks": influences.table(),
        "object_ground": table_of({"scene": _names(ids), "area": number_column(areas, ~np.isnan(areas))}),
    }
    return replace(view, tables=view.tables | tables, notes=view.notes + _offset_notes(shifted))


def _names(ids: list[str]) -> pa.Array:
    return text_column(ids, np.arange(len(ids)))


def _ground_area(place: Place, metrics: Metrics) -> float:
    """In m², or px² without a CRS. Endless ground has NaN, or minus the area that `ignore` takes from it."""
    if metrics["area_km2"] is not None:
        return metrics["area_km2"] * 1e6
    if place.ground.shape is None:
        left, low, right, high = place.ground.box
        return np.nan if np.isinf(left) else (right - left) * (high - low) * place.pixels_per_unit
    measures = measure(place.ground.shape)
    steps = true_steps([place], np.zeros(len(measures.area), np.int32), measures.centroid)
    return float(measures.area @ determinants(steps)) * (-1 if place.ground.excluded else 1)


def _offset_notes(shifted: dict[str, Metrics]) -> list[str]:
    if not shifted:
        return []
    each = listing(
        (f"{name} ({offset['distance']:.1f} {offset['unit']})" for name, offset in shifted.items()), 3
    )
    return [
        f"{each}: the detections lie to one side of their footprints, so the labels may not be aligned "
        "with the imagery; check that before blaming the model"
    ]
