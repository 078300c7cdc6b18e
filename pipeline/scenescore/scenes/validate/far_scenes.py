"""A check for scenes that lie far from all of a truth they share, and would pass for background."""

from collections import defaultdict
from collections.abc import Sequence

import numpy as np

from scenescore.errors import InputError, listing
from scenescore.geometry.grid import Georef
from scenescore.geometry.polygons import boxes_intersect
from scenescore.geometry.reproject import metres_per_unit, reproject
from scenescore.io.raster import Raster
from scenescore.io.vector import VectorHeader, read_features
from scenescore.io.vector.vector import Vector
from scenescore.scenes.extents import FAR_METRES, Extent
from scenescore.scenes.scene import Scene

MAX_FEATURES = 200_000  # a larger truth is not read while planning, and is judged by its extent


def far_from_truth(
    truth: Raster | Vector, header: VectorHeader | None, extent: Extent, areas: Sequence[Extent]
) -> list[int]:
    """The positions of the areas that are over 100 km from every part of the truth."""
    reach = _reach(extent)
    boxes = np.array([extent.bounds])
    is_wide = (boxes[0, 2:] - boxes[0, :2] > reach).any()
    if is_wide and isinstance(truth, Vector) and header and header.count <= MAX_FEATURES:
        # Between two cities the extent holds no truth, so coarse cells around the shapes stand for it.
        cell, bounds = np.tile(reach / 10, 2), read_features(truth, extent.georef).shapes.bounds
        boxes = np.unique(np.floor(bounds / cell) + np.array([0, 0, 1, 1]), axis=0) * cell

    # One vectorised pass clears most scenes, so that thousands of chips need no reprojection each.
    middles, doubtful = _middles(areas, extent), np.arange(len(areas))
    for box in boxes:
        within = (middles[doubtful] >= box[:2] - reach / 2) & (middles[doubtful] <= box[2:] + reach / 2)
        doubtful = doubtful[~within.all(axis=1)]
    return [position for position in doubtful.tolist() if not _is_near(areas[position], extent, boxes)]


def _reach(area: Extent) -> np.ndarray:
    """100 km along each axis of the area's georef."""
    return np.nan_to_num(FAR_METRES / np.hypot(*metres_per_unit(area.georef, area.middle)[0]))


def _middles(areas: Sequence[Extent], extent: Extent) -> np.ndarray:
    by_crs = defaultdict(list)
    points = np.empty((len(areas), 2))
    for position, ((left, low, right, high), georef) in enumerate(areas):
        (a, b, c, d, e, f), x, y = georef.transform, (left + right) / 2, (low + high) / 2
        points[position] = a * x + b * y + c, d * x + e * y + f
        by_crs[georef.crs].append(position)
    for crs, positions in by_crs.items():
        points[positions] = reproject(points[positions], Georef(crs), extent.georef, extent.bounds)
    return points


def _is_near(area: Extent, extent: Extent, boxes: np.ndarray) -> bool:
    if not area.is_near(extent):
        return False
    bounds = area.bounds_in(extent.georef, extent.bounds)
    if len(boxes) == 1 or bounds is None:
        return True
    across, up = _reach(Extent(bounds, extent.georef)).tolist()
    left, low, right, high = bounds
    return bool(boxes_intersect(boxes, (left - across, low - up, right + across, high + up)).any())


def far_error(path: str, extent: Extent, scenes: Sequence[Scene], first_area: Extent) -> InputError:
    cause = (
        f"{listing((scene.id for scene in scenes), 3)} {'lies' if len(scenes) == 1 else 'lie'} over "
        f"{FAR_METRES // 1000} km from all of this truth: it covers {extent}, "
        f"and {scenes[0].id} covers {first_area}"
    )
    fix = (
        "correct the scene's CRS if it is wrong; otherwise give `truth` `missing: background` if such a "
        "scene has no buildings, or `missing: skip` if it is unlabelled"
    )
    return InputError(path, cause, fix)
