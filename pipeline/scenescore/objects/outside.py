"""How much of each detection in a raster continues outside the valid area."""

import numpy as np

from scenescore.geometry.features import Features
from scenescore.geometry.measure import measure
from scenescore.geometry.overlap import OverlapTask, overlaps
from scenescore.geometry.rtree import intersecting_pairs

_HALF_STEPS = np.array([[0.5, 0], [-0.5, 0], [0, 0.5], [0, -0.5]])


def shares_inside(detections: Features, outside: Features) -> np.ndarray:
    """Each detection's share of itself and the `outside` groups of its class that it adjoins, all in pixels.

    The two are traced apart, so that what `ignore` hides can't join two detections or change a score.
    """
    detection, group = intersecting_pairs(detections.shapes.bounds, outside.shapes.bounds)
    adjoins = np.zeros(len(group), bool)
    for step in _HALF_STEPS:
        shifted = detections.shapes.with_xy(detections.shapes.xy + step)
        adjoins |= overlaps(OverlapTask(shifted, outside.shapes, detection, group)) > 0.25
    if detections.labels is not None and outside.labels is not None:
        adjoins &= detections.labels[detection] == outside.labels[group]
    areas, beyond = measure(detections.shapes).area, measure(outside.shapes).area[group[adjoins]]
    return areas / (areas + np.bincount(detection[adjoins], beyond, len(areas)))
