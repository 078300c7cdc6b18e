"""From an opened file's features to a scene's: their classes' names, and their place in its coordinates."""

from dataclasses import replace

import numpy as np

from scenescore.errors import InputError
from scenescore.geometry.crs import crs_name
from scenescore.geometry.features import Features
from scenescore.geometry.grid import Georef
from scenescore.geometry.polygons import Bounds
from scenescore.geometry.shift import grid_step, shift_steps, shifted_bounds, widened
from scenescore.io.vector.columns import objects
from scenescore.io.vector.header import Layer, VectorHeader
from scenescore.io.vector.loaded import Loaded
from scenescore.io.vector.reprojection import place, place_within, search_boxes
from scenescore.io.vector.vector import Vector
from scenescore.io.vector.voc_boxes import states_corners, with_first_pixels


def layer_features(layer: Layer, vector: Vector, georef: Georef, bounds: Bounds | None) -> Features:
    """Valid polygons in `georef`, in file order: all, or those whose bounds intersect `bounds`."""
    header = layer.header
    if header.extent is None:
        return layer.select(None)
    native = georef_beside(vector, header, georef)
    boxes = (
        None
        if bounds is None or header.relative or _counts_from_one(vector, header)
        else search_boxes(
            before_shift(bounds, vector, georef), georef, native, None if header.estimated else header.extent
        )
    )
    if isinstance(layer, Loaded) and header.scene_names is not None and vector.scene is not None:
        features = layer.select_scenes([vector.scene])[0]
    else:
        features = layer.select(boxes)
    features = as_meant(replace(features, shapes=features.shapes.as_floats()), vector, header, native)
    if bounds is None:
        return place(vector.source.path, features, native, georef)
    return place_within(features, native, georef, bounds, boxes)


def as_meant(
    features: Features, vector: Vector, header: VectorHeader, native: Georef, starts: np.ndarray | None = None
) -> Features:
    """With their classes' names, and where they lie in the file's georef. `starts` parts several scenes."""
    features = _with_class_names(features, header.class_ids or vector.class_ids)
    if header.relative and vector.image is not None:
        features = features.with_xy(features.shapes.xy * (vector.image.width, vector.image.height))
    if _counts_from_one(vector, header):
        features = with_first_pixels(features, np.array([0, len(features)]) if starts is None else starts)
    return _with_shift(features, vector, native)


def _with_shift(features: Features, vector: Vector, native: Georef) -> Features:
    """Shapes on the map move point by point, so that neighbours still meet. An image's move as it would."""
    shift, xy = vector.source.shift, features.shapes.xy
    if not shift or not len(xy):
        return features
    if vector.image:
        return features.with_xy(xy + grid_step(shift, vector.image, vector.pixels))
    return features.with_xy(xy + shift_steps(shift, native, xy, vector.pixels))


def before_shift(bounds: Bounds, vector: Vector, georef: Georef) -> Bounds:
    """Where to look for the shapes that will lie within the bounds once they are shifted."""
    if not vector.source.shift or not np.isfinite(bounds).all():
        return bounds
    return tuple(
        widened(np.array([bounds], np.float64), vector.source.shift, georef, vector.pixels)[0].tolist()
    )


def after_shift(extent: Bounds, vector: Vector, native: Georef) -> Bounds:
    """Where the shapes of this extent in their file come to lie."""
    return shifted_bounds(extent, vector.source.shift, native, vector.pixels)


def _counts_from_one(vector: Vector, header: VectorHeader) -> bool:
    if vector.voc_boxes == "none" or header.outline_format:
        return False
    if vector.voc_boxes == "all":
        return header.in_pixels or header.crs is None
    return header.in_pixels and states_corners(vector.source.path, header)


def georef_of_file(vector: Vector, header: VectorHeader) -> Georef:
    if header.in_pixels and vector.image is not None:
        return vector.image.georef
    if header.relative and header.count:
        cause = "its coordinates are relative to an image, whose size is not known"
        raise InputError(vector.source.path, cause, "give the scene an `image`")
    return Georef(header.crs)


def georef_beside(vector: Vector, header: VectorHeader, georef: Georef) -> Georef:
    """The file's own georef, after checking that its shapes can be reprojected to `georef`."""
    native = georef_of_file(vector, header)
    if (native.crs is None) == (georef.crs is None):
        return native
    if not header.count:
        return georef
    if native.crs is not None:
        cause = f"it is in {crs_name(native.crs)}, but the rest of its scene has no CRS"
        fix = "set `crs: none` on it if it is in the scene's pixels, or set the other input's `crs`"
    else:
        cause = f"it has no CRS, but the rest of its scene is in {crs_name(georef.crs)}"
        fix = "set `crs` on it to the one that its coordinates are in"
        if header.in_pixels:
            fix = f"give the scene the georeferenced `image` whose pixels it is in, or {fix}"
    raise InputError(vector.source.path, cause, fix)


def _with_class_names(features: Features, class_ids: tuple[tuple[str, str], ...]) -> Features:
    if not class_ids or features.labels is None:
        return features
    labels = features.labels.tolist()
    return replace(features, labels=objects(map(dict(class_ids).get, labels, labels)))
