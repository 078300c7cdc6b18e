"""The object view of a run: read, overlap, match, and pool the outcomes over each set of scenes."""

import math
from collections.abc import Callable, Iterable, Sequence
from concurrent.futures import ThreadPoolExecutor
from functools import partial
from itertools import chain
from typing import Any

import numpy as np
import pyarrow as pa

from scenescore.analysis.targets import add_object_targets
from scenescore.config.schema import Config
from scenescore.engine.memory import return_free_memory
from scenescore.engine.object_gathering import Gathered, gather
from scenescore.engine.object_regions import region_sets
from scenescore.engine.object_tables import Scope, curve_table, object_table, outlines
from scenescore.engine.scheduling import Engine
from scenescore.errors import InputError
from scenescore.inputs.plan import Plan
from scenescore.inputs.scene import Scene, Vector
from scenescore.inputs.vectors import describe
from scenescore.metrics import ratio
from scenescore.objects.curves import curves_of
from scenescore.objects.finds import Finds
from scenescore.objects.index import TooManyPairs
from scenescore.objects.matched import Kind, Matched
from scenescore.objects.matching import match
from scenescore.objects.pairs import MAX_PAIRS, MAX_PAIRS_PER_OBJECT, Reach, find_pairs
from scenescore.objects.places import true_steps
from scenescore.objects.sets import Sets, partition
from scenescore.objects.summary import by_size, confusion, summarise
from scenescore.results import Metrics, ViewResult

_MANY_SETS = 100
_MOST_POINTS, _FEWEST_POINTS = 2000, 50
_MOST_THREADS = 4
_MANY_VERTICES = 8_000_000

Map = Callable[..., Iterable[Any]]


def score_objects(
    config: Config, plan: Plan, engine: Engine, finds: dict[int, Finds], unscored_rasters: bool = False
) -> ViewResult:
    """`finds` holds what the scan found in each scene with a raster, by position in the plan.

    It is emptied once read, since a city's outlines take hundreds of megabytes.
    """
    gathered = gather(config, plan, engine, finds, unscored_rasters)
    finds.clear()
    is_large = len(gathered.truths.shapes.xy) + len(gathered.detections.shapes.xy) > _MANY_VERTICES
    if is_large:
        return_free_memory()
    # What follows needs the whole run in one process, whose threads share it.
    with ThreadPoolExecutor(min(engine.workers, _MOST_THREADS), "scenescore-objects") as threads:
        result = _score(config, plan, engine, gathered, threads.map if engine.workers > 1 else map)
    if is_large:
        return_free_memory()
    return result


def _score(config: Config, plan: Plan, engine: Engine, gathered: Gathered, side_by_side: Map) -> ViewResult:
    wkb = side_by_side(partial(outlines, places=gathered.places), (gathered.truths, gathered.detections))
    matched = _match(config, plan, engine, gathered, side_by_side)
    pool, ids = _Pool(config, matched, gathered), [scene.id for scene in plan.scenes]
    names, groupings = matched.classes or (), list(_groupings(config, plan, pool))
    scopes = [
        (Scope("overall", [""], [""]), pool.of_scenes(np.zeros(len(ids), np.int32), 1)),
        (Scope("scene", ids, [""] * len(ids)), pool.of_scenes(np.arange(len(ids)), len(ids))),
        *([(Scope("class", names, [""] * len(names)), pool.of_classes())] if names else []),
        *((Scope("group", [name] * len(values), values), sets) for name, values, sets in groupings),
    ]
    pooled = side_by_side(pool.metrics, *zip(*scopes, strict=True))
    objects = object_table(matched, wkb, ids)
    ((overall,), scenes, *others), curves = zip(*pooled, strict=True)
    classes = dict(zip(names, others.pop(0), strict=True)) if names else {}
    groups = {
        name: dict(zip(values, own, strict=True))
        for (name, values, _), own in zip(groupings, others, strict=True)
    }
    with_buildings = np.concatenate([matched.truths.scene, gathered.uncovered.scene])
    is_background = np.bincount(with_buildings, minlength=len(ids)) == 0
    background = _background(is_background, scenes, overall, pool)
    settings = {
        "protocol": config.object.protocol,
        "geometry": gathered.geometry.name,
        "min_score": config.object.min_score,
        "area_unit": pool.unit,
    }
    return ViewResult(
        overall | settings | ({"confusion": confusion(matched)} if names else {}),
        dict(zip(ids, scenes, strict=True)),
        classes,
        groups,
        frozenset(ids[position] for position in np.flatnonzero(is_background)),
        background,
        {"object_curves": pa.concat_tables(chain.from_iterable(curves)), "objects": objects},
        gathered.notes + _notes(plan, matched, gathered),
        gathered.faults,
        matched,
    )


def _match(config: Config, plan: Plan, engine: Engine, gathered: Gathered, side_by_side: Map) -> Matched:
    options, detections, truths = config.object, gathered.detections, gathered.truths
    reach = None
    if options.max_distance:
        reach = Reach(
            options.max_distance, true_steps(gathered.places, detections.scene, detections.centroid)
        )
    try:
        geometry, spread = gathered.geometry, partial(engine.map, "Overlapping")
        pairs = find_pairs(detections, truths, geometry.as_boxes, reach, spread, geometry.axes)
    except TooManyPairs as error:
        scene = plan.scenes[detections.scene[error.args[0]]]
        raise InputError(
            scene.prediction.source.path if scene.prediction else scene.id,
            f"the detections and truths that lie on each other form more pairs than the limit of "
            f"{MAX_PAIRS:,} and {MAX_PAIRS_PER_OBJECT} for each shape",
            "lower `object.max_distance`"
            if reach
            else "remove duplicates first, as non-maximum suppression does",
        ) from None
    ranks = _scene_ranks(plan.scenes, options.protocol)
    return match(detections, truths, pairs, options, gathered.classes, gathered.places, ranks, side_by_side)


def _scene_ranks(scenes: Sequence[Scene], protocol: str) -> np.ndarray:
    """Equal scores go by scene id, so that no order of entries matters. COCO's go by its own image order."""
    keys: list[Any] = [scene.id for scene in scenes]
    truths = [scene.truth for scene in scenes if isinstance(scene.truth, Vector) and scene.truth.scene]
    if protocol == "coco" and len(truths) == len(scenes):
        sources = {truth.source.path: truth.source for truth in truths}
        place = {
            (path, name): position
            for path, source in sources.items()
            for position, name in enumerate(describe(source).scene_names or ())
        }
        keys = [
            (place.get((truth.source.path, str(truth.scene)), -1), scene_id)
            for truth, scene_id in zip(truths, keys, strict=True)
        ]
    return np.argsort(sorted(range(len(scenes)), key=keys.__getitem__))


class _Pool:
    """Pools a run's outcomes over sets of objects."""

    def __init__(self, config: Config, matched: Matched, gathered: Gathered) -> None:
        self.config, self.matched, self.gathered = config, matched, gathered
        self.uncovered = gathered.uncovered.take(gathered.uncovered.excuse == Kind.NONE)
        # A scene without any shape has no CRS to its name.
        filled = np.flatnonzero(np.bincount(np.concatenate([matched.truths.scene, matched.detections.scene])))
        places = [gathered.places[position] for position in filled] or gathered.places
        units = {"px2" if place.frame.crs is None else "m2" for place in places}
        self.unit = units.pop() if len(units) == 1 else None

    def of_scenes(self, set_of_scene: np.ndarray, count: int) -> Sets:
        """Sets of whole scenes. A scene's -1 leaves it out."""
        areas: list[list[float | None]] = [[] for _ in range(count + 1)]
        for own, area in zip(set_of_scene.tolist(), self.gathered.areas_km2, strict=True):
            areas[own].append(area)
        sides = set_of_scene[self.matched.truths.scene], set_of_scene[self.matched.detections.scene]
        return partition(
            self.matched, *sides, set_of_scene[self.uncovered.scene], list(map(_total, areas[:-1]))
        )

    def of_classes(self) -> Sets:
        matched, area = self.matched, _total(self.gathered.areas_km2)
        return partition(
            matched,
            matched.truths.label,
            matched.detections.label,
            self.uncovered.label,
            [area] * matched.class_count,
        )

    def metrics(self, scope: Scope | None, sets: Sets) -> tuple[list[Metrics], list[pa.Table]]:
        """Each set's metrics and, with a scope, the tables of their curves."""
        matched, many, tables = self.matched, len(sets) > _MANY_SETS, []
        curves = curves_of(matched, sets)
        summaries = summarise(matched, sets, first := next(curves))
        if scope is None or scope.scope != "scene":
            sizes = by_size(matched, sets, self.unit) if self.unit else [None] * len(sets)
            for summary, own in zip(summaries, sizes, strict=True):
                summary["by_size"] = own
        if scope and scope.scope != "scene":
            add_object_targets(self.config.targets, summaries, first, matched.scores is not None)
        if scope:
            most = _FEWEST_POINTS if many else min(_MOST_POINTS, 10 * _MOST_POINTS // max(len(sets), 1))
            truths, scored = [summary["truths"] for summary in summaries], matched.scores is not None
            thresholds = matched.thresholds[: 1 if many else None]
            for threshold, own_curves in zip(thresholds, chain([first], curves), strict=False):
                tables.append(
                    curve_table(scope, own_curves.thinned(most), threshold, scored, truths, sets.areas_km2)
                )
        return summaries, tables


def _groupings(config: Config, plan: Plan, pool: _Pool) -> Iterable[tuple[str, list[str], Sets]]:
    for tag in sorted({tag for scene in plan.scenes for tag in scene.tags}):
        values = sorted({scene.tags[tag] for scene in plan.scenes if tag in scene.tags})
        position: dict[str | None, int] = {value: i for i, value in enumerate(values)}
        set_of_scene = np.array([position.get(scene.tags.get(tag), -1) for scene in plan.scenes])
        yield tag, values, pool.of_scenes(set_of_scene, len(values))
    if config.regions and plan.regions:
        yield config.regions.by, *region_sets(plan.regions, pool.matched, pool.uncovered)


def _background(is_background: np.ndarray, scenes: list[Metrics], overall: Metrics, pool: _Pool) -> Metrics:
    own = [scenes[position] for position in np.flatnonzero(is_background)]
    false_positives = [scene["at"][0]["fp"] for scene in own]
    area = _total([scene["area_km2"] for scene in own])
    without = overall
    if own:
        (without,), _ = pool.metrics(None, pool.of_scenes(-is_background.astype(np.int32), 1))
    return {
        "scenes": len(own),
        "clean": false_positives.count(0),
        "false_positives": sum(false_positives),
        "area_km2": area,
        "false_positives_per_km2": ratio(sum(false_positives), area),
        "without": without,
    }


def _total(areas: list[float | None]) -> float | None:
    known = [area for area in areas if area is not None]
    return math.fsum(known) if len(known) == len(areas) else None


def _notes(plan: Plan, matched: Matched, gathered: Gathered) -> list[str]:
    if not (gathered.truths or gathered.detections or gathered.uncovered) and any(
        scene.aoi or scene.ignore for scene in plan.scenes
    ):
        return ["no truth or detection lies on the ground that `aoi` and `ignore` leave"]
    protocol = matched.protocol
    if not (protocol.min_pixels or protocol.size_ranges):
        return []
    if not any(np.isnan(side.pixel_area).any() for side in (gathered.truths, gathered.detections)):
        return []
    effect = "no small shape is dropped" if protocol.min_pixels else "they enter none of COCO's size ranges"
    return [
        f"nothing gives the size of a pixel for shapes on the map, so {effect}; give the scene an `image`"
    ]
