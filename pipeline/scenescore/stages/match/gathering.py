"""Spread the reading of a run's scenes over tasks, and join what they bring."""

from collections import Counter
from collections.abc import Iterator, Sequence
from dataclasses import dataclass, replace
from functools import partial
from itertools import groupby

import numpy as np

from scenescore.config.schema import Config
from scenescore.errors import InputError, listing
from scenescore.execution.engine import Engine
from scenescore.io.vector import read_header
from scenescore.io.vector.vector import Vector
from scenescore.objects.batch import Objects, concat_objects
from scenescore.objects.places import SceneGeometry
from scenescore.objects.preparing import UNNAMED, Prepared
from scenescore.objects.protocols import PROTOCOLS
from scenescore.objects.tile_components import TileComponents
from scenescore.scenes.extents import extent_of, off_scene_error
from scenescore.scenes.scene import Plan, Scene
from scenescore.scenes.validate.classes import check_class_names, unlisted_class_notes
from scenescore.scenes.validate.features import check_dissolved
from scenescore.scenes.validate.shapes import FeatureRepairs, check_truth_touches
from scenescore.stages.match.borders import count_once
from scenescore.stages.match.box_choice import BoxEvidence, ComparedGeometry, choose_geometry
from scenescore.stages.match.reading import ROLES, Pack, PackObjects, read_pack

_SCENES_PER_PACK = 32
_MANY_SHAPES = 10_000  # from here on, each side of a scene is worth a task
_UNLISTED = -2


@dataclass(frozen=True)
class Gathered:
    detections: Objects
    truths: Objects
    scene_geometries: list[SceneGeometry]
    areas_km2: list[float | None]
    classes: tuple[str, ...] | None
    geometry: ComparedGeometry
    uncovered: Objects  # see `Prepared`
    notes: list[str]
    repairs: FeatureRepairs


def gather(
    config: Config, plan: Plan, engine: Engine, components: dict[int, TileComponents], unscored_rasters: bool
) -> Gathered:
    work = partial(read_pack, config.object, plan.classes, unscored_rasters)
    packs_read = engine.map("Reading objects", work, list(_packs(plan.scenes, components, engine.workers)))
    repairs = FeatureRepairs()
    for pack_objects in packs_read:
        repairs.merge(pack_objects.repairs)
    notes = _check_placement(plan, packs_read)
    feature_counts: Counter[tuple[str, int]] = Counter()
    for pack_objects in packs_read:
        feature_counts.update(pack_objects.feature_counts)
    check_dissolved(
        [counts for pack_objects in packs_read for counts in pack_objects.part_counts], feature_counts
    )
    sides = {
        role: [pack_objects.sides[role] for pack_objects in packs_read if role in pack_objects.sides]
        for role in ROLES
    }
    names = {role: {name for part in parts for name in part.names} for role, parts in sides.items()}
    classes = _classes(config, plan, sides, names)
    joined = {role: _join(parts, role, classes, plan) for role, parts in sides.items()}
    detections, truths = (joined[role].objects for role in ROLES)
    notes += unlisted_class_notes(classes, names) if classes else []
    _check_scores(detections, config, plan)

    scene_geometries = [
        scene_geometry for pack_objects in packs_read for scene_geometry in pack_objects.scene_geometries
    ]
    box_formats = {role for pack_objects in packs_read for role in pack_objects.box_formats}
    geometry = choose_geometry(config.object.geometry, joined, box_formats, plan.scenes, scene_geometries)
    notes += [geometry.note] if geometry.note else []
    if flagged := sum(part.flagged for part in sides["truth"]):
        notes.append(
            f"{flagged:,} truths marked as crowd or difficult count like any other under "
            f"`object.protocol: {config.object.protocol}`; `coco` ignores crowds, and `voc` difficult ones"
        )
    areas = [area for pack_objects in packs_read for area in pack_objects.areas_km2]
    uncovered = _uncovered(sides["truth"], classes, plan)
    truths, uncovered = count_once(config, plan.scenes, "truth", truths, uncovered)
    detections, _ = count_once(
        config, plan.scenes, "prediction", detections, detections.take(np.empty(0, np.int64))
    )
    return Gathered(detections, truths, scene_geometries, areas, classes, geometry, uncovered, notes, repairs)


def _packs(scenes: Sequence[Scene], components: dict[int, TileComponents], workers: int) -> Iterator[Pack]:
    few = len(scenes) <= 4 * workers
    first = 0
    for shared, run in groupby(scenes, _in_shared_files):
        end = first + sum(1 for _ in run)
        step = end - first if shared else min(_SCENES_PER_PACK, max(len(scenes) // (4 * workers), 1))
        for start in range(first, end, step):
            own = range(start, min(start + step, end))
            pack = Pack(start, tuple(scenes[own.start : own.stop]), tuple(map(components.get, own)))
            if (few or len(own) > _SCENES_PER_PACK) and _is_large(pack):
                yield from (replace(pack, roles=(role,)) for role in ROLES)
            else:
                yield pack
        first = end


def _in_shared_files(scene: Scene) -> bool:
    """Whether it is read in one go with its neighbours, from files of many scenes."""
    files = scene.prediction, scene.truth
    named = all(file is None or (isinstance(file, Vector) and file.scene is not None) for file in files)
    return named and not (scene.aoi or scene.ignore)


def _is_large(pack: Pack) -> bool:
    files = (getattr(pack.scenes[0], role) for role in ROLES)
    return any(isinstance(file, Vector) and read_header(file.source).count >= _MANY_SHAPES for file in files)


def _check_placement(plan: Plan, packs_read: list[PackObjects]) -> list[str]:
    """Stop for shapes that lie elsewhere than their scenes, which a wrong CRS does to them."""
    off_scene = {
        role: {i for pack_objects in packs_read for i in pack_objects.off_scene.get(role, ())}
        for role in ROLES
    }
    if off_scene["truth"]:
        check_truth_touches(plan, set(range(len(plan.scenes))) - off_scene["truth"])
    if not off_scene["prediction"]:
        return []
    scenes_of: dict[str, list[int]] = {}
    for position, scene in enumerate(plan.scenes):
        if isinstance(scene.prediction, Vector):
            scenes_of.setdefault(scene.prediction.source.path, []).append(position)
    lost = [own for own in scenes_of.values() if off_scene["prediction"].issuperset(own)]
    if lost and not any(len(r.sides["prediction"].objects) for r in packs_read if "prediction" in r.sides):
        scenes = [plan.scenes[position] for position in lost[0]]
        file = scenes[0].prediction
        assert isinstance(file, Vector)
        raise off_scene_error(
            "prediction", file.source.path, extent_of(file, read_header(file.source)), scenes
        )
    ids = [plan.scenes[position].id for own in lost for position in own]
    return [f"{listing(ids, 3)}: all the detections lie outside the scene; check their `crs`"] if ids else []


def _classes(
    config: Config, plan: Plan, sides: dict[str, list[Prepared]], names: dict[str, set[str]]
) -> tuple[str, ...] | None:
    classes = plan.classes
    if classes is None and PROTOCOLS[config.object.protocol].file_classes:
        labels = (part.objects.label for parts in sides.values() for part in parts)
        if all((label != UNNAMED).all() for label in labels):
            classes = tuple(sorted(names["truth"] | names["prediction"])) or None
    if classes:
        check_class_names(classes, names["truth"], names["prediction"])
    return classes


def _join(parts: list[Prepared], role: str, classes: tuple[str, ...] | None, plan: Plan) -> BoxEvidence:
    """One side's objects of the listed classes."""
    objects, listed = _labelled([(part.objects, part.names) for part in parts], role, classes, plan)
    is_box = np.concatenate([part.is_box for part in parts])[listed]
    sides = None
    if not is_box.all() and all(part.sides is not None or part.is_box.all() for part in parts):
        each = [np.tile(np.eye(2), (len(p.objects), 1, 1)) if p.sides is None else p.sides for p in parts]
        sides = np.concatenate(each)[listed]
    return BoxEvidence(objects, is_box, sides)


def _uncovered(parts: list[Prepared], classes: tuple[str, ...] | None, plan: Plan) -> Objects:
    batches = [(part.uncovered, part.names) for part in parts if part.uncovered is not None]
    none = parts[0].objects.take(np.empty(0, np.int64))
    return _labelled(batches, "truth", classes, plan)[0] if batches else none


def _labelled(
    batches: list[tuple[Objects, tuple[str, ...]]], role: str, classes: tuple[str, ...] | None, plan: Plan
) -> tuple[Objects, np.ndarray]:
    """The objects of the listed classes, labelled by position, and which of all the objects they are."""
    objects = concat_objects([batch for batch, _ in batches])
    if classes is None:
        return replace(objects, label=np.zeros(len(objects), np.int32)), np.ones(len(objects), bool)
    position = {name: i for i, name in enumerate(classes)}
    unnamed = 0 if len(classes) == 1 else UNNAMED
    label = np.concatenate(
        [
            np.array([*(position.get(name, _UNLISTED) for name in names), unnamed], np.int32)[batch.label]
            for batch, names in batches
        ]
    )
    if (label == UNNAMED).any():
        file = getattr(plan.scenes[objects.scene[np.argmax(label == UNNAMED)]], role)
        cause = f"`classes` lists {listing(classes)}, and its shapes name no class"
        raise InputError(file.source.path, cause, "name the column that holds them with `class_column`")
    listed = label != _UNLISTED
    return replace(objects, label=label).take(listed), listed


def _check_scores(detections: Objects, config: Config, plan: Plan) -> None:
    unscored = np.isnan(detections.scores)
    if not unscored.any():
        return
    file = plan.scenes[detections.scene[np.argmax(unscored)]].prediction
    assert file is not None
    fix = "name the column that holds them with `score_column`"
    if not unscored.all():
        other = plan.scenes[detections.scene[np.argmin(unscored)]].id
        cause = f"has no scores, so its detections can't be ranked with those of {other}"
        raise InputError(file.source.path, cause, f"{fix}, or score the two in separate runs")
    if config.object.min_score is not None:
        raise InputError(
            file.source.path, "has no scores for `object.min_score` to cut", f"{fix}, or remove it"
        )
