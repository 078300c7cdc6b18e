"""Joining the objects of one side that share a wall or overlap."""

from collections.abc import Sequence
from dataclasses import replace
from typing import NamedTuple

import numpy as np

from scenescore.config.schema import ObjectOptions
from scenescore.geometry.edge_index import edge_bounds, edges_of
from scenescore.geometry.geos import from_geos, to_geos
from scenescore.geometry.grouping import run_starts
from scenescore.geometry.measure import determinants, measure
from scenescore.geometry.overlap import OverlapTask, overlaps
from scenescore.geometry.polygons import Shapes, only_some, with_replaced
from scenescore.geometry.rtree import intersecting_pairs
from scenescore.geometry.valid_area import valid_geos
from scenescore.objects.matched import Kind
from scenescore.objects.matching import below
from scenescore.objects.objects import Objects
from scenescore.objects.pairs import MAX_PAIRS, MAX_PAIRS_PER_OBJECT, Reach
from scenescore.objects.places import SceneGeometry, in_pixels, true_areas, true_steps

# In metres, or pixels without a CRS. Six decimals of a degree move a wall by up to about this much.
WIDEST_GAP = 0.1
_SHORTEST_WALL = 5  # in gaps; rounding can turn a touch at a corner into a shorter one
_PAIRS_AT_ONCE = 10_000


class Touches(NamedTuple):
    """The pairs of objects that are to be joined."""

    first: np.ndarray
    second: np.ndarray
    is_loose: np.ndarray  # whether their walls may leave a sliver between them
    is_exact: np.ndarray  # whether they share a wall from vertex to vertex


def gap_margins(objects: Objects, scene_geometries: Sequence[SceneGeometry]) -> np.ndarray:
    """What to add to the objects' bounds, so that those of any two that touch intersect."""
    radius = Reach(WIDEST_GAP, true_steps(scene_geometries, objects.scene, objects.centroid)).radius
    return np.hstack([-radius, radius])


def find_touches(
    objects: Objects, options: ObjectOptions, scene_geometries: Sequence[SceneGeometry], as_masks: bool
) -> Touches:
    """The pairs of objects that share a wall or overlap.

    A pair has one scene and class, the same `iscrowd` or `difficult` flag, and scores on one side of
    `min_score`. Raises TooManyPairs past the limit.
    """
    margins, scene = gap_margins(objects, scene_geometries), objects.scene
    marks = objects.ignore_reason * np.isin(objects.ignore_reason, (Kind.CROWD, Kind.DIFFICULT))
    group = (objects.label.astype(np.int64) * len(Kind) + marks) * 2 + below(
        objects.scores, options.min_score
    )
    first, second = _near_pairs(objects.shapes.bounds + margins, np.arange(len(objects)), scene)
    alike = (group[first] == group[second]) & (objects.native_area[first] * objects.native_area[second] > 0)
    first, second = first[alike], second[alike]
    if not len(first):
        return Touches(first, second, np.zeros(0, bool), np.zeros(0, bool))

    metres, gaps = true_steps(scene_geometries, scene, objects.centroid), _gaps(objects, as_masks)
    packs = np.array_split(np.arange(len(first)), len(first) // _PAIRS_AT_ONCE + 1)
    found = (_shared_walls(objects, first[pack], second[pack], margins, metres, gaps) for pack in packs)
    walls, is_loose = map(np.concatenate, zip(*found, strict=True))
    touches = walls > _SHORTEST_WALL * gaps[first]
    is_exact, rest = touches & ~is_loose, np.flatnonzero(~touches)
    rest = rest[np.argsort(first[rest], kind="stable")]
    shared = overlaps(OverlapTask(objects.shapes, objects.shapes, first[rest], second[rest]))
    least = _SHORTEST_WALL * gaps[first[rest]] ** 2 / determinants(metres[first[rest]])
    smaller = np.minimum(objects.native_area[first[rest]], objects.native_area[second[rest]])
    touches[rest] = shared > np.minimum(least, smaller / 2)
    return Touches(first[touches], second[touches], is_loose[touches], is_exact[touches])


def dissolved(
    objects: Objects,
    cluster: np.ndarray,
    patch: np.ndarray,
    is_loose: np.ndarray,
    options: ObjectOptions,
    scene_geometries: Sequence[SceneGeometry],
    as_masks: bool,
) -> Objects:
    """An object for each cluster, in the place of its first member.

    `cluster` numbers each object's by its first member, and `patch` likewise the parts of it that exact
    walls connect. `is_loose` marks the objects beside a sliver.
    """
    order = np.argsort(cluster, kind="stable")
    starts = run_starts(cluster[order])
    joined = objects.take(order[starts[:-1]])
    if not len(rows := np.flatnonzero(np.diff(starts) > 1)):
        return objects

    def over_members(how: np.ufunc, values: np.ndarray) -> np.ndarray:
        return how.reduceat(values[order], starts[:-1])[rows]

    scene, firsts = joined.scene[rows], joined.take(rows)
    members = order[np.repeat(np.diff(starts) > 1, np.diff(starts))]
    members = members[np.lexsort((patch[members], cluster[members]))]
    outlines = _unions(objects.shapes.take(members), np.diff(starts)[rows], patch[members])
    loose = np.flatnonzero(over_members(np.logical_or, is_loose))
    in_gaps = true_steps(scene_geometries, scene, firsts.centroid) / _gaps(firsts, as_masks)[:, None, None]
    outlines[loose] = _closed(outlines[loose], firsts.centroid[loose], in_gaps[loose])
    shapes = from_geos(outlines)
    measures = measure(shapes)
    area = true_areas(scene_geometries, scene, measures.area, measures.centroid)
    outside = objects.native_area * (1 / np.where(objects.share > 0, objects.share, 0.5) - 1)
    reasons = np.select(
        [
            np.isin(firsts.ignore_reason, (Kind.CROWD, Kind.DIFFICULT)),
            over_members(np.logical_and, objects.ignore_reason == Kind.CUT_BY_EDGE),
            area < options.min_area,
        ],
        [firsts.ignore_reason, Kind.CUT_BY_EDGE, Kind.TOO_SMALL],
    )
    for name, values in {
        "scores": over_members(np.fmax, objects.scores),
        "native_area": measures.area,
        "area": area,
        "pixel_area": in_pixels(scene_geometries, scene, measures.area),
        "centroid": measures.centroid,
        "ignore_reason": reasons,
        "share": measures.area / (measures.area + over_members(np.add, outside)),
        "is_box": measures.is_box,
    }.items():
        getattr(joined, name)[rows] = values
    shapes = with_replaced(joined.shapes, rows, shapes)
    return replace(joined, shapes=shapes, uncut=only_some(shapes, np.zeros(len(shapes), bool)))


def _gaps(objects: Objects, as_masks: bool) -> np.ndarray:
    """The widest gap that each object bridges. Outlines of pixels that are a pixel apart stay apart."""
    pixel_side = np.sqrt(objects.area / np.where(objects.pixel_area > 0, objects.pixel_area, np.nan))
    return WIDEST_GAP * np.where(objects.traced | as_masks, np.fmin(pixel_side, 1), 1)


def _near_pairs(boxes: np.ndarray, owner: np.ndarray, scene: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """The boxes that intersect and have different owners, with the lower owner first."""
    most = MAX_PAIRS + MAX_PAIRS_PER_OBJECT * len(boxes)
    first, second = intersecting_pairs(boxes, boxes, scene, scene, most)
    kept = owner[first] < owner[second]
    return first[kept], second[kept]


def _shared_walls(
    objects: Objects,
    first: np.ndarray,
    second: np.ndarray,
    margins: np.ndarray,
    metres: np.ndarray,
    gaps: np.ndarray,
) -> tuple[np.ndarray, np.ndarray]:
    """How far each pair's outlines run within a gap of each other, and whether they ever part there."""
    rows = np.union1d(first, second)
    shapes = objects.shapes.take(rows)
    edges = edges_of(shapes)
    owner = rows[np.searchsorted(shapes.vertex_starts, edges, "right") - 1]
    ours, theirs = _near_pairs(edge_bounds(shapes, edges) + margins[owner], owner, objects.scene[owner])
    keys = first * len(objects) + second
    by_key, wanted = np.argsort(keys), owner[ours] * len(objects) + owner[theirs]
    pair = by_key[np.searchsorted(keys[by_key], wanted).clip(max=len(keys) - 1)]
    listed = keys[pair] == wanted
    pair, ours, theirs = pair[listed], edges[ours[listed]], edges[theirs[listed]]

    # The four ends as complex numbers, in gaps from the first.
    (a, b), (c, d) = (metres[first] / gaps[first, None, None])[pair].transpose(1, 2, 0)
    steps = (shapes.xy[vertex] - shapes.xy[ours] for vertex in (ours + 1, theirs, theirs + 1))
    end, other_start, other_end = (
        (a * x + b * y) + 1j * (c * x + d * y) for x, y in map(np.transpose, steps)
    )
    along = _length_beside(end, other_start, other_end)
    along += _length_beside(other_end - other_start, -other_start, end - other_start)
    # Rounded, so that the order in which the edges were found can't change a sum.
    along = np.round(along * 2**19)
    meet = (other_start == 0) | (other_start == end), (other_end == 0) | (other_end == end)
    is_loose = (along > _SHORTEST_WALL * 2**19) & ~(meet[0] & meet[1])
    is_loose |= (along > 0) & ~(meet[0] | meet[1])
    lengths = np.bincount(pair, along, len(first)) / 2**20 * gaps[first]
    return lengths, np.bincount(pair, is_loose, len(first)) > 0


def _length_beside(wall: np.ndarray, start: np.ndarray, end: np.ndarray) -> np.ndarray:
    """How much of each wall, which starts at 0, has the edge from `start` to `end` within 1 of its side."""
    length = np.abs(wall)
    turn = wall.conj() / np.where(length > 0, length, 1)
    start, step = start * turn, (end - start) * turn
    slope = np.where(np.abs(step.imag) > 1e-12, step.imag, 1e-12)
    enters, leaves = (
        (start.real + step.real * ((side - start.imag) / slope).clip(0, 1)).clip(0, length)
        for side in (-1, 1)
    )
    return np.abs(leaves - enters)


def _unions(shapes: Shapes, counts: np.ndarray, patch: np.ndarray) -> np.ndarray:
    """The union of each run of shapes, as GEOS geometries. Each patch lies in one run, and comes whole."""
    import shapely

    starts, run = run_starts(patch), np.repeat(np.arange(len(counts)), counts)[run_starts(patch)[:-1]]
    members = to_geos(shapes)
    patches = shapely.geometrycollections(members, indices=np.repeat(np.arange(len(run)), np.diff(starts)))
    joined = members[starts[:-1]]
    # Dropping the walls that two shapes share is several times quicker than an overlay. It is right only if
    # nothing else meets, and then the result is valid and has their area.
    for at in np.flatnonzero(np.diff(starts) > 1):
        try:
            joined[at] = shapely.coverage_union_all(patches[at])
        except shapely.errors.GEOSException:
            joined[at] = None
    is_right = shapely.is_valid(joined) & np.isclose(shapely.area(joined), shapely.area(patches), 1e-7, 0)
    again = np.repeat(~is_right, np.diff(starts))
    pieces = np.concatenate([joined[is_right], valid_geos(shapes.take(again))])
    runs = np.concatenate([run[is_right], np.repeat(run, np.diff(starts))[again]])
    order = np.argsort(runs, kind="stable")
    unions = shapely.geometrycollections(pieces[order], indices=runs[order])
    is_done = np.bincount(runs) == 1
    unions[is_done] = pieces[order][is_done[runs[order]]]
    unions[~is_done] = shapely.union_all(unions[~is_done, None], axis=1)
    return unions


def _closed(outlines: np.ndarray, origins: np.ndarray, in_gaps: np.ndarray) -> np.ndarray:
    """The outlines without their slivers. `in_gaps` turns a step near each one into gaps."""
    import shapely

    xy, owner = shapely.get_coordinates(outlines, return_index=True)
    local = shapely.set_coordinates(
        outlines.copy(), np.einsum("nij,nj->ni", in_gaps[owner], xy - origins[owner])
    )
    closed = shapely.buffer(shapely.buffer(local, 0.6, join_style="mitre"), -0.6, join_style="mitre")
    # GEOS's inward buffer can lose a thin wing, and the plain union is then the lesser fault.
    is_whole = shapely.area(closed) >= shapely.area(local) * (1 - 1e-4)
    xy, owner = shapely.get_coordinates(closed, return_index=True)
    back = np.einsum("nij,nj->ni", np.linalg.inv(in_gaps)[owner], xy) + origins[owner]
    return np.where(is_whole, shapely.set_coordinates(closed, back), outlines)
