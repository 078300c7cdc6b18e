"""The metrics that follow from the `sums` of the outcome rows: totals, and means over the matches."""

from dataclasses import dataclass
from typing import Any

import numpy as np
import pyarrow as pa

from scenescore.curves import DENOMINATORS, bias_of, ratio
from scenescore.geometry.grouping import distinct
from scenescore.objects.matched import FN, FP, OUTCOMES, TP
from scenescore.objects.outcome_counts import OutcomeCounts, OutcomeRows
from scenescore.objects.outlines import OUTLINE_METRICS
from scenescore.objects.sets import Members, Sets, count_values
from scenescore.objects.sums import add_up, value_of
from scenescore.tables import struct_column


@dataclass(frozen=True)
class ClassQualities:
    """The two sides of panoptic quality's fraction, for each class in each set that has objects of it."""

    sets: np.ndarray
    labels: np.ndarray
    iou_terms: np.ndarray  # (2, thresholds, any): of the sum over the matches
    size: np.ndarray  # (thresholds, any): TP + (FP + FN) / 2

    @property
    def iou(self) -> np.ndarray:
        return value_of(self.iou_terms)


def total(side: OutcomeRows, name: str, members: Members, sets: int) -> np.ndarray:
    """Each set's sum of one of the rows' `sums`, with the sets on the last axis."""
    return value_of(add_up(side.sums[name], members.rows, members.sets, sets))


def class_qualities(
    counts: OutcomeCounts, truths: Members, detections: Members, thresholds: slice = slice(None)
) -> ClassQualities:
    sides = (counts.truths, truths), (counts.detections, detections)
    keys = [members.sets * counts.class_count + side.label[members.rows] for side, members in sides]
    cells, cell = distinct(np.concatenate(keys))
    truths, detections = map(Members, (truths.rows, detections.rows), np.split(cell, [len(truths.rows)]))
    true, detected = (
        count_values(side.outcome[thresholds], side, members, len(cells), len(OUTCOMES)).T.astype(np.float64)
        for side, members in ((counts.truths, truths), (counts.detections, detections))
    )
    iou = add_up(counts.truths.sums["iou"][:, thresholds], truths.rows, truths.sets, len(cells))
    size = DENOMINATORS["f1"](true[TP], detected[FP], true[FN])
    return ClassQualities(*np.divmod(cells, counts.class_count), iou, size)


def match_quality(
    counts: OutcomeCounts, sets: Sets, tp: np.ndarray, fp: np.ndarray, fn: np.ndarray
) -> dict[str, np.ndarray]:
    """`matched_iou` and `panoptic_quality` as (sets, thresholds), which is how the counts are given."""
    if counts.options.max_distance or counts.class_count == 1:
        iou = total(counts.truths, "iou", sets.truths, len(sets)).T
        quality = ratio(iou, DENOMINATORS["f1"](tp, fp, fn) * (not counts.options.max_distance))
    else:
        # Kirillov et al. take the mean over the classes that have a counted truth or detection.
        cells = class_qualities(counts, sets.truths, sets.detections)
        iou = value_of(add_up(cells.iou_terms, np.arange(len(cells.sets)), cells.sets, len(sets))).T
        both = np.array([np.nan_to_num(ratio(cells.iou, cells.size)), cells.size > 0])
        quality = ratio(*add_up(both, np.arange(len(cells.sets)), cells.sets, len(sets))).T
    return {"matched_iou": ratio(iou, tp * (not counts.has_points)), "panoptic_quality": quality}


def measure_columns(counts: OutcomeCounts, sets: Sets, matches: np.ndarray, has_unit: bool) -> dict[str, Any]:
    """The metrics in metres or pixels. They are null unless each set's scenes agree on one of the two."""
    areas = (
        total(side, "area", members, len(sets))
        for side, members in ((counts.truths, sets.truths), (counts.detections, sets.detections))
    )
    squares = total(counts.truths, "squared_distance", sets.truths, len(sets))
    return {
        "built_area": struct_column(
            dict(bias_of(*areas)), np.full(len(sets), has_unit and not counts.has_points)
        ),
        "position_rmse": np.sqrt(ratio(squares, matches * has_unit)),
        **outline_columns(counts, sets.truths, len(sets), has_unit),
    }


def outline_columns(counts: OutcomeCounts, truths: Members, sets: int, has_unit: bool) -> dict[str, pa.Array]:
    """`outlines`, if the run measures them."""
    if not counts.options.outlines:
        return {}
    matches = total(counts.truths, "outlines", truths, sets).astype(np.int64)
    means = {name: ratio(total(counts.truths, name, truths, sets), matches) for name in OUTLINE_METRICS}
    if not has_unit:
        means["polis"] = means["hausdorff"] = np.full(sets, np.nan)
    return {"outlines": struct_column({"matches": matches, **means})}
