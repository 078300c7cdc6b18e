"""A ledger to the PIXEL block of summary.json."""

from collections.abc import Sequence
from dataclasses import dataclass

from scenescore.metrics import mean_of_defined, pixel_point, ratio
from scenescore.pixels.curves import Curve, curve_metrics
from scenescore.pixels.ledger import Counts, Ledger, sum_counts
from scenescore.results import Metrics


@dataclass(frozen=True)
class Summary:
    metrics: Metrics
    curve: Curve


def summarize_counts(counts: Counts, thresholds: Sequence[float], relaxed: bool, points: int) -> Summary:
    background, building = counts.tally.totals
    at = []
    for threshold, (fp, tp, near_detected, near_building) in zip(
        thresholds, counts.at.tolist(), strict=False
    ):
        at.append(pixel_point(threshold, tp, fp, building - tp, background - fp))
        if relaxed:
            precision, recall = ratio(near_detected, tp + fp), ratio(near_building, building)
            f1 = at[-1]["f1"]  # 0 or undefined, where either rate is
            if precision and recall:
                f1 = 2 * precision * recall / (precision + recall)
            at[-1]["relaxed"] = {"precision": precision, "recall": recall, "f1": f1}
    areas, curve = curve_metrics(counts.tally, points)
    sizes = {"truth_pixels": building, "background_pixels": background, "ignored_pixels": counts.ignored}
    shares = {
        "prevalence": ratio(building, building + background),
        "coverage": ratio(counts.covered, counts.covered + counts.uncovered),
    }
    return Summary({**sizes, **shares, **areas, "interval": None, "at": at}, curve)


def summarize(
    ledger: Ledger, classes: Sequence[str] | None, thresholds: Sequence[float], relaxed: bool, points: int
) -> Summary:
    """Counts and curves are pooled over the classes. AP is the mean over those that have truth."""
    pooled = summarize_counts(sum_counts(ledger.classes), thresholds, relaxed, points)
    if len(ledger.classes) > 1:
        each = [curve_metrics(counts.tally, 0)[0] for counts in ledger.classes]
        for name in ("average_precision", "pr_auc"):
            pooled.metrics[name] = mean_of_defined([one[name] for one in each])
        bounds = [one["error_bound"]["average_precision"] for one in each]
        pooled.metrics["error_bound"]["average_precision"] = mean_of_defined(bounds)
    if classes and ledger.confusion is not None and thresholds:
        labels = [*classes, "background"]
        pooled.metrics["confusion"] = {"labels": labels, "counts": ledger.confusion.tolist()}
    return pooled
