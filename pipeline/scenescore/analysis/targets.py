"""The thresholds that meet a wanted precision, recall or false positive rate. All are tuned on the data."""

from collections.abc import Iterator
from itertools import pairwise

import numpy as np

from scenescore.config.schema import Targets
from scenescore.metrics import detection_rates, pixel_point
from scenescore.objects.curves import Curves
from scenescore.pixels.tally import Tally
from scenescore.results import Metrics


def pixel_targets(targets: Targets, tally: Tally) -> list[Metrics]:
    return list(_search(targets, *tally.cumulative(), *tally.totals[::-1]))


def add_object_targets(targets: Targets, summaries: list[Metrics], curves: Curves, scored: bool) -> None:
    """Give each set's metrics their `targets`, if any are wanted. `curves` are the sets' own, unthinned."""
    if not targets.wanted("object"):
        return
    for summary, (first, end) in zip(summaries, pairwise(curves.starts), strict=True):
        own = slice(first, end if scored else first)
        curve = curves.scores[own], curves.tp[own], curves.fp[own]
        summary["targets"] = list(_search(targets, *curve, summary["truths"], None))


def _search(
    targets: Targets,
    thresholds: np.ndarray,
    tp: np.ndarray,
    fp: np.ndarray,
    truths: int,
    negatives: int | None,
) -> Iterator[Metrics]:
    """Along cumulative counts by falling threshold. Objects have no `negatives`."""
    # Ground that no shape covers scores -inf, and no config can hold that.
    usable = np.isfinite(thresholds) & (tp > 0)
    thresholds, tp, fp = thresholds[usable], tp[usable], fp[usable]
    precision = tp / (tp + fp)
    for metric, value in targets.wanted("object" if negatives is None else "pixel"):
        if metric == "recall":
            meeting, merit = np.flatnonzero(tp / max(truths, 1) >= value)[::-1], precision
        elif metric == "precision":
            meeting, merit = np.flatnonzero(precision >= value), tp
        else:
            meeting, merit = np.flatnonzero(fp / (negatives or np.nan) <= value), tp
        point = None
        if len(meeting):
            best = meeting[merit[meeting].argmax()]
            threshold, hits, alarms = float(thresholds[best]), int(tp[best]), int(fp[best])
            if negatives is None:
                point = {"threshold": threshold, **detection_rates(hits, alarms, max(truths - hits, 0))}
            else:
                point = pixel_point(threshold, hits, alarms, truths - hits, negatives - alarms)
        yield {"metric": metric, "value": value, "point": point, "tuned_on_this_data": True}
