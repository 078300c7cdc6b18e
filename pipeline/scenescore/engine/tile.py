"""A scene's files to the arrays of one tile."""

import math
from collections.abc import Mapping
from dataclasses import dataclass, replace
from functools import reduce

import numpy as np

from scenescore.errors import InputError
from scenescore.grid.burn import burn_highest, burn_mask
from scenescore.grid.features import Features, no_features
from scenescore.grid.frame import Grid, Window
from scenescore.grid.masks import both, inside
from scenescore.inputs.labels import holds_labels, read_labels, read_layer
from scenescore.inputs.rasters import Raster
from scenescore.inputs.scene import Scene, Vector
from scenescore.inputs.vectors import read_features
from scenescore.pixels.counting import Tile
from scenescore.pixels.layer import Layer
from scenescore.pixels.margins import boundary
from scenescore.pixels.scores import Scaling, Scores, WideScores, is_wide, mask_scores, scores_from, softmax
from scenescore.pixels.units import Family

Mask = np.ndarray | None


@dataclass(frozen=True)
class Reading:
    """How every tile of a run is read."""

    classes: tuple[str, ...] | None = None
    divisor: int = 1
    all_touched: bool = False
    ignore_boundary: float = 0
    burn: bool = True  # whether truth and prediction shapes become pixels; the object view needs neither


def grid_of(scene: Scene) -> Grid:
    assert scene.grid is not None, "only a scene with a grid is tiled"
    return scene.grid


def load_shapes(scene: Scene, area: Window, reading: Reading) -> dict[str, Features]:
    """By role, the shapes that the tiles of an area need, in the scene's pixels."""
    grid = grid_of(scene)
    bounds = area.grown(math.ceil(reading.ignore_boundary)).overlap(grid.window).bounds
    shapes = {}
    for role in ("aoi", "ignore", "truth", "prediction")[: 4 if reading.burn else 2]:
        if isinstance(vector := getattr(scene, role), Vector):
            features = read_features(vector, grid.frame, bounds)
            near = features.shapes.meeting(bounds)
            shapes[role] = features if near.all() else features.take(near)
    return shapes


def read_tile(scene: Scene, shapes: Mapping[str, Features], window: Window, reading: Reading) -> Tile:
    """`shapes` come from `load_shapes` for an area that holds the window."""
    layers = {
        role: read_labels(raster, window, None)
        for role in ("aoi", "ignore")
        if isinstance(raster := getattr(scene, role), Raster)
    }
    raster_area, drawn_area = _area_masks(scene, shapes, layers, window)
    wider = window.grown(math.ceil(reading.ignore_boundary)).overlap(grid_of(scene).window)
    if isinstance(scene.truth, Raster):
        truth = read_labels(scene.truth, wider, reading.classes)
        buildings, known = list(truth.masks), truth.valid
        layers["truth"] = _cropped(truth, window.within(wider))
    else:
        buildings, known = _burned_truth(scene, shapes, wider, reading)
    clear = None
    if reading.ignore_boundary:
        part = window.within(wider)
        clear = ~reduce(np.logical_or, (boundary(mask, known, reading.ignore_boundary) for mask in buildings))
        buildings = [np.ascontiguousarray(mask[part]) for mask in buildings]
        clear, known = clear[part], None if known is None else known[part]
    if isinstance(scene.prediction, Raster):
        scores, layers["prediction"] = _raster_scores(scene.prediction, window, reading)
        valid = layers["prediction"].valid
    else:
        scores, valid = _shape_scores(scene, shapes, window, reading), None
    gaps = None if valid is None else inside(~valid, both(raster_area, known))
    raster_ground = both(both(raster_area, known), valid)
    ground, area = both(raster_ground, drawn_area), both(raster_area, drawn_area)
    return Tile(window, scores, buildings, ground, both(ground, clear), raster_ground, gaps, area, layers)


def _cropped(layer: Layer, part: tuple[slice, slice]) -> Layer:
    valid, marked = (None if mask is None else mask[part] for mask in (layer.valid, layer.marked))
    return Layer(layer.values[:, *part], valid, marked, [mask[part] for mask in layer.masks])


def score_family(scene: Scene, classes: tuple[str, ...] | None) -> Family:
    raster = scene.prediction
    if not isinstance(raster, Raster):
        return "stated" if raster and raster.source.scale == 1 else "float"
    if holds_labels(raster, classes) or raster.source.activation:
        return "scaled"
    if raster.scales is None and raster.offsets is None:
        return "float" if np.dtype(raster.dtype).kind == "f" else "integer"
    return "stated" if raster.source.scale == 1 and not any(raster.offsets or ()) else "scaled"


def has_wide_scores(scene: Scene, classes: tuple[str, ...] | None) -> bool:
    raster = scene.prediction
    if not isinstance(raster, Raster):
        return True
    return not holds_labels(raster, classes) and (
        is_wide(raster.dtype) or raster.source.activation == "softmax" or _has_no_stored_zero(raster)
    )


def _has_no_stored_zero(raster: Raster) -> bool:
    """Whether markers have to become scores of 0, which a stored 0 doesn't give."""
    source = raster.source
    return source.nodata_means == "background" and bool(source.activation or any(raster.offsets or ()))


def _area_masks(
    scene: Scene, shapes: Mapping[str, Features], layers: Mapping[str, Layer], window: Window
) -> tuple[Mask, Mask]:
    """What `aoi` and `ignore` leave: as rasters, and as polygons."""
    from_rasters = from_shapes = None
    for role in ("aoi", "ignore"):
        if layer := layers.get(role):
            inner, means = layer.masks[0], getattr(scene, role).source.nodata_means
            if role == means == "ignore" and layer.marked is not None:
                inner = inner | layer.marked
            from_rasters = both(from_rasters, inner if role == "aoi" else ~inner)
        elif role in shapes:
            inner = burn_mask(shapes[role].shapes, window)
            from_shapes = both(from_shapes, inner if role == "aoi" else ~inner)
    return from_rasters, None if from_shapes is None or from_shapes.all() else from_shapes


def _burned_truth(
    scene: Scene, shapes: Mapping[str, Features], window: Window, reading: Reading
) -> tuple[list[np.ndarray], Mask]:
    """Each class's pixels, and where the truth is known."""
    features, crowds = shapes.get("truth", no_features()), None
    if features.crowd is not None and features.crowd.any():
        crowds, features = features.take(features.crowd), features.take(~features.crowd)
    by_class = _by_class(features, scene.truth, window, reading.classes)
    masks = [burn_mask(own.shapes, window, reading.all_touched) for own in by_class]
    # A crowd's outline holds buildings and background alike, and doesn't say which pixel is which.
    return masks, None if crowds is None else reduce(np.logical_or, masks, ~burn_mask(crowds.shapes, window))


def _shape_scores(
    scene: Scene, shapes: Mapping[str, Features], window: Window, reading: Reading
) -> list[Scores]:
    if not reading.burn:
        return []
    by_class = _by_class(shapes.get("prediction", no_features()), scene.prediction, window, reading.classes)
    return [
        WideScores(
            burn_highest(
                own.shapes,
                np.ones(len(own)) if own.scores is None else own.scores,
                window,
                reading.all_touched,
            ),
            Scaling("float64"),
        )
        for own in by_class
    ]


def _by_class(
    features: Features, file: Raster | Vector | None, window: Window, classes: tuple[str, ...] | None
) -> list[Features]:
    if classes and features.labels is not None:
        near = features.take(features.shapes.meeting(window.bounds))
        return [near.take(np.asarray(near.labels == name)) for name in classes]
    if classes and len(classes) > 1 and len(features) and file:
        raise InputError(file.source.path, "its shapes have no class", "name their column in `class_column`")
    return [features] * len(classes or [None])


def _raster_scores(raster: Raster, window: Window, reading: Reading) -> tuple[list[Scores], Layer]:
    source = raster.source
    if holds_labels(raster, reading.classes):
        layer = read_labels(raster, window, reading.classes)
        if layer.values.dtype.kind == "f":
            with np.errstate(invalid="ignore"):
                fractions = inside(layer.values[0] % 1 > 0, layer.valid)
            if (fractions if layer.marked is None else fractions & ~layer.marked).any():
                cause = "it is read as class labels or ids, but holds fractions"
                fix = "give one `band` of scores for each class, and no `values` or `kind`"
                raise InputError(source.path, cause, fix)
        return [mask_scores(mask) for mask in layer.masks], layer

    layer = read_layer(raster, window)
    background = layer.marked if source.nodata_means == "background" else None
    stored = layer.values if background is None else np.where(background, 0, layer.values)
    plain = raster.scales is None and raster.offsets is None and not source.activation
    scalings = [
        Scaling(
            raster.dtype,
            raster.scales[band] if raster.scales else 1.0,
            raster.offsets[band] if raster.offsets else 0.0,
            reading.divisor if plain and stored.dtype.kind != "f" else 1,
            source.activation == "sigmoid",
        )
        for band in range(len(stored))
    ]
    if source.activation != "softmax" and not _has_no_stored_zero(raster):
        return [scores_from(stored[band], scalings[band]) for band in raster.picked], layer
    scaled = np.stack([scaling.apply(band) for scaling, band in zip(scalings, stored, strict=True)])
    if source.activation == "softmax":
        scaled, scalings = softmax(scaled), [Scaling("float64")] * len(scaled)
        layer = replace(layer, valid=both(layer.valid, ~np.isnan(scaled[0])))
    if background is not None:
        scaled[:, background] = 0
    return [WideScores(scaled[band], scalings[band]) for band in raster.picked], layer
