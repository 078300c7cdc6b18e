"""The objects and the valid area in each of the config's regions."""

import math
from collections import defaultdict
from collections.abc import Sequence
from functools import partial

import numpy as np

from scenescore.execution.engine import Engine
from scenescore.geometry.clip import intersections
from scenescore.geometry.geos import from_geos
from scenescore.geometry.grid import Georef
from scenescore.geometry.grouping import places_in_runs
from scenescore.geometry.polygons import Shapes, concat_shapes
from scenescore.geometry.valid_area import union
from scenescore.geometry.z_order import finest_step
from scenescore.io.vector.areas import read_area
from scenescore.io.vector.vector import Vector
from scenescore.objects.batch import Objects
from scenescore.objects.outcome_counts import OutcomeCounts
from scenescore.objects.places import SceneGeometry, areas_km2, by_georef
from scenescore.objects.regions import holding
from scenescore.objects.sets import Sets, make_sets

_SCENES_PER_TASK = 256


def region_sets(
    regions: Vector,
    counts: OutcomeCounts,
    names: list[str],
    uncovered: Objects,
    scene_geometries: Sequence[SceneGeometry],
    engine: Engine,
) -> tuple[list[str], Sets]:
    """The names of the regions that hold an object or some valid area, and a set for each."""
    bounded = [
        (scene.georef, outline)
        for scene in scene_geometries
        if (outline := scene.valid_area.outline) is not None
    ]
    tasks = [bounded[first : first + _SCENES_PER_TASK] for first in range(0, len(bounded), _SCENES_PER_TASK)]
    areas: dict[str, list[float]] = defaultdict(list)
    for found in engine.map("Measuring regions", partial(_areas, regions), tasks):
        for name, area in found:
            areas[name].append(area)
    lost_names, (lost,) = regions_holding(regions, scene_geometries, [(uncovered.scene, uncovered.centroid)])

    every = sorted({*areas, *names, *lost_names})
    position = {name: number for number, name in enumerate(every)}
    of_objects, of_lost = (
        np.array([*map(position.get, listed), -1], np.int32) for listed in (names, lost_names)
    )
    measurable = len(bounded) == len(scene_geometries) and all(georef.crs for georef, _ in bounded)
    sizes_km2 = [math.fsum(areas[name]) if measurable else None for name in every]
    return every, make_sets(
        of_objects[counts.truths.regions], of_objects[counts.detections.regions], of_lost[lost], sizes_km2
    )


def regions_holding(
    regions: Vector | None,
    scene_geometries: Sequence[SceneGeometry],
    sides: Sequence[tuple[np.ndarray, np.ndarray]],
) -> tuple[list[str], list[np.ndarray]]:
    """The regions of some points, which come as arrays of rising scenes and of coordinates.

    Returns the names of the regions that hold any, and for each array (any, points) positions in those names,
    with -1 for none.
    """
    if regions is None:
        return [], [np.empty((0, len(scene)), np.int32) for scene, _ in sides]
    scene = np.concatenate([scene for scene, _ in sides])
    points = np.concatenate([_on_map(scene_geometries, *side) for side in sides])
    crss = list(dict.fromkeys(geometry.georef.crs for geometry in scene_geometries))
    crs_of_point = np.array([crss.index(geometry.georef.crs) for geometry in scene_geometries])[scene]
    numbers, pairs = dict[str, int](), [np.empty(0, np.int64)]
    for number, crs in enumerate(crss):
        if len(rows := np.flatnonzero(crs_of_point == number)):
            labels, shapes = _regions_near(regions, Georef(crs), points[rows])
            held = holding(shapes, points[rows], Georef(crs))
            table = np.zeros(len(labels), np.int64)
            for region in np.unique(held.sets).tolist():
                table[region] = numbers.setdefault(labels[region], len(numbers))
            pairs.append(rows[held.rows] << 32 | table[held.sets])
    # Polygons of one name may overlap.
    point, region = np.divmod(np.unique(np.concatenate(pairs)), 2**32)
    depth = places_in_runs(point)
    found = np.full((depth.max(initial=-1) + 1, len(points)), -1, np.int32)
    found[depth, point] = region
    return list(numbers), np.split(found, np.cumsum([len(scene) for scene, _ in sides])[:-1], axis=1)


def _on_map(scene_geometries: Sequence[SceneGeometry], scene: np.ndarray, xy: np.ndarray) -> np.ndarray:
    return np.concatenate(
        [xy[:0], *(georef.to_map(xy[rows]) for georef, rows in by_georef(scene_geometries, scene))]
    )


def _regions_near(regions: Vector, georef: Georef, points: np.ndarray) -> tuple[list[str], Shapes]:
    margin = finest_step(georef)
    (left, low), (right, high) = (
        (points.min(axis=0) - margin).tolist(),
        (points.max(axis=0) + margin).tolist(),
    )
    features = read_area(regions, georef, (left, low, right, high))
    return [] if features.labels is None else features.labels.tolist(), features.shapes


def _areas(regions: Vector, outlines: Sequence[tuple[Georef, Shapes]]) -> list[tuple[str, float]]:
    """For each valid area and each region that it overlaps, the region's name and the area that they
    share.
    """
    found = []
    for georef, outline in outlines:
        if not len(outline.xy):
            continue
        valid_area, on_map = outline.with_xy(georef.to_map(outline.xy)), Georef(georef.crs)
        labels, shapes = _regions_near(regions, on_map, valid_area.xy)
        rows_of = defaultdict(list)
        for row, name in enumerate(labels):
            rows_of[name].append(row)
        # One shape for each name, so that overlapping polygons of one name count their area once.
        parts = (shapes.take(np.array(rows)) for rows in rows_of.values())
        named = concat_shapes(
            [part if len(part) == 1 else from_geos(np.array([union(part)])) for part in parts]
        )
        shared = intersections(named, union(valid_area))
        sizes = areas_km2(shared, on_map) if on_map.crs else np.diff(shared.shape_starts)
        found += [(name, size) for name, size in zip(rows_of, sizes.tolist(), strict=True) if size > 0]
    return found
