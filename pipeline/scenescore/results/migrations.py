"""Run folders of earlier formats, brought to the present one in memory. Their files are never changed."""

from typing import Any

import numpy as np
import pyarrow as pa

from scenescore.curves import bias_of
from scenescore.metrics import ObjectMetrics, PixelMetrics
from scenescore.results.scene_rows import scene_rows
from scenescore.results.summary import FORMAT, VIEWS
from scenescore.tables import number_column, records_column


def migrate(summary: dict[str, Any], tables: dict[str, pa.Table]) -> None:
    """Update both in place, one format at a time."""
    if summary["format"] < FORMAT:
        summary["run"]["migrated_from"] = summary["format"]
    while summary["format"] < FORMAT:
        _STEPS[summary["format"]](summary, tables)
        summary["format"] += 1


def _from_format_1(summary: dict[str, Any], tables: dict[str, pa.Table]) -> None:
    """Format 2 adds the table of scenes, `coverage` and `read_as`, and renames the `_pull` columns."""
    scenes, run = summary["scenes"], summary["run"]
    groups = (both for values in summary["groups"].values() for both in values.values())
    subsets = (
        {view: summary["background"][view][key]} for view in run["views"] for key in ("with", "without")
    )
    for both in (summary["overall"], *scenes.values(), *summary["classes"].values(), *groups, *subsets):
        for metrics in filter(None, map(both.get, VIEWS)):
            metrics["coverage"] = None
        if metrics := both.get("object"):
            _add_match_metrics(metrics)
    clean = [scene.get("clean") for scene in scenes.values()]
    kinds = {"pixel": PixelMetrics, "object": ObjectMetrics}
    versions = run.pop("stamps", None) or {}
    tables["scenes"] = scene_rows(
        list(scenes),
        np.array([scene["background"] for scene in scenes.values()]),
        number_column(np.array(clean, bool), np.array([flag is not None for flag in clean])),
        {
            view: records_column([scene[view] for scene in scenes.values()], kinds[view])
            for view in run["views"]
        },
        [run["inputs"][name] for name in scenes],
        [versions.get(name) for name in scenes],
    ).table
    run["tables"].append("scenes")
    summary["read_as"] = {"inputs": [], "paired_by": []}
    for name in tables.keys() & {"pixel_blocks", "object_blocks"}:
        columns = [column.replace("_pull", "_influence") for column in tables[name].column_names]
        tables[name] = tables[name].rename_columns(columns)


def _add_match_metrics(metrics: dict[str, Any]) -> None:
    """The count's bias follows from what was stored. The others need sums that weren't kept."""
    metrics["count"] = bias_of(metrics["truths"], metrics["detections"])
    metrics["built_area"] = metrics["position_rmse"] = None
    for point in filter(None, (*metrics["at"], metrics.get("interval"))):
        point["matched_iou"] = point["panoptic_quality"] = None


_STEPS = {1: _from_format_1}
