"""Precision and recall once the labels' errors are taken out, from a random sample of each kind of error.

A false alarm whose label is wrong is a real building, so it becomes a match. A miss whose label is wrong is
no building, so it leaves the truth.
"""

import math
from bisect import bisect_left
from dataclasses import dataclass

import numpy as np

from scenescore.curves import ratio

CONFIDENCE = 0.95


@dataclass(frozen=True)
class Verdicts:
    """The verdicts on some errors, which were drawn at random without replacement."""

    errors: int  # how many there were to draw from
    model: int
    label: int
    unsure: int

    @property
    def size(self) -> int:
        return self.model + self.label + self.unsure

    def wrong_labels(self, confidence: float) -> tuple[float, int, int]:
        """How many of all the errors are the labels': the estimate, and the ends of an exact interval.

        The unsure count against the model, except at the upper end.
        """
        tail = (1 - confidence) / 2
        fewest, others = (_fewest(self.errors, self.size, seen, tail) for seen in (self.label, self.model))
        return self.errors * self.label / (self.size or 1), fewest, self.errors - others


def corrected_rates(tp: int, false_alarms: Verdicts, misses: Verdicts) -> dict[str, list[float] | None]:
    """Each rate's estimate, lower end and upper end, or None while a sample that it needs is empty."""
    has_alarms, has_misses = (bool(sample.size or not sample.errors) for sample in (false_alarms, misses))
    precision = [ratio(tp + real, tp + false_alarms.errors) for real in false_alarms.wrong_labels(CONFIDENCE)]
    # Recall rises with both numbers, and the two samples are independent.
    each = math.sqrt(CONFIDENCE) if false_alarms.errors and misses.errors else CONFIDENCE
    both = zip(false_alarms.wrong_labels(each), misses.wrong_labels(each), strict=True)
    recall = [ratio(tp + real, tp + real + misses.errors - absent) for real, absent in both]
    return {
        "precision": _defined(precision) if has_alarms else None,
        "recall": _defined(recall) if has_alarms and has_misses else None,
    }


def _defined(rates: list) -> list[float] | None:
    """An end at which nothing is left to count may be anything."""
    estimate, low, high = (math.nan if rate is None else float(rate) for rate in rates)
    return None if math.isnan(estimate) else [estimate, float(np.fmax(low, 0)), float(np.fmin(high, 1))]


def _fewest(population: int, drawn: int, seen: int, tail: float) -> int:
    """The fewest of a kind in the population at which over `tail` of samples show `seen` or more."""

    def is_plausible(of_kind: int) -> bool:
        others = population - of_kind
        counts = np.arange(max(drawn - others, 0), min(drawn, of_kind) + 1, dtype=np.float64)
        k = counts[:-1]
        # The hypergeometric distribution, from the ratio of each probability to the one before.
        steps = np.log((of_kind - k) * (drawn - k) / ((k + 1) * (others - drawn + k + 1)))
        logs = np.append(0, steps.cumsum())
        weights = np.exp(logs - logs.max())
        return bool(weights[counts >= seen].sum() > tail * weights.sum())

    return bisect_left(range(population + 1), True, key=is_plausible)
