"""The metrics of many sets of objects at once, as Arrow columns with a row for each set.

Each row is an `ObjectMetrics`. Thousands of scenes therefore cost a few arrays, and no Python object each.
"""

import math
from typing import Any

import numpy as np
import pyarrow as pa

from scenescore.curves import Curves, bias_of, detection_rates, ratio
from scenescore.metrics import Confusion
from scenescore.objects.curves import Cells, best_f1_points
from scenescore.objects.kinds import FALSE_POSITIVE_KINDS, MISS_KINDS
from scenescore.objects.matched import FN, FP, IGNORED, OUTCOMES, TP, Kind
from scenescore.objects.outcome_counts import SIZE_EDGES, OutcomeCounts, OutcomeRows
from scenescore.objects.sets import Members, Sets, count_values
from scenescore.objects.totals import match_quality, measure_columns, outline_columns
from scenescore.tables import list_column, number_column, optional_column, struct_column


def summarize_sets(counts: OutcomeCounts, sets: Sets, has_unit: bool = True) -> dict[str, Any]:
    """The columns that every scope has. `best_f1` is None, for the caller to take from the curves.

    `has_unit` is false if a set may hold scenes both with and without a CRS.
    """
    true = count_values(counts.truths.outcome, counts.truths, sets.truths, len(sets), len(OUTCOMES))
    detected = count_values(
        counts.detections.outcome, counts.detections, sets.detections, len(sets), len(OUTCOMES)
    )
    positives, areas = true[:, 0, TP] + true[:, 0, FN], np.array(sets.areas_km2, np.float64)
    precisions, coco = _ranking_metrics(counts, sets)
    thresholds = np.array(counts.thresholds, np.float64)
    tp, fp, fn = true[..., TP], detected[..., FP], true[..., FN]
    detections = detected[:, 0, TP] + fp[:, 0]
    points = {
        "iou_threshold": np.tile(thresholds, len(sets)),
        **detection_rates(tp, fp, fn),
        "false_alarms_per_km2": ratio(fp, areas[:, None]),
        **precisions,
        **match_quality(counts, sets, tp, fp, fn),
    }
    if distance := counts.options.max_distance:
        points["max_distance"] = np.full(len(sets), float(distance))
    errors = {
        "false_positives": _kind_counts(counts.detections, sets.detections, len(sets), FALSE_POSITIVE_KINDS),
        "misses": _kind_counts(counts.truths, sets.truths, len(sets), MISS_KINDS),
    }
    mean_precisions = [math.fsum(row) / len(row) for row in precisions["average_precision"].tolist()]
    return {
        "truths": positives,
        "detections": detections,
        "ignored_truths": true[:, 0, IGNORED],
        "ignored_detections": detected[:, 0, IGNORED],
        "coverage": ratio(positives, positives + sets.uncovered),
        "area_km2": areas,
        "mean_average_precision": np.array(mean_precisions),
        "best_f1": None,
        "at": list_column(struct_column(points), len(thresholds)),
        "errors": struct_column(errors),
        "count": struct_column(dict(bias_of(positives, detections))),
        **measure_columns(counts, sets, tp[:, 0], has_unit),
        **({"coco": coco} if counts.protocol.size_ranges else {}),
    }


def by_size(counts: OutcomeCounts, sets: Sets, unit: str) -> pa.Array:
    """Each set's counts by size, at the first threshold. A match has its truth's size."""
    if counts.has_points:
        return pa.nulls(len(sets))
    edges = np.array(SIZE_EDGES[unit])

    def count(side: OutcomeRows, members: Members) -> np.ndarray:
        values = (side.size * len(OUTCOMES) + side.outcome[0])[None]
        return count_values(values, side, members, len(sets), len(edges) * len(OUTCOMES)).reshape(
            -1, len(OUTCOMES)
        )

    true, detected = count(counts.truths, sets.truths), count(counts.detections, sets.detections)
    upper = np.tile(np.roll(edges, -1), len(sets))
    ranges = {"min_area": np.tile(edges, len(sets)), "max_area": number_column(upper, upper > 0)}
    rates = detection_rates(true[:, TP], detected[:, FP], true[:, FN])
    sized = Members(sets.truths.rows, sets.truths.sets * len(edges) + counts.truths.size[sets.truths.rows])
    outlines = outline_columns(counts, sized, len(sets) * len(edges), has_unit=True)
    return list_column(struct_column({**ranges, **rates, **outlines}), len(edges))


def confusion(counts: OutcomeCounts) -> Confusion:
    """Rows are the truth's classes and columns the prediction's, each with background last."""
    truths, detections, background = counts.truths, counts.detections, counts.class_count
    table = np.zeros((background + 1, background + 1), np.int64)
    paired = (truths.outcome[0] == TP) | (truths.kind == Kind.WRONG_CLASS)
    np.add.at(table, (truths.label[paired], truths.partner_label[paired]), truths.count[paired])
    for side, error, cells in ((truths, FN, table[:, -1]), (detections, FP, table[-1])):
        alone = (side.outcome[0] == error) & (side.kind != Kind.WRONG_CLASS)
        np.add.at(cells, side.label[alone], side.count[alone])
    return {"labels": [*(counts.classes or ()), "background"], "counts": table.tolist()}


def best_points(curves: Curves, positives: np.ndarray, has_scores: bool) -> pa.Array:
    best = best_f1_points(curves, positives)
    present = (best >= 0) & has_scores
    scores, tp, fp = (np.zeros(len(best), dtype) for dtype in (np.float64, np.int64, np.int64))
    scores[present], tp[present], fp[present] = curves.points.take(best[present])
    rates = detection_rates(tp, fp, np.maximum(positives - tp, 0))
    return struct_column({"threshold": scores, **rates}, present)


def _kind_counts(side: OutcomeRows, members: Members, sets: int, kinds: tuple[Kind, ...]) -> pa.Array:
    counts = count_values(side.kind[None], side, members, sets, len(Kind))[:, 0]
    return struct_column({kind.name.lower(): counts[:, kind] for kind in kinds})


def _ranking_metrics(counts: OutcomeCounts, sets: Sets) -> tuple[dict[str, np.ndarray], pa.Array | None]:
    """Each kind of AP by set and threshold, and COCO's statistics if the protocol has them."""
    protocol, counted = counts.protocol, counts.truths.outcome[0] != IGNORED
    styles = {"average_precision": protocol.interpolation}
    if protocol.interpolation == "envelope":
        styles["average_precision_11"] = "11 points"
    if not counts.has_scores:
        undefined = np.full((len(sets), len(counts.thresholds)), np.nan)
        return dict.fromkeys(styles, undefined), pa.nulls(len(sets), pa.list_(pa.float64()))
    cells = Cells(counts, sets)
    found = {
        name: cells.average_precision(counts.detections.ranked, counted, style)
        for name, style in styles.items()
    }
    coco = None
    if protocol.size_ranges:
        statistics = _coco(counts, cells, found["average_precision"], counted)
        coco = list_column(optional_column(statistics.T), len(statistics))
    return {name: table.T for name, table in found.items()}, coco


def _coco(counts: OutcomeCounts, cells: Cells, precision: np.ndarray, counted: np.ndarray) -> np.ndarray:
    """AP, AP at 0.5 and 0.75, AP by size, AR with 1, 10 and all detections, and AR by size."""
    protocol, levels = counts.protocol, len(counts.thresholds)
    at = dict(zip(counts.thresholds, precision, strict=True))

    def recall(ranked: np.ndarray, counted: np.ndarray, cap: int | None = None) -> np.ndarray:
        """`cap` is a position among the protocol's."""
        hits = (ranked == TP).sum(axis=0, dtype=np.int8)
        return (
            cells.average_recall(
                hits if cap is None else hits * (counts.detections.caps_passed <= cap), counted
            )
            / levels
        )

    sizes = list(zip(counts.detections.by_size_range, counts.truths.by_size_range, strict=True))
    return np.array(
        [
            precision.mean(axis=0),
            *(at.get(threshold, np.full(precision.shape[1], np.nan)) for threshold in (0.5, 0.75)),
            *(cells.average_precision(*size, protocol.interpolation).mean(axis=0) for size in sizes),
            *(
                recall(counts.detections.ranked, counted, cap)
                for cap in (*range(len(protocol.detection_caps)), None)
            ),
            *(recall(*size) for size in sizes),
        ]
    )
