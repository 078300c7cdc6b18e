"""95% confidence intervals by a studentised block bootstrap, for one run or for the difference of two."""

import math
from collections.abc import Mapping, Sequence
from functools import lru_cache
from typing import Any, TypedDict

import numpy as np

from scenescore.geometry.blocks import FEWEST_EFFECTIVE, effective_count
from scenescore.metrics import IntervalBasis
from scenescore.stats.influence import Influences

RESAMPLES, SEED = 1999, 0
LEVEL, NORMAL_QUANTILE = 0.95, 1.959964
# A resample that misses the few blocks with errors has a standard error of 0, which would make the interval
# infinite. So a resample's is at least this share of the sample's.
LEAST_SPREAD = 1 / 3
# Errors are also correlated across the borders of blocks, which resampling takes as independent. In
# simulation, intervals this much wider cover the true value 90 to 98% of the time, from no such correlation
# to much.
NEIGHBOUR_ALLOWANCE = 1.1
FEW_ERRORS = 10
# Reprojection moves a few buildings into a neighbouring block, which only widens a paired interval. Up to
# this share of them may differ between two runs.
MOST_STRAYS = 0.2
DECIMALS = 6  # the order of a sum changes only the digits past these

Estimates = Mapping[str, float | None]


class Intervals(TypedDict):
    interval: Any  # by metric, or None if there is none; the basis then gives the reason
    interval_basis: IntervalBasis


def intervals(influences: Influences, estimates: Estimates) -> Intervals:
    """The confidence interval of each of a view's estimates."""
    basis = interval_basis(influences)
    if basis["reason"]:
        return {"interval": None, "interval_basis": basis}
    weights = _resamples(len(influences.blocks))
    by_metric: dict[str, list[float] | None] = dict.fromkeys(estimates)
    for metric, estimate in estimates.items():
        if estimate is not None and (terms := influences.terms.get(metric)) is not None:
            low, high = estimate + _reach([terms], weights)
            size = terms[1].sum()
            # Matched IoU is a mean and no share of errors, so every match shows its spread.
            if metric != "matched_iou" and min(estimate, 1 - estimate) * size < FEW_ERRORS:
                least, most = wilson(estimate, size)
                low, high = min(low, least), max(high, most)
            by_metric[metric] = _rounded(max(low, 0), min(high, 1), estimate)
    return {"interval": by_metric, "interval_basis": basis}


def paired_intervals(baseline: Influences, other: Influences, differences: Estimates) -> Intervals:
    """The confidence intervals of `other` minus `baseline`. Each resample takes the same blocks from both."""
    blocks = np.union1d(baseline.blocks, other.blocks)
    baseline, other = (side.regrouped(side.blocks, blocks) for side in (baseline, other))
    basis = interval_basis(baseline)
    if np.abs(baseline.truths - other.truths).sum() > MOST_STRAYS * baseline.truths.sum():
        basis["reason"] = "the runs' blocks don't line up, as their truth differs in order or in CRS"
    if basis["reason"]:
        return {"interval": None, "interval_basis": basis}
    weights = _resamples(len(blocks))
    by_metric: dict[str, list[float] | None] = dict.fromkeys(differences)
    for metric, difference in differences.items():
        if difference is not None and metric in baseline.terms and metric in other.terms:
            sides = [other.terms[metric], baseline.terms[metric] * [[-1], [1]]]
            # If only a handful of blocks differ, all in one direction, no resample can show the other
            # direction. The interval then gets a least width.
            low, high = difference + _reach(sides, weights, least=NORMAL_QUANTILE)
            by_metric[metric] = _rounded(max(low, -1), min(high, 1), difference)
    return {"interval": by_metric, "interval_basis": basis}


def interval_basis(influences: Influences) -> IntervalBasis:
    holding, effective = int(np.count_nonzero(influences.truths)), effective_count(influences.truths)
    reason = None
    if not len(influences.blocks):
        reason = "there is too little area to cut into blocks"
    elif not holding:
        reason = "there is no building in the truth"
    elif holding < FEWEST_EFFECTIVE:
        reason = f"the buildings lie in only {holding} of the {FEWEST_EFFECTIVE} blocks needed"
    elif effective < FEWEST_EFFECTIVE:
        reason = (
            f"the buildings crowd into so few of {holding} blocks that they weigh as "
            f"{math.floor(effective)}, and {FEWEST_EFFECTIVE} are needed"
        )
    return {"blocks": holding, "reason": reason}


@lru_cache(maxsize=16)  # thousands of regions have the same few numbers of blocks
def _resamples(blocks: int) -> np.ndarray:
    """(resamples, blocks): how often each block is drawn."""
    drawn = np.random.default_rng(SEED).integers(0, blocks, (RESAMPLES, blocks))
    drawn += np.arange(RESAMPLES)[:, None] * blocks
    return np.bincount(drawn.ravel(), minlength=drawn.size).reshape(drawn.shape).astype(np.float64)


def _reach(ratios: Sequence[np.ndarray], weights: np.ndarray, least: float = 0) -> np.ndarray:
    """The distances from the estimate of a sum of ratios to its interval's ends.

    Each is at least `least` standard errors.
    """
    error = float(np.linalg.norm(np.sum([influence / size.sum() for influence, size in ratios], axis=0)))
    if not error:
        return np.zeros(2)
    rows = np.concatenate(ratios)
    sums = weights @ rows.T
    sizes = np.where(sums[:, 1::2] > 0, sums[:, 1::2], np.inf)
    moves = sums[:, ::2] / sizes
    # A block's residual in a resample is a combination of its rows with these factors.
    factors = np.stack([1 / sizes, -moves / sizes], axis=2).reshape(sums.shape)
    products = (weights @ (rows[:, None] * rows).reshape(-1, rows.shape[1]).T).reshape(
        -1, len(rows), len(rows)
    )
    variances = np.einsum("ri,rij,rj->r", factors, products, factors)
    scores = np.sort(moves.sum(axis=1) / np.sqrt(np.maximum(variances, (LEAST_SPREAD * error) ** 2)))
    tail = round((RESAMPLES + 1) * (1 - LEVEL) / 2)
    return np.array([-max(scores[-tail], least), max(-scores[tail - 1], least)]) * error * NEIGHBOUR_ALLOWANCE


def wilson(share: float, count: float) -> tuple[float, float]:
    """Wilson's interval, which takes every count as independent.

    It is a floor, because a bootstrap can't draw errors that the sample doesn't have.
    """
    prior = NORMAL_QUANTILE**2 / count
    half = math.sqrt(prior * share * (1 - share) + prior**2 / 4)
    return (share + prior / 2 - half) / (1 + prior), (share + prior / 2 + half) / (1 + prior)


def _rounded(low: float, high: float, estimate: float) -> list[float]:
    return [min(round(float(low), DECIMALS), estimate), max(round(float(high), DECIMALS), estimate)]
