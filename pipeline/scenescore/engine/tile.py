"""A scene's files to the arrays of one tile."""

import math
from collections.abc import Mapping
from dataclasses import dataclass
from functools import reduce

import numpy as np

from scenescore.engine.evidence import Evidence
from scenescore.errors import InputError
from scenescore.grid.burn import burn_highest, burn_mask
from scenescore.grid.features import Features, no_features
from scenescore.grid.frame import Grid, Window
from scenescore.grid.masks import both, inside
from scenescore.inputs.labels import label_masks, labels_met
from scenescore.inputs.rasters import Raster, read_window
from scenescore.inputs.scene import Scene, Vector
from scenescore.inputs.vectors import read_features
from scenescore.pixels.counting import Tile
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


def read_tile(
    scene: Scene, shapes: Mapping[str, Features], window: Window, reading: Reading, evidence: Evidence
) -> Tile:
    """`shapes` come from `load_shapes` for an area that holds the window."""
    raster_ground, drawn_ground = _area_masks(scene, shapes, window)
    wider = window.grown(math.ceil(reading.ignore_boundary)).overlap(grid_of(scene).window)
    buildings, known = _truth(scene, shapes, wider, reading, evidence)
    clear = None
    if reading.ignore_boundary:
        part = window.within(wider)
        clear = ~reduce(np.logical_or, (boundary(mask, known, reading.ignore_boundary) for mask in buildings))
        buildings = [np.ascontiguousarray(mask[part]) for mask in buildings]
        clear, known = clear[part], None if known is None else known[part]
    if isinstance(scene.prediction, Raster):
        scores, valid = _raster_scores(scene.prediction, scene.entry, window, reading, evidence)
    else:
        scores, valid = _shape_scores(scene, shapes, window, reading), None
    gaps = None if valid is None else inside(~valid, both(raster_ground, known))
    raster_ground = both(both(raster_ground, known), valid)
    ground = both(raster_ground, drawn_ground)
    return Tile(window, scores, buildings, ground, both(ground, clear), raster_ground, gaps)


def score_family(scene: Scene, classes: tuple[str, ...] | None) -> Family:
    raster = scene.prediction
    if not isinstance(raster, Raster):
        return "stated" if raster and raster.source.scale == 1 else "float"
    if _holds_labels(raster, classes) or raster.source.activation:
        return "scaled"
    if raster.scales is None and raster.offsets is None:
        return "float" if np.dtype(raster.dtype).kind == "f" else "integer"
    return "stated" if raster.source.scale == 1 and not any(raster.offsets or ()) else "scaled"


def has_wide_scores(scene: Scene, classes: tuple[str, ...] | None) -> bool:
    raster = scene.prediction
    if not isinstance(raster, Raster):
        return True
    return not _holds_labels(raster, classes) and (
        is_wide(raster.dtype) or raster.source.activation == "softmax"
    )


def _holds_labels(raster: Raster, classes: tuple[str, ...] | None) -> bool:
    return raster.source.values is not None or len(raster.picked) < len(classes or ())


def _area_masks(scene: Scene, shapes: Mapping[str, Features], window: Window) -> tuple[Mask, Mask]:
    """What `aoi` and `ignore` leave: as rasters, and as polygons."""
    from_rasters = from_shapes = None
    for role in ("aoi", "ignore"):
        if isinstance(raster := getattr(scene, role), Raster):
            pixels = read_window(raster, window)
            marked = inside(label_masks(pixels.values, raster.source, None)[0], pixels.valid)
            from_rasters = both(from_rasters, marked if role == "aoi" else ~marked)
        elif role in shapes:
            marked = burn_mask(shapes[role].shapes, window)
            from_shapes = both(from_shapes, marked if role == "aoi" else ~marked)
    return from_rasters, None if from_shapes is None or from_shapes.all() else from_shapes


def _truth(
    scene: Scene, shapes: Mapping[str, Features], window: Window, reading: Reading, evidence: Evidence
) -> tuple[list[np.ndarray], Mask]:
    """Each class's pixels, and where the truth is known."""
    if isinstance(raster := scene.truth, Raster):
        pixels = read_window(raster, window)
        masks = [
            inside(mask, pixels.valid) for mask in label_masks(pixels.values, raster.source, reading.classes)
        ]
        listed = raster.source.values is not None or len(masks) > 1
        if raster.zero_is_nodata or not listed:
            met = labels_met(
                pixels.values,
                pixels.valid,
                masks if listed else (),
                raster.source.path,
                raster.zero_is_nodata,
            )
            evidence.add_labels((scene.entry, "truth"), met)
        return masks, pixels.valid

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


def _raster_scores(
    raster: Raster, entry: int, window: Window, reading: Reading, evidence: Evidence
) -> tuple[list[Scores], Mask]:
    pixels, source = read_window(raster, window), raster.source
    if _holds_labels(raster, reading.classes):
        if pixels.values.dtype.kind == "f" and inside(pixels.values[0] % 1 > 0, pixels.valid).any():
            cause = "it is read as class labels, but holds fractions"
            raise InputError(source.path, cause, "give one `band` of scores for each class, and no `values`")
        return [
            mask_scores(mask) for mask in label_masks(pixels.values, source, reading.classes)
        ], pixels.valid
    if raster.zero_is_nodata:
        evidence.add_labels(
            (entry, "prediction"), labels_met(pixels.values, pixels.valid, (), source.path, True)
        )

    plain = raster.scales is None and raster.offsets is None and not source.activation
    scalings = [
        Scaling(
            raster.dtype,
            raster.scales[band] if raster.scales else 1.0,
            raster.offsets[band] if raster.offsets else 0.0,
            reading.divisor if plain and pixels.values.dtype.kind != "f" else 1,
            source.activation == "sigmoid",
        )
        for band in range(len(pixels.values))
    ]
    if source.activation != "softmax":
        return [scores_from(pixels.values[band], scalings[band]) for band in raster.picked], pixels.valid
    shares = softmax(
        np.stack([scaling.apply(band) for scaling, band in zip(scalings, pixels.values, strict=True)])
    )
    scores: list[Scores] = [WideScores(shares[band], Scaling("float64")) for band in raster.picked]
    return scores, both(pixels.valid, ~np.isnan(shares[0]))
