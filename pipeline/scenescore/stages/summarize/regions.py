"""The objects and the valid area in each of the config's regions, and what both views note of them."""

import math
from collections import defaultdict
from collections.abc import Iterator, Sequence
from dataclasses import replace
from functools import partial

import numpy as np

from scenescore.execution.engine import Engine
from scenescore.geometry.clip import intersections
from scenescore.geometry.grid import Georef
from scenescore.geometry.measure import areas_km2
from scenescore.geometry.polygons import Shapes
from scenescore.geometry.valid_area import ValidArea, narrowed, union
from scenescore.metrics import PixelMetrics
from scenescore.objects.objects import Objects
from scenescore.objects.outcome_counts import OutcomeCounts
from scenescore.objects.places import SceneGeometry
from scenescore.objects.regions import around
from scenescore.objects.sets import Sets, make_sets
from scenescore.scenes.region_members import regions_holding
from scenescore.scenes.regions import RegionMap
from scenescore.stages.polygon_pixels import PolygonTotals
from scenescore.stages.summarize.view_result import ViewResult

_SCENES_PER_TASK = 256


def region_sets(
    regions: RegionMap,
    counts: OutcomeCounts,
    uncovered: Objects,
    scene_geometries: Sequence[SceneGeometry],
    engine: Engine,
) -> Iterator[tuple[str, list[str], Sets]]:
    """Each level, the names of its regions that hold an object or some valid area, and a set for each."""
    areas = valid_areas(regions, scene_geometries, engine)
    (lost,) = regions_holding(regions, scene_geometries, [(uncovered.scene, uncovered.centroid)])
    sides = counts.truths.regions, counts.detections.regions, lost
    present = sorted({*areas}.union(*(np.unique(side).tolist() for side in sides)) - {-1})
    measurable = all(scene.valid_area.outline is not None and scene.georef.crs for scene in scene_geometries)
    # A lone scene without an extent reaches everywhere, so its regions count whole.
    if not measurable and len(scene_geometries) == 1 and scene_geometries[0].georef.crs and present:
        scene = narrowed_to(regions, scene_geometries[0])
        areas, measurable = valid_areas(regions, [scene], engine), True
    for level in regions.levels:
        numbers = [number for number in present if regions.names[number][0] == level]
        position = np.full(len(regions) + 1, -1, np.int32)
        position[numbers] = np.arange(len(numbers))
        truths, detections, more = (position[side] for side in sides)
        sizes_km2 = [areas.get(number, 0.0) if measurable else None for number in numbers]
        names = [regions.names[number][1] for number in numbers]
        yield level, names, make_sets(truths, detections, more, sizes_km2)


def valid_areas(
    regions: RegionMap, scene_geometries: Sequence[SceneGeometry], engine: Engine
) -> dict[int, float]:
    """By number, each region's km² in the scenes that have an extent. Without a CRS it is merely above 0."""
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
    return {number: math.fsum(parts) for number, parts in areas.items()}


def narrowed_to(regions: RegionMap, scene: SceneGeometry) -> SceneGeometry:
    """The scene with only the valid area that lies in a region."""
    area = scene.valid_area
    shapes, _ = regions.near(scene.georef, None if area.outline is None else area.box)
    if not len(shapes):
        return replace(scene, valid_area=ValidArea((0.0, 0.0, 0.0, 0.0)))
    return replace(scene, valid_area=narrowed(area, shapes, area.shape if area.excluded else None))


def add_pixel_regions(view: ViewResult[PixelMetrics], regions: RegionMap, totals: PolygonTotals) -> None:
    """Give each region its intervals, and note the truth that none holds."""
    for number, (level, name) in enumerate(regions.names):
        if metrics := view.groups.get(level, {}).get(name):
            found = totals.blocks.intervals(number, metrics, "pixel")
            if metrics["at"]:
                metrics["interval"], metrics["interval_basis"] = found["interval"], found["interval_basis"]
    whole = view.overall["truth_pixels"]
    view.notes.extend(outside_notes(whole - totals.truth_in_regions, whole, "building pixels"))


def outside_notes(outside: int, whole: int, things: str) -> Iterator[str]:
    if outside:
        yield f"{outside:,} of the truth's {whole:,} {things} lie in no region, and count in no region's row"


def _areas(regions: RegionMap, outlines: Sequence[tuple[Georef, Shapes]]) -> list[tuple[int, float]]:
    """For each valid area and each region that it overlaps, the region's number and their shared area."""
    found = []
    for georef, outline in outlines:
        if not len(outline.xy):
            continue
        valid_area, on_map = outline.with_xy(georef.to_map(outline.xy)), Georef(georef.crs)
        numbers, shapes = regions.outlines(on_map, around(valid_area.xy, on_map))
        shared = intersections(shapes, union(valid_area))
        sizes = areas_km2(shared, on_map) if on_map.crs else np.diff(shared.shape_starts)
        found += [(number, size) for number, size in zip(numbers, sizes.tolist(), strict=True) if size > 0]
    return found
