"""Formulas on counts, shared by both views. An undefined value is None."""

import math
from typing import Any

import numpy as np

from scenescore.jit import kernel


def ratio(part: float, whole: float | None) -> float | None:
    return part / whole if whole else None


@kernel
def f1_score(tp: Any, fp: Any, fn: Any) -> Any:
    """2 TP / (2 TP + FP + FN), on numbers or arrays that are not all zero."""
    return 2 * tp / (2 * tp + fp + fn)


def detection_rates(tp: int, fp: int, fn: int) -> dict[str, Any]:
    """The counts that need no true negative, and their rates."""
    return {
        "tp": tp,
        "fp": fp,
        "fn": fn,
        "precision": ratio(tp, tp + fp),
        "recall": ratio(tp, tp + fn),
        "f1": f1_score.py_func(tp, fp, fn) if tp + fp + fn else None,  # type: ignore[attr-defined]
    }


def pixel_point(threshold: float | None, tp: int, fp: int, fn: int, tn: int) -> dict[str, Any]:
    """A confusion matrix and its rates. Python integers, since MCC's products pass 2^64."""
    tp, fp, fn, tn = int(tp), int(fp), int(fn), int(tn)
    return {
        "threshold": threshold,
        "tp": tp,
        "fp": fp,
        "fn": fn,
        "tn": tn,
        **detection_rates(tp, fp, fn),
        "false_positive_rate": ratio(fp, fp + tn),
        "iou": ratio(tp, tp + fp + fn),
        "mcc": ratio(tp * tn - fp * fn, math.sqrt((tp + fp) * (tp + fn) * (tn + fp) * (tn + fn))),
    }


@kernel
def step_average_precision(tp: np.ndarray, fp: np.ndarray, positives: float) -> float:
    """The sum of precision times the gain in recall, over cumulative counts at each distinct score."""
    total, before = 0.0, 0.0
    for i in range(len(tp)):
        if tp[i] > before:
            total += (tp[i] - before) * (tp[i] / (tp[i] + fp[i]))
            before = tp[i]
    return total / positives


def mean_of_defined(values: list[float | None]) -> float | None:
    defined = [value for value in values if value is not None]
    return ratio(math.fsum(defined), len(defined))


def thin(tp: np.ndarray, fp: np.ndarray, most: int) -> np.ndarray:
    """Positions of up to `most` points, both ends among them, that draw like the whole curve."""
    if len(tp) <= most:
        return np.arange(len(tp))
    kept = np.empty(max(most, 2), np.int64)
    return kept[: _spread(np.ascontiguousarray(tp, np.int64), np.ascontiguousarray(fp, np.int64), kept)]


@kernel
def _spread(tp: np.ndarray, fp: np.ndarray, kept: np.ndarray) -> int:
    """Space points evenly along the sum of the axes on which curves are drawn."""
    last = len(tp) - 1

    def along(i: int) -> float:
        recall, false_rate = tp[i] / max(tp[last], 1), fp[i] / max(fp[last], 1)
        # Precision rises and falls. What it would lose at full recall only rises, and so can be searched.
        lost = fp[i] / max(fp[i] + tp[last], 1)
        return 2 * recall + false_rate + lost + math.log1p(fp[i]) / math.log(fp[last] + 2)

    kept[0], count = 0, 1
    while kept[count - 1] < last:
        low, high, left = kept[count - 1] + 1, last, len(kept) - count
        wanted = along(low - 1) + (along(last) - along(low - 1)) / left
        while low < high and left > 1:
            middle = (low + high) // 2
            low, high = (middle + 1, high) if along(middle) < wanted else (low, middle)
        kept[count] = high
        count += 1
    return count
