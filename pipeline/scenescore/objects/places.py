"""Where each scene lies, and how large things are there."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from itertools import groupby

import numpy as np

from scenescore.grid.frame import Frame
from scenescore.grid.shapes import Shapes
from scenescore.objects.ground import EVERYWHERE, Ground
from scenescore.objects.measure import measure, metres_per_step, square_metres_per_unit


@dataclass(frozen=True)
class Place:
    frame: Frame  # the prediction's
    ground: Ground
    pixels_per_unit: float  # of area; NaN where nothing gives a pixel's size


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
    """Part by part, since the parts of an area may lie far apart."""
    each = np.arange(len(shapes.part_starts))
    parts = measure(Shapes(shapes.xy, shapes.ring_starts, shapes.part_starts, each))
    areas = parts.area * square_metres_per_unit(frame, parts.centroid) if len(parts.area) else parts.area
    owners = np.repeat(np.arange(len(shapes)), np.diff(shapes.shape_starts))
    return np.bincount(owners, areas, len(shapes)) / 1e6
