"""Matches to the object view's metrics and tables, pooled over each set of scenes or objects."""

from collections import Counter
from collections.abc import Iterable
from functools import partial
from itertools import chain
from operator import call
from typing import Any

import numpy as np
import pyarrow as pa

from scenescore.config.schema import Config
from scenescore.errors import listing
from scenescore.execution.engine import Engine
from scenescore.geometry.measure import determinants, measure
from scenescore.io.raster.raster import Raster
from scenescore.metrics import LabelOffset, ObjectMetrics
from scenescore.objects.curves import curves_of
from scenescore.objects.matched import IGNORED, Kind
from scenescore.objects.places import SceneGeometry, true_steps
from scenescore.objects.sets import Sets, make_sets
from scenescore.objects.summary import best_points, by_size, confusion, summarize_sets
from scenescore.results.table_files import StoredTable
from scenescore.scenes.regions import RegionMap
from scenescore.scenes.scene import Plan, unlike_scenes
from scenescore.stages.match import ObjectMatches
from scenescore.stages.match.gathering import Gathered
from scenescore.stages.summarize.object_counts import Counted, count_objects
from scenescore.stages.summarize.object_curves import SetNames, curve_table
from scenescore.stages.summarize.regions import outside_notes, region_sets
from scenescore.stages.summarize.sample import add_object_estimates, narrowed_to_sample
from scenescore.stages.summarize.view_result import ViewResult, total_area
from scenescore.stats.bootstrap import intervals
from scenescore.stats.calibration import object_calibration
from scenescore.stats.influence import estimates
from scenescore.stats.object_blocks import object_influences
from scenescore.stats.operating_points import object_targets
from scenescore.tables import optional_column, records_column, struct_column, table_of, text_column

_MANY_SETS = 100
_FEWEST_JOINABLE = 6  # merges and splits, for a note to call them a pattern
_MOST_IN_PARALLEL = 2_000_000  # detections; each scope that is being pooled holds a curve point for each
_MOST_POINTS, _FEWEST_POINTS = 2000, 50


def summarize_objects(
    config: Config, plan: Plan, found: ObjectMatches, engine: Engine
) -> ViewResult[ObjectMetrics]:
    gathered, counted, ids = (
        found.gathered,
        count_objects(config, plan, found),
        [scene.id for scene in plan.scenes],
    )
    if plan.sample:
        gathered = narrowed_to_sample(gathered, plan.sample, engine)
    counts, pool = counted.counts, _Pool(config, counted, gathered)
    names, groupings = counts.classes or (), list(_groupings(plan, pool, engine))
    # Each step makes its own sets, so that they take memory only while it runs.
    steps: list[Any] = [
        lambda: pool.summarize(
            SetNames("overall", [""], [""]), pool.of_scenes(np.zeros(len(ids), np.int32), 1)
        ),
        lambda: pool.summarize(
            SetNames("scene", ids, [""] * len(ids)), pool.of_scenes(np.arange(len(ids)), len(ids))
        ),
    ]
    if names:
        steps.append(lambda: pool.summarize(SetNames("class", names, [""] * len(names)), pool.of_classes()))
    for tag, values, sets in groupings:
        steps.append(partial(pool.summarize, SetNames("group", [tag] * len(values), values), sets))
    is_background = counted.truths_by_scene + np.bincount(gathered.uncovered.scene, minlength=len(ids)) == 0

    def without_background() -> ObjectMetrics | None:
        if not is_background.any():
            return None
        return pool.summarize(None, pool.of_scenes(-is_background.astype(np.int32), 1))[0][0]

    steps += without_background, partial(object_influences, counts)
    steps += partial(records_column, counted.offsets, LabelOffset), partial(_ground_table, ids, gathered)
    if len(counts.ranking) > _MOST_IN_PARALLEL:
        done = list(map(call, steps))
    else:
        done = engine.map("Pooling objects", call, steps, "threads")
    *pooled, without, influences, offset_column, ground = done
    ((overall,), scene_columns, *others), curve_tables = zip(*pooled, strict=True)
    classes = dict(zip(names, others.pop(0), strict=True)) if names else {}
    groups = {
        tag: dict(zip(values, rows, strict=True))
        for (tag, values, _), rows in zip(groupings, others, strict=True)
    }

    without, offsets = without or overall.copy(), counted.offsets
    shifted = {
        name: offset for name, offset in zip(ids, offsets, strict=True) if offset and offset["systematic"]
    }
    # An object's score from a raster is the mean of its pixels', which is not the probability of a match.
    from_rasters = any(isinstance(scene.prediction, Raster) for scene in unlike_scenes(plan.scenes))
    overall |= {
        "protocol": config.object.protocol,
        "geometry": gathered.geometry.name,
        "min_score": config.object.min_score,
        "area_unit": counted.unit,
        **({"confusion": confusion(counts)} if names else {}),
        **intervals(influences, estimates(overall, "object")),
        "calibration": None if from_rasters else object_calibration(counts),
        "offset_scenes": list(shifted),
    }
    tables: dict[str, StoredTable] = {
        "object_curves": pa.concat_tables(chain.from_iterable(curve_tables)),
        "objects": found.finish_table(),
        "object_blocks": influences.table(),
        "object_ground": ground,
    }
    view = ViewResult(
        overall,
        struct_column({**scene_columns, "label_offset": offset_column}),
        classes,
        groups,
        is_background,
        [gathered.areas_km2[position] for position in np.flatnonzero(is_background)],
        without,
        tables,
        gathered.notes + _offset_notes(shifted, plan) + _dissolve_notes(config, overall),
        gathered.repairs,
        (counts.ranking.scores[::-1],) * 2,
    )
    if plan.regions:
        _add_regions(view, plan.regions, counted)
    if plan.sample:
        add_object_estimates(view, plan, counts, gathered.scene_geometries, engine)
    return view


def _add_regions(view: ViewResult[ObjectMetrics], regions: RegionMap, counted: Counted) -> None:
    """Give each region its intervals and label offset, and note those offsets and the truth in no region."""
    shifted = {}
    for number, (level, name) in enumerate(regions.names):
        if metrics := view.groups[level].get(name):
            offset = metrics["label_offset"] = counted.region_offsets[number]
            found = counted.region_blocks.intervals(number, metrics, "object")
            metrics["interval"], metrics["interval_basis"] = found["interval"], found["interval_basis"]
            if offset and offset["systematic"]:
                shifted[f"{level} {name}"] = offset
    if shifted:
        largest = dict(sorted(shifted.items(), key=lambda item: -item[1]["distance"]))
        view.notes.append(_misaligned(largest))
    truths = counted.counts.truths
    outside = truths.count[(truths.outcome[0] != IGNORED) & ~(truths.regions >= 0).any(axis=0)].sum()
    view.notes.extend(outside_notes(int(outside), view.overall["truths"], "buildings"))


class _Pool:
    """Pools a run's outcomes over sets of objects."""

    def __init__(self, config: Config, counted: Counted, gathered: Gathered) -> None:
        self.config, self.counted, self.counts, self.gathered = config, counted, counted.counts, gathered
        self.uncovered = gathered.uncovered.take(gathered.uncovered.ignore_reason == Kind.NONE)

    def of_scenes(self, set_of_scene: np.ndarray, count: int) -> Sets:
        """Sets of whole scenes. A scene's -1 leaves it out."""
        areas: list[float | None] = [None] * count  # of sets that each hold a scene of unknown area
        if any(area is not None for area in self.gathered.areas_km2) or set_of_scene.min() < 0:
            by_set: list[list[float | None]] = [[] for _ in range(count + 1)]
            for number, area in zip(set_of_scene.tolist(), self.gathered.areas_km2, strict=True):
                by_set[number].append(area)
            areas = list(map(total_area, by_set[:-1]))
        truths, detections = (
            set_of_scene[side.scene] for side in (self.counts.truths, self.counts.detections)
        )
        return make_sets(truths, detections, set_of_scene[self.uncovered.scene], areas)

    def of_classes(self) -> Sets:
        counts, area = self.counts, total_area(self.gathered.areas_km2)
        return make_sets(
            counts.truths.label, counts.detections.label, self.uncovered.label, [area] * counts.class_count
        )

    def summarize(self, names: SetNames | None, sets: Sets) -> tuple[Any, list[pa.Table]]:
        """The sets' metrics and, if they have names, the tables of their curves.

        The metrics of scenes stay columns, since there may be very many. Other sets' become dicts.
        """
        counts, has_scores, unit = self.counts, self.counts.has_scores, self.counted.unit
        of_scenes = names is not None and names.scope == "scene"
        columns, curves = summarize_sets(counts, sets, of_scenes or unit is not None), curves_of(counts, sets)
        columns["best_f1"] = best_points(first := next(curves), columns["truths"], has_scores)
        tables = []
        if names:
            many = len(sets) > _MANY_SETS
            most = _FEWEST_POINTS if many else min(_MOST_POINTS, 10 * _MOST_POINTS // max(len(sets), 1))
            thresholds = counts.thresholds[: 1 if many else None]
            tables = [
                curve_table(
                    names,
                    at_threshold.thinned(most),
                    threshold,
                    has_scores,
                    columns["truths"],
                    sets.areas_km2,
                )
                for threshold, at_threshold in zip(thresholds, chain([first], curves), strict=False)
            ]
            if of_scenes:
                return columns, tables
        sizes = by_size(counts, sets, unit) if unit else pa.nulls(len(sets))
        rows = struct_column({**columns, "by_size": sizes}).to_pylist()
        if names and self.config.targets.wanted("object"):
            for number, metrics in enumerate(rows):
                curve = first.curve(number).take(slice(None if has_scores else 0))
                metrics["targets"] = object_targets(self.config.targets, curve, metrics["truths"])
        return rows, tables


def _groupings(plan: Plan, pool: _Pool, engine: Engine) -> Iterable[tuple[str, list[str], Sets]]:
    for tag in sorted({tag for scene in unlike_scenes(plan.scenes) for tag in scene.tags}):
        values = sorted({scene.tags[tag] for scene in plan.scenes if tag in scene.tags})
        position: dict[str | None, int] = {value: i for i, value in enumerate(values)}
        set_of_scene = np.array([position.get(scene.tags.get(tag), -1) for scene in plan.scenes])
        yield tag, values, pool.of_scenes(set_of_scene, len(values))
    if plan.regions:
        yield from region_sets(
            plan.regions, pool.counts, pool.uncovered, pool.gathered.scene_geometries, engine
        )


def _ground_table(ids: list[str], gathered: Gathered) -> pa.Table:
    keys = list(zip(map(id, gathered.scene_geometries), gathered.areas_km2, strict=True))
    unlike = dict(zip(keys, gathered.scene_geometries, strict=True))
    sizes = {key: _valid_area_size(scene_geometry, key[1]) for key, scene_geometry in unlike.items()}
    areas = optional_column(list(map(sizes.__getitem__, keys)))
    return table_of({"scene": text_column(ids, np.arange(len(ids))), "area": areas})


def _valid_area_size(scene_geometry: SceneGeometry, area_km2: float | None) -> float:
    """In m², or px² without a CRS.

    It is NaN if the scene has no extent, and negative if it has none but `ignore` removes that much area.
    """
    if area_km2 is not None:
        return area_km2 * 1e6
    if scene_geometry.valid_area.shape is None:
        left, low, right, high = scene_geometry.valid_area.box
        return np.nan if np.isinf(left) else (right - left) * (high - low) * scene_geometry.pixels_per_unit
    measures = measure(scene_geometry.valid_area.shape)
    steps = true_steps([scene_geometry], np.zeros(len(measures.area), np.int32), measures.centroid)
    return float(measures.area @ determinants(steps)) * (-1 if scene_geometry.valid_area.excluded else 1)


def _dissolve_notes(config: Config, overall: ObjectMetrics) -> list[str]:
    """Most models merge or split a tenth of the buildings, and dissolving would only hide those errors."""
    errors = overall["errors"]
    return [
        f"{count:,} of the {total:,} {side} are {kind}; if one side draws attached buildings as one "
        "block, `object.dissolve: true` joins the touching shapes on both sides"
        for side, kind, count, total in (
            ("truths", "merged", errors["misses"]["merged"], overall["truths"]),
            ("detections", "split", errors["false_positives"]["split"], overall["detections"]),
        )
        if not config.object.dissolve and count >= max(_FEWEST_JOINABLE, total / 3)
    ]


def _misaligned(shifted: dict[str, LabelOffset]) -> str:
    each = (f"{name} ({offset['distance']:.1f} {offset['unit']})" for name, offset in shifted.items())
    return (
        f"{listing(each, 3)}: the detections lie to one side of their footprints, so the labels may not be "
        "aligned with the imagery; check that before blaming the model"
    )


def _offset_notes(shifted: dict[str, LabelOffset], plan: Plan) -> list[str]:
    if not shifted:
        return []
    given = {scene.id: scene.truth.source.shift for scene in plan.scenes if scene.truth}

    def shift(name: str) -> str:
        east, north = np.add(given[name] or 0, [shifted[name]["east"], shifted[name]["north"]])
        return f"`shift: [{east:z.2f}, {north:z.2f}]`" + f" for {name}" * (len(plan.scenes) > 1)

    shared = Counter(scene.entry for scene in plan.scenes)
    alone = all(shared[scene.entry] == 1 for scene in plan.scenes if scene.id in shifted)
    return [
        f"{_misaligned(shifted)}. To move the footprints onto the detections, "
        f"give the `truth` {listing(map(shift, shifted), 3)}"
        + ("" if alone else "; a scene that needs another shift than the rest needs an entry of its own")
    ]
