"""The valid area of a scene, which is the part of it that is scored, as geometry."""

from dataclasses import dataclass
from typing import Any

import numpy as np

from scenescore.geometry.crs import same_crs
from scenescore.geometry.geos import from_geos, to_geos
from scenescore.geometry.grid import Georef, Grid
from scenescore.geometry.polygons import Bounds, Shapes, box_shapes
from scenescore.geometry.reproject import reproject

EVERYWHERE: Bounds = (-np.inf, -np.inf, np.inf, np.inf)

_EDGE_STEPS = 256  # enough for a scene's edge to follow a reprojection


@dataclass(frozen=True)
class ValidArea:
    """The part of a scene that is scored, in the scene's coordinates."""

    box: Bounds = EVERYWHERE
    shape: Shapes | None = None  # one shape, if the valid area is not the whole box
    excluded: bool = False  # the scene has no extent, and everything outside `shape` is valid

    @property
    def outline(self) -> Shapes | None:
        """The valid area as one shape, or None if the scene has no extent."""
        if self.box == EVERYWHERE:
            return None
        return box_shapes(np.array(self.box)) if self.shape is None else self.shape


def into_georef(shapes: Shapes, grid: Grid, georef: Georef) -> Shapes:
    """Reproject shapes from a grid's pixels, without letting the antimeridian split them."""
    if georef == grid.georef:
        return shapes
    ((x, y),) = reproject(np.array([[grid.width / 2, grid.height / 2]]), grid.georef, georef)
    return shapes.with_xy(reproject(shapes.xy, grid.georef, georef, (x, y, x, y)))


def grid_valid_area(grid: Grid, lost: Shapes | None, georef: Georef) -> ValidArea:
    """The area of a grid without its `lost` pixels."""
    if georef == grid.georef and not lost:
        return ValidArea(grid.window.bounds)
    shape, straight = box_shapes(np.array(grid.window.bounds)), same_crs(grid.georef.crs, georef.crs)
    if lost or not straight:
        import shapely

        area = to_geos(shape)[0]
        if lost:
            area = area.difference(shapely.multipolygons(to_geos(lost)))
        if not straight:
            area = area.segmentize(max(grid.height, grid.width) / _EDGE_STEPS)
        shape = from_geos(np.array([area]))
    shape = into_georef(shape, grid, georef)
    box = shape.extent or (0.0, 0.0, 0.0, 0.0)
    upright = not any(transform[1] or transform[3] for transform in (grid.georef.transform, georef.transform))
    return ValidArea(box, None if upright and straight and not lost else shape)


def narrowed(valid_area: ValidArea, aoi: Shapes | None, ignore: Shapes | None) -> ValidArea:
    """The part of the valid area that is inside `aoi` and outside `ignore`."""
    if aoi is None and not ignore:
        return valid_area
    import shapely

    area = None if valid_area.outline is None else valid_geos(valid_area.outline)[0]
    if aoi is not None:
        area = union(aoi) if area is None else polygons_of(area & union(aoi))
    if area is None:
        assert ignore is not None
        return ValidArea(shape=from_geos(np.array([union(ignore)])), excluded=True)
    shape = from_geos(np.array([shapely.difference(area, union(ignore)) if ignore else area]))
    return ValidArea(shape.extent or (0.0, 0.0, 0.0, 0.0), shape)


def union(shapes: Shapes) -> Any:
    import shapely

    geometries = valid_geos(shapes)
    return geometries[0] if len(shapes) == 1 else shapely.union_all(geometries)


def polygons_of(geometry: Any) -> Any:
    """Without the lines and points that an intersection leaves where shapes touch."""
    return to_geos(from_geos(np.array([geometry])))[0]


def valid_geos(shapes: Shapes) -> np.ndarray:
    """Shapes as valid GEOS geometries.

    Rings that touched may cross by a rounding error after a reprojection.
    """
    import shapely

    geometries = to_geos(shapes)
    broken = ~shapely.is_valid(geometries)
    geometries[broken] = shapely.make_valid(geometries[broken], method="structure", keep_collapsed=False)
    return geometries
