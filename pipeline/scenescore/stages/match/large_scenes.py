"""Reading a scene that has too many shapes for one task, by parts of its files or chunks of its raster."""

from collections.abc import Iterator, Sequence
from copy import deepcopy
from dataclasses import dataclass, replace

import numpy as np

from scenescore.execution.scratch import Stored
from scenescore.geometry.features import Features
from scenescore.geometry.grid import Grid
from scenescore.geometry.polygons import Shapes, no_shapes
from scenescore.io.raster import Raster
from scenescore.io.vector import LayerPart, read_part, split_layer
from scenescore.io.vector.vector import Vector
from scenescore.objects.places import valid_area_km2
from scenescore.objects.tile_components import (
    IdRuns,
    TileComponents,
    TileMask,
    join_edges,
    merge_components,
    number_objects,
    stitch,
    whole_objects,
)
from scenescore.stages.match.batches import MATCHED_ROLES, MOST_OPEN
from scenescore.stages.match.reading import Pack, side_of
from scenescore.stages.match.scene_areas import (
    belongs_to_scene,
    boxes_to_read,
    in_boxes,
    is_off_scene,
    place_scenes,
    with_headers,
)
from scenescore.stages.match.sides import (
    ReadRules,
    ReadTotals,
    Sides,
    count_parts,
    from_raster,
    from_vector,
    store_side,
)

_OBJECTS_PER_TASK = 100_000


@dataclass(frozen=True)
class Context:
    """What every part of one side of the scene needs."""

    sides: Sides  # of this one scene
    boxes: np.ndarray | None  # where shapes may matter; None is everywhere
    gaps: Shapes | None  # the prediction's nodata
    outside: Features | None  # what a raster detects outside the valid area
    grid: Grid | None  # of a raster


@dataclass(frozen=True)
class TracedPart:
    """The objects that were finished within the tiles of some chunks of the scan."""

    chunks: tuple[Stored[TileComponents], ...]
    ids: np.ndarray | None  # None if the chunks are the whole scene, and have yet to be stitched


@dataclass(frozen=True)
class PartTask:
    context: Stored[Context]
    part: LayerPart | TracedPart


def plan_parts(rules: ReadRules, pack: Pack) -> tuple[ReadTotals, list[PartTask]]:
    """Work out the valid area of a pack's one scene, and cut its two sides into tasks."""
    totals, tasks, (scene,), (chunks,) = ReadTotals(), [], pack.scenes, pack.components
    files = {role: list(with_headers(pack.scenes, role, rules.options)) for role in MATCHED_ROLES}
    components = merge_components([_without_outlines(chunk.load()) for chunk in chunks])
    (scene_geometry,) = place_scenes(pack.scenes, files, [components], totals.repairs)
    totals.scene_geometries[pack.first], totals.areas_km2[pack.first] = (
        scene_geometry,
        valid_area_km2(scene_geometry),
    )
    for role in MATCHED_ROLES:
        (file, header), parts = files[role][0], list[LayerPart | TracedPart]()
        boxes = None if belongs_to_scene(file) else boxes_to_read(scene_geometry)
        if isinstance(file, Vector):
            parts += split_layer(file, scene_geometry.georef, boxes)
        elif file:
            parts += _traced_parts(rules, role, chunks, components)
        context = Context(
            Sides(pack.first, [scene.id], [side_of(rules, role, scene, scene_geometry)]),
            boxes,
            stitch(components.gaps).shapes if role == "truth" and components.gaps else None,
            stitch(components.outside, rules.classes)
            if role == "prediction" and components.outside
            else None,
            file.grid if isinstance(file, Raster) else None,
        )
        stored = rules.scratch.put(context, reproducible=True)
        tasks += [PartTask(stored, part) for part in parts]
        totals.sides[role].is_box_format = bool(header and header.box_format and header.count)
        totals.sides[role].has_points = bool(header and header.points)
        if is_off_scene(scene, (file, header), scene_geometry):
            totals.sides[role].off_scene.add(pack.first)
    return totals, tasks


def read_large_part(rules: ReadRules, task: PartTask) -> ReadTotals:
    totals, context = ReadTotals(), task.context.load()
    side, gaps = context.sides.first, {} if context.gaps is None else {0: context.gaps}
    for features in _features(rules, context, task.part, totals):
        if len(features):
            store_side(
                rules,
                context.sides,
                [features],
                np.array([len(features)]),
                gaps,
                True,
                totals.sides[side.role],
            )
    return totals


def _features(
    rules: ReadRules, context: Context, part: LayerPart | TracedPart, totals: ReadTotals
) -> Iterator[Features]:
    side = context.sides.first
    if isinstance(part, TracedPart):
        assert context.grid is not None
        found = merge_components([chunk.load() for chunk in part.chunks]).of(side.role)
        traced = (
            stitch(found, rules.classes)
            if part.ids is None
            else whole_objects(_masks(found), part.ids, rules.classes)
        )
        yield from_raster(rules, side, context.grid, traced, context.outside)
        return
    source = part.vector.source
    for features in read_part(part, side.scene_geometry.georef, context.boxes):
        features = in_boxes(features, context.boxes)
        starts = np.array([0, len(features)])
        if source.explode is None and not belongs_to_scene(part.vector):
            count_parts(context.sides, features, starts, False, totals)
        yield from_vector(rules, context.sides, source, False, features, starts, totals.repairs)[0]


def _masks(found: Sequence[TileMask | IdRuns]) -> list[TileMask]:
    return [tile_mask for tile_mask in found if isinstance(tile_mask, TileMask)]


def _without_outlines(components: TileComponents) -> TileComponents:
    """A copy with only the first pixels of finished objects, so that the chunk's file can be closed."""

    def lighter(found: TileMask | IdRuns) -> TileMask | IdRuns:
        if isinstance(found, IdRuns):
            return replace(found, runs=found.runs.take(np.empty(0, np.int64)), ids=found.ids[:0])
        return replace(found, whole=replace(found.whole, outlines=no_shapes(), means=np.empty(0)))

    detected, truth = (tuple(map(lighter, found)) for found in (components.detected, components.truth))
    return deepcopy(replace(components, detected=detected, truth=truth))


def _traced_parts(
    rules: ReadRules, role: str, chunks: Sequence[Stored[TileComponents]], components: TileComponents
) -> list[TracedPart]:
    found = components.of(role)
    if len(tile_masks := _masks(found)) < len(found):  # an id may recur in any tile
        return [TracedPart(tuple(chunks), None)]
    edges = tuple(join_edges(tile_masks))
    ids = number_objects(
        [(tile_mask.label, tile_mask.whole.first_pixels) for tile_mask in (*tile_masks, *edges)]
    )
    stitched = rules.scratch.put(
        TileComponents(*((), edges) if role == "truth" else (edges, ())), reproducible=True
    )
    parts, group, first, end = [], [], 0, 0
    for chunk in (*chunks, stitched):
        group.append(chunk)
        end += sum(len(tile_mask.whole.first_pixels) for tile_mask in _masks(chunk.load().of(role)))
        if end - first >= _OBJECTS_PER_TASK or len(group) == MOST_OPEN or chunk is stitched:
            parts += [TracedPart(tuple(group), ids[first:end])] if end > first else []
            group, first = [], end
    return parts
