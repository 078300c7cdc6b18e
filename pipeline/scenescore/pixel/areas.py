"""The areas under a histogram's curves, with proven bounds on the error that binning causes."""

import math

import numpy as np

from scenescore.curves import Curve, f1_denominator, pixel_point, step_average_precision
from scenescore.jit import kernel
from scenescore.metrics import CurveMetrics, ErrorBound
from scenescore.pixel.histogram import ScoreHistogram


def curve_metrics(histogram: ScoreHistogram, most_points: int) -> tuple[CurveMetrics, Curve]:
    """The metrics that need no chosen threshold, and the curve thinned for drawing."""
    thresholds, tp, fp = curve = histogram.cumulative()
    building, background = (int(tp[-1]), int(fp[-1])) if len(histogram) else (0, 0)
    kept = curve.thinning(most_points) if most_points else np.empty(0, np.int64)
    bounds: ErrorBound = {"roc_auc": None, "average_precision": None}
    metrics: CurveMetrics = {
        "roc_auc": None,
        "average_precision": None,
        "pr_auc": None,
        "error_bound": bounds,
        "best_f1": None,
    }
    if building:
        pr_area, best, roc_bound, gain, loss = _walk(histogram.scores, tp, fp, np.empty(0))
        metrics["average_precision"] = step_average_precision(tp, fp, float(building))
        metrics["pr_auc"] = pr_area / building
        bounds["average_precision"] = max(gain, loss) / building
        if background:
            metrics["roc_auc"] = roc_area(tp, fp)
            bounds["roc_auc"] = roc_bound / building / background
        true, false = tp.item(best), fp.item(best)
        metrics["best_f1"] = pixel_point(
            thresholds.item(best), true, false, building - true, background - false
        )
        at = kept.searchsorted(best)
        if at == len(kept) or kept[at] != best:
            kept = np.concatenate((kept[:at], (best,), kept[at:]))
    return metrics, curve.take(kept)


def largest_error_bound(metrics: CurveMetrics) -> float:
    return max(metrics["error_bound"]["roc_auc"] or 0, metrics["error_bound"]["average_precision"] or 0)


def error_bound_by_bin(histogram: ScoreHistogram) -> np.ndarray:
    """Each bin's share of the two error bounds, in the histogram's order."""
    _, tp, fp = histogram.cumulative()
    error_bound = np.zeros(len(histogram))
    _walk(histogram.scores, tp, fp, error_bound)
    return error_bound[::-1]


@kernel
def roc_area(tp: np.ndarray, fp: np.ndarray) -> float:
    """The chance that a building pixel outscores a background one, ties counting half."""
    area, tp_before, fp_before = 0.0, 0.0, 0.0
    for i in range(len(tp)):
        area += (fp[i] - fp_before) * (tp[i] + tp_before) / 2
        tp_before, fp_before = tp[i], fp[i]
    return area / tp_before / fp_before


@kernel
def _walk(
    scores: np.ndarray, tp: np.ndarray, fp: np.ndarray, error_bound: np.ndarray
) -> tuple[float, int, float, float, float]:
    """Down the bins: the PR area, the best F1's position, and the most that order inside bins can change.

    AUC counts a bin's building-background pairs as ties, so it is off by at most half of them. AP is highest
    when a bin's building pixels tie above its background, and lowest when they come one by one below it;
    precision is then concave in their number, so the mean of its two ends bounds it.
    """
    pr_area, best, best_f1, roc_bound, gain, loss = 0.0, 0, -1.0, 0.0, 0.0, 0.0
    for i in range(len(tp)):
        true, false = (float(tp[i - 1]), float(fp[i - 1])) if i else (0.0, 0.0)
        building, background = tp[i] - true, fp[i] - false
        low, high = scores[len(tp) - 1 - i, 0], scores[len(tp) - 1 - i, 1]
        f1 = tp[i] / f1_denominator(tp[i], fp[i], tp[-1] - tp[i])
        # A pixel that no shape covers scores -inf, which can't be recommended as a threshold.
        if f1 > best_f1 and low > -np.inf:
            best, best_f1 = i, f1
        if building == 0:
            continue
        # Davis and Goadrich: false positives grow evenly with true ones between two points.
        share, before = building / (building + background), true + false
        bend = (true - before * share) * math.log1p((building + background) / before) if before else 0.0
        pr_area += share * (building + bend)
        if low < high:
            tied = tp[i] / (tp[i] + fp[i])
            above = building * (tp[i] / (tp[i] + false) - tied)
            below = building * (tied - (true + 1) / (true + 1 + fp[i])) / 2
            roc_bound, gain, loss = roc_bound + building * background / 2, gain + above, loss + below
            if len(error_bound):
                error_bound[i] = (max(above, below) + building * background / 2 / max(fp[-1], 1)) / tp[-1]
    return pr_area, best, roc_bound, gain, loss
