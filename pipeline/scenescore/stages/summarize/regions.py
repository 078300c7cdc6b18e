"""The objects and the valid area in each of the config's regions."""

import math
from collections import defaultdict
from collections.abc import Iterator, Sequence
from functools import partial

import numpy as np

from scenescore.execution.engine import Engine
from scenescore.geometry.clip import intersections
from scenescore.geometry.grid import Georef
from scenescore.geometry.grouping import places_in_runs
from scenescore.geometry.polygons import Bounds, Shapes
from scenescore.geometry.valid_area import union
from scenescore.geometry.z_order import finest_step
from scenescore.objects.batch import Objects
from scenescore.objects.outcome_counts import OutcomeCounts
from scenescore.objects.places import SceneGeometry, areas_km2, by_georef
from scenescore.objects.regions import holding
from scenescore.objects.sets import Sets, make_sets
from scenescore.scenes.regions import RegionMap

_SCENES_PER_TASK = 256


def region_sets(
    regions: RegionMap,
    counts: OutcomeCounts,
    uncovered: Objects,
    scene_geometries: Sequence[SceneGeometry],
    engine: Engine,
) -> Iterator[tuple[str, list[str], Sets]]:
    """Each level, the names of its regions that hold an object or some valid area, and a set for each."""
    bounded = [
        (scene.georef, outline)
        for scene in scene_geometries
        if (outline := scene.valid_area.outline) is not None
    ]
    tasks = [bounded[first : first + _SCENES_PER_TASK] for first in range(0, len(bounded), _SCENES_PER_TASK)]
    areas: dict[int, list[float]] = defaultdict(list)
    for found in engine.map("Measuring regions", partial(_areas, regions), tasks):
        for number, area in found:
            areas[number].append(area)
    (lost,) = regions_holding(regions, scene_geometries, [(uncovered.scene, uncovered.centroid)])
    sides = counts.truths.regions, counts.detections.regions, lost
    present = sorted({*areas}.union(*(np.unique(side).tolist() for side in sides)) - {-1})
    measurable = len(bounded) == len(scene_geometries) and all(georef.crs for georef, _ in bounded)
    for level in dict.fromkeys(level for level, _ in regions.names):
        numbers = [number for number in present if regions.names[number][0] == level]
        position = np.full(len(regions) + 1, -1, np.int32)
        position[numbers] = np.arange(len(numbers))
        truths, detections, more = (position[side] for side in sides)
        sizes_km2 = [math.fsum(areas[number]) if measurable else None for number in numbers]
        names = [regions.names[number][1] for number in numbers]
        yield level, names, make_sets(truths, detections, more, sizes_km2)


def regions_holding(
    regions: RegionMap | None,
    scene_geometries: Sequence[SceneGeometry],
    sides: Sequence[tuple[np.ndarray, np.ndarray]],
) -> list[np.ndarray]:
    """The regions of some points, which come as arrays of rising scenes and of coordinates.

    Returns (any, points) rising numbers for each array, with -1 for none.
    """
    if regions is None:
        return [np.empty((0, len(scene)), np.int32) for scene, _ in sides]
    scene = np.concatenate([scene for scene, _ in sides])
    points = np.concatenate([_on_map(scene_geometries, *side) for side in sides])
    crss = list(dict.fromkeys(geometry.georef.crs for geometry in scene_geometries))
    crs_of_point = np.array([crss.index(geometry.georef.crs) for geometry in scene_geometries])[scene]
    pairs = [np.empty(0, np.int64)]
    for number, crs in enumerate(crss):
        if len(rows := np.flatnonzero(crs_of_point == number)):
            shapes, numbers = regions.near(Georef(crs), _around(points[rows], Georef(crs)))
            held = holding(shapes, points[rows], Georef(crs))
            pairs.append((rows[held.rows, None] << 32 | numbers[held.sets]).ravel())
    # Polygons of one name may overlap.
    point, region = np.divmod(np.unique(np.concatenate(pairs)), 2**32)
    depth = places_in_runs(point)
    found = np.full((depth.max(initial=-1) + 1, len(points)), -1, np.int32)
    found[depth, point] = region
    return np.split(found, np.cumsum([len(scene) for scene, _ in sides])[:-1], axis=1)


def _on_map(scene_geometries: Sequence[SceneGeometry], scene: np.ndarray, xy: np.ndarray) -> np.ndarray:
    return np.concatenate(
        [xy[:0], *(georef.to_map(xy[rows]) for georef, rows in by_georef(scene_geometries, scene))]
    )


def _around(points: np.ndarray, georef: Georef) -> Bounds:
    margin = finest_step(georef)
    return (*(points.min(axis=0) - margin).tolist(), *(points.max(axis=0) + margin).tolist())


def _areas(regions: RegionMap, outlines: Sequence[tuple[Georef, Shapes]]) -> list[tuple[int, float]]:
    """For each valid area and each region that it overlaps, the region's number and their shared area."""
    found = []
    for georef, outline in outlines:
        if not len(outline.xy):
            continue
        valid_area, on_map = outline.with_xy(georef.to_map(outline.xy)), Georef(georef.crs)
        numbers, shapes = regions.outlines(on_map, _around(valid_area.xy, on_map))
        shared = intersections(shapes, union(valid_area))
        sizes = areas_km2(shared, on_map) if on_map.crs else np.diff(shared.shape_starts)
        found += [(number, size) for number, size in zip(numbers, sizes.tolist(), strict=True) if size > 0]
    return found
