"""The numbers that summary.json holds for each set of objects."""

from functools import cache
from itertools import pairwise, repeat
from typing import Any

import numpy as np

from scenescore.metrics import detection_rates, mean_of_defined, ratio
from scenescore.objects.curves import Cells, Curves
from scenescore.objects.kinds import FALSE_POSITIVE_KINDS, MISS_KINDS
from scenescore.objects.matched import FN, FP, IGNORED, OUTCOMES, TP, Kind, Matched, Side
from scenescore.objects.sets import Members, Sets, tally
from scenescore.results import Metrics

SIZE_EDGES = {"m2": (0, 25, 50, 100, 250, 1000), "px2": (0, 8**2, 16**2, 32**2, 96**2)}


def summarise(matched: Matched, sets: Sets, curves: Curves) -> list[Metrics]:
    """Each set's metrics. `curves` are the sets' own, at the first threshold."""
    true = tally(matched.truths.outcome, sets.truths, len(sets), len(OUTCOMES))
    detected = tally(matched.detections.outcome, sets.detections, len(sets), len(OUTCOMES))
    positives = true[:, 0, TP] + true[:, 0, FN]
    precisions, coco = _ranking_metrics(matched, sets)
    columns = {
        "truths": positives.tolist(),
        "detections": (detected[:, 0, TP] + detected[:, 0, FP]).tolist(),
        "ignored_truths": true[:, 0, IGNORED].tolist(),
        "ignored_detections": detected[:, 0, IGNORED].tolist(),
        "coverage": list(map(ratio, positives.tolist(), (positives + sets.uncovered).tolist())),
        "area_km2": sets.areas_km2,
        "mean_average_precision": list(map(mean_of_defined, precisions["average_precision"])),
        "best_f1": [None] * len(sets) if matched.scores is None else _best_points(curves, positives),
        "at": _points(matched, true, detected, sets.areas_km2, precisions),
        "errors": [
            {"false_positives": false_positives, "misses": misses}
            for false_positives, misses in zip(
                _kind_counts(matched.detections, sets.detections, len(sets), FALSE_POSITIVE_KINDS),
                _kind_counts(matched.truths, sets.truths, len(sets), MISS_KINDS),
                strict=True,
            )
        ],
        **({"coco": coco} if matched.protocol.size_ranges else {}),
    }
    return [dict(zip(columns, row, strict=True)) for row in zip(*columns.values(), strict=True)]


def by_size(matched: Matched, sets: Sets, unit: str) -> list[list[Metrics]]:
    """Each set's counts by size, at the first threshold. A match has its truth's size."""
    edges = SIZE_EDGES[unit]

    def counts(side: Side, members: Members) -> list[Any]:
        size = np.zeros(len(side.area), np.int8)
        for edge in edges[1:]:
            size += side.area >= edge
        values = (size * len(OUTCOMES) + side.outcome[0])[None]
        counted = tally(values, members, len(sets), len(edges) * len(OUTCOMES))
        return counted.reshape(len(sets), len(edges), len(OUTCOMES)).tolist()

    return [
        [
            {"min_area": low, "max_area": high, **detection_rates(true[TP], detected[FP], true[FN])}
            for (low, high), true, detected in zip(pairwise([*edges, None]), *sides, strict=True)
        ]
        for sides in zip(
            counts(matched.truths, sets.truths), counts(matched.detections, sets.detections), strict=True
        )
    ]


def confusion(matched: Matched) -> Metrics:
    """Rows are the truth's classes and columns the prediction's, each with background last."""
    truths, detections, background = matched.truths, matched.detections, matched.class_count
    counts = np.zeros((background + 1, background + 1), np.int64)
    paired = (truths.outcome[0] == TP) | (truths.kind == Kind.WRONG_CLASS)
    np.add.at(counts, (truths.label[paired], detections.label[truths.partner[paired]]), 1)
    for side, error, cells in ((truths, FN, counts[:, -1]), (detections, FP, counts[-1])):
        alone = (side.outcome[0] == error) & (side.kind != Kind.WRONG_CLASS)
        cells += np.bincount(side.label[alone], minlength=background + 1)
    return {"labels": [*(matched.classes or ()), "background"], "counts": counts.tolist()}


def _points(
    matched: Matched,
    true: np.ndarray,
    detected: np.ndarray,
    areas: list[float | None],
    precisions: dict[str, Any],
) -> list[list[Metrics]]:
    distance = {"max_distance": matched.options.max_distance} if matched.options.max_distance else {}

    @cache  # thousands of small scenes have few different counts
    def point_of(threshold: float | None, tp: int, fp: int, fn: int, area: float | None) -> Metrics:
        rates = detection_rates(tp, fp, fn) | {"false_alarms_per_km2": ratio(fp, area)}
        return {"iou_threshold": threshold, **distance, **rates, **dict.fromkeys(precisions)}

    counts = true[..., TP].tolist(), detected[..., FP].tolist(), true[..., FN].tolist()
    points = [
        list(map(dict.copy, map(point_of, matched.thresholds, tp, fp, fn, repeat(area))))
        for area, tp, fp, fn in zip(areas, *counts, strict=True)
    ]
    for name, table in precisions.items():
        for own, values in zip(points, table, strict=True):
            for point, value in zip(own, values, strict=True):
                point[name] = value
    return points


def _best_points(curves: Curves, positives: np.ndarray) -> list[Metrics | None]:
    best = curves.best_f1(positives)
    has = np.flatnonzero(best >= 0)
    points: list[Metrics | None] = [None] * len(best)
    columns = has, curves.scores[best[has]], curves.tp[best[has]], curves.fp[best[has]], positives[has]
    for position, score, tp, fp, truths in zip(*(column.tolist() for column in columns), strict=True):
        points[position] = {"threshold": score, **detection_rates(tp, fp, max(truths - tp, 0))}
    return points


def _kind_counts(side: Side, members: Members, sets: int, kinds: tuple[Kind, ...]) -> list[dict[str, int]]:
    names = [kind.name.lower() for kind in kinds]
    counts = tally(side.kind[None], members, sets, len(Kind))[:, 0, kinds]
    return [dict(zip(names, row, strict=True)) for row in counts.tolist()]


def _ranking_metrics(matched: Matched, sets: Sets) -> tuple[dict[str, Any], list[Any]]:
    """Each kind of AP by set and threshold, and COCO's statistics by set."""
    protocol, counted = matched.protocol, matched.truths.outcome[0] != IGNORED
    styles = {"average_precision": protocol.interpolation}
    if protocol.interpolation == "envelope":
        styles["average_precision_11"] = "11 points"
    if matched.scores is None:
        return dict.fromkeys(styles, [[None] * len(matched.thresholds)] * len(sets)), [None] * len(sets)
    cells = Cells(matched, sets)
    found = {name: cells.average_precision(matched.ranked, counted, style) for name, style in styles.items()}
    coco = _listed(_coco(matched, cells, found["average_precision"], counted)) if protocol.size_ranges else []
    return {name: _listed(table) for name, table in found.items()}, coco


def _coco(matched: Matched, cells: Cells, precision: np.ndarray, counted: np.ndarray) -> np.ndarray:
    """AP, AP at 0.5 and 0.75, AP by size, AR with 1, 10 and all detections, and AR by size."""
    protocol, levels = matched.protocol, len(matched.thresholds)
    at = dict(zip(matched.thresholds, precision, strict=True))

    def recall(ranked: np.ndarray, counted: np.ndarray, cap: int | None = None) -> np.ndarray:
        hits = (ranked == TP).sum(axis=0, dtype=np.int8)
        return cells.average_recall(hits * (matched.place < cap) if cap else hits, counted) / levels

    sizes = [(size.ranked, size.counted) for size in matched.size_ranges]
    return np.array(
        [
            precision.mean(axis=0),
            *(at.get(threshold, np.full(precision.shape[1], np.nan)) for threshold in (0.5, 0.75)),
            *(cells.average_precision(*size, protocol.interpolation).mean(axis=0) for size in sizes),
            *(recall(matched.ranked, counted, cap) for cap in (*protocol.detection_caps, None)),
            *(recall(*size) for size in sizes),
        ]
    )


def _listed(table: np.ndarray) -> list[Any]:
    """A row for each set, with None for NaN."""
    cells = table.T.astype(object)
    cells[np.isnan(table.T)] = None
    return cells.tolist()
