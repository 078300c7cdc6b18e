"""The pixel view's metrics, from its counts."""

from collections.abc import Sequence
from dataclasses import dataclass

from scenescore.curves import Curve, mean_of_defined, pixel_point, ratio
from scenescore.metrics import PixelMetrics
from scenescore.pixel.areas import curve_metrics
from scenescore.pixel.counts import ClassCounts, PixelCounts, sum_class_counts
from scenescore.pixel.sharing import map_shared


@dataclass(frozen=True)
class PixelSummary:
    metrics: PixelMetrics
    curve: Curve


def summarize_counts(
    counts: ClassCounts, thresholds: Sequence[float], relaxed: bool, points: int
) -> PixelSummary:
    background, building = counts.histogram.totals
    at = []
    for threshold, (fp, tp, near_detected, near_building) in zip(
        thresholds, counts.at.tolist(), strict=False
    ):
        at.append(pixel_point(threshold, tp, fp, building - tp, background - fp))
        if relaxed:
            precision, recall = ratio(near_detected, tp + fp), ratio(near_building, building)
            f1 = at[-1]["f1"]  # F1 is 0 or undefined wherever precision or recall is
            if precision and recall:
                f1 = 2 * precision * recall / (precision + recall)
            at[-1]["relaxed"] = {"precision": precision, "recall": recall, "f1": f1}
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
    }
    return PixelSummary(metrics, curve)


def summarize_pixels(
    pixel_counts: PixelCounts,
    classes: Sequence[str] | None,
    thresholds: Sequence[float],
    relaxed: bool,
    points: int,
) -> PixelSummary:
    """Counts and curves are pooled over the classes. AP is the mean over those that have truth."""
    pooled = summarize_counts(sum_class_counts(pixel_counts.classes), thresholds, relaxed, points)
    if len(pixel_counts.classes) > 1:
        each = map_shared(lambda counts: curve_metrics(counts.histogram, 0)[0], pixel_counts.classes)
        pooled.metrics["average_precision"] = mean_of_defined([areas["average_precision"] for areas in each])
        pooled.metrics["pr_auc"] = mean_of_defined([areas["pr_auc"] for areas in each])
        bounds = [metrics["error_bound"]["average_precision"] for metrics in each]
        pooled.metrics["error_bound"]["average_precision"] = mean_of_defined(bounds)
    if classes and pixel_counts.confusion is not None and thresholds:
        labels = [*classes, "background"]
        pooled.metrics["confusion"] = {
            "labels": labels,
            "counts": pixel_counts.confusion.matrix(len(classes)).tolist(),
        }
    return pooled
