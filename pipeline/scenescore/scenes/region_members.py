"""Which regions, or which cell of a sample, each object counts in."""

from collections.abc import Sequence
from dataclasses import replace

import numpy as np
import pyarrow as pa

from scenescore.geometry.grid import Georef
from scenescore.geometry.grouping import places_in_runs
from scenescore.objects.matched import IGNORED, Kind, Matches, Outcomes, SizeRange
from scenescore.objects.places import SceneGeometry, by_georef
from scenescore.objects.regions import BETWEEN_NAMES, COLUMN_PREFIX, anchors, around, holding
from scenescore.scenes.regions import RegionMap
from scenescore.tables import coded_column


def regions_of(regions: RegionMap | None, matches: Matches) -> list[np.ndarray]:
    """The regions of the truths and of the detections, in the form that `regions_holding` gives."""
    truths, detections = matches.truths, matches.detections
    points = anchors(matches) if regions else detections.centroid
    sides = (truths.scene, truths.centroid), (detections.scene, points)
    return regions_holding(regions, matches.scene_geometries, sides)


def within_sample(matches: Matches, cells: RegionMap) -> Matches:
    """Ignore the objects that count in no cell.

    This follows the matching and cuts no shape, so a building on a border fares as it would in a full run.
    """
    truths, detections = (numbers.max(axis=0, initial=-1) >= 0 for numbers in regions_of(cells, matches))

    def kept(outcomes: np.ndarray, inside: np.ndarray) -> np.ndarray:
        return np.where(inside, outcomes, np.int8(IGNORED))

    def narrowed(side: Outcomes, inside: np.ndarray) -> Outcomes:
        kind = np.where(inside, side.kind, np.int8(Kind.OUTSIDE_SAMPLE))
        return replace(side, outcome=kept(side.outcome, inside), kind=kind)

    return replace(
        matches,
        truths=narrowed(matches.truths, truths),
        detections=narrowed(matches.detections, detections),
        ranked=kept(matches.ranked, detections),
        size_ranges=tuple(
            SizeRange(size.counted & truths, kept(size.ranked, detections)) for size in matches.size_ranges
        ),
        matched_iou=matches.matched_iou * truths,
        measures={name: np.where(truths, values, np.nan) for name, values in matches.measures.items()},
    )


def regions_holding(
    regions: RegionMap | None,
    scene_geometries: Sequence[SceneGeometry],
    sides: Sequence[tuple[np.ndarray, np.ndarray]],
) -> list[np.ndarray]:
    """The regions of some points, which come as arrays of rising scenes and of coordinates.

    Returns (any, points) rising numbers for each array, with -1 for none.
    """
    if regions is None:
        return [np.empty((0, len(scene)), np.int32) for scene, _ in sides]
    scene = np.concatenate([scene for scene, _ in sides])
    points = np.concatenate([on_map(scene_geometries, *side) for side in sides])
    crss = list(dict.fromkeys(geometry.georef.crs for geometry in scene_geometries))
    crs_of_point = np.array([crss.index(geometry.georef.crs) for geometry in scene_geometries])[scene]
    pairs = [np.empty(0, np.int64)]
    for number, crs in enumerate(crss):
        if len(rows := np.flatnonzero(crs_of_point == number)):
            shapes, numbers = regions.near(Georef(crs), around(points[rows], Georef(crs)))
            held = holding(shapes, points[rows], Georef(crs))
            pairs.append((rows[held.rows, None] << 32 | numbers[held.sets]).ravel())
    # Polygons of one name may overlap.
    point, region = np.divmod(np.unique(np.concatenate(pairs)), 2**32)
    depth = places_in_runs(point)
    found = np.full((depth.max(initial=-1) + 1, len(points)), -1, np.int32)
    found[depth, point] = region
    return np.split(found, np.cumsum([len(scene) for scene, _ in sides])[:-1], axis=1)


def on_map(scene_geometries: Sequence[SceneGeometry], scene: np.ndarray, xy: np.ndarray) -> np.ndarray:
    """Points by rising scene, from their scenes' coordinates to those of the map."""
    return np.concatenate(
        [xy[:0], *(georef.to_map(xy[rows]) for georef, rows in by_georef(scene_geometries, scene))]
    )


def name_columns(regions: RegionMap, numbers: Sequence[np.ndarray]) -> dict[str, pa.Array]:
    """For objects.parquet: by level, the names of each row's regions. `numbers` come from `regions_of`."""
    sets: list[list[tuple[str, str]]] = []
    which = []
    for side in numbers:
        key = np.zeros(side.shape[1], np.int64)
        for line in side:
            key = np.unique(key * (len(regions) + 1) + line + 1, return_inverse=True)[1]
        which.append(key + len(sets))
        distinct = side[:, np.unique(key, return_index=True)[1]].T.tolist()
        sets += [[regions.names[number] for number in held if number >= 0] for held in distinct]
    rows, columns = np.concatenate(which), {}
    for level in regions.levels:
        texts = [BETWEEN_NAMES.join(name for of, name in held if of == level) for held in sets]
        words = {text: at for at, text in enumerate(dict.fromkeys(filter(None, texts)))}
        codes = np.array([words.get(text, -1) for text in texts], np.int32)
        columns[COLUMN_PREFIX + level] = coded_column(list(words), codes[rows])
    return columns
