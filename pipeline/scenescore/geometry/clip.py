"""Clipping shapes to a scene's valid area."""

from dataclasses import dataclass, replace
from typing import Any

import numpy as np

from scenescore.geometry.edge_index import INTRICATE, edge_bounds, edges_of, index_edges
from scenescore.geometry.geos import from_geos, to_geos
from scenescore.geometry.grouping import run_starts
from scenescore.geometry.measure import box_areas, measure
from scenescore.geometry.polygons import (
    Shapes,
    concat_shapes,
    no_shapes,
    slice_shapes,
    starts_of,
    with_replaced,
)
from scenescore.geometry.rtree import intersecting_pairs
from scenescore.geometry.valid_area import EVERYWHERE, ValidArea, polygons_of, valid_geos

_FEW_VERTICES = 200
_FEW_PARTS = 16
_MANY_RINGS = 1000
_EDGE_PIECES = 2000
_NO_BOXES = np.empty((0, 4))
_SLIVER = 1e-6  # a smaller share is rounding error from a shape that only touches the area


@dataclass(frozen=True)
class Clipped:
    kept: np.ndarray  # the positions of the shapes that have a part in the valid area
    shapes: Shapes  # those parts
    share: np.ndarray  # the share of each shape's area that is kept


def clip(shapes: Shapes, scene_starts: np.ndarray, valid_areas: list[ValidArea]) -> Clipped:
    """Clip each scene's shapes to its valid area. Only those that cross its edge go through GEOS."""
    untouched = Clipped(np.arange(len(shapes)), shapes, np.ones(len(shapes)))
    if all(valid_area.box == EVERYWHERE and valid_area.shape is None for valid_area in valid_areas):
        return untouched
    shapes = shapes.as_floats()
    with_porous = set(np.searchsorted(scene_starts, np.flatnonzero(_is_porous(shapes)), "right") - 1)
    valid_areas = [
        replace(valid_area, shape=valid_area.outline)
        if scene in with_porous and valid_area.shape is None
        else valid_area
        for scene, valid_area in enumerate(valid_areas)
    ]
    boxes = np.array(
        [valid_area.box if valid_area.shape is None else EVERYWHERE for valid_area in valid_areas], np.float64
    )
    boxes, bounds = np.repeat(boxes, np.diff(scene_starts), axis=0), shapes.bounds
    inside = np.all((bounds[:, :2] >= boxes[:, :2]) & (bounds[:, 2:] <= boxes[:, 2:]), axis=1)
    at_edge = np.flatnonzero(~inside)
    crossing, pieces = [at_edge], [_cut_to_boxes(shapes.take(at_edge), boxes[at_edge])]
    for valid_area, first, end in zip(valid_areas, scene_starts, scene_starts[1:], strict=False):
        if valid_area.shape is not None and end > first:
            inside[first:end], at_edge, cut = _cut_to_shape(slice_shapes(shapes, first, end), valid_area)
            crossing.append(at_edge + first)
            pieces.append(cut)
    if inside.all():
        return untouched

    at_edge, cut = np.concatenate(crossing), concat_shapes(pieces)
    whole, left = measure(shapes.take(at_edge)).area, measure(cut).area
    box_sizes = box_areas(np.array([valid_area.box for valid_area in valid_areas], np.float64))
    scene = np.searchsorted(scene_starts, at_edge, "right") - 1
    remains = left > _SLIVER * np.minimum(whole, box_sizes[scene])
    share, source = inside.astype(np.float64), np.arange(len(shapes))
    share[at_edge[remains]] = left[remains] / whole[remains]
    source[at_edge] = len(shapes) + np.arange(len(at_edge))
    kept = np.flatnonzero(share)
    return Clipped(kept, concat_shapes([shapes, cut]).take(source[kept]), share[kept])


def intersections(shapes: Shapes, area: Any) -> Shapes:
    """Intersect each shape with one GEOS geometry, which is first cut down to the shapes' neighbourhood."""
    import shapely

    geometries, bounds = valid_geos(shapes), shapes.bounds
    rest = np.arange(len(shapes))
    if shapely.get_num_geometries(area) > _FEW_PARTS:
        simple, near = _small_parts_near(bounds, from_geos(np.array([area])))
        geometries[simple], rest = shapely.intersection(geometries[simple], to_geos(near)), rest[~simple]
    groups = [(rest, area)] if len(rest) else []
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


def _small_parts_near(bounds: np.ndarray, area: Shapes) -> tuple[np.ndarray, Shapes]:
    """Which boxes reach only parts of the area that have few vertices in all, and those parts for each."""
    parts = _parts(area)
    box, part = intersecting_pairs(bounds, parts.bounds)
    simple = np.bincount(box, np.diff(parts.vertex_starts)[part], len(bounds)) <= _FEW_VERTICES
    near, counts = parts.take(part[simple[box]]), np.bincount(box, minlength=len(bounds))[simple]
    return simple, Shapes(near.xy, near.ring_starts, near.part_starts, starts_of(counts))


def _cut_to_boxes(shapes: Shapes, boxes: np.ndarray) -> Shapes:
    owner = np.repeat(np.arange(len(shapes)), np.diff(shapes.vertex_starts))
    clamped = shapes.with_xy(shapes.xy.clip(boxes[owner, :2], boxes[owner, 2:]))
    others = np.flatnonzero(~measure(shapes).is_box & (box_areas(clamped.bounds) > 0))
    if not len(others):
        return clamped
    import shapely

    cut = shapely.intersection(valid_geos(shapes.take(others)), shapely.box(*boxes[others].T))
    return with_replaced(clamped, others, from_geos(cut))


def _cut_to_shape(shapes: Shapes, valid_area: ValidArea) -> tuple[np.ndarray, np.ndarray, Shapes]:
    """The shapes wholly in the valid area, those that may cross its edge, and their clipped parts."""
    import shapely

    assert valid_area.shape is not None
    plain, specks = (
        (valid_area.shape, no_shapes()) if valid_area.excluded else _without_specks(valid_area.shape)
    )
    if len(plain.xy) >= INTRICATE and shapes.extent:
        plain = index_edges(plain).part_around([shapes.extent])
    area = valid_geos(plain)[0]
    if valid_area.excluded:
        area = _around(shapes.bounds) - area
    if area.is_empty:
        return np.zeros(len(shapes), bool), np.empty(0, np.int64), slice_shapes(shapes, 0, 0)
    # The edge is split into short pieces, since the bounds of a long slanted one would cover half the scene.
    is_porous = _is_porous(shapes)
    count = _EDGE_PIECES if is_porous.any() else min(len(shapes), _EDGE_PIECES)
    edge = from_geos(np.array([area.segmentize(area.length / count)]))
    edge_boxes = edge_bounds(edge, edges_of(edge))
    at_edge = np.unique(intersecting_pairs(shapes.bounds, edge_boxes)[0])
    shapely.prepare(area)
    inside = shapely.contains_xy(area, shapes.xy[shapes.vertex_starts[:-1]])
    # A shape that is only near the edge stays as it is, whichever shapes it is clipped with.
    crosses, solid = np.ones(len(at_edge), bool), ~is_porous[at_edge]
    near = valid_geos(shapes.take(at_edge[solid]))
    crosses[solid] = shapely.intersects(area, near) & ~shapely.contains_properly(area, near)
    at_edge = at_edge[crosses]
    inside[at_edge] = False
    porous = is_porous[at_edge]
    pieces = [_cut_porous(slice_shapes(shapes, i, i + 1), area, edge_boxes) for i in at_edge[porous]]
    cut = concat_shapes([intersections(shapes.take(at_edge[~porous]), area), *pieces])
    at_edge = np.append(at_edge[~porous], at_edge[porous])
    if not len(specks):
        return inside, at_edge, cut
    speckled = np.unique(intersecting_pairs(shapes.bounds, specks.bounds)[0])
    speckled = speckled[inside[speckled]]
    inside[speckled] = False
    return inside, np.append(at_edge, speckled), _minus(concat_shapes([cut, shapes.take(speckled)]), specks)


def _is_porous(shapes: Shapes) -> np.ndarray:
    return np.diff(shapes.part_starts[shapes.shape_starts]) > _MANY_RINGS


def _cut_porous(shape: Shapes, area: Any, edge_boxes: np.ndarray) -> Shapes:
    """GEOS takes minutes over a million holes, so it gets only those near the area's edge."""
    import shapely

    plain, holes = _without_specks(shape, edge_boxes)
    cut = intersections(plain, area)
    parts = _parts(cut)
    first = holes.ring_starts[:-1]
    # An edge's midpoint, as a corner may touch another ring.
    points = (holes.xy[first] + holes.xy[first + 1]) / 2
    hole, part = intersecting_pairs(np.hstack([points, points]), parts.bounds)
    shapely.prepare(geometries := to_geos(parts))
    held = shapely.intersects_xy(geometries[part], points[hole])
    owners = np.append(np.repeat(np.arange(len(parts)), np.diff(cut.part_starts)), part[held])
    rings = concat_shapes([_rings(cut), holes.take(hole[held])]).take(np.argsort(owners, kind="stable"))
    return Shapes(rings.xy, rings.ring_starts, starts_of(np.bincount(owners)), cut.shape_starts)


def _parts(shapes: Shapes) -> Shapes:
    return Shapes(shapes.xy, shapes.ring_starts, shapes.part_starts, np.arange(len(shapes.part_starts)))


def _rings(shapes: Shapes) -> Shapes:
    each = np.arange(len(shapes.ring_starts))
    return Shapes(shapes.xy, shapes.ring_starts, each, each)


def _without_specks(shape: Shapes, spared: np.ndarray = _NO_BOXES) -> tuple[Shapes, Shapes]:
    """One shape with its small holes filled, and those holes. Scattered nodata makes millions of them.

    A hole that intersects one of the `spared` boxes is not filled.
    """
    rings, shells = _rings(shape), shape.part_starts[:-1]
    is_speck = np.diff(shape.ring_starts) <= _FEW_VERTICES
    is_speck[shells] = False
    if not is_speck.any():
        return shape, no_shapes()
    corners = shape.xy[shape.ring_starts[shells]]
    islands = np.hstack([corners, corners])  # a hole with an island in it must stay
    is_speck[intersecting_pairs(rings.bounds, np.vstack([islands, spared]))[0]] = False
    rest = rings.take(~is_speck)
    part_starts = starts_of(~is_speck)[shape.part_starts]
    return Shapes(rest.xy, rest.ring_starts, part_starts, shape.shape_starts), rings.take(is_speck)


def _minus(shapes: Shapes, specks: Shapes) -> Shapes:
    import shapely

    shape, speck = intersecting_pairs(shapes.bounds, specks.bounds)
    starts, near = run_starts(shape), specks.take(speck)
    holes = Shapes(near.xy, near.ring_starts, near.part_starts, starts)
    touched = shape[starts[:-1]]
    return with_replaced(
        shapes, touched, from_geos(shapely.difference(valid_geos(shapes.take(touched)), valid_geos(holes)))
    )


def _around(bounds: np.ndarray) -> Any:
    """A rectangle that holds all the bounds, with room to spare."""
    import shapely

    low, high = bounds[:, :2].min(axis=0), bounds[:, 2:].max(axis=0)
    room = (high - low).max() / 64 or 1.0
    return shapely.box(*(low - room), *(high + room))
