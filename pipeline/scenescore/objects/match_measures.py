"""What is measured of each match at the first threshold, while its outlines are at hand."""

from collections.abc import Callable, Iterable
from typing import Any

import numpy as np

from scenescore.geometry.overlap import OverlapTask, overlaps
from scenescore.objects.boxes import envelopes_along
from scenescore.objects.matched import TP, Matches
from scenescore.objects.objects import Objects
from scenescore.objects.outlines import OUTLINE_METRICS, compare_outlines
from scenescore.objects.pairs import rounded_ratios
from scenescore.objects.places import true_steps

_PAIRS_AT_ONCE = 10_000


def measure_matches(
    matches: Matches,
    detections: Objects,
    truths: Objects,
    as_boxes: bool,
    axes_of: str | None,
    in_parallel: Callable[..., Iterable[Any]] = map,
) -> dict[str, np.ndarray]:
    """`Matches.measures`. `as_boxes` and `axes_of` are those with which the pairs were found."""
    truth = np.flatnonzero(matches.truths.outcome[0] == TP)
    detection = matches.truths.partner[truth]
    metres = true_steps(matches.scene_geometries, truths.scene[truth], truths.centroid.take(truth, axis=0))
    names = ("centroid_distance", *(OUTLINE_METRICS if matches.options.outlines else ()))
    measures = {name: np.full(len(truths), np.nan) for name in names}

    # Matching by distance takes envelopes along the map's axes, and the distances here must be the same.
    x, y = _steps(
        detections, truths, detection, truth, as_boxes, None if matches.options.max_distance else axes_of
    ).T
    east, north = (metres[:, axis, 0] * x + metres[:, axis, 1] * y for axis in range(2))
    measures["centroid_distance"][truth] = np.sqrt(east**2 + north**2)
    if not matches.options.outlines:
        return measures

    def compare(chosen: np.ndarray) -> dict[str, np.ndarray]:
        rows = detection[chosen], truth[chosen]
        iou = _outline_ious(detections, truths, *rows) if as_boxes else matches.truths.iou[rows[1]]
        return compare_outlines(detections.shapes, truths.shapes, *rows, metres[chosen], iou)

    # The edge of the valid area gives a shape vertices and sides that nobody drew.
    whole = np.flatnonzero(_is_whole(detections, detection) & _is_whole(truths, truth))
    packs = [whole[first : first + _PAIRS_AT_ONCE] for first in range(0, len(whole), _PAIRS_AT_ONCE)]
    for chosen, found in zip(packs, in_parallel(compare, packs), strict=True):
        for name, values in found.items():
            measures[name][truth[chosen]] = values
    return measures


def _steps(
    detections: Objects,
    truths: Objects,
    detection: np.ndarray,
    truth: np.ndarray,
    as_boxes: bool,
    axes_of: str | None,
) -> np.ndarray:
    """On the map, from each truth's centroid to its detection's, or between their envelopes' centres."""
    both = (detections, detection), (truths, truth)
    if not as_boxes:
        return detections.centroid.take(detection, axis=0) - truths.centroid.take(truth, axis=0)
    if not axes_of:
        found, true = (objects.shapes.bounds.take(rows, axis=0) for objects, rows in both)
        return _middles(found - true)
    boxes, box_rows = both[axes_of == "truth"]
    sides, origins = boxes.with_sides().sides[box_rows], truths.centroid[truth]
    found, true = (envelopes_along(objects.shapes, rows, sides, origins) for objects, rows in both)
    return np.einsum("ni,nij->nj", _middles(found - true), sides) / np.linalg.det(sides)[:, None]


def _middles(bounds: np.ndarray) -> np.ndarray:
    return np.array([bounds[:, 0] + bounds[:, 2], bounds[:, 1] + bounds[:, 3]]).T / 2


def _is_whole(objects: Objects, rows: np.ndarray) -> np.ndarray:
    return (rounded_ratios(objects.share[rows]) >= 1) & (objects.native_area[rows] > 0)


def _outline_ious(
    detections: Objects, truths: Objects, detection: np.ndarray, truth: np.ndarray
) -> np.ndarray:
    shared = overlaps(OverlapTask(detections.shapes, truths.shapes, detection, truth))
    return (shared / (detections.native_area[detection] + truths.native_area[truth] - shared)).clip(0, 1)
