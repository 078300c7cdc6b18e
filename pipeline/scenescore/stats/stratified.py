"""Estimates for a whole population from a stratified random sample of its cells.

A total is Σ N·mean over the strata, and a rate is the ratio of two totals. With cells of one pixel these are
the estimators of Olofsson et al. (2014), apart from the correction for drawing without replacement.
"""

import math
from collections.abc import Mapping
from typing import NamedTuple, cast

import numpy as np

from scenescore.curves import DENOMINATORS
from scenescore.metrics import Estimate, Estimates
from scenescore.stats.bootstrap import NORMAL_QUANTILE, wilson

# A value for each cell under `stratum`, `stratum_size`, `tp`, `fp`, `fn`, `truth_area` and `predicted_area`.
CellColumns = Mapping[str, np.ndarray]
RATES = ("precision", "recall", "f1")
_FEW_CELLS = 5  # with errors, below which their spread is poorly known
_SMALLEST_T = 12.7062, 4.3027, 3.1824  # Student's quantiles for 1 to 3 degrees of freedom


class _Linear(NamedTuple):
    """An estimate, and values by cell whose estimated total varies as it does."""

    value: float
    residuals: np.ndarray


def population_estimates(cells: CellColumns, has_counts: bool, has_areas: bool) -> Estimates:
    """`has_counts` says whether TP, FP and FN are buildings, and not pixels."""
    found: dict[str, Estimate | None] = dict.fromkeys(Estimates.__annotations__)
    for name, (part, whole) in _fractions(cells, has_counts, has_areas).items():
        if not (linear := _linear(cells, part, whole)):
            continue
        error, reach = _spread(cells, linear.residuals)
        low, high = linear.value + reach
        if name in RATES:
            assert whole is not None
            is_census = (_weights(cells) == 1).all()
            if min(np.count_nonzero(part), np.count_nonzero(whole - part)) < _FEW_CELLS and not is_census:
                # A sample that happens to hold no error doesn't prove that there is none.
                least, most = wilson(linear.value, int(np.count_nonzero(whole)))
                low, high = min(low, least), max(high, most)
            high = min(high, 1.0)
        low = max(low, -1.0 if name.endswith("bias") else 0.0)
        found[name] = {"value": linear.value, "standard_error": error, "interval": [float(low), float(high)]}
    return cast(Estimates, found)


def paired_interval(baseline: CellColumns, other: CellColumns, name: str) -> list[float] | None:
    """The 95% interval of the second run's estimate less the first's, where both scored the same cells."""
    before, after = (_linear(cells, *_fractions(cells, True, True)[name]) for cells in (baseline, other))
    if not (before and after):
        return None
    _, reach = _spread(baseline, after.residuals - before.residuals)
    return (after.value - before.value + reach).tolist()


def _fractions(
    cells: CellColumns, has_counts: bool, has_areas: bool
) -> dict[str, tuple[np.ndarray, np.ndarray | None]]:
    """Each estimate's numerator and denominator by cell. A total has no denominator."""
    tp, fp, fn = cells["tp"], cells["fp"], cells["fn"]
    found = {name: (tp, DENOMINATORS[name](tp, fp, fn)) for name in RATES}
    totals = {"built_area": (cells["truth_area"], cells["predicted_area"])} if has_areas else {}
    totals |= {"count": (tp + fn, tp + fp)} if has_counts else {}
    for name, (truth, predicted) in totals.items():
        found |= {name: (truth, None), f"{name}_bias": (predicted - truth, truth)}
    return found


def _weights(cells: CellColumns) -> np.ndarray:
    """How many cells of the population each one stands for."""
    return cells["stratum_size"] / np.bincount(cells["stratum"])[cells["stratum"]]


def _linear(cells: CellColumns, part: np.ndarray, whole: np.ndarray | None) -> _Linear | None:
    weights = _weights(cells)
    total = math.fsum(weights * part)
    if whole is None:
        return _Linear(total, part)
    size = math.fsum(weights * whole)
    return _Linear(total / size, (part - whole * (total / size)) / size) if size else None


def _spread(cells: CellColumns, values: np.ndarray) -> tuple[float, np.ndarray]:
    """The standard error of the values' estimated total, and the steps from it to its interval's ends."""
    stratum = cells["stratum"]
    drawn = np.bincount(stratum)
    sizes = np.bincount(stratum, cells["stratum_size"]) / drawn
    deviations = values - (np.bincount(stratum, values) / drawn)[stratum]
    variances = sizes * (sizes - drawn) / drawn * np.bincount(stratum, deviations**2) / (drawn - 1)
    if not (variance := float(variances.sum())):
        return 0.0, np.zeros(2)
    freedom = 1 / float(((variances / variance) ** 2 / (drawn - 1)).sum())  # Satterthwaite's
    reach = math.sqrt(variance) * student_quantile(freedom)
    # A few cells hold most errors, and a sample that misses them has both a low total and a low variance. So
    # the interval is lengthened towards the skew, by the first term of the studentised total's Edgeworth
    # expansion.
    left, square = 1 - drawn / sizes, NORMAL_QUANTILE**2
    thirds = sizes**3 * left * np.bincount(stratum, deviations**3) / drawn**3
    skew = float(thirds @ (left * square / 2 - (2 * left - 1) * (square - 1) / 6)) / variance
    return math.sqrt(variance), np.array([min(skew, 0) - reach, max(skew, 0) + reach])


def student_quantile(freedom: float) -> float:
    """The 97.5% quantile of Student's t, by Fisher's expansion where that is good to 0.1%."""
    if freedom < len(_SMALLEST_T):
        return float(np.interp(freedom, [1, 2, 3], _SMALLEST_T))
    z = NORMAL_QUANTILE
    terms = (
        z,
        (z**3 + z) / 4,
        (5 * z**5 + 16 * z**3 + 3 * z) / 96,
        (3 * z**7 + 19 * z**5 + 17 * z**3 - 15 * z) / 384,
        (79 * z**9 + 776 * z**7 + 1482 * z**5 - 1920 * z**3 - 945 * z) / 92160,
    )
    return sum(term / freedom**power for power, term in enumerate(terms))
