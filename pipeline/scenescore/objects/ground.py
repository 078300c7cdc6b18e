"""Scored ground as geometry, and what it leaves of each shape."""

from dataclasses import dataclass
from typing import Any

import numpy as np

from scenescore.grid.frame import Frame, Grid, move, same_crs
from scenescore.grid.geos import from_geos, to_geos
from scenescore.grid.shapes import Bounds, Shapes, box_shapes, concat_shapes
from scenescore.objects.index import meeting_pairs
from scenescore.objects.measure import box_areas, measure

EVERYWHERE: Bounds = (-np.inf, -np.inf, np.inf, np.inf)

_EDGE_STEPS = 256  # enough for a scene's edge to follow a reprojection
_FEW_VERTICES = 200
_SLIVER = 1e-6  # a smaller share is the rounding of a shape that only touches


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


@dataclass(frozen=True)
class Clipped:
    kept: np.ndarray  # the positions of the shapes that have a part on scored ground
    shapes: Shapes  # those parts
    share: np.ndarray  # of each one's area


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

    area = None if ground.outline is None else _geometry(ground.outline)
    if aoi is not None:
        area = union(aoi) if area is None else _geometry(from_geos(np.array([area & union(aoi)])))
    if area is None:
        assert ignore is not None
        return Ground(shape=from_geos(np.array([union(ignore)])), excluded=True)
    shape = from_geos(np.array([shapely.difference(area, union(ignore)) if ignore else area]))
    return Ground(shape.extent or (0.0, 0.0, 0.0, 0.0), shape)


def union(shapes: Shapes) -> Any:
    import shapely

    return shapely.union_all(_valid(to_geos(shapes)))


def clip(shapes: Shapes, scene_starts: np.ndarray, grounds: list[Ground]) -> Clipped:
    """Cut each scene's shapes to its ground. Only those that cross its edge go through GEOS."""
    boxes = np.array([ground.box if ground.shape is None else EVERYWHERE for ground in grounds], np.float64)
    boxes, bounds = np.repeat(boxes, np.diff(scene_starts), axis=0), shapes.bounds
    inside = ((bounds[:, :2] >= boxes[:, :2]) & (bounds[:, 2:] <= boxes[:, 2:])).all(axis=1)
    at_edge = np.flatnonzero(~inside)
    crossing, pieces = [at_edge], [_cut_to_boxes(shapes.take(at_edge), boxes[at_edge])]
    for ground, first, end in zip(grounds, scene_starts, scene_starts[1:], strict=False):
        if ground.shape is not None and end > first:
            inside[first:end], at_edge, cut = _cut_to_shape(span(shapes, first, end), ground)
            crossing.append(at_edge + first)
            pieces.append(cut)
    if inside.all():
        return Clipped(np.arange(len(shapes)), shapes, np.ones(len(shapes)))

    at_edge, cut = np.concatenate(crossing), concat_shapes(pieces)
    whole, left = measure(shapes.take(at_edge)).area, measure(cut).area
    ground_areas = box_areas(np.array([ground.box for ground in grounds], np.float64))
    scene = np.searchsorted(scene_starts, at_edge, "right") - 1
    remains = left > _SLIVER * np.minimum(whole, ground_areas[scene])
    share, source = inside.astype(np.float64), np.arange(len(shapes))
    share[at_edge[remains]] = left[remains] / whole[remains]
    source[at_edge] = len(shapes) + np.arange(len(at_edge))
    kept = np.flatnonzero(share)
    return Clipped(kept, concat_shapes([shapes, cut]).take(source[kept]), share[kept])


def span(shapes: Shapes, first: int, end: int) -> Shapes:
    """Consecutive shapes, sharing their vertices with the whole."""
    parts = shapes.shape_starts[first : end + 1]
    rings = shapes.part_starts[parts[0] : parts[-1] + 1]
    vertices = shapes.ring_starts[rings[0] : rings[-1] + 1]
    return Shapes(
        shapes.xy[vertices[0] : vertices[-1]], vertices - vertices[0], rings - rings[0], parts - parts[0]
    )


def intersections(shapes: Shapes, area: Any) -> Shapes:
    """Each shape's part of one GEOS geometry, which is cut down to their neighbourhood first."""
    import shapely

    geometries, bounds = _valid(to_geos(shapes)), shapes.bounds
    groups = [(np.arange(len(shapes)), area)] if len(shapes) else []
    while groups:
        members, area = groups.pop()
        if len(members) <= 4 or shapely.get_num_coordinates(area) <= _FEW_VERTICES:
            geometries[members] = shapely.intersection(geometries[members], area)
            continue
        centres = bounds[members, :2] + bounds[members, 2:]
        along = np.argsort(centres[:, np.argmax(np.ptp(centres, axis=0))], kind="stable")
        for half in np.array_split(members[along], 2):
            around = _around(bounds[half])
            groups.append((half, to_geos(from_geos(np.array([area & around])))[0]))
    return from_geos(geometries)


def _cut_to_boxes(shapes: Shapes, boxes: np.ndarray) -> Shapes:
    owner = np.repeat(np.arange(len(shapes)), np.diff(shapes.vertex_starts))
    clamped = shapes.with_xy(shapes.xy.clip(boxes[owner, :2], boxes[owner, 2:]))
    others = np.flatnonzero(~measure(shapes).is_box & (box_areas(clamped.bounds) > 0))
    if not len(others):
        return clamped
    import shapely

    cut = shapely.intersection(_valid(to_geos(shapes.take(others))), shapely.box(*boxes[others].T))
    source = np.arange(len(shapes))
    source[others] = len(shapes) + np.arange(len(others))
    return concat_shapes([clamped, from_geos(cut)]).take(source)


def _cut_to_shape(shapes: Shapes, ground: Ground) -> tuple[np.ndarray, np.ndarray, Shapes]:
    """Which shapes are wholly on the ground, which may cross its edge, and what is left of those."""
    import shapely

    assert ground.shape is not None
    area = _geometry(ground.shape)
    if ground.excluded:
        area = _around(shapes.bounds) - area
    if area.is_empty:
        return np.zeros(len(shapes), bool), np.empty(0, np.int64), span(shapes, 0, 0)
    # A long slanted edge has bounds that hold half the scene.
    edge = from_geos(np.array([area.segmentize(area.length / 2000)]))
    starts = np.delete(np.arange(len(edge.xy)), edge.ring_starts[1:] - 1)
    ends = edge.xy[starts], edge.xy[starts + 1]
    at_edge = np.unique(meeting_pairs(shapes.bounds, np.hstack([np.minimum(*ends), np.maximum(*ends)]))[0])
    shapely.prepare(area)
    inside = shapely.contains_xy(area, shapes.xy[shapes.vertex_starts[:-1]])
    inside[at_edge] = False
    return inside, at_edge, intersections(shapes.take(at_edge), area)


def _around(bounds: np.ndarray) -> Any:
    """A rectangle that holds all the bounds, with room to spare."""
    import shapely

    low, high = bounds[:, :2].min(axis=0), bounds[:, 2:].max(axis=0)
    room = (high - low).max() / 64 or 1.0
    return shapely.box(*(low - room), *(high + room))


def _geometry(shape: Shapes) -> Any:
    return _valid(to_geos(shape))[0]


def _valid(geometries: np.ndarray) -> np.ndarray:
    """Rings that touch may cross by a rounding error once they are moved, and GEOS would refuse them."""
    import shapely

    broken = ~shapely.is_valid(geometries)
    geometries[broken] = shapely.make_valid(geometries[broken], method="structure", keep_collapsed=False)
    return geometries
