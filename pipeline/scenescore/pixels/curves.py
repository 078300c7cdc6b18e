"""A tally to the areas under its curves, with proven bounds on what binning did to them."""

import math
from dataclasses import dataclass

import numpy as np

from scenescore.jit import kernel
from scenescore.metrics import f1_score, pixel_point, step_average_precision, thin
from scenescore.pixels.tally import Tally
from scenescore.results import Metrics


@dataclass(frozen=True)
class Curve:
    """Exact points, by falling threshold."""

    thresholds: np.ndarray
    tp: np.ndarray
    fp: np.ndarray


def curve_metrics(tally: Tally, most_points: int) -> tuple[Metrics, Curve]:
    """The threshold-free part of a PIXEL, and the curve thinned for drawing."""
    thresholds, tp, fp = tally.cumulative()
    building, background = (int(tp[-1]), int(fp[-1])) if len(tally) else (0, 0)
    kept = thin(tp, fp, most_points) if most_points else np.empty(0, np.int64)
    metrics: Metrics = dict.fromkeys(("roc_auc", "average_precision", "pr_auc"))
    bounds: Metrics = dict.fromkeys(("roc_auc", "average_precision"))
    best_f1 = None
    if building:
        pr_area, best, roc_doubt, gain, loss = _walk(tally.scores, tp, fp, np.empty(0))
        metrics["average_precision"] = step_average_precision(tp, fp, float(building))
        metrics["pr_auc"] = pr_area / building
        bounds["average_precision"] = max(gain, loss) / building
        if background:
            metrics["roc_auc"] = roc_area(tp, fp)
            bounds["roc_auc"] = roc_doubt / building / background
        best_f1 = pixel_point(
            float(thresholds[best]), tp[best], fp[best], building - tp[best], background - fp[best]
        )
        kept = kept if best in kept else np.insert(kept, np.searchsorted(kept, best), best)
    return {**metrics, "error_bound": bounds, "best_f1": best_f1}, Curve(thresholds[kept], tp[kept], fp[kept])


def doubt_by_bin(tally: Tally) -> np.ndarray:
    """Each bin's share of the two error bounds, in the tally's order."""
    _, tp, fp = tally.cumulative()
    doubt = np.zeros(len(tally))
    _walk(tally.scores, tp, fp, doubt)
    return doubt[::-1]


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
    scores: np.ndarray, tp: np.ndarray, fp: np.ndarray, doubt: np.ndarray
) -> tuple[float, int, float, float, float]:
    """Down the bins: the PR area, the best F1's position, and the most that order inside bins can change.

    AUC counts a bin's building-background pairs as ties, so it is off by at most half of them. AP is highest
    when a bin's building pixels tie above its background, and lowest when they come one by one below it;
    precision is then concave in their number, so the mean of its two ends bounds it.
    """
    pr_area, best, best_f1, roc_doubt, gain, loss = 0.0, 0, -1.0, 0.0, 0.0, 0.0
    for i in range(len(tp)):
        true, false = (float(tp[i - 1]), float(fp[i - 1])) if i else (0.0, 0.0)
        building, background = tp[i] - true, fp[i] - false
        low, high = scores[len(tp) - 1 - i, 0], scores[len(tp) - 1 - i, 1]
        f1 = f1_score(tp[i], fp[i], tp[-1] - tp[i])
        # Ground that no shape covers scores -inf, which is no threshold to recommend.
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
            roc_doubt, gain, loss = roc_doubt + building * background / 2, gain + above, loss + below
            if len(doubt):
                doubt[i] = (max(above, below) + building * background / 2 / max(fp[-1], 1)) / tp[-1]
    return pr_area, best, roc_doubt, gain, loss
