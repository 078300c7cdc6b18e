"""The passes that reduce a run's matched pieces to counts and samples, which the driver can hold."""

from collections import defaultdict
from collections.abc import Iterator, Mapping, Sequence
from concurrent.futures import ThreadPoolExecutor
from dataclasses import dataclass
from functools import partial
from itertools import pairwise
from typing import Any, NamedTuple

import numpy as np

from scenescore.config.schema import Config
from scenescore.execution.memory import return_free_memory
from scenescore.execution.reduction import Reduction
from scenescore.geometry.grouping import among, places_in_runs, run_starts
from scenescore.io.vector import read_header
from scenescore.io.vector.vector import Vector
from scenescore.metrics import LabelOffset
from scenescore.objects.matched import FN, FP, IGNORED, TP, Matches
from scenescore.objects.outcome_counts import CountsPart, OutcomeCounts, count_outcomes, join_counts
from scenescore.objects.places import SceneGeometry
from scenescore.objects.sets import count_members, members_of
from scenescore.scenes.region_members import on_map, regions_of
from scenescore.scenes.regions import RegionMap
from scenescore.scenes.scene import Plan, Scene
from scenescore.stages.match import ObjectMatches
from scenescore.stages.match.matching import MatchedPart
from scenescore.stats.object_blocks import Squares, bootstrap_groups, lay_squares, sample_stride
from scenescore.stats.offset import (
    FootprintSearch,
    OffsetSample,
    adrift_regions,
    adrift_scenes,
    join_samples,
    label_offsets,
    nearest_footprints,
    plan_search,
    sample_detections,
    sample_size,
    with_nearest,
)
from scenescore.stats.region_blocks import RegionBlocks

_MOST_WAITING = 500_000  # sampled detections, before those of a large scene are thinned again


@dataclass(frozen=True)
class Counted:
    counts: OutcomeCounts
    offsets: list[LabelOffset | None]  # by scene
    region_offsets: list[LabelOffset | None]
    region_blocks: RegionBlocks
    truths_by_scene: np.ndarray  # ignored ones too
    unit: str | None  # of areas; None if some scenes have a CRS and some don't


class _Piece(NamedTuple):
    counts: CountsPart
    samples: list[OffsetSample]  # for the scenes, and then for any regions
    blocks: RegionBlocks


@dataclass(frozen=True)
class _CountTask:
    piece: MatchedPart
    ranks: np.ndarray  # of its scenes among the run's sorted ids
    squares: dict[int, Squares]  # by position in the piece


def count_objects(config: Config, plan: Plan, found: ObjectMatches) -> Counted:
    """Empties `found.pieces` as it goes, so that the counts can have their memory."""
    gathered, runner = found.gathered, found.gathered.runner
    by_scene = np.zeros((4, len(plan.scenes)), np.int64)
    for piece in found.pieces:
        by_scene[:, piece.scenes] += piece.counts
    truths, counted, overlapped, detections = by_scene
    unit = _area_unit(gathered.light_geometries, truths + detections)
    ranks = _ranks([scene.id for scene in plan.scenes])
    most = [sample_size(len(pools)) for pools in (plan.scenes, plan.regions) if pools]
    squares = _squares(found, counted, ranks)
    adrift, count = adrift_scenes(truths, detections, overlapped), len(found.pieces)

    def tasks() -> Iterator[_CountTask]:
        for _ in range(count):
            piece = found.pieces.pop(0)
            if plan.regions or adrift[piece.scenes].any():  # its footprints may yet be searched
                found.pieces.append(piece)
            first, end = piece.scenes.start, piece.scenes.stop
            laid = {at - first: of_scene for at, of_scene in squares.items() if first <= at < end}
            yield _CountTask(piece, ranks[piece.scenes], laid)

    def joined(samples: list[list[OffsetSample]]) -> list[OffsetSample]:
        by_kind = zip(*samples, strict=True)
        return [join_samples(each, size, ranks) for each, size in zip(by_kind, most, strict=True)]

    def fold(results: Iterator[_Piece]) -> tuple[list[CountsPart], list[list[OffsetSample]], RegionBlocks]:
        parts, samples, waiting, blocks = [], list[list[OffsetSample]](), 0, RegionBlocks()
        for piece in results:
            parts.append(piece.counts)
            samples.append(piece.samples)
            blocks.add(piece.blocks)
            # Joining can't thin the samples of whole scenes.
            waiting += sum(len(sample.ids) for sample in piece.samples[piece.counts.ids is None :])
            if waiting > _MOST_WAITING:
                samples, waiting = [joined(samples)], 0
        return parts, samples, blocks

    chunk = partial(_count, unit, plan.sample.cells if plan.sample else None, most)
    parts, samples, blocks = runner.engine.reduce(
        Reduction("Counting objects", chunk, fold, placement=runner.placement), tasks(), count
    )
    return_free_memory()
    ties = _tie_ranks(plan.scenes, config.object.protocol, ranks)
    # The offsets may need the engine, so they stay in this thread.
    with ThreadPoolExecutor(1, "scenescore-ranking") as pool:
        joining = pool.submit(join_counts, parts, config.object, gathered.classes, gathered.has_scores, ties)
        pooled = joined(samples)
        samples.clear()
        offsets = _offsets(found, pooled[0], adrift)
    counts, of_regions = joining.result(), []
    if plan.regions:
        sides = counts.truths, counts.detections
        sizes = (count_members(side, members_of(side.regions), len(plan.regions)) for side in sides)
        of_regions = _offsets(found, pooled[1], adrift_regions(pooled[1], *sizes))
    found.pieces.clear()
    return Counted(counts, offsets, of_regions, blocks, truths, unit)


def _count(unit: str | None, cells: RegionMap | None, most: list[int], task: _CountTask) -> _Piece:
    piece, matches = task.piece, task.piece.matches.load()
    numbers = piece.regions.load() if piece.regions else regions_of(None, matches)
    groups = bootstrap_groups(matches, task.ranks, task.squares)
    part = count_outcomes(
        matches, piece.first, unit, groups, numbers, regions_of(cells, matches), piece.is_partition
    )
    samples, blocks = [sample_detections(matches, piece.first, most[0])], RegionBlocks()
    if piece.regions:
        members = members_of(numbers[1])
        order = np.lexsort([members.rows, task.ranks[matches.detections.scene[members.rows]], members.sets])
        samples.append(sample_detections(matches, piece.first, most[1], members.take(order)))
        blocks = _region_blocks(matches, numbers)
    return _Piece(part, samples, blocks)


def _region_blocks(matches: Matches, numbers: list[np.ndarray]) -> RegionBlocks:
    blocks, geometries = RegionBlocks(), matches.scene_geometries
    crss = list(dict.fromkeys(geometry.georef.crs for geometry in geometries))
    crs_of_scene = np.array([crss.index(geometry.georef.crs) for geometry in geometries])
    # A match counts once, at its truth.
    sides = (matches.truths, [TP, -1, FN]), (matches.detections, [-1, FP, -1])
    for (side, outcomes), of_side in zip(sides, numbers, strict=True):
        members, points = members_of(of_side), on_map(geometries, side.scene, side.centroid)
        keys = members.sets * len(crss) + crs_of_scene[side.scene[members.rows]]
        order = np.argsort(keys)
        for start, stop in pairwise(run_starts(keys[order]).tolist()):
            rows, (region, crs) = members.rows[order[start:stop]], divmod(int(keys[order[start]]), len(crss))
            counts = (side.outcome[0, rows, None] == outcomes).astype(np.int64)
            blocks.count(region, points[rows], crss[crs], counts)
    return blocks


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
    orders = {path: read_header(source).scene_names or () for path, source in sources.items()}
    image_order = {path: dict(zip(names, range(len(names)), strict=True)) for path, names in orders.items()}
    places = [image_order[truth.source.path].get(str(truth.scene), -1) for truth in truths]
    return np.argsort(np.lexsort([id_ranks, np.array(places)]))


def _squares(found: ObjectMatches, counted: np.ndarray, ranks: np.ndarray) -> Mapping[int, Squares]:
    if not (stride := sample_stride(counted)):
        return {}
    runner, partitions = found.gathered.runner, [piece for piece in found.pieces if piece.is_partition]
    ids = defaultdict(list)
    for piece, of_piece in zip(partitions, runner.map("Sampling", _counted_ids, partitions), strict=True):
        ids[piece.first].append(of_piece)
    wanted = {position: _every(stride, ids.pop(position)) for position in list(ids)}
    tasks = [(piece, wanted[piece.first] if piece.is_partition else None) for piece in found.pieces]
    samples = runner.map("Sampling", partial(_sample_truths, stride), tasks)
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


def _offsets(found: ObjectMatches, sample: OffsetSample, adrift: np.ndarray) -> list[LabelOffset | None]:
    """Of each pool. `adrift` says whether its detections need their nearest footprints."""
    if (adrift[sample.pool] & sample.is_counted).any():
        sample = _with_nearest(found, sample, adrift)
    return label_offsets(sample, len(adrift), found.gathered.light_geometries)


def _with_nearest(found: ObjectMatches, sample: OffsetSample, adrift: np.ndarray) -> OffsetSample:
    search = plan_search(sample, adrift, found.gathered.light_geometries)
    tasks = [
        (
            piece,
            search.take(np.arange(*np.searchsorted(search.scene, [piece.scenes.start, piece.scenes.stop]))),
        )
        for piece in found.pieces
    ]
    tasks = [task for task in tasks if len(task[1].rows)]
    return with_nearest(sample, search, found.gathered.runner.map("Measuring offsets", _search_piece, tasks))


def _search_piece(task: tuple[MatchedPart, FootprintSearch]) -> tuple[np.ndarray, ...]:
    piece, search = task
    return nearest_footprints(search, piece.matches.load().truths, piece.first)
