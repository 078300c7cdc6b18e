"""The object view's tasks: read some scenes' truths and detections, and cut them to scored ground."""

from collections import Counter
from collections.abc import Iterator, Sequence
from dataclasses import dataclass, field, replace
from itertools import groupby, pairwise
from typing import Any

import numpy as np

from scenescore.config.schema import ObjectOptions
from scenescore.errors import InputError, raise_all
from scenescore.geometry.antimeridian import meridian_of, near_meridian
from scenescore.geometry.crs import same_crs
from scenescore.geometry.features import Features, no_features
from scenescore.geometry.grid import Georef, Grid
from scenescore.geometry.grouping import run_starts
from scenescore.geometry.measure import determinants, large_parts, linear_part
from scenescore.geometry.polygons import Bounds, concat_shapes, starts_of
from scenescore.geometry.reproject import metres_per_unit, reproject
from scenescore.geometry.valid_area import EVERYWHERE, ValidArea, grid_valid_area, into_georef, narrowed
from scenescore.io.paths import suffix
from scenescore.io.raster import Raster
from scenescore.io.vector import (
    VectorHeader,
    prefer_boxes,
    read_features,
    read_header,
    read_scenes,
    repeats_across_shards,
)
from scenescore.io.vector.areas import read_area
from scenescore.io.vector.reprojection import OutOfReach
from scenescore.io.vector.vector import Vector
from scenescore.objects.outside import shares_inside
from scenescore.objects.places import SceneGeometry, valid_area_km2
from scenescore.objects.preparing import Prepared, prepare
from scenescore.objects.protocols import PROTOCOLS
from scenescore.objects.repeats import find_repeats
from scenescore.objects.tile_components import TileComponents, stitch
from scenescore.scenes.extents import Extent, far_apart
from scenescore.scenes.scene import Scene, has_stated_grid
from scenescore.scenes.validate.features import PartCounts, drops_repeats
from scenescore.scenes.validate.shapes import FeatureRepairs
from scenescore.stages.match.seams import up_to_seams
from scenescore.stages.match.wide_areas import outside_of, window_around

ROLES = ("prediction", "truth")
_NO_COMPONENTS, _ALL_VALID = TileComponents(), ValidArea()


@dataclass(frozen=True)
class Pack:
    """Consecutive scenes, of which one task reads one side or both."""

    first: int  # the position of the first in the plan
    scenes: tuple[Scene, ...]
    components: tuple[TileComponents | None, ...]
    roles: tuple[str, ...] = ROLES


@dataclass
class PackObjects:
    scene_geometries: list[SceneGeometry] = field(
        default_factory=list
    )  # only from the task that reads the truth
    areas_km2: list[float | None] = field(default_factory=list)  # likewise
    sides: dict[str, Prepared] = field(default_factory=dict)
    box_formats: set[str] = field(default_factory=set)  # the roles that came from one
    off_scene: dict[str, list[int]] = field(default_factory=dict)  # scenes that their file's shapes all miss
    repairs: FeatureRepairs = field(default_factory=FeatureRepairs)
    part_counts: list[PartCounts] = field(default_factory=list)
    feature_counts: Counter[tuple[str, int]] = field(default_factory=Counter)  # by role and config entry


@dataclass(frozen=True)
class _Input:
    """One side of one scene."""

    scene: Scene
    file: Raster | Vector | None
    header: VectorHeader | None
    scene_geometry: SceneGeometry
    components: TileComponents

    @property
    def belongs_to_scene(self) -> bool:
        """Whether all its shapes are this scene's, wherever they lie."""
        return isinstance(self.file, Vector) and (self.file.scene is not None or self.file.image is not None)


def read_pack(
    options: ObjectOptions, classes: tuple[str, ...] | None, unscored_rasters: bool, pack: Pack
) -> PackObjects:
    protocol, pack_objects = PROTOCOLS[options.protocol], PackObjects()
    wants_boxes = options.geometry == "box" or (options.geometry == "auto" and options.protocol == "coco")
    files = {role: list(_described(pack.scenes, role, wants_boxes)) for role in ROLES}
    components = [own or _NO_COMPONENTS for own in pack.components]
    scene_geometries = _places(pack.scenes, files, components, pack_objects.repairs)
    if "truth" in pack.roles:
        pack_objects.scene_geometries, pack_objects.areas_km2 = (
            scene_geometries,
            list(map(valid_area_km2, scene_geometries)),
        )

    errors = []
    with_labels = classes is not None or protocol.file_classes
    for role in pack.roles:
        described = zip(pack.scenes, files[role], scene_geometries, components, strict=True)
        inputs = [
            _Input(scene, file, header, scene_geometry, own)
            for scene, (file, header), scene_geometry, own in described
        ]
        reads, counts = [], []
        for run in (list(run) for _, run in groupby(inputs, _reading_key)):
            try:
                features, starts = _read(run, role, classes, pack_objects.repairs)
                if isinstance(run[0].file, Vector):
                    _count_parts(run, role, features, starts, pack_objects)
                    repeats = _repeats(features, starts, role, classes, with_labels)
                    features, starts = _drop(
                        repeats, run, role, options.protocol, features, starts, pack_objects.repairs
                    )
                if run[0].scene_geometry.across_seams:
                    features = up_to_seams(features, run[0].scene_geometry, options.max_distance)
                    starts = np.array([0, len(features)])
            except InputError as error:
                errors.append(error)
                continue
            is_mask = unscored_rasters and isinstance(run[0].file, Raster)
            reads.append(replace(features, scores=None) if is_mask else features)
            counts.append(np.diff(starts))
        if errors:
            continue
        shape_counts = np.concatenate(counts)
        valid_areas = [_valid_area_for(one, role, protocol.clips) for one in inputs]
        rasters = np.array([isinstance(one.file, Raster) for one in inputs])
        is_truth = role == "truth"
        gaps = {
            i: stitch(found.gaps).shapes
            for i, found in enumerate(components)
            if is_truth and found.gaps and shape_counts[i]
        }
        side = prepare(
            reads, shape_counts, scene_geometries, valid_areas, rasters, is_truth, options, with_labels, gaps
        )
        pack_objects.sides[role] = replace(
            side,
            objects=replace(side.objects, scene=side.objects.scene + pack.first),
            uncovered=replace(side.uncovered, scene=side.uncovered.scene + pack.first)
            if side.uncovered
            else None,
        )
        pack_objects.off_scene[role] = [
            pack.first + i for i in np.flatnonzero(shape_counts == 0).tolist() if _is_off_scene(inputs[i])
        ]
        if any(one.header and one.header.box_format and one.header.count for one in inputs):
            pack_objects.box_formats.add(role)
    raise_all(errors)
    return pack_objects


def _described(
    scenes: Sequence[Scene], role: str, wants_boxes: bool
) -> Iterator[tuple[Raster | Vector | None, VectorHeader | None]]:
    """Each scene's file with its header, which is looked up once for scenes that share the file."""
    every = (getattr(scene, role) for scene in scenes)
    for _, run in groupby(every, lambda file: (file.source,) if isinstance(file, Vector) else None):
        files = list(run)
        if not isinstance(files[0], Vector):
            yield from ((file, None) for file in files)
            continue
        source = prefer_boxes(files[0]).source if wants_boxes else files[0].source
        if source is not files[0].source:
            files = [replace(file, source=source) for file in files]
        header = read_header(source)
        yield from ((file, header) for file in files)


def _places(
    scenes: Sequence[Scene],
    files: dict[str, list[Any]],
    components: Sequence[TileComponents],
    repairs: FeatureRepairs,
) -> list[SceneGeometry]:
    scene_geometries: list[SceneGeometry] = []
    before = None
    for scene, prediction, truth, own in zip(
        scenes, files["prediction"], files["truth"], components, strict=True
    ):
        grid = scene.grid if has_stated_grid(scene) else None
        georef, extent = _georef(scene, grid, prediction, truth)
        meridian = meridian_of(extent, georef.crs) if extent and not grid else None
        key = None if own.lost or scene.seams or scene.aoi or scene.ignore else (grid, georef, meridian)
        same = key and key == before
        scene_geometries.append(
            scene_geometries[-1] if same else _place(scene, grid, georef, meridian, own, repairs)
        )
        before = key
    return scene_geometries


def _georef(scene: Scene, grid: Grid | None, prediction: Any, truth: Any) -> tuple[Georef, Bounds | None]:
    """The prediction's frame and extent. Without detections any will do, so they are the scene's first."""
    for file, header in (prediction, *([] if grid else [truth])):
        if header and header.count:
            return (file.image.georef, None) if file.image else (Georef(header.crs), header.extent)
    if grid is None and isinstance(scene.aoi, Vector):
        return Georef(read_header(scene.aoi.source).crs), None
    return grid.georef if grid else Georef(None), None


def _place(
    scene: Scene,
    grid: Grid | None,
    georef: Georef,
    meridian: float | None,
    components: TileComponents,
    repairs: FeatureRepairs,
) -> SceneGeometry:
    valid_area = (
        grid_valid_area(grid, stitch(components.lost).shapes if components.lost else None, georef)
        if grid
        else ValidArea()
    )
    with_nodata = grid_valid_area(grid, None, georef) if grid and components.gaps else None
    for role in ("aoi", "ignore"):
        if isinstance(vector := getattr(scene, role), Vector):
            window = None
            try:
                features = read_area(vector, georef, _bounds(with_nodata or valid_area))
            except OutOfReach:
                compared = (file for file in (scene.prediction, scene.truth) if isinstance(file, Vector))
                if (window := window_around(compared, georef)) is None:
                    raise
                features = read_features(vector, georef, window)
            repairs.add(scene.id, role, features)
            shapes = near_meridian(features.shapes, georef.crs, meridian)
            limits = (shapes, None) if role == "aoi" else (None, shapes)
            if role == "aoi" and window:  # the scene then has no known end, and so no area
                limits = None, outside_of(shapes, window)
            elif valid_area.excluded and valid_area.shape is not None:
                limits = None, concat_shapes([valid_area.shape, shapes])
            valid_area, with_nodata = (
                narrowed(valid_area, *limits),
                with_nodata and narrowed(with_nodata, *limits),
            )
    across_seams = valid_area if components.beyond_seams else None
    if across_seams:
        valid_area = narrowed(across_seams, None, stitch(components.beyond_seams).shapes)
    return SceneGeometry(
        georef, valid_area, _pixels_per_unit(grid, georef), meridian, with_nodata, across_seams
    )


def _pixels_per_unit(grid: Grid | None, georef: Georef) -> float:
    if grid is None:
        return 1.0 if georef.crs is None else np.nan
    if grid.georef == georef:
        return 1.0
    if same_crs(grid.georef.crs, georef.crs):
        return float(determinants(linear_part(georef)) / determinants(linear_part(grid.georef)))
    middle = np.array([[grid.width / 2, grid.height / 2]])
    unit, pixel = (
        metres_per_unit(georef, reproject(middle, grid.georef, georef)),
        metres_per_unit(grid.georef, middle),
    )
    return float(determinants(unit)[0] / determinants(pixel)[0])


def _bounds(valid_area: ValidArea) -> Bounds | None:
    return None if valid_area.box == EVERYWHERE else valid_area.box


def _valid_area_for(one: _Input, role: str, clips: bool) -> ValidArea:
    if role == "prediction" and isinstance(one.file, Raster):
        return _ALL_VALID  # its objects are made of pixels in the valid area
    # The reference scorers keep an annotation that reaches past its image.
    uncut = not clips and one.belongs_to_scene and one.scene_geometry.valid_area.shape is None
    return _ALL_VALID if uncut else one.scene_geometry.across_seams or one.scene_geometry.valid_area


def _is_off_scene(one: _Input) -> bool:
    """For a scene that got no shapes: whether its file has some, which all lie elsewhere."""
    box = one.scene_geometry.valid_area.box
    if not (isinstance(one.file, Vector) and one.header and one.header.count) or one.belongs_to_scene:
        return False
    if box == EVERYWHERE or box[0] == box[2]:
        return False
    if (
        one.scene.aoi or one.scene.ignore or one.scene.seams or one.components.lost
    ):  # they may be on the scene, and off its ground
        return far_apart(one.file, one.header, Extent(box, one.scene_geometry.georef)) is not None
    return True


def _reading_key(one: _Input) -> Any:
    """Equal for the scenes that one call reads."""
    if isinstance(one.file, Vector) and one.file.scene is not None:
        return (
            one.scene.id if one.scene.seams else None,
            one.file.source,
            one.file.image and one.file.image.georef,
            one.scene_geometry.georef,
            one.scene_geometry.meridian,
        )
    return one.scene.id


def _read(
    run: list[_Input], role: str, classes: tuple[str, ...] | None, repairs: FeatureRepairs
) -> tuple[Features, np.ndarray]:
    """The shapes of a run of scenes, and the offsets at which each scene's begin."""
    first = run[0]
    file, header, georef = first.file, first.header, first.scene_geometry.georef
    if isinstance(file, Raster):
        features = stitch(first.components.truth if role == "truth" else first.components.detected, classes)
        if role == "prediction" and first.components.outside:
            shares = shares_inside(features, stitch(first.components.outside, classes))
            features = replace(features, share_inside=shares)
        return replace(features, shapes=into_georef(features.shapes, file.grid, georef)), np.array(
            [0, len(features)]
        )
    if file is None or header is None:
        return no_features(), np.zeros(2, np.int64)

    if file.scene is not None:
        vectors = [one.file for one in run if isinstance(one.file, Vector)]
        features, starts = read_scenes(vectors, [georef] * len(run))
    else:
        area = first.scene_geometry.with_nodata or first.scene_geometry.across_seams
        area = area or first.scene_geometry.valid_area
        features = read_features(file, georef, None if first.belongs_to_scene else _bounds(area))
        starts = np.array([0, len(features)])
    features = replace(
        features, shapes=near_meridian(features.shapes, georef.crs, first.scene_geometry.meridian)
    )
    if header.shards > 1:
        copies = repeats_across_shards(file.source, features, georef, classes is not None)
        features = features.take(np.delete(np.arange(len(features)), copies)) if len(copies) else features
        starts = np.array([0, len(features)])
    _add_repairs(run, role, features, starts, repairs)
    return features, starts


def _add_repairs(
    run: list[_Input], role: str, features: Features, starts: np.ndarray, repairs: FeatureRepairs
) -> None:
    repaired = np.flatnonzero(features.repaired)
    owners = np.searchsorted(starts, repaired, "right") - 1
    # A skipped feature has no scene to its name, so the run's first takes them all.
    repairs.add(run[0].scene.id, role, replace(no_features(), skipped=features.skipped))
    for first, end in pairwise(run_starts(owners)):
        own = replace(features.take(repaired[first:end]), skipped=np.empty(0, np.int64))
        repairs.add(run[owners[first]].scene.id, role, own)


def _count_parts(
    run: list[_Input], role: str, features: Features, starts: np.ndarray, pack_objects: PackObjects
) -> None:
    """Gather what `check_dissolved` needs."""
    file, header = run[0].file, run[0].header
    assert isinstance(file, Vector) and header is not None
    for one, count in zip(run, np.diff(starts).tolist(), strict=True):
        pack_objects.feature_counts[role, one.scene.entry] += count
    if len(features.shapes.part_starts) - 1 == len(features) or file.source.explode is not None:
        return
    if header.in_pixels and suffix(file.source.path) == ".json":
        return  # COCO defines each annotation as one object
    # A repair makes two parts of a bow tie.
    parts = np.maximum(large_parts(features.shapes) - features.repaired, 1)
    extra = np.diff(starts_of(parts - 1)[starts])
    complete = run[0].belongs_to_scene or len(features) == header.count
    for i in np.flatnonzero(extra).tolist():
        of_scene = parts[starts[i] : starts[i + 1]]
        counts = len(of_scene), int(extra[i]), int(of_scene.max())
        pack_objects.part_counts.append(
            PartCounts(role, run[i].scene.entry, file.source.path, *counts, complete)
        )


def _repeats(
    features: Features, starts: np.ndarray, role: str, classes: tuple[str, ...] | None, with_labels: bool
) -> np.ndarray:
    """The positions of the features of a listed class that repeat an earlier one of their scene."""
    if len(features) < 2:
        return np.empty(0, np.int64)
    scene = np.repeat(np.arange(len(starts) - 1), np.diff(starts))
    columns = (features.crowd, features.difficult) if role == "truth" else (features.scores,)
    labels = features.labels if with_labels else None
    repeats = find_repeats(features.shapes, [scene, *(c for c in columns if c is not None)], labels)
    return repeats[np.isin(labels[repeats], classes)] if classes and labels is not None else repeats


def _drop(
    repeats: np.ndarray,
    run: list[_Input],
    role: str,
    protocol: str,
    features: Features,
    starts: np.ndarray,
    repairs: FeatureRepairs,
) -> tuple[Features, np.ndarray]:
    """The features and their scenes' offsets without the repeats, unless those are to be kept."""
    file = run[0].file
    assert file is not None
    if not len(repeats) or not drops_repeats(file.source, role, protocol, features.ids[repeats].tolist()):
        return features, starts
    owners = np.searchsorted(starts, repeats, "right") - 1
    for first, end in pairwise(run_starts(owners)):
        repairs.add_ids(
            "repeated", role, run[owners[first]].scene.id, features.ids[repeats[first:end]].tolist()
        )
    kept = np.ones(len(features), bool)
    kept[repeats] = False
    return features.take(kept), starts_of(kept)[starts]
