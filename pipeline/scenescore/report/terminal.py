"""Results and plans as tables for a terminal."""

import json
from collections.abc import Callable, Iterator, Mapping, Sequence
from typing import Any

from scenescore.config.schema import Config
from scenescore.errors import listing, printable
from scenescore.geometry.crs import crs_name
from scenescore.io.raster import Raster
from scenescore.io.vector.vector import Vector
from scenescore.metrics import AnyMetrics
from scenescore.redaction import redact_path
from scenescore.results.run_data import RunData
from scenescore.results.scene_rows import SceneRows
from scenescore.scenes.scene import Plan

MOST_ROWS, MOST_OFFSETS = 12, 3
NAME_WIDTH = 30
APART = "Pixels and objects are different things to count, so the two views' metrics can't be compared."
ONE_THRESHOLD = "A mask has one threshold, so its ROC AUC and AP only restate these counts."
METRIC_NAMES = {
    "roc_auc": "ROC AUC",
    "average_precision": "AP",
    "mean_average_precision": "mean AP",
    "precision": "precision",
    "recall": "recall",
    "f1": "F1",
    "iou": "IoU",
    "false_positive_rate": "false positive rate",
}

Row = Sequence[str]


def number(value: float | None, digits: int = 3) -> str:
    return "–" if value is None else f"{value:,}" if isinstance(value, int) else f"{value:,.{digits}f}"


def significant(value: float | None) -> str:
    """For a rate that may be tiny and must not look like 0."""
    return "–" if value is None else f"{value:.3g}"


def interval_text(interval: Sequence[float] | None, style: str = ".3f") -> str:
    return f"{interval[0]:{style}} to {interval[1]:{style}}" if interval else "–"


def text_table(rows: Sequence[Row], text_columns: int = 1) -> str:
    """The first row is the heading. Text stands left and numbers right; a row of one cell stands alone."""
    cells = [[printable(cell.replace("\n", " ")) for cell in row] for row in rows]
    widths = [max(len(row[i]) for row in cells if len(row) > 1) for i in range(len(cells[0]))]
    lines = [
        "  ".join(
            cell.ljust(width) if i < text_columns else cell.rjust(width)
            for i, (cell, width) in enumerate(zip(row, widths, strict=False))
        ).rstrip()
        for row in cells
    ]
    return "\n".join([lines[0], "─" * (sum(widths) + 2 * len(widths) - 2), *lines[1:]])


def summary_text(run: RunData) -> str:
    summary, overall = run.summary, run.summary["overall"]
    blocks = [read_as_text(summary["read_as"])] if summary["read_as"]["inputs"] else []
    if overall["pixel"]:
        blocks.append(_pixel_text(run))
    if overall["object"]:
        blocks.append(_object_text(run))
    if overall["pixel"] and overall["object"]:
        blocks.append(APART)
    if verdict := summary["require"]:
        passed = sum(line["passed"] for line in verdict["lines"])
        lines = [f"Require: {passed} of {len(verdict['lines'])} met", *map(gate_text, verdict["lines"])]
        blocks.append("\n".join(lines))
    return "\n\n".join(blocks)


def read_as_text(read_as: AnyMetrics) -> str:
    lines = read_as_lines(read_as)
    width = max(len(label) for label, _ in lines)
    return printable("\n".join(["Read as", *(f"  {label:{width}}  {text}" for label, text in lines)]))


def read_as_lines(read_as: AnyMetrics) -> list[tuple[str, str]]:
    """A label and a phrase for each input, and for the pairing."""
    lines = [(reading["role"], _reading_text(reading)) for reading in read_as["inputs"][:MOST_ROWS]]
    if (more := len(read_as["inputs"]) - MOST_ROWS) > 0:
        lines.append(("", f"and {more:,} more in summary.json"))
    return [*lines, ("paired by", listing(read_as["paired_by"], 3))]


def _reading_text(reading: AnyMetrics) -> str:
    name = "/".join(reading["path"].replace("\\", "/").split("/")[-2:])
    parts = [reading["kind"] if reading["shapes"] is None else f"{reading['shapes']:,} {reading['kind']}"]
    if reading["units"]:
        parts.append(reading["units"])
    if reading["kind"] in ("outlines", "boxes") and reading["role"] == "prediction":
        parts.append(f"scores from `{reading['score_column']}`" if reading["score_column"] else "no scores")
    markers, ignored = listing(reading["ignores"], 4), reading["ignored_pixels"]
    if ignored:
        share = percent(ignored / reading["pixels"])
        parts.append(f"{ignored:,} pixels ({share}) ignored as {markers or 'outside the file'}")
    elif ignored == 0:
        parts.append("no pixel ignored")
    elif markers:
        parts.append(f"ignoring {markers}")
    return f"{short(name, 2 * NAME_WIDTH)}: {', '.join(parts)}"


def percent(share: float) -> str:
    """A share as a percentage, which is never rounded to 0% or 100%."""
    if share in (0, 1):
        return f"{share:.0%}"
    return "over 99.9%" if share > 0.999 else "under 0.1%" if share < 0.001 else f"{share:.1%}"


def coverage_text(metrics: AnyMetrics) -> str:
    """Nothing, unless the prediction has no value on part of the truth."""
    coverage = metrics.get("coverage")
    if coverage is None or coverage == 1:
        return ""
    return f"Coverage {percent(coverage)}: the rest of the truth lies under the prediction's nodata, unscored"


def compared_shapes(metrics: AnyMetrics) -> str:
    return "boxes" if metrics["geometry"] == "box" else "outlines"


def gate_text(line: AnyMetrics) -> str:
    value = line["value"]
    shown = f"{value:.6g}" if isinstance(value, float) else json.dumps(value)
    return printable(f"  {'ok    ' if line['passed'] else 'FAILED'}  {line['line']}  (it is {shown})")


def plan_text(config: Config, plan: Plan, read_as: AnyMetrics, pixels: int, tiles: int) -> str:
    """`pixels` and `tiles` are what the scan would read."""
    rows: list[Row] = [["scene", "prediction", "truth", "grid"]]
    for scene in plan.scenes[: 2 * MOST_ROWS]:
        grid = scene.grid
        size = f"{grid.width:,} × {grid.height:,}, {crs_name(grid.georef.crs)}" if grid else "none"
        rows.append(
            [short(scene.id), _file(scene.prediction, "empty"), _file(scene.truth, "background"), size]
        )
    if len(plan.scenes) >= len(rows):
        rows.append([f"and {len(plan.scenes) - len(rows) + 1:,} more scenes"])
    totals = [f"{len(plan.scenes):,} scene{'s' * (len(plan.scenes) > 1)}", f"{' and '.join(plan.views)} view"]
    if tiles:
        totals.append(f"{pixels / 1e6:,.1f} megapixels in {tiles:,} tile{'s' * (tiles > 1)}")
    output = printable(str(config.output))
    outlook = f"Plan: {'; '.join(totals)}. Results will go to {output}"
    return "\n\n".join([text_table(rows, 4), read_as_text(read_as), outlook])


def _file(file: Raster | Vector | None, absent: str) -> str:
    if file is None:
        return absent
    name = short(redact_path(file.source.path).rstrip("/").rpartition("/")[2])
    return f"{name} ({file.dtype if isinstance(file, Raster) else 'shapes'})"


def short(name: str, most: int = NAME_WIDTH) -> str:
    half = most // 2
    return name if len(name) <= most else f"{name[: half - 1]}…{name[-half:]}"


def _pixel_text(run: RunData) -> str:
    summary, overall = run.summary, run.overall("pixel")
    rates = ("precision", "recall", "f1", "iou") if overall["at"] else ()

    def cells(metrics: AnyMetrics) -> Row:
        areas = [number(metrics[name], 4) for name in ("roc_auc", "average_precision")]
        return [*areas, *(number(metrics["at"][0][name]) for name in rates)]

    title = "Pixel view" + (f", at threshold {overall['at'][0]['threshold']:g}" if rates else "")
    heading = ["ROC AUC", "AP", "precision", "recall", "F1", "IoU"][: 2 + len(rates)]
    intervals = _interval_rows(overall, ["roc_auc", "average_precision", *rates])
    table = text_table([["", *heading], *_rows(run, "pixel", cells, intervals)])
    lines = [title, *filter(None, [coverage_text(overall)]), table]
    for point in overall["at"]:
        lines.append(f"At {point['threshold']:g}: {_counts(point)}")
        if relaxed := point.get("relaxed"):
            lines.append(f"  within the tolerance: {_rates(relaxed)}")
    if overall["ignored_pixels"]:
        lines.append(f"Ignored: {overall['ignored_pixels']:,} pixels")
    return "\n".join([*lines, *_background(summary, "pixel", "false pixels"), *_analysis(summary, "pixel")])


def criterion(point: AnyMetrics) -> str:
    iou = point["iou_threshold"]
    return f"IoU {iou:g}" if iou else f"centroid distance {point['max_distance']:g}"


def _object_text(run: RunData) -> str:
    summary, overall = run.summary, run.overall("object")

    def cells(metrics: AnyMetrics) -> Row:
        point = metrics["at"][0]
        first = [number(point[name]) for name in ("tp", "fp", "fn", "precision", "recall", "f1")]
        return [*first, number(point["average_precision"], 4)]

    heading = ["", "TP", "FP", "FN", "precision", "recall", "F1", "AP"]
    intervals = _interval_rows(overall, ["", "", "", "precision", "recall", "f1", "average_precision"])
    lines = [
        f"Object view, {compared_shapes(overall)} at {criterion(overall['at'][0])} "
        f"({overall['protocol']} protocol)",
        *filter(None, [coverage_text(overall)]),
        text_table([heading, *_rows(run, "object", cells, intervals)]),
    ]
    if len(overall["at"]) > 1:
        each = [
            f"{point['iou_threshold']:g}: {number(point['average_precision'])}" for point in overall["at"]
        ]
        mean = number(overall["mean_average_precision"], 4)
        if spread := (overall.get("interval") or {}).get("mean_average_precision"):
            mean += f", 95% interval {interval_text(spread, '.4f')}"
        lines.append(f"Mean AP {mean} (by IoU, {', '.join(each)})")
    if (rate := overall["at"][0]["false_alarms_per_km2"]) is not None:
        lines.append(f"False alarms per km²: {number(rate, 1)}")
    for side, kinds in overall["errors"].items():
        if found := [f"{count:,} {kind.replace('_', ' ')}" for kind, count in kinds.items() if count]:
            lines.append(f"{side.replace('_', ' ').capitalize()}: {', '.join(found)}")
    lines += [*_background(summary, "object", "false objects"), *_offsets(run.scenes)]
    return "\n".join([*lines, *_analysis(summary, "object")])


def _interval_rows(overall: AnyMetrics, columns: Sequence[str]) -> list[Row]:
    """Two rows with the ends of the confidence intervals. `columns` has a metric's name or "" for each."""
    if not (intervals := overall.get("interval")):
        return []

    def cell(metric: str, end: int) -> str:
        digits = 4 if metric in ("roc_auc", "average_precision") else 3
        return metric and number(intervals[metric] and float(intervals[metric][end]), digits)

    labels = ("   95% interval from", "                  to")
    return [[label, *(cell(metric, end) for metric in columns)] for end, label in enumerate(labels)]


def _pools(summary: Mapping[str, Any]) -> list[tuple[str, str, dict[str, Any]]]:
    """The classes and each tag's groups: a prefix for their names, their plural, and their entries."""
    groups = [(f"{tag}: ", "groups", values) for tag, values in summary["groups"].items()]
    return [("class: ", "classes", summary["classes"]), *groups]


def _rows(run: RunData, view: str, cells: Callable[[AnyMetrics], Row], intervals: list[Row]) -> Iterator[Row]:
    """The overall row, then the scenes, classes and groups: all of each if they are few, else the worst."""

    def rows(prefix: str, plural: str, shown: Mapping[str, Any], count: int) -> Iterator[Row]:
        for name, entry in shown.items():
            clean = entry.get("background") and entry[view]["at"] and not entry[view]["at"][0]["fp"]
            mark = " (clean)" if clean else " (background)" if entry.get("background") else ""
            yield [f"  {short(prefix + name)}{mark}", *cells(entry[view])]
        if count > MOST_ROWS:
            yield [f"  and {count - MOST_ROWS:,} more {plural}, none worse"]

    yield ["overall", *cells(run.overall(view))]
    yield from intervals
    if (count := len(run.scenes)) > 1:
        shown = (
            run.summary["scenes"] if count <= MOST_ROWS else run.scenes.at(run.scenes.worst(view, MOST_ROWS))
        )
        yield from rows("", "scenes", shown, count)
    for prefix, plural, members in _pools(run.summary):
        scored = [(name, entry) for name, entry in members.items() if entry[view]]
        if len(scored) > MOST_ROWS:
            scored.sort(key=lambda item: error_rank(item[1][view]), reverse=True)
        yield from rows(prefix, plural, dict(scored[:MOST_ROWS]), len(scored))


def error_rank(metrics: AnyMetrics) -> tuple[int, float]:
    """A key that ranks sets by their errors, and then by a lower AP."""
    point = metrics["at"][0] if metrics["at"] else {"fp": 0, "fn": 0}
    precision = point.get("average_precision", metrics.get("average_precision"))
    return point["fp"] + point["fn"], -1 if precision is None else -precision


def _rates(point: AnyMetrics) -> str:
    return f"precision {number(point['precision'])}, recall {number(point['recall'])}"


def _counts(point: AnyMetrics) -> str:
    return ", ".join(f"{name.upper()} {point[name]:,}" for name in ("tp", "fp", "fn", "tn"))


def _best(overall: AnyMetrics) -> Iterator[str]:
    if (best := overall["best_f1"]) and best["threshold"] is not None:
        # In full, since a rounded threshold would give other counts.
        yield f"Best F1 {number(best['f1'])} at {best['threshold']} ({_rates(best)}), tuned on this data"


def _background(summary: Mapping[str, Any], view: str, unit: str) -> Iterator[str]:
    background = summary["background"][view]
    if background["scenes"] and background["false_positives"] is not None:
        rate = background["false_positives_per_km2"]
        found = f"{background['false_positives']:,} {unit}" + (f", {number(rate, 1)} per km²" if rate else "")
        yield f"Background scenes: {background['clean']:,} of {background['scenes']:,} clean; {found}"


def _analysis(summary: Mapping[str, Any], view: str) -> Iterator[str]:
    overall = summary["overall"][view]
    if reason := overall.get("interval_basis", {}).get("reason"):
        yield f"No intervals: {reason}"
    if view == "object" or summary["run"]["score_units"] != "mask":
        yield from _score_lines(overall)
    elif overall["roc_auc"] is not None:
        yield ONE_THRESHOLD
    if overall.get("targets"):
        yield f"\n{_targets_text(summary, view)}"


def _score_lines(overall: AnyMetrics) -> Iterator[str]:
    if calibration := overall.get("calibration"):
        error = number(calibration["expected_calibration_error"], 4)
        yield f"Calibration: Brier score {number(calibration['brier'], 4)}, expected error {error}"
    yield from _best(overall)
    if hull := overall.get("achievable"):
        areas = f"ROC AUC {number(hull['roc_auc'], 4)}, PR area {number(hull['pr_auc'], 4)}"
        yield f"Convex hull: {areas}, tuned on this data"


def _targets_text(summary: Mapping[str, Any], view: str) -> str:
    rates = ("precision", "recall", "false_positive_rate")[: 3 if view == "pixel" else 2]
    pools = [
        (f"  {short(prefix + name)}", entry[view])
        for prefix, _, members in _pools(summary)
        for name, entry in members.items()
        if entry[view]
    ]
    rows: list[Row] = [["Targets, tuned on this data", "threshold", *(METRIC_NAMES[rate] for rate in rates)]]
    for index, target in enumerate(summary["overall"][view]["targets"]):
        bound = "at most" if target["metric"] == "false_positive_rate" else "at least"
        label = f"{METRIC_NAMES[target['metric']]} {bound} {target['value']:g}"
        for name, metrics in [(label, summary["overall"][view]), *pools[:MOST_ROWS]]:
            point = metrics["targets"][index]["point"] or {}
            cells = [number(point.get(rate)) for rate in rates[:2]]
            cells += [significant(point.get(rate)) for rate in rates[2:]]
            # In full, since a rounded threshold would give other counts.
            rows.append([name, repr(point["threshold"]) if point else "none meets it", *cells])
        if len(pools) > MOST_ROWS:
            rows.append([f"  and {len(pools) - MOST_ROWS:,} more"])
    return text_table(rows)


def _offsets(scenes: SceneRows) -> Iterator[str]:
    largest, _, shifted = scenes.label_offsets(MOST_OFFSETS)
    for name, offset in list(largest.items())[:shifted]:
        words = (
            ("east", "west", "north", "south") if offset["unit"] == "m" else ("right", "left", "up", "down")
        )
        parts = (
            f"{abs(step):.2f} {offset['unit']} {words[2 * axis + (step < 0)]}"
            for axis, step in enumerate((offset["east"], offset["north"]))
        )
        yield printable(
            f"Label offset in {short(name)}: detections lie {' and '.join(parts)} of the footprints"
        )
    if shifted > MOST_OFFSETS:
        yield f"  and in {shifted - MOST_OFFSETS:,} more scenes"
    if largest and not shifted:
        yield "Label offset: none is systematic; the largest is {distance:.2f} {unit}".format(
            **next(iter(largest.values()))
        )
