"""A scene with its inputs resolved: plain values that a task can carry."""

from collections import Counter, defaultdict
from collections.abc import Callable, Hashable, Iterable, Sequence
from dataclasses import dataclass, field
from itertools import compress
from operator import attrgetter
from typing import Any, TypeVar

import numpy as np

from scenescore.config.loading import ROLES
from scenescore.geometry.grid import Grid, Window
from scenescore.io.raster import Raster
from scenescore.io.vector.vector import Vector
from scenescore.scenes.regions import RegionMap

T = TypeVar("T")


@dataclass(frozen=True, slots=True)
class Seam:
    """Where a scene meets another of its mosaic, which has another CRS."""

    neighbour: Raster  # the other scene's prediction
    shared: Window  # holds all of this scene's pixels that lie on the neighbour's grid
    step: float  # the size of this scene's pixels, as a multiple of the mosaic's finest
    neighbours_step: float
    neighbour_is_first: bool  # whether it has the places that are as deep in both


@dataclass(frozen=True, slots=True)
class Scene:
    """A prediction and its truth, with the inputs that limit them.

    It holds plain values, so a task can carry it.
    """

    id: str
    entry: int  # its place in the config's `scenes`
    prediction: Raster | Vector | None  # None: no detections
    truth: Raster | Vector | None  # None: no buildings
    grid: Grid | None = None  # None: shapes against shapes, with nothing to say where the scene ends
    image: Raster | None = None
    aoi: Raster | Vector | None = None
    ignore: Raster | Vector | None = None
    tags: dict[str, str] = field(default_factory=dict)
    seams: tuple[Seam, ...] = ()
    sample: Vector | None = None  # the cells outside which nothing is scored
    # The scene from which it differs only in its id and its names in files of many. `replace` drops this.
    like: "Scene | None" = field(default=None, init=False, repr=False, compare=False)

    def named(self, name: str, in_prediction: str | None, in_truth: str | None) -> "Scene":
        """Another scene of the same files, which have many."""
        prediction: Any = self.prediction
        truth: Any = self.truth
        prediction, truth = (
            prediction and prediction.of_scene(in_prediction),
            truth and truth.of_scene(in_truth),
        )
        scene = Scene(name, self.entry, prediction, truth, self.grid, tags=self.tags)
        object.__setattr__(scene, "like", self)
        return scene

    def rasters(self) -> dict[str, Any]:
        """The inputs that are rasters, by role."""
        return {role: file for role in ROLES if isinstance(file := getattr(self, role), Raster)}


def unlike_scenes(scenes: Iterable[Scene]) -> list[Scene]:
    """One scene for all that are alike. That is enough for any question that their names don't bear on."""
    return list({id(model := scene.like or scene): model for scene in scenes}.values())


def by_likeness(scenes: Sequence[Scene]) -> tuple[list[int], list[int]]:
    """The position of the first scene of each kind, and each scene's kind as a position among those."""
    keys = [id(scene.like or scene) for scene in scenes]
    firsts = sorted(dict(zip(reversed(keys), reversed(range(len(keys))), strict=True)).values())
    kinds = {keys[first]: kind for kind, first in enumerate(firsts)}
    return firsts, list(map(kinds.__getitem__, keys))


def map_alike(function: Callable[[Scene], T], scenes: Sequence[Scene]) -> list[T]:
    """The function's value for each scene. It is called only once for all that are alike."""
    firsts, kinds = by_likeness(scenes)
    return list(map([function(scenes[first]) for first in firsts].__getitem__, kinds))


def grid_giver(scene: Scene) -> Raster | None:
    """The prediction or image that says where the scene lies, if there is one."""
    return scene.prediction if isinstance(scene.prediction, Raster) else scene.image


def file_identity(file: Raster | Vector | None, by_scene: bool = True) -> Hashable:
    """Equal for inputs that are the same part of the same file."""
    if file is None:
        return None
    source = file.source
    scene = file.scene if by_scene and isinstance(file, Vector) else None
    return source.path, source.data, source.layer, source.where, scene


def scenes_sharing(scenes: Sequence[Scene], role: str, by_scene: bool = True) -> list[list[Scene]]:
    """The scenes that have a file in this role, grouped by that file and their name in it."""

    def key(scene: Scene) -> Hashable:
        return file_identity(getattr(scene, role), by_scene)

    groups = defaultdict(list)
    for scene, file in zip(scenes, map(key, scenes) if by_scene else map_alike(key, scenes), strict=True):
        groups[file].append(scene)
    return [group for file, group in groups.items() if file]


def several_sharing(scenes: Sequence[Scene], role: str) -> list[list[Scene]]:
    """The groups of `scenes_sharing` that have more than one scene."""
    names = [getattr(file, "scene", None) for file in map(attrgetter(role), scenes)]
    repeated = {name for name, uses in Counter(names).items() if uses > 1}
    suspects = list(compress(scenes, map(repeated.__contains__, names))) if repeated else []
    return [group for group in scenes_sharing(suspects, role) if len(group) > 1]


@dataclass(frozen=True)
class ShapesRead:
    """What the files of shapes in one role of one entry hold."""

    counts: dict[
        str, int
    ]  # the features of each file, by path; a large file that is read by box gives its rows
    score_column: str | None
    boxes: bool  # whether every file with shapes is in a format of boxes
    estimated: bool = False  # whether a count comes from a file's size
    segmented: bool = False  # whether every file with shapes is COCO's polygons or masks
    class_names: frozenset[str] = frozenset()  # those that the files declare, with shapes or without
    points: bool = False  # whether every file with shapes has points and no polygon


@dataclass(frozen=True)
class SampleCells:
    """The cells of a stratified sample. The arrays have an entry for each, in file order."""

    cells: RegionMap  # each cell is a region
    ids: np.ndarray
    stratum: np.ndarray  # a position among the sorted names
    stratum_size: np.ndarray
    areas_km2: np.ndarray | None  # None without a CRS


@dataclass(frozen=True)
class Plan:
    scenes: tuple[Scene, ...]
    views: tuple[str, ...]
    classes: tuple[str, ...] | None
    notes: tuple[str, ...]
    regions: RegionMap | None = None
    paired_by: dict[int, str] = field(default_factory=dict)  # a short phrase for each entry of the config
    shapes: dict[tuple[int, str], ShapesRead] = field(default_factory=dict)  # by entry and role
    versions: tuple[str | None, ...] = ()  # by scene, a digest of its files; data in memory has none
    sample: SampleCells | None = None


def grid_of(scene: Scene) -> Grid:
    assert scene.grid is not None, "only a scene with a grid is tiled"
    return scene.grid


def has_raster(scene: Scene) -> bool:
    return any(isinstance(file, Raster) for file in (scene.prediction, scene.truth, scene.aoi, scene.ignore))


def has_stated_grid(scene: Scene) -> bool:
    """Whether an input says where the scene ends. A grid that `pixel.resolution` lays over shapes doesn't."""
    files = scene.prediction, scene.truth, scene.image, scene.aoi, scene.ignore
    return any(isinstance(file, Raster) or file.image for file in files if file is not None)
