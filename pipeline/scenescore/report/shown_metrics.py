"""Which metrics the terminal and the report show, in which groups, and with how many digits."""

from collections.abc import Iterable
from operator import itemgetter
from typing import NamedTuple

from scenescore.metrics import AnyMetrics
from scenescore.report.text import heading, number, rate_text, short_names, significant
from scenescore.results.metric_names import (
    COCO_NAMES,
    METRICS,
    OUTLINE_PATHS,
    metric_label,
    metric_unit,
    metric_value,
)
from scenescore.results.metric_names import FRACTION_PATHS as FRACTION_PATHS
from scenescore.results.run_data import RunData

MOST_CLASSES = 12


class ShownMetric(NamedTuple):
    name: str
    text: str
    interval: list[float] | None = None


class MetricGroup(NamedTuple):
    title: str
    metrics: list[ShownMetric]
    remark: str = ""


def metric_text(path: str, value: float | None, overall: AnyMetrics) -> str:
    if value is None:
        return number(value)
    if unit := metric_unit(path, overall):
        return number(float(value), 0 if METRICS[path].unit == "area" else 2) + " " * (unit != "°") + unit
    if path == "fraction.bias":
        return f"{value:+z.4f}"
    if path.endswith(".bias"):
        return f"{value:+z.1%}"
    if path in ("precision", "recall"):
        return rate_text(value)
    return significant(value) if path == "false_positive_rate" else number(value, metric_digits(path))


def metric_digits(path: str) -> int:
    finer = "roc_auc", "average_precision", "fraction.mean_absolute_error", "fraction.rmse", "fraction.bias"
    return 4 if path in finer else 1 if path == "false_alarms_per_km2" else 3


def table_metrics(run: RunData, view: str) -> list[str]:
    """The metrics that are given for each scene, class and group."""
    if view == "object":
        return ["tp", "fp", "fn", "precision", "recall", "f1", "average_precision"]
    overall = run.overall(view)
    rates = ["precision", "recall", "f1", "iou"] if overall["at"] else []
    has_mean = has_classes(run) and metric_value(overall, "mean_iou") is not None
    return ["roc_auc", "average_precision", *rates, *["mean_iou"] * has_mean]


def without_mean(metrics: AnyMetrics) -> AnyMetrics:
    """A class's metrics without its mean IoU, which would be misread as its part of the overall mean."""
    return {**metrics, "at": [{**point, "mean_iou": None} for point in metrics["at"]]}


def has_classes(run: RunData) -> bool:
    return len(run.summary["classes"]) > 1


def headings(run: RunData, view: str, paths: Iterable[str]) -> list[str]:
    return [heading(metric_label(path, run.overall(view), has_classes(run))) for path in paths]


def coco_metrics(overall: AnyMetrics) -> list[ShownMetric]:
    return [
        ShownMetric(name, number(value))
        for name, value in zip(COCO_NAMES, overall.get("coco") or (), strict=False)
    ]


def further_metrics(run: RunData, view: str) -> list[MetricGroup]:
    """The whole run's other metrics, without those that it lacks."""
    overall = run.overall(view)
    intervals = overall.get("interval") or {}

    def shown(*names: str, within: str = "") -> list[ShownMetric]:
        values = {name: metric_value(overall, within + name) for name in names}
        return [
            _shown(name if name in METRICS else within + name, value, run, view)._replace(
                interval=intervals.get((within + name).replace(".", "_"))
            )
            for name, value in values.items()
            if value is not None and (within or name not in table_metrics(run, view))
        ]

    groups = [
        MetricGroup("Pixels", shown("accuracy", "mean_iou", "boundary_iou")),
        MetricGroup("By argmax", shown("mean_iou", "accuracy", within="argmax.")),
        MetricGroup("IoU by argmax", *_class_ious(metric_value(overall, "argmax.iou") or {})),
        MetricGroup("Matches", shown("matched_iou", "panoptic_quality", "position_rmse")),
        MetricGroup("Outlines", shown(*OUTLINE_PATHS)),
    ]
    if len(run.scenes) > 1 and (means := overall.get("scene_mean")):
        each = shown("precision", "recall", "f1", "iou", "boundary_iou", within="scene_mean.")
        groups.append(
            MetricGroup(f"Mean of {means['scenes']:,} scenes", each, _undefined(means["undefined"]))
        )
    groups += [_total("Built area", "built_area", overall), _total("Count", "count", overall)]
    return [group for group in groups if group.metrics]


def _shown(path: str, value: float, run: RunData, view: str) -> ShownMetric:
    overall = run.overall(view)
    name = METRICS[path].name if METRICS[path].unit else metric_label(path, overall, has_classes(run))
    return ShownMetric(name, metric_text(path, value, overall))


def _class_ious(ious: dict[str, float | None]) -> tuple[list[ShownMetric], str]:
    if len(ious) <= MOST_CLASSES:
        return [ShownMetric(shown, number(ious[name])) for name, shown in short_names(ious).items()], ""
    defined = {name: iou for name, iou in ious.items() if iou is not None}
    lowest, _ = _class_ious(dict(sorted(defined.items(), key=itemgetter(1))[:MOST_CLASSES]))
    return lowest, f"the lowest {len(lowest)} of {len(ious):,}"


def _undefined(counts: dict[str, int]) -> str:
    names = (name for name in ("precision", "recall", "f1", "iou", "boundary_iou") if counts.get(name))
    each = [f"{counts[name]:,} with no {METRICS[name].name}" for name in names]
    return f"leaving out {', '.join(each)}" if each else ""


def _total(title: str, key: str, overall: AnyMetrics) -> MetricGroup:
    if not (total := overall.get(key)):
        return MetricGroup(title, [])
    truth, predicted = (
        number(int(total[side])) if key == "count" else metric_text(f"{key}.{side}", total[side], overall)
        for side in ("truth", "predicted")
    )
    bias = metric_text(f"{key}.bias", total["bias"], overall)
    return MetricGroup(
        title, [ShownMetric("truth", truth), ShownMetric("predicted", predicted), ShownMetric("bias", bias)]
    )


def estimate_rows(metrics: AnyMetrics, overall: AnyMetrics) -> list[list[str]]:
    """For each of a sample's estimates: its name, value, standard error and 95% interval."""
    rows = []
    for key, estimate in (metrics.get("estimates") or {}).items():
        if estimate:
            path = f"estimates.{key}"
            unit = metric_unit(path, overall)
            style = "+z.1%" if key.endswith("bias") else ".3f" if METRICS[path].better else ",.0f"
            value, low, high = (format(end, style) for end in (estimate["value"], *estimate["interval"]))
            name = METRICS[path].name.removeprefix("estimated ") + (unit and f" ({unit})")
            rows.append(
                [name, value, format(estimate["standard_error"], style.lstrip("+")), f"{low} to {high}"]
            )
    return rows


def shifted_regions(run: RunData) -> dict[str, AnyMetrics]:
    """The systematic label offsets of regions, largest first."""
    offsets = [
        (f"{level} {name}", offset)
        for level, groups in run.summary["groups"].items()
        for name, both in groups.items()
        if both["object"] and (offset := both["object"].get("label_offset")) and offset["systematic"]
    ]
    return dict(sorted(offsets, key=lambda item: -item[1]["distance"]))


def area_range(size: AnyMetrics) -> str:
    """The areas of a row of `by_size`, as text."""
    low, high = size["min_area"], size["max_area"]
    return f"from {low:,}" if high is None else f"{low:,}–{high:,}"
