"""Decide whether a run compares outlines or envelopes, and along which axes."""

from collections.abc import Callable, Iterator, Mapping, Sequence
from dataclasses import dataclass, replace
from itertools import takewhile

import numpy as np

from scenescore.errors import InputError
from scenescore.execution.reduction import Reduction
from scenescore.execution.workspace import StepRunner
from scenescore.geometry.grid import Georef
from scenescore.geometry.grouping import run_starts
from scenescore.io.raster import Raster
from scenescore.io.vector import native_georef
from scenescore.io.vector.vector import Vector
from scenescore.objects.boxes import is_upright, shared_tilts, true_sides
from scenescore.objects.places import SceneGeometry
from scenescore.scenes.scene import Scene
from scenescore.stages.match.batches import Batch, Slice, load_slices
from scenescore.stages.match.sides import SideTotals

_FEWEST_PARALLEL = 10  # so many rectangles don't agree with the first of their scenes by chance


# A batch's own mean angle may differ from its scene's, so it rules out a shared one only by this much more.
_BATCH_SLACK = 3


@dataclass(frozen=True)
class _Sides:
    """The `true_sides` of some parallelograms."""

    scene: np.ndarray
    sides: np.ndarray
    points: dict[int, np.ndarray]  # by scene, a place where one of them lies


@dataclass(frozen=True)
class ComparedGeometry:
    name: str  # what is compared: "box", "polygon" or "mask"
    as_boxes: bool = False  # envelopes take the place of the shapes
    axes_of: str | None = None  # the role along whose sides envelopes are taken, if not along the map's axes
    note: str | None = None


def choose_geometry(
    setting: str,
    roles: Mapping[str, SideTotals],
    scenes: Sequence[Scene],
    scene_geometries: Sequence[SceneGeometry],
    runner: StepRunner,
) -> ComparedGeometry:
    if setting == "mask":
        return ComparedGeometry("mask")
    detections, truths = roles["prediction"], roles["truth"]
    upright = {role: all(batch.all_boxes for batch in side.batches) for role, side in roles.items()}
    turned = {
        role: not upright[role] and all(batch.all_parallelograms for batch in side.batches)
        for role, side in roles.items()
    }
    if setting == "polygon":
        return ComparedGeometry(
            "box" if all(side.is_box_format and upright[role] for role, side in roles.items()) else "polygon"
        )

    def sides_of(role: str) -> _Sides | None:
        return _parallel_sides(roles[role].batches, scene_geometries, runner) if turned[role] else None

    boxed, axes_of = bool(detections.batches) and upright["prediction"], None
    if truths.is_box_format and turned["truth"]:
        axes_of = "truth"
    elif not (boxed or truths.is_box_format) and _are_tilted_boxes(
        sides_of, bool(truths.batches), setting, scenes, scene_geometries
    ):
        boxed, axes_of = True, "prediction"
    if not (setting == "box" or boxed or truths.is_box_format):
        return ComparedGeometry("polygon")
    note = None
    if setting == "auto" and not all(upright.values()):
        reason = (
            "the truth is in a box format" if truths.is_box_format else "every detection is an upright box"
        )
        note = f"{reason}, so envelopes are compared; `object.geometry: polygon` compares outlines"
    return ComparedGeometry("box", True, axes_of, note)


def _parallel_sides(
    batches: Sequence[Batch], scene_geometries: Sequence[SceneGeometry], runner: StepRunner
) -> _Sides | None:
    """The sides of all the objects, or None as soon as some of one scene are plainly not parallel."""

    def join(parts: Iterator[_Sides | None]) -> _Sides | None:
        found = list(takewhile(lambda part: part is not None, parts))
        if len(found) < len(batches):
            return None
        scene, sides = (
            np.concatenate([getattr(part, name) for part in found]) for name in ("scene", "sides")
        )
        return _Sides(
            scene, sides, {at: point for part in reversed(found) if part for at, point in part.points.items()}
        )

    tasks = [(batch.slice(), scene_geometries[batch.scenes[0] : batch.scenes[-1] + 1]) for batch in batches]
    return runner.engine.reduce(
        Reduction("Measuring angles", _batch_sides, join, placement=runner.placement), tasks
    )


def _batch_sides(task: tuple[Slice, Sequence[SceneGeometry]]) -> _Sides | None:
    objects = load_slices([task[0]], with_sides=True)
    scene = objects.scene - objects.scene[0]
    sides = true_sides(replace(objects, scene=scene), task[1])
    if shared_tilts(sides, scene, _BATCH_SLACK) is None:
        return None
    firsts = run_starts(scene)[:-1]
    return _Sides(
        objects.scene.copy(),
        sides,
        dict(zip(objects.scene[firsts].tolist(), objects.centroid[firsts], strict=True)),
    )


def _are_tilted_boxes(
    sides_of: Callable[[str], _Sides | None],
    has_truths: bool,
    setting: str,
    scenes: Sequence[Scene],
    scene_geometries: Sequence[SceneGeometry],
) -> bool:
    """Whether the detections are boxes that were upright in another CRS."""
    if (detections := sides_of("prediction")) is None:
        return False
    tilts = shared_tilts(detections.sides, detections.scene)
    if tilts is None or any(scene_geometries[position].georef.crs is None for position in tilts):
        return False
    slanted = (
        position
        for position, tilt in tilts.items()
        if not is_upright(
            tilt, scene_geometries[position], detections.points[position], _georefs(scenes[position])
        )
    )
    if (position := next(slanted, None)) is None:
        return True

    if len(detections.scene) - len(tilts) < _FEWEST_PARALLEL or not has_truths:
        return False
    if truths := sides_of("truth"):
        sides, scene = (
            np.concatenate([detections.sides, truths.sides]),
            np.concatenate([detections.scene, truths.scene]),
        )
        if shared_tilts(sides, scene) is not None:
            return False  # the buildings stand at that angle too, so they are their own envelopes
    if setting == "box":
        return True
    file = scenes[position].prediction
    assert file is not None
    raise InputError(
        file.source.path,
        f"every detection is a rectangle at {abs(np.degrees(tilts[position])):.0f}° to north, "
        "so they may be outlines, or boxes that were upright in another CRS",
        "set `object.geometry: box` if they are boxes, or `object.geometry: polygon` if they are outlines",
    )


def _georefs(scene: Scene) -> list[Georef]:
    files = scene.image, scene.truth, scene.aoi
    georefs = [(file.stored_grid or file.grid).georef for file in files if isinstance(file, Raster)]
    georefs += [native_georef(file) for file in files if isinstance(file, Vector)]
    return [georef for georef in georefs if georef.crs is not None]
