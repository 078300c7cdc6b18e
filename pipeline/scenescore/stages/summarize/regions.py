"""The objects and the valid area in each of the config's regions."""

import math
from collections import defaultdict
from collections.abc import Sequence

import numpy as np

from scenescore.geometry.clip import intersections
from scenescore.geometry.geos import from_geos
from scenescore.geometry.grid import Georef
from scenescore.geometry.polygons import Shapes, concat_shapes
from scenescore.geometry.valid_area import union
from scenescore.io.vector import read_features
from scenescore.io.vector.vector import Vector
from scenescore.objects.batch import Objects
from scenescore.objects.matched import Matches
from scenescore.objects.places import SceneGeometry, areas_km2, by_georef
from scenescore.objects.regions import anchors, holding
from scenescore.objects.sets import Members, Sets, overlapping


def region_sets(regions: Vector, matches: Matches, uncovered: Objects) -> tuple[list[str], Sets]:
    """The names of the regions that hold an object or some valid area, and a set for each."""
    scene_geometries = matches.scene_geometries
    sides = (
        (matches.truths.scene, matches.truths.centroid),
        (matches.detections.scene, anchors(matches)),
        (uncovered.scene, uncovered.centroid),
    )
    points = [_on_map(scene_geometries, *side) for side in sides]
    members: list[dict[str, list[np.ndarray]]] = [defaultdict(list) for _ in sides]
    areas: dict[str, list[float]] = defaultdict(list)
    scenes_of = defaultdict(list)
    for position, scene_geometry in enumerate(scene_geometries):
        scenes_of[scene_geometry.georef.crs].append(position)

    for crs, positions in scenes_of.items():
        rows = [np.flatnonzero(np.isin(scene, positions)) for scene, _ in sides]
        known = ((scene_geometries[i].georef, scene_geometries[i].valid_area.outline) for i in positions)
        valid_areas = [
            valid_area.with_xy(georef.to_map(valid_area.xy))
            for georef, valid_area in known
            if valid_area is not None
        ]
        everything = np.concatenate(
            [
                *(xy[side_rows] for xy, side_rows in zip(points, rows, strict=True)),
                *(g.xy for g in valid_areas),
            ]
        )
        if not len(everything):
            continue
        names, shapes = _named_regions(regions, Georef(crs), everything)
        for xy, of_crs, found in zip(points, rows, members, strict=True):
            held = holding(shapes, xy[of_crs])
            order = np.argsort(held.sets, kind="stable")
            ends = np.cumsum(np.bincount(held.sets, minlength=len(names)))
            for name, inside in zip(names, np.split(of_crs[held.rows[order]], ends), strict=False):
                if len(inside):
                    found[name].append(inside)
        for valid_area in valid_areas:
            if (extent := valid_area.extent) and len(near := np.flatnonzero(shapes.intersects(extent))):
                shared = intersections(shapes.take(near), union(valid_area))
                sizes = areas_km2(shared, Georef(crs)) if crs else np.diff(shared.shape_starts)
                for region, size in zip(near[sizes > 0], sizes[sizes > 0].tolist(), strict=True):
                    areas[names[region]].append(size)

    names = sorted(set(areas).union(*members))
    measurable = all(
        scene_geometry.georef.crs and scene_geometry.valid_area.outline is not None
        for scene_geometry in scene_geometries
    )
    sizes_km2 = [math.fsum(areas[name]) if measurable else None for name in names]
    truths, detections, lost = (_members([found[name] for name in names]) for found in members)
    return names, overlapping(matches, truths, detections, lost, sizes_km2)


def _on_map(scene_geometries: Sequence[SceneGeometry], scene: np.ndarray, xy: np.ndarray) -> np.ndarray:
    return np.concatenate(
        [xy[:0], *(georef.to_map(xy[rows]) for georef, rows in by_georef(scene_geometries, scene))]
    )


def _named_regions(regions: Vector, georef: Georef, near: np.ndarray) -> tuple[list[str], Shapes]:
    """One shape for each name, so that overlapping polygons of one name count their area once."""
    (left, low), (right, high) = near.min(axis=0).tolist(), near.max(axis=0).tolist()
    features = read_features(regions, georef, (left, low, right, high))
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
