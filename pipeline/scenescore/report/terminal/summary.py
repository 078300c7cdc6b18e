"""A run's results as text for a terminal."""

from collections.abc import Iterator, Mapping
from typing import Any

from scenescore.errors import printable
from scenescore.metrics import AnyMetrics
from scenescore.report.phrases import (
    APART,
    OF_SAMPLE,
    ONE_THRESHOLD,
    POOLED,
    compared_shapes,
    coverage_text,
    criterion,
    gate_outcome,
    step_text,
)
from scenescore.report.shown_metrics import (
    coco_metrics,
    further_metrics,
    has_classes,
    shifted_regions,
    table_metrics,
)
from scenescore.report.terminal.plan import read_as_text
from scenescore.report.terminal.tables import estimates_table, outlines_table, sets_table, targets_table
from scenescore.report.text import interval_text, number, rate_text, short_names
from scenescore.report.thresholds import THRESHOLD_KEYS, ShortThresholds, threshold_text
from scenescore.results.metric_names import FRACTION_PATHS, metric_label, metric_value
from scenescore.results.run_data import RunData

MOST_OFFSETS = 3
_COCO_WIDTHS = 3, 4, 4, 8, 9, 8  # so that each AR stands under an AP


def summary_text(run: RunData) -> str:
    summary, overall = run.summary, run.summary["overall"]
    blocks = [read_as_text(summary["read_as"])] if summary["read_as"]["inputs"] else []
    if run.config.get("sample"):
        views = (view for view in summary["run"]["views"] if run.overall(view)["estimates"])
        blocks += [*(estimates_table(run, view) for view in views), OF_SAMPLE]
    if overall["pixel"] and overall["pixel"].get("fraction"):
        blocks.append(f"Built share of each pixel\n{sets_table(run, 'pixel', FRACTION_PATHS)}")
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


def gate_text(line: AnyMetrics) -> str:
    return printable(f"  {'ok    ' if line['passed'] else 'FAILED'}  {line['line']}  ({gate_outcome(line)})")


def _pixel_text(run: RunData) -> str:
    overall = run.overall("pixel")
    title = "Pixel view"
    if overall["at"]:
        title += f", at threshold {threshold_text(overall['at'][0]['threshold'])}"
    if least := overall.get("min_cover"):
        title += f", with a building from a cover of {least:g}"
    lines = [title, *_table(run, "pixel")]
    for point in overall["at"]:
        lines.append(f"At {threshold_text(point['threshold'])}: {_counts(point)}")
        if relaxed := point.get("relaxed"):
            lines.append(f"  within the tolerance: {_rates(relaxed)}")
    if overall["ignored_pixels"]:
        lines.append(f"Ignored: {overall['ignored_pixels']:,} pixels")
    lines += [*_further(run, "pixel"), *_background(run.summary, "pixel", "false pixels")]
    return "\n".join([*lines, *_analysis(run, "pixel")])


def _object_text(run: RunData) -> str:
    overall = run.overall("object")
    title = (
        f"Object view, {compared_shapes(overall)} at {criterion(overall)} ({overall['protocol']} protocol)"
    )
    lines = [title, *_table(run, "object")]
    if len(overall["at"]) > 1:
        lines.append(_mean_ap(overall, has_classes(run)))
    if coco := coco_metrics(overall):
        lines.append(f"COCO statistics of {compared_shapes(overall)}:")
        for half in (coco[:6], coco[6:]):
            lines.append(
                "".join(
                    f"  {name:{width}} {text:>5}"
                    for (name, text, _), width in zip(half, _COCO_WIDTHS, strict=True)
                )
            )
    if (rate := overall["at"][0]["false_alarms_per_km2"]) is not None:
        lines.append(f"False alarms per km²: {number(rate, 1)}")
    for side, kinds in overall["errors"].items():
        if found := [f"{count:,} {kind.replace('_', ' ')}" for kind, count in kinds.items() if count]:
            lines.append(f"{side.replace('_', ' ').capitalize()}: {', '.join(found)}")
    lines += [*_further(run, "object"), *_background(run.summary, "object", "false objects")]
    lines += [*_offsets(run), *_analysis(run, "object")]
    if metric_value(overall, "outlines.matches") and overall["by_size"]:
        lines.append(f"\n{outlines_table(overall)}")
    return "\n".join(lines)


def _table(run: RunData, view: str) -> Iterator[str]:
    if coverage := coverage_text(run.overall(view)):
        yield coverage
    yield sets_table(run, view, table_metrics(run, view))
    if has_classes(run):
        yield POOLED[view]


def _mean_ap(overall: AnyMetrics, over_classes: bool) -> str:
    text = f"Mean over IoUs, {metric_label('mean_average_precision', overall, over_classes)}: "
    text += number(overall["mean_average_precision"], 4)
    if spread := (overall.get("interval") or {}).get("mean_average_precision"):
        text += f", 95% interval {interval_text(spread, '.4f')}"
    each = (f"{point['iou_threshold']:g}: {number(point['average_precision'])}" for point in overall["at"])
    return f"{text}\n  by IoU, {', '.join(each)}"


def _further(run: RunData, view: str) -> Iterator[str]:
    for title, shown, remark in further_metrics(run, view):
        listed = ", ".join(f"{name} {text}" for name, text, _ in shown)
        yield printable(f"{title}: {listed}{remark and f' ({remark})'}")


def _rates(point: AnyMetrics) -> str:
    return f"precision {rate_text(point['precision'])}, recall {rate_text(point['recall'])}"


def _counts(point: AnyMetrics) -> str:
    return ", ".join(f"{name.upper()} {point[name]:,}" for name in ("tp", "fp", "fn", "tn"))


def _background(summary: Mapping[str, Any], view: str, unit: str) -> Iterator[str]:
    background = summary["background"][view]
    if background["scenes"] and background["false_positives"] is not None:
        rate = background["false_positives_per_km2"]
        found = f"{background['false_positives']:,} {unit}" + (f", {number(rate, 1)} per km²" if rate else "")
        yield f"Background scenes: {background['clean']:,} of {background['scenes']:,} clean; {found}"


def _analysis(run: RunData, view: str) -> Iterator[str]:
    overall, thresholds = run.overall(view), ShortThresholds(run, view)
    if reason := overall.get("interval_basis", {}).get("reason"):
        yield f"No intervals: {reason}"
    if view == "object" or run.summary["run"]["score_units"] != "mask":
        yield from _score_lines(overall, view, thresholds)
    elif overall["roc_auc"] is not None:
        yield ONE_THRESHOLD
    if overall.get("targets"):
        yield f"\n{targets_table(run, view, thresholds)}"


def _score_lines(overall: AnyMetrics, view: str, thresholds: ShortThresholds) -> Iterator[str]:
    if calibration := overall.get("calibration"):
        error = number(calibration["expected_calibration_error"], 4)
        yield f"Calibration: Brier score {number(calibration['brier'], 4)}, expected error {error}"
    if (best := overall["best_f1"]) and best["threshold"] is not None:
        setting = f"{thresholds.text(best['threshold'])} for `{THRESHOLD_KEYS[view]}`"
        yield f"Best F1 {number(best['f1'])} at {setting} ({_rates(best)}), tuned on this data"
    if hull := overall.get("achievable"):
        areas = f"ROC AUC {number(hull['roc_auc'], 4)}, PR area {number(hull['pr_auc'], 4)}"
        yield f"Convex hull: {areas}, tuned on this data"


def _offsets(run: RunData) -> Iterator[str]:
    largest, _, shifted = run.scenes.label_offsets(MOST_OFFSETS)
    regions = shifted_regions(run)
    for offsets, count, plural in ((largest, shifted, "scenes"), (regions, len(regions), "regions")):
        for name, shown in short_names(list(offsets)[: min(count, MOST_OFFSETS)]).items():
            step = step_text(offsets[name]["east"], offsets[name]["north"], offsets[name]["unit"])
            yield printable(f"Label offset in {shown}: detections lie {step} of the footprints")
        if count > MOST_OFFSETS:
            yield f"  and in {count - MOST_OFFSETS:,} more {plural}"
    if largest and not shifted and not regions:
        yield "Label offset: none is systematic; the largest is {distance:.2f} {unit}".format(
            **next(iter(largest.values()))
        )
