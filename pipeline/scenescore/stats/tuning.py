"""Which settings of the post-processing are tried, and which of them is the best."""

import math
from collections.abc import Iterable, Sequence
from decimal import Decimal

import numpy as np

from scenescore.curves import Curve, detection_rates, fewest_digits, rate
from scenescore.metrics import Rates
from scenescore.objects.filters import Sweep, curves_by_area
from scenescore.objects.matching import below
from scenescore.pixel.scores import Scores
from scenescore.pixel.units import Units

_AREA_STEPS = (1, 1.2, 1.5, 2, 2.5, 3, 3.5, 4, 4.5, 5, 6, 7, 8, 9)
LEAST_AREAS = (0.0, *(float(f"{step}e{power}") for power in range(-2, 7) for step in _AREA_STEPS))
# Each threshold costs about a quarter of a long run, and `min_score` makes up for much of a coarse step.
_SHARES = (0.05, 0.1, 0.2, 0.3, 0.4, 0.5, 0.6, 0.7, 0.8, 0.9, 0.95)
# Noise has this many times the lone pixels of the middle threshold, with limits on the share that it adds.
_SPECKLED_TIMES, _SPECKLED_SHARES = 10, (0.005, 0.02)
_LOGIT_REACH = 2, 1000  # signed fractions of such a size are taken for logits


class Setting(Rates):
    """Values of three keys of `object`, with the overall counts that a run gives with them."""

    threshold: float | None  # None where the predictions are not rasters of scores
    min_detection_area: float
    min_score: float | None


def thresholds_for(units: Units) -> list[float]:
    """Steps across a round range that holds the scores, so that most samples of them give the same ones."""
    if units.from_0_to_1:
        return list(_SHARES)
    low, high, are_whole = units.span.low[0], units.span.high[0], "integer" in units.spans
    reach = max(-low, high)
    is_signed = -low > reach / 4  # a regression's output may dip a little under 0
    if is_signed and not are_whole and _LOGIT_REACH[0] < reach <= _LOGIT_REACH[1]:
        return [round(math.log(share / (1 - share)), 1) for share in _SHARES]
    power = math.floor(math.log10(reach))
    top = next(end for digit in (1, 2, 3, 5, 7, 10, 20) if (end := digit * 10**power) >= reach)
    bottom = -top if is_signed else 0
    steps = (round(bottom + (top - bottom) * share, 6) for share in _SHARES)
    return sorted({float(math.ceil(value) if are_whole else value) for value in steps})


def above_the_noise(thresholds: Sequence[float], sample: Sequence[Scores]) -> Sequence[float]:
    """Leave out the low thresholds that cut the background's noise into specks, which cost the most to trace.

    They are judged against the middle threshold, since with coarse pixels a lone one may be a building.
    """
    middle = len(thresholds) // 2
    masks = ([scores.detected(threshold) for scores in sample] for threshold in thresholds[: middle + 1])
    *lower, usual = (max(map(_speckled_share, each), default=0) for each in masks)
    most = usual + np.clip((_SPECKLED_TIMES - 1) * usual, *_SPECKLED_SHARES)
    return thresholds[max((place + 1 for place, share in enumerate(lower) if share > most), default=0) :]


def _speckled_share(mask: np.ndarray) -> float:
    """The share of the pixels that differ from all four of their neighbours."""
    inner, around = mask[1:-1, 1:-1], (mask[:-2, 1:-1], mask[2:, 1:-1], mask[1:-1, :-2], mask[1:-1, 2:])
    return np.count_nonzero(np.all([inner != side for side in around], axis=0)) / max(mask.size, 1)


def best_setting(sweeps: Sequence[Sweep], threshold: float | None) -> Setting:
    """The least area and least score with the highest F1."""
    truths, settings, areas = sum(sweep.truths for sweep in sweeps), [], []
    for least, curve in curves_by_area(sweeps):
        areas.append(least)
        settings.append(_setting(threshold, least, _best_score(curve, truths), curve, truths))
    best = best_of(settings)
    # Every area up to the next change gives the same counts.
    first = best["min_detection_area"]
    end = next((least for least in areas if least > first), math.inf)
    alike = [*(least for least in LEAST_AREAS if first <= least < end), first]
    best["min_detection_area"] = min(
        alike, key=lambda least: len(Decimal(repr(least)).normalize().as_tuple()[1])
    )
    return best


def setting_at(sweeps: Sequence[Sweep], threshold: float | None, area: float, score: float | None) -> Setting:
    """The counts of one setting, whose least area was among those that were swept."""
    for least, curve in curves_by_area(sweeps):
        if least > area:
            break
        last = curve
    return _setting(threshold, area, score, last, sum(sweep.truths for sweep in sweeps))


def best_of(settings: Iterable[Setting], usual_threshold: float = 0) -> Setting:
    """The highest F1. Of equals, the mildest: fewest filters, most usual threshold, and smallest area."""

    def rank(setting: Setting) -> tuple[float, ...]:
        filters = (setting["min_detection_area"] > 0) + (setting["min_score"] is not None)
        distance = round(abs((setting["threshold"] or 0) - usual_threshold), 9)
        return -(setting["f1"] or 0), filters, distance, setting["min_detection_area"]

    return min(settings, key=rank)


def _best_score(curve: Curve, truths: int) -> float | None:
    """The `min_score` of the last point with the highest F1, or None if that keeps every detection."""
    f1 = np.nan_to_num(rate("f1", curve.tp, curve.fp, truths - curve.tp))
    if not len(f1) or f1[-1] == f1.max():
        return None
    last = len(f1) - 1 - int(f1[::-1].argmax())
    lowest_kept, highest_cut = curve.thresholds[last : last + 2].tolist()
    short = fewest_digits(highest_cut, lowest_kept)
    # `min_score` also lets in the float32 that is nearest to it.
    return short if below(np.array([highest_cut]), short)[0] else lowest_kept


def _setting(threshold: float | None, area: float, score: float | None, curve: Curve, truths: int) -> Setting:
    kept = ~below(curve.thresholds, score)
    tp, fp = (int(np.diff(counts, prepend=0)[kept].sum()) for counts in (curve.tp, curve.fp))
    keys = {"threshold": threshold, "min_detection_area": area, "min_score": score}
    return keys | detection_rates(tp, fp, truths - tp)  # type: ignore[return-value]
