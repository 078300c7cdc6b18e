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
    """Positions of at most about `most` points that draw like the whole curve of cumulative counts.

    They are evenly spread along its length in ROC space, in PR space and on a log axis of false positives.
    """
    if len(tp) <= most:
        return np.arange(len(tp))
    # Candidates first, so that a long curve costs a few searches and no pass of its own.
    steps = np.linspace(0, 1, 2 * most)
    marks = [np.searchsorted(counts, steps * counts[-1]) for counts in (tp, fp)]
    marks += [np.searchsorted(counts, (counts[-1] + 1.0) ** steps - 1) for counts in (tp, fp)]
    near = _distinct(np.sort(np.concatenate([*marks, [0, len(tp) - 1]]).clip(max=len(tp) - 1)))
    hits, alarms = tp[near], fp[near]
    axes = [
        2 * hits / max(tp[-1], 1),
        alarms / max(fp[-1], 1),
        hits / np.maximum(hits + alarms, 1),
        np.log1p(alarms) / np.log(fp[-1] + 2),
    ]
    length = np.concatenate([[0], np.abs(np.diff(axes)).sum(axis=0).cumsum()])
    chosen = np.searchsorted(length, np.linspace(0, length[-1], most - 1))
    return near[_distinct(np.append(chosen.clip(max=len(near) - 1), len(near) - 1))]


def _distinct(ordered: np.ndarray) -> np.ndarray:
    """np.unique hashes, which takes several times as long."""
    return ordered[np.append(True, ordered[1:] != ordered[:-1])]
