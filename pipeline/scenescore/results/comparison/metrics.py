"""The metrics in which two runs are compared, and their differences."""

from collections.abc import Mapping
from typing import Any

from scenescore.results.comparison.truth import sample_cells
from scenescore.results.metric_names import (
    ESTIMATE_PATHS,
    FRACTION_PATHS,
    METRICS,
    OUTLINE_PATHS,
    metric_value,
)
from scenescore.results.run_data import RunData
from scenescore.stats.bootstrap import paired_intervals
from scenescore.stats.influence import stored_influences
from scenescore.stats.stratified import paired_interval

_ALWAYS = {
    "pixel": ("roc_auc", "average_precision", "precision", "recall", "f1", "iou"),
    "object": ("average_precision", "mean_average_precision", "precision", "recall", "f1"),
}
_WHERE_FOUND = {
    "pixel": (
        *("accuracy", "mean_iou", "boundary_iou", "argmax.mean_iou", "argmax.accuracy"),
        *("scene_mean.f1", "scene_mean.iou", "built_area.bias"),
    ),
    "object": (
        *("matched_iou", "panoptic_quality", "position_rmse"),
        *OUTLINE_PATHS,
        *("built_area.bias", "count.bias"),
    ),
}


def compared_metrics(results: Mapping[str, RunData], view: str) -> list[str]:
    """Beside the usual ones, those that any of the runs has."""
    runs = results.values()
    found = [p for p in _WHERE_FOUND[view] if any(metric_value(r.overall(view), p) is not None for r in runs)]
    if len(boundary_widths(results)) > 1:
        found = [path for path in found if path != "boundary_iou"]
    if all(len(run.scenes) == 1 for run in runs):
        found = [path for path in found if not path.startswith("scene_mean.")]
    leading = FRACTION_PATHS if all("fraction" in run.overall(view) for run in runs) else ()
    estimated = (
        path
        for path in ESTIMATE_PATHS
        if METRICS[path].better and all(metric_value(run.overall(view), path) is not None for run in runs)
    )
    return [*estimated, *leading, *_ALWAYS[view], *found]


def boundary_widths(results: Mapping[str, RunData]) -> set[int]:
    return {(run.config.get("pixel") or {}).get("boundary_width") or 0 for run in results.values()} - {0}


def differences(
    runs: tuple[RunData, RunData], view: str, paths: list[str], why_no_intervals: str | None
) -> dict[str, Any]:
    """The second run less the first, with an interval wherever both keep the metric's influences."""
    sides = {path: [metric_value(run.overall(view), path) for run in runs] for path in paths}
    gaps = {_term(path): None if None in both else both[1] - both[0] for path, both in sides.items()}
    baseline, other = (stored_influences(run.tables[f"{view}_blocks"]) for run in runs)
    paired = paired_intervals(baseline, other, gaps)
    if "estimates" in runs[0].overall(view):
        paired["interval_basis"]["reason"] = None
        cells = [sample_cells(run, view) for run in runs]
        paired["interval"] = {
            _term(path): paired_interval(cells[0], cells[1], path.removeprefix("estimates."))
            for path in paths
            if path in ESTIMATE_PATHS
        }
    if why_no_intervals:
        paired["interval"], paired["interval_basis"]["reason"] = None, why_no_intervals
    entries = {}
    for path, (before, after) in sides.items():
        interval, better = (paired["interval"] or {}).get(_term(path)), METRICS[path].better
        entries[path] = {
            "baseline": before,
            "other": after,
            "difference": gaps[_term(path)],
            "better": better,
            "interval": interval,
            "verdict": interval and _verdict(interval, better),
        }
    return {"differences": entries, "interval_basis": paired["interval_basis"]}


def _term(path: str) -> str:
    """The metric's name among a run's influences."""
    return path.replace(".", "_")


def _verdict(interval: list[float], better: str | None) -> str | None:
    low, high = interval
    if low <= 0 <= high:
        return "same" if low == high else "unclear"
    if better not in ("higher", "lower"):
        return None
    return "better" if (low > 0) == (better == "higher") else "worse"
