"""Which regions hold each object."""

import numpy as np

from scenescore.geometry.geos import to_geos
from scenescore.geometry.grid import Georef
from scenescore.geometry.polygons import Bounds, Shapes
from scenescore.geometry.rtree import intersecting_pairs
from scenescore.geometry.z_order import finest_step
from scenescore.objects.matched import Matches
from scenescore.objects.sets import Members

COLUMN_PREFIX = "region_"  # objects.parquet has a column for each level
BETWEEN_NAMES = "; "  # of overlapping regions in such a column

# A centroid on a border moves by this share of the map's finest step, in a direction that no border follows.
_NUDGE = np.array([1.0, 0.618]) * 1e-4


def holding(regions: Shapes, points: np.ndarray, georef: Georef) -> Members:
    """Each point with each region that holds it, by rising point.

    A point on a shared border is in just one.
    """
    import shapely

    points = points + _NUDGE * finest_step(georef) + 2 * np.abs(np.spacing(points))
    point, region = intersecting_pairs(np.hstack([points, points]), regions.bounds)
    geometries = to_geos(regions)
    shapely.prepare(geometries)
    return Members(point, region).take(shapely.contains_xy(geometries[region], points[point]))


def anchors(matches: Matches) -> np.ndarray:
    """Where each detection counts: a match goes with its truth, so that no border separates the two."""
    points, has_truth = matches.detections.centroid.copy(), matches.found >= 0
    points[has_truth] = matches.truths.centroid[matches.found[has_truth]]
    return points


def around(points: np.ndarray, georef: Georef) -> Bounds:
    """The points' bounds, with a margin."""
    margin = finest_step(georef)
    return (*(points.min(axis=0) - margin).tolist(), *(points.max(axis=0) + margin).tolist())
