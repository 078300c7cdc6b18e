"""Each detection and truth of a scene that overlap or lie near, with how much."""

from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np

from scenescore.config.schema import ObjectOptions
from scenescore.geometry.measure import box_areas, determinants
from scenescore.geometry.overlap import OverlapTask, Spread, box_overlaps, overlaps
from scenescore.geometry.rtree import intersecting_pairs
from scenescore.jit import kernel
from scenescore.objects.boxes import envelopes_along
from scenescore.objects.objects import Objects
from scenescore.objects.places import SceneGeometry, true_steps

MAX_PAIRS, MAX_PAIRS_PER_OBJECT = 20_000_000, 20

# Map coordinates hold a building's size to about 1e-10, so a ratio has no meaning past these decimals.
_DECIMALS = 8


@dataclass(frozen=True)
class Pairs:
    """By rising detection, in no order within one."""

    detection: np.ndarray
    truth: np.ndarray
    iou: np.ndarray
    detection_covered: np.ndarray
    truth_covered: np.ndarray
    distance: np.ndarray  # between centroids; 0 unless they are what is matched


@dataclass(frozen=True)
class Reach:
    """How far a detection's centroid may lie from its truth's."""

    distance: float
    metres: np.ndarray  # (detections, 2, 2): turns a step on the map into metres

    @property
    def radius(self) -> np.ndarray:
        """(detections, 2): at least that distance along x and y."""
        extents = np.linalg.norm(self.metres, axis=1)[:, ::-1] / determinants(self.metres)[:, None]
        return extents * self.distance * 1.001


def rounded_ratios(ratios: np.ndarray) -> np.ndarray:
    """Rounded for comparison, so that exactly a half is a half and equal overlaps tie."""
    return np.round(ratios, _DECIMALS)


def reach_of(
    detections: Objects, options: ObjectOptions, scene_geometries: Sequence[SceneGeometry]
) -> Reach | None:
    if not options.max_distance:
        return None
    return Reach(options.max_distance, true_steps(scene_geometries, detections.scene, detections.centroid))


def search_bounds(objects: Objects, reach: Reach | None) -> np.ndarray:
    """Boxes such that two objects can form a pair only if theirs intersect. Only detections have a reach."""
    return (
        objects.shapes.bounds + np.hstack([-reach.radius, reach.radius]) if reach else objects.shapes.bounds
    )


def find_pairs(
    detections: Objects,
    truths: Objects,
    as_boxes: bool,
    reach: Reach | None = None,
    spread: Spread = map,
    axes_of: str | None = None,
) -> Pairs:
    """Raises TooManyPairs past the limit.

    With `axes_of`, envelopes are taken along the sides of each pair's "truth" or "prediction".
    """
    boxes, truth_boxes = detections.shapes.bounds, truths.shapes.bounds
    queries = boxes
    if reach:
        centres, truth_centres = _centres(detections, as_boxes), _centres(truths, as_boxes)
        radius = reach.radius
        queries = np.hstack(
            [np.minimum(boxes[:, :2], centres - radius), np.maximum(boxes[:, 2:], centres + radius)]
        )
    most = MAX_PAIRS + MAX_PAIRS_PER_OBJECT * (len(detections) + len(truths))
    detection, truth = intersecting_pairs(queries, truth_boxes, detections.scene, truths.scene, most)

    rows = detection, truth
    if axes_of:
        sides = (
            truths.with_sides().sides[truth]
            if axes_of == "truth"
            else detections.with_sides().sides[detection]
        )
        along = sides, detections.centroid[detection]
        boxes = envelopes_along(detections.shapes, detection, *along)
        truth_boxes = envelopes_along(truths.shapes, truth, *along)
        rows = np.arange(len(truth)), np.arange(len(truth))
    if as_boxes:
        shared = box_overlaps(boxes, truth_boxes, *rows)
        detection_areas, other = box_areas(boxes), box_areas(truth_boxes)
    else:
        shared = overlaps(OverlapTask(detections.shapes, truths.shapes, detection, truth), spread)
        detection_areas, other = detections.native_area, truths.native_area
    ratios = np.empty((3, len(shared)))
    _fill_ratios(shared, detection_areas, other, *rows, ratios)

    near, distance = ratios[0] > 0, np.zeros(len(shared))
    if reach:
        steps = truth_centres[truth] - centres[detection]
        distance = np.linalg.norm(np.einsum("nij,nj->ni", reach.metres[detection], steps), axis=1)
        near |= distance <= reach.distance * 1.001
        near &= ~(detections.is_empty[detection] | truths.is_empty[truth])
    columns = detection, truth, *ratios, distance
    return Pairs(*(columns if near.all() else (column[near] for column in columns)))


def _centres(objects: Objects, as_boxes: bool) -> np.ndarray:
    bounds = objects.shapes.bounds
    return (bounds[:, :2] + bounds[:, 2:]) / 2 if as_boxes else objects.centroid


@kernel
def _fill_ratios(
    overlap: np.ndarray,
    areas: np.ndarray,
    truth_areas: np.ndarray,
    detection: np.ndarray,
    truth: np.ndarray,
    ratios: np.ndarray,
) -> None:
    """Each pair's IoU, and the shares of its detection and of its truth that are covered."""
    for pair in range(len(overlap)):
        shared, area, other = overlap[pair], areas[detection[pair]], truth_areas[truth[pair]]
        smaller = min(area, other)
        # Rounding leaves a trace where shapes only touch, and a gap where one holds the other.
        if shared <= smaller * 1e-10 or smaller <= 0:  # annotation formats allow boxes without area
            ratios[0, pair] = ratios[1, pair] = ratios[2, pair] = 0
            continue
        if shared >= smaller * (1 - 1e-12):
            shared = smaller
        iou = shared / (max(area, other) + (smaller - shared))
        ratios[0, pair] = 1.0 if iou > 1 - 1e-12 else iou
        ratios[1, pair], ratios[2, pair] = shared / area, shared / other
