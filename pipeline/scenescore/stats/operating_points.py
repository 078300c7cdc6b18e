"""The thresholds that meet a wanted precision, recall or false positive rate. All are tuned on the data."""

import numpy as np

from scenescore.config.schema import Targets
from scenescore.curves import Curve, detection_rates, false_positive_rate, pixel_point, rate
from scenescore.metrics import ObjectTarget, PixelTarget, ScorePoint
from scenescore.pixel.histogram import ScoreHistogram


def pixel_targets(targets: Targets, histogram: ScoreHistogram) -> list[PixelTarget]:
    curve, (negatives, truths) = histogram.cumulative(), histogram.totals
    found: list[PixelTarget] = []
    for metric, value in targets.wanted("pixel"):
        point = None
        if best := _best_point(curve, metric, value, truths, negatives):
            threshold, tp, fp = best
            point = pixel_point(threshold, tp, fp, truths - tp, negatives - fp)
        found.append({"metric": metric, "value": value, "point": point, "tuned_on_this_data": True})
    return found


def object_targets(targets: Targets, curve: Curve, truths: int) -> list[ObjectTarget]:
    found: list[ObjectTarget] = []
    for metric, value in targets.wanted("object"):
        point: ScorePoint | None = None
        if best := _best_point(curve, metric, value, truths, 0):
            threshold, tp, fp = best
            point = {"threshold": threshold, **detection_rates(tp, fp, max(truths - tp, 0))}
        found.append({"metric": metric, "value": value, "point": point, "tuned_on_this_data": True})
    return found


def _best_point(
    curve: Curve, metric: str, value: float, truths: int, negatives: int
) -> tuple[float, int, int] | None:
    """The threshold, TP and FP of the point that meets the target and does best otherwise."""
    # Pixels that no shape covers score -inf, which no config can hold as a threshold.
    thresholds, tp, fp = curve.take(np.isfinite(curve.thresholds) & (curve.tp > 0))
    precision = rate("precision", tp, fp, truths - tp)
    if metric == "recall":
        passing, merit = np.flatnonzero(rate("recall", tp, fp, truths - tp) >= value)[::-1], precision
    elif metric == "precision":
        passing, merit = np.flatnonzero(precision >= value), tp
    else:
        passing, merit = np.flatnonzero(false_positive_rate(fp, negatives - fp) <= value), tp
    if not len(passing):
        return None
    best = passing[merit[passing].argmax()]
    return float(thresholds[best]), int(tp[best]), int(fp[best])
