"""A view's tables for a terminal, with a row for the whole run and for its scenes, classes and groups."""

from collections.abc import Iterator, Mapping, Sequence
from typing import Any

from scenescore.metrics import AnyMetrics
from scenescore.report.series import error_rank
from scenescore.report.shown_metrics import (
    area_range,
    estimate_rows,
    has_classes,
    metric_text,
    without_mean,
)
from scenescore.report.text import Row, number, short_names, text_table
from scenescore.report.thresholds import THRESHOLD_KEYS, ShortThresholds
from scenescore.results.metric_names import (
    METRICS,
    OUTLINE_PATHS,
    UNWEIGHTED,
    length_unit,
    metric_label,
    metric_value,
)
from scenescore.results.run_data import RunData

MOST_ROWS = 12


def sets_table(run: RunData, view: str, paths: Sequence[str]) -> str:
    """The overall row, then the scenes, classes and groups: all of each if they are few, else the worst."""
    overall = run.overall(view)

    def cells(metrics: AnyMetrics) -> Row:
        return [metric_text(path, metric_value(metrics, path), overall) for path in paths]

    def listed(prefix: str, plural: str, shown: Mapping[str, Any], count: int) -> Iterator[Row]:
        names = short_names(prefix + name for name in shown)
        for name, entry in shown.items():
            clean = entry.get("background") and entry[view]["at"] and not entry[view]["at"][0]["fp"]
            mark = " (clean)" if clean else " (background)" if entry.get("background") else ""
            metrics = without_mean(entry[view]) if plural == "classes" else entry[view]
            yield [f"  {names[prefix + name]}{mark}", *cells(metrics)]
        if count > MOST_ROWS:
            yield [f"  and {count - MOST_ROWS:,} more {plural}, none worse"]

    heading = [metric_label(path, overall, has_classes(run)).removeprefix(UNWEIGHTED) for path in paths]
    rows = [
        [UNWEIGHTED * ("estimates" in overall), *heading],
        ["overall", *cells(overall)],
        *_interval_rows(overall, paths),
    ]
    if (count := len(run.scenes)) > 1:
        shown = (
            run.summary["scenes"] if count <= MOST_ROWS else run.scenes.at(run.scenes.worst(view, MOST_ROWS))
        )
        rows += listed("", "scenes", shown, count)
    for prefix, plural, members in _pools(run.summary):
        scored = [(name, entry) for name, entry in members.items() if entry[view]]
        if len(scored) > MOST_ROWS:
            scored.sort(key=lambda item: error_rank(item[1][view]), reverse=True)
        rows += listed(prefix, plural, dict(scored[:MOST_ROWS]), len(scored))
    return text_table(rows)


def estimates_table(run: RunData, view: str) -> str:
    overall = run.overall(view)
    heading = [f"{view.capitalize()} view, for the population", "estimate", "standard error", "95% interval"]
    return text_table([heading, *estimate_rows(overall, overall)])


def targets_table(run: RunData, view: str, thresholds: ShortThresholds) -> str:
    overall = run.overall(view)
    rates = ("precision", "recall", "false_positive_rate")[: 3 if view == "pixel" else 2]
    pools = {
        prefix + name: entry[view]
        for prefix, _, members in _pools(run.summary)
        for name, entry in members.items()
        if entry[view]
    }
    listed = [(f"  {shown}", pools[name]) for name, shown in short_names(list(pools)[:MOST_ROWS]).items()]
    heading = ["Targets, tuned on this data", THRESHOLD_KEYS[view], *(METRICS[rate].name for rate in rates)]
    rows: list[Row] = [heading]
    for index, target in enumerate(overall["targets"]):
        bound = "at most" if target["metric"] == "false_positive_rate" else "at least"
        label = f"{METRICS[target['metric']].name} {bound} {target['value']:g}"
        for name, metrics in [(label, overall), *listed]:
            point = metrics["targets"][index]["point"] or {}
            cells = (metric_text(rate, point.get(rate), overall) for rate in rates)
            rows.append([name, thresholds.text(point["threshold"]) if point else "none meets it", *cells])
        if len(pools) > MOST_ROWS:
            rows.append([f"  and {len(pools) - MOST_ROWS:,} more"])
    return text_table(rows)


def outlines_table(overall: AnyMetrics) -> str:
    labels = (metric_label(path, overall) for path in OUTLINE_PATHS)
    rows: list[Row] = [[f"Outlines by area, {length_unit(overall)}²", "matches", *labels]]
    for size in overall["by_size"]:
        if size["outlines"]["matches"]:
            values = (metric_value(size, path) for path in ("outlines.matches", *OUTLINE_PATHS))
            rows.append([area_range(size), *map(number, values)])
    return text_table(rows)


def _interval_rows(overall: AnyMetrics, paths: Sequence[str]) -> list[Row]:
    """Two rows with the ends of the confidence intervals."""
    if not (intervals := overall.get("interval")):
        return []

    def cell(path: str, end: int) -> str:
        if (key := path.replace(".", "_")) not in intervals:
            return ""
        return metric_text(path, intervals[key] and float(intervals[key][end]), overall)

    labels = ("   95% interval from", "                  to")
    return [[label, *(cell(path, end) for path in paths)] for end, label in enumerate(labels)]


def _pools(summary: Mapping[str, Any]) -> list[tuple[str, str, dict[str, Any]]]:
    """The classes and each tag's groups: a prefix for their names, their plural, and their entries."""
    groups = [(f"{tag}: ", "groups", values) for tag, values in summary["groups"].items()]
    # The row of a run's only class would repeat the overall one.
    return [("class: ", "classes", summary["classes"])] * (len(summary["classes"]) > 1) + groups
