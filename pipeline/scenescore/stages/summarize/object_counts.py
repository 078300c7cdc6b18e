"""The passes over a run's matched pieces that reduce them to counts and samples, which the driver can
hold.
"""

from collections import defaultdict
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass
from functools import partial
from typing import Any

import numpy as np

from scenescore.config.schema import Config
from scenescore.execution.memory import return_free_memory
from scenescore.execution.reduction import Reduction
from scenescore.geometry.grouping import among, places_in_runs
from scenescore.io.vector import read_header
from scenescore.io.vector.vector import Vector
from scenescore.metrics import LabelOffset
from scenescore.objects.matched import IGNORED
from scenescore.objects.outcome_counts import CountsPart, OutcomeCounts, count_outcomes, join_counts
from scenescore.objects.places import SceneGeometry
from scenescore.objects.regions import anchors
from scenescore.scenes.regions import RegionMap
from scenescore.scenes.scene import Plan, Scene
from scenescore.stages.match import ObjectMatches
from scenescore.stages.match.matching import MatchedPart
from scenescore.stages.summarize.regions import regions_holding
from scenescore.stats.object_blocks import Squares, bootstrap_groups, lay_squares, sample_stride
from scenescore.stats.offset import (
    FootprintSearch,
    OffsetSample,
    adrift_scenes,
    join_samples,
    label_offsets,
    nearest_footprints,
    plan_search,
    sample_detections,
    sample_size,
    with_nearest,
)

_MOST_WAITING = 500_000  # sampled detections, before those of a large scene are thinned again


@dataclass(frozen=True)
class Counted:
    counts: OutcomeCounts
    offsets: list[LabelOffset | None]
    truths_by_scene: np.ndarray  # ignored ones too
    unit: str | None  # of areas; None if some scenes have a CRS and some don't


@dataclass(frozen=True)
class _CountTask:
    piece: MatchedPart
    ranks: np.ndarray  # of its scenes among the run's sorted ids
    squares: dict[int, Squares]  # by position in the piece


def count_objects(config: Config, plan: Plan, found: ObjectMatches) -> Counted:
    gathered, storage = found.gathered, found.gathered.storage
    by_scene = np.zeros((4, len(plan.scenes)), np.int64)
    for piece in found.pieces:
        by_scene[:, piece.scenes] += piece.counts
    truths, counted, overlapped, detections = by_scene
    unit = _area_unit(gathered.light_geometries, truths + detections)
    ranks, most = _ranks([scene.id for scene in plan.scenes]), sample_size(len(plan.scenes))
    squares = _squares(found, counted, ranks)
    tasks = [
        _CountTask(
            piece,
            ranks[piece.scenes],
            {
                at - piece.first: laid
                for at, laid in squares.items()
                if piece.scenes.start <= at < piece.scenes.stop
            },
        )
        for piece in found.pieces
    ]

    def fold(
        results: Iterator[tuple[CountsPart, OffsetSample]],
    ) -> tuple[list[CountsPart], OffsetSample]:
        parts, samples, waiting = [], [], 0
        for part, sample in results:
            parts.append(part)
            samples.append(sample)
            if part.ids is not None and (waiting := waiting + len(sample.ids)) > _MOST_WAITING:
                samples, waiting = [join_samples(samples, most)], 0
        return parts, join_samples(samples, most)

    chunk = partial(_count, unit, plan.regions, most)
    parts, sample = storage.engine.reduce(
        Reduction("Counting objects", chunk, fold, placement=storage.placement), tasks
    )
    return_free_memory()
    counts = join_counts(
        parts,
        config.object,
        gathered.classes,
        gathered.has_scores,
        _tie_ranks(plan.scenes, config.object.protocol, ranks),
    )
    sample = _with_nearest(found, sample, adrift_scenes(truths, detections, overlapped))
    return Counted(counts, label_offsets(sample, gathered.light_geometries), truths, unit)


def _count(
    unit: str | None, regions: RegionMap | None, most: int, task: _CountTask
) -> tuple[CountsPart, OffsetSample]:
    piece, matches = task.piece, task.piece.matches.load()
    points = (
        (matches.truths.scene, matches.truths.centroid),
        (matches.detections.scene, anchors(matches) if regions else matches.detections.centroid),
    )
    numbers = regions_holding(regions, matches.scene_geometries, points)
    groups = bootstrap_groups(matches, task.ranks, task.squares)
    part = count_outcomes(matches, piece.first, unit, groups, numbers, piece.is_partition)
    return part, sample_detections(matches, piece.first, most)


def _area_unit(scene_geometries: Sequence[SceneGeometry], objects: np.ndarray) -> str | None:
    # A scene without any shape has no CRS, so it doesn't decide the unit.
    deciding = [
        scene_geometries[position] for position in np.flatnonzero(objects).tolist()
    ] or scene_geometries
    units = {"px2" if scene_geometry.georef.crs is None else "m2" for scene_geometry in deciding}
    return units.pop() if len(units) == 1 else None


def _ranks(keys: Sequence[Any]) -> np.ndarray:
    return np.argsort(sorted(range(len(keys)), key=keys.__getitem__))


def _tie_ranks(scenes: Sequence[Scene], protocol: str, id_ranks: np.ndarray) -> np.ndarray:
    """Equal scores go by scene id, so that no order of entries matters. COCO's go by its own image order."""
    truths = [scene.truth for scene in scenes if isinstance(scene.truth, Vector) and scene.truth.scene]
    if protocol != "coco" or len(truths) < len(scenes):
        return id_ranks
    sources = {truth.source.path: truth.source for truth in truths}
    image_order = {
        (path, name): position
        for path, source in sources.items()
        for position, name in enumerate(read_header(source).scene_names or ())
    }
    places = (image_order.get((truth.source.path, str(truth.scene)), -1) for truth in truths)
    return _ranks(list(zip(places, id_ranks.tolist(), strict=True)))


def _squares(found: ObjectMatches, counted: np.ndarray, ranks: np.ndarray) -> Mapping[int, Squares]:
    if not (stride := sample_stride(counted)):
        return {}
    storage, partitions = found.gathered.storage, [piece for piece in found.pieces if piece.is_partition]
    ids = defaultdict(list)
    for piece, of_piece in zip(partitions, storage.map("Sampling", _counted_ids, partitions), strict=True):
        ids[piece.first].append(of_piece)
    wanted = {position: _every(stride, ids.pop(position)) for position in list(ids)}
    tasks = [(piece, wanted[piece.first] if piece.is_partition else None) for piece in found.pieces]
    samples = storage.map("Sampling", partial(_sample_truths, stride), tasks)
    scene, sampled_ids, centroid, area = map(np.concatenate, zip(*samples, strict=True))
    order = np.lexsort([sampled_ids, scene])
    return lay_squares(scene[order], centroid[order], area[order], found.gathered.light_geometries, ranks)


def _every(stride: int, batches: list[np.ndarray]) -> np.ndarray:
    ids = np.concatenate(batches)
    ids.sort()
    return ids[::stride].copy()


def _counted_ids(piece: MatchedPart) -> np.ndarray:
    truths = piece.matches.load().truths
    return truths.ids[truths.outcome[0] != IGNORED]


def _sample_truths(stride: int, task: tuple[MatchedPart, np.ndarray | None]) -> tuple[np.ndarray, ...]:
    """Every so-many-th counted truth of each whole scene, or a partition's truths with the wanted ids."""
    piece, wanted = task
    truths = piece.matches.load().truths
    rows = np.flatnonzero(truths.outcome[0] != IGNORED)
    if wanted is None:
        rows = rows[places_in_runs(truths.scene[rows]) % stride == 0]
    else:
        rows = rows[among(truths.ids[rows], wanted)]
    return (
        truths.scene[rows] + np.int32(piece.first),
        truths.ids[rows],
        truths.centroid[rows],
        truths.area[rows],
    )


def _with_nearest(found: ObjectMatches, sample: OffsetSample, adrift: np.ndarray) -> OffsetSample:
    if not (adrift[sample.scene] & sample.is_counted).any():
        return sample
    search = plan_search(sample, adrift, found.gathered.light_geometries)
    tasks = [
        (
            piece,
            search.take(np.arange(*np.searchsorted(search.scene, [piece.scenes.start, piece.scenes.stop]))),
        )
        for piece in found.pieces
        if adrift[piece.scenes].any()
    ]
    return with_nearest(sample, search, found.gathered.storage.map("Measuring offsets", _search_piece, tasks))


def _search_piece(task: tuple[MatchedPart, FootprintSearch]) -> tuple[np.ndarray, ...]:
    piece, search = task
    return nearest_footprints(search, piece.matches.load().truths, piece.first)
