"""Dropping the features that repeat an earlier one, in their file or in an earlier file of their layer."""

from collections.abc import Sequence
from dataclasses import dataclass
from itertools import pairwise

import numpy as np

from scenescore.config.schema import Source
from scenescore.geometry.features import Features
from scenescore.geometry.grid import Georef
from scenescore.geometry.grouping import run_starts
from scenescore.io.vector import repeats_across_shards
from scenescore.io.vector.shard_ids import shard_of
from scenescore.objects.matched import Kind
from scenescore.objects.objects import Objects
from scenescore.objects.repeats import find_repeats
from scenescore.scenes.validate.features import drops_repeats
from scenescore.scenes.validate.shapes import FeatureRepairs


@dataclass(frozen=True)
class RepeatRules:
    source: Source
    role: str
    protocol: str
    georef: Georef
    is_sharded: bool


def first_copies(
    rules: RepeatRules,
    features: Features,
    scene: np.ndarray,
    scene_ids: Sequence[str],
    repairs: FeatureRepairs,
) -> np.ndarray:
    """Which features are kept.

    `scene` is each one's position in `scene_ids`. Labels count if there are any.
    """
    kept = np.ones(len(features), bool)
    if len(features) < 2:
        return kept
    columns = [features.crowd, features.difficult] if rules.role == "truth" else [features.scores]
    columns += [scene, shard_of(rules.source, features.ids) if rules.is_sharded else None]
    if features.is_mask is not None:  # masks without pixels share a stand-in, but no outline
        left, _, right, _ = features.shapes.bounds.T
        columns.append(np.where(features.is_mask & (left == right), features.ids, -1))
    repeats = find_repeats(
        features.shapes, [column for column in columns if column is not None], features.labels
    )
    if len(repeats) and drops_repeats(
        rules.source, rules.role, rules.protocol, features.ids[repeats].tolist()
    ):
        kept[repeats] = False
        for first, end in pairwise(run_starts(scene[repeats])):
            repairs.add_ids(
                "repeated",
                rules.role,
                scene_ids[scene[repeats[first]]],
                features.ids[repeats[first:end]].tolist(),
            )
    if rules.is_sharded:
        copies = repeats_across_shards(rules.source, features, rules.georef, True)
        repairs.add_ids("copy", rules.role, scene_ids[0], features.ids[copies[kept[copies]]].tolist())
        kept[copies] = False
    return kept


def without_repeats(
    rules: RepeatRules | None, objects: Objects, scene_id: str, repairs: FeatureRepairs
) -> Objects:
    """For objects of one large scene, by id, which come from several batches. A raster has no rules."""
    if rules is None:
        return objects
    features = Features(
        objects.as_read(),
        objects.ids,
        np.zeros(len(objects), bool),
        None if np.isnan(objects.scores).any() else objects.scores,
        objects.name_digest if objects.name_digest.any() else None,
        objects.ignore_reason == Kind.CROWD,
        objects.ignore_reason == Kind.DIFFICULT,
    )
    return objects.take(first_copies(rules, features, np.zeros(len(objects), np.int64), [scene_id], repairs))
