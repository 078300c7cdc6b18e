"""Whether scores can be read as probabilities: reliability bins, Brier score and calibration error."""

import numpy as np

from scenescore.curves import ratio
from scenescore.metrics import Calibration, CalibrationBin
from scenescore.objects.matched import FP, TP
from scenescore.objects.outcome_counts import OutcomeCounts
from scenescore.pixel.histogram import ScoreHistogram
from scenescore.pixel.units import SLACK

EDGES = np.arange(11) / 10


def pixel_calibration(histogram: ScoreHistogram) -> Calibration | None:
    """The calibration of the pixels' scores. A bin that holds a range of scores counts at its middle."""
    if not len(histogram) or not np.isfinite(histogram.scores[[0, -1]]).all():
        return None
    return _calibration((histogram.scores[:, 0] + histogram.scores[:, 1]) / 2, *histogram.pixels.T)


def object_calibration(counts: OutcomeCounts) -> Calibration | None:
    """Scores as the probability that a detection matches at the first IoU threshold. Misses play no part."""
    if not counts.has_scores:
        return None
    outcome = counts.detections.ranked[0][counts.ranking.rows[::-1]]
    return _calibration(counts.ranking.scores[::-1], outcome == FP, outcome == TP)


def _calibration(scores: np.ndarray, false: np.ndarray, true: np.ndarray) -> Calibration | None:
    """From rising scores with the count of each outcome. None for a mask, or for scores in other units."""
    if not len(scores) or scores[0] < -SLACK or scores[-1] > 1 + SLACK:
        return None
    if np.searchsorted(scores, 0, "right") == np.searchsorted(scores, 1):
        return None
    counts = false + true
    total = int(counts.sum())
    if not total:
        return None
    starts = [0, *np.searchsorted(scores, EDGES[1:-1], "right").tolist(), len(scores)]
    bins: list[CalibrationBin] = []
    gap, squares = 0.0, 0.0
    for number in range(len(EDGES) - 1):
        members = slice(starts[number], starts[number + 1])
        clipped = scores[members].clip(0, 1)
        weighted = clipped * counts[members]
        count, hits, expected = int(counts[members].sum()), int(true[members].sum()), float(weighted.sum())
        gap += abs(hits - expected)
        squares += float((clipped * (weighted - 2.0 * true[members])).sum()) + hits
        low, high = EDGES[number : number + 2].tolist()
        mean_score, observed = ratio(expected, count), ratio(hits, count)
        bins.append(
            {"low": low, "high": high, "count": count, "mean_score": mean_score, "observed": observed}
        )
    return {"brier": max(squares, 0.0) / total, "expected_calibration_error": gap / total, "bins": bins}
