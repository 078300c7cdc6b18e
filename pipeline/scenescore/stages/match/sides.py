"""The steps that all shapes take from a reader to a stored batch, and what they show on the way."""

from collections import Counter
from collections.abc import Iterable, Mapping, Sequence
from dataclasses import dataclass, field, replace
from itertools import pairwise

import numpy as np

from scenescore.config.schema import ObjectOptions, Source
from scenescore.errors import InputError, listing
from scenescore.execution.scratch import Scratch
from scenescore.geometry.antimeridian import near_meridian
from scenescore.geometry.features import Features, no_features
from scenescore.geometry.grid import Grid
from scenescore.geometry.grouping import run_starts
from scenescore.geometry.measure import large_parts
from scenescore.geometry.polygons import Shapes, starts_of
from scenescore.geometry.valid_area import EVERYWHERE, ValidArea, into_georef
from scenescore.geometry.z_order import corner_keys
from scenescore.objects.dissolving import gap_margins
from scenescore.objects.objects import Objects
from scenescore.objects.outside import shares_inside
from scenescore.objects.pairs import reach_of, search_bounds
from scenescore.objects.places import SceneGeometry
from scenescore.objects.preparing import UNNAMED, prepare
from scenescore.objects.protocols import PROTOCOLS
from scenescore.objects.tile_components import unstacked
from scenescore.scenes.validate.features import PartCounts
from scenescore.scenes.validate.shapes import FeatureRepairs
from scenescore.stages.match.as_masks import as_masks
from scenescore.stages.match.batches import MATCHED_ROLES, UNLISTED, Batch, class_positions, store_batch
from scenescore.stages.match.repeats import RepeatRules, first_copies
from scenescore.stages.match.seams import up_to_seams


@dataclass(frozen=True)
class ReadRules:
    options: ObjectOptions
    classes: tuple[str, ...] | None  # as the config lists them
    unscored_rasters: bool
    scratch: Scratch
    levels: int = 1  # how many thresholds the scan traced

    @property
    def with_labels(self) -> bool:
        return self.classes is not None or PROTOCOLS[self.options.protocol].file_classes


@dataclass(frozen=True, slots=True)
class Side:
    """The truth or the prediction of one scene, and of all that are like it."""

    role: str
    entry: int
    path: str
    is_raster: bool
    scene_geometry: SceneGeometry
    clip_to: ValidArea
    grid: Grid | None  # if an input states one
    is_annotation: bool  # its shapes were drawn in that grid's pixels


@dataclass(frozen=True)
class Sides:
    """The truths or the predictions of consecutive scenes."""

    position: int  # of the first in the plan
    scene_ids: Sequence[str]
    each: Sequence[Side]

    @property
    def first(self) -> Side:
        return self.each[0]

    def part(self, start: int, stop: int) -> "Sides":
        return Sides(self.position + start, self.scene_ids[start:stop], self.each[start:stop])


@dataclass
class SideTotals:
    batches: list[Batch] = field(default_factory=list)
    names: set[str] = field(default_factory=set)  # of classes, also of shapes outside the valid area
    is_box_format: bool = False
    has_points: bool = False
    with_shapes: set[int] = field(default_factory=set)  # scenes for which the file gave any
    off_scene: set[int] = field(default_factory=set)  # scenes that the file misses, unless it gave shapes
    flagged: int = 0  # crowds and difficult truths that the protocol scores like any other
    uncovered: list[tuple[Objects, tuple[str, ...]]] = field(default_factory=list)  # with their labels' names

    def add(self, other: "SideTotals") -> None:
        self.batches += other.batches
        self.names |= other.names
        self.is_box_format |= other.is_box_format
        self.has_points |= other.has_points
        self.with_shapes |= other.with_shapes
        self.off_scene |= other.off_scene
        self.flagged += other.flagged
        self.uncovered += other.uncovered


@dataclass
class ReadTotals:
    sides: dict[str, SideTotals] = field(
        default_factory=lambda: {role: SideTotals() for role in MATCHED_ROLES}
    )
    scene_geometries: dict[int, SceneGeometry] = field(default_factory=dict)
    areas_km2: dict[int, float | None] = field(default_factory=dict)
    repairs: FeatureRepairs = field(default_factory=FeatureRepairs)
    part_counts: list[PartCounts] = field(default_factory=list)
    feature_counts: Counter[tuple[str, int]] = field(default_factory=Counter)  # by role and scene

    def add(self, other: "ReadTotals") -> None:
        for role, side in self.sides.items():
            side.add(other.sides[role])
        self.scene_geometries |= other.scene_geometries
        self.areas_km2 |= other.areas_km2
        self.repairs.merge(other.repairs)
        self.part_counts += other.part_counts
        self.feature_counts.update(other.feature_counts)


def from_raster(
    rules: ReadRules, side: Side, grid: Grid, features: Features, outside: Features | None
) -> Features:
    """Traced objects in their scene's coordinates. `outside` is what was detected outside the valid area."""
    if outside is not None:
        features = replace(features, share_inside=shares_inside(features, outside))
    if rules.levels > 1 and side.role == "prediction":
        features = unstacked(features, grid, rules.levels)
    features = replace(features, shapes=into_georef(features.shapes, grid, side.scene_geometry.georef))
    features = replace(features, scores=None) if rules.unscored_rasters else features
    return up_to_seams(features, side.scene_geometry, rules.options.max_distance)


def from_vector(
    rules: ReadRules,
    sides: Sides,
    source: Source,
    is_sharded: bool,
    features: Features,
    starts: np.ndarray,
    repairs: FeatureRepairs,
) -> tuple[Features, np.ndarray]:
    """The features that count, and the offsets at which each scene's begin. The scenes share a georef."""
    role, scene_geometry = sides.first.role, sides.first.scene_geometry
    features = replace(
        features, shapes=near_meridian(features.shapes, scene_geometry.georef.crs, scene_geometry.meridian)
    )
    _add_repairs(sides, features, starts, repairs)
    scene = np.repeat(np.arange(len(sides.each)), np.diff(starts))
    compared, listed = features if rules.with_labels else replace(features, labels=None), slice(None)
    if rules.classes and features.labels is not None:  # a repeat of another class must not stop the run
        listed = np.fromiter(
            map(set(rules.classes).__contains__, features.labels.tolist()), bool, len(features)
        )  # type: ignore[assignment]
        compared = features.take(listed)  # type: ignore[arg-type]
    repeat_rules = RepeatRules(source, role, rules.options.protocol, scene_geometry.georef, is_sharded)
    kept = np.ones(len(features), bool)
    kept[listed] = first_copies(repeat_rules, compared, scene[listed], sides.scene_ids, repairs)
    if not kept.all():
        features, starts = features.take(kept), starts_of(kept)[starts]
    if rules.options.geometry == "mask":
        features = _as_masks(features, starts, sides, rules.options.protocol == "coco")
    if scene_geometry.across_seams:
        features = up_to_seams(features, scene_geometry, rules.options.max_distance)
        starts = np.array([0, len(features)])
    return features, starts


def _as_masks(features: Features, starts: np.ndarray, sides: Sides, as_coco: bool) -> Features:
    if not len(features) or (features.is_mask is not None and features.is_mask.all()):
        return features
    # COCO's masks end with their image. Others stay whole, since the share outside decides what is ignored.
    grids = [side.grid if as_coco and side.is_annotation else None for side in sides.each]
    places = {id(grid): grid for grid in grids}
    windows = {key: grid.window.bounds if grid else EVERYWHERE for key, grid in places.items()}
    first = sides.first
    windows_each = np.repeat(np.array([windows[id(grid)] for grid in grids], float), np.diff(starts), axis=0)
    return as_masks(first.path, features, first.scene_geometry.georef, first.grid, windows_each, as_coco)


def count_parts(
    sides: Sides, features: Features, starts: np.ndarray, complete: bool, totals: ReadTotals
) -> None:
    """Gather what `check_dissolved` needs. `complete` says that these are all the scenes' features."""
    for position, count in enumerate(np.diff(starts).tolist(), sides.position):
        totals.feature_counts[sides.first.role, position] += count
    if len(features.shapes.part_starts) - 1 == len(features):
        return
    # A repair makes two parts of a bow tie.
    parts = np.maximum(large_parts(features.shapes) - features.repaired, 1)
    extra = np.diff(starts_of(parts - 1)[starts])
    for i in np.flatnonzero(extra).tolist():
        side, of_scene = sides.each[i], parts[starts[i] : starts[i + 1]]
        counts = len(of_scene), int(extra[i]), int(of_scene.max())
        totals.part_counts.append(
            PartCounts(side.role, sides.position + i, side.entry, side.path, *counts, complete)
        )


def store_side(
    rules: ReadRules,
    sides: Sides,
    reads: Sequence[Features],
    counts: np.ndarray,
    gaps: Mapping[int, Shapes],
    is_large: bool,
    totals: SideTotals,
) -> None:
    """Clip, measure and store the shapes of consecutive scenes. `gaps` is by position in `sides`."""
    first, scene_geometries = sides.first, [side.scene_geometry for side in sides.each]
    prepared = prepare(
        reads,
        counts,
        scene_geometries,
        [side.clip_to for side in sides.each],
        np.array([side.is_raster for side in sides.each]),
        first.role == "truth",
        rules.options,
        rules.with_labels,
        gaps,
    )
    totals.names.update(prepared.names)
    totals.flagged += prepared.flagged
    totals.with_shapes.update((np.flatnonzero(counts) + sides.position).tolist())

    def listed(objects: Objects) -> Objects:
        if rules.classes:
            label = class_positions(prepared.names, rules.classes)[objects.label]
            if (label == UNNAMED).any():
                cause = f"`classes` lists {listing(rules.classes)}, and its shapes name no class"
                path = sides.each[objects.scene[np.argmax(label == UNNAMED)]].path
                raise InputError(path, cause, "name the column that holds them with `class_column`")
            objects = objects.take(label != UNLISTED)
        return objects

    def in_run(objects: Objects) -> Objects:
        return replace(objects, scene=objects.scene + np.int32(sides.position))

    if prepared.uncovered:
        totals.uncovered.append((in_run(listed(prepared.uncovered)).without_outlines(), prepared.names))
    for level, objects in enumerate(_by_level(listed(prepared.objects), first.role, rules.levels)):
        if len(objects):
            keys = (
                curve_keys(objects, first.role, rules.options, first.scene_geometry, 0) if is_large else None
            )
            batch = store_batch(in_run(objects), prepared.names, keys, rules.scratch)
            totals.batches.append(replace(batch, level=level))


def _by_level(objects: Objects, role: str, levels: int) -> Iterable[Objects]:
    """The detections at each threshold that was traced. Those from files of shapes are there at all."""
    if levels == 1 or role == "truth":
        return [objects]
    level = objects.ids % levels
    return (objects.take((level == number) | ~objects.traced) for number in range(levels))


def bounds_to_search(
    objects: Objects, role: str, options: ObjectOptions, scene_geometry: SceneGeometry
) -> np.ndarray:
    """The search bounds of objects that are all of one scene."""
    alone = replace(objects, scene=np.zeros(len(objects), np.int32))
    bounds = search_bounds(
        objects, reach_of(alone, options, [scene_geometry]) if role == "prediction" else None
    )
    return bounds + gap_margins(alone, [scene_geometry]) if options.dissolve else bounds


def curve_keys(
    objects: Objects, role: str, options: ObjectOptions, scene_geometry: SceneGeometry, shifts: int
) -> np.ndarray:
    return corner_keys(
        bounds_to_search(objects, role, options, scene_geometry), scene_geometry.georef, shifts
    )


def _add_repairs(sides: Sides, features: Features, starts: np.ndarray, repairs: FeatureRepairs) -> None:
    role, repaired = sides.first.role, np.flatnonzero(features.repaired)
    owners = np.searchsorted(starts, repaired, "right") - 1
    # The reader doesn't say which scene a skipped feature is of, so the first takes them all.
    repairs.add(sides.scene_ids[0], role, replace(no_features(), skipped=features.skipped))
    for first, end in pairwise(run_starts(owners)):
        repairs.add_ids(
            "repaired", role, sides.scene_ids[owners[first]], features.ids[repaired[first:end]].tolist()
        )
