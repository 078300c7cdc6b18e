"""Reading vector and annotation files as valid polygons in a scene's coordinates."""

from collections.abc import Sequence
from dataclasses import replace
from itertools import groupby

import numpy as np

from scenescore.config.schema import Source
from scenescore.errors import InputError
from scenescore.geometry.crs import crs_name
from scenescore.geometry.features import Features, concat_features
from scenescore.geometry.grid import Georef
from scenescore.geometry.polygons import Bounds, starts_of
from scenescore.io.vector.columns import objects
from scenescore.io.vector.formats import is_vector, open_layer
from scenescore.io.vector.header import VectorHeader
from scenescore.io.vector.loaded import Loaded
from scenescore.io.vector.reprojection import place, place_within, search_boxes
from scenescore.io.vector.vector import Vector
from scenescore.io.vector.voc_boxes import states_corners, with_first_pixels

__all__ = [
    "Vector",
    "VectorHeader",
    "check_georef",
    "is_vector",
    "native_georef",
    "prefer_boxes",
    "read_features",
    "read_header",
    "read_scenes",
]


def read_header(source: Source) -> VectorHeader:
    """The file's header. A large file with an index or row groups is not loaded for it."""
    return open_layer(source).header


def native_georef(vector: Vector) -> Georef:
    """The georef of the file's coordinates. Annotations in pixels have their image's."""
    return _native_georef(vector, read_header(vector.source))


def check_georef(vector: Vector, georef: Georef) -> None:
    """Refuse shapes that can't be placed in `georef`, because only one of the two has a CRS."""
    _georef_beside(vector, read_header(vector.source), georef)


def prefer_boxes(vector: Vector) -> Vector:
    """The same input, read by its stated boxes where a COCO file has outlines too."""
    if vector.source.geometry_column or not read_header(vector.source).has_outlines:
        return vector
    return replace(vector, source=vector.source.model_copy(update={"geometry_column": "bbox"}))


def read_features(vector: Vector, georef: Georef, bounds: Bounds | None = None) -> Features:
    """Valid polygons in `georef`, in file order: all, or those whose bounds intersect `bounds`.

    Thread safe.
    """
    layer = open_layer(vector.source)
    header = layer.header
    if header.extent is None:
        return layer.select(None)
    native = _georef_beside(vector, header, georef)
    from_one = _counts_from_one(vector, header)
    boxes = (
        None
        if bounds is None or header.relative or from_one
        else search_boxes(bounds, georef, native, header.extent)
    )
    if isinstance(layer, Loaded) and header.scene_names is not None and vector.scene is not None:
        features = layer.select_scenes([vector.scene])[0]
    else:
        features = layer.select(boxes)
    features = _with_class_names(features, header.class_ids or vector.class_ids)
    if header.relative and vector.image is not None:
        features = features.with_xy(features.shapes.xy * (vector.image.width, vector.image.height))
    if from_one:
        features = with_first_pixels(features, np.array([0, len(features)]))
    if bounds is None:
        return place(vector.source.path, features, native, georef)
    return place_within(features, native, georef, bounds, boxes)


def read_scenes(vectors: Sequence[Vector], georefs: Sequence[Georef]) -> tuple[Features, np.ndarray]:
    """The features of several scenes of one file, scene after scene, and the offsets at which each begins."""

    def alike(pair: tuple[Vector, Georef]) -> tuple:
        vector, georef = pair
        return (
            vector.source,
            vector.class_ids,
            vector.voc_boxes,
            vector.scene is None,
            vector.image and vector.image.georef,
            georef,
        )

    parts, counts = [], [np.empty(0, np.int64)]
    for _, pairs in groupby(zip(vectors, georefs, strict=True), alike):
        run = list(pairs)
        first, georef = run[0]
        layer = open_layer(first.source)
        if isinstance(layer, Loaded) and layer.header.scene_names is not None and first.scene is not None:
            features, starts = layer.select_scenes([str(vector.scene) for vector, _ in run])
            native = _georef_beside(first, layer.header, georef)
            features = _with_class_names(features, layer.header.class_ids or first.class_ids)
            if _counts_from_one(first, layer.header):
                features = with_first_pixels(features, starts)
            parts.append(place(first.source.path, features, native, georef))
            counts.append(np.diff(starts))
        else:
            parts += [read_features(vector, georef) for vector, _ in run]
            counts.append(np.array([len(part) for part in parts[-len(run) :]]))
    return concat_features(parts), starts_of(np.concatenate(counts))


def _counts_from_one(vector: Vector, header: VectorHeader) -> bool:
    if vector.voc_boxes == "none":
        return False
    if vector.voc_boxes == "all":
        return header.in_pixels or header.crs is None
    return header.in_pixels and states_corners(vector.source.path, header)


def _native_georef(vector: Vector, header: VectorHeader) -> Georef:
    if header.in_pixels and vector.image is not None:
        return vector.image.georef
    if header.relative and header.count:
        cause = "its boxes are relative to an image, whose size is not known"
        raise InputError(vector.source.path, cause, "give the scene an `image`")
    return Georef(header.crs)


def _georef_beside(vector: Vector, header: VectorHeader, georef: Georef) -> Georef:
    """The file's own georef, after checking that its shapes can be reprojected to `georef`."""
    native = _native_georef(vector, header)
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
