"""The object view's tasks: read some scenes' truths and detections, and cut them to scored ground."""

from collections import Counter
from collections.abc import Iterator, Sequence
from dataclasses import dataclass, field, replace
from itertools import groupby, pairwise
from typing import Any

import numpy as np

from scenescore.config.schema import ObjectOptions
from scenescore.engine.input_notes import InputFaults
from scenescore.engine.object_checks import PartCounts, drops_repeats
from scenescore.errors import InputError, raise_all
from scenescore.grid.features import Features, no_features
from scenescore.grid.frame import Frame, Grid, metres_per_unit, move, same_crs
from scenescore.grid.shapes import Bounds, starts_of
from scenescore.inputs import locations
from scenescore.inputs.coverage import Area, far_apart
from scenescore.inputs.rasters import Raster
from scenescore.inputs.scene import Scene, Vector
from scenescore.inputs.vectors import VectorHeader, describe, prefer_boxes, read_features, read_scenes
from scenescore.objects.finds import Finds, stitch
from scenescore.objects.ground import EVERYWHERE, Ground, grid_ground, into_frame, narrowed
from scenescore.objects.grouping import run_starts
from scenescore.objects.measure import determinants, large_parts, linear_part
from scenescore.objects.outside import shares_inside
from scenescore.objects.places import Place, ground_km2, meridian_of, near_meridian
from scenescore.objects.preparing import Prepared, prepare
from scenescore.objects.protocols import PROTOCOLS
from scenescore.objects.repeats import find_repeats

ROLES = ("prediction", "truth")
_NO_FINDS, _ALL_GROUND = Finds(), Ground()


@dataclass(frozen=True)
class Pack:
    """Consecutive scenes, of which one task reads one side or both."""

    first: int  # the position of the first in the plan
    scenes: tuple[Scene, ...]
    finds: tuple[Finds | None, ...]
    roles: tuple[str, ...] = ROLES


@dataclass
class Reading:
    places: list[Place] = field(default_factory=list)  # only from the task that reads the truth
    areas_km2: list[float | None] = field(default_factory=list)  # likewise
    sides: dict[str, Prepared] = field(default_factory=dict)
    box_formats: set[str] = field(default_factory=set)  # the roles that came from one
    astray: dict[str, list[int]] = field(default_factory=dict)  # scenes that their file's shapes all miss
    faults: InputFaults = field(default_factory=InputFaults)
    part_counts: list[PartCounts] = field(default_factory=list)
    feature_counts: Counter[tuple[str, int]] = field(default_factory=Counter)  # by role and config entry


@dataclass(frozen=True)
class _Input:
    """One side of one scene."""

    scene: Scene
    file: Raster | Vector | None
    header: VectorHeader | None
    place: Place
    finds: Finds

    @property
    def belongs_to_scene(self) -> bool:
        """Whether all its shapes are this scene's, wherever they lie."""
        return isinstance(self.file, Vector) and (self.file.scene is not None or self.file.image is not None)


def read_pack(
    options: ObjectOptions, classes: tuple[str, ...] | None, unscored_rasters: bool, pack: Pack
) -> Reading:
    protocol, reading = PROTOCOLS[options.protocol], Reading()
    wants_boxes = options.geometry == "box" or (options.geometry == "auto" and options.protocol == "coco")
    files = {role: list(_described(pack.scenes, role, wants_boxes)) for role in ROLES}
    finds = [own or _NO_FINDS for own in pack.finds]
    places = _places(pack.scenes, files, finds, reading.faults)
    if "truth" in pack.roles:
        reading.places, reading.areas_km2 = places, list(map(ground_km2, places))

    errors = []
    with_labels = classes is not None or protocol.file_classes
    for role in pack.roles:
        described = zip(pack.scenes, files[role], places, finds, strict=True)
        inputs = [_Input(scene, file, header, place, own) for scene, (file, header), place, own in described]
        reads, counts = [], []
        for run in (list(run) for _, run in groupby(inputs, _reading_key)):
            try:
                features, starts = _read(run, role, classes, reading.faults)
                if isinstance(run[0].file, Vector):
                    _count_parts(run, role, features, starts, reading)
                    repeats = _repeats(features, starts, role, classes, with_labels)
                    features, starts = _drop(
                        repeats, run, role, options.protocol, features, starts, reading.faults
                    )
            except InputError as error:
                errors.append(error)
                continue
            is_mask = unscored_rasters and isinstance(run[0].file, Raster)
            reads.append(replace(features, scores=None) if is_mask else features)
            counts.append(np.diff(starts))
        if errors:
            continue
        shape_counts = np.concatenate(counts)
        grounds = [_ground_for(one, role, protocol.clips) for one in inputs]
        rasters = np.array([isinstance(one.file, Raster) for one in inputs])
        is_truth = role == "truth"
        gaps = {
            i: stitch(found.gaps).shapes
            for i, found in enumerate(finds)
            if is_truth and found.gaps and shape_counts[i]
        }
        side = prepare(reads, shape_counts, places, grounds, rasters, is_truth, options, with_labels, gaps)
        reading.sides[role] = replace(
            side,
            objects=replace(side.objects, scene=side.objects.scene + pack.first),
            uncovered=replace(side.uncovered, scene=side.uncovered.scene + pack.first)
            if side.uncovered
            else None,
        )
        reading.astray[role] = [
            pack.first + i for i in np.flatnonzero(shape_counts == 0).tolist() if _astray(inputs[i])
        ]
        if any(one.header and one.header.box_format and one.header.count for one in inputs):
            reading.box_formats.add(role)
    raise_all(errors)
    return reading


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
        header = describe(source)
        yield from ((file, header) for file in files)


def _places(
    scenes: Sequence[Scene], files: dict[str, list[Any]], finds: Sequence[Finds], faults: InputFaults
) -> list[Place]:
    places: list[Place] = []
    before = None
    for scene, prediction, truth, own in zip(scenes, files["prediction"], files["truth"], finds, strict=True):
        grid = _stated_grid(scene)
        frame, extent = _frame(scene, grid, prediction, truth)
        meridian = meridian_of(extent, frame.crs) if extent and not grid else None
        key = None if own.lost or scene.aoi or scene.ignore else (grid, frame, meridian)
        same = key and key == before
        places.append(places[-1] if same else _place(scene, grid, frame, meridian, own, faults))
        before = key
    return places


def _stated_grid(scene: Scene) -> Grid | None:
    """A grid that `pixel.resolution` lays over the shapes says nothing of where the scene ends."""
    files = scene.prediction, scene.truth, scene.image, scene.aoi, scene.ignore
    stated = any(isinstance(file, Raster) or file.image for file in files if file is not None)
    return scene.grid if stated else None


def _frame(scene: Scene, grid: Grid | None, prediction: Any, truth: Any) -> tuple[Frame, Bounds | None]:
    """The prediction's frame and extent. Without detections any will do, so they are the scene's first."""
    for file, header in (prediction, *([] if grid else [truth])):
        if header and header.count:
            return (file.image.frame, None) if file.image else (Frame(header.crs), header.extent)
    if grid is None and isinstance(scene.aoi, Vector):
        return Frame(describe(scene.aoi.source).crs), None
    return grid.frame if grid else Frame(None), None


def _place(
    scene: Scene, grid: Grid | None, frame: Frame, meridian: float | None, finds: Finds, faults: InputFaults
) -> Place:
    ground = grid_ground(grid, stitch(finds.lost).shapes if finds.lost else None, frame) if grid else Ground()
    with_nodata = grid_ground(grid, None, frame) if grid and finds.gaps else None
    for role in ("aoi", "ignore"):
        if isinstance(vector := getattr(scene, role), Vector):
            features = read_features(vector, frame, _bounds(with_nodata or ground))
            faults.add(scene.id, role, features)
            shapes = near_meridian(features.shapes, frame.crs, meridian)
            limits = (shapes, None) if role == "aoi" else (None, shapes)
            ground, with_nodata = narrowed(ground, *limits), with_nodata and narrowed(with_nodata, *limits)
    return Place(frame, ground, _pixels_per_unit(grid, frame), meridian, with_nodata)


def _pixels_per_unit(grid: Grid | None, frame: Frame) -> float:
    if grid is None:
        return 1.0 if frame.crs is None else np.nan
    if grid.frame == frame:
        return 1.0
    if same_crs(grid.frame.crs, frame.crs):
        return float(determinants(linear_part(frame)) / determinants(linear_part(grid.frame)))
    middle = np.array([[grid.width / 2, grid.height / 2]])
    unit, pixel = metres_per_unit(frame, move(middle, grid.frame, frame)), metres_per_unit(grid.frame, middle)
    return float(determinants(unit)[0] / determinants(pixel)[0])


def _bounds(ground: Ground) -> Bounds | None:
    return None if ground.box == EVERYWHERE else ground.box


def _ground_for(one: _Input, role: str, clips: bool) -> Ground:
    if role == "prediction" and isinstance(one.file, Raster):
        return _ALL_GROUND  # its objects are made of pixels in the valid area
    # The reference scorers keep an annotation that reaches past its image.
    uncut = not clips and one.belongs_to_scene and one.place.ground.shape is None
    return _ALL_GROUND if uncut else one.place.ground


def _astray(one: _Input) -> bool:
    """For a scene that got no shapes: whether its file has some, which all lie elsewhere."""
    box = one.place.ground.box
    if not (isinstance(one.file, Vector) and one.header and one.header.count) or one.belongs_to_scene:
        return False
    if box == EVERYWHERE or box[0] == box[2]:
        return False
    if one.scene.aoi or one.scene.ignore or one.finds.lost:  # they may be on the scene, and off its ground
        return far_apart(one.file, one.header, Area(box, one.place.frame)) is not None
    return True


def _reading_key(one: _Input) -> Any:
    """Equal for the scenes that one call reads."""
    if isinstance(one.file, Vector) and one.file.scene is not None:
        return one.file.source, one.file.image and one.file.image.frame, one.place.frame, one.place.meridian
    return one.scene.id


def _read(
    run: list[_Input], role: str, classes: tuple[str, ...] | None, faults: InputFaults
) -> tuple[Features, np.ndarray]:
    """The shapes of a run of scenes, and the offsets at which each scene's begin."""
    first = run[0]
    file, header, frame = first.file, first.header, first.place.frame
    if isinstance(file, Raster):
        features = stitch(first.finds.truth if role == "truth" else first.finds.detected, classes)
        if role == "prediction" and first.finds.outside:
            shares = shares_inside(features, stitch(first.finds.outside, classes))
            features = replace(features, share_inside=shares)
        return replace(features, shapes=into_frame(features.shapes, file.grid, frame)), np.array(
            [0, len(features)]
        )
    if file is None or header is None:
        return no_features(), np.zeros(2, np.int64)

    if file.scene is not None:
        vectors = [one.file for one in run if isinstance(one.file, Vector)]
        features, starts = read_scenes(vectors, [frame] * len(run))
    else:
        area = first.place.with_nodata or first.place.ground
        features = read_features(file, frame, None if first.belongs_to_scene else _bounds(area))
        starts = np.array([0, len(features)])
    features = replace(features, shapes=near_meridian(features.shapes, frame.crs, first.place.meridian))
    _add_faults(run, role, features, starts, faults)
    return features, starts


def _add_faults(
    run: list[_Input], role: str, features: Features, starts: np.ndarray, faults: InputFaults
) -> None:
    repaired = np.flatnonzero(features.repaired)
    owners = np.searchsorted(starts, repaired, "right") - 1
    # A skipped feature has no scene to its name, so the run's first takes them all.
    faults.add(run[0].scene.id, role, replace(no_features(), skipped=features.skipped))
    for first, end in pairwise(run_starts(owners)):
        own = replace(features.take(repaired[first:end]), skipped=np.empty(0, np.int64))
        faults.add(run[owners[first]].scene.id, role, own)


def _count_parts(
    run: list[_Input], role: str, features: Features, starts: np.ndarray, reading: Reading
) -> None:
    """Gather what `check_dissolved` needs."""
    file, header = run[0].file, run[0].header
    assert isinstance(file, Vector) and header is not None
    for one, count in zip(run, np.diff(starts).tolist(), strict=True):
        reading.feature_counts[role, one.scene.entry] += count
    if len(features.shapes.part_starts) - 1 == len(features) or file.source.explode is not None:
        return
    if header.in_pixels and locations.suffix(file.source.path) == ".json":
        return  # COCO defines each annotation as one object
    # A repair makes two parts of a bow tie.
    parts = np.maximum(large_parts(features.shapes) - features.repaired, 1)
    extra = np.diff(starts_of(parts - 1)[starts])
    complete = run[0].belongs_to_scene or len(features) == header.count
    for i in np.flatnonzero(extra).tolist():
        of_scene = parts[starts[i] : starts[i + 1]]
        counts = len(of_scene), int(extra[i]), int(of_scene.max()), header.count
        reading.part_counts.append(PartCounts(role, run[i].scene.entry, file.source.path, *counts, complete))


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
    faults: InputFaults,
) -> tuple[Features, np.ndarray]:
    """The features and their scenes' offsets without the repeats, unless those are to be kept."""
    file = run[0].file
    assert file is not None
    if not len(repeats) or not drops_repeats(file.source, role, protocol, features.ids[repeats].tolist()):
        return features, starts
    owners = np.searchsorted(starts, repeats, "right") - 1
    for first, end in pairwise(run_starts(owners)):
        faults.add_ids(
            "repeated", role, run[owners[first]].scene.id, features.ids[repeats[first:end]].tolist()
        )
    kept = np.ones(len(features), bool)
    kept[repeats] = False
    return features.take(kept), starts_of(kept)[starts]
