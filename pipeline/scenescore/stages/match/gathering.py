"""Spread the reading of a run's shapes over tasks, and settle what depends on all of them."""

from collections import Counter
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass, replace
from functools import partial
from itertools import groupby, pairwise

import numpy as np

from scenescore.config.schema import Config, ObjectOptions
from scenescore.execution.memory import return_free_memory, reuse_large_blocks
from scenescore.execution.workspace import StepRunner, Workspace
from scenescore.geometry.grouping import run_starts
from scenescore.io.vector import read_header, release_layer, source_to_compare
from scenescore.io.vector.vector import Vector
from scenescore.objects.objects import Objects, concat_objects, no_objects
from scenescore.objects.places import SceneGeometry
from scenescore.scenes.scene import Plan, Scene, by_likeness, map_alike, unlike_scenes
from scenescore.scenes.validate.shapes import FeatureRepairs
from scenescore.stages.match.as_masks import segmentations_note, with_masks_chosen
from scenescore.stages.match.batches import MATCHED_ROLES, Batch, class_positions
from scenescore.stages.match.borders import Recounts, count_once
from scenescore.stages.match.box_choice import ComparedGeometry, choose_geometry
from scenescore.stages.match.checks import (
    check_parts,
    check_placement,
    check_scores,
    check_streams_are_near,
    rule_notes,
)
from scenescore.stages.match.classes import choose_classes
from scenescore.stages.match.large_scenes import PartTask, plan_parts, read_large_part
from scenescore.stages.match.reading import Pack, read_pack
from scenescore.stages.match.repeats import RepeatRules, without_repeats
from scenescore.stages.match.sides import ReadRules, ReadTotals, SideTotals
from scenescore.stages.scan import Scan
from scenescore.stages.scan_task import Traced

_SCENES_PER_PACK = 32
_SHARED_SCENES_PER_PACK = 5_000  # of a file of many; one pack then reuses the memory of the last
_MANY_SHAPES = 10_000  # from here on, each side of a scene is worth a task
LARGE_RUN = 1_000_000  # shapes; from here on they wait on disk, and not in memory
LARGE_SCENE = 200_000  # shapes; in a large run, such a scene is read in parts and matched in partitions


@dataclass(frozen=True)
class Gathered:
    runner: StepRunner
    batches: dict[str, list[Batch]]  # by role
    repeat_rules: dict[int, dict[str, RepeatRules | None]]  # of each large scene, by role
    scene_geometries: list[SceneGeometry]
    light_geometries: list[SceneGeometry]  # the same without their areas, for tasks
    areas_km2: list[float | None]
    classes: tuple[str, ...] | None
    has_scores: bool
    geometry: ComparedGeometry
    recounts: dict[str, Recounts]  # by role
    uncovered: Objects  # see `Prepared`; they are `without_outlines`
    notes: list[str]
    repairs: FeatureRepairs


@dataclass(frozen=True)
class ReadObjects:
    """A run's shapes, with the detections of every threshold that was traced."""

    totals: ReadTotals
    large: set[int]  # the scenes that were read in parts
    runner: StepRunner
    geometry: str  # the config's, or `mask` if that is what `auto` takes


def read_objects(config: Config, plan: Plan, scan: Scan, workspace: Workspace) -> ReadObjects:
    traced, unscored_rasters = scan.totals.traced, not scan.totals.input_stats.graded
    return_free_memory()  # parsing a large file for its header leaves much behind
    sizes = _expected_shapes(plan, traced)
    # A file of many scenes is held whole, so neither parts nor scratch files would save any memory.
    sizes[map_alike(_names_scenes, plan.scenes)] = 0
    # Traced outlines have many vertices, so if the scan has put them on disk they stay there.
    is_large = sizes.sum() >= LARGE_RUN or any(
        chunk.stored.path for chunks in traced.values() for chunk in chunks
    )
    large = set(np.flatnonzero(is_large & (sizes >= LARGE_SCENE)).tolist())
    runner = workspace.runner(is_large)
    options = with_masks_chosen(config.object, plan)
    totals = _read_all(
        ReadRules(options, plan.classes, unscored_rasters, runner.scratch, len(scan.rules.object_thresholds)),
        plan,
        traced,
        sizes,
        large,
        runner,
    )
    traced.clear()  # a city's outlines fill hundreds of megabytes
    _release_files(plan, options)
    return ReadObjects(totals, large, runner, options.geometry)


def gather(config: Config, plan: Plan, read: ReadObjects, level: int = 0) -> Gathered:
    """`level` is a position among the thresholds that were traced."""
    totals, large, runner = read.totals, read.large, read.runner
    detections = totals.sides["prediction"]
    detections = replace(detections, batches=[batch for batch in detections.batches if batch.level == level])
    totals = replace(totals, sides=totals.sides | {"prediction": detections})
    notes = check_placement(plan, totals.sides)
    check_streams_are_near(plan, totals)
    check_parts(plan, totals, large)
    classes, class_notes = choose_classes(config, plan, totals.sides)
    notes += class_notes
    batches = {role: side.batches for role, side in totals.sides.items()}
    has_scores = check_scores(batches["prediction"], config, plan)

    scene_geometries = [totals.scene_geometries[position] for position in range(len(plan.scenes))]
    light = _without_areas(scene_geometries)
    if any(side.has_points for side in totals.sides.values()):
        geometry = ComparedGeometry("point", as_boxes=read.geometry == "box")
    else:
        geometry = choose_geometry(read.geometry, totals.sides, plan.scenes, light, runner)
    if note := segmentations_note(config.object, plan, geometry.name) or geometry.note:
        notes.append(note)
    if flagged := totals.sides["truth"].flagged:
        notes.append(
            f"{flagged:,} truths marked as crowd or difficult count like any other under "
            f"`object.protocol: {config.object.protocol}`; `coco` ignores crowds, and `voc` difficult ones"
        )
    repeat_rules = {
        position: _repeat_rules(config, plan.scenes[position], light[position]) for position in sorted(large)
    }
    uncovered, recounts = _uncovered(totals.sides["truth"], classes, plan, repeat_rules), {}
    recounts["truth"], uncovered = count_once(
        config, plan.scenes, "truth", batches["truth"], uncovered, runner
    )
    recounts["prediction"], _ = count_once(
        config, plan.scenes, "prediction", batches["prediction"], no_objects(), runner
    )
    notes += rule_notes(config, plan, [*batches["prediction"], *batches["truth"]], uncovered)
    areas = [totals.areas_km2[position] for position in range(len(plan.scenes))]
    return Gathered(
        runner,
        batches,
        repeat_rules,
        scene_geometries,
        light,
        areas,
        classes,
        has_scores,
        geometry,
        recounts,
        uncovered,
        notes,
        totals.repairs,
    )


def _release_files(plan: Plan, options: ObjectOptions) -> None:
    """Files of many scenes are held whole, and a COCO file perhaps both as outlines and as boxes."""
    files = (getattr(scene, role) for scene in unlike_scenes(plan.scenes) for role in MATCHED_ROLES)
    sources = {id(file.source): file.source for file in files if isinstance(file, Vector) and file.scene}
    for source in sources.values():
        release_layer(source_to_compare(source, options))
        release_layer(source)
    if sources:
        return_free_memory()


def _expected_shapes(plan: Plan, traced: Mapping[int, list[Traced]]) -> np.ndarray:
    """About how many shapes each scene has. Scenes that share a file are taken to share it evenly."""
    sizes, (firsts, kinds) = np.zeros(len(plan.scenes)), by_likeness(plan.scenes)
    for position, chunks in traced.items():
        sizes[position] = sum(chunk.objects for chunk in chunks)
    for role in MATCHED_ROLES:
        files = [(plan.scenes[first].entry, getattr(plan.scenes[first], role)) for first in firsts]
        keys = [(entry, file.source.path) if isinstance(file, Vector) else None for entry, file in files]
        users = Counter(map(keys.__getitem__, kinds))
        shares = [plan.shapes[key[0], role].counts[key[1]] / users[key] if key else 0 for key in keys]
        sizes += np.take(shares, kinds)
    return sizes


def _read_all(
    rules: ReadRules,
    plan: Plan,
    traced: Mapping[int, list[Traced]],
    sizes: np.ndarray,
    large: set[int],
    runner: StepRunner,
) -> ReadTotals:
    def pack(positions: range) -> Pack:
        components = tuple(
            tuple(chunk.stored for chunk in traced[position]) if position in traced else ()
            for position in positions
        )
        return Pack(positions.start, plan.scenes[positions.start : positions.stop], components)

    totals, placement, tasks = ReadTotals(), runner.first_placement, list[Pack | PartTask]()
    alone = [pack(range(position, position + 1)) for position in sorted(large)]
    for planned, parts in runner.engine.map(
        "Planning large scenes", partial(plan_parts, rules), alone, placement
    ):
        totals.add(planned)
        tasks += parts
    for positions, by_side in _packs(plan.scenes, sizes, large):
        whole = pack(positions)
        tasks += [replace(whole, roles=(role,)) for role in MATCHED_ROLES] if by_side else [whole]
    runner.for_each("Reading objects", partial(_read, rules), tasks, totals.add, placement)
    return totals


def _read(rules: ReadRules, task: Pack | PartTask) -> ReadTotals:
    reuse_large_blocks()
    return read_pack(rules, task) if isinstance(task, Pack) else read_large_part(rules, task)


def _packs(scenes: Sequence[Scene], sizes: np.ndarray, large: set[int]) -> Iterator[tuple[range, bool]]:
    """The positions of each pack's scenes, and whether each side is worth a task of its own.

    They don't depend on the number of workers, so that checkpoints fit any cluster.
    """
    few, first = len(scenes) <= _SCENES_PER_PACK, 0
    own_step = min(_SCENES_PER_PACK, max(len(scenes) // _SCENES_PER_PACK, 1))
    shared = map_alike(_in_shared_files, scenes)
    for kind, run in groupby(None if at in large else is_shared for at, is_shared in enumerate(shared)):
        end = first + len(list(run))
        step = _SHARED_SCENES_PER_PACK if kind else own_step
        if kind is not None:
            number = (
                np.arange(end - first) // step + sizes[first:end].cumsum().astype(np.int64) // LARGE_SCENE
            )
            for start, stop in pairwise((run_starts(number) + first).tolist()):
                yield (
                    range(start, stop),
                    (few or stop - start > _SCENES_PER_PACK) and _has_many_shapes(scenes[start]),
                )
        first = end


def _names_scenes(scene: Scene) -> bool:
    return any(
        isinstance(file, Vector) and file.scene is not None for file in (scene.prediction, scene.truth)
    )


def _in_shared_files(scene: Scene) -> bool:
    """Whether it is read in one go with its neighbours, from files of many scenes."""
    files = scene.prediction, scene.truth
    named = all(file is None or (isinstance(file, Vector) and file.scene is not None) for file in files)
    return named and not (scene.aoi or scene.ignore)


def _has_many_shapes(scene: Scene) -> bool:
    files = (getattr(scene, role) for role in MATCHED_ROLES)
    return any(isinstance(file, Vector) and read_header(file.source).count >= _MANY_SHAPES for file in files)


def _without_areas(scene_geometries: Sequence[SceneGeometry]) -> list[SceneGeometry]:
    """Scenes that shared one geometry still do, which keeps tasks small."""
    distinct = {id(scene_geometry): scene_geometry for scene_geometry in scene_geometries}
    light = {key: scene_geometry.without_areas() for key, scene_geometry in distinct.items()}
    return [light[id(scene_geometry)] for scene_geometry in scene_geometries]


def _repeat_rules(
    config: Config, scene: Scene, scene_geometry: SceneGeometry
) -> dict[str, RepeatRules | None]:
    return {
        role: RepeatRules(
            file.source,
            role,
            config.object.protocol,
            scene_geometry.georef,
            read_header(file.source).shards > 1,
        )
        if isinstance(file := getattr(scene, role), Vector)
        else None
        for role in MATCHED_ROLES
    }


def _uncovered(
    truths: SideTotals,
    classes: tuple[str, ...] | None,
    plan: Plan,
    repeat_rules: Mapping[int, Mapping[str, RepeatRules | None]],
) -> Objects:
    objects = concat_objects(
        [
            replace(
                batch,
                label=class_positions(names, classes)[batch.label] if classes else np.zeros_like(batch.label),
            )
            for batch, names in truths.uncovered
        ]
    ).in_order()
    parts = [objects.take(~np.isin(objects.scene, list(repeat_rules)))]
    for position, rules in repeat_rules.items():
        parts.append(
            without_repeats(
                rules["truth"],
                objects.take(objects.scene == position),
                plan.scenes[position].id,
                FeatureRepairs(),
            )
        )
    return concat_objects(parts).in_order()
