"""Comparing pixels: whether a run does, and turning its shapes into the masks of their scenes' pixels."""

from dataclasses import replace

import numpy as np

from scenescore.config.schema import ObjectOptions
from scenescore.errors import InputError
from scenescore.geometry.features import Features
from scenescore.geometry.grid import Georef, Grid
from scenescore.geometry.instance_masks import MAX_SIDE, TooLarge, pixel_outlines
from scenescore.geometry.polygons import with_replaced
from scenescore.geometry.reproject import reproject
from scenescore.geometry.valid_area import into_georef
from scenescore.io.raster import Raster
from scenescore.io.vector import read_header
from scenescore.io.vector.vector import Vector
from scenescore.scenes.scene import Plan, has_stated_grid, unlike_scenes
from scenescore.stages.match.batches import MATCHED_ROLES


def with_masks_chosen(options: ObjectOptions, plan: Plan) -> ObjectOptions:
    """The options, in which `auto` has become `mask` if that is its choice. Stops if masks have no pixels."""
    if options.geometry == "mask":
        _check_pixels_are_known(plan)
    if options.geometry != "auto" or options.protocol != "coco":
        return options
    filled = _filled_inputs(plan)
    if options.outlines and (roles := [role for role, segmented in filled if segmented]):
        raise InputError(
            "object.outlines",
            f"under `protocol: coco`, the {roles[0]}'s segmentations become masks or boxes, which have other "
            "vertices than the file",
            "set `object.geometry: polygon` to measure them as drawn, or `mask` to measure their pixels",
        )
    if not filled or not all(segmented for _, segmented in filled):
        return options
    if any(
        isinstance(file, Raster)
        for scene in unlike_scenes(plan.scenes)
        for file in (scene.prediction, scene.truth)
    ):
        return options
    return options.model_copy(update={"geometry": "mask"})


def segmentations_note(options: ObjectOptions, plan: Plan, compared: str) -> str | None:
    """What `auto` has made of COCO's segmentations, if there are any."""
    if options.geometry != "auto" or options.protocol != "coco":
        return None
    if compared == "mask":
        return "both sides have segmentations, so masks are compared; `object.geometry: box` compares boxes"
    if compared == "box" and any(segmented for _, segmented in _filled_inputs(plan)):
        return (
            "only one side is COCO segmentations, so boxes are compared; "
            "`object.geometry: mask` compares pixels, and `polygon` outlines"
        )
    return None


def _filled_inputs(plan: Plan) -> list[tuple[str, bool]]:
    """The role of each truth and prediction that has shapes, and whether they are COCO's segmentations."""
    return [
        (role, shapes.segmented)
        for (_, role), shapes in plan.shapes.items()
        if role in MATCHED_ROLES and any(shapes.counts.values())
    ]


def _check_pixels_are_known(plan: Plan) -> None:
    for scene in unlike_scenes(plan.scenes):
        for file in () if has_stated_grid(scene) else (scene.prediction, scene.truth):
            if (
                isinstance(file, Vector)
                and (header := read_header(file.source)).count
                and not header.in_pixels
            ):
                raise InputError(
                    file.source.path,
                    "`object.geometry: mask` compares pixels, and no input gives its scene any",
                    "give the scene an `image`, or set `object.geometry: polygon`",
                )


def as_masks(
    path: str, features: Features, georef: Georef, grid: Grid | None, windows: np.ndarray, as_coco: bool
) -> Features:
    """Outlines in `georef` become the grid's pixels that they cover, each within its row of `windows`."""
    rows = np.arange(len(features)) if features.is_mask is None else np.flatnonzero(~features.is_mask)
    shapes = features.shapes if len(rows) == len(features) else features.shapes.take(rows)
    if grid and grid.georef != georef:
        # Rounding takes out the reprojection's noise, which would decide the pixels on an edge.
        shapes = shapes.with_xy(reproject(shapes.xy, georef, grid.georef, grid.window.bounds).round(6))
    try:
        masks = pixel_outlines(shapes, windows[rows], as_coco)
    except TooLarge as error:
        raise InputError(
            path,
            f"feature {features.ids[rows[error.args[0]]]} is too large or intricate for a mask, which is at "
            f"most {MAX_SIDE:,} pixels a side",
            "correct it, or set `object.geometry: polygon`",
        ) from None
    masks = into_georef(masks, grid, georef) if grid else masks
    return replace(
        features, shapes=masks if len(rows) == len(features) else with_replaced(features.shapes, rows, masks)
    )
