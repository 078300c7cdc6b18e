"""The shift between a scene's detections and footprints, which tells misplaced labels from a poor model."""

import math
from collections.abc import Sequence
from dataclasses import dataclass, replace
from typing import cast

import numpy as np

from scenescore.geometry.grouping import best_first, distinct, run_starts
from scenescore.geometry.polygons import starts_of
from scenescore.geometry.rtree import intersecting_pairs
from scenescore.metrics import LabelOffset
from scenescore.objects.matched import Kind, Matches, Outcomes
from scenescore.objects.matching import ranks_in_class
from scenescore.objects.places import SceneGeometry, east_north_steps
from scenescore.objects.sets import Members

FEWEST_PAIRS = 8
# How many detections are sampled over all scenes, and the least and most for one scene.
ALL_SAMPLES, SCENE_SAMPLES = 100_000, (32, 4000)
MOST_AREA_RATIO = 3  # beyond this a pair is a merge or a fragment, whose centres differ without any shift
REACH = 3  # how far to look for the nearest footprint, in sides of the detection
FALSE_FLAG_CHANCE = 1e-3  # for a whole run
# A shift matters from this share of a building's side, and in any case from this many metres or pixels.
LEAST_SHARE, LEAST_DISTANCE = 0.05, 1.0


@dataclass(frozen=True)
class OffsetSample:
    """Each pool's best-scored detections of each class, since the worst are mostly false."""

    pool: np.ndarray  # the scene or the region whose offset they measure
    scene: np.ndarray
    label: np.ndarray
    ids: np.ndarray
    scores: np.ndarray
    is_counted: np.ndarray  # bool: it meets `min_score`
    centroid: np.ndarray
    area: np.ndarray
    truth_centroid: np.ndarray
    truth_area: np.ndarray  # NaN without a footprint to measure from

    def take(self, which: np.ndarray) -> "OffsetSample":
        rows = np.flatnonzero(which) if which.dtype == bool else which
        if len(rows) == len(self.ids) and (rows[1:] > rows[:-1]).all():
            return self
        return OffsetSample(*(column.take(rows, axis=0) for column in vars(self).values()))


@dataclass(frozen=True)
class FootprintSearch:
    """Where to look for the footprints nearest to some detections of a sample."""

    rows: np.ndarray  # in the sample
    scene: np.ndarray
    points: np.ndarray
    steps: np.ndarray  # (rows, 2, 2), to metres
    reach: np.ndarray  # in metres

    def take(self, which: np.ndarray) -> "FootprintSearch":
        return FootprintSearch(*(column[which] for column in vars(self).values()))


def sample_size(scenes: int) -> int:
    return min(max(ALL_SAMPLES // scenes, SCENE_SAMPLES[0]), SCENE_SAMPLES[1])


def sample_detections(
    matches: Matches, first_scene: int, most: int, regions: Members | None = None
) -> OffsetSample:
    """Each with the footprint that it overlaps, if the two are each other's partner.

    The pools are the scenes, unless `regions` lists the detections of each, by rising region.
    """
    detections = matches.detections
    scores = np.zeros(len(detections.ids)) if matches.scores is None else matches.scores
    pools = regions or Members(np.arange(len(scores)), detections.scene + np.int32(first_scene))
    pools = pools.take(detections.kind[pools.rows] != Kind.OUTSIDE_SAMPLE)
    pools = pools.take(_best(pools.sets, detections.label[pools.rows], scores[pools.rows], most))
    rows = pools.rows
    partner = detections.partner[rows]
    partner[np.append(matches.truths.partner, -1)[partner] != rows] = -1
    return OffsetSample(
        pools.sets,
        detections.scene[rows] + np.int32(first_scene),
        detections.label[rows],
        detections.ids[rows],
        scores[rows],
        detections.kind[rows] != Kind.BELOW_MIN_SCORE,
        detections.centroid.take(rows, axis=0),
        detections.area[rows],
        *_footprints(matches.truths, partner),
    )


def join_samples(samples: Sequence[OffsetSample], most: int, ranks: np.ndarray) -> OffsetSample:
    """The sample that the detections would have given together, by pool, the scene's rank and id."""
    columns = zip(*(vars(sample).values() for sample in samples), strict=True)
    joined = OffsetSample(*map(np.concatenate, columns))
    places = joined.pool.astype(np.int64) << 32 | ranks[joined.scene]
    ahead, ids_rise = np.diff(places), joined.ids[1:] > joined.ids[:-1]
    if not ((ahead > 0) | ((ahead == 0) & ids_rise)).all():  # the samples of whole scenes come in order
        joined = joined.take(np.lexsort([joined.ids, places]))
    return joined.take(_best(joined.pool, joined.label, joined.scores, most))


def adrift_scenes(truths: np.ndarray, detections: np.ndarray, overlapped_truths: np.ndarray) -> np.ndarray:
    """Which scenes need the nearest footprints, from their counts.

    If most footprints have an overlapping detection, overlap gives the pairs and false alarms are left out.
    Otherwise the shift may exceed a building's size.
    """
    return overlapped_truths < np.minimum(truths, detections) / 2


def adrift_regions(sample: OffsetSample, truths: np.ndarray, detections: np.ndarray) -> np.ndarray:
    """As `adrift_scenes`, with the overlapped truths judged from the sample."""
    paired, sampled = (
        np.bincount(sample.pool, sample.is_counted & which, len(truths))
        for which in (~np.isnan(sample.truth_area), True)
    )
    return adrift_scenes(truths, detections, detections * paired / np.maximum(sampled, 1))


def plan_search(
    sample: OffsetSample, adrift: np.ndarray, scene_geometries: Sequence[SceneGeometry]
) -> FootprintSearch:
    rows = np.flatnonzero(adrift[sample.pool] & sample.is_counted)
    rows = rows[np.argsort(sample.scene[rows], kind="stable")]
    positions, first, number = np.unique(sample.scene[rows], return_index=True, return_inverse=True)
    points = sample.centroid[rows]
    steps = east_north_steps([scene_geometries[position] for position in positions.tolist()], points[first])
    # A scene's usual size sets the reach, so that one huge detection can't pair with everything.
    reach = REACH * np.sqrt(_medians(sample.area[rows], np.bincount(number)))
    return FootprintSearch(rows, sample.scene[rows], points, steps[number], reach[number])


def nearest_footprints(search: FootprintSearch, truths: Outcomes, first_scene: int) -> tuple[np.ndarray, ...]:
    """Rows of the sample, with the distance, id, centroid and area of each one's nearest truth in reach."""
    radius = np.linalg.norm(np.linalg.inv(search.steps), axis=2) * search.reach[:, None]
    boxes = np.hstack([search.points - radius, search.points + radius]), np.hstack([truths.centroid] * 2)
    query, truth = intersecting_pairs(*boxes, search.scene - np.int32(first_scene), truths.scene)
    distance = np.linalg.norm(
        np.einsum("nij,nj->ni", search.steps[query], truths.centroid[truth] - search.points[query]), axis=1
    )
    best = _nearest(query, distance, truths.ids[truth])
    best = best[distance[best] <= search.reach[query[best]]]
    return (
        search.rows[query[best]],
        distance[best],
        truths.ids[truth[best]],
        *_footprints(truths, truth[best]),
    )


def with_nearest(
    sample: OffsetSample, search: FootprintSearch, found: Sequence[tuple[np.ndarray, ...]]
) -> OffsetSample:
    """`found` holds the `nearest_footprints` among each part of the truth."""
    rows, distance, ids, centroid, area = map(np.concatenate, zip(*found, strict=True))
    best, centroids, areas = (
        _nearest(rows, distance, ids),
        sample.truth_centroid.copy(),
        sample.truth_area.copy(),
    )
    areas[search.rows] = np.nan
    centroids[rows[best]], areas[rows[best]] = centroid[best], area[best]
    return replace(sample, truth_centroid=centroids, truth_area=areas)


def label_offsets(
    sample: OffsetSample, pools: int, all_geometries: Sequence[SceneGeometry]
) -> list[LabelOffset | None]:
    """For each pool, or None where too few detections have a footprint near them."""
    offsets: list[LabelOffset | None] = [None] * pools
    alike = (sample.area <= MOST_AREA_RATIO * sample.truth_area) & (
        sample.truth_area <= MOST_AREA_RATIO * sample.area
    )
    usable = alike & sample.is_counted
    counts = np.bincount(sample.pool[usable], minlength=pools)
    sample, positions = (
        sample.take(usable & (counts[sample.pool] >= FEWEST_PAIRS)),
        np.flatnonzero(counts >= FEWEST_PAIRS),
    )
    if not len(positions):
        return offsets
    counts = counts[positions]
    first = starts_of(counts)[:-1]
    # A region may reach over scenes whose coordinates differ.
    runs = run_starts(sample.pool.astype(np.int64) << 32 | sample.scene)
    sizes, middles = np.diff(runs), (runs[:-1] + runs[1:]) // 2
    scene_geometries = [all_geometries[scene] for scene in sample.scene[middles].tolist()]
    steps = east_north_steps(scene_geometries, sample.truth_centroid[middles])
    x, y = (sample.centroid - sample.truth_centroid).T
    shifts = [steps[:, axis, 0].repeat(sizes) * x + steps[:, axis, 1].repeat(sizes) * y for axis in range(2)]
    east, north, area = (_medians(values, counts) for values in (*shifts, sample.truth_area))
    distance = np.hypot(east, north)

    # Rayleigh's test: were the shifts' directions random, this would pass z with a chance of exp(-z).
    lengths = np.maximum(np.sqrt(shifts[0] ** 2 + shifts[1] ** 2), 1e-9)
    agreement = sum(np.add.reduceat(shift / lengths, first) ** 2 for shift in shifts) / counts
    systematic = agreement >= math.log(len(positions) / FALSE_FLAG_CHANCE)
    systematic &= distance >= np.minimum(LEAST_SHARE * np.sqrt(area), LEAST_DISTANCE)

    columns = [(values.round(4) + 0.0).tolist() for values in (east, north, distance)]
    units = ["m" if all_geometries[scene].georef.crs else "px" for scene in sample.scene[first].tolist()]
    rows = zip(*columns, units, counts.tolist(), systematic.tolist(), strict=True)
    for position, row in zip(positions.tolist(), rows, strict=True):
        offsets[position] = cast(LabelOffset, dict(zip(LabelOffset.__annotations__, row, strict=True)))
    return offsets


def _best(pool: np.ndarray, label: np.ndarray, scores: np.ndarray, most: int) -> np.ndarray:
    rows = np.arange(len(scores))
    if np.bincount(pool).max(initial=0) <= most:
        return rows
    if np.bincount(distinct(pool.astype(np.int64) * (label.max() + 1) + label)[1]).max() <= most:
        return rows
    if pool[0] == pool[-1] and not label.any():  # a selection is far quicker than a sort
        rows = np.flatnonzero(scores >= np.partition(scores, -most)[-most])
    return rows[
        ranks_in_class(pool[rows], label[rows], best_first(np.arange(len(rows)), scores[rows])) < most
    ]


def _footprints(truths: Outcomes, rows: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """Centroids and areas. The area is NaN for a row of -1, and for a truth that is not a whole building."""
    if not len(truths.ids):
        return np.zeros((len(rows), 2)), np.full(len(rows), np.nan)
    kind = truths.kind.take(rows)
    usable = (rows >= 0) & (kind != Kind.CUT_BY_EDGE) & (kind != Kind.CROWD)
    return truths.centroid.take(rows, axis=0), np.where(usable, truths.area.take(rows), np.nan)


def _nearest(query: np.ndarray, distance: np.ndarray, ids: np.ndarray) -> np.ndarray:
    """The position of each query's nearest candidate. Of equally near ones it is the last in its file."""
    order = np.lexsort([-ids, distance, query])
    return order[run_starts(query[order])[:-1]]


def _medians(values: np.ndarray, counts: np.ndarray) -> np.ndarray:
    """The median of each consecutive run of these lengths.

    Runs of one length are sorted together, as rows.
    """
    medians, first = np.empty(len(counts)), starts_of(counts)[:-1]
    for count in np.unique(counts).tolist():
        runs = np.flatnonzero(counts == count)
        ordered = np.sort(values[first[runs, None] + np.arange(count)], axis=1)
        medians[runs] = (ordered[:, count // 2] + ordered[:, (count - 1) // 2]) / 2
    return medians
