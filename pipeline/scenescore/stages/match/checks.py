"""The input checks that have to wait until a run's shapes are read."""

from collections import Counter, defaultdict
from collections.abc import Mapping, Sequence
from dataclasses import replace
from typing import cast

import numpy as np

from scenescore.config.schema import Config
from scenescore.errors import InputError, listing
from scenescore.geometry.polygons import Bounds, box_shapes
from scenescore.geometry.valid_area import EVERYWHERE
from scenescore.io.vector import read_header
from scenescore.io.vector.vector import Vector
from scenescore.objects.objects import Objects
from scenescore.objects.protocols import PROTOCOLS
from scenescore.scenes.extents import Extent, extent_of, extents_far_apart, off_scene_error
from scenescore.scenes.scene import Plan
from scenescore.scenes.validate.features import check_dissolved
from scenescore.scenes.validate.shapes import check_truth_touches
from scenescore.stages.match.batches import MATCHED_ROLES, Batch
from scenescore.stages.match.sides import ReadTotals, SideTotals


def check_placement(plan: Plan, sides: Mapping[str, SideTotals]) -> list[str]:
    """Stop for shapes that lie elsewhere than their scenes, which a wrong CRS does to them."""
    off_scene = {role: side.off_scene - side.with_shapes for role, side in sides.items()}
    if off_scene["truth"]:
        check_truth_touches(plan, set(range(len(plan.scenes))) - off_scene["truth"])
    if not off_scene["prediction"]:
        return []
    scenes_of: dict[str, list[int]] = {}
    for position, scene in enumerate(plan.scenes):
        if isinstance(scene.prediction, Vector):
            scenes_of.setdefault(scene.prediction.source.path, []).append(position)
    lost = [positions for positions in scenes_of.values() if off_scene["prediction"].issuperset(positions)]
    if lost and not sides["prediction"].batches:
        scenes = [plan.scenes[position] for position in lost[0]]
        file = scenes[0].prediction
        assert isinstance(file, Vector)
        raise off_scene_error(
            "prediction", file.source.path, extent_of(file, read_header(file.source)), scenes
        )
    ids = [plan.scenes[position].id for positions in lost for position in positions]
    return [f"{listing(ids, 3)}: all the detections lie outside the scene; check their `crs`"] if ids else []


def check_streams_are_near(plan: Plan, totals: ReadTotals) -> None:
    """Planning can't see where the shapes of a long stream lie, so that check waits until they are read."""
    streamed = {entry for (entry, _), shapes in plan.shapes.items() if shapes.estimated}
    boxes: dict[int, dict[str, list[Bounds]]] = defaultdict(lambda: defaultdict(list))
    for role, side in totals.sides.items():
        for batch in side.batches:
            if batch.extent and plan.scenes[position := int(batch.scenes[0])].entry in streamed:
                boxes[position][role].append(batch.extent)
    for position, by_role in boxes.items():
        truth, scene_geometry = plan.scenes[position].truth, totals.scene_geometries[position]
        if truth and len(by_role) == 2 and scene_geometry.valid_area.box == EVERYWHERE:
            detections, area = (
                Extent(cast(Bounds, box_shapes(np.array(by_role[role])).extent), scene_geometry.georef)
                for role in MATCHED_ROLES
            )
            if error := extents_far_apart(truth.source.path, area, detections):
                raise error


def check_parts(plan: Plan, totals: ReadTotals, large: set[int]) -> None:
    """Judge multipart features by whole scenes, in however many batches they were read."""
    by_entry, by_scene = Counter[tuple[str, int]](), defaultdict(list)
    for (role, position), count in totals.feature_counts.items():
        by_entry[role, plan.scenes[position].entry] += count
    for counts in totals.part_counts:
        by_scene[counts.role, counts.position].append(counts)
    scenes = []
    for (role, position), (first, *others) in by_scene.items():
        if position in large:
            features, in_file = totals.feature_counts[role, position], plan.shapes[first.entry, role]
            first = replace(
                first,
                features=features,
                extra_parts=sum(counts.extra_parts for counts in (first, *others)),
                most_parts=max(counts.most_parts for counts in (first, *others)),
                complete=in_file.estimated or features == in_file.counts[first.path],
            )
        scenes.append(first)
    check_dissolved(scenes, by_entry)


def check_scores(detections: Sequence[Batch], config: Config, plan: Plan) -> bool:
    """Whether the detections have scores. Stops if only some do."""
    unscored = {scene for batch in detections for scene in batch.unscored_scenes.tolist()}
    if not unscored:
        return True
    scored = {
        scene
        for batch in detections
        for scene in np.setdiff1d(batch.scenes, batch.unscored_scenes, True).tolist()
    }
    file = plan.scenes[min(unscored)].prediction
    assert file is not None
    fix = "name the column that holds them with `score_column`"
    if scored:
        cause = (
            f"has no scores, so its detections can't be ranked with those of {plan.scenes[min(scored)].id}"
        )
        raise InputError(file.source.path, cause, f"{fix}, or score the two in separate runs")
    if config.object.min_score is not None:
        raise InputError(
            file.source.path, "has no scores for `object.min_score` to cut", f"{fix}, or remove it"
        )
    return False


def rule_notes(config: Config, plan: Plan, batches: Sequence[Batch], uncovered: Objects) -> list[str]:
    if not (batches or uncovered) and any(scene.aoi or scene.ignore for scene in plan.scenes):
        return ["no truth or detection lies in the area that `aoi` and `ignore` leave"]
    protocol = PROTOCOLS[config.object.protocol]
    if not (protocol.min_pixels or protocol.size_ranges) or all(
        batch.all_have_pixel_area for batch in batches
    ):
        return []
    effect = "no small shape is dropped" if protocol.min_pixels else "they enter none of COCO's size ranges"
    return [
        f"nothing gives the size of a pixel for shapes on the map, so {effect}; give the scene an `image`"
    ]
