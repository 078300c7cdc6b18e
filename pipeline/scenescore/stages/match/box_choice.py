"""Decide whether a run compares outlines or envelopes, and along which axes."""

from collections.abc import Collection, Mapping, Sequence
from dataclasses import dataclass

import numpy as np

from scenescore.errors import InputError
from scenescore.geometry.grid import Georef
from scenescore.io.raster import Raster
from scenescore.io.vector import native_georef
from scenescore.io.vector.vector import Vector
from scenescore.objects.batch import Objects
from scenescore.objects.boxes import is_upright, shared_tilts, true_sides
from scenescore.objects.pairs import BoxAxes
from scenescore.objects.places import SceneGeometry
from scenescore.scenes.scene import Scene

_FEWEST_PARALLEL = 10  # so many rectangles don't agree with the first of their scenes by chance


@dataclass(frozen=True)
class BoxEvidence:
    """One side's objects, and what they were before clipping."""

    objects: Objects
    is_box: np.ndarray  # bool: an upright rectangle in its scene's frame
    sides: np.ndarray | None  # see `box_sides`; None if it has no use or there are other shapes


@dataclass(frozen=True)
class ComparedGeometry:
    name: str  # what is compared: "box" or "polygon"
    as_boxes: bool = False  # envelopes take the place of the shapes
    axes: BoxAxes | None = None  # None: those of each scene's frame
    note: str | None = None


def choose_geometry(
    setting: str,
    roles: Mapping[str, BoxEvidence],
    box_formats: Collection[str],
    scenes: Sequence[Scene],
    scene_geometries: Sequence[SceneGeometry],
) -> ComparedGeometry:
    """`box_formats` names the roles that came from a format of boxes."""
    detections, truths = roles["prediction"], roles["truth"]
    if setting == "polygon":
        only_boxes = all(role in box_formats and side.is_box.all() for role, side in roles.items())
        return ComparedGeometry("box" if only_boxes else "polygon")

    boxed_truth, axes = "truth" in box_formats, None
    boxed = bool(len(detections.is_box) and detections.is_box.all())
    if boxed_truth and truths.sides is not None and not truths.is_box.all():
        axes = BoxAxes(truths.sides, of_truths=True)
    elif (
        not boxed
        and not boxed_truth
        and _are_tilted_boxes(detections, truths, setting, scenes, scene_geometries)
    ):
        assert detections.sides is not None
        boxed, axes = True, BoxAxes(detections.sides, of_truths=False)
    if not (setting == "box" or boxed or boxed_truth):
        return ComparedGeometry("polygon")
    note = None
    if setting == "auto" and not (detections.is_box.all() and truths.is_box.all()):
        reason = "the truth is in a box format" if boxed_truth else "every detection is an upright box"
        note = f"{reason}, so envelopes are compared; `object.geometry: polygon` compares outlines"
    return ComparedGeometry("box", True, axes, note)


def _are_tilted_boxes(
    detections: BoxEvidence,
    truths: BoxEvidence,
    setting: str,
    scenes: Sequence[Scene],
    scene_geometries: Sequence[SceneGeometry],
) -> bool:
    """Whether the detections are boxes that were upright in another CRS."""
    objects = detections.objects
    if detections.sides is None or not len(objects):
        return False
    sides = true_sides(objects, detections.sides, detections.is_box, scene_geometries)
    tilts = shared_tilts(sides, objects.scene)
    if tilts is None or any(scene_geometries[position].georef.crs is None for position in tilts):
        return False
    points = objects.centroid[np.searchsorted(objects.scene, list(tilts))]
    slanted = (
        position
        for (position, tilt), point in zip(tilts.items(), points, strict=True)
        if not is_upright(tilt, scene_geometries[position], point, _georefs(scenes[position]))
    )
    if (position := next(slanted, None)) is None:
        return True

    if len(objects) - len(tilts) < _FEWEST_PARALLEL or not len(truths.objects):
        return False
    if truths.sides is not None:
        both = np.concatenate(
            [sides, true_sides(truths.objects, truths.sides, truths.is_box, scene_geometries)]
        )
        if shared_tilts(both, np.concatenate([objects.scene, truths.objects.scene])) is not None:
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
