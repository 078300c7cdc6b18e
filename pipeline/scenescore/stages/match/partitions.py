"""Cutting a run's objects into tasks: runs of whole small scenes, and partitions of each large one."""

from collections import defaultdict
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass
from functools import partial, reduce
from itertools import pairwise

import numpy as np

from scenescore.config.schema import Config, ObjectOptions
from scenescore.execution.scratch import Stored
from scenescore.geometry.grouping import best_first, run_starts
from scenescore.geometry.polygons import starts_of
from scenescore.geometry.z_order import cut_evenly
from scenescore.objects.matching import ranks_in_class
from scenescore.objects.objects import Objects, concat_objects
from scenescore.objects.places import SceneGeometry
from scenescore.objects.preparing import whole_areas
from scenescore.objects.protocols import PROTOCOLS
from scenescore.scenes.scene import Plan
from scenescore.scenes.validate.shapes import FeatureRepairs
from scenescore.stages.match.batches import MATCHED_ROLES, Batch, Slice, SortedObjects, load_slices
from scenescore.stages.match.gathering import Gathered
from scenescore.stages.match.matching import Leaders, MatchTask, Partition
from scenescore.stages.match.repeats import without_repeats
from scenescore.stages.match.sides import bounds_to_search

# A task's objects: the fewest that are worth a task, and the most that fit in a worker's memory with ease.
FEWEST_OBJECTS, MOST_OBJECTS = 100_000, 250_000
_PLAIN_VERTICES = 8  # a longer outline, such as a mask's, takes the memory of several objects
_WANTED_TASKS = 64
_MOST_SCENES = 20_000
_NO_BOXES = np.empty((0, 4))

ByRole = dict[str, list[Batch]]


@dataclass(frozen=True)
class LargeScene:
    """The objects of a large scene that have yet to be settled."""

    position: int
    batches: ByRole
    leaders: Leaders | None
    shifts: int = 0
    may_split: bool = True

    def __len__(self) -> int:
        return sum(len(batch) for batches in self.batches.values() for batch in batches)


@dataclass(frozen=True)
class _Survey:
    """How one batch lies across the partitions."""

    starts: np.ndarray  # of each partition's objects
    crossing: np.ndarray  # the search bounds that start in one partition and end in a later one
    spans: np.ndarray  # (2, crossing): those two partitions


def unmatched_scenes(
    config: Config, plan: Plan, gathered: Gathered, least_areas: Sequence[float]
) -> list[LargeScene]:
    batches: dict[int, ByRole] = defaultdict(lambda: {role: [] for role in MATCHED_ROLES})
    for role in MATCHED_ROLES:
        for batch in gathered.batches[role]:
            if batch.key_sample is not None:
                batches[int(batch.scenes[0])][role].append(batch)
    return [
        LargeScene(
            position, by_role, _leaders(config, plan, gathered, position, by_role["prediction"], least_areas)
        )
        for position, by_role in sorted(batches.items())
    ]


def small_scene_tasks(plan: Plan, gathered: Gathered) -> list[MatchTask]:
    batches = {
        role: [batch for batch in gathered.batches[role] if batch.key_sample is None]
        for role in MATCHED_ROLES
    }
    sizes = np.zeros(len(plan.scenes), np.int64)
    for batch in (*batches["prediction"], *batches["truth"]):
        sizes[batch.scenes] += np.diff(batch.starts) * max(batch.vertices // len(batch) // _PLAIN_VERTICES, 1)
    number = starts_of(sizes)[:-1] // _task_size(sizes.sum()) + np.arange(len(sizes)) // _MOST_SCENES
    cuts = run_starts(number)
    slices: list[dict[str, list[Slice]]] = [{role: [] for role in MATCHED_ROLES} for _ in cuts[1:]]
    for role in MATCHED_ROLES:
        for batch in batches[role]:
            task = np.searchsorted(cuts, batch.scenes, "right") - 1
            for first, end in pairwise(run_starts(task)):
                slices[task[first]][role].append(
                    batch.slice(int(batch.starts[first]), int(batch.starts[end]), gathered.classes)
                )
    # There is always one task, so that even a run without objects has its tables.
    return [
        _task(plan, gathered, first, end, by_role)
        for (first, end), by_role in zip(pairwise(cuts.tolist()), slices, strict=True)
    ]


def partition_tasks(
    config: Config, plan: Plan, gathered: Gathered, scenes: Sequence[LargeScene]
) -> Iterator[MatchTask]:
    batches = [
        (scene, role, batch) for scene in scenes for role in MATCHED_ROLES for batch in scene.batches[role]
    ]
    cuts = {scene.position: _cuts(scene) for scene in scenes}
    wanted = [
        (batch.stored, role, gathered.light_geometries[scene.position], cuts[scene.position])
        for scene, role, batch in batches
        if len(cuts[scene.position])
    ]
    surveys = iter(gathered.runner.map("Partitioning", partial(_survey, config.object), wanted))
    for scene in scenes:
        position, ends = scene.position, [*cuts[scene.position].tolist(), None]
        slices: list[dict[str, list[Slice]]] = [{role: [] for role in MATCHED_ROLES} for _ in ends]
        found = []
        for role in MATCHED_ROLES:
            for batch in scene.batches[role]:
                found += [next(surveys)] if len(ends) > 1 else []
                starts = found[-1].starts if found else np.array([0, len(batch)])
                for number in np.flatnonzero(np.diff(starts)).tolist():
                    slices[number][role].append(
                        batch.slice(int(starts[number]), int(starts[number + 1]), gathered.classes)
                    )
        for by_role, end, foreign in zip(
            slices, ends, _foreign_boxes(found) if found else [_NO_BOXES], strict=True
        ):
            if any(by_role.values()):
                partition = Partition(
                    gathered.repeat_rules[position], scene.leaders, scene.shifts, end, foreign
                )
                yield _task(plan, gathered, position, position + 1, by_role, partition)


def _task(
    plan: Plan,
    gathered: Gathered,
    first: int,
    end: int,
    slices: Mapping[str, list[Slice]],
    partition: Partition | None = None,
) -> MatchTask:
    scenes = plan.scenes[first:end]
    return MatchTask(
        first,
        tuple(scene.id for scene in scenes),
        tuple(scene.prediction.source.path if scene.prediction else scene.id for scene in scenes),
        tuple(gathered.light_geometries[first:end]),
        dict(slices),
        {role: recounts.of_scenes(first, end) for role, recounts in gathered.recounts.items()},
        partition,
    )


def _task_size(objects: int) -> int:
    return min(max(objects // _WANTED_TASKS, FEWEST_OBJECTS), MOST_OBJECTS)


def _cuts(scene: LargeScene) -> np.ndarray:
    samples = [
        batch.key_sample
        for batches in scene.batches.values()
        for batch in batches
        if batch.key_sample is not None
    ]
    return cut_evenly(
        np.concatenate(samples), -(-len(scene) // _task_size(len(scene))) if scene.may_split else 1
    )


def _survey(
    options: ObjectOptions, task: tuple[Stored[SortedObjects], str, SceneGeometry, np.ndarray]
) -> _Survey:
    stored, role, scene_geometry, cuts = task
    batch = stored.load()
    assert batch.keys is not None
    spans = np.searchsorted(cuts, batch.keys, "right")
    starts = np.searchsorted(spans[0], np.arange(len(cuts) + 2))
    crosses = spans[0] < spans[1]
    boxes = bounds_to_search(batch.objects.take(crosses), role, options, scene_geometry)
    return _Survey(starts, boxes, spans[:, crosses])


def _foreign_boxes(surveys: Sequence[_Survey]) -> Iterator[np.ndarray]:
    """For each partition, the boxes that start in an earlier one and may reach into it."""
    boxes = np.concatenate([survey.crossing for survey in surveys])
    first, last = np.concatenate([survey.spans for survey in surveys], axis=1)
    for number in range(len(surveys[0].starts) - 1):
        yield boxes[(first < number) & (last >= number)]


def _leaders(
    config: Config,
    plan: Plan,
    gathered: Gathered,
    position: int,
    batches: Sequence[Batch],
    least_areas: Sequence[float],
) -> Leaders | None:
    caps = [*PROTOCOLS[config.object.protocol].detection_caps, config.object.max_detections or 0]
    if not (most := max(caps)) or not least_areas:
        return None
    slices = [batch.slice(classes=gathered.classes) for batch in batches]
    best_of_slice = partial(_best_of_slice, config.object, least_areas, most)
    best = concat_objects(gathered.runner.map("Ranking", best_of_slice, slices)).in_order()
    best = without_repeats(
        gathered.repeat_rules[position]["prediction"], best, plan.scenes[position].id, FeatureRepairs()
    )
    best = _best(config.object, least_areas, most, best)
    return Leaders(best.ids, dict(zip(least_areas, _ranks(config.object, least_areas, best), strict=True)))


def _best_of_slice(options: ObjectOptions, least_areas: Sequence[float], most: int, part: Slice) -> Objects:
    return _best(options, least_areas, most, load_slices([part]).in_order())


def _best(options: ObjectOptions, least_areas: Sequence[float], most: int, detections: Objects) -> Objects:
    """Those that are among the first `most` of their class with any of the least areas."""
    ranks = reduce(np.minimum, _ranks(options, least_areas, detections))
    return detections.take(np.flatnonzero(ranks < most))


def _ranks(options: ObjectOptions, least_areas: Sequence[float], detections: Objects) -> Iterator[np.ndarray]:
    order = best_first(np.arange(len(detections)), np.nan_to_num(detections.scores))
    areas = whole_areas(detections, options)[order]
    return (
        ranks_in_class(detections.scene, detections.label, order[~(areas < least)]) for least in least_areas
    )
