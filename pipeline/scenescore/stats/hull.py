"""The ROC convex hull, and the achievable PR curve that follows from it (Davis and Goadrich, 2006)."""

import numpy as np
import pyarrow as pa

from scenescore.curves import mean_of_defined
from scenescore.jit import kernel
from scenescore.metrics import Achievable
from scenescore.pixel.areas import curve_metrics
from scenescore.pixel.counts import PixelCounts
from scenescore.pixel.histogram import ScoreHistogram
from scenescore.tables import table_of


def hull_of(histogram: ScoreHistogram) -> ScoreHistogram:
    """The histogram with its bins merged so that only the hull's corners remain as thresholds."""
    _, tp, fp = histogram.cumulative()
    corners = np.zeros(len(histogram) + 1, np.int64)
    count = _upper_hull(np.append(0.0, fp), np.append(0.0, tp), corners)
    sizes = np.diff(corners[:count])[::-1]
    return histogram.rekeyed(np.repeat(np.arange(len(sizes)), sizes))


def achievable(pixel_counts: PixelCounts, pooled_hull: ScoreHistogram) -> Achievable | None:
    """The areas under the hull and the achievable PR curve. Over classes, ROC is pooled and PR is a mean."""
    areas = curve_metrics(pooled_hull, 0)[0]
    if areas["roc_auc"] is None:
        return None
    if len(pixel_counts.classes) > 1:
        each = [curve_metrics(hull_of(counts.histogram), 0)[0]["pr_auc"] for counts in pixel_counts.classes]
        areas["pr_auc"] = mean_of_defined(each)
    return {"roc_auc": areas["roc_auc"], "pr_auc": areas["pr_auc"], "tuned_on_this_data": True}


def hull_table(hull: ScoreHistogram) -> pa.Table:
    thresholds, tp, fp = hull.cumulative()
    background, building = hull.totals
    return table_of({"threshold": thresholds, "tp": tp, "fp": fp, "fn": building - tp, "tn": background - fp})


@kernel
def _upper_hull(x: np.ndarray, y: np.ndarray, corners: np.ndarray) -> int:
    count = 1
    for i in range(1, len(x)):
        while count > 1:
            a, b = corners[count - 2], corners[count - 1]
            if (y[b] - y[a]) * (x[i] - x[b]) > (y[i] - y[b]) * (x[b] - x[a]):
                break
            count -= 1
        corners[count] = i
        count += 1
    return count
