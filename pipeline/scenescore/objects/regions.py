"""Which regions hold each object, and how much scored ground each has."""

import numpy as np

from scenescore.geometry.geos import to_geos
from scenescore.geometry.polygons import Shapes
from scenescore.geometry.rtree import intersecting_pairs
from scenescore.objects.matched import Matches
from scenescore.objects.sets import Members

# A centroid on a border moves this share of the region's size, in a direction that no border follows.
_NUDGE = np.array([1.0, 0.618]) * 1e-9


def holding(regions: Shapes, points: np.ndarray) -> Members:
    """Each point with each region that holds it. A point on a shared border is in just one."""
    import shapely

    if not len(regions):
        return Members(np.empty(0, np.int64), np.empty(0, np.int64))
    points = points + _NUDGE * np.ptp(regions.xy, axis=0).max() + 2 * np.abs(np.spacing(points))
    point, region = intersecting_pairs(np.hstack([points, points]), regions.bounds)
    geometries = to_geos(regions)
    shapely.prepare(geometries)
    return Members(point, region).take(shapely.contains_xy(geometries[region], points[point]))


def anchors(matches: Matches) -> np.ndarray:
    """Where each detection counts: a match goes with its truth, so that no border parts the two."""
    points, has_truth = matches.detections.centroid.copy(), matches.found >= 0
    points[has_truth] = matches.truths.centroid[matches.found[has_truth]]
    return points
