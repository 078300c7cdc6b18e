"""A scene's files to the arrays of one tile."""

import math
from collections.abc import Mapping
from dataclasses import dataclass, replace
from functools import reduce

import numpy as np

from scenescore.config.schema import Config
from scenescore.errors import InputError
from scenescore.geometry.features import Features, no_features
from scenescore.geometry.grid import Window
from scenescore.geometry.masks import both, inside
from scenescore.geometry.rasterize import burn_highest, burn_mask
from scenescore.io.raster import Raster
from scenescore.io.vector import read_features
from scenescore.io.vector.areas import read_area
from scenescore.io.vector.vector import Vector
from scenescore.pixel.counting import RasterTile, Tile
from scenescore.pixel.margins import boundary
from scenescore.pixel.scores import Scaling, Scores, WideScores, is_wide, mask_scores, scores_from, softmax
from scenescore.pixel.sharing import map_shared, without_shared
from scenescore.pixel.units import Family
from scenescore.scenes.argmax import has_class_bands, read_winners
from scenescore.scenes.labels import holds_labels, read_labels, read_layer
from scenescore.scenes.scene import Scene, grid_of
from scenescore.scenes.seams import this_side

Mask = np.ndarray | None


@dataclass(frozen=True)
class TileRules:
    """How every tile of a run is read."""

    classes: tuple[str, ...] | None = None
    divisor: int = 1
    all_touched: bool = False
    ignore_boundary: float = 0
    burn: bool = True  # whether truth and prediction shapes become pixels; the object view needs neither


def load_shapes(scene: Scene, area: Window, tile_rules: TileRules) -> dict[str, Features]:
    """By role, the shapes that the tiles of an area need, in the scene's pixels."""
    grid = grid_of(scene)
    bounds = area.pad(math.ceil(tile_rules.ignore_boundary)).intersection(grid.window).bounds
    shapes = {}
    for role in ("aoi", "ignore", "truth", "prediction")[: 4 if tile_rules.burn else 2]:
        if isinstance(vector := getattr(scene, role), Vector):
            read = read_area if role in ("aoi", "ignore") else read_features
            features = read(vector, grid.georef, bounds)
            near = features.shapes.intersects(bounds)
            shapes[role] = features if near.all() else features.take(near)
    return shapes


def read_tile(scene: Scene, shapes: Mapping[str, Features], window: Window, tile_rules: TileRules) -> Tile:
    """`shapes` come from `load_shapes` for an area that holds the window."""
    layers = {
        role: read_labels(raster, window, None)
        for role in ("aoi", "ignore")
        if isinstance(raster := getattr(scene, role), Raster)
    }
    raster_area, drawn_area = _area_masks(scene, shapes, layers, window)
    wider = window.pad(math.ceil(tile_rules.ignore_boundary)).intersection(grid_of(scene).window)
    if isinstance(scene.truth, Raster):
        truth = read_labels(scene.truth, wider, tile_rules.classes)
        buildings, known = list(truth.masks), truth.valid
        layers["truth"] = _cropped(truth, window.slices_in(wider))
    else:
        buildings, known = _burned_truth(scene, shapes, wider, tile_rules)
    clear = None
    if tile_rules.ignore_boundary:
        part = window.slices_in(wider)
        clear = ~reduce(
            np.logical_or,
            (boundary(mask, known, tile_rules.ignore_boundary) for mask in without_shared(buildings)),
        )
        buildings = map_shared(lambda mask: np.ascontiguousarray(mask[part]), buildings)
        clear, known = clear[part], None if known is None else known[part]
    winners = None
    if isinstance(scene.prediction, Raster):
        scores, layers["prediction"] = _raster_scores(scene.prediction, window, tile_rules)
        valid = layers["prediction"].valid
        if tile_rules.burn and has_class_bands(scene, tile_rules.classes):
            winners = read_winners(scene.prediction, layers["prediction"], window, tile_rules.divisor)
    else:
        scores, valid = _shape_scores(scene, shapes, window, tile_rules), None
    side = this_side(scene, window, valid)
    gaps = None if valid is None else inside(~valid, both(both(raster_area, known), side))
    raster_valid_area = both(both(raster_area, known), valid)
    valid_area, area = both(raster_valid_area, drawn_area), both(raster_area, drawn_area)
    counted = both(both(valid_area, clear), side)
    return Tile(
        window, scores, buildings, valid_area, counted, raster_valid_area, gaps, area, layers, side, winners
    )


def _cropped(layer: RasterTile, part: tuple[slice, slice]) -> RasterTile:
    valid, marked = (None if mask is None else mask[part] for mask in (layer.valid, layer.marked))
    return RasterTile(layer.values[:, *part], valid, marked, map_shared(lambda mask: mask[part], layer.masks))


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
    scene: Scene, shapes: Mapping[str, Features], layers: Mapping[str, RasterTile], window: Window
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
    scene: Scene, shapes: Mapping[str, Features], window: Window, tile_rules: TileRules
) -> tuple[list[np.ndarray], Mask]:
    """Each class's pixels, and where the truth is known."""
    features, crowds = shapes.get("truth", no_features()), None
    if features.crowd is not None and features.crowd.any():
        crowds, features = features.take(features.crowd), features.take(~features.crowd)
    by_class = _by_class(features, scene.truth, window, tile_rules.classes)
    masks = map_shared(lambda features: burn_mask(features.shapes, window, tile_rules.all_touched), by_class)
    # A crowd's outline holds both buildings and background, so its pixels have no known class.
    return masks, None if crowds is None else reduce(np.logical_or, masks, ~burn_mask(crowds.shapes, window))


def _shape_scores(
    scene: Scene, shapes: Mapping[str, Features], window: Window, tile_rules: TileRules
) -> list[Scores]:
    if not tile_rules.burn:
        return []
    by_class = _by_class(
        shapes.get("prediction", no_features()), scene.prediction, window, tile_rules.classes
    )

    def burned(features: Features) -> Scores:
        scores = np.ones(len(features)) if features.scores is None else features.scores
        return WideScores(
            burn_highest(features.shapes, scores, window, tile_rules.all_touched), Scaling("float64")
        )

    return map_shared(burned, by_class)


def _by_class(
    features: Features, file: Raster | Vector | None, window: Window, classes: tuple[str, ...] | None
) -> list[Features]:
    if classes and features.labels is not None:
        near = features.take(features.shapes.intersects(window.bounds))
        present, empty = set(() if near.labels is None else near.labels), no_features()
        return [near.take(np.asarray(near.labels == name)) if name in present else empty for name in classes]
    if classes and len(classes) > 1 and len(features) and file:
        raise InputError(file.source.path, "its shapes have no class", "name their column in `class_column`")
    return [features] * len(classes or [None])


def _raster_scores(raster: Raster, window: Window, tile_rules: TileRules) -> tuple[list[Scores], RasterTile]:
    source = raster.source
    if holds_labels(raster, tile_rules.classes):
        layer = read_labels(raster, window, tile_rules.classes)
        if layer.values.dtype.kind == "f":
            with np.errstate(invalid="ignore"):
                fractions = inside(layer.values[0] % 1 > 0, layer.valid)
            if (fractions if layer.marked is None else fractions & ~layer.marked).any():
                cause = "it is read as class labels or ids, but holds fractions"
                fix = "give one `band` of scores for each class, and no `values` or `kind`"
                raise InputError(source.path, cause, fix)
        return map_shared(mask_scores, layer.masks), layer

    layer = read_layer(raster, window)
    background = layer.marked if source.nodata_means == "background" else None
    stored = layer.values if background is None else np.where(background, 0, layer.values)
    plain = raster.scales is None and raster.offsets is None and not source.activation
    scalings = [
        Scaling(
            raster.dtype,
            raster.scales[band] if raster.scales else 1.0,
            raster.offsets[band] if raster.offsets else 0.0,
            tile_rules.divisor if plain and stored.dtype.kind != "f" else 1,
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


def pixel_tile_rules(config: Config, divisor: int) -> TileRules:
    return TileRules(config.classes, divisor, config.pixel.all_touched, config.pixel.ignore_boundary)
