"""A scene's files to the arrays of one tile."""

import math
from collections.abc import Mapping
from dataclasses import dataclass, replace
from functools import reduce

import numpy as np

from scenescore.config.schema import Config
from scenescore.errors import InputError
from scenescore.geometry.cover import WHOLE, burn, cover, highest_covering, reaches
from scenescore.geometry.features import Features, no_features
from scenescore.geometry.grid import Window
from scenescore.geometry.masks import both, inside
from scenescore.geometry.rasterize import burn_highest, burn_mask
from scenescore.io.raster import Raster
from scenescore.io.vector import read_features
from scenescore.io.vector.areas import read_area
from scenescore.io.vector.vector import Vector
from scenescore.pixel.counting import RasterTile, Tile
from scenescore.pixel.fractions import Shares, as_shares
from scenescore.pixel.margins import boundary
from scenescore.pixel.scores import (
    CoverScaling,
    Scaling,
    Scores,
    WideScores,
    is_wide,
    mask_scores,
    scores_from,
    softmax,
)
from scenescore.pixel.sharing import map_shared, without_shared
from scenescore.pixel.units import Family
from scenescore.scenes.argmax import has_class_bands, read_winners
from scenescore.scenes.labels import holds_labels, read_labels, read_layer
from scenescore.scenes.scene import Scene, grid_of
from scenescore.scenes.seams import this_side
from scenescore.scenes.shares import SLIVER, area_mask, area_share, fractions_in, is_fraction, raster_shares

Mask = np.ndarray | None


@dataclass(frozen=True)
class TileRules:
    """How every tile of a run is read."""

    classes: tuple[str, ...] | None = None
    divisor: int = 1
    all_touched: bool = False
    ignore_boundary: float = 0
    burn: bool = True  # whether truth and prediction shapes become pixels; the object view needs neither
    min_cover: float | None = None  # with it, cover decides a pixel's truth, and only whole pixels count
    fractions: bool = False  # whether both sides are also read as shares


def load_shapes(scene: Scene, area: Window, tile_rules: TileRules) -> dict[str, Features]:
    """By role, the shapes that the tiles of an area need, in the scene's pixels."""
    grid = grid_of(scene)
    bounds = area.pad(math.ceil(tile_rules.ignore_boundary)).intersection(grid.window).bounds
    shapes = {}
    for role in ("aoi", "ignore", "sample", "truth", "prediction")[: 5 if tile_rules.burn else 3]:
        if isinstance(vector := getattr(scene, role), Vector):
            read = read_features if role in ("truth", "prediction") else read_area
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
    raster_area, drawn_area = _area_masks(scene, shapes, layers, window, bool(tile_rules.min_cover))
    wider = window.pad(math.ceil(tile_rules.ignore_boundary)).intersection(grid_of(scene).window)
    part = window.slices_in(wider)
    if isinstance(file := scene.truth, Raster):
        truth = read_layer(file, wider) if is_fraction(file) else read_labels(file, wider, tile_rules.classes)
        layers["truth"] = truth if wider == window else _cropped(truth, part)
    if least := tile_rules.min_cover:
        true_shares, known = _true_shares(scene, shapes, wider, tile_rules.classes)
        buildings = map_shared(lambda shares: reaches(shares, least), true_shares)
    elif "truth" in layers:
        buildings, known = list(truth.masks), truth.valid
    else:
        buildings, known = _burned_truth(scene, shapes, wider, tile_rules)
    clear = None
    if tile_rules.ignore_boundary:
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
    shares = []
    if tile_rules.fractions:
        shares = map_shared(lambda of, true: Shares(as_shares(of.all()), true[part]), scores, true_shares)
    masks = valid_area, counted, raster_valid_area, gaps, area
    return Tile(window, scores, buildings, *masks, layers, side, winners, shares)


def tile_for_objects(scene: Scene, shapes: Mapping[str, Features], tile: Tile, tile_rules: TileRules) -> Tile:
    """The tile as a run without the pixel view reads it. Crowds, cover and cells narrow only the pixels."""
    crowd = shapes["truth"].crowd if "truth" in shapes else None
    if not (tile_rules.min_cover or "sample" in shapes) and (crowd is None or not crowd.any()):
        return tile
    areas = {role: features for role, features in shapes.items() if role in ("aoi", "ignore")}
    return read_tile(scene, areas, tile.window, TileRules(tile_rules.classes, tile_rules.divisor, burn=False))


def _cropped(layer: RasterTile, part: tuple[slice, slice]) -> RasterTile:
    valid, marked = (None if mask is None else mask[part] for mask in (layer.valid, layer.marked))
    return RasterTile(layer.values[:, *part], valid, marked, map_shared(lambda mask: mask[part], layer.masks))


def score_family(scene: Scene, classes: tuple[str, ...] | None) -> Family:
    raster = scene.prediction
    if not isinstance(raster, Raster):
        return "stated" if raster and raster.source.scale == 1 else "float"
    if holds_labels(raster, classes) or raster.source.activation or is_fraction(raster):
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
    scene: Scene,
    shapes: Mapping[str, Features],
    layers: Mapping[str, RasterTile],
    window: Window,
    whole: bool,
) -> tuple[Mask, Mask]:
    """What `aoi` and `ignore` leave: as rasters, and as polygons.

    `whole` takes out each pixel that they cut, since its share would count land that is not to be scored.
    """
    from_rasters = from_shapes = None
    for role in ("aoi", "ignore"):
        least = 1 - SLIVER if role == "aoi" else SLIVER
        if layer := layers.get(role):
            raster = getattr(scene, role)
            inner = area_share(raster, role, window) >= least if whole else area_mask(raster, role, layer)
            from_rasters = both(from_rasters, inner if role == "aoi" else ~inner)
        elif role in shapes:
            inner = burn(shapes[role].shapes, window, False, least if whole else None)
            from_shapes = both(from_shapes, inner if role == "aoi" else ~inner)
    if "sample" in shapes:
        from_shapes = both(from_shapes, in_cells(shapes["sample"], window, whole))
    return from_rasters, None if from_shapes is None or from_shapes.all() else from_shapes


def in_cells(cells: Features, window: Window, whole: bool) -> np.ndarray:
    """The pixels of a sample. Cover needs `whole` ones, since the truth may end at a cell's border."""
    return burn(cells.shapes, window, False, 1 - SLIVER if whole else None)


def _burned_truth(
    scene: Scene, shapes: Mapping[str, Features], window: Window, tile_rules: TileRules
) -> tuple[list[np.ndarray], Mask]:
    """Each class's pixels, and where the truth is known."""
    by_class, crowds = _footprints(scene, shapes, window, tile_rules.classes)
    masks = map_shared(lambda features: burn_mask(features.shapes, window, tile_rules.all_touched), by_class)
    # A crowd's outline holds both buildings and background, so its pixels have no known class.
    return masks, None if crowds is None else reduce(np.logical_or, masks, ~burn_mask(crowds.shapes, window))


def _true_shares(
    scene: Scene, shapes: Mapping[str, Features], window: Window, classes: tuple[str, ...] | None
) -> tuple[list[np.ndarray], Mask]:
    """Each class's cover, and the pixels whose truth is wholly known."""
    if isinstance(scene.truth, Raster):
        return raster_shares(scene.truth, window, classes)
    by_class, crowds = _footprints(scene, shapes, window, classes)
    shares = map_shared(lambda features: cover(features.shapes, window), by_class)
    return shares, None if crowds is None else ~burn(crowds.shapes, window, False, SLIVER)


def _footprints(
    scene: Scene, shapes: Mapping[str, Features], window: Window, classes: tuple[str, ...] | None
) -> tuple[list[Features], Features | None]:
    """Each class's footprints, and any crowds."""
    features, crowds = shapes.get("truth", no_features()), None
    if features.crowd is not None and features.crowd.any():
        crowds, features = features.take(features.crowd), features.take(~features.crowd)
    return _by_class(features, scene.truth, window, classes), crowds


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
        if tile_rules.fractions:
            return WideScores(cover(features.shapes, window) / WHOLE, CoverScaling("float64"))
        if tile_rules.min_cover:
            values = highest_covering(features.shapes, scores, window, tile_rules.min_cover)
        else:
            values = burn_highest(features.shapes, scores, window, tile_rules.all_touched)
        return WideScores(values, Scaling("float64"))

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
    plain = (
        raster.scales is None and raster.offsets is None and not (source.activation or is_fraction(raster))
    )
    if is_fraction(raster) and not source.activation:
        fractions_in(raster, layer)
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
    options, by_cover = config.pixel, (config.min_cover, config.has_fractions)
    return TileRules(config.classes, divisor, options.all_touched, options.ignore_boundary, True, *by_cover)
