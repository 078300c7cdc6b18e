"""Each scene's coordinates and valid area, and true sizes there."""

from collections import defaultdict
from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from itertools import groupby

import numpy as np

from scenescore.geometry.grid import Georef
from scenescore.geometry.measure import areas_km2, metres_per_step, square_metres_per_unit
from scenescore.geometry.reproject import metres_per_unit
from scenescore.geometry.valid_area import EVERYWHERE, ValidArea

_EVERYWHERE = ValidArea()
_ROWS_RUN_DOWN = np.diag([1.0, -1.0])


@dataclass(frozen=True)
class SceneGeometry:
    georef: Georef  # the prediction's
    valid_area: ValidArea
    pixels_per_unit: float  # of area; NaN where nothing gives a pixel's size
    meridian: float | None = None  # the middle of a scene without a grid, on a map that repeats
    # Only where the prediction has nodata: the grid inside `aoi` and outside `ignore`, if those are polygons.
    with_nodata: ValidArea | None = None
    # Only where `valid_area` ends at a mosaic's seams: the same with what lies beyond, to cut shapes to.
    across_seams: ValidArea | None = None
    has_nodata: bool = False  # whether rasters take pixels out of the valid area

    def without_areas(self) -> "SceneGeometry":
        """All that matching needs. The areas may have millions of vertices."""
        return SceneGeometry(self.georef, _EVERYWHERE, self.pixels_per_unit, self.meridian)


def by_georef(scene_geometries: Sequence[SceneGeometry], scene: np.ndarray) -> Iterator[tuple[Georef, slice]]:
    """The runs of objects that share a georef, given each object's scene in rising order."""
    last, start = 0, 0
    for georef, run in groupby(scene_geometry.georef for scene_geometry in scene_geometries):
        last += sum(1 for _ in run)
        end = int(np.searchsorted(scene, scene.dtype.type(last)))
        if end > start:
            yield georef, slice(start, end)
        start = end


def in_pixels(scene_geometries: Sequence[SceneGeometry], scene: np.ndarray, area: np.ndarray) -> np.ndarray:
    """Rounded, so that a 32 × 32 box at any offset is no larger than 32²."""
    return np.round(area * _pixels_per_unit(scene_geometries)[scene], 6)


def true_areas(
    scene_geometries: Sequence[SceneGeometry], scene: np.ndarray, area: np.ndarray, centroid: np.ndarray
) -> np.ndarray:
    """In m², or px² without a CRS."""
    areas = in_pixels(scene_geometries, scene, area)
    for georef, rows in by_georef(scene_geometries, scene):
        if georef.crs is not None:
            areas[rows] = area[rows] * square_metres_per_unit(georef, centroid[rows])
    return areas


def true_steps(
    scene_geometries: Sequence[SceneGeometry], scene: np.ndarray, centroid: np.ndarray
) -> np.ndarray:
    """For each object, the matrix that turns a step near it into metres, or pixels without a CRS."""
    scales = np.sqrt(_pixels_per_unit(scene_geometries))
    steps = (scales[:, None, None] * np.eye(2)).take(scene, axis=0)
    for georef, rows in by_georef(scene_geometries, scene):
        if georef.crs is not None:
            steps[rows] = metres_per_step(georef, centroid[rows])
    return steps


def valid_area_km2(scene_geometry: SceneGeometry) -> float | None:
    if scene_geometry.georef.crs is None or scene_geometry.valid_area.box == EVERYWHERE:
        return None
    assert scene_geometry.valid_area.outline is not None
    return float(areas_km2(scene_geometry.valid_area.outline, scene_geometry.georef)[0])


def east_north_steps(scene_geometries: Sequence[SceneGeometry], points: np.ndarray) -> np.ndarray:
    """At a point of each scene, the matrix that turns a step into metres east and north.

    Without a CRS it gives pixels to the right and up, whereas `true_steps`, which is for lengths, leaves the
    rows running down.
    """
    transforms = np.array([geometry.georef.transform for geometry in scene_geometries]).reshape(-1, 2, 3)
    linear = transforms[..., :2]
    on_map = np.einsum("nij,nj->ni", linear, points) + transforms[..., 2]
    steps = np.sqrt(_pixels_per_unit(scene_geometries))[:, None, None] * _ROWS_RUN_DOWN
    by_crs = defaultdict(list)
    for row, scene_geometry in enumerate(scene_geometries):
        by_crs[scene_geometry.georef.crs].append(row)
    for crs, rows in by_crs.items():
        if crs is not None:
            steps[rows] = metres_per_unit(Georef(crs), on_map[rows]) @ linear[rows]
    return steps


def _pixels_per_unit(scene_geometries: Sequence[SceneGeometry]) -> np.ndarray:
    return np.array([geometry.pixels_per_unit for geometry in scene_geometries])
