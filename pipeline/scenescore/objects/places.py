"""Where each scene lies, and how large things are there."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from itertools import groupby

import numpy as np

from scenescore.grid.frame import Frame, world_width
from scenescore.grid.shapes import Bounds, Shapes
from scenescore.objects.ground import EVERYWHERE, Ground
from scenescore.objects.measure import measure, metres_per_step, square_metres_per_unit


@dataclass(frozen=True)
class Place:
    frame: Frame  # the prediction's
    ground: Ground
    pixels_per_unit: float  # of area; NaN where nothing gives a pixel's size
    meridian: float | None = None  # the middle of a scene without a grid, on a map that repeats
    # Only where the prediction has nodata: the grid inside `aoi` and outside `ignore`, if those are polygons.
    with_nodata: Ground | None = None


def meridian_of(extent: Bounds, crs: str | None) -> float | None:
    if not (period := world_width(crs)):
        return None
    left, low, right, high = extent
    on_antimeridian = right - left > 0.9 * period and high - low < 0.1 * period
    return period / 2 if on_antimeridian else (left + right) / 2


def near_meridian(shapes: Shapes, crs: str | None, meridian: float | None) -> Shapes:
    """Longitudes 181 and -179 are one place, so each shape goes to the copy that is nearer the scene."""
    if meridian is None or not (period := world_width(crs)):
        return shapes
    turns = np.rint((meridian - (shapes.bounds[:, 0] + shapes.bounds[:, 2]) / 2) / period)
    if not turns.any():
        return shapes
    return shapes.with_xy(shapes.xy + np.outer(np.repeat(turns, np.diff(shapes.vertex_starts)), [period, 0]))


def by_frame(places: Sequence[Place], scene: np.ndarray) -> Iterator[tuple[Frame, slice]]:
    """The runs of objects that share a frame, given each one's scene, rising."""
    last, start = 0, 0
    for frame, run in groupby(place.frame for place in places):
        last += sum(1 for _ in run)
        end = int(np.searchsorted(scene, scene.dtype.type(last)))
        if end > start:
            yield frame, slice(start, end)
        start = end


def in_pixels(places: Sequence[Place], scene: np.ndarray, area: np.ndarray) -> np.ndarray:
    """Rounded, so that a 32 × 32 box at any offset is no larger than 32²."""
    return np.round(area * np.array([place.pixels_per_unit for place in places])[scene], 6)


def true_areas(
    places: Sequence[Place], scene: np.ndarray, area: np.ndarray, centroid: np.ndarray
) -> np.ndarray:
    """In m², or px² without a CRS."""
    areas = in_pixels(places, scene, area)
    for frame, rows in by_frame(places, scene):
        if frame.crs is not None:
            areas[rows] = area[rows] * square_metres_per_unit(frame, centroid[rows])
    return areas


def true_steps(places: Sequence[Place], scene: np.ndarray, centroid: np.ndarray) -> np.ndarray:
    """For each object, the matrix that turns a step near it into metres, or pixels without a CRS."""
    steps = np.sqrt([place.pixels_per_unit for place in places])[scene, None, None] * np.eye(2)
    for frame, rows in by_frame(places, scene):
        if frame.crs is not None:
            steps[rows] = metres_per_step(frame, centroid[rows])
    return steps


def ground_km2(place: Place) -> float | None:
    if place.frame.crs is None or place.ground.box == EVERYWHERE:
        return None
    assert place.ground.outline is not None
    return float(areas_km2(place.ground.outline, place.frame)[0])


def areas_km2(shapes: Shapes, frame: Frame) -> np.ndarray:
    """The map's scale changes over a large area, so each ring is summed as a fan of triangles."""
    if not len(shapes.xy):
        return np.zeros(len(shapes))
    ring = np.repeat(np.arange(len(shapes.ring_starts) - 1), np.diff(shapes.ring_starts))
    hubs = shapes.xy[shapes.ring_starts[ring]]
    spokes = shapes.xy - hubs  # a ring's first and last are zero, so no triangle joins two rings
    triangles = (spokes[:-1, 0] * spokes[1:, 1] - spokes[:-1, 1] * spokes[1:, 0]) / 2
    # The mean over the middles of a triangle's sides is exact for a scale that is quadratic.
    middles = np.concatenate([hubs + spokes / 2, hubs[:-1] + (spokes[:-1] + spokes[1:]) / 2])
    on_spoke, on_rim = np.split(square_metres_per_unit(frame, middles), [len(spokes)])
    areas = triangles * (on_spoke[:-1] + on_spoke[1:] + on_rim) / 3 * measure(shapes).ring_signs[ring[:-1]]
    owners = np.repeat(np.arange(len(shapes)), np.diff(shapes.vertex_starts))
    return np.bincount(owners[:-1], areas, len(shapes)) / 1e6
