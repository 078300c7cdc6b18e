"""The objects and the scored ground in each of the config's regions."""

import math
from collections import defaultdict
from collections.abc import Sequence

import numpy as np

from scenescore.grid.frame import Frame
from scenescore.grid.geos import from_geos
from scenescore.grid.shapes import Shapes, concat_shapes
from scenescore.inputs.scene import Vector
from scenescore.inputs.vectors import read_features
from scenescore.objects.batch import Objects
from scenescore.objects.clipping import intersections
from scenescore.objects.ground import union
from scenescore.objects.matched import Matched
from scenescore.objects.places import Place, areas_km2, by_frame
from scenescore.objects.regions import anchors, holding
from scenescore.objects.sets import Members, Sets, overlapping


def region_sets(regions: Vector, matched: Matched, uncovered: Objects) -> tuple[list[str], Sets]:
    """The names of the regions that hold an object or scored ground, and a set for each."""
    places = matched.places
    sides = (
        (matched.truths.scene, matched.truths.centroid),
        (matched.detections.scene, anchors(matched)),
        (uncovered.scene, uncovered.centroid),
    )
    points = [_on_map(places, *side) for side in sides]
    members: list[dict[str, list[np.ndarray]]] = [defaultdict(list) for _ in sides]
    areas: dict[str, list[float]] = defaultdict(list)
    scenes_of = defaultdict(list)
    for position, place in enumerate(places):
        scenes_of[place.frame.crs].append(position)

    for crs, positions in scenes_of.items():
        rows = [np.flatnonzero(np.isin(scene, positions)) for scene, _ in sides]
        known = ((places[i].frame, places[i].ground.outline) for i in positions)
        grounds = [ground.with_xy(frame.to_map(ground.xy)) for frame, ground in known if ground is not None]
        everything = np.concatenate(
            [*(xy[own] for xy, own in zip(points, rows, strict=True)), *(g.xy for g in grounds)]
        )
        if not len(everything):
            continue
        names, shapes = _named_regions(regions, Frame(crs), everything)
        for xy, own, found in zip(points, rows, members, strict=True):
            held = holding(shapes, xy[own])
            order = np.argsort(held.sets, kind="stable")
            ends = np.cumsum(np.bincount(held.sets, minlength=len(names)))
            for name, inside in zip(names, np.split(own[held.rows[order]], ends), strict=False):
                if len(inside):
                    found[name].append(inside)
        for ground in grounds:
            if (extent := ground.extent) and len(near := np.flatnonzero(shapes.meeting(extent))):
                shared = intersections(shapes.take(near), union(ground))
                sizes = areas_km2(shared, Frame(crs)) if crs else np.diff(shared.shape_starts)
                for region, size in zip(near[sizes > 0], sizes[sizes > 0].tolist(), strict=True):
                    areas[names[region]].append(size)

    names = sorted(set(areas).union(*members))
    measurable = all(place.frame.crs and place.ground.outline is not None for place in places)
    sizes_km2 = [math.fsum(areas[name]) if measurable else None for name in names]
    truths, detections, lost = (_members([found[name] for name in names]) for found in members)
    return names, overlapping(matched, truths, detections, lost, sizes_km2)


def _on_map(places: Sequence[Place], scene: np.ndarray, xy: np.ndarray) -> np.ndarray:
    return np.concatenate([xy[:0], *(frame.to_map(xy[rows]) for frame, rows in by_frame(places, scene))])


def _named_regions(regions: Vector, frame: Frame, near: np.ndarray) -> tuple[list[str], Shapes]:
    """One shape for each name, so that polygons of one name count their ground once."""
    (left, low), (right, high) = near.min(axis=0).tolist(), near.max(axis=0).tolist()
    features = read_features(regions, frame, (left, low, right, high))
    rows_of = defaultdict(list)
    for row, name in enumerate([] if features.labels is None else features.labels):
        rows_of[name].append(row)
    parts = (features.shapes.take(np.array(rows)) for rows in rows_of.values())
    return list(rows_of), concat_shapes(
        [part if len(part) == 1 else from_geos(np.array([union(part)])) for part in parts]
    )


def _members(rows_by_set: list[list[np.ndarray]]) -> Members:
    rows = np.concatenate([np.empty(0, np.int64), *(part for parts in rows_by_set for part in parts)])
    counts = [sum(map(len, parts)) for parts in rows_by_set]
    return Members(rows, np.repeat(np.arange(len(counts)), np.array(counts, np.int64)))
