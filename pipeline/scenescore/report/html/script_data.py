"""What the pages' scripts draw: curves with their exact counts, and the table of sets."""

import math
from collections import Counter
from typing import Any

import numpy as np

from scenescore.metrics import AnyMetrics
from scenescore.report import series
from scenescore.report.html.region_map import map_values
from scenescore.report.series import OVERALL, SPACES, Series, SetName, error_rank
from scenescore.report.shown_metrics import headings, metric_digits, table_metrics, without_mean
from scenescore.report.text import short_names
from scenescore.report.thresholds import ShortThresholds, threshold_text
from scenescore.results.metric_names import FRACTION_PATHS
from scenescore.results.run_data import RunData

# A page must stay small enough to mail, so if there are many sets it holds those with the most errors.
MOST_CURVES = {"overall": 1, "group": 40, "class": 80, "scene": 40}
MOST_ROWS = {"overall": 1, "group": 12_000, "class": 2000, "scene": 12_000}
ALL_POINTS, FEWEST_POINTS = 10_000, 60
NAME_LENGTH = 100

_COUNTS = {"truth": "Truth", "tp": "Found", "fp": "False alarms", "fn": "Misses", "errors": "Errors"}
COLUMNS = {
    "pixel": [
        "truth",
        "roc_auc",
        "average_precision",
        "precision",
        "recall",
        "f1",
        "iou",
        "fp",
        "fn",
        "errors",
    ],
    "object": [
        *["truth", "average_precision", "precision", "recall", "f1", "tp", "fp", "fn", "errors"],
        "false_alarms_per_km2",
    ],
}


def listed_sets(result: RunData, view: str) -> dict[SetName, AnyMetrics]:
    """The sets that the page's table can hold."""
    return series.sets_of(result, view, np.sort(result.scenes.worst(view, MOST_ROWS["scene"])))


def view_data(result: RunData, view: str, sets: dict[SetName, AnyMetrics]) -> dict[str, Any]:
    flat = {
        name: _flat(without_mean(metrics) if name.scope == "class" else metrics)
        for name, metrics in sets.items()
    }
    ranked = sorted(sets, key=lambda name: error_rank(sets[name]), reverse=True)
    drawn = set(_first_of_each_scope(ranked, MOST_CURVES))
    curves = series.read_curves(result, view, {name: sets[name] for name in sets if name in drawn})
    most = max(ALL_POINTS // len(curves), FEWEST_POINTS)
    thresholds, min_score = ShortThresholds(result, view), sets[OVERALL].get("min_score")
    position = {name: number for number, name in enumerate(curves)}
    columns = [key for key in COLUMNS[view] if flat[OVERALL].get(key) is not None]
    if "mean_iou" in table_metrics(result, view):
        columns.insert(columns.index("fp"), "mean_iou")
    if "fraction" in sets[OVERALL]:
        columns = [*FRACTION_PATHS, "errors"]
    labels = _labels(result, sets)
    background = {
        result.scenes.ids[position] for position in np.flatnonzero(result.scenes.values("background"))
    }
    hull = series.read_hull(result) if view == "pixel" else None
    listed = _first_of_each_scope(ranked, MOST_ROWS)
    return {
        **chart_data(view, [curves[OVERALL]]),
        "hull": hull and _lines(hull),
        "curves": [
            curve_data(labels[name], curve if name == OVERALL else curve.thinned(most), thresholds, min_score)
            | {"scope": name.scope}
            for name, curve in curves.items()
        ],
        "calibration": sets[OVERALL].get("calibration"),
        "columns": [_column(result, view, key) for key in columns],
        "totals": {**Counter(name.scope for name in sets), "scene": len(result.scenes)},
        "rows": [
            [name.scope, labels[name], position.get(name), _badge(name, flat[name], background)]
            + [_few_digits(flat[name].get(key)) for key in columns]
            for name in listed
        ],
        "regions": map_values(result, view, {name: row for row, name in enumerate(listed)}),
    }


def chart_data(view: str, curves: list[Series]) -> dict[str, Any]:
    return {
        "axes": {space: series.axis_names(space, curves[0]) for space in SPACES[view]},
        "lowestDecade": series.lowest_decade(curves),
    }


def curve_data(
    name: str, curve: Series, thresholds: ShortThresholds, min_score: float | None
) -> dict[str, Any]:
    """The stops are the curve's points together with its marks, by falling threshold.

    Each has its threshold as text, or None if a config has no way to say it, and its TP and FP.
    """

    def shortest(score: float | None) -> str | None:
        return thresholds.text(score) if score is not None and math.isfinite(score) else None

    points = zip(*(column.tolist() for column in curve.points), strict=True)
    by_counts = {(tp, fp): shortest(score) for score, tp, fp in points}
    marks = curve.marks()
    # The run's own thresholds come last and stay as the config has them.
    for kind, _, score, tp, fp in reversed(marks):
        given = min_score if score is None else score
        if kind == "counted" and given is not None:
            by_counts[tp, fp] = threshold_text(given)
        else:
            by_counts.setdefault((tp, fp), shortest(score))
    order = sorted(by_counts, key=sum)
    chances = {space: series.chance_line(space, curve) for space in SPACES[curve.view]}
    return {
        "label": name,
        "positives": curve.positives,
        "negatives": curve.negatives,
        "area": curve.area_km2,
        "stops": [(by_counts[counts], *counts) for counts in order],
        "marks": [(mark.kind, order.index((mark.tp, mark.fp)), mark.label) for mark in marks],
        "lines": _lines(curve),
        "chance": {space: line and [_rounded(axis) for axis in line] for space, line in chances.items()},
        "metrics": dict(series.area_under(space, curve) for space in SPACES[curve.view]),
        "whyEmpty": series.why_no_curve(curve),
    }


def _lines(curve: Series) -> dict[str, list[list[float]]]:
    return {space: [_rounded(axis) for axis in curve.line(space)] for space in SPACES[curve.view]}


def _rounded(values: np.ndarray) -> list[float]:
    """Round to four significant digits, so that small values stay apart on a log axis."""
    scale = 10 ** np.maximum(3 - np.floor(np.log10(np.where(values > 0, values, 1))), 0)
    return (np.rint(values * scale) / scale).tolist()


def _flat(metrics: AnyMetrics) -> AnyMetrics:
    metrics = {**metrics, "truth": series.positives(metrics)}
    if not metrics["at"]:
        return metrics
    point = metrics["at"][0]
    shares = {f"fraction.{key}": value for key, value in (metrics.get("fraction") or {}).items()}
    return {**metrics, **point, **shares, "errors": error_rank(metrics)[0]}


def _first_of_each_scope(ranked: list[SetName], most: dict[str, int]) -> list[SetName]:
    by_scope = ([name for name in ranked if name.scope == scope][:count] for scope, count in most.items())
    return [name for names in by_scope for name in names]


def _labels(result: RunData, sets: dict[SetName, AnyMetrics]) -> dict[SetName, str]:
    """Scenes are told apart from all the run's others, as they are everywhere on the page."""
    scenes = short_names(result.scenes.ids, NAME_LENGTH)
    others = short_names((name.label for name in sets if name.scope != "scene"), NAME_LENGTH)
    return {name: (scenes if name.scope == "scene" else others)[name.label] for name in sets}


def _column(result: RunData, view: str, key: str) -> dict[str, Any]:
    if key in _COUNTS:
        return {"heading": _COUNTS[key], "key": key, "digits": 0}
    return {"heading": headings(result, view, [key])[0], "key": key, "digits": metric_digits(key)}


def _badge(name: SetName, flat: AnyMetrics, background: set[str]) -> str:
    if name.scope != "scene":
        return ""
    if name.name in background:
        return "clean" if flat.get("fp") == 0 else "background"
    return "labels shifted" if (flat.get("label_offset") or {}).get("systematic") else ""


def _few_digits(value: float | None) -> float | None:
    return round(value, 7) if isinstance(value, float) else value
