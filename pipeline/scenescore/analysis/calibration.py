"""Whether scores can be read as probabilities: reliability bins, Brier score and calibration error."""

import numpy as np

from scenescore.metrics import ratio
from scenescore.objects.matched import FP, TP, Matched
from scenescore.pixels.tally import Tally
from scenescore.pixels.units import SLACK
from scenescore.results import Metrics

EDGES = np.arange(11) / 10


def pixel_calibration(tally: Tally) -> Metrics | None:
    """A bin of wide scores stands at its middle."""
    if not len(tally) or not np.isfinite(tally.scores[[0, -1]]).all():
        return None
    return _calibration((tally.scores[:, 0] + tally.scores[:, 1]) / 2, *tally.pixels.T)


def object_calibration(matched: Matched) -> Metrics | None:
    """Of the chance that a detection is right at the first threshold. Misses have no part in it."""
    if matched.scores is None:
        return None
    rising = matched.order[::-1]
    outcome = matched.ranked[0][rising]
    return _calibration(matched.scores[rising], outcome == FP, outcome == TP)


def _calibration(scores: np.ndarray, false: np.ndarray, true: np.ndarray) -> Metrics | None:
    """From rising scores with the count of each outcome. None for a mask, or for scores in other units."""
    if not len(scores) or scores[0] < -SLACK or scores[-1] > 1 + SLACK:
        return None
    if np.searchsorted(scores, 0, "right") == np.searchsorted(scores, 1):
        return None
    scores, counts = scores.clip(0, 1), false + true
    total = int(counts.sum())
    if not total:
        return None
    starts = [0, *np.searchsorted(scores, EDGES[1:-1], "right").tolist(), len(scores)]
    bins, gap, squares = [], 0.0, 0.0
    for number in range(len(EDGES) - 1):
        own = slice(starts[number], starts[number + 1])
        weighted = scores[own] * counts[own]
        count, hits, expected = int(counts[own].sum()), int(true[own].sum()), float(weighted.sum())
        gap += abs(hits - expected)
        squares += float((scores[own] * (weighted - 2.0 * true[own])).sum()) + hits
        limits = {"low": float(EDGES[number]), "high": float(EDGES[number + 1])}
        bins.append(
            {**limits, "count": count, "mean_score": ratio(expected, count), "observed": ratio(hits, count)}
        )
    return {"brier": max(squares, 0.0) / total, "expected_calibration_error": gap / total, "bins": bins}
