"""The third stage: read each scene's detections and truths, and match them."""

from collections.abc import Sequence
from dataclasses import dataclass
from functools import partial
from typing import Any

import numpy as np

from scenescore.config.schema import Config, ObjectOptions
from scenescore.errors import InputError
from scenescore.execution.engine import Engine
from scenescore.execution.memory import return_free_memory
from scenescore.geometry.rtree import TooManyPairs
from scenescore.io.vector import read_header
from scenescore.io.vector.vector import Vector
from scenescore.objects.matched import Matches
from scenescore.objects.matching import match
from scenescore.objects.pairs import MAX_PAIRS, MAX_PAIRS_PER_OBJECT, Pairs, Reach, find_pairs
from scenescore.objects.places import true_steps
from scenescore.objects.tile_components import merge_components
from scenescore.scenes.scene import Plan, Scene
from scenescore.stages.match.gathering import Gathered, gather
from scenescore.stages.scan import Scan

# From this many vertices on, it is worth handing the memory of reading back to the system.
_MANY_VERTICES = 8_000_000


@dataclass(frozen=True)
class ObjectMatches:
    gathered: Gathered  # the objects with their outlines
    matches: Matches


def match_objects(config: Config, plan: Plan, scan: Scan, engine: Engine) -> ObjectMatches:
    """It takes the rasters' objects out of `scan`, since a city's outlines fill hundreds of megabytes."""
    by_tile = scan.totals.components
    components = {position: merge_components(by_tile.pop(position)) for position in list(by_tile)}
    gathered = gather(config, plan, engine, components, not scan.totals.input_stats.graded)
    del components
    if len(gathered.truths.shapes.xy) + len(gathered.detections.shapes.xy) > _MANY_VERTICES:
        return_free_memory()
    matches = match(
        gathered.detections,
        gathered.truths,
        _overlapping_pairs(config.object, plan, gathered, engine),
        config.object,
        gathered.classes,
        gathered.scene_geometries,
        _scene_ranks(plan.scenes, config.object.protocol),
        partial(engine.map, "Matching", placement="threads"),
    )
    return ObjectMatches(gathered, matches)


def _overlapping_pairs(options: ObjectOptions, plan: Plan, gathered: Gathered, engine: Engine) -> Pairs:
    detections, geometry, reach = gathered.detections, gathered.geometry, None
    if options.max_distance:
        steps = true_steps(gathered.scene_geometries, detections.scene, detections.centroid)
        reach = Reach(options.max_distance, steps)
    spread = partial(engine.map, "Overlapping")
    try:
        return find_pairs(detections, gathered.truths, geometry.as_boxes, reach, spread, geometry.axes)
    except TooManyPairs as error:
        scene = plan.scenes[detections.scene[error.args[0]]]
        raise InputError(
            scene.prediction.source.path if scene.prediction else scene.id,
            f"the detections and truths that lie on each other form more pairs than the limit of "
            f"{MAX_PAIRS:,} and {MAX_PAIRS_PER_OBJECT} for each shape",
            "lower `object.max_distance`"
            if reach
            else "remove duplicates first, as non-maximum suppression does",
        ) from None


def _scene_ranks(scenes: Sequence[Scene], protocol: str) -> np.ndarray:
    """Equal scores go by scene id, so that no order of entries matters. COCO's go by its own image order."""
    keys: list[Any] = [scene.id for scene in scenes]
    truths = [scene.truth for scene in scenes if isinstance(scene.truth, Vector) and scene.truth.scene]
    if protocol == "coco" and len(truths) == len(scenes):
        sources = {truth.source.path: truth.source for truth in truths}
        image_order = {
            (path, name): position
            for path, source in sources.items()
            for position, name in enumerate(read_header(source).scene_names or ())
        }
        keys = [
            (image_order.get((truth.source.path, str(truth.scene)), -1), scene_id)
            for truth, scene_id in zip(truths, keys, strict=True)
        ]
    return np.argsort(sorted(range(len(scenes)), key=keys.__getitem__))
