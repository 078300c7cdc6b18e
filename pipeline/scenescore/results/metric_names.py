"""Each metric's name, unit and better direction, for the terminal, the pages and exported tables alike."""

import re
from typing import Any, Literal, NamedTuple

from scenescore.metrics import AnyMetrics


class Metric(NamedTuple):
    name: str
    unit: Literal["", "length", "area", "°"] = ""
    # It is None for a total, which says nothing of the model alone.
    better: Literal["higher", "lower", "nearer 0", "nearer 1"] | None = "higher"


# By path in a view's metrics, where a key of `at[0]` needs no prefix.
METRICS = {
    "roc_auc": Metric("ROC AUC"),
    "average_precision": Metric("AP"),
    "mean_average_precision": Metric("mean AP"),
    "tp": Metric("TP", better=None),
    "fp": Metric("FP", better="lower"),
    "fn": Metric("FN", better="lower"),
    "tn": Metric("TN", better=None),
    "precision": Metric("precision"),
    "recall": Metric("recall"),
    "f1": Metric("F1"),
    "iou": Metric("IoU"),
    "mcc": Metric("MCC"),
    "false_positive_rate": Metric("false positive rate", better="lower"),
    "false_alarms_per_km2": Metric("false alarms per km²", better="lower"),
    "accuracy": Metric("accuracy"),
    "mean_iou": Metric("mean IoU"),
    "boundary_iou": Metric("boundary IoU"),
    "argmax.mean_iou": Metric("argmax mean IoU"),
    "argmax.accuracy": Metric("argmax accuracy"),
    "scene_mean.precision": Metric("scene-mean precision"),
    "scene_mean.recall": Metric("scene-mean recall"),
    "scene_mean.f1": Metric("scene-mean F1"),
    "scene_mean.iou": Metric("scene-mean IoU"),
    "scene_mean.mean_iou": Metric("scene-mean mean IoU"),
    "scene_mean.boundary_iou": Metric("scene-mean boundary IoU"),
    "fraction.jaccard": Metric("continuous Jaccard"),
    "fraction.precision": Metric("continuous precision"),
    "fraction.recall": Metric("continuous recall"),
    "fraction.mean_absolute_error": Metric("MAE", better="lower"),
    "fraction.rmse": Metric("RMSE", better="lower"),
    "fraction.bias": Metric("mean error", better="nearer 0"),
    "fraction.r2": Metric("R²"),
    "matched_iou": Metric("matched IoU"),
    "panoptic_quality": Metric("panoptic quality"),
    "position_rmse": Metric("positional RMSE", "length", "lower"),
    "outlines.polis": Metric("PoLiS", "length", "lower"),
    "outlines.hausdorff": Metric("Hausdorff", "length", "lower"),
    "outlines.c_iou": Metric("C-IoU"),
    "outlines.vertex_ratio": Metric("vertex ratio", better="nearer 1"),
    "outlines.rotation": Metric("rotation error", "°", "lower"),
    "built_area.truth": Metric("true built area", "area", None),
    "built_area.predicted": Metric("predicted built area", "area", None),
    "built_area.bias": Metric("built area bias", better="nearer 0"),
    "count.bias": Metric("count bias", better="nearer 0"),
    "estimates.precision": Metric("estimated precision"),
    "estimates.recall": Metric("estimated recall"),
    "estimates.f1": Metric("estimated F1"),
    "estimates.built_area": Metric("estimated true built area", "area", None),
    "estimates.built_area_bias": Metric("estimated built area bias", better="nearer 0"),
    "estimates.count": Metric("estimated true count", better=None),
    "estimates.count_bias": Metric("estimated count bias", better="nearer 0"),
}
ESTIMATE_PATHS = tuple(path for path in METRICS if path.startswith("estimates."))
UNWEIGHTED = "unweighted "  # it precedes the name of each other metric of a sample
FRACTION_PATHS = tuple(path for path in METRICS if path.startswith("fraction."))
OUTLINE_PATHS = tuple(path for path in METRICS if path.startswith("outlines."))
AREA_SYMBOLS = {"m2": "m²", "px2": "px²"}  # by `area_unit`
# In the order of `coco`, which is pycocotools'.
COCO_NAMES = (
    *("AP", "AP50", "AP75", "AP small", "AP medium", "AP large"),
    *("AR1", "AR10", "AR", "AR small", "AR medium", "AR large"),
)


def metric_value(metrics: AnyMetrics, path: str) -> Any:
    """A metric at the first threshold. It is None if it is undefined, or if the run doesn't have it."""
    first, *rest = path.split(".")
    point = metrics["at"][0] if metrics.get("at") else {}
    value = point.get(first, metrics.get(first))
    for key in rest:
        value = value and value.get(key)
    return value["value"] if value and first == "estimates" else value


def length_unit(overall: AnyMetrics) -> str:
    """`overall` is the view's metrics for the whole run. Without a CRS, sizes are in pixels."""
    return "px" if overall.get("area_unit") == "px2" else "m"


def metric_unit(path: str, overall: AnyMetrics) -> str:
    length = length_unit(overall)
    return {"length": length, "area": f"{length}²"}.get(METRICS[path].unit, METRICS[path].unit)


def is_class_mean(path: str) -> bool:
    """Whether several classes give the mean of their values. They pool their counts for other rates."""
    return bool(re.search(r"average_precision|pr_auc|panoptic_quality|\bcoco\b", path))


def metric_label(path: str, overall: AnyMetrics, over_classes: bool = False) -> str:
    """A heading that says which AP or IoU it is, and gives any unit.

    `over_classes` is for a row that holds several classes: its AP is their mean, and its IoU pools them.
    """
    name, points = METRICS[path].name, overall["at"]
    if path == "average_precision":
        name = f"pixel {name}" if "truth_pixels" in overall else name + _ious(points[:1])
    elif path == "mean_average_precision":
        name = "AP" + _ious(points)
    if over_classes and is_class_mean(path):
        name = f"class-mean {name}"
    elif over_classes and path in ("iou", "boundary_iou", "roc_auc"):
        name = f"pooled {name}"
    if "estimates" in overall and path not in ESTIMATE_PATHS:
        name = UNWEIGHTED + name
    unit = metric_unit(path, overall)
    return f"{name} ({unit})" if unit else name


def _ious(points: list[AnyMetrics]) -> str:
    ious = sorted(point["iou_threshold"] for point in points if point["iou_threshold"])
    if len(ious) > 2:
        return f"@{ious[0]:g}:{ious[-1]:g}"
    return "@" + ",".join(f"{iou:g}" for iou in ious) if ious else ""
