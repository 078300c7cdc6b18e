"""A scene with its inputs resolved: plain values that a task can carry."""

from collections import defaultdict
from collections.abc import Hashable, Iterable
from dataclasses import dataclass, field
from typing import Literal

from scenescore.config.schema import Source
from scenescore.grid.frame import Grid
from scenescore.inputs.rasters import Raster


@dataclass(frozen=True)
class Vector:
    """A scene's shapes."""

    source: Source
    scene: str | None = None  # the scene's name in a file that holds many
    image: Grid | None = None  # places annotations that are in an image's pixels
    class_ids: tuple[tuple[str, str], ...] = ()  # (id, name), for a file that names its classes by id
    # Which boxes in pixels count from 1 and include their last pixel, as Pascal VOC's do.
    voc_boxes: Literal["none", "stated corners", "all"] = "none"


@dataclass(frozen=True)
class Scene:
    id: str
    entry: int  # its place in the config's `scenes`
    prediction: Raster | Vector | None  # None: no detections
    truth: Raster | Vector | None  # None: no buildings
    grid: Grid | None = None  # None: shapes against shapes, with nothing to say where the scene ends
    image: Raster | None = None
    aoi: Raster | Vector | None = None
    ignore: Raster | Vector | None = None
    tags: dict[str, str] = field(default_factory=dict)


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


def scenes_sharing(scenes: Iterable[Scene], role: str, by_scene: bool = True) -> list[list[Scene]]:
    """The scenes that have a file in this role, grouped by that file and their name in it."""
    groups = defaultdict(list)
    for scene in scenes:
        if file := getattr(scene, role):
            groups[file_identity(file, by_scene)].append(scene)
    return list(groups.values())
