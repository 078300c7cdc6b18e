"""The fourth stage: counts and matches to a run's summary and tables.

All the statistics are computed here.
"""

import math
import platform
import sys
import time
from collections.abc import Mapping
from functools import cache
from typing import TYPE_CHECKING, Any

import numpy as np

from scenescore.config.loading import ROLES
from scenescore.config.schema import Config, View
from scenescore.curves import ratio
from scenescore.execution.engine import Engine
from scenescore.redaction import redact, redact_path
from scenescore.results.requirements import judge
from scenescore.results.run_data import RunData
from scenescore.results.scene_rows import SceneRows, scene_rows
from scenescore.results.stored import stored_config
from scenescore.results.summary import FORMAT, Background, BothViews, FalseAlarms, Summary
from scenescore.results.table_files import Tables
from scenescore.scenes.scene import Plan, map_alike
from scenescore.scenes.validate.shapes import FeatureRepairs
from scenescore.stages.scan import Scan
from scenescore.stages.summarize.pixel_view import summarize_pixel_view
from scenescore.stages.summarize.read_as import read_as
from scenescore.stages.summarize.region_outlines import outline_table
from scenescore.stages.summarize.thresholds import threshold_table
from scenescore.stages.summarize.view_result import ViewResult, total_area
from scenescore.tables import nested_values, number_column
from scenescore.version import __version__

if TYPE_CHECKING:
    from scenescore.stages.match import ObjectMatches

LIBRARIES = ("numpy", "numba", "rasterio", "pyproj", "pyarrow", "dask", "pyogrio", "shapely")
Views = Mapping[View, ViewResult]


def summarize(
    config: Config,
    plan: Plan,
    scan: Scan,
    objects: "ObjectMatches | None",
    engine: Engine | None,
    started: float,
) -> RunData:
    """`started` is the `time.perf_counter` at the start of the run. Only `objects` need an engine."""
    views: dict[View, ViewResult] = {}
    if "pixel" in plan.views:
        views["pixel"] = summarize_pixel_view(config, plan, scan)
        _add_polygons(views["pixel"], plan, scan)
    if objects:
        from scenescore.stages.summarize.object_view import summarize_objects

        assert engine is not None
        views["object"] = summarize_objects(config, plan, objects, engine)
    scenes = _scene_rows(plan, views)
    tables = {name: table for view in views.values() for name, table in view.tables.items()}
    tables |= {f"{name}_thresholds": threshold_table(name, view, plan) for name, view in views.items()}
    tables["scenes"] = scenes.table
    tags = sorted({tag for view in views.values() for tag in view.groups})
    groups = {tag: _by_name({name: view.groups.get(tag, {}) for name, view in views.items()}) for tag in tags}
    if plan.regions:
        tables["regions"] = outline_table(plan.regions, groups)
    summary: Summary = {
        "format": FORMAT,
        "overall": _both_views({name: view.overall for name, view in views.items()}),
        "scenes": scenes.results(),
        "classes": _by_name({name: view.classes for name, view in views.items()}),
        "groups": groups,
        "background": _background(views, scenes),
        "require": None,
        "maps": None,
        "read_as": read_as(config, plan, scan),
        "notes": _notes(plan, views),
        "run": {
            "versions": _versions(),
            "views": list(views),
            "score_units": scan.units.name if scan.units.spans else None,
            "score_divisor": scan.rules.tile_rules.divisor,
            "passes": scan.passes,
            "inputs": scenes.inputs(),
            "tables": list(tables),
            "seconds": math.ceil((time.perf_counter() - started) * 1000) / 1000,
            "date": time.strftime("%Y-%m-%d", time.gmtime()),
        },
    }
    summary["require"] = judge(config.require, summary, scenes)
    return RunData(summary, Tables(tables), stored_config(config.model_copy(update={"views": plan.views})))


def _add_polygons(view: ViewResult, plan: Plan, scan: Scan) -> None:
    # These modules load the object view's code, which most runs of pixels don't need.
    if plan.regions:
        from scenescore.stages.summarize.regions import add_pixel_regions

        add_pixel_regions(view, plan.regions, scan.totals.by_polygon)
    if plan.sample:
        from scenescore.stages.summarize.sample import add_pixel_estimates

        add_pixel_estimates(view, plan, scan.totals.by_polygon)


def _both_views(metrics: Mapping[View, Any]) -> BothViews:
    return {"pixel": metrics.get("pixel"), "object": metrics.get("object")}


def _by_name(by_view: Mapping[View, Mapping[str, Any]]) -> dict[str, BothViews]:
    names = dict.fromkeys(name for sets in by_view.values() for name in sets)
    return {name: _both_views({view: sets.get(name) for view, sets in by_view.items()}) for name in names}


def _scene_rows(plan: Plan, views: Views) -> SceneRows:
    is_background = np.logical_and.reduce([view.is_background for view in views.values()])
    # Without a threshold a view has no count of false positives, and so nothing can be called clean.
    counts = [nested_values(view.scenes, "at", "fp") for view in views.values() if view.overall["at"]]
    is_clean = ~np.any(counts, axis=0) if counts else is_background
    redacted = cache(redact_path)  # thousands of scenes may share a file
    inputs = map_alike(
        lambda scene: {role: redacted(file.source.path) for role in ROLES if (file := getattr(scene, role))},
        plan.scenes,
    )
    return scene_rows(
        [scene.id for scene in plan.scenes],
        is_background,
        number_column(is_clean, is_background & bool(counts)),
        {name: view.scenes for name, view in views.items()},
        inputs,
        plan.versions,
    )


def _background(views: Views, scenes: SceneRows) -> Background:
    clean = scenes.values("clean")[scenes.values("background") > 0]
    blocks: dict[View, Any] = {
        name: {**_false_alarms(view), "without": view.without_background, "with": view.overall}
        for name, view in views.items()
    }
    return {
        "scenes": len(clean),
        "clean": None if np.isnan(clean).any() else int(clean.sum()),
        "pixel": blocks.get("pixel"),
        "object": blocks.get("object"),
    }


def _false_alarms(view: ViewResult) -> FalseAlarms:
    area, clean, total = total_area(view.background_areas_km2), None, None
    if view.overall["at"]:
        counts = nested_values(view.scenes, "at", "fp")[view.is_background]
        clean, total = int((counts == 0).sum()), int(counts.sum())
    return {
        "scenes": len(view.background_areas_km2),
        "clean": clean,
        "false_positives": total,
        "area_km2": area,
        "false_positives_per_km2": None if total is None else ratio(total, area),
    }


def _notes(plan: Plan, views: Views) -> list[str]:
    repairs = FeatureRepairs()
    for view in views.values():
        repairs.merge(view.repairs)
    notes = [*plan.notes, *repairs.notes(), *(note for view in views.values() for note in view.notes)]
    return [redact(note) for note in dict.fromkeys(notes)]


def _versions() -> dict[str, str]:
    loaded = {name: sys.modules[name].__version__ for name in LIBRARIES if name in sys.modules}
    if "rasterio" in loaded:
        loaded["gdal"] = sys.modules["rasterio"].__gdal_version__
    return {"scenescore": __version__, "python": platform.python_version(), **loaded}
