"""The pixel view's metrics, from its counts."""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any, cast

from scenescore.curves import Curve, bias_of, mean_of_defined, pixel_point, rate, ratio
from scenescore.metrics import Argmax, PixelMetrics, ThresholdPoint
from scenescore.pixel.areas import curve_metrics
from scenescore.pixel.confusion import ConfusionCounts, accuracy_and_ious, threshold_levels
from scenescore.pixel.counting import Counting
from scenescore.pixel.counts import ClassCounts, JointCounts, PixelCounts, sum_class_counts
from scenescore.pixel.fractions import fraction_metrics
from scenescore.pixel.scene_means import AT_THRESHOLD, scene_mean
from scenescore.pixel.sharing import map_shared
from scenescore.pixel.true_areas import METRES, PIXELS, UNIT_BITS, PixelAreas

# With more classes only the whole run has confusion matrices, as each would take megabytes.
MOST_CLASSES_FOR_EVERY_MATRIX = 255
AREA_UNITS = {METRES: "m2", PIXELS: "px2"}


@dataclass(frozen=True)
class PixelSummary:
    metrics: PixelMetrics
    curve: Curve


def summarize_counts(counts: ClassCounts, counting: Counting, points: int) -> PixelSummary:
    """One class against the rest, with up to this many points of its curve."""
    background, building = counts.histogram.totals
    at = [
        _point(threshold, row, building, background, counting)
        for threshold, row in zip(counting.thresholds, counts.at.tolist(), strict=True)
    ]
    areas, curve = curve_metrics(counts.histogram, points)
    metrics: PixelMetrics = {
        "truth_pixels": building,
        "background_pixels": background,
        "ignored_pixels": counts.ignored,
        "prevalence": ratio(building, building + background),
        "coverage": ratio(counts.covered, counts.covered + counts.uncovered),
        **areas,
        "interval": None,
        "at": at,
        "scene_mean": scene_mean(counts.scene_sums, bool(counting.boundary_width)),
    }
    _add_areas(metrics, counts.areas)
    if counts.fractions:
        metrics["fraction"] = fraction_metrics(counts.fractions.totals)
    return PixelSummary(metrics, curve)


def summarize_pixels(
    pixel_counts: PixelCounts, classes: Sequence[str] | None, counting: Counting, points: int, whole: bool
) -> tuple[PixelSummary, Sequence[PixelMetrics]]:
    """The summary of all classes together, and each class's metrics. `whole` is for the whole run.

    Counts and curves are pooled over the classes. AP is the mean over those that have truth.
    """
    pooled = summarize_counts(sum_class_counts(pixel_counts.classes), counting, points)
    metrics, each = pooled.metrics, [pooled.metrics]
    if len(pixel_counts.classes) > 1:
        each = map_shared(lambda counts: summarize_counts(counts, counting, 0).metrics, pixel_counts.classes)
        metrics["average_precision"] = mean_of_defined([areas["average_precision"] for areas in each])
        metrics["pr_auc"] = mean_of_defined([areas["pr_auc"] for areas in each])
        bounds = [areas["error_bound"]["average_precision"] for areas in each]
        metrics["error_bound"]["average_precision"] = mean_of_defined(bounds)
    if classes and (joint := pixel_counts.joint):
        if len(classes) > 1:
            _count_each_pixel_once(metrics, joint, counting)
        matrices = whole or len(classes) <= MOST_CLASSES_FOR_EVERY_MATRIX
        if matrices:
            matrix = joint.confusion.matrix(threshold_levels(counting.thresholds)[0])
            metrics["confusion"] = {"labels": [*classes, "background"], "counts": matrix.tolist()}
        metrics["argmax"] = _argmax(joint.argmax, classes, matrices) if joint.argmax else None
    if whole:
        metrics["area_unit"] = AREA_UNITS.get(pixel_counts.classes[0].areas.units)
        if pixel_counts.lists_every_label:
            metrics["built_area"] = None
    return pooled, each


def drop_thresholds(metrics: PixelMetrics) -> None:
    """Take out all that was counted at a threshold."""
    metrics["at"], metrics["built_area"] = [], None
    metrics.pop("confusion", None)
    means: Any = metrics.get("scene_mean")
    for name in means.keys() & AT_THRESHOLD if means else ():
        means[name], means["undefined"][name] = None, means["scenes"]


def _point(
    threshold: float, row: Sequence[int], building: int, background: int, counting: Counting
) -> ThresholdPoint:
    fp, tp, near_detected, near_building, both_bands, either_band = row
    fn, tn = building - tp, background - fp
    point = cast(ThresholdPoint, pixel_point(threshold, tp, fp, fn, tn))
    point["accuracy"] = ratio(tp + tn, building + background)
    point["mean_iou"] = mean_of_defined([point["iou"], rate("iou", tn, fn, fp)])
    if counting.boundary_width:
        point["boundary_iou"] = ratio(both_bands, either_band)
    if counting.tolerance:
        precision, recall = ratio(near_detected, tp + fp), ratio(near_building, building)
        f1 = point["f1"]  # F1 is 0 or undefined wherever precision or recall is
        if precision and recall:
            f1 = 2 * precision * recall / (precision + recall)
        point["relaxed"] = {"precision": precision, "recall": recall, "f1": f1}
    return point


def _add_areas(metrics: PixelMetrics, areas: PixelAreas) -> None:
    unit = 2**UNIT_BITS
    metrics["area_km2"] = areas.valid / (unit * 10**6) if areas.units == METRES else None
    alike = areas.units in AREA_UNITS
    metrics["built_area"] = bias_of(areas.truth / unit, areas.predicted / unit) if alike else None


def _count_each_pixel_once(metrics: PixelMetrics, joint: JointCounts, counting: Counting) -> None:
    """Replace the metrics that a sum over classes would get wrong."""
    for point, level in zip(metrics["at"], threshold_levels(counting.thresholds), strict=True):
        point["accuracy"], point["mean_iou"], _ = accuracy_and_ious(joint.confusion.overlaps(level))
    metrics["scene_mean"] = scene_mean(joint.scene_sums, bool(counting.boundary_width))
    _add_areas(metrics, joint.areas)


def _argmax(counts: ConfusionCounts, classes: Sequence[str], with_matrix: bool) -> Argmax:
    overlaps = counts.overlaps()
    accuracy, mean_iou, (of_rest, *ious) = accuracy_and_ious(overlaps)
    rest = "background"
    while rest in classes:
        rest = f"other {rest}"
    by_label = dict(zip(classes, ious, strict=True)) | ({rest: of_rest} if overlaps[:, 0].any() else {})
    argmax: Argmax = {"mean_iou": mean_iou, "accuracy": accuracy, "iou": by_label}
    if with_matrix:
        matrix = counts.matrix()[: len(by_label), : len(by_label)]
        argmax["confusion"] = {"labels": list(by_label), "counts": matrix.tolist()}
    return argmax
