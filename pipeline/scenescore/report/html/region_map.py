"""The map of regions: their outlines as short SVG paths, and the metrics that may colour them."""

from collections.abc import Mapping
from typing import Any

import numpy as np

from scenescore.geometry.antimeridian import meridian_of, near_meridian
from scenescore.geometry.geos import from_geos, to_geos
from scenescore.geometry.polygons import Shapes, concat_shapes
from scenescore.metrics import AnyMetrics
from scenescore.report.html.places import object_drawing
from scenescore.report.series import SetName
from scenescore.report.shown_metrics import headings, metric_digits
from scenescore.report.text import short_names
from scenescore.results.metric_names import METRICS, metric_value
from scenescore.results.regions import region_levels, region_names
from scenescore.results.run_data import RunData

SIDE = 1000  # the map's longer side, in the whole units of its paths
MOST_VERTICES = 60_000  # of one level, unless its regions need more to keep any shape
MOST_WITH_INTERVALS = 1000
# The map opens in the first that the run has. For fractions, F1 says only where there is any settlement.
_METRICS = (
    *("fraction.jaccard", "fraction.mean_absolute_error", "f1", "precision", "recall", "iou"),
    *("built_area.bias", "count.bias", "false_alarms_per_km2", "fp", "fn", "average_precision"),
)


def map_outlines(run: RunData) -> dict[str, Any] | None:
    """All the levels in one frame, with north up."""
    if not (levels := region_levels(run)):
        return None
    crs = next(iter(levels.values())).crs
    shapes = concat_shapes([level.shapes for level in levels.values()])
    shapes = near_meridian(shapes, crs, shapes.extent and meridian_of(shapes.extent, crs))
    drawing, to_drawing, _ = object_drawing(crs, None, (shapes.xy.min(axis=0) + shapes.xy.max(axis=0)) / 2)
    xy = to_drawing(shapes.xy)
    low, high = xy.min(axis=0), xy.max(axis=0)
    scale = SIDE / (high - low).max()
    size = np.maximum((high - low) * scale, SIDE / 3)  # a narrow strip gets margins
    corner = (low + high - size / scale) / 2
    shapes, first, drawn = shapes.with_xy((xy - corner) * scale), 0, []
    for name, level in levels.items():
        paths = _paths(shapes.take(np.arange(first, first := first + len(level.names))))
        path_of, listed = dict(zip(level.names, paths, strict=True)), region_names(run)[name]
        names = list(short_names(listed, 100).values())
        drawn.append({"level": name, "names": names, "paths": [path_of.get(each, "") for each in listed]})
    bar = drawing.scale_bar((*corner.tolist(), *(corner + size / scale).tolist()))
    return {"size": size.round(1).tolist(), "scale": bar, "levels": drawn}


def map_values(run: RunData, view: str, rows: Mapping[SetName, int]) -> dict[str, Any]:
    """By level, each region's metrics and its place among `rows`, which are those of the page's table."""
    levels = {}
    for level, names in region_names(run).items():
        regions: list[Any] = [run.summary["groups"][level][name].get(view) or {} for name in names]
        metrics = [_metric(run, view, path, regions) for path in _METRICS]
        levels[level] = {
            "rows": [rows.get(SetName("group", level, name)) for name in names],
            "metrics": [metric for metric in metrics if metric],
        }
    return levels


def _metric(run: RunData, view: str, path: str, regions: list[AnyMetrics]) -> dict[str, Any] | None:
    values = [metric_value(region, path) for region in regions]
    if all(value is None for value in values):
        return None
    shown = regions if len(regions) <= MOST_WITH_INTERVALS else []
    intervals = [(region.get("interval") or {}).get(path.replace(".", "_")) for region in shown]
    return {
        "key": path,
        "heading": headings(run, view, [path])[0],
        "better": METRICS[path].better,
        "digits": 0 if path in ("fp", "fn") else metric_digits(path),
        "values": [value and round(value, 5) for value in values],
        "intervals": [ends and [round(end, 3) for end in ends] for ends in intervals] * any(intervals),
    }


def _paths(shapes: Shapes) -> list[str]:
    """A region that is too small to draw becomes a dot."""
    import shapely

    geometries = to_geos(shapes)
    for tolerance in (0.5, 1, 2, 4):
        simple = from_geos(shapely.simplify(geometries, tolerance, preserve_topology=False))
        if len(simple.xy) <= MOST_VERTICES:
            break
    points = np.rint(simple.xy).astype(np.int64)
    rings = []
    for start, end in zip(simple.ring_starts[:-1].tolist(), simple.ring_starts[1:].tolist(), strict=True):
        steps = " ".join(map(str, np.diff(points[start : end - 1], axis=0).ravel().tolist()))
        rings.append("M{} {}l{}z".format(*points[start], steps.replace(" -", "-")))
    ends = simple.part_starts[simple.shape_starts].tolist()
    return [
        "".join(rings[first:last]) or f"M{left - 1:.0f} {top - 1:.0f}h3v3h-3z"
        for first, last, (left, top) in zip(ends[:-1], ends[1:], shapes.bounds[:, :2].tolist(), strict=True)
    ]
