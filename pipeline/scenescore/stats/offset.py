"""The shift between a scene's detections and footprints, which tells misplaced labels from a poor model."""

import math
from typing import cast

import numpy as np

from scenescore.geometry.polygons import starts_of
from scenescore.geometry.rtree import intersecting_pairs
from scenescore.metrics import LabelOffset
from scenescore.objects.matched import Kind, Matches
from scenescore.objects.places import metre_steps

FEWEST_PAIRS = 8
# How many detections are sampled over all scenes, and the least and most for one scene.
ALL_SAMPLES, SCENE_SAMPLES = 100_000, (32, 4000)
MOST_AREA_RATIO = 3  # beyond this a pair is a merge or a fragment, whose centres differ without any shift
REACH = 3  # how far to look for the nearest footprint, in sides of the detection
FALSE_FLAG_CHANCE = 1e-3  # for a whole run
# A shift matters from this share of a building's side, and in any case from this many metres or pixels.
LEAST_SHARE, LEAST_DISTANCE = 0.05, 1.0


def label_offsets(matches: Matches) -> list[LabelOffset | None]:
    """For each scene, or None where too few detections have a footprint near them."""
    offsets: list[LabelOffset | None] = [None] * len(matches.scene_geometries)
    detection, truth = _pairs(matches)
    counts = np.bincount(matches.detections.scene[detection], minlength=len(offsets))
    enough = np.repeat(counts >= FEWEST_PAIRS, counts)
    detection, truth, positions = detection[enough], truth[enough], np.flatnonzero(counts >= FEWEST_PAIRS)
    if not len(positions):
        return offsets
    counts, scene_geometries = (
        counts[positions],
        [matches.scene_geometries[position] for position in positions.tolist()],
    )
    first = starts_of(counts)[:-1]
    centres = matches.truths.centroid.take(truth, axis=0)
    steps = metre_steps(scene_geometries, centres[first + counts // 2])
    x, y = (matches.detections.centroid.take(detection, axis=0) - centres).T
    shifts = [
        steps[:, axis, 0].repeat(counts) * x + steps[:, axis, 1].repeat(counts) * y for axis in range(2)
    ]
    east, north, area = (_medians(values, counts) for values in (*shifts, matches.truths.area[truth]))
    distance = np.hypot(east, north)

    # Rayleigh's test: were the shifts' directions random, this would pass z with a chance of exp(-z).
    lengths = np.maximum(np.sqrt(shifts[0] ** 2 + shifts[1] ** 2), 1e-9)
    agreement = sum(np.add.reduceat(shift / lengths, first) ** 2 for shift in shifts) / counts
    systematic = agreement >= math.log(len(positions) / FALSE_FLAG_CHANCE)
    systematic &= distance >= np.minimum(LEAST_SHARE * np.sqrt(area), LEAST_DISTANCE)

    columns = [(values.round(4) + 0.0).tolist() for values in (east, north, distance)]
    units = ["px" if scene_geometry.georef.crs is None else "m" for scene_geometry in scene_geometries]
    rows = zip(*columns, units, counts.tolist(), systematic.tolist(), strict=True)
    for position, row in zip(positions.tolist(), rows, strict=True):
        offsets[position] = cast(LabelOffset, dict(zip(LabelOffset.__annotations__, row, strict=True)))
    return offsets


def _pairs(matches: Matches) -> tuple[np.ndarray, np.ndarray]:
    """A sample of the detections, in rising order, each paired with its footprint."""
    detections, truths, scenes = matches.detections, matches.truths, len(matches.scene_geometries)
    if not len(truths.ids):
        return np.empty(0, np.int64), np.empty(0, np.int64)
    sample = _sample(matches)
    scene, partner = detections.scene[sample], detections.partner[sample]
    # If most footprints have an overlapping detection, overlap gives the pairs and false alarms are left out.
    # Otherwise the shift may exceed a building's size, and the nearest footprint is used.
    found = np.bincount(truths.scene, truths.partner >= 0, scenes)
    shapes = [np.bincount(side.scene, minlength=scenes) for side in (truths, detections)]
    adrift = found < np.minimum(*shapes) / 2
    partner[truths.partner[partner] != sample] = -1
    if adrift.any():
        partner[adrift[scene]] = _nearest(
            matches, sample[adrift[scene]], np.flatnonzero(adrift[truths.scene])
        )
    area, other = detections.area[sample], truths.area[partner]
    kept = (partner >= 0) & (area <= MOST_AREA_RATIO * other) & (other <= MOST_AREA_RATIO * area)
    kept &= (truths.kind[partner] != Kind.CUT_BY_EDGE) & (truths.kind[partner] != Kind.CROWD)
    return sample[kept], partner[kept]


def _sample(matches: Matches) -> np.ndarray:
    """Each scene's best-scored detections of each class, since the worst are mostly false."""
    most = min(max(ALL_SAMPLES // len(matches.scene_geometries), SCENE_SAMPLES[0]), SCENE_SAMPLES[1])
    return np.flatnonzero((matches.rank_in_class < most) & (matches.detections.kind != Kind.BELOW_MIN_SCORE))


def _nearest(matches: Matches, rows: np.ndarray, truth_rows: np.ndarray) -> np.ndarray:
    """For each of these detections, the one of these truths whose centroid is nearest within reach, or -1."""
    nearest, detections = np.full(len(rows), -1), matches.detections
    if not len(rows):
        return nearest
    points, targets = detections.centroid[rows], matches.truths.centroid[truth_rows]
    positions, first, scene_number = np.unique(detections.scene[rows], return_index=True, return_inverse=True)
    steps = metre_steps(
        [matches.scene_geometries[position] for position in positions.tolist()], points[first]
    )
    # A scene's usual size sets the reach, so that one huge detection can't pair with everything.
    reach = REACH * np.sqrt(_medians(detections.area[rows], np.bincount(scene_number)))
    radius = (np.linalg.norm(np.linalg.inv(steps), axis=2) * reach[:, None])[scene_number]
    boxes = np.hstack([points - radius, points + radius]), np.hstack([targets, targets])
    query, target = intersecting_pairs(*boxes, detections.scene[rows], matches.truths.scene[truth_rows])
    distance = np.linalg.norm(
        np.einsum("nij,nj->ni", steps[scene_number[query]], targets[target] - points[query]), axis=1
    )
    least = np.full(len(rows), np.inf)
    np.minimum.at(least, query, distance)
    best = (distance == least[query]) & (distance <= reach[scene_number[query]])
    np.maximum.at(nearest, query[best], truth_rows[target[best]])
    return nearest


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
