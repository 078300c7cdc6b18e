"""What scored ground leaves of each shape."""

from dataclasses import dataclass
from typing import Any

import numpy as np

from scenescore.grid.geos import from_geos
from scenescore.grid.shapes import Shapes, concat_shapes, no_shapes, starts_of
from scenescore.objects.batch import span
from scenescore.objects.ground import EVERYWHERE, Ground, polygons_of, valid_geos
from scenescore.objects.grouping import run_starts
from scenescore.objects.index import meeting_pairs
from scenescore.objects.measure import box_areas, measure

_FEW_VERTICES = 200
_SLIVER = 1e-6  # a smaller share is the rounding of a shape that only touches


@dataclass(frozen=True)
class Clipped:
    kept: np.ndarray  # the positions of the shapes that have a part on scored ground
    shapes: Shapes  # those parts
    share: np.ndarray  # of each one's area


def clip(shapes: Shapes, scene_starts: np.ndarray, grounds: list[Ground]) -> Clipped:
    """Cut each scene's shapes to its ground. Only those that cross its edge go through GEOS."""
    untouched = Clipped(np.arange(len(shapes)), shapes, np.ones(len(shapes)))
    if all(ground.box == EVERYWHERE and ground.shape is None for ground in grounds):
        return untouched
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
        return untouched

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


def intersections(shapes: Shapes, area: Any) -> Shapes:
    """Each shape's part of one GEOS geometry, which is cut down to their neighbourhood first."""
    import shapely

    geometries, bounds = valid_geos(shapes), shapes.bounds
    groups = [(np.arange(len(shapes)), area)] if len(shapes) else []
    while groups:
        members, area = groups.pop()
        if len(members) <= 4 or shapely.get_num_coordinates(area) <= _FEW_VERTICES:
            geometries[members] = shapely.intersection(geometries[members], area)
            continue
        centres = bounds[members, :2] + bounds[members, 2:]
        along = np.argsort(centres[:, np.argmax(np.ptp(centres, axis=0))], kind="stable")
        for half in np.array_split(members[along], 2):
            groups.append((half, polygons_of(area & _around(bounds[half]))))
    return from_geos(geometries)


def _cut_to_boxes(shapes: Shapes, boxes: np.ndarray) -> Shapes:
    owner = np.repeat(np.arange(len(shapes)), np.diff(shapes.vertex_starts))
    clamped = shapes.with_xy(shapes.xy.clip(boxes[owner, :2], boxes[owner, 2:]))
    others = np.flatnonzero(~measure(shapes).is_box & (box_areas(clamped.bounds) > 0))
    if not len(others):
        return clamped
    import shapely

    cut = shapely.intersection(valid_geos(shapes.take(others)), shapely.box(*boxes[others].T))
    return _replaced(clamped, others, from_geos(cut))


def _cut_to_shape(shapes: Shapes, ground: Ground) -> tuple[np.ndarray, np.ndarray, Shapes]:
    """Which shapes are wholly on the ground, which may cross its edge, and what is left of those."""
    import shapely

    assert ground.shape is not None
    plain, specks = (ground.shape, no_shapes()) if ground.excluded else _without_specks(ground.shape)
    area = valid_geos(plain)[0]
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
    cut = intersections(shapes.take(at_edge), area)
    if not len(specks):
        return inside, at_edge, cut
    speckled = np.unique(meeting_pairs(shapes.bounds, specks.bounds)[0])
    speckled = speckled[inside[speckled]]
    inside[speckled] = False
    return inside, np.append(at_edge, speckled), _minus(concat_shapes([cut, shapes.take(speckled)]), specks)


def _without_specks(ground: Shapes) -> tuple[Shapes, Shapes]:
    """The ground with its small holes filled, and those holes. Scattered nodata makes them by the million."""
    each = np.arange(len(ground.ring_starts))
    rings, shells = Shapes(ground.xy, ground.ring_starts, each, each), ground.part_starts[:-1]
    is_speck = np.diff(ground.ring_starts) <= _FEW_VERTICES
    is_speck[shells] = False
    if not is_speck.any():
        return ground, no_shapes()
    corners = ground.xy[ground.ring_starts[shells]]
    is_speck[meeting_pairs(rings.bounds, np.hstack([corners, corners]))[0]] = False  # it may hold an island
    rest = rings.take(~is_speck)
    part_starts = starts_of(~is_speck)[ground.part_starts]
    return Shapes(rest.xy, rest.ring_starts, part_starts, ground.shape_starts), rings.take(is_speck)


def _minus(shapes: Shapes, specks: Shapes) -> Shapes:
    import shapely

    shape, speck = meeting_pairs(shapes.bounds, specks.bounds)
    starts, near = run_starts(shape), specks.take(speck)
    holes = Shapes(near.xy, near.ring_starts, near.part_starts, starts)
    touched = shape[starts[:-1]]
    return _replaced(
        shapes, touched, from_geos(shapely.difference(valid_geos(shapes.take(touched)), valid_geos(holes)))
    )


def _replaced(shapes: Shapes, which: np.ndarray, others: Shapes) -> Shapes:
    source = np.arange(len(shapes))
    source[which] = len(shapes) + np.arange(len(which))
    return concat_shapes([shapes, others]).take(source)


def _around(bounds: np.ndarray) -> Any:
    """A rectangle that holds all the bounds, with room to spare."""
    import shapely

    low, high = bounds[:, :2].min(axis=0), bounds[:, 2:].max(axis=0)
    room = (high - low).max() / 64 or 1.0
    return shapely.box(*(low - room), *(high + room))
