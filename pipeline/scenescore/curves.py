"""The curve that both views use, and the formula of each rate."""

import math
from collections.abc import Sequence
from decimal import ROUND_FLOOR, Decimal
from typing import Any, NamedTuple

import numpy as np

from scenescore.jit import kernel
from scenescore.metrics import Bias, PixelPoint, Rates


class Curve(NamedTuple):
    """Cumulative true and false positives, by falling threshold. Every point is an exact count."""

    thresholds: np.ndarray
    tp: np.ndarray
    fp: np.ndarray

    def take(self, which: np.ndarray | slice) -> "Curve":
        return Curve(self.thresholds[which], self.tp[which], self.fp[which])

    def packed(self) -> bytes:
        """The points as bytes, for `unpack_curves`."""
        points = np.empty((len(self.tp), 3), np.int64)
        points[:, 0], points[:, 1], points[:, 2] = self.thresholds.view(np.int64), self.tp, self.fp
        return points.tobytes()

    def thinning(self, most: int) -> np.ndarray:
        """The positions of up to `most` points, both ends among them, that draw like the whole curve."""
        if len(self.tp) <= most:
            return np.arange(len(self.tp))
        kept = np.empty(max(most, 2), np.int64)
        tp, fp = (np.ascontiguousarray(counts) for counts in (self.tp, self.fp))
        return kept[: _spread_points(tp, fp, kept)]


class Curves(NamedTuple):
    """Many curves end to end, so that thousands of scenes cost a few arrays."""

    points: Curve
    starts: np.ndarray  # each curve's offset into the points, and the end of the last

    @property
    def owners(self) -> np.ndarray:
        """For each point, the number of its curve."""
        return np.repeat(np.arange(len(self.starts) - 1), np.diff(self.starts))

    def curve(self, number: int) -> Curve:
        return self.points.take(slice(self.starts[number], self.starts[number + 1]))

    def thinned(self, most: int) -> "Curves":
        lengths = np.diff(self.starts)
        kept = np.repeat(lengths <= most, lengths)
        for number in np.flatnonzero(lengths > most).tolist():
            kept[self.starts[number] + self.curve(number).thinning(most)] = True
        return Curves(self.points.take(kept), np.append(0, kept.cumsum())[self.starts])


def unpack_curves(packed: Sequence[bytes]) -> Curves:
    thresholds, tp, fp = np.frombuffer(b"".join(packed), np.int64).reshape(-1, 3).T
    starts = np.cumsum([0, *map(len, packed)]) // (3 * tp.itemsize)
    return Curves(Curve(thresholds.view(np.float64), tp, fp), starts)


def ratio(part: Any, whole: Any) -> Any:
    """part / whole. Where that is undefined, a number gives None and an array gives NaN."""
    if isinstance(part, np.ndarray) or isinstance(whole, np.ndarray):
        whole = np.asarray(whole, np.float64)
        return part / np.where(whole != 0, whole, np.nan)
    return part / whole if whole else None


@kernel
def f1_denominator(tp: Any, fp: Any, fn: Any) -> Any:
    return tp + (fp + fn) / 2


# Each of these rates is TP over its denominator.
DENOMINATORS = {
    "precision": lambda tp, fp, fn: tp + fp,
    "recall": lambda tp, fp, fn: tp + fn,
    "f1": f1_denominator.py_func,  # type: ignore[attr-defined]
    "iou": lambda tp, fp, fn: tp + fp + fn,
}


def rate(name: str, tp: Any, fp: Any, fn: Any) -> Any:
    """Precision, recall, F1 or IoU, of numbers or of arrays."""
    return ratio(tp, DENOMINATORS[name](tp, fp, fn))


def false_positive_rate(fp: Any, tn: Any) -> Any:
    return ratio(fp, fp + tn)


def detection_rates(tp: Any, fp: Any, fn: Any) -> Rates:
    """The counts that need no true negative, and their rates."""
    precision, recall, f1 = (rate(name, tp, fp, fn) for name in ("precision", "recall", "f1"))
    return {"tp": tp, "fp": fp, "fn": fn, "precision": precision, "recall": recall, "f1": f1}


def bias_of(truth: Any, predicted: Any) -> Bias:
    """Two totals and the share by which the predicted one is too large, of numbers or of arrays."""
    return {"truth": truth, "predicted": predicted, "bias": ratio(predicted - truth, truth)}


def pixel_point(threshold: float, tp: int, fp: int, fn: int, tn: int) -> PixelPoint:
    """A confusion matrix and its rates."""
    tp, fp, fn, tn = int(tp), int(fp), int(fn), int(tn)  # the products of the MCC overflow 64 bits
    return {
        "threshold": threshold,
        **detection_rates(tp, fp, fn),
        "tn": tn,
        "false_positive_rate": false_positive_rate(fp, tn),
        "iou": rate("iou", tp, fp, fn),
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


def fewest_digits(above: float, up_to: float) -> float:
    """The number with the fewest significant digits in (above, up_to], and the highest of several.

    Between the next lower score and a score, it is the shortest threshold that gives that score's counts.
    If the range is empty, or `above` is NaN because it isn't known, that is `up_to` itself.
    """
    if not (above < up_to and math.isfinite(up_to)):
        return up_to
    if above < 0 <= up_to:
        return 0.0
    exact = Decimal(repr(float(up_to)))
    steps = (Decimal(1).scaleb(exact.adjusted() - place) for place in range(17))
    return next(short for step in steps if (short := float(exact.quantize(step, ROUND_FLOOR))) > above)


@kernel
def _spread_points(tp: np.ndarray, fp: np.ndarray, kept: np.ndarray) -> int:
    """Space points evenly along the sum of the axes on which curves are drawn. Returns their number."""
    last = len(tp) - 1

    def along(i: int) -> float:
        recall, false_rate = tp[i] / max(tp[last], 1), fp[i] / max(fp[last], 1)
        # A binary search needs a measure that only rises. Precision doesn't, but its loss at full recall
        # does.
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
