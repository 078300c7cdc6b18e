"""`object.dissolve`: a pass before the matching, in the same tasks and rounds, that joins touching shapes."""

from collections import Counter
from collections.abc import Callable, Iterable
from dataclasses import replace
from functools import partial
from typing import Any, NamedTuple

import numpy as np

from scenescore.config.schema import Config
from scenescore.errors import InputError
from scenescore.geometry.rtree import TooManyPairs
from scenescore.objects.dissolving import Touches, dissolved, find_touches
from scenescore.objects.objects import Objects
from scenescore.objects.settling import clusters
from scenescore.scenes.scene import Plan
from scenescore.scenes.validate.shapes import FeatureRepairs
from scenescore.stages.match.batches import MATCHED_ROLES, Batch
from scenescore.stages.match.borders import NO_RECOUNTS
from scenescore.stages.match.gathering import Gathered
from scenescore.stages.match.matching import (
    MatchRules,
    MatchTask,
    TaskResult,
    load_sides,
    near_other_partitions,
    store_again,
)
from scenescore.stages.match.rounds import match_in_rounds


class _Joined(NamedTuple):
    role: str
    batch: Batch
    members: int  # the shapes that touch another
    unions: int  # what they have become


def dissolve(config: Config, plan: Plan, gathered: Gathered) -> tuple[Gathered, int]:
    """The objects once they are joined, and how many detections touched another."""
    if not config.object.dissolve:
        return gathered, 0
    rules = MatchRules(config.object, gathered.classes, gathered.geometry, None, gathered.runner.scratch)
    parts: list[_Joined] = []
    match_in_rounds(config, plan, gathered, (), partial(_dissolve_task, rules), parts.extend)
    batches: dict[str, list[Batch]] = {role: [] for role in MATCHED_ROLES}
    members, unions = Counter[str](), Counter[str]()
    for part in parts:
        batches[part.role].append(part.batch)
        members[part.role] += part.members
        unions[part.role] += part.unions
    truths, detections = (
        f"{members[role]:,} {name} into {unions[role]:,}" if members[role] else f"no {name}"
        for role, name in (("truth", "truths"), ("prediction", "detections"))
    )
    note = f"`object.dissolve` joined {truths}, and {detections}"
    if members["prediction"] and gathered.has_scores:
        note += (
            "; a joined detection has its best member's score, so the curves' thresholds keep weak members "
            "that `object.min_score` would leave out"
        )
    joined = replace(
        gathered,
        batches=batches,
        repeat_rules={position: dict.fromkeys(MATCHED_ROLES) for position in gathered.repeat_rules},
        recounts=dict.fromkeys(MATCHED_ROLES, NO_RECOUNTS),
        notes=[*gathered.notes, note],
    )
    return joined, members["prediction"]


def _dissolve_task(
    rules: MatchRules, task: MatchTask, in_parallel: Callable[..., Iterable[Any]] = map
) -> TaskResult[list[_Joined]]:
    repairs, partition = FeatureRepairs(), task.partition
    sides = {role: objects for role, objects in load_sides(rules, task, repairs).items() if len(objects)}
    settled, unsettled = [], {}
    results = in_parallel(partial(_dissolve_side, rules, task), list(sides.items()))
    for role, (joined, waiting) in zip(sides, results, strict=True):
        settled += [joined] if joined else []
        if partition and len(waiting):
            unsettled[role] = store_again(rules, task, role, waiting, partition.shifts + 1)
    return TaskResult(task.first, settled, unsettled, repairs)


def _dissolve_side(
    rules: MatchRules, task: MatchTask, side: tuple[str, Objects]
) -> tuple[_Joined | None, Objects]:
    """The clusters that can't reach into another partition, joined, and the members of the others."""
    (role, objects), as_masks = side, rules.geometry.name == "mask"
    touches = _touches(rules, task, role, objects)
    cluster, is_loose = clusters(touches.first, touches.second, len(objects)), np.zeros(len(objects), bool)
    is_loose[touches.first[touches.is_loose]] = True
    is_open = np.isin(cluster, cluster[near_other_partitions(rules, task, role, objects)])
    if is_open.all():
        return None, objects
    cluster, members = cluster[~is_open], objects.take(~is_open)
    patch = clusters(touches.first[touches.is_exact], touches.second[touches.is_exact], len(objects))
    joined = dissolved(
        members, cluster, patch[~is_open], is_loose[~is_open], rules.options, task.scene_geometries, as_masks
    )
    sizes = np.bincount(cluster)
    batch = store_again(rules, task, role, joined, 0)
    return _Joined(role, batch, int(sizes[sizes > 1].sum()), int((sizes > 1).sum())), objects.take(is_open)


def _touches(rules: MatchRules, task: MatchTask, role: str, objects: Objects) -> Touches:
    try:
        return find_touches(objects, rules.options, task.scene_geometries, rules.geometry.name == "mask")
    except TooManyPairs:
        cause = f"too many shapes of the {role} lie on each other to join them"
        fix = "remove duplicates first, as non-maximum suppression does"
        raise InputError("object.dissolve", cause, fix) from None
