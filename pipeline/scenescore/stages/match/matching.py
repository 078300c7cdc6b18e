"""The task that matches the objects of some small scenes, or of one partition of a large scene."""

from collections.abc import Callable, Iterable
from dataclasses import dataclass, replace
from typing import Any, Generic, TypeVar

import numpy as np
import pyarrow as pa

from scenescore.config.schema import ObjectOptions
from scenescore.errors import InputError
from scenescore.execution.memory import reuse_large_blocks
from scenescore.execution.scratch import Scratch, Stored
from scenescore.geometry.rtree import TooManyPairs
from scenescore.geometry.z_order import corner_keys
from scenescore.objects.match_measures import measure_matches
from scenescore.objects.matched import IGNORED, Matches
from scenescore.objects.matching import LAST_RANK, match
from scenescore.objects.objects import Objects
from scenescore.objects.pairs import MAX_PAIRS, MAX_PAIRS_PER_OBJECT, Pairs, find_pairs, reach_of
from scenescore.objects.places import SceneGeometry
from scenescore.objects.preparing import whole_areas
from scenescore.objects.settling import near_others, unsettled
from scenescore.scenes.region_members import name_columns, regions_of, within_sample
from scenescore.scenes.regions import RegionMap
from scenescore.scenes.validate.shapes import FeatureRepairs
from scenescore.stages.match.batches import MATCHED_ROLES, Batch, Slice, load_slices, store_batch
from scenescore.stages.match.borders import Recounts
from scenescore.stages.match.box_choice import ComparedGeometry
from scenescore.stages.match.object_table import object_table
from scenescore.stages.match.repeats import RepeatRules, without_repeats
from scenescore.stages.match.sides import bounds_to_search, curve_keys

Settled = TypeVar("Settled")


@dataclass(frozen=True)
class MatchRules:
    options: ObjectOptions
    classes: tuple[str, ...] | None
    geometry: ComparedGeometry
    table_crs: str | None
    scratch: Scratch
    cells: RegionMap | None = None  # of a sample
    regions: RegionMap | None = None


@dataclass(frozen=True)
class Leaders:
    """The best detections of a large scene, as far as a cap on their number concerns them."""

    ids: np.ndarray  # rising
    ranks: dict[float, np.ndarray]  # of each within its class, by the least area that a detection needs

    def ranks_of(self, ids: np.ndarray, least_area: float) -> np.ndarray:
        position = np.searchsorted(self.ids, ids)
        return np.where(
            np.append(self.ids, -1)[position] == ids,
            np.append(self.ranks[least_area], LAST_RANK)[position],
            LAST_RANK,
        )


@dataclass(frozen=True)
class Partition:
    """A stretch of the Z-order curve. It has the objects whose search bounds start in it."""

    repeat_rules: dict[str, RepeatRules | None]  # by role
    leaders: Leaders | None
    shifts: int  # how often the curve has been moved
    end: int | None  # the first key of the next partition
    foreign: np.ndarray  # the search bounds of other partitions' objects that may reach into it


@dataclass(frozen=True)
class MatchTask:
    first: int  # the position in the plan of its first scene
    scene_ids: tuple[str, ...]
    prediction_paths: tuple[str, ...]  # for messages
    scene_geometries: tuple[SceneGeometry, ...]
    slices: dict[str, list[Slice]]  # by role
    recounts: dict[str, Recounts]
    partition: Partition | None = None


@dataclass(frozen=True)
class MatchedPart:
    """The outcomes of the objects that one task has settled."""

    matches: Stored[Matches]  # its scenes count from `first`
    first: int
    is_partition: bool
    # For each of its scenes: truths, those that count, those that a detection overlaps, and detections.
    counts: np.ndarray
    regions: Stored[list[np.ndarray]] | None  # as from `regions_of`

    @property
    def scenes(self) -> slice:
        return slice(self.first, self.first + self.counts.shape[1])


@dataclass(frozen=True)
class TaskResult(Generic[Settled]):
    first: int  # as in the task
    settled: Settled
    unsettled: dict[str, Batch]  # by role: the objects that have to be matched again, with their neighbours
    repairs: FeatureRepairs


def match_task(
    rules: MatchRules, task: MatchTask, in_parallel: Callable[..., Iterable[Any]] = map
) -> TaskResult[tuple[MatchedPart, Stored[pa.Table]]]:
    """What it settles is a part of the matches, and their rows of objects.parquet."""
    reuse_large_blocks()
    partition, repairs = task.partition, FeatureRepairs()
    sides, pairs = paired_objects(rules, task, repairs, in_parallel)
    detections, truths, leaders = sides["prediction"], sides["truth"], partition and partition.leaders
    ranks = leaders.ranks_of(detections.ids, rules.options.min_detection_area) if leaders else None
    matches = match(
        detections, truths, pairs, rules.options, rules.classes, task.scene_geometries, ranks, in_parallel
    )
    boxes = rules.geometry.as_boxes, rules.geometry.axes_of
    matches = replace(matches, measures=measure_matches(matches, detections, truths, *boxes, in_parallel))

    outlines = {role: objects.shapes for role, objects in sides.items()}
    is_open, batches = put_aside(rules, task, sides, pairs)
    if batches:
        matches = matches.take(~is_open["prediction"], ~is_open["truth"])
        outlines = {role: shapes.take(~is_open[role]) for role, shapes in outlines.items()}
    del sides, detections, truths, pairs
    if rules.cells:
        matches = within_sample(matches, rules.cells)
    has_points, numbers = rules.geometry.name == "point", regions_of(rules.regions, matches)
    names = name_columns(rules.regions, numbers) if rules.regions else {}
    shapes = outlines["truth"], outlines["prediction"]
    table = object_table(matches, *shapes, task.scene_ids, rules.table_crs, has_points, names, in_parallel)
    regions = rules.scratch.put(numbers) if rules.regions else None
    piece = MatchedPart(rules.scratch.put(matches), task.first, bool(partition), _counts(matches), regions)
    return TaskResult(task.first, (piece, rules.scratch.put(table)), batches, repairs)


def paired_objects(
    rules: MatchRules, task: MatchTask, repairs: FeatureRepairs, in_parallel: Callable[..., Iterable[Any]]
) -> tuple[dict[str, Objects], Pairs]:
    """The task's objects by role, and their pairs."""
    sides = load_sides(rules, task, repairs)
    return sides, _pairs(rules, task, sides["prediction"], sides["truth"], in_parallel)


def load_sides(rules: MatchRules, task: MatchTask, repairs: FeatureRepairs) -> dict[str, Objects]:
    sides = {role: _load(rules, task, role, repairs) for role in MATCHED_ROLES}
    # Small detections go only now, so that their removal can't change what `geometry: auto` chooses.
    if least := rules.options.min_detection_area:
        sides["prediction"] = sides["prediction"].take(
            ~(whole_areas(sides["prediction"], rules.options) < least)
        )
    return sides


def put_aside(
    rules: MatchRules, task: MatchTask, sides: dict[str, Objects], pairs: Pairs
) -> tuple[dict[str, np.ndarray], dict[str, Batch]]:
    """By role, which objects have to be matched again with those of other partitions, and their batch."""
    partition, batches = task.partition, {}
    if not partition or (partition.end is None and not len(partition.foreign)):
        return {role: np.zeros(len(objects), bool) for role, objects in sides.items()}, {}
    near = [near_other_partitions(rules, task, role, sides[role]) for role in MATCHED_ROLES]
    is_open = dict(zip(MATCHED_ROLES, unsettled(pairs, *near), strict=True))
    for role in (role for role in MATCHED_ROLES if is_open[role].any()):
        batches[role] = store_again(rules, task, role, sides[role].take(is_open[role]), partition.shifts + 1)
    return is_open, batches


def store_again(rules: MatchRules, task: MatchTask, role: str, objects: Objects, shifts: int) -> Batch:
    """Some of a task's objects for a later task, whose curve has been moved `shifts` times."""
    keys = (
        curve_keys(objects, role, rules.options, task.scene_geometries[0], shifts) if task.partition else None
    )
    objects = replace(objects, scene=objects.scene + np.int32(task.first))
    return store_batch(objects, rules.classes or (), keys, rules.scratch)


def _load(rules: MatchRules, task: MatchTask, role: str, repairs: FeatureRepairs) -> Objects:
    objects = load_slices(task.slices[role], rules.geometry.axes_of == role).in_order()
    objects = task.recounts[role].applied_to(objects)
    objects = replace(objects, scene=objects.scene - np.int32(task.first))
    if task.partition:
        objects = without_repeats(task.partition.repeat_rules[role], objects, task.scene_ids[0], repairs)
    return objects


def _pairs(
    rules: MatchRules,
    task: MatchTask,
    detections: Objects,
    truths: Objects,
    in_parallel: Callable[..., Iterable[Any]],
) -> Pairs:
    reach = reach_of(detections, rules.options, task.scene_geometries)
    try:
        return find_pairs(
            detections, truths, rules.geometry.as_boxes, reach, in_parallel, rules.geometry.axes_of
        )
    except TooManyPairs as error:
        raise InputError(
            task.prediction_paths[detections.scene[error.args[0]]],
            f"the detections and truths that lie on each other form more pairs than the limit of "
            f"{MAX_PAIRS:,} and {MAX_PAIRS_PER_OBJECT} for each shape",
            "lower `object.max_distance`"
            if reach
            else "remove duplicates first, as non-maximum suppression does",
        ) from None


def near_other_partitions(rules: MatchRules, task: MatchTask, role: str, objects: Objects) -> np.ndarray:
    if not (partition := task.partition):
        return np.zeros(len(objects), bool)
    (scene_geometry,) = task.scene_geometries
    boxes, leaves = (
        bounds_to_search(objects, role, rules.options, scene_geometry),
        np.zeros(len(objects), bool),
    )
    if partition.end is not None:
        leaves = corner_keys(boxes, scene_geometry.georef, partition.shifts)[1] >= partition.end
    return near_others(boxes, leaves, partition.foreign)


def _counts(matches: Matches) -> np.ndarray:
    truths = matches.truths
    kinds = (
        truths.scene,
        truths.scene[truths.outcome[0] != IGNORED],
        truths.scene[truths.partner >= 0],
        matches.detections.scene,
    )
    return np.array([np.bincount(scene, minlength=len(matches.scene_geometries)) for scene in kinds])
