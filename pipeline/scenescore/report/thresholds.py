"""Thresholds as they are shown: short, and giving the very counts shown when copied into a config."""

import math

import numpy as np

from scenescore.curves import fewest_digits
from scenescore.results.run_data import RunData
from scenescore.tables import float_values

THRESHOLD_KEYS = {"pixel": "pixel.thresholds", "object": "object.min_score"}


class ShortThresholds:
    """Turns the lowest score that a curve's point counts into the shortest threshold that counts the same."""

    def __init__(self, run: RunData, view: str) -> None:
        self._in_bytes = view == "pixel" and run.summary["run"]["score_units"] == "value / 255"
        self._ranges: dict[float, list[float]] = {}
        if (table := run.tables.get(f"{view}_thresholds")) is not None:
            columns = (float_values(table[name]).tolist() for name in ("threshold", "above", "up_to"))
            self._ranges = {score: ends for score, *ends in zip(*columns, strict=True)}

    def __call__(self, score: float) -> float:
        return fewest_digits(*self._ranges.get(score) or (self._surely_above_the_next(score), score))

    def text(self, score: float) -> str:
        return threshold_text(self(score))

    def _surely_above_the_next(self, score: float) -> float:
        """For a point whose range the run didn't keep, as runs of format 1 keep none."""
        if self._in_bytes:
            return score - 0.98 / 255
        if abs(score) < np.finfo(np.float32).max and float(held := np.float32(score)) == score:
            return (score + float(np.nextafter(held, np.float32(-np.inf)))) / 2
        return math.nan


def threshold_text(threshold: float) -> str:
    return repr(threshold + 0.0).removesuffix(".0")
