"""The built share of each pixel, predicted against true. Its sums are whole numbers, and merge exactly."""

import math
from dataclasses import dataclass
from operator import add
from typing import NamedTuple

import numpy as np

from scenescore.curves import ratio
from scenescore.geometry.cover import WHOLE
from scenescore.jit import kernel
from scenescore.metrics import Fraction

DENSITY_BINS = 50


class Shares(NamedTuple):
    """One class in a tile. Both are int32, from 0 to `WHOLE`."""

    predicted: np.ndarray
    true: np.ndarray


class Totals(NamedTuple):
    pixels: int
    predicted: int
    true: int
    shared: int  # of the smaller of the two
    true_squares: int
    error_squares: int

    @property
    def either(self) -> int:
        """The sum of the larger of the two."""
        return self.predicted + self.true - self.shared


@dataclass(frozen=True)
class FractionSums:
    totals: Totals
    density: np.ndarray  # pixels by true and by predicted share, without those that are 0 in both

    def __add__(self, other: "FractionSums") -> "FractionSums":
        return FractionSums(Totals(*map(add, self.totals, other.totals)), self.density + other.density)

    def __mul__(self, copies: int) -> "FractionSums":
        return FractionSums(Totals(*(total * copies for total in self.totals)), self.density * copies)


def as_shares(fractions: np.ndarray) -> np.ndarray:
    """Fractions from 0 to 1 as whole numbers from 0 to `WHOLE`. NaN becomes 0."""
    return np.rint(np.fmin(np.fmax(fractions, 0), 1) * WHOLE).astype(np.int32)


def sum_fractions(predicted: np.ndarray, true: np.ndarray) -> FractionSums:
    """The sums over the pixels that count, given their predicted and true shares."""
    sums, density = np.zeros(7, np.int64), np.zeros((DENSITY_BINS, DENSITY_BINS), np.int64)
    _sum(predicted.ravel(), true.ravel(), sums, density)
    *plain, true_high, true_low, error_high, error_low = sums.tolist()
    squares = true_high * WHOLE + true_low, error_high * WHOLE + error_low
    return FractionSums(Totals._make((true.size, *plain, *squares)), density)


def fraction_metrics(totals: Totals) -> Fraction:
    pixels, predicted, true, shared, true_squares, error_squares = totals
    mean_square = ratio(error_squares, pixels * WHOLE**2)
    spread = pixels * true_squares - true**2
    # Rounding alone makes a uniform truth vary a little, and R² would then be any number.
    varies = spread > (pixels * 16) ** 2
    return {
        "mean_absolute_error": ratio(totals.either - shared, pixels * WHOLE),
        "rmse": mean_square and math.sqrt(mean_square),
        "bias": ratio(predicted - true, pixels * WHOLE),
        "r2": 1 - pixels * error_squares / spread if varies else None,
        "jaccard": ratio(shared, totals.either),
        "precision": ratio(shared, predicted),
        "recall": ratio(shared, true),
    }


@kernel
def _sum(predicted: np.ndarray, true: np.ndarray, sums: np.ndarray, density: np.ndarray) -> None:
    """Squares are summed in two halves, since a few of them would overflow."""
    for i in range(len(true)):
        p, t = int(np.int64(predicted[i])), int(np.int64(true[i]))
        if p or t:
            square, error = t * t, (p - t) * (p - t)
            terms = p, t, min(p, t), square // WHOLE, square % WHOLE, error // WHOLE, error % WHOLE
            for k in range(len(terms)):
                sums[k] += terms[k]
            row, col = t * DENSITY_BINS // WHOLE, p * DENSITY_BINS // WHOLE
            density[min(row, DENSITY_BINS - 1), min(col, DENSITY_BINS - 1)] += 1
