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
        **{"tp": tp, "fp": fp, "fn": fn, "tn": tn},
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
