"""Scored ground as geometry."""

from dataclasses import dataclass
from typing import Any

import numpy as np

from scenescore.grid.frame import Frame, Grid, move, same_crs
from scenescore.grid.geos import from_geos, to_geos
from scenescore.grid.shapes import Bounds, Shapes, box_shapes

EVERYWHERE: Bounds = (-np.inf, -np.inf, np.inf, np.inf)

_EDGE_STEPS = 256  # enough for a scene's edge to follow a reprojection


@dataclass(frozen=True)
class Ground:
    """A scene's scored ground, in the scene's frame."""

    box: Bounds = EVERYWHERE
    shape: Shapes | None = None  # one shape, where the ground is not all of the box
    excluded: bool = False  # the ground has no end, and is everything but `shape`

    @property
    def outline(self) -> Shapes | None:
        """None when nothing says where the scene ends."""
        if self.box == EVERYWHERE:
            return None
        return box_shapes(np.array(self.box)) if self.shape is None else self.shape


def into_frame(shapes: Shapes, grid: Grid, frame: Frame) -> Shapes:
    """Shapes in a grid's pixels, moved so that the antimeridian doesn't tear them."""
    if frame == grid.frame:
        return shapes
    ((x, y),) = move(np.array([[grid.width / 2, grid.height / 2]]), grid.frame, frame)
    return shapes.with_xy(move(shapes.xy, grid.frame, frame, (x, y, x, y)))


def grid_ground(grid: Grid, lost: Shapes | None, frame: Frame) -> Ground:
    """A grid without the `lost` pixels."""
    if frame == grid.frame and not lost:
        return Ground(grid.window.bounds)
    shape, straight = box_shapes(np.array(grid.window.bounds)), same_crs(grid.frame.crs, frame.crs)
    if lost or not straight:
        import shapely

        area = to_geos(shape)[0]
        if lost:
            area = area.difference(shapely.multipolygons(to_geos(lost)))
        if not straight:
            area = area.segmentize(max(grid.height, grid.width) / _EDGE_STEPS)
        shape = from_geos(np.array([area]))
    shape = into_frame(shape, grid, frame)
    box = shape.extent or (0.0, 0.0, 0.0, 0.0)
    upright = not any(transform[1] or transform[3] for transform in (grid.frame.transform, frame.transform))
    return Ground(box, None if upright and straight and not lost else shape)


def narrowed(ground: Ground, aoi: Shapes | None, ignore: Shapes | None) -> Ground:
    """The part of the ground that is inside `aoi` and outside `ignore`."""
    if aoi is None and not ignore:
        return ground
    import shapely

    area = None if ground.outline is None else valid_geos(ground.outline)[0]
    if aoi is not None:
        area = union(aoi) if area is None else polygons_of(area & union(aoi))
    if area is None:
        assert ignore is not None
        return Ground(shape=from_geos(np.array([union(ignore)])), excluded=True)
    shape = from_geos(np.array([shapely.difference(area, union(ignore)) if ignore else area]))
    return Ground(shape.extent or (0.0, 0.0, 0.0, 0.0), shape)


def union(shapes: Shapes) -> Any:
    import shapely

    return shapely.union_all(valid_geos(shapes))


def polygons_of(geometry: Any) -> Any:
    """Without the lines and points that an intersection leaves where shapes touch."""
    return to_geos(from_geos(np.array([geometry])))[0]


def valid_geos(shapes: Shapes) -> np.ndarray:
    """Rings that touch may cross by a rounding error once they are moved, and GEOS would refuse them."""
    import shapely

    geometries = to_geos(shapes)
    broken = ~shapely.is_valid(geometries)
    geometries[broken] = shapely.make_valid(geometries[broken], method="structure", keep_collapsed=False)
    return geometries
